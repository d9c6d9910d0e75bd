"""A property test cheap enough to run a million times: tiny inputs, every edge, no peer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcxr as fx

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


def weight(entries, threshold=-np.inf):
    return sum(count for score, count in entries if score >= threshold)


@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
@given(st.binary(min_size=3, max_size=25))
def test_ranking_metrics_equal_their_definitions(blob):
    # The first byte picks the metric and the type; each further pair of bytes is a row.
    definition = (auroc, average_precision, sensitivity_at_specificity)[blob[0] % 3]
    labels = [(0, 1, 0, 1, -1)[byte % 5] for byte in blob[1:-1:2]]
    counts = [(1, 0, 2, 15, 1, 3, 1, 300)[byte // 32] for byte in blob[1:-1:2]]
    scores = np.array([LEVELS[byte % 15] for byte in blob[2::2]], "fd"[blob[0] // 3 % 2])
    score = getattr(fx, definition.__name__)(labels, scores, uncertain="drop")
    for found, own in ((score.value, [1] * len(labels)), (score.reweight(counts).value[0], counts)):
        rows = list(zip(labels, scores.tolist(), own, strict=True))
        classes = [[(s, n) for y, s, n in rows if y == wanted and n] for wanted in (1, 0)]
        assert abs(found - definition(*classes)) < 1e-12 if all(classes) else np.isnan(found)
