"""The default method, on the cases that a plain bootstrap gets wrong."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastcxr as fx
from fastcxr._runtime.errors import notes_of
from tests.classification.studies import random_study

Y, S, OTHER, PATIENT = random_study(1500)
RARE = pytest.mark.filterwarnings("ignore:Of .* resamples")
EXACT = {"n_resamples": 64, "rng": 0}  # a proportion's limits use no replicate


def finds(hits, n):
    return fx.sensitivity(np.ones(n), np.arange(n) < hits)


def kinds_warned(make):
    with pytest.warns(fx.FastcxrWarning) as caught:
        result = make()
    return result, {note.kind for warning in caught for note in notes_of(warning.message)}


def test_with_many_patients_it_is_expanded_bca():
    ci = fx.auroc(Y, S).bootstrap(groups=PATIENT, rng=0)
    named = ci.with_options(method="expanded_bca")
    assert {ci.method, *ci.per_label_method} == {"expanded_bca"}
    assert_allclose([ci.low, *ci.per_label_high], [named.low, *named.per_label_high], rtol=1e-12)
    assert_array_equal(ci.replicates, named.replicates)
    assert not ci.notes


@pytest.mark.parametrize("n", [1, 5, 20, 300])
def test_all_hits_have_jeffreys_limit(n):
    ci = finds(n, n).bootstrap(rng=0)
    assert (ci.low, ci.high) == pytest.approx((stats.beta.ppf(0.025, n, 0.5), 1))
    assert ci.method == "binomial" and [note.kind for note in ci.notes] == ["small_sample"]
    assert "beta limits" in ci.methods()
    assert finds(0, n).bootstrap(rng=0).high == pytest.approx(1 - ci.low)


@pytest.mark.parametrize(("n", "rate"), [(8, 0.9), (20, 0.9), (35, 0.5), (80, 0.02)])
def test_a_proportion_s_exact_coverage(n, rate):
    chance = stats.binom.pmf(np.arange(n + 1), n, rate)
    likely = np.flatnonzero(chance > 1e-4)
    each = [finds(hits, n).bootstrap(**EXACT) for hits in likely]
    assert chance[likely] @ [interval.low <= rate <= interval.high for interval in each] > 0.93


def test_a_patient_s_images_count_once():
    alone, repeated = finds(10, 10).bootstrap(rng=0), finds(50, 50)
    assert repeated.bootstrap(groups=np.arange(50) // 5, rng=0).low == pytest.approx(alone.low)


def test_own_metrics_and_formulas_get_the_same_limits():
    ours, hits = finds(20, 20).bootstrap(rng=0), np.ones(20)
    of_values = fx.from_values(hits, name="Hits", bounds=(0, 1))
    assert of_values.bootstrap(rng=0).low == pytest.approx(ours.low)
    assert (100 * of_values).bootstrap(rng=0).low == pytest.approx(100 * ours.low)
    assert (1 - of_values).bootstrap(rng=0).high == pytest.approx(1 - ours.low)
    assert ((of_values + of_values) / 2).bootstrap(rng=0).low == pytest.approx(ours.low)
    ratio = fx.from_sums(
        np.c_[hits, hits], lambda s: s[..., 0] / s[..., 1], name="R", bounds=(0, 1)
    )
    assert ratio.bootstrap(rng=0).low == pytest.approx(ours.low)


def test_a_small_sample_with_no_bounds_has_student_s_interval():
    values = np.array([-2.0, -1, -0.5, 0, 0.5, 1, 2])
    ci = fx.from_values(values, name="Error").bootstrap(rng=0, n_resamples=20_000)
    assert_allclose(
        [ci.low, ci.high], stats.ttest_1samp(values, 0).confidence_interval(), rtol=0.02
    )


@RARE
def test_a_mean_keeps_a_label_that_a_resample_lacks():
    truth, scores = Y.copy(), 3 * Y + S
    truth[:, 2], scores[:2, 2] = np.arange(len(Y)) < 2, np.quantile(scores[:, 2], [0.25, 0.33])
    ci = fx.auroc(truth, scores).bootstrap(rng=0)
    assert ci.with_options(method="percentile").high > 0.95  # the mean of the other two
    assert ci.high < (ci.per_label_high.sum()) / 3 < 0.95
    assert ci.standard_error < 0.02


def test_strata_of_two_keep_their_variance():
    values = np.random.default_rng(0).normal(size=(100, 2))
    ci = fx.from_values(values.ravel(), name="V").bootstrap(strata=np.arange(200) // 2, rng=0)
    unbiased = np.sqrt(values.var(axis=1, ddof=1).mean() / 200)
    assert ci.standard_error == pytest.approx(unbiased, rel=0.05)
    assert ci.high - ci.low == pytest.approx(2 * 1.96 * unbiased, rel=0.08)
    plain = ci.with_options(method="normal").standard_error
    assert plain == pytest.approx(unbiased / np.sqrt(2), rel=0.05)


def test_a_calibrated_model_s_interval_reaches_zero():
    rng = np.random.default_rng(0)
    chance = rng.beta(1, 4, (1000, 14))
    truth = rng.random(chance.shape) < chance
    ci = fx.calibration_error(truth, chance).bootstrap(n_resamples=500, rng=0)
    assert ci.low == 0 and np.count_nonzero(ci.per_label_low) <= 1
    assert ci.method == "bias_corrected" and "bias" in ci.methods()
    assert fx.calibration_error(truth, chance**0.5).bootstrap(n_resamples=500, rng=0).low > 0.15


def test_nine_of_ten_is_not_shown_non_inferior_to_eight():
    gap = fx.compare(finds(9, 10), finds(8, 10), margin=0.05, rng=0)
    assert not gap.non_inferior and gap.non_inferiority_p_value > 0.1
    assert gap.with_options(method="percentile").non_inferiority_p_value < 0.001


@pytest.mark.parametrize("n", [1, 2, 3, 8, 10, 12, 25, 40, 300])
def test_a_proportion_is_inside_the_exact_limits_whatever_the_seed(n):
    for hits in np.unique(np.linspace(0, n, 13).round().astype(int)):
        ours, again = (finds(hits, n).bootstrap(n_resamples=64, rng=seed) for seed in (0, 1))
        exact = stats.binomtest(hits, n).proportion_ci()
        assert (ours.low, ours.high) == (again.low, again.high)
        assert exact.low - 1e-9 <= ours.low <= hits / n <= ours.high <= exact.high + 1e-9
        mid_p = stats.binom.sf(hits, n, ours.low) + stats.binom.pmf(hits, n, ours.low) / 2
        assert hits == 0 or mid_p == pytest.approx(0.025, abs=0.016)


@pytest.mark.parametrize("metric", [fx.auroc, fx.average_precision, lambda y, s: fx.f1(y, s > 1)])
@pytest.mark.parametrize("positives", [3, 10])
def test_limits_on_few_patients_hardly_move_with_the_seed(metric, positives):
    truth = np.arange(200) < positives
    score = metric(truth, np.random.default_rng(positives).normal(2.0 * truth))
    each = [score.bootstrap(rng=seed) for seed in range(6)]
    assert np.ptp([[ci.low, ci.high] for ci in each], axis=0).max() < 0.03


@pytest.mark.parametrize("n", [12, 30, 140])
def test_paired_values_near_a_bound_get_the_paired_t_test(n):
    rng = np.random.default_rng(n)
    old = 0.98 + rng.normal(0, 0.004, n)
    new = old + rng.normal(0.002, 0.003, n)
    sides = (fx.from_values(values, name="Dice", bounds=(0, 1)) for values in (new, old))
    gap, theirs = fx.compare(*sides, rng=0, n_resamples=20_000), stats.ttest_rel(new, old)
    assert_allclose([gap.low, gap.high], theirs.confidence_interval(), atol=0.03 * gap.high)
    assert np.log(gap.p_value) == pytest.approx(np.log(theirs.pvalue), rel=0.1)


def test_one_score_near_a_bound_allows_for_a_failure_that_it_has_not_seen():
    dice = fx.from_values(np.linspace(0.97, 0.99, 30), name="Dice", bounds=(0, 1))
    assert dice.bootstrap(rng=0).low < 0.98 * 0.97  # as if 3% of images failed


def test_a_mean_over_labels_of_one_row_has_width_or_no_limits():
    values = np.ma.array(np.diag(np.linspace(0.3, 0.7, 12)), mask=~np.eye(12, dtype=bool))
    ci = fx.from_values(values, name="IoU", bounds=(0, 1)).bootstrap(rng=0)
    assert 0.3 < ci.low < 0.4 and 0.6 < ci.high < 0.7
    ci, kinds = kinds_warned(lambda: fx.from_values(values, name="CNR").bootstrap(rng=0))
    assert np.isnan([ci.low, ci.high, *ci.per_label_low]).all() and kinds == {"no_variation"}


def test_a_weak_test_of_the_mean_points_to_the_frequent_labels():
    truth = np.c_[Y[:, :2], np.arange(len(Y)) < 6]
    sides = [fx.auroc(truth, scores + 2 * (truth - Y)) for scores in (S, OTHER)]
    assert "rare_labels" in [note.kind for note in fx.compare(*sides, rng=0).notes]
    assert not fx.compare(*(side.frequent_labels() for side in sides), rng=0).notes[1:]


def test_a_brier_score_with_no_positive_allows_for_one():
    ci = fx.brier(np.zeros(200), np.linspace(0, 0.02, 200)).bootstrap(rng=0)
    assert ci.high > 1 / 200 > 10 * ci.with_options(method="percentile").high


def test_precision_has_no_upper_limit_where_two_positives_could_lift_it():
    truth = np.arange(300) < 10
    curve = fx.precision_recall_curve(truth, S[:300, 0], n_points=11).bootstrap(rng=0)
    assert (curve.high[0, :2] == 1).all() and (curve.high[0, 3:] < 0.6).all()
    assert curve.low[0, 0] == 0


def test_a_subgroup_that_a_few_patients_dominate_allows_for_another_like_them():
    row = np.arange(len(Y))
    patient = np.where(row < 100, row // 25, row)  # four patients with 25 rows each
    whole = fx.specificity(Y[:, 0], S[:, 0] > 0.5)
    assert not whole.bootstrap(groups=patient, rng=0).notes
    small = whole.by(row < 300)[True]  # 300 rows that weigh as 33 patients' would
    ci = small.bootstrap(groups=patient, rng=0)
    assert ci.method == "small_sample" and ci.low < ci.with_options(method="expanded_bca").low
    labels = fx.specificity(Y, S > 0.5).by(row < 300)[True]
    joint, kinds = kinds_warned(lambda: labels.bootstrap(groups=patient, rng=0, simultaneous=True))
    assert np.isnan(joint.per_label_low).all() and kinds == {"no_simultaneous_limits"}


def test_two_perfect_scores_may_still_differ():
    parts = finds(20, 20).by(np.arange(20) < 10)
    for sides in ((parts[True], parts[False]), (finds(10, 10), finds(10, 10))):
        gap = fx.compare(*sides, margin=0.1, rng=0)
        assert gap.low == pytest.approx(-3 / 11, abs=0.01)  # the rule of three
        assert gap.p_value == 1 and not gap.non_inferior


@RARE
def test_one_positive_supports_no_test():
    truth = np.c_[Y[:, 0], np.arange(len(Y)) == 0]
    sides = fx.auroc(truth, S[:, :2]), fx.auroc(truth, OTHER[:, :2])
    gap, kinds = kinds_warned(lambda: fx.compare(*sides, rng=0, adjust="holm", margin=0.5))
    assert "no_test" in kinds
    assert np.isnan(gap["1"].p_value) and not gap["1"].non_inferior
    assert gap["0"].p_value == gap.per_label_unadjusted_p_value[0]  # the only test in its family


@pytest.mark.parametrize("size", [60, 1500])
@pytest.mark.parametrize("metric", [fx.auroc, lambda y, s: fx.f1(y, s > 0.5)])
def test_a_limit_is_at_the_null_when_the_level_is_the_p_value(metric, size):
    gap = fx.compare(metric(Y[:size], S[:size]), metric(Y[:size], OTHER[:size]), rng=0)
    for interval in [gap, *(gap[label] for label in gap)]:
        at_p = interval.with_options(confidence_level=1 - interval.p_value)
        assert min(abs(at_p.low), abs(at_p.high)) < 1e-8
    worse = gap.with_options(margin=abs(gap.low)).non_inferiority_p_value
    assert gap.low < 0 and worse == pytest.approx(0.025)


def test_a_p_value_at_the_floor_is_shown_as_a_bound():
    better = fx.auroc(Y, S + 2 * Y)
    gap = fx.compare(better, fx.auroc(Y, S), rng=0, adjust="holm", method="percentile")
    assert gap.to_table().to_text().count("<0.003") == 3
    assert gap["0"].to_table().rows[0]["p_value_is_bound"]
    assert gap.with_options(method="auto").per_label_p_value.max() < 1e-6


def test_subgroups_show_their_own_counts():
    parts = fx.auroc(Y, S).by(PATIENT % 3 == 0)
    counts = fx.compare(parts[True], parts[False], groups=PATIENT, rng=0).counts
    assert_array_equal(counts["first_positives"], Y[PATIENT % 3 == 0].sum(axis=0))
    assert_array_equal(counts["first_n"] + counts["second_n"], counts["n"])


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"groups": PATIENT % 3}, "few_groups"),
        ({"n_resamples": 20}, "few_resamples"),
        ({"strata": np.minimum(np.arange(1500), 500)}, "small_strata"),
    ],
)
@pytest.mark.parametrize("metric", [fx.auroc, fx.roc_curve])
def test_a_design_that_cannot_work_warns(metric, options, kind):
    result, kinds = kinds_warned(
        lambda: metric(Y, S).bootstrap(rng=0, **{"n_resamples": 64} | options)
    )
    assert kind in kinds and kind in [note.kind for note in result.notes]


def test_a_pickled_interval_can_still_become_the_default():
    score = finds(19, 20) + 0 * finds(10, 20)
    named = pickle.loads(pickle.dumps(score.bootstrap(rng=0, method="percentile")))
    assert named.with_options(method="auto").low == score.bootstrap(rng=0).low < named.low


@RARE
def test_a_curve_s_band_has_width_where_every_positive_is_found():
    curve = fx.roc_curve(np.arange(200) >= 190, np.arange(200), n_points=3)
    assert_allclose(curve.bootstrap(rng=0).low, [[0, stats.beta.ppf(0.025, 10, 0.5), 1]], atol=0.01)
    assert (curve.bootstrap(rng=0, method="percentile").low == 1).all()


@RARE
def test_a_label_s_band_is_the_same_among_many_labels():
    rng = np.random.default_rng(0)
    truth = rng.random((300, 6)) < 0.05
    curves = fx.roc_curve(truth, rng.normal(truth))
    together = curves.bootstrap(rng=0)  # so many points are taken in several parts
    for label in curves:
        alone = curves[label].bootstrap(rng=0)
        assert_allclose([together[label].low, together[label].high], [alone.low, alone.high])


@pytest.mark.parametrize("metric", [fx.auroc, fx.brier])
def test_a_margin_in_percent_points_gets_a_warning(metric):
    truth, risks = np.arange(400) % 2, np.random.default_rng(0).random((2, 400))
    gap = fx.compare(*(metric(truth, risk) for risk in risks), margin=0.05, rng=0)
    assert not gap.notes
    with pytest.warns(fx.FastcxrWarning, match="allows any loss"):
        gap.with_options(margin=5)


def test_kappa_rests_on_its_positives():
    rows = np.arange(500)
    kappa = fx.kappa(rows < 9, (rows < 4) | (rows == 9))
    assert np.ptp([kappa.bootstrap(rng=seed).low for seed in range(5)]) < 0.03


def test_a_calibration_error_with_no_positive_may_be_near_zero():
    error = fx.calibration_error(np.zeros(1800), np.full(1800, 0.002))
    assert error.bootstrap(groups=np.arange(1800) // 4, rng=0).low < 0.0002
