"""The reports in a sheet's columns of text."""

import polars as pl

from fastcxr._runtime.messages import option
from fastcxr.io.formats.cells import parsed_list
from fastcxr.io.formats.overrides import column_option
from fastcxr.io.formats.sheet import InputSheet
from fastcxr.io.reports.columns import holds_paths, holds_vectors
from fastcxr.io.reports.parts import OBJECTS, SENTENCES

NAME_THE_LABELS = (
    f"If its numbers are labels of the 14 findings, give their order with "
    f"{option('labels', 'chexbert')}, as for F1CheXbert's, or as a list of the names."
)


def check_is_text(sheet: InputSheet, column: str) -> None:
    if holds_vectors(sheet, column):
        problem = f"these are numbers, not words. {NAME_THE_LABELS} If tokens, decode them first."
        raise sheet.error(0, column, problem, "not_text")
    if holds_paths(sheet, column):
        problem = "these are names of files, not reports. Put each report's text in its cell."
        raise sheet.error(0, column, problem, "not_text")


def read_texts(sheet: InputSheet, columns: list[str]) -> list[list[str]]:
    """Each row's texts. A cell that holds a JSON list of strings holds several."""
    first, *others = (_texts_in_column(sheet, column) for column in columns)
    for more in others:
        first = list(map(list.__add__, first, more))
    return first


def _texts_in_column(sheet: InputSheet, column: str) -> list[list[str]]:
    saved = sheet.text(column)
    if len(rows := saved.str.contains(OBJECTS).arg_true()):
        problem = (
            "this is an object or a list of them, and not every cell of the column is one with "
            "text. Save each report as a single string, or all as objects of one layout."
        )
        raise sheet.error(rows[0], column, problem, "not_text")
    cells = _as_typed(saved)
    if changed := (cells != saved).sum():
        sheet.note(f"made plain the no-break spaces or separate accents in {changed:,} rows.")
    texts = [[cell] if cell else [] for cell in cells.to_list()]
    for row in cells.str.contains(r"""^\[\s*['"\]]""").arg_true():
        texts[row] = _texts_in_list(texts[row][0])
    return texts


def _as_typed(texts: pl.Series) -> pl.Series:
    """Word processors and macOS save the same words as other characters."""
    if (texts.str.len_bytes() == texts.str.len_chars()).all():
        return texts
    return texts.str.normalize("NFC").str.replace_all("[\xa0\u2007\u202f]", " ")


def _texts_in_list(cell: str) -> list[str]:
    texts = parsed_list(cell)
    if texts is None or not all(isinstance(text, str) for text in texts):
        return [cell]
    if "\\u" in cell:
        texts = _as_typed(pl.Series(texts, dtype=pl.String)).to_list()
    are_tokens = len(texts) > 1 and not any(" " in text for text in texts)
    return [" ".join(texts)] if are_tokens else list(filter(None, map(str.strip, texts)))


def read_hypotheses(sheet: InputSheet, columns: list[str]) -> list[str]:
    rows = read_texts(sheet, columns)
    if max(map(len, rows)) > 1:
        row = next(row for row, texts in enumerate(rows) if len(texts) > 1)
        problem = (
            f"there are {len(rows[row])} generated reports. Keep one. If they are the sentences of "
            f"one, pass {column_option('generated', f'{columns[0]}.{SENTENCES}')}."
        )
        raise sheet.error(row, columns[0], problem)
    return list(map("".join, rows))
