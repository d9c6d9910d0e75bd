"""Scores of boxes that were read know their patients and attributes."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.io import Reader, read_boxes

N = 120
IDS = [f"i{(7 * number) % N}" for number in range(N)]
PATIENT = {image: f"p{number // 3}" for number, image in enumerate(IDS)}
SEX = {image: "FM"[number // 3 % 2] for number, image in enumerate(IDS)}
RNG = np.random.default_rng(0)
BOXES = {
    "id": IDS,
    "label": ["Mass"] * N,
    "x": [10] * N,
    "y": [10] * N,
    "w": [40] * N,
    "h": [40] * N,
}
ABOUT = {"id": IDS, "pid": list(PATIENT.values()), "sex": list(SEX.values())}
FOUND = BOXES | {"x": 10 + RNG.integers(0, 35, N), "score": RNG.random(N)}
DRAWS = {"n_resamples": 64, "rng": 0}


def limits(result, **groups):
    interval = result.bootstrap(**DRAWS, **groups)
    return np.array([interval.low, interval.high]).tolist()


def scores(truth, found):
    yield fx.mean_average_precision(truth, found)
    yield fx.mean_average_recall(truth, found)
    yield fx.coco_summary(truth, found)["AP"]
    yield fx.froc(truth, found)
    yield fx.rsna_score(truth, found)
    yield fx.grounding_iou(truth, found, protocol="continuous")


@pytest.mark.parametrize("way", ["pandas", "polars", "file", "metadata", "merged"])
def test_every_metric_resamples_the_patients(way, tmp_path):
    frame = pd.DataFrame if way == "pandas" else pl.DataFrame
    table, more = frame(BOXES | ABOUT), {}
    if way == "file":
        table.write_csv(table := tmp_path / "truth.csv")
    elif way == "metadata":
        table, more = frame(BOXES), {"metadata": frame(ABOUT).reverse()}
    elif way == "merged":
        more = {"merge": "mean"}
    truth = read_boxes(table, columns={"patient": "pid"}, **more)
    found = read_boxes(frame(FOUND), truth=truth)
    assert truth.patients == PATIENT
    # Bare boxes have their rows in the order of the ids, and not of the file.
    for score in (*scores(truth, found), fx.froc(truth.boxes, found.boxes)):
        assert limits(score) == limits(score, groups=PATIENT) != limits(score, groups="image")
        assert pickle.loads(pickle.dumps(score)).by("sex")["F"].value == score.by(SEX)["F"].value
    curve = fx.froc_curve(truth, found)
    assert limits(curve) == limits(curve, groups=PATIENT) != limits(curve, groups="image")


def test_images_that_no_file_describes():
    truth = read_boxes(pl.DataFrame(BOXES | ABOUT), columns={"patient": "pid"})
    found = read_boxes(pl.DataFrame(FOUND), truth=truth)
    score = fx.froc(truth, found, images=["normal"])
    for needing_them in (score.bootstrap, lambda: score.by("sex")):
        with pytest.raises(fx.InputError, match="normal"):
            needing_them()
    normal = {"id": ["normal"], "pid": ["p0"], "sex": ["F"]}
    everyone = pl.DataFrame({name: ABOUT[name] + normal[name] for name in ABOUT})
    whole = read_boxes(pl.DataFrame(BOXES), images=everyone, columns={"patient": "pid"})
    assert limits(fx.froc(whole, found)) == limits(score, groups=PATIENT | {"normal": "p0"})


@pytest.mark.parametrize("as_coco", [False, True])
def test_names_that_show_the_patient(as_coco):
    names = [f"{number // 3:08}_{number % 3:03}.png" for number in range(N)]
    ids = list(range(N)) if as_coco else names
    truth = fx.Boxes([[10, 10, 40, 40]] * N, format="xywh", image=ids)
    if as_coco:
        truth = {
            "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
            "annotations": [{"image_id": number, "bbox": [10, 10, 40, 40]} for number in ids],
        }
    coords = [[x, 10, 40, 40] for x in FOUND["x"]]
    score = fx.mean_average_recall(
        truth, fx.Boxes(coords, format="xywh", image=ids, score=FOUND["score"])
    )
    patients = {image: number // 3 for number, image in enumerate(ids)}
    assert limits(score) == limits(score, groups=patients) != limits(score, groups="image")


def test_a_truth_with_a_blank_column_of_scores(tmp_path):
    (path := tmp_path / "truth.csv").write_text("id,label,confidence,x,y,w,h\na,Mass,,1,2,30,40\n")
    assert read_boxes(path).boxes.score is None


@pytest.mark.parametrize("size", [100.5, (100, 0), {"a": (100, 99.5)}, 20_000])
def test_detection_and_localization_refuse_the_same_sizes(size):
    boxes = fx.Boxes([[0, 0, 0.5, 0.5]], format="xyxy", normalized=True, image="a", score=1)
    for metric in (fx.mean_average_precision, fx.box_overlap):
        with pytest.raises(fx.InputError):
            metric(boxes, boxes, image_size=size)


def test_a_mapping_may_give_each_image_one_side():
    halves = fx.Boxes([[0, 0, 0.5, 0.5]] * 2, format="xyxy", normalized=True, image=["a", "b"])
    found = fx.Boxes(
        [[0, 0, 50, 50], [0, 0, 100, 100]], format="xyxy", image=["a", "b"], score=[1, 2]
    )
    assert fx.mean_average_precision(halves, found, image_size={"a": 100, "b": 200}).value == 1


def test_class_ids_in_another_order(tmp_path):
    findings = ["Mass", "Nodule", "Effusion", "Cardiomegaly", "Edema", "Fracture"]
    box = {"bbox": [10, 10, 40, 40]}
    annotations = [box | {"image_id": image, "category_id": image % 6} for image in range(48)]
    categories = [{"id": number, "name": name} for number, name in enumerate(findings)]
    results = [
        box
        | {
            "image_id": image,
            "category_id": sorted(findings).index(findings[image % 6]),
            "score": image / 50,
        }
        for image in range(48)
    ]
    (tmp_path / "t.json").write_text(
        json.dumps({"annotations": annotations, "categories": categories})
    )
    (tmp_path / "m.json").write_text(json.dumps(results))
    truth = read_boxes(tmp_path / "t.json")
    with pytest.raises(fx.InputError, match="another order"):
        read_boxes(tmp_path / "m.json", truth=truth)
    named = Reader(rename={str(number): name for number, name in enumerate(sorted(findings))})
    found = read_boxes(tmp_path / "m.json", truth=truth, reader=named)
    assert fx.mean_average_precision(truth, found).value == 1
