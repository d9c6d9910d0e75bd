import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastcxr as fx
from tests.conftest import optional
from tests.detection.studies import as_boxes, true_boxes
from tests.reference import detection as reference


def corners(coords, **columns):
    return fx.Boxes(coords, format="xyxy", **columns)


@given(true_boxes(0.37), true_boxes(0.41))
def test_box_iou_equals_pycocotools(first, second):
    first, second = as_boxes(first), as_boxes(second)
    expected = optional("pycocotools.mask").iou(first.xywh, second.xywh, [0] * len(second))
    centres = np.hstack([second.xywh[:, :2] + second.xywh[:, 2:] / 2, second.xywh[:, 2:]])
    for other in (second, fx.Boxes(second.xywh, format="xywh"), fx.Boxes(centres, format="cxcywh")):
        assert_allclose(fx.box_iou(first, other), expected, rtol=0, atol=1e-12)


def test_box_iou_refuses_what_it_cannot_read():
    many = corners(np.zeros((40_000, 4)))
    for other, complaint in [
        (np.zeros((1, 4)), "corners or sizes"),
        (corners([0, 0, 1, 1], normalized=True), "normalized"),
        (many, "limit"),
    ]:
        with pytest.raises(fx.InputError, match=complaint):
            fx.box_iou(many, other)


def test_three_radiologists():
    drawn = corners(
        [[0, 0, 10, 10], [2, 0, 12, 10], [1, 0, 11, 13], [50, 50, 60, 60], *[[0, 0, 10, 10]] * 2],
        image=["a"] * 5 + ["b"],
        label=["Mass"] * 4 + ["ILD", "Mass"],
    )
    assert len(fx.merge_boxes(drawn)) == 4
    agreed = fx.merge_boxes(drawn, min_votes=2)
    assert (agreed.xyxy.tolist(), *agreed.image, *agreed.label) == ([[1, 0, 11, 11]], "a", "Mass")
    assert fx.merge_boxes(drawn, min_votes=2, method="enclosing").xyxy.tolist() == [[0, 0, 12, 13]]


def test_one_radiologist_s_boxes_and_crowds_stay_apart():
    pair = [[0, 0, 10, 10], [1, 0, 11, 10]]
    assert len(fx.merge_boxes(corners(pair))) == 1
    assert len(fx.merge_boxes(corners(pair), radiologist=["R1", "R1"])) == 2
    assert len(fx.merge_boxes(corners(pair, crowd=[1, 1]), min_votes=2)) == 2
    assert len(fx.merge_boxes(corners([]))) == 0


@given(true_boxes(by=st.integers(0, 2)), st.randoms())
def test_merging_equals_the_definition_in_any_order(records, random):
    clusters = []
    by_size = sorted(
        records, key=lambda b: (b["image"], -reference.area(b["box"]), b["box"][::-1], b["by"])
    )
    for box in by_size:
        open_ones = [
            (reference.iou(box["box"], np.mean([b["box"] for b in cluster], axis=0)), cluster)
            for cluster in clusters
            if cluster[0]["image"] == box["image"] and all(b["by"] != box["by"] for b in cluster)
        ]
        overlap, closest = max(open_ones, key=lambda pair: pair[0], default=(0, None))
        if overlap > 0.3:
            closest.append(box)
        else:
            clusters.append([box])
    random.shuffle(records)
    merged = fx.merge_boxes(
        as_boxes(records), iou_threshold=0.3, radiologist=[b["by"] for b in records]
    )
    assert_array_equal(
        merged.xyxy, [np.mean([b["box"] for b in cluster], axis=0) for cluster in clusters]
    )
