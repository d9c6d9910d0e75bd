"""The size of each image's pixels, from numbers, a mapping or a data frame."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Floats
from fastcxr.data.per_label import names_labels
from fastcxr.localization.inputs.frames import images_in_frame

# In millimetres. Far beyond any pixel, and near enough to 1 that no square overflows.
_LIMITS = (1e-6, 1e6)
_SPACING = "(?:imager)?(?:pixel)?spacing"
_COLUMNS = {
    "row": re.compile(f"(?:row|y){_SPACING}(?:mm)?|{_SPACING}(?:row|y)(?:mm)?"),
    "column": re.compile(f"(?:column|col|x){_SPACING}(?:mm)?|{_SPACING}(?:column|col|x)(?:mm)?"),
    "both": re.compile(f"{_SPACING}(?:mm)?"),
}


def spacing_by_row(given: Any, image: Array | None, n_rows: int) -> Floats:
    """(rows, 2): the distance between two rows of pixels, and between two columns."""
    if hasattr(given, "columns"):
        given = _entries_of_frame(given)
    elif names_labels(given):
        given = list(given.items())
    else:
        return _checked(_in_order(as_floats(given, "spacing"), image, n_rows), None)
    if image is None:
        raise InputError(
            f"{option('spacing')} goes by image id, and the truth has none. Pass it as "
            "fx.Masks(masks, image=ids).",
            kind="option",
        )
    return _checked(_by_id(given, image), image)


def spacing_columns(names: Iterable[str], table: str) -> list[str]:
    """A table's one column of spacing, or those of its rows and then of its columns."""
    plain = {name: re.sub("[^a-z]", "", str(name).lower()) for name in names}
    row, column, both = (
        [name for name in plain if pattern.fullmatch(plain[name])] for pattern in _COLUMNS.values()
    )
    if sorted(map(len, (row + column, both))) == [0, 1 if both else 2] and len(row) == len(column):
        return row + column + both
    raise InputError(
        f"{table} needs one column named spacing, or two named row_spacing and column_spacing, in "
        f"millimetres for the pixels of the true masks. It has {listing(plain, 12)}.",
        kind="no_column",
    )


def _entries_of_frame(frame: Any) -> list[tuple[Any, Any]]:
    columns = spacing_columns(frame.columns, "The table of spacing")
    ids = images_in_frame(frame, "The table of spacing")
    values = np.column_stack([as_floats(frame[name], "spacing") for name in columns])
    return list(zip(ids.tolist(), values, strict=True))


def _in_order(numbers: Floats, image: Array | None, n_rows: int) -> Floats:
    """Two numbers are always a pair, so a value for each image comes as a column or as pairs."""
    if numbers.shape in ((), (1,), (2,)):
        return np.full((n_rows, 2), numbers)
    position = np.arange(n_rows)
    if image is not None:
        _, first, of_row = np.unique(image, return_index=True, return_inverse=True)
        position = np.argsort(np.argsort(first))[of_row]
    n_images = int(position.max()) + 1
    if numbers.shape not in ((n_images, 1), (n_images, 2)):
        raise InputError(
            f"{option('spacing')} has the shape {numbers.shape}. Pass one number, (row, column), "
            f"a mapping from image id, or an array of ({n_images}, 1) or ({n_images}, 2) with a "
            "line for each image. Volumes are not scored.",
            kind="option",
        )
    return np.full((n_rows, 2), numbers[position])


def _by_id(entries: Iterable[tuple[Any, Any]], image: Array) -> Floats:
    ids = image.astype(str).tolist()
    wanted = dict.fromkeys(ids)
    known: dict[str, Floats] = {}
    for key, value in entries:
        if (name := id_text(key)) not in wanted:
            continue
        numbers = as_floats(value, "spacing")
        if numbers.shape not in ((), (1,), (2,)):
            problem = f"The spacing of image {name} must be one number, or (row, column)."
            raise InputError(problem, kind="option")
        pair = np.full(2, numbers)
        if not np.array_equal(known.setdefault(name, pair), pair, equal_nan=True):
            raise InputError(f"Image {name} has two spacings. Keep one.", kind="option")
    if absent := [name for name in wanted if name not in known]:
        problem = f"{option('spacing')} has no entry for {listing(absent)}. Add every image."
        raise InputError(problem, kind="option")
    return np.array([known[name] for name in ids])


def _checked(spacing: Floats, image: Array | None) -> Floats:
    valid = ((spacing >= _LIMITS[0]) & (spacing <= _LIMITS[1])).all(axis=1)
    if not valid.all():
        row = int(np.argmin(valid))
        whose = "" if image is None else f" for image {image[row]}"
        raise InputError(
            f"{option('spacing')} is {spacing[row, 0]:g} by {spacing[row, 1]:g}{whose}. It must be "
            "positive: the size of a pixel in millimetres, such as 0.14.",
            kind="option",
        )
    return spacing


def spacing_setting(given: Any, by_row: Floats) -> list[float] | str:
    """As a result records it."""
    is_one = not (isinstance(given, Mapping) or hasattr(given, "columns") or names_labels(given))
    pair: list[float] = by_row[0].tolist()
    return pair if is_one and np.ndim(given) < 2 else "varies"
