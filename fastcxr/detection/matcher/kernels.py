"""Ranking one label's detections, and matching them at every IoU threshold in one pass.

Bit t of a mask stands for threshold t. Each further range of areas takes as many bits again, since
the range decides which true boxes are ignored, and so which one a detection takes.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data import crowding
from fastcxr.detection.matcher.iou import Box, Coords, box_at, overlap

_SIGN = np.uint64(1 << 63)
_AT_ONCE = 128  # detections whose coordinates are fetched together

FIRST, COUNT, SEEN = range(3)  # a sample's true boxes, and its detections so far


class MatchRules(NamedTuple):
    floors: Floats  # rising; the least overlap that is a hit, at each threshold
    any_truth: bool  # VOC's matching, where a taken box still attracts detections
    ignore_extra_hits: bool
    by_center: bool
    max_detections: int
    first_bits: int  # the mask of the first threshold, in every range of areas


class Truths(NamedTuple):
    """One label's true boxes, in order of sample."""

    coords: Coords  # of all labels
    box: Array  # position in `coords`
    sample: Array
    crowd: Bools
    ignored: Ints  # a mask of the ranges of areas that it lies outside; all, for a crowd


class Verdicts(NamedTuple):
    """What the true boxes make of each ranked detection."""

    box: Array
    sample: Array
    area: Floats
    place: Array  # by falling score among the detections of its sample, from 0
    hit: Ints
    ignored: Ints


class Selection(NamedTuple):
    """The part of the verdicts that one protocol scores."""

    first_bit: int
    n_thresholds: int
    max_detections: int
    smallest: float
    largest: float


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
def _passed(affinity: float, rules: MatchRules) -> int:
    """The mask of the thresholds that `affinity` reaches."""
    count = 0
    for floor in rules.floors:
        count += 1 if affinity >= floor else 0
    return ((1 << count) - 1) * rules.first_bits


class _TruthState(NamedTuple):
    samples: Array  # (samples, 3), at first zeros
    contenders: Array  # (_AT_ONCE,): detections that have a true box to meet
    # For each true box:
    affinity: Floats  # with the detection that is being judged
    passed: Ints  # the mask of the thresholds that this reaches
    taken: Ints  # a mask, at first 0


@helper
def _claim(truths: Truths, span: Any, wanted: int, flip: int, voc: bool, state: _TruthState) -> int:
    """At each `wanted` bit take the closest free box, the last in a tie. Returns the bits won.

    `flip` is -1 to choose among the boxes that count, and 0 among those that are ignored.
    """
    unsettled = wanted
    while unsettled:
        chosen, best, won = span[0], -1.0, 0
        for true in range(span[0], span[1]):
            offered = state.passed[true] & ~state.taken[true] & (truths.ignored[true] ^ flip)
            if offered & unsettled and state.affinity[true] >= best:
                chosen, best, won = true, state.affinity[true], offered & unsettled
        if not won:
            break
        if flip or not (voc or truths.crowd[chosen]):
            state.taken[chosen] |= won
        unsettled ^= won
    return wanted ^ unsettled


@helper
def _verdict(
    box: Box, truths: Truths, span: Any, rules: MatchRules, state: _TruthState
) -> tuple[int, int]:
    """The masks of the thresholds at which a detection is a hit, and at which it is ignored."""
    closest, best, reached, any_ignored = span[0], -1.0, 0, 0
    for true in range(span[0], span[1]):
        other = box_at(truths.coords, truths.box[true])
        affinity = _affinity(box, other, truths.crowd[true], rules)
        passed = _passed(affinity, rules) if affinity >= rules.floors[0] else 0
        state.affinity[true], state.passed[true] = affinity, passed
        reached, any_ignored = reached | passed, any_ignored | truths.ignored[true]
        if affinity > best:
            closest, best = true, affinity
    if rules.any_truth:
        span = closest, closest + np.uint64(1)
    hit = _claim(truths, span, reached, -1, rules.any_truth, state)
    if rules.ignore_extra_hits:
        return hit, reached & ~hit
    return hit, _claim(truths, span, reached & ~hit & any_ignored, 0, rules.any_truth, state)


@kernel(writes="state verdicts")
def _judge(
    coords: Coords,
    truths: Truths,
    rules: MatchRules,
    state: _TruthState,
    verdicts: Verdicts,
    judged: int,
    most_pairs: int,
) -> int:
    """Go on until about `most_pairs` pairs have been compared. Returns the new `judged`."""
    samples, ranked = state.samples, verdicts.box
    if judged == 0:
        for true in range(len(truths.sample) - 1, -1, -1):
            samples[truths.sample[true], FIRST] = true
            samples[truths.sample[true], COUNT] += 1
    for start in range(judged, len(ranked), _AT_ONCE):
        if most_pairs <= 0:
            return start
        n_contenders = np.uint64(0)
        # With no branch to mispredict, the cache misses of this loop overlap.
        for i in range(np.uint64(start), np.uint64(min(start + _AT_ONCE, len(ranked)))):
            sample = verdicts.sample[i]
            place = samples[sample, SEEN]
            samples[sample, SEEN] += 1
            verdicts.area[i], verdicts.place[i] = box_at(coords, ranked[i])[4], place
            verdicts.hit[i] = verdicts.ignored[i] = 0
            state.contenders[n_contenders] = i
            n_contenders += np.uint64((samples[sample, COUNT] > 0) & (place < rules.max_detections))
        for i in state.contenders[:n_contenders]:
            first, count = samples[verdicts.sample[i], FIRST], samples[verdicts.sample[i], COUNT]
            box, span = box_at(coords, ranked[i]), (np.uint64(first), np.uint64(first + count))
            verdicts.hit[i], verdicts.ignored[i] = _verdict(box, truths, span, rules, state)
            most_pairs -= count
    return len(ranked)


def judge(
    ranked: Array, coords: Coords, sample: Array, n_samples: int, truths: Truths, rules: MatchRules
) -> Verdicts:
    """Match the `ranked` boxes in turn. `sample` (int32) is that of every box in `coords`."""
    n_true, n_found, judged = len(truths.box), len(ranked), 0
    samples, masks = np.zeros((n_samples, 3), np.int32), np.zeros((2, n_true), np.int64)
    state = _TruthState(samples, np.empty(_AT_ONCE, np.uint64), np.empty(n_true), *masks)
    of_ranked, masks = sample.take(ranked).view(np.uint32), np.empty((2, n_found), np.int64)
    verdicts = Verdicts(ranked, of_ranked, np.empty(n_found), np.empty(n_found, np.int32), *masks)
    while judged < n_found:
        judged = _judge(coords, truths, rules, state, verdicts, judged, crowding.STEPS_AT_ONCE)
    return verdicts


def select(verdicts: Verdicts, selection: Selection) -> Outcome:
    out = Outcome(*np.empty((5, len(verdicts.box)), np.uint32))
    n_kept, n_events = _select(verdicts, selection, out)
    return Outcome(out.box[:n_kept], out.sample[:n_kept], *(part[:n_events] for part in out[2:]))


@kernel(writes="out")
def _select(verdicts: Verdicts, selection: Selection, out: Outcome) -> tuple[int, int]:
    """Returns the numbers of detections and events. What is not kept is overwritten by the next."""
    first_bit, n_thresholds, max_detections, smallest, largest = selection
    every, n_kept, n_events = (1 << n_thresholds) - 1, np.uint64(0), np.uint64(0)
    for i in range(len(verdicts.box)):
        hit = verdicts.hit[i] >> first_bit & every
        is_outside = (verdicts.area[i] < smallest) | (verdicts.area[i] > largest)
        ignored = (verdicts.ignored[i] >> first_bit | ~hit * is_outside) & every
        is_kept = (verdicts.place[i] < max_detections) & (ignored != every)
        out.box[n_kept], out.sample[n_kept] = verdicts.box[i], verdicts.sample[i]
        out.event[n_events], out.hit[n_events], out.ignored[n_events] = n_kept, hit, ignored
        n_kept += np.uint64(is_kept)
        n_events += np.uint64(is_kept & ((hit | ignored) != 0))
    return int(np.int64(n_kept)), int(np.int64(n_events))
