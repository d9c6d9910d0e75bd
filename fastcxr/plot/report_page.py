"""One HTML page with a run's tables, figures, methods and settings, which needs no other file."""

import base64
import io
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.version import __version__
from fastcxr.display.formats import escape
from fastcxr.display.formats.markup import page, to_html
from fastcxr.display.joining import Settings
from fastcxr.display.outputs import as_text
from fastcxr.display.saving import write_text
from fastcxr.display.series import Series, grouped, split, varying
from fastcxr.display.style import Style
from fastcxr.results.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Captioned: TypeAlias = tuple[str, "Figure"]

_PIXELS_PER_INCH = 110
_STYLE = """
h1 { font-size: 1.7em; margin-bottom: .1em; overflow-wrap: anywhere; }
h2 { font-size: 1.2em; margin-top: 2em; padding-bottom: .2em; border-bottom: 1px solid #ccc; }
a { color: #005a8f; }
nav { color: #555; }
nav a { margin-left: .5em; }
figure { margin: 1.5em 0 2.5em; break-inside: avoid; }
figure img { max-width: 100%; height: auto; }
figcaption { font-size: .9em; max-width: 48rem; }
dl { display: grid; grid-template-columns: fit-content(40%) 1fr; gap: .15em 1.2em; margin: 0; }
dt { color: #555; }
dd { margin: 0; }
dt, dd, p, figcaption { overflow-wrap: anywhere; }
dd > dl + dl { margin-top: .5em; padding-top: .5em; border-top: 1px solid #e4e4e4; }
.settings { font-size: .88em; }
@media print { nav a { display: none; } body { font-size: 10pt; margin: 0; } }
"""


def check_report(path: str | os.PathLike[str]) -> None:
    """Refuse, before the work starts, a report that could not be written after it."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise InputError(f"A report is a web page, not {target}. Name a file like report.html.")
    if not target.parent.is_dir():
        raise InputError(f"The report's folder {target.parent} does not exist. Create it first.")


def write_report(
    path: str | os.PathLike[str],
    table: Table,
    figures: Iterable[Captioned] = (),
    title: str = "Evaluation report",
    style: Style | None = None,
) -> None:
    """Figures are taken one at a time, so a generator keeps only one of them in memory."""
    style = style or Style()
    files = {
        "CSV": ("results.csv", "text/csv", table.to_csv()),
        "JSON": ("results.json", "application/json", table.to_json()),
        "LaTeX": ("results.tex", "text/x-tex", as_text(table, ".tex", style)),
    }
    links = " ".join(
        f'<a download="{name}" href="{_data_url(kind, text.encode())}">{label}</a>'
        for label, (name, kind, text) in files.items()
    )
    sections = {
        "Results": to_html(table._display(style)._replace(command="")),  # it is among the settings
        "Figures": "\n".join(
            _figure(number, *captioned) for number, captioned in enumerate(figures, start=1)
        ),
        "Methods": f"<p>{escape.html(table.methods())}</p>",
        "Settings": f'<div class="settings">{_setting(_with_named_parts(table))}</div>',
    }
    body = [
        f"<h1>{escape.html(title)}</h1>",
        f"<nav>Made by fastcxr {__version__}. Save the results as {links}</nav>",
        *(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items() if content),
    ]
    write_text(path, page(title, "\n".join(body), _STYLE))


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _figure(number: int, caption: str, figure: "Figure") -> str:
    text, width = escape.html(caption), round(figure.get_figwidth() * _PIXELS_PER_INCH)
    return (
        f'<figure><img src="{_drawn(figure)}" width="{width}" '
        f'alt="{text}">\n<figcaption><b>Figure {number}.</b> {text}</figcaption></figure>'
    )


def _drawn(figure: "Figure") -> str:
    """Its address: an SVG, or a JPEG where it shows maps or radiographs, which SVG holds as PNG."""
    import matplotlib

    drawing = io.BytesIO()
    # A fixed salt and no date give the same page for the same run. Text stays text, so that it
    # can be edited, and the browser finds a font for any script that matplotlib's lacks.
    style = matplotlib.rc_context({"svg.hashsalt": "fastcxr", "svg.fonttype": "none"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        if any(panel.images for panel in figure.axes):
            figure.savefig(drawing, format="jpeg", dpi=170, pil_kwargs={"quality": 85})
            return _data_url("image/jpeg", drawing.getvalue())
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", drawing.getvalue())


def _with_named_parts(table: Table) -> Settings:
    """The page has no `part` column, so each part says which results it is for."""
    settings = {name: value for name, value in table.settings.items() if name != "parts"}
    series = split(table.rows, table.settings)

    def part(one: Series) -> Settings:
        shown = (*settings, "at", "by", "subgroup")  # those are in the tables
        return {k: v for k, v in one.settings.items() if k not in shown and v is not None}

    for number, alike in enumerate(grouped(series, lambda one: repr(part(one))), start=1):
        metrics = dict.fromkeys(one.name(["metric"]) for one in alike)
        everyone = [one for one in series if one.name(["metric"]) in metrics]
        columns = ["metric", *(varying(everyone) if len(everyone) > len(alike) else ())]
        names = dict.fromkeys(one.name(dict.fromkeys(columns)) for one in alike)
        if particular := part(alike[0]):
            settings[f"({number}) For {listing(names, 6)}"] = particular
    return settings


def _setting(value: Any) -> str:
    if isinstance(value, Mapping):
        items = [
            f"<dt>{escape.html(name)}</dt><dd>{_setting(item)}</dd>"
            for name, item in value.items()
            if item is not None
        ]
        return f"<dl>{''.join(items)}</dl>"
    if isinstance(value, tuple):
        nested = all(isinstance(item, Mapping) for item in value)
        sentences = any(isinstance(item, str) and item.endswith(".") for item in value)
        return ("" if nested else "<br>" if sentences else ", ").join(
            map(_setting, value)
        ) or "none"
    return escape.html(value if isinstance(value, str) else json.dumps(value))
