"""Excel and OpenDocument workbooks."""

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr.io import limits
from fastcxr.io.columns import ID_KEYS, name_key
from fastcxr.io.grids import Grid, skipped_note
from fastcxr.io.header import SAMPLE_ROWS, Hints, find_layout


def read_workbook(name: str, data: bytes, sheet: str | None, hints: Hints) -> Grid:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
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
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as a workbook ({cause}). Save it again.") from None
    if not chosen:
        raise InputError(f"{name} has no sheet {sheet!r}. Pass --sheet with: {listing(titles)}.")
    if not grids:
        raise InputError(f"{name} is empty. Export it again.")
    known = {*ID_KEYS, *hints.expected}
    tables = [t for t, grid in grids.items() if known & set(map(name_key, grid.names or ()))]
    tables = tables or [t for t, grid in grids.items() if grid.cells.width > 1] or list(grids)
    if len(tables) > 1:
        raise InputError(f"{name} has tables on the sheets {listing(tables)}. Choose with --sheet.")
    grid = grids[tables[0]]
    if len(grids) > 1:
        return grid._replace(
            notes=[f"{name}: read the sheet {tables[0]!r} (--sheet).", *grid.notes]
        )
    return grid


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
    cells, lines = cells.filter(filled.to_series()), np.flatnonzero(filled.to_series()) + 1
    head = cells.head(SAMPLE_ROWS + (hints.line or 0)).fill_null("").rows()
    if not head:
        return None
    header, first = find_layout(name, head, lines[: len(head)].tolist(), hints)
    top = first if header is None else header
    names = None if header is None else head[header]
    return Grid(names, cells[first:], lines[first:], "row", skipped_note(name, top, lines[top]))
