import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import fastcxr as fx
from tests.classification.studies import SMALL_S, SMALL_Y, random_study, studies
from tests.classification.test_ranking import averages, close, coarse_scores
from tests.reference.classification import operating_points

decisions = studies(("i8",), st.integers(0, 1), min_labels=2)


@given(study=decisions, average=averages, zero=st.sampled_from([0, 1]))
def test_rates_equal_scikit_learn(study, average, zero):
    y, called, w = study
    options = {"average": average, "sample_weight": w, "zero_division": zero}
    for ours, theirs in (
        (fx.f1, metrics.f1_score),
        (fx.sensitivity, metrics.recall_score),
        (fx.ppv, metrics.precision_score),
    ):
        close(ours(y, called, **options).value, theirs(y, called, **options))
    by_label = options | {"average": None}
    for ours, theirs in ((fx.specificity, metrics.recall_score), (fx.npv, metrics.precision_score)):
        close(ours(y, called, **options).per_label, theirs(1 - y, 1 - called, **by_label))
    options["average"] = "samples"
    close(fx.f1(y, called, **options).value, metrics.f1_score(y, called, **options))
    close(
        fx.exact_match(y, called, sample_weight=w).value,
        metrics.accuracy_score(y, called, sample_weight=w),
    )


@given(study=decisions)
def test_mcc_equals_scikit_learn(study):
    y, called, w = study
    called[1] = 1 - called[0]
    expected = [
        metrics.matthews_corrcoef(a, b, sample_weight=w) for a, b in zip(y.T, called.T, strict=True)
    ]
    close(fx.mcc(y, called, sample_weight=w).per_label, expected)


@pytest.mark.parametrize("zero", [0, 1, math.nan])
def test_f1_is_defined_whenever_there_is_an_error(zero):
    assert fx.f1([1, 0], [0, 0], zero_division=zero).value == 0


def test_readings_of_example_based_f1():
    y, called = [[1, 0], [1, 0], [0, 0], [1, 1]], [[1, 0], [0, 1], [0, 0], [1, 0]]
    assert fx.exact_match(y, called).value == 0.5
    values = [fx.f1(y, called, average="samples", zero_division=z).value for z in (0, 1, math.nan)]
    assert values == pytest.approx([5 / 12, 2 / 3, 5 / 9])


def test_the_result_names_its_uncertain_policy():
    for policy, expected in (("negative", 1), ("positive", 2 / 3)):
        score = fx.f1([1, -1], [1, 0], uncertain=policy)
        assert (score.value, score.settings["uncertain"]) == (pytest.approx(expected), policy)


def test_scores_are_not_mistaken_for_decisions():
    with pytest.raises(fx.InputError, match=r"0\.2 in row 0.*threshold="):
        fx.f1(SMALL_Y, SMALL_S)
    with pytest.raises(fx.InputError, match=r"-1 in row 1.*uncertain="):
        fx.f1(SMALL_Y, [0, -1, 0, 1])
    assert fx.f1(SMALL_Y, [0, -1, 0, 1], uncertain="positive").value == 1


def test_a_score_at_the_threshold_is_positive():
    for dtype in ("f4", "f8"):
        assert fx.sensitivity([0, 1], np.array([0.1, 0.7], dtype), threshold=0.7).value == 1


def merit(criterion, tp, fp, fn, tn):
    sens, spec = tp / (tp + fn), tn / (tn + fp)
    spread = math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return {
        "youden": sens + spec - 1,
        "f1": 2 * tp / (2 * tp + fp + fn),
        "mcc": (tp * tn - fp * fn) / spread if spread else 0,
        "sensitivity": spec if sens >= 0.75 - 1e-13 else -1,
        "specificity": sens if spec >= 0.75 - 1e-13 else -1,
    }[criterion]


@coarse_scores
@pytest.mark.parametrize("criterion", ["youden", "f1", "mcc", "sensitivity", "specificity"])
@given(study=studies(("f8",), st.integers(0, 8)))
def test_the_chosen_threshold_is_the_best(criterion, study):
    y, s, w = study[0][:, 0], study[1][:, 0], study[2]
    target = 0.75 if criterion in ("sensitivity", "specificity") else None
    chosen = fx.choose_thresholds(y, s, criterion=criterion, target=target, sample_weight=w)
    tn, fp, fn, tp = metrics.confusion_matrix(y, chosen.apply(s), sample_weight=w).ravel()
    best = max(merit(criterion, *point[1:]) for point in operating_points(y, s, w))
    close(merit(criterion, tp, fp, fn, tn), best)


def test_thresholds_are_stored_and_applied_by_name(tmp_path):
    y, s, test_scores, _ = random_study()
    names = ["Edema", "Mass", "Hérnia"]
    chosen = fx.choose_thresholds(y, s, labels=names, criterion="f1")
    chosen.save(tmp_path / "cuts.json")
    loaded = fx.Thresholds.load(tmp_path / "cuts.json")
    assert (loaded.per_label == chosen.per_label).all()
    assert loaded.settings == chosen.settings
    truth, scores = (pd.DataFrame(a, columns=names)[names[::-1]] for a in (y, test_scores))
    expected = metrics.f1_score(y, test_scores >= chosen.per_label, average=None)[::-1]
    close(fx.f1(truth, scores, threshold=loaded).per_label, expected)
    close(fx.f1(truth, loaded.apply(scores)).per_label, expected)
    with pytest.raises(fx.InputError, match="no entry for Nodule"):
        fx.f1(y, s, labels=["Edema", "Mass", "Nodule"], threshold=loaded)


def test_a_label_without_a_threshold_is_left_out_aloud():
    y, s, _, _ = random_study()
    with pytest.warns(fx.FastcxrWarning, match="only one class"):
        chosen = fx.choose_thresholds(y * [1, 1, 0], s)
    with pytest.warns(fx.FastcxrWarning, match="No threshold could be chosen for '2'"):
        score = fx.f1(y[1:], s[1:], threshold=chosen)
    close(score.value, score.per_label[:2].mean())


VERSION_1 = {
    "format": "fastcxr-thresholds",
    "format_version": 1,
    "fastcxr_version": "0.1.0",
    "thresholds": {"Edema": 0.25, "Mass": None, "Hernia": "inf"},
    "settings": {"criterion": "youden"},
}


def test_format_version_1_opens(tmp_path):
    (tmp_path / "cuts.json").write_text(json.dumps(VERSION_1), encoding="utf-8-sig")
    loaded = fx.Thresholds.load(tmp_path / "cuts.json")
    close(loaded.per_label, [0.25, np.nan, np.inf])
    assert (loaded.labels, loaded.settings) == (("Edema", "Mass", "Hernia"), VERSION_1["settings"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(VERSION_1 | {"format_version": 2}), "Upgrade"),
        (json.dumps(VERSION_1 | {"thresholds": {"Edema": "high"}}), "Edema the threshold 'high'"),
        (json.dumps(VERSION_1)[:-9], "line 1"),
        ("[" * 100_000, "cannot be read"),
        ("[]", "not a file of thresholds"),
    ],
    ids=range(5),
)
def test_a_bad_file_of_thresholds(tmp_path, text, message):
    (tmp_path / "cuts.json").write_text(text)
    with pytest.raises(fx.InputError, match=message):
        fx.Thresholds.load(tmp_path / "cuts.json")
