"""Whatever is added to a table of labels or scores is either harmless or stops the run.

The expected values come from counting pairs or matches on the arrays that the files are made of.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr import InputError
from fastcxr.io import read_labels
from tests.io.remedies import refusal, values

ROWS = 40
CLASSES = np.array(["covid", "normal", "viral"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def auroc(labels, scores):
    pairs = scores[labels == 1][:, None] - scores[labels == 0]
    return float((np.sign(pairs) + 1).mean() / 2)


def save(files, rng=None):
    """Each file's columns, in a random order with `rng`. The ids come first."""
    for name, columns in files.items():
        ids = columns.get("image", [f"x{row}.png" for row in range(ROWS)])
        order = [column for column in columns if column != "image"]
        order = list(rng.permutation(order)) if rng else order
        pl.DataFrame({"image": ids} | {str(c): columns[c] for c in order}).write_csv(name)


def outcomes(command):
    """The value under each reading that the command's error names, with its flags as typed."""
    readings = re.findall(r"(?m)^  If .*: (--.*)$", refusal(command))
    assert len(readings) > 1
    return [values(f"{command} {flags}") for flags in readings]


def has(found, value):
    return any(np.shape(one) == np.shape(value) and np.allclose(one, value) for one in found)


class Study:
    """Two findings, each with two truths and two models."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.y, self.other_y = rng.permuted(np.tile([0, 1], (2, 2, ROWS // 2)), axis=2)
        self.s, self.other_s = ((rng.random((2, 2, ROWS)) + 0.3 * self.y) / 1.3).round(4)

    def value(self, count, y=None, s=None):
        """The mean AUROC of `count` findings, with another truth or score for the first."""
        first = auroc(self.y[0] if y is None else y, self.s[0] if s is None else s)
        return np.mean([first, auroc(self.y[1], self.s[1])][:count])

    def lists(self, edema):
        rows = zip(edema, self.y[1], strict=True)
        return ["|".join(["Edema"] * e + ["Mass"] * m) or "No Finding" for e, m in rows]

    def metadata(self, rows=ROWS):
        rng = self.rng
        columns = {
            "sex": rng.integers(0, 2, ROWS),
            "is_male": rng.integers(0, 2, ROWS),
            "Patient Age": rng.integers(18, 90, ROWS),
            "view": rng.choice(["AP", "PA"], ROWS),
            "PixelSpacing_x": rng.uniform(0.1, 0.2, ROWS).round(3),
            "kvp": rng.uniform(60, 125, ROWS).round(1),
            "manufacturer": rng.choice(["GE", "Philips", "Siemens"], ROWS),
            "comment": rng.choice(["Taken at the bedside.", "The lungs look wet, edema."], ROWS),
            "study_date": [f"2020-01-{day:02}" for day in rng.integers(1, 29, ROWS)],
            "fold": rng.integers(0, 5, ROWS),
            "version": np.ones(ROWS, int),
        }
        return {name: np.resize(column, rows) for name, column in columns.items()}


class Layout(NamedTuple):
    files: dict
    findings: int
    second_truth: dict  # a column to add to the first file
    second_score: dict  # and one to add to the last


def layouts(study):
    (edema, mass), (s_edema, s_mass), pick = study.y, study.s, study.rng.choice
    y, s = study.other_y[0], study.other_s[0]
    wide, scores = {"Edema": edema, "Mass": mass}, {"Edema": s_edema, "Mass": s_mass}
    marked = {"Edema_prob": s_edema, "Mass_prob": s_mass}
    of_edema = {pick(["Edema_final", "second_Edema", "Edema (R2)", "Edema_gt"]): y}
    for_edema = {pick(["Edema_v2", "vit_Edema", "pred_Edema", "Edema tuned"]): s}
    any_truth = {pick(["target", "radiologist2", "pcr"]): y}
    any_score = {pick(["prob_b", "resnet", "output"]): s}
    listed = {pick(["revised", "expert_labels", "diagnosis"]): study.lists(y)}
    long = {"image": [f"x{row}.png" for row in range(ROWS)] * 2}
    long["finding"] = np.repeat(["Edema", "Mass"], ROWS)
    long_truth = {pick(["gt", "checked"]): np.r_[y, mass]}
    long_score = {pick(["prob", "vit"]): np.r_[s, s_mass]}
    lists = {"labels": study.lists(edema)}
    return {
        "wide": Layout({"t.csv": wide, "m.csv": scores}, 2, of_edema, for_edema),
        "wide in one": Layout({"t.csv": wide | marked}, 2, of_edema, for_edema),
        "repeated truth": Layout({"t.csv": wide, "m.csv": wide | marked}, 2, of_edema, for_edema),
        "lists": Layout({"t.csv": lists, "m.csv": scores}, 2, listed, for_edema),
        "lists in one": Layout({"t.csv": lists | scores}, 2, listed, for_edema),
        "lone": Layout(
            {"t.csv": {"label": edema}, "m.csv": {"score": s_edema}}, 1, any_truth, any_score
        ),
        "lone in one": Layout(
            {"t.csv": {"y_true": edema, "y_score": s_edema}}, 1, any_truth, any_score
        ),
        "long": Layout(
            {
                "t.csv": long | {"label": study.y.ravel()},
                "m.csv": long | {"score": study.s.ravel()},
            },
            2,
            long_truth,
            long_score,
        ),
    }


@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize("name", layouts(Study(0)))
def test_metadata_changes_nothing_and_a_rival_stops(name, seed):
    study = Study([seed, *name.encode()])
    files, findings, second_truth, second_score = layouts(study)[name]
    command, right = f"classify {' '.join(files)}", study.value(findings)
    first, last = "t.csv", [*files][-1]
    metadata = study.metadata(len(next(iter(files[first].values()))))
    files = {file: columns | metadata for file, columns in files.items()}
    save(files, study.rng)
    assert values(command) == pytest.approx(right)

    save(files | {first: files[first] | second_truth}, study.rng)
    found = outcomes(command)
    assert has(found, right) and has(found, study.value(findings, y=study.other_y[0]))

    save(files | {last: files[last] | second_score}, study.rng)
    found = outcomes(command)
    assert has(found, right) and has(found, study.value(findings, s=study.other_s[0]))


@pytest.mark.parametrize("name", ["wide in one", "lists in one", "lone in one"])
def test_files_that_each_hold_the_truth_are_each_a_model(name):
    study = Study(3)
    files, findings, *_ = layouts(study)[name]
    right = [study.value(findings), study.value(findings, s=study.other_s[0])]
    study.s = np.array([study.other_s[0], study.s[1]])
    save(files | {"b.csv": layouts(study)[name].files["t.csv"]})
    assert values("classify t.csv b.csv") == pytest.approx(right)


def test_scores_under_another_name_in_the_truths_file_are_not_dropped():
    study = Study(4)
    y, a, b = study.y[0], study.s[0], study.other_s[0]
    save({"a.csv": {"gt": y, "resnet": a}, "b.csv": {"gt": y, "vit": b}})
    found = outcomes("classify a.csv b.csv")
    assert has(found, auroc(y, b)) and has(found, [auroc(y, a), auroc(y, b)])


def test_a_model_that_lacks_a_finding_stops():
    study = Study(5)
    files = layouts(study)["wide"].files
    save(files | {"short.csv": {"Edema": study.other_s[0]}})
    for order in ("m.csv short.csv", "short.csv m.csv"):
        assert "--labels Edema" in refusal(f"classify t.csv {order}")
    assert values("classify t.csv m.csv short.csv --labels Edema")[0] == study.value(1)
    with pytest.raises(InputError, match="labels="):
        read_labels("t.csv", "m.csv", "short.csv")
    # A radiologist decides on every finding, and is compared on the model's.
    save({"reader.csv": {"Edema": study.other_y[0], "Mass": study.other_y[1]}})
    assert read_labels("t.csv", "short.csv", "reader.csv").labels == ("Edema",)


@pytest.mark.parametrize("names", [np.array([0, 1]), np.array(["NORMAL", "PNEUMONIA"])])
def test_the_confidence_in_the_chosen_class_is_no_score(names):
    study = Study(6)
    y, s = study.y[0], study.s[0]
    columns = {"true_label": names[y], "predicted_label": names[(s > 0.5) * 1]}
    save({"t.csv": columns | {"confidence": np.maximum(s, 1 - s)}})
    assert has(outcomes("classify t.csv"), auroc(y, s))
    assert has(outcomes("classify t.csv --metric auroc"), auroc(y, s))


def test_decisions_that_cut_the_scores_and_logits_that_give_them_are_the_same_model():
    study = Study(7)
    y, s = study.y[0], study.s[0]
    save({"t.csv": {"y_true": y, "y_pred": (s > 0.4) * 1, "logit": np.log(s / (1 - s)), "prob": s}})
    np.testing.assert_array_equal(read_labels("t.csv", "t.csv").y_score["t"][:, 0], s)


def test_one_score_needs_its_finding_or_class():
    study = Study(8)
    y, (a, b) = study.y[0], study.s
    save({"t.csv": {"true_label": np.array(["NORMAL", "ABNORMAL"])[y], "probability": a}})
    assert outcomes("classify t.csv") == pytest.approx([auroc(y, a), auroc(1 - y, a)])
    save({"t.csv": {"Edema": a, "Mass": b, "ICU": y}})
    assert outcomes("classify t.csv") == pytest.approx([auroc(y, a), auroc(y, b)])


def test_nihs_pixel_spacing_is_no_score():
    study = Study(12)
    spacing = {"OriginalImagePixelSpacing[x": study.s[1], "y]": study.s[1]}
    truth = {"Finding Labels": study.lists(study.y[0])} | spacing
    save({"t.csv": truth, "m.csv": spacing | {"Edema": study.s[0]}})
    assert values("classify t.csv m.csv --labels Edema") == pytest.approx(study.value(1))


def test_metadata_that_a_model_predicts_is_a_finding_and_metadata_that_it_repeats_is_not():
    study = Study(13)
    (y, other), s, decided = study.y, study.s[0], study.other_y[0]
    save({"t.csv": {"frontal": y, "sex": other}, "m.csv": {"frontal": s, "sex": other}})
    assert read_labels("t.csv", "m.csv").labels == ("frontal",)
    save({"t.csv": {"Edema": y, "icu": other}, "m.csv": {"Edema": decided, "icu": other}})
    assert outcomes("classify t.csv m.csv --metric accuracy")[0] == np.mean(y == decided)


def test_files_in_the_wrong_order_stop():
    study = Study(14)
    save({"t.csv": {"gt": study.y[0]}, "m.csv": {"pred": study.y[1]}})
    assert refusal("classify m.csv t.csv --metric sensitivity").kind == "no_labels"


def test_unused_columns_may_share_a_name(tmp_path):
    (tmp_path / "t.csv").write_text("id,Edema,Mass,Edema,gt\na,.1,.2,.3,0\nb,.4,.5,.6,1\n")
    assert values("classify t.csv --column truth=gt --column score=Mass") == 1


def one_class_layouts(truth, decided, scores):
    letters, by_class = np.array([*"ABC"]), dict(zip(CLASSES, scores.T, strict=True))
    prefixed = {f"prob_{name}": column for name, column in by_class.items()}
    answers = np.array(["yes", "no", "maybe"])
    numbered = {f"p{at}": column for at, column in enumerate(scores.T)}
    one_hot = {name: (truth == at) * 1 for at, name in enumerate(CLASSES)}
    return [
        ({"label": CLASSES[truth]}, {"label": CLASSES[decided]}),
        ({"label": truth}, {"prediction": decided * 1.0}),
        ({"answer": letters[truth]}, {"answer": letters[decided]}),
        ({"answer": letters[truth], "prediction": letters[decided]}, None),
        ({"y_true": truth, "y_pred": decided}, None),
        ({"gt": CLASSES[truth]}, {"gt": CLASSES[truth], "pred": CLASSES[decided]}),
        ({"class": CLASSES[truth]}, {"class": CLASSES[decided], "confidence": scores.max(axis=1)}),
        (one_hot, {"predicted": CLASSES[decided]}),
        ({"outcome": CLASSES[truth]}, by_class),
        ({"true": CLASSES[truth], "pred": CLASSES[decided]} | prefixed, None),
        ({"target": truth} | numbered, None),
        ({"class_name": CLASSES[truth], "label": truth}, prefixed),
        (one_hot, by_class),
        ({"answer": answers[truth], "prediction": answers[decided]}, None),
    ]


@pytest.mark.parametrize("true_classes", [3, 2])
def test_one_class_for_each_row(true_classes):
    """With two true classes, the third is one that only the model has."""
    study = Study(9)
    truth = study.rng.permutation(np.arange(ROWS) % true_classes) + 3 - true_classes
    scores = study.rng.dirichlet(np.ones(3), ROWS)
    decided = scores.argmax(axis=1)
    for labels, model in one_class_layouts(truth, decided, scores):
        labels = {name: column for name, column in labels.items() if np.any(column != 0)}
        save({"t.csv": labels | study.metadata()} | ({"m.csv": model} if model else {}))
        cohort = read_labels("t.csv", "m.csv" if model else "t.csv")
        [y_score] = cohort.y_score.values()
        assert cohort.one_class and len(cohort.labels) == 3, (labels.keys(), cohort)
        is_right = cohort.y_true.argmax(axis=1) == y_score.argmax(axis=1)
        np.testing.assert_array_equal(is_right, truth == decided)


def test_classes_that_are_numbered_or_named_in_another_way_stop():
    truth = np.arange(ROWS) % 3
    for labels, decided in (
        (truth + 1, truth),
        (CLASSES[truth], truth),
        (CLASSES[truth], np.array(["covid", "healthy", "viral"])[truth]),
        (np.array([*"ABC"])[truth], np.array(["A. Mass", "The answer is B", "C"])[truth]),
    ):
        save({"t.csv": {"label": labels}, "m.csv": {"prediction": decided}})
        command = "classify t.csv m.csv --metric accuracy"
        flags = re.search(r"(?m)^  If .*: (--.*)$", refusal(command))[1]
        assert values(f"{command} {flags}") == 1


@pytest.mark.parametrize("transform", [np.array, lambda scores: np.log(scores) + 1.5])
@pytest.mark.parametrize(
    ("classes", "columns"),
    [(CLASSES, ["p_sars", "p_normal", "p_viral"]), (np.arange(1, 4), ["p0", "p1", "p2"])],
)
def test_scores_whose_classes_are_named_in_another_way_stop(classes, columns, transform):
    truth, scores = np.arange(ROWS) % 3, Study(15).rng.dirichlet(np.ones(3), ROWS)
    model = dict(zip(columns, transform(scores).T, strict=True))
    save({"t.csv": {"label": classes[truth]}, "m.csv": model})
    command = "classify t.csv m.csv --metric accuracy"
    flags = re.search(r"(?m)^  If .*: (--.*)$", refusal(command))[1]
    assert values(f"{command} {flags}") == pytest.approx(np.mean(scores.argmax(axis=1) == truth))


def test_a_labellers_blanks_are_negative_whichever_findings_are_scored():
    y = Study(16).y[0]
    mentions = {"Edema": np.where(y, 1, np.nan), "Support Devices": y}
    save({"t.csv": {"Edema": y, "Support Devices": y}, "m.csv": mentions})
    assert values("classify t.csv m.csv --labels Edema --metric accuracy") == 1


def test_findings_that_are_one_to_a_row_by_chance_or_by_choice_are_not_classes():
    truth = np.arange(ROWS) % 3
    save({"t.csv": {"label": CLASSES[truth]}, "m.csv": {"label": CLASSES[truth]}})
    assert not read_labels("t.csv", "m.csv", labels=["covid", "viral"]).one_class
    save({"t.csv": {"Finding Labels": np.array(["Edema", "Mass", "No Finding"])[truth]}})
    assert not read_labels("t.csv", labels=["Edema", "Mass", "No Finding"]).one_class


def test_cases_that_either_reader_skipped_are_left_out():
    study = Study(10)
    first, second = study.y * 1.0
    first[:5], second[3:9] = np.nan, np.nan
    save({"t.csv": {"Mass": first}, "m.csv": {"Mass": second}})
    cohort = read_labels("t.csv", "m.csv", missing="drop")
    assert np.isnan(cohort.y_true[:, 0]).tolist() == [True] * 9 + [False] * (ROWS - 9)
    np.testing.assert_array_equal(cohort.y_score["m"][9:, 0], second[9:])


def test_padchests_rows_without_labels_are_left_out():
    study = Study(11)
    y, s = study.y[0], study.s[0]
    names = np.array(["['normal']", "['atelectasis']", "['laminar atelectasis']", ""])
    cells = names[np.r_[3, 3, 2, y[3:]]]
    save({"t.csv": {"Labels": cells, "MethodLabel": ["RNN"] * ROWS}, "m.csv": {"atelectasis": s}})
    assert values("classify t.csv m.csv") == pytest.approx(auroc(np.r_[0, y[3:]], s[2:]))
    assert read_labels("t.csv", missing="negative").missing == "negative"


@pytest.mark.parametrize("findings", [("x", "x2"), ("blob", "streak")])
def test_a_remark_in_both_tables_is_not_scored_in_place_of_the_findings(findings):
    study = Study(0)
    remark = {"note": study.rng.choice(["ok", "blurred", "rotated"], ROWS)}
    sides = {"truth.csv": study.y, "model.csv": study.s}
    save({name: dict(zip(findings, side, strict=True)) | remark for name, side in sides.items()})
    cohort = read_labels("truth.csv", "model.csv")
    assert sorted(cohort.labels) == sorted(findings)
    assert np.isclose(fx.auroc(cohort).value, study.value(2))
