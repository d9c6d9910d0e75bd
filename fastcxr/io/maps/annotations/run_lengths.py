"""Masks in a table of run lengths, as in the SIIM-ACR challenge and others on Kaggle.

Pixels are numbered down the columns, and a run is a start and a length. SIIM measures each start
from the end of the run before ("relative"); the others count it from 1 ("absolute").
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Ints
from fastcxr.data.image_sizes import IMAGE_SIZE, image_sizes
from fastcxr.io.boxes.layouts.box_rows import TWO_SIZES, one_spelling
from fastcxr.io.formats.frames import NamedFrame
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.formats.tables import holds_json, is_binary
from fastcxr.io.labels.label_columns import BOX_COLUMNS, label_column
from fastcxr.io.maps.true_names import LABEL_COLUMNS
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.localization.inputs.masks import Masks

_RUN_LENGTHS = re.compile(rb"encoded[ _.-]?pixels", re.IGNORECASE)

RUN_LENGTH_COLUMNS = ("encoded pixels",)

_SIIM_SIDE = 1024
_NUMBERS = re.compile(r"\d{1,10}(\s+\d{1,10})*", re.ASCII)
_SEVERAL_RUNS = r"^\s*\d+\s+\d+(\s+\d+\s+\d+){2,}\s*$"


def run_length_table(
    source: SourceFile | NamedFrame, reader: Reader
) -> tuple[InputSheet, str] | None:
    """The table, and the column that holds its run lengths. None for a file of another kind."""
    is_table = True
    if isinstance(source, SourceFile):
        is_table = is_binary(source) or ("mask" in reader.columns and not holds_json(source))
        if not (is_table or _RUN_LENGTHS.search(reader.utf8(source), 0, 4096)):
            return None
    sheet = reader.table(source, expect=RUN_LENGTH_COLUMNS, allow_empty=is_table)
    column = sheet.find("mask", RUN_LENGTH_COLUMNS) if len(sheet) else None
    if column is None:
        return None
    reader.columns_read.add((sheet.name, column))
    rivals = [other for other in columns_of_run_lengths(sheet) if other != column]
    rivals = [other for other in rivals if not sheet.text(other).equals(sheet.text(column))]
    if rivals and not sheet.chosen("mask"):
        raise sheet.two_readings("mask", [column, *rivals], "run lengths")
    return sheet, column


class RunLengthHints(NamedTuple):
    # From the image ids, and any sizes that the table gives, to `image_size` or None.
    sizes_of: Callable[[Sequence[str], Any], Any]
    starts: str | None = None  # for a table that does not show how they are counted


def masks_of_run_lengths(sheet: InputSheet, column: str, hints: RunLengthHints) -> Masks:
    """The rows of one image and label make one mask. -1 or a blank is an empty one."""
    check_choice("run_lengths", hints.starts, ("relative", "absolute", None))
    images = sheet.ids(sheet.require_id()).to_list()
    labels_in = label_column(sheet, (*LABEL_COLUMNS, "class id"))
    labels = [None] * len(sheet) if labels_in is None else one_spelling(sheet, labels_in).to_list()
    runs = [_runs(sheet, row, column, text) for row, text in enumerate(sheet.text(column))]
    if blanks := sheet.text(column).null_count():
        if blanks == len(sheet):
            problem = "this column is blank throughout. Export it again, with -1 for no mask."
            raise sheet.error(0, column, problem, "blank")
        sheet.note(f"{blanks:,} blank cells in {column!r} stand for no mask.", "blank_label")
    given = hints.sizes_of(list(dict.fromkeys(images)), _sizes_in(sheet, images))
    sizes = image_sizes(_SIIM_SIDE if given is None else given, np.array(images), len(images))
    kind = _kind(sheet, runs, sizes.prod(axis=1), hints.starts)
    if given is None:
        if kind == "absolute":
            raise InputError(
                f"{sheet.name} does not say how large its masks are. Pass {IMAGE_SIZE}.",
                kind="no_image_size",
            )
        sheet.note(
            f"the masks are taken to be {_SIIM_SIDE} x {_SIIM_SIDE}, as SIIM's ({IMAGE_SIZE})."
        )
    rows_of: dict[tuple[str, str | None], list[int]] = {}
    for row, key in enumerate(zip(images, labels, strict=True)):
        runs[row], (height, width) = _spans(runs[row], kind), sizes[row]
        if len(runs[row]) and not 0 <= runs[row].min() <= runs[row].max() <= height * width:
            problem = f"read as {kind}, the runs leave an image of {height} x {width} pixels."
            raise sheet.error(row, column, f"{problem} Check {IMAGE_SIZE}.")
        rows_of.setdefault(key, []).append(row)
    masks = [rle_of_spans([runs[row] for row in rows], sizes[rows[0]]) for rows in rows_of.values()]
    mask_images, mask_labels = map(list, zip(*rows_of, strict=True))
    return Masks(masks, image=mask_images, label=None if labels_in is None else mask_labels)


def columns_of_run_lengths(sheet: InputSheet) -> list[str]:
    """Those with a cell of three runs or more. Four numbers may be a box."""
    texts = (column for column in sheet.frame if column.dtype == pl.String)
    return [column.name for column in texts if column.str.contains(_SEVERAL_RUNS).any()]


def has_boxes(sheet: InputSheet) -> bool:
    return sheet.named([name for name in BOX_COLUMNS if name not in RUN_LENGTH_COLUMNS]) is not None


def _sizes_in(sheet: InputSheet, images: Sequence[str]) -> dict[str, Any] | None:
    """Beside a box, a plain height and width are the box's."""
    plain = not has_boxes(sheet)
    columns = [sheet.named([f"image {side}", *[side] * plain]) for side in ("height", "width")]
    if not (columns[0] and columns[1]):
        return None
    sizes = zip(*(sheet.numbers(column).tolist() for column in filter(None, columns)), strict=True)
    return sheet.by_key(images, sizes, TWO_SIZES)


def _runs(sheet: InputSheet, row: int, column: str, text: str | None) -> Ints:
    text = (text or "").strip()
    if text in ("", "-1", "-1.0"):
        return np.empty((0, 2), np.int64)
    if not _NUMBERS.fullmatch(text) or len(numbers := text.split()) % 2:
        problem = f"{text[:40]!r} is not pairs of a start and a length, or -1 for no mask."
        raise sheet.error(row, column, f"{problem} Export it again; spreadsheets cut long cells.")
    return np.array(numbers, np.int64).reshape(-1, 2)


def _kind(sheet: InputSheet, runs: Sequence[Ints], pixels: Ints, given: str | None) -> str:
    """Absolute runs rise and never overlap. Relative ones, laid end to end, fit in the image."""
    if not any(map(len, runs)):
        return "relative"
    rising = all((row[:, 0] >= np.append(1, row[:-1].sum(axis=1))).all() for row in runs)
    fitting = all(row.sum() <= most for row, most in zip(runs, pixels, strict=True))
    if rising and fitting and given is None:
        raise InputError(
            f"{sheet.name}: each run's start may be counted from the run before, as in SIIM, or "
            f"from the first pixel. Pass {option('run_lengths', 'relative')} or "
            f"{option('run_lengths', 'absolute')}.",
            kind="two_readings",
        )
    kind = given or ("absolute" if rising else "relative")
    if given is None:
        sheet.note(f"read the starts of the runs as {kind} ({option('run_lengths')}).")
    return kind


def _spans(runs: Ints, kind: str) -> Ints:
    """(runs, 2): the first pixel of each, from 0, and the one after its last."""
    if kind == "relative":
        return np.cumsum(runs).reshape(-1, 2)
    return np.cumsum(runs, axis=1) - 1


def rle_of_spans(parts: Sequence[Ints], size: Ints) -> dict[str, Any]:
    """The union of spans, as COCO's counts."""
    spans = np.concatenate(parts)
    first, stop = spans[np.argsort(spans[:, 0])].T
    stop = np.maximum.accumulate(stop)
    first = np.maximum(first, np.append(0, stop)[:-1])
    counts = np.diff(np.column_stack([first, stop]).ravel(), prepend=0, append=size.prod())
    return {"size": size, "counts": counts}
