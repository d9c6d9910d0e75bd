"""Models are compared on the same labels, by the same rules, and on folds that do not leak."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fastcxr as fx

RNG = np.random.default_rng(0)
LABELS, PATIENT = ["Edema", "Mass", "Hernia"], np.arange(600) // 3
TRUTH = (RNG.random((600, 3)) < 0.3).astype(int)
TRUTH[:, 2] = PATIENT < 10  # 30 positive rows of 10 patients
SCORES, BETTER = RNG.normal(TRUTH), RNG.normal(1.5 * TRUTH)
UNSURE = np.where(RNG.random((600, 3)) < 0.1, -1, TRUTH)
DRAWS = {"groups": PATIENT, "n_resamples": 100, "rng": 0}
AUC, BETTER_AUC = (fx.auroc(TRUTH, scores, labels=LABELS) for scores in (SCORES, BETTER))

COMPARISONS = [
    partial(fx.evaluate, baseline="a", **DRAWS),
    partial(fx.rank, **DRAWS),
    partial(fx.mean, over="runs"),
]


@pytest.mark.parametrize("compare", COMPARISONS)
@pytest.mark.parametrize(
    ("metric", "setting", "values"),
    [
        (fx.sensitivity_at_specificity, "specificity", (0.8, 0.9)),
        (fx.auroc, "uncertain", ("drop", "positive")),
        (fx.auroc, "average", ("macro", "micro")),
        (fx.auroc, "sample_weight", (None, 1 + PATIENT % 2)),
        (fx.auroc, "sample_weight", (1 + PATIENT % 3, 1 + PATIENT % 2)),
        (fx.partial_auroc, "max_fpr", (0.1, 0.2)),
    ],
)
def test_a_model_is_not_compared_with_itself_under_other_rules(compare, metric, setting, values):
    a, b = (metric(UNSURE, SCORES, **{setting: value}) for value in values)
    with pytest.raises(fx.InputError):
        compare({"a": a, "b": b})
    compare({"a": b, "b": metric(UNSURE, BETTER, **{setting: values[1]})})


@pytest.mark.parametrize("compare", COMPARISONS)
def test_each_model_may_have_its_own_threshold(compare):
    a, b = (fx.f1(TRUTH, SCORES, threshold=cut) for cut in (0, 1))
    values = [row["value"] for row in compare({"a": a, "b": b}).to_table().rows]
    assert {a.value, (a.value + b.value) / 2} & set(values)


@pytest.mark.parametrize(
    "compare", [*COMPARISONS, fx.evaluate, partial(fx.evaluate, paired=False, n_resamples=0)]
)
def test_a_model_that_lacks_a_label_stops_the_study(compare):
    short = BETTER_AUC[LABELS[:2]]
    for models in ({"a": AUC, "b": short}, {"a": short, "b": AUC}, {"a": AUC, "b": short["Mass"]}):
        with pytest.raises(fx.InputError, match="Hernia"):
            compare(models)
    compare({"a": AUC[LABELS[:2]], "b": short})


@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
def test_a_model_gains_no_mean_by_never_calling_a_hard_label():
    full = fx.ppv(TRUTH, SCORES > 0.5)
    shy = fx.ppv(TRUTH, (SCORES > 0.5) * [1, 1, 0])
    rows = fx.evaluate({"full": full, "shy": shy}, baseline="full", n_resamples=0).rows
    assert shy.value > full.value
    assert [row["value"] for row in rows if row["label"] is None] == [full.value, None, 0]


@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
def test_a_subgroup_without_a_label_has_a_gap_but_no_mean():
    late = PATIENT >= 50
    rows = fx.evaluate({"m": AUC}, by={"late": late}, n_resamples=0).rows
    early, shared = AUC.by(late)[False], AUC[LABELS[:2]].by(late)
    expected = [AUC.value, early.value, None, shared[False].value - shared[True].value]
    assert [row["value"] for row in rows if row["label"] is None] == pytest.approx(expected)


def test_folds_that_share_patients_are_refused():
    def apart(fold):
        parts = [np.flatnonzero(fold == k) for k in range(2)]
        return [fx.auroc(TRUTH[rows, 0], SCORES[rows, 0], row_ids=rows) for rows in parts]

    by_id = dict(enumerate(PATIENT))
    for folds_of in (apart, AUC["Edema"].by):
        leaking, whole = (
            fx.mean(folds_of(fold), over="folds") for fold in (np.arange(600) % 2, PATIENT % 2)
        )
        for use in (
            lambda score: score.bootstrap(groups=by_id, n_resamples=100, rng=0),
            lambda score: fx.compare(score, 2 * score, groups=by_id, n_resamples=100, rng=0),
            lambda score: fx.evaluate({"m": score}, groups=by_id, n_resamples=0),
        ):
            use(whole)
            with pytest.raises(fx.InputError, match="200 of 200 patients"):
                use(leaking)


def test_frequent_labels_count_patients_and_not_rows():
    assert AUC.frequent_labels().labels == tuple(LABELS)
    frequent = AUC.frequent_labels(groups=PATIENT)
    assert frequent.value == pytest.approx(roc_auc_score(TRUTH[:, :2], SCORES[:, :2]))
    assert "20+ positive patients" in frequent.to_text()
    assert "20+ positive patients" in frequent.methods()
    # A model that calls everything positive does not make a label frequent.
    ppv = fx.ppv(TRUTH, np.ones_like(TRUTH), labels=LABELS)
    assert ppv.frequent_labels(11, groups=PATIENT).labels == frequent.labels
    assert ppv.frequent_labels(10, groups=PATIENT).labels == tuple(LABELS)
    kappa = fx.kappa(TRUTH, SCORES > 0.5, labels=LABELS)
    assert kappa.frequent_labels(groups=PATIENT).labels == frequent.labels
    with pytest.raises(fx.InputError, match="min_patients="):
        AUC.frequent_labels(500, groups=PATIENT)


def test_frequent_labels_follow_the_rule_for_uncertain_labels():
    truth = np.column_stack([TRUTH[:, 0], TRUTH[:, 2] - (PATIENT > 150)])
    for rule, kept in (("drop", 1), ("positive", 2)):
        score = fx.auroc(truth, SCORES[:, :2], uncertain=rule)
        assert len(score.frequent_labels(groups=PATIENT).labels) == kept


def test_frequent_labels_of_boxes_are_those_with_true_boxes():
    image, label = [*range(30), 0, 1, 1], ["Mass"] * 30 + ["Nodule"] * 3
    boxes = {"format": "xywh", "image": image, "label": label}
    truth, found = fx.Boxes([[0, 0, 9, 9]] * 33, **boxes), [[0, 0, 9, 8]] * 33
    for score in (
        fx.mean_average_precision(truth, fx.Boxes(found, score=range(33), **boxes), protocol="voc"),
        fx.box_overlap(truth, fx.Boxes(found, **boxes), candidates="best").mean_iou(),
    ):
        assert score.frequent_labels(3).labels == ("Mass",)
        assert score.frequent_labels(2).labels == ("Mass", "Nodule")


def test_the_mean_of_frequent_labels_stands_beside_the_full_mean():
    models = {"a": AUC, "b": BETTER_AUC}
    full = fx.evaluate(models, baseline="a", **DRAWS)
    table = fx.evaluate(models, baseline="a", min_patients=20, **DRAWS)
    a, b = (score[LABELS[:2]] for score in models.values())
    added = [a.bootstrap(**DRAWS), b.bootstrap(**DRAWS), fx.compare(b, a, **DRAWS)]
    expected = [*full.rows, *(result.to_table().rows[-1] for result in added)]
    for column in ("value", "low", "high", "p_value"):
        assert [row[column] for row in table.rows] == [row.get(column) for row in expected]
    assert [row["min_patients"] for row in table.rows[-4:]] == [None, 20, 20, 20]
    for layout in ("labels", "comparison", "models"):
        text = table.to_text(layout=layout, width=200)
        assert all(f"{row['value']:.4f}" in text for row in table.rows), layout
    ranked = fx.rank(models, min_patients=20, **DRAWS)
    assert [row["value"] for row in ranked.rows] == [BETTER_AUC.value, AUC.value, b.value, a.value]
    assert ranked.to_text().count("ranked") == 2


def test_a_table_prints_no_mean_in_which_errors_cancel():
    risks = 1 / (1 + np.exp(1 - SCORES * [0.5, 1, 2]))
    slopes = fx.calibration_slope(TRUTH, risks, labels=LABELS)
    for layout in ("labels", "comparison", "models"):
        text = fx.evaluate({"m": slopes}, n_resamples=0).to_text(layout=layout)
        assert f"{slopes.value:.4f}" not in text
        assert all(f"{slope:.4f}" in text for slope in slopes.per_label)


def test_a_long_sum_of_scores_is_a_score():
    values = RNG.normal(size=(400, 30))
    total = sum(fx.from_values(row, name="v") for row in values) / 400
    assert total.value == pytest.approx(values.mean())
    draws = {"method": "percentile", "n_resamples": 64, "rng": 0}
    expected = fx.from_values(values.mean(axis=0), name="v").bootstrap(**draws)
    assert total.bootstrap(**draws).low == pytest.approx(expected.low)
    # Part of a formula keeps its own rows when the formula grows.
    half = (AUC + AUC).by(PATIENT % 2)[0]
    assert (half - AUC).value == pytest.approx(2 * AUC.by(PATIENT % 2)[0].value - AUC.value)
