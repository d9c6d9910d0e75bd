"""The readers of maps, masks and map thresholds."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import fastcxr as fx
from fastcxr.io import Reader
from fastcxr.io.maps.map_thresholds import MAP_THRESHOLDS, read_tuned, save_tuned
from fastcxr.io.maps.read_maps import read_maps
from fastcxr.io.maps.read_masks import read_masks

IMAGES, LABELS = ["001_a.png", "002_a.png"], ["Mass", "Pleural Effusion"]
TRUTH = fx.Boxes(
    [[0, 0, 8, 6]] * 4, format="xyxy", image=np.repeat(IMAGES, 2), label=np.tile(LABELS, 2)
)
# Map i covers i + 1 of the 8 columns, so its IoU says which map a box was given.
MAPS = (np.arange(8) <= np.arange(4)[:, None, None]) * np.full((6, 1), 200, np.uint8)
IOU = np.arange(1, 5) / 8


def iou(path, **options):
    maps, images, labels = read_maps(path, TRUTH, **options)
    return fx.cam_overlap(TRUTH, maps, images=images, labels=labels).iou


def named(pattern):
    return {
        pattern.format(image=image[:-4], label=label, key=label.lower().replace(" ", "_")): one
        for image, label, one in zip(TRUTH.image, TRUTH.label, MAPS, strict=True)
    }


def save(folder, files):
    for name, one in files.items():
        (path := folder / name).parent.mkdir(exist_ok=True, parents=True)
        if path.suffix == ".npy":
            np.save(path, one)
        else:
            Image.fromarray(one).save(path, "PNG")


@pytest.mark.parametrize(
    "pattern",
    [
        "{image}_{label}.npy",
        "{image}.png_{key}.npy",
        "{key}-{image}.PNG",
        "{label}/{image}.png",
        "{image}/{label}.npy",
        "{image}_{label}_map.npy",
        "test/{label}/{image}.npy",
        "{label}/{image}_gradcam.png",
    ],
)
def test_a_folder_is_read_by_its_names(tmp_path, pattern):
    save(tmp_path, named(pattern))
    (tmp_path / "._001_a_Mass.npy").write_text("what macOS leaves behind")
    assert_array_equal(iou(tmp_path), IOU)


def test_a_file_for_each_image_holds_its_classes(tmp_path):
    save(tmp_path, {"001_a.npy": MAPS[1::-1], "002_a.npy": MAPS[None, :1:-1]})
    assert_array_equal(iou(tmp_path, labels=["effusion", "mass"]), IOU)


def test_other_maps_are_left_out_and_only_those_read_are_hashed(tmp_path):
    readers = Reader(), Reader(), Reader()
    for reader, more in zip(readers, ["002_a_Mass", "003_a_Mass", "001_a_Mass"], strict=True):
        save(tmp_path, named("{image}_{label}.npy") | {f"{more}.npy": MAPS[2]})
        read_maps(tmp_path, TRUTH, reader=reader)
    assert "left out 1 of 5 maps" in readers[1].notes[-1]
    assert readers[0].hashes == readers[1].hashes != readers[2].hashes


@pytest.mark.parametrize(
    "arrays",
    [
        named("{image}_{label}"),
        {"cams": MAPS.reshape(2, 2, 6, 8), "image_ids": IMAGES, "classes": LABELS},
        {"maps": MAPS[::-1], "ids": TRUTH.image[::-1], "label": TRUTH.label[::-1].astype("S")},
        {"maps": MAPS, "images": TRUTH.image, "labels": TRUTH.label, "probs": np.ones((4, 2))},
        {"maps": MAPS, "images": TRUTH.image, "labels": TRUTH.label, "patient_ids": [1] * 4},
        {"arr_0": MAPS},
    ],
)
def test_npz(tmp_path, arrays):
    np.savez_compressed(tmp_path / "maps", **arrays)
    assert_array_equal(iou(tmp_path / "maps.npz"), IOU)


def test_a_npy_stack_is_not_loaded(tmp_path):
    np.save(tmp_path / "maps", MAPS)
    assert isinstance(read_maps(tmp_path / "maps.npy", TRUTH).maps, np.memmap)


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_every_kind_of_grey_png(tmp_path, mode):
    for name, one in named("{image}_{label}.png").items():
        grey = Image.fromarray(one).convert(mode, dither=Image.Dither.NONE)
        (Image.fromarray(one * np.uint16(256)) if mode == "I;16" else grey).save(tmp_path / name)
    assert_array_equal(iou(tmp_path), IOU)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no .npy files"),
        ({"x.npy": MAPS[0]}, "No map in .* is named after an image"),
        ({"001_a.npy": MAPS[0], "001_a.png": MAPS[0]}, "for one map"),
        ({"001_a.npy": np.ones(5)}, r"001_a\.npy is no map"),
        ({"001_a.npy": np.array([{}])}, "pickle"),
        (named("{image}_{label}.png") | {"001_a_Mass.png": MAPS[:3].T}, "has colours"),
        (named("{image}_{label}.npy") | {"Mass/001_a.npy": MAPS[0]}, "for one map"),
    ],
)
def test_bad_folders(tmp_path, files, message):
    save(tmp_path, files)
    with pytest.raises(fx.InputError, match=message):
        iou(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("001_a_map.pkl", b"\x80\x04N.", "pickle"), ("001_a.png", b"\x89PNG\r\n", "damaged")],
)
def test_files_that_are_no_maps(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(fx.InputError, match=message):
        iou(tmp_path)


def test_polygons_and_run_lengths_in_one_file(tmp_path):
    entry = {
        "img_size": [6, 8],
        "Mass": [[[0, 0], [1, 0], [1, 5], [0, 5]], [[7, 0], [7, 5]]],
        "Edema": {"size": [6, 8], "counts": [6, 6, 36]},
        "Nodule": [],
    }
    (tmp_path / "masks.json").write_text(json.dumps({"a": entry}), encoding="utf-16")
    masks = read_masks(tmp_path / "masks.json")
    overlap = fx.mask_overlap(masks, {"a": MAPS[0]})
    assert masks.label.tolist() == ["Mass", "Edema", "Nodule"]
    assert (overlap.true_area.tolist(), overlap.intersection.tolist()) == ([18, 6, 0], [6, 0, 0])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([1, 2], "holds no masks"),
        ({"a": {"Mass": {"size": [2, 2], "counts": [9]}}}, "Mass mask of image a is not valid"),
        ({"a": {"img_size": [6, 8], "Mass": [[0, 0], [1, 1]]}}, r"not a list of \[x, y\]"),
        ({"a": {"img_size": [10**6, 8], "Mass": []}}, "a side must be"),
        ({"a": {"img_size": [6, 8]}, "b": None}, "image b has no object"),
    ],
)
def test_bad_masks(tmp_path, document, message):
    (tmp_path / "masks.json").write_text(json.dumps(document))
    with pytest.raises(fx.InputError, match=rf"masks\.json.*{message}"):
        read_masks(tmp_path / "masks.json")


VERSION_1 = """{"format": "fastcxr-map-thresholds", "format_version": 1,
"threshold": {"Mass": 0.4, "Effusion": 2.5}, "normalize": null}"""


def thresholds(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_tuned(MAP_THRESHOLDS, tmp_path / name, LABELS, Reader()).keywords


def test_version_1_of_the_thresholds_opens(tmp_path):
    expected = {"threshold": {"Mass": 0.4, "Pleural Effusion": 2.5}, "normalize": None}
    assert thresholds(tmp_path, "cuts.json", VERSION_1) == expected


@pytest.mark.parametrize("options", [{"top_share": [0.2, 0.6]}, {"threshold": [9, 250]}])
def test_saved_thresholds_cut_as_the_chosen_ones_did(tmp_path, options):
    swept = fx.cam_overlap(TRUTH, MAPS, normalize=None, **options)
    save_tuned(
        MAP_THRESHOLDS,
        tmp_path / "cuts.json",
        swept.at(dict(swept.choose_thresholds())).settings,
        "old",
    )
    loaded, model = read_tuned(MAP_THRESHOLDS, tmp_path / "cuts.json", LABELS, Reader())
    assert model == "old"
    assert_array_equal(fx.cam_overlap(TRUTH, MAPS, **loaded).iou, IOU)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cuts.json", '{"mass": 0.4, "Effusion": "0.5", "Hernia": 1}'),
        ("cuts.csv", "threshold,mIoU,task\n0.4,0.1,Mass\n0.5,0.2,Pleural Effusion\n"),
    ],
)
def test_thresholds_as_people_write_them(tmp_path, name, text):
    assert thresholds(tmp_path, name, text) == {"threshold": {"Mass": 0.4, "Pleural Effusion": 0.5}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("cuts.json", VERSION_1.replace(": 1,", ": 2,"), "Upgrade"),
        ("cuts.json", '{"format": "fastcxr-thresholds"}', "holds no thresholds"),
        ("cuts.json", '{"Mass": NaN}', "threshold of Mass is not a finite number"),
        ("cuts.json", '{"Mass": 0.4}', "no threshold for Pleural Effusion"),
        ("cuts.csv", "label,threshold\nMass,0.4\nMass,0.5\n", "line 3.*two thresholds"),
    ],
)
def test_bad_thresholds(tmp_path, name, text, message):
    with pytest.raises(fx.InputError, match=message):
        thresholds(tmp_path, name, text)
