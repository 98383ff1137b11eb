"""The whole workflow on simulated profiles: calibrate, count and plot."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.analyses.calibrate import calibrate
from stratum.analyses.counts import ContributorCounts
from stratum.analyses.noc import noc
from stratum.analyses.simulate import Simulation, simulate
from stratum.cases.calibration import Calibration
from stratum.errors import InputError
from stratum.io.built_in import DATA
from stratum.io.output import claim_folder
from stratum.reports.display import Displayed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Demo(Displayed):
    calibration: Calibration
    mixtures: Simulation
    counts: ContributorCounts

    def _display(self) -> tuple[str, pd.DataFrame]:
        heading, table = self.counts._display()
        table.insert(1, "true", self.mixtures.truth["contributors"].to_numpy())
        return f"{self.calibration._display()[0]}, all simulated\n{heading}", table

    def plot(self) -> "Figure":
        """Each mixture's posterior, labelled with its true number."""
        from stratum.reports.plots.results import plot_posteriors

        truth = self.mixtures.truth
        labels = truth["sample"] + " (truly " + truth["contributors"].astype(str) + ")"
        return plot_posteriors(self.counts.posterior.set_axis(labels), self.counts.table["status"])

    def save(self, folder: str | Path) -> None:
        from stratum.reports.plots.page import save_figure

        folder = claim_folder(folder)
        self.calibration.save(folder / "calibration.json")
        self.mixtures.save(folder)
        self.counts.save(folder / "noc.csv")
        save_figure(self.calibration.plot(), folder / "calibration.png")
        last = self.mixtures.truth["sample"].iloc[-1]
        save_figure(self.mixtures.plot(last), folder / "profile.png")
        save_figure(self.plot(), folder / "noc.png")


def demo(config: str | Path | None = None) -> Demo:
    """Simulate single-source profiles and mixtures, calibrate on the one and count the other.

    Args:
        config: A TOML file with any of the settings of `configs/demo.toml`.
    """
    # A wheel carries the file with its data. A checkout has it in configs/.
    built_in = DATA / "demo.toml"
    settings = _read(built_in if built_in.exists() else DATA.parents[1] / "configs" / "demo.toml")
    if config is not None:
        settings = _merge_settings(settings, _read(Path(config)), str(config))
    source, singles, mixed = (dict(settings[key]) for key in ("source", "calibration", "mixtures"))
    seed, model, most = settings["seed"], singles.pop("model"), mixed.pop("max_contributors")

    training = simulate(**source, **singles, seed=seed)
    calibration = calibrate(training.profiles, training.genotypes, training.donors, model=model)
    mixtures = simulate(**source, **mixed, seed=seed + 1)
    counts = noc(
        mixtures.profiles, calibration, source["frequencies"], max_contributors=most, seed=seed
    )
    return Demo(calibration, mixtures, counts)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _merge_settings(defaults: dict[str, Any], given: dict[str, Any], name: str) -> dict[str, Any]:
    settings = dict(defaults)
    for key, value in given.items():
        if key not in defaults:
            raise InputError(
                f"{name}: there is no setting {key!r}; choose from {', '.join(defaults)}"
            )
        usual: Any = defaults[key]
        if not isinstance(value, (int, float) if isinstance(usual, float) else type(usual)):
            raise InputError(f"{name}: {key} should look like {usual!r}, not {value!r}")
        settings[key] = _merge_settings(usual, value, name) if isinstance(value, dict) else value
    return settings
