"""Tables of labels as users have them. All rows are made up, also under a data set's header."""

import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr._runtime.errors import message_of
from fastcxr.data.findings import NIH_14, name_key
from fastcxr.io import Reader, read_labels
from fastcxr.io.splits import read_parts
from tests.io.faults.examples import MODEL, OTHER, TRUTH, TWO, S, Y, array, table
from tests.io.faults.findings import LISTS
from tests.io.faults.maps import CAM
from tests.io.remedies import refusal, run, values, write

MISSING = ["", "NA", "nan", "NaN", "NULL", "null", "None", "#N/A", "N/A", "<NA>"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(truth, model=MODEL, **options):
    write({"t.csv": truth, "m.csv": model})
    return read_labels("t.csv", "m.csv", **options)


def auroc(truth, model=MODEL, flags=""):
    write({"t.csv": truth, "m.csv": model})
    return values(f"classify t.csv m.csv {flags}")


@pytest.mark.parametrize("blank", MISSING)
def test_missing_is_missing_in_every_layout(blank):
    for truth in (
        table("id,Edema", ["0", "1", blank, "1"]),
        table("id,labels", ["No Finding", "Edema|Mass", blank, "Edema"]),
        table("id,labels", ["[]", "['Edema']", f"['{blank}']" if blank else "", "['Edema']"]),
        table("id,finding,value", "Edema " * 4, ["0", "1", blank, "1"]),
        table("id,class_name,x_min", ["No finding", "Edema", blank, "Edema"], "1 1 1 1"),
        table("id,EncodedPixels", ["-1", "5 3", blank, "1 1"]),
    ):
        model = table("id,score", S) if "Pixels" in truth else MODEL
        np.testing.assert_array_equal(
            read(truth, model, missing="drop").y_true.T, [[0, 1, np.nan, 1]]
        )
        cohort = read(truth, model, missing="negative")
        assert np.nan_to_num(cohort.y_true).T.tolist() == [[0, 1, 0, 1]]
        with pytest.raises(fx.InputError) as caught:
            read(truth, model)
        assert message_of(caught.value).kind == "blank_label"


@pytest.mark.parametrize("blank", MISSING)
def test_missing_is_missing_in_every_column(blank):
    cells = ["1", "1", blank, blank]
    assert read(table("id,site,Edema", cells, Y)).subgroups("site")[2] == "unknown"
    write(
        {
            "t.csv": table("id,patient,Edema", cells, Y),
            "s.csv": table("id,patient,split", "1 2 3 4", cells),
        }
    )
    for command in ("classify t.csv m.csv", "split t.csv", "split s.csv --check"):
        assert refusal(command).kind == "blank"
    write({"t.csv": table("id,patient,x,y,w,h", cells, *["9 9 9 9"] * 4)})
    assert refusal("detect t.csv t.csv").kind == "blank"


def test_a_list_with_no_word_for_normal_says_it_with_a_blank():
    cohort = read(table("id,labels", ["", "Edema", "NA", "Edema"]))
    assert (cohort.y_true.T.tolist(), cohort.missing) == ([[0, 1, 0, 1]], None)


def test_readers_who_leave_a_blank_vote_as_missing_says():
    reads = table("id,rad_id,Support Devices", "A B C", ["1", "", ""], ids="aaa")
    votes = {
        rule: read(reads, "id,Support Devices\na,.5\n", missing=rule) for rule in (None, "drop")
    }
    assert [cohort.y_true.item() for cohort in votes.values()] == [0, 1]
    assert (
        read(
            reads.replace("Support Devices", "Edema"), "id,Edema\na,.5\n", missing="negative"
        ).y_true.item()
        == 0
    )


SIGNED = [
    "Nodule <1cm",
    "Nodule >1cm",
    "Nodule ≥1cm",
    "Nodule 1.5cm",
    "Nodule 15cm",
    "Nodule 1-5cm",
    "COVID+",
    "COVID-",
    "COVID",
    "CTR↑",
    "CTR↓",
]


def test_names_that_differ_by_a_sign_stay_apart():
    assert len(set(map(name_key, SIGNED))) == len(SIGNED)
    assert name_key("nodule_>=1cm") == name_key("Nodule ≥1 cm")
    assert name_key("COVID-19") == name_key("covid19")
    for one, other in [*itertools.permutations(SIGNED[:2]), SIGNED[3:5], SIGNED[6:8]]:
        truth = table("id,labels", [other, one, other, one])
        assert read(truth, table(f"id,{one}", S)).y_true.T.tolist() == [[0, 1, 0, 1]]


def test_findings_merge_only_when_told_to():
    truth = table("id,labels", "Hernia Nodule Hernia Mass")
    reader = Reader(rename={"Nodule": "Lesion", "Mass": "Lesion"})
    assert read(truth, table("id,Lesion", S), reader=reader).y_true.T.tolist() == [[0, 1, 0, 1]]
    # The model's Nodule against the true Mass, which stays as it is.
    cohort = read(truth, table("id,Nodule", S), reader=Reader(rename={"Nodule": "Mass"}))
    assert cohort.y_true.T.tolist() == [[0, 0, 0, 1]]


def test_synonyms_that_both_files_keep_apart_or_that_are_not_scored_are_no_error():
    truth = table("id,Edema,Oedema,Mass", Y, OTHER, Y)
    assert read(truth, table("id,Edema,Oedema", S, S)).labels == ("Edema", "Oedema")
    assert read(truth, table("id,Mass", S)).labels == ("Mass",)


def test_columns_that_repeat_the_lists_are_one_truth():
    assert (
        auroc(table("id,Finding Labels,Edema,Mass", "Mass Edema Mass Edema", Y, "1 0 1 0")) == 0.75
    )
    assert auroc(LISTS, table("id,Edema,Mass", S, S), "--column 'label=Finding Labels'") == 0.875


def test_each_score_column_is_a_model_unless_each_is_a_finding():
    write({"oof.csv": table("id,Edema,neta,netb", Y, S, Y), "t.csv": TWO})
    write(
        {
            "m.csv": table("id,Edema_a,Mass_b", S, S),
            "long.csv": table("id,finding,a,b", "Edema " * 4, S, Y),
        }
    )
    flags = "--column score=neta --column score=netb"
    result = run(f"classify oof.csv --column truth=Edema {flags}")
    assert {row["model"] for row in result["rows"]} == {"neta", "netb"}
    assert values(f"classify oof.csv {flags}") == [0.75, 1]
    assert values("classify t.csv long.csv --column score=a --column score=b") == [0.75, 1]
    both = (
        "--column score=Edema_a --column score=Mass_b --rename Edema_a=Edema --rename Mass_b=Mass"
    )
    assert values(f"classify t.csv m.csv {both}") == 0.875


def test_a_second_column_for_one_role_is_not_ignored():
    write({"t.csv": table("id,one,two,Edema", "1 2 3 4", "1 1 2 2", Y), "m.csv": MODEL})
    assert (
        refusal("classify t.csv m.csv --column patient=one --column patient=two").kind
        == "unused_override"
    )


def test_a_second_value_for_one_override_is_not_ignored():
    write({"t.csv": TRUTH, "m.csv": MODEL})
    for flags in ("--rename Edema=A --rename Edema=B", "--decimal . --decimal ,"):
        assert refusal(f"classify t.csv m.csv {flags}").kind == "option"


def test_where_chooses_among_an_ids_rows():
    rows = table(
        "case,reader,treatment,truth,rating",
        "1 " * 8 + "2 " * 4,
        "1 " * 4 + "2 " * 4 + "1 " * 4,
        f"{Y} " * 3,
        f"{S} {Y} {Y}",
        ids="abcd" * 3,
    )
    write(
        {
            "reads.csv": rows,
            "t.csv": table(
                "id,rad_id,Edema", "A " * 4 + "B " * 4 + "B", f"{Y} {OTHER} 1", ids="abcdabcde"
            ),
        }
    )
    study = "classify reads.csv --column score=rating --where reader=1 --where treatment="
    assert (values(study + "1"), values(study + "2")) == (0.75, 1)
    write({"m.csv": MODEL + "e,.7\n"})  # which reader A did not see, though the truth has it
    assert [values(f"classify t.csv m.csv --where rad_id={rater}") for rater in "AB"] == [0.75, 1]


def test_padchest():
    lists = [
        "['normal']",
        "\"['pulmonary edema', ' kyphosis']\"",
        "['kyphosis']",
        "['pulmonary edema']",
    ]
    header = (
        "ImageID,PatientID,PatientSex_DICOM,Pediatric,PixelRepresentation_DICOM,Inverted,Labels"
    )
    cohort = read(table(header, "1 1 2 3", "F F M M", "No No No No", OTHER, OTHER, lists))
    assert cohort.y_true.T.tolist() == [[0, 1, 0, 1]]
    assert (cohort.patients.tolist(), cohort.subgroups("sex").tolist()) == ([1, 1, 2, 3], [*"FFMM"])


def test_siim_has_a_row_for_each_mask():
    truth = table("ImageId, EncodedPixels", [" -1", " 5 3 7 3", " -1", " 2 2", " 9 1"], ids="abcdd")
    cohort = read(truth, table("id,Edema,Pneumothorax", OTHER, S))
    assert (cohort.labels, cohort.y_true.T.tolist()) == (("Pneumothorax",), [[0, 1, 0, 1]])


def test_chexnets_lists():
    truth = np.random.default_rng(0).integers(0, 2, (4, 14))
    lines = "".join(
        f"{name}.png {' '.join(map(str, row))}\n" for name, row in zip("abcd", truth, strict=True)
    )
    write({"t.txt": lines, "m.csv": table("id," + ",".join(NIH_14[::-1]), *[S] * 14)})
    assert "--labels nih14" in refusal("classify t.txt m.csv")
    cohort = read_labels("t.txt", "m.csv", labels="nih14", by_position=True)
    assert (cohort.labels, cohort.y_true.tolist()) == (NIH_14, truth.tolist())


@pytest.mark.parametrize(
    "form", ["[{}]", "[[{}]]", "[ {}]", '"array([{}], dtype=float32)"', "[np.float32({})]"]
)
def test_scores_saved_as_lists_of_one(form):
    cells = [form.format(score) for score in S.split()]
    assert read(TRUTH, table("id,Edema", cells)).y_score["m"].T.tolist() == [[0.2, 0.3, 0.6, 0.9]]
    assert auroc(TWO, table("id,Edema,Mass", cells, cells)) == 0.875


def test_lists_of_one_in_parquet():
    write({"t.csv": TRUTH})
    pl.DataFrame({"id": [*"abcd"], "Edema": [[0.2], [0.3], [0.6], [0.9]]}).write_parquet(
        "m.parquet"
    )
    assert values("classify t.csv m.parquet") == 0.75


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "Mass\r\n\r\nEdema\r\n"),
        ("classes.csv", "Mass, Edema"),
        ("classes.json", json.dumps(["Mass", "Edema"])),
        ("data.yaml", "path: x\nnames:\n  1: Edema\n  0: Mass\n"),
    ],
)
def test_labels_from_a_file(name, text):
    write({name: text})
    scores = table("id,0,1", Y, S)
    assert read(TWO, scores, labels=Path(name), by_position=True).labels == ("Mass", "Edema")
    assert auroc(TWO, scores, f"--labels {name} --by-position") == (0.5 + 0.75) / 2


def test_a_graded_truth_keeps_its_blanks_and_doubts():
    cohort = read(table("id,Edema", ["1", "2", "-1", ""]), truth_threshold=2, missing="drop")
    np.testing.assert_array_equal(cohort.y_true.T, [[0, 1, -1, np.nan]])
    long = table("id,finding,value", "Edema " * 4, ".3 .5 0 .7")
    assert read(long, truth_threshold=0.5).y_true.T.tolist() == [[0, 1, 0, 1]]


def test_a_lone_score_of_another_finding_is_not_taken():
    for name in ("Hernia", "Kyphosis", "prob_Kyphosis"):
        write({"t.csv": TWO, "m.csv": table(f"id,{name}", S)})
        assert refusal("classify t.csv m.csv --labels Edema").kind == "no_shared_finding"


@pytest.mark.parametrize(
    "cells",
    [
        ["[]", "['Edema' 'Mass']", "['Mass']", "['Edema']"],
        ["()", "('Mass', 'Edema')", "('Mass',)", "('Edema',)"],
        ["[]", "[np.str_('Mass'), np.str_('Edema')]", "[np.str_('Mass')]", "[np.str_('Edema')]"],
        ["character(0)", 'c("Mass", "Edema")', "Mass", "Edema"],
        ["[]", "Mass;Edema", "Mass|Mass", "Edema"],
    ],
)
def test_lists_as_programs_print_them(cells):
    pl.DataFrame({"id": list("abcd"), "labels": cells}).write_csv("t.csv")
    cohort = read_labels("t.csv")
    assert cohort.labels == ("Mass", "Edema")
    assert cohort.y_true.T.tolist() == [[0, 1, 1, 0], [0, 1, 0, 1]]


def test_a_comma_in_a_quoted_name_separates_nothing():
    write({"t.csv": "id,labels\na,\"['Hernia, hiatal']\"\nb,\"['Edema', 'Mass']\"\n"})
    assert read_labels("t.csv").labels == ("Edema", "Hernia, hiatal", "Mass")


def test_a_class_without_run_lengths_is_absent():
    rows = table(
        "id,class,EncodedPixels", "Edema " * 4 + "Mass", [-1, "1 4", -1, "3 2", "1 1"], ids="abcda"
    )
    write({"t.csv": rows, "m.csv": MODEL})
    assert values("classify t.csv m.csv") == 0.75


def test_classes_of_run_lengths_in_another_case_are_one():
    write({"t.csv": "id,class,EncodedPixels\na,Mass,9 3 1 4\nb,Mass,-1\nc,mass,-1\n"})
    assert fx.io.read_masks("t.csv").label.tolist() == ["Mass"] * 3


def test_a_vote_without_readers_is_not_passed_over():
    write({"t.csv": TRUTH, "m.csv": MODEL})
    assert refusal("classify t.csv m.csv --vote all").kind == "unused_override"


def test_where_chooses_among_a_models_own_rows():
    write({"t.csv": TRUTH, "m.csv": table("id,fold,Edema", "0 1 1 1", S)})
    assert read_labels("t.csv", "m.csv", where={"fold": "1"}).ids.tolist() == list("bcd")
    assert refusal("classify t.csv m.csv --where fold=7").kind == "no_such_value"


def test_parts_that_number_their_own_rows_are_not_looked_up():
    train = table("id,patient", "1 2 3", ids="012")
    write({"a.csv": train, "b.csv": "id,patient\n0,7\n", "c.csv": "id,patient\n1,7\n"})
    parts = read_parts("a.csv", ["b.csv", "c.csv"], Reader())
    assert {name: patients.tolist() for name, patients in parts.items()} == {
        "a": [1, 2, 3],
        "b": [7],
        "c": [7],
    }


def test_a_table_of_run_lengths_gives_patients_and_subgroups():
    rows = "id,patient,site,reader,EncodedPixels\na,q,N,1,1 1\na,q,N,2,1 1\nb,q,S,1,4 1\n"
    write({"t.csv": rows, "m/a.npy": array(CAM), "m/b.npy": array(CAM)})
    command = "localize t.csv m --image-size 2 --metric mean_iou --run-lengths absolute"
    assert "patients are in the column 'patient'" in run(command)["messages"]
    assert [values(f"{command} --where site={site}") for site in "NS"] == [1, 0]
    assert refusal(f"{command} --where reader=1").kind == "no_such_column"


@pytest.mark.parametrize(
    "junk", ["```", "```\n", "---,---\n", "# end\n", "\x1a", "(4 rows)\n", "END\n"]
)
def test_text_under_a_table_is_no_row(junk):
    ids = ["a1", "b2", "c3", "d4"]
    truth = table("id,Support Devices", ["0", "1", "1", ""], ids=ids)  # a blank is negative
    write({"t.csv": f"```csv\n{truth}{junk}"})
    assert read_labels("t.csv").ids.tolist() == ids


def test_a_fenced_markdown_table():
    rows = "".join(f"| {row.replace(',', ' | ')} |\n" for row in TRUTH.split())
    assert auroc("```\n" + rows.replace("\n", "\n|---|---|\n", 1) + "```\n") == 0.75


def test_decisions_beside_scores_are_offered():
    write({"t.csv": table("id,label,prob,pred", Y, S, "0 1 1 1")})
    assert "--column score=pred" in run("classify t.csv")["messages"]
    assert values("classify t.csv --column score=pred --metric accuracy") == 0.75


def test_sentences_are_no_lists_of_findings():
    sentences = ['"Findings include: Edema, Mass, Nodule and Fracture."', "No finding is seen."]
    write(
        {"t.csv": table("id,impression,Edema,Mass", [*sentences[:1] * 3, sentences[1]], Y, OTHER)}
    )
    message = refusal("classify t.csv")
    assert message.kind == "no_shared_finding"
    assert "Findings include" not in message


def test_scores_under_the_names_of_numbered_classes():
    header = "id,y_true,y_pred,prob_Viral,prob_COVID,prob_Normal"
    scores = ".1 .5 .7 .2", ".7 .1 .2 .2", ".2 .4 .1 .6"
    write({"t.csv": table(header, "0 1 2 1", "0 2 2 1", *scores)})
    assert read_labels("t.csv", "t.csv").y_score["t"][0].tolist() == [0.7, 0.2, 0.1]
    write({"t.csv": table(header, "0 1 2 1", "0 2 1 1", *scores)})  # not their highest
    assert refusal("classify t.csv").kind == "two_columns"


@pytest.mark.parametrize(
    "text",
    [
        table("id,y_true,prob_0,prob_1,y_pred", Y, ".8 .7 .4 .1", S, "0 0 1 1"),
        table("id,vessels,true,pred,probability", "0 1 3 0", Y, "0 0 1 1", S),
        table("fichier,patient,label,proba", "P1 P1 P2 P3", Y, S, ids=[f"{n}.png" for n in "abcd"]),
    ],
)
def test_one_table_that_needs_no_flags(text):
    write({"t.csv": text})
    assert values("classify t.csv") == 0.75


def test_two_scores_are_offered_as_two_models():
    write({"t.csv": table("id,label,proba_a,proba_b", Y, S, ".1 .9 .2 .8")})
    flags = "--column score=proba_a --column score=proba_b"
    assert flags in refusal("classify t.csv")
    assert values(f"classify t.csv {flags}") == [0.75, 1]
