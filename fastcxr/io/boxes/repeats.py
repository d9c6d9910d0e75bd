"""Files that hold the boxes of several radiologists, or of several models."""

import shlex
from collections.abc import Iterator

import numpy as np
import polars as pl

from fastcxr._runtime.messages import option
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Array
from fastcxr.data.boxes import Boxes, with_columns
from fastcxr.data.patients import as_array
from fastcxr.detection.merging import SAME_FINDING, count_repeats
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.sheets.two_readings import Reading, undecided

_MOST_SOURCES = 50
_IMAGES = 500  # that are looked at
_SAME_DETECTION = 0.75  # above the IoU at which detectors suppress their own repeats


def with_radiologists(truth: BoxFile) -> BoxFile:
    """Where boxes repeat and no column says who drew them, each counts as another person's."""
    if truth.radiologist is not None:
        return truth
    boxes = with_columns(truth.boxes, query=None)
    if not count_repeats(boxes, SAME_FINDING):
        return truth
    for _, people in _sources(truth, SAME_FINDING, 2):
        return truth.with_columns(radiologist=people)
    # Two findings may overlap, as people do in photographs, but they seldom do.
    many = count_repeats(boxes, 0.5) >= max(len(boxes) / 5, 2)
    if many or count_repeats(boxes, 1 - 1e-9):
        return truth.with_columns(radiologist=np.arange(len(boxes)))
    return truth


def check_one_model(model: BoxFile) -> None:
    """Refuse a table whose boxes repeat under the values of a column, such as of checkpoints."""
    for column, values in _sources(model, _SAME_DETECTION, 3):
        readings = (
            Reading(
                value,
                f"{value} is to be scored",
                option(
                    "where",
                    python=f"where={ {column: value}!r}",
                    flag=f"--where {shlex.quote(f'{column}={value}')}",
                ),
            )
            for value in factorize(values)[0].astype(str).tolist()
        )
        problem = f"The boxes of {model.name} repeat under each value of {column!r}, as of models."
        raise undecided(problem, readings, kind="pooled_models")


def _sources(file: BoxFile, iou: float, least: int) -> Iterator[tuple[str, Array]]:
    """Each column under whose values the boxes repeat each other, though never under one value."""
    sheet, rows, image = file.sheet, file.row_of_box, file.boxes.image
    if sheet is None or rows is None or image is None or len(rows) <= least:
        return
    codes = factorize(image)[1]
    some = np.flatnonzero(codes < _IMAGES)
    for column in sheet.columns:
        if column in file.role_columns:
            continue
        values = sheet.text(column).gather(rows[some])
        if not values.has_nulls() and _may_name_sources(values, codes[some]):
            boxes: Boxes = file.boxes[some]
            repeats = count_repeats(boxes, iou)
            if repeats >= least and count_repeats(boxes, iou, as_array(values)) >= 0.9 * repeats:
                yield column, as_array(sheet.text(column).gather(rows).fill_null(""))


def _may_name_sources(values: pl.Series, image: Array) -> bool:
    """Few values, which differ within an image and do not just count its boxes."""
    if not 2 <= values.n_unique() <= min(_MOST_SOURCES, len(values) // 2):
        return False
    frame = pl.DataFrame({"image": image, "value": values})
    distinct = frame.n_unique()
    is_counter = distinct == len(values) and values.str.contains(r"^\d+$").all()
    return distinct > frame["image"].n_unique() and not is_counter
