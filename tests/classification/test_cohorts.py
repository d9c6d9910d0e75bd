"""A cohort in place of arrays: the same figures, by patient, with nothing passed twice."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

import fastcxr as fx
from fastcxr.data.metrics import REGISTRY

rng = np.random.default_rng(0)
N, FINDINGS = 240, ["Edema", "Mass"]
IDS = np.array([f"img{row}" for row in range(N)])
PATIENT = rng.integers(0, 70, N)
SEX = np.array(["F", "M"])[PATIENT % 2]
TRUTH = (rng.random((70, 2)) < 0.4)[PATIENT].astype(int)
OLD, NEW = (1 / (1 + np.exp(1 - gain * TRUTH - rng.normal(size=(N, 2)))) for gain in (1, 2))
DRAWS = {"n_resamples": 128, "rng": 0}
METRICS = {
    entry.info.name: entry
    for entry in REGISTRY.values()
    if entry.family == "classification" and entry.needs != "regions"
}


def table(values, **more):
    return pd.DataFrame({"id": IDS, **more, **dict(zip(FINDINGS, values.T, strict=True))})


@pytest.fixture(scope="module")
def cohort():
    models = {"old": table(OLD), "new": table(NEW)[::-1]}
    return fx.io.read_labels(table(TRUTH, patient=PATIENT, sex=SEX), models)


def plain(function, scores=NEW, **options):
    return function(TRUTH, scores, labels=FINDINGS, **options)


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_resamples_the_patients(cohort, name):
    metric = METRICS[name]
    options = {"threshold": 0.5} if metric.needs == "decisions" else {}
    got = metric(cohort, "new", **options).bootstrap(**DRAWS)
    expected = plain(metric, **options).bootstrap(groups=PATIENT, **DRAWS)
    np.testing.assert_array_equal([got.low, got.high], [expected.low, expected.high])


def test_comparisons_and_subgroups_need_no_arrays(cohort):
    new, old = fx.auroc(cohort, "new"), fx.auroc(cohort, "old")
    arrays = plain(fx.auroc), plain(fx.auroc, OLD)
    assert fx.compare(new, old, **DRAWS).low == fx.compare(*arrays, groups=PATIENT, **DRAWS).low
    clustered, independent = fx.delong(new, old), fx.delong(new, old, groups="image")
    assert clustered.low == pytest.approx(fx.delong(*arrays, groups=PATIENT).low)
    assert fx.delong(plain(fx.auroc, row_ids=IDS), old).low == pytest.approx(clustered.low)
    assert independent.low == pytest.approx(fx.delong(*arrays).low)
    assert [test.settings["variance"] for test in (clustered, independent)] == [
        "obuchowski",
        "delong",
    ]
    women = SEX == "F"
    assert new.by("sex")["F"].value == pytest.approx(roc_auc_score(TRUTH[women], NEW[women]))


def test_an_array_goes_by_position_and_a_frame_by_id_and_name(cohort):
    expected = roc_auc_score(TRUTH, NEW, average=None)
    shuffled = table(NEW).sample(frac=1, random_state=0)[["Mass", "id", "Edema"]]
    by_index = shuffled.set_index("id")
    for scores in (NEW, shuffled, by_index, pl.DataFrame(shuffled.to_dict("list"))):
        np.testing.assert_allclose(fx.auroc(cohort, scores).per_label, expected)
    for scores in ("new", NEW, NEW[:, 1], shuffled, by_index["Mass"]):
        assert fx.auroc(cohort, scores, labels="mass").value == pytest.approx(expected[1])
    with pytest.raises(fx.InputError):
        fx.auroc(cohort, shuffled[1:])


@pytest.mark.parametrize(
    ("scores", "options", "cause"),
    [
        (None, {}, "several models.*'old', 'new'"),
        ("newer", {}, "no model 'newer'"),
        (NEW[1:], {}, "239"),
        ("new", {"labels": ["Hernia"]}, "no label Hernia"),
        ("new", {"row_ids": IDS}, "row_ids"),
        ("new", {"sample_weight": pd.Series(1.0, IDS[::-1])}, "sample_weight"),
    ],
)
def test_mistakes(cohort, scores, options, cause):
    with pytest.raises(fx.InputError, match=cause):
        fx.auroc(cohort, scores, **options)


def test_arrays_have_no_models():
    with pytest.raises(fx.InputError, match="Pass the predictions"):
        fx.auroc(TRUTH)


def test_the_rule_for_blanks_comes_along_unless_it_is_overruled():
    blanks = np.where(rng.random((N, 2)) < 0.2, np.nan, TRUTH)
    cohort = fx.io.read_labels(table(blanks), table(NEW), missing="negative")
    assert fx.auroc(cohort).value == pytest.approx(roc_auc_score(np.nan_to_num(blanks), NEW))
    dropped = fx.auroc(cohort, missing="drop")
    assert dropped.value == fx.auroc(blanks, NEW, missing="drop").value
    assert not any("negative" in note for note in dropped.notes)


def test_a_readers_uncertain_decision_is_not_ranked_below_no():
    reads = np.where(NEW > 0.6, 1, np.where(NEW > 0.4, -1, 0))
    cohort = fx.io.read_labels(table(TRUTH), table(reads))
    with pytest.raises(fx.InputError, match="uncertain="):
        fx.auroc(cohort)
    with pytest.warns(fx.FastcxrWarning, match="0 or 1"):
        score = fx.auroc(cohort, uncertain="positive")
    assert score.value == pytest.approx(roc_auc_score(TRUTH, NEW > 0.4))


def test_one_class_for_each_row():
    classes = np.array(["covid", "normal", "pneumonia"])
    diagnosis, chances = rng.choice(classes, N), rng.dirichlet(np.ones(3), N)
    called = classes[chances.argmax(axis=1)]
    models = {
        "scores": pd.DataFrame(chances, columns=classes).assign(id=IDS),
        "names": pd.DataFrame({"id": IDS, "prediction": called}),
    }
    cohort = fx.io.read_labels(pd.DataFrame({"id": IDS, "label": diagnosis}), models)
    for model in models:
        assert fx.accuracy(cohort, model).value == pytest.approx(accuracy_score(diagnosis, called))
    with pytest.raises(fx.InputError, match="a score for each class"):
        fx.auroc(cohort, "names")


@pytest.mark.parametrize(("groups", "of_arrays"), [(None, PATIENT), ("image", None)])
def test_cross_fitting_keeps_patients_whole(cohort, groups, of_arrays):
    chosen = fx.choose_thresholds(cohort, "new", criterion="f1", groups=groups)
    arrays = {"row_ids": IDS}
    expected = plain(fx.choose_thresholds, criterion="f1", groups=of_arrays, **arrays)
    got = fx.f1(cohort, "new", threshold=chosen)
    assert got.value == plain(fx.f1, threshold=expected, **arrays).value


def test_saved_thresholds_are_cross_fitted_by_the_cohorts_patients(cohort, tmp_path):
    chosen = fx.choose_thresholds(cohort, "new")
    chosen.save(tmp_path / "cuts.json")
    loaded = fx.Thresholds.load(tmp_path / "cuts.json")
    values = [fx.f1(cohort, "new", threshold=cuts).value for cuts in (chosen, loaded)]
    assert values[0] == values[1] != plain(fx.f1, threshold=chosen.per_label).value


def test_ids_that_name_the_patient():
    names = [f"{patient + 1:08}_{row:03}.png" for row, patient in enumerate(PATIENT)]
    expected = plain(fx.auroc).bootstrap(groups=PATIENT, **DRAWS).low
    frames = (pd.DataFrame(values, names, FINDINGS) for values in (TRUTH, NEW))
    for score in (fx.auroc(*frames), plain(fx.auroc, row_ids=names)):
        assert score.bootstrap(**DRAWS).low == expected


def test_a_threshold_may_spell_its_finding_otherwise(cohort):
    got = fx.f1(cohort, "new", threshold={"mass": 0.4, "Oedema": 0.6})
    assert got.value == plain(fx.f1, threshold=[0.6, 0.4]).value


def test_a_score_says_how_its_thresholds_were_chosen_on_other_rows(cohort):
    chosen = fx.choose_thresholds(TRUTH[:100], OLD[:100], labels=FINDINGS)
    score = fx.f1(cohort, "new", threshold=chosen)
    for text in (repr(score), score.methods()):
        assert "Youden" in text and "100" in text
