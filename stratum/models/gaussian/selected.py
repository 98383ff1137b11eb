"""A capillary model that is put together from one candidate for each of its six parts."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from stratum.components.candidate import Candidate
from stratum.components.catalogue import CANDIDATES, PAPERS_CHOICE, Candidates, pick_candidates
from stratum.components.gaussian import Source
from stratum.components.heights import DISTRIBUTIONS
from stratum.errors import FitError, InputError
from stratum.genetics.genotypes import Genotype
from stratum.inference.cross_validation import fit_all
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.gaussian.candidate_fit import LogDensity, is_enough, problem_of, records_of
from stratum.models.gaussian.filters import Filters
from stratum.models.gaussian.records import Place, sorted_peaks
from stratum.models.gaussian.sources import FourSourceModel, source_at


@jax.tree_util.register_static
@dataclass(frozen=True)
class Choice:
    candidates: tuple[Candidate, ...]

    @classmethod
    def of(cls, wanted: Candidates) -> "Choice":
        """The paper's choice stands for any part that has none."""
        chosen: dict[str, Candidate] = {}
        for candidate in pick_candidates(wanted):
            name, part = candidate.name, candidate.part
            if chosen.setdefault(part, candidate) is not candidate:
                raise InputError(f"{chosen[part].name} and {name} are both for {part}")
            if not candidate.serves_mixtures:
                needed = candidate.covariates[0]
                raise InputError(f"{name} is not defined for mixtures: it needs the {needed}")
        return cls(
            tuple(
                chosen.get(candidate.part, candidate)
                for candidate in pick_candidates(PAPERS_CHOICE)
            )
        )

    def pair(self, component: str) -> list[Candidate]:
        """The candidates for its height, and for its drop-out."""
        return [candidate for candidate in self.candidates if component.endswith(candidate.peaks)]

    def columns(self, component: str) -> list[str]:
        height, drop_out = (candidate.form.parameters for candidate in self.pair(component))
        return [*height, *(f"drop_out_{name}" for name in drop_out)]

    def __call__(self, component: str, values: Array, place: Place) -> Source:
        height, drop_out = self.pair(component)
        split, end = len(height.form.parameters), len(self.columns(component))
        # A ratio to a parent that dropped out would leave its stutter no spread.
        covariates = place._replace(parent=jnp.maximum(place.parent, 1.0))._asdict()
        shape = jnp.broadcast_shapes(*map(jnp.shape, place))
        given = [jnp.broadcast_to(covariates[name], shape) for name in height.covariates]
        mean, sd = height.law.predict(values[:split], given)
        given = [jnp.broadcast_to(getattr(place, name), shape) for name in drop_out.covariates]
        absent = drop_out.law.predict(values[split:end], given)
        return Source(mean, sd, jnp.log(absent), DISTRIBUTIONS[height.distribution])


@dataclass(frozen=True)
class SelectedModel(FourSourceModel):
    name: ClassVar[str] = "selected"
    calibration_options = ("saturation", "filters", "candidates", "pool_dyes")

    choice: Choice = field(kw_only=True)
    calibrated_at: Mapping[str, float] = field(kw_only=True)
    """The calibration's own thresholds, below which its drop-out curves say that nothing shows."""

    @classmethod
    def fit(
        cls,
        peaks: pd.DataFrame,
        genotypes: Mapping[str, Genotype],
        protocol: LabProtocol,
        *,
        candidates: Candidates = PAPERS_CHOICE,
        filters: Filters = Filters(),  # noqa: B008 (it is frozen)
        pool_dyes: bool = False,
    ) -> "SelectedModel":
        choice = Choice.of(candidates)
        records = sorted_peaks(peaks, genotypes, protocol, filters, pool_dyes)
        keys = list(records.groupby(["marker", "component"], observed=True).groups)
        values: dict[tuple[str, str], list[float]] = {key: [] for key in keys}
        for candidate in choice.candidates:
            served = [key for key in keys if key[1].endswith(candidate.peaks)]
            for key, fitted in zip(served, _fit(candidate, records, served), strict=True):
                values[key] += list(fitted)
        rows = [dict(zip(choice.columns(key[1]), row, strict=True)) for key, row in values.items()]
        table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=["marker", "component"]))
        return cls.of(
            protocol, table, filters, pool_dyes, choice=choice, calibrated_at=protocol.thresholds
        )

    @property
    def law(self) -> Choice:
        return self.choice

    def lowest(self, marker: str) -> float:
        return self.calibrated_at[marker] + 0.5

    def draw(
        self, component: str, values: Any, place: Place, rng: np.random.Generator
    ) -> list[float]:
        peak = source_at(self.law, component, values, Place(*map(float, place)))
        if np.log(rng.random()) < float(peak.log_absent):
            return []
        return [peak.distribution.draw(float(peak.mean), float(peak.sd), rng)]

    def to_json(self) -> dict[str, Any]:
        for candidate in self.choice.candidates:
            if CANDIDATES.get(candidate.name) != candidate:
                raise InputError(f"{candidate.name} is your own function, which a file cannot hold")
        rows = self.parameters.reset_index().to_dict("records")
        return self.protocol.to_json() | {
            "candidates": [candidate.name for candidate in self.choice.candidates],
            "filters": asdict(self.filters),
            "pool_dyes": self.pool_dyes,
            "parameters": [{k: v for k, v in row.items() if pd.notna(v)} for row in rows],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "SelectedModel":
        protocol, choice = LabProtocol.from_json(stored), Choice.of(stored["candidates"])
        table = pd.DataFrame(stored["parameters"]).set_index(["marker", "component"])
        options = Filters(**stored["filters"]), bool(stored["pool_dyes"])
        return cls.of(protocol, table, *options, choice=choice, calibrated_at=protocol.thresholds)


def _fit(candidate: Candidate, records: pd.DataFrame, keys: list[tuple[str, str]]) -> np.ndarray:
    """Markers that are short of a component's records share one fit to those of all markers."""
    usable = records_of(records, [candidate])
    groups = dict(list(usable.groupby(["marker", "component"], observed=True)))
    groups = {key: group for key, group in groups.items() if is_enough(candidate, group["height"])}
    pools = {key[1]: usable[usable["component"] == key[1]] for key in keys if key not in groups}
    for component, pool in pools.items():
        if not is_enough(candidate, pool["height"]):
            raise InputError(
                f"the profiles have too few peaks or drop-outs of {component} to fit "
                f"{candidate.name}; add more, from faint to strong, cut them lower, or use the "
                "gaussian model"
            )
    found: dict[Any, np.ndarray] = {}
    # The pools are far longer than the rest, which would all be padded to them.
    for batch in filter(None, (groups, pools)):
        fits = fit_all(
            LogDensity(candidate.law), [problem_of(candidate, group) for group in batch.values()]
        )
        for key, done in zip(batch, fits.converged, strict=True):
            if not done:
                place = f"{key[1]} at {key[0]}" if batch is groups else f"{key} at all markers"
                raise FitError(f"the fit of {candidate.name} to {place} did not converge")
        found |= dict(zip(batch, candidate.form.values(fits.points, fits.scales), strict=True))
    return np.array([found[key if key in groups else key[1]] for key in keys])
