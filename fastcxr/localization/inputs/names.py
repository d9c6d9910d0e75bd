"""Naming a region in a message, and comparing the image ids and labels of two sides."""

from collections.abc import Iterable

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.ids import encode, locate
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.findings import respelled


def describe_region(what: str, position: int, image: Array | None, label: Array | None) -> str:
    """Name a row in a message: "The Mass map of image 00001.png"."""
    named = what if label is None else f"{label[position]} {what}"
    where = f"at position {position}" if image is None else f"of image {image[position]}"
    return f"The {named} {where}"


def spelled_like(labels: Array, truth: Array) -> tuple[Array, list[Message]]:
    """`labels` as the truth spells them, and a note if any changed. No two become one."""
    given, true = (set(ids.astype(str).tolist()) for ids in (labels, truth))
    renamed = respelled(given, true)
    if not renamed:
        return labels, []
    pairs = listing((f"{old!r} as {new!r}" for old, new in sorted(renamed.items())), 3)
    spelled = np.array([renamed.get(name, name) for name in labels.astype(str).tolist()])
    return spelled, [Message(f"Read {pairs}, as the truth spells it.", "renamed")]


def column_of(name: str) -> str:
    """How a message asks for the images, labels, scores or phrases of some boxes."""
    return option(name, flag=f"a column of {'phrase' if name == 'query' else name}s")


def key_codes(columns: Iterable[Array | None], n: int) -> Ints:
    """One number for each combination of ids."""
    codes = np.zeros(n, np.int64)
    for column in columns:
        if column is not None:
            distinct, column_codes = encode(column)
            codes = codes * len(distinct) + column_codes
    return codes


def shared_keys(pairs: Iterable[tuple[Array, Array]], n: int, n_other: int) -> tuple[Ints, Ints]:
    """Codes that are equal where two sides agree in every pair of columns.

    The other side has -1 wherever it holds an id that the first does not.
    """
    first, other = np.zeros(n, np.int64), np.zeros(n_other, np.int64)
    for column, other_column in pairs:
        distinct, codes = encode(column)
        found = locate(other_column, distinct)
        first = first * len(distinct) + codes
        other = np.where((other < 0) | (found < 0), -1, other * len(distinct) + found)
    return first, other
