"""Ids of patients, images and labels: one spelling and one order, whatever type they came in."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import frozen, is_missing, unpack
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.texts import ascii_texts, factorize
from fastcxr._runtime.types import Array, ArrayLike, Index, Ints

_LINES_OF_INTEGERS = re.compile(r"(?:-?[0-9]{1,40}\n)*+")


def id_text(value: object) -> str:
    """An id as text, so that 17, 17.0 and "17" agree."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def label_names(labels: ArrayLike) -> tuple[str, ...]:
    # A tensor's items would be spelled "tensor(0)".
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    names = tuple(map(id_text, [labels] if isinstance(labels, str | int) else labels))
    if not names:
        raise InputError(f"{option('labels')} is empty. Name at least one label, or leave it out.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{option('labels')} repeats {listing(repeated)}. Give each label its own name."
        )
    return names


def as_ids(
    data: ArrayLike, name: str, *, to_encode: bool = False, blank: str | None = None
) -> Array:
    """A read-only copy of a list of ids, as int64 or as text.

    A missing id is an error, unless `blank` names it. NumPy pads all texts to the longest, so
    those that only `encode` will read may stay as objects.
    """
    ids = ascii_texts(data)
    if ids is None:
        ids = _integers_or_texts(_one_column(data, name), name, object if to_encode else str)
    if ids.dtype.kind != "i" and (is_blank := ids == "").any():
        if blank is None:
            raise InputError(
                f"{name} has no value in row {np.argmax(is_blank)}. Fill it in, or leave that row "
                "out."
            )
        ids = np.where(is_blank, blank, ids)
    return frozen(ids)


def _one_column(data: ArrayLike, name: str) -> Array:
    is_texts = isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], str)
    values, mask, _, _ = unpack(np.array(data, dtype=object) if is_texts else data, name)
    if values.dtype.kind in "US" and isinstance(data, list | tuple):
        values = np.array(data, dtype=object)  # NumPy has turned any NaN into "nan"
    if mask is not None:
        values = np.where(mask, np.array(None), values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} has shape {values.shape}. Pass a flat list with one id per row.")
    return values


def _integers_or_texts(values: Array, name: str, text_type: type) -> Array:
    """A new array, in which a missing id is the empty text."""
    kind = values.dtype.kind
    if kind == "U":
        return values.copy()
    if kind == "b":
        return np.array(["False", "True"]).take(values.astype(np.intp))
    if np.can_cast(values.dtype, np.int64):
        return values.astype(np.int64)
    if kind == "f" and len(values):
        largest = float(np.fmax.reduce(np.abs(values)))
        if largest > 2 ** (np.finfo(values.dtype).nmant + 1):
            raise InputError(
                f"{name} holds {largest:.0f} as {values.dtype}, where neighbouring ids round to "
                "the same number. Read the ids as integers or text."
            )
        if largest < 2**63 and (values == np.floor(values)).all():
            return values.astype(np.int64)
        distinct, codes = np.unique(values, return_inverse=True)
        return np.array(_spelled(distinct.tolist()), str).take(codes)
    cells = values.tolist()
    if (types := set(map(type, cells))) == {str}:
        return np.array(cells, text_type)
    if types <= {str, float, type(None)}:  # texts with blanks, of which no two spellings are equal
        distinct, codes = factorize(values)
        return np.array(_spelled(distinct.tolist()), text_type).take(codes)
    return np.array(_spelled(cells), text_type)


def _spelled(cells: list[object]) -> list[str]:
    return ["" if is_missing(cell) else id_text(cell) for cell in cells]


def encode(ids: Array) -> tuple[Array, Ints]:
    """The distinct ids in canonical order, and each row's position among them.

    The order is numeric when every id reads as an integer, and by code point otherwise.
    """
    if ids.dtype.kind == "i" and len(ids):
        low = int(ids.min())
        if int(ids.max()) - low < 8 * len(ids) + 2_048:  # dense enough to skip the sort
            offsets = ids - low
            present = np.flatnonzero(np.bincount(offsets))
            position = np.empty(present[-1] + 1, np.intp)
            position[present] = np.arange(len(present))
            return present + low, position[offsets]
    if ids.dtype.kind not in "UO":
        return np.unique(ids, return_inverse=True)
    distinct, codes = factorize(ids)
    order = np.argsort(distinct, kind="stable")
    if _read_as_integers(distinct[:1].tolist()) and _read_as_integers(
        texts := distinct[order].tolist()
    ):
        order = order[np.argsort(np.array(list(map(int, texts)), object), kind="stable")]
    position = np.empty(len(order), np.intp)
    position[order] = np.arange(len(order))
    return distinct.take(order), position.take(codes)


def _read_as_integers(ids: list[Any]) -> bool:
    if set(map(type, ids)) != {str}:
        return False
    lines = "\n".join(ids) + "\n"
    return lines.count("\n") == len(ids) and bool(_LINES_OF_INTEGERS.fullmatch(lines))


def locate(ids: Array, among: Array) -> Ints:
    """The position of each id in `among`, whose ids are distinct; -1 where it is absent."""
    if ids.dtype.kind == among.dtype.kind == "i" and len(among):
        order = np.argsort(among, kind="stable")
        found = order[np.searchsorted(among, ids, sorter=order).clip(max=len(among) - 1)]
        return np.where(among[found] == ids, found, -1)
    both = np.concatenate([among.astype(str, copy=False), ids.astype(str, copy=False)])
    distinct, codes = factorize(both)
    position = np.full(len(distinct), -1, np.intp)
    position[codes[: len(among)]] = np.arange(len(among))
    return position.take(codes[len(among) :])


def first_difference(a: Array | Index, b: Array | Index) -> int | None:
    """The first position at which two equally long lists of ids differ."""
    if a is b or (hasattr(a, "equals") and type(a) is type(b) and a.equals(b)):
        return None
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype.kind != b.dtype.kind or a.dtype.kind == "O":
        if a.dtype.kind in "OU" and _are_the_same_texts(a.tolist(), b.tolist()):
            return None
        a, b = (np.array([id_text(item) for item in ids.tolist()], str) for ids in (a, b))
    different = np.flatnonzero(a != b)
    return int(different[0]) if len(different) else None


def _are_the_same_texts(a: list[object], b: list[object]) -> bool:
    return set(map(type, a)) == set(map(type, b)) == {str} and a == b


def shared_index(indexes: Mapping[str, Index | None]) -> Index | None:
    """A copy of the pandas index of equally long inputs, given by name; they must all agree."""
    given = [(name, index) for name, index in indexes.items() if index is not None]
    if not given:
        return None
    first_name, first = given[0]
    for name, other in given[1:]:
        if (row := first_difference(first, other)) is not None:
            ours, theirs = np.asarray(first)[row], np.asarray(other)[row]
            raise InputError(
                f"The indexes of {first_name} and {name} differ: row {row} is {ours} in one "
                f"and {theirs} in the other. Reindex one, or pass .to_numpy() to pair by "
                "position."
            )
    return first.copy() if isinstance(first, np.ndarray) else first.copy(deep=True)
