"""A calibrated molecular model, and what it makes of one profile."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
import pandas as pd
from jax.tree_util import Partial

from stratum.arrays import AnyArray
from stratum.components.background import NEIGHBOURS, BackgroundParameters
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import located
from stratum.genetics.names import OFF_LADDER
from stratum.models.capillary.model import CapillaryModel
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.response import Admitted
from stratum.models.mixture import Mixture
from stratum.models.molecular.calibration import fit_parameters
from stratum.models.molecular.off_ladder import name_off_ladder
from stratum.models.molecular.parameters import AlleleParameters, MolecularParameters
from stratum.models.molecular.response import LARGEST_LOADING, read_signal, respond, respond_uncut
from stratum.models.molecular.simulation import simulate_peaks


@dataclass(frozen=True)
class MolecularModel(CapillaryModel):
    name: ClassVar[str] = "molecular"
    calibrated = ("fitted",)
    pool_below = 0.03

    fitted: MolecularParameters

    @classmethod
    def fit(
        cls, peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], protocol: LabProtocol
    ) -> "MolecularModel":
        kept = protocol.above_threshold(located(peaks, protocol.kit))
        named = name_off_ladder(kept, protocol.kit)
        return cls(protocol, fit_parameters(named, genotypes, protocol))

    @property
    def markers(self) -> list[str]:
        efficiencies = zip(self.protocol.kit, self.fitted.efficiencies, strict=True)
        return [marker for marker, efficiency in efficiencies if efficiency]

    @property
    def parameters(self) -> pd.DataFrame:
        """The readable ones, by marker. Artefacts are ratios to the peak that causes them."""
        background, alleles, efficiencies, *_ = self.fitted
        columns = {
            "efficiency": efficiencies,
            "gain": np.exp(alleles.log_gain),
            "extra_cv": np.exp(alleles.log_extra_cv),
            "noise": np.exp(background.log_noise),
            "stutter_slope": background.length_slope,
            **dict(zip(NEIGHBOURS, np.exp(background.log_ratios).T, strict=True)),
        }
        table = pd.DataFrame(columns, pd.Index(list(self.protocol.kit), name="marker"))
        return table.loc[self.markers]

    @property
    def log_factors(self) -> dict[str, AnyArray]:
        # With a threshold, how much signal lies below it depends on how many alleles share it.
        unseen = {} if self.protocol.is_uncut else {"unseen_signal": LARGEST_LOADING}
        return {"run_gain": self.fitted.gain_sd, **unseen}

    def admit_run(self, peaks: pd.DataFrame, frequencies: Frequencies) -> Admitted:  # type: ignore[override]
        kept = name_off_ladder(self.protocol.admit(peaks), self.protocol.kit)
        markers, notes = self.protocol.scored_markers(peaks, self.markers, frequencies)
        renamed = kept["marker"].to_numpy()[kept["renamed"].to_numpy()]
        notes += [(marker, "a tall off-ladder peak is taken as an allele") for marker in renamed]
        heights: dict[str, dict[str, float]] = {marker: {} for marker in markers}
        columns = (kept[name].tolist() for name in ("marker", "allele", "height"))
        for marker, allele, height in zip(*columns, strict=True):
            if marker in heights and allele not in ("", OFF_LADDER):
                heights[marker][allele] = max(height, heights[marker].get(allele, 0.0))
        read = partial(read_signal, self.protocol, kept, markers)
        return Admitted(peaks["sample"].iloc[0], markers, notes, heights, read)

    def responder(self) -> Partial:
        return Partial(respond_uncut if self.protocol.is_uncut else respond, self.fitted)

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        return simulate_peaks(self.fitted, self.protocol, self.markers, mixture, rng)

    def curves(self) -> pd.DataFrame:
        """Drop-out, peak variability and stutter, by marker."""
        x, frames = np.geomspace(10, 5000, 40), []
        molecule_cv = np.exp(self.fitted.alleles.log_molecule_cv)
        for marker, row in self.parameters.iterrows():
            cv = np.sqrt(row["gain"] * (1 + molecule_cv**2) / x + row["extra_cv"] ** 2)
            for panel, covariate, y in [
                ("drop-out", "expected height (RFU)", np.exp(-x / row["gain"])),
                ("coefficient of variation", "expected height (RFU)", cv),
                ("reverse stutter (RFU)", "parent height (RFU)", row["reverse_stutter"] * x),
                ("forward stutter (RFU)", "parent height (RFU)", row["forward_stutter"] * x),
            ]:
                labels = {"panel": panel, "covariate": covariate, "marker": marker}
                frames.append({**labels, "x": x, "y": y})
        return pd.concat(map(pd.DataFrame, frames), ignore_index=True)

    def to_json(self) -> dict[str, Any]:
        listed = jax.tree.map(lambda values: np.asarray(values).tolist(), self.fitted)
        groups = {"background": listed.background._asdict(), "alleles": listed.alleles._asdict()}
        return self.protocol.to_json() | {"parameters": listed._asdict() | groups}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "MolecularModel":
        protocol = LabProtocol.from_json(stored)

        def arrays(group: Mapping[str, Any]) -> dict[str, Any]:
            return {name: np.array(values, dtype=float) for name, values in group.items()}

        groups = dict(stored["parameters"])
        background = BackgroundParameters(**arrays(groups.pop("background")))
        alleles = AlleleParameters(**arrays(groups.pop("alleles")))
        return cls(protocol, MolecularParameters(background, alleles, **arrays(groups)))
