"""Draws from a posterior, with the diagnostics that say whether to believe them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stratum.errors import FitError
from stratum.io.output import write_csv
from stratum.reports.display import Displayed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WORST_R_HAT = 1.1
_MOST_DIVERGED = 0.05


@dataclass(frozen=True, repr=False)
class Posterior(Displayed):
    """Draws by NUTS. Chains that disagree or often diverge give a `FitError` in place of this."""

    title: str
    draws: pd.DataFrame
    """A column a parameter, and a row for each chain and draw."""
    divergences: int

    @classmethod
    def checked(
        cls, title: str, values: Mapping[str, np.ndarray], diverged: np.ndarray
    ) -> "Posterior":
        """`values` are [chains, draws], and `diverged` is [targets, chains, draws]."""
        index = pd.MultiIndex.from_product(map(range, diverged.shape[1:]), names=["chain", "draw"])
        draws = pd.DataFrame({name: drawn.ravel() for name, drawn in values.items()}, index)
        posterior = cls(title, draws, int(diverged.sum()))
        r_hat, share = posterior.summary["r_hat"].dropna(), diverged.mean(axis=(1, 2)).max()
        if (
            r_hat.max() > _WORST_R_HAT
            or share > _MOST_DIVERGED
            or not np.isfinite(draws).all(axis=None)
        ):
            raise FitError(
                f"the chains for {title} did not settle (r_hat up to {r_hat.max():.2f}, and "
                f"{share:.0%} diverged); take more warmup and draws"
            )
        return posterior

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Mean, sd, 90% interval, effective draws and split R-hat of each parameter."""
        from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

        chains = self.draws.to_numpy().reshape(*self.draws.index.levshape, -1)
        # A lone contributor's proportion never moves, and so has no diagnostics.
        with np.errstate(invalid="ignore", divide="ignore"):
            checks = {
                "effective_draws": effective_sample_size(chains),
                "r_hat": split_gelman_rubin(chains),
            }
        table = {"mean": self.draws.mean(), "sd": self.draws.std()}
        table |= {"5%": self.draws.quantile(0.05), "95%": self.draws.quantile(0.95)}
        return pd.DataFrame(table | checks).rename_axis("parameter")

    def _display(self) -> tuple[str, pd.DataFrame]:
        chains, draws = self.draws.index.levshape
        heading = (
            f"Posterior of {self.title}: {chains} chains of {draws}, {self.divergences} diverged"
        )
        return heading, self.summary.round(4).round({"effective_draws": 0, "r_hat": 3})

    def plot(self) -> "Figure":
        """Each parameter's histogram, by chain."""
        from stratum.reports.plots.results import plot_draws

        return plot_draws(self.draws, self.title)

    def save(self, path: str | Path) -> None:
        write_csv(self.draws.reset_index(), self.destination(path))
