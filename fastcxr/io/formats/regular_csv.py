"""The cells of a CSV in which all rows have the same number of fields, read by Polars.

Polars reads some malformed files without complaint, so the delimiters and quotes are checked here.
"""

import operator
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.types import Array, Ints

_BLOCK = 2**18  # bytes that are compared at once, which stay in the cache
_QUOTE, _LINE_END = b'"\n'
_SCORE_SAMPLE = 1000  # rows
_FEWEST_SCORES = 200  # distinct values in the sample: too many to name subgroups
_FRACTION = r"^-?0\.\d*[1-9]"  # in which the point cannot stand for thousands


class ByteCounts(NamedTuple):
    line_ends: int
    delimiters: int
    signs: int  # other bytes that may be a quote or white space


def count_bytes(data: bytes, delimiter: str) -> ByteCounts:
    """In one pass, and several times faster than one `data.count`."""
    mark, n_ends, n_marks, n_low = delimiter.encode()[0], 0, 0, 0
    for block in _blocks(data, 0):
        n_ends += int(np.count_nonzero(block == _LINE_END))
        n_marks += int(np.count_nonzero(block == mark))
        # White space lies below the quote. As signed bytes, so does all that is not ASCII.
        n_low += int(np.count_nonzero(block.view(np.int8) <= _QUOTE))
    return ByteCounts(n_ends, n_marks, n_low - n_ends - (n_marks if mark <= _QUOTE else 0))


class Body(NamedTuple):
    """The rows of a file, which start below its titles and its header."""

    data: bytes  # the whole file
    start: int  # in bytes
    skip: int  # in lines
    delimiter: str
    counts: ByteCounts  # from `start` on

    @classmethod
    def of(cls, data: bytes, start: int, skip: int, delimiter: str, whole: ByteCounts) -> "Body":
        """`whole` has the counts of the whole file."""
        above = count_bytes(data[:start], delimiter)
        return cls(data, start, skip, delimiter, ByteCounts(*map(operator.sub, whole, above)))

    @property
    def is_stripped(self) -> bool:
        """Whether no cell can be an empty text or have white space at an end."""
        return not self.counts.signs or not (self.is_quoted or _has_sign_at_an_edge(self))

    @property
    def is_quoted(self) -> bool:
        return self.counts.signs > 0 and self.data.find(b'"', self.start) >= 0


def _has_sign_at_an_edge(body: Body) -> bool:
    """Whether a cell may start or end with white space. Most spaces stand between words."""
    values, mark = np.frombuffer(body.data, np.int8)[body.start :], ord(body.delimiter)
    for at in range(0, len(values), _BLOCK):
        block = values[at : at + _BLOCK + 1]  # blocks overlap, so that no pair is missed
        edges = (block == _LINE_END) | (block == mark)
        signs = (block <= _QUOTE) & ~edges
        if ((signs[1:] & edges[:-1]) | (signs[:-1] & edges[1:])).any():
            return True
    return any(end <= _QUOTE and end not in (_LINE_END, mark) for end in values[[0, -1]])


def _blocks(data: bytes, start: int) -> list[Array]:
    values = np.frombuffer(data, np.uint8)
    return [values[at : at + _BLOCK] for at in range(start, len(data), _BLOCK)]


def regular_cells(
    body: Body, width: int, may_be_scores: Collection[int] = ()
) -> tuple[pl.DataFrame, Ints] | None:
    """The cells and the line on which each row starts, if every row has `width` fields.

    Cells are text. A long column of scores at one of the positions `may_be_scores` is read as
    numbers, which take a fraction of the memory.
    """
    if body.data.endswith(b"\n\n"):
        data = body.data.rstrip(b"\n")
        body = Body.of(
            data, body.start, body.skip, body.delimiter, count_bytes(data, body.delimiter)
        )
    data, _, skip, delimiter, (n_ends, n_marks, _) = body
    mark, is_quoted = delimiter.encode(), body.is_quoted
    if len(mark) != 1 or mark == b" " or (is_quoted and not _quotes_enclose_cells(body)):
        return None
    n_lines = n_ends + (not data.endswith(b"\n"))
    if not is_quoted and n_marks != n_lines * (width - 1):
        return None
    cells = _with_scores_as_numbers(body, width, may_be_scores if n_lines >= _SCORE_SAMPLE else ())
    if cells is None and (cells := _parsed(body, width)) is None:
        return None
    heights = np.ones(cells.height, np.int32)  # in lines
    for column in cells.select(pl.col(pl.String)) if is_quoted else ():
        n_marks -= int(column.str.count_matches(delimiter, literal=True).sum())
        if n_lines > cells.height:
            heights += column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
    if heights.sum() != n_lines or n_marks != cells.height * (width - 1):
        return None
    return cells, skip + 1 + np.cumsum(heights, dtype=np.int32) - heights


def _quotes_enclose_cells(body: Body) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled inside one."""
    values, seen = np.frombuffer(body.data, np.uint8), 0
    may_adjoin = np.isin(np.arange(256), [_QUOTE, _LINE_END, ord(body.delimiter)])
    for number, block in enumerate(_blocks(body.data, body.start)):
        quotes = np.flatnonzero(block == _QUOTE) + (body.start + number * _BLOCK)
        opening, closing = quotes[seen % 2 :: 2], quotes[1 - seen % 2 :: 2]
        # At either end of the file, a quote is its own neighbour.
        if not may_adjoin[values.take(np.append(opening - 1, closing + 1), mode="clip")].all():
            return False
        seen += len(quotes)
    return seen % 2 == 0


def _with_scores_as_numbers(
    body: Body, width: int, candidates: Collection[int]
) -> pl.DataFrame | None:
    """None unless all of the scores are finite numbers or blank, so that no error quotes one."""
    sample = _parsed(body, width, n_rows=_SCORE_SAMPLE) if candidates else None
    if sample is None or sample.height < _SCORE_SAMPLE:
        return None
    scores = [at for at in candidates if _holds_scores(sample.to_series(at))]
    cells = _parsed(body, width, scores) if scores else None
    if cells is None or not all(cells.select(pl.col(pl.Float64).is_finite().all()).row(0)):
        return None
    return cells


def _holds_scores(texts: pl.Series) -> bool:
    numbers = texts.cast(pl.Float64, strict=False)
    return (
        numbers.null_count() == texts.null_count()
        and numbers.n_unique() >= _FEWEST_SCORES
        and texts.str.contains(_FRACTION).any()
    )


def _parsed(
    body: Body, width: int, numbers: Collection[int] = (), n_rows: int | None = None
) -> pl.DataFrame | None:
    try:
        return pl.read_csv(
            body.data,
            has_header=False,
            skip_lines=body.skip,
            separator=body.delimiter,
            quote_char='"' if body.is_quoted else None,  # looking for them slows the parser
            schema={str(at): pl.Float64 if at in numbers else pl.String for at in range(width)},
            n_rows=n_rows,
        )
    except pl.exceptions.PolarsError:
        return None
