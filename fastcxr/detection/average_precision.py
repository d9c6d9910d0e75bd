"""Mean average precision and recall under each benchmark's rules."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.data.metrics import MetricInfo, fraction, metric, register
from fastcxr.data.wording import without
from fastcxr.detection.inputs.mistakes import noting_misnamed
from fastcxr.detection.inputs.other_libraries import BoxesLike
from fastcxr.detection.inputs.prepared_boxes import Average, ImageSize, PreparedBoxes
from fastcxr.detection.inputs.preparing import prepare
from fastcxr.detection.matcher.matches import (
    LabelMatches,
    Matched,
    MatchedMeasure,
    Scan,
    match,
    match_under_each,
    requiring_scores,
    weight_of,
)
from fastcxr.detection.protocols import DetectionProtocol, as_protocol, settings_of
from fastcxr.detection.wording import BOXES, PROTOCOL_WORDS
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import LANES, Values, ratio
from fastcxr.stats.engine.sorted_scan import running_totals

_COCO_AREAS = {"s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, 1e10)}
_COCO_FIGURES: dict[str, dict[str, Any]] = {
    "AP": {},
    "AP50": {"iou_thresholds": 0.5},
    "AP75": {"iou_thresholds": 0.75},
    **{f"AP{size}": {"area_range": ends} for size, ends in _COCO_AREAS.items()},
    **{f"AR{cap}": {"max_detections": cap} for cap in (1, 10, 100)},
    **{f"AR{size}": {"area_range": ends} for size, ends in _COCO_AREAS.items()},
}

MEAN_AVERAGE_PRECISION = fraction("mean_average_precision", "mAP", words=PROTOCOL_WORDS)
MEAN_AVERAGE_RECALL = fraction(
    "mean_average_recall", "mAR", words=without(PROTOCOL_WORDS, "recall_points")
)
_COCO_INFOS = {
    name: register((MEAN_AVERAGE_PRECISION if name[1] == "P" else MEAN_AVERAGE_RECALL).named(name))
    for name in _COCO_FIGURES
}


@metric(MEAN_AVERAGE_PRECISION)
@with_parameters(BOXES)
def mean_average_precision(
    truth: BoxesLike,
    predicted: BoxesLike,
    *,
    protocol: str | DetectionProtocol = "coco",
    images: ArrayLike = None,
    labels: ArrayLike = None,
    average: Average | None = None,
    image_size: ImageSize | None = None,
    frame: Frame | None = None,
    n_threads: int | None = None,
) -> Score:
    """The average precision of each label, and their mean, over the protocol's IoU thresholds.

    Detections are taken by falling score. One that matches a true box on its image is a hit, and
    any other is a false positive. Precision at a recall is the highest at that recall or beyond.

    Returns
    -------
    Score
        Its rows are images. `score.at(0.5)` is the score at one IoU threshold.

    References
    ----------
    Lin et al. (2014). Microsoft COCO: common objects in context. ECCV.

    Everingham et al. (2010). The PASCAL Visual Object Classes (VOC) challenge. IJCV 88.

    Examples
    --------
    >>> from fastcxr import Boxes
    >>> truth = Boxes([[0, 0, 10, 10]], format="xywh", label="Mass", image="a")
    >>> found = Boxes([[0, 0, 10, 6]], format="xywh", label="Mass", image="a", score=0.9)
    >>> score = mean_average_precision(truth, found, protocol="coco")
    >>> round(score.value, 3), score.at(0.5).value
    (0.3, 1.0)
    """
    rules = as_protocol(protocol)
    prepared = prepare(truth, predicted, images, labels, image_size, frame, **_input_rules(rules))
    return _score(Precision, prepared, rules, average, n_threads)


@metric(MEAN_AVERAGE_RECALL)
@with_parameters(BOXES)
def mean_average_recall(
    truth: BoxesLike,
    predicted: BoxesLike,
    *,
    protocol: str | DetectionProtocol = "coco",
    images: ArrayLike = None,
    labels: ArrayLike = None,
    average: Average | None = None,
    image_size: ImageSize | None = None,
    frame: Frame | None = None,
    n_threads: int | None = None,
) -> Score:
    """The share of true boxes that are found, averaged over the protocol's IoU thresholds.

    Returns
    -------
    Score
        Its rows are images. `score.at(0.5)` is the score at one IoU threshold.

    References
    ----------
    Lin et al. (2014). Microsoft COCO: common objects in context. ECCV.

    Examples
    --------
    >>> from fastcxr import Boxes
    >>> truth = Boxes([[0, 0, 10, 10]], format="xywh", image="a")
    >>> found = Boxes([[0, 0, 10, 6]], format="xywh", image="a", score=0.9)
    >>> round(mean_average_recall(truth, found).value, 3)
    0.3
    """
    rules = as_protocol(protocol)
    prepared = prepare(truth, predicted, images, labels, image_size, frame, **_input_rules(rules))
    return _score(Recall, prepared, rules, average, n_threads)


@metric(MEAN_AVERAGE_PRECISION.named("coco_summary", "COCO summary"))
@with_parameters(BOXES)
def coco_summary(
    truth: BoxesLike,
    predicted: BoxesLike,
    *,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    image_size: ImageSize | None = None,
    frame: Frame | None = None,
    n_threads: int | None = None,
) -> dict[str, Score]:
    """COCO's 12 figures: AP, AP50, AP75, APs, APm, APl, AR1, AR10, AR100, ARs, ARm and ARl.

    Returns
    -------
    dict of Score
        By those names. A figure whose range of sizes holds no true box is NaN, where pycocotools
        gives -1.

    References
    ----------
    Lin et al. (2014). Microsoft COCO: common objects in context. ECCV.

    Examples
    --------
    >>> from fastcxr import Boxes
    >>> truth = Boxes([[0, 0, 10, 10]], format="xywh", image="a")
    >>> found = Boxes([[0, 0, 10, 6]], format="xywh", image="a", score=0.9)
    >>> summary = coco_summary(truth, found)
    >>> summary["AP50"].value, summary["AP75"].value
    (1.0, 0.0)
    """
    prepared = requiring_scores(prepare(truth, predicted, images, labels, image_size, frame))
    protocols = {
        name: DetectionProtocol.named("coco", **changes) for name, changes in _COCO_FIGURES.items()
    }
    matched = match_under_each(prepared, protocols.values(), n_threads)
    prepared = noting_misnamed(prepared, matched[protocols["AP"]])
    summary = {}
    for name, rules in protocols.items():
        measure = _measure(Precision if name[1] == "P" else Recall, prepared, matched[rules], rules)
        settings = settings_of(rules) | {"protocol": "coco"}
        # A range of sizes often lacks a label. That stays in the notes, and only AP warns.
        summary[name] = prepared.score(
            _COCO_INFOS[name], measure, "macro", name != "AP", **settings
        )
    return summary


def unchecked_precision(
    truth: BoxesLike,
    predicted: BoxesLike,
    rules: DetectionProtocol,
    images: Array,
    labels: ArrayLike,
) -> Score:
    """For a drop-in, which scores whatever the tool that it stands for does."""
    prepared = prepare(truth, predicted, images, labels, None, None, checked=False)
    return _score(Precision, prepared, rules, None, None)


def _input_rules(rules: DetectionProtocol) -> dict[str, bool]:
    return {"no_finding": rules.no_finding, "box_for_each_phrase": rules.name == "chex"}


@dataclass(frozen=True, eq=False)
class _OverIous(MatchedMeasure):
    absent: float  # the value of a label that has no true box
    recall_points: int | None

    info: ClassVar[MetricInfo]


def _measure(
    kind: type[_OverIous],
    prepared: PreparedBoxes,
    matched: Matched,
    rules: DetectionProtocol,
    average: Average = "macro",
) -> _OverIous:
    levels, absent = tuple(rules.iou_thresholds), 0.0 if rules.absent_labels == "zero" else np.nan
    every = tuple(range(len(levels)))
    return kind(matched, bool(prepared.labels), average, levels, every, absent, rules.recall_points)


def _score(
    kind: type[_OverIous],
    prepared: PreparedBoxes,
    rules: DetectionProtocol,
    average: Average | None,
    n_threads: int | None,
) -> Score:
    prepared, average = requiring_scores(prepared), prepared.average(average)
    matched = match(prepared, rules, n_threads)
    prepared = noting_misnamed(prepared, matched)
    pairs = zip(prepared.labels, matched.by_label, strict=False)
    lacking = [repr(label) for label, matches in pairs if not len(matches.true_row)]
    if lacking and rules.absent_labels == "zero":
        note = f"There is no true box for {listing(lacking, 14)}, which this protocol scores 0."
        prepared = prepared.noting(note, "undefined", warning=True)
    elif rules.absent_labels == "zero" and average == "macro" and len(prepared.labels) > 1:
        prepared = prepared.noting(
            "A label scores 0 in any resample or subgroup that lacks it.", "remark"
        )
    measure = _measure(kind, prepared, matched, rules, average)
    return prepared.score(kind.info, measure, average, **settings_of(rules))


class Events(NamedTuple):
    """For each threshold in turn, the events that are hits or are ignored there."""

    event: Array
    is_hit: Array
    edges: Array  # (thresholds + 1,)


class Precision(_OverIous):
    info = MEAN_AVERAGE_PRECISION
    # Taking the best precision to the right lifts a noisy curve, by an amount that falls as
    # n ** (-2 / 3). A resample has twice the noise, as a sample of half the size would.
    bias_factor = 1 / (2 ** (2 / 3) - 1)

    def scan(self, matches: LabelMatches, group: Array) -> Scan:
        events, true_groups = self._events(matches), group.take(matches.true_row)
        groups = group.take(matches.row)
        event_groups, stops = groups.take(matches.event), matches.event + 1

        def run(table: Array) -> Floats:
            seen, n_true = running_totals(table, groups, stops), weight_of(table, true_groups)
            return self._area(table, event_groups, seen, events, n_true)

        return run

    def estimate(self) -> Values:
        once, values = np.ones((1, 1), np.uint8), []
        for matches in self.rankings:
            groups, seen = np.zeros_like(matches.event), (matches.event + 1.0)[:, None]
            n_true = np.array([len(matches.true_row)], float)
            values.append(self._area(once, groups, seen, self._events(matches), n_true))
        return self.values(np.column_stack(values))

    def _events(self, matches: LabelMatches) -> Events:
        size = len(matches.event) * len(self.chosen) + 1
        edges = np.empty(len(self.chosen) + 1, np.int64)
        events = Events(np.empty(size, np.uint32), np.empty(size, np.uint8), edges)
        _list_events(matches.hit, matches.ignored, np.array(self.chosen), events)
        return events

    def _area(
        self, table: Array, groups: Array, seen: Floats, events: Events, n_true: Floats
    ) -> Floats:
        steps = np.float64((self.recall_points or 1) - 1)  # may be 0, and is divided by
        state, values = np.empty(STATE_SIZE), np.empty(len(n_true))
        _average_precision(table, groups, seen, events, n_true, steps, state, values)
        return np.where(n_true > 0, values, self.absent)


class Recall(_OverIous):
    info = MEAN_AVERAGE_RECALL
    counts_events = True

    def scan(self, matches: LabelMatches, group: Array) -> Scan:
        hits = group[matches.row[matches.event]].take(np.flatnonzero(self._hits(matches)) // 32)
        true_groups = group.take(matches.true_row)

        def run(table: Array) -> Floats:
            possible = weight_of(table, true_groups) * len(self.chosen)
            return np.minimum(ratio(weight_of(table, hits), possible, self.absent), 1.0)

        return run

    def estimate(self) -> Values:
        found = np.array([[np.count_nonzero(self._hits(matches)) for matches in self.rankings]])
        n_true = np.array([[len(matches.true_row) for matches in self.rankings]], float)
        return self.values(ratio(found, n_true * len(self.chosen), self.absent))

    def _hits(self, matches: LabelMatches) -> Bools:
        """32 flags for each event, one of which is set for each chosen threshold that it hits."""
        mask = np.uint32(sum(1 << position for position in self.chosen))
        return np.unpackbits((matches.hit & mask).view(np.uint8)).view(bool)


# Average precision in every lane of a table, walking up from the lowest score.
# Fixed offsets into one array let the compiler see that the parts do not overlap, and vectorise.
STATE_SIZE = 6 * LANES
FOUND, SKIPPED, ENVELOPE, REACHED, SCALE, AREA = range(0, STATE_SIZE, LANES)

# A recall this close to a grid point, in grid steps, is on it: sums of fractional weights round.
_ON_GRID = 1e-10


@kernel(writes="out")
def _list_events(hit: Array, ignored: Array, chosen: Array, out: Events) -> None:
    """`out` needs one spare place."""
    count = np.uint64(0)
    out.edges[0] = 0
    for position in range(len(chosen)):
        shift = np.uint32(chosen[position])
        for event in range(len(hit)):
            out.event[count], out.is_hit[count] = event, (hit[event] >> shift) & 1
            count += np.uint64(((hit[event] | ignored[event]) >> shift) & 1)
        out.edges[position + 1] = count


@helper
def _points_reached(recall: float, steps: float) -> float:
    """How many grid points lie at or below `recall`, which is in steps; with no grid, `recall`."""
    nearest = np.rint(recall)
    # As in numpy.linspace, point i is i * (1 / steps), which may lie just above i / steps.
    exact = nearest / steps >= nearest * (1 / steps)
    reached = recall - nearest > (-_ON_GRID if exact else _ON_GRID)
    points = nearest + (1.0 if reached else 0.0)
    return points if steps else recall


@helper
def _step_up(state: Floats, counts: Array, seen: Floats, steps: float) -> None:
    """Pass one hit: the recall that it added is worth the best precision from here on."""
    for lane in range(min(len(counts), LANES)):
        found, count = state[FOUND + lane], np.float64(counts[lane])
        precision = found / (seen[lane] - state[SKIPPED + lane])
        envelope = state[ENVELOPE + lane]
        envelope = precision if (count > 0) & (precision > envelope) else envelope
        envelope = envelope if envelope < 1.0 else 1.0
        reach = _points_reached((found - count) * state[SCALE + lane], steps)
        state[AREA + lane] += envelope * (state[REACHED + lane] - reach)
        state[FOUND + lane], state[ENVELOPE + lane] = found - count, envelope
        state[REACHED + lane] = reach


@helper
def _add(state: Floats, part: int, counts: Array, sign: float) -> None:
    totals = state[part:]
    for lane in range(len(counts)):
        totals[lane] += sign * counts[lane]


@kernel(writes="state values")
def _average_precision(
    table: Array,
    group: Array,
    seen: Floats,
    events: Events,
    n_true: Floats,
    steps: float,
    state: Floats,
    values: Floats,
) -> None:
    """The mean over thresholds, in each of up to LANES lanes; not defined where `n_true` is 0.

    Event e counts `table[group[e]]` times, and `seen[e]` weighs the detections up to and with it.
    The recall grid has `steps` + 1 points, or none for 0. Scratch: state (STATE_SIZE,).
    """
    lanes = len(values)
    for lane in range(lanes):
        state[AREA + lane], state[SCALE + lane] = 0.0, max(steps, 1.0) / n_true[lane]
    for threshold in range(len(events.edges) - 1):
        first, stop = events.edges[threshold], events.edges[threshold + 1]
        for lane in range(lanes):
            state[FOUND + lane] = state[SKIPPED + lane] = state[ENVELOPE + lane] = 0.0
        for i in range(first, stop):
            _add(state, FOUND if events.is_hit[i] else SKIPPED, table[group[events.event[i]]], 1.0)
        for lane in range(lanes):
            state[REACHED + lane] = _points_reached(
                state[FOUND + lane] * state[SCALE + lane], steps
            )
        for i in range(stop - 1, first - 1, -1):
            event = events.event[i]
            if events.is_hit[i]:
                _step_up(state, table[group[event]], seen[event], steps)
            else:
                _add(state, SKIPPED, table[group[event]], -1.0)
        for lane in range(lanes):  # the grid's point at recall 0
            state[AREA + lane] += state[ENVELOPE + lane] if steps else 0.0
    for lane in range(lanes):
        values[lane] = min(state[AREA + lane] / ((steps + 1) * (len(events.edges) - 1)), 1.0)
