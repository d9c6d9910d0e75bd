"""COCO's tables of precision, recall and scores, from our matcher."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.sorting import stable_order
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat._loading import check_worth_loading
from fastcxr.data.boxes import Boxes
from fastcxr.detection import DetectionProtocol
from fastcxr.detection.average_precision import unchecked_precision
from fastcxr.detection.matcher import kernels as matcher
from fastcxr.detection.matcher.iou import Coords
from fastcxr.detection.protocols import MAX_THRESHOLDS
from fastcxr.results.score import Score

_EPSILON = float(np.spacing(1))  # which pycocotools adds to the denominator of precision
_HOST_SECONDS_PER_BOX = 1e-4


class CocoGrid(NamedTuple):
    """The axes of the tables, but for the labels."""

    ious: Floats
    recalls: Floats
    areas: Floats  # (ranges, 2)
    caps: Ints

    @classmethod
    def of(cls, params: Any) -> "CocoGrid":
        """From the `Params` of pycocotools."""
        given = params.iouThrs, params.recThrs, params.areaRng, params.maxDets
        try:
            ious, recalls, areas, caps = (np.array(axis) for axis in given)
        except ValueError:
            raise Unusual("unusual params") from None
        usual = all(_rises(axis) for axis in (ious, recalls, caps)) and len(ious) <= MAX_THRESHOLDS
        usual = usual and areas.dtype.kind in "if" and areas.shape[1:] == (2,) and len(areas) > 0
        if not (usual and caps.dtype.kind == "i" and 0 < caps[0] <= caps[-1] < 2**31):
            raise Unusual("unusual params")
        return cls(ious.astype(float), recalls.astype(float), areas.astype(float), caps)

    def protocol(self) -> DetectionProtocol:
        """The rules of the headline figure: the first range of areas, and 100 boxes if listed."""
        if not np.allclose(self.recalls, np.linspace(0, 1, len(self.recalls)), rtol=0, atol=1e-6):
            raise InputError("A Score needs recall thresholds that are evenly spaced from 0 to 1.")
        every_area = self.areas[0, 0] <= 0 and self.areas[0, 1] >= 1e10
        return DetectionProtocol(
            iou_thresholds=self.ious.tolist(),
            recall_points=len(self.recalls),
            max_detections=100 if 100 in self.caps else int(self.caps[-1]),
            area_range=None if every_area else tuple(self.areas[0]),
        )


def _rises(values: Array) -> bool:
    is_vector = values.ndim == 1 and len(values) > 0 and values.dtype in (np.int64, np.float64)
    return is_vector and bool(values[0] >= 0 and (values[1:] >= values[:-1]).all())


class CocoTables(NamedTuple):
    """As in `COCOeval.eval`, with -1 where a label has no true box in a range of areas."""

    precision: Floats  # (IoUs, recalls, labels, areas, caps)
    recall: Floats  # (IoUs, labels, areas, caps)
    scores: Floats  # shaped as precision


class GivenMatches(NamedTuple):
    """For one image and label, what stands in place of our matcher's verdicts."""

    image: int
    label: int
    hit: Bools  # (areas, IoUs, detections by falling score up to the largest cap)
    ignored: Bools


class _Detections(NamedTuple):
    """Those that the matcher kept, by label and then by falling score."""

    score: Floats
    place: Array  # among the detections of its image and label
    inside: Bools  # the range of areas
    edges: Ints  # of each label
    event_edges: Ints


def coco_tables(
    truth: Any, found: Any, n_labels: int, grid: CocoGrid, given: Sequence[GivenMatches] = ()
) -> CocoTables:
    """Both are `Boxes` with areas, whose labels and images are numbered from 0 in COCO's order."""
    check_worth_loading(_HOST_SECONDS_PER_BOX * (len(truth) + len(found)))
    keys = [side.image.astype(np.int64) * n_labels + side.label for side in (truth, found)]
    samples, codes = factorize(np.concatenate(keys))
    true_sample, sample = codes[: len(truth)], codes[len(truth) :]
    ranked = stable_order(found.image)
    ranked = ranked[np.argsort(-found.score[ranked], kind="stable")]
    ranked = ranked[stable_order(found.label[ranked])]
    place, best = np.empty(len(found), np.int32), np.zeros(n_labels)
    first = ranked[np.flatnonzero(np.diff(found.label[ranked], prepend=-1))]
    best[found.label[first]] = found.score[first]

    shape = len(grid.ious), len(grid.recalls), n_labels, len(grid.areas), len(grid.caps)
    tables = CocoTables(*(np.full(size, -1.0) for size in (shape, shape[:1] + shape[2:], shape)))
    floors = grid.ious.clip(max=1 - 1e-10)
    rules = matcher.MatchRules(floors, False, False, False, int(grid.caps[-1]), 1)
    everything = matcher.Selection(0, len(floors), rules.max_detections, 0.0, np.inf)
    order, coords = stable_order(true_sample), Coords.of(found)
    boxes = Coords.of(truth), order, true_sample[order], truth.crowd[order]
    for position, (smallest, largest) in enumerate(grid.areas):
        ignored = truth.crowd | (truth.area < smallest) | (truth.area > largest)
        truths = matcher.Truths(*boxes, -ignored[order].astype(np.int64))
        # All labels at once, since a sample here is one label on one image.
        verdicts = matcher.judge(ranked, coords, sample, len(samples), truths, rules)
        out, place[ranked] = matcher.select(verdicts, everything), verdicts.place
        if given:
            out = _overruled(out, ranked, found, given, position, len(floors))
        kept = out.box
        area, edges = found.area[kept], found.label[kept].searchsorted(np.arange(n_labels + 1))
        inside = (area >= smallest) & (area <= largest)
        detections = _Detections(
            found.score[kept], place[kept], inside, edges, out.event.searchsorted(edges)
        )
        n_true = np.bincount(truth.label[~ignored], minlength=n_labels)
        _fill(detections, out, n_true, best, grid, position, np.empty((3, len(out.event))), tables)
    return tables


def _overruled(
    out: matcher.Outcome,
    ranked: Array,
    found: Any,
    given: Sequence[GivenMatches],
    area: int,
    n_ious: int,
) -> matcher.Outcome:
    bits, every = 1 << np.arange(n_ious), (1 << n_ious) - 1
    hit, ignored = np.zeros(len(found), np.uint32), np.full(len(found), every, np.uint32)
    ignored[out.box] = 0
    hit[out.box[out.event]], ignored[out.box[out.event]] = out.hit, out.ignored
    for matches in given:
        of_sample = (found.image == matches.image) & (found.label == matches.label)
        boxes = ranked[of_sample[ranked]][: matches.hit.shape[-1]]
        hit[boxes], ignored[boxes] = bits @ matches.hit[area], bits @ matches.ignored[area]
    kept = ranked[ignored[ranked] != every]
    event = np.flatnonzero((hit | ignored)[kept]).astype(np.uint32)
    return matcher.Outcome(kept, out.sample, event, hit[kept[event]], ignored[kept[event]])


def coco_score(sides: Sequence[Any], grid: CocoGrid, images: Array, labels: Array | None) -> Score:
    """The headline figure, from true and predicted boxes that are numbered as for the tables."""
    truth, found = (
        Boxes(
            side.coords,
            image=images[side.image],
            label=None if labels is None else labels[side.label],
            **{name: getattr(side, name) for name in ("format", "score", "crowd", "area")},
        )
        for side in sides
    )
    if any((side.area < 0).any() for side in sides):
        raise InputError("There is no Score for boxes of negative area. Check their format.")
    rules = grid.protocol()
    return unchecked_precision(truth, found, rules, images, labels)


def as_coco_boxes(coords: Array, **columns: Any) -> Boxes:
    """To pycocotools, a box of negative size overlaps nothing, like an empty one."""
    try:
        return Boxes(np.maximum(coords, [-np.inf, -np.inf, 0, 0]), format="xywh", **columns)
    except InputError:
        raise Unusual("boxes with NaN or infinite numbers") from None


@kernel(writes="scratch tables")
def _fill(
    detections: _Detections,
    out: matcher.Outcome,
    n_true: Ints,
    best: Floats,
    grid: CocoGrid,
    area: int,
    scratch: Floats,
    tables: CocoTables,
) -> None:
    """One range of areas. `best` is each label's highest score. Scratch: (3, events)."""
    seen, precision, score = scratch[0], scratch[1], scratch[2]
    for label in range(len(n_true)):
        events = detections.event_edges[label], detections.event_edges[label + 1]
        for cap in range(len(grid.caps) if n_true[label] else 0):
            _count_up_to_events(detections, out, label, grid.caps[cap], seen)
            for iou in range(len(grid.ious)):
                hits = _list_hits(detections, out, events, grid.caps[cap], iou, scratch)
                tables.recall[iou, label, area, cap] = hits / n_true[label]
                hit = 0
                for point in range(len(grid.recalls)):
                    while hit < hits and (hit + 1) / n_true[label] < grid.recalls[point]:
                        hit += 1
                    cell = iou, point, label, area, cap
                    tables.precision[cell] = precision[hit] if hit < hits else 0.0
                    reached_at = score[hit] if hit < hits else 0.0
                    tables.scores[cell] = reached_at if grid.recalls[point] else best[label]


@helper
def _count_up_to_events(
    detections: _Detections, out: matcher.Outcome, label: int, cap: int, seen: Floats
) -> None:
    """For each event, the detections up to and with it that would count as false if unmatched."""
    count, position = 0, detections.edges[label]
    for event in range(detections.event_edges[label], detections.event_edges[label + 1]):
        for detection in range(position, np.int64(out.event[event]) + 1):
            count += int(detections.inside[detection] & (detections.place[detection] < cap))
        seen[event], position = count, np.int64(out.event[event]) + 1


@helper
def _list_hits(
    detections: _Detections, out: matcher.Outcome, events: Any, cap: int, iou: int, scratch: Floats
) -> int:
    """Each hit's score and the best precision from there on. Returns how many there are."""
    seen, precision, score = scratch[0], scratch[1], scratch[2]
    hits = matched = 0
    for event in range(events[0], events[1]):
        detection = out.event[event]
        if detections.place[detection] < cap and (out.hit[event] | out.ignored[event]) >> iou & 1:
            matched += int(detections.inside[detection])
            if out.hit[event] >> iou & 1:
                hits += 1
                precision[hits - 1] = hits / (seen[event] - matched + hits + _EPSILON)
                score[hits - 1] = detections.score[detection]
    for hit in range(hits - 2, -1, -1):
        precision[hit] = max(precision[hit], precision[hit + 1])
    return hits
