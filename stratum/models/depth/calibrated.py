"""The models of Bleka et al. 2022 and MPSproto: calibrated stutter, noise and marker efficiency."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stratum.arrays import AnyArray
from stratum.components.depth import GAMMA, NEGATIVE_BINOMIAL, Family
from stratum.components.noise import NOISE_HEIGHTS, log_pareto_tails, pareto_weights
from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Threshold, low_peaks_missing
from stratum.genetics.names import identity, marker_name
from stratum.genetics.stutter import shortens, stutter_proportion
from stratum.models.depth.calibration import calibrate_markers
from stratum.models.depth.evidence import DepthEvidence
from stratum.models.depth.graph import Details, Edge, marker_signal, respond, stutter_edges
from stratum.models.depth.markers import MarkerCalibration
from stratum.models.depth.model import DepthModel
from stratum.models.depth.observed import Observed
from stratum.models.depth.seen import Notes, SeenAlleles, read_markers, scored_markers
from stratum.models.depth.simulation import MarkerDraw, misread, simulate_markers
from stratum.models.factored import Alleles, alleles_of_people
from stratum.models.likelihood import Response
from stratum.models.mixture import Mixture

EFFICIENCY_PRIORS = ("normal", "log-normal")


@dataclass(frozen=True)
class GammaModel(DepthModel):
    name: ClassVar[str] = "gamma"
    family: ClassVar[Family] = GAMMA
    calibrated = ("markers", "efficiency_sd")
    fewest_donors: ClassVar[int] = 1
    calibration_options: ClassVar[tuple[str, ...]] = ("stutter_types", "fewest_stutters")
    options: ClassVar[tuple[str, ...]] = (
        *("threshold", "kit", "degradation", "stutter", "efficiency_prior", "efficiency_sd"),
        *("noise_by_frequency", "generative"),
    )

    defaults_for: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "counting": {"noise_by_frequency": True},
        "checking": {"generative": True},
    }
    """Noise that is cheaper than any person would hide faint contributors from a count."""

    markers: Mapping[str, MarkerCalibration]
    efficiency_prior: str | None = None
    efficiency_sd: float | None = None
    """In place of each marker's own."""
    noise_by_frequency: bool = False
    """MPSproto's noise pays nothing for which allele it is. An unknown pays its frequency."""
    generative: bool = False
    """Leave out MPSproto's two shortcuts, so that the probabilities of all profiles add up."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.efficiency_prior not in (None, *EFFICIENCY_PRIORS):
            raise InputError(f"the efficiency prior is {' or '.join(EFFICIENCY_PRIORS)}")
        if self.efficiency_sd is not None:
            if not (self.efficiency_prior and 0 < self.efficiency_sd < 10):
                raise InputError(
                    "efficiency_sd goes with an efficiency prior, and is above 0 and below 10"
                )
            # A whole number would not be a leaf that JAX can differentiate by.
            vars(self).update(efficiency_sd=float(self.efficiency_sd))
        lacking = [name for name, fitted in self.markers.items() if fitted.efficiency_sd is None]
        if self.efficiency_prior and lacking and not self.efficiency_sd:
            raise InputError(f"the calibration has no efficiency_sd at {lacking[0]}; give one")

    @classmethod
    def calibrate(
        cls,
        peaks: pd.DataFrame,
        genotypes: Mapping[str, Genotype],
        threshold: Threshold,
        **options: Any,
    ) -> "GammaModel":
        return cls(calibrate_markers(peaks, genotypes, threshold, **options))

    @property
    def rivals(self) -> list["GammaModel"]:
        """The same calibration and options under the other law of heights."""
        laws = (law for law in (GammaModel, NegativeBinomialModel) if law.name != self.name)
        return [law(**vars(self)) for law in laws]

    def observe(
        self,
        peaks: pd.DataFrame,
        frequencies: Frequencies,
        typed: Mapping[str, Genotype] | None = None,
        edges: Mapping[str, Sequence[Edge]] | None = None,
        *,
        extra_alleles: Alleles | None = None,
    ) -> DepthEvidence:
        """Prepare one sample, or its replicates, for likelihoods.

        `edges`, by marker, replace the stutter graph that the calibration gives.
        """
        carried = alleles_of_people([*(typed or {}).values(), extra_alleles or {}])
        markers, notes = scored_markers(peaks, self.markers, True, frequencies)
        applied = self._applied(dict(zip(peaks["marker"], peaks["dye"], strict=True)))
        applied = {marker: applied[marker] for marker in markers}
        thresholds = {marker: fitted.threshold for marker, fitted in applied.items()}
        readings, more_notes = read_markers(peaks, thresholds, frequencies, carried)
        notes += more_notes + self._check_cut(peaks, applied)

        if edges is None:
            edges = {
                r.marker: stutter_edges(r, applied[r.marker], self.generative) for r in readings
            }
        signals = [marker_signal(r, edges.get(r.marker, ()), self.sizes(r)) for r in readings]
        details = Details.of(signals, edges, self.markers, partial(self._is_weighed, frequencies))
        settings = self.settings(
            thresholds, "efficiency_prior", "efficiency_sd", "noise_by_frequency", "generative"
        )
        again = partial(self.observe, peaks, frequencies, edges=edges, extra_alleles=carried)
        sources: Any = {"models": (self,), "tables": (frequencies,), "observe_again": again}
        return DepthEvidence(signals, details, notes, settings, **sources)

    def _is_weighed(self, frequencies: Frequencies, readings: SeenAlleles) -> list[bool]:
        """Most noise is a misread that nobody has, and seldom falls on a real allele."""
        table = frequencies.by_identity(readings.marker) if self.generative else {}
        return [self.noise_by_frequency or identity(allele) in table for allele in readings.alleles]

    def respond(self, observed: Observed, frequencies: AnyArray) -> Response:
        fitted = list(self.markers.values())
        return respond(fitted, self.efficiency_prior, self.efficiency_sd, observed, frequencies)

    def noise_tails(self, readings: SeenAlleles, height: float) -> np.ndarray:
        exponent = float(self.markers[readings.marker].noise_lambda)
        return log_pareto_tails(height, readings.threshold, exponent)

    def _applied(self, dyes: Mapping[str, str]) -> dict[str, MarkerCalibration]:
        """The calibration at this model's thresholds, with the types of stutter that it keeps."""
        calibrated = {marker: fitted.threshold for marker, fitted in self.markers.items()}
        applied = {}
        for marker, threshold in self.thresholds(dyes, calibrated).items():
            if threshold < calibrated[marker]:
                raise InputError(
                    f"the calibration knows nothing below {calibrated[marker]:g} at {marker}, so "
                    f"the threshold there cannot be {threshold:g}"
                )
            fitted = self.markers[marker].at_threshold(threshold)
            kept = {kind: row for kind, row in fitted.stutter.items() if self._keeps(kind)}
            applied[marker] = replace(fitted, stutter=kept)
        return applied

    def _keeps(self, stutter_type: str) -> bool:
        return self.stutter == "both" or (self.stutter == "back" and shortens(stutter_type))

    def _check_cut(self, peaks: pd.DataFrame, applied: Mapping[str, MarkerCalibration]) -> Notes:
        """An export that was cut above the threshold would make drop-out look too improbable."""
        calls = peaks[peaks["marker"].isin(list(applied)) & (peaks["height"] > 0)]
        thresholds = [applied[marker].threshold for marker in calls["marker"]]
        excess = calls["height"].to_numpy() / thresholds
        if not low_peaks_missing(excess):
            return []
        # A clean assay has no low readings to miss.
        missing = [
            fitted.noise_above(0) - fitted.noise_above(fitted.threshold * excess.min())
            for fitted in applied.values()
        ]
        if np.log1p(missing).sum() < np.log(100):
            return []
        if self.threshold is None:
            raise InputError(
                f"nothing is below {calls['height'].min():g}, so the profile seems cut at a higher "
                "threshold than the calibration; give the threshold of the export"
            )
        return [("all", "no peak is near the threshold: check that the export has it")]

    def markers_to_simulate(self, frequencies: Frequencies) -> list[str]:
        return list(self.markers)

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        def draw_of(marker: str, fitted: MarkerCalibration) -> MarkerDraw:
            def noise(covered: set[str]) -> dict[str, float]:
                carried = [allele for genotype in mixture.people for allele in genotype[marker]]
                weights = pareto_weights(fitted.threshold, fitted.noise_lambda)
                found: dict[str, float] = {}
                for _ in range(rng.geometric(fitted.noise_p) - 1):
                    if name := misread(carried, covered | set(map(identity, found)), rng):
                        found[name] = rng.choice(NOISE_HEIGHTS, p=weights / weights.sum())
                return found

            stutter = partial(fitted.products, marker)
            return MarkerDraw(fitted.threshold, fitted.efficiency, stutter, noise)

        applied, listed = self._applied({}), mixture.frequencies.markers
        draws = {m: draw_of(m, fitted) for m, fitted in applied.items() if m in listed}
        return simulate_markers(self.family, draws, self.kit, mixture, rng)

    @property
    def parameters(self) -> pd.DataFrame:
        """A row a marker. `BW1` is that stutter's intercept, and `BW1_slope` its slope."""
        rows = {marker: fitted.to_json() for marker, fitted in self.markers.items()}
        for row in rows.values():
            for kind, coefficients in row.pop("stutter").items():
                row |= zip((kind, f"{kind}_slope", f"{kind}_slope2"), coefficients, strict=False)
        return pd.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("marker")

    def kit_table(self) -> pd.DataFrame:
        types = [" ".join(fitted.stutter) for fitted in self.markers.values()]
        columns = ["threshold", "efficiency", "noise_p", "noise_lambda"]
        return self.parameters[columns].assign(stutter=types)

    def curves(self) -> pd.DataFrame:
        """Each type's stutter proportion, and the noise above each height, by marker."""
        lengths, frames = np.arange(5.0, 21), []
        for marker, fitted in self.markers.items():
            x = np.geomspace(fitted.threshold, 10 * fitted.threshold, 20)
            lines = [("noise alleles above a height", "height", x, map(fitted.noise_above, x))]
            for kind, coefficients in fitted.stutter.items():
                y = [stutter_proportion(coefficients, (length, 5)) for length in lengths]
                lines.append((f"{kind} stutter proportion", "block length", lengths, y))  # type: ignore[arg-type]
            for panel, covariate, x, values in lines:
                line = {"panel": panel, "covariate": covariate, "x": x, "y": list(values)}
                frames.append(pd.DataFrame(line | {"marker": marker}))
        return pd.concat(frames, ignore_index=True)

    def to_json(self) -> dict[str, Any]:
        return {"parameters": {marker: fitted.to_json() for marker, fitted in self.markers.items()}}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "GammaModel":
        markers: dict[str, MarkerCalibration] = {}
        for name, values in stored["parameters"].items():
            if marker_name(name) in markers:
                raise InputError(f"marker {name} is listed twice")
            try:
                markers[marker_name(name)] = MarkerCalibration.from_json(values)
            except InputError as error:
                raise InputError(f"marker {name}: {error}") from None
            except (TypeError, ValueError, AttributeError):
                raise InputError(
                    f"marker {name}: each value is a number, and stutter has a list by type"
                ) from None
        return cls(markers)


class NegativeBinomialModel(GammaModel):
    name = "negative-binomial"
    family = NEGATIVE_BINOMIAL
