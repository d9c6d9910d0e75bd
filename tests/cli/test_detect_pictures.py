"""The figures of `detect --report`, and its frame."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastcxr as fx
from fastcxr.cli.app import run_app
from fastcxr.detection.pictures import precision_steps
from fastcxr.study.families.detection import box_cases
from tests.conftest import optional

NAMES = {"format": "xyxy", "label": "Mass"}
TRUTH = fx.Boxes([[20, 10, 40, 30]] * 3, image=list("abc"), **NAMES)
FOUND = fx.Boxes(
    [[20, 10, 40, 30], [50, 0, 60, 9], [20, 10, 40, 28], [0, 0, 9, 9]],
    image=list("acbb"),
    score=[0.9, 0.8, 0.7, 0.1],
    **NAMES,
)


def test_the_steps_have_the_average_precision_as_their_area():
    [steps] = precision_steps(fx.mean_average_precision(TRUTH, FOUND, protocol="voc"))
    assert steps.precision.tolist() == pytest.approx([1, 1, 2 / 3])
    assert np.diff(steps.recall) @ steps.precision[1:] == pytest.approx(steps.average_precision)


def test_cases_rise_by_f1_at_the_best_score():
    shared = {"images": None, "labels": None, "image_size": None, "frame": fx.Frame()}
    cases, iou = box_cases(TRUTH, FOUND, shared, fx.froc(TRUTH, FOUND))
    assert (cases.cut, iou) == (0.7, 0.2)
    shown = [
        (case.image, case.hits, len(case.predicted_boxes))
        for case in map(cases.__getitem__, cases.rising)
    ]
    assert shown == [("c", 0, 1), ("a", 1, 1), ("b", 1, 1)]


def test_cases_show_the_truth_as_it_was_cropped():
    truth = fx.Boxes([[0, 0, 30, 40], [0, 0, 10, 10]], image=list("ab"), **NAMES)
    found = fx.Boxes([[0, 0, 10, 40]], image="a", score=0.9, **NAMES)
    shared = {"images": None, "labels": None, "image_size": (40, 80)}
    shared["frame"] = fx.Frame(crop=40, min_visible=0.1)
    cases, _ = box_cases(truth, found, shared, fx.rsna_score(truth, found, **shared))
    [case] = map(cases.__getitem__, cases.rising)
    assert (case.hits, case.true_boxes.tolist()) == (1, [[20, 0, 30, 40]])


def test_a_report_over_the_radiographs_in_a_frame(tmp_path, monkeypatch, capsys):
    optional("matplotlib")
    monkeypatch.chdir(tmp_path)
    Path("films").mkdir()
    for image in "abc":
        Image.new("L", (40, 20), 99).save(f"films/{image}.jpg")
    seen = (FOUND.xyxy + np.array([0, 20, 0, 20])) / 2
    for name, boxes, columns in [
        ("truth", TRUTH, TRUTH.xyxy),
        ("found", FOUND, np.c_[seen, FOUND.score]),
    ]:
        rows = [
            f"{image},Mass,{','.join(map(str, row))}"
            for image, row in zip(boxes.image, columns, strict=True)
        ]
        Path(f"{name}.csv").write_text(
            "\n".join(["image,label,x1,y1,x2,y2" + ",score" * (name == "found"), *rows])
        )
    line = "detect truth.csv found.csv --protocol voc --resize 40 --pad --image-size 40,80"
    line += " --format json"
    assert (
        run_app(
            [*line.split(), *["--n-resamples", "0", "--report", "r.html", "--radiographs", "films"]]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["rows"][0]["value"] == pytest.approx(5 / 9)
    page = Path("r.html").read_text()
    assert all(words in page for words in ("Precision-recall curves at IoU 0.5", "lowest F1"))
    assert run_app([*line.split(), "--radiographs", "films"]) == 2
