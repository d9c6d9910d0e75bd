"""The figures of a report, with their captions. They are made without pyplot or any window."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

from matplotlib.figure import Figure

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr.classification.calibration.binned import RELIABILITY_CURVE
from fastcxr.classification.ranking.curves import PRECISION_RECALL_CURVE, ROC_CURVE
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import MetricInfo, describe
from fastcxr.detection.free_response import FROC_CURVE
from fastcxr.detection.pictures import PrecisionSteps
from fastcxr.display.cells import subject_of
from fastcxr.display.description import is_description
from fastcxr.display.layout import leaderboards, side_by_side, with_subgroups
from fastcxr.display.methods import interval_name
from fastcxr.display.series import (
    SUBGROUP_COLUMNS,
    Series,
    common,
    grouped,
    labels_in,
    split,
    varying,
    with_overview,
    with_threshold,
)
from fastcxr.display.style import DEFAULT_LAYOUT, STYLE_PARAMETERS, Layout, Style
from fastcxr.plot import curves as curve_plots
from fastcxr.plot.areas import with_tabulated_areas
from fastcxr.plot.benefit import decision_curve
from fastcxr.plot.canvas import N_COLOURS, sentence_case
from fastcxr.plot.forest_plot import MAX_LINES, draw_forests, sharing_an_axis
from fastcxr.plot.lines import AxesLayout, Trace, draw
from fastcxr.plot.report_page import Captioned, check_report, write_report
from fastcxr.plot.sweeps import draw_sweep, sweep_labels
from fastcxr.results.curve import Curve
from fastcxr.results.score import Score
from fastcxr.results.table import Table, as_table

T = TypeVar("T")

_PANELS_IN_A_FIGURE = 20
_LINES_IN_A_FIGURE = 80
_MAX_FIGURES_OF_A_KIND = 5

# Each curve's plot, and the end of its caption.
_CURVES: dict[MetricInfo, tuple[Callable[..., Any], str]] = {
    ROC_CURVE: (curve_plots.roc, ", with their areas"),
    PRECISION_RECALL_CURVE: (curve_plots.precision_recall, ", with their average precision (AP)"),
    RELIABILITY_CURVE: (curve_plots.reliability, "; a calibrated model follows the diagonal"),
    FROC_CURVE: (curve_plots.froc, ""),
}


@with_parameters(STYLE_PARAMETERS)
def report(
    table: Table,
    path: str | os.PathLike[str],
    *,
    curves: Sequence[Mapping[str, Curve]] | Mapping[str, Curve] = (),
    title: str = "Evaluation report",
    digits: int | None = None,
    percent: bool = False,
    layout: Layout = DEFAULT_LAYOUT,
    counts: bool = True,
) -> None:
    """Write the page of a command's `--report`: tables, figures, methods and settings in one file.

    Parameters
    ----------
    table : Table
        What `evaluate` returns, or any other result.
    path : path
        The file to write, whose name ends in .html.
    curves : dict, or list of dicts, optional
        Each dict maps the models' names to one kind of Curve, and becomes one more figure.
    title : str
        The page's heading.

    Returns
    -------
    None

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import fastcxr as fx
    >>> truth, scores = [0, 1] * 50, range(100)
    >>> table = fx.evaluate({"new": fx.auroc(truth, scores)}, rng=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "report.html")
    ...     fx.plot.report(table, page, curves={"new": fx.roc_curve(truth, scores)})
    ...     page.read_text("utf-8").count("<figure>")
    2
    """
    check_report(path)
    style = Style(digits, percent, layout, counts)
    table, kinds = as_table(table), [curves] if isinstance(curves, Mapping) else curves
    for kind in kinds:
        if not (
            isinstance(kind, Mapping) and kind and all(isinstance(c, Curve) for c in kind.values())
        ):
            raise InputError(
                f"{option('curves')} takes each model's curve by name, as "
                "{'new': fx.roc_curve(y, new)}, or a list of such dicts."
            )
    figures = chain(table_figures(table), *(curve_figures(kind, table) for kind in kinds))
    write_report(path, table, figures, title, style)


def table_figures(table: Table) -> Iterator[Captioned]:
    """A forest plot for each of the table's blocks, and lines where it has many thresholds."""
    results = [row for row in table.rows if not is_description(row)]
    series = [one for one in split(results, table.settings) if one.has("value")]
    for ranked in leaderboards(series):
        draw_forests([ranked], None, False, figure := Figure())
        best = f" (the best {MAX_LINES} of {len(ranked):,})" * (len(ranked) > MAX_LINES)
        yield (
            _caption(ranked, f", ranked{best}", "Lines") + " The dashed line marks the best value.",
            figure,
        )
    series = [one for one in series if not one.is_ranked]
    fractions = [one for one in series if one.info.is_fraction and not one.is_difference]
    groups = grouped(with_threshold(fractions), lambda one: (one.metric, one.key["subgroup"]))
    sweeps = [group for group in groups if len({one.key["threshold"] for one in group}) > 2]
    swept = {one for sweep in sweeps for one in sweep}
    for block in _forests([one for one in series if one not in swept]):
        if varying(block) == ["threshold"] and len(block) > 2:
            continue  # a grid of differences or rates reads better as a table
        if block[0].labels:
            lines_for_each = len({one.place(SUBGROUP_COLUMNS) for one in block})
            if lines_for_each > MAX_LINES // 2 - 1:
                continue  # and so do that many subgroups
            most = max(_LINES_IN_A_FIGURE // lines_for_each, 1)
            for labels, which in _pages(labels_in(block), most):
                draw_forests([block], labels, False, figure := Figure())
                yield _caption(block, which, "Lines"), figure
            continue
        for some, which in _pages(block, MAX_LINES, "results"):
            draw_forests([some], None, False, figure := Figure())
            yield _caption(some, which, "Lines"), figure
    for sweep in sweeps:
        for labels, which in _pages(sweep_labels(sweep), _PANELS_IN_A_FIGURE):
            draw_sweep(sweep, labels, figure := Figure())
            yield _caption(sweep, f" at each threshold{which}", "Bands"), figure


def _forests(series: Sequence[Series]) -> Iterator[list[Series]]:
    """As in the tables, except that metrics with labels, each on its own scale, share no axis."""
    by_subgroup = [one for group in with_subgroups(series) for one in group]
    for block in sharing_an_axis(by_subgroup):
        yield from grouped(block, lambda one: one.key.get("threshold"))
    others = set(series) - set(by_subgroup)
    for block in side_by_side(with_overview([one for one in series if one in others])[0]):
        for of_metric in grouped(block, lambda one: one.metric) if block[0].labels else [block]:
            yield from (
                _of_many(of_metric)
                if len(of_metric) > N_COLOURS and of_metric[0].labels
                else [of_metric]
            )


def _of_many(series: Sequence[Series]) -> Iterator[list[Series]]:
    """More models than colours get a line each, with their overall or only value."""
    if all(None in one.rows for one in series):
        yield [one.overall() for one in series]
    elif len(labels_in(series)) == 1:
        yield [one.overall(one.labels[0]) for one in series]
    else:
        yield from (page for page, _ in _pages(series, N_COLOURS))


def shown_models(curves: Mapping[str, T]) -> dict[str, T]:
    """As many as there are colours."""
    return dict(islice(curves.items(), N_COLOURS))


def curve_figures(
    curves: Mapping[str, Curve], table: Table | None = None, **options: Any
) -> Iterator[Captioned]:
    """A panel for each label, from one kind of curve of each model. `options` go to the plot."""
    shown = shown_models(curves)
    shown = shown if table is None else with_tabulated_areas(shown, table)
    first = next(iter(shown.values()))
    plot, ending = _CURVES[info := describe(first.metric, {})]
    whose = f", for the first {len(shown)} of {len(curves):,} models" * (len(shown) < len(curves))
    limits = "" if first.low is None else f" Pointwise {interval_name(first.settings)}s are shown."
    every_label = list(dict.fromkeys(label for result in shown.values() for label in result.labels))
    for labels, which in _pages(every_label, _PANELS_IN_A_FIGURE):
        plot(shown, labels=labels, ax=(figure := Figure()), **options)
        yield f"{sentence_case(info.phrase)}{ending}{whose}{which}.{limits}", figure


def decision_figures(benefits: Mapping[str, Score]) -> Iterator[Captioned]:
    """A panel for each label, from each model's net benefit."""
    shown = shown_models(benefits)
    every_label = list(dict.fromkeys(label for result in shown.values() for label in result.labels))
    for labels, which in _pages(every_label, _PANELS_IN_A_FIGURE) if shown else ():
        decision_curve(shown, labels=labels, ax=(figure := Figure()))
        yield f"Decision curves{which}. A useful model lies above treating all and none.", figure


def precision_figures(
    curves: Mapping[str, Sequence[PrecisionSteps]], iou: float
) -> Iterator[Captioned]:
    """A panel for each label, from each detector's curves."""
    traces = [
        Trace(curve.label, model, curve.recall, curve.precision, None, curve.average_precision)
        for model, steps in shown_models(curves).items()
        for curve in steps
    ]
    axes = AxesLayout("Recall", "Precision", drawstyle="steps-pre", area_name="AP")
    for labels, which in _pages(
        list(dict.fromkeys(trace.label for trace in traces)), _PANELS_IN_A_FIGURE
    ):
        if labels:
            draw(traces, axes, labels, figure := Figure())
            yield (
                f"Precision-recall curves at IoU {iou:g}, with their average precision{which}.",
                figure,
            )


def _pages(items: Sequence[T], most: int, what: str = "labels") -> Iterator[tuple[list[T], str]]:
    """The labels of each figure, and words that say which they are."""
    if len(items) <= most:
        yield list(items), ""
        return
    for start in range(0, min(len(items), most * _MAX_FIGURES_OF_A_KIND), most):
        page = list(items[start : start + most])
        yield page, f" ({what} {start + 1} to {start + len(page)} of {len(items):,})"


def _caption(series: Sequence[Series], detail: str, marks: str) -> str:
    whose = series[0].name(name for name in common(series) if name != "metric")
    limits = dict.fromkeys(f"{interval_name(one.settings)}s" for one in series if one.has("low"))
    caption = f"{subject_of(series)}{detail}{f': {whose}' if whose else ''}."
    return f"{caption} {marks} are {' and '.join(limits)}." if limits else caption
