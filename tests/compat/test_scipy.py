import numpy as np
import pytest
from scipy import stats

import fastcxr as fx
from fastcxr.compat.scipy import auroc_statistic

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((3, 80)) < 0.4).astype(int)
SCORES = np.round(RNG.normal(TRUTH), 1)


def by_pairs(truth, scores):
    return np.sign(scores[truth == 1, None] - scores[truth == 0]).mean() / 2 + 0.5


@pytest.mark.parametrize("method", ["percentile", "BCa"])
@pytest.mark.parametrize(
    ("data", "axis"), [((TRUTH[0], SCORES[0]), 0), ((TRUTH, SCORES), 1), ((TRUTH.T, SCORES.T), 0)]
)
def test_bootstrap_equals_scipys_loop_over_a_plain_statistic(data, axis, method):
    got, expected = (
        stats.bootstrap(
            data, statistic, paired=True, axis=axis, n_resamples=300, method="percentile", rng=0
        )
        for statistic in (auroc_statistic, by_pairs)
    )
    np.testing.assert_allclose(got.bootstrap_distribution, expected.bootstrap_distribution, 1e-12)
    options = {"paired": True, "axis": axis, "n_resamples": 300, "method": method, "rng": 0}
    low, high = stats.bootstrap(data, auroc_statistic, **options).confidence_interval
    value = auroc_statistic(*data, axis=axis)
    assert np.all((low < value) & (value < high))


def test_permutation_test():
    result = stats.permutation_test(
        (TRUTH[0], SCORES[0]), auroc_statistic, permutation_type="pairings", n_resamples=199, rng=0
    )
    assert result.statistic == pytest.approx(by_pairs(TRUTH[0], SCORES[0]))
    assert result.pvalue == 0.01


def test_one_class_is_nan_and_uncertain_rows_are_dropped():
    truth, scores = [[0, 1, -1, 1], [1, 1, 1, 1]], [0.2, 0.3, 0.6, 0.9]
    np.testing.assert_array_equal(auroc_statistic(truth, scores), [1, np.nan])
    assert auroc_statistic(truth[0], scores, uncertain="negative") == 0.75


@pytest.mark.parametrize(
    ("truth", "scores", "axis", "message"),
    [
        ([0, 1], [1, 2, 3], -1, "shape"),
        ([0, 1], [1, 2], 1, "axis"),
        ([0, 1], [1, np.nan], 0, "NaN"),
        ([0.2, 0.7], [0, 1], 0, "truth comes first"),
    ],
)
def test_bad_input(truth, scores, axis, message):
    with pytest.raises(fx.InputError, match=message):
        auroc_statistic(truth, scores, axis=axis)
