"""A table of the images' sizes."""

from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.data.image_sizes import is_whole
from fastcxr.io.boxes.layouts.box_rows import TWO_SIZES
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.matching.ids import match_ids
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.overrides import column_option

_SIDES = {
    "height": ("height", "image height", "rows", "dim0", "h"),
    "width": ("width", "image width", "columns", "dim1", "w"),
}


def read_sizes(
    path: PathLike, images: ArrayLike, reader: Reader, file_names: Array | None = None
) -> dict[Any, tuple[float, float]]:
    """(height, width) for each of the images that the table has, by id or else by file name."""
    sheet = reader.table(path, expect=[name for names in _SIDES.values() for name in names])
    ids = sheet.ids(sheet.require_id())
    columns = [
        sheet.find(f"image_{side}", ()) or sheet.require(side, _SIDES[side]) for side in _SIDES
    ]
    sizes = np.column_stack([sheet.numbers(column) for column in columns])
    if (wrong := ~is_whole(sizes)).any():
        remedy = f"Correct it, or check {option('decimal')}."
        problem = f"a side is not a whole number of pixels. {remedy}"
        raise sheet.error(int(np.argmax(wrong)), None, problem)
    by_id = sheet.by_key(ids, map(tuple, sizes.tolist()), TWO_SIZES)
    images = np.asarray(images).tolist()
    found = match_ids(images, ids, reader, sheet.name)
    if file_names is not None and (found < 0).all():
        found = match_ids(file_names, ids, reader, sheet.name)
    if (found < 0).all():
        problem = f"{sheet.name} has none of the truth's images, such as {images[0]}."
        raise InputError(f"{problem} Name its ids with {column_option('id')}.", kind="no_shared_id")
    return {
        image: by_id[name]
        for image, name, row in zip(images, ids[found.clip(0)], found, strict=True)
        if row >= 0
    }
