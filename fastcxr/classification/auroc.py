"""The area under the ROC curve."""

from typing import Literal

import numpy as np

from fastcxr._runtime.types import Array, ArrayLike, Floats
from fastcxr.classification import _rank_kernels as kernels
from fastcxr.classification.inputs import Columns, Missing, Uncertain, prepare
from fastcxr.classification.ranked import Average, RankedMeasure, Scan, noting_coarse_scores
from fastcxr.classification.sorted_values import from_sorted_values
from fastcxr.stats.measure import LANES
from fastcxr.stats.ranking import Chain, Ranking, Totals
from fastcxr.stats.score import Score


def auroc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: Literal["ovr"] | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> Score:
    """The area under the ROC curve of each label, and their average. A tie counts half.

    Parameters
    ----------
    y_true : (rows,) or (rows, labels)
        1 is positive, 0 negative, -1 uncertain and NaN missing. Lists, arrays, pandas and Polars
        frames and torch tensors are accepted; the columns of two frames are matched by name.
    y_score : the same shape
        Higher means more likely positive: probabilities, logits or any other scale.
    average : "macro", "weighted" (by positives) or "micro" (all cells as one label)
    labels : list of names
        Names the columns of an array, or picks those of a frame.
    sample_weight : (rows,)
    uncertain : "drop" (the default, label by label), "positive" or "negative"
    missing : "negative" or "drop"
        Needed if a label is NaN. Masked labels are missing too, and dropped by default.
    min_positives : int
        Labels with fewer positives are left out of every value.
    multi_class : "ovr"
        `y_true` holds one class per row, and each class is scored against the rest.
    row_ids : (rows,)
        Image ids. `compare` checks them, and `groups=` may then be a mapping from image id.
    n_threads : int
        By default, all the CPUs that the process may use.

    Examples
    --------
    >>> auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]).value
    0.75
    """
    study = prepare(
        y_true,
        y_score,
        labels=labels,
        sample_weight=sample_weight,
        uncertain=uncertain,
        missing=missing,
        min_positives=min_positives,
        multi_class=multi_class,
        row_ids=row_ids,
        n_threads=n_threads,
    )
    measure = Auroc(study.columns, average)
    return noting_coarse_scores(study).score("auroc", measure, average=average)


class Auroc(RankedMeasure):
    def quick(self, columns: Columns) -> Floats:
        return from_sorted_values(columns, kernels.auroc_of_sorted)

    def reduce(self, totals: Totals) -> Floats:
        values = np.empty(LANES)
        kernels.auroc_of_totals(*totals, values)
        return values

    def scan(self, rankings: list[Ranking]) -> Scan:
        wide = super().scan(rankings)
        if max(len(r.negatives) + len(r.positives) for r in rankings) > kernels.NARROW_LIMIT:
            return wide
        chain = Chain.of(rankings)

        def run(table: Array) -> tuple[Floats, Floats]:
            if table.dtype != np.uint8:
                return wide(table)
            values, positives = np.empty((2, len(rankings), LANES))
            kernels.auroc_of_counts(table, *chain, values, positives)
            return values, positives

        return run
