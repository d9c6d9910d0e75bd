"""Data frames are read as their saved files are."""

import io
import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr._runtime.errors import message_of
from fastcxr.io import Reader, read_labels
from tests.conftest import optional
from tests.io.faults.examples import MODEL, OTHER, TRUTH, S, Y, table
from tests.io.remedies import write

SCORES, EDEMA = [[0.2], [0.3], [0.6], [0.9]], [[0], [1], [0], [1]]
TWICE = "aabbccdd"

# The truth, the model (None if the truth holds it), and the options. All come to EDEMA and SCORES.
LAYOUTS = {
    "wide": (table("id,patient,sex,Edema", "1 1 2 3", "F F M NA", Y), MODEL, {}),
    "words": (table("id,Edema", "no yes no yes"), MODEL, {}),
    "booleans": (table("id,Edema", "False True False True"), MODEL, {}),
    "blanks": (table("id,Edema", ["", 1, 0, 1]), MODEL, {"missing": "negative"}),
    "grades": (table("id,Edema", "0 2 1 3"), MODEL, {"truth_threshold": 2}),
    "numbered": (table("id,Edema", Y, ids="1234"), table("id,Edema", S, ids="1234"), {}),
    "long": (
        table("id,finding,value", "Edema Mass " * 4, "0 0 1 0 0 1 1 1", ids=TWICE),
        table("id,finding,score", "Edema Mass " * 4, ".2 0 .3 0 .6 0 .9 0", ids=TWICE),
        {"labels": ["Edema"]},
    ),
    "listed": (table("id,labels", ["No Finding", "Edema|Mass", "Mass", "Edema"]), MODEL, {}),
    "classes": (table("id,label", "normal Edema Mass Edema"), MODEL, {}),
    "boxes": (
        table("id,class_name,x_min", "Mass Edema Mass Mass Edema", "1 2 3 4 5", ids="abbcd"),
        MODEL,
        {},
    ),
    "readers": (
        table("id,rad_id,Edema", "A B " * 4, "0 0 1 0 0 0 1 1", ids=TWICE),
        MODEL,
        {"vote": "any"},
    ),
    "masks": (table("id,EncodedPixels", ["-1", "5 3", "-1", "1 1"]), table("id,score", S), {}),
    "studies": (
        table("study_id,Edema", Y, ids="1234"),
        table("dicom_id,study_id,Edema", "1 2 3 4 4", S + " .1", ids="abcde"),
        {},
    ),
    "one table": (table("id,Edema,Edema_pred", Y, S), None, {}),
    "no ids": (table("y_true,y_score", S, ids="0101"), None, {}),
    "by position": (TRUTH, "Edema\n.2\n.3\n.6\n.9\n", {"by_position": True}),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pd():
    return optional("pandas")


def polars(text):
    return pl.read_csv(io.StringIO(text))


def as_frame(text, style):
    if style == "polars":
        return polars(text)
    frame = optional("pandas").read_csv(io.StringIO(text))
    if style == "nullable":
        return frame.convert_dtypes()
    if style in ("categories", "objects"):
        return frame.astype("category" if style == "categories" else object)
    return frame.set_index(frame.columns[0]) if style == "index" and "id" in text[:9] else frame


def contents(cohort):
    patients = None if cohort.patients is None else cohort.patients.tolist()
    scores = {name: values.tolist() for name, values in cohort.y_score.items()}
    facts = cohort.labels, cohort.missing, cohort.one_class, cohort.sample.provenance
    return cohort.ids.tolist(), patients, str(cohort.y_true.tolist()), scores, facts


def refusal(*tables, **options):
    with pytest.raises(fx.InputError) as caught:
        read_labels(*tables, **options)
    return message_of(caught.value)


@pytest.mark.parametrize(
    "style", ["polars", "pandas", "nullable", "categories", "objects", "index"]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_frame_gives_the_cohort_of_its_file(layout, style):
    truth, model, options = LAYOUTS[layout]
    write({"t.csv": truth, "m.csv": model or ""})
    from_files = read_labels("t.csv", {"model": "m.csv" if model else "t.csv"}, **options)
    frames = [as_frame(text, style) for text in (truth, model) if text]
    cohort = read_labels(*frames, **options)
    assert contents(cohort) == contents(from_files)
    assert (np.nan_to_num(cohort.y_true).tolist(), cohort.y_score["model"].tolist()) == (
        EDEMA,
        SCORES,
    )


def test_models_have_the_users_names():
    write({"m.csv": MODEL})
    backwards = polars(MODEL).reverse()
    cohort = read_labels(polars(TRUTH), {"truth": backwards, "old": "m.csv"})
    assert contents(cohort)[3] == {"truth": SCORES, "old": SCORES}
    assert list(read_labels(polars(TRUTH), "m.csv", backwards).y_score) == ["m", "model 2"]
    assert refusal(polars(TRUTH), "m.csv", {"m": backwards}).kind == "option"
    assert refusal(polars(TRUTH), {"new": np.array(SCORES)}).kind == "option"


def test_one_frame_holds_several_models():
    frame = polars(table("id,who,sex,label,old,new", "7 7 8 9", "F F M M", Y, S, ".1 .9 .2 .8"))
    assert refusal(frame).kind == "two_columns"
    cohort = read_labels(frame, columns={"patient": "who", "score": ["old", "new"]})
    assert list(cohort.y_score) == ["old", "new"]
    assert cohort.y_score["old"].tolist() == SCORES
    assert (cohort.patients.tolist(), cohort.subgroups("sex").tolist()) == ([7, 7, 8, 9], [*"FFMM"])
    assert not read_labels(polars(table("id,Edema,heart_ratio", Y, S))).y_score


def test_one_frame_needs_no_ids_beside_its_patients():
    frame = polars(table("pid,label,score", Y, S, ids="7789"))
    assert "columns={'patient': 'pid'}" in refusal(frame)
    cohort = read_labels(frame, columns={"patient": "pid"})
    assert (cohort.patients.tolist(), cohort.y_score["model"].tolist()) == ([7, 7, 8, 9], SCORES)


def test_a_misspelt_column_is_refused():
    message = refusal(polars(TRUTH), polars(MODEL), columns={"patient": "pid"})
    assert message.kind == "unused_override"


@pytest.mark.parametrize(
    ("ids", "name"), [([*"abcd"], None), (["04", "03", "02", "01"], None), ([9, 8, 7, 6], "key")]
)
def test_the_index_is_the_ids(pd, ids, name):
    index = pd.Index(ids, name=name)
    truth = pd.DataFrame({"patient_id": [1, 1, 2, 3], "Edema": [0, 1, 0, 1]}, index)
    scores = pd.Series([0.2, 0.3, 0.6, 0.9], index)[::-1]
    for model in (scores, scores.to_frame("Edema")):
        cohort = read_labels(truth, model)
        assert contents(cohort)[:2] == (ids, [1, 1, 2, 3])
        assert cohort.y_score["model"].tolist() == SCORES


def test_row_numbers_are_no_ids(pd):
    truth, model = as_frame(TRUTH, "pandas"), as_frame(MODEL, "pandas")
    shuffled = model[::-1].reset_index(drop=True)
    cohort = read_labels(truth.rename_axis("row"), shuffled.rename_axis("row"))
    assert cohort.y_score["model"].tolist() == SCORES
    assert refusal(truth[["Edema"]], shuffled[["Edema"]]).kind == "no_column"


def test_scores_keep_every_bit(pd):
    scores = np.random.default_rng(0).random((4, 2), np.float32)
    truth = polars(table("id,Edema,Mass", Y, OTHER))
    wide = pd.DataFrame(scores, [*"abcd"], ["Edema", "Mass"])
    assert (read_labels(truth, wide).y_score["model"] == scores).all()
    for library, lists in ((pd, list(scores)), (pl, scores)):
        listed = library.DataFrame({"id": [*"abcd"], "probs": lists})
        assert (read_labels(truth, listed, by_position=True).y_score["model"] == scores).all()


def test_subset_and_metadata_are_frames(pd):
    views = pd.DataFrame({"view": ["PA", "AP", "PA", "PA"]}, [*"abcd"])
    subset = pd.Series([*"abc"], [7, 8, 9])
    tables = polars(TRUTH).lazy(), polars(MODEL)
    cohort = read_labels(*tables, subset=subset, metadata=views, where={"view": "PA"})
    assert cohort.ids.tolist() == ["a", "c"]
    assert refusal(*tables, subset=views["view"] == "PA").kind == "option"


def test_errors_name_the_frame_and_the_row():
    model = polars(MODEL).with_columns(Edema=pl.Series([0.2, 0.3, np.nan, 0.9]))
    assert refusal(polars(TRUTH), {"new": model}).startswith("the frame of 'new', row 2, column")
    assert refusal(polars(TRUTH + "a,1\n"), model).startswith("the truth frame, row 4, column")


def test_later_edits_do_not_reach_the_cohort(pd):
    truth = as_frame(table("id,age,Edema", "30 40 50 60", Y), "pandas")
    cohort = read_labels(truth)
    truth.loc[0, "age"] = 90
    assert cohort.subgroups("age", [45]).tolist() == ["<45", "<45", ">=45", ">=45"]


def test_pandas_needs_no_pyarrow(pd):
    script = (
        "import sys; sys.modules['pyarrow'] = None; import pandas as pd, fastcxr.io as io;"
        "frame = pd.DataFrame({'id': ['a', 'b'], 'Edema': [0, 1], 'sex': ['F', None]});"
        "print(*io.read_labels(frame.convert_dtypes()).subgroups('sex'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"F", b"unknown"]


def test_a_later_frame_is_matched_to_the_cohort():
    cohort = read_labels(polars(table("id,view,Edema", "PA AP PA PA", Y)), where={"view": "PA"})
    model = polars(MODEL).rename({"Edema": "prob_oedema"}).reverse()
    assert cohort.match(model).tolist() == [[0.2], [0.6], [0.9]]
    with pytest.raises(fx.InputError, match="no prediction"):
        cohort.match(model[1:])


def test_each_step_counts_the_rows_that_it_left_out():
    truth = table("id,age,Edema", "9 9 30 40 50 60", ["0", "1", "", "1", "0", "1"], ids="abcdef")
    provenance = read_labels(
        polars(truth),
        polars(MODEL),
        subset=pl.Series("id", [*"bcde"]),
        where={"age": ">=18"},
        missing="drop",
        reader=Reader(common_ids=True),
    ).sample.provenance
    steps = [(exclusion.step, exclusion.n_rows) for exclusion in provenance.exclusions]
    assert steps == [("subset", 2), ("where", 1), ("no_prediction", 1)]
    assert (provenance.n_read, provenance.n_kept) == (6, 2)
    assert ("missing", "drop") in [rule[:2] for rule in provenance.rules]
    assert "age>=18" in provenance.notes[0]


@pytest.mark.parametrize(
    ("layout", "options", "rule"),
    [
        ("grades", {}, ("truth_threshold", 2)),
        ("readers", {}, ("vote", "any")),
        ("readers", {"where": {"rad_id": "A"}}, ("where", "rad_id=A")),
        ("boxes", {}, ("any_row", "any")),
        ("studies", {"aggregate": "mean"}, ("aggregate", "mean")),
    ],
)
def test_rules_are_recorded(layout, options, rule):
    truth, model, usual = LAYOUTS[layout]
    rules = read_labels(polars(truth), polars(model), **usual, **options).sample.provenance.rules
    assert [recorded[:2] for recorded in rules] == [rule]


def test_pickled_attributes_keep_subgroups_and_no_reports():
    rows = np.arange(300)
    reports = [f"The heart of patient {row} is of normal size." for row in rows]
    truth = pl.DataFrame({"id": rows, "Gender": [*"FM"] * 150, "age": rows / 4, "Edema": rows % 2})
    cohort = read_labels(truth.with_columns(report=pl.Series(reports)), where={"age": ">9"})
    stored = pickle.dumps(cohort.sample.attributes)
    assert b"heart" not in stored
    for name, cuts in (("sex", ()), ("age", [40])):
        assert (pickle.loads(stored).column(name, cuts) == cohort.subgroups(name, cuts)).all()
