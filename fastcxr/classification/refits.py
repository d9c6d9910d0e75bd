"""What a chosen threshold remembers of its validation data: which rows, and how firm it is."""

import hashlib
import zlib
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.types import Array, Floats, Ints

_ROUNDING = 1e-3  # by which a mean or a sum of half-precision probabilities may pass 1


class ThresholdFit(NamedTuple):
    """For one label. None is for what a file does not say."""

    rows_key: str = ""
    replicates: tuple[float, ...] = ()  # chosen again in resamples of the validation patients
    scores_key: str | None = None
    probabilities: bool | None = None  # whether the scores, of all labels, were
    by_patient: bool | None = None  # whether the rows had patients


class Folding(NamedTuple):
    """What cross-fitting needs, should thresholds meet the rows that chose them. Never saved."""

    seed: int = 0
    patient: Ints | None = None  # numbered from 0
    order_key: int | None = None  # of the rows that `patient` goes with, unless that is certain


def order_key(scores: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(scores, "<f4").data)


def scores_key(scores: Array) -> str:
    """Of one label's scores, in whatever order. Few positives can score alike by chance."""
    return f"{scores.astype('<f4').view('<u4').sum(dtype=np.uint64):x}"


def are_probabilities(values: Array) -> bool:
    return bool(values.min() >= -_ROUNDING and values.max() <= 1 + _ROUNDING)


def rows_key(positive_scores: Array, n_rows: int) -> str:
    """Tells the validation rows from others, in whatever order they come."""
    scores = np.sort(positive_scores).astype("<f4").tobytes()
    return hashlib.sha256(scores + b"%d" % n_rows).hexdigest()[:16]


class Refits(NamedTuple):
    """The scores behind some decisions, and other thresholds that could have been chosen."""

    scores: Array  # (labels, rows)
    thresholds: Floats  # (labels, resamples)

    def select(self, labels: Ints) -> "Refits":
        return Refits(self.scores[labels], self.thresholds[labels])

    def take(self, rows: Ints) -> "Refits":
        return Refits(self.scores.take(rows, axis=1), self.thresholds)


def cut(scores: Array, thresholds: Floats) -> Array:
    """uint8 decisions for scores (labels, rows).

    The comparison is in the scores' own precision, so a float32 0.7 reaches a threshold of 0.7.
    """
    with np.errstate(over="ignore"):
        reached = scores >= thresholds.astype(scores.dtype)[:, None]
    return reached.view(np.uint8)
