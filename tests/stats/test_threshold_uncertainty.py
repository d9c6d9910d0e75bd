"""Thresholds that remember their validation data."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastcxr as fx
from tests.classification.studies import random_study

Y, S, OTHER, PATIENT = random_study(1200)
(VAL_Y, TEST_Y), (VAL_S, TEST_S) = np.split(Y, 2), np.split(S, 2)
RESAMPLES = {"n_resamples": 64, "groups": PATIENT[:600], "rng": 1}
CHOSEN = fx.choose_thresholds(VAL_Y, VAL_S, **RESAMPLES)
FIXED = fx.choose_thresholds(VAL_Y, VAL_S)


def again(thresholds):
    return np.array([fit.replicates for fit in thresholds._fits.values()]).T


@pytest.mark.filterwarnings("ignore:There is no interval")
@pytest.mark.parametrize("criterion", ["youden", "f1", "mcc", "sensitivity", "specificity"])
def test_each_resample_s_threshold_is_the_one_chosen_on_its_rows(criterion):
    rule = {"criterion": criterion, "target": 0.8 if criterion[0] == "s" else None}
    scores = VAL_S.round(1)  # with ties
    slow = fx.bootstrap(
        lambda y, s: fx.choose_thresholds(y, s, **rule).per_label, VAL_Y, scores, **RESAMPLES
    )
    chosen = fx.choose_thresholds(VAL_Y, scores, **rule, **RESAMPLES)
    assert_array_equal(again(chosen), slow.per_label_replicates)


@pytest.mark.parametrize("metric", [fx.sensitivity, fx.f1, fx.balanced_accuracy])
def test_their_variance_is_added_to_that_of_the_test_data(metric):
    carried, fixed = (
        metric(TEST_Y, TEST_S, threshold=cuts).bootstrap(n_resamples=200, rng=0)
        for cuts in (CHOSEN, FIXED)
    )
    others = [metric(TEST_Y, cuts <= TEST_S) for cuts in again(CHOSEN)]
    added = np.var([[*score.per_label, score.value] for score in others], axis=0, ddof=1)
    assert_allclose(
        carried.per_label_standard_error**2, fixed.per_label_standard_error**2 + added[:-1]
    )
    assert carried.standard_error**2 == pytest.approx(fixed.standard_error**2 + added[-1])
    assert carried.low < fixed.low < carried.value == fixed.value < fixed.high < carried.high
    assert "validation data" in carried.methods()


def test_it_reaches_labels_subgroups_and_comparisons():
    carried, fixed = (fx.sensitivity(TEST_Y, TEST_S, threshold=cuts) for cuts in (CHOSEN, FIXED))
    draws = {"n_resamples": 100, "rng": 0}
    assert carried["1"].bootstrap(**draws).low == pytest.approx(carried.bootstrap(**draws)["1"].low)
    halves = [score.by(np.arange(600) % 2)[0].bootstrap(**draws) for score in (carried, fixed)]
    assert halves[0].standard_error > halves[1].standard_error
    reader = fx.sensitivity(TEST_Y, OTHER[600:] > 0.5)
    gaps = [fx.compare(score, reader, **draws) for score in (carried, fixed)]
    assert gaps[0].standard_error > gaps[1].standard_error
    assert fx.compare(carried, carried, **draws).standard_error == 0


def test_a_file_keeps_both(tmp_path):
    CHOSEN.save(path := tmp_path / "cuts.json")
    assert fx.Thresholds.load(path)._fits == CHOSEN._fits
    path.write_text(json.dumps(json.loads(path.read_text()) | {"fits": {"0": 3}}))
    with pytest.raises(fx.InputError, match="fits"):
        fx.Thresholds.load(path)
