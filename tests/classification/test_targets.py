"""Sensitivity at a specificity that differs by label, or that is a reader's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_curve

import fastcxr as fx

rng = np.random.default_rng(0)
NAMES = ["a", "b", "c"]
TRUTH = rng.random((200, 3)) < 0.3
SCORES = (TRUTH + rng.normal(size=TRUTH.shape)).round(1)
READS = TRUTH ^ (rng.random(TRUTH.shape) < [0.1, 0.2, 0.3])
WEIGHTS = rng.random(200) + 0.1


def matched(rate, weight):
    """The model's other rate where it matches the reader, label by label, from scikit-learn."""
    values = []
    for truth, scores, reads in zip(TRUTH.T, SCORES.T, READS.T, strict=True):
        false, true, _ = roc_curve(truth, scores, sample_weight=weight, drop_intermediate=False)
        side = truth if rate == "sensitivity" else ~truth
        of_reader = np.average((reads == truth)[side], weights=weight[side])
        held, other = (true, 1 - false) if rate == "sensitivity" else (1 - false, true)
        values.append(other[held >= of_reader - 1e-12].max())
    return values


@pytest.mark.parametrize("weight", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("function", "rate"),
    [
        (fx.sensitivity_at_specificity, "specificity"),
        (fx.specificity_at_sensitivity, "sensitivity"),
    ],
)
def test_the_reader_is_matched_again_in_each_resample(function, rate, weight):
    options = {"labels": NAMES, "sample_weight": weight}
    reader = getattr(fx, rate)(TRUTH, READS, **options)[["c", "a", "b"]]
    score = pickle.loads(pickle.dumps(function(TRUTH, SCORES, **{rate: reader}, **options)))
    weight = np.ones(200) if weight is None else weight
    assert_allclose(score.per_label, matched(rate, weight), atol=1e-12)
    counts = rng.integers(0, 4, (3, 200))
    expected = [matched(rate, drawn * weight) for drawn in counts]
    assert_allclose(score.reweight(counts).per_label, expected, atol=1e-12)
    half = np.arange(200) < 100
    assert score.by(half)[True]["b"].value == pytest.approx(matched(rate, half * weight)[1])


def test_a_target_for_each_label():
    targets = {"c": 0.5, "a": 0.9, "b": 0.7}
    alone = [
        fx.sensitivity_at_specificity(truth, scores, specificity=targets[name]).value
        for name, truth, scores in zip(NAMES, TRUTH.T, SCORES.T, strict=True)
    ]
    for given in (targets, pd.Series(targets), [0.9, 0.7, 0.5]):
        score = fx.sensitivity_at_specificity(TRUTH, SCORES, specificity=given, labels=NAMES)
        assert score.per_label.tolist() == alone
        assert score["c"].value == alone[2]


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (fx.sensitivity(TRUTH, READS), {}, "Score of sensitivity"),
        (fx.specificity(TRUTH[:99], READS[:99]), {}, "99 rows"),
        (fx.specificity(TRUTH[::-1], READS), {}, "truths that differ"),
        (fx.specificity(TRUTH, READS), {"labels": NAMES}, "lacks a, b, c"),
        (fx.specificity(TRUTH, READS), {"sample_weight": WEIGHTS}, "other weights"),
        (fx.specificity(TRUTH, READS).by(np.arange(200) % 2)[0], {}, "subgroup"),
        ([0.9, 0.8], {}, "each of the 3"),
        ([0.9, 0.8, 70], {}, "fraction"),
        ([0.9, 0.8, 0.7], {"average": "micro"}, "one number"),
    ],
)
def test_targets_that_do_not_fit(target, options, cause):
    with pytest.raises(fx.InputError, match=cause):
        fx.sensitivity_at_specificity(TRUTH, SCORES, specificity=target, **options)
