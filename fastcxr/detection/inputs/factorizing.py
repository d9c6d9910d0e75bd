"""Numbering long columns of ids that hold few distinct values, without sorting them."""

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array

_MIX = np.uint64(0x9E3779B97F4A7C15)


def factorize(ids: Array) -> tuple[Array, Array]:
    """The distinct ids in order of first appearance, and each row's position among them (int32)."""
    codes = np.empty(len(ids), np.int32)
    if not len(ids):
        return ids, codes
    words = np.ascontiguousarray(ids).view(np.uint32).reshape(len(ids), -1)
    n_slots = 2**14
    while True:
        firsts = np.empty(n_slots // 2, np.int32)
        n_distinct = _factorize(words, np.full(n_slots, -1, np.int32), firsts, codes)
        if n_distinct >= 0:
            return ids[firsts[:n_distinct]], codes
        n_slots *= 8


@helper
def _same(words: Array, row: int, other: int) -> bool:
    difference = np.uint32(0)
    for i in range(words.shape[1]):
        difference |= words[np.uint64(row), i] ^ words[np.uint64(other), i]
    return bool(difference == 0)


@kernel(writes="slots firsts codes")
def _factorize(words: Array, slots: Array, firsts: Array, codes: Array) -> int:
    """Open addressing over `slots`. Returns how many rows are distinct, or -1 if too many."""
    n_distinct, last_slot = 0, np.uint64(len(slots) - 1)
    for row in range(len(words)):
        digest = np.uint64(0)
        for i in range(words.shape[1]):
            digest = (digest + np.uint64(words[row, i])) * _MIX
        slot = (digest >> np.uint64(36)) & last_slot
        while slots[slot] >= 0 and not _same(words, row, firsts[np.uint32(slots[slot])]):
            slot = (slot + np.uint64(1)) & last_slot
        if slots[slot] < 0:
            if n_distinct == len(firsts):
                return -1
            slots[slot], firsts[n_distinct] = n_distinct, row
            n_distinct += 1
        codes[row] = slots[slot]
    return n_distinct
