import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastcxr as fx
from fastcxr.stats.inference.rank_intervals import Contest

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(400, 4))
NOISE -= NOISE.mean(axis=0)


def models(levels, **direction):
    direction = direction or {"higher_is_better": True}
    return {
        f"m{k}": fx.from_values(level + NOISE[:, k], name="v", **direction)
        for k, level in enumerate(levels)
    }


def column(table, name):
    return [row[name] for row in table.rows]


def test_near_ties_share_their_ranks_and_clear_gaps_do_not():
    table = fx.rank(models([0, 1.01, 1, -1]), rng=0)
    assert column(table, "model") == ["m1", "m2", "m0", "m3"]
    assert (column(table, "rank_low"), column(table, "rank_high")) == ([1, 1, 3, 4], [2, 2, 3, 4])
    assert_allclose(column(table, "p_best"), [0.56, 0.44, 0, 0], atol=0.04)
    best, tied, *behind = column(table, "p_value")
    assert best is None
    assert tied > 0.8
    assert max(behind) < 0.001


def test_a_lower_value_can_be_the_better():
    assert column(fx.rank(models([0, 1], higher_is_better=False), rng=0), "model") == ["m0", "m1"]


def test_independent_models_get_tukeys_test():
    values = np.array([3.6, 2.5, 2.0, 1.9, 0.0])
    p_values = Contest(values, values + RNG.normal(size=(40_000, 5))).p_values()
    assert p_values[-1] == pytest.approx(stats.studentized_range.sf(3.6, 5, 1e6), abs=0.005)


def test_equal_models_are_seldom_told_apart():
    rng, false_wins, missed = np.random.default_rng(1), 0, 0
    for _ in range(200):
        values = rng.normal(size=20)
        contest = Contest(values, values + rng.normal(size=(400, 20)))
        low, high = contest.rank_limits(0.95, contest.p_values() < 0.05)
        false_wins += contest.p_values().min() < 0.05
        missed += low[0] > 1 or high[0] < 20
    assert 2 <= false_wins <= 18
    assert missed <= 18


def test_the_variation_between_runs_reaches_the_ranks():
    runs = list(models([0, 2, 4]).values())
    for over, limits in (("fixed", [1, 2]), ("runs", [2, 2])):
        table = fx.rank({"a": fx.mean(runs, over=over), "b": models([0] * 3 + [1])["m3"]}, rng=0)
        assert column(table, "rank_high") == limits


def test_what_cannot_be_ranked_is_refused():
    with pytest.raises(fx.InputError, match="higher_is_better="):
        fx.rank(models([0, 1], unit="years"))
    with pytest.raises(fx.InputError, match="2 to 1,000"):
        fx.rank(models([0]))
    wide = fx.from_values(NOISE, name="v", higher_is_better=True)
    with pytest.raises(fx.InputError, match="b lacks '2', '3'"):
        fx.rank({"a": wide, "b": wide[["0", "1"]]})


def test_a_p_value_at_the_floor_of_the_resamples_is_a_bound():
    table = fx.rank(models([1, 0.99, 0]), n_resamples=100, rng=0)
    assert column(table, "p_value_is_bound") == [False, False, True]
    assert "<0.010" in table.to_text()


def test_a_rank_is_no_surer_than_the_test_against_the_best():
    truth = np.ones(100, int)
    said = {"all": truth, "most": np.arange(100) >= 4}
    table = fx.rank(
        {name: fx.sensitivity(truth, decisions) for name, decisions in said.items()}, rng=0
    )
    assert column(table, "p_value")[1] > 0.05
    assert (column(table, "rank_low"), column(table, "rank_high")) == ([1, 1], [2, 2])


TRUTH = RNG.integers(0, 2, (400, 4))


def test_a_ranking_speaks_of_uncertain_labels_only_if_there_are_some():
    for truth, expected in ((TRUTH, False), (np.where(NOISE > 2, -1, TRUTH), True)):
        scores = {gain: fx.auroc(truth, gain * TRUTH + NOISE) for gain in (1, 2)}
        assert ("uncertain" in fx.rank(scores, n_resamples=50, rng=0).methods()) == expected


def test_values_that_cover_other_things_are_not_ranked():
    macro, micro = (fx.auroc(TRUTH, NOISE, average=average) for average in ("macro", "micro"))
    for other, cause in ((macro, "average="), (micro[[0, 1]], "lacks")):
        with pytest.raises(fx.InputError, match=cause):
            fx.rank({"a": micro, "b": other}, rng=0)


def test_subgroups_make_one_leaderboard():
    sites = fx.auroc(TRUTH, TRUTH + NOISE).by(np.arange(400) % 3)
    assert fx.rank(sites, n_resamples=50, rng=0).to_text().count("ranked") == 1


@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
@pytest.mark.parametrize("seed", range(30))
def test_rank_limits_agree_with_the_test_against_the_best(seed):
    rng = np.random.default_rng(seed)
    n_rows, level = rng.choice([4, 30, 200]), rng.choice([0.8, 0.95])
    gains = rng.uniform(0, 5, rng.integers(2, 9)) / np.sqrt(n_rows)
    values = gains + rng.normal(size=(n_rows, len(gains))) * rng.uniform(0.3, 1.5, len(gains))
    truth = np.ones(n_rows, int)
    scores = {
        f"m{k}": fx.from_values(column, name="v", higher_is_better=True)
        if seed % 2
        else fx.sensitivity(truth, column > 0)
        for k, column in enumerate(values.T)
    }
    rows = fx.rank(scores, confidence_level=level, n_resamples=199, rng=seed).rows
    beaten = [row["p_value"] is not None and row["p_value"] < round(1 - level, 9) for row in rows]
    assert [row["rank_low"] > 1 for row in rows] == beaten
    assert all(row["rank_low"] <= row["rank"] <= row["rank_high"] for row in rows)
    assert rows[0]["rank_high"] >= beaten.count(False)
    assert (rows[0]["rank_high"] == 1) == all(beaten[1:])
