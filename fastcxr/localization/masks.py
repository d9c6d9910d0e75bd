"""A checked, immutable list of masks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import index_of
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import as_ids, shared_index
from fastcxr._runtime.immutable import Immutable
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.localization.regions import Regions, check_sides, runs_of
from fastcxr.localization.rle import is_rle, read_rle
from fastcxr.localization.stacks import as_stack

NOT_BINARY = (
    "is not a mask: it has values below 0 or between 0 and 1. Cut it yourself, or score it as a "
    "map, with cam_overlap"
)


class Masks(Immutable):
    """Masks with what is known about each, kept as runs of pixels.

    Parameters
    ----------
    masks : (n, height, width), or a list of arrays and COCO RLE dictionaries
        In an array, any pixel that is not 0 belongs to the mask. RLE is never decoded.
    label, image : (n,), or one value for all masks
        The finding, and the image's id.

    Attributes
    ----------
    image_size : (n, 2)
        The height and width of each mask.

    Examples
    --------
    >>> Masks([{"size": [2, 3], "counts": [1, 2, 3]}], label="Mass").image_size.tolist()
    [[2, 3]]
    """

    label: Array | None
    image: Array | None
    image_size: Ints
    _regions: Regions

    def __init__(self, masks: ArrayLike, *, label: ArrayLike = None, image: ArrayLike = None):
        items = [masks] if is_rle(masks) else masks
        if not holds_rle(items):
            items = _Separately(items)
        for name, values in {"label": label, "image": image}.items():
            self._set(**{name: None if values is None else _column(values, name, len(items))})
        shared_index({"label": index_of(label), "image": index_of(image)})
        parts = [
            _read(item, describe("mask", i, self.image, self.label)) for i, item in enumerate(items)
        ]
        self._set(_regions=Regions.join([runs for runs, _ in parts]))
        self._set(image_size=np.array([size for _, size in parts], np.int64).reshape(-1, 2))

    def __len__(self) -> int:
        return len(self.image_size)

    def __getitem__(self, which: Any) -> "Masks":
        """Some of the masks, by a slice, positions or booleans."""
        kept, part = np.atleast_1d(np.arange(len(self))[which]), object.__new__(Masks)
        for name in ("label", "image", "image_size"):
            column = getattr(self, name)
            part._set(**{name: None if column is None else column[kept]})
        part._set(_regions=self._regions.take(kept))
        return part

    def __repr__(self) -> str:
        given = "".join(
            f", {name}" for name in ("label", "image") if getattr(self, name) is not None
        )
        return f"Masks({len(self):,}{given})"


def holds_rle(masks: object) -> bool:
    return is_rle(masks) or (isinstance(masks, list | tuple) and any(map(is_rle, masks)))


def describe(what: str, position: int, image: Array | None, label: Array | None) -> str:
    """Name a row in a message: "The Mass map of image 00001.png"."""
    named = what if label is None else f"{label[position]} {what}"
    where = f"at position {position}" if image is None else f"of image {image[position]}"
    return f"The {named} {where}"


class _Separately:
    """The masks of a stack, one in memory at a time."""

    def __init__(self, masks: ArrayLike) -> None:
        self._stack = as_stack(masks, "masks")
        if self._stack.shape[1:] not in ((), (1,)):
            raise InputError(
                f"masks has {self._stack.shape[1]} for each image. Reshape it to (n, height, "
                "width), and give each mask its image and label."
            )

    def __len__(self) -> int:
        return self._stack.shape[0]

    def __iter__(self) -> Iterator[Array]:
        positions = np.arange(len(self))
        for block in np.split(
            positions, np.flatnonzero(np.diff(self._stack.blocks(positions))) + 1
        ):
            maps, which = self._stack.read(block)
            yield from (maps[position] for position in which)


def _column(values: ArrayLike, name: str, n_masks: int) -> Array:
    ids = as_ids([values] * n_masks if np.isscalar(values) else values, name)
    if len(ids) != n_masks:
        raise InputError(
            f"{name} has {len(ids):,} values, but there are {n_masks:,} masks. Pass one per mask."
        )
    return ids


def _read(item: Any, what: str) -> tuple[Ints, tuple[int, int]]:
    if is_rle(item):
        return read_rle(item, what)
    (pixels,) = [item] if type(item) is np.ndarray and item.ndim == 2 else _Separately([item])
    height, width = pixels.shape
    check_sides(height, width, what)
    if pixels.dtype.kind != "b":
        if not np.isfinite(pixels).all():
            raise InputError(f"{what} holds NaN or infinity. Give every pixel a value.")
        if ((pixels < 1) & (pixels != 0)).any():
            raise InputError(f"{what} {NOT_BINARY}.")
    return runs_of(pixels != 0), (height, width)
