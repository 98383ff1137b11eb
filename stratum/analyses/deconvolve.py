"""Whose genotype is it? Each contributor's genotype probabilities and share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from stratum.analyses.diagnose import Subject, subjects_of
from stratum.cases.calibration import CalibrationSource
from stratum.cases.carriers import carriers
from stratum.cases.case import describe_settings
from stratum.cases.model_choice import ModelOptions
from stratum.cases.profiles import Profile, case_of
from stratum.cases.propositions import one_proposition
from stratum.errors import InputError
from stratum.genetics.genotypes import Names, Proposition
from stratum.genetics.names import allele_order
from stratum.genetics.relatives import Relative
from stratum.inference.averaging import integral_around
from stratum.inference.estimates import PROPORTION, maximised, named_draws
from stratum.inference.evidence import MixtureParameters
from stratum.inference.mixture_prior import MixturePrior
from stratum.io.frequencies import FrequencySource
from stratum.io.genotypes import Genotypes
from stratum.io.output import write_csv
from stratum.io.profiles import Profiles
from stratum.models.factored import REMAINDER, FactoredEvidence, factorable
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis
from stratum.runtime.lockstep import finish

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OTHER = "other"
"""Any of the alleles that have no peak, and that the model does not tell apart."""
_DRAWS = 128
_LEAST_LISTED = 1e-6


@dataclass(frozen=True, repr=False)
class Deconvolution(Displayed):
    proposition: Proposition
    genotypes: pd.DataFrame
    """`contributor, marker, allele_1, allele_2, probability`, down to one in a million. The largest
    contributor comes first, and so does a marker's most probable genotype."""
    proportions: pd.DataFrame
    """Each contributor's `estimate` and `standard_error`."""
    notes: pd.DataFrame
    settings: dict[str, Any]
    subjects: Sequence[Subject] = ()
    """For a report."""

    @property
    def top(self) -> pd.DataFrame:
        """Each contributor's most probable genotype at each marker."""
        return self.genotypes.drop_duplicates(["contributor", "marker"], ignore_index=True)

    @property
    def alleles(self) -> pd.DataFrame:
        """`contributor, marker, allele`, and the `probability` that they carry it."""
        keys, table = ["contributor", "marker"], self.genotypes
        second = table[table["allele_1"] != table["allele_2"]].assign(allele=table["allele_2"])
        both = pd.concat([table.assign(allele=table["allele_1"]), second]).sort_index(kind="stable")
        return both.groupby([*keys, "allele"], sort=False)["probability"].sum().reset_index()

    def _display(self) -> tuple[str, pd.DataFrame]:
        top, settings = self.top, self.settings
        cells = (
            top["allele_1"] + " / " + top["allele_2"] + top["probability"].map(" ({:.2f})".format)
        )
        table = cells.set_axis(pd.MultiIndex.from_frame(top[["marker", "contributor"]])).unstack()
        shares = self.proportions["estimate"]
        table = table.loc[top["marker"].unique(), shares.index]
        heading = (
            f"Most probable genotypes in {', '.join(settings['samples'])}: {self.proposition}\n"
            f"{settings['method'].title()}d over parameters, theta {self.proposition.theta:g}; "
            f"{describe_settings(settings)}"
        )
        return heading, table.set_axis([f"{n} ({p:.0%})" for n, p in shares.items()], axis=1)

    def plot(self) -> "Figure":
        """For each contributor, how each marker's probability is shared among genotypes."""
        from stratum.reports.plots.mixtures import plot_deconvolution

        return plot_deconvolution(self.genotypes, self.proportions["estimate"])

    def save(self, path: str | Path) -> None:
        table = self.genotypes.copy()
        table.insert(1, "proportion", table["contributor"].map(self.proportions["estimate"]))
        write_csv(table, self.destination(path))


@analysis
def deconvolve(
    evidence: Profiles | Sequence[Profile],
    references: Genotypes | None = None,
    frequencies: FrequencySource | None = None,
    *,
    contributors: int,
    known: Names = (),
    typed: Names = (),
    relative: Relative | None = None,
    theta: float = Proposition.theta,
    samples: Names = (),
    calibration: CalibrationSource | None = None,
    min_frequency: float | None = None,
    same_proportions: bool = False,
    method: str = "integrate",
    seed: int = 0,
    **options: Unpack[ModelOptions],
) -> Deconvolution:
    """Each contributor's genotype probabilities and proportion. The arguments are as for `lr`.

    Unknown 1 is whoever has the largest share among the unknowns, and so on. `method` is
    `integrate`, which allows for doubt about the shares, or `maximise`, as the peers do.
    """
    if method not in ("integrate", "maximise") or seed < 0:
        raise InputError("the method is integrate or maximise, and the seed is not negative")
    proposition = one_proposition(references, contributors, known, typed, theta, relative)
    of_one = {"samples": samples, "calibration": calibration, **options}
    with case_of(
        evidence, [proposition], frequencies, min_frequency, same_proportions, **of_one
    ) as case:
        (proposition,) = case.propositions
        observed, prior = factorable(case.evidence), MixturePrior()
        if method == "maximise":
            (estimate,) = finish(maximised(observed, [proposition], prior))
            draws, weights, shares = estimate.draw, np.ones(1), estimate.proportions
        else:
            rng = np.random.default_rng(seed)
            integral = finish(integral_around(observed, proposition, prior, rng))
            finish(integral.refine_until(effective=_DRAWS))
            points, weights = integral.thinned(_DRAWS, rng)
            draws = prior.parameters(integral.space, points)
            named = named_draws(
                observed, proposition, prior.parameters(integral.space, integral.resample(1024))
            )
            shares = named[[PROPORTION + name for name in proposition.names]].agg(["mean", "std"]).T
            shares = shares.set_axis(proposition.names).set_axis(
                ["estimate", "standard_error"], axis=1
            )
        table = genotype_probabilities(observed, proposition, draws, weights)

    shares = shares.sort_values("estimate", ascending=False, kind="stable").rename_axis(
        "contributor"
    )
    table = table.sort_values("contributor", key=shares.index.get_indexer, kind="stable")
    notes = pd.DataFrame(case.notes, columns=["marker", "note"])
    settings = case.settings | {"method": method, "seed": seed}
    return Deconvolution(
        proposition, table.reset_index(drop=True), shares, notes, settings, subjects_of(case, "")
    )


def genotype_probabilities(
    evidence: FactoredEvidence,
    proposition: Proposition,
    draws: MixtureParameters,
    weights: np.ndarray,
) -> pd.DataFrame:
    """Averaged over draws. Contributors have the proposition's `names`, in the draws' order."""
    rows = []
    people, known = range(proposition.contributors), list(proposition.known.values())
    for marker_sum, _, pairs in finish(carriers(evidence.factored(proposition), people, draws)):
        first, second = np.triu_indices(len(marker_sum.alleles))
        chances = (pairs @ weights)[:, first, second] / (1 + (first == second))
        for person, name in enumerate(proposition.names):
            if person < len(known) and marker_sum.marker in known[person]:
                rows.append((name, marker_sum.marker, *known[person][marker_sum.marker], 1.0))
                continue
            order = np.argsort(-chances[person], kind="stable")
            for at in order[chances[person, order] >= _LEAST_LISTED]:
                pair = sorted(
                    (marker_sum.alleles[first[at]], marker_sum.alleles[second[at]]),
                    key=_listing_order,
                )
                labels = (OTHER if allele == REMAINDER else allele for allele in pair)
                rows.append((name, marker_sum.marker, *labels, min(chances[person, at], 1.0)))
    return pd.DataFrame(
        rows, columns=["contributor", "marker", "allele_1", "allele_2", "probability"]
    )


def _listing_order(allele: str) -> tuple[object, ...]:
    return allele == REMAINDER, allele_order(allele)
