import numpy as np
import pytest

import fastcxr as fx
from fastcxr import Table
from tests.tables.examples import estimates

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 2, (200, 2))
OLD, NEW = TRUTH + RNG.normal(size=(2, 200, 2))
PATIENT = np.arange(200) // 2


def test_a_bootstrap():
    interval = fx.auroc(TRUTH, NEW).bootstrap(groups=PATIENT, n_resamples=1000, rng=3, method="bca")
    assert interval.to_table().with_settings(group_name="patient").methods() == (
        "We computed AUROC (unweighted mean over labels; uncertain labels excluded) with fastcxr "
        f"{fx.__version__}. Uncertainty is given as BCa 95% CIs from 1,000 bootstrap resamples of "
        "100 patients (seed 3)."
    )


def test_a_comparison():
    scores = fx.auroc(TRUTH, NEW), fx.auroc(TRUTH, OLD)
    options = {"adjust": "bh", "margin": 0.02, "alternative": "greater", "confidence_level": 0.975}
    methods = fx.compare(*scores, rng=0, **options).methods()
    for words in ("one-sided 97.5% CIs", "one-sided bootstrap test", "Hochberg", "margin of 0.02"):
        assert words in methods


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
    assert "METEOR (nltk protocol) and F1 (uncertain labels counted as positive)" in table.methods()
    assert "of METEOR is given as percentile 95% CIs from 10 bootstrap" in table.methods()
    assert "Protocol for METEOR: nltk." in repr(table)


BOX = fx.Boxes([[0, 0, 4, 4]], format="xyxy", image="a", label="Mass", score=1.0)
CAM = np.eye(4)[None]


@pytest.mark.parametrize(
    ("compute", "words"),
    [
        (lambda: fx.partial_auroc(TRUTH, NEW, max_fpr=0.1), "partial AUROC to 10% FPR"),
        (lambda: fx.sensitivity_at_specificity(TRUTH, NEW, specificity=0.9), "at 90% specificity"),
        (lambda: fx.f1(TRUTH, NEW, threshold=0.4), "cut at 0.4"),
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
