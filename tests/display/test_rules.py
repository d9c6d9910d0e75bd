"""The rules that a figure depends on go wherever the figure goes."""

import numpy as np
import pytest

import fastcxr as fx

FORMATS = ("to_text", "to_markdown", "to_latex", "to_html", "to_csv", "methods")


def overlap(threshold):
    rng = np.random.default_rng(0)
    masks = rng.random((20, 4, 4)) < 0.5
    return fx.cam_overlap(masks, rng.normal(masks), threshold=threshold).mean_iou()


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_a_rule_once(format):
    truth, scores = [0, 1, -1, 1, 0], [0.1, 0.8, 0.3, 0.6, 0.4]
    results = {
        "cut at 0.4375": overlap(0.4375),
        "lower case": fx.rouge(["Clear lungs"], ["clear heart"], prepare="lower"),
        "counted as positive": fx.Table.concat(
            [metric(truth, scores, uncertain="positive") for metric in (fx.auroc, fx.brier)]
        ),
    }
    for rule, result in results.items():
        assert " ".join(getattr(result, format)().split()).count(rule) == 1
