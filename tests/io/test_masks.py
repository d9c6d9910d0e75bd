"""True and predicted masks in tables of run lengths and in folders, and advice that works."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import fastcxr as fx
from fastcxr.localization.inputs.regions import painted
from tests.io import remedies

SIZE = (6, 8)
MASKS = np.random.default_rng(0).random((3, *SIZE)) < 0.4


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pixels(masks):
    return [painted(masks._regions.one(i), *size) for i, size in enumerate(masks.image_size)]


def run_lengths(mask, relative):
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False, append=False))
    numbers = np.diff(edges, prepend=0)
    numbers[::2] = numbers[::2] if relative else edges[::2] + 1
    return " ".join(map(str, numbers))


def table(rows):
    return "ImageId, EncodedPixels\n" + "".join(f"{image}, {runs}\n" for image, runs in rows)


@pytest.mark.parametrize("relative", [True, False])
def test_run_lengths_of_one_image_are_joined(relative):
    runs = [run_lengths(mask, relative) for mask in MASKS]
    remedies.write({"rle.csv": table(zip("abacd", [*runs, "-1", ""], strict=True))})
    masks = fx.io.read_masks("rle.csv", image_size=SIZE)
    assert masks.image.tolist() == list("abcd")
    assert_array_equal(pixels(masks), [MASKS[0] | MASKS[2], MASKS[1], *np.zeros((2, *SIZE))])


def test_the_siim_score():
    truth = [("a", "5000 4 1020 4"), ("b", "-1"), ("c", "-1")]
    remedies.write(
        {
            "truth.csv": table(truth),
            "found.csv": table([("c", "9 1 3 1"), ("b", "-1"), ("a", "5000 4")]),
        }
    )
    assert remedies.values("localize truth.csv found.csv --protocol siim") == pytest.approx(
        (2 / 3 + 1) / 3
    )
    assert remedies.values("localize truth.csv truth.csv --metric mean_dice --both-empty 1") == 1


@pytest.mark.parametrize("cell", ["1 2 3", "1.5 2", "7 999 1 1"])
def test_a_bad_cell_is_named(cell):
    remedies.write({"rle.csv": table([("a", "9 1 1 1"), ("b", cell)])})
    with pytest.raises(fx.InputError, match="line 3"):
        fx.io.read_masks("rle.csv", image_size=SIZE)


def save(name, values, palette=None):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.uint8(values))
    if palette:
        image.putpalette(palette)
    image.save(name)


@pytest.mark.parametrize(
    ("names", "given", "images", "labels"),
    [
        (["a_mask", "b_mask"], (), ["a", "b"], None),
        (["Edema/a", "Mass/a"], (), ["a", "a"], ["Edema", "Mass"]),
        (["a_Mass", "b_mass"], (), ["a", "b"], ["Mass", "Mass"]),
        (["Pneumonia-1", "Pneumonia-2"], (), ["Pneumonia-1", "Pneumonia-2"], None),
        (["left/a", "right/a"], ["Left", "Right"], ["a", "a"], ["Left", "Right"]),
    ],
)
def test_a_folder_of_true_masks(names, given, images, labels):
    for name, mask in zip(names, MASKS, strict=False):
        save(f"masks/{name}.png", 255 * mask)
    masks = fx.io.read_masks("masks", labels=given)
    assert (masks.image.tolist(), None if masks.label is None else masks.label.tolist()) == (
        images,
        labels,
    )
    assert_array_equal(pixels(masks), MASKS[:2])
    flags = f"--labels {','.join(given)}" if given else ""
    assert remedies.values(f"localize masks masks --masks --metric mean_dice {flags}") == 1


def test_a_coloured_palette_is_a_mask_and_no_map():
    save("masks/a.png", MASKS[0], [0, 0, 0, 128, 0, 0])
    truth = fx.io.read_masks("masks")
    found = fx.io.read_maps("masks", truth)
    assert fx.mask_overlap(truth, found.maps, images=found.images).iou.tolist() == [1]
    assert "pass --masks" in remedies.refusal("localize masks masks --metric mean_iou")
    assert remedies.values("localize masks masks --metric mean_iou --masks") == 1


def test_a_folder_in_which_only_some_names_hold_a_known_finding():
    for name, mask in zip(["Mass/a", "Rib/a"], MASKS, strict=False):
        save(f"masks/{name}.png", 255 * mask)
    line = "localize masks masks --masks --metric mean_iou"
    for pattern, labels in {"masks=LABEL/IMAGE.png": {"Mass", "Rib"}, "'masks=*'": set()}.items():
        assert f"--pattern {pattern}" in remedies.refusal(line)
        rows = remedies.run(f"{line} --pattern {pattern}")["rows"]
        assert {row["label"]: row["value"] for row in rows} == dict.fromkeys([*labels, None], 1)


def test_an_unusual_ending_needs_its_pattern():
    save("truth/a.png", MASKS[0])
    save("found/a_seg.png", MASKS[0])
    line = "localize truth found --masks --metric mean_iou"
    remedies.follow(
        remedies.Fault("no_shared_id", line, {}, [("--pattern found=IMAGE_seg.png", 1)])
    )


def test_a_stack_cannot_follow_the_order_of_a_folder():
    for name, mask in zip(["1", "2", "10"], MASKS, strict=True):
        save(f"truth/{name}.png", mask)
    np.save("found", MASKS)
    line = "localize truth found.npy --masks --metric mean_iou"
    remedies.write({"ids.txt": "1\n2\n10\n"})
    assert "--images" in remedies.refusal(line)
    assert remedies.values(f"{line} --images ids.txt") == 1


def test_folders_of_class_indexes():
    colours = [0, 0, 0, 128, 0, 0, 0, 128, 0]
    save("truth/a.png", [[1, 1, 2, 2]], colours)
    save("found/a.png", [[1, 2, 2, 2]])
    line = "localize truth found --metric pooled_dice"
    assert "--classes 1=NAME1,2=NAME2" in remedies.refusal(line)
    assert "--classes 1=Lung,2=none" in remedies.refusal(f"{line} --classes 1=Lung")
    assert remedies.values(f"{line} --classes 1=Lung,2=none") == pytest.approx(2 / 3)
    rows = remedies.run(f"{line} --classes 1=Lung,2=Heart")["rows"]
    assert {row["label"]: row["value"] for row in rows} == pytest.approx(
        {"Heart": 0.8, "Lung": 2 / 3, None: 0.75}
    )


def test_run_lengths_take_the_size_of_the_true_masks():
    save("truth/a.png", MASKS[0])
    remedies.write({"found.csv": table([("a.png", run_lengths(MASKS[0], False)), ("z", "-1")])})
    assert remedies.values("localize truth found.csv --metric mean_iou") == 1


BOX = "image,label,x1,y1,x2,y2\na,Mass,0,0,1,4\n"


def test_run_lengths_with_two_readings():
    remedies.follow(
        remedies.Fault(
            "two_readings",
            "localize truth.csv found.csv --image-size 4 --metric mean_iou",
            {"truth.csv": BOX, "found.csv": table([("a", "1 4")])},
            [("--run-lengths absolute", 1), ("--run-lengths relative", 0.6)],
        )
    )


def test_advice_for_maps():
    remedies.write(
        {"truth.csv": BOX + "b,Mass,0,0,1,4\n", "about.csv": "id,split\na,test\nb,val\n"}
    )
    one = np.tile([1.0, 0, 0, np.nan], (4, 1))
    np.savez("maps", maps=[one, one], images=["a", "b"], labels=["Tumor", "Tumor"])
    line = "localize truth.csv maps.npz --metric mean_iou"
    assert "--rename" in remedies.refusal(line)
    line += " --rename Tumor=Mass"
    assert "--nan outside" in remedies.refusal(line)
    result = remedies.run(f"{line} --nan outside --metadata about.csv --where split=test")
    assert result["rows"][0]["value"] == 1
    assert "does not list" not in str(result)


def test_the_nih_list_as_python_reads_it():
    remedies.write(
        {
            "list.csv": "Image Index,Finding Label,Bbox [x,y,w,h],,,\n"
            "00000007_000.png,Infiltrate,0,0,512,256,,,\n"
        }
    )
    maps = {("00000007_000.png", "Infiltration"): [[1, 0], [1, 0]]}
    assert fx.cam_overlap(fx.io.read_boxes("list.csv"), maps).iou.tolist() == [0.25]


@pytest.mark.parametrize("stray", ["overview.png", "plots/loss.png"])
def test_a_stray_picture_that_no_pattern_leaves_out(stray):
    for name in ("truth/a.png", "found/a.png"):
        save(name, [[255, 0]])
    save(f"truth/{stray}", np.add.outer(np.arange(100), np.arange(100)))
    line = "localize truth found --masks --metric mean_dice"
    message = remedies.refusal(line)
    assert f"out of truth: {stray}" in message and "--pattern" not in message
    Path("truth", stray).unlink()
    assert remedies.values(line) == 1


@pytest.mark.parametrize("side", [9, 300])
def test_npy_files_with_one_header_are_each_read_and_checked(side):
    masks = np.random.default_rng(1).random((6, side, side + 1)) < 0.1
    Path("m").mkdir()
    layouts = [np.ascontiguousarray, np.asfortranarray, lambda mask: mask.astype(">i2")]
    for at, mask in enumerate(masks):
        np.save(f"m/{at}.npy", layouts[at % 3](mask))
    reader = fx.io.Reader()
    for given in (None, reader):
        assert_array_equal(pixels(fx.io.read_masks("m", reader=given)), masks)
    assert list(reader.hashes) == ["m"]
    Path("m/3.npy").write_bytes(Path("m/3.npy").read_bytes()[:-1])
    with pytest.raises(fx.InputError, match=r"3\.npy is cut short"):
        fx.io.read_masks("m")
