"""Posteriors by NUTS, of a mixture's parameters and of a calibration's."""

from dataclasses import dataclass
from typing import Any, Unpack

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratum.cases.calibration import CalibrationSource
from stratum.cases.model_choice import ModelOptions
from stratum.cases.profiles import case_of
from stratum.components.candidate import Law
from stratum.components.catalogue import PAPERS_CHOICE, Candidates, pick_candidates
from stratum.errors import InputError
from stratum.genetics.genotypes import Names, Proposition, listed
from stratum.genetics.names import marker_name
from stratum.inference.averaging import sampled
from stratum.inference.cross_validation import fit_all
from stratum.inference.mixture_prior import MixturePrior
from stratum.inference.nuts import Sampling, Target, sample
from stratum.inference.posterior import Posterior
from stratum.io.frequencies import FrequencySource
from stratum.io.genotypes import Genotypes, respelt
from stratum.io.profiles import Profiles
from stratum.io.tables import Source
from stratum.models.gaussian.candidate_fit import LogDensity, is_enough, problem_of, records_of
from stratum.runtime.analysis import analysis
from stratum.runtime.lockstep import finish
from stratum.runtime.padding import bucket_size
from stratum.selection.select import as_records

_PRIOR_SD = 2.5


@analysis
def mixture_posterior(
    evidence: Profiles,
    proposition: Proposition,
    frequencies: FrequencySource,
    *,
    samples: Names = (),
    calibration: CalibrationSource | None = None,
    min_frequency: float | None = None,
    sampling: Sampling = Sampling(),  # noqa: B008 (it is frozen)
    **options: Unpack[ModelOptions],
) -> Posterior:
    """The posterior of one sample's proportions and other parameters, summed over genotypes.

    The priors are those that counting uses, and the arguments are as for `lr`.
    """
    proposition = proposition.with_people(respelt(proposition.people))
    of_one = {"samples": samples, "calibration": calibration, **options}
    with case_of(evidence, [proposition], frequencies, min_frequency, False, **of_one) as case:
        return finish(sampled(case.evidence, case.propositions[0], MixturePrior(), sampling))


@analysis
def calibration_posterior(
    profiles: Profiles,
    genotypes: Genotypes | None = None,
    donors: Source | None = None,
    *,
    candidates: Candidates = PAPERS_CHOICE,
    markers: Names = (),
    sampling: Sampling = Sampling(),  # noqa: B008 (it is frozen)
    **options: Any,
) -> Posterior:
    """The posterior of candidates' parameters, at the `markers` given or at all that have records.

    The arguments are as for `select`. The priors are weak, and centred on each form's start: the
    log of a positive parameter and the logit of a fraction have an sd of 2.5, and a signed
    parameter one of 25 times its start.
    """
    records = as_records(profiles, genotypes, donors, **options)
    wanted = [marker_name(name) for name in listed(markers)]
    for marker in wanted:
        if not (records["marker"] == marker).any():
            raise InputError(f"the profiles have no records at marker {marker}")
    records = records[records["marker"].isin(wanted)] if wanted else records

    values: dict[str, np.ndarray] = {}
    diverged = []
    for candidate in pick_candidates(candidates):
        found = records_of(records, [candidate]).groupby(["component", "marker"], observed=True)
        groups = {key: group for key, group in found if is_enough(candidate, group["height"])}
        if not groups:
            raise InputError(f"there are too few records for {candidate.name}")
        density = _LogPosterior(candidate.law)
        targets = density.targets([problem_of(candidate, group) for group in groups.values()])
        for key, target, chains in zip(
            groups, targets, sample(density, targets, sampling), strict=True
        ):
            drawn = np.moveaxis(density.values(chains.points, target.data[0]), -1, 0)
            names = [" ".join([candidate.name, *key, name]) for name in candidate.form.parameters]
            values |= dict(zip(names, drawn, strict=True))
            diverged.append(chains.diverged)
    return Posterior.checked("the calibration", values, np.array(diverged))


@dataclass(frozen=True)
class _LogPosterior:
    """The log posterior over logs and logits. The fitter's squares would give two modes each."""

    law: Law

    def values(self, point: Any, scales: Any) -> Any:
        xp, (signed, fraction) = point.__array_namespace__(), self.law.form.kinds
        positive = scales * xp.exp(xp.where(signed, 0.0, point))
        odds = positive / xp.where(fraction, 1 - scales, 1.0)
        return xp.where(signed, scales * (1 + 10 * point), odds / (1 + fraction * odds))

    def __call__(self, data: tuple[Array, Array, Array], point: Array) -> Array:
        scales, records, real = data
        each = self.law.log_density(self.values(point, scales), records[0], list(records[1:]))
        return jnp.where(real, each, 0.0).sum() - (point**2).sum() / (2 * _PRIOR_SD**2)

    def targets(self, problems: list[Any]) -> list[Target]:
        """A target a problem, centred on the maximum likelihood and scaled by its covariance."""
        fits = fit_all(LogDensity(self.law), problems)
        signed, fraction = self.law.form.kinds
        length, targets = bucket_size(512, max(len(problem.folds) for problem in problems)), []
        for problem, point, scales, root in zip(problems, *fits[:3], strict=False):
            moves = np.random.default_rng(0).normal(size=(200, len(point))) @ root.T
            drawn = self.law.form.values(point + moves, scales)
            odds = drawn / (1 + 1e-9 - fraction * drawn)
            odds = odds * np.where(fraction, 1 - scales, 1) / scales
            points = np.where(signed, (odds - 1) / 10, np.log(abs(odds) + 1e-9).clip(-6, 6))
            spread = np.atleast_2d(np.cov(points.T)) + 1e-10 * np.eye(len(point))
            at = np.arange(length)
            data = scales, problem.records[:, at % len(problem.folds)], at < len(problem.folds)
            targets.append(Target(data, np.median(points, axis=0), np.linalg.cholesky(spread)))
        return targets
