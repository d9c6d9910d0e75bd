"""The shapes in which reports are saved, each brought to an `InputSheet`."""

import csv
import io
import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.arrays import is_missing
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Ints
from fastcxr.data.findings import CHEXPERT_14, name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.frames import NamedFrame
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.formats.tables import holds_json, is_binary
from fastcxr.io.reader import Reader, TableSource
from fastcxr.io.reports.text_columns import GRAPH_KEY, is_id_and_text, names_text, side_of
from fastcxr.io.reports.texts import with_named_parts, with_objects_opened
from fastcxr.io.sheets.cells import without_missing
from fastcxr.io.sheets.id_columns import ID_KEYS
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.text.radgraph import unwrapped

_FINDING_KEYS = frozenset(map(name_key, CHEXPERT_14))
_NAMES = re.compile(r"\w+([,;\t|]\w+)*")
_NO_ID = re.compile(r" |[^\W\d]\.$|^\W+$")  # several words, the end of a sentence, or only marks
_SPLIT = re.compile("(train|val|dev|test)[a-z_]*$", re.IGNORECASE)
_SAMPLE_LINES = 200
_HEADER_ROW = option("header_row", python="Reader(header_row=)")


def read_sheet(path: TableSource, reader: Reader, lines: bool) -> InputSheet:
    """`lines` settles that a text file has one report on each line, and nothing else.

    A sheet without ids keeps its blank rows, since order is all that pairs them.
    """
    if isinstance(path, NamedFrame):
        sheet = _table(path, reader, (), header_optional=False)
    else:
        sheet = _as_saved(reader.source(path), reader, lines)
    if not len(sheet):
        problem = f"{sheet.name} has a column's name and no reports. Export it again."
        raise InputError(problem, kind="empty_file")
    if sheet.id_column() is None and is_id_and_text(sheet):
        sheet = replace(sheet, frame=sheet.frame.rename({sheet.columns[0]: "id"}))
    return with_named_parts(with_objects_opened(_without_image_lists(sheet)))


def _without_image_lists(sheet: InputSheet) -> InputSheet:
    """A report's list of images, as in Open-i's annotations, is not its id if it has another."""
    if (column := sheet.id_column()) and (sheet.text(column)[0] or "").startswith("["):
        rest = replace(sheet, frame=sheet.frame.drop(column))
        if rest.columns and rest.id_column():
            return rest
    return sheet


def _as_saved(source: SourceFile, reader: Reader, lines: bool) -> InputSheet:
    if is_binary(source):
        return _from_binary(source, reader)
    text = reader.text(source)
    if lines:
        return _from_texts(source.name, _lines(text), "line", reader)
    if source.suffix in (".json", ".jsonl", ".ndjson") or holds_json(source):
        return _from_json(source, text, reader)
    header_row = reader.option("header_row", source.name)
    sample = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    names = next(filter(_are_names, map(_cells, sample[:20])), [])
    told = header_row or reader.option("delimiter", source.name)
    if names or told or _has_ids(sample, source.suffix):
        # Without a header, a report such as "Pleural effusion" must not be taken for one.
        expect = [*CHEXPERT_14, *filter(_heads_text, names)] if names else []
        sheet = _table(source, reader, expect, header_optional=not names)
        if is_id_and_text(sheet):  # the id has fewer spaces, and comes first from here on
            order = sorted(sheet.columns, key=lambda name: sheet.text(name).str.contains(" ").sum())
            sheet = replace(sheet, frame=sheet.frame.select(order))
        if not sheet.has_header and header_row is None:
            _check_no_heading(sheet, sheet.columns[-1])
        return sheet
    sheet = _from_texts(source.name, _one_column(text, source), "line", reader)
    if header_row is None and _heads_text(heading := sheet.frame.item(0, 0) or ""):
        sheet = sheet.take(np.arange(1, len(sheet)))
        return replace(sheet, frame=sheet.frame.rename({"report": heading}))
    if header_row is None:
        _check_no_heading(sheet, "report")
    sheet.note(f"read one report from each line ({_HEADER_ROW}, if it is a table).", "guess")
    return sheet


def _from_binary(source: SourceFile, reader: Reader) -> InputSheet:
    sheet = _table(source, reader, (), header_optional=True)
    if sheet.has_header or reader.option("header_row", source.name) is not None:
        return sheet
    for row in sheet.frame.head(20).rows():
        names = [cell for cell in row if isinstance(cell, str)]
        if _are_names(names) or any(map(_heads_text, names)):
            return _table(source, reader, names, header_optional=True)
    if not sheet.is_numeric(sheet.columns[-1]):
        _check_no_heading(sheet, sheet.columns[-1])
    return sheet


def _check_no_heading(sheet: InputSheet, column: str) -> None:
    """Lone words above longer texts may be names of columns that we do not know."""
    texts = sheet.text(column).fill_null("")
    if _NAMES.fullmatch(texts[0]) and 2 * texts.str.contains(" ").sum() >= len(texts):
        as_name, as_report = (_header_option(sheet.name, line) for line in (sheet.lines[0], 0))
        problem = f"{texts[0]!r} may be a column's name or a report."
        raise sheet.error(0, None, f"{problem} Pass {as_name} or {as_report}.", "two_readings")


def _header_option(file: str, line: int) -> str:
    typed = f"--header-row {shlex.quote(f'{file}={line}')}"
    return option("header_row", python=f"Reader(header_row={{{file!r}: {line}}})", flag=typed)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _cells(line: str) -> list[str]:
    return [cell.strip(' "') for cell in re.split("[,;\t|]", line[:2000])]


def _are_names(names: list[str]) -> bool:
    if len(names) < 2 or any(name.endswith(".") for name in names):
        return False
    keys = set(map(name_key, names))
    findings = sum(any(finding in key for key in keys) for finding in _FINDING_KEYS)
    is_known = bool(keys & ID_KEYS) or any(map(_heads_text, names))
    return is_known or (findings > 10 and len(names) > 10)


def _heads_text(cell: str) -> bool:
    """Whether a cell is a name such as "Report Impression" or "llava_output", and no report."""
    if len(cell) > 64 or cell.endswith((".", ":")):
        return False
    return names_text(cell) or ("_" in cell and " " not in cell and side_of(cell) is not None)


def _has_ids(sample: list[str], suffix: str) -> bool:
    """Whether a column of ids stands beside the reports."""
    for delimiter in "\t" if suffix == ".txt" else "\t,;|":
        try:
            parsed = csv.reader(sample, delimiter=delimiter)
            rows = [row for row in parsed if "".join(row).strip()]
        except csv.Error:
            continue
        rows = rows[:-1] if len(sample) == _SAMPLE_LINES else rows  # the sample may cut a row
        if len(rows) > 1 and min(map(len, rows)) > 1:
            for cells in zip(*rows, strict=False):
                texts = {cell.strip() for cell in cells}
                if len(texts) > len(cells) / 2 and not any(map(_NO_ID.search, texts)):
                    return True
    return False


def _one_column(text: str, source: SourceFile) -> list[str]:
    """A .csv file may be a real one of one column, with quotes, or just lines under that name."""
    lines = _lines(text)
    for delimiter in ",;\t" if source.suffix in (".csv", ".tsv") else "":
        try:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, strict=True))
        except csv.Error:
            continue
        widths = {len(row) for row in rows if row}
        if len(widths) == 1 and not any("".join(row[1:]).strip() for row in rows):
            if widths != {1} or '"' in text:
                return ["".join(row) for row in rows]
        elif len(widths) == 1 and any(line.startswith('"') for line in lines):
            raise InputError(
                f"{source.name} has several columns, and no known name for its reports. Name the "
                f"line of the names with {_header_option(source.name, 1)}, and the column with "
                f"{column_option('text')}.",
                kind="no_column",
            )
    return lines


def _from_texts(name: str, texts: list[str], unit: str, reader: Reader) -> InputSheet:
    limits.check_limit(name, len(texts), limits.MAX_ROWS, "rows")
    cells = [text.strip().encode(errors="replace").decode() or None for text in texts]
    if not any(cells):
        raise InputError(f"{name} has no reports. Export it again.", kind="empty_file")
    frame = pl.DataFrame({"report": pl.Series(cells, dtype=pl.String)})
    return InputSheet(name, without_missing(frame), np.arange(1, len(cells) + 1), unit, (), reader)


def _from_json(source: SourceFile, text: str, reader: Reader) -> InputSheet:
    document = reader.json(source)
    if isinstance(document, str):
        document = [document]
    if isinstance(document, list) and not any(isinstance(item, dict) for item in document):
        items = ("" if is_missing(item) else item for item in document)
        texts = [item if isinstance(item, str) else json.dumps(item) for item in items]
        return _from_texts(source.name, texts, "record", reader)
    if isinstance(document, dict) and (records := _records(document)) is not None:
        document, source = records, source._replace(data=json.dumps(records).encode())
    if f'"{GRAPH_KEY}"' in text:
        is_listed = isinstance(document, list)
        document = _with_graphs_as_text(_keyed_graphs(document) if is_listed else document)
        source = source._replace(data=json.dumps(document).encode())
    return _table(source._replace(suffix=".json"), reader, (), header_optional=False)


def _keyed_graphs(records: list[Any]) -> Any:
    """Records that are each `{id: annotation}` are one mapping from id."""
    if all(isinstance(record, dict) and len(record) == 1 for record in records):
        by_id = {key: value for record in records for key, value in record.items()}
        are_graphs = all(isinstance(value, dict) and GRAPH_KEY in value for value in by_id.values())
        if are_graphs and len(by_id) == len(records) > 1:
            return by_id
    return records


def _with_graphs_as_text(item: Any) -> Any:
    """So that the entities of a report are one cell, and not a column each."""
    if isinstance(item, list):
        return list(map(_with_graphs_as_text, item))
    if not isinstance(item, dict):
        return item
    item = unwrapped(item)
    if isinstance(item.get(GRAPH_KEY), dict):
        return item | {GRAPH_KEY: json.dumps(item[GRAPH_KEY])}
    return dict(zip(item, map(_with_graphs_as_text, item.values()), strict=True))


def _records(document: dict[str, Any]) -> list[Any] | None:
    """COCO's captions, splits of records, and columns of texts as lists or by id."""
    if isinstance(document.get("annotations"), list):
        return list(document["annotations"])
    if (rows := _rows_of_columns(document)) is not None:
        return rows
    parts = list(document.values())
    if not parts or not all(isinstance(part, list) for part in parts):
        return None
    if all(isinstance(item, dict) for part in parts for item in part):
        if all("caption" in item for part in parts for item in part):  # pycocoevalcap's, by id
            return [item | {"image_id": key} for key, part in document.items() for item in part]
        has_ids = any(ID_KEYS & set(map(name_key, part[0])) for part in parts if part)
        if has_ids or len(parts) == 1 or any(map(_SPLIT.match, document)):
            return [{"split": split} | item for split, part in document.items() for item in part]
        return [{"id": key, "report": part} for key, part in document.items()]  # its sentences
    return None


def _rows_of_columns(document: dict[str, Any]) -> list[Any] | None:
    """From `{"refs": [...], "hyps": [...]}`, or the same by id. Other keys describe the run."""
    texts = next((part for key, part in document.items() if _heads_text(key)), None)
    if isinstance(texts, list) and not any(isinstance(item, dict) for item in texts):
        lists = {
            key: part
            for key, part in document.items()
            if isinstance(part, list) and (len(part) == len(texts) or _heads_text(key))
        }
        if len(set(map(len, lists.values()))) == 1:
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if isinstance(texts, dict) and not any(map(_heads_text, texts)):
        by_id = {
            key: part
            for key, part in document.items()
            if isinstance(part, dict) and not part.keys().isdisjoint(texts)
        }
        # pandas numbers the rows, and keeps their ids in a column.
        id_key = "" if ID_KEYS & set(map(name_key, by_id)) else "id"
        return [
            {id_key: row} | {key: part.get(row) for key, part in by_id.items()}
            for row in dict.fromkeys(row for part in by_id.values() for row in part)
        ]
    return None


def _table(
    source: TableSource, reader: Reader, expect: Sequence[str], header_optional: bool
) -> InputSheet:
    """Without ids, blank rows stay: a report may be empty, or have all 14 findings blank."""
    sheet = reader.table(
        source, expect=expect, header_optional=header_optional, keep_blank_rows=True
    )
    return sheet.take(filled_rows(sheet)) if sheet.id_column() or is_id_and_text(sheet) else sheet


def filled_rows(sheet: InputSheet) -> Ints:
    return np.flatnonzero(sheet.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
