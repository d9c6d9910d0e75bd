"""Finding the row of column names below any titles and comments."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from fastcxr._runtime.errors import InputError
from fastcxr.io.columns import ID_KEYS, name_key

SAMPLE_ROWS = 100

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_FILE_NAME = re.compile(r".+\.(png|jpe?g|dcm)|.*patient\d+[/\\_]study\d+.*", re.IGNORECASE)


class Hints(NamedTuple):
    """What the user and the caller know about a header."""

    line: int | None = None  # counted from 1; 0 for no header
    expected: Collection[str] = frozenset()  # keys of names that mark a header, beside ids
    optional: bool = False  # whether a row of words with no expected name is data


class Layout(NamedTuple):
    header: int | None  # positions among the rows
    first: int


def is_number(cell: str) -> bool:
    return len(cell) < 64 and _NUMBER.fullmatch(cell) is not None


def is_image_name(cell: str) -> bool:
    return _FILE_NAME.fullmatch(cell[:512]) is not None


def find_layout(
    name: str, rows: Sequence[Sequence[str]], lines: Sequence[int], hints: Hints
) -> Layout:
    """Where the header and the data start among the first rows of a table, none of them blank."""
    if hints.line == 0:
        return Layout(None, 0)
    if hints.line is not None:
        if hints.line not in lines:
            raise InputError(f"{name} has no names on line {hints.line}. Check --header-row.")
        return Layout(lines.index(hints.line), lines.index(hints.line) + 1)
    filled = [[cell for cell in map(str.strip, row) if cell] for row in rows]
    comments = 0
    while comments < len(rows) - 1 and filled[comments][0].startswith("#"):
        comments += 1
    # The upper median, so that neither sparse rows nor one overlong row set the width.
    sizes = sorted(map(len, filled[comments:]))
    usual = sizes[len(sizes) // 2]
    wide = [at for at, cells in enumerate(filled) if len(cells) >= max(min(usual, 2), usual - 1)]
    for at in wide:
        keys = {name_key(cell) for cell in filled[at] if len(cell) < 64}
        if not (keys.isdisjoint(ID_KEYS) and keys.isdisjoint(hints.expected)):
            return Layout(at, at + 1)
        if at >= comments and _is_data(filled[at]) and len(filled[at]) > 2:
            break
    at = next(at for at in wide if at >= comments)
    if not hints.optional and not _is_data(filled[at]):
        return Layout(at, at + 1)
    if not hints.optional and comments and len(filled[comments - 1]) == usual > 1:
        return Layout(comments - 1, comments)  # as numpy.savetxt writes a header
    return Layout(None, comments)


def _is_data(cells: Sequence[str]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) > 2 and numbers == [str(position) for position in range(len(numbers))]:
        return False  # pandas' stand-in for names
    return bool(numbers) or any(map(is_image_name, cells))
