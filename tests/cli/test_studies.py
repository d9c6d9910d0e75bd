"""The flags that say what is compared with what give the figures of the Python calls."""

import json

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app
from fastcxr.cli.comparing import ComparingOptions
from tests.conftest import optional

RNG = np.random.default_rng(0)
LABELS, PATIENT = ["Edema", "Mass"], np.arange(600) // 2
TRUTH = RNG.integers(0, 2, (600, 2))
ABOUT = {"sex": np.where(PATIENT % 2, "F", "M"), "age": 20 + PATIENT % 61, "fold": PATIENT % 3}
FILES = {
    f"{name}{k}": RNG.normal(gain * TRUTH) for name, gain in (("a", 1), ("b", 1.4)) for k in "123"
}
FILES |= {f"bc{k}": (RNG.normal(1.5 * TRUTH) > 0.7).astype(int) for k in "123"}
DRAWS = {"groups": PATIENT, "n_resamples": 100, "rng": 0}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = np.arange(600)
    pl.DataFrame(TRUTH, LABELS).with_columns(id=ids, patient_id=PATIENT, **ABOUT).write_csv("y.csv")
    for name, values in FILES.items():
        pl.DataFrame(values, LABELS).with_columns(id=ids).write_csv(f"{name}.csv")


@pytest.fixture
def classify(capsys):
    def run(words):
        assert run_app(f"classify y.csv {words} --n-resamples 100 --format json".split()) == 0
        return json.loads(capsys.readouterr().out)["rows"]

    return run


def score(name, metric=fx.auroc, **options):
    return metric(TRUTH, FILES[name], labels=LABELS, **options)


def runs(name):
    return fx.mean([score(f"{name}{k}") for k in "123"], over="runs")


def assert_same(rows, expected):
    for column in ("value", "low", "high", "p_value", "subgroup", "rank_high"):
        ours, theirs = (
            [row.get(column) for row in table_rows]
            for table_rows in (rows, expected.to_table().rows)
        )
        assert ours == pytest.approx(theirs)


def test_runs_a_baseline_and_a_ranking(classify):
    models = {"a": runs("a"), "b": runs("b")}
    named = "--model a=a?.csv --model b=b1.csv --model b=b[23].csv"
    assert_same(
        classify(f"{named} --baseline b --relative"),
        fx.evaluate(models, baseline="b", relative=True, **DRAWS),
    )
    assert_same(classify(f"{named} --rank"), fx.rank(models, **DRAWS))
    assert classify("--model ours=a1.csv")[0]["model"] == "ours"


def test_folds(classify):
    folds = fx.mean(score("a1").by(ABOUT["fold"]), over="folds")
    assert_same(classify("a1.csv --folds fold"), folds.bootstrap(**DRAWS))


def test_rows_without_a_fold_are_no_fold_of_their_own(capsys, classify):
    folds = [None if patient < 9 else int(patient % 3) for patient in PATIENT]
    pl.DataFrame({"id": np.arange(600), "part": folds}).write_csv("parts.csv")
    words = "a1.csv --metadata parts.csv --folds part"
    assert run_app(f"classify y.csv {words}".split()) == 2
    assert "--where" in capsys.readouterr().err
    assert classify(f"{words} --where part=0,1,2")[-1]["n"] == np.count_nonzero(PATIENT >= 9)


def test_a_fairness_audit(classify):
    band = np.where(ABOUT["age"] < 50, "<50", ">=50")
    expected = fx.evaluate(
        {"a1": score("a1")},
        by={"x": {"sex": ABOUT["sex"], "age": band}},
        reference={"x": ("M", "<50")},
        balance={"fold": ABOUT["fold"]},
        worst_gap=True,
        adjust="holm",
        adjust_across="all",
        **DRAWS,
    )
    audit = "--by sex*age=50 --reference-group sex*age=M&<50 --balance fold --worst-gap"
    assert_same(classify(f"a1.csv {audit} --adjust holm --adjust-across all"), expected)


def test_a_model_against_readers(classify):
    rows = classify("b1.csv --readers bc*.csv --threshold 1 --metric f1 --margin 0.05")
    panel = fx.mean({k: score(f"bc{k}", fx.f1) for k in "123"}, over="readers")
    assert_same(
        [row for row in rows if row["metric"] == "f1" and row["baseline"]],
        fx.compare(score("b1", fx.f1, threshold=1), panel, **DRAWS),
    )
    matched = score("b1", fx.sensitivity_at_specificity, specificity=score("bc2", fx.specificity))
    assert_same(
        [row for row in rows if row["baseline"] == "bc2"],
        fx.compare(matched, score("bc2", fx.sensitivity), **DRAWS),
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--model a=a1*.csv", "matches only a1.csv"),
        ("--model a=z*.csv", "matches no file"),
        ("a1.csv --model a=a?.csv", "given twice"),
        ("b1.csv --model b1=a?.csv", "Two models are named b1"),
        ("a1.csv --readers bc1.csv bc2.csv", "Quote a pattern"),
        ("a1.csv --readers b?.csv", "takes decisions"),
        ("a1.csv --readers bc*.csv --by sex", "takes no --by"),
        ("a1.csv a2.csv --rank --margin 0.1", "takes no --margin"),
        ("--model a=a?.csv --delong", "Leave out --delong"),
        ("a1.csv --balance sex --delong", "Leave out --delong"),
        ("a1.csv --by age=50 --by age=40,60", "names age twice"),
        ("a1.csv --rank", "2 to 1,000 models"),
        ("a1.csv a2.csv --baseline a3", "--baseline a3 is not known"),
        ("a1.csv --by sex --reference-group sex=X", "that --reference-group names"),
    ],
)
def test_a_mistake_is_named(capsys, words, cause):
    assert run_app(f"classify y.csv {words}".split()) == 2
    assert cause in capsys.readouterr().err


def methods_and_text(words):
    assert run_app(f"classify y.csv {words} --n-resamples 100 -o out.json".split()) == 0
    table = fx.Table.load("out.json")
    return table.methods(), " ".join(table.to_text().split())


def test_readers_are_not_said_to_have_an_auroc():
    methods, text = methods_and_text(
        "a1.csv --readers bc?.csv --threshold 1 --metric auroc,f1 --margin 0.05"
    )
    assert "AUROC of a1, and F1 of bc1, bc2 and bc3; F1 of a1 (cut at 1)" in methods
    assert "at a margin of 0.05 and a one-sided level of 2.5%" in text
    assert text.count("at the named reader's own specificity") == 1


def test_the_family_of_adjusted_tests_is_named():
    methods, _ = methods_and_text("a1.csv --by sex --adjust holm --adjust-across all")
    assert "across labels and subgroups of sex by Holm's method, and those of the" in methods
    assert "models" not in methods


def test_named_methods_for_proportions_run_with_two_models(classify, capsys):
    binomtest = optional("scipy.stats").binomtest
    first, second = (FILES[name][TRUTH[:, 0] == 1, 0] for name in ("bc1", "bc2"))
    words = "--metric sensitivity --labels Edema --resample-by image --method"
    wilson = classify(f"bc1.csv bc2.csv {words} wilson")[0]
    limits = binomtest(first.sum(), len(first)).proportion_ci(method="wilson")
    assert (wilson["low"], wilson["high"]) == pytest.approx(tuple(limits))
    exact = binomtest((first > second).sum(), (first != second).sum()).pvalue
    assert classify(f"bc1.csv bc2.csv {words} mcnemar")[-1]["p_value"] == pytest.approx(exact)
    assert run_app(f"classify y.csv bc1.csv {words} mcnemar".split()) == 2
    assert "--method clopper_pearson" in capsys.readouterr().err


def test_a_report_draws_the_decision_curve_at_the_default_thresholds(tmp_path):
    optional("matplotlib")
    risks = 1 / (1 + np.exp(-FILES["a1"]))
    pl.DataFrame(risks, LABELS).with_columns(id=np.arange(600)).write_csv("risks.csv")
    words = "--metric net_benefit --labels Edema --n-resamples 0 --report r.html"
    assert run_app(f"classify y.csv risks.csv {words}".split()) == 0
    assert "Decision curve" in (tmp_path / "r.html").read_text("utf-8")


def test_text_is_not_written_into_a_word_file(capsys):
    assert run_app(["classify", "y.csv", "a1.csv", "--format", "latex", "-o", "t.docx"]) == 2
    assert "Leave it out" in capsys.readouterr().err


def test_folds_that_share_patients_stop_and_both_remedies_work(capsys, classify):
    pl.DataFrame({"id": np.arange(600), "part": np.arange(600) % 2}).write_csv("parts.csv")
    words = "a1.csv --metadata parts.csv --folds part"
    assert run_app(f"classify y.csv {words} --n-resamples 0".split()) == 2
    said = capsys.readouterr().err
    assert "--resample-by image" in said
    by_image = fx.mean(score("a1").by(np.arange(600) % 2), over="folds")
    assert classify(f"{words} --resample-by image")[-1]["value"] == by_image.value
    assert "fastcxr split LABELS --folds 5 --save-split folds.csv" in said
    assert run_app(["split", "y.csv", "--folds", "5", "--save-split", "folds.csv"]) == 0
    capsys.readouterr()
    assert classify("a1.csv --metadata folds.csv --folds split")[-1]["n"] == 600


def test_the_runs_of_a_pattern_are_in_the_order_of_their_numbers(tmp_path):
    for seed in (10, 1, 2):
        (tmp_path / f"seed{seed}.csv").touch()
    paths = ComparingOptions(model=["m=seed*.csv"]).models(None).paths
    assert [path.stem for path in paths] == ["seed1", "seed2", "seed10"]


def test_crossed_columns_are_held_to_the_limit_of_subgroups(capsys):
    assert run_app(["classify", "y.csv", "a1.csv", "--by", "sex*age*fold"]) == 2
    assert "the limit is 100" in capsys.readouterr().err


def test_frequent_labels_and_planning(classify):
    expected = fx.evaluate(
        {"a1": score("a1"), "b1": score("b1")},
        baseline="a1",
        min_patients=20,
        plan_width=0.03,
        plan_difference=0.02,
        plan_power=0.9,
        **DRAWS,
    )
    flags = "--min-patients 20 --plan-width 0.03 --plan-difference 0.02 --plan-power 0.9"
    rows = classify(f"a1.csv b1.csv {flags}")
    assert_same(rows, expected)
    needed = [row["patients_needed"] for row in rows]
    assert all(needed)
    assert needed == [row["patients_needed"] for row in expected.rows]
