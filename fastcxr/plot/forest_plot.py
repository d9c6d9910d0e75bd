"""The forest plot: estimates and intervals, by label, subgroup and model."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.display import blocks
from fastcxr.display.cells import estimate_cell, title_of, typeset
from fastcxr.display.description import is_description
from fastcxr.display.joining import Row
from fastcxr.display.series import (
    SUBGROUP_COLUMNS,
    Member,
    Series,
    across_and_down,
    crossed,
    grouped,
    labels_in,
    split,
    varying,
)
from fastcxr.display.style import Style
from fastcxr.plot import canvas
from fastcxr.plot.canvas import SMALL_TEXT, TEXT, Results, Target, literal
from fastcxr.plot.lines import chosen

MAX_LINES = 200
_LINES_IN_A_PANEL = 40
_NAME_INCHES, _TITLE_INCHES = 2.3, 4.6
_AXIS_INCHES, _LEGEND_INCHES = 0.6, 0.3  # the height that they add to a panel
_REFERENCE: dict[str, Any] = canvas.GUIDE | {"color": "0.3"}
_STYLE = Style(digits=3, percent=False)


class ForestLine(NamedTuple):
    """One line of the plot, with an entry (or none) for each colour."""

    name: str
    entries: list[Member | None]
    is_bold: bool = False
    has_rule: bool = False  # above it


class Forest(NamedTuple):
    """The values that share an axis."""

    title: str
    colours: list[str]  # the name of each
    lines: list[ForestLine]
    reference: float | None  # where a dashed line goes


def forest(
    results: Results,
    *,
    labels: str | Iterable[str] | None = None,
    sort: bool = False,
    ax: Target = None,
) -> Any:
    """Each label's and subgroup's estimate and interval, with a colour for each model.

    Parameters
    ----------
    results : Score, Interval or Table, a list of them, or a mapping from model name to one
        Estimates, differences between models and gaps between subgroups each have a panel, and so
        has each metric of several models. The table of `rank` has a line for each model, of which
        the best 200 are drawn.
    labels : str or list of str, optional
        By default, all. The average is always that of the result, over all its labels.
    sort : bool, default False
        Order the labels by the first model's value, highest on top.
    ax : Axes, list of Axes or Figure, optional
        A list has an Axes for each panel, and a single Axes takes the first panel alone. In an
        empty Figure, or by default in a new one, a lone panel of over 40 lines is set in two.

    Returns
    -------
    Axes or list of Axes
        A list if there are several panels.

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
    if not series or any(one.has("x") for one in series) or any(map(is_description, table.rows)):
        raise InputError("A forest plot draws scores and intervals. Pass what a metric returns.")
    return draw_forests(list(sharing_an_axis(series)), labels, sort, ax)


def sharing_an_axis(series: Sequence[Series]) -> Iterator[list[Series]]:
    """Values of one kind. Metrics part too if colours are needed for models or lines for groups."""
    series = sorted(series, key=lambda one: (one.is_difference, one.is_gap))
    for group in grouped(series, lambda one: (one.kind, one.is_gap, bool(one.labels))):
        others_vary = bool(set(varying(group)) - {"metric", "threshold"})
        lacks_colours = others_vary or len(group) > canvas.N_COLOURS
        if _has_subgroups(group) or (lacks_colours and group[0].labels):
            yield from grouped(group, lambda one: one.metric)
        else:
            yield group


def draw_forests(
    groups: Sequence[Sequence[Series]],
    labels: str | Iterable[str] | None,
    sort: bool,
    target: Target,
) -> Any:
    """A panel for each group of series, one below the other."""
    known = labels_in(one for group in groups for one in group)
    shown = chosen(known, labels) if known else []
    groups = [group for group in groups if not group[0].labels or {*labels_in(group)} & {*shown}]
    is_ours = canvas.is_ours(target)
    given = [] if is_ours else canvas.given_axes(target, len(groups))
    forests = [_forest(group, shown, sort) for group in groups[: len(given) or None]]
    is_long = len(forests[0].lines) > _LINES_IN_A_PANEL + 1
    if is_ours and len(forests) == 1 and is_long and not _has_subgroups(groups[0]):
        return _draw_in_two_panels(forests[0], target)
    axes = given or _new_axes(target, forests)
    for panel, drawn in zip(axes, forests, strict=True):
        _panel(panel, drawn, drawn.lines, len(drawn.lines), numbered=True)
        _reach_the_edge(panel, drawn.lines)
        panel.set_xlabel(canvas.wrapped(drawn.title, _TITLE_INCHES), size=TEXT)
        _legend(panel, drawn.colours, in_figure=is_ours and len(axes) == 1)
    return canvas.one_or_all(axes)


def _has_subgroups(series: Sequence[Series]) -> bool:
    """Whether several of them, or the gaps between them, need lines."""
    return not set(varying(series)).isdisjoint(SUBGROUP_COLUMNS)


def _forest(series: Sequence[Series], labels: Sequence[str], sort: bool) -> Forest:
    title, first = title_of(series, _STYLE), series[0]
    if first.labels or _has_subgroups(series):
        colours, lines = _by_label(series, labels, sort)
    else:
        colours, lines = _alone(series)
        if sort:
            lines.sort(key=lambda line: _falling(line.entries[0] and line.entries[0][1]))
    if first.is_ranked and len(lines) > MAX_LINES:
        title, lines = f"{title}; the best {MAX_LINES} of {len(lines):,}", lines[:MAX_LINES]
    if len(lines) > MAX_LINES + 1:
        remedy = f"with {option('labels')}" if first.labels else "of the results"
        examples = labels_in(series)[:2] or [line.name for line in lines[:2]]
        raise InputError(
            f"{len(lines):,} lines pass the limit of {MAX_LINES} in a forest plot. "
            f"Pick some {remedy}, such as {listing(examples)}."
        )
    best = first.rows[None]["value"] if first.is_ranked and len(colours) == 1 else None
    return Forest(title, colours, lines, 0 if first.is_difference else best)


def _by_label(
    series: Sequence[Series], labels: Sequence[str], sort: bool
) -> tuple[list[str], list[ForestLine]]:
    """The lines of the tables: each label, under its task or above its subgroups."""
    if sort:
        labels = sorted(labels, key=lambda label: _falling(series[0].rows.get(label)))
    n_known = len(labels_in(series))
    series = [
        Series(
            one.key, {at: one.rows[at] for at in (*labels, None) if at in one.rows}, one.settings
        )
        for one in series
    ]
    series = [one for one in series if one.rows]
    if _has_subgroups(series):
        down: Sequence[str] = SUBGROUP_COLUMNS
        table_lines = blocks.subgroup_lines(series)
    else:
        down = ["task"]
        table_lines = blocks.section_lines(series, down)
    across = [name for name in varying(series) if name not in down]
    colours = [colour[0] for colour in grouped(series, lambda one: one.place(across))]
    is_nested = any(line.indent for line in table_lines)
    lines = []
    for line in table_lines:
        by_colour = {member[0].place(across): member for member in line.members}
        is_overall = any(row["label"] is None for _, row in line.members) and not line.indent
        name = line.name
        if is_overall and len(labels_in(series)) < n_known:
            name += f" (all {n_known})"
        entries = [by_colour.get(colour.place(across)) for colour in colours]
        is_bold = not line.indent if is_nested else is_overall
        lines.append(ForestLine(name, entries, is_bold, line.has_rule))
    return [colour.name(across) for colour in colours], lines


def _alone(series: Sequence[Series]) -> tuple[list[str], list[ForestLine]]:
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
        lines.append(ForestLine(rank + head.name(down), entries))
    return [one.name(across) for one in colours], lines


def _falling(row: Row | None) -> float:
    return math.inf if row is None or row["value"] is None else -row["value"]


def _new_axes(target: Target, forests: Sequence[Forest]) -> list[Axes]:
    """A panel for each, with room for its numbers beside it."""
    lines = [line for drawn in forests for line in drawn.lines]
    widest = max(canvas.text_inches(literal(line.name)) for line in lines)
    has_sd = any(entry and entry[1].get("sd") for line in lines for entry in line.entries)
    width = max(5.6, min(widest, _NAME_INCHES) + 4.3 + 0.45 * has_sd)
    heights = [
        max(0.19, 0.115 * len(drawn.colours) + 0.06) * (len(drawn.lines) + 0.4) for drawn in forests
    ]
    margins = sum(_AXIS_INCHES + _LEGEND_INCHES * (len(drawn.colours) > 1) for drawn in forests)
    figure = canvas.new_figure(target, (width, max(sum(heights) + margins, 1.1)))
    return list(figure.subplots(len(forests), 1, height_ratios=heights, squeeze=False)[:, 0])


def _draw_in_two_panels(drawn: Forest, target: Target) -> list[Axes]:
    """Side by side and without the numbers, so that a long list still fits a page."""
    length, n_colours = math.ceil(len(drawn.lines) / 2), len(drawn.colours)
    pitch = max(0.095, min(0.19, 8 / length)) if n_colours == 1 else 0.075 * n_colours + 0.06
    height = pitch * (length + 0.4) + _AXIS_INCHES + _LEGEND_INCHES * (n_colours > 1)
    figure = canvas.new_figure(target, (canvas.PAGE_WIDTH, height))
    axes = list(figure.subplots(1, 2, sharex=True, squeeze=False)[0])
    halves = drawn.lines[:length], drawn.lines[length:]
    for panel, lines in zip(axes, halves, strict=True):
        _panel(panel, drawn, lines, length, numbered=False)
    for panel, lines in zip(axes, halves, strict=True):  # once the shared axis has its range
        _reach_the_edge(panel, lines)
    figure.supxlabel(canvas.wrapped(drawn.title, canvas.PAGE_WIDTH - 0.3), size=TEXT)
    _legend(axes[0], drawn.colours, in_figure=True)
    return axes


def _places(
    lines: Sequence[ForestLine], position: int
) -> Iterable[tuple[float, ForestLine, Series, Row]]:
    """The height of each value of one colour."""
    for height, line in enumerate(lines):
        if entry := line.entries[position]:
            n = len(line.entries)
            yield height + (position - (n - 1) / 2) / (n + 0.5), line, *entry


def _panel(
    panel: Axes, drawn: Forest, lines: Sequence[ForestLine], length: int, numbered: bool
) -> None:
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
                    weight="bold" if line.is_bold else "normal",
                )
    size, inches = (TEXT, _NAME_INCHES) if numbered else (6.0, 1.9)
    names = [canvas.within(line.name, inches, size) for line in lines]
    panel.set_yticks(range(len(lines)), names, size=size)
    for height, (line, text) in enumerate(zip(lines, panel.get_yticklabels(), strict=True)):
        if line.is_bold:
            text.set_fontweight("bold")
        if line.has_rule:
            panel.axhline(height - 0.5, color="0.3", linewidth=0.6)
        if height % 2 == 0:
            panel.axhspan(height - 0.5, height + 0.5, color="0.955", linewidth=0, zorder=0)
    if drawn.reference is not None:
        panel.axvline(drawn.reference, **_REFERENCE)
        panel.update_datalim([(drawn.reference, 0)])
        panel.autoscale_view()
    panel.set_ylim(length - 0.4, -0.6)
    panel.spines["left"].set_visible(False)
    panel.tick_params(axis="y", length=0)
    panel.grid(axis="x", color="0.87", linewidth=0.5)


def _reach_the_edge(panel: Axes, lines: Sequence[ForestLine]) -> None:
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
    if len(names) < 2:
        return
    handles = [Line2D([], [], **_symbol(at, "-")) for at in range(len(names))]
    texts = [literal(name) for name in names]
    if in_figure:
        canvas.figure_legend(panel, zip(handles, texts, strict=True))
    else:
        columns = max(1, 80 // (max(map(len, texts)) + 10))
        look: dict[str, Any] = {"fontsize": TEXT, "frameon": False, "ncols": columns}
        panel.legend(handles, texts, loc="lower center", bbox_to_anchor=(0.5, 1), **look)
