"""The figure and colours that all plots share."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stratum.io.output import replacing

DYES = {"B": "#1f66c1", "G": "#2a9147", "Y": "#333333", "R": "#cf2f2f", "P": "#8444b0"}
INK = "#1f66c1"
COLOURS = (INK, "#e08a1e", "#2a9147", "#8444b0", "#1ba3a3", "#8c5a3c", "#d65fa6", "#8a8a1f")
"""For people or models."""
MAX_ROWS = 40


class Page(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        """Show in a notebook even if pyplot was never imported."""
        self.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()


def plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def legend(axes: Axes | Figure, shown: Mapping[str, Any], **options: Any) -> None:
    """Add a legend whose labels are drawn as written, even if a user's name has `$` in it."""
    box = axes.legend(shown.values(), shown.keys(), frameon=False, fontsize=8, **options)
    for text in box.get_texts():
        text.set_parse_math(False)


def short_name(allele: str) -> str:
    """A sequence's repeat number, or else the end of its name."""
    return allele.partition(":")[0] if ":" in allele or len(allele) < 15 else f"..{allele[-12:]}"


def save_figure(figure: Figure, path: str | Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=150)
