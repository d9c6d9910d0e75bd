"""Reading and pairing the texts of reports."""

import gzip
import json
import re
import unicodedata

import polars as pl
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastcxr as fx
from fastcxr.io import Reader, read_reports
from fastcxr.text.inputs.finding_labels import FINDINGS
from tests.io.reports.examples import (
    HYPOTHESES,
    IDS,
    LABELS,
    OTHER_TEXT,
    REFERENCES,
    as_csv,
    assert_texts,
    labelled,
    write,
)

IN_ORDER = {
    "lines.txt": "\n".join,
    "lines.csv": "\n".join,
    "windows.txt": lambda texts: ("\r\n".join(texts) + "\r\n\r\n").encode("utf-16"),
    "lines.txt.gz": lambda texts: gzip.compress("\n".join(texts).encode()),
    "quoted.csv": lambda texts: as_csv(zip(texts)),
    "padded.csv": lambda texts: as_csv([(text, "") for text in texts], delimiter=";"),
    "heading.csv": lambda texts: as_csv(zip(["Report Impression", *texts])),
    "pandas.csv": lambda texts: as_csv([("", "report"), *enumerate(texts)]),
    "list.json": list,
    "nested.json": lambda texts: [[text] for text in texts],
    "strings.jsonl": lambda texts: "\n".join(map(json.dumps, texts)),
    "records.jsonl": lambda texts: pl.DataFrame({"text": texts}),
    "column.parquet": lambda texts: pl.DataFrame({"report": texts}),
    "column.xlsx": lambda texts: pl.DataFrame({"report": texts}),
}
BY_ID = {
    "table.csv": lambda pairs: as_csv([("study_id", "report"), *pairs]),
    "semicolons.csv": lambda pairs: as_csv([("ID", "Findings"), *pairs], delimiter=";"),
    "bare.tsv": lambda pairs: as_csv(pairs, delimiter="\t"),
    "bare.csv": lambda pairs: as_csv(pairs) + "  \n" * 2,
    "reversed.csv": lambda pairs: as_csv(pair[::-1] for pair in pairs),
    "mapping.json": dict,
    "lists.json": lambda pairs: {key: [text] for key, text in pairs},
    "records.json": lambda pairs: [{"id": key, "report": text} for key, text in pairs],
    "splits.json": lambda pairs: {
        split: [{"id": key, "report": text} for key, text in in_split]
        for split, in_split in (("train", pairs[:1]), ("test", pairs[1:]))
    },
    "coco.json": lambda pairs: {
        "images": [{"id": key} for key, _ in pairs],
        "annotations": [
            {"id": row, "image_id": key, "caption": text} for row, (key, text) in enumerate(pairs)
        ],
    },
    "captions.json": lambda pairs: {key: [{"caption": text}] for key, text in pairs},
    **{
        f"table.{suffix}": lambda pairs: pl.DataFrame(pairs, ["uid", "text"], orient="row")
        for suffix in ("jsonl", "parquet", "xlsx")
    },
}


@pytest.mark.parametrize("name", IN_ORDER)
def test_files_without_ids_are_paired_by_position(name):
    form = IN_ORDER[name]
    found = read_reports(write(f"a{name}", form(REFERENCES)), write(f"b{name}", form(HYPOTHESES)))
    assert_texts(found)
    assert (found.ids, found.patients, found.reference_labels) == (None, None, None)
    assert any("by position" in note for note in found.notes)


@pytest.mark.parametrize("name", BY_ID)
def test_files_with_ids_are_joined(name):
    sides = [list(zip(IDS, texts, strict=True)) for texts in (REFERENCES, HYPOTHESES)]
    form = BY_ID[name]
    found = read_reports(write(f"a{name}", form(sides[0])), write(f"b{name}", form(sides[1][::-1])))
    assert_texts(found)
    assert found.ids.tolist() == IDS


@pytest.mark.parametrize("name", ["both.csv", "both.jsonl", "both.json"])
@pytest.mark.parametrize("ids", [{}, {"id": IDS}])
def test_both_sides_in_one_file(name, ids):
    columns = ids | {"prediction": HYPOTHESES, "ground_truth": REFERENCES}
    write(name, columns if name.endswith("json") else pl.DataFrame(columns))
    assert_texts(read_reports(name))
    assert_texts(read_reports(name, name))


@given(st.lists(st.text('ab ,;|"\t.', min_size=1).map("It is {} here.".format), min_size=1))
@example(["It is \t here.", "It is ; here."])
def test_punctuation_does_not_make_a_table_of_lines(texts):
    assume(not any(re.search("\t[^\t]*[ab][^\t]*\t", text) for text in texts))  # may be an id
    write("a.txt", "\n".join(texts))
    assert_texts(read_reports("a.txt", write("b.json", texts)), texts, texts)


def test_lines_overrides_the_guess():
    texts = ["1, no effusion", "2, clear lungs", "3, a mass"]
    paths = [write(name, "\n".join(texts)) for name in ("a.csv", "b.csv")]
    assert read_reports(*paths).ids.tolist() == [1, 2, 3]
    assert_texts(read_reports(*paths, lines=True), texts, texts)


def test_an_unknown_heading_is_asked_about():
    paths = [write(name, "\n".join(["befund", *REFERENCES])) for name in ("a.csv", "b.csv")]
    with pytest.raises(fx.InputError, match=r"line 1: 'befund' may be.*header_row="):
        read_reports(*paths)
    assert len(read_reports(*paths, reader=Reader(header_row=0)).references) == 5
    paths = [write(name, as_csv(zip(["befund", *REFERENCES]))) for name in ("a.csv", "b.csv")]
    assert_texts(read_reports(*paths, reader=Reader(header_row=1)), hypotheses=REFERENCES)


@pytest.mark.parametrize("row", range(4))
@pytest.mark.parametrize("name", ["lines.txt", "quoted.csv", "list.json", "records.jsonl"])
def test_an_empty_report_keeps_its_place(name, row):
    texts = [*HYPOTHESES[:row], "", *HYPOTHESES[row + 1 :]]
    content = IN_ORDER[name](texts)
    generated = write(name, content + "\n" if name == "lines.txt" else content)
    assert_texts(read_reports(write("a.json", REFERENCES), generated), hypotheses=texts)


def test_spacing_between_reports_is_skipped():
    spaced = write("a.txt", "\n\n".join(REFERENCES))
    assert_texts(read_reports(spaced, write("b.txt", "\n".join(HYPOTHESES))))
    assert_texts(read_reports(spaced, write("b.txt", "\n\n".join(HYPOTHESES))))


def test_accents_and_spaces_are_read_as_they_look():
    saved = [unicodedata.normalize("NFD", text).replace(" ", "\xa0") for text in REFERENCES]
    found = read_reports(write("a.txt", "\n".join(saved)), write("b.json", HYPOTHESES))
    assert_texts(found)
    assert any("no-break spaces" in note for note in found.notes)


def test_line_breaks_in_reports_and_empty_lines_are_no_rows():
    paths = []
    for name, values, ends in zip("ab", LABELS, ("\n\nEnd.\n\n", "\n"), strict=True):
        table = labelled(values, report=[f"\n{text}{ends}" for text in REFERENCES]).write_csv()
        paths.append(write(f"{name}.csv", table.replace('"\n', '"\n\n')))
    found = read_reports(*paths)
    assert_texts(found, [f"{text}\n\nEnd." for text in REFERENCES], REFERENCES)
    assert_array_equal([found.reference_labels, found.generated_labels["b"]], LABELS)


def test_several_references():
    generated = write("b.json", {"s1": "x y", "s2": "y z"})
    expected = [["a b", "c d"], ["e f"]]
    for name, content in {
        "rows.csv": "id,report\ns1,a b\ns2,e f\ns1,c d\n",
        "columns.csv": "id,ref_1,ref_2\ns1,a b,c d\ns2,e f,\n",
        "cells.csv": as_csv([("id", "refs"), *zip(["s1", "s2"], expected, strict=True)]),
        "lists.json": dict(zip(["s1", "s2"], expected, strict=True)),
    }.items():
        found = read_reports(write(name, content), generated)
        assert found.references == expected
        assert any("1 reports have several references" in note for note in found.notes)


def test_sentences_are_joined_by_image_and_region():
    keys = {"image_id": ["a.png", "a.png", "b.png", "b.png"], "region": ["left", "right"] * 2}
    reference = write("a.csv", pl.DataFrame(keys | {"sentence": REFERENCES}))
    generated = pl.DataFrame(keys | {"sentence": HYPOTHESES})[::-1]
    found = read_reports(reference, write("b.csv", generated))
    assert_texts(found)
    assert found.example.tolist() == keys["image_id"]
    with pytest.raises(fx.InputError, match="no region column"):
        read_reports(reference, write("b.csv", generated.drop("region")))


def test_any_column_can_name_the_example():
    write("a.csv", pl.DataFrame({"film": list("aabb"), "ref": REFERENCES, "hyp": HYPOTHESES}))
    found = read_reports("a.csv", reader=Reader(columns={"example": "film"}))
    assert found.example.tolist() == list("aabb")


def test_selections_patients_and_subgroups():
    reference = write("a.csv", pl.DataFrame({"study_id": IDS, "report": REFERENCES}))
    generated = write("b.json", dict(zip(IDS, HYPOTHESES, strict=True)))
    about = {"subject_id": [7, 7, 8, 9], "split": ["test", "test", "train", "test"]}
    side = write("side.csv", pl.DataFrame({"study_id": IDS, "age": [30, 70, 50, 20]} | about)[::-1])
    found = read_reports(reference, generated, metadata=side, where={"split": "test"})
    assert (found.ids.tolist(), found.patients.tolist()) == (["s3", "s1", "s2"], [7, 7, 9])
    assert found.subgroups("age", [40]).tolist() == ["<40", ">=40", "<40"]
    found = read_reports(reference, generated, subset=write("list.txt", "s2\ns1\n"))
    assert_texts(found, REFERENCES[1::2], HYPOTHESES[1::2])


def test_references_that_no_model_has_are_left_out():
    reference = write("a.json", dict(zip(IDS, REFERENCES, strict=True)))
    found = read_reports(reference, write("b.json", {"s1": HYPOTHESES[1], "s2": HYPOTHESES[3]}))
    assert_texts(found, REFERENCES[1::2], HYPOTHESES[1::2])
    assert "matched_rows" in [note.kind for note in found.notes]
    with pytest.raises(fx.InputError, match=r"c\.json has no prediction for 1 of the 2 ids.*: s2"):
        read_reports(reference, "b.json", write("c.json", {"s1": "x"}))


@pytest.mark.parametrize(
    ("reference", "generated", "message"),
    [
        ("a b\nc d\n", "a b\n", r"a\.csv has 2, b\.csv has 1"),
        ("a b\nc d\n", "\n\n", r"b\.csv (has no reports|is empty)"),
        ("befund,arzt\n" + "a b,c d\n" * 3, "a b\n" * 4, "'befund,arzt' may be a column's name"),
        ('"a, b",by me\nc d,by me\n', "a b\nc d\n", "several columns, and no known name"),
        ("report\n", "a b\n", "a column's name and no reports"),
        ("id,report\n1,a b\n", "a b\n", r"b\.csv has no ids.*by_position=True"),
        ("id,report\n1,a b\n", "id,report\n1,a b\n2,c d\n", r"line 3.*'2' has no truth"),
        ("id,report\n1,a b\n", "id,report\n1,a b\n1,c d\n", r"b\.csv, line 3.*repeated"),
        ("id,report\n1,a b\n", 'id,report\n1,"[""a b"",""c d""]"\n', "2 generated reports"),
        (
            "id,findings,impression\n1,a b,c d\n",
            "id,text\n1,a\n",
            "(?s)'reference': 'findings'.*'impression'",
        ),
        ("id,Edema\n1,1\n", "id,Edema\n1,0\n", "neither text nor labels"),
        ("subject_id,report\n1,a b\n1,c d\n", "subject_id,report\n1,a\n", "repeated"),
        (",report\n0,a b\n1,c d\n", ",report\n1,c d\n0,a b\n", "in another order"),
    ],
)
def test_bad_files(reference, generated, message):
    with pytest.raises(fx.InputError, match=message):
        read_reports(write("a.csv", reference), write("b.csv", generated))


def test_open_i_as_published(data):
    path = data / "iu-xray" / "annotation.json.gz"
    tests = json.loads(gzip.decompress(path.read_bytes()))["test"]
    generated = [{key: record[key] for key in ("id", "report", "labels")} for record in tests]
    found = read_reports(path, write("b.json", generated[::-1]))
    assert found.ids.tolist() == [record["id"] for record in tests]
    assert_texts(found, *[[record["report"].strip() for record in tests]] * 2)
    labels = [[float(record["labels"][name] or "nan") for name in FINDINGS] for record in tests]
    assert_array_equal([found.reference_labels, found.generated_labels["b"]], [labels] * 2)


@pytest.mark.parametrize(
    ("reference", "generated", "other"),
    [
        ("findings", "model_prediction", "indication"),
        ("gt_findings", "pred_findings", "prompt"),
        ("report", "llava_output", "history"),
    ],
)
def test_each_sides_text_is_known_by_a_word_of_its_name(reference, generated, other):
    columns = {other: OTHER_TEXT, generated: HYPOTHESES, reference: REFERENCES}
    assert_texts(read_reports(write("a.csv", pl.DataFrame(columns))))


@pytest.mark.parametrize("spelling", ["NA", "nan", "NULL", "None", "#N/A"])
@pytest.mark.parametrize("name", ["lines.txt", "heading.csv", "pandas.csv", "list.json"])
def test_a_missing_report_is_empty(name, spelling):
    generated = write(name, IN_ORDER[name]([*HYPOTHESES[:3], spelling]))
    found = read_reports(write("a.json", REFERENCES), generated)
    assert_texts(found, hypotheses=[*HYPOTHESES[:3], ""])


def test_a_line_break_before_a_comma():
    texts = ["No change since\n2019, heart size normal.", *REFERENCES[1:]]
    path = write("a.csv", as_csv([("id", "report"), *zip(IDS, texts, strict=True)]))
    assert_texts(read_reports(path, path), texts, texts)


def test_pairing_by_position_against_the_ids_is_refused():
    table = pl.DataFrame({"id": IDS, "report": REFERENCES})
    with pytest.raises(fx.InputError, match="another order"):
        read_reports(write("a.csv", table), write("b.csv", table[::-1]), by_position=True)


def test_a_second_generated_column_is_a_second_model():
    path = write("a.csv", pl.DataFrame({"gt": REFERENCES, "old": OTHER_TEXT, "new": HYPOTHESES}))
    found = read_reports(path, reader=Reader(columns={"generated": ["old", "new"]}))
    assert found.hypotheses == {"old": OTHER_TEXT, "new": HYPOTHESES}
