"""A checked, immutable list of masks."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import index_of
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import as_ids, shared_index
from fastcxr._runtime.immutable import Immutable
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.data.image_sizes import check_sides
from fastcxr.localization.mask_values import (
    NOT_BINARY,
    SEVERAL_VALUES,
    check_all_named,
    check_one_value,
    class_names,
    mask_stack,
)
from fastcxr.localization.names import describe
from fastcxr.localization.regions import Regions, runs_of
from fastcxr.localization.rle import is_rle, read_rle


class Masks(Immutable):
    """Masks with what is known about each, kept as runs of pixels.

    Parameters
    ----------
    masks : array-like of shape (n, height, width), or list of arrays and COCO RLE dictionaries
        An array holds 0 and one other value, such as 1 or 255. RLE is never decoded.
    label : array-like of shape (n,), or one value for all masks, optional
        The finding.
    image : array-like of shape (n,), or one value for all masks, optional
        The image's id.
    classes : mapping or list, optional
        For arrays of class indexes, in place of `label`: `{1: "Lung", 2: "Heart"}`, or the
        indexes alone. Each array becomes a mask for each class. An index whose name is
        None is background. Images are numbered by default.

    Attributes
    ----------
    image_size : ndarray of shape (masks, 2)
        The height and width of each mask.

    Examples
    --------
    >>> Masks([{"size": [2, 3], "counts": [1, 2, 3]}], label="Mass").image_size.tolist()
    [[2, 3]]
    >>> Masks([[[0, 1, 2]]], classes={1: "Lung", 2: "Heart"}).label.tolist()
    ['Lung', 'Heart']
    """

    label: Array | None
    image: Array | None
    image_size: Ints
    _regions: Regions
    # The images and labels before any selection, so that what a slice leaves out is known.
    _listed: tuple[Array | None, Array | None]
    _file_names: Mapping[str, str] | None = None  # by image, where a file gave both

    def __init__(
        self,
        masks: ArrayLike,
        *,
        label: ArrayLike = None,
        image: ArrayLike = None,
        classes: Mapping[int, Any] | ArrayLike = None,
    ):
        items = [masks] if is_rle(masks) else masks
        if classes is not None and (label is not None or holds_rle(items)):
            raise InputError(
                f"{option('classes')} names the labels in arrays of class indexes. Pass no RLE, "
                f"and leave out {option('label', flag='--labels')}."
            )
        if not holds_rle(items):
            items = _Separately(items, classes)
        for name, values in {"label": label, "image": image}.items():
            self._set(**{name: None if values is None else _column(values, name, len(items))})
        shared_index({"label": index_of(label), "image": index_of(image)})
        parts = self._binary(items) if classes is None else self._by_class(items, classes)
        self._set(_regions=Regions.join([runs for runs, _ in parts]))
        self._set(image_size=np.array([size for _, size in parts], np.int64).reshape(-1, 2))
        self._set(_listed=(self.image, self.label))

    def _binary(self, items: Any) -> list[tuple[Ints, tuple[int, ...]]]:
        parts: list[tuple[Ints, tuple[int, ...]]] = []
        values = np.zeros(len(items))
        for position, item in enumerate(items):
            what = describe("mask", position, self.image, self.label)
            if is_rle(item):
                parts.append(read_rle(item, what))
                continue
            pixels = _pixels(item, what)
            inside, values[position] = pixels != 0, (highest := pixels.max())
            if highest > 1 and np.count_nonzero(inside) != np.count_nonzero(pixels == highest):
                raise InputError(f"{what} {SEVERAL_VALUES}.")
            parts.append((runs_of(inside), pixels.shape))
        check_one_value(values, self.image, self.label)
        return parts

    def _by_class(self, items: Any, classes: Any) -> list[tuple[Ints, tuple[int, ...]]]:
        every, parts = class_names(classes), []
        names = {index: name for index, name in every.items() if name is not None}
        unnamed: dict[float, str] = {}
        for position, item in enumerate(items):
            pixels = _pixels(item, what := describe("mask", position, self.image, None))
            others = pixels != 0
            for index in names:
                parts.append((runs_of(inside := pixels == index), pixels.shape))
                others &= ~inside
            for value in set(np.unique(pixels[others]).tolist()) - every.keys():
                unnamed.setdefault(value, what)
        check_all_named(every, unnamed)
        images = np.arange(len(items)) if self.image is None else self.image
        self._set(image=np.repeat(images, len(names)))
        self._set(label=np.tile(as_ids(list(names.values()), "classes"), len(items)))
        return parts

    def __len__(self) -> int:
        return len(self.image_size)

    def __getitem__(self, which: Any) -> "Masks":
        """Some of the masks, by a slice, positions or booleans."""
        kept, part = np.atleast_1d(np.arange(len(self))[which]), object.__new__(Masks)
        for name in ("label", "image", "image_size"):
            column = getattr(self, name)
            part._set(**{name: None if column is None else column[kept]})
        part._set(_regions=self._regions.take(kept))
        part._set(_listed=self._listed, _file_names=self._file_names)
        return part

    def _with_empty(self, sizes: Mapping[tuple[str, str | None], ArrayLike]) -> "Masks":
        """With an empty mask of that size for each (image, label)."""
        if not sizes:
            return self
        longer, (rects, starts), listed = self[:], self._regions, []
        added = zip(*sizes, strict=True)
        for name, ids, before in zip(("image", "label"), added, self._listed, strict=True):
            if (column := getattr(self, name)) is not None and before is not None:
                longer._set(**{name: np.concatenate([column.astype(str), ids])})
                before = np.concatenate([before.astype(str), ids])
            listed.append(before)
        longer._set(image_size=np.vstack([self.image_size, *sizes.values()]).astype(np.int64))
        longer._set(_regions=Regions(rects, np.pad(starts, (0, len(sizes)), "edge")))
        longer._set(_listed=tuple(listed))
        return longer

    def _setting_aside(self, images: Array) -> "Masks":
        """Knowing that these other images were left out on purpose."""
        labels = None if self.label is None else np.unique(self.label).astype(str)
        added = (
            (images, None)
            if labels is None
            else (np.repeat(images, len(labels)), np.tile(labels, len(images)))
        )
        listed = (
            None
            if before is None or more is None
            else np.concatenate([before.astype(str), more.astype(str)])
            for before, more in zip(self._listed, added, strict=True)
        )
        knowing = self[:]
        knowing._set(_listed=tuple(listed))
        return knowing

    def _with_every_label(self, more_images: Mapping[str, ArrayLike]) -> "Masks":
        """With an empty mask wherever an image lacks a label. `more_images` have their sizes."""
        assert self.image is not None
        images = self.image.astype(str).tolist()
        labels = [None] * len(self) if self.label is None else self.label.astype(str).tolist()
        sizes = {**more_images, **dict(zip(images, self.image_size, strict=True))}
        every = itertools.product(sizes, dict.fromkeys(labels))
        listed = set(zip(images, labels, strict=True))
        return self._with_empty({key: sizes[key[0]] for key in every if key not in listed})

    def _joined(self) -> "Masks":
        """One mask for each image and label, in the order in which they first come."""
        columns = [ids.astype(str) for ids in (self.image, self.label) if ids is not None]
        _, first, group = np.unique(np.column_stack(columns), True, True, axis=0)
        joined, group = self[np.sort(first)], np.argsort(np.argsort(first))[group.ravel()]
        if (differs := (joined.image_size[group] != self.image_size).any(axis=1)).any():
            what = describe("mask", int(np.argmax(differs)), self.image, self.label)
            raise InputError(f"{what} has parts of different sizes. Give each image one size.")
        joined._set(_regions=self._regions.merged(group, len(first)))
        return joined

    def __repr__(self) -> str:
        given = "".join(
            f", {name}" for name in ("label", "image") if getattr(self, name) is not None
        )
        return f"Masks({len(self):,}{given})"


def holds_rle(masks: object) -> bool:
    return is_rle(masks) or (isinstance(masks, list | tuple) and any(map(is_rle, masks)))


class _Separately:
    """The masks of a stack, one in memory at a time."""

    def __init__(self, masks: ArrayLike, classes: Any = None) -> None:
        self._stack = mask_stack(masks, classes)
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


def _pixels(item: Any, what: str) -> Array:
    (pixels,) = [item] if type(item) is np.ndarray and item.ndim == 2 else _Separately([item])
    check_sides(pixels.shape[0], pixels.shape[1], what)
    if pixels.dtype.kind in "if":
        if not np.isfinite(pixels).all():
            raise InputError(f"{what} holds NaN or infinity. Give every pixel a value.")
        if ((pixels < 1) & (pixels != 0)).any():
            raise InputError(f"{what} {NOT_BINARY}.")
    return pixels
