"""A study uses the patients and attributes that its Scores carry, and records what it did."""

import json
import shlex

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app

RNG = np.random.default_rng(0)
PATIENT = np.arange(360) // 3
SEX, AGE, FOLD = np.where(PATIENT % 2, "F", "M"), 20 + PATIENT % 61, PATIENT % 3
TRUTH = RNG.integers(0, 2, 120)[PATIENT]
SCORES = {name: RNG.normal(size=120)[PATIENT] + RNG.normal(TRUTH) for name in ("old", "new")}
IDS = pl.DataFrame({"id": [f"im{number}" for number in range(360)]})
LABELS = IDS.with_columns(patient_id=PATIENT, sex=SEX, age=AGE, fold=FOLD, Edema=TRUTH)
FRAMES = {name: IDS.with_columns(Edema=scores) for name, scores in SCORES.items()}
DRAWS = {"n_resamples": 64, "rng": 0}

pytestmark = pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")


@pytest.fixture(scope="module")
def carried():
    cohort = fx.io.read_labels(LABELS, FRAMES)
    return {name: fx.auroc(cohort, name) for name in SCORES}


@pytest.fixture(scope="module")
def plain():
    return {name: fx.auroc(TRUTH, scores, row_ids=IDS["id"]) for name, scores in SCORES.items()}


def figures(table):
    columns = ("model", "by", "subgroup", "value", "low", "high", "p_value")
    return [[row.get(column) for column in columns] for row in table.rows if not row["label"]]


@pytest.mark.parametrize("study", [fx.evaluate, fx.rank])
def test_patients_are_resampled_unless_images_are_chosen(study, carried, plain):
    by_patient, by_image = study(plain, groups=PATIENT, **DRAWS), study(plain, **DRAWS)
    assert figures(by_patient) != figures(by_image)
    assert figures(study(carried, **DRAWS)) == figures(by_patient)
    assert figures(study(carried, groups="image", **DRAWS)) == figures(by_image)


def test_a_reader_study_counts_a_patient_as_one_case(carried, plain):
    assert fx.mrmc(carried).standard_error == pytest.approx(
        fx.mrmc(plain, groups=PATIENT).standard_error
    )
    assert fx.mrmc(carried, groups="image").standard_error == pytest.approx(
        fx.mrmc(plain).standard_error
    )


BAND = np.where(AGE < 50, "<50", ">=50")


@pytest.mark.parametrize(
    ("by_name", "by_value"),
    [
        ({"by": "sex,age=50"}, {"by": {"sex": SEX, "age": BAND}}),
        ({"by": ["sex*age=50"]}, {"by": {"sex*age": {"sex": SEX, "age": BAND}}}),
        ({"by": "sex", "balance": "age=50"}, {"by": {"sex": SEX}, "balance": {"age": BAND}}),
        ({"folds": "fold"}, {"folds": FOLD}),
    ],
)
def test_an_attribute_by_name_is_its_values(by_name, by_value, carried, plain):
    expected = fx.evaluate(plain, groups=PATIENT, **by_value, **DRAWS)
    assert figures(fx.evaluate(carried, **by_name, **DRAWS)) == figures(expected)


def test_the_names_that_the_user_gave_are_data(plain):
    sites = np.where(PATIENT % 2, "Site: wing", "worst gap")
    models = {"m": {"head": plain["old"], "tail": plain["new"]}}
    rows = fx.evaluate(models, by={"place": sites}, worst_gap=True, n_resamples=0).rows
    whole = {row["task"]: row["value"] for row in rows if not row["by"]}
    assert whole == {"head": plain["old"].value, "tail": plain["new"].value}
    assert {row["subgroup"] for row in rows if not row["worst_gap"]} == {None, *sites}
    assert sum(bool(row["worst_gap"]) and not row["label"] for row in rows) == 2


def test_a_quiet_command_records_its_line_filter_and_thresholds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LABELS.write_csv("labels.csv")
    FRAMES["new"].write_csv("new.csv")
    pl.DataFrame({"label": ["Edema"], "threshold": [1.5]}).write_csv("cuts.csv")
    line = "classify labels.csv new.csv --where 'age>=50' --threshold cuts.csv --format json -q"
    assert run_app(shlex.split(line)) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["settings"]["command"] == f"fastcxr {line}"
    notes = " ".join(result["notes"])
    assert f"{(AGE >= 50).sum()} were analysed" in notes
    assert "cuts.csv" in notes
