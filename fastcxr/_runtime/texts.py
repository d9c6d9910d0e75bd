"""Columns of text as NumPy arrays, and their distinct values, with no Python step for each cell."""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, ArrayLike, Ints

_FEW_ROWS = 200  # up to here, Python is as quick
_MOST_PADDING = 8  # times the length of the texts themselves
_MIX = np.uint64(0x9E3779B97F4A7C15)


def ascii_texts(column: ArrayLike) -> Array | None:
    """A list, array or Series of ASCII texts of similar length as an array of str, or else None."""
    if getattr(column, "ndim", 1) != 1 or not hasattr(column, "__len__") or not len(column):
        return None
    if hasattr(column, "iloc") and getattr(column.dtype, "storage", None) == "pyarrow":
        return _from_arrow(column.array.__arrow_array__())
    if hasattr(column, "null_count") and hasattr(column, "str"):  # Polars
        if str(column.dtype) != "String" or column.null_count():
            return None
        return _from_joined(column.str.join("\0").item(), len(column))
    if hasattr(column, "iloc") or isinstance(column, np.ndarray):
        if column.dtype.kind != "O":
            return None
        column = column.tolist()
    try:
        return _from_joined("\0".join(column), len(column)) if type(column) is list else None
    except TypeError:  # not all are texts
        return None


def _from_arrow(chunks: Any) -> Array | None:
    width_of_edges = {"string": np.int32, "large_string": np.int64}.get(str(chunks.type))
    if width_of_edges is None or chunks.null_count:
        return None
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    _, offsets, characters = column.buffers()
    edges = np.frombuffer(offsets, width_of_edges)[column.offset :][: len(column) + 1]
    text = bytes(characters[int(edges[0]) : int(edges[-1])])
    return _padded(text, edges[:-1] - edges[0], np.diff(edges))


def _from_joined(joined: str, n_rows: int) -> Array | None:
    text = joined.encode(errors="surrogatepass") + b"\0"
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    if len(ends) != n_rows:
        return None
    starts = np.append(0, ends[:-1] + 1)
    return _padded(text, starts, ends - starts)


def _padded(text: bytes, starts: Ints, lengths: Ints) -> Array | None:
    """Each row takes as many bytes as the longest has, and then loses those past its own end."""
    width = int(lengths.max())
    if not text.isascii() or not 0 < width * len(starts) <= _MOST_PADDING * len(text):
        return None
    windows: Array = np.ndarray(len(text) + 1, f"V{width}", text + bytes(width), strides=(1,))
    characters = windows[starts].view(np.uint8).reshape(-1, width)
    if lengths.min() < width:
        ones_then_zeros = np.repeat(np.array([1, 0], np.uint8), width)
        masks: Array = np.ndarray(width + 1, f"V{width}", ones_then_zeros, strides=(1,))
        characters *= masks[width - lengths].view(np.uint8).reshape(-1, width)
    return characters.astype(np.uint32).view(f"U{width}").reshape(-1)


def factorize(ids: Array) -> tuple[Array, Array]:
    """The distinct ids in order of first appearance, and each row's position among them (int32).

    The ids are int64, str or Python objects.
    """
    if ids.dtype.kind == "O" or len(ids) <= _FEW_ROWS:
        numbers: dict[object, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(numbers.__getitem__, ids.tolist()), np.int32, len(ids))
        return np.fromiter(numbers, ids.dtype, len(numbers)), codes
    words = np.ascontiguousarray(ids).view(np.uint32).reshape(len(ids), -1)
    factors = np.full(words.shape[1], _MIX).cumprod()
    codes, n_slots = np.empty(len(ids), np.int32), 2**16
    while True:
        firsts = np.empty(n_slots // 2, np.int32)
        n_distinct = _factorize(words, factors, np.full(n_slots, -1, np.int32), firsts, codes)
        if n_distinct >= 0:
            return ids.take(firsts[:n_distinct]), codes
        n_slots *= 8


@helper
def _same(words: Array, row: int, other: int) -> bool:
    difference = np.uint32(0)
    for i in range(words.shape[1]):
        difference |= words[np.uint64(row), i] ^ words[np.uint64(other), i]
    return bool(difference == 0)


@kernel(writes="slots firsts codes")
def _factorize(words: Array, factors: Array, slots: Array, firsts: Array, codes: Array) -> int:
    """Open addressing over `slots`. Returns how many rows are distinct, or -1 if too many."""
    n_distinct, last_slot = 0, np.uint64(len(slots) - 1)
    for row in range(len(words)):
        if row and _same(words, row, row - 1):  # as an image's boxes or a patient's rows often are
            codes[row] = codes[row - 1]
            continue
        digest = np.uint64(0)
        for i in range(words.shape[1]):
            digest += np.uint64(words[row, i]) * factors[i]
        slot = ((digest ^ digest >> np.uint64(32)) * _MIX >> np.uint64(32)) & last_slot
        while slots[slot] >= 0 and not _same(words, row, firsts[np.uint32(slots[slot])]):
            slot = (slot + np.uint64(1)) & last_slot
        if slots[slot] < 0:
            if n_distinct == len(firsts):
                return -1
            slots[slot], firsts[n_distinct] = n_distinct, row
            n_distinct += 1
        codes[row] = slots[slot]
    return n_distinct
