"""Slow, obvious definitions of the classification metrics that scikit-learn lacks."""

import numpy as np


def pair_wins(positives, negatives):
    a, b = np.asarray(positives)[:, None], np.asarray(negatives)[None, :]
    return (a > b) + 0.5 * (a == b)


def operating_points(y, s, w=None):
    """(threshold, tp, fp, fn, tn) at every distinct score, highest first, after calling none."""
    w = np.ones(len(y)) if w is None else w
    return [
        (t, *(w[(y == truth) & ((s >= t) == call)].sum() for truth, call in CELLS))
        for t in [np.inf, *sorted(set(s), reverse=True)]
    ]


CELLS = [(1, True), (0, True), (1, False), (0, False)]


def obuchowski_covariance(y, first, second, patient):
    """Obuchowski 1997: the covariance of two AUROCs on clustered rows."""
    clusters = sorted(set(patient))
    m = np.array([np.sum((patient == c) & (y == 1)) for c in clusters])
    n = np.array([np.sum((patient == c) & (y == 0)) for c in clusters])

    def deviations(s):
        wins = pair_wins(s[y == 1], s[y == 0])
        v10 = np.array([wins.mean(axis=1)[patient[y == 1] == c].sum() for c in clusters])
        v01 = np.array([wins.mean(axis=0)[patient[y == 0] == c].sum() for c in clusters])
        return v10 - m * wins.mean(), v01 - n * wins.mean()

    (a10, a01), (b10, b01) = deviations(first), deviations(second)
    i10, i01, i = np.sum(m > 0), np.sum(n > 0), len(clusters)
    s10 = i10 / ((i10 - 1) * m.sum()) * (a10 @ b10)
    s01 = i01 / ((i01 - 1) * n.sum()) * (a01 @ b01)
    s11 = i / (i - 1) * (a10 @ b01 + b10 @ a01)
    return s10 / m.sum() + s01 / n.sum() + s11 / (m.sum() * n.sum())


def calibration_error(y, p, edges):
    total = 0.0
    for low, high in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        inside = ((p > low) | (low == 0)) & (p <= high)
        if inside.any():
            total += inside.mean() * abs(y[inside].mean() - p[inside].mean())
    return total
