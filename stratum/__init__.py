"""Differentiable probabilistic models of STR DNA profiles.

Each command has its twin here, under the same name.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stratum.analyses.binned import Binning
    from stratum.analyses.binning import bin
    from stratum.analyses.calibration import Calibration, calibrate, read_calibration
    from stratum.analyses.contents import Contents, read
    from stratum.analyses.counts import ContributorCounts
    from stratum.analyses.deconvolution import Deconvolution, deconvolve
    from stratum.analyses.demonstration import demo
    from stratum.analyses.diagnostics import Diagnostics, diagnose
    from stratum.analyses.draws import Posterior
    from stratum.analyses.joint import Profile
    from stratum.analyses.lr import LikelihoodRatio, lr
    from stratum.analyses.models import choose_model
    from stratum.analyses.noc import noc
    from stratum.analyses.non_contributors import NonContributors, non_contributors
    from stratum.analyses.ranking import Selection
    from stratum.analyses.readings import Readings, readings
    from stratum.analyses.sampling import calibration_posterior, mixture_posterior
    from stratum.analyses.saved_bins import Bins, read_bins
    from stratum.analyses.scoring import Score, maximum_allele_count, score
    from stratum.analyses.search import Search, search
    from stratum.analyses.selection import select
    from stratum.analyses.simulation import Simulation, simulate
    from stratum.analyses.study import validate
    from stratum.analyses.training import peak_records
    from stratum.analyses.validation import Validation, compare
    from stratum.components.candidate import Candidate, Form
    from stratum.components.catalogue import CANDIDATES
    from stratum.engine.compiling import enable_compile_cache, jit_for_one_core
    from stratum.engine.nuts import Sampling
    from stratum.errors import FitError, InputError, StratumError
    from stratum.experiments.report import report
    from stratum.experiments.runs import Run, run
    from stratum.genetics.genotypes import Proposition
    from stratum.genetics.relatives import Relative
    from stratum.genetics.stutter import stutter_coefficients
    from stratum.io.frequencies import read_frequencies
    from stratum.io.genotypes import read_database, read_genotypes
    from stratum.io.population_files import read_population_file
    from stratum.io.profiles import read_profiles
    from stratum.models.base import MixtureParameters, SignalModel
    from stratum.models.depth.custom import PeakModel
    from stratum.models.depth.parameters import LogNormal
    from stratum.models.gaussian.filters import Filters

# Names are imported on first use, so that `stratum --help` does not wait for JAX.
_MODULES = {
    "analyses.binned": ["Binning"],
    "analyses.binning": ["bin"],
    "analyses.calibration": ["Calibration", "calibrate", "read_calibration"],
    "analyses.contents": ["Contents", "read"],
    "analyses.counts": ["ContributorCounts"],
    "analyses.deconvolution": ["Deconvolution", "deconvolve"],
    "analyses.demonstration": ["demo"],
    "analyses.diagnostics": ["Diagnostics", "diagnose"],
    "analyses.draws": ["Posterior"],
    "analyses.joint": ["Profile"],
    "analyses.lr": ["LikelihoodRatio", "lr"],
    "analyses.models": ["choose_model"],
    "analyses.noc": ["noc"],
    "analyses.non_contributors": ["NonContributors", "non_contributors"],
    "analyses.ranking": ["Selection"],
    "analyses.readings": ["Readings", "readings"],
    "analyses.sampling": ["calibration_posterior", "mixture_posterior"],
    "analyses.saved_bins": ["Bins", "read_bins"],
    "analyses.scoring": ["Score", "maximum_allele_count", "score"],
    "analyses.search": ["Search", "search"],
    "analyses.selection": ["select"],
    "analyses.simulation": ["Simulation", "simulate"],
    "analyses.study": ["validate"],
    "analyses.training": ["peak_records"],
    "analyses.validation": ["Validation", "compare"],
    "components.candidate": ["Candidate", "Form"],
    "components.catalogue": ["CANDIDATES"],
    "engine.compiling": ["enable_compile_cache", "jit_for_one_core"],
    "engine.nuts": ["Sampling"],
    "errors": ["FitError", "InputError", "StratumError"],
    "experiments.report": ["report"],
    "experiments.runs": ["Run", "run"],
    "genetics.genotypes": ["Proposition"],
    "genetics.relatives": ["Relative"],
    "genetics.stutter": ["stutter_coefficients"],
    "io.frequencies": ["read_frequencies"],
    "io.genotypes": ["read_database", "read_genotypes"],
    "io.population_files": ["read_population_file"],
    "io.profiles": ["read_profiles"],
    "models.base": ["MixtureParameters", "SignalModel"],
    "models.depth.custom": ["PeakModel"],
    "models.depth.parameters": ["LogNormal"],
    "models.gaussian.filters": ["Filters"],
}
# A star import leaves Python's own `bin` alone.
__all__ = [name for names in _MODULES.values() for name in names if name != "bin"]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"stratum.{module}"), name)
    raise AttributeError(f"module 'stratum' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "bin"])
