"""The grid of cells that every format gives, and finding its names below any titles."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Ints
from fastcxr.data.findings import name_key
from fastcxr.io.sheets.id_columns import ID_KEYS


class Grid(NamedTuple):
    names: Sequence[str] | None  # one for each column of `cells`; None without a header
    cells: pl.DataFrame
    lines: Ints
    unit: str = "line"  # what `lines` counts
    notes: Sequence[str] = ()
    is_stripped: bool = False  # whether blanks are known to be null, and no cell to need stripping


def skipped_note(name: str, above: int, line: int) -> list[str]:
    text = f"{name}: skipped the text above line {line} ({option('header_row')})."
    return [Message(text, "skipped")] if above else []


SAMPLE_ROWS = 100

Rows = Sequence[Sequence[str]]

_MAX_TITLES = 10
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
IMAGE_SUFFIX = r"(?i:\.(?:png|jpe?g|dcm|dicom|mha|tiff?|bmp))$"
_FILE_NAME = re.compile(rf".+{IMAGE_SUFFIX}|.*patient\d+[/\\_]study\d+.*", re.IGNORECASE)


def never(name: str) -> bool:
    return False


class Hints(NamedTuple):
    """What the user and the caller know about a header."""

    line: int | None = None  # counted from 1; 0 for no header
    expected: Collection[str] = frozenset()  # keys of names that mark a header, beside ids
    optional: bool = False  # whether a row of words with no expected name is data
    keep_blank_rows: bool = False
    may_be_scores: Callable[[str], bool] = never  # by name: whether it can do without its text
    may_hold_labels: bool = False  # whether long columns of 1, 0 and -1 become an Enum


class TableStart(NamedTuple):
    header: int | None  # positions among the rows
    first: int


def is_number(cell: str) -> bool:
    return len(cell) < 64 and _NUMBER.fullmatch(cell) is not None


def is_image_name(cell: str) -> bool:
    return _FILE_NAME.fullmatch(cell[:512]) is not None


def find_start(name: str, rows: Rows, lines: Sequence[int], hints: Hints) -> TableStart:
    """Where the header and the data start among the first rows of a table, none of them blank."""
    if hints.line == 0:
        return TableStart(None, 0)
    if hints.line is not None:
        if hints.line not in lines:
            problem = f"{name} has no names on line {hints.line}. Check {option('header_row')}."
            raise InputError(problem, kind="header_row")
        return TableStart(lines.index(hints.line), lines.index(hints.line) + 1)
    filled = [[cell for cell in map(str.strip, row) if cell] for row in rows]
    comments = 0
    while comments < len(rows) - 1 and filled[comments][0].startswith("#"):
        comments += 1
    sizes = list(map(len, filled))
    if rows[-1][0].strip():  # a blank corner heads a column all the same
        sizes = [size + (not row[0].strip()) for size, row in zip(sizes, rows, strict=True)]
    # The upper median, so that neither sparse rows nor one overlong row set the width.
    usual = sorted(sizes[comments:])[(len(rows) - comments) // 2]
    wide = [at for at, size in enumerate(sizes) if size >= max(min(usual, 2), usual - 1)]
    if (at := _named_row(filled, wide, comments, hints)) is not None:
        at = _below_titles(filled, sizes, at, hints)
        return TableStart(at, at + 1)
    at = next(at for at in wide if at >= comments)
    if not hints.optional:
        at = _below_titles(filled, sizes, at, hints)
    if not hints.optional and not _is_data(filled[at]):
        return TableStart(at, at + 1)
    if not hints.optional and comments and len(filled[comments - 1]) == usual > 1:
        return TableStart(comments - 1, comments)  # as numpy.savetxt writes a header
    return TableStart(None, comments)


def _known_names(cells: Sequence[str], hints: Hints) -> tuple[int, int]:
    """How many cells are names of ids, and how many are other names that the caller expects."""
    keys = {name_key(cell) for cell in cells if len(cell) < 64}
    return len(keys & ID_KEYS), sum(key in hints.expected for key in keys - ID_KEYS)


def _named_row(filled: Rows, wide: Sequence[int], comments: int, hints: Hints) -> int | None:
    """The first row with a known name, unless the data begin above it."""
    for at in wide:
        if any(_known_names(filled[at], hints)):
            return at
        if at >= comments and _is_data(filled[at]) and len(filled[at]) > 2:
            break
    return None


def _below_titles(filled: Rows, sizes: Sequence[int], first: int, hints: Hints) -> int:
    """A title such as "Study, Pilot" can pass for the header. The row of words that stands on
    the numbers takes its place if it is fuller than all above it, or as full and names ids.
    """
    for at in range(first + 1, min(first + _MAX_TITLES, len(filled) - 1)):
        if _is_data(filled[at]) or not any(map(is_number, filled[at + 1])):
            continue
        if not set(filled[at]).isdisjoint(filled[at + 1]):  # values repeat, and names do not
            continue
        ours, theirs = _known_names(filled[at], hints), _known_names(filled[first], hints)
        renamed = ours[0] and sum(ours) >= sum(theirs) and filled[at] != filled[first]
        fuller = sizes[at] > max(sizes[first:at]) and sizes[at] >= max(sizes[at:]) and not theirs[1]
        if fuller or (renamed and sizes[at] >= max(sizes[first], sizes[at + 1])):
            return at
    return first


def _is_data(cells: Sequence[str]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) > 2 and numbers == [str(position) for position in range(len(numbers))]:
        return False  # pandas' stand-in for names
    return bool(numbers) or any(map(is_image_name, cells))
