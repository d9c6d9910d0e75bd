"""ROC, precision-recall, reliability and FROC curves."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastcxr._runtime.errors import InputError, check_fraction
from fastcxr._runtime.messages import option
from fastcxr.classification.calibration.binned import RELIABILITY_CURVE
from fastcxr.classification.ranking.curves import PRECISION_RECALL_CURVE, ROC_CURVE
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import MetricInfo
from fastcxr.detection.free_response import FROC_CURVE
from fastcxr.plot.areas import area_limits
from fastcxr.plot.canvas import PANELS, Target
from fastcxr.plot.lines import AxesLayout, Spot, Trace, chosen, draw
from fastcxr.results.curve import Curve, Points
from fastcxr.results.estimate import Estimate

Curves: TypeAlias = Curve | Mapping[str, Curve]
Readers: TypeAlias = Mapping[str, tuple[float | Estimate, float | Estimate]]
Labels: TypeAlias = str | Iterable[str] | None

_FROC_TICKS = (0.125, 0.25, 0.5, 1, 2, 4, 8)


@with_parameters(PANELS)
def roc(
    curves: Curves, *, labels: Labels = None, readers: Readers | None = None, ax: Target = None
) -> Any:
    """ROC curves with their areas. Bootstrapped curves have bands, and their areas intervals.

    An area's interval is the one that `auroc(...).bootstrap` gives at the curve's seed.

    Parameters
    ----------
    curves : Curve, or mapping from model name to Curve
        From `roc_curve`.
    readers : mapping, optional
        From each reader's name to (sensitivity, specificity): numbers for one label, or Scores or
        Intervals with the curves' labels. Intervals give error bars.

    Returns
    -------
    Axes or list of Axes
        One for each panel.

    Examples
    --------
    >>> import fastcxr as fx
    >>> from matplotlib.figure import Figure
    >>> curve = fx.roc_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    >>> axes = fx.plot.roc({"new": curve}, ax=Figure())
    >>> axes.get_legend().texts[0].get_text()
    'new (0.750)'
    """

    def area(points: Points) -> float:
        return float(np.diff(points.x) @ (points.y[1:] + points.y[:-1]) / 2)

    labels = _listed(labels)
    traces = _traces(curves, ROC_CURVE, area, labels)
    spots = [
        Spot(label, reader, (1 - specificity[0], 1 - specificity[2], 1 - specificity[1]), recall)
        for label, reader, recall, specificity in _points(readers, traces, labels, "specificity")
    ]
    frame = AxesLayout(
        "1 \N{MINUS SIGN} specificity",
        "Sensitivity",
        diagonal=True,
        area_name="AUROC",
        corner="lower right",
    )
    return draw(traces, frame, labels, ax, spots)


@with_parameters(PANELS)
def precision_recall(
    curves: Curves, *, labels: Labels = None, readers: Readers | None = None, ax: Target = None
) -> Any:
    """Precision-recall curves, in the steps whose area is the average precision.

    Bootstrapped curves have bands, and their areas intervals.

    Parameters
    ----------
    curves : Curve, or mapping from model name to Curve
        From `precision_recall_curve`.
    readers : mapping, optional
        From each reader's name to (sensitivity, PPV): numbers for one label, or Scores or
        Intervals with the curves' labels. Intervals give error bars.

    Returns
    -------
    Axes or list of Axes
        One for each panel.

    Examples
    --------
    >>> import fastcxr as fx
    >>> from matplotlib.figure import Figure
    >>> curve = fx.precision_recall_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    >>> fx.plot.precision_recall(curve, ax=Figure()).get_legend().texts[0].get_text()
    '0.833'
    """

    def area(points: Points) -> float:
        return float(np.diff(points.x, prepend=0) @ points.y)

    labels = _listed(labels)
    traces = [
        trace._replace(x=np.append(0.0, trace.x), y=np.append(trace.y[:1], trace.y))
        if len(trace.x)
        else trace
        for trace in _traces(curves, PRECISION_RECALL_CURVE, area, labels)
    ]
    spots = [Spot(*point) for point in _points(readers, traces, labels, "ppv")]
    frame = AxesLayout("Recall", "Precision", drawstyle="steps-pre", area_name="AP")
    return draw(traces, frame, labels, ax, spots)


@with_parameters(PANELS)
def reliability(curves: Curves, *, labels: Labels = None, ax: Target = None) -> Any:
    """Observed frequency against predicted probability, with each bin's limits or count.

    A bootstrapped curve has bars. Otherwise each point shows the rows in its bin.

    Parameters
    ----------
    curves : Curve, or mapping from model name to Curve
        From `reliability_curve`.

    Returns
    -------
    Axes or list of Axes
        One for each panel.

    Examples
    --------
    >>> import fastcxr as fx
    >>> from matplotlib.figure import Figure
    >>> curve = fx.reliability_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    >>> fx.plot.reliability(curve, ax=Figure()).get_xlabel()
    'Predicted probability'
    """
    frame = AxesLayout(
        "Predicted probability", "Observed frequency", diagonal=True, marked=True, error_bars=True
    )
    return draw(_traces(curves, RELIABILITY_CURVE), frame, labels, ax)


@with_parameters(PANELS)
def froc(curves: Curves, *, labels: Labels = None, ax: Target = None) -> Any:
    """Sensitivity from 1/8 to 8 false positives per image, with bands if it was bootstrapped.

    Parameters
    ----------
    curves : Curve, or mapping from model name to Curve
        From `froc_curve`.

    Returns
    -------
    Axes or list of Axes
        One for each panel.

    Examples
    --------
    >>> import fastcxr as fx
    >>> from matplotlib.figure import Figure
    >>> truth = fx.Boxes([[0, 0, 10, 10]], format="xywh", image="a")
    >>> found = fx.Boxes([[0, 0, 10, 6]], format="xywh", image="a", score=0.9)
    >>> fx.plot.froc(fx.froc_curve(truth, found), ax=Figure()).get_xscale()
    'log'
    """

    def across_the_plot(trace: Trace) -> Trace:
        if not len(trace.x):
            return trace
        # A log axis has no 0, and a curve stays flat after the last box.
        x = np.append(trace.x, max(trace.x[-1], _FROC_TICKS[-1] * 2)).clip(_FROC_TICKS[0] / 64)
        band: Any = trace.band and tuple(part[trace.band[0] > 0] for part in trace.band)
        return trace._replace(x=x, y=np.append(trace.y, trace.y[-1]), band=band)

    frame = AxesLayout("False positives per image", "Sensitivity", _FROC_TICKS, logarithmic=True)
    return draw(list(map(across_the_plot, _traces(curves, FROC_CURVE))), frame, labels, ax)


def _listed(labels: Labels) -> list[str] | None:
    return (
        None if labels is None else list(map(str, [labels] if isinstance(labels, str) else labels))
    )


def _traces(
    curves: Curves,
    info: MetricInfo,
    area: Callable[[Points], float] | None = None,
    labels: list[str] | None = None,
) -> list[Trace]:
    traces, metric = [], info.name
    for model, curve in (curves if isinstance(curves, Mapping) else {"": curves}).items():
        if not isinstance(curve, Curve) or curve.metric != metric:
            given = getattr(curve, "metric", type(curve).__name__)
            raise InputError(
                f"This plot draws the result of fx.{metric}, not of {given}. "
                "Pass one, or a mapping from each model's name to one."
            )
        limits = area_limits(curve, labels or list(curve.labels))
        for at, (label, points) in enumerate(zip(curve.labels, curve.points, strict=True)):
            low, high = curve.low, curve.high
            band = None if low is None or high is None else (curve.grid[at], low[at], high[at])
            curve_area = area(points) if area and len(points.x) else None
            counts = None if curve._counts is None else curve._counts[at][~np.isnan(curve.grid[at])]
            line = points.x, points.y, band, curve_area, limits.get(label), counts
            traces.append(Trace(label, str(model), *line))
    if not traces:
        raise InputError(f"There is no curve to draw. Pass the result of fx.{metric}.")
    return traces


def _points(
    readers: Readers | None, traces: Sequence[Trace], labels: Labels, second: str
) -> Iterator[tuple[str, str, tuple[float, float, float], tuple[float, float, float]]]:
    """Label, reader, and the sensitivity and the second figure, each as (value, low, high)."""
    shown = chosen((trace.label for trace in traces), labels)
    usage = f"{option('readers')} maps each reader's name to a pair: (sensitivity, {second})."
    if not isinstance(readers, Mapping | None):
        raise InputError(usage)
    for reader, pair in (readers or {}).items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(usage)
        first, other = (
            _coordinates(given, name, shown)
            for given, name in zip(pair, ("sensitivity", second), strict=True)
        )
        if not (both := [label for label in shown if label in first and label in other]):
            raise InputError(
                f"The reader {reader!r} has none of the curves' labels. Name them alike."
            )
        yield from ((label, str(reader), first[label], other[label]) for label in both)


def _coordinates(
    given: float | Estimate, metric: str, shown: Sequence[str]
) -> dict[str, tuple[float, float, float]]:
    if not isinstance(given, Estimate):
        if len(shown) > 1:
            raise InputError(
                f"A reader's {metric} is one number, but {len(shown)} labels are drawn. "
                f"Pass the result of fx.{metric}, or pick one label with {option('labels')}."
            )
        return {shown[0]: (check_fraction(metric, given), math.nan, math.nan)}
    if given.metric != metric:
        raise InputError(f"A reader has {given.metric} where {metric} belongs. Check the order.")
    unknown = np.full(len(given.labels), np.nan)
    low, high = (getattr(given, name, unknown) for name in ("per_label_low", "per_label_high"))
    # The one label of a bare vector has no name to match.
    names = shown if given.labels == ("0",) and len(shown) == 1 else given.labels
    return dict(zip(names, zip(given.per_label, low, high, strict=True), strict=True))
