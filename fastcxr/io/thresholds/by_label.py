"""A number for each finding, such as its threshold, from a table or from plain JSON."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.matching.finding_names import match_findings
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.overrides import rename_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import only_reading

T = TypeVar("T")

_LABEL_COLUMNS = (
    *("label", "finding", "finding label", "task", "class", "class name", "pathology"),
    "category name",
)


def is_json(source: SourceFile) -> bool:
    return source.suffix == ".json" or source.data.lstrip().startswith(b"{")


def numbers_in_json(name: str, document: Any, what: str) -> dict[str, float]:
    """From {"Mass": 0.4, ...}. `what` names the numbers, as "threshold" does."""
    if not isinstance(document, dict) or not document or "format" in document:
        raise InputError(
            f"{name} holds no {what}s for this command. Write it with --save-{what}s, or as "
            '{"Mass": 0.4, ...}.',
            kind="no_thresholds",
        )
    return {
        label: _number(f"{name}: the {what} of {label}", value) for label, value in document.items()
    }


def numbers_in_table(
    source: SourceFile,
    labels: Sequence[str],
    reader: Reader,
    what: str,
    columns: Sequence[str] = (),
    best_rows: Callable[[InputSheet], InputSheet] = lambda sheet: sheet,
) -> dict[str, float]:
    """From a row for each finding, or from one row under the findings' names.

    `columns` are other names for the column `what`. `best_rows` picks from a table of trials.
    """
    expected = (*_LABEL_COLUMNS, what, *columns)
    sheet = reader.table(source, expect=expected, header_optional=True)
    if not sheet.has_header and not any(map(_is_number, sheet.frame.row(0))):
        sheet = reader.table(source, expect=expected)  # a first row without numbers names columns
    elif not sheet.has_header and sheet.frame.row(0) == (None, "0"):  # from a pandas Series
        sheet = sheet.take(np.arange(1, len(sheet)))
    numeric = [column for column in sheet.columns if sheet.is_numeric(column)]
    numeric = [column for column in numeric if column not in sheet.unnamed] or numeric
    if len(sheet) == 1 and match_findings(numeric, labels, reader, source.name, final=True):
        return {column: float(sheet.numbers(column)[0]) for column in numeric}
    sheet = best_rows(sheet)
    texts = [column for column in sheet.columns if not sheet.is_numeric(column)]
    label_column = _column(sheet, "label", _LABEL_COLUMNS, texts)
    numeric = [column for column in numeric if column != label_column]
    numbers = sheet.numbers(_column(sheet, what, (what, *columns), numeric)).tolist()
    return sheet.by_key(sheet.ids(label_column).to_list(), numbers, f"{{key!r}} has two {what}s")


def under_true_names(
    name: str, by_label: Mapping[str, T], labels: Sequence[str], reader: Reader, what: str
) -> dict[str, T]:
    """The file `name` must have one number for each of `labels`, in any spelling."""
    spelled: dict[str, T] = {}
    for written, label in match_findings(by_label, labels, reader, name, final=True).items():
        if spelled.setdefault(label, by_label[written]) != by_label[written]:
            raise InputError(f"{name} has two {what}s for {label}. Keep one.", kind="two_findings")
    if absent := [label for label in dict.fromkeys(labels) if label not in spelled]:
        raise InputError(
            f"{name} has no {what} for {listing(absent)}, only for {listing(by_label)}. "
            f"Give every finding one, or pass {rename_option()}.",
            kind="no_thresholds",
        )
    return spelled


def _column(sheet: InputSheet, role: str, names: Sequence[str], candidates: list[str]) -> str:
    if column := sheet.find(role, names):
        return column
    if not candidates:
        raise sheet.lacks(role)
    problem = f"{sheet.name} has several columns that could hold the {role}s."
    return only_reading(problem, sheet.readings(role, candidates), kind="two_columns")


def _is_number(cell: Any) -> bool:
    with contextlib.suppress(ValueError):
        return math.isfinite(float(str(cell).replace(",", ".")))
    return False


def _number(place: str, value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    raise InputError(f"{place} is not a finite number. Correct it.", kind="no_thresholds")
