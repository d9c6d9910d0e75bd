import numpy as np
import pytest

import fastcxr as fx
from tests.classification.studies import random_study
from tests.reference.classification import obuchowski_covariance

TRUTH = [0] * 5 + [1] * 5
A = [0.1, 0.2, 0.3, 0.5, 0.7, 0.4, 0.5, 0.8, 0.9, 0.95]
B = [0.3, 0.6, 0.2, 0.7, 0.4, 0.5, 0.35, 0.8, 0.45, 0.6]


def test_a_worked_example():
    a, b = fx.auroc(TRUTH, A), fx.auroc(TRUTH, B)
    variances = [fx.delong(score).standard_error ** 2 for score in (a, b)]
    assert variances == pytest.approx([0.0152, 0.0392])
    assert (fx.delong(a).low, fx.delong(a).high) == (pytest.approx(0.6183594114), 1)
    test = fx.delong(a, b)
    found = [test.value / test.standard_error, test.p_value, test.low, test.high]
    assert found == pytest.approx([1.0540925534, 0.2918405451, -0.1718770194, 0.5718770194])
    assert fx.delong(a, b, alternative="greater").p_value == pytest.approx(0.2918405451 / 2)


def test_a_model_against_itself():
    same = fx.delong(fx.auroc(TRUTH, A), fx.auroc(TRUTH, A))
    assert (same.value, same.p_value) == (0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_clustered_variance_equals_obuchowski(seed):
    y, a, b, patient = random_study(150, 1, seed)
    y, a, b = y[:, 0], a[:, 0].round(1), b[:, 0].round(1)
    aa, bb, ab = (obuchowski_covariance(y, *pair, patient) for pair in ((a, a), (b, b), (a, b)))
    first, second = fx.auroc(y, a), fx.auroc(y, b)
    assert fx.delong(first, groups=patient).standard_error ** 2 == pytest.approx(aa, rel=1e-10)
    paired = fx.delong(first, second, groups=patient)
    assert paired.standard_error**2 == pytest.approx(aa + bb - 2 * ab, rel=1e-10)


def test_the_average_includes_covariance_between_labels():
    y, a, b, patient = random_study(900)
    y[:, 1], a[:, 1] = y[:, 0], a[:, 0] + 0.2 * b[:, 1]
    y[::7, 2] = -1
    score = fx.auroc(y, a)
    drawn = score.bootstrap(groups=patient, n_resamples=5000, rng=0).standard_error
    assert fx.delong(score, groups=patient).standard_error == pytest.approx(drawn, rel=0.04)


def test_subgroups_are_independent_samples():
    y, a, _, _ = random_study()
    side = np.arange(len(y)) % 2 == 0
    parts = fx.auroc(y, a).by(side)
    alone = [
        fx.delong(fx.auroc(y[rows], a[rows])).per_label_standard_error for rows in (side, ~side)
    ]
    gap = fx.delong(parts[True], parts[False])
    assert gap.per_label_standard_error == pytest.approx(np.hypot(*alone))


def test_degenerate_data_are_warned_of():
    with pytest.warns(fx.FastcxrWarning, match="degenerate"):
        assert fx.delong(fx.auroc(TRUTH, range(10))).low == 1
    with pytest.warns(fx.FastcxrWarning, match="variance is undefined"):
        assert np.isnan(fx.delong(fx.auroc([0] * 9 + [1], B)).low)


def test_what_delong_cannot_do_is_refused():
    y, a, _, _ = random_study()
    for score, message in (
        (fx.auroc(y, a, sample_weight=np.ones(len(y))), "sample_weight"),
        (fx.auroc(y, a, average="micro"), "macro"),
        (fx.average_precision(y, a), "AUROC only"),
    ):
        with pytest.raises(fx.InputError, match=message):
            fx.delong(score)
    with pytest.raises(fx.InputError, match="needs replicates"):
        fx.delong(fx.auroc(y, a)).with_options(method="bca")
