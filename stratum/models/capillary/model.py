"""What the models that are calibrated to one capillary protocol have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Threshold
from stratum.genetics.names import AMELOGENIN
from stratum.models.capillary.dose import DoseEvidence, of_replicates
from stratum.models.capillary.protocol import DEFAULT_SATURATION, LabProtocol
from stratum.models.factored import REMAINDER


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
class CapillaryModel:
    degrades: ClassVar[bool] = True
    fewest_donors: ClassVar[int] = 3
    """With fewer, a calibration would fit only their alleles, and give their genotypes away."""
    calibration_options: ClassVar[tuple[str, ...]] = ("saturation",)
    options: ClassVar[tuple[str, ...]] = ("threshold", "degradation")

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

    def observe_run(
        self, peaks: pd.DataFrame, frequencies: Frequencies, typed: Mapping[str, Genotype]
    ) -> DoseEvidence:
        raise NotImplementedError

    def configured(self, **options: Any) -> Self:
        if not options.get("degradation", True):
            raise InputError("this model always follows a sample's degradation")
        return replace(self, protocol=self.protocol.with_threshold(options.get("threshold")))

    def observe(
        self, peaks: pd.DataFrame, frequencies: Frequencies, typed: Mapping[str, Genotype]
    ) -> DoseEvidence:
        if peaks["sample"].nunique() == 1:
            return self.observe_run(peaks, frequencies, typed)
        runs = [own for _, own in peaks.groupby("sample", sort=False)]
        # Every replicate scores the alleles that any of them shows, as it does a typed person's.
        shown = {}
        for own in runs:
            try:
                responses = self.observe_run(own, frequencies, typed).responses
            except InputError as error:
                raise InputError(f"replicate {own['sample'].iloc[0]!r}: {error}") from None
            shown[f" {own['sample'].iloc[0]}"] = {
                r.positions.marker: tuple(set(r.positions.alleles) - {REMAINDER}) for r in responses
            }
        return of_replicates(
            [self.observe_run(own, frequencies, {**typed, **shown}) for own in runs]
        )

    def markers_to_simulate(self, frequencies: Frequencies) -> list[str]:
        return list(self.protocol.kit)

    def kit_table(self) -> pd.DataFrame:
        kit = self.protocol.kit
        table = pd.DataFrame(kit.values(), pd.Index(list(kit), name="marker"))
        calibrated = table.index.isin(self.parameters.index.get_level_values("marker"))  # type: ignore[attr-defined]
        return table.assign(threshold=pd.Series(self.protocol.thresholds), calibrated=calibrated)
