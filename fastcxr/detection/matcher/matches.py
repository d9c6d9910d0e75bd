"""The one matcher behind every protocol, and the measures that detection metrics build on."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.sorting import stable_order
from fastcxr._runtime.threads import map_threads, thread_count
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data import crowding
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
        order = np.lexsort((box, self.image_rank[row], -self.score[box]))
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
    matcher = _Matcher(prepared, protocol, ignore_extra_hits, by_center)
    return _match_each(prepared, [matcher], n_threads)[0]


def match_under_each(
    prepared: PreparedBoxes, protocols: Iterable[DetectionProtocol], n_threads: int | None
) -> dict[DetectionProtocol, Matched]:
    """As `match`, with the detections ranked only once."""
    matchers = {protocol: _Matcher(prepared, protocol) for protocol in dict.fromkeys(protocols)}
    return dict(zip(matchers, _match_each(prepared, [*matchers.values()], n_threads), strict=True))


def _match_each(
    prepared: PreparedBoxes, matchers: Sequence["_Matcher"], n_threads: int | None
) -> list[Matched]:
    given = prepared.predicted.boxes.score
    score = np.empty(0) if given is None else given
    ranker = _Ranker(prepared, score)

    def one_label(label: int) -> list[LabelMatches]:
        ranked = ranker.ranked(label)
        return [matcher.matches(label, ranked) for matcher in matchers]

    threads = thread_count(n_threads, elements=len(score) * len(matchers))
    by_label = map_threads(one_label, range(prepared.n_classes), threads)
    return [Matched(list(part), score, prepared.image_rank) for part in zip(*by_label, strict=True)]


class _Matcher:
    """One protocol's rules, and the true boxes as those rules see them."""

    def __init__(
        self,
        prepared: PreparedBoxes,
        protocol: DetectionProtocol,
        ignore_extra_hits: bool = False,
        by_center: bool = False,
    ) -> None:
        if prepared.truth.boxes.normalized and (protocol.area_range or protocol.inclusive_pixels):
            raise InputError(
                f"These rules count pixels, but the boxes are normalized. Pass {IMAGE_SIZE}."
            )
        padding = float(protocol.inclusive_pixels)
        self.prepared, self.rules = prepared, _rules(protocol, ignore_extra_hits, by_center)
        self.truths = _truths_by_label(prepared, self.rules, padding)
        self.coords = Coords.of(prepared.predicted.boxes, padding)

    def matches(self, label: int, ranked: Array) -> LabelMatches:
        prepared, truths = self.prepared, self.truths[label]
        out = kernels.Outcome(*np.empty((5, len(ranked)), np.uint32))
        samples = np.zeros((len(prepared.row), 3), np.int32)
        scratch = samples, np.empty(len(truths.box)), np.zeros(len(truths.box), np.int64)
        boxes, done = (ranked, self.coords, prepared.predicted.sample), (0, 0, 0)
        while done[0] < len(ranked):
            done = kernels.match(
                *boxes, truths, self.rules, *scratch, out, done, crowding.STEPS_AT_ONCE
            )
        _, n_kept, n_events = done
        rows = [out.sample[:n_kept], truths.sample[~truths.ignored].view(np.uint32)]
        if prepared.grounded:
            rows = [prepared.row.view(np.uint32).take(sample) for sample in rows]
        event, hit, ignored = (part[:n_events] for part in out[2:])
        return LabelMatches(out.box[:n_kept], rows[0], event, hit, ignored, rows[1])


def _rules(
    protocol: DetectionProtocol, ignore_extra_hits: bool, by_center: bool
) -> kernels.MatchRules:
    thresholds = np.array(protocol.iou_thresholds)
    # Rounding can leave the IoU of equal boxes just under 1.
    floors = np.nextafter(thresholds, 2) if protocol.strict else thresholds.clip(max=1 - 1e-10)
    smallest, largest = protocol.area_range or (0.0, np.inf)
    cap = protocol.max_detections or 2**31 - 1
    any_truth = protocol.matching == "best"
    return kernels.MatchRules(
        floors, any_truth, ignore_extra_hits, by_center, cap, smallest, largest
    )


def _label_edges(label: Array, n_classes: int) -> Ints:
    return np.concatenate([[0], np.cumsum(np.bincount(label, minlength=n_classes))])


def _truths_by_label(
    prepared: PreparedBoxes, rules: kernels.MatchRules, padding: float
) -> list[kernels.Truths]:
    boxes, sample, label = prepared.truth
    order = stable_order(label.astype(np.int64) * len(prepared.row) + sample)
    ignored = crowd = np.zeros(len(boxes), bool) if boxes.crowd is None else boxes.crowd
    if rules.smallest > 0 or rules.largest < np.inf:
        width, height = boxes.xywh[:, 2:].T + padding
        area = width * height if boxes.area is None else boxes.area
        ignored = crowd | (area < rules.smallest) | (area > rules.largest)
    columns = order, sample.take(order), crowd.take(order), ignored.take(order)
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
