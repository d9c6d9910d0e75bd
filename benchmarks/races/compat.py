"""A user's own bootstrap loop, with only its import changed."""

import os
from functools import partial
from unittest import mock

import numpy as np
import scors
from numpy.testing import assert_allclose
from sklearn import metrics

from benchmarks.nih import nih
from benchmarks.race import Entry, Peer, Race
from fastcxr.compat import sklearn as compat


def by_roc_auc_score(module):
    return module.roc_auc_score


def by_curve(module):
    return lambda truth, scores: module.auc(*module.roc_curve(truth, scores)[:2])


def by_f1(module):
    return partial(module.f1_score, average="macro")


def one_label():
    """500 rows of the commonest finding."""
    truth, scores, _ = nih()
    rows = np.random.default_rng(0).choice(len(truth), 500, replace=False)
    label = truth.sum(axis=0).argmax()
    return truth[rows, label], scores[rows, label].astype(np.float64)


def all_labels():
    return nih().truth, nih().scores.astype(np.float64)


def all_decisions():
    return nih().truth, (nih().scores >= np.quantile(nih().scores, 0.9, axis=0)).astype(np.int64)


def same_first_values(ours, theirs):
    assert_allclose(ours[: len(theirs)], theirs, rtol=0, atol=1e-9)


def race(load, metric_of, rounds, goal=None, *, with_scors=False):
    truth, scores = load()

    def loop(metric, rounds):
        """Drawing and indexing are part of the time on both sides."""
        rng, values = np.random.default_rng(0), []
        for _ in range(rounds):
            rows = rng.integers(0, len(truth), len(truth))
            values.append(metric(truth[rows], scores[rows]))
        return values

    def ours(n_threads):
        with mock.patch.dict(os.environ, FASTCXR_NUM_THREADS=str(n_threads)):
            return loop(metric_of(compat), rounds)

    slow = partial(loop, metric_of(metrics), rounds // 10)
    peers = [Peer("scikit-learn", slow, same_first_values, goal, scale=10)]
    if with_scors:
        other = partial(loop, lambda y, s: scors.roc_auc(y.astype(bool), s), rounds)
        peers.append(Peer("scors", other, same_first_values))
    return Race(ours, peers)


RACES = [
    Entry(
        "Unchanged loop of 1,000 `roc_auc_score` calls, 500 x 1",
        partial(race, one_label, by_roc_auc_score, 1000, 40, with_scors=True),
    ),
    Entry(
        "Unchanged loop of 50 `roc_auc_score` calls, 22,433 x 14",
        partial(race, all_labels, by_roc_auc_score, 50, 12),
    ),
    Entry(
        "Unchanged loop of 1,000 `roc_curve` and `auc` calls, 500 x 1",
        partial(race, one_label, by_curve, 1000),
    ),
    Entry(
        "Unchanged loop of 50 `f1_score` calls, 22,433 x 14",
        partial(race, all_decisions, by_f1, 50),
    ),
]
