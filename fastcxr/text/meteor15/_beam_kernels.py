"""Choosing among the possible matches, by a beam search along the reference.

A path is an alignment of the words so far. Its cost is one integer that prefers, in this order,
more covered words, fewer finished chunks and less distance. Ties keep their order.
"""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper
from fastcxr._runtime.types import Array, Ints
from fastcxr.text.meteor15._match_kernels import Matches, is_certain
from fastcxr.text.meteor15.lexicon import (
    EXACT,
    hypothesis_words,
    place_of,
    reference_words,
    stage_of,
)

WIDTH = 40

_CHUNK = 1 << 34
_WORD = 1 << 48
_NEVER = 1 << 62
_PARENT_BITS = 6


class Beam(NamedTuple):
    """The first axis of `cost`, `end`, `resume` and `used` alternates between two steps."""

    cost: Ints
    end: Ints  # where the open chunk ends in the hypothesis; 0 if none is open
    resume: Ints  # the first word of the reference that the last match does not cover
    used: Array  # (2, blocks of 64 words of the hypothesis, WIDTH), a bit for each word
    trail: Ints  # (steps, WIDTH); the parent, and above it 1 + the match taken or 0
    words: Ints  # (steps,); the word of the reference

    @classmethod
    def empty(cls, max_words: int) -> "Beam":
        return cls(
            np.empty((2, WIDTH), np.int64),
            np.empty((2, WIDTH), np.int64),
            np.empty((2, WIDTH), np.int64),
            np.empty((2, max_words // 64 + 2, WIDTH), np.uint64),
            np.empty((max_words + 1, WIDTH), np.int32),
            np.empty(max_words + 1, np.int64),
        )


@helper
def choose(n_reference: int, n_hypothesis: int, matches: Matches, beam: Beam, chosen: Ints) -> None:
    """Set `chosen` to the match that starts at each word of the reference, or 0."""
    blocks = n_hypothesis // 64 + 1
    beam.cost[0, 0] = beam.end[0, 0] = beam.resume[0, 0] = 0
    for block in range(blocks):
        beam.used[0, block, 0] = 0
    size, step, any_open = 1, 0, False
    for word in range(n_reference):
        chosen[word] = 0
        if any_open or matches.edges[word] < matches.edges[word + 1]:
            size = _branch(word, step, size, matches, beam)
            any_open = _advance(word, step, size, blocks, matches, beam)
            beam.words[step] = word
            step += 1
    path, lowest = 0, _NEVER
    for other in range(size):
        cost = beam.cost[step & 1, other] + (_CHUNK if beam.end[step & 1, other] else 0)
        if cost < lowest:
            path, lowest = other, cost
    for earlier in range(step - 1, -1, -1):
        taken, path = divmod(int(beam.trail[earlier, path]), 1 << _PARENT_BITS)
        if taken:
            chosen[beam.words[earlier]] = matches.found[taken - 1]


@helper
def _gain(match: int) -> int:
    """An inexact match counts half its words on each side, rounded down."""
    if stage_of(match) == EXACT:
        return 2 * _WORD
    return ((reference_words(match) >> 1) + (hypothesis_words(match) >> 1)) * _WORD


@helper
def _bits(match: int) -> tuple[int, np.uint64, np.uint64]:
    """The block of `used` in which a match starts, and its bits there and in the next block."""
    place = place_of(match)
    ones, shift = np.uint64((1 << hypothesis_words(match)) - 1), np.uint64(place & 63)
    return place >> 6, ones << shift, ones >> np.uint64(1) >> (np.uint64(63) - shift)


@helper
def _branch(word: int, step: int, size: int, matches: Matches, beam: Beam) -> int:
    """Keep the best ways to go on from each path, and return their number."""
    now = step & 1
    costs, trail = beam.cost[1 - now], beam.trail[step]
    certain = is_certain(word, matches)
    kept = 0
    for path in range(size):
        cost, end = beam.cost[now, path], beam.end[now, path]
        if beam.resume[now, path] > word:
            kept = _offer(cost, path, kept, costs, trail)
            continue
        closing = _CHUNK if end else 0
        for index in range(matches.edges[word], matches.edges[word + 1]):
            match = matches.found[index]
            block, low, high = _bits(match)
            if beam.used[now, block, path] & low or (
                high and beam.used[now, block + 1, path] & high
            ):
                continue
            place = place_of(match)
            extended = cost - _gain(match) + (0 if place == end else closing)
            kept = _offer(extended, (index + 1) << _PARENT_BITS | path, kept, costs, trail)
            # The tool charges a match's distance to the alternatives after it, not to itself.
            cost += abs(word - place)
        if not certain:
            kept = _offer(cost + closing, path, kept, costs, trail)
    return kept


@helper
def _offer(cost: int, origin: int, kept: int, costs: Ints, trail: Ints) -> int:
    if kept == WIDTH:
        if cost >= costs[WIDTH - 1]:
            return kept
        kept -= 1
    at, one = np.uint64(kept), np.uint64(1)
    while at and costs[at - one] > cost:
        costs[at], trail[at] = costs[at - one], trail[at - one]
        at -= one
    costs[at], trail[at] = cost, origin
    return kept + 1


@helper
def _advance(word: int, step: int, size: int, blocks: int, matches: Matches, beam: Beam) -> bool:
    """Give each kept path its state, and say whether any has an open chunk."""
    now = step & 1
    then = 1 - now
    ends = 0
    for path in range(size):
        taken, parent = divmod(int(beam.trail[step, path]), 1 << _PARENT_BITS)
        for block in range(blocks):
            beam.used[then, block, path] = beam.used[now, block, parent]
        resume = beam.resume[now, parent]
        end = beam.end[now, parent] if resume > word else 0
        if taken:
            match = matches.found[taken - 1]
            block, low, high = _bits(match)
            beam.used[then, block, path] |= low
            beam.used[then, block + 1, path] |= high
            end, resume = place_of(match) + hypothesis_words(match), word + reference_words(match)
        beam.end[then, path], beam.resume[then, path] = end, resume
        ends |= end
    return ends != 0
