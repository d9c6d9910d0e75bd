from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

import fastcxr as fx
from tests.classification.studies import SMALL_S, SMALL_Y, S, Y, random_study, ranks, studies
from tests.reference.classification import operating_points, pair_wins

coarse_scores = pytest.mark.filterwarnings("ignore:The scores for", "ignore:The AUROC is far")
averages = st.sampled_from(["macro", "weighted", "micro"])


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=0, atol=1e-12)


@coarse_scores
@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (fx.auroc, metrics.roc_auc_score, {}),
        (fx.average_precision, metrics.average_precision_score, {}),
        (fx.partial_auroc, metrics.roc_auc_score, {"max_fpr": 0.3}),
    ],
)
@given(study=studies(), average=averages)
def test_equals_scikit_learn(ours, theirs, options, study, average):
    y, s, w = study
    score = ours(y, s, average=average, sample_weight=w, **options)
    s = ranks(s)
    close(score.value, theirs(y, s, average=average, sample_weight=w, **options))
    close(score.per_label, theirs(y, s, average=None, sample_weight=w, **options))
    close(score.reweight(np.ones(len(y))).value, score.value)


@pytest.mark.parametrize(
    "shape",
    [
        lambda z: z,
        lambda z: 1 / (1 + np.exp(-8 * z)),
        lambda z: np.exp(20 * z),
        lambda z: z.round(1),
        lambda z: 1 + 1e-14 * z,
        lambda z: np.where(z > 2, np.inf, np.where(z < -1, -np.inf, z)),
        lambda z: np.sort(z, axis=0),
        lambda z: np.sort(z, axis=0)[::-1],
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@coarse_scores
def test_any_distribution_of_scores(shape, dtype):
    y, z, _, _ = random_study(3000, 2)
    with np.errstate(over="ignore"):
        s = shape(z).astype(dtype)
    counts = np.random.default_rng(0).poisson(1, 3000)
    score = fx.auroc(y, s)
    close(score.value, metrics.roc_auc_score(y, ranks(s)))
    close(score.reweight(counts).value, metrics.roc_auc_score(y, ranks(s), sample_weight=counts))


@pytest.mark.parametrize("count", [15, 16, 255, 256, 1e150, 1e-150])
@pytest.mark.parametrize("prevalence", [0.02, 0.98])
def test_narrow_counters_do_not_overflow(count, prevalence):
    rng = np.random.default_rng(1)
    y, s = rng.random(20_000) < prevalence, rng.integers(2, 5, 20_000)
    close(fx.auroc(y, s).reweight(np.full(20_000, count)).value, metrics.roc_auc_score(y, s))


@pytest.mark.parametrize("n_labels", [1, 14, 73, 1537])
def test_any_number_of_labels(n_labels):
    y, s, _, _ = random_study(60, n_labels)
    expected = [
        pair_wins(column[t == 1], column[t == 0]).mean() for t, column in zip(y.T, s.T, strict=True)
    ]
    close(fx.auroc(y, s).per_label, expected)


@coarse_scores
@given(study=studies(("f8",), st.integers(0, 8)), target=st.sampled_from([0, 0.5, 0.8, 0.9, 1]))
def test_points_on_the_roc_curve(study, target):
    y, s, w = study[0][:, 0], study[1][:, 0], study[2]
    points = [(tp / (tp + fn), tn / (tn + fp)) for _, tp, fp, fn, tn in operating_points(y, s, w)]
    close(
        fx.sensitivity_at_specificity(y, s, specificity=target, sample_weight=w).value,
        max(sens for sens, spec in points if spec >= target - 1e-13),
    )
    close(
        fx.specificity_at_sensitivity(y, s, sensitivity=target, sample_weight=w).value,
        max(spec for sens, spec in points if sens >= target - 1e-13),
    )


def test_the_bare_partial_area():
    assert fx.partial_auroc(SMALL_Y, SMALL_S, max_fpr=0.5, standardized=False).value == 0.25


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_one_class_against_the_rest(average):
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 3, 80), rng.dirichlet(np.ones(3), 80)
    expected = metrics.roc_auc_score(y, p, multi_class="ovr", average=average)
    names = np.array(["Mass", "Edema", "Nodule"])
    for truth, labels in ((y, None), (y + 1, None), (names[y], names), (y, names)):
        close(fx.auroc(truth, p, multi_class="ovr", average=average, labels=labels).value, expected)
    with pytest.raises(fx.InputError, match="Hernia in row 0"):
        fx.auroc(["Hernia", *names[y[1:]]], p, multi_class="ovr", labels=names)


def test_an_undefined_label_is_nan_and_left_out_of_the_average():
    no_positives = Y * [1, 1, 0]
    with pytest.warns(fx.FastcxrWarning, match="'2': only one class.*2 of 3"):
        score = fx.auroc(no_positives, S)
    close(score.per_label, [0.75, 2 / 3, np.nan])
    close(score.value, (0.75 + 2 / 3) / 2)
    assert "2 of 3" in repr(score)


def test_a_column_of_only_uncertain_labels_is_nan():
    with pytest.warns(fx.FastcxrWarning, match="no rows are left"):
        score = fx.auroc(np.c_[SMALL_Y, [-1] * 4], S[:, :2])
    close(score.per_label, [0.75, np.nan])


def test_the_direction_is_never_flipped():
    assert fx.auroc([0, 0, 1, 1], [0.9, 0.8, 0.2, 0.1]).value == 0


def test_scores_that_cannot_rank_are_warned_of():
    with pytest.warns(fx.FastcxrWarning, match="constant"):
        assert fx.average_precision([1, 0, 0, 0], [0.5] * 4).value == 0.25
    with pytest.warns(fx.FastcxrWarning, match="all 0 or 1") as caught:
        assert fx.auroc(SMALL_Y, [False, True, True, True]).value == 0.75
    assert caught[0].filename == __file__


def test_rare_labels_stay_out_of_every_replicate():
    y, s, _, _ = random_study()
    y[5:, 2] = 0
    score = fx.auroc(y, s, min_positives=10, average="micro")
    common = fx.auroc(y[:, :2], s[:, :2], average="micro")
    assert score.value == common.value
    assert "fewer than 10 positives: 2" in repr(score)
    interval = score.bootstrap(n_resamples=100, rng=0)
    close(interval.replicates, common.bootstrap(n_resamples=100, rng=0).replicates)
    assert np.isnan(interval["2"].low)


@pytest.mark.parametrize("protocol", [None, "chex"])
def test_regions(protocol):
    rng = np.random.default_rng(0)
    y, s = rng.integers(0, 2, (50, 3, 3)), rng.random((50, 3, 3))
    present = rng.random((50, 3)) < 0.8
    y[:, 0, 0], y[:, :, 2] = 1, 0  # an all-positive cell, and a finding with no positives
    s[~present] = np.nan
    area, weight = np.zeros((3, 3)), np.zeros((3, 3))
    for region, finding in np.ndindex(3, 3):
        truth, in_region = (a[present[:, region], region, finding] for a in (y, s))
        if truth.min() < truth.max():
            area[region, finding] = metrics.roc_auc_score(truth, in_region)
        if protocol or truth.min() < truth.max():
            weight[region, finding] = truth.sum()
    by_finding = (area * weight).sum(axis=0) / np.maximum(weight.sum(axis=0), 1)
    expected = {
        "weighted": (area * weight).sum() / weight.sum(),
        "macro": by_finding.mean() if protocol else by_finding[:2].mean(),
    }
    for average, value in expected.items():
        with nullcontext() if protocol else pytest.warns(match="no region has both classes"):
            score = fx.region_auroc(y, s, present=present, average=average, protocol=protocol)
        close(score.value, value)
