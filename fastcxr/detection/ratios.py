"""Measures that are a ratio of sums at each of several thresholds."""

from collections.abc import Mapping

import numpy as np

from fastcxr._runtime.types import Array, Floats
from fastcxr.detection.prepared import Average
from fastcxr.stats.measure import ratio
from fastcxr.stats.sums import RowSums


def mean_of_ratios(
    row: Array,
    label: Array,
    parts: Floats,
    thresholds: tuple[float, ...],
    n_labels: int,
    average: Average,
    tallies: Mapping[str, Array],
) -> RowSums:
    """`parts` holds numerators and denominators, as (entries, 2, thresholds)."""
    return RowSums(
        parts.reshape(len(parts), 2 * len(thresholds)),
        _mean_ratio,
        label if n_labels else None,
        n_labels,
        average,
        tallies,
        row=row,
        by_threshold={
            threshold: parts[:, :, position] for position, threshold in enumerate(thresholds)
        },
        undefined_when="no box",
    )


def _mean_ratio(sums: Floats) -> Floats:
    """A threshold at which nothing is left scores 0, unless that is so for all of them."""
    numerators, denominators = np.split(sums, 2, axis=-1)
    values = ratio(numerators, denominators, 0.0).mean(axis=-1)
    return np.where(denominators.any(axis=-1), values, np.nan)
