"""Ids read the same, and take the same order, in every container."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastcxr as fx
from fastcxr._runtime.ids import as_ids, encode, locate
from fastcxr.data.patients import patients_in_ids

CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "str array": np.array,
    "object array": lambda ids: np.array(ids, object),
    "pandas": pd.Series,
    "pandas objects": lambda ids: pd.Series(ids, dtype=object),
    "pandas slice": lambda ids: pd.Series(["before", *ids, "after"]).iloc[1:-1],
    "pandas pieces": lambda ids: pd.concat([pd.Series(ids[:3]), pd.Series(ids[3:])]),
    "categories": lambda ids: pd.Series(ids, dtype="category"),
    "polars": pl.Series,
}
SPELLINGS = {
    "one length": "P{:05d}".format,
    "many lengths": lambda number: "x" * (number % 7) + str(number),
    "integers": lambda number: str(number - 50),
    "padded integers": lambda number: "0" * (number % 3) + str(number // 3),
    "accents": "é{}".format,
    "one very long": lambda number: "a" * 500 if number == 0 else f"b{number}",
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("n_rows", [9, 700])
def test_texts_are_encoded_in_canonical_order(container, spelling, n_rows):
    numbers = [0, *np.random.default_rng(0).integers(0, 150, n_rows).tolist()]
    texts = list(map(SPELLINGS[spelling], numbers))
    expected = sorted(set(texts))
    if "integers" in spelling:
        expected.sort(key=int)
    for to_encode in (False, True):
        ids = as_ids(container(texts), "ids", to_encode=to_encode)
        distinct, codes = encode(ids)
        assert ids.tolist() == texts
        assert distinct.tolist() == expected
        assert codes.tolist() == list(map(expected.index, texts))
        assert locate(ids, distinct[1:]).tolist() == (codes - 1).tolist()


def test_more_distinct_ids_than_the_first_table_holds():
    numbers = np.random.default_rng(0).permutation(40_000)
    assert np.array_equal(encode(as_ids([f"i{n:05d}" for n in numbers], "ids"))[1], numbers)


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
@pytest.mark.parametrize("blank", [None, ""])
def test_a_blank_is_refused_as_a_patient_and_named_as_a_subgroup(container, blank):
    score = fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.9, 0.6])
    column = container(["F", "F", blank, blank])
    with pytest.raises(fx.InputError, match="row 2"):
        score.bootstrap(groups=column)
    assert {key: part.value for key, part in score.by(column).items()} == {"F": 1, "unknown": 0}


def test_a_text_index_names_the_rows_and_must_agree():
    truth = pd.DataFrame({"a": [0, 1, 0, 1], "b": [True, False, False, True]}, index=list("wxyz"))
    scores = pd.DataFrame({"b": [4, 1, 2, 3], "a": [0.2, 0.3, 0.6, 0.9]}, index=list("wxyz"))
    score = fx.auroc(truth, scores)
    assert score.per_label.tolist() == [0.75, 1]
    assert score.row_ids.tolist() == list("wxyz")
    with pytest.raises(fx.InputError, match="row 2"):
        fx.auroc(truth, scores.set_axis(list("wxzy")))
    with pytest.raises(fx.InputError, match="row 0"):
        fx.compare(score, fx.auroc(truth.set_axis(list("vxyz")), scores.set_axis(list("vxyz"))))


def test_nih_names_give_the_patients_without_their_leading_zeros():
    names = np.array(["00000000_000.png", "00000120_001.png", "10000000_000.png"])
    assert patients_in_ids(names).tolist() == [0, 120, 10_000_000]
