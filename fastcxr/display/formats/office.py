"""Workbooks and Word documents. Every name is written as text, never as a formula or a link."""

import importlib
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

from fastcxr._runtime.errors import InputError
from fastcxr.display.cells import Block, Cell, Display, typeset
from fastcxr.display.formats.escape import visible
from fastcxr.display.formats.fitting import INDENT_WIDTH, NAME_WIDTH, column_width, fitted

LIBRARIES = {".xlsx": "xlsxwriter", ".docx": "docx"}

# What Excel can hold.
MAX_SHEET_ROWS = 1_048_575  # under the heads
_MAX_SHEET_COLUMNS = 16_384
_MAX_CELL_LENGTH = 32_767

_UPRIGHT_WIDTH, _SIDEWAYS_WIDTH = 92, 128  # the widths of digits across a page
_WORD_POINTS, _LIMITS_POINTS = 9, 8
_LIMITS_SIZE = _LIMITS_POINTS / _WORD_POINTS
_DIGIT_POINTS = 5.0


def library_for(suffix: str) -> Any:
    try:
        return importlib.import_module(LIBRARIES[suffix])
    except ImportError:
        raise ImportError(
            f"{suffix} files need an extra. Install it with: pip install 'fastcxr[office]'"
        ) from None


def check_sheet_size(n_rows: int, n_columns: int) -> None:
    if n_rows > MAX_SHEET_ROWS or n_columns > _MAX_SHEET_COLUMNS:
        raise InputError(
            f"{n_rows:,} rows of {n_columns:,} columns do not fit a sheet, which holds "
            f"{MAX_SHEET_ROWS:,} rows and {_MAX_SHEET_COLUMNS:,} columns. Write a .csv file."
        )


def to_xlsx(columns: Mapping[str, Sequence[Any]], display: Display | None = None) -> bytes:
    """A sheet of the tables as they are displayed, and one of the unrounded rows."""
    check_sheet_size(max(map(len, columns.values())), len(columns))
    stream = io.BytesIO()
    with library_for(".xlsx").Workbook(stream, {"in_memory": True}) as book:
        if display is not None:
            _display_sheet(book, display)
        sheet, bold = book.add_worksheet("Rows"), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for across, (name, values) in enumerate(columns.items()):
            longest = max(len(text) for text in [name, *values] if isinstance(text, str))
            sheet.set_column(across, across, min(max(longest, 10), NAME_WIDTH) + 2)
            _write(sheet, 0, across, name, bold)
            for down, value in enumerate(values, start=1):
                _write(sheet, down, across, value)
    return stream.getvalue()


def _write(sheet: Any, down: int, across: int, value: Any, look: Any = None) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(down, across, value, look)
    elif isinstance(value, int | float) and math.isfinite(value):
        sheet.write_number(down, across, value, look)
    elif value is not None:
        if len(text := visible(str(value))) > _MAX_CELL_LENGTH:
            raise InputError(
                f"The text {text[:40]!r}... has over {_MAX_CELL_LENGTH:,} characters, the most "
                "that a sheet's cell holds. Write a .csv file."
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # The library would take it for its own markup, but it escapes the parts of rich text.
            sheet.write_rich_string(down, across, text[0], text[1], text[2:], *filter(None, [look]))
        else:
            sheet.write_string(down, across, text, look)


def _display_sheet(book: Any, display: Display) -> None:
    sheet, down = book.add_worksheet("Tables"), 0
    sheet.hide_gridlines(2)
    looks: dict[tuple[Any, ...], Any] = {}
    widths: dict[int, float] = {}

    def look(**properties: Any) -> Any:
        if (key := tuple(properties.items())) not in looks:
            looks[key] = book.add_format(properties)
        return looks[key]

    for block in display.blocks:
        n_lines = len(block.columns[0].cells)
        check_sheet_size(down + n_lines + len(display.notes) + 4, len(block.columns))
        _write(sheet, down, 0, block.title, look(bold=True))
        for across, column in enumerate(block.columns):
            widths[across] = max(widths.get(across, 0), column_width(column) + 2)
            side = "left" if column.kind == "name" else "right"
            for line, cell in enumerate([Cell(column.head), *column.cells]):
                is_last = line == n_lines
                cell_look = look(
                    align=side,
                    text_wrap=True,
                    bold=cell.is_best,
                    indent=cell.indent,
                    top=int(line == 0 or line - 1 in block.rules),
                    bottom=int(line == 0 or is_last),
                    num_format="@",  # so that it stays text when it is edited
                )
                _write(
                    sheet,
                    down + 1 + line,
                    across,
                    f"{cell.text} {cell.interval}".strip(),
                    cell_look,
                )
        down += n_lines + 3
    for line, note in enumerate(display.notes_and_command):
        _write(sheet, down + line, 0, note)
    for across, width in widths.items():
        sheet.set_column(across, across, width)


def to_docx(display: Display) -> bytes:
    docx = library_for(".docx")
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    section, text = document.sections[0], document.styles["Normal"]
    section.left_margin = section.right_margin = docx.shared.Inches(1)
    text.font.name, text.font.size = "Arial", docx.shared.Pt(_WORD_POINTS)
    text.paragraph_format.space_before = text.paragraph_format.space_after = docx.shared.Pt(2)
    text.paragraph_format.line_spacing = 1
    panels = list(fitted(display, _UPRIGHT_WIDTH, _LIMITS_SIZE))
    sideways = list(fitted(display, _SIDEWAYS_WIDTH, _LIMITS_SIZE))
    # A page on its side is better than a table that is cut in two, or over twice as long.
    if len(panels) > len(display.blocks) or _n_lines(panels) > 2 * _n_lines(sideways):
        panels = sideways
        section.orientation = docx.enum.section.WD_ORIENTATION.LANDSCAPE
        section.page_width, section.page_height = section.page_height, section.page_width
    for block, stacked in panels:
        if block.title:
            title = document.add_paragraph()
            title.add_run(visible(block.title)).bold = True
            title.paragraph_format.keep_with_next = True
        _word_table(docx, document, block, stacked)
        document.add_paragraph()
    for note in display.notes_and_command:
        document.add_paragraph(visible(note))
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def _n_lines(panels: list[tuple[Block, bool]]) -> int:
    return sum(len(block.columns[0].cells) for block, _ in panels)


def _word_table(docx: Any, document: Any, block: Block, stacked: bool) -> None:
    """With rules above and below, as journals set them, and its head on every page."""

    def element(markup: str) -> Any:
        name, _, rest = markup.partition(">")
        return docx.oxml.parse_xml(f"{name} {docx.oxml.ns.nsdecls('w')}>{rest}")

    table = document.add_table(rows=0, cols=0)
    table.autofit = False
    for column in block.columns:
        digits = column_width(column, _LIMITS_SIZE if stacked else None)
        table.add_column(docx.shared.Pt(digits * _DIGIT_POINTS))
    table._tbl.tblPr.find(docx.oxml.ns.qn("w:tblLayout")).addnext(element(_WORD_MARGINS))
    lines = list(
        zip(*([Cell(column.head), *column.cells] for column in block.columns), strict=True)
    )
    for number, cells in enumerate(lines):
        row, is_last = table.add_row(), number == len(lines) - 1
        for name in ["cantSplit", *["tblHeader"] * (number == 0)]:
            row._tr.get_or_add_trPr().append(element(f"<w:{name}></w:{name}>"))
        sides = ["top"] * (number == 0 or number - 1 in block.rules)
        sides += ["bottom"] * (number == 0 or is_last)
        rules = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
        for column, cell, place in zip(block.columns, cells, row.cells, strict=True):
            if rules:
                place._tc.get_or_add_tcPr().append(element(f"<w:tcBorders>{rules}</w:tcBorders>"))
            paragraph, is_text = place.paragraphs[0], number == 0 or column.kind == "name"
            paragraph.alignment = {"name": 0, "estimate": 1}.get(column.kind, 2)
            if number == 0 or block.leads_on(number - 1):
                paragraph.paragraph_format.keep_with_next = True
            if cell.indent:
                indent = cell.indent * INDENT_WIDTH * _DIGIT_POINTS
                paragraph.paragraph_format.left_indent = docx.shared.Pt(indent)
            value = paragraph.add_run(visible(cell.text) if is_text else typeset(cell.text))
            value.bold = cell.is_best or None
            if cell.limits:
                limits = paragraph.add_run(("\n" if stacked else " ") + typeset(cell.interval))
                limits.font.size = docx.shared.Pt(_LIMITS_POINTS) if stacked else None


_WORD_MARGINS = (
    '<w:tblCellMar><w:left w:w="40" w:type="dxa"/><w:right w:w="40" w:type="dxa"/></w:tblCellMar>'
)
