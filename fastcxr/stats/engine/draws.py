"""Resamples as tables of counts, each a pure function of the seed and the replicate's number.

Replicate r reads the SplitMix64 stream (Steele, Lea and Flood 2014) that starts at a hash of
(seed, r). Words become unbiased integers by multiplication with rejection, three at a time where
they fit (Brackett-Rozinsky and Lemire 2024). Changing any of this changes published intervals.
"""

import hashlib
import os
from typing import Any, TypeAlias

import numpy as np

from fastcxr._runtime.arrays import CACHE_LINE, aligned_empty
from fastcxr._runtime.errors import check_integer
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import interleave, load, multiply_wide, store
from fastcxr._runtime.types import Array, Ints
from fastcxr.stats.engine.measure import LANES

Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)

# Below this, three draws from one word are rejected less than an eighth of the time.
_TRIPLE_LIMIT = 1_300_000

_TILE = 16  # groups transposed at once


def resolve_seed(rng: Seed) -> int:
    """The integer that reproduces a run. Made ones have 53 bits, so JSON readers keep them."""
    if rng is None:
        return int.from_bytes(os.urandom(8)) >> 11
    if not isinstance(rng, int) and isinstance(rng, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(rng).integers(2**53))
    return check_integer("rng", rng, 0)


def _key_of(seed: int) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(b"%d" % seed).digest()[:8]))


def random_words(seed: int, count: int) -> Array:
    """Uniform uint64 that, unlike NumPy's, stay the same from one release to the next."""
    words: Array = _mix(_key_of(seed) + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN)
    return words


class Drawer:
    """Fills the same tables again and again. Each thread has its own."""

    def __init__(self, seed: int, edges: Ints, most_blocks: int = 1) -> None:
        self._key = _key_of(seed)
        self._edges = edges.astype(np.uint64)
        self._height = int(edges[-1]) + 1
        # An odd number of cache lines, so that the 64 rows do not compete for one cache set.
        width = (((self._height + _TILE) // CACHE_LINE + 1) | 1) * CACHE_LINE
        self._by_replicate = np.empty((LANES, width), np.uint8)
        self._tables = aligned_empty((most_blocks * self._height + _TILE, LANES), np.uint8)
        self._tile = np.empty(_TILE * LANES, np.uint8)

    def blocks(self, numbers: range) -> Array:
        """Counts (blocks, groups + 1, LANES), which hold until the next call.

        Block b has the replicates `b * LANES` onward. A count has mean 1, so it reaches 256 with
        probability below 1/256!, or 1e-506.
        """
        tables = self._tables[: len(numbers) * self._height].reshape(len(numbers), -1, LANES)
        scratch = self._by_replicate, self._tile, self._tile.view(np.uint64)
        words = self._tables.view(np.uint64)
        _draw_tables(self._key, numbers.start, len(numbers), self._edges, *scratch, words)
        return tables


@helper
def _mix(z: Any) -> Any:
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return z ^ (z >> np.uint64(31))


@helper
def _draw_stratum(state: Any, counts: Array, size: Any) -> Any:
    """Add `size` uniform draws to counts[:size], and return the generator's new state."""
    zero, one, three = np.uint64(0), np.uint8(1), np.uint64(3)
    left = size
    if size < _TRIPLE_LIMIT:
        cube = size * size * size
        biased = (zero - cube) % cube  # 2**64 mod cube
        while left >= three:
            state += _GOLDEN
            first, rest = multiply_wide(_mix(state), size)
            second, rest = multiply_wide(rest, size)
            third, rest = multiply_wide(rest, size)
            if rest >= biased:
                counts[first] += one
                counts[second] += one
                counts[third] += one
                left -= three
    biased = (zero - size) % size
    while left > zero:
        state += _GOLDEN
        group, rest = multiply_wide(_mix(state), size)
        if rest >= biased:
            counts[group] += one
            left -= np.uint64(1)
    return state


@helper
def _draw(key: Any, first_replicate: int, edges: Array, counts: Array) -> None:
    """counts (LANES, groups or more): how often each replicate draws each group."""
    for lane in range(LANES):
        of_replicate = counts[lane]
        for group in range(len(of_replicate)):
            of_replicate[group] = 0
        state = _mix(key + _mix(np.uint64(first_replicate + lane + 1) * _GOLDEN))
        for stratum in range(len(edges) - 1):
            start = edges[stratum]
            state = _draw_stratum(state, of_replicate[start:], edges[stratum + 1] - start)


@helper
def _four_rows(counts: Array, start: int, step: int) -> Any:
    even = interleave(load(counts, start, _TILE), load(counts, start + 2 * step, _TILE))
    odd = interleave(load(counts, start + step, _TILE), load(counts, start + 3 * step, _TILE))
    return interleave(even, odd)


@helper
def _transpose(counts: Array, n_groups: Any, tile: Array, tile_words: Array, table: Array) -> None:
    """counts (LANES, groups) into table (groups, LANES), moved as 8-byte words through `tile`."""
    width = counts.shape[1]
    for group in range(0, n_groups, _TILE):
        for word in range(LANES // 8):
            start = 8 * word * width + group
            even = _four_rows(counts, start, 2 * width)
            odd = _four_rows(counts, start + width, 2 * width)
            store(tile, word * 8 * _TILE, interleave(even, odd))
        for offset in range(_TILE):
            for word in range(LANES // 8):
                table[np.uint64(group + offset), word] = tile_words[word * _TILE + offset]


@kernel(writes="counts tile tables")
def _draw_tables(
    key: Any,
    first_block: int,
    n_blocks: int,
    edges: Array,
    counts: Array,
    tile: Array,
    tile_words: Array,
    tables: Array,
) -> None:
    """The tables lie end to end. Each one's last tile spills over, and the next overwrites that."""
    height = np.int64(edges[-1]) + 1
    for block in range(n_blocks):
        _draw(key, (first_block + block) * LANES, edges, counts)
        _transpose(counts, height, tile, tile_words, tables[block * height :])
