import contextlib

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcxr as fx
from fastcxr.io import read_boxes
from fastcxr.io.boxes.layouts.prediction_strings import RSNA, VINBIGDATA, parse

SPACES = st.sampled_from([" ", "  ", "\t", "\n", "\u00a0"])
BOX = st.tuples(st.integers(0, 14), st.floats(0, 1), *[st.floats(0, 4000)] * 4)
ODD = ["nan", "inf", "-inf", "1e999", "1e2", "-0", "+3", "0x1f", "1_0", "1,5", "1,234", "\u0663"]
TOKEN = st.sampled_from(["0", "14", "0.5", "300"]) | st.sampled_from(ODD) | st.text(max_size=3)


def parsed(cells, hint=None):
    return parse("f", pl.Series(cells, dtype=pl.String), lambda row: f"row {row}", hint)


@given(st.lists(st.lists(BOX, max_size=7), min_size=1, max_size=4), SPACES, st.booleans())
def test_written_boxes_are_read_back(images, space, labelled):
    form = VINBIGDATA if labelled else RSNA
    cells = [
        space.join(repr(x) for box in of_image for x in box[-form.size :]) for of_image in images
    ]
    found = parsed([cell or None for cell in cells], form)
    boxes = [box for of_image in images for box in of_image]
    assert found.row.tolist() == [row for row, of_image in enumerate(images) for _ in of_image]
    assert found.score.tolist() == [box[1] for box in boxes]
    assert found.coords.tolist() == [list(box[2:]) for box in boxes]
    if labelled:
        assert found.label.to_list() == [str(box[0]) for box in boxes]


@given(st.lists(st.lists(TOKEN, min_size=4, max_size=6).map(" ".join) | st.none(), max_size=2))
def test_any_text_gives_finite_boxes_or_an_input_error(cells):
    with contextlib.suppress(fx.InputError):
        found = parsed(cells)
        assert np.isfinite(found.coords).all() and np.isfinite(found.score).all()
        assert len(found.row) == len(found.score) == len(found.coords)


@pytest.mark.parametrize("cells", [[], [None], ["", " "]])
def test_no_boxes(cells):
    assert parsed(cells).coords.shape == (0, 4)


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [
        ("0.5 1 2 3", "4 values, which is no multiple of 5"),
        ("0.5 1 2 3 nan", "value 5, 'nan', is no height"),
        ("0.5 1 2 3 1e999", "is no height"),
        ("high 1 2 3 4", "value 1, 'high', is no confidence"),
        ("0.5 1,234 2 3 4", "value 2, '1,234', is no x"),
        ("3 0.5 1 2 3 4", "6 values"),
    ],
)
def test_a_malformed_string_is_named(cell, complaint):
    with pytest.raises(fx.InputError, match=f"row 2: .*{complaint}"):
        parsed(["0.9 1 2 3 4", "0.8 1 2 3 4", cell])


def test_decimal_commas_and_words_for_classes():
    found = parsed(["opacity 0,125 1,5 2 3 4 2.0 0,5 1 2 3 4"])
    assert found.label.to_list() == ["opacity", "2"]
    assert (found.score.tolist(), found.coords[0, 0]) == ([0.125, 0.5], 1.5)


@pytest.mark.parametrize("token", ["3", "03", "+3", "3.0", "3,0", "3.000000e+00"])
def test_a_class_id_has_one_spelling(token):
    assert parsed([f"{token} 0.5 1 2 3 4"]).label.to_list() == ["3"]


@pytest.mark.parametrize("token", ["nan", "inf", "1e308", "2.5", "#"])
def test_what_names_no_class(token):
    with pytest.raises(fx.InputError, match=r"row 1: value 1, .* is no class"):
        parsed(["3 0.5 1 2 3 4", f"{token} 0.5 1 2 3 4"])


def test_thirty_numbers_fit_both_forms():
    assert parsed(["1 1 20 20 30 30 " * 5], RSNA).form is VINBIGDATA
    assert parsed(["1 20 20 30 30 " * 6], VINBIGDATA).form is RSNA
    with pytest.raises(fx.InputError, match="fit both"):
        parsed(["1 " * 30])


def test_an_image_has_one_row(tmp_path):
    (path := tmp_path / "s.csv").write_text("patientId,PredictionString\na,\nb,\na,1 2 3 4 5\n")
    with pytest.raises(fx.InputError, match="line 4, column 'patientId': a has a row above"):
        read_boxes(path)
