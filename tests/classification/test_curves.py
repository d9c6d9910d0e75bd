import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

import fastcxr as fx
from tests.classification.studies import SMALL_Y, random_study, studies
from tests.classification.test_ranking import close, coarse_scores
from tests.reference.classification import calibration_error

probabilities = studies(("f8",), st.sampled_from([0, 0.25, 0.5, 1]) | st.floats(0, 1))


@coarse_scores
@given(study=probabilities)
def test_curves_equal_scikit_learn(study):
    y, s, w = study
    roc = fx.roc_curve(y, s, sample_weight=w, n_points=12)["0"]
    fpr, tpr, cuts = metrics.roc_curve(y[:, 0], s[:, 0], sample_weight=w, drop_intermediate=False)
    close([roc.x, roc.y], [fpr, tpr])
    close(roc.thresholds[1:], cuts[1:])
    just_right = np.interp(roc.grid[0] + 1e-13, fpr, tpr)
    assert roc.on_grid[0] == pytest.approx(just_right, abs=1e-8)

    curve = fx.precision_recall_curve(y, s, sample_weight=w, n_points=12)["0"]
    precision, recall, cuts = metrics.precision_recall_curve(y[:, 0], s[:, 0], sample_weight=w)
    close([curve.x, curve.y, curve.thresholds], [recall[-2::-1], precision[-2::-1], cuts[::-1]])
    reached = [np.argmax((curve.x >= at - 1e-13) & (curve.x > 0)) for at in curve.grid[0]]
    close(curve.on_grid[0], curve.y[reached])


def test_a_band_is_the_interval_of_that_point():
    y, s, _, patient = random_study()
    options = {"groups": patient, "n_resamples": 200, "rng": 3}
    band = fx.roc_curve(y, s).bootstrap(**options)
    point = fx.sensitivity_at_specificity(y, s, specificity=0.8).bootstrap(
        **options, method="percentile"
    )
    close(band.low[:, 20], point.per_label_low)
    close(band["1"].high[0, 20], point["1"].high)
    assert len(band.to_table().rows) == 3 * 101


def test_an_undefined_curve_is_empty():
    y, s, _, _ = random_study()
    with pytest.warns(fx.FastcxrWarning, match="undefined for '2'"):
        curve = fx.roc_curve(y * [1, 1, 0], s).bootstrap(n_resamples=64, rng=0)
    assert not len(curve["2"].x)
    assert np.isnan(curve.low[2]).all()
    assert not np.isnan(curve.low[:2]).any()
    with pytest.raises(fx.InputError, match="Pick one"):
        _ = curve.x


@given(study=probabilities)
def test_calibration_equals_its_definitions(study):
    y, p, w = study
    expected = metrics.brier_score_loss(y[:, 0], p[:, 0], sample_weight=w)
    close(fx.brier(y, p, sample_weight=w).per_label[0], expected)
    edges = [0, 0.25, 0.5, 0.75, 1]
    close(
        fx.calibration_error(y, p, bins=4).per_label[0], calibration_error(y[:, 0], p[:, 0], edges)
    )
    pooled = fx.calibration_error(y, p, bins=[0, 0.1, 1], average="micro")
    close(pooled.value, calibration_error(y.ravel(), p.ravel(), [0, 0.1, 1]))
    curve = fx.reliability_curve(y, p, bins=4)["0"]
    close([curve.y, curve.x], calibration_curve(y[:, 0], p[:, 0], n_bins=4))


def test_the_reliability_band_holds_its_curve():
    rng = np.random.default_rng(0)
    p = rng.random(2000)
    band = fx.reliability_curve(rng.random(2000) < p, p, bins=5).bootstrap(n_resamples=500, rng=0)
    binomial = 2 * 1.96 * np.sqrt(band.y * (1 - band.y) / 400)
    assert band.high[0] - band.low[0] == pytest.approx(binomial, rel=0.2)


def test_logits_are_not_taken_for_probabilities():
    with pytest.raises(fx.InputError, match=r"-2\.0 in row 1.*sigmoid"):
        fx.brier(SMALL_Y, [0.5, -2, 0.1, 3])


def test_a_curve_stays_immutable_through_a_pickle():
    curve = pickle.loads(pickle.dumps(fx.roc_curve([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])))
    with pytest.raises(ValueError, match="read-only"):
        curve.x[0] = 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_roc_curve_equals_scikit_learn(dtype):
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.4
    s = (rng.standard_normal(6000) + y).round(3).astype(dtype)
    x, heights, thresholds = metrics.roc_curve(y, s, drop_intermediate=False)
    curve = fx.roc_curve(y, s)
    assert (curve.x.tolist(), curve.y.tolist()) == (x.tolist(), heights.tolist())
    assert curve.thresholds[1:].tolist() == thresholds[1:].tolist()
