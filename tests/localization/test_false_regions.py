"""What a prediction costs on an image without the finding."""

import numpy as np
import pytest

import fastcxr as fx

LEFT, NOTHING = np.array([[1, 1, 0, 0]]), np.zeros((1, 4), int)
TRUTH = fx.Masks([LEFT, NOTHING, NOTHING], image=list("abc"))
POSITIVES = fx.Masks([LEFT], image="a")
PAINTER = {"a": LEFT, "b": LEFT, "c": NOTHING}


def test_a_false_mask_or_box_scores_0_and_a_heat_map_does_not():
    assert fx.mask_overlap(TRUTH, PAINTER).mean_dice().value == 0.5
    assert fx.mask_overlap(TRUTH, PAINTER).accuracy(0.5).value == 0.5
    boxes = fx.Boxes([[0, 0, 2, 1]] * 2, format="xyxy", image=list("ab"))
    assert fx.box_overlap(TRUTH, boxes).mean_iou().value == 0.5
    assert fx.cam_overlap(TRUTH, PAINTER).mean_dice().value == 1
    assert fx.mask_overlap(TRUTH, PAINTER, protocol="chexlocalize").mean_iou().value == 1
    assert fx.mask_overlap(TRUTH, PAINTER, protocol="siim").mean_dice().value == 2 / 3


def test_a_mask_on_an_image_that_the_truth_lacks():
    overlap = fx.mask_overlap(POSITIVES, PAINTER)
    for metric in (overlap.mean_dice, overlap.pooled_dice):
        with pytest.raises(fx.InputError, match=r"(?s)image b.*'empty'.*'drop'"):
            metric()
    assert overlap.mean_dice(skip="empty_truth").value == 1
    boxes = fx.Boxes([[0, 0, 2, 1]] * 2, format="xyxy", image=list("ab"))
    for rule, expected in {"empty": 0.5, "drop": 1}.items():
        assert fx.mask_overlap(POSITIVES, PAINTER, missing_truth=rule).mean_iou().value == expected
        assert fx.box_overlap(POSITIVES, boxes, missing_truth=rule).mean_iou().value == expected


def test_masks_and_heat_maps_compare_where_every_image_has_the_finding():
    masks, maps = (
        overlap_of(TRUTH[:1], PAINTER).mean_iou()
        for overlap_of in (fx.mask_overlap, fx.cam_overlap)
    )
    assert [
        row["value"] for row in fx.evaluate({"masks": masks, "maps": maps}, n_resamples=0).rows
    ][:2] == [1, 1]


def test_what_cannot_be_a_false_mask_does_not_stop():
    assert fx.mask_overlap(TRUTH[:1], PAINTER).mean_dice().value == 1
    assert fx.mask_overlap(POSITIVES, {"a": LEFT, "c": NOTHING}).mean_dice().value == 1
    assert fx.cam_overlap(POSITIVES, PAINTER).pooled_dice().value == 1
    assert fx.mask_overlap(POSITIVES, PAINTER, protocol="siim").mean_dice().value == 1


def test_a_finding_that_the_truth_does_not_list_for_an_image():
    truth = fx.Masks([LEFT, LEFT], image=list("ab"), label=["Mass", "Edema"])
    stack = np.array([[LEFT, LEFT, LEFT], [NOTHING, LEFT, LEFT]])
    names = {"images": list("ab"), "labels": ["mass", "Edema", "Hernia"]}
    with pytest.raises(fx.InputError, match="Edema predicted mask of image a"):
        fx.mask_overlap(truth, stack, **names).mean_iou()
    score = fx.mask_overlap(truth, stack, **names, missing_truth="empty").mean_iou()
    assert (score["Mass"].value, score["Edema"].value) == (1, 0.5)


def test_chexlocalize_counts_images_that_only_the_maps_have_where_its_code_does():
    overlap = fx.cam_overlap(POSITIVES, PAINTER, protocol="chexlocalize")
    assert overlap.mean_iou().value == 1
    with pytest.raises(fx.InputError, match="missing_truth"):
        overlap.mean_iou(skip="both_empty")
    overlap = fx.cam_overlap(POSITIVES, PAINTER, protocol="chexlocalize", missing_truth="empty")
    assert overlap.mean_iou(skip="both_empty").value == 0.5


def test_only_an_image_that_the_model_saw_may_lack_masks_for_absent_findings():
    names = {"image": list("aabb"), "label": ["Mass", "Edema"] * 2}
    truth = fx.Masks([LEFT, NOTHING, NOTHING, NOTHING], **names)
    assert fx.mask_overlap(truth, {("a", "Mass"): LEFT, ("b", "Edema"): LEFT}).dice.sum() == 1
    with pytest.raises(fx.InputError, match="image b"):
        fx.mask_overlap(truth, {("a", "Mass"): LEFT})
    with pytest.raises(fx.InputError, match="does not say which"):
        fx.mask_overlap(truth, {"a": LEFT, "b": NOTHING}).mean_dice()
