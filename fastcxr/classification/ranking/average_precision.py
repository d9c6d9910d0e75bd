"""Average precision: the step-wise area under the precision-recall curve."""

from typing import Unpack

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.keywords import with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    prepare,
)
from fastcxr.classification.ranking.ranked_measure import (
    Average,
    RankedMeasure,
    check_scores_rank,
    has_both_classes,
)
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import fraction, metric
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Values
from fastcxr.stats.engine.sorted_scan import Totals

AVERAGE_PRECISION = fraction("average_precision", "Average precision", words=LABEL_WORDS)


@metric(AVERAGE_PRECISION)
@with_input_options()
def average_precision(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    average: Average = "macro",
    **options: Unpack[InputOptions],
) -> Score:
    """The mean, over positives, of the precision at each one's score.

    It is the area under the precision-recall curve (AUPRC), with nothing interpolated.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> round(fx.average_precision([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]).value, 4)
    0.8333
    """
    inputs = check_scores_rank(prepare(y_true, y_score, **options))
    measure = AveragePrecision(inputs.columns, average)
    return inputs.score(AVERAGE_PRECISION, measure, average=average)


class AveragePrecision(RankedMeasure):
    def estimate(self) -> Values:
        return self.estimate_by(precision_of_placement)

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        values = np.empty(totals.found.shape[1])
        mean_precision(totals.through, totals.found, values)
        return values


@kernel(writes="values")
def precision_of_placement(n_levels: Ints, sizes: Array, values: Floats) -> None:
    for label in range(len(values)):
        size = sizes[label]
        total, true, false = np.float64(0), np.int64(0), np.int64(0)
        for level in range(n_levels[label] - 1, -1, -1):
            new = np.int64(size[2 * level + 1, POSITIVE])
            true += new
            false += np.int64(size[2 * level + 2, NEGATIVE]) + size[2 * level + 1, NEGATIVE]
            total += new * (true / (true + false))
        values[label] = total / true if true > 0 and false + size[0, NEGATIVE] > 0 else np.nan


@kernel(writes="values")
def mean_precision(through: Array, found: Array, values: Floats) -> None:
    for lane in range(len(values)):
        values[lane] = 0.0
    for step in range(len(found) - 1):
        before = found[step - 1] if step else found[0]
        for lane in range(len(values)):
            true = np.float64(found[step, lane])
            new = true - (before[lane] if step else 0.0)
            values[lane] += new * (true / (true + through[step, lane])) if new > 0 else 0.0
    for lane in range(len(values)):
        share = min(values[lane] / found[-1, lane], 1.0)
        values[lane] = share if has_both_classes(through, found, lane) else np.nan
