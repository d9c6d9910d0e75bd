import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fastcxr as fx

RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.normal(size=(2, 200))
DRAWS = {"n_resamples": 4000, "rng": 0}
LABELS, PATIENT = ["Edema", "Mass", "Hernia"], np.arange(600) // 2
TRUTH = (RNG.random((600, 3)) < [0.3, 0.2, 0.02]).astype(int)
OLD, NEW = (fx.auroc(TRUTH, RNG.normal(gain * TRUTH), labels=LABELS) for gain in (1, 1.3))

pytestmark = pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")


def mean(values):
    return fx.from_values(values, name="v", higher_is_better=True)


def t_test_size(effect, power, tail=0.025):
    """The fewest pairs at which the paired t test has that power, by its exact distribution."""
    n = np.arange(5, 5000)
    reached = stats.nct.sf(stats.t.isf(tail, n - 1), n - 1, effect * np.sqrt(n))
    return n[np.argmax(reached >= power)]


@pytest.mark.parametrize(
    ("options", "aim", "distance", "tail"),
    [
        ({}, {"difference": 0.2}, 0.2, 0.025),
        ({}, {"difference": -0.2, "power": 0.9}, 0.2, 0.025),
        ({"alternative": "greater"}, {"difference": 0.2}, 0.2, 0.05),
        ({"margin": 0.15}, {"difference": 0}, 0.15, 0.025),
        ({"margin": 0.15}, {"difference": 0.05}, 0.2, 0.025),
    ],
)
def test_a_difference_of_means_needs_what_the_t_test_needs(options, aim, distance, tail):
    plan = fx.compare(mean(FIRST), mean(SECOND), **options, **DRAWS).plan(**aim)
    expected = t_test_size(distance / (FIRST - SECOND).std(), aim.get("power", 0.8), tail)
    assert plan.patients == pytest.approx(expected, rel=0.06)
    browne = 199 / stats.chi2.ppf(0.2, 199)
    assert plan.patients_with_allowance / plan.patients == pytest.approx(browne, abs=0.05)


def test_copies_of_a_patients_image_are_worth_no_more_patients():
    copies = mean(np.repeat(FIRST, 3)).bootstrap(groups=np.arange(600) // 3, **DRAWS)
    plan = copies.plan(width=0.1)
    assert plan.pilot_patients == 200
    assert plan.patients == pytest.approx((2 * 1.96 * FIRST.std() / 0.1) ** 2, rel=0.06)
    assert f"{plan.patients:,} patients" in plan.sentence
    assert plan.sentence in plan.methods()
    assert pickle.loads(pickle.dumps(plan)).patients == plan.patients


def test_asah_needs_a_little_under_what_proc_asks(data):
    asah = pl.read_csv(data / "proc" / "aSAH.csv")
    wfns, ndka = (fx.auroc(asah["outcome"] == "Poor", asah[name]) for name in ("wfns", "ndka"))
    pilot = fx.compare(wfns, ndka, **DRAWS)
    plan = pilot.plan(difference=pilot.value, power=0.9)
    by_delong = 113 * ((1.96 + 1.2816) * fx.delong(wfns, ndka).standard_error / pilot.value) ** 2
    assert plan.patients == pytest.approx(by_delong, rel=0.06)
    proc = pl.read_csv(data / "oracles" / "clinical" / "proc_power.csv").row(-1, named=True)
    assert 0.8 < plan.patients / (proc["ncases"] + proc["ncontrols"]) < 1


def test_a_study_has_at_least_fifty_positive_patients():
    plan = OLD["Mass"].bootstrap(rng=0).plan(width=0.5)
    assert plan.patients == np.ceil(50 * 600 / TRUTH[:, 1].sum())


def test_one_label_is_planned_alone_or_within_its_family():
    options = {"groups": PATIENT, "n_resamples": 300, "rng": 0}
    alone = fx.compare(NEW["Mass"], OLD["Mass"], **options).plan(difference=0.03).patients
    among = fx.compare(NEW, OLD, **options)
    assert among["Mass"].plan(difference=0.03).patients == alone
    factor = ((stats.norm.isf(0.025 / 3) + 0.8416) / (1.96 + 0.8416)) ** 2
    adjusted = among.with_options(adjust="holm")["Mass"].plan(difference=0.03)
    assert adjusted.patients == pytest.approx(alone * factor, rel=0.01)


def test_more_patients_do_not_shrink_the_variation_between_runs():
    runs = fx.mean([mean(FIRST + shift) for shift in (-0.1, -0.05, 0, 0.05, 0.1)], over="runs")
    pilot = runs.bootstrap(**DRAWS)
    assert pilot.plan(width=0.25).patients > 1.4 * (2 * 1.96 * FIRST.std() / 0.25) ** 2
    with pytest.raises(fx.InputError, match="between runs"):
        pilot.plan(width=0.15)


def test_a_study_plans_for_its_frequent_labels_and_saves_the_plan(tmp_path):
    models, draws = {"old": OLD, "new": NEW}, {"groups": PATIENT, "n_resamples": 300, "rng": 0}
    aims = {"plan_width": 0.04, "plan_difference": 0.03, "plan_power": 0.9}
    with pytest.raises(fx.InputError, match="Hernia"):
        fx.evaluate(models, baseline="old", **aims, **draws)
    table = fx.evaluate(models, baseline="old", min_patients=40, **aims, **draws)
    old, new = (score.frequent_labels(40, groups=PATIENT) for score in (OLD, NEW))
    plans = [score.bootstrap(**draws).plan(width=0.04) for score in (old, new)]
    plans.append(fx.compare(new, old, **draws).plan(difference=0.03, power=0.9))
    assert [row["patients_needed"] for row in table.rows[-3:]] == [one.patients for one in plans]
    assert [row["patients_needed"] is None for row in table.rows[:4]] == [False, False, True, True]
    table.save(tmp_path / "plan.json")
    loaded = fx.Table.load(tmp_path / "plan.json")
    for text in (loaded.methods(), loaded.to_latex(), loaded.to_text(layout="comparison")):
        assert all(f"{one.patients_with_allowance:,}" in text for one in plans)


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        (lambda: fx.compare(mean(FIRST), mean(SECOND), rng=0).plan(), "difference=0.02"),
        (lambda: fx.compare(mean(FIRST), mean(SECOND), rng=0).plan(difference=0), "other than 0"),
        (lambda: fx.compare(mean(FIRST), mean(FIRST), rng=0).plan(difference=1), "no variation"),
        (lambda: mean(FIRST[:39]).bootstrap(rng=0).plan(width=1), "too small"),
        (lambda: OLD.bootstrap(rng=0).plan(width=0.1), "frequent_labels"),
        (lambda: OLD.bootstrap(rng=0).plan(width=5), "fraction"),
        (lambda: OLD.bootstrap(rng=0).plan(width=-1), "above 0"),
        (lambda: OLD.bootstrap(rng=0).plan(difference=0.1), "comparison"),
        (lambda: OLD.bootstrap(rng=0).plan(difference=0.1, power=80), "fraction"),
        (lambda: fx.delong(OLD).plan(width=0.1), "bootstrap"),
        (lambda: fx.evaluate({"m": OLD}, plan_width=0.1, n_resamples=0), "bootstrap"),
        (lambda: fx.evaluate({"m": OLD}, plan_power=0.9), "plan_difference="),
        (lambda: fx.evaluate({"m": OLD}, plan_difference=0.1), "baseline="),
    ],
)
def test_what_cannot_be_planned_is_refused(plan, cause):
    with pytest.raises(fx.InputError, match=cause):
        plan()
