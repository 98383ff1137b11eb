"""Run a config's steps into a folder that says how to repeat them."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

import pandas as pd

from stratum.analyses.calibrate import calibrate
from stratum.analyses.compare import compare
from stratum.analyses.deconvolve import deconvolve
from stratum.analyses.diagnose import diagnose
from stratum.analyses.lr import lr
from stratum.analyses.noc import noc
from stratum.analyses.non_contributors import non_contributors
from stratum.analyses.read import read
from stratum.analyses.score import score
from stratum.analyses.search import search
from stratum.analyses.simulate import simulate
from stratum.analyses.validate import validate
from stratum.binning.bin import bin
from stratum.binning.result import Binning
from stratum.cases.profiles import Profile
from stratum.cases.single_sources import peak_records
from stratum.errors import InputError, StratumError
from stratum.genetics.relatives import Relative
from stratum.io.output import check_destination, write_csv, write_text
from stratum.io.stored import read_stored
from stratum.models.gaussian.filters import Filters
from stratum.reports.display import Displayed
from stratum.reports.page import report
from stratum.reports.provenance import now, versions
from stratum.runtime.devices import current_device, on_device
from stratum.selection.ranking import Selection
from stratum.selection.readings import readings
from stratum.selection.select import select

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stratum.io.config import Config, Step

FORMAT, VERSION = "stratum-run", 1
RECORD = "run.json"
ANALYSES: dict[str, tuple[Callable[..., Any], str]] = {
    "read": (read, "table.csv"),
    "bin": (bin, "calls.csv"),
    "calibrate": (calibrate, "calibration.json"),
    "noc": (noc, "noc.csv"),
    "lr": (lr, "lr.json"),
    "deconvolve": (deconvolve, "genotypes.csv"),
    "diagnose": (diagnose, "peaks.csv"),
    "search": (search, "search.csv"),
    "non_contributors": (non_contributors, "non_contributors.csv"),
    "readings": (readings, "readings.csv"),
    "score": (score, "scores.csv"),
    "select": (select, ""),
    "pool": (Selection.pooled, ""),
    "validate": (validate, ""),
    "compare": (compare, ""),
    "simulate": (simulate, ""),
}
"""What a step can run: the function, and the file of its result unless that is a folder."""
_SET_BY_RUN = ("progress", "checkpoint", "scheduler")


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
        headings = [result._display()[0].partition("\n")[0] for result in self.results.values()]
        return f"Run in {self.folder}", table.assign(result=headings)

    def plot(self) -> "Figure":
        """The plot of the last step's result."""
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
    plan, folder = read_config(config, data), Path(out)
    with on_device(None if scheduler else device):
        device_name = device if scheduler and device else current_device().device_kind
    record = _started(plan, folder)
    record["device"] = device_name
    _write(record, folder)
    results: dict[str, Any] = {}
    for name, step in plan.steps.items():
        function, file_name = ANALYSES[step.analysis]
        began, taken = perf_counter(), _parameters(function)
        how = {"scheduler": scheduler, "workers": workers, "progress": progress}
        how |= {"checkpoint": folder / f"{name}.partial"}
        how |= {"device": device if not scheduler or "scheduler" in taken else None}
        how = {key: value for key, value in how.items() if key in taken and value is not None}
        try:
            results[name] = result = function(**step.arguments(results) | how)
            _save(result, folder / name, file_name)
        except StratumError as error:
            raise type(error)(f"{config}, [{name}]: {error}") from None
        record["steps"][name] |= {
            "seconds": round(perf_counter() - began, 1),
            "applied": getattr(result, "settings", {}),
            "inputs": json.loads(result.inputs.to_json(orient="records")),
        }
        _write(record, folder)
    finished = Run(folder, results, record | {"finished": now()})
    inputs = [result.inputs for result in results.values()]
    vars(finished)["inputs"] = pd.concat(inputs, ignore_index=True)
    report(finished, folder / "report.html")
    _write(finished.record, folder)
    for name in plan.steps:
        (folder / f"{name}.partial").unlink(missing_ok=True)
    return finished


def read_config(path: str | Path, data: str | Path | None = None) -> "Config":
    """The steps of a config, checked but not run."""
    from stratum.io.config import Config  # This imports pydantic.

    analyses = {name: _signature(function) for name, (function, _) in ANALYSES.items()}
    classes = {kind: _signature(kind) for kind in (Profile, Relative, Filters)}
    return Config(path, data, analyses, classes)


def _signature(function: Callable[..., Any]) -> Signature:
    """What a config may pass to a function, and the class of its result."""
    settable = [value for key, value in _parameters(function).items() if key not in _SET_BY_RUN]
    return Signature(settable, return_annotation=get_type_hints(function).get("return"))


def _parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """A function's parameters as keywords, including those that it takes as `**options`."""
    found, hints, keyword = {}, get_type_hints(function), Parameter.KEYWORD_ONLY
    for name, parameter in signature(function).parameters.items():
        hint = hints.get(name, parameter.annotation)
        if parameter.kind is not Parameter.VAR_KEYWORD:
            found[name] = parameter.replace(kind=keyword, annotation=hint)
        elif get_args(hint):
            for key, option in get_type_hints(get_args(hint)[0]).items():
                found[key] = Parameter(key, keyword, default=None, annotation=option)
        else:
            # `select` passes its other options on to `peak_records`.
            device = _parameters(calibrate)["device"]
            found = _parameters(peak_records) | {"device": device} | found
    return found


def _started(plan: "Config", folder: Path) -> dict[str, Any]:
    """Check that the folder is free for this run, copy the config there, and begin the record."""
    check_destination(folder / RECORD)
    steps = {}
    outputs = [(folder / name).resolve() for name in plan.steps]
    for name, step in plan.steps.items():
        for file in step.files:
            if any(map(file.resolve().is_relative_to, outputs)):
                raise InputError(f"the run would replace its input {file}; name another folder")
        digests = {os.path.relpath(file, plan.folder): _sha256(file) for file in step.files}
        steps[name] = {"analysis": step.analysis, "settings": _effective(step), "sha256": digests}
    record = {"format": FORMAT, "version": VERSION, "config": plan.path.name, "started": now()}
    record |= {"versions": versions(), "steps": json.loads(_as_json(steps))}
    if (folder / RECORD).exists():
        _refuse_another_run(read_stored(folder / RECORD, FORMAT, VERSION), record, folder)
    elif folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} already holds other files; name a new folder")
    write_text(plan.path.read_text(encoding="utf-8-sig"), folder / "config.toml")
    return record


def _refuse_another_run(before: dict[str, Any], record: dict[str, Any], folder: Path) -> None:
    """Raise if a step that has left files in the folder now has other settings or inputs."""
    begun = [
        name
        for name in before.get("steps", {})
        if (folder / name).exists() or (folder / f"{name}.partial").exists()
    ]

    def facts(steps: dict[str, Any]) -> dict[str, Any]:
        return {
            f"{key} of [{name}]": value
            for name in begun
            if name in steps
            for key, value in (steps[name]["settings"] | steps[name]["sha256"]).items()
        }

    old, new = facts(before.get("steps", {})), facts(record["steps"])
    if changed := [name for name in new | old if old.get(name) != new.get(name)]:
        raise InputError(
            f"{folder} holds a run with other inputs (changed: {', '.join(changed[:4])}); restore "
            "them to resume, or name a new folder"
        )


def _effective(step: "Step") -> dict[str, Any]:
    """A step's settings as written, and the defaults of the others."""
    parameters = _parameters(ANALYSES[step.analysis][0]).values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    how = (*_SET_BY_RUN, "workers", "device")
    return {key: value for key, value in (defaults | step.written).items() if key not in how}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _save(result: Any, folder: Path, file_name: str) -> None:
    from stratum.reports.plots.page import save_figure

    result.save(folder / file_name)
    write_csv(result._display()[1].reset_index(), folder / "overview.csv")
    write_csv(result.notes, folder / "notes.csv")
    if isinstance(result, Binning):
        result.bins.save(folder / "bins.json")
    if result.drawable:
        save_figure(result.plot(), folder / "plot.png")


def _as_json(content: Any) -> str:
    text = json.dumps(content, default=lambda x: x.tolist() if hasattr(x, "tolist") else repr(x))
    # JSON has no infinity.
    return json.dumps(json.loads(text, parse_constant=str), indent=1)


def _write(record: dict[str, Any], folder: Path) -> None:
    write_text(_as_json(record) + "\n", folder / RECORD)
