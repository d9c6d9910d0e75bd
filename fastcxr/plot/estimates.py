"""The forest plot: estimates and intervals, label by label and model by model."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.wording import joined
from fastcxr.display.cells import estimate_cell, title_of, typeset
from fastcxr.display.names import overall_name
from fastcxr.display.parts import Row
from fastcxr.display.series import Series, across_and_down, crossed, grouped, split, varying
from fastcxr.display.style import Style
from fastcxr.plot import canvas
from fastcxr.plot.canvas import SMALL_TEXT, TEXT, Results, Target, literal
from fastcxr.plot.lines import chosen
from fastcxr.results.table import Table

MAX_LINES = 200
_LINES_IN_A_PANEL = 40
_NAME_INCHES, _TITLE_INCHES = 2.3, 4.6
_REFERENCE: dict[str, Any] = canvas.GUIDE | {"color": "0.3"}
_STYLE = Style(digits=3, percent=False)


class Line(NamedTuple):
    """One line of the plot, with an entry (or none) for each colour."""

    name: str
    entries: list[tuple[Series, Row] | None]
    is_overall: bool = False


def forest(
    results: Results,
    *,
    labels: str | Iterable[str] | None = None,
    sort: bool = False,
    ax: Target = None,
) -> Any:
    """Each label's estimate and interval, with a colour for each model, subgroup or metric.

    Parameters
    ----------
    results : Score, Interval or Table, a list of them, or a mapping from model name to one
        Comparisons are drawn around a line at 0, and cannot share a plot with plain estimates.
        The table of `rank` has a line for each model, of which the best 200 are drawn.
    labels : str or list of str, optional
        By default, all. The average is always that of the result, over all its labels.
    sort : bool, default False
        Order the labels by the first model's value, highest on top.
    ax : Axes or Figure, optional
        In an empty Figure, or by default in a new one, over 40 lines are set in two panels.

    Returns
    -------
    Axes or list of Axes
        A list if there are two panels.

    Examples
    --------
    >>> import fastcxr as fx
    >>> from matplotlib.figure import Figure
    >>> auc = fx.auroc([0, 1] * 50, range(100), labels=["Edema"])
    >>> fx.plot.forest(auc.bootstrap(rng=0), ax=Figure()).get_xlabel()
    'AUROC [95% CI]'
    """
    table = canvas.table_of(results)
    series = split(table.rows, table.settings)
    if not series or any(one.has("x") for one in series):
        raise InputError("A forest plot draws scores and intervals. Pass what a metric returns.")
    if len({one.kind for one in series}) > 1:
        kinds = joined(f"{one.kind}s" for one in series)
        raise InputError(f"These results hold both {kinds}, which share no axis. {_apart(table)}")
    return draw_forest(series, labels, sort, ax)


def _apart(table: Table) -> str:
    """How to plot each kind of result, when one table holds several."""
    for column in ("baseline", "baseline_subgroup"):
        if any(row.get(column) for row in table.rows):
            return (
                "Use fx.plot.report, which draws them all, or pick one kind's rows, as in "
                f"fx.Table([row for row in table.rows if row[{column!r}]], table.settings)."
            )
    return "Pass them to separate plots."


def draw_forest(
    series: Sequence[Series], labels: str | Iterable[str] | None, sort: bool, target: Target
) -> Any:
    title = title_of(series, _STYLE)
    names, lines = (
        _by_label(series, labels) if any(own.labels for own in series) else _alone(series)
    )
    if series[0].is_ranked and len(lines) > MAX_LINES:
        title, lines = f"{title}; the best {MAX_LINES} of {len(lines):,}", lines[:MAX_LINES]
    if len(lines) > MAX_LINES + 1:
        remedy = f"with {option('labels')}" if series[0].labels else "of the results"
        raise InputError(
            f"{len(lines):,} lines pass the limit of {MAX_LINES} in a forest plot. "
            f"Pick some {remedy}, such as {listing(line.name for line in lines[:2])}."
        )
    if sort:
        lines.sort(key=_rank)
    axes = (
        _new_axes(target, lines, names) if canvas.is_ours(target) else canvas.given_axes(target, 1)
    )
    length = math.ceil(len(lines) / len(axes))
    shares = [lines[start : start + length] for start in range(0, len(lines), length)]
    for panel, own in zip(axes, shares, strict=True):
        _panel(panel, own, length, numbered=len(axes) == 1)
        if series[0].is_difference:
            panel.axvline(0, **_REFERENCE)
        elif series[0].is_ranked and len(names) == 1:
            panel.axvline(series[0].rows[None]["value"], **_REFERENCE)
    for panel, own in zip(axes, shares, strict=True):
        _reach_the_edge(panel, own)
    if len(axes) == 1:
        axes[0].set_xlabel(canvas.wrapped(title, _TITLE_INCHES), size=TEXT)
    else:
        axes[0].figure.supxlabel(canvas.wrapped(title, canvas.PAGE_WIDTH - 0.3), size=TEXT)
    if len(names) > 1:
        _legend(axes[0], names, canvas.is_ours(target))
    return canvas.one_or_all(axes)


def _new_axes(target: Target, lines: Sequence[Line], names: Sequence[str]) -> list[Axes]:
    """One panel with the numbers beside it, or two without. A long list still fits a page."""
    n_panels = 1 + (len(lines) > _LINES_IN_A_PANEL + 1)
    length = math.ceil(len(lines) / n_panels)
    if n_panels == 1:
        widest = max(canvas.text_inches(literal(line.name)) for line in lines)
        has_sd = any(entry and entry[1].get("sd") for line in lines for entry in line.entries)
        width = max(5.6, min(widest, _NAME_INCHES) + 4.3 + 0.45 * has_sd)
        pitch = max(0.19, 0.115 * len(names) + 0.06)
    else:
        width = canvas.PAGE_WIDTH
        pitch = max(0.095, min(0.19, 8 / length)) if len(names) == 1 else 0.075 * len(names) + 0.06
    height = pitch * (length + 0.4) + (0.6 if len(names) == 1 else 0.9)
    figure = canvas.new_figure(target, (width, max(height, 1.1)))
    return list(figure.subplots(1, n_panels, sharex=True, squeeze=False)[0])


def _by_label(
    series: Sequence[Series], labels: str | Iterable[str] | None
) -> tuple[list[str], list[Line]]:
    def entries(label: str | None) -> list[tuple[Series, Row] | None]:
        return [one.members([label])[0] for one in series]

    known = list(dict.fromkeys(label for one in series for label in one.labels))
    lines = [Line(label, entries(label)) for label in chosen(known, labels)]
    if any(None in one.rows for one in series):
        names = {overall_name(one.settings) for one in series}
        name = names.pop() if len(names) == 1 else "Overall"
        whole = "" if len(lines) == len(known) else f" (all {len(known)})"
        lines.append(Line(name + whole, entries(None), is_overall=True))
    differing = varying(series)
    return [one.name(differing) for one in series], lines


def _alone(series: Sequence[Series]) -> tuple[list[str], list[Line]]:
    """Results without labels: a line for each metric and a colour for each of a few models."""
    across, down = across_and_down(series)
    if series[0].is_ranked:
        across, down = [name for name in varying(series) if name != "model"], ["model"]
    elif len(grouped(series, lambda one: one.name(across))) > canvas.N_COLOURS:
        across, down = down, across
    heads, colours, cells = crossed(series, down, across)
    lines = []
    for head, found in zip(heads, zip(*cells, strict=True), strict=True):
        rank = f"{head.rows[None].get('rank')}. " * (head.is_ranked and len(colours) == 1)
        entries = [(one, one.rows[None]) if one else None for one in found]
        lines.append(Line(rank + head.name(down), entries))
    return [one.name(across) for one in colours], lines


def _rank(line: Line) -> tuple[bool, float]:
    value = line.entries[0] and line.entries[0][1]["value"]
    return line.is_overall, -value if isinstance(value, int | float) else math.inf


def _places(lines: Sequence[Line], position: int) -> Iterable[tuple[float, Line, Series, Row]]:
    for height, line in enumerate(lines):
        if entry := line.entries[position]:
            n = len(line.entries)
            offset = (position - (n - 1) / 2) / (n + 0.5)
            yield height + 0.3 * line.is_overall + offset, line, *entry


def _panel(panel: Axes, lines: Sequence[Line], length: int, numbered: bool) -> None:
    canvas.tidy(panel)
    n_colours = len(lines[0].entries)
    for position in range(n_colours):
        places, colour = list(_places(lines, position)), canvas.colour(position)
        heights = [height for height, *_ in places]
        value, low, high = (
            np.array([row[name] for *_, row in places], dtype=float)
            for name in ("value", "low", "high")
        )
        low, high = np.where(np.isinf(low), value, low), np.where(np.isinf(high), value, high)
        panel.hlines(heights, low, high, color=colour, linewidth=1.1)
        panel.plot(value, heights, **_symbol(position, size=2.4 if length > 60 else 3.4))
        for height, line, one, row in places:
            cell = estimate_cell(one, row, _STYLE)
            if numbered or row["value"] is None:
                panel.text(
                    1.02 if numbered else 0.02,
                    height,
                    typeset(f"{cell.text} {cell.interval}".strip()),
                    transform=panel.get_yaxis_transform(),
                    va="center_baseline",
                    size=SMALL_TEXT,
                    color=colour if n_colours > 1 else "black",
                    weight="bold" if line.is_overall else "normal",
                )
    middles = [height + 0.3 * line.is_overall for height, line in enumerate(lines)]
    size, inches = (TEXT, _NAME_INCHES) if numbered else (6.0, 1.9)
    panel.set_yticks(middles, [canvas.within(line.name, inches, size) for line in lines], size=size)
    for height, (line, text) in enumerate(zip(lines, panel.get_yticklabels(), strict=True)):
        if line.is_overall:
            text.set_fontweight("bold")
            panel.axhline(height - 0.35, color="0.3", linewidth=0.6)
        elif height % 2 == 0:
            panel.axhspan(height - 0.5, height + 0.5, color="0.955", linewidth=0, zorder=0)
    panel.set_ylim(length - 0.1, -0.6)
    panel.spines["left"].set_visible(False)
    panel.tick_params(axis="y", length=0)
    panel.grid(axis="x", color="0.87", linewidth=0.5)


def _reach_the_edge(panel: Axes, lines: Sequence[Line]) -> None:
    """An interval that is open on one side runs to that edge of the plot."""
    left, right = panel.get_xlim()
    panel.set_xlim(left, right)
    for position in range(len(lines[0].entries)):
        for height, _, _, row in _places(lines, position):
            for limit, edge in ((row["low"], left), (row["high"], right)):
                if limit is not None and math.isinf(limit) and row["value"] is not None:
                    colour = canvas.colour(position)
                    panel.hlines(height, row["value"], edge, color=colour, linewidth=1.1)


def _symbol(position: int, line: str = "none", size: float = 3.4) -> dict[str, Any]:
    shape, colour = canvas.marker(position), canvas.colour(position)
    return {"linestyle": line, "marker": shape, "markersize": size, "color": colour}


def _legend(panel: Axes, names: Sequence[str], in_figure: bool) -> None:
    handles = [Line2D([], [], **_symbol(at, "-")) for at in range(len(names))]
    texts = [literal(name) for name in names]
    if in_figure:
        canvas.figure_legend(panel, zip(handles, texts, strict=True))
    else:
        columns = max(1, 80 // (max(map(len, texts)) + 10))
        look: dict[str, Any] = {"fontsize": TEXT, "frameon": False, "ncols": columns}
        panel.legend(handles, texts, loc="lower center", bbox_to_anchor=(0.5, 1), **look)
