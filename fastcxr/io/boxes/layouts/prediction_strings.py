"""Kaggle's PredictionString, which holds all the boxes of an image in one cell."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.data.boxes import BoxFormat
from fastcxr.io.boxes.box_file import MAX_BOXES, format_option
from fastcxr.io.formats.limits import check_limit


class Form(NamedTuple):
    size: int
    format: BoxFormat
    fields: str


RSNA = Form(5, "xywh", "confidence x y width height")
VINBIGDATA = Form(6, "xyxy", "class confidence xmin ymin xmax ymax")


class Parsed(NamedTuple):
    form: Form
    row: Ints  # of each box
    label: pl.Series | None
    score: Floats
    coords: Floats


class _Tokens(NamedTuple):
    text: pl.Series
    number: Floats  # NaN for anything else
    is_class: Bools  # a word, or a whole number
    row: Ints
    position: Ints  # within the row
    lengths: Ints  # of each row

    def faults(self, form: Form) -> tuple[Ints, Ints]:
        """The rows of the wrong length, and the tokens that do not fit their place."""
        first = (self.position % form.size == 0) & (form is VINBIGDATA)
        fits = np.where(first, self.is_class, np.isfinite(self.number))
        return np.flatnonzero(self.lengths % form.size), np.flatnonzero(~fits)


def _read_tokens(text: pl.Series) -> tuple[Floats, Bools]:
    """Each token's number, and whether it may name a class."""
    numbers = text.cast(pl.Float64, strict=False)
    odd = numbers.is_null().to_numpy()
    # A space separates the numbers, so a comma between digits can only be a decimal mark.
    plain = text.filter(odd).str.replace("\u2212", "-")
    plain = plain.str.replace(r"^(-?\d+),(\d{1,2}|\d{4,})$", "$1.$2")
    plain = plain.str.replace(r"^(-?0),(\d+)$", "$1.$2")
    number = numbers.to_numpy(writable=True)
    number[odd] = plain.cast(pl.Float64, strict=False).to_numpy()
    is_class = (number == np.floor(number)) & (np.abs(number) < 2**31)
    is_class[odd] |= plain.str.contains(r"^\p{L}").to_numpy()
    return number, is_class


def parse(name: str, cells: pl.Series, place: Callable[[int], str], hint: Form | None) -> Parsed:
    """The boxes in a column of strings. `hint` settles strings that fit both forms."""
    lengths = cells.str.count_matches(r"\S+").fill_null(0).to_numpy().astype(np.int64)
    check_limit(name, int(lengths.sum()) // VINBIGDATA.size, MAX_BOXES, "boxes")
    text = cells.filter(lengths > 0).str.extract_all(r"\S+").list.explode().drop_nulls()
    number, is_class = _read_tokens(text)
    row = np.repeat(np.arange(len(cells)), lengths)
    position = np.arange(len(row)) - (np.cumsum(lengths) - lengths)[row]
    tokens = _Tokens(text, number, is_class, row, position, lengths)
    form = _choose_form(name, tokens, hint)
    _check(tokens, form, place)
    groups = number.reshape(-1, form.size)
    label = None
    if form is VINBIGDATA:
        class_ids = pl.Series(groups[:, 0]).cast(pl.Int64, strict=False).cast(pl.String)
        label = class_ids.fill_null(text.gather_every(form.size))
    return Parsed(form, row[:: form.size], label, groups[:, -5], groups[:, -4:])


def _choose_form(name: str, tokens: _Tokens, hint: Form | None) -> Form:
    """The form that more of the rows fit."""
    if not len(tokens.row):
        return hint or RSNA
    misfits = {}
    for form in (RSNA, VINBIGDATA):
        rows, places = tokens.faults(form)
        misfits[form] = len(np.union1d(rows, tokens.row[places]))
    if misfits[RSNA] != misfits[VINBIGDATA]:
        return min(misfits, key=misfits.__getitem__)
    if not misfits[RSNA]:  # every row has a multiple of 30 numbers
        scores = {form: tokens.number[form.size - 5 :: form.size] for form in misfits}
        likely = [form for form, score in scores.items() if ((score >= 0) & (score <= 1)).all()]
        if len(likely) == 1:
            return likely[0]
    if hint is None and not misfits[RSNA]:
        raise InputError(
            f"{name}: the prediction strings fit both '{RSNA.fields}' and '{VINBIGDATA.fields}'. "
            f"Pass {format_option('xywh')} for the first, or "
            f"{format_option('xyxy')} for the second.",
            kind="box_format",
        )
    return hint or VINBIGDATA


def _check(tokens: _Tokens, form: Form, place: Callable[[int], str]) -> None:
    rows, places = tokens.faults(form)
    remedy = f"Write each box as '{form.fields}', with spaces between."
    if len(rows) and (not len(places) or rows[0] <= tokens.row[places[0]]):
        count = tokens.lengths[rows[0]]
        problem = f"it holds {count:,} values, which is no multiple of {form.size}."
        raise InputError(f"{place(int(rows[0]))}: {problem} {remedy}", kind="cell")
    if len(places):
        token = int(places[0])
        meant = form.fields.split()[tokens.position[token] % form.size]
        problem = (
            f"value {tokens.position[token] + 1:,}, {tokens.text[token][:40]!r}, is no {meant}."
        )
        raise InputError(f"{place(int(tokens.row[token]))}: {problem} {remedy}", kind="cell")
