"""The reports in a sheet's cells: whole, or as keys of objects and sections under headings."""

import json
from dataclasses import replace
from typing import Any

import polars as pl

from fastcxr._runtime.messages import option
from fastcxr.data.findings import words
from fastcxr.io.reports.text_columns import (
    GRAPH_KEY,
    OTHER_SECTIONS,
    SECTIONS,
    holds_paths,
    holds_vectors,
)
from fastcxr.io.sheets.cells import parsed_list
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.text.radgraph import unwrapped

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
    cells, lists = _cells_and_lists(sheet, column)
    texts = [[cell] if cell else [] for cell in cells]
    for row, items in lists.items():
        texts[row] = items
    return texts


def _cells_and_lists(sheet: InputSheet, column: str) -> tuple[list[str], dict[int, list[str]]]:
    """Each cell's text, and by row the items of those that are lists."""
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
    texts = cells.fill_null("").to_list()
    listed = cells.str.contains(r"""^\[\s*['"\]]""").arg_true()
    return texts, {row: _texts_in_list(texts[row]) for row in listed}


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
    if len(columns) == 1:  # a list for each row would take longer than reading the file
        texts, lists = _cells_and_lists(sheet, columns[0])
    else:
        texts, lists = [""] * len(sheet), dict(enumerate(read_texts(sheet, columns)))
    for row, items in lists.items():
        if len(items) > 1:
            problem = (
                f"there are {len(items)} generated reports. Keep one. If they are the sentences of "
                f"one, pass {column_option('generated', f'{columns[0]}.{SENTENCES}')}."
            )
            raise sheet.error(row, columns[0], problem)
        texts[row] = "".join(items)
    return texts


OBJECTS = r"""^(?:\{\s*['"]|\[\s*\{|\[\s*[\[(]\s*['"])"""  # how a cell of them starts
SENTENCES = "sentences"  # "report.sentences" joins the list in each cell of "report"

_SAMPLE = 100
_MOST_KEYS = 50
_HEADINGS = (*SECTIONS, *OTHER_SECTIONS)
_LAST_HEADINGS = ("recommendation", r"recommendation\(s\)", "notification", "conclusion")


def with_objects_opened(sheet: InputSheet) -> InputSheet:
    """A column of objects becomes one for each key of text, such as "report.findings"."""
    for column in sheet.columns:
        if sheet.frame[column].dtype.is_numeric() or words(column)[-1:] == [GRAPH_KEY]:
            continue
        cells = sheet.text(column)
        if not cells.drop_nulls().head(_SAMPLE).str.contains(OBJECTS).any():
            continue
        rows = [row for row in map(_texts_by_key, cells) if row is not None]
        keys = dict.fromkeys(key for row in rows for key in row)
        if len(rows) < len(cells) or not 0 < len(keys) <= _MOST_KEYS:
            continue  # to read it as reports is an error, which names the cell
        opened = (
            pl.Series(column + key, [row.get(key) or None for row in rows], pl.String)
            for key in keys
        )
        sheet = replace(sheet, frame=sheet.frame.drop(column).with_columns(opened))
    return sheet


def _texts_by_key(cell: str | None) -> dict[str, str] | None:
    """Each text by what its column's name gains, such as ".findings". None if it is no object."""
    items = parsed_list(f"[{cell}]" if cell and cell.startswith("{") else cell or "[]")
    if items is None:
        return None
    texts: dict[str, list[str]] = {}
    for item in map(unwrapped, items):
        if isinstance(item, list | tuple) and len(item) == 2 and not isinstance(item[1], str):
            item = {"text": item[0]}  # a sentence with its boxes
        if not isinstance(item, dict):
            return None
        for key, text in _texts_of(item).items():
            texts.setdefault(key, []).append(text.strip())
    # The sentences of a list are one report, but each of COCO's captions is a reference.
    return {
        key: json.dumps(parts) if key == ".caption" else " ".join(filter(None, parts))
        for key, parts in texts.items()
    }


def _texts_of(item: dict[Any, Any]) -> dict[str, str]:
    for speaker, said in (("from", "value"), ("role", "content")):  # a turn of a conversation
        if speaker in item and isinstance(item.get(said), str):
            return {f".{item[speaker]}": item[said]}
    if isinstance(item.get(GRAPH_KEY), dict):
        item = item | {GRAPH_KEY: json.dumps(item[GRAPH_KEY])}
    elif isinstance(item.get("text"), str) and not item.keys().isdisjoint(("boxes", "box", "bbox")):
        return {"": item["text"]}  # a grounded sentence, whose other keys describe it
    return {f".{key}": value for key, value in item.items() if isinstance(value, str)}


def _heading(*names: str) -> str:
    return rf"(?is)\b(?:{'|'.join(names)})s?\**\s*:\**"


def headings_in(texts: pl.Series) -> list[str]:
    """The headings, such as FINDINGS:, that most of the reports have."""
    sample = texts.drop_nulls().gather_every(len(texts) // _SAMPLE + 1)
    if not sample.str.contains(":", literal=True).any():
        return []
    return [
        name for name in _HEADINGS if 2 * sample.str.contains(_heading(name)).sum() > len(sample)
    ]


def could_be_sentences(references: pl.Series, generated: pl.Series) -> bool:
    """Whether lists of single sentences stand against reports of several."""
    lists, reports = (side.drop_nulls().head(_SAMPLE) for side in (references, generated))
    has_several = r"\pL ?\. +\pL"
    is_split = lists.str.contains(r"""^\[.*\pL \pL.*['"], ['"]""") & ~lists.str.contains(
        has_several
    )
    if 2 * is_split.sum() <= len(lists):
        return False
    return 2 * reports.str.contains(rf"{has_several}|^\[.*, ").sum() > len(reports)


def with_named_parts(sheet: InputSheet) -> InputSheet:
    """Make the columns that the user named as "report.findings" or "findings+impression"."""
    for role in ("reference", "generated", "text"):
        for name in sheet.reader.columns.get(role, ()):
            if name in sheet.columns:
                continue
            wanted = name.split("+")
            parts = [part for each in wanted if (part := _part(sheet, each)) is not None]
            if len(parts) == len(wanted) and sheet.named([name]) is None:
                joined = pl.concat_str(parts, separator=" ", ignore_nulls=True).replace("", None)
                sheet = sheet.with_column(pl.select(joined.alias(name)).to_series())
    return sheet


def _part(sheet: InputSheet, name: str) -> pl.Series | None:
    if column := sheet.named([name]):
        return sheet.text(column)
    whole, _, section = name.rpartition(".")
    if section.lower() not in (*_HEADINGS, SENTENCES) or not (column := sheet.named([whole])):
        return None
    if section.lower() == SENTENCES:
        lists = [(cell, parsed_list(cell or "")) for cell in sheet.text(column)]
        joined = [cell if items is None else " ".join(map(str, items)) for cell, items in lists]
        return pl.Series(joined, dtype=pl.String) if any(items for _, items in lists) else None
    ending = _heading(*_HEADINGS, *_LAST_HEADINGS)
    texts = sheet.text(column).str.extract(rf"{_heading(section)}(.*?)(?:{ending}|$)")
    return texts.str.strip_chars(" \t\n*#").replace("", None) if texts.count() else None
