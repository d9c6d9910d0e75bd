"""`Masks`, and what their pixels may be: 0 and one other value, or class indexes."""

import copy
import itertools
import shlex
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import index_of
from fastcxr._runtime.errors import InputError, check_integer, listing
from fastcxr._runtime.ids import as_ids, id_text, shared_index
from fastcxr._runtime.immutable import Immutable
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.cohort import DESCRIBE_PARAMETERS, StudySample
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.image_sizes import check_sides
from fastcxr.localization.inputs.loaded_maps import LoadedMaps
from fastcxr.localization.inputs.mask_pixels import (
    FilledCounts,
    PackedRegions,
    ValueRuns,
    is_speckled,
)
from fastcxr.localization.inputs.names import describe_region
from fastcxr.localization.inputs.regions import Regions
from fastcxr.localization.inputs.rle import is_rle, read_rle
from fastcxr.localization.inputs.stacks import NO_VOLUMES, Stack, as_stack
from fastcxr.results.description import describe_regions
from fastcxr.results.table import Table

# A mask that is drawn in one colour is filled with this plus 0xRRGGBB.
COLOURED = 1 << 24
MOST_CLASSES = 32  # a picture with more values is a radiograph or a heat map

_AS_MAP = (
    f"score it as a map, {option('masks', python='with cam_overlap', flag='without --masks')}: "
    f"pass {option('normalize', None)} and a {option('threshold')} in its units"
)
_CLASSES = option(
    "classes", python="classes={1: 'Lung', 2: 'Heart'}", flag="--classes 1=Lung,2=Heart"
)


class Masks(Immutable):
    """Masks with what is known about each, kept as runs of pixels, or as bits if speckled.

    Parameters
    ----------
    masks : array-like of shape (n, height, width), or list of arrays and COCO RLE dictionaries
        An array holds 0 and one other value, such as 1 or 255. RLE is never decoded. With
        `classes`, it holds class indexes, or is one-hot, as (n, classes, height, width).
    label : array-like of shape (n,), or one value for all masks, optional
        The finding.
    image : array-like of shape (n,), or one value for all masks, optional
        The image's id.
    classes : mapping or list, optional
        For arrays of class indexes, in place of `label`: `{1: "Lung", 2: "Heart"}`, or the
        indexes alone. Each array becomes a mask for each class. An index whose name is
        None is background, as is 0 unless it is named. In a one-hot array, the index is the
        channel. Images are numbered by default.
    n_threads : int, optional
        How many threads read the arrays.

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
    cohort: StudySample | None = None  # the patients and attributes that a reader found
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
        n_threads: int | None = None,
    ):
        items = [masks] if is_rle(masks) else masks
        if classes is not None and (label is not None or holds_rle(items)):
            raise InputError(
                f"{option('classes')} names the labels in arrays of class indexes. Pass no RLE, "
                f"and leave out {option('label', flag='--labels')}."
            )
        stack = None if holds_rle(items) else mask_stack(items, classes)
        n_items = len(items) if stack is None else stack.shape[0]
        for name, values in {"label": label, "image": image}.items():
            self._set(**{name: None if values is None else _column(values, name, n_items)})
        shared_index({"label": index_of(label), "image": index_of(image)})
        if stack is None:
            self._read_encoded(items)
        elif classes is not None:
            self._read_classes(stack, class_names(classes), n_threads)
        elif (channels := n_channels(stack)) > 1:
            raise unnamed_channels_error(channels)
        else:
            self._read_binary(stack, np.arange(n_items), n_threads)
        self._set(_listed=(self.image, self.label))

    def _describe(self, position: int) -> str:
        return describe_region("mask", position, self.image, self.label)

    def _read_encoded(self, items: Any) -> None:
        """RLE, among which there may be arrays."""
        parts = []
        fills = np.zeros(len(items))
        for position, item in enumerate(items):
            what = self._describe(position)
            if is_rle(item):
                parts.append(read_rle(item, what))
                continue
            if n_channels(stack := mask_stack([item])) > 1 or stack.shape[0] > 1:
                raise InputError(f"{what} has several layers. Pass it as (height, width).")
            pixels = stack.read(np.arange(1))
            check_sides(pixels.shape[0], pixels.shape[1], what)
            runs = ValueRuns.of(pixels)
            fills[position] = _checked_fill(runs.values, what)
            parts.append((runs.regions.rects, pixels.shape))
        check_one_value(fills, self.image, self.label)
        self._set(_regions=Regions.join([runs for runs, _ in parts]))
        self._set(image_size=np.array([size for _, size in parts], np.int64))

    def _read_binary(
        self, stack: Stack, positions: Ints, n_threads: int | None, is_one_hot: bool = False
    ) -> None:
        sizes = stack.sizes(positions)
        is_alike = stack.in_place and not is_one_hot and (sizes == sizes[0]).all()
        first_middle_last = positions[[0, len(positions) // 2, -1]]
        packs = is_alike and all(is_speckled(stack.one(at)) for at in first_middle_last)

        def trace(pixels: LoadedMaps, first: int) -> tuple[Regions, Floats]:
            check_sides(pixels.shape[0], pixels.shape[1], self._describe(first))
            if packs:
                counts = FilledCounts.of(pixels, Regions.empty(len(pixels)), kept=True)
                if are_masks(counts):
                    areas = counts.filled.astype(np.float64)
                    return PackedRegions(counts.words, areas, pixels.shape), counts.fill
            runs = ValueRuns.of(pixels)
            if is_one_hot:
                _check_one_hot(runs, lambda job: self._describe(first + job))
            fills = checked_fills(runs, lambda job: self._describe(first + job))
            return runs.regions, fills

        parts, fills = zip(*stack.in_batches(trace, positions, n_threads), strict=True)
        check_one_value(np.concatenate(fills), self.image, self.label)
        is_packed = all(isinstance(part, PackedRegions) for part in parts)
        regions = PackedRegions.of_parts(parts) if is_packed else Regions.chain(parts)
        self._set(_regions=regions, image_size=sizes)

    def _read_classes(
        self, stack: Stack, every: Mapping[int, str | None], n_threads: int | None
    ) -> None:
        """A mask for each image and named class."""
        names = {index: name for index, name in every.items() if name is not None}
        given = self.image
        positions = np.arange(stack.shape[0])
        self._set(image=np.repeat(positions if given is None else given, len(names)))
        self._set(label=np.tile(as_ids(list(names.values()), "classes"), len(positions)))
        if (channels := n_channels(stack)) > 1:
            if every.keys() | {0} != set(range(channels)):
                raise unnamed_channels_error(channels)
            named = np.add.outer(positions * channels, list(names)).ravel()
            self._read_binary(stack, named, n_threads, is_one_hot=True)
            return

        def trace(pixels: LoadedMaps, first: int) -> tuple[Regions, dict[float, str]]:
            def describe(job: int) -> str:
                return describe_region("mask", first + job, given, None)

            check_sides(pixels.shape[0], pixels.shape[1], describe(0))
            runs = ValueRuns.of(pixels, with_zeros=0 in names)
            regions = runs.by_class(list(names))
            has_others = len(regions.rects) < len(runs.values)
            return regions, _unnamed_values(runs, every, describe) if has_others else {}

        regions, unnamed = zip(*stack.in_batches(trace, positions, n_threads), strict=True)
        check_all_named(every, ChainMap(*unnamed))
        sizes = np.repeat(stack.sizes(positions), len(names), axis=0)
        self._set(_regions=Regions.chain(regions), image_size=sizes)

    def __len__(self) -> int:
        return len(self.image_size)

    def __getitem__(self, which: Any) -> "Masks":
        """Some of the masks, by a slice, positions or booleans."""
        kept = np.atleast_1d(np.arange(len(self))[which])
        part = object.__new__(Masks)
        for name in ("label", "image", "image_size"):
            column = getattr(self, name)
            part._set(**{name: None if column is None else column[kept]})
        part._set(_regions=self._regions.take(kept))
        part._set(_listed=self._listed, _file_names=self._file_names, cohort=self.cohort)
        return part

    @with_parameters(DESCRIBE_PARAMETERS)
    def describe(self, by: ArrayLike = None, *, attributes: str | Sequence[str] = ()) -> Table:
        """Make a paper's Table 1 of the images that `read_masks` read, as `Cohort.describe` does.

        Returns
        -------
        Table
            An image has a finding if its mask of that label is not empty.

        Examples
        --------
        >>> import fastcxr as fx, polars as pl
        >>> table = pl.DataFrame({"ImageId": ["a", "b"], "EncodedPixels": ["-1", "5000 3 1020 4"]})
        >>> [(row["label"], row["count"]) for row in fx.io.read_masks(table).describe().rows]
        [('Images', 2), ('Any finding', 1)]
        """
        drawn = self[self._regions.areas() > 0]
        return describe_regions(self.cohort, drawn.image, drawn.label, by, attributes)

    def _with_cohort(self, cohort: StudySample | None) -> "Masks":
        """The same masks, knowing the patients and attributes of their images."""
        masks = copy.copy(self)
        masks._set(cohort=cohort)
        return masks

    def _with_empty_masks(self, sizes: Mapping[tuple[str, str | None], ArrayLike]) -> "Masks":
        """With an empty mask of that size for each (image, label)."""
        if not sizes:
            return self
        longer = self[:]
        rects, starts = self._regions
        listed = []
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

    def _with_unscored_images(self, images: Array) -> "Masks":
        """The same masks, with a record that these other images were left out on purpose."""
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
        masks = self[:]
        masks._set(_listed=tuple(listed))
        return masks

    def _with_every_label(self, more_images: Mapping[str, ArrayLike]) -> "Masks":
        """With an empty mask wherever an image lacks a label. `more_images` have their sizes."""
        assert self.image is not None
        images = self.image.astype(str).tolist()
        labels = [None] * len(self) if self.label is None else self.label.astype(str).tolist()
        sizes = {**more_images, **dict(zip(images, self.image_size, strict=True))}
        every = itertools.product(sizes, dict.fromkeys(labels))
        listed = set(zip(images, labels, strict=True))
        return self._with_empty_masks({key: sizes[key[0]] for key in every if key not in listed})

    def _joined(self) -> "Masks":
        """One mask for each image and label, in the order in which they first come."""
        columns = [ids.astype(str) for ids in (self.image, self.label) if ids is not None]
        _, first, group = np.unique(np.column_stack(columns), True, True, axis=0)
        joined = self[np.sort(first)]
        group = np.argsort(np.argsort(first))[group.ravel()]
        if (differs := (joined.image_size[group] != self.image_size).any(axis=1)).any():
            what = describe_region("mask", int(np.argmax(differs)), self.image, self.label)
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


def _column(values: ArrayLike, name: str, n_masks: int) -> Array:
    ids = as_ids([values] * n_masks if np.isscalar(values) else values, name)
    if len(ids) != n_masks:
        raise InputError(
            f"{name} has {len(ids):,} values, but there are {n_masks:,} masks. Pass one per mask."
        )
    return ids


def checked_fills(runs: ValueRuns, describe: Callable[[int], str]) -> Floats:
    """The one value besides 0 that each mask holds, or 0 for an empty mask."""
    low, high = runs.extremes()
    for mask in np.flatnonzero((low != high) | ~is_fill(high)).tolist():
        _checked_fill(runs.values_of(mask), describe(mask))
    return high


def are_masks(counts: FilledCounts) -> bool:
    """If not, their runs tell why. One reason is harmless: -0.0 has other bits than 0.0."""
    return bool((counts.is_uniform & is_fill(counts.fill) & ~np.signbit(counts.fill)).all())


def is_fill(values: Floats) -> Bools:
    """Whether a mask may be filled with each value."""
    fits: Bools = (values == 0) | ((values >= 1) & (values < np.inf))
    return fits


def _checked_fill(values: Floats, what: str) -> float:
    """From the values besides 0 of one mask."""
    _check_values(values, what)
    if len(distinct := np.unique(values)) > 1:
        raise _several_values(what, distinct)
    return float(distinct.sum())


def _check_values(values: Floats, what: str) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"{what} holds NaN or infinity. Give every pixel a value.")
    if not is_fill(values).all():
        raise InputError(
            f"{what} is not a mask: it has values below 0 or between 0 and 1. Cut it yourself, or "
            f"{_AS_MAP}."
        )


def _unnamed_values(
    runs: ValueRuns, classes: Mapping[int, Any], describe: Callable[[int], str]
) -> dict[float, str]:
    """For each value that is no class, the first mask that holds it."""
    unnamed: dict[float, str] = {}
    is_other = ~np.isin(runs.values, [0, *classes])
    for mask in np.unique(runs.regions.owner[is_other]):
        _check_values(values := np.unique(runs.values_of(mask)), describe(mask))
        for value in set(values.tolist()) - {0, *classes}:
            unnamed.setdefault(value, describe(mask))
    return unnamed


def n_channels(stack: Stack) -> int:
    return stack.shape[1] if len(stack.shape) == 2 else 1


def unnamed_channels_error(channels: int) -> InputError:
    """(images, classes, h, w) looks just like (volumes, slices, h, w)."""
    remedy = f"give {option('classes')} a name for each channel, counted from 0"
    if channels <= MOST_CLASSES:
        remedy = (
            f"{_classes_option(range(1, channels))} if channel 0 is the background, or else "
            f"{_classes_option(range(channels))}"
        )
    return InputError(
        f"The masks have {channels} layers for each image, which are not named one by one.\n"
        f"  If they are one-hot, as (images, classes, height, width): {remedy}\n"
        f"  If they are slices: {NO_VOLUMES.lower()}, only masks of (height, width)",
        kind="two_readings",
    )


def _check_one_hot(runs: ValueRuns, describe: Callable[[int], str]) -> None:
    """Layers that hold class indexes are the slices of a volume."""
    high = runs.extremes()[1]
    if len(indexed := np.flatnonzero((high >= 2) & (high <= MOST_CLASSES))):
        raise InputError(
            f"{describe(indexed[0])} is a layer that holds the value {high[indexed[0]]:g}.\n"
            "  If the array is one-hot, as (images, classes, height, width): give it 0 and 1\n"
            f"  If the layers are slices of class indexes: {NO_VOLUMES.lower()}",
            kind="two_readings",
        )


def mask_stack(masks: ArrayLike, classes: Any = None) -> Stack:
    """A stand-in for a file may hold other values as a mask than as a map, as a palette does."""
    if isinstance(masks, list | tuple):
        indexes = () if classes is None else tuple(class_names(classes))
        masks = [item.as_mask(indexes) if hasattr(item, "as_mask") else item for item in masks]
    return as_stack(masks, "masks")


def check_one_value(values: Floats, image: Array | None, label: Array | None) -> None:
    """Class indexes may show only across masks. `values` is each one's greatest; 255 is as 1."""
    if values.max(initial=0) <= 1:
        return
    marks = np.where(values == 255, 1, values)
    by_label = [marks] if label is None else [marks * (label == name) for name in np.unique(label)]
    for fills in by_label:
        filled = np.flatnonzero(fills)
        if len(other := filled[fills[filled] != fills[filled[:1]]]):
            found = np.unique(values[values > 0])
            are_indexes = len(found) <= MOST_CLASSES and found[-1] < COLOURED
            classes = _classes_option(found) if are_indexes and not (found % 1).any() else _CLASSES
            raise InputError(
                f"{describe_region('mask', other[0], image, label)} is filled with "
                f"{_fill(values[other[0]])}, and another with {_fill(values[filled[0]])}. If those "
                f"are class indexes, name them, as in {classes}. Otherwise fill every mask with "
                "one value."
            )


def _several_values(what: str, values: Array) -> InputError:
    if len(values) > MOST_CLASSES or (values % 1).any():
        return InputError(
            f"{what} has several values besides 0 ({len(values):,} in all), as a radiograph or a "
            f"heat map does. Give a mask 0 and one other value. If it is a prediction, {_AS_MAP}.",
            kind="bad_mask",
        )
    return InputError(
        f"{what} has several values besides 0. If they are class indexes, name them, as in "
        f"{_classes_option(values)}. The name "
        f"{option('classes', python='None', flag='none')} makes one background. Otherwise give "
        "the mask 0 and one other value.",
        kind="bad_mask",
    )


def _classes_option(indexes: Iterable[float]) -> str:
    """The option that names these indexes, for the user to fill in."""
    example = {int(index): f"NAME{number}" for number, index in enumerate(indexes, 1)}
    typed = ",".join(f"{index}={name}" for index, name in example.items())
    return option("classes", example, flag=f"--classes {typed}")


def _fill(value: float) -> str:
    is_colour = COLOURED <= value < 2 * COLOURED
    return f"the colour #{int(value) - COLOURED:06x}" if is_colour else f"{value:g}"


def class_names(classes: Any) -> dict[int, str | None]:
    """From a mapping from index to name, or a list of indexes. None stands for background."""
    if not isinstance(classes, Mapping):
        classes = {index: index for index in np.ravel(classes).tolist()}
    named = [id_text(name) for name in classes.values() if name is not None]
    if not named or any(isinstance(index, str) for index in classes):
        raise InputError(f"Give each class its index, as in {_CLASSES}.", kind="option")
    if len(set(named)) < len(named):
        raise InputError(
            f"{option('classes')} repeats a name. Name each class once.", kind="option"
        )
    return {
        check_integer("classes", index, 0): None if name is None else id_text(name)
        for index, name in classes.items()
    }


def check_all_named(names: Mapping[int, str | None], unnamed: Mapping[float, str]) -> None:
    """`unnamed` has, for each other value of the pixels, the first mask that holds it."""
    if not unnamed:
        return
    values = sorted(unnamed)
    every = {**names, **dict.fromkeys(int(value) for value in values)}
    typed = ",".join(f"{index}={name or 'none'}" for index, name in every.items())
    background = option("classes", every, flag=f"--classes {shlex.quote(typed)}")
    raise InputError(
        f"{unnamed[values[0]]} holds a value that {option('classes')} does not name. In all, those "
        f"are {listing(map(_fill, values))}. Name them, or if they are background, pass "
        f"{background}",
        kind="unnamed_class",
    )
