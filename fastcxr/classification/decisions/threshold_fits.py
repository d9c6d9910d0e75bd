"""Fitting a threshold: the best by each criterion, on all the rows or without each fold of them.

A fitted threshold keeps fingerprints of its rows, so that a metric can tell when to cross-fit.
"""

import hashlib
import zlib
from typing import Literal, NamedTuple

import numpy as np

from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification.decisions.confusion import Outcomes, f1_fraction, mcc_fraction
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.ranking.ranked_measure import TOLERANCE
from fastcxr.stats.engine.measure import ratio
from fastcxr.stats.partitions import N_FOLDS, deal_folds

Criterion = Literal["youden", "f1", "mcc", "sensitivity", "specificity"]


_ROUNDING = 1e-3  # by which a mean or a sum of half-precision probabilities may pass 1


def best_position(tp: Floats, fp: Floats, criterion: Criterion, target: float) -> Ints:
    """In each column, the position of the best of falling thresholds. The first finds nothing."""
    sensitivity, specificity = ratio(tp, tp[-1]), 1 - ratio(fp, fp[-1])
    if criterion == "youden":
        merit = sensitivity + specificity
    elif criterion == "sensitivity":
        merit = np.where(sensitivity >= target - TOLERANCE, specificity, -1.0)
    elif criterion == "specificity":
        merit = np.where(specificity >= target - TOLERANCE, sensitivity, -1.0)
    else:
        fraction = f1_fraction if criterion == "f1" else mcc_fraction
        merit = ratio(*fraction(Outcomes(fp[-1] - fp, fp, tp[-1] - tp, tp)), 0)
    if criterion != "specificity":
        merit[0] = -np.inf  # calling nothing positive is a last resort, for a target alone
    return np.asarray(np.argmax(merit >= merit.max(axis=0) - TOLERANCE, axis=0))


class HeldOut(NamedTuple):
    """One label, cross-fitted."""

    decisions: Array  # each row's, at its fold's threshold
    thresholds: Floats  # each fold's: the best for the other folds


def held_out(
    truth: Array,
    scores: Array,
    weight: Floats | None,
    patient: Ints,
    seed: int,
    criterion: Criterion,
    target: float,
) -> HeldOut | None:
    """Cut each row at the threshold that is best without its patient's fold.

    The folds depend on the truth and the seed alone, so every model gets the same. The result is
    None if a class has only one patient, since no threshold can be chosen without them.
    """
    weight = np.ones(len(truth)) if weight is None else weight
    by_class = [weight * (truth == code) for code in (POSITIVE, NEGATIVE)]
    is_positive, is_negative = (np.bincount(patient, rows) > 0 for rows in by_class)
    if min(np.count_nonzero(is_positive), np.count_nonzero(is_negative)) < 2:
        return None
    # In this order the patients of each class are dealt one after another, so each is spread.
    kind = np.select([is_positive & is_negative, is_positive, is_negative], [1, 0, 2], 3)
    fold = deal_folds(kind, seed)[patient]

    rising = np.unique(scores[truth == POSITIVE])  # the best threshold is some positive's score
    first_reached = len(rising) + 1 - rising.searchsorted(scores, "right")
    cell, shape = first_reached * N_FOLDS + fold, (len(rising) + 2, N_FOLDS)
    others = 1 - np.eye(N_FOLDS)
    new_tp, new_fp = (
        np.bincount(cell, rows, shape[0] * N_FOLDS).reshape(shape) @ others for rows in by_class
    )
    tp, fp = new_tp.cumsum(axis=0), new_fp.cumsum(axis=0)
    # A score that only a held-out positive has is unknown to the other folds. It must not win.
    fp[1:-1] = np.where(new_tp[1:-1] > 0, fp[1:-1], fp[-1])
    best = best_position(tp, fp, criterion, target)
    falling = np.concatenate([[np.inf], rising[::-1], [-np.inf]])
    return HeldOut((first_reached <= best[fold]).view(np.uint8), falling[best])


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
    by_image: bool = False  # deal out images, even where the rows know their patients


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
