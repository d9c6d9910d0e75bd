"""Box files that have a rival reading, or that follow a tool's convention. All rows are made up."""

import gzip
import tracemalloc

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.io import read_boxes
from fastcxr.study.cases import of_scores
from tests.conftest import optional
from tests.io.faults.boxes import VOC
from tests.io.remedies import refusal, values, write

NAMES = ["Wire", "Clip", "Tube", "Coin"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def in_python(truth, found, **of_truth):
    truth = read_boxes(truth, **of_truth)
    return fx.mean_average_precision(truth, read_boxes(found, truth=truth), protocol="voc").value


def ultralytics(classes):
    return [
        {
            "image_id": f"i{at}",
            "file_name": f"i{at}.jpg",
            "category_id": number + 1,
            "bbox": [10, 10, 40, 40],
            "score": 1 - at / 100,
        }
        for at, number in enumerate(classes)
    ]


@pytest.mark.parametrize("first", [0, 1])
def test_ultralytics_first_class_is_the_truths_first(first):
    classes = [0, 1, 2] * 4
    truth = {
        "images": [{"id": at, "file_name": f"i{at}.jpg"} for at in range(12)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(NAMES, first)],
        "annotations": [
            {"image_id": at, "category_id": number + first, "bbox": [10, 10, 40, 40]}
            for at, number in enumerate(classes)
        ],
    }
    write({"t.json": truth, "m.json": ultralytics([*classes[:9], 3, 3, 2])})
    right = pytest.approx((3 / 4 + 3 / 4 + 1) / 3)
    with pytest.warns(fx.FastcxrWarning, match="Coin"):
        assert in_python("t.json", "m.json") == right
    assert values("detect t.json m.json --protocol voc") == right
    with pytest.raises(fx.InputError, match="class_offset=-1"):
        read_boxes("m.json")


def test_ultralytics_ids_that_fit_the_truth_in_two_ways():
    rows = [(f"i{at}", at + 1, 10, 10, 40, 40) for at in range(3)]
    write({"t.csv": table("id,class_id,x,y,w,h", rows), "m.json": ultralytics([1, 2])})
    assert refusal("detect t.csv m.json").kind == "shifted_classes"
    assert values("detect t.csv m.json --class-offset m.json=-1") == pytest.approx(2 / 3)


def test_shifted_ids_of_a_model_that_often_confuses_classes():
    true = [(at, at % 3, 10, 10, 40, 40) for at in range(30)]
    found = [(at, (at + (at < 9)) % 3 + 1, 10, 10, 40, 40, 0.5) for at in range(30)]
    write(
        {"t.csv": table("id,label,x,y,w,h", true), "m.csv": table("id,label,x,y,w,h,score", found)}
    )
    assert "--class-offset m.csv=-1" in refusal("detect t.csv m.csv")
    with pytest.raises(fx.InputError, match="class_offset=-1"):
        in_python("t.csv", "m.csv")


@pytest.mark.parametrize("n_images", [1, 30])
def test_a_yolo_box_may_cross_the_edge(n_images):
    write(
        {f"t/{at}.txt": "0 .5 .5 .8 .7" for at in range(n_images)} | {"t/0.txt": "0 .37 .5 .8 1.01"}
    )
    assert read_boxes("t").boxes.xyxy[0] == pytest.approx([-0.03, -0.005, 0.77, 1.005])


def test_corners_in_yolos_layout_are_not_taken_for_centres():
    write({"t/a.txt": "0 .1 .1 .5 .5\n0 .6 .5 .9 .8\n"})
    with pytest.raises(fx.InputError, match="format='xyxy'"):
        read_boxes("t")


def test_one_box_in_pixels_does_not_turn_fractions_into_pixels():
    write({"t/a.txt": "0 .5 .5 .2 .2\n0 .4 .4 .2 .2\n0 30 30 60 60\n"})
    with pytest.raises(fx.InputError, match=r"a\.txt, line 3"):
        read_boxes("t")


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ({"t/classes.txt": "Wire\n\nTube\nCoin\n"}, ["Wire", "Tube"]),
        ({"data.yaml": "nc: 3"}, [0, 2]),
    ],
)
def test_a_class_id_is_a_line_of_the_names(names, labels):
    write(names | {"t/a.txt": "0 .5 .5 .2 .2\n2 .3 .3 .2 .2\n"})
    assert read_boxes("t").boxes.label.tolist() == labels


@pytest.mark.parametrize("score", ["", " .7"])
def test_yolo_outlines_beside_boxes(score):
    write({"t/a.txt": f"0 .1 .2 .5 .3 .3 .6{score}\n1 .5 .5 .2 .2{score}\n"})
    found = read_boxes("t")
    np.testing.assert_allclose(found.boxes.xyxy, [[0.1, 0.2, 0.5, 0.6], [0.4, 0.4, 0.6, 0.6]])
    assert found.outlines.tolist() == [[[0.1, 0.2, 0.5, 0.3, 0.3, 0.6]], None]
    assert found.boxes.score is None if not score else found.boxes.score.tolist() == [0.7, 0.7]


@pytest.mark.parametrize(
    "files",
    [
        {"t/a.txt": "0 .5 .5 .2 .2 .4 .4", "t/data.yaml": "nc: 1\nkpt_shape: [1, 2]"},
        {"t/a.txt": "0 .5 .5 .2 .2 .9 17"},
        {"t/a.txt": "0 .5 .5 .2 .2", "t/b.txt": "0,.5,.5,.2,.2"},
        {"t/a.txt": "0 .5 .5 .2 .2", "t/b.txt": "0 .5"},
    ],
)
def test_lines_that_are_no_outlines_or_boxes(files):
    write(files)
    with pytest.raises(fx.InputError, match=r"key points"):
        read_boxes("t")


def test_coco_records_with_an_outline_alone():
    mask = np.zeros((20, 30), np.uint8, order="F")
    mask[3:9, 5:17] = mask[12, 2] = 1
    tools = optional("pycocotools.mask")
    rle = tools.encode(mask)
    outlines = [rle | {"counts": rle["counts"].decode()}, [[1, 2, 9, 4, 5, 8]]]
    write({"m.json": [{"image_id": 1, "category_id": 1, "segmentation": at} for at in outlines]})
    assert read_boxes("m.json").boxes.xywh.tolist() == [tools.toBbox(rle).tolist(), [1, 2, 8, 6]]


CVAT = """<?xml version="1.0" encoding="utf-8"?><annotations><version>1.1</version>
<image id="0" name="a.png" subset="test" width="300" height="200"><tag label="PA"/>
<box label="Wire" xtl="10" ytl="20" xbr="50" ybr="40"/>
<box label="Clip" xtl="10" ytl="20" xbr="50" ybr="40" rotation="90"/>
<polygon label="Tube" points="1,2;9,4;5,8"/><ellipse label="Coin" cx="50" cy="60" rx="10" ry="5"/>
</image><image id="1" name="b.png" subset="train" width="300" height="200"/></annotations>"""


def test_cvat():
    write({"t.xml": CVAT})
    found = read_boxes("t.xml")
    corners = [[10, 20, 50, 40], [20, 10, 40, 50], [1, 2, 9, 8], [40, 55, 60, 65]]
    np.testing.assert_allclose(found.boxes.xyxy, corners)
    assert found.boxes.label.tolist() == NAMES
    assert found.image_size == {"a.png": (200, 300), "b.png": (200, 300)}
    assert found.outlines[[0, 2]].tolist() == [None, [[1, 2, 9, 4, 5, 8]]]
    assert read_boxes("t.xml", where={"subset": "test"}).images.tolist() == ["a.png"]


def test_pascal_voc():
    part = "<part><name>tip</name><bndbox><xmin>1</xmin></bndbox></part><difficult>1</difficult>"
    hard = VOC.format(20).replace("<bndbox>", part + "<bndbox>")
    write({"t/a.xml": VOC.format(10), "t/b.xml": hard, "t/c.xml": "<annotation/>"})
    found = read_boxes("t")
    assert found.boxes.xyxy.tolist() == [[10, 10, 50, 50], [20, 10, 50, 50]]
    assert (found.boxes.crowd.tolist(), found.images.tolist()) == ([False, True], ["a", "b", "c"])
    write({"t/b.xml": VOC.format(60)})
    with pytest.raises(fx.InputError, match=r"b\.xml, object 1.*negative width"):
        read_boxes("t")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('<!DOCTYPE a [<!ENTITY e "Mass">]><annotation>&e;</annotation>', "not plain"),
        (CVAT[:-20], "well-formed"),
        (CVAT.replace("<tag ", "<polyline "), "CVAT's <polyline>"),
        ('<?xml version="1.0"?><LidcReadMessage/>', "LidcReadMessage"),
    ],
)
def test_xml_that_is_not_read(text, complaint):
    write({"t.xml": text})
    with pytest.raises(fx.InputError, match=complaint):
        read_boxes("t.xml")


@pytest.mark.parametrize("cell", ["1;2;3;4|5;6;7;8", "1 2 3 4;5 6 7 8;", "[1,2,3,4] | [5,6,7,8]"])
def test_boxes_joined_in_a_cell(cell):
    write({"t.csv": f'id,label,marks\na,Wire|Clip,"{cell}"\nb,No finding,\nc,Tube,1 1 2 2\n'})
    found = read_boxes("t.csv", format="xyxy")
    assert found.boxes.xyxy.tolist() == [[1, 2, 3, 4], [5, 6, 7, 8], [1, 1, 2, 2]]
    assert (found.boxes.label.tolist(), found.images.tolist()) == (NAMES[:3], ["a", "b", "c"])


@pytest.mark.parametrize("who", ["rad_id", "drawn by", None])
def test_several_radiologists_boxes_must_be_merged(who):
    rows = [(image, 10 + at, 10, 40, 40, f"R{at}") for image in "abc" for at in range(3)]
    truth = pl.DataFrame(rows, ["id", "x", "y", "w", "h", who or "gone"], orient="row")
    truth.drop("gone", strict=False).write_csv("t.csv")
    write({"m.csv": table("id,x,y,w,h,score", [(at, 11, 10, 40, 40, ord(at)) for at in "abc"])})
    line = "detect t.csv m.csv --protocol voc"
    assert refusal(line).kind == "repeated_boxes"
    with pytest.raises(fx.InputError, match="merge='mean'"):
        fx.froc(read_boxes("t.csv").boxes, read_boxes("m.csv").boxes)
    for how, right in (("mean", 1), ("none", pytest.approx(1 / 3))):
        assert values(f"{line} --merge {how}") == in_python("t.csv", "m.csv", merge=how) == right


def test_chex_counts_a_box_once_for_each_of_its_phrases():
    write({"t.csv": "id,phrase,x,y,w,h\na,left,0,0,9,9\na,base,0,0,9,9\n"})
    write({"m.csv": "id,x,y,w,h,score\na,0,0,9,9,1\n"})
    assert values("detect t.csv m.csv --protocol chex") == pytest.approx(51 / 101)
    assert refusal("detect t.csv m.csv").kind == "repeated_boxes"
    assert values("detect t.csv m.csv --merge mean") == 1


@pytest.mark.parametrize(
    ("header", "box"),
    [("id,PredictionString", "0.{} 0 0 9 9"), ("id,score,x,y,w,h", "0.{},0,0,9,9")],
)
def test_images_that_a_model_may_not_have_seen(header, box):
    write({"t.csv": table("id,x,y,w,h", [(at, 0, 0, 9, 9) for at in range(24)])})
    write({"m.csv": table(header, [(at, box.format(at + 11)) for at in range(12)])})
    line = "detect t.csv m.csv --protocol voc"
    assert refusal(line).kind == "no_prediction"
    assert [values(f"{line} --missing-predictions {at}") for at in ("empty", "drop")] == [0.5, 1]
    truth = read_boxes("t.csv")
    with pytest.raises(fx.InputError, match="missing_predictions='empty'"):
        read_boxes("m.csv", truth=truth)
    found = read_boxes("m.csv", truth=truth, missing_predictions="empty")
    assert fx.mean_average_precision(truth, found, protocol="voc").value == 0.5
    assert in_python("t.csv", "m.csv", subset="m.csv") == 1


def test_a_list_with_an_empty_entry_must_list_every_image():
    truth = [{"image_id": at, "boxes": [[0, 0, 9, 9]]} for at in range(3)]
    found = [truth[0] | {"scores": [0.5]}, {"image_id": 1, "boxes": [], "scores": []}]
    with pytest.raises(fx.InputError, match="lack 1 of the 3"):
        fx.froc(truth, found)


CORNER = np.random.default_rng(0).uniform([500, 200], [900, 400], (30, 2))
XYWH = np.hstack([CORNER, np.full((30, 2), 50.0)])
PLACES = {"image": np.arange(30), "format": "xywh"}


@pytest.mark.parametrize(
    ("coords", "advice"),
    [
        (np.hstack([CORNER, CORNER + 50]), "format='xyxy'"),
        (XYWH + np.array([25, 25, 0, 0]), "format='cxcywh'"),
        (XYWH[:, [1, 0, 3, 2]], "x and y exchanged"),
        (XYWH * 0.8, "multiplied by 1.25"),
    ],
)
def test_boxes_that_fit_only_in_another_reading(coords, advice):
    found = fx.Boxes(coords, score=np.arange(30), **PLACES)
    with pytest.raises(fx.InputError, match=advice):
        fx.mean_average_precision(fx.Boxes(XYWH, **PLACES), found)


def test_a_useless_model_scores_nothing():
    found = fx.Boxes(np.roll(XYWH, 1, axis=0), score=np.arange(30), **PLACES)
    assert fx.mean_average_precision(fx.Boxes(XYWH, **PLACES), found).value < 0.01


def test_one_finding_under_two_names():
    truth = fx.Boxes(XYWH, label=["Tube", "Clip"] * 15, **PLACES)
    found = fx.Boxes(XYWH, label=["ETT", "Clip"] * 15, score=np.arange(30), **PLACES)
    with pytest.raises(fx.InputError, match=r"'ETT' .* 'Tube'"):
        fx.mean_average_precision(truth, found)
    assert fx.mean_average_precision(truth, found, labels=["Clip", "Tube"]).value == 0.5


def test_a_misspelt_phrase_and_logits_are_refused():
    truth = fx.Boxes(XYWH, query="left effusion", **PLACES)
    with pytest.raises(fx.InputError, match="Spell it"):
        fx.froc(truth, fx.Boxes(XYWH, query="left efusion", score=np.arange(30), **PLACES))
    logits = fx.Boxes(XYWH, query="left effusion", score=np.arange(30) - 15, **PLACES)
    with pytest.raises(fx.InputError, match="probabilities"):
        fx.grounding_iou(truth, logits, protocol="continuous")


def test_the_rows_of_many_labels_take_memory_by_the_box():
    places = {"format": "xywh", "image": np.arange(6000), "label": np.arange(6000) % 300}
    coords = np.tile([0, 0, 9, 9], (6000, 1))
    found = fx.Boxes(coords, score=np.arange(6000), **places)
    score = fx.mean_average_precision(fx.Boxes(coords, **places), found)
    tracemalloc.start()
    [cases] = of_scores([score])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cases.columns["hits@0.5"].tolist() == [1] * 6000
    assert peak < 6000 * 300 * 8  # less than one number for each image and label


@pytest.mark.parametrize("images", ["set/images/val", "set/labels/val"])
def test_yolos_images_without_a_file_have_no_box(images):
    write({"set/labels/val/1.txt": "0 .5 .5 .2 .2", f"{images}/1.png": "", f"{images}/b.jpg": ""})
    write({"m/1.txt": "0 .5 .5 .2 .2 .6", "m/b.txt": "0 .5 .5 .2 .2 .9"})
    assert values("detect set/labels/val m --protocol voc") == 0.5


def test_every_file_of_a_folder_is_accounted_for():
    write({"t/a.txt": "Mass 1 1 9 9", "t/b.txt": "No finding\n"})
    assert read_boxes("t").images.tolist() == ["a", "b"]
    write({"t/a.txt.gz": gzip.compress(b"Mass 2 2 9 9")})
    with pytest.raises(fx.InputError, match="for one image"):
        read_boxes("t")
    write({"t/all.tsv": "id\tx\ty\tw\th\nc\t1\t1\t5\t5\n"})
    assert read_boxes("t", files="all.tsv").images.tolist() == ["c"]
    with pytest.raises(fx.InputError, match="several sets"):
        read_boxes("t")
