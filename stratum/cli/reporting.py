"""What every command does before and after its work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

import stratum
from stratum.errors import InputError

_MARKERS_NAMED = 8


def prepare(out: Path | None, plot: Path | None, inputs: list[Any]) -> None:
    check_outputs([out], [plot], inputs)
    stratum.enable_compile_cache()


def check_outputs(files: list[Path | None], plots: list[Path | None], inputs: list[Any]) -> None:
    from stratum.io.output import check_destination

    for plot in filter(None, plots):
        if plot.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise InputError(f"name the plot .png, .pdf or .svg, not {plot.name}")
    taken = set()
    for path in filter(None, [*files, *plots]):
        if path.resolve() in taken:
            raise InputError(f"two outputs name the same file, {path}")
        taken.add(path.resolve())
        check_destination(path, inputs)


def prepare_folder(out: Path, names: Sequence[str], inputs: list[Any]) -> None:
    from stratum.io.output import check_folder

    check_folder(out, names)
    for name in names:
        prepare(out / name, None, inputs)


def finish(result: Any, out: Path | None, plot: Path | None, **shown: Any) -> None:
    figure = result.plot(**shown) if plot else None
    if out:
        result.save(out)
    if plot and figure:
        from stratum.plots.page import save_figure

        save_figure(figure, plot)
    typer.echo(repr(result))
    for path in filter(None, [out, plot]):
        tell(f"Wrote {path}")


def tell_notes(notes: Any, samples: int | None = None) -> None:
    """Each note once, with its markers and, in a batch of so many `samples`, whose it is."""
    for note, own in notes.groupby("note", sort=False):
        markers = own["marker"].unique()
        many = len(markers) > _MARKERS_NAMED + 2
        place = ", ".join(markers[: _MARKERS_NAMED if many else None])
        place += f" and {len(markers) - _MARKERS_NAMED} more markers" * many
        if "sample" in own and (own["sample"] != "all").any():
            names = own["sample"].unique()
            more = f" and {len(names) - 5} more" * (len(names) > 5)
            place += " in " + (
                "every sample" if len(names) == samples else ", ".join(names[:5]) + more
            )
        tell(f"{place}: {note}".removeprefix("all: ").removeprefix("all in "))


def tell_failures(statuses: Any, what: str) -> None:
    failed = statuses[statuses != "ok"].astype(str)
    if len(failed):
        tell(f"{len(failed)} of {len(statuses)} {what}. The first: {failed.iloc[0]}")
    # An empty profile is a finding. A batch with nothing but refusals is a failure.
    if len(failed) == len(statuses) and not failed.str.startswith("empty").all():
        raise typer.Exit(1)


def tell(message: str) -> None:
    typer.echo(message, err=True)
