"""COCO's run-length encoding, turned into runs along the rows without building the mask."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Ints
from fastcxr.data.image_sizes import check_sides
from fastcxr.localization.inputs.regions import MAX_RUNS, ranges, runs_between

_FIRST_CHARACTER = ord("0")
_MORE = 0x20
_NEGATIVE = 0x10
_DIGIT = 0x1F
_DIGIT_BITS = 5
_MAX_DIGITS = 7


def is_rle(value: object) -> bool:
    return isinstance(value, Mapping) and "counts" in value


def read_rle(rle: Mapping[str, Any], what: str) -> tuple[Ints, tuple[int, int]]:
    """The runs of `{"size": [height, width], "counts": ...}`, and its size."""
    height, width = read_size(rle.get("size"), what)
    given = rle["counts"]
    counts = _decompress(given, what) if isinstance(given, str | bytes) else _listed(given, what)
    pixels = height * width
    if ((counts < 0) | (counts > pixels)).any() or counts.sum() != pixels:
        raise _damaged(what, f"its runs do not add up to {height} x {width} pixels")
    # The counts go down the columns. A row's run begins or ends wherever the mask differs from
    # itself moved one column to the right, and those stretches lie between the two sets of ends.
    ends = np.cumsum(counts)[: len(counts) // 2 * 2]
    first, stop = np.sort(np.concatenate([ends, ends + height])).reshape(-1, 2).T
    if (stop - first).sum() > 2 * MAX_RUNS:
        raise InputError(f"{what} has over {MAX_RUNS:,} runs of pixels. Check its size.")
    x, y = np.divmod(ranges(first, stop - first), height)
    return runs_between(y * (width + 1) + x, width), (height, width)


def read_size(size: Any, what: str) -> tuple[int, int]:
    sides = size.tolist() if isinstance(size, np.ndarray) else size
    if not (isinstance(sides, list | tuple) and len(sides) == 2 and all(map(_is_whole, sides))):
        raise _damaged(what, "its size is not [height, width] in whole pixels")
    check_sides(sides[0], sides[1], what)
    return int(sides[0]), int(sides[1])


def _is_whole(value: object) -> bool:
    if isinstance(value, float):
        return value.is_integer()
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _listed(counts: Any, what: str) -> Ints:
    items = counts.tolist() if isinstance(counts, np.ndarray) else counts
    if not isinstance(items, list | tuple) or not all(
        _is_whole(item) and abs(item) < 2**62 for item in items
    ):
        raise _damaged(what, "its counts are neither a string nor a list of whole numbers")
    return np.array(items, np.int64)


def _decompress(text: str | bytes, what: str) -> Ints:
    """Signed numbers in base 32, low digit first; from the fourth on, steps from two before."""
    raw = text if isinstance(text, bytes) else text.encode(errors="replace")
    codes = np.frombuffer(raw, np.uint8).astype(np.int64) - _FIRST_CHARACTER
    if not text.isascii() or ((codes < 0) | (codes >= 2 * _MORE)).any():
        raise _damaged(what, "its counts hold a character outside '0' to 'o'")
    if not len(codes) or codes[-1] & _MORE:
        raise _damaged(what, "its counts are cut short")
    last = np.flatnonzero(codes & _MORE == 0)
    digits = np.diff(last, prepend=-1)
    if digits.max() > _MAX_DIGITS:
        raise _damaged(what, "a run is longer than any image")
    place = ranges(np.zeros_like(digits), digits)
    counts: Ints = np.add.reduceat((codes & _DIGIT) << _DIGIT_BITS * place, last - digits + 1)
    counts -= (codes[last] & _NEGATIVE > 0) << _DIGIT_BITS * digits
    counts[1::2], counts[2::2] = np.cumsum(counts[1::2]), np.cumsum(counts[2::2])
    return counts


def _damaged(what: str, cause: str) -> InputError:
    return InputError(
        f"{what} is not valid COCO RLE: {cause}. Encode it again with pycocotools.mask.encode."
    )
