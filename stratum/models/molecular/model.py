"""A calibrated molecular model, and what it makes of one profile."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from stratum.components.background import (
    NEIGHBOURS,
    Background,
    BackgroundParameters,
    Site,
    backgrounds_at,
)
from stratum.components.molecules import log_peak
from stratum.genetics.calls import called
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import located
from stratum.models.capillary.curves import DOSES, LEVELS
from stratum.models.capillary.dose import DoseEvidence
from stratum.models.capillary.model import CapillaryModel
from stratum.models.capillary.peaks import Expected, Run
from stratum.models.capillary.positions import MarkerResponse, positions_of
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.mixture import Mixture
from stratum.models.molecular.amounts import (
    dosings,
    estimate_amounts,
    signal_above_background,
    unseen_signal,
)
from stratum.models.molecular.calibration import fit_parameters
from stratum.models.molecular.off_ladder import name_off_ladder
from stratum.models.molecular.parameters import AlleleParameters, Dosing, MolecularParameters
from stratum.models.molecular.simulation import alleles_at, simulate_peaks
from stratum.models.molecular.sites import Layout
from stratum.runtime.padding import in_blocks
from stratum.runtime.traces import traced_once

_POOL_BELOW = 0.03
_LARGEST_LOADING = 0.6
"""The sd of the log amount at a marker whose signal is all below the threshold."""


@dataclass(frozen=True)
class MolecularModel(CapillaryModel):
    name: ClassVar[str] = "molecular"

    fitted: MolecularParameters

    @classmethod
    def fit(
        cls, peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], protocol: LabProtocol
    ) -> "MolecularModel":
        kept = protocol.above_threshold(located(peaks, protocol.kit))
        return cls(
            protocol, fit_parameters(name_off_ladder(kept, protocol.kit), genotypes, protocol)
        )

    @property
    def markers(self) -> list[str]:
        return [
            m for m, own in zip(self.protocol.kit, self.fitted.efficiencies, strict=True) if own
        ]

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
        return pd.DataFrame(columns, pd.Index(list(self.protocol.kit), name="marker")).loc[
            self.markers
        ]

    def observe_run(
        self, peaks: pd.DataFrame, frequencies: Frequencies, typed: Mapping[str, Genotype]
    ) -> DoseEvidence:
        kit, fitted = self.protocol.kit, self.fitted
        kept = name_off_ladder(self.protocol.admit(peaks), kit)
        markers, notes = self.protocol.scored_markers(peaks, self.markers, frequencies)
        for peak in kept[kept["renamed"]].itertuples():
            notes.append((peak.marker, "a tall off-ladder peak is taken as an allele"))
        seen = called(kept).groupby("marker")["allele"].agg(set)
        positions = [
            positions_of(m, kit[m], seen.get(m, set()), frequencies, typed, _POOL_BELOW)
            for m in markers
        ]
        layout = Layout(
            self.protocol, {p.marker: (p.alleles, p.sizes, p.frequencies) for p in positions}
        )
        sites = layout.sites(layout.arrays(kept), fitted.baseline)
        found = in_blocks(partial(backgrounds_at, fitted.background), sites)

        signal = signal_above_background(sites.height, found.artefact, found.noise)
        efficiencies = fitted.efficiencies * np.isin(list(kit), markers)
        gains = np.exp(fitted.alleles.log_gain)
        amounts = estimate_amounts(layout, signal[None], efficiencies, gains)
        dosing = dosings(layout, amounts, np.zeros(1, dtype=int), np.arange(len(signal)))

        # The first nuisance parameter is the run's gain. With a threshold, a second says how much
        # signal lies below it, which depends on how many alleles share that signal.
        loadings = np.zeros((len(signal), 1))
        if not self.protocol.is_uncut:
            unseen = (unseen_signal(layout.thresholds, gains) / amounts.amount[0])[layout.markers]
            loadings = np.column_stack([loadings, _LARGEST_LOADING * np.tanh(2.5 * unseen)])

        rows = {own.marker: layout.markers == list(kit).index(own.marker) for own in positions}

        def respond(sites: Site) -> list[MarkerResponse]:
            curves = in_blocks(
                partial(_respond, fitted.alleles, fitted.gain_sd), dosing, found, sites
            )
            return [
                MarkerResponse(own, curves[at, None, :, 1:], curves[at, 0, 0], loadings[at])
                for own, at in zip(positions, rows.values(), strict=True)
            ]

        def below(margin: float | None) -> list[MarkerResponse]:
            limit = (
                sites.limit if margin is None else np.maximum(sites.height + margin, sites.limit)
            )
            return respond(sites._replace(height=0 * sites.height, limit=limit))

        def expected() -> dict[str, Expected]:
            _, molecules, gain = in_blocks(partial(alleles_at, fitted.alleles), dosing)
            return {
                m: Expected((molecules * gain)[at], found.artefact[at]) for m, at in rows.items()
            }

        heights = {
            own.marker: {a: h for a, h in zip(own.alleles, sites.height[at], strict=True) if h}
            for own, at in zip(positions, rows.values(), strict=True)
        }
        run = Run(peaks["sample"].iloc[0], heights, respond(sites), below, expected)
        # A cell gives two molecules at a marker, and fewest are lost from short fragments.
        cells = (amounts.trend * np.exp(-amounts.decay) / gains / 2)[0, efficiencies > 0]
        log_factors = {"run_gain": float(fitted.gain_sd), "unseen_signal": _LARGEST_LOADING}
        log_factors = dict(list(log_factors.items())[: loadings.shape[1]])
        thresholds = self.protocol.thresholds
        return DoseEvidence(
            run.responses, notes, thresholds, [run], float(np.median(cells)), log_factors
        )

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        return simulate_peaks(self.fitted, self.protocol, self.markers, mixture, rng)

    def curves(self) -> pd.DataFrame:
        """Drop-out, peak variability and stutter, by marker."""
        x, frames = np.geomspace(10, 5000, 40), []
        molecule_cv = np.exp(self.fitted.alleles.log_molecule_cv)
        for marker, own in self.parameters.iterrows():
            cv = np.sqrt(own["gain"] * (1 + molecule_cv**2) / x + own["extra_cv"] ** 2)
            for panel, covariate, y in [
                ("drop-out", "expected height (RFU)", np.exp(-x / own["gain"])),
                ("coefficient of variation", "expected height (RFU)", cv),
                ("reverse stutter (RFU)", "parent height (RFU)", own["reverse_stutter"] * x),
                ("forward stutter (RFU)", "parent height (RFU)", own["forward_stutter"] * x),
            ]:
                frames.append(
                    {"panel": panel, "covariate": covariate, "marker": marker, "x": x, "y": y}
                )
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

        own = dict(stored["parameters"])
        background = BackgroundParameters(**arrays(own.pop("background")))
        alleles = AlleleParameters(**arrays(own.pop("alleles")))
        return cls(protocol, MolecularParameters(background, alleles, **arrays(own)))


@jax.jit
@traced_once
@partial(jax.vmap, in_axes=(None, None, 0, 0, 0))
def _respond(
    parameters: AlleleParameters, gain_sd: Array, dosing: Dosing, background: Background, site: Site
) -> Float[Array, "levels 1+doses"]:
    """One position's log probability with no dose, and at each of `DOSES`."""

    def at(level: Array, dose: Array) -> Array:
        shape, molecules, gain = parameters.at(dosing._replace(log_run_gain=gain_sd * level))
        return log_peak(shape, molecules * dose, gain, background, site.height, site.limit)

    return jax.vmap(jax.vmap(at, (None, 0)), (0, None))(jnp.asarray(LEVELS), jnp.pad(DOSES, (1, 0)))
