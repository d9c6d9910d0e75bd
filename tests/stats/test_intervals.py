import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.metrics import roc_auc_score

import fastcxr as fx
from tests.classification.studies import random_study

Y, S, OTHER, PATIENT = random_study()
SKEWED = np.random.default_rng(0).exponential(size=100)


def scipy_interval(values, replicates, **options):
    earlier = SimpleNamespace(bootstrap_distribution=replicates)
    return stats.bootstrap((values,), np.mean, n_resamples=0, bootstrap_result=earlier, **options)


@pytest.mark.parametrize("method", ["percentile", "basic", "BCa"])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_formulas_equal_scipy(method, alternative):
    options = {"method": method, "alternative": alternative, "confidence_level": 0.9}
    ours = fx.bootstrap(np.mean, SKEWED, n_resamples=999, rng=0).with_options(**options)
    theirs = scipy_interval(SKEWED, ours.replicates, **options)
    assert_allclose([ours.low, ours.high], theirs.confidence_interval, rtol=1e-10)
    assert ours.standard_error == pytest.approx(theirs.standard_error)


def test_bca_by_blocks_is_close_to_the_full_jackknife():
    values = np.random.default_rng(1).lognormal(sigma=1.5, size=1500)
    ours = fx.bootstrap(np.mean, values, rng=0, method="bca")
    full = scipy_interval(values, ours.replicates, method="BCa").confidence_interval
    plain = ours.with_options(method="percentile")
    assert abs(ours.high - full.high) < abs(plain.high - full.high) / 4


@pytest.mark.parametrize("size", [15, 40, 100])
def test_expanded_bca_is_bca_at_student_s_level(size):
    values = SKEWED[:size]
    ours = fx.bootstrap(np.mean, values, rng=0, n_resamples=5000, method="expanded_bca")
    degrees = 2 * size / (stats.kurtosis(values, fisher=False) - 1)
    level = 1 - 2 * stats.norm.cdf(stats.t.ppf(0.025, degrees))
    theirs = scipy_interval(values, ours.replicates, method="BCa", confidence_level=level)
    assert_allclose([ours.low, ours.high], theirs.confidence_interval, rtol=1e-4)


def test_normal_and_logit_limits():
    ci = fx.auroc(Y, S).bootstrap(rng=0, method="normal")
    assert_allclose(
        [ci.low, ci.high], stats.norm(ci.value, ci.replicates.std(ddof=1)).interval(0.95)
    )
    on_logits = stats.norm(special.logit(ci.value), ci.standard_error / ci.value / (1 - ci.value))
    logit = ci.with_options(method="logit")
    assert_allclose([logit.low, logit.high], special.expit(on_logits.interval(0.95)))
    assert logit.value == roc_auc_score(Y, S)


def test_simultaneous_intervals_hold_all_labels_at_once():
    y, s, _, _ = random_study(600, 8)
    ci = fx.auroc(y, s).bootstrap(n_resamples=4000, rng=0, method="percentile", simultaneous=True)
    inside = (ci.per_label_replicates >= ci.per_label_low) & (
        ci.per_label_replicates <= ci.per_label_high
    )
    assert inside.all(axis=1).mean() == pytest.approx(0.95, abs=0.012)
    assert ci.low == ci.with_options(simultaneous=False).low
    assert ci["3"].low == ci.per_label_low[3]


@pytest.mark.parametrize("method", ["percentile", "expanded_bca", "logit"])
def test_undefined_replicates_are_counted(method):
    y, s, _, _ = random_study(60, 2)
    y[:, 1], s[:2, 1] = np.arange(60) < 2, [0.1, 1.5]
    score = fx.auroc(y, s)
    with pytest.warns(fx.FastcxrWarning, match=r"undefined in \d+ for '1'"):
        ci = score.bootstrap(rng=0, method=method)
    assert ci["1"].n_undefined == pytest.approx(2000 * (58 / 60) ** 60, rel=0.2)
    assert ci["1"].low < ci["1"].high
    assert_allclose(ci.replicates, np.nanmean(ci.per_label_replicates, axis=1))
    strict = score.bootstrap(rng=0, undefined="skip_replicate")
    assert_allclose(strict.replicates, ci.per_label_replicates.mean(axis=1))


@pytest.mark.parametrize("method", ["percentile", "basic", "normal", "expanded_bca", "logit"])
def test_a_perfect_score_has_a_degenerate_interval(method):
    with pytest.warns(fx.FastcxrWarning, match="degenerate"):
        ci = fx.auroc(np.arange(60) >= 30, np.arange(60)).bootstrap(rng=0, method=method)
    assert (ci.low, ci.high) == (1, 1)


def test_a_pickled_interval_can_still_change_its_method():
    ci = fx.bootstrap(lambda values: values.mean(), SKEWED, n_resamples=200, rng=0)
    assert (
        pickle.loads(pickle.dumps(ci)).with_options(method="bca").low
        == ci.with_options(method="bca").low
    )
    with pytest.raises(TypeError, match=r"with_options.*rng"):
        ci.with_options(rng=1)


def test_an_own_statistic_gets_the_same_draws():
    options = {"groups": PATIENT, "n_resamples": 40, "rng": 5}
    ours = fx.auroc(Y, S).bootstrap(**options)
    frame = pd.DataFrame({"y": Y[:, 0], "s": S[:, 0]})
    named = fx.bootstrap(lambda rows: {"auc": roc_auc_score(rows.y, rows.s)}, frame, **options)
    assert_allclose(named["auc"].replicates, ours["0"].replicates, atol=1e-12)
    several = fx.bootstrap(lambda y, s: fx.auroc(y, s).per_label, Y, S, **options)
    assert_array_equal(several.per_label_replicates, ours.per_label_replicates)


def test_progress_rises_to_the_total():
    calls = []
    fx.auroc(Y, S).bootstrap(n_resamples=1000, rng=0, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert len(calls) > 1
    assert calls[-1] == (1000, 1000)


def test_memory_does_not_grow_as_rows_times_resamples():
    y, s, _, _ = random_study(20_000, 1)
    score, peaks = fx.auroc(y, s), []
    score.bootstrap(n_resamples=64, rng=0, method="bca")
    for n_resamples in (128, 5000):
        tracemalloc.start()
        score.bootstrap(n_resamples=n_resamples, rng=0, method="bca", n_threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_series_over_numbered_images_is_not_paired_by_position():
    auc = fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.1], row_ids=[11, 12, 13, 14])
    site = pd.Series(["a", "b", "a", "b"], index=[11, 13, 12, 14])
    with pytest.raises(fx.InputError, match="to_dict"):
        auc.by(site)
    assert {name: score.value for name, score in auc.by(site.to_dict()).items()} == {"a": 1, "b": 0}
    assert auc.by(site.sort_index())["a"].value == 1


def test_a_series_is_not_paired_by_position_when_only_one_side_spells_ids_as_text():
    y, s, ids = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.1], np.array([11, 12, 13, 14])
    site = pd.Series(["a", "b", "a", "b"], index=[11, 13, 12, 14])
    with pytest.raises(fx.InputError, match="to_dict"):
        fx.auroc(y, s, row_ids=ids.astype(str)).by(site)
    for given in (site.rename(str), site.rename(str).to_frame()):
        parts = fx.auroc(y, s, row_ids=ids).by(given)
        assert (parts["a"].value, parts["b"].value) == (1, 0)


def test_stratified_bca_equals_scipy_s_for_several_samples():
    few, many = SKEWED[:15], 6 + SKEWED[15:] / 5
    ours = fx.bootstrap(np.mean, np.r_[few, many], strata=np.arange(100) < 15, method="bca", rng=0)
    theirs = stats.bootstrap(
        (few, many),
        lambda few, many: 0.15 * few.mean() + 0.85 * many.mean(),
        n_resamples=0,
        bootstrap_result=SimpleNamespace(bootstrap_distribution=ours.replicates),
    )
    assert_allclose([ours.low, ours.high], theirs.confidence_interval, rtol=1e-10)


@pytest.mark.parametrize("size", [90, 700])
def test_shifting_a_stratum_only_shifts_the_interval(size):
    values, rare = np.random.default_rng(0).exponential(size=size), np.arange(size) < 12
    plain, shifted = (
        fx.bootstrap(np.mean, values + shift * rare, strata=rare, n_resamples=500, rng=0)
        for shift in (0, 100)
    )
    assert_allclose(
        [shifted.low - shifted.value, shifted.high - shifted.value],
        [plain.low - plain.value, plain.high - plain.value],
        atol=1e-3 * plain.standard_error,
    )


def test_bca_does_not_close_up_when_the_replicates_pass_the_estimate_by():
    rng = np.random.default_rng(0)
    chance = rng.beta(1, 4, (1000, 14))
    error = fx.calibration_error(rng.random(chance.shape) < chance, chance)
    with pytest.warns(fx.FastcxrWarning, match="one side.*overall value.*normal ones"):
        ci = error.bootstrap(n_resamples=500, rng=0, method="expanded_bca")
    assert_allclose([ci.low, ci.high], stats.norm(ci.value, ci.standard_error).interval(0.95))
    assert "has normal limits" in ci.methods()
    with pytest.warns(fx.FastcxrWarning, match="may miss the true value"):
        percentile = ci.with_options(method="percentile")
    assert percentile.low > ci.value
    assert "normal" not in percentile.methods()


@pytest.mark.parametrize("metric", [fx.auroc, fx.partial_auroc])
def test_rounding_does_not_hide_a_degenerate_interval(metric):
    perfect = metric(np.arange(100) >= 50, np.arange(100), sample_weight=SKEWED)
    with pytest.warns(fx.FastcxrWarning, match="degenerate"):
        perfect.bootstrap(rng=0, method="expanded_bca")


@pytest.mark.filterwarnings("ignore:The interval is degenerate for the overall")
def test_a_series_of_results_is_read_by_name():
    view = pd.Series(["AP", "PA"] * 30)
    with pytest.warns(fx.FastcxrWarning):  # the mean of two shares never varies
        shares = fx.bootstrap(lambda v: v.value_counts(normalize=True), view, n_resamples=64, rng=0)
    frontal = fx.bootstrap(np.mean, view == "AP", n_resamples=64, rng=0)
    assert_allclose(shares["AP"].replicates, frontal.replicates)


def test_an_option_among_the_arrays_is_refused():
    with pytest.raises(fx.InputError, match="lambda"):
        fx.bootstrap(np.quantile, SKEWED, 0.5)


@pytest.mark.parametrize("method", ["auto", "percentile"])
def test_many_replicates_are_held_once_and_give_the_same_limits(method):
    rng = np.random.default_rng(0)
    truth = rng.random((200, 99)) < 0.5
    score = fx.auroc(truth, rng.normal(truth))
    score.bootstrap(rng=0)  # so that compiling is not counted
    tracemalloc.start()
    interval = score.bootstrap(n_resamples=50_000, rng=0, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * interval.per_label_replicates.nbytes
    alone = score["98"].bootstrap(n_resamples=50_000, rng=0, method=method)  # sorted in one part
    assert (alone.low, alone.high) == pytest.approx((interval["98"].low, interval["98"].high))


@pytest.mark.parametrize("method", ["bca", "expanded_bca", "auto"])
def test_a_replicate_that_equals_the_estimate_is_a_tie_however_it_is_rounded(method):
    counts = np.random.default_rng(0).poisson(0.4, 120)  # whose sums are exact
    exact, tenths = (
        fx.from_values(counts * unit, name="v").bootstrap(rng=0, method=method) for unit in (1, 0.1)
    )
    assert np.count_nonzero(exact.replicates == exact.value) > 50
    assert [tenths.low, tenths.high] == pytest.approx([exact.low / 10, exact.high / 10])
