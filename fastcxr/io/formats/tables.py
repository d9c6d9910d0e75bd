"""The one way from a file of any format to an `InputSheet`."""

import io
import re
from dataclasses import replace
from itertools import takewhile

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.types import Ints
from fastcxr.data.findings import name_key
from fastcxr.io.formats import json_files, limits
from fastcxr.io.formats.delimited import read_delimited
from fastcxr.io.formats.grids import Grid, Hints, is_image_name, is_number
from fastcxr.io.formats.numpy_files import NPY, read_arrays
from fastcxr.io.formats.signatures import foreign
from fastcxr.io.formats.sources import ZIP, SourceFile, to_utf8
from fastcxr.io.sheets.cells import (
    FENCE,
    RULED_LINE,
    all_stripped,
    on_all_cores,
    with_labels_coded,
    without_missing,
)
from fastcxr.io.sheets.id_columns import ID_KEYS
from fastcxr.io.sheets.overrides import Overrides
from fastcxr.io.sheets.sheet import InputSheet

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_JSON = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(rb'{|\[\s*[\[\]{"]')
_UNIT = re.compile(r"[^\w?]{1,3}|[(\[].{1,20}[)\]]|years?|yrs|days|mm|cm|px|pixels?|kg|0/1")
_MARKUP = re.compile(rb"\s*<(?:(\?xml)|!doctype html|html|table)\b", re.IGNORECASE)
_CENTRES = {"total", "totals", "grandtotal", "sum", "mean", "average", "avg", "median"}
# These may be ids, such as Max, so they count as summaries only beside one of the above.
_SPREADS = {
    *("std", "sd", "stdev", "stddev", "standarddeviation", "sem", "se", "var", "variance"),
    *("min", "max", "minimum", "maximum", "count", "n", "iqr"),
}
_QUARTILES = ("25%", "50%", "75%")  # of pandas' describe


def read_table(source: SourceFile, reader: Overrides, hints: Hints) -> InputSheet:
    name, suffix, data = source
    if data.startswith(b"PAR1"):
        grid = _read_parquet(name, data)
    elif data.startswith(_OLD_EXCEL) and suffix == ".doc":  # which starts as an old workbook does
        raise foreign(name, "a Word document", "Copy its table into a spreadsheet.")
    elif data.startswith(_OLD_EXCEL) or (suffix == ".xlsx" and data.startswith(b"PK")):
        from fastcxr.io.formats.workbooks import read_workbook

        grid = read_workbook(name, data, reader.option("sheet", name), hints)
    elif data.startswith(NPY) or (suffix == ".npz" and data.startswith(b"PK")):
        grid = read_arrays(name, data)
    elif holds_json(source):
        grid = _read_json(name, to_utf8(source, reader))
    else:
        text = to_utf8(source, reader)
        if markup := _MARKUP.match(text):
            raise foreign(name, "an XML file" if markup[1] else "an HTML page")
        grid = read_delimited(name, text, reader.option("delimiter", name), hints)
    return as_sheet(name, grid, reader, hints)


def is_binary(source: SourceFile) -> bool:
    return source.data.startswith((b"PAR1", *ZIP, _OLD_EXCEL, NPY))


def holds_json(source: SourceFile) -> bool:
    if is_binary(source):
        return False
    # Whatever the encoding, the first sign that is not a space tells.
    start = source.data[:1024].translate(None, b"\0\xef\xbb\xbf\xfe\xff").lstrip()
    return bool(_JSON_START.match(start) or (start[:1] == b"[" and source.suffix in _JSON))


def _read_parquet(name: str, data: bytes) -> Grid:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        limits.check_shape(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        cells = scan.cast({pl.Categorical: pl.String, pl.Enum: pl.String}).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        problem = f"{name} is a damaged Parquet file ({error}). Write it again."
        raise InputError(problem, kind="damaged_file") from None
    numbered = pl.DataFrame({str(at): column for at, column in enumerate(cells)})
    return Grid(cells.columns, numbered, np.arange(1, cells.height + 1), "row")


def _read_json(name: str, text: bytes) -> Grid:
    documents, lines = json_files.parse_documents(name, text)
    columns = json_files.as_columns(name, documents)
    try:
        cells = pl.DataFrame(
            [pl.Series(str(at), values, pl.String) for at, values in enumerate(columns.values())]
        )
    except (UnicodeError, TypeError):
        problem = f"{name} has a \\u escape that is no character. Remove it."
        raise InputError(problem, kind="bad_json") from None
    if len(documents) > 1:
        return Grid(list(columns), cells, np.array(lines))
    return Grid(list(columns), cells, np.arange(1, cells.height + 1), "record")


def _column_name(title: str) -> str:
    """With single spaces. Polars reads * and ^x$ as patterns, unless a space follows them."""
    name = " ".join(title.split())
    return f"{name} " if re.fullmatch(r"\*|\^.*\$", name) else name


def as_sheet(name: str, grid: Grid, reader: Overrides, hints: Hints) -> InputSheet:
    """Strip the cells, name the columns, and drop the rows and columns that hold no data."""
    for note in grid.notes:
        reader.note(note)
    columns: dict[str, pl.Series] = {}
    unnamed, repeated = [], []
    names = grid.names or [""] * grid.cells.width
    cells = grid.cells if grid.is_stripped else all_stripped(grid.cells)
    for position, (given, series) in enumerate(zip(names, cells, strict=True), 1):
        title = _column_name(given)
        if not title or title.startswith(("Unnamed: ", "__index_level_")):
            if series.null_count() == len(series):
                continue
            unnamed.append(title := f"column {position}")
        if (first := columns.setdefault(title, series)) is not series and not first.equals(series):
            repeated.append(title)
    frame = pl.DataFrame(columns)
    sheet = InputSheet(name, frame, grid.lines, grid.unit, tuple(unnamed), reader, tuple(repeated))
    if len(sheet):
        sheet = _data_rows(sheet, hints.keep_blank_rows)
    if not len(sheet) and not sheet.has_header:
        raise limits.empty(name)
    frame = without_missing(
        with_labels_coded(sheet.frame) if hints.may_hold_labels else sheet.frame
    )
    has_scores = grid.unit == "line" and pl.Float64 in frame.dtypes
    return replace(sheet, frame=frame, all_rows=None, has_parsed_scores=has_scores)


def _starts_with_units(sheet: InputSheet) -> bool:
    """Whether the first row has no id, and only signs such as % or (years) above numbers."""
    if len(sheet) < 2 or sheet.frame.dtypes != [pl.String] * sheet.frame.width:
        return False
    units, below = sheet.frame.head(2).rows()
    pairs = [(unit, cell) for unit, cell in zip(units, below, strict=True) if unit]
    return bool(
        pairs
        and units[0] is None
        and sheet.frame.to_series().null_count() == 1
        and all(_UNIT.fullmatch(unit) and is_number(cell or "") for unit, cell in pairs)
    )


def _data_rows(sheet: InputSheet, keep_blank: bool) -> InputSheet:
    frame, first = sheet.frame, sheet.frame.to_series()
    drop = np.zeros(len(sheet), bool)
    if first.has_nulls():
        drop |= frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        drop &= not keep_blank
        if _starts_with_units(sheet):
            sheet.note(f"skipped the units on {sheet.unit} {sheet.lines[0]:,}.", "skipped")
            drop[0] = True
    if not keep_blank and len(junk := _junk_rows(frame, np.flatnonzero(~drop))):
        places = listing(f"{line:,}" for line in sheet.lines[junk])
        sheet.note(f"skipped text that is no row of data, on {sheet.unit} {places}.", "skipped")
        drop[junk] = True
    named = [column for column in sheet.columns if column not in sheet.unnamed][:3]
    if len(named) > 1 and all(frame[column].dtype == pl.String for column in named):
        again = np.ones(len(sheet), bool)
        for column in named:
            if again.any():
                again &= frame[column].eq_missing(column).to_numpy()
        if again.any():  # files that were joined end to end
            sheet.note(
                f"skipped a repeated header on {sheet.unit} {sheet.lines[again][0]:,}.", "skipped"
            )
            drop |= again
    ids = [column for column in sheet.columns[1:] if name_key(column) in ID_KEYS][:1]
    for column in (first.name, *ids) if frame.width > 1 else ():
        for row in _summary_rows(frame[column], np.flatnonzero(~drop)):
            title, place = frame[column][row], f"{sheet.unit} {sheet.lines[row]:,}"
            sheet.note(f"skipped the row {title!r} on {place}.", "skipped")
            drop[row] = True
    return sheet.take(~drop) if drop.any() else sheet


def _junk_rows(frame: pl.DataFrame, kept: Ints) -> Ints:
    """Markdown's fences, ruled lines, comments, and remarks under the table."""
    first = frame.to_series()
    if first.dtype != pl.String:
        return kept[:0]
    if frame.width == 1:
        return first.str.contains(FENCE).arg_true().to_numpy().astype(np.int64)
    junk = _ruled_or_comment_rows(frame)
    kept = kept[~np.isin(kept, junk)] if junk else kept
    lone = list(
        takewhile(
            lambda row: frame.row(row).count(None) == frame.width - 1 and first[row],
            map(int, kept[::-1]),
        )
    )
    if lone and len(kept) - len(lone) > 1:
        above = first.gather(kept[: -len(lone)]).drop_nulls()
        junk += takewhile(lambda row: _is_remark(first[row], above), lone)
    return np.array(sorted(junk), np.int64)


def _ruled_or_comment_rows(frame: pl.DataFrame) -> list[int]:
    first, second = frame.to_series(0), frame.to_series(1)
    if any(column.dtype.is_numeric() and not column.has_nulls() for column in frame):
        return []  # every row has a number
    marked = on_all_cores(pl.first().str.contains(RULED_LINE), first)
    if second.has_nulls():
        marked |= first.str.starts_with("# ")
    if first.has_nulls() and second.dtype == pl.String:  # a Markdown table starts with |
        marked |= first.is_null() & second.str.contains(RULED_LINE)
    return [
        row
        for row in marked.arg_true()
        if all(cell is None or re.match(RULED_LINE, str(cell)) for cell in frame.row(row)[1:])
    ]


def _is_remark(text: str, above: pl.Series) -> bool:
    """Whether a last row's only cell is words, and so no id like those above it."""
    if is_image_name(text):
        return False
    if " " in text:
        return not above.str.contains(" ").any()
    return not re.search(r"\d", text) and above.str.contains(r"\d").all()


def _summary_rows(titles: pl.Series, kept: Ints) -> list[int]:
    """The last rows, if they are headed by words such as mean and std, each once."""
    keys: dict[int, str] = {}
    for row in map(int, kept[:0:-1] if titles.dtype == pl.String else ()):
        title = titles[row] or ""
        is_summary = name_key(title) in _CENTRES | _SPREADS or title in _QUARTILES
        if not is_summary or (titles == title).sum() > 1:
            break
        keys[row] = name_key(title)
    return [] if _CENTRES.isdisjoint(keys.values()) else sorted(keys)
