from typing import get_args

import numpy as np
import pytest

import fastcxr as fx
from fastcxr import Table
from fastcxr.stats.options import Method
from tests.display.examples import estimates, leaderboard

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 2, (200, 2))
OLD, NEW = TRUTH + RNG.normal(size=(2, 200, 2))
PATIENT = np.arange(200) // 2


def test_a_bootstrap():
    interval = fx.auroc(TRUTH, NEW).bootstrap(
        groups=PATIENT, n_resamples=1000, rng=3, method="expanded_bca"
    )
    methods = interval.to_table().with_settings(group_name="patient").methods()
    for fact in (
        "AUROC",
        fx.__version__,
        "BCa",
        "95%",
        "1,000",
        "100 patients",
        "seed 3",
        "Student",
    ):
        assert fact in methods
    assert "expanded BCa" in repr(interval)
    assert "Student" not in interval.with_options(method="bca").methods()


@pytest.mark.parametrize("method", get_args(Method))
def test_every_interval_method_has_words(method):
    score, other = (
        fx.sensitivity(TRUTH[:, 0], said) for said in (NEW[:, 0] > 0.5, NEW[:, 1] > 0.5)
    )
    options = {"n_resamples": 50, "rng": 0, "method": method}
    paired = method == "mcnemar"
    interval = fx.compare(score, other, **options) if paired else score.bootstrap(**options)
    assert "_" not in interval.methods() + repr(interval)


def test_many_models_are_counted_and_not_named():
    others = Table.concat({"pooled": fx.auroc(TRUTH, NEW, average="micro")})
    assert "AUROC of 30 models (" in Table.concat([leaderboard(30), others]).methods()


def test_a_rule_for_uncertain_labels_is_told_only_if_there_are_some():
    unsure = np.where(np.arange(200)[:, None] == 0, -1, TRUTH)
    assert "uncertain labels excluded" in fx.auroc(unsure, NEW).methods()
    subgroups = Table.concat(fx.auroc(unsure, NEW).by(PATIENT % 2).values())
    assert subgroups.methods().count("AUROC") == 1
    generated = fx.report_f1(np.ones((3, 14)), -np.ones((3, 14)), labels="chexbert")["Mic-F1-14"]
    assert "uncertain labels counted as negative" in generated.methods()
    assert "uncertain" not in fx.auroc(TRUTH, NEW).methods()


def test_shared_rules_are_told_once_and_a_models_particular_ones_by_its_name():
    cuts = {"old": 0.3, "new": 0.5}
    methods = Table.concat(
        {k: fx.f1(TRUTH, NEW, threshold=t, cut_as_given=True) for k, t in cuts.items()}
    ).methods()
    assert "F1 of old (cut at 0.3); and F1 of new (cut at 0.5)" in methods
    assert methods.endswith("Common to all: unweighted mean over labels.")


def test_the_sides_of_a_comparison_keep_their_rules():
    sides = (fx.f1(TRUTH, NEW, threshold=cut, cut_as_given=True) for cut in (0.3, 0.5))
    methods = fx.compare(*sides, n_resamples=50, rng=0).methods()
    assert "first side: cut at 0.3; second side: cut at 0.5" in methods


def test_rules_that_a_value_does_not_depend_on_are_not_claimed():
    overlap = fx.cam_overlap(BOX, CAM, threshold=0.3, image_size=(8, 8))
    assert "cut at" in overlap.mean_iou().methods()
    assert "cut at" not in overlap.hit_rate().methods()
    assert "interpolation" not in fx.mean_average_recall(BOX, BOX, protocol="coco").methods()


def test_a_comparison():
    scores = fx.auroc(TRUTH, NEW), fx.auroc(TRUTH, OLD)
    options = {"adjust": "bh", "margin": 0.02, "alternative": "greater", "confidence_level": 0.975}
    methods = fx.compare(*scores, rng=0, **options).methods()
    for words in ("one-sided 97.5% CIs", "one-sided bootstrap test", "above 0", "Hochberg"):
        assert words in methods
    assert "margin of 0.02 and a one-sided level of 2.5%" in methods


def test_delong_is_not_called_a_bootstrap():
    scores = fx.auroc(TRUTH, NEW), fx.auroc(TRUTH, OLD)
    plain, clustered = fx.delong(*scores).methods(), fx.delong(*scores, groups=PATIENT).methods()
    assert "DeLong's variance" in plain
    assert "Obuchowski's variance, clustered in 100 groups" in clustered
    assert "bootstrap" not in plain + clustered


def test_each_metric_keeps_its_own_rules():
    table = Table.concat(
        [
            estimates({None: 0.2}, "meteor", {"protocol": "nltk", "n_resamples": 10}),
            estimates({None: 0.5}, "f1", {"uncertain": "positive"}),
        ]
    )
    assert (
        "METEOR (nltk protocol); and F1 (uncertain labels counted as positive)" in table.methods()
    )
    assert "of METEOR is given as percentile 95% CIs from 10 bootstrap" in table.methods()
    assert "Protocol for METEOR: nltk." in repr(table)


BOX = fx.Boxes([[0, 0, 4, 4]], format="xyxy", image="a", label="Mass", score=1.0)
CAM = np.eye(4)[None]


@pytest.mark.parametrize(
    ("compute", "words"),
    [
        (lambda: fx.partial_auroc(TRUTH, NEW, max_fpr=0.1), "partial AUROC to 10% FPR"),
        (lambda: fx.sensitivity_at_specificity(TRUTH, NEW, specificity=0.9), "at 90% specificity"),
        (lambda: fx.f1(TRUTH, NEW, threshold=0.4, cut_as_given=True), "cut at 0.4"),
        (lambda: fx.f1(TRUTH, NEW, threshold=0, zero_division=0), "0/0 scored 0; cut at 0)"),
        (lambda: fx.cam_overlap(BOX, CAM, gate=[False]).mean_iou(), "where a gate was closed"),
        (lambda: fx.roc_curve(TRUTH, NEW), "We computed ROC curves"),
        (lambda: fx.roc_curve(TRUTH, NEW).bootstrap(n_resamples=9), "pointwise percentile 95% CIs"),
        (
            lambda: fx.choose_thresholds(TRUTH, NEW, criterion="sensitivity", target=0.9),
            "for the highest specificity at a sensitivity of at least 90%",
        ),
        (
            lambda: fx.split_by_patient(PATIENT, rng=4),
            "train (70%), validation (10%) and test (20%)",
        ),
        (
            lambda: fx.cam_overlap(BOX, CAM, top_share=0.2, image_size=(8, 8)).mean_iou(),
            "the top 20% of pixels",
        ),
        (
            lambda: fx.mean_average_precision(BOX, BOX, protocol="coco"),
            "mean over IoU 0.5 to 0.95 in steps of 0.05",
        ),
        (lambda: fx.mean_average_precision(BOX, BOX, protocol="coco").at(0.75), "at IoU 0.75;"),
        (lambda: fx.mean_average_precision(BOX, BOX, protocol="vinbigdata"), "at IoU 0.4;"),
        (
            lambda: fx.cam_overlap(BOX, CAM, threshold=0.3, image_size=(8, 8)).accuracy_table(
                [0.1, 0.5], strict=True
            ),
            "cut at 0.3; at T = 0.1 and 0.5; an overlap equal to the threshold is a miss",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
def test_the_defining_settings_are_worded(compute, words):
    assert words in compute().methods()


def test_two_test_sets_are_resampled_apart():
    sides = fx.auroc(TRUTH, NEW), fx.auroc(TRUTH[:150], OLD[:150])
    gap = fx.compare(*sides, paired=False, n_resamples=50, rng=0)
    assert "each test set on its own" in gap.methods()


def test_the_rule_for_too_few_patients_is_told_only_if_it_applied():
    def methods(truth):
        return fx.compare(fx.auroc(truth, NEW), fx.auroc(truth, OLD), rng=0).methods()

    assert "not tested" not in methods(TRUTH)
    with pytest.warns(fx.FastcxrWarning):
        assert "not tested" in methods(np.column_stack([TRUTH[:, 0], np.arange(200) < 3]))


def test_intervals_that_differ_between_models_name_them():
    sites = {"here": fx.auroc(TRUTH, NEW), "there": fx.auroc(TRUTH[:150], OLD[:150])}
    table = Table.concat({name: score.bootstrap(n_resamples=50) for name, score in sites.items()})
    assert "of AUROC for here is" in table.methods()
    assert "Intervals of AUROC for there:" in table.to_text()
