"""Panels of lines with bands, which every plot of a curve is made of."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.display.series import UNNAMED_LABEL
from fastcxr.plot import canvas
from fastcxr.plot.canvas import TEXT, Target, literal

_MARGIN = 0.02  # so that a line along an edge stays visible
_LEGEND_POINTS, _SMALLEST_LEGEND = 6.9, 0.72
_TITLE_LINE = 0.14  # inches
_MAX_OVERLAID_BANDS = 5  # more would hide the lines and each other


class Trace(NamedTuple):
    """One model's line for one label."""

    label: str
    model: str
    x: Floats
    y: Floats
    band: tuple[Floats, Floats, Floats] | None = None  # x, low, high
    area: float | None = None
    area_limits: tuple[float | None, float | None] | None = None
    counts: Floats | None = None  # the rows behind each point


class Spot(NamedTuple):
    """One reader's operating point for one label. Each coordinate is (value, low, high)."""

    label: str
    reader: str
    x: tuple[float, float, float]
    y: tuple[float, float, float]


class AxesLayout(NamedTuple):
    """How one kind of plot is drawn."""

    x_name: str
    y_name: str
    x_ticks: Sequence[float] | None = None  # by default the axis runs from 0 to 1
    logarithmic: bool = False
    diagonal: bool = False
    drawstyle: str = "default"
    marked: bool = False
    error_bars: bool = False
    area_name: str = ""
    corner: Any = "best"


def chosen(known: Iterable[str], labels: str | Iterable[str] | None) -> list[str]:
    known = list(dict.fromkeys(known))
    if labels is None:
        return known
    wanted = [str(name) for name in ([labels] if isinstance(labels, str) else labels)]
    if not wanted or not set(wanted) <= set(known):
        unknown = listing(repr(name) for name in wanted if name not in known) or "nothing"
        raise InputError(
            f"{option('labels')} names {unknown}. The labels are: {listing(known, 20)}."
        )
    return list(dict.fromkeys(wanted))


def draw(
    traces: Sequence[Trace],
    frame: AxesLayout,
    labels: str | Iterable[str] | None,
    target: Target,
    spots: Sequence[Spot] = (),
) -> Any:
    """A panel for each label, with a line for each model. One given Axes takes them all."""
    shown = chosen((trace.label for trace in traces), labels)
    axes = canvas.panel_axes(target, len(shown))
    overlaid, shared_legend = len(axes) < len(shown), canvas.is_ours(target) and len(axes) > 1
    models = list(dict.fromkeys(trace.model for trace in traces))
    readers = list(dict.fromkeys(spot.reader for spot in spots))
    inches = _panel_inches(axes, target)
    everyone: dict[str, Line2D] = {}
    for panel, names in zip(
        axes, [shown] if overlaid else [[label] for label in shown], strict=True
    ):
        entries = []
        for trace in (each for each in traces if each.label in names and np.isfinite(each.y).any()):
            model = models.index(trace.model)
            hue = names.index(trace.label) if overlaid else model
            if overlaid and len(names) * len(models) > _MAX_OVERLAID_BANDS:
                trace = trace._replace(band=None)
            line = _line(panel, trace, frame, hue, model if len(models) > 1 else hue)
            name = ", ".join(filter(None, [trace.label if overlaid else "", trace.model]))
            entries.append((line, _entry("" if shared_legend else name, trace)))
            line.set_label(_entry(name, trace))
            everyone.setdefault(literal(trace.model), line)
        if not entries:
            panel.text(0.5, 0.5, "undefined", transform=panel.transAxes, ha="center", size=TEXT)
        points = {
            literal(spot.reader): _spot(
                panel,
                spot,
                readers.index(spot.reader),
                canvas.colour(names.index(spot.label)) if overlaid else "black",
            )
            for spot in spots
            if spot.label in names
        }
        everyone |= points
        if not shared_legend:
            entries += [(handle, name) for name, handle in points.items()]
        if entries := [entry for entry in entries if entry[1]]:
            _legend(panel, entries, frame, inches, len(axes) * canvas.is_ours(target))
        _frame(panel, frame, compact=len(axes) > 4)
        if not overlaid and (len(shown) > 1 or shown != [UNNAMED_LABEL]):
            panel.set_title(
                canvas.wrapped(names[0], min(inches, 1.45) if len(axes) > 4 else inches, inches),
                size=TEXT,
                pad=3,
            )
    if canvas.is_ours(target):
        _make_room_for_titles(axes)
    _name_axes(axes, frame, once=shared_legend)
    everyone.pop("", None)
    if shared_legend and everyone:
        canvas.figure_legend(axes[0], zip(everyone.values(), everyone, strict=True))
    return canvas.one_or_all(axes)


def _panel_inches(axes: Sequence[Axes], target: Target) -> float:
    if not canvas.is_ours(target):
        return min(axes[0].bbox.size) / axes[0].figure.dpi
    width = axes[0].figure.bbox.width / axes[0].figure.dpi
    return (width - 0.55) / canvas.panel_columns(len(axes)) - 0.1


def _make_room_for_titles(axes: Sequence[Axes]) -> None:
    n_columns, figure = canvas.panel_columns(len(axes)), axes[0].figure
    rows = {at // n_columns for at, panel in enumerate(axes) if "\n" in panel.get_title()}
    assert isinstance(figure, Figure)
    figure.set_figheight(figure.get_figheight() + _TITLE_LINE * len(rows))


def _entry(name: str, trace: Trace) -> str:
    if trace.area is None:
        return literal(name)
    area, (low, high) = f"{trace.area:.3f}", trace.area_limits or (None, None)
    if low is not None and high is not None and not math.isnan(low + high):
        area += f" [{low:.3f}, {high:.3f}]"
    return f"{literal(name)} ({area})" if name else area


def _line(panel: Axes, trace: Trace, frame: AxesLayout, hue: int, pattern: int) -> Line2D:
    colour = canvas.colour(hue)
    if trace.band is not None and frame.error_bars:
        panel.vlines(*trace.band, color=colour, linewidth=0.7)
    elif trace.counts is not None:
        _count_points(panel, trace, colour)
    elif trace.band is not None:
        panel.fill_between(*trace.band, color=colour, alpha=0.18, linewidth=0)
    return panel.plot(
        trace.x,
        trace.y,
        color=colour,
        linewidth=1.1,
        linestyle=canvas.dashes(pattern),
        drawstyle=frame.drawstyle,
        marker=canvas.marker(pattern) if frame.marked or len(trace.x) == 1 else None,
        markersize=2.6,
    )[0]


def _count_points(panel: Axes, trace: Trace, colour: str) -> None:
    """A disc that grows with each point's count, and on a panel's first line the counts too."""
    assert trace.counts is not None
    is_first, last_x = not panel.collections, -np.inf
    areas = 90 * np.sqrt(trace.counts / trace.counts.max())
    panel.scatter(trace.x, trace.y, areas, colour, alpha=0.25, linewidths=0)
    for x, y, count in zip(trace.x, trace.y, trace.counts, strict=True):
        if is_first and x - last_x > 0.06:  # or the numbers would collide
            last_x, above = x, y < 0.75
            panel.annotate(
                f"{count:,.0f}",
                (x, y),
                (0, 4 if above else -4),
                textcoords="offset points",
                ha="left" if x < 0.03 else "right" if x > 0.97 else "center",
                va="bottom" if above else "top",
                rotation=90,
                size=5,
                color=colour,
            )


def _spot(panel: Axes, spot: Spot, position: int, colour: str) -> Line2D:
    (x, left, right), (y, bottom, top) = spot.x, spot.y
    bars = [left, right, np.nan, x, x], [y, y, np.nan, bottom, top]
    panel.plot(*bars, color=colour, linewidth=0.6, zorder=3)
    return panel.plot(
        x,
        y,
        linestyle="none",
        marker=canvas.marker(position),
        markersize=4,
        color=colour,
        markerfacecolor="white",
        markeredgewidth=0.8,
        zorder=4,
        label=literal(spot.reader),
    )[0]


def _legend(
    panel: Axes, entries: Sequence[tuple[Line2D, str]], frame: AxesLayout, inches: float, ours: int
) -> None:
    """Inside a panel that is `inches` wide, in smaller type if need be.

    `ours` counts the panels of a figure that we arrange. A legend that does not fit goes above a
    single panel. Among several it holds only the areas, and is left out.
    """
    widest = max(canvas.text_inches(text, _LEGEND_POINTS) for _, text in entries) + 0.3
    height = (len(entries) + 1) * _LEGEND_POINTS * 1.25 / 72
    scale = min(1, 0.95 * inches / widest, 0.55 * inches / height)
    if scale < _SMALLEST_LEGEND and ours:
        if ours == 1:
            canvas.figure_legend(panel, entries)
        return
    size = _LEGEND_POINTS * max(scale, _SMALLEST_LEGEND)
    panel.legend(
        *zip(*entries, strict=True),
        loc=frame.corner,
        title=frame.area_name,
        fontsize=size,
        title_fontsize=size,
        edgecolor="none",
        framealpha=0.8,
        borderpad=0.2,
        labelspacing=0.2,
        borderaxespad=0.2,
        handlelength=1.6,
        handletextpad=0.5,
        ncols=1 + len(entries) // 20,
    ).set_in_layout(False)


def _frame(panel: Axes, frame: AxesLayout, compact: bool) -> None:
    canvas.tidy(panel)
    unit_ticks = np.linspace(0, 1, 6)
    panel.set_ylim(-_MARGIN, 1 + _MARGIN)
    panel.set_yticks(unit_ticks)
    if frame.logarithmic:
        panel.set_xscale("log")
        panel.xaxis.set_minor_locator(NullLocator())
    if frame.x_ticks is None:
        panel.set_xlim(-_MARGIN, 1 + _MARGIN)
        panel.set_xticks(unit_ticks)
    else:
        names = [
            f"1/{1 / x:g}" if frame.logarithmic and x < 1 and (1 / x).is_integer() else f"{x:.3g}"
            for x in frame.x_ticks
        ]
        step = 1 + sum(len(name) + 1 for name in names) // (29 if compact else 48)
        panel.set_xticks(frame.x_ticks[::step], names[::step])
        if frame.logarithmic:
            panel.set_xlim(frame.x_ticks[0] / 1.15, frame.x_ticks[-1] * 1.15)
    if frame.diagonal:
        panel.plot([0, 1], [0, 1], **canvas.GUIDE)


def _name_axes(axes: Sequence[Axes], frame: AxesLayout, once: bool) -> None:
    x_name, y_name = literal(frame.x_name), literal(frame.y_name)
    n_columns = canvas.panel_columns(len(axes))
    if once and len(axes) > n_columns:
        axes[0].figure.supxlabel(x_name, size=TEXT)
        axes[0].figure.supylabel(y_name, size=TEXT)
    else:
        for position, panel in enumerate(axes):
            panel.set_xlabel(x_name, size=TEXT)
            panel.set_ylabel("" if once and position else y_name, size=TEXT)
    for position, panel in enumerate(axes):
        if once and position % n_columns:
            panel.tick_params(labelleft=False)
