"""Ordering whole numbers faster than `argsort` does."""

import numpy as np

from fastcxr._runtime.types import Array


def stable_order(keys: Array) -> Array:
    """The stable argsort, as uint32, of keys from 0 to 2**63 / len(keys)."""
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys), dtype=np.uint32)
    shift = len(keys).bit_length()
    words = keys.astype(np.int64) << shift  # sorting values is several times faster than argsort
    words |= np.arange(len(keys))
    words.sort()
    words &= (1 << shift) - 1
    return words.astype(np.uint32)
