"""Thresholds on the wrong scale, and thresholds that meet the rows that chose them."""

import json

import numpy as np
import pytest
from scipy.special import expit

import fastcxr as fx
from fastcxr.stats.partitions import deal_folds
from tests.classification.studies import random_study

TRUTH, LOGITS, OTHER, PATIENT = random_study()
RISKS = expit(LOGITS)


@pytest.mark.parametrize(
    "metric", [fx.f1, fx.accuracy, fx.balanced_accuracy, fx.exact_match, fx.kappa]
)
@pytest.mark.parametrize(
    ("scores", "cut"), [(LOGITS, 0.5), (100 * RISKS, [0.2, 0.3, 0.4]), (RISKS, 50), (RISKS, -1)]
)
def test_a_threshold_on_another_scale_stops_unless_it_is_meant(metric, scores, cut):
    with pytest.raises(fx.InputError, match="cut_as_given=True"):
        metric(TRUTH, scores, threshold=cut)
    meant = metric(TRUTH, scores, threshold=cut, cut_as_given=True)
    assert meant.value == pytest.approx(metric(TRUTH, scores >= cut).value, nan_ok=True)


def test_chosen_thresholds_remember_their_scale(tmp_path):
    for chosen_on, other_scale in [(LOGITS, RISKS), (RISKS, LOGITS)]:
        fx.choose_thresholds(TRUTH[:200], chosen_on[:200]).save(tmp_path / "cuts.json", model="m")
        cuts = fx.Thresholds.load(tmp_path / "cuts.json")
        assert cuts.model == "m"
        expected = fx.f1(TRUTH[200:], chosen_on[200:] >= cuts.per_label).value
        assert fx.f1(TRUTH[200:], chosen_on[200:], threshold=cuts).value == expected
        with pytest.raises(fx.InputError, match="cut_as_given"):
            fx.f1(TRUTH[200:], other_scale[200:], threshold=cuts)
    with pytest.raises(fx.InputError, match="cut_as_given"):
        cuts.apply(LOGITS)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("criterion", "target"),
    [("youden", None), ("f1", None), ("mcc", None), ("sensitivity", 0.8), ("specificity", 0.9)],
)
def test_each_fold_is_cut_where_the_other_folds_would_choose(criterion, target, seed):
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.arange(90) // 3)
    truth = np.isin(patient, range(2 + 3 * seed)) & (rng.random(90) < 0.9)
    scores = (truth * (seed % 3) + rng.normal(size=90)).round(1 + seed % 2)
    weight = rng.integers(1, 4, 90) if seed % 2 else np.ones(90)
    rule = {"criterion": criterion, "target": target}
    cuts = fx.choose_thresholds(
        truth, scores, groups=patient, rng=seed, sample_weight=weight, **rule
    )
    kind = [1 + (not rows.any()) - rows.all() for rows in (truth[patient == p] for p in range(30))]
    fold, said = deal_folds(np.array(kind), seed)[patient], np.empty(90)
    for held in (fold == number for number in range(5)):
        rest = fx.choose_thresholds(
            truth[~held], scores[~held], sample_weight=weight[~held], **rule
        )
        highest = scores[~held].max()  # above it, nothing is called positive
        said[held] = (scores[held] >= rest.per_label) & (rest.per_label <= highest)
    ours = fx.accuracy(truth, scores, threshold=cuts, sample_weight=weight)
    assert ours.reweight(np.eye(90)).value.tolist() == (said == truth).tolist()
    assert (
        cuts.per_label
        == fx.choose_thresholds(truth, scores, sample_weight=weight, **rule).per_label
    )


def test_useless_scores_get_no_credit_though_a_patients_images_are_alike():
    rng, patient = np.random.default_rng(0), np.arange(240) // 4
    truth, noise = (rng.random((60, 100)) < 0.3)[patient], rng.normal(size=(60, 100))[patient]
    cuts = fx.choose_thresholds(truth, noise, groups=patient)
    assert fx.balanced_accuracy(truth, cuts.apply(noise)).value > 0.57
    assert fx.balanced_accuracy(truth, noise, threshold=cuts).value == pytest.approx(0.5, abs=0.025)


def test_the_interval_allows_for_the_folds_other_thresholds():
    cuts = fx.choose_thresholds(TRUTH, LOGITS, groups=PATIENT)
    fitted, fixed = (
        fx.specificity(TRUTH, LOGITS, threshold=cuts),
        fx.specificity(TRUTH, cuts.apply(LOGITS)),
    )
    errors = [score.bootstrap(groups=PATIENT, rng=0).standard_error for score in (fitted, fixed)]
    assert errors[0] > 1.1 * errors[1]


def test_a_label_with_one_positive_patient_is_left_out_and_keeps_its_threshold():
    truth = np.column_stack([TRUTH[:, 0], PATIENT[0] == PATIENT, np.isin(PATIENT, PATIENT[:2])])
    cuts = fx.choose_thresholds(truth, LOGITS, groups=PATIENT)
    score = fx.sensitivity(truth, LOGITS, threshold=cuts)
    assert np.isnan(score.per_label).tolist() == [False, True, False]
    assert np.isfinite(cuts.per_label).all()


def test_the_same_rows_are_known_in_any_order_and_from_any_file(tmp_path):
    path, ids = tmp_path / "cuts.json", np.arange(400)
    cuts = fx.choose_thresholds(TRUTH, LOGITS)
    expected = fx.f1(TRUTH, LOGITS, threshold=cuts, row_ids=ids).value
    assert expected < fx.f1(TRUTH, cuts.apply(LOGITS)).value
    cuts.save(path)
    document = json.loads(path.read_text())
    for fit in document["fits"].values():  # as the first release wrote it
        del fit["scores_key"], fit["probabilities"], fit["by_patient"]
    (tmp_path / "first.json").write_text(json.dumps(document))
    for loaded in map(fx.Thresholds.load, (path, tmp_path / "first.json")):
        score = fx.f1(TRUTH[::-1], LOGITS[::-1], threshold=loaded, row_ids=ids[::-1])
        assert score.value == expected

    by_patient = fx.choose_thresholds(TRUTH, LOGITS, groups=PATIENT)
    by_patient.save(path)
    for without_patients in (by_patient, fx.Thresholds.load(path)):
        with pytest.raises(fx.InputError, match="groups="):
            fx.f1(TRUTH[::-1], LOGITS[::-1], threshold=without_patients)


def test_other_rows_whose_positives_score_alike_are_cut_as_chosen():
    truth = [1, 1, 0, 0, 0, 0]
    cuts = fx.choose_thresholds(truth, [5, 4, 1, 2, 2, 3])
    assert fx.specificity(truth, [4, 5, 4, 1, 1, 1], threshold=cuts).value == 0.75
