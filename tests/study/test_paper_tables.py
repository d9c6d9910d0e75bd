"""Table 1, models within subgroups, and groups of labels, against pandas and scikit-learn."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fastcxr as fx
from fastcxr.cli.app import run_app

LABELS = ["Effusion", "Mass", "Nodule", "Hernia"]
GROUPS = {"head": ["Effusion", "Mass"], "tail": ["Nodule", "Hernia"]}


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(1)
    patient = rng.integers(0, 300, 700)
    frame = pd.DataFrame({"id": [f"image{at}" for at in range(700)], "patient_id": patient})
    frame["sex"] = rng.choice(["F", "M"], 300)[patient]
    frame["split"] = rng.choice(["train", "test"], 300)[patient]
    frame["height"] = rng.normal(170, 9, 300).round(1)[patient]
    frame["age"] = np.where(rng.random(700) < 0.05, np.nan, rng.integers(1, 120, 700))
    frame["view"] = rng.choice(["PA", "AP"], 700)
    frame[LABELS] = rng.choice([1, 0, -1], (700, 4), p=[0.3, 0.6, 0.1])
    return frame


@pytest.fixture(scope="module")
def models(truth):
    noise = np.random.default_rng(2).normal(size=(2, 700, 4))
    scores = {"old": truth[LABELS] + noise[0], "new": 1.5 * truth[LABELS] + noise[1]}
    return {name: frame.assign(id=truth["id"]) for name, frame in scores.items()}


@pytest.fixture(scope="module")
def aucs(truth, models):
    cohort = fx.io.read_labels(truth, models, labels=LABELS)
    return {name: fx.auroc(cohort, name) for name in models}


@pytest.fixture
def command(truth, models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, frame in {"truth": truth, **models}.items():
        frame.to_csv(f"{name}.csv", index=False)

    def rows_of(line):
        assert run_app([*shlex.split(line), "--format", "json"]) == 0
        return json.loads(capsys.readouterr().out)["rows"]

    return rows_of


def only(rows, **columns):
    (row,) = (row for row in rows if all(row.get(name) == columns[name] for name in columns))
    return row


def auc(truth, scores, label):
    certain = truth[truth[label] >= 0]
    return roc_auc_score(certain[label], scores.loc[certain.index, label])


@pytest.mark.parametrize("split", [None, "train", "test"])
def test_table_1_is_what_pandas_counts(truth, split):
    cohort = fx.io.read_labels(truth, labels=LABELS, where={"view": "PA"})
    rows = cohort.describe(by="split", attributes="height").rows
    images = truth[(truth["view"] == "PA") & (split is None or truth["split"] == split)]
    patients = images.drop_duplicates("patient_id")

    def row(**columns):
        return only(rows, subgroup=split, state=columns.pop("state", None), **columns)

    assert row(label="Patients")["value"] == len(patients)
    assert row(label="Images")["value"] == len(images)
    assert row(label="F")["value"] == pytest.approx((patients["sex"] == "F").mean())
    assert row(label="PA")["count"] == len(images)
    assert row(label="unknown")["count"] == images["age"].isna().sum()
    for name, values in {"Age": images["age"], "Height": patients["height"]}.items():
        found, expected = row(characteristic=name, label=None), values.describe()
        ours = ["n", "mean", "sd", "first_quartile", "value", "third_quartile"]
        theirs = expected[["count", "mean", "std", "25%", "50%", "75%"]]
        assert [found[column] for column in ours] == pytest.approx(theirs.tolist())
    positive = images[images["Mass"] == 1]
    assert row(label="Mass")["value"] == pytest.approx(len(positive) / len(images))
    assert row(label="Mass")["positive_patients"] == positive["patient_id"].nunique()
    assert row(label="Mass", state="uncertain")["count"] == (images["Mass"] == -1).sum()
    steps = [row["value"] for row in rows if row["characteristic"] == "selection"]
    assert steps == [700, (truth["view"] != "PA").sum(), (truth["view"] == "PA").sum()]


def test_table_1_is_shown_alike_after_saving(truth, tmp_path):
    table = fx.io.read_labels(truth, labels=LABELS).describe("split")
    table.save(tmp_path / "table.json")
    assert str(fx.Table.load(tmp_path / "table.json")) == str(table)
    assert str(table).splitlines()[1].split()[1:] == ["All", "train", "test"]


def test_the_command_describes_the_cases_that_are_scored(command, truth, models):
    models["old"][:500].to_csv("old.csv", index=False)
    rows = command("describe truth.csv old.csv --common-ids")
    assert only(rows, label="Patients")["value"] == truth["patient_id"][:500].nunique()
    assert only(rows, label="Analysed")["value"] == 500


@pytest.mark.parametrize("kind", ["boxes", "masks", "reports"])
def test_the_command_describes_any_truth(command, truth, kind):
    positive = truth["Mass"] == 1
    box = {"label": "Mass", "x": 9, "y": 9, "w": 5, "h": 5}
    tables = {
        "boxes": pd.concat([truth[["id"]][positive].assign(**box)] * 2).assign(
            x=np.arange(2 * positive.sum())
        ),
        "masks": truth[["id"]].assign(EncodedPixels=np.where(positive, "5000 3 1020 4", "-1")),
        "reports": truth[["id"]].assign(report="The lungs are clear."),
    }
    tables[kind].to_csv("cases.csv", index=False)
    rows = command(f"describe cases.csv --kind {kind} --metadata truth.csv --where split=test")
    cases = truth[(truth["split"] == "test") & truth["id"].isin(tables[kind]["id"])]
    assert only(rows, label="M")["count"] == cases.query("sex == 'M'")["patient_id"].nunique()
    found = [row["count"] for row in rows if row["characteristic"] == "findings"]
    assert found == [(cases["Mass"] == 1).sum()] * (kind != "reports")


def test_models_are_compared_within_each_subgroup(aucs, truth, models):
    rows = fx.evaluate(aucs, baseline="old", by="sex", n_resamples=200, rng=0).rows
    women = truth[truth["sex"] == "F"]
    row = only(rows, baseline="old", subgroup="F", label="Mass")
    expected = auc(women, models["new"], "Mass") - auc(women, models["old"], "Mass")
    assert row["value"] == pytest.approx(expected)
    parts = [aucs[model].by("sex")["F"] for model in ("new", "old")]
    alone = only(fx.compare(*parts, n_resamples=200, rng=0).to_table().rows, label="Mass")
    assert [row[name] for name in ("low", "p_value")] == [alone["low"], alone["p_value"]]
    for label, counted in {None: women, "Mass": women[women["Mass"] >= 0]}.items():
        row = only(rows, model="old", subgroup="F", baseline_subgroup=None, label=label)
        assert (row["n"], row["patients"]) == (len(counted), counted["patient_id"].nunique())


def test_groups_of_labels_have_means_and_differences(aucs, truth, models, command):
    table = fx.evaluate(aucs, baseline="old", label_groups=GROUPS, n_resamples=200, rng=0)
    flags = "--label-group head=effusion,Mass --label-group tail=Nodule,Hernia --n-resamples 200"
    rows = command(f"classify truth.csv old.csv new.csv {flags}")
    for group, labels in GROUPS.items():
        old, new = (np.mean([auc(truth, model, at) for at in labels]) for model in models.values())
        assert only(rows, label_group=group, model="old")["value"] == pytest.approx(old)
        row = only(rows, label_group=group, baseline="old")
        assert row["value"] == pytest.approx(new - old)
        assert row["low"] == only(table.rows, label_group=group, baseline="old")["low"]
        assert group in table.to_latex() and group in table.methods()


def test_a_group_is_called_adjusted_only_if_it_is(aucs):
    def evaluated(**options):
        table = fx.evaluate(
            aucs, baseline="old", label_groups=GROUPS, n_resamples=200, rng=0, **options
        )
        tests = [row["p_value"] for row in table.rows if row["label_group"] and row["baseline"]]
        return min(tests), table.to_markdown().count("p (Holm)")

    plain, _ = evaluated()
    assert evaluated(adjust="holm") == (plain, 1)
    assert evaluated(adjust="holm", adjust_across="all") == (pytest.approx(2 * plain), 2)


@pytest.mark.parametrize("groups", [{"head": ["Edema"]}, {"head": []}, ["Mass"]])
def test_a_wrong_group_is_refused(aucs, groups):
    with pytest.raises(fx.InputError, match="label_groups"):
        fx.evaluate(aucs, label_groups=groups, n_resamples=0)


@pytest.mark.parametrize("n_labels", [14, 60])
def test_a_wide_table_keeps_one_caption_and_every_value(n_labels):
    rows = [
        {"model": model, "metric": "auroc", "label": f"Finding {at}", "value": start + at / 1000}
        | {"low": 0.1, "high": 0.99}
        for model, start in (("old", 0.7), ("new", 0.8))
        for at in range(n_labels)
    ]
    latex = fx.Table(rows).to_latex(layout="models")
    assert latex.count(r"\caption") == 1 < latex.count(r"\toprule")
    assert all(f"{row['value']:.3f}" in latex for row in rows)


def test_the_methods_name_the_findings_that_were_not_predicted(command, models, tmp_path):
    models["old"].drop(columns="Hernia").to_csv("old.csv", index=False)
    assert run_app(shlex.split("classify truth.csv old.csv --n-resamples 0 -o table.json")) == 0
    assert "Hernia" in fx.Table.load(tmp_path / "table.json").methods()


def test_a_stage_is_counted_and_not_averaged(truth):
    staged = truth.assign(stage=truth["patient_id"] % 4 + 1)
    rows = fx.io.read_labels(staged, labels=LABELS).describe(attributes="stage").rows
    counts = {row["label"]: row["count"] for row in rows if row["characteristic"] == "Stage"}
    expected = staged.drop_duplicates("patient_id")["stage"].astype(str).value_counts()
    assert counts == expected.to_dict()


def test_the_command_describes_masks_of_class_indexes(command, tmp_path):
    (tmp_path / "masks").mkdir()
    for image, mask in {"a": [[1, 2]], "b": [[1, 0]], "c": [[0, 1]]}.items():
        np.save(tmp_path / "masks" / image, np.array(mask * 2, np.uint8))
    rows = command("describe masks --kind masks --classes 1=Lung,2=Heart")
    assert {row["label"]: row["count"] for row in rows} == {"Images": 3, "Lung": 3, "Heart": 1}
