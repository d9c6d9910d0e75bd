import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app

rng = np.random.default_rng(0)
TRUTH = np.arange(60) % 3 == 0
READINGS = [(arm, who) for arm in ("unaided", "aided") for who in "ABC"] + [("alone", "AI")]
RATINGS = {
    reading: (2 + 1.5 * TRUTH + rng.normal(size=60)).round().clip(1, 5) for reading in READINGS
}
TABLE = pd.DataFrame(
    [
        (who, arm, f"c{case}", f"P{case // 2}", int(TRUTH[case]), ratings[case])
        for (arm, who), ratings in RATINGS.items()
        for case in range(60)
    ],
    columns=["Reader", "Modality", "Case", "Patient", "Truth", "Rating"],
)


def arm(name, metric=fx.auroc, **options):
    return {who: metric(TRUTH, RATINGS[name, who], **options) for who in "ABC"}


@pytest.fixture
def mrmc(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(table, line="", status=0):
        table.to_csv("ratings.csv", index=False)
        assert run_app(["mrmc", "ratings.csv", *line.split(), "--format", "json"]) == status
        output = capsys.readouterr()
        return output.err if status else pd.DataFrame(json.loads(output.out)["rows"])

    return run


def test_a_shuffled_file_gives_what_python_gives(mrmc):
    rows = mrmc(TABLE.sample(frac=1, random_state=0), "--baseline unaided --report page.html")
    rows = rows[rows.label.isna()]
    gaps = rows.dropna(subset="baseline").set_index("model")
    for name, first in (
        ("aided", arm("aided")),
        ("alone", fx.auroc(TRUTH, RATINGS["alone", "AI"])),
    ):
        expected = fx.mrmc(first, arm("unaided"), groups=np.arange(60) // 2)
        assert gaps.p_value[name] == pytest.approx(expected.p_value)
        assert gaps.degrees_of_freedom[name] == pytest.approx(expected.degrees_of_freedom)
    of_reader = rows.query("model == 'aided' and reader == 'B'").value.item()
    assert of_reader == pytest.approx(arm("aided")["B"].value)
    assert "random readers and jackknife covariances over 30 patients" in Path(
        "page.html"
    ).read_text(encoding="utf-8")


def test_a_treatment_may_be_spelled_in_several_ways(mrmc):
    typed = TABLE.copy()
    typed.loc[5:7, "Modality"] = ["UNAIDED", "unaided.", "\uff55naided"]
    assert mrmc(typed, "--baseline Unaided").equals(mrmc(TABLE))


def test_a_threshold_fixed_readers_and_a_margin(mrmc):
    rows = mrmc(TABLE.drop(columns="Patient"), "--threshold 3 --readers fixed --margin 0.1")
    row = rows.query("metric == 'specificity' and model == 'aided' and baseline == 'unaided'").iloc[
        -1
    ]
    arms = (arm(name, fx.specificity, threshold=3) for name in ("aided", "unaided"))
    expected = fx.mrmc(*arms, readers="fixed", margin=0.1)
    assert row.non_inferiority_p_value == pytest.approx(expected.non_inferiority_p_value)


def test_findings_become_labels_and_one_treatment_needs_no_column(mrmc):
    parts = [TABLE[TABLE.Modality == name] for name in ("aided", "unaided")]
    rows = mrmc(pd.concat(parts).rename(columns={"Modality": "finding"}))
    expected = fx.mrmc(arm("unaided"), groups=np.arange(60) // 2)
    assert rows.query("label == 'unaided' and reader == 'mean'").low.item() == pytest.approx(
        expected.low
    )


def changed(column, value):
    table = TABLE.copy()
    table.loc[70, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "line", "cause"),
    [
        (
            TABLE.drop(index=70),
            "",
            "reader B under treatment unaided lacks 1 of 60 ratings, such as that of case c10",
        ),
        (TABLE.drop(index=range(60)), "", "unaided has no ratings by reader A"),
        (TABLE.drop(columns="Modality"), "", "--column treatment=NAME"),
        (TABLE.assign(score=-TABLE["Rating"]), "", "--column rating=score"),
        (
            changed("Truth", 1),
            "",
            "line 72, column 'Truth': this case has another truth in line 12",
        ),
        (changed("Truth", 2), "", "Write 1 for positive"),
        (changed("Patient", "P0"), "", "another patient"),
        (changed("Rating", np.nan), "", "line 72"),
        (TABLE[TABLE.Reader == "A"], "", "two readers"),
        (TABLE, "--metric sensitivity", "--threshold 3"),
        (TABLE, "--threshold 0.5", "on one side"),
        (TABLE, "--baseline none", "'unaided'"),
    ],
)
def test_bad_input_names_the_cause(mrmc, table, line, cause):
    assert cause in mrmc(table, line, status=2)


@pytest.mark.parametrize("flag", ["--model a=b.csv", "--by Patient", "--rank", "--relative"])
def test_flags_that_would_do_nothing_are_refused(mrmc, flag):
    assert "No such option" in mrmc(TABLE, flag, status=2)
