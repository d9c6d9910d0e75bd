"""Tables with a row for each image, whose boxes share a cell: as lists, or with | or ; between."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fastcxr.data.findings import name_key
from fastcxr.data.patients import as_array
from fastcxr.io.boxes.box_file import BoxFile, BoxHints
from fastcxr.io.boxes.layouts.box_columns import NUMBER, BoxColumns, two_sets
from fastcxr.io.boxes.layouts.box_rows import HEADER_NAMES, read_box_table
from fastcxr.io.matching.ids import positions
from fastcxr.io.sheets.cells import parsed_list, without_missing
from fastcxr.io.sheets.sheet import InputSheet

_NEW_NAMES = {"height": "image_height", "width": "image_width"}
_LISTED = ("boxes", "bboxes")  # in torchvision, mmdetection and ChestX-Det, which write corners


def _four(between: str) -> str:
    return rf"""[\[(]?\s*['"]?{NUMBER}(?:['"]?(?:{between})['"]?{NUMBER}){{3}}['"]?\s*[\])]?"""


_BOX = _four(r"\s*[,;]\s*|\s+")
_SPACED_BOX = _four(r"\s*,\s*|\s+")
_NESTED = rf"^\[\s*[\[('\"]\s*{NUMBER}(?:[\s,]+{NUMBER}){{3}}\s*[\])'\"]"
_JOINED = rf"^{_BOX}\s*\||^{_SPACED_BOX}\s*;"


def read_per_image(sheet: InputSheet, hints: BoxHints) -> BoxFile | None:
    """From cells such as "[[1, 2, 3, 4], [5, 6, 7, 8]]". None for a table of another kind."""
    new = {old: _NEW_NAMES.get(old, old.removeprefix("pred_instances.")) for old in sheet.columns}
    new = {old: name for old, name in new.items() if name not in sheet.columns}
    sheet = replace(sheet, frame=sheet.frame.rename(new))
    if not len(sheet) or not (columns := _box_lists(sheet)):
        return None
    if (left := sheet.find("x", ())) and sheet.is_numeric(left):
        return None  # the user chose a box for each row
    if set(columns) & set(_LISTED) and sheet.named(["labels", "scores", "syms"]):
        nested = sheet.text(columns[0]).str.starts_with("[").any()
        hints = hints._replace(fallback="xyxy") if nested else hints
    found = read_box_table(_with_a_row_for_each_box(sheet, columns), hints)
    if (names := sheet.named(["file name", "img path"])) not in (None, sheet.id_column()):
        ids = sheet.ids(sheet.require_id())
        first = positions(ids.unique(maintain_order=True), ids)
        return replace(found, file_names=as_array(sheet.ids(str(names)).gather(first)))
    return found


def _box_lists(sheet: InputSheet) -> list[str]:
    """The columns of which some cell holds a list of boxes."""
    chosen = sheet.find("box", ())

    def holds_lists(column: str) -> bool:
        texts = sheet.text(column)
        is_named = column == chosen or column in _LISTED  # so it may be empty, or its boxes wrong
        if is_named and (texts.str.contains(r"^\[\s*[\[(]").any() or texts.eq_missing("[]").all()):
            return True
        whole = texts.str.join().item()
        has_marks = any(mark in whole for mark in "[|;")  # which are far quicker to find
        return has_marks and texts.str.contains(f"{_NESTED}|{_JOINED}").any()

    texts = (column for column, dtype in sheet.frame.schema.items() if not dtype.is_numeric())
    return list(filter(holds_lists, [chosen] if chosen else texts))


def _boxes_in(cell: str | None) -> list[Any] | None:
    if cell is None or re.match(r"""\[\s*[\[('"\]]""", cell):
        return parsed_list(cell or "[]")
    mark = ";" if re.match(rf"{_SPACED_BOX}\s*;", cell) else "|"
    return [box for box in cell.split(mark) if box.strip()]


def _items_in(cell: str | None) -> list[Any] | None:
    if cell is None or cell.startswith("["):
        return parsed_list(cell or "[]")
    return [item.strip() for item in re.split(r"[|;]", cell) if item.strip()]


def _with_a_row_for_each_box(sheet: InputSheet, box_lists: list[str]) -> InputSheet:
    """Lists as long as that of the boxes are spread. An image without a box keeps one row."""
    parsed = {column: list(map(_boxes_in, sheet.text(column))) for column in box_lists}
    counts, *others = (np.array([len(boxes or ()) for boxes in lists]) for lists in parsed.values())
    if any((other != counts).any() for other in others):
        raise two_sets(sheet, [BoxColumns((column,), None) for column in box_lists])
    spread = sheet.take(np.repeat(np.arange(len(sheet)), np.maximum(counts, 1)))
    for column in sheet.columns:
        texts = sheet.text(column)
        if column not in parsed and not texts.str.contains(r"^\[[^\[]|^[^\[].*[|;]").any():
            continue
        lists = parsed.get(column) or list(map(_items_in, texts))
        sizes = np.array([-1 if items is None else len(items) for items in lists])
        # An image without a box may still have the label "No finding".
        if (fits := (sizes == counts) | ((sizes == 1) & (counts == 0))).all():
            items = [item for items in lists for item in items or [""]]
            shown = [json.dumps(item) if isinstance(item, list) else str(item) for item in items]
            spread = spread.with_column(pl.Series(column, shown))
        elif column in parsed or name_key(column) in map(name_key, HEADER_NAMES):
            problem = "this must be a list with one item for each box. Correct it."
            raise sheet.error(int(np.argmin(fits)), column, problem)
    return replace(spread, frame=without_missing(spread.frame))
