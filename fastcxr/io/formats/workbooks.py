"""Excel and OpenDocument workbooks."""

import io
import zipfile
import zlib

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import Message, option
from fastcxr.data.findings import name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.grids import SAMPLE_ROWS, Grid, Hints, find_start, skipped_note
from fastcxr.io.formats.sources import ZIP
from fastcxr.io.sheets.id_columns import ID_KEYS

_FILLED_CELL = r"""[<:]c [^>]*\br=["'][A-Z]{1,3}[0-9]{1,9}["'][^>/]*>\s*<(?:\w+:)?[vif]"""
# A sheet is read as the whole rectangle up to its last cells, however few of them are filled.
_SMALL_SHEET, _MOST_BLANKS = 2_000_000, 20
_ERROR = b' t="e"'


def read_workbook(name: str, data: bytes, sheet: str | None, hints: Hints) -> Grid:
    import fastexcel

    try:
        book = fastexcel.read_excel(_checked(name, data) if data.startswith(ZIP) else data)
        titles = book.sheet_names
        chosen = [title for title in titles if sheet is None or name_key(title) == name_key(sheet)]
        grids = {}
        for title in [sheet] if sheet is not None and sheet in titles else chosen:
            texts, numbers = (
                book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
                for dtype in ("string", "float")
            )
            limits.check_shape(name, *texts.shape)
            if grid := _grid(name, _with_all_digits(texts, numbers), hints):
                grids[title] = grid
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        cause = str(error).partition("\n")[0]
        problem = f"{name} cannot be read as a workbook ({cause}). Save it again."
        raise InputError(problem, kind="damaged_file") from None
    if not chosen:
        raise _choose_sheet(f"{name} has no sheet {sheet!r}.", titles)
    if not grids:
        raise limits.empty(name)
    known = {*ID_KEYS, *hints.expected}
    tables = [t for t, grid in grids.items() if known & set(map(name_key, grid.names or ()))]
    tables = tables or [t for t, grid in grids.items() if grid.cells.width > 1] or list(grids)
    if len(tables) > 1:
        raise _choose_sheet(f"{name} has tables on the sheets {listing(tables)}.", tables)
    grid = grids[tables[0]]
    if len(grids) > 1:
        note = Message(f"{name}: read the sheet {tables[0]!r} ({option('sheet')}).", "sheet")
        return grid._replace(notes=[note, *grid.notes])
    return grid


def _choose_sheet(problem: str, titles: list[str]) -> InputError:
    choices = " or ".join(option("sheet", title) for title in titles[:10])
    return InputError(f"{problem} Choose with {choices}.", kind="sheet")


def _check_extent(name: str, xml: bytes) -> None:
    """Cells that are only formatted hold no data, and do not count."""
    filled = pl.Series([xml.decode(errors="replace")]).str.extract_all(_FILLED_CELL).explode()
    cells = filled.drop_nulls().str.extract_groups(r"""\br=.([A-Z]+)([0-9]+)""").struct.unnest()
    if cells.is_empty():
        return
    letters, rows = cells.to_series(0), cells.to_series(1).cast(pl.Int64)
    places = {
        letter_code: sum((ord(c) - 64) * 26**at for at, c in enumerate(letter_code[::-1]))
        for letter_code in letters.unique()
    }
    columns = letters.replace_strict(places)
    area = int(rows.to_numpy().max()) * max(places.values())
    if area > max(_SMALL_SHEET, _MOST_BLANKS * len(cells)):
        far = int(np.argmax(np.maximum(rows / rows.median(), columns / columns.median())))
        raise InputError(
            f"{name} has a stray value in the cell {letters[far]}{rows[far]}, which makes "
            f"{area:,} cells on one sheet, nearly all blank. Clear that cell.",
            kind="stray_cell",
        )
    limits.check_limit(name, area, limits.MAX_SHEET_CELLS, "cells on one sheet")


def _checked(name: str, data: bytes) -> bytes:
    """The workbook within the limits, and with #DIV/0! and its kin as text and not as blanks."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    sheets = [part for part in parts if part.startswith("xl/worksheets/")]
    for part in sheets:
        _check_extent(name, parts[part])
    if not any(_ERROR in parts[part] for part in sheets):
        return data
    mended = io.BytesIO()
    with zipfile.ZipFile(mended, "w") as archive:
        for part, xml in parts.items():
            archive.writestr(part, xml.replace(_ERROR, b' t="str"') if part in sheets else xml)
    return mended.getvalue()


def _with_all_digits(texts: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """fastexcel rounds numbers when it gives them as text, which would make ties of scores."""
    columns = []
    for text, number in zip(texts.iter_columns(), numbers.iter_columns(), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(rounded, text))
    return pl.DataFrame(columns)


def _grid(name: str, cells: pl.DataFrame, hints: Hints) -> Grid | None:
    if cells.is_empty():
        return None
    filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != ""))
    lines = np.flatnonzero(filled.to_series()) + 1
    head = cells[lines[: SAMPLE_ROWS + (hints.line or 0)] - 1].fill_null("").rows()
    if not head:
        return None
    header, first = find_start(name, head, lines[: len(head)].tolist(), hints)
    top = first if header is None else header
    names = None if header is None else head[header]
    notes = skipped_note(name, top, lines[top])
    start = lines[first - 1] if first else 0
    return Grid(names, cells[int(start) :], np.arange(start, cells.height) + 1, "row", notes)
