"""Images with many boxes, every pair of which may have to be compared."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array

# 20,000 by 20,000. A detector keeps 100 to 1,000 boxes for an image, and a truth has far fewer.
MAX_PAIRS = 400_000_000

# What a kernel, which Ctrl-C cannot interrupt, gets through in some tens of milliseconds.
STEPS_AT_ONCE = 10_000_000


def check_crowding(true: Array, predicted: Array, image_of: Callable[[int], object]) -> None:
    """`true` and `predicted` count the boxes of each group in which they meet."""
    pairs = true.astype(np.int64) * predicted
    if pairs.max(initial=0) > MAX_PAIRS:
        worst = int(np.argmax(pairs))
        raise InputError(
            f"Image {image_of(worst)} has {true[worst]:,} true and {predicted[worst]:,} predicted "
            f"boxes of one label, past the limit of {MAX_PAIRS:,} pairs. Check the image ids, or "
            "keep fewer boxes.",
            kind="limit",
        )


def in_steps(work: Array) -> Iterator[slice]:
    """Consecutive items, as many at a time as add up to `STEPS_AT_ONCE`."""
    if work.sum() < STEPS_AT_ONCE:
        return iter([slice(0, len(work))])
    turn = np.cumsum(work) // STEPS_AT_ONCE
    edges = [0, *(np.flatnonzero(np.diff(turn)) + 1).tolist(), len(work)]
    return itertools.starmap(slice, itertools.pairwise(edges))
