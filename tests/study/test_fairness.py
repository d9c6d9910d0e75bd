import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

import fastcxr as fx

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 2, (900, 2))
SITE, OLD = np.arange(900) % 3, RNG.random(900) < 0.2 + 0.2 * (np.arange(900) % 3)
SCORES = RNG.normal(TRUTH * (1 + 0.6 * (SITE == 2) - 0.5 * OLD)[:, None])
AUC = fx.auroc(TRUTH, SCORES)


def audit(**options):
    return fx.evaluate({"m": AUC}, by={"site": SITE}, n_resamples=500, rng=0, **options).rows


def gaps(rows, overall=True):
    return [r for r in rows if r.get("baseline_subgroup") and (r["label"] is None) == overall]


def test_gaps_are_measured_from_the_chosen_reference():
    rows, parts = gaps(audit(reference={"site": 2}, relative=True)), AUC.by(SITE)
    assert [(row["subgroup"], row["baseline_subgroup"]) for row in rows] == [("0", "2"), ("1", "2")]
    assert rows[0]["value"] == pytest.approx(parts[0].value / parts[2].value - 1)


def test_p_values_are_adjusted_across_subgroups():
    plain, adjusted = audit(), audit(adjust="bh", adjust_across="all")
    for overall in (True, False):
        raw = [row["p_value"] for row in gaps(plain, overall)]
        shown = [row["p_value"] for row in gaps(adjusted, overall)]
        assert_allclose(shown, stats.false_discovery_control(raw))


def test_the_worst_gap_allows_for_every_pair():
    row, parts = audit(worst_gap=True)[-1], AUC.by(SITE)
    worst = fx.compare(max(parts.values()), min(parts.values()), n_resamples=500, rng=0)
    assert row["subgroup"] == "worst gap"
    assert_allclose([row["value"], row["high"]], [worst.value, worst.high])
    assert row["p_value"] == pytest.approx(3 * worst.p_value)
    assert row["low"] == pytest.approx(worst.with_options(confidence_level=1 - 0.05 / 3).low)


def test_balancing_weights_each_subgroup_on_its_own():
    def expected(rows):
        weight = np.where(OLD[rows], 1 / OLD[rows].mean(), 1 / (1 - OLD[rows].mean()))
        return roc_auc_score(TRUTH[rows], SCORES[rows], sample_weight=weight)

    values = [row["value"] for row in audit(balance={"old": OLD}) if row["label"] is None]
    assert_allclose(values[:4], [expected(SITE >= 0), *(expected(k == SITE) for k in range(3))])
    with pytest.raises(fx.InputError, match="no row of True in 0"):
        audit(balance={"old": OLD & (SITE > 0)})


def test_two_test_sets_add_their_variances():
    first, second = fx.auroc(TRUTH[:300], SCORES[:300]), fx.auroc(TRUTH[300:], SCORES[300:])
    patients = np.arange(300) // 2, np.arange(600) // 3
    apart = [
        fx.delong(score, groups=groups)
        for score, groups in zip((first, second), patients, strict=True)
    ]
    analytic = fx.delong(first, second, paired=False, groups=patients)
    resampled = fx.compare(first, second, paired=False, groups=patients, rng=0)
    assert analytic.value == resampled.value == pytest.approx(first.value - second.value)
    assert analytic.standard_error == pytest.approx(
        np.hypot(*(interval.standard_error for interval in apart))
    )
    assert resampled.standard_error == pytest.approx(analytic.standard_error, rel=0.05)
    # Sets of one size must not be drawn alike.
    assert fx.compare(first, first, paired=False, rng=0).standard_error > 0.02


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: audit(reference={"site": 7}), "No row has the site '7'"),
        (lambda: audit(reference={"sex": "F"}), "names sex"),
        (lambda: audit(adjust_across="all"), "adjust='holm'"),
        (lambda: audit(worst_gap=True, relative=True), "plain difference"),
        (lambda: fx.compare(AUC, AUC, paired=False, groups=SITE), "one for each score"),
        (lambda: fx.compare(AUC, -AUC, relative=True), "below 0"),
    ],
)
def test_a_mistake_is_named(make, cause):
    with pytest.raises(fx.InputError, match=cause):
        make()


def test_balancing_a_formula_counts_its_scores_own_weights():
    weighted = fx.auroc(TRUTH, SCORES, sample_weight=1 + 9 * OLD)
    weights = np.where(OLD, 1 / OLD.sum(), 1 / (~OLD).sum())
    expected = roc_auc_score(TRUTH, SCORES, sample_weight=weights)
    models = {"plain": weighted, "mean": fx.mean([weighted, weighted], over="runs")}
    rows = fx.evaluate(models, balance={"old": OLD}, n_resamples=0).rows
    assert_allclose([row["value"] for row in rows if row["label"] is None], expected)
    with pytest.raises(fx.InputError, match="sample_weight="):
        fx.evaluate({"m": weighted + AUC}, balance={"old": OLD}, n_resamples=0)


def test_the_worst_gap_says_how_it_was_tested():
    score = fx.from_values(SITE + SCORES[:, 0], name="v")
    options = {"worst_gap": True, "method": "percentile", "n_resamples": 1500, "rng": 0}
    table = fx.evaluate({"m": score}, by={"site": SITE}, **options)
    assert table.rows[-1]["p_value_is_bound"]
    assert "Bonferroni" in table.methods()
    assert not any(note.startswith("subgroup") for note in table.notes)


def test_a_warning_for_every_subgroup_is_not_given_for_the_whole_set():
    whole = fx.auroc([0, 1], [0.2, 0.7])
    tables = [
        fx.Table(whole.to_table().rows, {}, notes).with_columns(subgroup=name)
        for name, notes in ((None, []), ("F", ["Few."]), ("M", ["Few."]))
    ]
    assert fx.Table.concat(tables).notes == ("subgroup F, M: Few.",)


@pytest.mark.parametrize("blank", [None, np.nan, "", "Unknown"])
@pytest.mark.parametrize("form", [list, pd.Series, lambda values: dict(enumerate(values))])
def test_blanks_are_shown_but_are_no_reference_and_in_no_worst_gap(blank, form):
    race = [blank] * 500 + ["A"] * 250 + ["B"] * 150
    score = fx.from_values(np.repeat([0.1, 0.8, 0.7], [500, 250, 150]), name="v")
    for by in (form(race), {"race": form(race), "all": ["x"] * 900}):
        rows = fx.evaluate({"m": score}, by={"race": by}, worst_gap=True, n_resamples=0).rows
        assert [row["n"] for row in rows[1:4]] == [250, 150, 500]
        assert {row["baseline_subgroup"][0] for row in gaps(rows)} == {"A"}
        assert rows[-1]["value"] == pytest.approx(0.1)


@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
def test_the_worst_gap_has_no_upper_limit_where_a_pair_has_none():
    site = np.append(SITE[:-1], 3)  # a site of one patient
    score = fx.from_values(SCORES[:, 0], name="v")
    table = fx.evaluate({"m": score}, by={"site": site}, worst_gap=True, n_resamples=200, rng=0)
    assert gaps(table.rows)[-1]["high"] is None
    assert table.rows[-1]["high"] is None
    assert f"{table.rows[-1]['value']:.4f}" in table.to_text()


def test_a_few_blanks_do_not_weigh_as_much_as_a_sex():
    sex = ["F"] * 60 + ["M"] * 38 + [None] * 2
    score = fx.from_values(np.repeat([1.0, 0.0, 9.0], [60, 38, 2]), name="v")
    row = fx.evaluate({"m": score}, balance={"sex": sex}, n_resamples=0).rows[-1]
    assert row["value"] == pytest.approx((49 * 1 + 49 * 0 + 2 * 9) / 100)


def test_the_gap_by_chance_is_that_of_shuffled_subgroups():
    rng, site = np.random.default_rng(1), np.repeat(range(4), [500, 250, 100, 50])
    values = rng.normal(size=900)
    shuffled = [
        np.ptp(np.bincount(site, rng.permutation(values)) / np.bincount(site)) for _ in range(2000)
    ]
    score = fx.from_values(values + site, name="v")  # a true gap changes nothing
    table = fx.evaluate({"m": score}, by={"site": site}, worst_gap=True, n_resamples=500, rng=0)
    chance = table.rows[-1]["gap_by_chance"]
    assert chance == pytest.approx(np.mean(shuffled), rel=0.12)
    assert f"{chance:.4f}" in table.to_text()
    assert audit(worst_gap=True, delong=True)[-1]["gap_by_chance"] == pytest.approx(
        audit(worst_gap=True)[-1]["gap_by_chance"], rel=0.1
    )


def test_the_worst_gap_warns_of_a_pair_that_is_in_no_other_row():
    # Each patient's two later films differ by exactly 1, so that gap shows no variation.
    first, later = SCORES[:300].T
    score = fx.from_values(np.concatenate([first, later, later + 1]), name="v")
    by, patients = {"film": np.repeat(list("abc"), 300)}, np.tile(np.arange(300), 3)
    options = {"by": by, "groups": patients, "method": "normal", "n_resamples": 500, "rng": 0}
    assert not fx.evaluate({"m": score}, **options).notes
    with pytest.warns(fx.FastcxrWarning, match="degenerate"):
        fx.evaluate({"m": score}, worst_gap=True, **options)


def test_subgroups_keep_no_copies_of_the_data():
    rng = np.random.default_rng(0)
    scores, site = rng.random((20_000, 14)), np.arange(20_000) % 4
    # On a busy machine, a second thread holds its last task's arrays until it is next scheduled.
    whole = fx.auroc(scores > rng.random(scores.shape), scores, n_threads=1)
    whole.by(site)  # which loads the kernels
    tracemalloc.start()
    parts = whole.by(site)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(parts) == 4 and held < scores.nbytes / 4
