"""Ids, points and probabilities in pandas or Polars frames, whose columns are found by name."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import as_ids
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.data.findings import name_key
from fastcxr.localization.inputs.names import spelled_like
from fastcxr.localization.inputs.truth import Truth

_IMAGE_COLUMNS = ("image", "image id", "id", "image index", "path", "file name")
_LABEL_COLUMNS = ("label", "finding", "finding label")
_PROBABILITY_COLUMNS = ("probability", "prob", "score")


def is_data_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def images_in_frame(frame: Any, table: str) -> Array:
    """The image ids. An unnamed index of numbers is none, since sorting or filtering leaves one."""
    columns = _columns_of(frame)
    if (images := _column_named(columns, _IMAGE_COLUMNS)) is None:
        raise InputError(
            f"{table} has the columns {listing(columns, 12)}. Give it the ids in one named image.",
            kind="no_column",
        )
    return as_ids(images, "image")


def points_in_frame(frame: Any) -> dict[tuple[str, ...], list[Floats]]:
    """From a row for each point, to {(image, label): points}. Labels are optional."""
    columns = _columns_of(frame)
    keys = _keys(columns)
    x, y = (_column_named(columns, [axis]) for axis in "xy")
    if keys is None or x is None or y is None:
        raise InputError(
            f"The frame of points has the columns {listing(columns)}. Name them image, x and y, "
            "and label if there is one.",
            kind="no_column",
        )
    points: dict[tuple[str, ...], list[Floats]] = {}
    coordinates = np.column_stack([as_floats(x, "x"), as_floats(y, "y")])
    for key, point in zip(keys, coordinates, strict=True):
        points.setdefault(key, []).append(point)
    return points


def probabilities_in_frame(
    frame: Any, truth: Truth, positions: Ints, shape: tuple[int, ...]
) -> Any:
    """A mapping by image and label if the frame has ids, or else an array in the maps' layout.

    It has a row for each map, or a row for each image and a column for each finding. `positions`
    says where each row's map lies in a stack of `shape`.
    """
    columns = _columns_of(frame)
    keys = _keys(columns)
    of_findings = _finding_columns(columns, truth)
    if keys is None and (not of_findings or len(frame) != shape[0]):
        return frame
    if keys is None:  # its rows follow the stack, but its columns go by name
        assert truth.label is not None
        values = np.zeros((shape[0], math.prod(shape[1:])))
        for finding in np.unique(truth.label).astype(str).tolist():
            if finding not in of_findings:
                raise _no_probabilities(columns)
            maps = positions[(truth.label.astype(str) == finding) & (positions >= 0)]
            values.flat[maps] = as_floats(of_findings[finding], finding)[maps // values.shape[1]]
        return values.reshape(shape)
    entries: list[tuple[tuple[str, ...], float]]
    if of_findings:
        entries = [
            ((key[0], finding), value)
            for finding, column in of_findings.items()
            for key, value in zip(keys, as_floats(column, finding), strict=True)
        ]
    elif (column := _column_named(columns, _PROBABILITY_COLUMNS)) is not None:
        entries = list(zip(keys, as_floats(column, "probabilities"), strict=True))
    else:
        raise _no_probabilities(columns)
    found: dict[tuple[str, ...], float] = {}
    for key, value in entries:
        if found.setdefault(key, value) != value and not np.isnan(value):
            raise InputError(f"{', '.join(key)} has two probabilities. Keep one.")
    return found


def _no_probabilities(columns: Mapping[str, Any]) -> InputError:
    return InputError(
        f"The frame of probabilities has the columns {listing(columns, 20)}. Give it one for each "
        "finding of the truth, or the columns image, label and probability.",
        kind="no_column",
    )


def _columns_of(frame: Any) -> dict[str, Any]:
    """With a pandas index that has a name, or that holds text and is then taken for image ids."""
    columns = {str(name): frame[name] for name in frame.columns}
    if hasattr(frame, "iloc"):
        for level, name in enumerate(frame.index.names):
            values = frame.index.get_level_values(level).to_numpy()
            if name is not None:
                columns.setdefault(str(name), values)
            elif values.dtype.kind in "OU" and _column_named(columns, _IMAGE_COLUMNS) is None:
                columns["image"] = values
    return columns


def _column_named(columns: Mapping[str, Any], names: Sequence[str]) -> Any:
    wanted = set(map(name_key, names))
    found = [name for name in columns if name_key(name) in wanted]
    if len(found) > 1:
        raise InputError(
            f"Each of the columns {listing(found)} could be the {names[0]}. Keep one.",
            kind="two_columns",
        )
    return columns[found[0]] if found else None


def _keys(columns: Mapping[str, Any]) -> list[tuple[str, ...]] | None:
    """Each row's image and any label; None without a column of images."""
    images, labels = (_column_named(columns, names) for names in (_IMAGE_COLUMNS, _LABEL_COLUMNS))
    if images is None:
        return None
    ids = [as_ids(images, "image")] + ([] if labels is None else [as_ids(labels, "label")])
    return list(zip(*(column.astype(str).tolist() for column in ids), strict=True))


def _finding_columns(columns: Mapping[str, Any], truth: Truth) -> dict[str, Any]:
    """The columns that are named after findings of the truth, in its spelling."""
    if truth.label is None:
        return {}
    findings = set(truth.label.astype(str).tolist())
    spelled = spelled_like(np.array(list(columns)), truth.label)[0].tolist()
    named = zip(spelled, columns.values(), strict=True)
    return {name: column for name, column in named if name in findings and not name.isdecimal()}
