import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastcxr as fx

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 2, 600)
PATIENT = np.arange(600) // 2
OURS = [fx.auroc(TRUTH, RNG.normal(gain * TRUTH)) for gain in (0.6, 1.0, 1.3, 1.9)]
LEVELS = np.array([[0.0, 1.0, 3.0, 2.5], [0.5, 1.2, 3.9, 2.6]])


def constant(level):
    """Runs that differ from each other and not between rows, which leaves only a t-test."""
    return fx.from_values(np.full(50, level), name="m")


def test_a_mean_shows_its_sd_and_survives_pickling():
    score = fx.mean(OURS, over="runs")
    values, row = [run.value for run in OURS], score.to_table().rows[-1]
    assert_allclose([row["value"], row["sd"]], [np.mean(values), np.std(values, ddof=1)])
    again = pickle.loads(pickle.dumps(score))
    assert again.bootstrap(rng=0).low == score.bootstrap(rng=0).low
    assert "mean of 4 runs" in score.methods()


def test_the_variance_is_obuchowski_and_rockettes():
    draws = {"groups": PATIENT, "rng": 0, "method": "normal"}
    covariance = np.cov([run.bootstrap(**draws).replicates for run in OURS])
    shared = covariance[~np.eye(4, dtype=bool)].mean()
    expected = np.var([run.value for run in OURS], ddof=1) / 4 + max(shared, 0)
    runs, fixed = (fx.mean(OURS, over=over).bootstrap(**draws) for over in ("runs", "fixed"))
    assert runs.standard_error**2 == pytest.approx(expected, rel=1e-3)
    assert fixed.standard_error**2 == pytest.approx(covariance.mean())


@pytest.mark.parametrize("method", ["auto", "percentile"])
def test_lists_give_welchs_test_and_dicts_the_paired_one(method):
    lists = [[constant(level) for level in levels] for levels in LEVELS]
    dicts = [
        dict(zip("abcd", lists[0], strict=True)),
        dict(zip("dcba", lists[1][::-1], strict=True)),
    ]
    for members, expected in (
        (lists, stats.ttest_ind(*LEVELS, equal_var=False)),
        (dicts, stats.ttest_rel(*LEVELS)),
    ):
        means = [fx.mean(panel, over="readers") for panel in members]
        result = fx.compare(*means, method=method, n_resamples=200, rng=0)
        assert_allclose(result.p_value, expected.pvalue, rtol=1e-6)
        assert_allclose([result.low, result.high], expected.confidence_interval(), rtol=1e-6)


def test_the_runs_variation_is_kept_inside_a_formula():
    score = fx.mean(OURS, over="runs")
    doubled, plain = ((result).bootstrap(rng=0).standard_error for result in (2 * score, score))
    assert doubled == pytest.approx(2 * plain)


def test_folds_from_their_own_rows_equal_folds_from_by():
    scores, fold = RNG.normal(TRUTH), PATIENT % 3
    ids = np.arange(600)
    apart = [
        fx.auroc(TRUTH[fold == k], scores[fold == k], row_ids=ids[fold == k]) for k in range(3)
    ]
    means = fx.mean(apart, over="folds"), fx.mean(fx.auroc(TRUTH, scores).by(fold), over="folds")
    one, other = (mean.bootstrap(groups=dict(enumerate(PATIENT)), rng=0) for mean in means)
    assert_allclose([one.value, one.low, one.high], [other.value, other.low, other.high])
    assert one.counts["n"] == other.counts["n"] == [600]
    assert means[0].by(dict(enumerate(ids < 300)))[True].value == pytest.approx(
        means[1].by(ids < 300)[True].value
    )


def test_cross_validated_auroc_equals_cvauc(data):
    cohort = fx.io.read_labels(
        data / "nih/Data_Entry_2017_v2020.csv.gz",
        data / "nih/model_a_preds.csv",
        labels=["Effusion"],
    )
    folds = fx.auroc(cohort.y_true, *cohort.y_score.values()).by(cohort.patients.astype(int) % 5)
    ours = fx.mean(folds, over="folds").bootstrap(groups=cohort.patients, rng=0)
    theirs = pd.read_csv(data / "oracles/clinical/nih_a_cvauc.csv", index_col=0)
    assert ours.value == pytest.approx(theirs.auc["ci.pooled.cvAUC"], abs=1e-12)
    assert ours.standard_error == pytest.approx(theirs.se["ci.pooled.cvAUC"], rel=0.2)


def named(*names):
    return fx.mean(dict(zip(names, OURS, strict=False)), over="runs")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: fx.mean(OURS[:1], over="runs"), "two or more"),
        (lambda: fx.mean(OURS, over="seeds"), "Use 'runs'"),
        (lambda: fx.mean([OURS[0], fx.auroc(TRUTH[1:], range(599))], over="runs"), "same rows"),
        (lambda: fx.mean([OURS[0], fx.f1(TRUTH, TRUTH)], over="runs"), "one metric"),
        (lambda: fx.mean([fx.f1(TRUTH, TRUTH, row_ids=range(600))] * 2, over="folds"), "row 0"),
        (lambda: fx.mean([OURS[0].by(PATIENT % 2)[0]] * 2, over="folds"), "different rows"),
        (lambda: fx.compare(named("a", "b"), named("b", "c")), "only one mean has a, c"),
    ],
)
def test_a_mistake_is_named(make, cause):
    with pytest.raises(fx.InputError, match=cause):
        make()


def test_runs_that_are_passed_as_folds_are_noticed():
    with pytest.raises(fx.InputError, match="over='runs'"):
        fx.mean(OURS, over="folds")
    truth = pd.Series(TRUTH, [f"image {row}" for row in range(600)])
    with pytest.raises(fx.InputError, match="over='runs'"):
        fx.mean([fx.auroc(truth, PATIENT % k) for k in (7, 9)], over="folds")


def test_folds_may_each_be_cut_to_a_subgroup():
    fold, sex, score = PATIENT % 3, PATIENT % 2, TRUTH + np.sin(np.arange(600))
    parts = [fx.auroc(TRUTH[fold == k], score[fold == k]).by(sex[fold == k])[0] for k in range(3)]
    expected = fx.mean(fx.auroc(TRUTH, score).by(fold), over="folds").by(sex)[0]
    assert fx.mean(parts, over="folds").value == pytest.approx(expected.value)


def test_a_mean_of_means_names_both():
    score = fx.mean([fx.mean(run.by(PATIENT % 3), over="folds") for run in OURS], over="runs")
    assert score.settings["mean_of"] == {"folds": 3, "runs": 4}
    assert "between 4 runs" in score.to_text()


def test_one_models_counts_are_not_shown_as_a_means_too():
    first, *others = (fx.sensitivity(TRUTH, PATIENT % k > 0) for k in (2, 3, 4))
    table = fx.evaluate({"runs": fx.mean(others, over="runs"), "one": first}, n_resamples=0)
    head = next(line for line in table.to_markdown().splitlines() if "tp" in line)
    assert head.index("runs") < head.index("one") < head.index("tp")


def test_a_ratio_of_means_is_not_called_a_mean_of_ratios():
    truth = TRUTH.reshape(-1, 2)
    said = np.sin(np.arange(600)).reshape(-1, 2) + truth * [0.3, 1] > 0.5
    sens, spec = fx.sensitivity(truth, said), fx.specificity(truth, said)
    assert [note.kind for note in (sens / (1 - spec)).notes] == ["formula"]
    assert not (sens + spec).notes
    assert "(unweighted mean" not in (sens / spec).methods()
