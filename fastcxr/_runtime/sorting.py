"""Putting rows in order faster than a stable `argsort` or `lexsort` does."""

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


def order_within(group: Array, values: Array) -> Array:
    """The order by `group`, as for `stable_order`, and then by `values`. Ties fall in any order."""
    order = values.argsort()
    return order.take(stable_order(group.take(order)))


def lexical_order(group: Array, values: Array, *tie_breakers: Array) -> Array:
    """As `order_within`, with ties settled by each of `tie_breakers` and then by position."""
    order = order_within(group, values)
    groups, rising = group.take(order), values.take(order)
    repeats = np.zeros(len(order) + 1, bool)
    repeats[1:-1] = (groups[1:] == groups[:-1]) & (rising[1:] == rising[:-1])
    places = np.flatnonzero(repeats[1:] | repeats[:-1])
    tied, tie = order[places], np.cumsum(~repeats[places])
    order[places] = tied[np.lexsort((tied, *(key[tied] for key in tie_breakers[::-1]), tie))]
    return order
