"""Boxes as detectors and data sets write them. All rows are made up."""

import json

import numpy as np
import pytest

import fastcxr as fx
from fastcxr.io import read_boxes
from tests.io.faults.boxes import BOXES, FOUND, coco, results
from tests.io.remedies import refusal, run, values, write

CORNERS = [[10, 10, 50, 50], [100, 100, 140, 140]]
YOLO = {"a.txt": "0 .15 .15 .2 .2{}\n", "b.txt": "1 .6 .6 .2 .2{}\n", "c.txt": ""}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inside(folder, files, score=""):
    return {f"{folder}/{name}": text.format(score) for name, text in files.items()}


def assert_are_the_boxes(found, side=1, scores=None):
    np.testing.assert_allclose(found.boxes.xyxy * side, CORNERS)
    assert found.boxes.label.tolist() == ["Edema", "Mass"]
    assert (None if found.boxes.score is None else found.boxes.score.tolist()) == scores


@pytest.mark.parametrize(
    "names",
    [
        {"set/labels/val/classes.txt": "Edema\nMass\n"},
        {"set/data.yaml": "nc: 2\nnames: ['Edema', 'Mass']\n"},
        {"set/data.yaml": "names:\n  0: Edema\n  1: Mass\n"},
    ],
)
def test_yolo(names):
    write(names | inside("set/labels/val", YOLO) | inside("run/labels", YOLO, " .7"))
    truth = read_boxes("set/labels/val")
    assert_are_the_boxes(truth, 200)
    assert truth.images.tolist() == ["a", "b", "c"]
    assert_are_the_boxes(read_boxes("run", truth=truth), 200, [0.7, 0.7])
    assert values("detect set/labels/val run --protocol voc") == 1


@pytest.mark.parametrize(
    ("lines", "side"),
    [
        (["Edema .9 10 10 50 50", "Mass .8 100 100 140 140"], 1),
        (["Edema 10 10 50 50 .9", "Mass\t100\t100\t140\t140\t.8\r"], 1),
        (["Edema .9 .05 .05 .25 .25", "Mass .8 .5 .5 .7 .7"], 200),
        (["0 .15 .15 .2 .2 .9", "1 .6 .6 .2 .2 .8"], 200),
    ],
)
def test_a_score_before_or_after_the_corners(lines, side):
    write(
        {
            "m/a.txt": lines[0],
            "m/b.txt": lines[1],
            "m/classes.txt": "Edema\nMass",
            "m/._a.txt": "\0",
        }
    )
    assert_are_the_boxes(read_boxes("m"), side, [0.9, 0.8])


def test_a_voc_style_truth_with_spaces_in_names():
    write({"t/a.txt": "Pleural effusion 10 10 50 50\nMass 1 1 9 9 difficult\n"})
    boxes = read_boxes("t").boxes
    assert (boxes.label.tolist(), boxes.crowd.tolist()) == (
        ["Pleural effusion", "Mass"],
        [False, True],
    )


def test_a_folder_of_images_lists_those_without_a_file():
    write(inside("t", {"a.txt": YOLO["a.txt"]}) | {"images/a.png": "", "images/b.png": ""})
    write({"m/a.txt": "0 .15 .15 .2 .2 .5", "m/b.txt": "0 .15 .15 .2 .2 .9"})
    assert values("detect t m --protocol voc --images images") == 0.5


def per_image(id_key, **keys):
    fields = {
        "boxes": [[corners] for corners in CORNERS],
        "labels": [["Edema"], ["Mass"]],
        "scores": [[0.9], [0.8]],
    }
    return [
        {id_key: f"{name}.png"} | {key: fields[field][at] for field, key in keys.items()}
        for at, name in enumerate("ab")
    ]


MMDET = per_image("img_path", boxes="bboxes", labels="labels", scores="scores")


@pytest.mark.parametrize(
    "files",
    [
        {"m": MMDET},
        {
            "m": [
                {
                    "image": record["img_path"],
                    "xyxy": record["bboxes"][0],
                    "boxes": record["bboxes"][0],
                    "label": record["labels"][0],
                    "score": record["scores"][0],
                }
                for record in MMDET
            ]
        },
        {"m": [{"img_path": record["img_path"], "pred_instances": record} for record in MMDET]},
        {
            "m": {
                record["img_path"]: {k: record[k] for k in ("bboxes", "labels", "scores")}
                for record in MMDET
            }
        },
        {
            f"m/preds/{record['img_path'][0]}.json": {
                k: record[k] for k in ("bboxes", "labels", "scores")
            }
            for record in MMDET
        },
        {"m": "\n".join(map(json.dumps, MMDET))},
        {
            "m": "id,boxes,labels,scores\n"
            + "".join(
                f'{record["img_path"]},"{record["bboxes"]}",{record["labels"]},{record["scores"]}\n'
                for record in MMDET
            )
        },
        {
            "m": [
                {
                    "image": name,
                    "name": label,
                    "class": 3,
                    "confidence": score,
                    "box": dict(zip(("x1", "y1", "x2", "y2"), box, strict=True)),
                }
                for name, label, score, box in zip(
                    "ab", ("Edema", "Mass"), (0.9, 0.8), CORNERS, strict=True
                )
            ]
        },
        {
            "m": [
                result | {"image_id": name, "file_name": f"{name}.jpg", "score": score}
                for result, name, score in zip(results(0, 1), "ab", (0.9, 0.8), strict=True)
            ]
        },
    ],
)
def test_results_of_mmdetection_and_ultralytics(files):
    write(files | {"t.json": coco("Edema", "Mass")})
    found = read_boxes("m", truth=read_boxes("t.json"))
    assert_are_the_boxes(found, scores=[0.9, 0.8])
    assert found.boxes.image.tolist() == [1, 2]


def test_ultralytics_numbers_images_after_their_files():
    found = [
        result | {"image_id": number}
        for result, number in zip(results(0, 1, score=0.5), (2, 36), strict=True)
    ]
    write({"t.json": coco("Edema", "Mass", files=("2.png", "36.png")), "m.json": found})
    assert values("detect t.json m.json") == 1


def test_chestx_det():
    normal = {"file_name": "c.png", "syms": [], "boxes": [], "polygons": []}
    write(
        {
            "t.json": [normal, *per_image("file_name", boxes="boxes", labels="syms")],
            "m.csv": "id,Mass\na,.1\nb,.9\nc,.2",
        }
    )
    assert_are_the_boxes(truth := read_boxes("t.json"))
    assert len(truth.images) == 3
    assert values("classify t.json m.csv") == 1


def test_ms_cxr_has_its_split_among_the_annotations():
    truth = coco("Edema", "Mass", files=("a.jpg", "b.jpg", "c.jpg"))
    for annotation, split in zip(truth["annotations"], ("test", "train"), strict=True):
        annotation |= {"split": split, "label_text": "a phrase"}
    write(
        {
            "t.json": truth,
            "m.csv": FOUND.replace("Mass,100", "Mass,1"),
            "s.csv": "id,Mass\na,.1\nb,.9\nc,.2",
        }
    )
    assert [
        values(f"detect t.json m.csv --where split={split}") for split in ("test", "train")
    ] == [
        1,
        0,
    ]
    assert values("classify t.json s.csv") == 1


@pytest.mark.parametrize(
    "truth",
    [
        ",height,img_name,label,width,x,y\n0,40,a.mha,1,40,10,10\n1,0,b.mha,0,0,0,0\n",
        "id,label,x1,y1,x2,y2\na,1,10,10,50,50\nb,1,-1,-1,-1,-1\n",
        [
            {"image_id": "a", "boxes": CORNERS[:1], "labels": [1]},
            {"image_id": "b", "boxes": [[0] * 4], "labels": [0]},
        ],
    ],
)
def test_a_box_of_zeros_is_a_normal_image(truth):
    write({"t": truth, "m.csv": "id,label,x,y,w,h,score\na,1,10,10,40,40,.9\n"})
    result = run("detect t m.csv --metric froc")
    assert {(row["value"], row["n"]) for row in result["rows"]} == {(1, 2)}


def test_numbered_classes_that_are_shifted():
    numbered = [
        text.replace("Edema", a).replace("Mass", b)
        for text, a, b in ((BOXES, "0", "1"), (FOUND, "1", "2"))
    ]
    write(dict(zip(("t.csv", "m.csv"), numbered, strict=True)))
    assert refusal("detect t.csv m.csv").kind == "shifted_classes"
    assert values("detect t.csv m.csv --class-offset -1") == 1
    assert read_boxes("m.csv", class_offset=-1).boxes.label.tolist() == [0, 1]


def test_boxes_that_match_only_under_another_class_get_a_warning():
    def rows(*labels, score=""):
        return "".join(f"{i},{labels[i % 3]},10,10,40,40{score}\n" for i in range(15))

    write({"t.csv": "id,label,x,y,w,h\n" + rows("Edema", "Mass", "Hernia")})
    for labels, warned in (
        (("Mass", "Edema", "Hernia"), True),
        (("Edema", "Mass", "Hernia"), False),
    ):
        write({"m.csv": "id,label,x,y,w,h,score\n" + rows(*labels, score=",.5")})
        assert ("never of their own class" in run("detect t.csv m.csv")["messages"]) == warned


def test_nihs_boxes_know_their_size():
    write(
        {"t.csv": "Image Index,Finding Label,Bbox [x,y,w,h],,,\n90000010_002.png,Mass,1,2,3,4,,,\n"}
    )
    assert read_boxes("t.csv").image_size == {"90000010_002.png": (1024, 1024)}
    write({"m.csv": FOUND, "b.csv": BOXES})
    truth = read_boxes("b.csv")
    assert fx.mean_average_precision(truth, read_boxes("m.csv", truth=truth)).value == 1


def test_lists_for_each_image_keep_the_other_columns():
    truth = {"labels": ["Edema", "Mass"], "height": 300, "width": 200}
    truth["boxes"] = [CORNERS[0], list(map(str, CORNERS[1]))]
    normal = truth | {"labels": [], "boxes": []}
    records = [truth | {"id": "a", "patient": "q"}, normal | {"id": "b", "patient": "q"}]
    write({"t.json": records, "m.csv": FOUND.replace("b,Mass,100", "a,Mass,1")})
    assert_are_the_boxes(found := read_boxes("t.json"))
    assert found.patients == {"a": "q", "b": "q"}
    assert found.image_size == {"a": (300, 200), "b": (300, 200)}
    assert values("detect t.json m.csv") == 0.5
    assert values("detect t.json m.csv --where labels=Edema --labels Edema") == 1


def test_a_column_of_lists_shows_its_format():
    write({"t.csv": 'id,labels,xywh\na,"[1, 2]","[[10, 10, 40, 40], [100, 100, 40, 40]]"\n'})
    assert read_boxes("t.csv").boxes.xyxy.tolist() == CORNERS


def test_lists_of_different_lengths():
    write({"t.json": [{"id": "a", "labels": ["Edema"], "boxes": CORNERS}]})
    with pytest.raises(fx.InputError, match="record 1, column 'labels'"):
        read_boxes("t.json")


def test_coco_names_its_patients_as_a_table_does():
    truth = coco("Edema", "Mass")
    for image, patient in zip(truth["images"], ("P1", "p1"), strict=True):
        image["PatientID"] = patient
    write({"t.json": truth})
    assert read_boxes("t.json").patients == {1: "P1", 2: "P1"}


@pytest.mark.parametrize("names", ["Edema\nMass\n", "Edema\nMass\nHernia\n"])
def test_shifted_class_ids_in_a_folder_with_names(names):
    shifted = {"a.txt": "1 .15 .15 .2 .2 .9\n", "b.txt": "2 .6 .6 .2 .2 .8\n"}
    write({"classes.txt": names} | inside("t", YOLO) | inside("m", shifted))
    assert "--class-offset m=-1" in refusal("detect t m")
    assert values("detect t m --class-offset m=-1") == 1


def test_a_format_that_no_file_takes_is_not_passed_over():
    centres = FOUND.replace("10,10", "30,30").replace("100,100", "120,120")
    write({"t.csv": BOXES, "m.csv": centres})
    assert "--box-format m.csv=cxcywh" in refusal("detect t.csv m.csv --box-format cxcywh")
    assert values("detect t.csv m.csv --box-format m.csv=cxcywh") == 1


def test_a_true_box_of_no_size_is_refused():
    write({"t.csv": BOXES + "c,Mass,5,5,0,0\n"})
    with pytest.raises(fx.InputError, match="no size"):
        read_boxes("t.csv")
