"""Faults in maps and their true regions."""

import numpy as np
from PIL import Image

from tests.io.faults.examples import array
from tests.io.remedies import Fault
from tests.io.test_tables import saved

# The map covers the true box, so its IoU is 1. Each other corner of the image gives 0.
CAM = np.array([[1.0, 0], [0, 0]])
REGIONS = "id,label,x,y,w,h\na,Mass,0,0,1,1\n"
MASK = {"a": {"Mass": {"size": [2, 2], "counts": [0, 1, 3]}}}


def png(pixels):
    return saved(lambda stream: Image.fromarray(np.uint8(pixels)).save(stream, "PNG"))


def maps(kind, arguments, files, *remedies):
    command = f"localize {arguments} --image-size 2 --metric mean_iou"
    return Fault(kind, command, {"t.csv": REGIONS, "m/a.npy": array(CAM)} | files, list(remedies))


def stack(**arrays):
    return {"m.npz": saved(lambda stream: np.savez(stream, **arrays))}


STACK = stack(maps=[CAM], images=["a"])
CHANCES = "t.csv m --cutoff 0.5 --probabilities p.csv"
TRUE_MASK = {"g/a.png": png(CAM * 255)}
PHOTO = np.add.outer(np.arange(100), np.arange(100))
MAPS = [
    maps(
        "bad_mask",
        "g m",
        TRUE_MASK | {"g/overview.bmp": png(PHOTO)},
        ("--pattern g=IMAGE.png", 1),
    ),
    maps(
        "implausible",
        "t.csv n --normalize none --threshold 0.5",
        {"n/a.png": png([[230, 5], [9, 7]])},
        ("--threshold 127.5", 1),
        ("--threshold 0", 0.25),
    ),
    maps(
        "two_maps",
        "t.csv m.npz",
        stack(maps=[CAM, CAM[::-1]], images=["a", "b"], ids=["b", "a"]),
        ("--column id=images", 1),
        ("--column id=ids", 0),
    ),
    maps(
        "two_maps",
        "t.csv m.npz",
        stack(x=[CAM], y=[CAM[::-1]], images=["a"]),
        ("--column maps=x", 1),
        ("--column maps=y", 0),
    ),
    maps("array_shape", "t.csv n", {"n/a.npy": array(np.ones(3))}, ({"n/a.npy": array(CAM)}, 1)),
    maps("no_shared_id", "t.csv m.npz", stack(y=CAM, z=CAM), (stack(a=CAM, z=CAM), 1)),
    maps("no_shared_id", "t.csv n", {"n/a_Lump.npy": array(CAM)}, ("--rename <Lump=Mass>", 1)),
    maps("no_true_regions", "t.csv m", {"t.csv": "id,x,y,w,h\na,,,,\n"}, ({"t.csv": REGIONS}, 1)),
    maps(
        "coloured_map",
        "t.csv n",
        {"n/a.png": png(CAM[..., None] * [255, 0, 0])},
        ({"n/a.png": png(CAM * 255)}, 1),
    ),
    maps("no_masks", "t.json m", {"t.json": {"a": {"img_size": [2, 2]}}}, ({"t.json": MASK}, 1)),
    maps(
        "bad_mask",
        "t.json m",
        {"t.json": {"a": {"img_size": [2, 2], "Mass": "left"}}},
        ({"t.json": MASK}, 1),
    ),
    maps(
        "two_spellings",
        "t.json m",
        {"t.json": MASK | {"b": {"Lung mass": MASK["a"]["Mass"]}}, "m/b.npy": array(CAM)},
        ("--rename 'Lung mass=Mass'", 1),
    ),
    maps(
        "two_maps",
        "t.json m --rename Lump=Mass",
        {"t.json": {"a": MASK["a"] | {"Lump": MASK["a"]["Mass"]}}},
        ({"t.json": {"a": {"Lump": MASK["a"]["Mass"]}}}, 1),
    ),
    maps("blank", "r.csv m", {"r.csv": "id,EncodedPixels\na,\n"}, ({"r.csv": REGIONS}, 1)),
    maps(
        "two_readings",
        "r.csv m",
        {"r.csv": "id,EncodedPixels\na,1 1\n"},
        ("--run-lengths absolute", 1),
        ("--run-lengths relative", 0),
    ),
    maps(
        "no_thresholds",
        "t.csv m --threshold c.csv",
        {"c.csv": "label,threshold\nLump,0.5\n"},
        ("--rename <Lump=Mass>", 1),
        ({"c.csv": "label,threshold\nMass,0.5\n"}, 1),
    ),
    maps(
        "two_columns",
        CHANCES,
        {"p.csv": "id,prob,score\na,.9,.1\nb,.1,.9\n"},
        ("--column score=prob", 1),
        ("--column score=score", 0),
    ),
    maps("unpredicted_label", CHANCES, {"p.csv": "id,Lump\na,.9\n"}, ("--rename <Lump>=Mass", 1)),
]
