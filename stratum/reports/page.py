"""One self-contained HTML page for a result or a run. The markup is in `templates/`."""

import base64
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.errors import StratumError
from stratum.io.output import write_text
from stratum.reports.display import Displayed, grouped_notes
from stratum.reports.provenance import now, versions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POOR_FIT = 0.01


def report(result: Displayed, path: str | Path) -> None:
    """Write a page that loads nothing else, for the result of any analysis or for a `Run`."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    content: dict[str, Any]
    if (record := getattr(result, "record", None)) is None:
        settings = {**result.arguments, **getattr(result, "settings", {})}
        content = {"title": "stratum report", "result": _section(result, settings)}
    else:
        content = {"title": f"stratum run of {record['config']}", "overview": result._display()[1]}
        content["steps"] = {
            name: _section(step_result, record["steps"][name]["settings"])
            for name, step_result in result.results.items()  # type: ignore[attr-defined]
        }
    loader = PackageLoader("stratum.reports")
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    jinja.filters["escaped_table"] = _escaped_table
    page = jinja.get_template("page.html").render(content, software={"written": now()} | versions())
    write_text(page + "\n", result.destination(path))


def _section(result: Displayed, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What the page shows of one result. Pictures are PNGs by their descriptions."""
    heading, table = result._display()
    inputs = result.inputs.rename(columns={"sha256": "SHA-256"}).set_index("kind")
    inputs["SHA-256"] = inputs["SHA-256"].str[:16]
    return {
        "lines": heading.split("\n"),
        "table": table,
        "plots": {heading: _png(result.plot())} if result.drawable else {},
        "profiles": _profiles(result) if hasattr(result, "plot_profile") else None,
        "checks": list(_checks(getattr(result, "subjects", ()))),
        "notes": grouped_notes(result.notes) if hasattr(result, "notes") else [],
        "inputs": inputs,
        "settings": _settings(settings),
    }


def _checks(subjects: Any) -> Iterator[dict[str, Any]]:
    """Check each profile's fit under every proposition, and draw it under the first."""
    from stratum.reports.plots.profiles import plot_profile

    drawn = set()
    for subject in subjects:
        check, is_new = {"label": subject.label, "profiles": {}}, id(subject.peaks) not in drawn
        drawn.add(id(subject.peaks))
        try:
            fit = subject.checked()
        except StratumError as error:
            runs = subject.peaks.groupby("sample", sort=False) if is_new else ()
            profiles = {name: _png(plot_profile(peaks)) for name, peaks in runs}
            yield check | {"error": str(error), "profiles": profiles}
        else:
            lead, _, *lines = fit._display()[0].split("\n")
            check |= {"lead": lead, "lines": lines, "poor": fit.p_value < _POOR_FIT}
            check |= {"plots": {lead: _png(fit.plot())}}
            yield check | {"profiles": _profiles(fit) if is_new else {}}


def _profiles(fit: Any) -> dict[str, str]:
    return {name: _png(fit.plot_profile(name)) for name in fit.profile["sample"].unique()}


def _settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings as text, with those of `by_sample` that are the same for every sample."""
    first, *others = settings.get("by_sample", {}).values() or [{}]
    common = {key: first[key] for key in first if all(other[key] == first[key] for other in others)}
    return _texts({**settings, **common, "by_sample": None, "shown": None})


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {key: text for key, value in values.items() if (text := _text(value))}


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        texts = _texts(value)
        if len(texts) > 3 and len(set(texts.values())) == 1:
            return f"{next(iter(texts.values()))} for all"
        return ", ".join(f"{key}: {text}" for key, text in texts.items())
    if isinstance(value, list | tuple):
        return "; ".join(map(_text, value))
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _escaped_table(table: pd.DataFrame) -> str:
    shown, has_names = table.astype(object).where(table.notna(), ""), any(table.index.names)
    shown = shown.reset_index(allow_duplicates=True) if has_names else shown
    return shown.to_html(index=not has_names, border=0, justify="left", escape=True)


def _png(figure: "Figure") -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    return base64.b64encode(image.getvalue()).decode()
