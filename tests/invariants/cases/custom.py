"""Metrics that users make keep every invariant too."""

import numpy as np

import fastcxr as fx
from tests.invariants.case import Case
from tests.invariants.cases.classification import N_ROWS, SCORES, TRUTH, case


def values(rows, reverse_labels, n_threads):
    order = slice(None, None, -1 if reverse_labels else 1)
    cells = np.ma.array(SCORES, mask=TRUTH == -1)[rows, order]
    return fx.from_values(cells, name="Mine", labels=["a", "b", "c"][order])


def sums(rows, reverse_labels, n_threads):
    return fx.from_sums(SCORES[rows], lambda s: s[..., 0] / s.sum(axis=-1), name="Share")


def of_two(name, formula, first, second):
    return Case(name, N_ROWS, lambda *how: formula(first.score(*how), second.score(*how)))


def likelihood_ratio(*rates):
    return fx.combine(lambda se, sp: se / (1.01 - sp), *rates, name="LR+", bounds=(0, np.inf))


RATES = [case(rate, threshold=0.5) for rate in (fx.sensitivity, fx.specificity)]
CASES = [
    Case("from_values", N_ROWS, values),
    Case("from_sums", N_ROWS, sums),
    of_two("combine", likelihood_ratio, *RATES),
    of_two(
        "arithmetic",
        lambda one, other: (one - 2 * other) / 3,
        case(fx.auroc, weighted=True),
        case(fx.f1, threshold=0.5, average="micro"),
    ),
]
