"""The shapes in which reports are saved, each brought to a `Sheet`."""

import csv
import io
import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr.io import limits
from fastcxr.io.columns import ID_KEYS, name_key
from fastcxr.io.findings import CHEXPERT_14
from fastcxr.io.reader import Reader
from fastcxr.io.sheet import Sheet
from fastcxr.io.sources import PathLike, Source

TEXT_COLUMNS = {
    "reference": (
        *("reference", "references", "reference report", "reference text", "ref", "refs"),
        *("ground truth", "ground truth report", "gt", "gts", "gt report", "true report"),
        *("report gt", "report ref", "truth", "target", "target report", "original report"),
    ),
    "generated": (
        *("generated", "generated report", "generated text", "generation", "gen", "hypothesis"),
        *("hypotheses", "hyp", "prediction", "predictions", "predicted", "predicted report"),
        *("pred", "preds", "pred report", "report pred", "candidate", "output", "response", "res"),
    ),
    "text": (
        *("report", "reports", "report text", "text", "report impression", "caption", "captions"),
        *("sentence", "value"),
    ),
}
SECTION_COLUMNS = ("findings", "impression", "section findings", "section impression")

_TEXT_NAMES = (*SECTION_COLUMNS, *(name for names in TEXT_COLUMNS.values() for name in names))
_TEXT_KEYS = frozenset(map(name_key, _TEXT_NAMES))
_FINDING_KEYS = frozenset(map(name_key, CHEXPERT_14))
_BINARY = (b"PAR1", b"PK", b"\xd0\xcf", b"\x93NUMPY")
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*["\[\]{])')
_SAMPLE_LINES = 200


def read_sheet(path: PathLike, reader: Reader, lines: bool) -> Sheet:
    """`lines` settles that a text file has one report on each line, and nothing else."""
    source = reader.source(path)
    expect = (*_TEXT_NAMES, *CHEXPERT_14)
    if source.data.startswith(_BINARY) and b"\0" in source.data[:1024]:
        return reader.table(source, expect=expect, header_optional=True)
    text = reader.text(source)
    if lines:
        return _from_texts(source.name, _lines(text), "line", reader)
    if source.suffix in (".json", ".jsonl", ".ndjson") or _JSON.match(text):
        return _from_json(source, reader)
    header_row = reader.option("header_row", source.name)
    if header_row or reader.option("delimiter", source.name) or _is_table(text, source.suffix):
        sheet = reader.table(source, expect=expect, header_optional=True)
        if not sheet.has_header and header_row is None:
            check_no_heading(sheet, sheet.columns[-1])
        return sheet
    sheet = _from_texts(source.name, _one_column(text, source.suffix), "line", reader)
    if header_row is None and name_key(heading := sheet.frame.item(0, 0) or "") in _TEXT_KEYS:
        sheet = sheet.take(np.arange(1, len(sheet)))
        return replace(sheet, frame=sheet.frame.rename({"report": heading}))
    if header_row is None:
        check_no_heading(sheet, "report")
    sheet.note("read one report from each line (--header-row, if it is a table).")
    return sheet


def check_no_heading(sheet: Sheet, column: str) -> None:
    """A lone word above longer texts may be a column's name that we do not know."""
    texts = sheet.text(column).fill_null("")
    if re.fullmatch(r"\w+", texts[0]) and 2 * texts.str.contains(" ").sum() >= len(texts):
        raise sheet.error(
            0,
            None,
            f"{texts[0]!r} may be a column's name or a report. Pass --header-row "
            f"{sheet.name}={sheet.lines[0]} if it is a name, or --header-row {sheet.name}=0.",
        )


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _is_table(text: str, suffix: str) -> bool:
    """Whether there is a row of known names, or a column of ids beside the reports."""
    sample = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    for line in sample[:20]:
        names = [cell.strip(' "') for cell in re.split("[,;\t|]", line[:2000])]
        keys = set(map(name_key, names))
        known = keys & (ID_KEYS | _TEXT_KEYS) or len(keys & _FINDING_KEYS) > 6
        if known and len(names) > 1 and not any(name.endswith(".") for name in names):
            return True
    for delimiter in "\t" if suffix == ".txt" else "\t,;|":
        try:
            rows = [row for row in csv.reader(sample, delimiter=delimiter) if row][:-1] or [[]]
        except csv.Error:
            continue
        if min(map(len, rows)) > 1:
            for cells in zip(*rows, strict=False):
                if len(set(cells)) > len(cells) / 2 and not any(" " in c.strip() for c in cells):
                    return True
    return False


def _one_column(text: str, suffix: str) -> list[str]:
    """A .csv file may be a real one of one column, with quotes, or just lines under that name."""
    if suffix in (".csv", ".tsv") and '"' in text:
        delimiter = "," if suffix == ".csv" else "\t"
        try:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, strict=True))
        except csv.Error:
            return _lines(text)
        if max(map(len, rows)) == 1:
            return ["".join(row) for row in rows]
    return _lines(text)


def _from_texts(name: str, texts: list[str], unit: str, reader: Reader) -> Sheet:
    limits.check_limit(name, len(texts), limits.MAX_ROWS, "rows")
    cells = [text.strip().encode(errors="replace").decode() or None for text in texts]
    if not any(cells):
        raise InputError(f"{name} has no reports. Export it again.")
    frame = pl.DataFrame({"report": pl.Series(cells, dtype=pl.String)})
    return Sheet(name, frame, np.arange(1, len(cells) + 1), unit, (), reader)


def _from_json(source: Source, reader: Reader) -> Sheet:
    document = reader.json(source)
    if isinstance(document, str):
        document = [document]
    if isinstance(document, list) and not any(isinstance(item, dict) for item in document):
        texts = [item if isinstance(item, str) else json.dumps(item) for item in document]
        blanked = ["" if item is None else text for item, text in zip(document, texts, strict=True)]
        return _from_texts(source.name, blanked, "record", reader)
    if isinstance(document, dict) and (records := _records(document)) is not None:
        source = source._replace(data=json.dumps(records).encode())
    return reader.table(source._replace(suffix=".json"))


def _records(document: dict[str, Any]) -> list[Any] | None:
    """COCO's captions, splits of records, and parallel lists of texts."""
    if isinstance(document.get("annotations"), list):
        return list(document["annotations"])
    parts = list(document.values())
    if not parts or not all(isinstance(part, list) for part in parts):
        return None
    if all(isinstance(item, dict) for part in parts for item in part):
        if all("caption" in item for part in parts for item in part):  # pycocoevalcap's, by id
            return [item | {"image_id": key} for key, part in document.items() for item in part]
        return [{"split": split} | item for split, part in document.items() for item in part]
    if len(set(map(len, parts))) == 1 and any(name_key(key) in _TEXT_KEYS for key in document):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return None


def with_blank_rows(sheet: Sheet) -> Sheet:
    """Put back the blank rows between others, which matter where order is all that pairs rows."""
    spans = np.ones(len(sheet), np.int64)
    if sheet.unit == "line" and len(sheet) and sheet.lines[-1] - sheet.lines[0] >= len(sheet):
        for series in sheet.frame.select(pl.col(pl.String)).iter_columns():
            spans += series.str.count_matches("\n").fill_null(0).to_numpy()
    leading = sheet.lines[0] - 1 if sheet.unit == "record" else 0
    gaps = np.concatenate([[leading], np.diff(sheet.lines) - spans[:-1]]).clip(0)
    if not gaps.any():
        return sheet
    slots = np.arange(len(sheet)) + np.cumsum(gaps)
    nearest = np.searchsorted(slots, np.arange(slots[-1] + 1))
    present = pl.Series(slots[nearest] == np.arange(len(nearest)))
    padded = sheet.take(nearest)
    return replace(padded, frame=padded.frame.select(pl.when(present).then(pl.all()).name.keep()))
