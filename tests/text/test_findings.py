import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcxr as fx
from fastcxr.text.inputs.finding_labels import FINDINGS
from tests.conftest import optional
from tests.reference.text import FIVE, f1_by_example
from tests.text.support import few_groups, open_i

NAMES = ["Mic-F1-14", "Mac-F1-14", "Mic-F1-5+", "Mac-F1-5+", "Exact-14", "Example-F1-14"]
FIVE_AT = [FINDINGS.index(name) for name in FIVE]


def labelled(seed, n=40):
    rng = np.random.default_rng(seed)
    reference = rng.choice([1, 0, -1, np.nan], (n, 14), p=[0.2, 0.2, 0.1, 0.5])
    kept = rng.random((n, 14)) < rng.choice([0.1, 0.7, 1], (n, 1))
    return reference, np.where(kept, reference, rng.permuted(reference))


def padded(rows):
    return np.pad(np.array(rows, float), [(0, 0), (0, 14 - len(rows[0]))])


def values(reference, generated, **options):
    scores = fx.report_f1(reference, generated, **{"labels": "chexbert"} | options)
    return {name: score.value for name, score in scores.items()}


def by_scikit_learn(reference, generated, in_fourteen, in_five=(1, -1)):
    metrics = optional("sklearn.metrics")
    fourteen = [np.isin(side, in_fourteen) for side in (reference, generated)]
    five = [np.isin(side[:, FIVE_AT], in_five) for side in (reference, generated)]
    found = [
        metrics.f1_score(*sides, average=average, zero_division=0)
        for sides in (fourteen, five)
        for average in ("micro", "macro")
    ]
    found.append(metrics.accuracy_score(*fourteen))
    found.append(metrics.f1_score(*fourteen, average="samples", zero_division=0))
    return dict(zip(NAMES, found, strict=True)), metrics.accuracy_score(*five)


def test_the_chexpert_labeller_against_radiologists(data):
    truth, labeller = (
        pl.read_csv(data / "chexpert" / name, infer_schema_length=None).sort("Study")
        for name in ("groundtruth.csv", "chexbert_labels.csv")
    )
    scores = fx.report_f1(truth, labeller.select(reversed(labeller.columns)))
    assert list(scores) == NAMES == [score.metric for score in scores.values()]
    assert scores["Mic-F1-14"].value == pytest.approx(0.477451, abs=5e-7)
    assert scores["Mac-F1-14"].value == pytest.approx(0.323382, abs=5e-7)
    assert scores["Mac-F1-5+"].labels == tuple(FIVE)


def test_records_with_labels_as_text(data):
    records = [record["labels"] for record in open_i(data)]
    table = np.array([[float(record[name] or "nan") for name in FINDINGS] for record in records])
    expected, _ = by_scikit_learn(table[:-1], table[1:], [1])
    assert values(records[:-1], records[1:], zero_division=0) == pytest.approx(expected, abs=1e-12)


@given(st.integers(0, 1000), st.integers(1, 30))
def test_each_rule_against_scikit_learn(seed, n):
    sides = labelled(seed, n)
    usual, _ = by_scikit_learn(*sides, [1])
    assert values(*sides, zero_division=0) == pytest.approx(usual, abs=1e-12)
    strict, _ = by_scikit_learn(*sides, [1], [1])
    strict = {name.removesuffix("+"): value for name, value in strict.items()}
    assert values(*sides, zero_division=0, uncertain="negative") == pytest.approx(strict, abs=1e-12)
    lenient, exact_five = by_scikit_learn(*sides, [1, -1])
    expected = lenient | {"Exact-5+": exact_five}
    assert values(*sides, protocol="f1chexbert") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("per_image", [1, 4])
def test_chex_and_examples(per_image):
    sides = labelled(1)
    example = np.random.default_rng(0).permutation(40) // per_image
    each, exact = f1_by_example(sides[0] == 1, sides[1] == 1, example)
    expected = by_scikit_learn(*sides, [1])[0] | {"Exact-14": exact.mean()}
    expected |= {"Example-F1-14": np.nan_to_num(each).mean(), "Ex-F1-14": np.nanmean(each)}
    assert values(*sides, protocol="chex", example=example) == pytest.approx(expected, abs=1e-12)


@few_groups
def test_an_image_is_drawn_with_all_its_sentences():
    example = np.arange(40) // 4
    scores = fx.report_f1(*labelled(2), labels="chexbert", example=example, zero_division=0)
    assert (scores["Mic-F1-14"].n_rows, scores["Example-F1-14"].n_rows) == (40, 10)
    for name in ("Mic-F1-14", "Example-F1-14"):
        assert scores[name].bootstrap(rng=0).settings["n_groups"] == 10
        patients = {image: image // 2 for image in range(10)}
        assert scores[name].bootstrap(groups=patients, rng=0).settings["n_groups"] == 5


@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
def test_the_readings_of_example_f1():
    sides = padded([[1, 0], [1, 0], [0, 0], [1, 1]]), padded([[1, 0], [0, 1], [0, 0], [1, 0]])
    assert values(*sides)["Exact-14"] == 0.5
    for rule, expected in ((0, 5 / 12), (1, 2 / 3), (None, 5 / 9), (np.nan, 5 / 9)):
        assert values(*sides, zero_division=rule)["Example-F1-14"] == pytest.approx(expected)
    assert values(*sides, protocol="chex")["Ex-F1-14"] == pytest.approx(5 / 6)


def test_an_absent_finding_is_undefined_unless_a_protocol_scores_it():
    sides = padded([[1, 1], [0, 1]]), padded([[1, 1], [0, 1]])
    with pytest.warns(fx.FastcxrWarning) as caught:
        assert values(*sides)["Mac-F1-14"] == 1
    assert "2 of 14" in str(caught[0].message)
    assert values(*sides, protocol="chex")["Mac-F1-14"] == pytest.approx(2 / 14)


def test_each_score_names_its_policy():
    scores = fx.report_f1(*labelled(3), labels="chexbert")
    assert scores["Mic-F1-14"].settings["uncertain"] == "negative"
    assert scores["Mic-F1-5+"].settings["uncertain"] == "positive"
    assert "A blank label is negative" in scores["Exact-14"].notes[0]


def test_only_the_reference_drops_cells():
    sides = padded([[1, -1, np.nan, 1]]), padded([[1, 1, 1, -1]])
    for rules, expected in (
        ({}, 2 / 5),
        ({"uncertain": "drop"}, 2 / 4),
        ({"uncertain": "drop", "missing": "drop"}, 2 / 3),
    ):
        assert values(*sides, zero_division=0, **rules)["Mic-F1-14"] == pytest.approx(expected)


def test_chex_and_empty_reports():
    reference, generated = labelled(4)
    texts = {"reference_text": ["", *"x" * 39], "generated_text": ["x", " ", None, *"x" * 37]}
    before = generated.copy()
    found = values(reference, generated, protocol="chex", **texts)
    assert np.array_equal(generated, before, equal_nan=True)
    generated[1:3] = np.array(FINDINGS) == "No Finding"
    assert found == pytest.approx(values(reference[1:], generated[1:], protocol="chex"))


def test_columns_are_matched_by_name():
    reference, generated = labelled(5)
    expected = values(reference, generated)
    assert values(reference[:, ::-1], generated[:, ::-1], labels=FINDINGS[::-1]) == expected
    frame = pl.DataFrame(reference, [name.lower().replace(" ", "_") for name in FINDINGS])
    columns = dict(reversed(list(zip(FINDINGS, generated.T, strict=True))))
    assert values(frame.with_columns(report=pl.lit("text")), columns, labels=None) == expected


def test_class_codes_only_when_asked_for():
    sides = labelled(6)
    codes = [np.select([side == 1, side == 0, side == -1], [1, 2, 3]) for side in sides]
    assert values(*codes, class_codes="both") == values(*sides)
    assert values(sides[0], codes[1], class_codes="generated") == values(*sides)
    with pytest.raises(fx.InputError, match=r"generated_labels is [23] in row 0.*class_codes"):
        values(sides[0], codes[1])
    with pytest.raises(fx.InputError, match=r"reference_labels is .* Class codes are 0, 1, 2"):
        values(sides[0], codes[1], class_codes="both")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (np.copy, {"labels": None}, "order the 14 findings differently"),
        (lambda a: a[:, :13], {}, "14 names"),
        (lambda a: a[:-1], {}, "40 rows and generated_labels has 39"),
        (lambda a: a[0], {}, r"Pass \(reports, 14\)"),
        (lambda a: a / 2, {}, "Labels are 1, 0, -1"),
        (lambda a: pl.DataFrame(a[:, 1:], FINDINGS[1:]), {}, "no column for Enlarged"),
        (lambda a: np.full(a.shape, "maybe"), {}, "'maybe' in row 0"),
        (np.copy, {"protocol": "chex", "uncertain": "positive"}, "its own rule"),
        (np.copy, {"zero_division": 0.5}, "zero_division"),
        (np.copy, {"generated_text": ["x"] * 40}, "Only protocol='chex'"),
        (np.copy, {"protocol": "chex", "generated_text": ["x"]}, "40 strings"),
        (np.copy, {"example": [1, 2]}, "example has 2 values"),
    ],
)
def test_bad_input(change, options, message):
    reference, generated = labelled(7)
    with pytest.raises(fx.InputError, match=message):
        values(reference, change(generated), **options)


def test_texts_must_share_the_index_of_their_labels():
    found, texts = pd.DataFrame(np.ones((2, 14))), pd.Series(["", "Clear."])
    with pytest.raises(fx.InputError, match="reference_labels and reference_text differ"):
        fx.report_f1(found, found, labels="chexbert", protocol="chex", reference_text=texts[::-1])


@pytest.mark.parametrize("zero_division", [0, 1])
def test_precision_and_recall_against_scikit_learn(zero_division):
    metrics = optional("sklearn.metrics")
    sides = labelled(3, 12)
    sides[1][:, 2] = sides[0][:, 3] = sides[0][4] = sides[1][5] = 0
    found = values(*sides, precision_recall=True, zero_division=zero_division)
    fourteen = [side == 1 for side in sides]
    five = [np.isin(side[:, FIVE_AT], (1, -1)) for side in sides]
    for name, both, average in [
        *[("Mic-{}-14", fourteen, "micro"), ("Mac-{}-14", fourteen, "macro")],
        *[("Mic-{}-5+", five, "micro"), ("Mac-{}-5+", five, "macro")],
        ("Example-{}-14", fourteen, "samples"),
    ]:
        expected = metrics.precision_recall_fscore_support(
            *both, average=average, zero_division=zero_division
        )
        ours = [found[name.format(letter)] for letter in ("P", "R", "F1")]
        assert ours == pytest.approx(expected[:3], abs=1e-12)


def test_chex_skips_the_examples_without_a_precision_or_a_recall():
    reference, generated = padded([[1, 1], [1, 0], [0, 0]]), padded([[1, 0], [0, 0], [0, 1]])
    found = values(reference, generated, precision_recall=True, protocol="chex")
    assert [found[f"Ex-{letter}-14"] for letter in ("P", "R", "F1")] == pytest.approx(
        [0.5, 0.25, 2 / 3]
    )
    assert [found[f"Example-{letter}-14"] for letter in "PR"] == pytest.approx([1 / 3, 0.5 / 3])


@pytest.mark.parametrize(
    "form",
    [pl.DataFrame, pd.DataFrame, dict, lambda columns: pl.DataFrame(columns).to_dicts()],
)
def test_columns_of_ids_are_checked(form):
    sides, ids = labelled(0), [f"s{row}" for row in range(40)]

    def score(first, second, row_ids=None):
        tables = (
            form(dict(zip(FINDINGS, side.T, strict=True)) | more)
            for side, more in zip(sides, (first, second), strict=True)
        )
        return fx.report_f1(*tables, row_ids=row_ids)["Mic-F1-14"].value

    expected = values(*sides)["Mic-F1-14"]
    assert score({"id": ids}, {"id": ids}, ids) == expected
    assert score({"id": ids}, {"id": list(range(40))}) == expected  # spelled in two ways
    assert score({"report": ids}, {"report": ids[::-1]}) == expected  # no ids
    for carried in [
        ({"id": ids}, {"id": ids[::-1]}),
        ({"study_id": ids}, {"StudyID": ["other", *ids[:-1]]}),
        ({"dicom_id": ids}, {"id": ids[::-1]}),
        ({"id": ids}, {}, ids[::-1]),
    ]:
        with pytest.raises(fx.InputError, match="in different orders: row"):
            score(*carried)
