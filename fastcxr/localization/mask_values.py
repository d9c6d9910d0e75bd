"""What the values of a mask's pixels may be: 0 and one other, or class indexes."""

import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_integer, listing
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Floats
from fastcxr.localization.names import describe
from fastcxr.localization.stacks import Stack, as_stack

# A mask that is drawn in one colour is filled with this plus 0xRRGGBB.
COLOURED = 1 << 24

_AS_MAP = (
    f"score it as a map, {option('masks', python='with cam_overlap', flag='without --masks')}: "
    f"pass {option('normalize', None)} and a {option('threshold')} on its own scale"
)
_CLASSES = option(
    "classes", python="classes={1: 'Lung', 2: 'Heart'}", flag="--classes 1=Lung,2=Heart"
)

NOT_BINARY = (
    f"is not a mask: it has values below 0 or between 0 and 1. Cut it yourself, or {_AS_MAP}"
)
SEVERAL_VALUES = (
    f"has several values besides 0. If they are class indexes, name them, as in {_CLASSES}. If "
    f"they are predicted probabilities, {_AS_MAP}. Otherwise give it two values"
)


def mask_stack(masks: ArrayLike, classes: Any = None) -> Stack:
    """A stand-in for a file may hold other values as a mask than as a map, as a palette does."""
    if isinstance(masks, list | tuple):
        indexes = () if classes is None else tuple(class_names(classes))
        masks = [item.as_mask(indexes) if hasattr(item, "as_mask") else item for item in masks]
    return as_stack(masks, "masks")


def check_one_value(values: Floats, image: Array | None, label: Array | None) -> None:
    """Class indexes may show only across masks. `values` is each one's greatest; 255 is as 1."""
    marks = np.where(values == 255, 1, values)
    by_label = [marks] if label is None else [marks * (label == name) for name in np.unique(label)]
    for fills in by_label:
        filled = np.flatnonzero(fills)
        if len(other := filled[fills[filled] != fills[filled[:1]]]):
            raise InputError(
                f"{describe('mask', other[0], image, label)} is filled with "
                f"{_fill(values[other[0]])}, and another with {_fill(values[filled[0]])}. If those "
                f"are class indexes, name them, as in {_CLASSES}. Otherwise fill every mask with "
                "one value."
            )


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
        raise InputError(f"{option('classes')} repeats a name. Give each its own.", kind="option")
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
