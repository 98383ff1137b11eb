"""Differentiable probabilistic models of STR DNA profiles.

Each command has its twin here, under the same name.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stratum.analyses.calibrate import calibrate
    from stratum.analyses.compare import Validation, compare
    from stratum.analyses.counts import ContributorCounts
    from stratum.analyses.deconvolve import Deconvolution, deconvolve
    from stratum.analyses.demo import demo
    from stratum.analyses.diagnose import Diagnostics, diagnose
    from stratum.analyses.lr import LikelihoodRatio, lr
    from stratum.analyses.noc import noc
    from stratum.analyses.non_contributors import NonContributors, non_contributors
    from stratum.analyses.posteriors import calibration_posterior, mixture_posterior
    from stratum.analyses.read import Contents, read
    from stratum.analyses.run import Run, run
    from stratum.analyses.score import Score, maximum_allele_count, score
    from stratum.analyses.search import Search, search
    from stratum.analyses.simulate import Simulation, simulate
    from stratum.analyses.validate import validate
    from stratum.binning.bin import bin
    from stratum.binning.result import Binning
    from stratum.binning.saved import Bins, read_bins
    from stratum.cases.calibration import Calibration, read_calibration
    from stratum.cases.model_choice import choose_model
    from stratum.cases.profiles import Profile, observe_jointly
    from stratum.cases.single_sources import peak_records
    from stratum.components.candidate import Candidate, Form
    from stratum.components.catalogue import CANDIDATES
    from stratum.errors import FitError, InputError, StratumError
    from stratum.genetics.genotypes import Proposition
    from stratum.genetics.relatives import Relative
    from stratum.genetics.stutter import stutter_coefficients
    from stratum.inference.evidence import MixtureParameters
    from stratum.inference.nuts import Sampling
    from stratum.inference.posterior import Posterior
    from stratum.io.frequencies import read_frequencies
    from stratum.io.genotypes import read_database, read_genotypes
    from stratum.io.population_files import read_population_file
    from stratum.io.profiles import read_profiles
    from stratum.models.base import SignalModel
    from stratum.models.depth.custom import PeakModel
    from stratum.models.depth.parameters import LogNormal
    from stratum.models.gaussian.filters import Filters
    from stratum.models.likelihood import Likelihood
    from stratum.models.stacking import stack
    from stratum.reports.page import report
    from stratum.runtime.compiling import enable_compile_cache, jit_for_one_core
    from stratum.selection.ranking import Selection
    from stratum.selection.readings import Readings, readings
    from stratum.selection.select import select

# Names are imported on first use, so that `stratum --help` does not wait for JAX.
_MODULES = {
    "binning.result": ["Binning"],
    "binning.bin": ["bin"],
    "analyses.calibrate": ["calibrate"],
    "cases.calibration": ["Calibration", "read_calibration"],
    "analyses.read": ["Contents", "read"],
    "analyses.counts": ["ContributorCounts"],
    "analyses.deconvolve": ["Deconvolution", "deconvolve"],
    "analyses.demo": ["demo"],
    "analyses.diagnose": ["Diagnostics", "diagnose"],
    "inference.posterior": ["Posterior"],
    "cases.profiles": ["Profile", "observe_jointly"],
    "analyses.lr": ["LikelihoodRatio", "lr"],
    "cases.model_choice": ["choose_model"],
    "analyses.noc": ["noc"],
    "analyses.non_contributors": ["NonContributors", "non_contributors"],
    "selection.ranking": ["Selection"],
    "selection.readings": ["Readings", "readings"],
    "analyses.posteriors": ["calibration_posterior", "mixture_posterior"],
    "binning.saved": ["Bins", "read_bins"],
    "analyses.score": ["Score", "maximum_allele_count", "score"],
    "analyses.search": ["Search", "search"],
    "selection.select": ["select"],
    "analyses.simulate": ["Simulation", "simulate"],
    "analyses.validate": ["validate"],
    "cases.single_sources": ["peak_records"],
    "analyses.compare": ["Validation", "compare"],
    "components.candidate": ["Candidate", "Form"],
    "components.catalogue": ["CANDIDATES"],
    "runtime.compiling": ["enable_compile_cache", "jit_for_one_core"],
    "inference.nuts": ["Sampling"],
    "errors": ["FitError", "InputError", "StratumError"],
    "reports.page": ["report"],
    "analyses.run": ["Run", "run"],
    "genetics.genotypes": ["Proposition"],
    "genetics.relatives": ["Relative"],
    "genetics.stutter": ["stutter_coefficients"],
    "io.frequencies": ["read_frequencies"],
    "io.genotypes": ["read_database", "read_genotypes"],
    "io.population_files": ["read_population_file"],
    "io.profiles": ["read_profiles"],
    "inference.evidence": ["MixtureParameters"],
    "models.base": ["SignalModel"],
    "models.likelihood": ["Likelihood"],
    "models.stacking": ["stack"],
    "models.depth.custom": ["PeakModel"],
    "models.depth.parameters": ["LogNormal"],
    "models.gaussian.filters": ["Filters"],
}
# A star import leaves Python's own `bin` alone.
__all__ = [name for names in _MODULES.values() for name in names if name != "bin"]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            if name == "read_frequencies":
                import_module("stratum.models.frequencies")  # which makes its result a pytree
            return getattr(import_module(f"stratum.{module}"), name)
    raise AttributeError(f"module 'stratum' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "bin"])
