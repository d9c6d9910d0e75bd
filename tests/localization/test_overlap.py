"""The scores of an overlap, worked out by hand."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastcxr as fx
from tests.localization import strategies
from tests.reference import localization as reference

SQUARE = [0, 0, 10, 10]


def boxes(corners, **columns):
    return fx.Boxes(corners, format="xyxy", **columns)


def painted(*corners, size=(20, 20)):
    return reference.paint(corners, size)


@pytest.fixture
def overlap():
    """IoU 1, 0.5, 0 and 0.25; IoBB 1, 1, 0 and 0.25."""
    truth = boxes([SQUARE] * 4, image=list("abcd"), label=["Mass", "Mass", "Mass", "Nodule"])
    masks = [painted(SQUARE), painted([0, 0, 10, 5]), painted(), painted([0, 0, 20, 20])]
    return fx.mask_overlap(truth, masks)


def test_the_ratios_and_their_means(overlap):
    assert_array_equal(overlap.iou, [1, 0.5, 0, 0.25])
    assert_array_equal(overlap.iobb, [1, 1, 0, 0.25])
    assert_allclose(overlap.dice, [1, 2 / 3, 0, 0.4])
    assert overlap.mean_iou().value == 1.75 / 4
    assert overlap.mean_iou(average="macro").value == (0.5 + 0.25) / 2
    assert overlap.mean_iobb()["Mass"].value == pytest.approx(2 / 3)
    assert overlap.mean_dice()["Nodule"].value == 0.4


def test_a_hit_is_at_least_t_unless_strict(overlap):
    assert overlap.accuracy(0.5).value == 0.5
    assert overlap.accuracy(0.5, strict=True).value == 0.25
    assert overlap.iobb_accuracy(0.25).value == 0.75
    several = overlap.accuracy([0.25, 0.75])
    assert (several.value, several.at(0.25).value, several.at(0.75).value) == (0.5, 0.75, 0.25)


def test_an_iou_of_exactly_t_is_not_lost_to_rounding():
    overlap = fx.box_overlap(boxes([[0.1, 0, 10.1, 7]]), boxes([[0.1, 0, 3.1, 7]]))
    assert (overlap.accuracy(0.3).value, overlap.accuracy(0.3, strict=True).value) == (1, 0)


def test_the_tables_of_the_papers(overlap):
    cells = {
        (row["label"], row["threshold"]): row["value"] for row in overlap.accuracy_table().rows
    }
    assert [cells["Mass", t / 10] for t in range(1, 8)] == pytest.approx([2 / 3] * 5 + [1 / 3] * 2)
    rows = overlap.accuracy_table(measure="iobb").rows
    by_iobb = {row["threshold"]: row["value"] for row in rows if row["label"] == "Nodule"}
    assert by_iobb == {0.1: 1, 0.25: 1, 0.5: 0, 0.75: 0, 0.9: 0}


def test_a_table_has_the_intervals_of_its_scores():
    rng = np.random.default_rng(0)
    overlap = fx.cam_overlap(boxes([SQUARE] * 60), rng.random((60, 3, 3)), image_size=14)
    options = {"groups": np.arange(60) // 2, "rng": 1, "n_resamples": 200}
    expected = overlap.accuracy(0.3).bootstrap(**options)
    [row] = overlap.accuracy_table([0.3], **options).rows
    assert (row["low"], row["high"]) == (expected.low, expected.high)


@pytest.mark.parametrize(
    ("options", "skip", "expected"),
    [
        ({}, None, 1 / 3),
        ({}, "empty_truth", 1 / 2),
        ({}, "none", 1 / 4),
        ({}, "both_empty", 1 / 3),
        ({}, "either_empty", 1),
        ({"protocol": "chexlocalize"}, None, 1),
    ],
)
def test_which_empty_masks_are_skipped(options, skip, expected):
    full, empty = painted(SQUARE), painted()
    overlap = fx.mask_overlap([full, full, empty, empty], [full, empty, full, empty], **options)
    assert overlap.mean_iou(skip=skip).value == expected


def test_it_holds_no_pixels():
    cams = np.random.default_rng(0).random((3, 300, 300))
    overlap = fx.cam_overlap(boxes([[0, 0, 200, 200]] * 3), cams)
    stored = pickle.dumps(overlap)
    assert len(stored) < 10_000
    assert pickle.loads(stored).hit_rate().value == overlap.hit_rate().value


def test_wang_pools_the_components_of_two_cuts():
    cam = np.zeros((2, 40, 40), np.uint8)
    cam[0, :20, :20], cam[0, :10, :10], cam[0, 30:, 30:], cam[0, 30:, :5] = 61, 255, 180, 60
    cam[1, :10, :5] = 255
    truth = boxes([SQUARE] * 2, image=["a", "b"], label=["Mass", "Nodule"])
    overlap = fx.cam_overlap(truth, cam, protocol="wang")
    assert_array_equal(overlap.iou, [1, 0.5])
    assert overlap.accuracy(0.5).value == 0.5
    # Mass has boxes of IoU 0.25, 0 and 1, and Nodule the same box twice. All are over both rows.
    assert_array_equal(overlap.false_positives(0.1).per_label, [0.5, 0])
    assert_array_equal(overlap.false_positives(0.5).per_label, [1, 1])
    assert overlap.false_positives(0.5).value == 2
    assert_array_equal(overlap.iobb_false_positives(0.5).per_label, [1, 0])


def test_a_box_that_finds_one_of_two_truths_is_not_false():
    ids = {"image": "a", "label": "Mass"}
    truth = boxes([SQUARE, [20, 20, 30, 30]], **ids)
    overlap = fx.box_overlap(truth, boxes([SQUARE, [40, 0, 50, 9]], **ids), protocol="wang")
    assert overlap.false_positives(0.1).value == 1 / 2


def test_one_map_cut_by_label_gives_each_label_its_own_boxes():
    cam = painted(SQUARE) + 0.5 * painted([0, 0, 20, 19])
    truth = boxes([SQUARE] * 2, image="a", label=["Mass", "Nodule"])
    options = {"threshold": {"Mass": 0.2, "Nodule": 0.8}, "region": "component_boxes"}
    false = fx.cam_overlap(truth, {"a": cam}, **options).false_positives(0.5)
    assert_array_equal(false.per_label, [0.5, 0])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("best", 0.8), ("top_score", 0.2), ("largest", 0.25), ("enclosing", 0.5), ("union", 0.45)],
)
def test_the_rules_for_several_candidates(rule, expected):
    truth = boxes([SQUARE, SQUARE], image=["a", "b"])
    corners = [[0, 0, 10, 8], [0, 0, 10, 2], [5, 0, 20, 10]]
    predicted = boxes(corners, image="a", score=[0.5, 0.9, 0.1])
    overlap = fx.box_overlap(truth, predicted, candidates=rule)
    assert_allclose(overlap.iou, [expected, 0])
    assert overlap.notes == ("1 of 2 images have no predicted box at all, and score 0.",)


def test_boxes_meet_by_image_label_and_phrase():
    truth = boxes([SQUARE] * 3, image="a", label=["Mass", "Mass", "Edema"], query=list("xyx"))
    corners = [[0, 0, 10, 1], [0, 0, 10, 3], [0, 0, 10, 5], SQUARE]
    labels = ["Edema", "Mass", "Mass", "Mass"]
    predicted = boxes(corners, image=list("aaab"), label=labels, query=list("xyxx"))
    overlap = fx.box_overlap(truth, predicted)
    assert_allclose(overlap.iou, [0.5, 0.3, 0.1])
    assert overlap.mean_iou(average="macro").value == pytest.approx(0.25)
    assert "Not scored: 1 of 4 predicted boxes" in overlap.notes[0]


def test_no_predicted_boxes_at_all_score_zero():
    assert fx.box_overlap(boxes([SQUARE], image="a"), boxes(np.empty((0, 4)))).iou[0] == 0


def test_normalized_boxes_meet_pixels_and_masks_through_the_image():
    half = boxes([[0, 0, 0.25, 0.25]], normalized=True)
    assert fx.box_overlap(boxes([SQUARE]), half, image_size=(20, 40)).iou[0] == 0.5
    assert fx.box_overlap([painted(SQUARE, size=(20, 40))], half).iou[0] == 0.5


def test_several_boxes_of_a_finding_are_rows_or_one_region():
    truth, mask = strategies.one_finding([SQUARE, [5, 0, 20, 10]]), {"a": painted(SQUARE)}
    assert_array_equal(fx.mask_overlap(truth, mask).iou, [1, 0.25])
    assert_array_equal(fx.mask_overlap(truth, mask, truth_unit="union").iou, [0.5])


def test_the_union_of_empty_masks_is_empty():
    empty, square = np.zeros_like(painted(SQUARE)), painted(SQUARE)
    truth = fx.Masks([empty, empty, square, empty], image=["a", "a", "b", "b"])
    overlap = fx.mask_overlap(truth, {"a": square, "b": square}, truth_unit="union")
    assert_array_equal(overlap.iou, [0, 1])


@pytest.mark.parametrize("option", ["threshold", "top_share"])
def test_thresholds_chosen_on_one_set_cut_another(option):
    ramp = np.tile(np.arange(100, 0, -1), (2, 1))
    truth = boxes([[0, 0, 20, 2], [0, 0, 70, 2]], label=["Nodule", "Edema"])
    swept = fx.cam_overlap(truth, [ramp] * 2, **{option: np.arange(1, 10) / 10})
    chosen = swept.choose_thresholds()
    best = {"threshold": (0.8, 0.3), "top_share": (0.2, 0.7)}[option]
    assert chosen == dict(zip(["Nodule", "Edema"], best, strict=True))
    assert swept.choose_thresholds(iou_threshold=0.95) == chosen
    assert_array_equal(swept.at(dict(chosen)).iou, [1, 1])
    assert_array_equal(fx.cam_overlap(truth[::-1], [ramp] * 2, **{option: chosen}).iou, [1, 1])


def test_a_gate_empties_the_mask_and_keeps_the_peak():
    overlap = fx.cam_overlap(boxes([SQUARE] * 2), [painted(SQUARE)] * 2, gate=[True, False])
    assert (overlap.iou.tolist(), overlap.hit_rate().value) == ([1, 0], 1)


def test_what_only_one_side_has_is_said():
    truth, mask = boxes([SQUARE] * 2, image=["a", "b"]), painted(SQUARE)
    overlap = fx.cam_overlap(truth, {"a": mask, "c": mask}, missing_predictions="empty")
    assert (overlap.iou.tolist(), overlap.hit_rate().value) == ([1, 0], 0.5)
    assert [note.kind for note in overlap.notes] == ["missing", "left_out"]
    assert "image b" in overlap.notes[0] and "1 of 2" in overlap.notes[1]
