"""What the models that are calibrated to one capillary protocol have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import pandas as pd
from jax.tree_util import Partial

from stratum.arrays import AnyArray
from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Threshold
from stratum.genetics.names import AMELOGENIN
from stratum.models.base import Calibrated
from stratum.models.capillary.evidence import CapillaryEvidence
from stratum.models.capillary.positions import positions_of
from stratum.models.capillary.protocol import DEFAULT_SATURATION, LabProtocol
from stratum.models.capillary.response import Admitted
from stratum.models.factored import Alleles, alleles_of_people


def learn_protocol(
    peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], threshold: Threshold, saturation: float
) -> tuple[LabProtocol, dict[str, Genotype]]:
    """The protocol of single-source profiles, and their genotypes without saturated markers."""
    if not 1000 <= saturation < float("inf"):
        raise InputError(f"the saturation is a height of 1000 RFU or more, not {saturation}")
    protocol, usable = LabProtocol.learn(peaks, threshold, saturation), dict(genotypes)
    if not (set(protocol.kit) - {AMELOGENIN}) & set().union(*genotypes.values()):
        raise InputError("the donors are typed at none of the profiles' markers")
    for sample, marker in protocol.saturated(peaks)[["sample", "marker"]].to_numpy():
        usable[sample] = {m: pair for m, pair in usable[sample].items() if m != marker}
    return protocol, usable


@dataclass(frozen=True)
class CapillaryModel(Calibrated):
    degrades: ClassVar[bool] = True
    fewest_donors: ClassVar[int] = 3
    """With fewer, a calibration would fit only their alleles, and give their genotypes away."""
    calibration_options: ClassVar[tuple[str, ...]] = ("saturation",)
    options: ClassVar[tuple[str, ...]] = ("threshold", "degradation")
    pool_below: ClassVar[float]
    """Alleles that have no peak, are in nobody typed and are rarer than this share a position."""
    flagged: ClassVar[bool] = False
    """Whether a position that nobody carries depends on who carries its neighbours."""

    protocol: LabProtocol

    @classmethod
    def calibrate(
        cls,
        peaks: pd.DataFrame,
        genotypes: Mapping[str, Genotype],
        threshold: Threshold,
        *,
        saturation: float = DEFAULT_SATURATION,
        **options: Any,
    ) -> Self:
        """Fit to single-source profiles. `genotypes` are by sample."""
        protocol, usable = learn_protocol(peaks, genotypes, threshold, saturation)
        return cls.fit(peaks, usable, protocol, **options)

    @classmethod
    def fit(
        cls, peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], protocol: LabProtocol
    ) -> Self:
        raise NotImplementedError

    @property
    def markers(self) -> list[str]:
        """The markers that are calibrated."""
        raise NotImplementedError

    def admit_run(self, peaks: pd.DataFrame, frequencies: Frequencies, **known: Any) -> Admitted:
        """Check one run, and say what it shows."""
        raise NotImplementedError

    def responder(self) -> Partial:
        """From a run's `Signal` and its positions' sizes and frequencies to its `RunResponse`."""
        raise NotImplementedError

    @property
    def log_factors(self) -> dict[str, AnyArray]:
        """Each nuisance parameter stands for a factor, whose log has this standard deviation."""
        return {}

    def configured(self, **options: Any) -> Self:
        if not options.get("degradation", True):
            raise InputError("this model always follows a sample's degradation")
        return replace(self, protocol=self.protocol.with_threshold(options.get("threshold")))

    def observe(
        self,
        peaks: pd.DataFrame,
        frequencies: Frequencies,
        typed: Mapping[str, Genotype] | None = None,
        *,
        extra_alleles: Alleles | None = None,
        **known: Any,
    ) -> CapillaryEvidence:
        """Prepare one sample, or its replicates, for likelihoods.

        The alleles of `typed` people, and any `extra_alleles`, are scored where they run and not
        in the pool of rare ones. `known` is whatever the model would otherwise estimate.
        """
        runs = [peaks]
        if peaks["sample"].nunique() != 1:
            runs = [run for _, run in peaks.groupby("sample", sort=False)]
        admitted = []
        for run in runs:
            try:
                admitted.append(self.admit_run(run, frequencies, **known))
            except InputError as error:
                which = f"replicate {run['sample'].iloc[0]!r}: " if len(runs) > 1 else ""
                raise InputError(f"{which}{error}") from None
        # Every replicate scores the alleles that any of them shows.
        wanted = [*(typed or {}).values(), extra_alleles or {}]
        seen = alleles_of_people([*(run.heights for run in admitted), *wanted])
        positions = [
            positions_of(m, self.protocol.kit[m], seen.get(m, set()), frequencies, self.pool_below)
            for m in dict.fromkeys(marker for run in admitted for marker in run.markers)
        ]
        carried = alleles_of_people(wanted)
        again = partial(self.observe, peaks, frequencies, extra_alleles=carried, **known)
        return CapillaryEvidence(
            admitted, positions, models=(self,), tables=(frequencies,), observe_again=again
        )

    def markers_to_simulate(self, frequencies: Frequencies) -> list[str]:
        return list(self.protocol.kit)

    def kit_table(self) -> pd.DataFrame:
        kit = self.protocol.kit
        table = pd.DataFrame(kit.values(), pd.Index(list(kit), name="marker"))
        calibrated = table.index.isin(self.markers)
        return table.assign(threshold=pd.Series(self.protocol.thresholds), calibrated=calibrated)
