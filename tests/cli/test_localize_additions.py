"""Adding to a valid input never silently changes what is scored, and never leaves a rival unused.

Each addition is metadata, which must change nothing, or a rival, which must stop the command with
flags that give the old value and the rival's.
"""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from tests.io import remedies
from tests.io.test_masks import run_lengths
from tests.reference import localization as reference

SIZE = (12, 16)
NAMES = ["{image}", "{image}_mask", "{image}_Mass", "Mass/{image}", "run/{image}"]
SUFFIXES = [".png", ".npy", ".tif", ".bmp"]


class Study:
    """True masks, a model's masks, and other masks that a file could put in either's place."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        spelling = self.pick(["im{}", "{}", "0000000{}_000", "case-{}"])
        self.images = [spelling.format(number) for number in random.permutation(4) + 1]
        self.true, self.found, self.other = random.random((3, 4, *SIZE)) < 0.4
        self.value = self.iou(self.true, self.found)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def iou(self, true, found):
        return np.mean(list(map(reference.iou, true, found)))

    def save(self, name, masks):
        for image, mask in zip(self.images, masks, strict=False):
            (path := Path(name.format(image=image))).parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".npy":
                np.save(path, mask)
            else:
                Image.fromarray(np.uint8(mask * 255 if mask.dtype == bool else mask)).save(path)

    def noise(self, *shape):
        return self.random.integers(0, 256, (4, *SIZE, *shape))

    def write_json(self, masks, more=()):
        entries = ({"Mass": reference.run_lengths(mask), **dict(more)} for mask in masks)
        remedies.write({"t.json": dict(zip(self.images, entries, strict=True)) | dict(more)})

    def stays(self, line):
        assert remedies.values(line) == pytest.approx(self.value)

    def stops(self, line, rival):
        offered = re.findall(r"^  If .*?: (--.*)$", remedies.refusal(line), re.MULTILINE)
        values = [remedies.values(f"{line} {flags}") for flags in offered]
        assert sorted(values) == pytest.approx(sorted([self.value, rival]))


@pytest.fixture(params=range(4))
def study(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Study(request.param)


LINE = "localize {} --masks --metric mean_iou"
NOTES = {
    "README.txt": "Made on 3 May.",
    "notes.txt": "epoch 12",
    "done.txt": "",
    "config.json": {"seed": 1},
    "logs/history.csv": "epoch,loss\n1,0.5\n",
    "model.pth": b"\x80\x04N.",
    "Thumbs.db": b"\0",
}


def test_a_folder_of_predictions(study):
    name, suffix, line = study.pick(NAMES), study.pick(SUFFIXES), LINE.format("t.json m")
    study.write_json(study.true, {"view": "PA", "spacing": [0.1, 0.1], "info": {"year": 2020}})
    study.save(f"m/{name}{suffix}", study.found)
    remedies.write({f"m/{file}": content for file, content in NOTES.items()})
    study.save(f"m/{study.pick([name, name + '_overlay', 'overlays/' + name])}.jpg", study.noise(3))
    study.save("m/curves.png", study.noise(3))
    np.save("m/scores.npy", np.arange(4))
    study.stays(line)
    other_suffix = study.pick([one for one in SUFFIXES if one != suffix])
    rivals = [
        name + other_suffix,
        f"old/{name}{suffix}",
        f"{name}_v2{suffix}",
        f"{name}_pred{suffix}",
    ]
    study.save(f"m/{study.pick(rivals)}", study.other)
    study.stops(line, study.iou(study.true, study.other))


def test_a_folder_of_true_masks(study):
    name, line = study.pick(NAMES[:4]), LINE.format("t m.npz")
    np.savez("m", maps=study.found, images=study.images)
    for image, mask in zip(study.images, study.true, strict=True):
        study.save(f"t/{name.format(image=image)}{study.pick(SUFFIXES)}", [mask])
    remedies.write({f"t/{file}": content for file, content in NOTES.items()})
    study.save("t/{image}.jpg", study.noise())
    study.stays(line)
    for film in Path("t").glob("*.jpg"):
        film.unlink()
    study.save(f"t/{study.pick([name, 'old/' + name])}.gif", study.other)
    study.stops(line, study.iou(study.other, study.found))


def test_an_archive(study):
    study.write_json(study.true)
    line, keys = LINE.format("t.json m.npz"), ["maps", "images", "labels"]
    keys = study.pick([keys, ["cams", "names", "what"], ["arr_0", "files", "finding"]])
    values = study.found[::-1], study.images[::-1], ["Mass"] * 4
    arrays = dict(zip(keys, values, strict=True))
    arrays |= {"fold": [1, 2, 1, 2], "patient_ids": list("ppqr"), "seed": 3, "site": list("abab")}
    arrays |= {"probs": study.random.random((4, 2)), "mean": study.noise()[:1], "ids": values[1]}
    np.savez("m", **arrays)
    study.stays(line)
    rival, value = study.pick(
        [
            ({"old": study.other[::-1]}, study.iou(study.true, study.other)),
            ({"ids": study.images}, study.iou(study.true, study.found[::-1])),
            (dict(zip(study.images, study.other, strict=True)), study.iou(study.true, study.other)),
        ]
    )
    np.savez("m", **arrays | rival)
    offered = re.findall(r"^  If .*?: (--.*)$", remedies.refusal(line), re.MULTILINE)
    found = sorted({round(remedies.values(f"{line} {flags}"), 9) for flags in offered})
    assert found == pytest.approx(sorted([study.value, value]))


def test_a_table_of_run_lengths(study):
    def cells(masks):
        return [run_lengths(mask, relative=False) for mask in masks]

    line = LINE.format("t.csv m.npz")
    np.savez("m", maps=study.found, images=study.images)
    columns = {"ImageId": study.images, "EncodedPixels": cells(study.true), "age": [50, 61, 72, 33]}
    columns |= {"height": SIZE[0], "width": SIZE[1], "note": "read twice", "bbox": "1 2 3 4"}
    order = study.random.permutation(list(columns)).tolist()
    pl.DataFrame(columns).select(order).write_csv("t.csv")
    study.stays(line)
    pl.DataFrame(columns | {study.pick(["rle", "reader2"]): cells(study.other)}).write_csv("t.csv")
    study.stops(line, study.iou(study.other, study.found))


def test_a_table_of_probabilities(study):
    study.write_json(study.true)
    np.savez("m", maps=study.found, images=study.images)
    line = "localize t.json m.npz --metric mean_iou --cutoff 0.5 --probabilities p.csv"
    columns = {"id": study.images, "prob": [0.6, 0.7, 0.8, 0.9], "age": [50, 61, 72, 33]}
    columns |= study.pick([{}, {"finding": "Mass"}]) | {"frontal": [1, 0, 1, 1]}
    pl.DataFrame(columns).write_csv("p.csv")
    study.stays(line)
    pl.DataFrame(columns | {study.pick(["old", "p2"]): [0.1, 0.2, 0.3, 0.4]}).write_csv("p.csv")
    study.stops(line, 0)


def test_boxes_beside_maps(study):
    study.write_json(study.true)
    study.save(f"m/{{image}}{study.pick(SUFFIXES)}", study.found)
    box = study.pick(
        [
            (".txt", "Mass 2 3 9 10\n"),
            (".json", json.dumps({"bboxes": [[2, 3, 9, 10]], "labels": ["Mass"]})),
        ]
    )
    remedies.write({f"m/{image}{box[0]}": box[1] for image in study.images})
    boxes = [reference.paint([[2, 3, 9, 10]], SIZE)] * 4
    study.stops("localize t.json m --metric mean_iou", study.iou(study.true, boxes))
