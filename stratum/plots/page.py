"""The figure and colours that all plots share."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from stratum.io.output import replacing

DYES = {"B": "#1f66c1", "G": "#2a9147", "Y": "#333333", "R": "#cf2f2f", "P": "#8444b0"}
INK = "#1f66c1"
MAX_ROWS = 40


class Page(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        """Show in a notebook even if pyplot was never imported."""
        self.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()


def save_figure(figure: Figure, path: str | Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=150)
