"""A result keeps its names in a table, and whatever bears on its figures reaches every format."""

import csv
import io
import json
import zipfile

import numpy as np
import pytest

import fastcxr as fx
from fastcxr import Table
from fastcxr._runtime.messages import Message
from tests.conftest import optional
from tests.display.examples import COMPARED, RESAMPLED, by_sex, estimates
from tests.display.test_displays import cells

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 2, (240, 2))
OLD, NEW = 1 / (1 + np.exp(-(TRUTH + RNG.normal(size=(2, 240, 2)))))
LABELS = ["Edema", "Mass"]
SUFFIXES = ["txt", "md", "html", "tex", "csv", "json", "docx", "xlsx"]


def names(table, **style):
    return [line[0] for line in cells(table, **style)]


def values(line):
    return [cell.split(" [")[0] for cell in line]


def saved_text(table, path):
    if path.suffix in (".docx", ".xlsx"):
        optional("docx"), optional("xlsxwriter")
        table.save(path)
        with zipfile.ZipFile(path) as archive:
            part = "word/document.xml" if path.suffix == ".docx" else "xl/sharedStrings.xml"
            return archive.read(part).decode()
    table.save(path)
    return " ".join(path.read_text("utf-8").split())


def test_a_column_whose_name_has_a_colon_stays_whole():
    adjusted = COMPARED | {"adjust": "holm", "adjust_across": "all"}
    place = {"by": "Site: wing", "subgroup": "a", "baseline_subgroup": "b", "p_value": 0.5}
    gap = estimates({"Mass": 0.1}, settings=adjusted, **place)
    assert "subgroups of Site: wing" in gap.methods()
    assert "Site: wing: a minus b" in names(gap)


def test_a_subgroup_called_worst_gap_is_no_worst_gap():
    place = {"by": "ward", "subgroup": "worst gap", "baseline": "old", "p_value": 0.5}
    difference = estimates({"Mass": 0.1}, settings=COMPARED, model="new", **place)
    assert "Bonferroni" not in Table(difference.rows, difference.settings).methods()


def test_the_keys_of_an_inner_dict_name_tasks():
    head, tail = estimates({"Edema": 0.8, "Mass": 0.7, None: 0.75}), estimates({"Hernia": 0.6})
    table = Table.concat({model: {"head": head, "tail": tail} for model in ("old", "new")})
    assert [row["task"] for row in table.rows[:4]] == ["head", "head", "head", "tail"]
    assert names(table) == ["Label", "head", "Edema", "Mass", "Mean", "tail", "Hernia"]
    assert cells(table)[0][-2:] == ["old", "new"]


def test_a_key_that_repeats_the_metric_or_the_subgroup_is_no_task():
    auc = fx.auroc(TRUTH, NEW)
    for inner in ({"auroc": auc}, {"AUROC": auc}, auc.by(np.arange(240) % 2)):
        assert "task" not in Table.concat({"new": inner}).rows[0]


def test_studies_that_are_joined_keep_their_models():
    study = Table.concat({"old": estimates({"Mass": 0.7}), "new": estimates({"Mass": 0.8})})
    table = Table.concat({"north": study, "south": study})
    assert [(row["task"], row["model"]) for row in table.rows] == [
        (site, model) for site in ("north", "south") for model in ("old", "new")
    ]


def test_results_stay_apart_however_their_rows_are_ordered(tmp_path):
    first, second = ({"a": at, "b": at + 0.1, None: at + 0.05} for at in (0.1, 0.5))
    table = Table.concat([estimates(first), estimates(second)])
    table.save(tmp_path / "t.json")
    rows = Table.load(tmp_path / "t.json").rows
    shuffled = Table([rows[at] for at in (0, 4, 3, 1, 5, 2)], table.settings)
    assert cells(shuffled) == cells(table)
    assert "result_id" not in table.to_csv()


def test_stored_rows_without_an_identity_gain_one(tmp_path):
    repeated = [
        {"metric": "auroc", "label": label, "value": value, "part": 0}
        for label, value in [("a", 0.1), ("b", 0.2), (None, 0.15), ("b", 0.6), ("a", 0.5)]
    ]
    worst = {"metric": "f1", "label": "a", "value": 0.3, "low": 0.0, "high": 0.4, "p_value": 0.2}
    rows = [*repeated, worst | {"by": "sex", "subgroup": "worst gap", "part": 1}]
    settings = RESAMPLED | {"parts": [{}, COMPARED]}
    (tmp_path / "t.json").write_text(
        json.dumps({"format_version": 1, "rows": rows, "settings": settings})
    )
    table = Table.load(tmp_path / "t.json")
    assert all(row.items() <= kept.items() for row, kept in zip(rows, table.rows, strict=True))
    assert [row["worst_gap"] for row in table.rows] == [None] * 5 + [True]
    assert cells(table)[1:3] == [["a", "0.100", "0.500"], ["b", "0.200", "0.600"]]
    assert "Bonferroni" in table.methods()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_says_what_bears_on_the_figures(suffix, tmp_path):
    score = fx.sensitivity(TRUTH, NEW, labels=LABELS, threshold=0.625)
    table = score.bootstrap(n_resamples=64, rng=0).to_table()
    table = table.with_notes(Message("Left out 17 lateral views.", "left_out"))
    table = table.with_settings(command="fastcxr classify t.csv p.csv", row_name="image")
    text = saved_text(table, tmp_path / f"t.{suffix}")
    facts = ["17 lateral views", "0.625", "fastcxr classify t.csv p.csv"]
    for fact in [*facts, "resampled_by" if suffix == "json" else "independent"]:
        assert fact in text


def test_the_methods_keep_what_was_left_out_through_json(tmp_path):
    table = fx.auroc(TRUTH, NEW).bootstrap(n_resamples=64, rng=0).to_table()
    table = table.with_notes(Message("Left out 17 lateral views.", "left_out"), "A remark.")
    table.save(tmp_path / "t.json")
    methods = Table.load(tmp_path / "t.json").methods()
    assert "17 lateral views" in methods
    assert "independent" in methods
    assert "remark" not in methods


def test_patients_are_not_said_to_be_independent_images():
    auc, patient = fx.auroc(TRUTH, NEW), np.arange(240) // 2
    assert "independent" in repr(fx.delong(auc))
    for result in (auc, fx.delong(auc, groups=patient), auc.bootstrap(groups=patient)):
        assert "independent" not in repr(result) + result.methods()


def test_a_csv_with_notes_is_a_plain_table():
    table = estimates({"Edema": 0.8, "Mass": 0.7}, notes=['Two, "quoted"\nlines.'])
    text = table.to_csv()
    first, second = csv.DictReader(io.StringIO(text))
    assert len(text.splitlines()) == 3
    assert ("quoted" in first["notes"], second["notes"], second["value"]) == (True, "", "0.7")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_limits_that_are_withheld_leave_the_value(suffix, tmp_path):
    table = estimates({"a": 0.625, "b": 0.625, "c": 0.625})
    table = table.with_columns(low=[np.nan, np.nan, 0.5], high=[np.nan, 0.75, 0.75])
    assert "nan" not in saved_text(table, tmp_path / f"t.{suffix}").lower()
    shown = [line[-1] for line in cells(table)[1:]]
    assert shown == ["0.625", "0.625 [n/a, 0.750]", "0.625 [0.500, 0.750]"]


def test_zero_has_no_sign():
    gap = estimates({"Mass": -0.0002}, settings=COMPARED, low=-0.0004, high=0.0001)
    assert cells(gap)[1][-1] == "0.000 [0.000, 0.000]"


def test_one_models_subgroups_are_lines_with_their_gaps_beside_them():
    assert list(map(values, cells(by_sex(["new"]), counts=False)))[:5] == [
        ["Label", "AUROC", "Gap", "p (unadjusted)"],
        ["Edema", "0.800", "", ""],
        ["sex: F", "0.700", "\N{MINUS SIGN}0.200", "0.030"],
        ["sex: M", "0.900", "reference", ""],
        ["sex: worst gap", "", "+0.200", "0.040"],
    ]


def test_models_are_compared_within_each_subgroup_in_one_table():
    table = by_sex(["old", "new"])
    assert list(map(values, cells(table, counts=False)))[:8] == [
        ["Label", "old", "new", "Difference", "p (unadjusted)"],
        ["Edema", "0.800", "0.810", "+0.010", "0.500"],
        ["sex: F", "0.700", "0.710", "+0.010", "0.600"],
        ["sex: M", "0.900", "0.910", "+0.010", "0.700"],
        ["sex: F minus M", "\N{MINUS SIGN}0.200", "\N{MINUS SIGN}0.200", "", ""],
        ["p (unadjusted)", "0.030", "0.030", "", ""],
        ["sex: worst gap", "+0.200", "+0.200", "", ""],
        ["p (Bonferroni)", "0.040", "0.040", "", ""],
    ]
    assert table.to_latex().count("caption") == 1
    assert cells(table.with_columns(tp=range(len(table.rows)))) == cells(table)


def test_an_operating_point_is_one_table(tmp_path):
    metrics = (fx.sensitivity, fx.specificity, fx.ppv, fx.npv, fx.f1)
    cuts = {"old": fx.Thresholds({"Edema": 0.6, "Mass": 0.7})}
    cuts["new"] = fx.Thresholds({"Edema": 0.55, "Mass": 0.65})
    models = {
        name: [metric(TRUTH, scores, labels=LABELS, threshold=cuts[name]) for metric in metrics]
        for name, scores in {"old": OLD, "new": NEW}.items()
    }
    table = fx.evaluate(models, baseline="old", adjust="holm", n_resamples=64, rng=0)
    head, *lines = cells(table, counts=False)
    assert head == ["Label", "threshold", "Sensitivity", "Specificity", "PPV", "NPV", "F1"]
    assert [line[0] for line in lines[:5]] == ["old", "Edema", "Mass", "Mean", "new"]
    sensitivity = (NEW[TRUTH[:, 1] == 1, 1] >= 0.65).mean()
    assert values(lines[6])[:3] == ["Mass", "0.65", f"{sensitivity:.3f}"]
    assert [line[0] for line in lines[8:11]] == ["Difference", "Edema", "p (Holm)"]
    assert "continued" not in saved_text(table, tmp_path / "t.docx") + table.to_latex()


def test_a_table_says_how_its_thresholds_were_chosen():
    chosen = fx.choose_thresholds(TRUTH, NEW, labels=LABELS, criterion="youden")
    assert "Youden" in repr(fx.f1(TRUTH, NEW, labels=LABELS, threshold=chosen))


def test_net_benefit_is_a_short_table_of_all_models():
    scores = {"old": OLD, "new": NEW}
    benefits = {name: fx.net_benefit(TRUTH, given, labels=LABELS) for name, given in scores.items()}
    table = Table.concat(
        {name: list(map(score.at, score.thresholds)) for name, score in benefits.items()}
    )
    assert cells(table, counts=False)[0] == ["Label", "0.1", "0.2", "0.3", "0.4", "0.5"]
    assert names(table) == ["Label", "old", *LABELS, "Mean", "new", *LABELS, "Mean"]


def test_word_has_no_type_under_8_points(tmp_path):
    text = saved_text(by_sex(["a", "b", "c"]), tmp_path / "t.docx")
    half_points = [int(part.split('"')[0]) for part in text.split('<w:sz w:val="')[1:]]
    assert min(half_points) >= 16
