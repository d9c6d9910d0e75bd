"""AUROC from placed rows, from a ranking's totals, or straight from a table of counts."""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.arrays import aligned_empty
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import convert, join, load, prefetch, splat, store
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification._input_kernels import NEGATIVE, POSITIVE
from fastcxr.stats.measure import LANES
from fastcxr.stats.ranking import ABOVE, FOUND, THROUGH

# `auroc_of_counts` needs counts of at most 15, which fails for one drawn count in 5e13.
# Then two counts share a byte, which keeps twice as many groups in the cache; 16 add up in a
# uint8; a chunk's 128 fit 11 bits, and times twice a count a uint16; 2048 doubled counts fit a
# uint16; and 2**27 entries, doubled, fit a uint32.
MAX_COUNT = 15
MAX_ENTRIES = 2**27
PACKED = LANES // 2
_RUN = 16
CHUNK = 128
_MAX_QUERIES = 2048

LOOKAHEAD = 48  # how far ahead a table's rows are requested from memory


@kernel(writes="values")
def auroc_of_placement(n_levels: Ints, sizes: Array, values: Floats) -> None:
    """Counts twice the Mann-Whitney U, in integers."""
    for label in range(len(values)):
        size = sizes[label]
        negatives, positives, twice_won = np.int64(size[0, NEGATIVE]), np.int64(0), np.int64(0)
        for level in range(n_levels[label]):
            tied, here = np.int64(size[2 * level + 1, NEGATIVE]), size[2 * level + 1, POSITIVE]
            twice_won += np.int64(here) * (2 * negatives + tied)
            negatives += tied + size[2 * level + 2, NEGATIVE]
            positives += here
        values[label] = np.float64(twice_won) / np.float64(2 * negatives * positives)


class Walk(NamedTuple):
    """All labels' negatives end to end, and the points on the way where a positive is met."""

    negatives: Array  # groups; each label is padded with the empty group to whole chunks
    queries: Array  # (n, 3): a position in `negatives`, a positive's group, and 1 or 2
    starts: Ints  # (labels + 1, 2): where each label begins in the two arrays


@kernel(writes="negatives queries")
def lay_out(
    rows: Array,
    positives: Array,
    steps: Array,
    group: Array,
    first: int,
    negatives: Array,
    queries: Array,
) -> int:
    """Write one ranking into a Walk, its negatives from `first`; returns the queries written.

    A positive counts the negatives above it twice, or those above and those through it once each.
    """
    groups_of_negatives = negatives[first:]
    for i in range(len(rows)):
        groups_of_negatives[i] = group[rows[i]]
    count, found = 0, 0
    for step in steps:
        tied = step[THROUGH] > step[ABOVE]
        for side in range(2 if tied else 1):
            for i in range(found, step[FOUND]):
                queries[count, 0] = first + step[THROUGH if side else ABOVE]
                queries[count, 1], queries[count, 2] = group[positives[i]], 1 if tied else 2
                count += 1
        found = step[FOUND]
    return count


def scratch_for(n_table_rows: int) -> tuple[Array, Array, Array, Array]:
    """The arguments `packed` and `bits` of `pack`, then `in_run` and `before_run`."""
    space = aligned_empty((2 * CHUNK * LANES + (n_table_rows + 1) * PACKED,), np.uint8)
    in_run, before_run = space[: 2 * CHUNK * LANES].reshape(2, -1)
    rows = space[2 * CHUNK * LANES :].reshape(-1, PACKED)
    return rows[:-1], rows[-1], in_run, before_run.view(np.uint16)


@kernel(writes="packed bits")
def pack(table: Array, packed: Array, bits: Array) -> int:
    """table (groups, LANES) into packed (groups, PACKED). Returns a bound on the counts."""
    seen = splat(np.uint8(0), PACKED)
    for group in range(len(table)):
        low, high = load(table, group * LANES, PACKED), load(table, group * LANES + PACKED, PACKED)
        store(packed, group * PACKED, low | high * splat(np.uint8(MAX_COUNT + 1), PACKED))
        seen = seen | low | high
    store(bits, 0, seen)
    bound = 0
    for lane in range(PACKED):
        bound |= int(bits[lane])
    return bound


@helper
def _counts(packed: Array, group: Any) -> Any:
    both = load(packed, np.int64(group) * PACKED, PACKED)
    return join(both & splat(np.uint8(MAX_COUNT), PACKED), both >> splat(np.uint8(4), PACKED))


@kernel(writes="in_run before_run values weights")
def auroc_of_counts(
    packed: Array, walk: Walk, in_run: Array, before_run: Array, values: Floats, weights: Floats
) -> None:
    """Each label's AUROC and weight of positives in every lane, as (labels, LANES).

    For a chunk of negatives, running sums are stored without a branch; then the positives that
    lie in the chunk look theirs up. Scratch: in_run (CHUNK, LANES) uint8, before_run uint16.
    """
    negatives, queries, starts = walk
    for label in range(len(values)):
        passed = twice_found = splat(np.uint32(0), LANES)
        twice_lost = splat(np.uint64(0), LANES)
        query, last_query = np.uint64(starts[label, 1]), np.uint64(starts[label + 1, 1])
        for chunk in range(starts[label, 0], starts[label + 1, 0], CHUNK):
            in_chunk = splat(np.uint16(0), LANES)
            for run in range(CHUNK // _RUN):
                store(before_run, run * LANES, in_chunk)
                total = splat(np.uint8(0), LANES)
                for i in range(_RUN):
                    position = np.uint64(chunk + run * _RUN + i)
                    prefetch(packed, np.int64(negatives[position + np.uint64(LOOKAHEAD)]) * PACKED)
                    store(in_run, (run * _RUN + i) * LANES, total)
                    total += _counts(packed, negatives[position])
                in_chunk += convert(total, np.uint16)

            while query < last_query and queries[query, 0] < chunk + CHUNK:
                found, lost = splat(np.uint16(0), LANES), splat(np.uint32(0), LANES)
                pause = min(last_query, query + np.uint64(_MAX_QUERIES))
                while query < pause and queries[query, 0] < chunk + CHUNK:
                    prefetch(packed, np.int64(queries[query + np.uint64(LOOKAHEAD), 1]) * PACKED)
                    offset = np.int64(queries[query, 0]) - chunk
                    count = _counts(packed, queries[query, 1])
                    new = convert(count, np.uint16) * splat(np.uint16(queries[query, 2]), LANES)
                    ahead = convert(load(in_run, offset * LANES, LANES), np.uint16)
                    ahead += load(before_run, (offset >> 4) * LANES, LANES)
                    found += new
                    lost += convert(new * ahead, np.uint32)
                    query += np.uint64(1)
                twice_lost += convert(lost, np.uint64)
                twice_lost += convert(found, np.uint64) * convert(passed, np.uint64)
                twice_found += convert(found, np.uint32)
            passed += convert(in_chunk, np.uint32)

        twice_pairs = convert(twice_found, np.uint64) * convert(passed, np.uint64)
        twice_won = convert(twice_pairs - twice_lost, np.float64)
        store(values, label * LANES, twice_won / convert(twice_pairs, np.float64))
        store(weights, label * LANES, convert(twice_found, np.float64) / splat(2.0, LANES))
