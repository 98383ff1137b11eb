"""The result of counting contributors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.io.output import write_csv
from stratum.reports.display import Displayed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stratum.analyses.diagnose import Subject


@dataclass(frozen=True, repr=False)
class ContributorCounts(Displayed):
    """The posterior of the number of contributors, for each sample."""

    table: pd.DataFrame
    """`sample, status, noc, p_1.., log_evidence_1.., mc_error`. A sample whose status is not `ok`
    has no numbers. `mc_error` is the largest standard error of a log evidence with p over 1%."""
    errors: pd.DataFrame
    """The Monte Carlo standard error of every log evidence."""
    notes: pd.DataFrame
    """Markers that went unused, or at which something was assumed: `sample, marker, note`."""
    settings: dict[str, Any]
    subjects: Sequence["Subject"] = ()
    """For a report: each of a few samples, with its most probable number of people."""

    @property
    def posterior(self) -> pd.DataFrame:
        """A row a sample, and a column for each number of contributors."""
        return posterior_of(self.table)

    def _display(self) -> tuple[str, pd.DataFrame]:
        shown = self.table.set_index("sample").filter(regex="^(status|noc|p_|mc_error)").round(3)
        known = ", ".join(self.settings["known"])
        heading = "Number of contributors ({model} model, theta {theta:g})".format(**self.settings)
        return heading + (f", counting {known}" if known else ""), shown

    def plot(self) -> "Figure":
        """Each sample's posterior."""
        from stratum.reports.plots.results import plot_posteriors

        return plot_posteriors(self.posterior, self.table["status"])

    def save(self, path: str | Path) -> None:
        write_csv(self.table, self.destination(path))


def posterior_of(table: pd.DataFrame) -> pd.DataFrame:
    posterior = table.set_index("sample").filter(regex=r"^p_\d+$")
    return posterior.rename(columns=lambda name: int(name[2:])).rename_axis(columns="contributors")
