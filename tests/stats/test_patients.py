"""Rows carry their patients and attributes. The oracle is the same call with plain arrays."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastcxr as fx

RNG = np.random.default_rng(5)
PATIENT = RNG.integers(1, 90, 300)
IMAGES = np.array([f"{patient:08d}_{row:03d}.png" for row, patient in enumerate(PATIENT)])
TRUTH = (RNG.random((90, 2)) < [0.5, 0.2])[PATIENT]
RISKS = [TRUTH + RNG.normal(size=(90, 2))[PATIENT] + RNG.normal(size=(300, 2)) for _ in range(3)]
SEX, AGE = np.where(PATIENT % 2, "F", "M"), 15 + PATIENT
LABELS = ["Edema", "Mass"]
DRAWS = {"n_resamples": 128, "rng": 3}


def from_arrays(model=0, rows=slice(None), metric=fx.auroc, **options):
    return metric(TRUTH[rows], RISKS[model][rows], labels=LABELS, **options)


def from_ids(model=0, rows=slice(None), metric=fx.auroc):
    return from_arrays(model, rows, metric, row_ids=IMAGES[rows])


def from_reader(model=0, rows=slice(None), metric=fx.auroc, patient=PATIENT):
    ids = {"image": [f"image{row}" for row in range(300)]}
    truth = pd.DataFrame(TRUTH * 1, columns=LABELS).assign(**ids, patient=patient, sex=SEX, age=AGE)
    risks = pd.DataFrame(RISKS[model], columns=LABELS).assign(**ids)
    return metric(fx.io.read_labels(truth[rows], {"model": risks[rows]}))


FOLDS = [np.equal(PATIENT % 3, fold) for fold in range(3)]
DERIVED = {
    "itself": lambda make: make(),
    "label": lambda make: make()["Mass"],
    "subgroup": lambda make: make().by(SEX)["F"],
    "arithmetic": lambda make: 2 * make(0) - make(1),
    "runs": lambda make: fx.mean([make(run) for run in range(3)], over="runs"),
    "folds": lambda make: fx.mean(make().by(PATIENT % 3), over="folds"),
    "pickled": lambda make: pickle.loads(pickle.dumps(make())),
    "curve": lambda make: make(metric=fx.roc_curve)["Edema"],
}
carrying = pytest.mark.parametrize("make", [from_ids, from_reader])


def assert_same_limits(ours, expected):
    assert_array_equal([ours.low, ours.high], [expected.low, expected.high])
    assert ours.settings["n_groups"] == expected.settings["n_groups"]


@carrying
@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_patients_are_resampled_unless_images_are_asked_for(make, derive):
    result, plain = derive(make), derive(from_arrays)
    interval = result.bootstrap(**DRAWS)
    assert_same_limits(interval, plain.bootstrap(groups=PATIENT, **DRAWS))
    assert interval.settings["group_name"] == "patient"
    by_image = result.bootstrap(groups="image", **DRAWS)
    assert by_image.settings["n_groups"] == 300 and "group_name" not in by_image.settings


@carrying
def test_folds_that_were_scored_apart_keep_their_patients(make):
    ours, plain = (
        fx.mean([scored(0, rows) for rows in FOLDS], over="folds") for scored in (make, from_arrays)
    )
    patients = np.concatenate([PATIENT[rows] for rows in FOLDS])
    assert_same_limits(ours.bootstrap(**DRAWS), plain.bootstrap(groups=patients, **DRAWS))

    leaking = fx.mean([make(0, np.arange(300) % 2 == fold) for fold in (0, 1)], over="folds")
    with pytest.raises(fx.InputError, match="more than one fold"):
        leaking.bootstrap(**DRAWS)
    assert leaking.bootstrap(groups="image", **DRAWS).settings["n_groups"] == 300


@carrying
def test_comparisons_resample_patients(make):
    expected = fx.compare(from_arrays(0), from_arrays(1), groups=PATIENT, **DRAWS)
    assert_same_limits(fx.compare(make(0), make(1), **DRAWS), expected)

    sites = SEX == "F", SEX == "M"
    patients = tuple(PATIENT[rows] for rows in sites)
    plain = [from_arrays(0, rows) for rows in sites]
    expected = fx.compare(*plain, paired=False, groups=patients, **DRAWS)
    scores = [make(0, rows) for rows in sites]
    assert_same_limits(fx.compare(*scores, paired=False, **DRAWS), expected)
    assert fx.compare(*scores, paired=False, groups="image", **DRAWS).settings["n_groups"] == 300


def test_paired_scores_must_agree_on_their_patients():
    first = from_reader(0)
    expected = fx.compare(first, from_reader(1), **DRAWS)
    renamed = from_reader(1, patient=[f"case-{patient}" for patient in PATIENT])
    assert_same_limits(fx.compare(first, renamed, **DRAWS), expected)
    unaware = from_arrays(1, row_ids=first.row_ids)
    assert fx.compare(unaware, first, **DRAWS).low == pytest.approx(-expected.high)

    merged = from_reader(1, patient=PATIENT // 2)
    for join in (fx.compare, lambda a, b: a - b, lambda a, b: fx.mean([a, b], over="runs")):
        with pytest.raises(fx.InputError, match="disagree on the patients"):
            join(first, merged)


def test_a_pandas_index_names_patients():
    truth, risks = (pd.DataFrame(cells, IMAGES, LABELS) for cells in (TRUTH, RISKS[0]))
    expected = from_arrays().bootstrap(groups=PATIENT, **DRAWS)
    assert_same_limits(fx.auroc(truth, risks).bootstrap(**DRAWS), expected)


@carrying
def test_frequent_labels_and_reweighting_count_patients(make):
    score = make()
    positive_patients = len(set(PATIENT[TRUTH[:, 1]]))
    assert positive_patients < TRUTH[:, 1].sum()
    assert score.frequent_labels(positive_patients + 1).labels == ("Edema",)
    assert score.frequent_labels(positive_patients + 1, groups="image").labels == tuple(LABELS)

    distinct, position = np.unique(PATIENT, return_inverse=True)
    counts = np.random.default_rng(0).poisson(size=(3, len(distinct)))
    expected = from_arrays().reweight(counts[:, position]).value
    assert_array_equal(score.reweight(counts).value, expected)
    assert_array_equal(score.reweight(counts[:, position]).value, expected)


@pytest.mark.filterwarnings("ignore:auroc is undefined")
def test_subgroups_and_strata_are_named_as_in_the_commands():
    score, plain = from_reader(), from_arrays()
    band = np.select([AGE < 40, AGE < 60], ["<40", "40 to <60"], ">=60")

    def values(parts):
        return {key: part.value for key, part in parts.items()}

    for name, columns in {
        "sex": SEX,
        "age=40,60": band,
        "sex*age=40,60": {1: SEX, 2: band},
    }.items():
        assert values(score.by(name)) == values(plain.by(columns))
    assert list(score.by("age=60,40")) == ["<40", "40 to <60", ">=60"]
    derived = pickle.loads(pickle.dumps(1 - score["Edema"]))
    assert values(derived.by("sex")) == values((1 - plain["Edema"]).by(SEX))
    expected = plain.bootstrap(groups=PATIENT, strata=SEX, **DRAWS)
    assert_same_limits(score.bootstrap(strata="sex", **DRAWS), expected)

    folds = fx.mean([from_reader(0, rows) for rows in FOLDS], over="folds")
    women = fx.mean([from_arrays(0, rows & (SEX == "F")) for rows in FOLDS], over="folds")
    assert folds.by("sex")["F"].value == pytest.approx(women.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda: from_arrays().by("sex"),
        lambda: from_reader().by("height"),
        lambda: from_reader().by("age=old"),
        lambda: from_reader().by("sex*sex"),
        lambda: from_reader().bootstrap(groups="sex"),
        lambda: from_arrays().bootstrap(groups="patient"),
    ],
)
def test_names_that_mean_nothing_are_refused(call):
    with pytest.raises(fx.InputError):
        call()


def test_rows_in_an_unknown_order_take_no_array():
    plain = from_arrays()
    shuffled = plain._changed(rows=replace(plain._rows, in_known_order=False).described(PATIENT))
    assert_same_limits(shuffled.bootstrap(**DRAWS), plain.bootstrap(groups=PATIENT, **DRAWS))
    for score in (shuffled, plain - shuffled):
        for given in (PATIENT, pd.Series(PATIENT), dict(enumerate(PATIENT))):
            with pytest.raises(fx.InputError, match="shuffled"):
                score.bootstrap(groups=given)
        with pytest.raises(fx.InputError, match="shuffled"):
            score.by(SEX)
