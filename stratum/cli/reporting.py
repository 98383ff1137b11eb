"""What every command does before and after its work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

import stratum
from stratum.errors import InputError


def prepare(
    out: Path | None, plot: Path | None, inputs: list[Any], report: Path | None = None
) -> None:
    check_outputs([out, report], [plot], inputs)
    use_caches()


def use_caches() -> None:
    from stratum.runtime.traces import keep_traces

    keep_traces(stratum.enable_compile_cache() / "traces")


def check_outputs(files: list[Path | None], plots: list[Path | None], inputs: list[Any]) -> None:
    from stratum.io.output import check_destination

    for plot in filter(None, plots):
        if plot.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise InputError(f"name the plot .png, .pdf or .svg, not {plot.name}")
    taken = set()
    for path in filter(None, [*files, *plots]):
        if path.resolve() in taken:
            raise InputError(f"two outputs name the same file, {path}")
        if path.suffix == ".partial":
            raise InputError(f"{path}: names that end in .partial are kept for checkpoints")
        taken.add(path.resolve())
        check_destination(path, inputs)


def check_output_folder(out: Path, names: Sequence[str], inputs: list[Any]) -> None:
    from stratum.io.output import check_folder

    check_folder(out, names)
    check_outputs([out / name for name in names], [], inputs)


@contextmanager
def resumable(out: Path) -> Iterator[Path | None]:
    """A checkpoint beside the output, which is removed once that has been written."""
    # A pipe or a device has no folder to put one in.
    if out.exists() and not (out.is_file() or out.is_dir()):
        yield None
        return
    checkpoint = out.resolve().with_name(f"{out.resolve().name}.partial")
    if checkpoint.exists():
        tell(f"Resuming from {checkpoint}")
    yield checkpoint
    checkpoint.unlink(missing_ok=True)


def finish(
    result: Any, out: Path | None, plot: Path | None, report: Path | None = None, **shown: Any
) -> None:
    figure = result.plot(**shown) if plot else None
    if out:
        result.save(out)
    if plot and figure:
        from stratum.reports.plots.page import save_figure

        save_figure(figure, plot)
    typer.echo(repr(result))
    if report:
        stratum.report(result, report)
    for path in filter(None, [out, plot, report]):
        tell(f"Wrote {path}")


def tell_notes(notes: Any, samples: int | None = None) -> None:
    from stratum.reports.display import grouped_notes

    for line in grouped_notes(notes, samples):
        tell(line)


def tell_failures(statuses: Any, what: str) -> None:
    failed = statuses[statuses != "ok"].astype(str)
    if len(failed):
        tell(f"{len(failed)} of {len(statuses)} {what}. The first: {failed.iloc[0]}")
    # An empty profile is a finding. A batch with nothing but refusals is a failure.
    if len(failed) == len(statuses) and not failed.str.startswith("empty").all():
        raise typer.Exit(1)


def tell(message: str) -> None:
    typer.echo(message, err=True)
