"""Public files with known answers."""

import csv
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastcxr as fx
from fastcxr.localization.metrics.row_picture import picture
from tests.conftest import optional

PUBLISHED_IOU = {
    "Cardiomegaly": 0.36621,
    "Enlarged Cardiomediastinum": 0.46235,
    "Airspace Opacity": 0,
    "Support Devices": 0.03329,
}


def masks_of(nested):
    rows = [(image, task, rle) for image, tasks in nested.items() for task, rle in tasks.items()]
    image, label, rles = zip(*rows, strict=True)
    return fx.Masks(rles, image=image, label=label)


@pytest.fixture(scope="module")
def chexlocalize(data):
    folder = data / "chexlocalize"
    truth, published = (
        json.loads((folder / name).read_text())
        for name in ("gt_segmentations_val.json", "gradcam_segmentations_val_sample.json")
    )
    with np.load(folder / "gradcam_maps.npz") as stored:
        maps = {tuple(key.rsplit("_", 1)): stored[key] for key in stored}
    return truth, published, maps


def test_the_published_masks_are_rebuilt(chexlocalize):
    _, published, maps = chexlocalize
    overlap = fx.cam_overlap(masks_of(published), maps, protocol="chexlocalize")
    differing = overlap.true_area + overlap.predicted_area - 2 * overlap.intersection
    assert len(differing) == 20
    assert differing.max() <= 2, differing


@pytest.mark.filterwarnings("ignore:mean_iou is undefined")
def test_the_published_ious_are_reached(chexlocalize):
    truth, published, maps = chexlocalize
    for overlap in (
        fx.cam_overlap(masks_of(truth), maps, protocol="chexlocalize"),
        fx.mask_overlap(masks_of(truth), published, protocol="chexlocalize"),
    ):
        score = overlap.mean_iou()
        defined = {
            label: score[label].value
            for label in score
            if score[label].n_rows and not np.isnan(score[label].value)
        }
        assert defined == pytest.approx(PUBLISHED_IOU, abs=6e-6)
        assert score.value == pytest.approx(np.mean(list(PUBLISHED_IOU.values())), abs=6e-6)


def test_peaks_equal_those_of_torch(chexlocalize):
    torch = optional("torch")
    truth, _, maps = chexlocalize
    overlap = fx.cam_overlap(masks_of(truth), maps, protocol="chexlocalize", threshold=0.5)
    for row in np.flatnonzero(overlap.true_area):
        drawn = picture(overlap, maps, row)
        cam = torch.from_numpy(maps[drawn.image, drawn.label]).double()[None, None]
        enlarged = torch.nn.functional.interpolate(cam, drawn.image_size, mode="bilinear")
        assert drawn.peak == np.unravel_index(enlarged.argmax().item(), drawn.image_size)[::-1]


def test_real_cam_boxes_against_the_nih_list(data):
    coco = optional("pycocotools.mask")
    truth, predicted = (
        [
            (row[0], row[1].replace("Infiltrate", "Infiltration"), list(map(float, row[2:6])))
            for row in list(csv.reader((data / "nih" / name).read_text().splitlines()))[1:]
        ]
        for name in ("BBox_List_2017.csv", "cam_boxes.csv")
    )
    boxes_of = {}
    for image, label, box in predicted:
        boxes_of.setdefault((image, label), []).append(box)
    ious = [
        coco.iou(boxes_of[image, label], [box], [0])[:, 0]
        if (image, label) in boxes_of
        else np.empty(0)
        for image, label, box in truth
    ]
    best = np.array([of_row.max(initial=0) for of_row in ious])
    overlap = fx.box_overlap(
        *(
            fx.Boxes(coords, format="xywh", image=image, label=label)
            for image, label, coords in (zip(*rows, strict=True) for rows in (truth, predicted))
        ),
        protocol="wang",
    )
    assert_allclose(overlap.iou, best, rtol=0, atol=1e-12)
    assert overlap.accuracy(0.1).value == pytest.approx(np.mean(best > 0.1))
    false = sum((of_row <= 0.1).sum() for of_row in ious)
    assert overlap.false_positives(0.1).value == pytest.approx(false / 984)
