"""Run a config's steps into a folder that says how to repeat them."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.errors import InputError, StratumError
from stratum.io.config import ANALYSES, Config, Step, parameters_of, resolved
from stratum.io.output import check_destination, write_csv, write_text
from stratum.io.stored import read_stored
from stratum.reports.display import Displayed
from stratum.reports.page import report
from stratum.reports.provenance import now, versions
from stratum.runtime.devices import current_device, on_device

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT, VERSION = "stratum-run", 1
RECORD = "run.json"


@dataclass(frozen=True, repr=False)
class Run(Displayed):
    folder: Path
    results: dict[str, Any]
    """By step."""
    record: dict[str, Any]
    """What `run.json` holds."""

    def __getitem__(self, step: str) -> Any:
        return self.results[step]

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = pd.DataFrame(self.record["steps"]).T[["analysis", "seconds"]].rename_axis("step")
        headings = [own._display()[0].partition("\n")[0] for own in self.results.values()]
        return f"Run in {self.folder}", table.assign(result=headings)

    def plot(self) -> "Figure":
        """The last step's."""
        return [*self.results.values()][-1].plot()


def run(
    config: str | Path,
    out: str | Path,
    *,
    data: str | Path | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = True,
) -> Run:
    """Run the steps of a TOML file. Called again after a stop, it keeps the finished samples.

    Args:
        config: A table for each step, whose keys are the arguments of its analysis.
        out: A new or empty folder, or that of the same run.
        data: The folder at which the config's paths start. Unless given, it is the config's own.
        scheduler, workers, device, progress: As for `noc`, in every step that takes them.
    """
    plan, folder = Config(config, data), Path(out)
    with on_device(None if scheduler else device):
        device_name = device if scheduler and device else current_device().device_kind
    record = _started(plan, folder)
    record["device"] = device_name
    _write(record, folder)
    results: dict[str, Any] = {}
    for name, step in plan.steps.items():
        began, taken = perf_counter(), parameters_of(step.function)
        how = {"scheduler": scheduler, "workers": workers, "progress": progress}
        how |= {"checkpoint": folder / f"{name}.partial"}
        how |= {"device": device if not scheduler or "scheduler" in taken else None}
        try:
            arguments = {key: own for key, own in how.items() if key in taken and own is not None}
            results[name] = result = step.function(**resolved(step.arguments, results) | arguments)
            _save(result, step, folder / name)
        except StratumError as error:
            raise type(error)(f"{config}, [{name}]: {error}") from None
        record["steps"][name] |= {
            "seconds": round(perf_counter() - began, 1),
            "applied": getattr(result, "settings", {}),
            "inputs": json.loads(result.inputs.to_json(orient="records")),
        }
        _write(record, folder)
    finished = Run(folder, results, record | {"finished": now()})
    vars(finished)["inputs"] = pd.concat(
        [own.inputs for own in results.values()], ignore_index=True
    )
    report(finished, folder / "report.html")
    _write(finished.record, folder)
    for name in plan.steps:
        (folder / f"{name}.partial").unlink(missing_ok=True)
    return finished


def _started(plan: Config, folder: Path) -> dict[str, Any]:
    """The record of this run, unless the folder belongs to another."""
    check_destination(folder / RECORD)
    steps = {}
    for name, own in plan.steps.items():
        for file in own.files:
            if any(file.resolve().is_relative_to((folder / step).resolve()) for step in plan.steps):
                raise InputError(f"the run would replace its input {file}; name another folder")
        digests = {os.path.relpath(file, plan.folder): _sha256(file) for file in own.files}
        steps[name] = {"analysis": own.analysis, "settings": _effective(own), "sha256": digests}
    record = {"format": FORMAT, "version": VERSION, "config": plan.path.name, "started": now()}
    record |= {"versions": versions(), "steps": json.loads(_as_json(steps))}
    if (folder / RECORD).exists():
        _refuse_another_run(read_stored(folder / RECORD, FORMAT, VERSION), record, folder)
    elif folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} already holds other files; name a new folder")
    write_text(plan.path.read_text(encoding="utf-8-sig"), folder / "config.toml")
    return record


def _refuse_another_run(before: dict[str, Any], record: dict[str, Any], folder: Path) -> None:
    """A step that has left nothing in the folder may change, as when a mistake in it is mended."""
    begun = [
        n
        for n in before.get("steps", {})
        if (folder / n).exists() or (folder / f"{n}.partial").exists()
    ]

    def facts(own: dict[str, Any]) -> dict[str, Any]:
        steps = [(name, own["steps"][name]) for name in begun if name in own["steps"]]
        return {
            f"{key} of [{name}]": v
            for name, step in steps
            for key, v in (step["settings"] | step["sha256"]).items()
        }

    old, new = facts(before), facts(record)
    if changed := [name for name in new | old if old.get(name) != new.get(name)]:
        raise InputError(
            f"{folder} holds a run with other inputs (changed: {', '.join(changed[:4])}); restore "
            "them to resume, or name a new folder"
        )


def _effective(step: Step) -> dict[str, Any]:
    """As written, with the defaults of the rest."""
    taken = parameters_of(step.function).items()
    defaults = {key: own.default for key, own in taken if own.default is not own.empty}
    how = ("progress", "checkpoint", "scheduler", "workers", "device")
    return {key: own for key, own in (defaults | step.written).items() if key not in how}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _save(result: Any, step: Step, folder: Path) -> None:
    from stratum.reports.plots.page import save_figure

    result.save(folder / ANALYSES[step.analysis])
    write_csv(result._display()[1].reset_index(), folder / "overview.csv")
    write_csv(result.notes, folder / "notes.csv")
    if step.analysis == "bin":
        result.bins.save(folder / "bins.json")
    if result.drawable:
        save_figure(result.plot(), folder / "plot.png")


def _as_json(content: Any) -> str:
    text = json.dumps(
        content, default=lambda own: own.tolist() if hasattr(own, "tolist") else repr(own)
    )
    # JSON has no infinity.
    return json.dumps(json.loads(text, parse_constant=str), indent=1)


def _write(record: dict[str, Any], folder: Path) -> None:
    write_text(_as_json(record) + "\n", folder / RECORD)
