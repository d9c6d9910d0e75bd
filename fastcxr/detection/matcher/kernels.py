"""Ranking one label's detections, and matching them at every IoU threshold in one pass.

Bit t of a mask stands for threshold t.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import prefetch
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.detection.matcher.iou import Box, Coords, box_at, overlap

_SIGN = np.uint64(1 << 63)
_LOOKAHEAD = 16  # how far ahead coordinates are requested from memory

FIRST, COUNT, SEEN = range(3)  # a sample's true boxes, and its detections so far


class MatchRules(NamedTuple):
    floors: Floats  # rising; the least overlap that is a hit, at each threshold
    any_truth: bool  # VOC's matching, where a taken box still attracts detections
    ignore_extra_hits: bool
    by_center: bool
    max_detections: int
    smallest: float
    largest: float


class Truths(NamedTuple):
    """One label's true boxes, in order of sample."""

    coords: Coords  # of all labels
    box: Array  # position in `coords`
    sample: Array
    crowd: Bools
    ignored: Bools  # a crowd, or outside the area range


class Outcome(NamedTuple):
    """The detections that count at some threshold, and among them those not false at all."""

    box: Array
    sample: Array
    event: Array  # positions in the two arrays above
    hit: Array  # a mask for each event
    ignored: Array


@kernel(writes="ends keys boxes")
def deal(
    order: Array, label: Array, score_bits: Array, low: Any, ends: Ints, keys: Array, boxes: Array
) -> None:
    """Deal boxes, in `order`, to their label's slots; `ends` starts as each label's first slot.

    A key sorts by falling score, except in its `low` bits, which hold the slot.
    """
    for box in order:
        bits = score_bits[box]
        rising = ~bits if bits > _SIGN else bits | _SIGN  # and -0.0 becomes 0.0
        code = np.uint32(label[box])
        slot = np.uint64(ends[code])
        ends[code] += 1
        keys[slot], boxes[slot] = (~rising & ~low) | slot, box


@kernel(writes="ranked")
def unpack_order(keys: Array, low: Any, boxes: Array, score: Floats, ranked: Array) -> bool:
    """The boxes in the order of sorted keys. False if scores differ only in the bits cut off."""
    for i in range(len(keys)):
        ranked[i] = boxes[keys[i] & low]
    for i in range(1, len(keys)):
        if keys[i] ^ keys[i - 1] <= low and score[ranked[i]] > score[ranked[i - 1]]:
            return False
    return True


@helper
def _affinity(box: Box, true: Box, crowd: bool, rules: MatchRules) -> float:
    if not rules.by_center:
        return overlap(box, true, crowd and not rules.any_truth)
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    inside = true[0] <= x < true[2] and true[1] <= y < true[3]
    return overlap(box, true, False) if inside else -1.0


@helper
def _passed(affinity: float, floors: Floats) -> int:
    """The mask of the thresholds that `affinity` reaches."""
    count = 0
    for floor in floors:
        count += 1 if affinity >= floor else 0
    return (1 << count) - 1


@helper
def _next_choice(
    truths: Truths, affinity: Floats, span: Any, floors: Floats, unsettled: int, taken: Ints
) -> int:
    """COCO's order: boxes that count before ignored ones, then by affinity, then the last.

    Boxes that can settle no threshold are passed over, or a crowd would take cubic time.
    """
    chosen, spare, best, best_spare = -1, -1, floors[0], floors[0]
    for true in range(span[0], span[1]):
        if affinity[true] >= (best_spare if truths.ignored[true] else best):
            free = -1 if truths.crowd[true] else ~taken[true]
            if not unsettled & free & _passed(affinity[true], floors):
                continue
            if truths.ignored[true]:
                spare, best_spare = true, affinity[true]
            else:
                chosen, best = true, affinity[true]
    return chosen if chosen >= 0 else spare


@helper
def _judge(
    box: Box, truths: Truths, span: Any, rules: MatchRules, affinity: Floats, taken: Ints
) -> tuple[int, int]:
    """The masks of the thresholds at which a detection is a hit, and at which it is ignored."""
    closest, best = 0, -1.0
    for true in range(span[0], span[1]):
        other = box_at(truths.coords, truths.box[true])
        affinity[true] = _affinity(box, other, truths.crowd[true], rules)
        if affinity[true] > best:
            closest, best = true, affinity[true]
    hit = ignored = 0
    unsettled = _passed(best, rules.floors)
    while unsettled:
        true = closest
        if not rules.any_truth:
            true = _next_choice(truths, affinity, span, rules.floors, unsettled, taken)
        if true < 0:
            break
        reusable = truths.ignored[true] if rules.any_truth else truths.crowd[true]
        won = unsettled & _passed(affinity[true], rules.floors) & (-1 if reusable else ~taken[true])
        taken[true] |= won
        hit, ignored = (hit, ignored | won) if truths.ignored[true] else (hit | won, ignored)
        unsettled &= ~won
        affinity[true] = -1.0
        if rules.any_truth or span[1] - span[0] == 1:
            break
    return hit, (ignored | unsettled) if rules.ignore_extra_hits else ignored


@kernel(writes="samples affinity taken out")
def match(
    ranked: Array,
    coords: Coords,
    sample_of_box: Array,
    truths: Truths,
    rules: MatchRules,
    samples: Array,
    affinity: Floats,
    taken: Ints,
    out: Outcome,
    done: tuple[int, int, int],
    most_pairs: int,
) -> tuple[int, int, int]:
    """Fill `out` from the `ranked` boxes, until about `most_pairs` pairs have been compared.

    `done` and the result count the boxes judged, and the detections and events in `out`.
    Scratch: samples (samples, 3) and taken (truths,), both zeros, and affinity (truths,).
    """
    judged, n_kept, n_events = done
    if judged == 0:
        for true in range(len(truths.sample) - 1, -1, -1):
            samples[truths.sample[true], FIRST] = true
            samples[truths.sample[true], COUNT] += 1
        for i in range(len(ranked)):  # on its own, so that the cache misses overlap
            out.sample[i] = sample_of_box[ranked[i]]
    every, last = (1 << len(rules.floors)) - 1, len(ranked) - 1
    by_area = rules.smallest > 0 or rules.largest < np.inf
    for i in range(max(judged, 0), len(ranked)):  # which tells the compiler that i is not negative
        if most_pairs <= 0:
            return i, n_kept, n_events
        prefetch(coords.numbers, 4 * np.int64(ranked[min(i + _LOOKAHEAD, last)]))
        sample = out.sample[i]
        samples[sample, SEEN] += 1
        if samples[sample, SEEN] > rules.max_detections:
            continue
        if samples[sample, COUNT] or by_area:
            box, first = box_at(coords, ranked[i]), np.int64(samples[sample, FIRST])
            span = first, first + samples[sample, COUNT]
            most_pairs -= samples[sample, COUNT]
            hit = ignored = 0
            if samples[sample, COUNT]:
                hit, ignored = _judge(box, truths, span, rules, affinity, taken)
            if not rules.smallest <= box[4] <= rules.largest:
                ignored = every & ~hit
            if ignored == every:
                continue
            if hit | ignored:
                out.event[n_events], out.hit[n_events], out.ignored[n_events] = n_kept, hit, ignored
                n_events += 1
        out.box[np.uint64(n_kept)], out.sample[np.uint64(n_kept)] = ranked[i], sample
        n_kept += 1
    return len(ranked), n_kept, n_events
