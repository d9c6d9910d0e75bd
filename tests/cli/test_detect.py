import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app
from tests.conftest import optional
from tests.detection.studies import QUIET, as_boxes, random_study

pytestmark = pytest.mark.filterwarnings(QUIET)

IMAGES = np.arange(30)
PATIENT, SEX = IMAGES // 2, np.where(IMAGES < 12, "F", "M")
TRUTH, NEW = random_study(0)
OLD = NEW[::2]
KEYS = ("label", "baseline", "subgroup", "baseline_subgroup", "threshold")
SCORED = "image,label,x1,y1,x2,y2,score\n"


def table_of(records):
    corners = [
        dict(zip(("x1", "y1", "x2", "y2"), record["box"], strict=True)) for record in records
    ]
    rest = [{k: v for k, v in record.items() if k not in ("box", "crowd")} for record in records]
    return pl.DataFrame([a | b for a, b in zip(rest, corners, strict=True)])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    about = pl.DataFrame({"image": IMAGES, "patient_id": PATIENT, "sex": SEX})
    about.write_csv("about.csv")
    about.join(table_of(TRUTH), on="image", how="left").write_csv("truth.csv")
    for name, records in {"boxes": TRUTH, "old": OLD, "new": NEW}.items():
        table_of(records).write_csv(f"{name}.csv")


@pytest.fixture
def detect(capsys):
    def run(line, *paths, status=0):
        flags = [] if "--n-resamples" in line else ["--n-resamples", "0"]
        code = run_app(["detect", *map(str, paths), *line.split(), *flags, "--format", "json"])
        output = capsys.readouterr()
        assert code == status, output.err
        messages = " ".join(output.err.split())
        return messages if status else json.loads(output.out) | {"messages": messages}

    return run


def write(**contents):
    for name, content in contents.items():
        Path(f"{name}.csv").write_text(content)


def row_of(result, **wanted):
    wanted = dict.fromkeys(KEYS) | wanted
    [row] = [row for row in result["rows"] if all(row.get(k) == v for k, v in wanted.items())]
    return row


def value_of(result, **wanted):
    return row_of(result, **wanted)["value"]


def library(metric=fx.mean_average_precision, predicted=NEW, **options):
    return metric(as_boxes(TRUTH), as_boxes(predicted), images=IMAGES, **options)


def test_models_subgroups_and_gaps_are_the_librarys(detect):
    result = detect("truth.csv old.csv new.csv --by sex --n-resamples 100 --seed 3")
    old, new, options = library(predicted=OLD), library(), {"groups": PATIENT, "rng": 3}
    options["n_resamples"], parts = 100, new.by(SEX)
    for wanted, interval in (
        ({}, new.bootstrap(**options)),
        ({"label": "Mass"}, new.bootstrap(**options)["Mass"]),
        ({"baseline": "old"}, fx.compare(new, old, **options)),
        ({"subgroup": "F"}, parts["F"].bootstrap(**options)),
        ({"subgroup": "F", "baseline_subgroup": "M"}, fx.compare(*parts.values(), **options)),
    ):
        row = row_of(result, model="new", **wanted)
        assert [row[key] for key in ("value", "low", "high")] == [
            interval.value,
            interval.low,
            interval.high,
        ]


@pytest.mark.parametrize(
    ("flags", "metric", "options"),
    [
        ("--protocol VOC11", fx.mean_average_precision, {"protocol": "voc11"}),
        ("--protocol vinbigdata", fx.mean_average_precision, {"protocol": "vinbigdata"}),
        ("--labels mass,EDEMA", fx.mean_average_precision, {"labels": ["Mass", "Edema"]}),
        (
            "--iou-thresholds 0.3,0.6 --rule max_detections=1 --rule recall-points=none",
            fx.mean_average_precision,
            {"protocol": fx.DetectionProtocol(iou_thresholds=(0.3, 0.6), max_detections=1)},
        ),
        ("--average micro", fx.mean_average_recall, {"average": "micro"}),
        (
            "--false-positives 0.1 --iou-threshold 0.5 --extra-hits false_positive",
            fx.froc,
            {"false_positives": 0.1, "iou_threshold": 0.5, "extra_hits": "false_positive"},
        ),
        ("--hit center", fx.froc, {"hit": "center"}),
        ("", fx.rsna_score, {}),
        ("--image-size 400,500", fx.grounding_iou, {"image_size": (400, 500)}),
        (
            "--protocol continuous --score-thresholds 0.7",
            fx.grounding_iou,
            {"protocol": "continuous", "score_thresholds": 0.7},
        ),
    ],
)
def test_flags_mirror_the_keywords(detect, flags, metric, options):
    result = detect(f"truth.csv new.csv --metric {metric.__name__} {flags}")
    assert value_of(result) == pytest.approx(library(metric, **options).value, abs=1e-12)


def test_single_thresholds(detect):
    result = detect("truth.csv new.csv --protocol chex --at 0.1,0.5")
    assert value_of(result, threshold=0.5) == library(protocol="chex").at(0.5).value


def test_the_published_coco_figures(detect, data):
    names = "instances_val2014_100.json", "instances_val2014_fakebbox100_results.json"
    result = detect("--metric coco_summary", *(data / "coco" / name for name in names))
    published = (data / "coco/val2014_fake_eval_res.txt").read_text().split("bbox")[1]
    expected = [float(value) for value in re.findall(r"\] = (\d\.\d+)", published)[:12]]
    found = [row["value"] for row in result["rows"] if row["label"] is None]
    assert found == pytest.approx(expected, abs=5e-4)
    assert value_of(result, metric="AP") == pytest.approx(0.504581, abs=5e-7)


def test_the_published_rsna_submission(detect, data):
    paths = data / "rsna/stage_2_train_labels.csv", data / "rsna/submit.csv"
    result = detect("--metric rsna_score", *paths)
    assert value_of(result) == pytest.approx(0.038699, abs=5e-7)
    assert "25,684 of the 26,684 images have no row" in result["messages"]


def test_nih_s_boxes_are_resampled_by_patient(detect, data):
    pl.read_csv(data / "nih/cam_boxes.csv").with_columns(score="width").write_csv("cams.csv")
    result = detect(
        "cams.csv --protocol chex --labels nih8 --missing-predictions drop --n-resamples 10",
        data / "nih/BBox_List_2017.csv",
    )
    patients = pl.read_csv("cams.csv")["image"].str.head(8).n_unique()
    assert result["settings"]["n_groups"] == patients
    assert len(result["rows"]) == 9 and row_of(result, label="Infiltrate")["n"] == 440


def test_images_without_a_box_come_from_a_side_file(detect):
    message = detect("boxes.csv new.csv", status=2)
    assert re.search(r"new.csv, line \d+, column 'image': the image 0 is not in boxes.csv", message)
    result = detect("boxes.csv new.csv --images about.csv --metric froc --n-resamples 50")
    interval = library(fx.froc).bootstrap(groups=PATIENT, n_resamples=50, rng=0)
    assert (value_of(result), row_of(result)["low"]) == (interval.value, interval.low)


@pytest.mark.parametrize(
    "line",
    [
        "truth.csv --where sex=f",
        "truth.csv --subset ids.csv",
        "boxes.csv --images about.csv --where sex=F",
    ],
)
def test_choosing_images(detect, line):
    write(ids="".join(f"{image}\n" for image in IMAGES[SEX == "F"]))
    result = detect(f"{line} new.csv --metric froc")
    assert value_of(result) == pytest.approx(library(fx.froc).by(SEX)["F"].value, abs=1e-12)


def test_a_label_that_one_model_invents_counts_for_both(detect):
    table_of([*NEW, NEW[0] | {"label": "Hernia", "score": 2.0}]).write_csv("more.csv")
    for flags in ("--average micro", "--protocol chex"):
        result = detect(f"truth.csv old.csv more.csv {flags}")
        gap = value_of(result, model="more") - value_of(result, model="old")
        assert value_of(result, baseline="old") == pytest.approx(gap, abs=1e-12)


@pytest.mark.parametrize("content", [SCORED, "[]"])
def test_no_detections_at_all(detect, content):
    Path(name := "none.json" if content == "[]" else "none.csv").write_text(content)
    assert value_of(detect(f"truth.csv {name}")) == 0


def test_vinbigdata_with_merged_radiologists(detect):
    write(
        train="image_id,class_name,class_id,rad_id,x_min,y_min,x_max,y_max\n"
        "a,No finding,14,R1,,,,\nb,ILD,5,R1,0,0,100,100\nb,ILD,5,R2,10,0,110,100\n"
        "c,ILD,5,R1,0,0,50,50\n",
        found="image_id,PredictionString\na,14 1 0 0 1 1\nb,5 0.9 5 0 105 100\nc,14 0.5 0 0 1 1\n",
    )
    line = "train.csv found.csv --protocol vinbigdata"
    assert "--merge mean" in detect(line, status=2)
    assert value_of(detect(f"{line} --merge none")) == pytest.approx((1 / 3 + 1) / 2)
    assert value_of(detect(f"{line} --merge mean")) == (1 / 2 + 1) / 2
    assert value_of(detect(f"{line} --merge mean --min-votes 2")) == 1


def test_grounding_on_made_up_rows_under_ms_cxr_s_header(detect):
    path = "files/p10/p10000001/s50000001/a.jpg"
    write(
        ms="dicom_id,category_name,label_text,path,x,y,w,h,image_width,image_height,split\n"
        f"a,Edema,Left edema.,{path},0,0,100,200,200,400,test\n"
        f"a,Edema,Right edema,{path},100,0,100,200,200,400,test\n"
        f"b,Edema,Left edema.,{path},0,0,9,9,200,400,train\n",
        found="dicom_id,phrase,cx,cy,w,h,score\na,left edema,.25,.25,.5,.5,.9\n"
        "a,right edema,.25,.25,.5,.5,.8\n",
    )
    result = detect(
        "ms.csv found.csv --where split=test --protocol chex "
        "--metric grounding_iou,mean_average_precision"
    )
    assert value_of(result, metric="grounding_iou") == pytest.approx(1 / 3)
    assert value_of(result, metric="mean_average_precision") == pytest.approx(51 / 101)


def test_a_submission_that_lacks_images(detect):
    write(
        rsna="patientId,x,y,width,height,Target\na,0,0,9,9,1\nb,0,0,9,9,1\nc,,,,,0\n",
        part="patientId,PredictionString\na,0.9 0 0 9 9\n",
        whole="patientId,PredictionString\na,0.9 0 0 9 9\nb,\nc,\n",
    )
    line = "rsna.csv part.csv --metric rsna_score"
    assert "--missing-predictions drop" in detect(line, status=2)
    assert value_of(detect(f"{line} --missing-predictions drop")) == 1
    assert value_of(detect(f"{line} --missing-predictions empty")) == 0.5
    assert "part.csv has no row for 2 of the 3" in detect(f"{line} whole.csv", status=2)


def test_rsna_s_patient_id_names_an_image(detect):
    write(
        rsna="patientId,x,y,width,height,Target\na,0,0,9,9,1\nb,0,0,9,9,1\nc,,,,,0\n",
        found="patientId,PredictionString\na,0.9 0 0 9 9\nb,\nc,\n",
        people="patientId,subject_id\na,1\nb,1\nc,2\n",
    )
    line = "rsna.csv found.csv --n-resamples 9"
    assert "No patient ids were found" in detect(line)["messages"]
    assert detect(f"{line} --metadata people.csv")["settings"]["n_groups"] == 2


def test_added_nih_images_bring_their_patients(detect):
    write(
        nih=f"{SCORED}00000001_000.png,Mass,0,0,9,9,1\n",
        normal="00000001_001.png\n00000002_000.png\n",
    )
    assert (
        detect("nih.csv nih.csv --images normal.csv --n-resamples 9")["settings"]["n_groups"] == 2
    )


def test_the_format_and_unit_of_one_file(detect):
    cells = [f"{record['image']},{record['label']},{record['score']}," for record in NEW]
    boxes = [" ".join(map(str, record["box"] / 512)) for record in NEW]
    write(bare="image,label,score,bbox\n" + "\n".join(map(str.__add__, cells, boxes)))
    assert "--box-format bare.csv=xyxy" in detect("truth.csv bare.csv", status=2)
    line = "truth.csv bare.csv --box-format bare.csv=xyxy"
    assert "Only bare.csv is in fractions" in detect(line, status=2)
    assert value_of(detect(f"{line} --image-size 512")) == library().value
    assert "within 2 pixels" in detect(f"{line} --box-units pixels", status=2)


def test_labels_that_the_truth_lacks_get_a_hint(detect):
    write(other=f"{SCORED}1,Masse,0,0,9,9,0.5\n")
    assert "--rename Masse=Mass" in detect(
        "truth.csv other.csv --missing-predictions empty", status=2
    )


def test_the_report_has_the_froc_curve(detect):
    optional("matplotlib")
    detect("truth.csv new.csv --metric froc --n-resamples 20 --report out.html")
    assert "FROC" in Path("out.html").read_text()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("new.csv boxes.csv --images about.csv", "boxes.csv has no scores"),
        ("truth.csv new.csv --metric map", "mean_average_precision"),
        ("truth.csv new.csv --protocol yolo", "vinbigdata"),
        ("truth.csv new.csv --hit center", "--hit goes with --metric froc"),
        ("truth.csv new.csv --at 0.42", "--at 0.42 is no threshold"),
        ("truth.csv new.csv --rule cap=3", "max_detections"),
        ("truth.csv new.csv --iou-thresholds 50", "50"),
        ("truth.csv new.csv --min-votes 2", "go with --merge"),
        ("truth.csv new.csv --image-size big", "--image-size big"),
        ("truth.csv new.csv --metric grounding_iou", "ChEX's grid covers the image"),
        ("truth.csv new.csv --box-format neu.csv=xyxy", "names neu.csv"),
        ("truth.csv unlabelled.csv", "truth.csv has several labels, and unlabelled.csv has none"),
        ("unlabelled.csv new.csv --images about.csv", "new.csv has several labels"),
        ("truth.csv phrases.csv", "phrases.csv has phrases, and truth.csv has none"),
        ("phrases.csv phrases.csv unlabelled.csv", "and unlabelled.csv has none"),
        ("large.csv small.csv", "is 224 x 224 in small.csv and 1024 x 1024 in large.csv"),
    ],
)
def test_mistakes(detect, line, complaint):
    header, row = "image,x1,y1,x2,y2,score", "1,0,0,9,9,0.5"
    write(unlabelled=f"{header}\n{row}\n", phrases=f"{header},phrase\n{row},a mass\n")
    for name, side in {"large": 1024, "small": 224}.items():
        write(**{name: f"{header},image_height,image_width\n{row},{side},{side}\n"})
    assert complaint in detect(f"{line} --missing-predictions empty", status=2)


@pytest.mark.parametrize(("scale", "suspect"), [(1, False), (224 / 1024, True), (2, True)])
def test_boxes_drawn_on_another_size_of_image_are_told(scale, suspect, detect):
    scaled = table_of(NEW).with_columns(pl.col("x1", "y1", "x2", "y2") * scale)
    scaled.write_csv("scaled.csv")
    assert (
        "images of another size" in str(detect("truth.csv scaled.csv", status=2 * suspect))
    ) == suspect


def test_two_labels_can_be_swapped(detect):
    boxes = "a,{},0,0,9,9,0.9\na,{},20,20,29,29,0.8\n"
    write(
        two=SCORED + boxes.format("Mass", "Nodule"), mixed=SCORED + boxes.format("Nodule", "Mass")
    )
    result = detect("two.csv mixed.csv --rename Mass=Nodule --rename Nodule=Mass")
    assert row_of(result)["value"] == pytest.approx(1)
    assert "was not used" in detect("two.csv mixed.csv --rename Mas=Nodule", status=2)


def test_the_table_heads_the_mean_and_says_once_what_it_is(capsys):
    assert run_app(["detect", "truth.csv", "new.csv", "--at", "0.5", "--n-resamples", "0"]) == 0
    assert re.search(r" mAP +0\.5\n", capsys.readouterr().out)
    assert (
        run_app(
            ["detect", "truth.csv", "new.csv", "--metric", "coco_summary", "--n-resamples", "0"]
        )
        == 0
    )
    assert " ".join(capsys.readouterr().out.split()).count("the mean over IoU") == 1
