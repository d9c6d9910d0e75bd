"""ROC and precision-recall curves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from fastcxr._runtime.errors import check_integer, listing
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.classification.inputs.keywords import with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    LabelInputs,
    prepare,
)
from fastcxr.classification.ranking.ranked_measure import (
    TOLERANCE,
    RankedMeasure,
    check_scores_rank,
    has_both_classes,
)
from fastcxr.classification.ranking.sweep import ThresholdSweep, sweep_labels
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import MetricInfo, fraction, metric
from fastcxr.results.curve import Curve, Points
from fastcxr.stats.engine.measure import Values, ratio
from fastcxr.stats.engine.sorted_scan import Totals
from fastcxr.stats.engine.support import Bounds, Patients, Support

_MAX_GRID = 10_001
NO_POINTS = Points(np.empty(0), np.empty(0), np.empty(0))

ROC_CURVE = fraction(
    "roc_curve", "Sensitivity", phrase="ROC curves", is_curve=True, words=LABEL_WORDS
)
PRECISION_RECALL_CURVE = fraction(
    "precision_recall_curve",
    "Precision",
    phrase="precision-recall curves",
    is_curve=True,
    words=LABEL_WORDS,
)


@metric(ROC_CURVE)
@with_input_options()
def roc_curve(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    n_points: int = 101,
    **options: Unpack[InputOptions],
) -> Curve:
    """Sensitivity against the false-positive rate, with a point for every distinct score.

    Parameters
    ----------
    n_points : int, default 101
        Bands are computed at this many evenly spaced false-positive rates.

    Returns
    -------
    Curve
        One for each label.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.roc_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]).y.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """

    def points(sweep: ThresholdSweep) -> Points:
        return Points(
            sweep.false / sweep.false[-1], sweep.true / sweep.true[-1], sweep.thresholds.copy()
        )

    inputs = prepare(y_true, y_score, "values", **options)
    return _curve(ROC_CURVE, ("1 - specificity", "sensitivity"), inputs, points, n_points)


@metric(PRECISION_RECALL_CURVE)
@with_input_options()
def precision_recall_curve(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    n_points: int = 101,
    **options: Unpack[InputOptions],
) -> Curve:
    """Precision against recall, with a point for every distinct score, by rising recall.

    Parameters
    ----------
    n_points : int, default 101
        Bands are computed at this many evenly spaced recalls, each from the highest threshold
        that reaches it.

    Returns
    -------
    Curve
        One for each label.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.precision_recall_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]).x.tolist()
    [0.5, 0.5, 1.0, 1.0]
    """

    def points(sweep: ThresholdSweep) -> Points:
        true, false = sweep.true[1:], sweep.false[1:]
        return Points(true / true[-1], true / (true + false), sweep.thresholds[1:].copy())

    inputs = prepare(y_true, y_score, "values", **options)
    return _curve(PRECISION_RECALL_CURVE, ("recall", "precision"), inputs, points, n_points)


def _curve(
    info: MetricInfo,
    axes: tuple[str, str],
    inputs: LabelInputs,
    points: Callable[[ThresholdSweep], Points],
    n_points: int,
) -> Curve:
    grid = np.linspace(0, 1, check_integer("n_points", n_points, 2, _MAX_GRID))
    inputs = check_scores_rank(inputs.without_left_out())
    drawn = sweep_labels(
        inputs, lambda sweep: points(sweep) if sweep.has_both_classes else NO_POINTS
    )
    if lacking := [
        name for name, curve in zip(inputs.labels, drawn, strict=True) if not len(curve.x)
    ]:
        names = listing(map(repr, lacking), 14)
        inputs = inputs.with_warning(
            f"{info.name} is undefined for {names}: only one class.", "undefined"
        )
    measure = _OnGrid(inputs.columns, "macro", grid, info is ROC_CURVE)
    return inputs.curve(info, measure, axes, drawn, grid)


@dataclass(frozen=True, eq=False)
class _OnGrid(RankedMeasure):
    grid: Floats
    roc: bool

    counts_events = True

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        support, heights = super().support(patients, estimate, bounds), estimate.per_label[0]
        steps, x = support.steps[:, :-1], np.tile(self.grid, len(self.columns.truth))
        if self.roc:
            steps[:, x == 1] = 0  # every ROC curve ends there
        else:  # precision is a share of the rows called positive, which may be many more
            positives = ratio(1 - heights, steps[1], np.inf) - 1
            steps *= np.minimum(ratio(heights, x, 1.0), 1)
            # With under two positives above a point, the next ones may outscore every negative.
            steps[1] = np.where(x < ratio(np.array(2.0), positives), 1 - heights, steps[1])
            steps[0] = np.where(x == 0, heights, steps[0])
        # One end is set by a single extreme score, and more data can only lower it.
        steps[0] = np.where(x == (0 if self.roc else 1), heights, steps[0])
        return support

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        n_lanes = totals.found.shape[1]
        values = np.empty((n_lanes, len(self.grid)))
        read = sensitivity_on_grid if self.roc else precision_on_grid
        read(*totals, self.grid, np.empty(n_lanes), np.empty(n_lanes, np.int64), values)
        return values


@helper
def _count_each_within(rising: Array, share: float, limits: Floats, counts: Ints) -> None:
    """`count_within` for a share of each lane's total. Searching side by side hides the loads."""
    for lane in range(len(counts)):
        counts[lane], limits[lane] = 0, share * rising[len(rising) - 1, lane]
    left = len(rising)
    while left > 1:
        half = left >> 1
        for lane in range(len(counts)):
            probed = rising[np.uint64(counts[lane] + half - 1), lane]
            counts[lane] += half * (probed <= limits[lane])
        left -= half


@kernel(writes="limits steps values")
def sensitivity_on_grid(
    above: Array,
    through: Array,
    found: Array,
    grid: Floats,
    limits: Floats,
    steps: Ints,
    values: Floats,
) -> None:
    """values (lanes, grid): the top of the curve at each rate; ties are joined by a line."""
    for point in range(len(grid)):
        _count_each_within(through, grid[point] + TOLERANCE, limits, steps)
        for lane in range(len(values)):
            step = steps[lane]
            true = np.float64(found[step - 1, lane]) if step else 0.0
            into_tie = grid[point] * through[-1, lane] - above[step, lane]
            if step < len(found) - 1 and into_tie > 0:
                tied = through[step, lane] - above[step, lane]
                true += (found[step, lane] - true) * into_tie / tied
            defined = has_both_classes(through, found, lane)
            values[lane, point] = true / found[-1, lane] if defined else np.nan


@kernel(writes="limits steps values")
def precision_on_grid(
    above: Array,
    through: Array,
    found: Array,
    grid: Floats,
    limits: Floats,
    steps: Ints,
    values: Floats,
) -> None:
    for point in range(len(grid)):
        _count_each_within(found, max(grid[point] - TOLERANCE, 0.0), limits, steps)
        for lane in range(len(values)):
            true, false = np.float64(found[steps[lane], lane]), through[steps[lane], lane]
            defined = has_both_classes(through, found, lane)
            values[lane, point] = true / (true + false) if defined else np.nan
