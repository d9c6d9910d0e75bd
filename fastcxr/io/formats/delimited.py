"""CSV and its kin. Regular files go through Polars, and all others through Python's csv.

Polars is many times faster, but refuses an inch mark in a cell or a space before a quote.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import Message, option
from fastcxr.data.findings import name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.grids import (
    IMAGE_SUFFIX,
    SAMPLE_ROWS,
    Grid,
    Hints,
    find_start,
    is_image_name,
    is_number,
    skipped_note,
)
from fastcxr.io.formats.regular_csv import Body, count_bytes, regular_cells
from fastcxr.io.sheets.cells import RULED_LINE

# A tie goes to the earlier one: commas also turn up inside numbers and sentences.
_DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(rb'"?sep=([^\n"])"?[,;\t]*(?=\n)', re.IGNORECASE)
_SAMPLE_BYTES = 2**22
_MAX_FIELD = 2**24

Record = tuple[int, int, list[str]]  # its first line, its last line and its fields


def read_delimited(name: str, data: bytes, delimiter: str | None, hints: Hints) -> Grid:
    if hint := _EXCEL_HINT.match(data):
        delimiter, data = delimiter or hint[1].decode(errors="replace"), data[hint.end() :]
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD))
    delimiter = delimiter or _guess_delimiter(data)
    counts = count_bytes(data, delimiter)
    limits.check_limit(name, counts.line_ends, limits.MAX_ROWS, "rows")
    wanted = SAMPLE_ROWS + (hints.line or 0)
    head = list(itertools.islice(_records(name, data, delimiter), min(wanted, limits.MAX_ROWS)))
    if not head:
        raise limits.empty(name)
    limits.check_shape(name, counts.line_ends, max(len(fields) for _, _, fields in head))
    starts, ends, rows = zip(*head, strict=True)
    header, first = find_start(name, rows, starts, hints)
    top = first if header is None else header
    notes = skipped_note(name, top, starts[top])
    widths = Counter(map(len, rows[first:] or rows[top:]))
    width = widths.most_common(1)[0][0]
    names = None if header is None else list(rows[header])
    if names is not None:
        names[0] = names[0].removeprefix("# ")
        quoted = data.startswith(b'"', _offset(data, starts[top] - 1))
        if quoted and list(widths) == [len(names) + 1] and all(row[-1] for row in rows[first:]):
            names.insert(0, "")  # R's write.table leaves its row names without a heading
    skip = ends[first - 1] if first else 0
    needed = width if names is None else max(at for at, text in enumerate(names, 1) if text.strip())
    may_have_units = first == len(rows) or not rows[first][0].strip()
    scores = _score_positions(names[:width], hints) if names and not may_have_units else []
    below = Body.of(data, _offset(data, skip), skip, delimiter, counts)
    # Below quoted reports, a blank line may be an empty one, which Polars would not keep.
    ends_in_blanks = hints.keep_blank_rows and data.endswith(b"\n\n") and below.is_quoted
    may_be_regular = width >= needed and not ends_in_blanks
    regular = regular_cells(below, width, scores) if may_be_regular else None
    if regular is not None and not _spills(regular[0], len(names or ()) or width):
        (cells, lines), is_stripped = regular, below.is_stripped
    else:
        body, is_stripped = data[below.start :], False
        most = len(names or ()) or max(
            len(fields) for _, _, fields in _records(name, body, delimiter)
        )
        limits.check_shape(name, below.counts.line_ends, most)
        records = _records(name, body, delimiter, skip, hints.keep_blank_rows)
        cells, lines = _irregular_cells(name, records, (needed, most), body.endswith(b"\n"), notes)
    if delimiter == " ":
        _check_file_names(name, cells, lines)
    if names is not None:
        names = (names + [""] * cells.width)[: cells.width]
    return Grid(names, cells, lines, "line", notes, is_stripped)


def _check_file_names(name: str, cells: pl.DataFrame, lines: np.ndarray) -> None:
    """Between spaces, a value with a space in it pushes the image's name into a later column."""
    named = cells.select(pl.all().str.contains(IMAGE_SUFFIX).fill_null(False)).to_numpy()
    rows = np.flatnonzero(named.any(axis=1))
    if len(rows) and (moved := (column := named[rows].argmax(axis=1)) != column[0]).any():
        raise InputError(
            f"{name}, line {lines[rows[moved][0]]:,} has its image in another column than line "
            f"{lines[rows[0]]:,}. Put quotes around any value that holds a space.",
            kind="shifted_cells",
        )


def _offset(data: bytes, lines: int) -> int:
    at = 0
    for _ in range(lines):
        at = data.find(b"\n", at) + 1 or len(data)
    return at


def _reader(data: bytes, delimiter: str, *, strict: bool = False) -> Any:
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline="")
    return csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _records(
    name: str, data: bytes, delimiter: str, skipped: int = 0, blanks: bool = False
) -> Iterator[Record]:
    reader, end = _reader(data, delimiter, strict=True), skipped
    try:
        for fields in reader:
            start, end = end + 1, skipped + reader.line_num
            if blanks or "".join(fields).strip():
                yield start, end, fields
    except csv.Error:
        raise InputError(
            f"{name}, line {end + 1:,} opens a quote that is not closed at the end of its cell. "
            "Close it, and double any quote inside the text.",
            kind="open_quote",
        ) from None


def _guess_delimiter(data: bytes) -> str:
    sample = data[: min(_offset(data, SAMPLE_ROWS), _SAMPLE_BYTES)]

    def fit(delimiter: str) -> tuple[int, int, int]:
        """Best is the most rows split, then the fewest unsplit, then the most of one width."""
        rows = [row for row in _reader(sample, delimiter) if row and not row[0].startswith("#")]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        below_titles = rows[len(rows) - widths.total() :]
        short_table = len(below_titles) > 1 and all(len(row) > 1 for row in below_titles)
        if 2 * widths.total() < len(rows) and not short_table:
            return 0, 0, 0
        return widths.total(), widths.total() - len(rows), max(widths.values(), default=0)

    fits = {delimiter: fit(delimiter) for delimiter in _DELIMITERS if delimiter.encode() in sample}
    if any(n_split for n_split, _, _ in fits.values()):
        return max(fits, key=fits.__getitem__)
    line = sample.strip().rpartition(b"\n")[2].decode(errors="replace")
    last = re.sub(r'"[^"]*"', "0", line).split()  # R's write.table quotes its texts
    numbers = len(last) > 1 and all(map(is_number, last[1:]))
    return " " if numbers or any(map(is_image_name, last[:-1])) else ","


def _score_positions(names: list[str], hints: Hints) -> list[int]:
    """The columns that may be read as numbers. The first stays text, as it heads the rows."""
    keys = Counter(map(name_key, names))
    return [
        at
        for at, name in enumerate(names)
        if at and keys[name_key(name)] == 1 and not is_number(name) and hints.may_be_scores(name)
    ]


def _spills(cells: pl.DataFrame, width: int) -> bool:
    return any((cells[name].str.strip_chars() != "").any() for name in cells.columns[width:])


def _irregular_cells(
    name: str, records: Iterator[Record], widths: tuple[int, int], ended: bool, notes: list[str]
) -> tuple[pl.DataFrame, np.ndarray]:
    needed, most = widths
    schema = {str(position): pl.String for position in range(most)}
    blocks, lines, short = [pl.DataFrame(schema=schema)], [], []
    lacking_one = []
    while block := list(itertools.islice(records, 20_000)):
        for line, _, fields in block:
            if "".join(fields[most:]).strip():
                raise InputError(
                    f"{name}, line {line:,} has {len(fields):,} fields where the header has "
                    f"{most:,}. Put quotes around any value that holds the delimiter, or check "
                    f"{option('delimiter')} and {option('header_row')}.",
                    kind="long_row",
                )
            if len(fields) < needed and not _is_blank_or_ruled(fields):
                short.append(line)
                lacking_one += [line] * (len(fields) == needed - 1)
            fields[most:] = []
            fields.extend([""] * (most - len(fields)))
            lines.append(line)
        columns = zip(*(fields for _, _, fields in block), strict=True)
        blocks.append(pl.DataFrame(dict(zip(schema, columns, strict=True)), schema=schema))
    if len(lines) > 1 and short == lines[-1:] and not ended:
        raise InputError(
            f"{name} ends in the middle of line {short[0]:,}. Copy or export the whole file again.",
            kind="damaged_file",
        )
    cells = pl.concat(blocks, rechunk=True)
    if lacking_one and _is_full_of_numbers(cells[:, :needed], len(short)):
        raise InputError(
            f"{name}, line {lacking_one[0]:,} has one cell too few, so its numbers may stand in "
            "the wrong columns. Add the cell, with NA if it has no value.",
            kind="shifted_cells",
        )
    if short:
        text = f"{name}: {len(short):,} of the rows end early, the first on line {short[0]:,}"
        notes.append(Message(f"{text}; their last cells were read as blank.", "short_rows"))
    return cells, np.array(lines, np.int64)


def _is_blank_or_ruled(fields: list[str]) -> bool:
    text = "".join(fields).strip()
    return not text or re.match(RULED_LINE, text) is not None


def _is_full_of_numbers(cells: pl.DataFrame, n_short: int) -> bool:
    """Whether it ends in two columns of numbers, and has no blanks but the ends of a few rows.

    Programs that leave out a row's last blanks write the blanks inside a row.
    """
    whole = cells.filter(cells[:, -1] != "")
    if cells.width < 3 or len(whole) < len(cells) - n_short or len(whole) <= n_short:
        return False
    has_blanks = any((column == "").any() for column in whole)
    return not has_blanks and all(map(is_number, whole.row(0)[-2:]))
