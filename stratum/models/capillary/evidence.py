"""One capillary sample, or its replicates, as a calibrated model sees it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jax.tree_util import Partial

from stratum.arrays import AnyArray, namespace
from stratum.genetics.genotypes import Proposition
from stratum.inference.evidence import MixtureParameters, Nuisance
from stratum.models.capillary.curves import FURTHEST_LEVEL
from stratum.models.capillary.peaks import run_peaks
from stratum.models.capillary.positions import Positions, beside
from stratum.models.capillary.response import (
    CHUNK,
    RESPOND,
    Admitted,
    Observed,
    RunResponse,
    Signal,
)
from stratum.models.capillary.tables import plan_tables
from stratum.models.factored import Factored, FactoredEvidence, Peak
from stratum.models.frequencies import table_rows
from stratum.models.joint.sums import with_relative
from stratum.models.likelihood import Response
from stratum.runtime.lockstep import Call, Resident, Task, finish, results_of
from stratum.runtime.padding import bucket_size
from stratum.runtime.precision import double_precision

_POSITIONS_A_MARKER = 2 * CHUNK
"""Room enough, on average over a kit, that no real profile makes the program compile again."""


@dataclass(frozen=True)
class CapillaryEvidence(FactoredEvidence):
    personal_degradation: ClassVar[bool] = True
    pools_people: ClassVar[bool] = False

    runs: Sequence[Admitted]
    positions: Sequence[Positions]

    @cached_property
    def scored_alleles(self) -> dict[str, list[str]]:
        return {at.marker: at.alleles for at in self.positions}

    @property
    def markers(self) -> list[str]:
        return list(self.scored_alleles)

    @property
    def notes(self) -> list[tuple[str, str]]:
        return list(dict.fromkeys(note for run in self.runs for note in run.notes))

    @property
    def settings(self) -> dict[str, Any]:
        thresholds = self.models[0].protocol.thresholds
        return {"threshold": {m: thresholds[m] for m in self.markers}, "degradation": True}

    @cached_property
    def nuisance(self) -> list[Nuisance]:
        return [Nuisance(name, 0.6, limit=FURTHEST_LEVEL) for name in self.models[0].log_factors]

    def describe(self, nuisance: AnyArray) -> dict[str, AnyArray]:
        xp, sds = namespace(nuisance), self.models[0].log_factors.items()
        return {name: xp.exp(float(sd) * nuisance[at]) for at, (name, sd) in enumerate(sds)}

    def standardised(self, values: Mapping[str, AnyArray], ones: AnyArray) -> AnyArray:
        xp, sds = namespace(ones), self.models[0].log_factors.items()
        rows = [xp.log(values.get(name, ones)) / float(sd) for name, sd in sds]
        return xp.reshape(xp.asarray(rows), (len(rows), len(ones)))

    def alleles(self, marker: str) -> list[str]:
        heights: Counter[str] = Counter()
        for run in self.runs:
            heights.update(run.heights.get(marker, {}))
        return [allele for allele, _ in heights.most_common()]

    @cached_property
    def cells(self) -> float:
        by_marker = [run.cells[~np.isnan(run.cells)] for run in self.run_responses]
        return float(sum(np.median(cells) if len(cells) else np.inf for cells in by_marker))

    @property
    def log_likelihood_without_dna(self) -> float:
        values = self.response.values
        log_chances = values.uncarried if values.backgrounds is None else values.backgrounds[..., 0]
        return float(log_chances.sum())

    def memory(self, proposition: Proposition) -> float:
        # Terms are listed once for each of a few kinds of step.
        return 1000.0 * 6**proposition.unknowns

    @cached_property
    def observed(self) -> Observed:
        model, needed = self.models[0], sum(len(at.alleles) for at in self.positions)
        if model.flagged:
            needed = max(needed, sum(len(beside(at)) for at in self.positions))
        room = bucket_size(_POSITIONS_A_MARKER * len(model.protocol.kit), needed + 1)
        return Observed.of(self.runs, self.positions, model.protocol.kit, self.tables[0], room)

    @cached_property
    def places(self) -> tuple[np.ndarray, ...]:
        """Each position's size and frequency."""
        places = self.observed.sizes_and_frequencies(table_rows(self.tables[0]))
        return tuple(map(np.asarray, places))

    def respond_to(self, signals: Sequence[Signal]) -> Task[list[RunResponse]]:
        responder = Resident(self.models[0].responder())
        return results_of(Call(RESPOND, responder, (signal, *self.places)) for signal in signals)

    def prepared(self) -> Task[None]:
        if "run_responses" not in vars(self):
            # This fills the cache of the property below.
            vars(self)["run_responses"] = yield from self.respond_to(self.observed.signals)

    @cached_property
    def run_responses(self) -> list[RunResponse]:
        with double_precision():
            return finish(self.respond_to(self.observed.signals))

    @cached_property
    def response(self) -> Response:
        with double_precision():
            return self.observed.added_up(self.run_responses, *self.places)

    def factor(self, proposition: Proposition) -> Factored:
        room, flagged = len(self.observed.sizes), self.models[0].flagged
        parts = plan_tables(self.positions, room, flagged, proposition)
        respond = Partial(Observed.respond, self.observed)
        unrelated = Factored(*parts, self.response, respond, proposition.theta)
        return with_relative(unrelated, proposition, self.nuisance_count)

    def peaks(
        self, proposition: Proposition, factored: Factored, draw: MixtureParameters
    ) -> Task[list[Peak]]:
        evidence, peaks = self.with_room_for(proposition), []
        runs = zip(evidence.runs, evidence.observed.signals, evidence.run_responses, strict=True)
        for run, signal, response in runs:
            # The chance of showing nothing above the threshold, each peak's height and the next.
            around = [np.maximum(signal.heights + half, signal.limits) for half in (-0.5, 0.5)]
            hidden = signal._replace(hidden=np.array(True))
            cut_signals = [hidden._replace(limits=cut) for cut in (signal.limits, *around)]
            below = yield from evidence.respond_to(cut_signals)
            peaks += yield from run_peaks(run, response, below, factored, draw)
        return peaks
