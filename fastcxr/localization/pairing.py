"""Which map belongs to which row of the truth."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.ids import as_ids, locate
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.localization.rle import is_rle
from fastcxr.localization.truth import Truth, shared_keys

Missing = Literal["raise", "empty"]


class Named(NamedTuple):
    """Maps, and the ids along their axes."""

    maps: Any
    images: Array | None
    labels: Array | None


def named(maps: Any, images: ArrayLike, labels: ArrayLike) -> Named:
    """Flatten {image: map}, {(image, label): map} or {image: {label: map}} into a list."""
    if isinstance(maps, Mapping) and not is_rle(maps):
        entries = []
        for key, value in maps.items():
            if isinstance(value, Mapping) and not is_rle(value):
                entries += [((key, label), one) for label, one in value.items()]
            else:
                entries.append((key if isinstance(key, tuple) else (key,), value))
        depths = {len(key) for key, _ in entries}
        if depths not in ({1}, {2}) or images is not None or (depths == {2} and labels is not None):
            raise InputError(
                "A mapping of maps names them itself: pass {image: map}, {(image, label): map} "
                "or {image: {label: map}}, not empty, and leave out images=."
            )
        maps, images = [value for _, value in entries], [key[0] for key, _ in entries]
        labels = [key[1] for key, _ in entries] if depths == {2} else labels
    return Named(
        maps,
        None if images is None else as_ids(images, "images"),
        None if labels is None else as_ids([labels] if np.isscalar(labels) else labels, "labels"),
    )


def sizes_by_image(image_size: ArrayLike, images: Array | None) -> ArrayLike:
    """Where the maps' images are named, a list of sizes goes with those names."""
    if images is None or image_size is None or isinstance(image_size, Mapping):
        return image_size
    sizes = as_floats(image_size, "image_size")
    if sizes.ndim != 2:
        return sizes
    if len(sizes) != len(images):
        raise InputError(
            f"image_size has {len(sizes):,} rows for the {len(images):,} ids in images=. Pass one "
            "(height, width) for each id, or a mapping from image id."
        )
    return dict(zip(images.tolist(), sizes, strict=True))


def pair(truth: Truth, shape: tuple[int, ...], names: Named, missing: Missing, what: str) -> Ints:
    """The flat position of each row's map in a stack of `shape`; -1 where it has none."""
    check_choice("missing_predictions", missing, get_args(Missing))
    _, images, labels = names
    classes = shape[1] if len(shape) == 2 else 1
    on_second_axis = classes > 1 or (labels is not None and len(labels) == 1)
    if classes > 1 and labels is None:
        raise InputError(
            f"The stack has {classes} {what}s for each image. Name them, in order, with labels=."
        )
    columns = []
    for option, given, own, length in [
        ("image", images, truth.image, shape[0]),
        ("label", labels, truth.label, classes if on_second_axis else shape[0]),
    ]:
        if given is not None:
            if own is None:
                raise InputError(
                    f"The {what}s are named by {option}, so the truth needs {option}=."
                )
            if len(given) != length:
                raise InputError(
                    f"{option}s has {len(given):,} ids, but that axis of the stack has length "
                    f"{length:,}. Pass one id for each, with the axes as (images, classes, h, w)."
                )
            columns.append((own, given))
    second = _find(columns[-1:], what) if on_second_axis else 0
    if first_columns := columns[: len(columns) - on_second_axis]:
        first = _find(first_columns, what)
    elif shape[0] == truth.n:
        first = np.arange(truth.n)
    else:
        raise InputError(
            f"There are {shape[0]:,} {what}s for the {truth.n:,} rows of the truth. Pass one for "
            "each, in order, or name them with images= and labels=."
        )
    positions: Ints = np.where((first < 0) | (second < 0), -1, first * classes + second)
    absent = positions < 0
    if absent.all() or (absent.any() and missing == "raise"):
        raise _no_map(truth, np.flatnonzero(absent), names, what)
    return positions


def _find(columns: list[tuple[Array, Array]], what: str) -> Ints:
    """For each row, the position whose ids agree with the row's in every (own, given) pair."""
    own, given = shared_keys(columns, len(columns[0][0]), len(columns[0][1]))
    wanted = np.flatnonzero(np.isin(given, own))
    _, first, times = np.unique(given[wanted], return_index=True, return_counts=True)
    if (times > 1).any():
        name = ", ".join(str(ids[wanted[first[np.argmax(times > 1)]]]) for _, ids in columns)
        raise InputError(
            f"Several {what}s are named {name}. Keep one, or tell them apart with images= and "
            "labels=."
        )
    return np.append(wanted, -1)[locate(own, given[wanted])]


def _no_map(truth: Truth, rows: Ints, names: Named, what: str) -> InputError:
    more = f", nor are those of {len(rows) - 1:,} more rows" if len(rows) > 1 else ""
    known = [
        f" Their {option}s are {listing(dict.fromkeys(given.tolist()), limit)}."
        for option, given, own, limit in [
            ("image", names.images, truth.image, 3),
            ("label", names.labels, truth.label, 14),
        ]
        if given is not None and own is not None and str(own[rows[0]]) not in given.astype(str)
    ]
    lenient = (
        ", or pass missing_predictions='empty' to score it as empty" if len(rows) < truth.n else ""
    )
    return InputError(
        f"{truth.describe(what, int(rows[0]))} is not among the {what}s{more}.{''.join(known)} "
        f"Add it under the truth's names{lenient}."
    )
