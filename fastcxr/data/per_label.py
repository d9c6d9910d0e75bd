"""Reading an option that gives each label its number, such as a threshold or a target."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import as_floats, counts_rows, index_of
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.data.findings import respelled


def names_labels(given: Any) -> bool:
    """Whether it is a mapping, or a pandas Series whose index is more than 0, 1, 2, ..."""
    index = index_of(given)
    return isinstance(given, Mapping) or not (index is None or counts_rows(index))


def numbers_per_label(
    given: Any, labels: Sequence[str], name: str, optional: Collection[str] = ()
) -> Floats:
    """A number for each label, from one for all, a list in their order, or a mapping by name.

    `name` is the option's. A mapping may spell a finding otherwise, and may lack the `optional`
    labels, which get NaN.
    """
    if not names_labels(given):
        numbers = as_floats(given, name)
        if numbers.shape not in ((), (len(labels),)) or np.isnan(numbers).any():
            raise InputError(
                f"{option(name)} must be a number, or one for each of the {len(labels)} labels.",
                kind="option",
            )
        return np.full(len(labels), numbers)
    known = {id_text(label): number for label, number in given.items()}
    known |= {label: known[spelling] for spelling, label in respelled(known, labels).items()}
    if absent := [label for label in labels if label not in known and label not in optional]:
        raise InputError(
            f"{option(name)} has no entry for {listing(absent)}; it has {listing(known, 14)}. "
            "Give each label one, under the same name.",
            kind="option",
        )
    numbers = as_floats([known.get(label, np.nan) for label in labels], name)
    if numbers.ndim != 1:
        raise InputError(
            f"{option(name)} has a list for a label. Give each label one number.", kind="option"
        )
    return numbers
