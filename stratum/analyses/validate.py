"""Run a validation study: every reference against every sample whose donors are known."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from stratum.analyses.compare import Validation
from stratum.analyses.lr import METHODS
from stratum.cases.calibration import CalibrationSource
from stratum.cases.case import observe
from stratum.cases.model_choice import ModelOptions, choose_model, suited_to
from stratum.cases.searcher import REFINE, Searcher, only
from stratum.cases.transforms import kolmogorov_smirnov, peak_transforms
from stratum.errors import InputError, StratumError
from stratum.genetics.database import Database
from stratum.genetics.genotypes import Genotype, Names, Proposition, listed, match_names
from stratum.genetics.names import identity
from stratum.inference.estimates import Estimate, maximised
from stratum.inference.evidence import Evidence, MixtureParameters
from stratum.inference.mixture_prior import MixturePrior
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.genotypes import Genotypes, read_database
from stratum.io.profiles import Profiles, pick_samples, read_profiles
from stratum.io.studies import Truth, read_donor_lists
from stratum.io.tables import Source
from stratum.models.factored import FactoredEvidence
from stratum.runtime.analysis import analysis
from stratum.runtime.batch import OK, Batch, Outcome, with_room
from stratum.runtime.lockstep import Task

MAX_COMPARISONS = 5_000_000
_MEASURED = [
    "contributors",
    "log10_lr",
    "log10_error",
    "drop_outs",
    "fit_p_hp",
    "fit_p_hd",
    "status",
]


@analysis
def validate(
    profiles: Profiles,
    references: Genotypes,
    frequencies: FrequencySource | None = None,
    *,
    truth: Source,
    calibration: CalibrationSource | None = None,
    method: str = "integrate",
    max_contributors: int | None = None,
    samples: Names = (),
    theta: float = Proposition.theta,
    min_frequency: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
    scheduler: Any = None,
    checkpoint: str | Path | None = None,
    **options: Unpack[ModelOptions],
) -> Validation:
    """Compare every reference with every sample, and set the LRs against the truth.

    Args:
        profiles, references, frequencies, calibration, theta, min_frequency: As for `search`.
        truth: A table of `sample, donors`. A column `known` names donors who are known under both
            propositions, and `contributors` counts any who are not among the references too.
            Samples that it leaves out are skipped, and its other columns are kept. A name with `*`
            stands for all the samples that match it.
        method: `integrate` as `search` does, or `maximise` each LR as `lr` does.
        max_contributors: Average over the posterior of the number of contributors up to this, in
            place of taking the true number. It needs `integrate`.
        samples: Take only the samples with these names.
        seed, workers, progress, scheduler, checkpoint: As for `noc`.
        **options: The `model`, `threshold`, `kit` and the rest of `ModelOptions`.
    """
    averaged = max_contributors is not None
    if method not in ("integrate", "maximise") or (method == "maximise" and averaged):
        raise InputError(
            "the method is integrate or maximise, and max_contributors needs the first"
        )
    model = choose_model(calibration, **options)
    model = suited_to("counting", model, options) if averaged else model
    database, table = read_database(references), read_frequencies(frequencies, min_frequency)
    searcher = Searcher(model, table, theta, {}, REFINE, seed)
    searcher.propositions({}, 1 if max_contributors is None else max_contributors)

    by_sample = pick_samples(read_profiles(profiles), samples)
    truths = read_donor_lists(truth, database.names)
    found = _rows_of(list(by_sample), list(truths))
    for name in by_sample:
        if name not in found and listed(samples):
            raise InputError(f"the truth has no row for sample {name!r}")
    if not 0 < len(found) * len(database) <= MAX_COMPARISONS:
        raise InputError(
            f"a study has from 1 to {MAX_COMPARISONS:,} comparisons, and the truth names "
            f"{len(found)} of the samples"
        )

    job = partial(
        _compare, searcher=searcher, references=database, method=method, most=max_contributors
    )
    batch = Batch(workers, progress, scheduler, checkpoint, options.get("device"))
    done = batch.run(
        "Validating", job, {name: (by_sample[name], truths[found[name]]) for name in found}
    )

    tables, notes = [], []
    for name, outcome in done.items():
        facts = truths[found[name]]
        people = pd.Series(_others(database, facts).names)
        rows = pd.DataFrame(
            {"status": outcome.failure} if outcome.failure else outcome.columns, people.index
        )
        first = {
            "model": model.name,
            "sample": name,
            "reference": people,
            "contributor": people.isin(facts.donors),
        }
        rows = pd.DataFrame(first).join(rows.reindex(columns=_MEASURED))
        rows = rows.assign(method=METHODS[method], theta=theta)
        tables.append(rows.assign(**{k: v for k, v in facts.others.items() if k not in rows}))
        notes += [(name, *note) for note in outcome.notes]
    notes += [(name, "all", "skipped: not in the truth") for name in by_sample if name not in found]
    notes += [
        (name, "all", "in the truth, but has no profile")
        for name in truths
        if name not in found.values() and not listed(samples)
    ]
    return Validation(
        pd.concat(tables, ignore_index=True).astype({"status": str}),
        pd.DataFrame(notes, columns=["sample", "marker", "note"]),
    )


def _rows_of(samples: list[str], rows: list[str]) -> dict[str, str]:
    """The truth's row for each sample: its own, or else the one pattern that it matches."""
    found, patterns = match_names(samples, rows), [row for row in rows if "*" in row]
    for sample in [name for name in samples if name not in found]:
        matches = [pattern for pattern in patterns if fnmatchcase(sample, pattern)]
        if len(matches) > 1:
            raise InputError(f"the truth's {matches[0]!r} and {matches[1]!r} both match {sample!r}")
        if matches:
            found[sample] = matches[0]
    return {sample: found[sample] for sample in samples if sample in found}


def _others(database: Database, truth: Truth) -> Database:
    return database.subset(~pd.Index(database.names).isin(truth.known))


def _compare(
    sample: tuple[pd.DataFrame, Truth],
    *,
    searcher: Searcher,
    references: Database,
    method: str,
    most: int | None,
) -> Task[Outcome]:
    peaks, truth = sample
    others = _others(references, truth)
    known = {n: references.person(int(np.argmax(references.names == n))) for n in truth.known}
    if method == "maximise":
        return (yield from _maximised(searcher, peaks, others, known, truth.contributors))
    propositions = searcher.propositions(known, most or truth.contributors)
    prior = None if most else only(truth.contributors)
    rows, notes, evidence, screened, people = yield from searcher(
        peaks, others, propositions, prior
    )
    fit = yield from _fit_p_value(evidence, screened.proposition, screened.typical, searcher.seed)
    return Outcome.of(rows.assign(drop_outs=_drop_outs(evidence, people), fit_p_hd=fit), notes)


def _maximised(
    searcher: Searcher,
    peaks: pd.DataFrame,
    database: Database,
    known: Mapping[str, Genotype],
    count: int,
) -> Task[Outcome]:
    rows: list[dict[str, Any]] = []
    notes: dict[tuple[str, str], None] = {}
    searcher.propositions(known, count)
    for name, genotype in database.people().items():
        try:
            hp = Proposition(count, {**known, name: genotype}, searcher.theta)
            hd = Proposition(count, known, searcher.theta, {name: genotype})
            case = yield from observe(peaks, searcher.model, searcher.table, [hp, hd])
            evidence, (hp, hd) = case.evidence, case.propositions
            fitting = _fitted_and_checked(evidence, [hp, hd], searcher.seed)
            both, fits = yield from with_room(evidence.memory(hd), fitting)
        except StratumError as error:
            rows.append({"status": str(error)})
            continue
        log10_lr = (both[0].log_likelihood - both[1].log_likelihood) / np.log(10)
        drop_outs = _drop_outs(evidence, read_database({name: hp.known[name]}))[0]
        rows.append(dict(zip(_MEASURED, (count, log10_lr, 0.0, drop_outs, *fits, OK), strict=True)))
        notes |= dict.fromkeys(case.notes)
    return Outcome.of(pd.DataFrame(rows), list(notes))


def _fitted_and_checked(
    evidence: Evidence, propositions: list[Proposition], seed: int
) -> Task[tuple[list[Estimate], list[float]]]:
    estimates, p_values = (yield from maximised(evidence, propositions, MixturePrior())), []
    for estimate in estimates:
        p_values.append(
            (yield from _fit_p_value(evidence, estimate.proposition, estimate.draw, seed))
        )
    return estimates, p_values


def _fit_p_value(
    evidence: Evidence, proposition: Proposition, draw: MixtureParameters, seed: int
) -> Task[float]:
    if not isinstance(evidence, FactoredEvidence):
        return np.nan
    peaks = yield from peak_transforms(evidence, proposition, draw, seed, expect=False)
    return kolmogorov_smirnov(peaks["transform"])[1]


def _drop_outs(evidence: Evidence, database: Database) -> np.ndarray:
    """How many of each person's allele copies have no peak, at the markers that are scored."""
    counts = np.zeros(len(database), dtype=int)
    for marker in set(evidence.markers) & set(database.codes):
        seen = set(map(identity, evidence.alleles(marker)))
        missing = [
            sum(identity(a) not in seen for a in pair) for pair in database.genotypes[marker]
        ]
        counts += np.array(missing)[database.codes[marker]]
    return counts
