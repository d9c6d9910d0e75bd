"""Calibration slope and intercept, net benefit and kappa, against slow ways and against R."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import brentq, root
from scipy.special import expit, logit
from sklearn.metrics import cohen_kappa_score

import fastcxr as fx

rng = np.random.default_rng(0)
N = 1200
LOG_ODDS = rng.normal(-1, 2, (N, 3))
LOG_ODDS[:4] = [[-200], [-40], [15], [30]]
TRUTH = rng.random((N, 3)) < expit(LOG_ODDS * [0.2, 1, 3] - 0.5)
RISK = expit(LOG_ODDS)
WEIGHTS = rng.random(N) + 0.1


def solved(truth, risk, weight):
    """The slope, and the intercept at slope 1, as the roots of the likelihood's equations."""
    x = logit(risk)

    def pull(a, b):
        residual = weight * (truth - expit(a + b * x))
        return residual.sum(), residual @ x

    slope = root(lambda line: pull(*line), [0, 0.1], method="lm", tol=1e-14).x[1]
    return slope, brentq(lambda a: pull(a, 1)[0], -20, 20, xtol=1e-13)


@pytest.mark.parametrize("weight", [None, WEIGHTS])
def test_slope_and_intercept_solve_the_likelihood_under_any_counts(weight):
    counts = rng.poisson(1, (4, N)).astype(float)
    counts[0] = 1
    counts[3] *= np.where(TRUTH[:, 1] == (RISK[:, 1] > 0.5), 30, 1)  # a far steeper slope
    expected = np.array(
        [
            [
                solved(y, p, drawn * (1 if weight is None else weight))
                for y, p in zip(TRUTH.T, RISK.T, strict=True)
            ]
            for drawn in counts
        ]
    )
    assert expected[3, 1, 0] > 2 * expected[0, 1, 0]
    for at, metric in enumerate([fx.calibration_slope, fx.calibration_intercept]):
        score = metric(TRUTH, RISK, sample_weight=weight)
        assert_allclose(score.per_label, expected[0, :, at], atol=1e-9, rtol=0)
        assert_allclose(score.reweight(counts).per_label, expected[..., at], atol=1e-9, rtol=0)


def polished(truth, x, counts, slope, intercept):
    """Newton's method on the rows in long doubles. The slope is free unless it is None."""
    x, line = x.astype(np.longdouble), np.array([intercept, slope or 1], np.longdouble)
    for _ in range(3):
        risk = 1 / (1 + np.exp(-line[0] - line[1] * x))
        residual, variance = counts * (truth - risk), counts * risk * (1 - risk)
        centre = (variance * x).sum() / variance.sum()
        lever = x - centre
        turn = (residual * lever).sum() / (variance * lever**2).sum() if slope else 0
        line += [residual.sum() / variance.sum() - turn * centre, turn]
    return float(line[1] if slope else line[0])


@pytest.mark.parametrize("n", [150, 2001])
@pytest.mark.parametrize("kind", ["plain", "rare", "steep", "two values"])
def test_resampled_slopes_and_intercepts_are_exact_to_rounding(n, kind):
    rng = np.random.default_rng(n)
    x = rng.normal(-3.5 if kind == "rare" else -1, 1.5, n)
    truth = rng.random(n) < expit(x * (4 if kind == "steep" else 1))
    risk = np.where(x > -1, 0.6, 0.1) if kind == "two values" else expit(x)
    x, counts = np.log(risk / (1 - risk)), rng.poisson(1, (70, n))
    counts[:4] *= np.where(truth, [[2], [4], [9], [30]], 1)  # far from the estimate
    slopes = fx.calibration_slope(truth, risk).reweight(counts).value
    intercepts = fx.calibration_intercept(truth, risk).reweight(counts).value
    assert np.isnan(slopes).sum() < 4
    for drawn, slope, intercept in zip(counts, slopes, intercepts, strict=True):
        assert abs(intercept - polished(truth, x, drawn, None, intercept)) < 1e-12
        if not np.isnan(slope):
            start = brentq(lambda a, b, m: m @ (truth - expit(a + b * x)), -99, 99, (slope, drawn))
            assert abs(slope / polished(truth, x, drawn, slope, start) - 1) < 1e-12


@pytest.mark.parametrize("metric", [fx.calibration_slope, fx.calibration_intercept])
def test_a_resample_with_one_class_has_no_line(metric):
    truth = TRUTH[:, 1]
    values = metric(truth, RISK[:, 1]).reweight(np.array([truth, ~truth, truth | ~truth]) * 1).value
    assert np.isnan(values).tolist() == [True, True, False]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_probability_on_an_edge_is_in_the_bin_below(dtype):
    edges = np.array([0, 1e-5, 2e-5, 1 / 1024, 0.1, 0.25, 0.7, 0.9999, 1]).astype(dtype)
    risk = np.concatenate([edges, np.nextafter(edges[:-1], dtype(1))])
    curve = fx.reliability_curve([0] * 9 + [1] * 8, risk, bins=edges.astype(float))
    assert_allclose(curve.y, [1 / 3] + [1 / 2] * 7)


@pytest.mark.parametrize(
    ("truth", "risk"),
    [
        ([0, 0, 1, 1], [0.1, 0.2, 0.6, 0.9]),
        ([0, 0, 1, 1], [0.1, 0.5, 0.5, 0.9]),
        ([0, 1, 0, 1], [0.3] * 4),
        ([0, 0, 0, 0], [0.1, 0.2, 0.6, 0.9]),
        ([0, 1, 0, 1], [0.1, 0.0, 0.6, 0.9]),
    ],
    ids=["apart", "touching", "constant", "one class", "certain and wrong"],
)
def test_a_slope_that_does_not_exist_is_undefined(truth, risk):
    with pytest.warns(fx.FastcxrWarning):
        score = fx.calibration_slope(truth * 100, risk * 100)
    assert np.isnan(score.value) and score.notes[0].kind == "undefined"


def test_an_intercept_that_rounding_would_decide_is_undefined():
    with pytest.warns(fx.FastcxrWarning):
        assert np.isnan(fx.calibration_intercept([0, 1], [1e-60, 1 - 1e-15]).value)


def test_a_steep_slope_does_not_depend_on_where_the_log_odds_lie():
    x = np.linspace(-0.2, 0.2, 500)
    truth = np.random.default_rng(0).random(500) < expit(100 * x)
    slopes = [fx.calibration_slope(truth, expit(x + shift)).value for shift in (0, -30, -300)]
    assert_allclose(slopes, slopes[0], rtol=1e-8)


def test_a_resample_that_separates_the_classes_has_no_slope():
    risk = np.linspace(0.01, 0.99, 400)
    truth, counts = risk > 0.5, np.ones((2, 400))
    truth[100], counts[1, 100] = True, 0
    assert np.isnan(fx.calibration_slope(truth, risk).reweight(counts).value).tolist() == [0, 1]


def test_certain_predictions_that_are_right_change_nothing():
    truth, risk = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
    nearly = fx.calibration_slope([*truth, 0], [*risk, 1e-200]).value
    assert fx.calibration_slope([*truth, 0, 1], [*risk, 0, 1]).value == pytest.approx(nearly)


def test_net_benefit_is_its_definition():
    risk, thresholds = RISK.round(1), [0.3, 0, 0.1]
    score = fx.net_benefit(TRUTH, risk.astype("f"), thresholds=thresholds, sample_weight=WEIGHTS)
    expected = [
        np.average((risk >= t) * (TRUTH - ~TRUTH * t / (1 - t)), axis=0, weights=WEIGHTS)
        for t in thresholds
    ]
    assert_allclose([score.at(t).per_label for t in thresholds], expected, atol=1e-14)
    assert score.value == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("thresholds", [[], [5, 10], 1, [np.nan], -0.1])
def test_bad_risk_thresholds(thresholds):
    with pytest.raises(fx.InputError, match="thresholds="):
        fx.net_benefit(TRUTH, RISK, thresholds=thresholds)


def test_the_decision_curve_shows_treating_all_by_the_weights():
    score = fx.net_benefit(TRUTH, RISK, thresholds=[0.1, 0.2], sample_weight=WEIGHTS)
    model, everyone, nobody = fx.plot.decision_curve(score, labels="1", ax=Figure()).lines
    assert model.get_ydata().tolist() == [score.at(t)["1"].value for t in (0.1, 0.2)]
    gains = np.where(TRUTH[:, 1], 1, -0.25)
    assert everyone.get_ydata()[-1] == pytest.approx(np.average(gains, weights=WEIGHTS))
    assert not nobody.get_ydata().any()
    with pytest.raises(fx.InputError, match="another prevalence"):
        fx.plot.decision_curve({"a": score, "b": fx.net_benefit(TRUTH, RISK)}, ax=Figure())


READERS = [TRUTH ^ (rng.random(TRUTH.shape) < slips) for slips in (0.05, 0.1, 0.2, 0.3)]


def test_cohens_kappa_equals_scikit_learns():
    pairs = zip(READERS[0].T, READERS[1].T, strict=True)
    expected = [cohen_kappa_score(*pair, sample_weight=WEIGHTS) for pair in pairs]
    assert_allclose(fx.kappa(*READERS[:2], sample_weight=WEIGHTS).per_label, expected)


def test_fleiss_kappa_is_its_definition_with_columns_matched_by_name():
    agree = np.mean([a == b for a in READERS for b in READERS if a is not b], axis=(0, 1))
    share = np.mean(READERS, axis=(0, 1))
    chance = share**2 + (1 - share) ** 2
    frames = [pd.DataFrame(reads, columns=list("abc")) for reads in READERS]
    score = fx.kappa(*frames[:3], frames[3][list("cab")])
    assert_allclose(score.per_label, (agree - chance) / (1 - chance))
    with pytest.raises(fx.InputError, match="Reader 3"):
        fx.kappa(*READERS[:2], RISK)


def test_kappas_of_different_readers_can_be_compared():
    closer, further = fx.kappa(*READERS[:2]), fx.kappa(*READERS[2:])
    assert fx.compare(closer, further, n_resamples=200, rng=0).low > 0


def test_nih_equals_r(data):
    entries = pd.read_csv(data / "nih/Data_Entry_2017_v2020.csv.gz", index_col=0)
    risk = pd.read_csv(data / "nih/model_a_preds.csv", index_col=0)
    risk.columns = risk.columns.str.removeprefix("prob_")
    truth = entries.loc[risk.index, "Finding Labels"].str.get_dummies("|")
    fits = pd.read_csv(data / "oracles/clinical/nih_a_calibration.csv")
    for metric, column in ((fx.calibration_slope, "slope"), (fx.calibration_intercept, "citl")):
        assert_allclose(metric(truth, risk, labels=fits.label).per_label, fits[column], atol=1e-7)
    curves = pd.read_csv(data / "oracles/clinical/nih_a_decision_curves.csv").query(
        "variable == 's'"
    )
    score = fx.net_benefit(truth, risk, labels=curves.finding.unique(), thresholds=curves.threshold)
    ours = [score.at(row.threshold)[row.finding].value for row in curves.itertuples()]
    assert_allclose(ours, curves.net_benefit, atol=1e-12)


def test_chexpert_kappas_equal_r(data):
    expected = pd.read_csv(data / "oracles/clinical/chexpert_kappa.csv")
    reads = [
        pd.read_csv(next(data.glob(f"chexpert*/readers/bc{n}*")), index_col=0) for n in (4, 6, 8)
    ]
    assert_allclose(fx.kappa(*reads[:2], labels=expected.label).per_label, expected.cohen_bc4_bc6)
    assert_allclose(fx.kappa(*reads, labels=expected.label).per_label, expected.fleiss)
