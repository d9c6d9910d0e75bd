"""`--per-row` in every scoring command, against small files whose answers are plain."""

from pathlib import Path

import fastexcel
import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app
from fastcxr.text.inputs.finding_labels import FINDINGS
from tests.conftest import optional
from tests.detection.studies import random_study
from tests.text.support import need_meteor_data

FILES = {
    "truth.csv": "id,patient,Edema,Mass\nb,7,1,0\n=a,7,-1,1\nc,8,0,1\nd,9,0,0\n",
    "model.csv": "id,Edema,Mass\n=a,0.9,0.2\nb,0.8,0.6\nc,0.1,0.7\nd,0.5,0.1\n",
    "reader.csv": "id,Edema,Mass\n=a,0,1\nb,0,0\nc,0,1\nd,0,0\n",
    "boxes.csv": "image,label,x1,y1,x2,y2\n"
    "a,Mass,0,0,10,10\na,Mass,50,50,60,60\nb,Edema,0,0,10,10\n",
    "found.csv": "image,label,x1,y1,x2,y2,score\n"
    "a,Mass,0,0,10,6,0.9\na,Mass,20,20,30,30,0.4\nb,Mass,0,0,10,10,0.7\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def per_row(line, name="rows.csv"):
    assert run_app([*line.split(), "--n-resamples", "0", "--per-row", name, "-o", "t.json"]) == 0
    return pl.read_csv(name) if name == "rows.csv" else fastexcel.read_excel(name).load_sheet(0)


def test_classify_gives_truth_score_and_decision():
    rows = per_row("classify truth.csv model.csv reader.csv --threshold 0.5")
    assert rows.columns == [
        "model",
        "id",
        "patient",
        "label",
        "truth",
        "score",
        "decision",
        "outcome",
    ]
    assert rows.filter(model="model").drop("model").rows() == [
        ("b", 7, "Edema", 1, 0.8, 1, "TP"),
        ("b", 7, "Mass", 0, 0.6, 1, "FP"),
        ("'=a", 7, "Edema", None, 0.9, 1, None),
        ("'=a", 7, "Mass", 1, 0.2, 0, "FN"),
        ("c", 8, "Edema", 0, 0.1, 0, "TN"),
        ("c", 8, "Mass", 1, 0.7, 1, "TP"),
        ("d", 9, "Edema", 0, 0.5, 1, "FP"),
        ("d", 9, "Mass", 0, 0.1, 0, "TN"),
    ]
    for row in fx.Table.load("t.json").rows:
        if row["label"] and not row["baseline"]:
            outcomes = rows.filter(model=row["model"], label=row["label"])["outcome"].to_list()
            assert [outcomes.count(name.upper()) for name in ("tp", "fp", "fn", "tn")] == [
                row[name] for name in ("tp", "fp", "fn", "tn")
            ]


def test_classify_without_thresholds_follows_the_rule_for_uncertain_labels():
    optional("xlsxwriter")
    line = "classify truth.csv model.csv --uncertain positive --resample-by image"
    rows = per_row(line, "rows.xlsx").to_polars()
    assert rows.columns[-2:] == ["truth", "score"]
    assert rows.filter(label="Edema").select("id", "truth", "score").rows() == [
        ("b", 1, 0.8),
        ("=a", 1, 0.9),
        ("c", 0, 0.1),
        ("d", 0, 0.5),
    ]


def test_classify_by_region_leaves_out_the_regions_that_are_absent():
    Path("truth.csv").write_text("id,zone,Mass\na,left,1\na,right,0\nb,left,0\nb,right,1\n")
    Path("model.csv").write_text("id,zone,Mass\na,right,0.2\na,left,0.9\nb,left,0.4\n")
    rows = per_row("classify truth.csv model.csv --metric region_auroc --column region=zone")
    assert rows.select("id", "region", "truth", "score").rows() == [
        ("a", 0, 1, 0.9),
        ("a", 1, 0, 0.2),
        ("b", 0, 0, 0.4),
    ]


def test_detect_counts_hits_and_false_boxes():
    rows = per_row("detect boxes.csv found.csv --at 0.75").sort("id", "label")
    at_half = rows.select("id", "label", "true_boxes", "predicted_boxes", pl.col("^.*@0.5$"))
    assert at_half.columns[4:7] == ["hits@0.5", "missed@0.5", "false_boxes@0.5"]
    assert at_half.rows() == [
        ("a", "Mass", 2, 2, 1, 1, 1, 0.9, 0.4),
        ("b", "Edema", 1, 0, 0, 1, 0, None, None),
        ("b", "Mass", 0, 1, 0, 0, 1, None, 0.7),
    ]
    assert rows["false_boxes@0.75"].to_list() == [2, 0, 1]


def test_detect_hits_add_up_to_the_recall_and_each_metric_has_its_columns():
    for name, records in zip(("boxes", "found"), random_study(0), strict=True):
        corners = [
            dict(zip(("x1", "y1", "x2", "y2"), record.pop("box"), strict=True))
            for record in records
        ]
        frame = pl.DataFrame([a | b for a, b in zip(records, corners, strict=True)])
        frame.drop("crowd", strict=False).write_csv(f"{name}.csv")
    Path("images.txt").write_text("\n".join(map(str, range(30))))
    line = "detect boxes.csv found.csv --images images.txt --iou-thresholds 0.3 --merge none"
    rows = per_row(f"{line} --metric mean_average_recall,froc,rsna_score")
    assert {"froc hits@0.3", "rsna_score"} <= set(rows.columns)
    for row in fx.Table.load("t.json").rows:
        cases = rows.filter(label=row["label"]) if row["label"] else rows[:0]
        if row["metric"] == "mean_average_recall" and len(cases):
            hits, true = (
                cases[f"{row['metric']} {name}"].sum() for name in ("hits@0.3", "true_boxes")
            )
            assert hits / true == pytest.approx(row["value"])
        elif row["metric"] == "rsna_score" and len(cases):
            assert cases["rsna_score"].mean() == pytest.approx(row["value"])


def test_localize_gives_each_true_boxs_overlap():
    Path("boxes.csv").write_text("image,label,x1,y1,x2,y2\na,Mass,0,0,10,10\nb,Edema,0,0,10,10\n")
    Path("found.csv").write_text("image,label,x1,y1,x2,y2\na,Mass,0,0,10,6\nb,Edema,0,0,10,40\n")
    rows = per_row("localize boxes.csv found.csv --iou-thresholds 0.5").sort("image")
    assert rows.select(
        "image", "label", "iou", "iobb", "predicted_area", "accuracy@0.5"
    ).rows() == [
        ("a", "Mass", 0.6, 1.0, 60, 1),
        ("b", "Edema", 0.25, 0.25, 400, 0),
    ]


def test_localize_names_each_cut_of_the_maps():
    Path("boxes.csv").write_text("image,label,x1,y1,x2,y2\na,Mass,0,0,10,10\n")
    np.savez("maps", maps=np.eye(3)[None, None], images=["a"], labels=["Mass"])
    line = "localize boxes.csv maps.npz --image-size 30 --threshold 0.3,0.6 --metric cnr,mean_iou"
    rows = per_row(line)
    cnr, *ious = (row["value"] for row in fx.Table.load("t.json").rows if row["label"])
    assert rows["map_threshold"].to_list() == [None, 0.3, 0.6]
    assert rows["cnr"].to_list() == [pytest.approx(cnr), None, None]
    assert rows["iou"].to_list()[1:] == pytest.approx(ious)


def test_reports_gives_each_reports_scores_and_wrong_findings():
    need_meteor_data()
    texts = {"a": ["the heart is large", "no effusion"], "b": ["the heart is large", "lungs clear"]}
    found = {"a": [["Edema"], ["Fracture"]], "b": [["Edema"], ["Edema", "Pneumonia"]]}
    for name in "ab":
        labels = {
            finding: [int(finding in findings) for findings in found[name]] for finding in FINDINGS
        }
        pl.DataFrame({"study_id": ["s1", "s2"], "report": texts[name]} | labels).write_csv(
            f"{name}.csv"
        )
    rows = per_row("reports a.csv b.csv --metric report_f1,meteor")
    assert rows["id"].to_list() == ["s1", "s2"]
    assert rows["false_findings"].to_list() == [None, "Edema; Pneumonia"]
    assert rows["missed_findings"].to_list() == [None, "Fracture"]
    assert rows["Example-F1-14"].to_list() == [1, 0]
    assert rows["meteor"].to_list() == fx.meteor(texts["a"], texts["b"]).per_report.tolist()


@pytest.mark.parametrize("name", ["rows.json", "truth.csv", "absent/rows.csv"])
def test_a_file_that_cannot_be_written_is_refused_before_any_output(name, capsys):
    assert run_app(["classify", "truth.csv", "model.csv", "--per-row", name]) == 2
    assert capsys.readouterr().out == ""
    assert Path("truth.csv").read_text() == FILES["truth.csv"]
