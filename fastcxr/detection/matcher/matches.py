"""The one matcher behind every protocol, and the measures that detection metrics build on."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.sorting import lexical_order, stable_order
from fastcxr._runtime.threads import map_threads, thread_count
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data.image_sizes import IMAGE_SIZE
from fastcxr.detection.inputs.prepared_boxes import Average, PreparedBoxes
from fastcxr.detection.matcher import kernels
from fastcxr.detection.matcher.iou import Coords
from fastcxr.detection.protocols import DetectionProtocol
from fastcxr.stats.engine.measure import Evaluator, Measure, Values, ratio
from fastcxr.stats.engine.sorted_scan import running_totals
from fastcxr.stats.engine.sums import RowSums


class LabelMatches(NamedTuple):
    """One label's detections by falling score, then by image id, then in the order given.

    An event is a detection that is a hit, or is ignored, at some threshold.
    """

    box: Array  # position among the predicted boxes
    row: Array
    event: Array  # positions in the two arrays above
    hit: Array  # for each event, bit t stands for threshold t
    ignored: Array
    true_row: Array  # of each true box that counts


class Matched(NamedTuple):
    """Every label's matches, and what it takes to merge their rankings."""

    by_label: Sequence[LabelMatches]
    score: Floats
    image_rank: Array

    def pooled(self) -> LabelMatches:
        """All labels in one ranking."""
        box, row, _, hit, ignored, true_row = map(np.concatenate, zip(*self.by_label, strict=True))
        starts = np.cumsum([0, *(len(matches.box) for matches in self.by_label)])
        event = np.concatenate(
            [matches.event + at for matches, at in zip(self.by_label, starts, strict=False)]
        )
        order = lexical_order(np.zeros_like(box), -self.score[box], self.image_rank[row], box)
        place = np.empty(len(order), np.uint32)
        place[order] = np.arange(len(order))
        by_place = np.argsort(place[event])
        events = place[event][by_place], hit[by_place], ignored[by_place]
        return LabelMatches(box[order], row[order], *events, true_row)


def requiring_scores(prepared: PreparedBoxes, *, ranked: bool = True) -> PreparedBoxes:
    """The boxes in one frame, with a warning if a `ranked` metric gets constant scores."""
    score = prepared.predicted.boxes.score
    if score is None and len(prepared.predicted.boxes):
        raise InputError(
            "The predicted boxes have no scores, so they cannot be ranked. Pass Boxes(score=...), "
            "or measure their overlap with fx.box_overlap."
        )
    if ranked and score is not None and len(score) > 1 and score.min() == score.max():
        prepared = prepared.noting(
            "All predicted boxes have the same score, so the rule for ties decides their ranks.",
            "implausible",
            warning=True,
        )
    return prepared.in_one_frame()


def match(
    prepared: PreparedBoxes,
    protocol: DetectionProtocol,
    n_threads: int | None,
    *,
    ignore_extra_hits: bool = False,
    by_center: bool = False,
) -> Matched:
    """Match boxes that have been through `requiring_scores`."""
    return match_under_each(prepared, [protocol], n_threads, ignore_extra_hits, by_center)[protocol]


def match_under_each(
    prepared: PreparedBoxes,
    protocols: Iterable[DetectionProtocol],
    n_threads: int | None,
    ignore_extra_hits: bool = False,
    by_center: bool = False,
) -> dict[DetectionProtocol, Matched]:
    """As `match`, in one pass for protocols that are narrower forms of the first.

    They may have a run of its thresholds, a lower cap and another range of areas. The first's
    thresholds times the number of ranges must be under 64.
    """
    distinct = list(dict.fromkeys(protocols))
    matcher = _Matcher(prepared, distinct, ignore_extra_hits, by_center)
    given = prepared.predicted.boxes.score
    score = np.empty(0) if given is None else given
    ranker = _Ranker(prepared, score)
    by_label = map_threads(
        lambda label: matcher.matches(label, ranker.ranked(label)),
        range(prepared.n_classes),
        thread_count(n_threads, elements=len(score)),
    )
    return {
        protocol: Matched(list(matches), score, prepared.image_rank)
        for protocol, matches in zip(distinct, zip(*by_label, strict=True), strict=True)
    }


class _Matcher:
    """The rules of some protocols, and the true boxes as those rules see them."""

    def __init__(
        self,
        prepared: PreparedBoxes,
        protocols: Sequence[DetectionProtocol],
        ignore_extra_hits: bool,
        by_center: bool,
    ) -> None:
        widest, levels = protocols[0], protocols[0].iou_thresholds
        ranges = dict.fromkeys(protocol.area_range for protocol in protocols)
        if prepared.truth.boxes.normalized and (any(ranges) or widest.inclusive_pixels):
            raise InputError(
                f"These rules count pixels, but the boxes are normalized. Pass {IMAGE_SIZE}."
            )
        first_bit = {ends: number * len(levels) for number, ends in enumerate(ranges)}
        self.selections = [
            kernels.Selection(
                first_bit[protocol.area_range] + levels.index(protocol.iou_thresholds[0]),
                len(protocol.iou_thresholds),
                protocol.max_detections or 2**31 - 1,
                *(protocol.area_range or (0.0, np.inf)),
            )
            for protocol in protocols
        ]
        self.rules = kernels.MatchRules(
            # Rounding can leave the IoU of equal boxes just under 1.
            np.nextafter(levels, 2) if widest.strict else np.minimum(levels, 1 - 1e-10),
            widest.matching == "best",
            ignore_extra_hits,
            by_center,
            self.selections[0].max_detections,
            sum(1 << bit for bit in first_bit.values()),
        )
        padding, every = float(widest.inclusive_pixels), (1 << len(levels)) - 1
        masks = {ends: every << bit for ends, bit in first_bit.items() if ends}
        self.prepared, self.truths = prepared, _truths_by_label(prepared, masks, padding)
        self.coords = Coords.of(prepared.predicted.boxes, padding)

    def matches(self, label: int, ranked: Array) -> list[LabelMatches]:
        """Under each protocol."""
        prepared, truths, matches = self.prepared, self.truths[label], []
        verdicts = kernels.judge(
            ranked, self.coords, prepared.predicted.sample, len(prepared.row), truths, self.rules
        )
        for selection in self.selections:
            out = kernels.select(verdicts, selection)
            counts = truths.ignored & (1 << selection.first_bit) == 0
            rows = [out.sample, truths.sample.compress(counts).view(np.uint32)]
            if prepared.grounded:
                rows = [prepared.row.view(np.uint32).take(sample) for sample in rows]
            matches.append(LabelMatches(out.box, rows[0], out.event, out.hit, out.ignored, rows[1]))
        return matches


def _label_edges(label: Array, n_classes: int) -> Ints:
    return np.concatenate([[0], np.cumsum(np.bincount(label, minlength=n_classes))])


def _truths_by_label(
    prepared: PreparedBoxes, mask_of_range: Mapping[tuple[float, float], int], padding: float
) -> list[kernels.Truths]:
    boxes, sample, label = prepared.truth
    order = stable_order(label.astype(np.int64) * len(prepared.row) + sample)
    crowd = np.zeros(len(boxes), bool) if boxes.crowd is None else boxes.crowd
    ignored = -crowd.astype(np.int64)
    if mask_of_range:
        width, height = boxes.xywh[:, 2:].T + padding
        area = width * height if boxes.area is None else boxes.area
        for (smallest, largest), mask in mask_of_range.items():
            ignored |= mask * ((area < smallest) | (area > largest)).astype(np.int64)
    columns: tuple[Array, ...] = order, sample.take(order), crowd.take(order), ignored.take(order)
    coords, edges = Coords.of(boxes, padding), _label_edges(label, prepared.n_classes).tolist()
    return [
        kernels.Truths(coords, *(column[start:stop] for column in columns))
        for start, stop in itertools.pairwise(edges)
    ]


class _Ranker:
    """Deals the detections out by label at once, and sorts each label's when it is asked for."""

    def __init__(self, prepared: PreparedBoxes, score: Floats) -> None:
        _, sample, label = prepared.predicted
        self.score, self.edges = score, _label_edges(label, prepared.n_classes)
        self.low = np.uint64((1 << len(score).bit_length()) - 1)
        self.keys, self.boxes = np.empty(len(score), np.uint64), np.empty(len(score), np.uint32)
        by_image = stable_order(prepared.image_rank.astype(np.int32)[prepared.row].take(sample))
        bits, ends = score.view(np.uint64), self.edges.copy()
        kernels.deal(by_image, label, bits, self.low, ends, self.keys, self.boxes)

    def ranked(self, label: int) -> Array:
        slots = slice(self.edges[label], self.edges[label + 1])
        keys = self.keys[slots]
        keys.sort()
        ranked = np.empty(len(keys), np.uint32)
        if kernels.unpack_order(keys, self.low, self.boxes, self.score, ranked):
            return ranked
        return self.boxes[slots][np.argsort(-self.score[self.boxes[slots]], kind="stable")]


def weight_of(table: Array, groups: Array) -> Floats:
    """The sum of `table[groups]`, in each lane."""
    total: Floats = running_totals(table, groups, np.array([len(groups)]))[0]
    return total


# From a table of counts to one ranking's value in each lane.
Scan: TypeAlias = Callable[[Array], Floats]


@dataclass(frozen=True, eq=False)
class MatchedMeasure(Measure):
    """A value for each label's matches, and for the micro average one for their pool."""

    matched: Matched
    labelled: bool
    average: Average
    levels: tuple[float, ...]  # what `at` chooses among
    chosen: tuple[int, ...]  # positions in `levels`; the value is the mean over them

    @abstractmethod
    def scan(self, matches: LabelMatches, group: Array) -> Scan:
        """Prepare one ranking, whose row i is counted by row `group[i]` (uint32) of a table."""

    @cached_property
    def rankings(self) -> Sequence[LabelMatches]:
        by_label = self.matched.by_label
        pooled = self.average == "micro" and len(by_label) > 1
        return [*by_label, self.matched.pooled()] if pooled else by_label

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        narrow = group.astype(np.uint32)
        scans = [self.scan(matches, narrow) for matches in self.rankings]
        return lambda table: self.values(np.column_stack([scan(table) for scan in scans]))

    def values(self, by_ranking: Floats) -> Values:
        n_labels = len(self.matched.by_label) if self.labelled else 0
        pooled = self.average == "micro" or not self.labelled
        return Values(by_ranking[:, :n_labels], pooled=by_ranking[:, -1] if pooled else None)

    def select(self, labels: Ints) -> Self:
        by_label = [self.matched.by_label[label] for label in labels]
        return replace(self, matched=self.matched._replace(by_label=by_label))

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        by_label = self.matched.by_label if self.labelled else ()
        n_rows = len(self.matched.image_rank) if used is None else np.count_nonzero(used)

        def count(lists: list[Array]) -> Ints:
            return np.array(
                [len(rows) if used is None else used[rows].sum() for rows in lists], int
            )

        return {
            "n": np.full(len(by_label), n_rows),
            "true_boxes": count([matches.true_row for matches in by_label]),
            "predicted_boxes": count([matches.row for matches in by_label]),
        }

    def deciding_rows(self) -> list[list[Ints]]:
        return [[matches.true_row] for matches in self.matched.by_label]

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return "no true box"

    @property
    def thresholds(self) -> tuple[float, ...]:
        return tuple(self.levels[position] for position in self.chosen)

    def at(self, position: int) -> Self:
        return replace(self, chosen=(self.chosen[position],))


def mean_of_ratios(
    row: Array,
    label: Array,
    parts: Floats,
    thresholds: tuple[float, ...],
    n_labels: int,
    average: Average,
    tallies: Mapping[str, Array],
) -> RowSums:
    """A ratio of sums at each threshold, of `parts`: (entries, 2, thresholds), numerators first."""
    return RowSums(
        parts.reshape(len(parts), 2 * len(thresholds)),
        _mean_ratio,
        label if n_labels else None,
        n_labels,
        average,
        tallies,
        row=row,
        by_threshold={
            threshold: parts[:, :, position] for position, threshold in enumerate(thresholds)
        },
        undefined_when="no box",
    )


def _mean_ratio(sums: Floats) -> Floats:
    """A threshold at which nothing is left scores 0, unless that is so for all of them."""
    numerators, denominators = np.split(sums, 2, axis=-1)
    values = ratio(numerators, denominators, 0.0).mean(axis=-1)
    return np.where(denominators.any(axis=-1), values, np.nan)
