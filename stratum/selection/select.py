"""Which candidate predicts each kind of peak best? The experiment of Karkar et al. (2019)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from stratum.cases.single_sources import peak_records
from stratum.components.candidate import Candidate
from stratum.components.catalogue import PARTS, Candidates, pick_candidates
from stratum.errors import InputError
from stratum.inference.cross_validation import cross_validate
from stratum.io.genotypes import Genotypes
from stratum.io.profiles import Profiles
from stratum.io.tables import Source
from stratum.models.gaussian.candidate_fit import (
    LogDensity,
    components_of,
    is_enough,
    problem_of,
    records_of,
)
from stratum.runtime.analysis import analysis, with_progress
from stratum.runtime.threads import in_threads
from stratum.selection.ranking import Selection

GROUPS = ("peak", "sample", "donor")
MAX_FOLDS = 100


@analysis
def select(
    profiles: Profiles,
    genotypes: Genotypes | None = None,
    donors: Source | None = None,
    *,
    candidates: Candidates = "all",
    folds: int = 10,
    group: str = "peak",
    seed: int = 0,
    progress: bool = True,
    **options: Any,
) -> Selection:
    """Cross-validate candidate models of each kind of peak, marker by marker.

    Args:
        profiles: Single-source capillary exports, or the table that `peak_records` makes of them.
        genotypes, donors: As for `calibrate`.
        candidates: Names from `CANDIDATES`, `paper` for its twenty, `all`, or a `Candidate`.
        folds: How many parts the records are split into.
        group: What stays together in one fold: each `peak` as in the paper, `sample` or `donor`.
        seed: Of the split.
        progress: Show a progress bar in a terminal or notebook.
        **options: The `sheet`, `threshold` and the others of `peak_records`.
    """
    picked = pick_candidates(candidates)
    if group not in GROUPS or not 2 <= folds <= MAX_FOLDS or seed < 0:
        raise InputError(
            f"the group is one of {', '.join(GROUPS)}, the folds from 2 to {MAX_FOLDS}, "
            "and the seed not negative"
        )
    records = as_records(profiles, genotypes, donors, **options)
    skipped = records.attrs.get("skipped", 0)
    records = with_folds(records, folds, group, seed)
    lacking = {c.name: name for c in picked for name in c.covariates if records[name].isna().all()}
    notes = [
        (name, "all", f"not scored: no {covariate} is known") for name, covariate in lacking.items()
    ]

    if skipped:
        notes.append(("profiles", "all", f"{skipped} have no donor, and are skipped"))
    usable = [candidate for candidate in picked if candidate.name not in lacking]
    groups = {}
    for part in PARTS:
        if rivals := [candidate for candidate in usable if candidate.part == part]:
            groups[part], more_notes = _groups(records, rivals)
            notes += more_notes
    scored = [candidate for candidate in usable if groups[candidate.part]]
    if not scored:
        raise InputError("no candidate can be scored: there are too few peaks, or no sample sheet")
    # While one candidate compiles or waits for its last lanes, another keeps the cores busy.
    with threadpool_limits(1, "blas"):
        done = in_threads(lambda c: _validate(c, groups[c.part], folds), scored, workers=2)
        each = with_progress(done, len(scored), "Cross-validating", progress)
        fits, parameters = zip(*each, strict=True)

    outcomes = records.assign(peaks=records["height"] > 0, drop_outs=records["height"] == 0)
    counts = outcomes.groupby("component", observed=True)[["peaks", "drop_outs"]].sum()
    notes_table = pd.DataFrame(notes, columns=["of", "marker", "note"])
    tables = pd.concat(fits), pd.concat(parameters), counts.reset_index(), notes_table
    return Selection(
        {candidate.name: candidate for candidate in scored},
        *(t.assign(set="all").reset_index(drop=True) for t in tables),
    )


def as_records(
    profiles: Profiles, genotypes: Genotypes | None, donors: Source | None, **options: Any
) -> pd.DataFrame:
    options.pop("device", None)
    if isinstance(profiles, pd.DataFrame) and "component" in profiles:
        if genotypes is not None or donors is not None or options:
            raise InputError("these are records already, and take no genotypes or options")
        return profiles
    if genotypes is None:
        raise InputError("give the donors' genotypes")
    return peak_records(profiles, genotypes, donors, **options)


def with_folds(records: pd.DataFrame, folds: int, group: str, seed: int) -> pd.DataFrame:
    units = np.arange(len(records)) if group == "peak" else records[group].factorize(sort=True)[0]
    count = units.max(initial=-1) + 1
    if count < folds:
        raise InputError(f"{folds} folds by {group} need as many {group}s, and there are {count}")
    return records.assign(fold=(np.random.default_rng(seed).permutation(count) % folds)[units])


def _groups(
    records: pd.DataFrame, rivals: Sequence[Candidate]
) -> tuple[dict[tuple[str, str], pd.DataFrame], list[tuple[str, str, str]]]:
    """One part's records by component and marker, and notes on those that are left out."""
    part, keys = rivals[0].part, ["component", "marker"]
    found = records_of(records, rivals).groupby(keys, observed=True)
    groups = {key: group for key, group in found if is_enough(rivals[0], group["height"])}
    positions = records[records["component"].isin(components_of(rivals[0]))]
    notes = [
        (part, marker, f"too few records of {component}")
        for component, marker in positions[keys].drop_duplicates().to_numpy()
        if (component, marker) not in groups
    ]
    for name in dict.fromkeys(name for rival in rivals for name in rival.covariates):
        if unknown := positions["sample"][positions[name].isna()].nunique():
            count = f"{unknown} of {positions['sample'].nunique()} samples"
            notes.append((part, "all", f"{count} have no {name}, and are left out for every rival"))
    return groups, notes


def _validate(
    candidate: Candidate, groups: Mapping[tuple[str, str], pd.DataFrame], folds: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    problems = [problem_of(candidate, group) for group in groups.values()]
    whole, by_fold = cross_validate(LogDensity(candidate.law), problems, folds)
    labels = pd.DataFrame(
        [(candidate.name, *key) for key in groups], columns=["candidate", "component", "marker"]
    )
    fits = labels.merge(pd.Series(range(folds), name="fold"), how="cross").assign(
        records=np.concatenate(
            [np.bincount(problem.folds, minlength=folds) for problem in problems]
        ),
        log_likelihood=by_fold.held_out.ravel(),
        trained=by_fold.trained.ravel(),
        converged=by_fold.converged.ravel(),
    )
    values = pd.DataFrame(
        candidate.form.values(whole.points, whole.scales), columns=candidate.form.parameters
    )
    return fits, pd.concat([labels.assign(converged=whole.converged), values], axis=1)
