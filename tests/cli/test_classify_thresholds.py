"""Which model gets which threshold, and the classes of a study with one for each row."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fastcxr as fx
from fastcxr.cli.app import run_app

_random = np.random.default_rng(0)
PATIENT, TRUTH = np.arange(120) // 2, _random.integers(0, 2, 120)
CUTS = {"old": 0.2, "new": 0.8, "seed1": 0.2, "seed2": 0.5, "seed10": 0.8}


def write(path, rows=slice(None), **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"id": np.arange(120), **columns})[rows].write_csv(path)


def separated(cut):
    """Perfect at this threshold, or at one that is chosen for them, and useless at the others."""
    return cut + np.where(TRUTH, 0.05, -_random.uniform(0.01, 0.1, 120))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("truth.csv", Edema=TRUTH, patient_id=PATIENT)
    for name, cut in CUTS.items():
        write(f"{name}.csv", Edema=separated(cut))


@pytest.fixture
def classify(capsys):
    def run(line, metric="balanced_accuracy"):
        """Each model's overall value, or the error."""
        flags = f"classify {line} --metric {metric} --n-resamples 0 --format json"
        status, output = run_app(shlex.split(flags)), capsys.readouterr()
        if status:
            assert status == 2
            return output.err
        rows = json.loads(output.out)["rows"]
        return {r["model"]: r["value"] for r in rows if not (r.get("label") or r.get("baseline"))}

    return run


def assert_perfect(result):
    assert isinstance(result, dict), result
    assert set(result.values()) == {1.0}


@pytest.mark.parametrize(
    "line",
    [
        "old.csv new.csv --threshold 0.2 --threshold 0.8",
        "old.csv new.csv --threshold new=0.8 --threshold old.csv=0.2",
        "old.csv new.csv --threshold new=0.8 --threshold 0.2",
        "old.csv --model lr=new.csv --threshold lr=0.8 --threshold old=0.2",
        "--model 'm=seed*' --threshold seed10=0.8 --threshold seed1=0.2 --threshold seed2=0.5",
        "--model m=old.csv --model m=seed1.csv new.csv --threshold m=0.2 --threshold new=0.8",
    ],
)
def test_numbers_are_paired_by_name_or_by_a_plain_order(line, classify):
    assert_perfect(classify(f"truth.csv {line}"))


@pytest.mark.parametrize(
    "line",
    [
        "--model 'm=seed*' --threshold 0.2 --threshold 0.5 --threshold 0.8",
        "seed1.csv seed10.csv seed2.csv --threshold 0.2 --threshold 0.5 --threshold 0.8",
        "--model m=old.csv new.csv --threshold 0.2 --threshold 0.8",
        "old.csv new.csv --threshold old=0.2",
        "old.csv new.csv --threshold old=0.2 --threshold old=0.3 --threshold new=0.8",
        "old.csv new.csv --threshold old=0.2 --threshold nwe=0.8",
        "old.csv new.csv --choose-thresholds f1 --save-thresholds new.json "
        "--save-thresholds old.json",
        "old.csv new.csv --choose-thresholds f1 --save-thresholds cuts.json",
        "--model 'm=seed*' --choose-thresholds f1 --save-thresholds m=cuts.json",
    ],
)
def test_an_order_that_could_be_mistaken_stops(line, classify):
    assert re.search(r"--(save-)?thresholds? \w+=VALUE", classify(f"truth.csv {line}"))
    assert not list(Path().glob("*.json"))


@pytest.mark.parametrize(
    ("validation", "test"),
    [("{}_val.csv", "{}_test.csv"), ("{}/valid.csv", "{}/test.csv"), ("val/{}.csv", "test/{}.csv")],
)
def test_a_saved_file_finds_its_model_and_is_refused_for_another(validation, test, classify):
    for model in ("old", "new"):
        for pattern in (validation, test):
            write(pattern.format(model), Edema=separated(CUTS[model]))
    old, new = test.format("old"), test.format("new")
    choose = f"truth.csv {validation.format('old')} {validation.format('new')} --choose-thresholds"
    assert_perfect(classify(f"{choose} f1 --save-thresholds a.json --save-thresholds b.json"))
    assert_perfect(classify(f"truth.csv {old} {new} --threshold b.json --threshold a.json"))
    assert_perfect(classify(f"truth.csv {Path(new).absolute()} --threshold b.json"))
    for wrong in (
        f"{new} --threshold a.json",
        f"{old} {new} --threshold a.json",
        f"{old} {new} --threshold {old}=b.json --threshold {new}=a.json",
    ):
        assert "was saved for" in (error := classify(f"truth.csv {wrong}")) or "VALUE" in error
    refusal = classify("truth.csv seed1.csv --threshold a.json")
    assert_perfect(classify("truth.csv seed1.csv " + re.search(r"--threshold \S+json", refusal)[0]))


def test_files_that_name_no_model(classify):
    for name in ("val.csv", "test.csv"):
        write(name, Edema=separated(0.2))
    classify("truth.csv val.csv --choose-thresholds f1 --save-thresholds cuts.json")
    assert_perfect(classify("truth.csv test.csv --threshold cuts.json"))
    assert "VALUE" in classify("truth.csv old.csv new.csv --threshold cuts.json")
    for model in ("old", "new"):
        fx.Thresholds({"Edema": CUTS[model]}, {"criterion": "f1"}).save(f"{model}.json")
    both = "truth.csv old.csv new.csv --threshold {}.json --threshold {}.json"
    assert_perfect(classify(both.format("old", "new")))
    assert "VALUE" in classify(both.format("new", "old"))


@pytest.mark.parametrize(
    "text",
    [
        "finding,best\nMass,0.9\noedema,0.2\n",
        "Edema,0.2\nMass,0.9\n",
        "Mass,Edema\n0.9,0.2\n",
        ",0\nEdema,0.2\nMass,0.9\n",
        "name;F1;Threshold\nEdema;0,7;0,2\n",
        '{"Edema": 0.2}',
    ],
)
def test_thresholds_as_people_write_them(text, classify):
    Path("cuts.txt").write_text(text)
    assert_perfect(classify("truth.csv old.csv seed1.csv --threshold cuts.txt"))


def test_a_table_with_two_columns_of_numbers_needs_a_choice(classify):
    Path("cuts.csv").write_text("label,f1,best\nEdema,0.7,0.2\n")
    line = "truth.csv old.csv --threshold cuts.csv"
    assert "--column threshold=best" in classify(line)
    assert_perfect(classify(f"{line} --column threshold=best"))


@pytest.mark.parametrize("risk", [0.2, 0.5, 0.55])
def test_the_remedy_for_logits_works_as_typed(risk, classify):
    write("logits.csv", Edema=np.log(separated(risk) / (1 - separated(risk))))
    error = classify(f"truth.csv logits.csv --threshold {risk}")
    assert_perfect(classify("truth.csv logits.csv " + re.search("pass (.*) for a prob", error)[1]))
    assert isinstance(classify(f"truth.csv logits.csv --threshold {risk} --cut-as-given"), dict)


def test_the_command_cross_fits_as_python_does_and_saves_the_thresholds_of_all_rows(classify):
    scores = TRUTH + _random.normal(size=120)
    write("noisy.csv", Edema=scores)
    cuts = fx.choose_thresholds(TRUTH, scores, criterion="f1", groups=PATIENT, rng=3)
    expected = {"noisy": fx.f1(TRUTH, scores, threshold=cuts).value}
    assert expected["noisy"] < fx.f1(TRUTH, cuts.apply(scores)).value
    line = "truth.csv noisy.csv --seed 3"
    assert classify(f"{line} --choose-thresholds f1 --save-thresholds c.json", "f1") == expected
    assert classify(f"{line} --threshold c.json", "f1") == expected
    assert fx.Thresholds.load("c.json").per_label == cuts.per_label


def test_one_class_for_each_row(classify):
    classes, codes = np.array(["A", "B", "C"]), _random.integers(0, 3, 120)
    scores = _random.dirichlet(np.ones(3), 120) * 0.7 + 0.3 * np.eye(3)[codes]
    true, chosen = classes[codes], classes[scores.argmax(axis=1)]
    write("classes.csv", label=true)
    write("answers.csv", label=chosen)
    write("softmax.csv", **dict(zip(classes, scores.T, strict=True)))
    for metric, peer in {
        "accuracy": sk.accuracy_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "mcc": sk.matthews_corrcoef,
        "kappa": sk.cohen_kappa_score,
    }.items():
        expected = dict.fromkeys(["answers", "softmax"], peer(true, chosen))
        assert classify("classes.csv answers.csv softmax.csv", metric) == pytest.approx(expected)


def test_rows_with_one_finding_each_stay_findings(classify):
    said = _random.integers(0, 2, 120)
    write("both.csv", Edema=TRUTH, Mass=np.where(PATIENT < 50, 1 - TRUTH, 1), part=PATIENT // 50)
    write("said.csv", Edema=said, Mass=1 - TRUTH)
    result = classify("both.csv said.csv --where part=0 --labels Edema,Mass", "accuracy")
    assert result == pytest.approx({"said": (1 + (said == TRUTH)[:100].mean()) / 2})
