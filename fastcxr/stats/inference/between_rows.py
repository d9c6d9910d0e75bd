"""The standard deviation between the rows of a mean, which segmentation papers print beside it."""

import numpy as np

from fastcxr._runtime.types import Floats, Ints
from fastcxr.data.rows import Rows
from fastcxr.stats.engine.measure import Measure
from fastcxr.stats.engine.sums import RowSums, mean_of_first


def row_deviations(measure: Measure, rows: Rows) -> Floats | None:
    """For each label and then overall; None unless the measure is a plain mean of rows.

    A mean over several labels' means has no rows of its own, so its entry is NaN.
    """
    if not (isinstance(measure, RowSums) and measure.value is mean_of_first):
        return None
    values, counts = measure.statistics[:, :2].T
    if measure.row is not None or rows.weight is not None or not np.isin(counts, (0, 1)).all():
        return None
    counted = (counts == 1) & rows.is_used
    label = np.zeros(len(values), np.intp) if measure.label is None else measure.label

    def deviation(chosen: Ints) -> float:
        return float(np.std(values[chosen], ddof=1)) if len(chosen) > 1 else np.nan

    by_label = [deviation(np.flatnonzero(counted & (label == k))) for k in range(measure.n_labels)]
    is_pooled = measure.average == "micro" or measure.n_labels < 2
    overall = deviation(np.flatnonzero(counted & (label >= 0))) if is_pooled else np.nan
    return np.array([*by_label, overall])
