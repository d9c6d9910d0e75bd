"""A table of the images' pixel spacing."""

from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.matching.ids import match_ids
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.localization.inputs.spacing import spacing_columns

_SIDES = (("height", "image height", "rows"), ("width", "image width", "columns"))
# As DICOM writes a pair, "0.14\0.14", or as pydicom prints it, "[0.14, 0.14]".
_PAIR = r"^[\[(]?\s*'?([\d.]+)'?\s*(?:\\|,\s)\s*'?([\d.]+)'?\s*[\])]?$"


def read_spacing(
    path: PathLike, images: Array, mask_sizes: Ints | None, reader: Reader
) -> dict[Any, tuple[float, float]]:
    """(row, column) for each of the images that the table has. `mask_sizes` go with `images`."""
    sheet = reader.table(path, expect=["spacing", "pixel spacing", "row spacing", "column spacing"])
    ids = sheet.ids(sheet.require_id())
    columns = spacing_columns(sheet.columns, sheet.name)
    found = match_ids(images.tolist(), ids, reader, sheet.name)
    listed = found >= 0
    spacing = _pairs(sheet, columns)
    is_needed = ids.is_in(ids.gather(found[listed]).to_list()).to_numpy()
    if (wrong := is_needed & ~(spacing > 0).all(axis=1)).any():
        problem = "the spacing must be positive: the size of a pixel in millimetres."
        raise sheet.error(int(np.argmax(wrong)), None, problem)
    sheet.take(is_needed).by_key(
        ids.filter(is_needed),
        map(tuple, spacing[is_needed].tolist()),
        "the image has another spacing on an earlier line. Keep one.",
    )
    if mask_sizes is not None:
        _check_same_pixels(sheet.take(found[listed]), mask_sizes[listed])
    pairs = spacing[found[listed]].tolist()
    return {
        image: (row, column) for image, (row, column) in zip(images[listed], pairs, strict=True)
    }


def _pairs(sheet: InputSheet, columns: list[str]) -> Floats:
    """(lines, 2), from two columns, or from one that holds numbers or pairs."""
    if len(columns) == 1 and not sheet.is_numeric(columns[0]):
        parts = sheet.text(columns[0]).str.extract_groups(_PAIR).struct.unnest()
        if parts.null_count().item(0, 0) < len(sheet):
            return np.asarray(parts.cast(pl.Float64, strict=False).to_numpy())
    return np.column_stack([sheet.numbers(column) for column in (columns[0], columns[-1])])


def _check_same_pixels(sheet: InputSheet, mask_sizes: Ints) -> None:
    """A DICOM's spacing is the original image's, and masks are often drawn on a small copy."""
    columns = [column for names in _SIDES if (column := sheet.named(names))]
    if len(columns) < len(_SIDES):
        return
    sizes = np.column_stack([sheet.numbers(column) for column in columns])
    if (differs := (np.abs(sizes - mask_sizes) > 0).any(axis=1)).any():
        line = int(np.argmax(differs))
        raise InputError(
            f"{sheet.place(line)}: the image has {sizes[line, 0]:g} x {sizes[line, 1]:g} pixels, "
            f"and its true mask {mask_sizes[line, 0]} x {mask_sizes[line, 1]}, so the spacing may "
            "be that of either. Give the spacing of the mask's pixels (the image's spacing times "
            f"its side, over the mask's side), and remove {columns[0]!r} and {columns[1]!r}.",
            kind="two_readings",
        )
