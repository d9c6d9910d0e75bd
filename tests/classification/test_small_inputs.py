"""Property tests cheap enough to run a million times: tiny inputs, every edge, no peer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcxr as fx

pytestmark = pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")

LEVELS = [
    -np.inf,
    -3e38,
    -1.0,
    -0.0,
    0.0,
    1e-45,
    1e-20,
    0.001,
    0.25,
    0.5,
    0.5000001,
    1.0,
    7.0,
    3e38,
    np.inf,
]


def auroc(positives, negatives):
    wins = sum(a * b * ((p > n) + (p == n) / 2) for p, a in positives for n, b in negatives)
    return wins / (weight(positives) * weight(negatives))


def average_precision(positives, negatives):
    precisions = (a * weight(positives, p) / weight(positives + negatives, p) for p, a in positives)
    return sum(precisions) / weight(positives)


def sensitivity_at_specificity(positives, negatives):
    allowed = (p for p, _ in positives if weight(negatives, p) * 10 <= weight(negatives))
    return max((weight(positives, p) for p in allowed), default=0) / weight(positives)


def specificity_at_sensitivity(positives, negatives):
    cut = max(p for p, _ in positives if weight(positives, p) * 10 >= weight(positives) * 9)
    return 1 - weight(negatives, cut) / weight(negatives)


def weight(entries, threshold=-np.inf):
    return sum(count for score, count in entries if score >= threshold)


RANKING = [auroc, average_precision, sensitivity_at_specificity, specificity_at_sensitivity]

FRACTIONS = {
    "sensitivity": lambda tp, fp, fn, tn: (tp, tp + fn),
    "specificity": lambda tp, fp, fn, tn: (tn, tn + fp),
    "ppv": lambda tp, fp, fn, tn: (tp, tp + fp),
    "npv": lambda tp, fp, fn, tn: (tn, tn + fn),
    "f1": lambda tp, fp, fn, tn: (2 * tp, 2 * tp + fp + fn),
    "mcc": lambda tp, fp, fn, tn: (
        tp * tn - fp * fn,
        ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5,
    ),
    "exact_match": lambda tp, fp, fn, tn: (tp + tn, tp + fp + fn + tn),
}


def values_and_classes(blob, metric, **options):
    """The metric on the rows, then on a resample, each with its (score, count) by class.

    The first byte picks the metric and the type; each further pair of bytes is a row.
    """
    labels = [(0, 1, 0, 1, -1)[byte % 5] for byte in blob[1:-1:2]]
    counts = [(1, 0, 2, 15, 1, 3, 16, 300)[byte // 32] for byte in blob[1:-1:2]]
    scores = np.array([LEVELS[byte % 15] for byte in blob[2::2]], "fd"[blob[0] // 128])
    score = getattr(fx, metric)(labels, scores, uncertain="drop", **options)
    for found, weights in (
        (score.value, [1] * len(labels)),
        (score.reweight(counts).value[0], counts),
    ):
        rows = list(zip(labels, scores.tolist(), weights, strict=True))
        yield found, [[(s, n) for y, s, n in rows if y == wanted and n] for wanted in (1, 0)]


@given(st.binary(min_size=3, max_size=25))
def test_ranking_metrics_equal_their_definitions(blob):
    definition = RANKING[blob[0] % len(RANKING)]
    for found, classes in values_and_classes(blob, definition.__name__):
        assert abs(found - definition(*classes)) < 1e-12 if all(classes) else np.isnan(found)


@given(st.binary(min_size=3, max_size=25))
def test_rates_equal_their_definitions(blob):
    metric, fraction = list(FRACTIONS.items())[blob[0] % len(FRACTIONS)]
    for found, (positives, negatives) in values_and_classes(
        blob, metric, threshold=0.25, cut_as_given=True
    ):
        tp, fp = weight(positives, 0.25), weight(negatives, 0.25)
        part, whole = fraction(tp, fp, weight(positives) - tp, weight(negatives) - fp)
        assert abs(found - part / whole) < 1e-12 if whole else np.isnan(found)
