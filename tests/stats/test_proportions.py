"""Wilson, Clopper-Pearson and McNemar by name, and quantile bins, against their usual tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve

import fastcxr as fx
from tests.classification.studies import random_study
from tests.conftest import optional

Y, S, OTHER, PATIENT = random_study(120)
SAID, OTHERS_SAID = S > 0.5, OTHER > 0.5
DRAWS = {"n_resamples": 64, "rng": 0}
SCIPY = {"wilson": "wilson", "clopper_pearson": "exact"}


@pytest.mark.parametrize("method", SCIPY)
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("hits", [0, 1, 13, 20])
def test_limits_equal_scipy_s(method, alternative, hits):
    score = fx.from_values(np.arange(20) < hits, name="Hits", bounds=(0, 1))
    ours = score.bootstrap(method=method, alternative=alternative, confidence_level=0.9, **DRAWS)
    theirs = stats.binomtest(hits, 20, alternative=alternative).proportion_ci(0.9, SCIPY[method])
    assert_allclose([ours.low, ours.high], theirs, atol=1e-10)


@pytest.mark.parametrize(
    ("metric", "rows", "hit"),
    [
        (fx.sensitivity, Y == 1, SAID),
        (fx.specificity, Y == 0, ~SAID),
        (fx.ppv, SAID, Y == 1),
        (fx.accuracy, Y >= 0, SAID == Y),
    ],
)
def test_each_label_of_a_subgroup_counts_its_own_rows(metric, rows, hit):
    half = np.arange(120) < 80
    ours = metric(Y, SAID).by(half)[True].bootstrap(method="clopper_pearson", **DRAWS)
    for label, counted in enumerate((rows & half[:, None]).T):
        theirs = stats.binomtest(int(hit[counted, label].sum()), int(counted.sum())).proportion_ci()
        assert_allclose([ours[label].low, ours[label].high], theirs, atol=1e-10)
    assert ours.method != "clopper_pearson" and "method" in [note.kind for note in ours.notes]
    assert "Clopper-Pearson" in ours.methods()


def test_mcnemar_equals_statsmodels():
    mcnemar = optional("statsmodels.stats.contingency_tables").mcnemar
    gap = fx.compare(fx.accuracy(Y, SAID), fx.accuracy(Y, OTHERS_SAID), method="mcnemar", **DRAWS)
    for label in range(3):
        right = 2 * (SAID == Y)[:, label] + (OTHERS_SAID == Y)[:, label]
        theirs = mcnemar(np.bincount(right).reshape(2, 2), exact=True).pvalue
        assert gap[label].p_value == pytest.approx(theirs, rel=1e-10)
    assert "McNemar" in gap.methods()


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize(("gained", "lost"), [(1, 0), (7, 2), (0, 6), (3, 3)])
def test_mcnemar_is_the_sign_test(gained, lost, alternative):
    rows = np.arange(30)
    first, second = (fx.sensitivity(rows >= 0, said) for said in (rows >= lost, rows < 30 - gained))
    ours = fx.compare(first, second, method="mcnemar", alternative=alternative, **DRAWS)
    theirs = stats.binomtest(gained, gained + lost, alternative=alternative)
    assert ours.p_value == pytest.approx(theirs.pvalue, rel=1e-10)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fx.f1(Y, SAID).bootstrap(method="wilson"),
        lambda: fx.auroc(Y, S).bootstrap(method="wilson"),
        lambda: fx.sensitivity(Y, SAID).bootstrap(method="wilson", groups=PATIENT),
        lambda: fx.sensitivity(Y, SAID, sample_weight=1 + PATIENT).bootstrap(method="wilson"),
        lambda: fx.compare(fx.ppv(Y, SAID), fx.ppv(Y, OTHERS_SAID), method="mcnemar"),
    ],
)
def test_anything_else_is_refused(make):
    with pytest.raises(fx.InputError, match="independent rows"):
        make()


def test_quantile_bins_equal_scikit_learn_s():
    risk = 1 / (1 + np.exp(-S))
    curves = fx.reliability_curve(Y, risk, bins=6, strategy="quantile")
    errors = fx.calibration_error(Y, risk, bins=6, strategy="quantile")
    for label in range(3):
        y, x = calibration_curve(Y[:, label], risk[:, label], n_bins=6, strategy="quantile")
        assert_allclose([curves[label].x, curves[label].y], [x, y])
        counts = [row["n"] for row in curves[label].to_table().rows]
        assert errors[label].value == pytest.approx(np.average(np.abs(x - y), weights=counts))
    assert "6 bins of equal count" in errors.methods()


def test_a_reliability_plot_shows_each_bin_s_count():
    figure = optional("matplotlib.figure").Figure()
    curve = fx.reliability_curve([0, 0, 1, 1, 1], [0.2, 0.2, 0.2, 0.9, 0.9])
    assert [text.get_text() for text in fx.plot.reliability(curve, ax=figure).texts] == ["3", "2"]


def test_binomial_methods_say_why_they_refuse_cross_fitted_scores():
    rng = np.random.default_rng(0)
    truth = rng.random(200) < 0.4
    risk = truth + rng.normal(size=200)
    score = fx.sensitivity(truth, risk, threshold=fx.choose_thresholds(truth, risk, rng=0))
    with pytest.raises(fx.InputError, match="cross-fitted"):
        score.bootstrap(method="wilson", n_resamples=64)
    with pytest.raises(fx.InputError, match="cross-fitted"):
        fx.compare(score, fx.sensitivity(truth, risk > 0.5), method="mcnemar", n_resamples=64)
