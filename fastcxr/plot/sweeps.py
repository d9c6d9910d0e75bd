"""A metric against its threshold, such as accuracy against T(IoU)."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr.data.docstrings import with_parameters
from fastcxr.display.series import Series, grouped, overall_name, split, varying, with_threshold
from fastcxr.plot import canvas
from fastcxr.plot.canvas import Results, Target
from fastcxr.plot.lines import AxesLayout, Trace, draw
from fastcxr.results.score import Score
from fastcxr.results.table import Table


@with_parameters(canvas.PANELS)
def accuracy(
    results: Results, *, labels: str | Iterable[str] | None = None, ax: Target = None
) -> Any:
    """Localization accuracy against T(IoU) or T(IoBB), for each label and over all.

    Parameters
    ----------
    results : Score, Table or list of Intervals, or a mapping from model name to one of these
        A Score with several `thresholds`, a Table with a `threshold` column, or an Interval for
        each threshold. Intervals give bands.

    Returns
    -------
    Axes or list of Axes
        One for each panel.

    Examples
    --------
    >>> import fastcxr as fx
    >>> from matplotlib.figure import Figure
    >>> truth, found = (fx.Boxes([[0, 0, 10, h]], format="xywh") for h in (10, 4))
    >>> accuracy = fx.box_overlap(truth, found).accuracy([0.1, 0.3, 0.5])
    >>> fx.plot.accuracy(accuracy, ax=Figure()).get_xlabel()
    'T(IoU)'
    """
    return draw_sweep(_series(results), labels, ax)


def _series(results: Results) -> list[Series]:
    def table(given: Any) -> Table:
        if isinstance(given, Score) and given.thresholds and "at" not in given.settings:
            given = [given.at(threshold) for threshold in given.thresholds]
        return canvas.table_of(given)

    if isinstance(results, Mapping):
        joined = Table.concat({model: table(given) for model, given in results.items()})
    else:
        joined = table(results)
    series = [
        one for one in with_threshold(split(joined.rows, joined.settings)) if not one.is_difference
    ]
    if not series:
        raise InputError(
            "These results have no thresholds. Pass a Score such as "
            "overlap.accuracy([0.1, 0.3, 0.5]), or an Interval for each of its thresholds."
        )
    if len(metrics := dict.fromkeys(one.metric for one in series)) > 1:
        raise InputError(f"These results hold {listing(metrics)}. Pass one metric to a plot.")
    return series


def sweep_labels(series: Sequence[Series]) -> list[str]:
    return list(dict.fromkeys(_panel_name(one, label) for one in series for label in one.rows))


def _panel_name(one: Series, label: str | None) -> str:
    return overall_name(one.settings) if label is None else label


def draw_sweep(series: Sequence[Series], labels: str | Iterable[str] | None, target: Target) -> Any:
    differing = [name for name in varying(series) if name != "threshold"]
    traces = []
    for sweep in grouped(series, lambda one: one.name(differing)):
        sweep.sort(key=lambda one: one.key["threshold"])
        for label in dict.fromkeys(label for one in sweep for label in one.rows):
            rows = [(one.key["threshold"], one.rows[label]) for one in sweep if label in one.rows]
            x, y, low, high = np.array(
                [(at, row["value"], row["low"], row["high"]) for at, row in rows], dtype=float
            ).T
            band = None if np.isnan(low).all() else (x, low.clip(0, 1), high.clip(0, 1))
            name = _panel_name(sweep[0], label)
            traces.append(Trace(name, sweep[0].name(differing or ["model"]), x, y, band))
    return draw(traces, _frame(series), labels, target)


def _frame(series: Sequence[Series]) -> AxesLayout:
    first, ticks = series[0], sorted({one.key["threshold"] for one in series})
    swept = first.info.over_thresholds
    names = (swept and swept[1].plotted) or (canvas.sentence_case(first.axis), first.metric)
    return AxesLayout(*names, ticks, logarithmic=first.is_by_rate and ticks[0] > 0, marked=True)
