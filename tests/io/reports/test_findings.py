"""Reading a labeller's findings and RadGraph's annotations."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastcxr as fx
from fastcxr.io import read_reports
from fastcxr.text.inputs.finding_labels import FINDINGS
from tests.io.reports.examples import (
    HYPOTHESES,
    IDS,
    LABELS,
    REFERENCES,
    as_csv,
    assert_texts,
    labelled,
    write,
)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "json"])
@pytest.mark.parametrize("blank", [(0, 3), (3, 0), (1, 3), (1, 1)])
def test_a_row_without_any_label_keeps_its_place(suffix, blank):
    values = LABELS.copy()
    values[[0, 1], blank] = np.nan
    paths = [
        write(f"{n}.{suffix}", labelled(of_side)) for n, of_side in zip("ab", values, strict=True)
    ]
    found = read_reports(*paths)
    assert_array_equal([found.reference_labels, found.generated_labels["b"]], values)


def test_a_labellers_output_gives_text_and_labels():
    reference = labelled(LABELS[0], Reports=REFERENCES)
    generated = labelled(LABELS[1], **{"Report Impression": HYPOTHESES})
    found = read_reports(write("a.csv", reference), write("b.csv", generated[:, ::-1]))
    assert_texts(found)
    assert found.labels == FINDINGS
    assert_array_equal([found.reference_labels, found.generated_labels["b"]], LABELS)


def test_patients_added_to_a_labellers_output():
    reference = write("a.csv", labelled(LABELS[0], subject_id=[7, 7, 8, 9]))
    found = read_reports(reference, write("b.csv", labelled(LABELS[1])), by_position=True)
    assert (found.ids, found.patients.tolist()) == (None, [7, 7, 8, 9])
    assert_array_equal([found.reference_labels, found.generated_labels["b"]], LABELS)


def test_both_sides_labels_in_one_file():
    sides = [
        labelled(of_side).rename(lambda name, mark=mark: f"{mark}_{name}")
        for of_side, mark in zip(LABELS, ("gt", "pred"), strict=True)
    ]
    found = read_reports(write("a.csv", sides[1].hstack(sides[0])))
    assert_array_equal([found.reference_labels, found.generated_labels["a"]], LABELS)


def test_class_codes_only_when_asked_for():
    codes = np.select([LABELS[1] == 1, LABELS[1] == 0, LABELS[1] == -1], [1, 2, 3])
    paths = write("a.csv", labelled(LABELS[0])), write("b.csv", labelled(codes))
    found = read_reports(*paths, class_codes="generated")
    assert_array_equal(found.generated_labels["b"], LABELS[1])
    with pytest.raises(fx.InputError, match=r"b\.csv, line 2, column .* class_codes="):
        read_reports(*paths)
    with pytest.raises(fx.InputError, match=r"a\.csv, line 2, .* Class codes are 0, 1, 2 and 3"):
        read_reports(*paths, class_codes="both")


VECTORS = np.nan_to_num(LABELS).astype(int)
NAMELESS = {
    "lists.txt": lambda rows: "\n".join(map(str, rows)),
    "spaces.txt": lambda rows: "\n".join(" ".join(map(str, row)) for row in rows),
    "cells.csv": as_csv,
    "floats.csv": lambda rows: as_csv(np.array(rows, float).tolist(), delimiter=";"),
    "lists.json": list,
    "by_id.json": lambda rows: dict(zip(IDS, rows, strict=True)),
    "by_id.csv": lambda rows: as_csv([key, *row] for key, row in zip(IDS, rows, strict=True)),
    "column.csv": lambda rows: as_csv([("id", "pred_labels"), *zip(IDS, rows, strict=True)]),
}


@pytest.mark.parametrize("name", NAMELESS)
def test_labels_without_names_are_no_text(name):
    paths = [
        write(side + name, NAMELESS[name](vectors.tolist()))
        for side, vectors in zip("ab", VECTORS, strict=True)
    ]
    if name == "column.csv":
        Path(paths[0]).write_text(Path(paths[0]).read_text().replace("pred_", "gt_"))
    with pytest.raises(fx.InputError, match=r"labels=.chexbert"):
        read_reports(*paths)
    for labels, step in (("chexbert", 1), (FINDINGS[::-1], -1)):
        found = read_reports(*paths, labels=labels)
        assert found.references is None
        both = [found.reference_labels, *found.generated_labels.values()]
        assert_array_equal(both, VECTORS[..., ::step])


def test_numbers_of_tokens_are_no_labels():
    path = write("a.json", [[101, 2053, 4, 9, 102], [101, 7, 8, 102]])
    with pytest.raises(fx.InputError, match="decode them first"):
        read_reports(path, path)
    with pytest.raises(fx.InputError, match=r"record 1.*not 14 numbers.*labels="):
        read_reports(path, path, labels="chexbert")


GRAPHS = [
    {"entities": {"1": {"tokens": word, "label": "OBS-DP", "relations": [["modify", "1"]]}}}
    for word in ("mass", "edema", "é")
] + [{"entities": {}}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "radgraph.json",
            {key: graph | {"text": "a b"} for key, graph in zip(IDS, GRAPHS, strict=True)},
        ),
        ("list.json", GRAPHS),
        ("singly.json", [{"0": graph} for graph in GRAPHS]),
        ("singly_by_id.json", {key: {"0": graph} for key, graph in zip(IDS, GRAPHS, strict=True)}),
        ("keyed.json", [{key: graph} for key, graph in zip(IDS, GRAPHS, strict=True)]),
        ("nested.json", [{"id": row, "radgraph": graph} for row, graph in enumerate(GRAPHS)]),
        ("whole.csv", as_csv([("id", "radgraph"), *enumerate(map(json.dumps, GRAPHS))])),
        ("lines.jsonl", "\n".join(map(json.dumps, GRAPHS))),
        (
            "a.csv",
            as_csv([("id", "entities"), *enumerate(json.dumps(g["entities"]) for g in GRAPHS)]),
        ),
    ],
)
def test_radgraphs_annotations(name, content):
    found = read_reports(write(f"a{name}", content), write(f"b{name}", content))
    assert [found.reference_graphs, *found.generated_graphs.values()] == [GRAPHS] * 2


def test_both_sides_annotations_in_one_file():
    records = [{"pred": said, "gt": true} for true, said in zip(GRAPHS, GRAPHS[::-1], strict=True)]
    found = read_reports(write("a.json", records))
    assert (found.reference_graphs, found.generated_graphs) == (GRAPHS, {"a": GRAPHS[::-1]})


@pytest.mark.parametrize("dropped", [["Edema"], FINDINGS])
def test_a_model_that_lacks_findings_which_another_has(dropped):
    whole = labelled(LABELS[1], report=HYPOTHESES)
    paths = [write("a.csv", labelled(LABELS[0], report=REFERENCES)), write("b.csv", whole)]
    paths.append(write("c.csv", whole.drop(dropped)))
    with pytest.raises(fx.InputError, match=r"c\.csv has no labels for .*only=\['text'\]"):
        read_reports(*paths)
    assert read_reports(*paths, only=["text"]).hypotheses == {"b": HYPOTHESES, "c": HYPOTHESES}


def test_text_need_not_be_settled_to_score_labels():
    reference = write("a.csv", labelled(LABELS[0], findings=REFERENCES, impression=HYPOTHESES))
    for columns, only in (({}, ()), ({"report": HYPOTHESES}, "labels")):
        found = read_reports(reference, write("b.csv", labelled(LABELS[1], **columns)), only=only)
        assert found.references is None
        assert_array_equal([found.reference_labels, found.generated_labels["b"]], LABELS)


def test_one_marked_column_does_not_displace_a_plain_one():
    generated = write("b.csv", labelled(LABELS[1], pred_Edema=[1, 1, 1, 1]))
    with pytest.raises(fx.InputError, match="'Edema', 'pred_Edema'"):
        read_reports(write("a.csv", labelled(LABELS[0])), generated)
