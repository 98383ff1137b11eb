"""One HTML page for a result or a run, with everything in it."""

import base64
import io
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.errors import StratumError
from stratum.io.output import write_text
from stratum.reports.display import Displayed, grouped_notes
from stratum.reports.provenance import now, versions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 500
_MOST_UNFOLDED = 30
_POOR_FIT = 0.01
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; }}
body {{ max-width: 66em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere; }}
h2 {{ border-bottom: 1px solid #ccc; margin-top: 1.8em; }}
aside {{ background: #fff6dd; border-left: 4px solid #e0a01e; padding: .6em 1em; }}
img {{ max-width: 100%; break-inside: avoid; }}
table {{ border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }}
th, td {{ padding: .2em .8em; border-bottom: 1px solid #e4e4e4; text-align: left; }}
th, td {{ vertical-align: top; overflow-wrap: break-word; }}
.inputs td:nth-child(2) {{ overflow-wrap: anywhere; }}
summary {{ cursor: pointer; margin: 1em 0; }}
.table {{ overflow-x: auto; margin: 1em 0; }}
.lead {{ font-size: 1.2em; font-weight: bold; }}
</style>
</head>
<body>
<h1>{title}</h1>
<aside>stratum is research software. A lab must validate it before using it in casework.
This page can hold people's genetic data.</aside>
{body}
</body>
</html>
"""


def report(result: Displayed, path: str | Path) -> None:
    """Write a page that loads nothing else, for the result of any analysis or for a `Run`."""
    record = getattr(result, "record", None)
    if record is None:
        title, body = "stratum report", [*_sections(result, 2), _heading("Provenance", 2)]
        body += _provenance(result, {**result.arguments, **getattr(result, "settings", {})})
    else:
        title, body = f"stratum run of {record['config']}", [_table(result._display()[1])]
        for name, own in result.results.items():  # type: ignore[attr-defined]
            body += [_heading(name, 2), *_sections(own, 3), _heading("Provenance", 3)]
            body += _provenance(own, record["steps"][name]["settings"])
        body.append(_heading("Software", 2))
    body.append(_pairs({"written": now(), **versions()}))
    write_text(_PAGE.format(title=escape(title), body="\n".join(body)), result.destination(path))


def _sections(result: Displayed, level: int) -> Iterator[str]:
    heading, table = result._display()
    lead, *lines = map(escape, heading.split("\n"))
    yield f'<p class="lead">{lead}</p><p>{"<br>".join(lines)}</p>'
    yield _table(table)
    if result.drawable:
        yield _image(result.plot(), heading)
    if hasattr(result, "plot_profile"):
        yield _heading("Profile", level)
        yield from _profiles(result)
    if subjects := getattr(result, "subjects", ()):
        yield from _checks(subjects, level)
    notes = grouped_notes(result.notes) if hasattr(result, "notes") else []
    yield _heading("Dropped or assumed", level)
    yield f"<ul>{''.join(f'<li>{escape(own)}</li>' for own in notes or ['Nothing.'])}</ul>"


def _checks(subjects: Any, level: int) -> Iterator[str]:
    """Each profile is drawn under its first proposition, and checked under all."""
    from stratum.reports.plots.profiles import plot_profile

    profiles, checks, drawn = [], [], set()
    for subject in subjects:
        label = f"{subject.label}: " * bool(subject.label)
        try:
            fit = subject.checked()
        except StratumError as error:
            checks.append(f"<p>{escape(f'{label}the fit could not be checked. {error}')}</p>")
            runs = subject.peaks.groupby("sample", sort=False)
            pictures = (_image(plot_profile(own), name) for name, own in runs)
        else:
            first, _, *lines = fit._display()[0].split("\n")
            poor = ["<b>The model fits poorly.</b>"] * (fit.p_value < _POOR_FIT)
            texts = [f"<b>{escape(label + first)}</b>", *map(escape, lines), *poor]
            checks.append(f"<p>{'<br>'.join(texts)}</p>")
            checks.append(_image(fit.plot(), first))
            pictures = _profiles(fit)  # type: ignore[assignment]
        if id(subject.peaks) not in drawn:
            drawn.add(id(subject.peaks))
            profiles += [f"<p>Contributors as fitted under {escape(subject.label)}.</p>"] * bool(
                label
            )
            profiles += pictures
    yield from (_heading("Profile", level), *profiles, _heading("Fit checks", level))
    yield (
        "<p>A peak's transform is the chance of a lower one, given the other peaks. If the model "
        "fits, the transforms lie along the diagonal, within the grey band.</p>"
    )
    yield from checks


def _profiles(fit: Any) -> Iterator[str]:
    return (_image(fit.plot_profile(name), name) for name in fit.profile["sample"].unique())


def _provenance(result: Displayed, settings: Mapping[str, Any]) -> list[str]:
    inputs = result.inputs.rename(columns={"sha256": "SHA-256"}).set_index("kind")
    inputs["SHA-256"] = inputs["SHA-256"].str[:16]
    applied = list(settings.get("by_sample", {}).values())
    shared = (
        {k: v for k, v in applied[0].items() if all(own[k] == v for own in applied)}
        if applied
        else {}
    )
    shown = {k: v for k, v in {**settings, **shared}.items() if k not in ("by_sample", "shown")}
    return [*[f'<div class="inputs">{_table(inputs)}</div>'] * bool(len(inputs)), _pairs(shown)]


def _heading(text: str, level: int) -> str:
    return f"<h{level}>{escape(text)}</h{level}>"


def _table(table: pd.DataFrame) -> str:
    shown = table[:_MOST_ROWS].astype(object).where(table[:_MOST_ROWS].notna(), "")
    shown = shown.reset_index(allow_duplicates=True) if any(table.index.names) else shown
    more = f"<p>The first {_MOST_ROWS} of {len(table):,} rows.</p>" * (len(table) > _MOST_ROWS)
    html = shown.to_html(index=not any(table.index.names), border=0, justify="left")
    html = f'<div class="table">{html}</div>{more}'
    folded = f"<details><summary>{len(table):,} rows</summary>{html}</details>"
    return folded if len(table) > _MOST_UNFOLDED else html


def _pairs(values: Mapping[str, Any]) -> str:
    texts = {key: text for key, own in values.items() if (text := _text(own))}
    rows = (f"<tr><th>{escape(key)}</th><td>{escape(own)}</td></tr>" for key, own in texts.items())
    return f'<div class="table"><table>{"".join(rows)}</table></div>'


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        texts = {key: text for key, own in value.items() if (text := _text(own))}
        if len(texts) > 3 and len(set(texts.values())) == 1:
            return f"{next(iter(texts.values()))} for all"
        return ", ".join(f"{key}: {own}" for key, own in texts.items())
    if isinstance(value, list | tuple):
        return "; ".join(map(_text, value))
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _image(figure: "Figure", description: str) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    data = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'
