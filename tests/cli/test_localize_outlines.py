"""Outlines beside boxes, in COCO's, YOLO's and CVAT's files, and images that only a model has."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastcxr as fx
from tests.conftest import optional
from tests.io import remedies
from tests.io.faults.maps import png
from tests.io.test_masks import pixels
from tests.reference import localization as reference

SIZE = (20, 40)
POINTS = {"a": [2, 2, 30, 3, 9, 17], "b": [5.2, 1.3, 38, 18, 20, 9.7, 3, 19]}
DICE = "--metric mean_dice"


def filled(flat):
    """Pixel by pixel: a ray from its centre crosses the outline an odd number of times."""
    points, mask = np.reshape(flat, (-1, 2)), np.zeros(SIZE, bool)
    for y, x in np.ndindex(SIZE):
        for (x0, y0), (x1, y1) in zip(points, np.roll(points, 1, axis=0), strict=True):
            if (x0 <= x + 0.5) != (x1 <= x + 0.5):
                mask[y, x] ^= y0 + (x + 0.5 - x0) * (y1 - y0) / (x1 - x0) <= y + 0.5
    return mask


def box_of(flat):
    low, high = np.reshape(flat, (-1, 2)).min(axis=0), np.reshape(flat, (-1, 2)).max(axis=0)
    return [*low.tolist(), *(high - low).tolist()]


MASKS = {name: filled(flat) for name, flat in POINTS.items()} | {"c": np.zeros(SIZE, bool)}


def coco(outline=lambda name: [POINTS[name]], names="abc"):
    return {
        "images": [
            {"id": at + 1, "file_name": f"{name}.png", "height": 20, "width": 40}
            for at, name in enumerate(names)
        ],
        "categories": [{"id": 1, "name": "Mass"}],
        "annotations": [
            {"id": at, "image_id": at + 1, "category_id": 1, "bbox": box_of(flat)}
            | {"segmentation": outline(name)}
            for at, (name, flat) in enumerate(POINTS.items())
        ],
    }


def cvat():
    shapes = {
        name: ";".join(f"{x},{y}" for x, y in np.reshape(flat, (-1, 2)))
        for name, flat in POINTS.items()
    }
    images = (
        f'<image name="{name}.png" width="40" height="20">'
        + (f'<polygon label="Mass" points="{shapes[name]}"/>' if name in shapes else "")
        + "</image>"
        for name in MASKS
    )
    return f"<annotations>{''.join(images)}</annotations>"


def yolo():
    fractions = {name: np.reshape(flat, (-1, 2)) / SIZE[::-1] for name, flat in POINTS.items()}
    lines = {name: " ".join(map(str, [0, *points.ravel()])) for name, points in fractions.items()}
    return {f"t/{name}.txt": lines.get(name, "") for name in MASKS}


@pytest.fixture(autouse=True)
def perfect_masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    remedies.write({f"m/{name}.png": png(255 * mask) for name, mask in MASKS.items()})


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("t.json", {"t.json": coco()}),
        ("t.json", {"t.json": coco(lambda name: reference.run_lengths(MASKS[name]))}),
        ("t.xml", {"t.xml": cvat()}),
        ("t", yolo()),
    ],
)
def test_masks_are_held_against_outlines(path, files):
    remedies.write(files)
    truth = fx.io.read_masks(path, image_size=SIZE)
    assert_array_equal(pixels(truth), list(MASKS.values()))
    assert remedies.values(f"localize {path} m --masks {DICE}") == 1
    assert remedies.values(f"localize {path} m --masks {DICE} --shapes boxes") < 0.7
    remedies.write({"m/c.png": png(255 * MASKS["a"])})
    maps, images, _ = fx.io.read_maps("m", truth)
    assert fx.mask_overlap(truth, maps, images=images).mean_dice().value == pytest.approx(2 / 3)
    assert remedies.values(f"localize {path} m --masks {DICE}") == pytest.approx(2 / 3)


def test_polygons_are_filled_as_by_pycocotools_but_for_edge_pixels():
    masks = optional("pycocotools.mask")
    remedies.write({"t.json": coco()})
    for flat, ours in zip(POINTS.values(), pixels(fx.io.read_masks("t.json")), strict=False):
        theirs = reference.run_lengths(ours) | masks.frPyObjects([flat], *SIZE)[0]
        assert fx.mask_overlap([ours], [theirs]).dice[0] > 0.97


def test_heat_maps_could_meet_either():
    box_dice = np.mean(
        [
            2
            * MASKS[name].sum()
            / (
                MASKS[name].sum()
                + reference.paint(fx.Boxes([box_of(flat)], format="xywh").xyxy, SIZE).sum()
            )
            for name, flat in POINTS.items()
        ]
    )
    remedies.follow(
        remedies.Fault(
            "two_readings",
            f"localize t.json m {DICE} --threshold 0.5",
            {"t.json": coco()},
            [("--shapes outlines", 1), ("--shapes boxes", box_dice)],
        )
    )


def test_boxes_meet_boxes_and_outlines_meet_outlines():
    found = [one | {"score": 0.9} for one in coco()["annotations"]]
    doubtful = found[0] | {"segmentation": [[30, 10, 39, 10, 39, 19]], "score": 0.1}
    plain = [{key: one[key] for key in one if key != "segmentation"} for one in found]
    remedies.write({"t.json": coco(), "boxes.json": plain, "outlines.json": [*found, doubtful]})
    assert remedies.values(f"localize t.json boxes.json {DICE}") == pytest.approx(1)
    line = f"localize t.json outlines.json {DICE}"
    assert "--candidates top_score" in remedies.refusal(line)
    assert remedies.values(f"{line} --candidates top_score") == 1
    assert 0.9 < remedies.values(f"{line} --candidates union") < 1


def test_predicted_outlines_keep_their_ids_beside_numbered_file_names():
    found = [one | {"score": 0.9} for one in coco()["annotations"]]
    remedies.write({"t.json": coco(names="213"), "found.json": found})
    assert remedies.values(f"localize t.json found.json {DICE} --column id=image_id") == 1


def test_maps_are_named_by_file_names_before_ids():
    remedies.write({"t.json": coco(names="234")})
    remedies.write({f"n/{at + 2}.png": png(255 * mask) for at, mask in enumerate(MASKS.values())})
    assert remedies.values(f"localize t.json n --masks {DICE}") == 1
    remedies.write({"n/1.png": png(MASKS["c"])})
    assert "--column id=file_name" in remedies.refusal(f"localize t.json n --masks {DICE}")
    assert remedies.values(f"localize t.json n --masks {DICE} --column id=file_name") == 1


@pytest.mark.parametrize("truth", ["t", "t.json"])
def test_a_false_mask_on_an_image_that_only_one_model_has(truth):
    files = {f"{folder}/{name}.png": png(255 * MASKS[name]) for folder in "tn" for name in "ab"}
    files |= {"t.json": coco(names="ab"), "m/d.tif": png(255 * MASKS["a"])}
    line = f"localize {truth} m --masks {DICE}"
    choices = [("--missing-truth empty", 2 / 3), ("--missing-truth drop", 1)]
    remedies.follow(remedies.Fault("no_truth", line, files, choices))
    both = f"localize {truth} m n --masks {DICE} --missing-truth empty --missing-predictions empty"
    assert remedies.values(both) == pytest.approx([2 / 3, 1])


def test_images_that_a_subset_leaves_out_are_not_false():
    remedies.write({"some.txt": "a\nc\n"})
    assert remedies.values(f"localize m m --masks {DICE} --subset some.txt") == 1


def test_masks_that_are_not_called_so_stop_where_it_matters():
    files = {f"n/{name}.png": png(255 * MASKS[name.replace("c", "a")]) for name in MASKS}
    choices = [("--masks", 2 / 3), ("--threshold 0.5", 1)]
    remedies.follow(remedies.Fault("two_readings", f"localize m n {DICE}", files, choices))
