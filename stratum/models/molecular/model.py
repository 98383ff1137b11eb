"""A calibrated molecular model, and what it makes of one profile."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from stratum.components.background import NEIGHBOURS, Background, BackgroundParameters, Site
from stratum.components.molecules import log_peak
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Threshold, called, located
from stratum.models.capillary.blocks import in_blocks
from stratum.models.capillary.dose import DOSES, DoseEvidence, MarkerResponse
from stratum.models.capillary.positions import positions_of
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.molecular.amounts import signal_above_background
from stratum.models.molecular.calibration import (
    MolecularParameters,
    amounts_of,
    backgrounds,
    dosings,
    fit_parameters,
)
from stratum.models.molecular.parameters import AlleleParameters, Dosing
from stratum.models.molecular.sites import Layout
import os
E=lambda k,d: float(os.environ.get(k,d))


@dataclass(frozen=True)
class MolecularModel:
    name: ClassVar[str] = "molecular"

    protocol: LabProtocol
    fitted: MolecularParameters

    @classmethod
    def calibrate(
        cls, peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], protocol: LabProtocol
    ) -> "MolecularModel":
        kept = protocol.above_threshold(located(peaks, protocol.kit))
        return cls(protocol, fit_parameters(kept, genotypes, protocol))

    @property
    def markers(self) -> list[str]:
        return [m for m, own in zip(self.protocol.kit, self.fitted.efficiencies, strict=True) if own]

    @property
    def parameters(self) -> pd.DataFrame:
        """The readable ones, by marker. Artefacts are ratios to the peak that causes them."""
        background, alleles, efficiencies, _ = self.fitted
        columns = {
            "efficiency": efficiencies,
            "gain": np.exp(alleles.log_gain),
            "extra_cv": np.exp(alleles.log_extra_cv),
            "noise": np.exp(background.log_noise),
            "stutter_slope": background.length_slope,
            **dict(zip(NEIGHBOURS, np.exp(background.log_ratios).T, strict=True)),
        }
        return pd.DataFrame(columns, pd.Index(list(self.protocol.kit), name="marker")).loc[self.markers]

    def with_threshold(self, threshold: Threshold) -> "MolecularModel":
        return replace(self, protocol=self.protocol.with_threshold(threshold))

    def observe(
        self, peaks: pd.DataFrame, frequencies: Frequencies, typed: Mapping[str, Genotype]
    ) -> DoseEvidence:
        kit, fitted = self.protocol.kit, self.fitted
        kept = self.protocol.admit(peaks)
        markers, notes = self.protocol.scored_markers(peaks, self.markers, frequencies)
        seen = called(kept).groupby("marker")["allele"].agg(set)
        positions = [
            positions_of(m, kit[m], seen.get(m, set()), frequencies, typed, E("POOL",0.03)) for m in markers
        ]
        layout = Layout(self.protocol, {p.marker: (p.alleles, p.sizes, p.frequencies) for p in positions})
        sites = layout.sites(layout.arrays(kept), fitted.baseline if self.protocol.is_uncut else None)
        found = in_blocks(partial(backgrounds, fitted.background), sites)

        signal = signal_above_background(sites.height, found.artefact, found.noise)
        efficiencies = fitted.efficiencies * np.isin(list(kit), markers)
        amounts = amounts_of(layout, signal[None], efficiencies, np.exp(fitted.alleles.log_gain))
        dosing = dosings(layout, amounts, np.zeros(1, dtype=int), np.arange(len(signal)))
        al=fitted.alleles._replace(log_gain=fitted.alleles.log_gain+E("G",0),log_extra_cv=fitted.alleles.log_extra_cv+E("X",0))
        curves = in_blocks(partial(_respond, al), dosing, found, sites)

        starts = np.cumsum([len(own.alleles) for own in positions])[:-1]
        return DoseEvidence(
            [
                MarkerResponse(own, curve[:, None, 1:], curve[:, 0], np.zeros((len(curve), 0)))
                for own, curve in zip(positions, np.split(curves, starts), strict=True)
            ],
            notes,
        )

    def to_json(self) -> dict[str, Any]:
        listed = jax.tree.map(lambda values: np.asarray(values).tolist(), self.fitted)
        groups = {"background": listed.background._asdict(), "alleles": listed.alleles._asdict()}
        return {"parameters": listed._asdict() | groups}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], protocol: LabProtocol) -> "MolecularModel":
        def arrays(group: Mapping[str, Any]) -> dict[str, Any]:
            return {name: np.array(values, dtype=float) for name, values in group.items()}

        own = dict(stored["parameters"])
        background = BackgroundParameters(**arrays(own.pop("background")))
        alleles = AlleleParameters(**arrays(own.pop("alleles")))
        return cls(protocol, MolecularParameters(background, alleles, **arrays(own)))


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0, 0))
def _respond(
    parameters: AlleleParameters, dosing: Dosing, background: Background, site: Site
) -> Float[Array, " 1+doses"]:
    """One position's log probability with no dose, and at each of `DOSES`."""
    shape, molecules, gain = parameters.at(dosing)
    at_dose = jax.vmap(lambda x: log_peak(shape, x, gain, background, site.height, site.limit))
    return at_dose(molecules * jnp.pad(DOSES, (1, 0)))
