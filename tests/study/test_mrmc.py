"""The multi-reader analysis, against the papers' own formulas and published results."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastcxr as fx

rng = np.random.default_rng(0)
N, READERS = 70, "ABCD"
TRUTH = rng.random((N, 2)) < 0.4
PATIENT = np.arange(N) // 2
HARDNESS = rng.normal(size=(2, 1, N, 2))
RATINGS = (
    TRUTH * rng.uniform(1, 2, (2, 4, 1, 1)) + HARDNESS + rng.normal(size=(2, 4, N, 2))
).round()


def arm(treatment, metric=fx.auroc, rows=slice(None), **options):
    return {
        who: metric(TRUTH[rows], ratings[rows], **options)
        for who, ratings in zip(READERS, RATINGS[treatment], strict=True)
    }


def areas(rows):
    """(treatments, readers, labels + 1), by counting pairs."""
    found = []
    for truth, ratings in zip(TRUTH[rows].T, np.moveaxis(RATINGS[:, :, rows], -1, 0), strict=True):
        wins = np.sign(ratings[..., truth, None] - ratings[..., None, ~truth])
        found.append((1 + wins.mean(axis=(2, 3))) / 2)
    return np.stack([*found, np.mean(found, axis=0)], axis=-1)


def by_the_papers(column, case):
    """Hillis (2007): F, its degrees of freedom, and the chi-squared for fixed readers."""
    values = areas(slice(None))[..., column]
    left_out = np.array(
        [areas(case != one_case)[..., column].ravel() for one_case in np.unique(case)]
    )
    covariance = np.cov(left_out.T, bias=True) * (len(left_out) - 1)
    treatment, reader = (index[:, None] == index for index in np.divmod(np.arange(8), 4))
    error, cov1, cov2, cov3 = (
        covariance[cells].mean()
        for cells in (
            treatment & reader,
            ~treatment & reader,
            treatment & ~reader,
            ~treatment & ~reader,
        )
    )
    ms_t = 4 * values.mean(axis=1).var(ddof=1)
    residuals = values - values.mean(axis=0) - values.mean(axis=1)[:, None] + values.mean()
    ms_tr, excess = (residuals**2).sum() / 3, max(cov2 - cov3, 0)
    denominator = ms_tr + 4 * excess
    return ms_t / denominator, denominator**2 / (ms_tr**2 / 3), ms_t / (error - cov1 + 3 * excess)


@pytest.mark.parametrize("groups", [None, PATIENT])
def test_each_label_and_the_mean_follow_the_papers(groups):
    case = np.arange(N) if groups is None else groups
    f, degrees, chi_squared = np.transpose([by_the_papers(column, case) for column in range(3)])
    second = dict(reversed(arm(1).items()))
    random = pickle.loads(pickle.dumps(fx.mrmc(arm(0), second, groups=groups)))
    assert_allclose([*random.per_label_degrees_of_freedom, random.degrees_of_freedom], degrees)
    assert_allclose([*random.per_label_p_value, random.p_value], stats.f.sf(f, 1, degrees))
    reach = stats.t.ppf(0.975, degrees[-1]) * abs(random.value) / np.sqrt(f[-1])
    assert_allclose([random.low, random.high], [random.value - reach, random.value + reach])
    fixed = fx.mrmc(arm(0), second, readers="fixed", groups=groups)
    assert_allclose([*fixed.per_label_p_value, fixed.p_value], stats.chi2.sf(chi_squared, 1))


@pytest.mark.parametrize("covariance", ["jackknife", "delong"])
def test_a_model_alone_is_the_same_score_for_every_reader(covariance):
    model, options = arm(0)["A"], {"covariance": covariance, "groups": PATIENT}
    alone = fx.mrmc(model, list(arm(1).values()), **options)
    repeated = fx.mrmc(arm(1), dict.fromkeys(READERS, model), **options)
    assert_allclose([-alone.high, alone.p_value], [repeated.low, repeated.p_value])


def test_readers_who_all_agree_leave_delongs_test():
    first, second = arm(0)["A"], arm(1)["A"]
    panels = (dict.fromkeys(READERS, score) for score in (first, second))
    ours = fx.mrmc(*panels, covariance="delong", groups=PATIENT)
    assert ours.p_value == pytest.approx(fx.delong(first, second, groups=PATIENT).p_value)


@pytest.mark.parametrize("covariance", ["jackknife", "delong"])
def test_a_subgroup_is_its_own_study(covariance):
    kept = np.arange(N) % 3 > 0
    within = fx.mrmc(
        {who: score.by(kept)[True] for who, score in arm(0).items()}, covariance=covariance
    )
    assert within.low == pytest.approx(fx.mrmc(arm(0, rows=kept), covariance=covariance).low)


def test_one_positive_case_gives_no_variance():
    truth = np.column_stack([TRUTH[:, 0], np.arange(N) == 0])
    with pytest.warns(fx.FastcxrWarning):
        result = fx.mrmc([fx.auroc(truth, ratings) for ratings in RATINGS[0]])
    assert np.isnan([*result.per_label_low, result.low]).tolist() == [False, True, True]
    assert "undefined" in [note.kind for note in result.notes]


GAPS = fx.auroc(np.ma.masked_where(rng.random((N, 2)) < 0.1, TRUTH), RATINGS[0, 0])


@pytest.mark.parametrize(
    ("arms", "options", "cause"),
    [
        ([arm(0), {"A": arm(1)["A"], "E": arm(1)["B"]}], {}, "one arm only: B, C, D, E"),
        ([arm(0) | {"A": GAPS}], {}, "fully crossed"),
        ([arm(0), arm(1, rows=slice(50))], {}, "fully crossed"),
        ([list(arm(0).values()), list(arm(1).values())], {}, "paired by name"),
        ([arm(0)["A"], arm(1)["A"]], {}, "several readers"),
        ([{"A": arm(0)["A"]}], {}, "two readers"),
        ([{"A": 0.8, "B": 0.9}], {}, "takes Scores"),
        ([arm(0), fx.mean(arm(1), over="readers")], {}, "own Score"),
        ([arm(0, fx.sensitivity, threshold=1)], {"covariance": "delong"}, "jackknife"),
        ([arm(0)], {"margin": 0.05}, "comparison"),
    ],
)
def test_other_designs_are_refused(arms, options, cause):
    with pytest.raises(fx.InputError, match=cause):
        fx.mrmc(*arms, **options)


def published_arms(data, name, metric=fx.auroc, **options):
    table = pd.read_csv(data / f"oracles/mrmc/{name}.csv").sort_values("case")
    return [
        {
            who: metric(reads.truth.values, reads.rating.values, **options)
            for who, reads in part.groupby("reader")
        }
        for _, part in table.groupby("treatment")
    ]


def test_van_dyke_and_franken_equal_rjafroc(data):
    for row in pd.read_csv(data / "oracles/mrmc/rjafroc_results.csv").itertuples():
        random, fixed = (
            fx.mrmc(*published_arms(data, row.data), readers=kind, covariance=row.cov.lower())
            for kind in ("random", "fixed")
        )
        f, chi_squared = ((result.value / result.standard_error) ** 2 for result in (random, fixed))
        ours = f, random.degrees_of_freedom, random.p_value, random.value, random.low, random.high
        assert_allclose([*ours, chi_squared, fixed.p_value], row[3:], rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["vandyke", "franken"])
@pytest.mark.parametrize(
    ("theirs", "metric", "options"),
    [
        ("empirical_auc", fx.auroc, {}),
        ("binary_sens", fx.sensitivity, {"threshold": 3}),
        ("binary_spec", fx.specificity, {"threshold": 3}),
    ],
)
def test_means_and_differences_equal_mrmcaov(data, name, theirs, metric, options):
    table = pd.read_csv(data / "oracles/mrmc/mrmcaov_results.csv")
    wanted = (
        f"data == '{name}' and case_column == 'case' and cov == 'jackknife' and effects == 'RRRC'"
    )
    table = table.query(wanted).loc[lambda frame: frame.metric.str.startswith(theirs)]
    arms = published_arms(data, name, metric, **options)
    for part, results in (("test_means", map(fx.mrmc, arms)), ("test_diffs", [fx.mrmc(*arms)])):
        expected = table[table.table == part].pivot(index="row", columns="field", values="value")
        ours = [
            (result.value, result.standard_error, result.degrees_of_freedom) for result in results
        ]
        assert_allclose(ours, expected[["Estimate", "StdErr", "df"]].astype(float), rtol=1e-7)
