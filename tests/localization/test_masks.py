"""Empty masks, pooled scores, class indexes and the names of findings."""

import numpy as np
import pytest

import fastcxr as fx
from tests.conftest import optional

TRUE, PREDICTED = np.random.default_rng(0).integers(0, 3, (2, 5, 6, 7))


def kinds(result):
    return [note.kind for note in result.notes]


def test_what_two_empty_masks_score():
    masks = [[[1, 0]], [[0, 0]]]
    perfect = fx.mask_overlap(masks, masks)
    assert perfect.mean_dice(both_empty=1).value == 1
    unsaid = perfect.mean_dice(skip="none")
    assert (unsaid.value, kinds(unsaid)) == (0.5, ["both_empty"])
    siim = fx.mask_overlap([*masks, masks[1]], [*masks, masks[0]], protocol="siim")
    assert siim.mean_dice().value == pytest.approx(2 / 3)
    with pytest.raises(fx.InputError, match="one of the two"):
        perfect.mean_dice(both_empty=1, skip="empty_truth")


def test_siim_cuts_probabilities_as_they_are():
    overlap = fx.cam_overlap([[[0, 0]], [[0, 1]]], [[[0.1, 0.2]], [[0.1, 0.9]]], protocol="siim")
    assert overlap.mean_dice().value == 1


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_pooled_scores_of_class_indexes(average):
    metrics, truth = optional("sklearn.metrics"), TRUE.copy()
    truth[0] = 0  # what is predicted on a normal image counts
    overlap = fx.mask_overlap(truth, PREDICTED, classes={1: "Heart", 2: "Lung"})
    for ours, oracle in [
        (overlap.pooled_dice, metrics.f1_score),
        (overlap.pooled_iou, metrics.jaccard_score),
    ]:
        expected = oracle(truth.ravel(), PREDICTED.ravel(), labels=[1, 2], average=average)
        assert ours(average=average).value == pytest.approx(expected)
    assert overlap.image.tolist() == np.repeat(range(5), 2).tolist()


def test_classes_are_kept_apart():
    y = np.array([[[1, 1, 2, 2]]])
    assert fx.mask_overlap(y, 3 - y, classes=[1, 2]).dice.tolist() == [0, 0]
    named = fx.mask_overlap({"a": y[0], "b": 3 - y[0]}, {"b": 3 - y[0], "a": y[0]}, classes=[1, 2])
    assert named.dice.tolist() == [1] * 4
    assert fx.mask_overlap(y, y[..., ::2], classes=[1, 2], image_size=(1, 4)).dice.tolist() == [
        1,
        1,
    ]
    with pytest.raises(fx.InputError, match="2: None"):
        fx.mask_overlap(y, y, classes=[1])
    assert fx.mask_overlap(y, y, classes={1: "Lung", 2: None}).true_area.tolist() == [2]


@pytest.mark.parametrize(
    "values",
    [
        np.array([[[1, 1, 2, 2]]]),
        np.uint8([[[3, 10, 200, 255]]]),
        np.array([[[1, 1, 0, 0]], [[2, 2, 0, 0]]]),
    ],
)
def test_a_mask_with_several_values_is_refused(values):
    binary = values > 0
    for truth, predicted in [(values, binary), (binary, values)]:
        with pytest.raises(fx.InputError, match="classes="):
            fx.mask_overlap(truth, predicted)
    assert fx.mask_overlap(binary, binary * np.uint8(255)).dice.min() == 1


def test_findings_are_matched_across_spellings():
    truth = fx.Boxes(
        [[0, 0, 1, 1]] * 2, format="xyxy", image=["a", "b"], label=["Infiltrate", "Mass"]
    )
    maps, names = np.tile([[1, 0]], (2, 2, 1, 1)), {"images": ["a", "b"]}
    overlap = fx.cam_overlap(
        truth,
        maps,
        **names,
        labels=["mass", "Infiltration"],
        threshold={"Infiltration": 0.5, "Mass": 0.5},
    )
    assert (overlap.iou.tolist(), kinds(overlap)) == ([1, 1], ["renamed"])
    found = fx.Boxes(truth.coords, format="xyxy", image=truth.image, label=["Infiltration", "Mass"])
    assert fx.box_overlap(truth, found).iou.tolist() == [1, 1]
    with pytest.raises(fx.InputError, match="matter of naming"):
        fx.cam_overlap(truth, maps, **names, labels=["Mass", "Opacity"])
    with pytest.raises(fx.InputError, match="No map has the truth's label Infiltrate"):
        fx.cam_overlap(truth, maps, **names, labels=["Infiltrates", "Infiltration"])


def test_a_file_of_boxes_is_a_truth(tmp_path):
    (tmp_path / "b.csv").write_text(
        "image,label,x1,y1,x2,y2,image_height,image_width\na,Mass,0,0,20,30,30,40"
    )
    file = fx.io.read_boxes(tmp_path / "b.csv")
    assert (
        fx.cam_overlap(file, [[[1, 0]]]).iou.tolist()
        == fx.box_overlap(file, file).iou.tolist()
        == [1]
    )
