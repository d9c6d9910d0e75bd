"""Many boxes on one image."""

import functools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastcxr as fx


def crowd(n, seed):
    random = np.random.default_rng(seed)
    coords = np.hstack([random.uniform(0, 900, (n, 2)), random.uniform(20, 120, (n, 2))])
    return fx.Boxes(coords, format="xywh", image="a", label="Mass", score=random.random(n))


def test_the_best_candidates_and_false_positives_are_those_of_all_pairs():
    truth, found = crowd(150, 0), crowd(200, 1)
    iou, overlap = fx.box_iou(truth, found), fx.box_overlap(truth, found, candidates="best")
    area, true_area = found.xywh[:, 2:].prod(axis=1), truth.xywh[:, 2:].prod(axis=1)[:, None]
    iobb = iou * (area + true_area) / (1 + iou) / area
    assert_allclose([overlap.iou, overlap.iobb], [iou.max(axis=1), iobb.max(axis=1)], atol=1e-12)
    for ratios, score in [(iou, overlap.false_positives), (iobb, overlap.iobb_false_positives)]:
        assert score(0.3).value == pytest.approx((ratios.max(axis=0) < 0.3).sum() / 150)


def test_a_union_made_in_strips(monkeypatch):
    truth, found = crowd(20, 0), crowd(60, 1)
    whole = fx.box_overlap(truth, found, candidates="union").iou
    monkeypatch.setattr("fastcxr.localization.inputs.regions._CELLS_AT_ONCE", 500)
    assert_allclose(fx.box_overlap(truth, found, candidates="union").iou, whole)


@pytest.mark.parametrize("rule", ["best", "top_score", "largest", "enclosing", "union"])
def test_memory_is_linear(rule):
    fx.box_overlap(crowd(3, 0), crowd(3, 1), candidates=rule)
    truth, found = crowd(2500, 0), crowd(2500, 1)
    tracemalloc.start()
    fx.box_overlap(truth, found, candidates=rule).mean_iou()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # one number for each pair would take 50 MB


def test_the_limit():
    truth, found = crowd(20_001, 0), crowd(20_000, 1)
    for score in (functools.partial(fx.box_overlap, candidates="best"), fx.froc):
        with pytest.raises(fx.InputError, match=r"Image a has 20,001 true .* limit"):
            score(truth, found)
    with pytest.raises(fx.InputError, match=r"20,001 boxes .* image a pass the limit"):
        fx.merge_boxes(truth)


@pytest.mark.parametrize(
    "score",
    [
        fx.froc,
        fx.mean_average_precision,
        functools.partial(fx.grounding_iou, protocol="continuous"),
        lambda *boxes: fx.box_overlap(*boxes, candidates="best").mean_iou(),
        lambda truth, found: fx.froc(fx.merge_boxes(truth, iou_threshold=0.1), found),
    ],
)
def test_kernels_that_pause_for_ctrl_c_lose_nothing(score, monkeypatch):
    truth = crowd(80, 0)
    found = fx.Boxes(truth.coords + 5, format="xywh", image="a", label="Mass", score=truth.score)
    whole = score(truth, found).value
    monkeypatch.setattr("fastcxr.data.crowding.STEPS_AT_ONCE", 200)
    assert score(truth, found).value == whole > 0
