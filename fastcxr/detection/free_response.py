"""FROC: the share of true boxes that are found, against false positives per image."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from fastcxr._runtime.errors import check_choice, check_fraction, listing
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.data.metrics import fraction, metric
from fastcxr.data.wording import OverThresholds, Words, amount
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
    requiring_scores,
    weight_of,
)
from fastcxr.detection.protocols import DetectionProtocol, as_thresholds
from fastcxr.detection.wording import BOX_WORDS, BOXES, HITS
from fastcxr.results.curve import Curve, Points
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Evaluator, Values, ratio
from fastcxr.stats.engine.sorted_scan import Ranking, Totals

Hit = Literal["iou", "center"]
ExtraHits = Literal["ignore", "false_positive"]

RATES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)

# Six points to each doubling, from 1/64 to 8.
_GRID = np.append(0, 2 ** (np.arange(-36, 19) / 6))

_WORDS: Words = {
    **BOX_WORDS,
    "hit": {"center": "a hit is a centre inside the true box"},
    "iou_threshold": lambda value: f"a hit is an IoU above {amount(value)}",
    "extra_hits": {
        "ignore": "further hits on a found box ignored",
        "false_positive": "further hits on a found box counted as false positives",
    },
    "false_positives": OverThresholds(
        "{} false positives per image",
        "false positives per image",
        is_rate=True,
        plotted=("False positives per image", "Sensitivity"),
    ),
}
FROC = fraction("froc", "FROC sensitivity", words=_WORDS)
FROC_CURVE = fraction(
    "froc_curve", "Sensitivity", phrase="FROC curves", is_curve=True, words=_WORDS
)


@metric(FROC)
@with_parameters(BOXES, HITS)
def froc(
    truth: BoxesLike,
    predicted: BoxesLike,
    *,
    false_positives: ArrayLike = RATES,
    iou_threshold: float = 0.2,
    hit: Hit = "iou",
    extra_hits: ExtraHits = "ignore",
    images: ArrayLike = None,
    labels: ArrayLike = None,
    average: Average | None = None,
    image_size: ImageSize | None = None,
    frame: Frame | None = None,
    n_threads: int | None = None,
) -> Score:
    """The mean sensitivity at several numbers of false positives per image.

    Every image counts, so list those without a true box in `images`. Across tied scores the curve
    is a straight line, and past its end flat.

    Parameters
    ----------
    false_positives : float or array-like, default (0.125, 0.25, 0.5, 1, 2, 4, 8)
        The numbers of false positives per image at which sensitivity is read.

    Returns
    -------
    Score
        Its rows are images. `score.at(0.25)` is the sensitivity at one of those numbers.

    References
    ----------
    Bunch et al. (1978). A free-response approach to the measurement and characterization of
    radiographic-observer performance. Journal of Applied Photographic Engineering 4.

    Examples
    --------
    >>> from fastcxr import Boxes
    >>> truth = Boxes([[0, 0, 9, 9]], format="xywh", image="a")
    >>> found = Boxes([[0, 0, 9, 9]] * 2, format="xywh", image=["a", "b"], score=[0.5, 0.9])
    >>> score = froc(truth, found, images=["a", "b"], false_positives=[0.25, 0.5])
    >>> score.at(0.25).value, score.at(0.5).value
    (0.0, 1.0)
    """
    rates = as_thresholds("false_positives", false_positives, fractions=False)
    prepared = prepare(truth, predicted, images, labels, image_size, frame)
    prepared, matched, settings = _match(prepared, iou_threshold, hit, extra_hits, n_threads)
    average, every = prepared.average(average), tuple(range(len(rates)))
    measure = Froc(matched, bool(prepared.labels), average, rates, every)
    return prepared.score(FROC, measure, average, false_positives=rates, **settings)


@metric(FROC_CURVE)
@with_parameters(BOXES, HITS)
def froc_curve(
    truth: BoxesLike,
    predicted: BoxesLike,
    *,
    iou_threshold: float = 0.2,
    hit: Hit = "iou",
    extra_hits: ExtraHits = "ignore",
    images: ArrayLike = None,
    labels: ArrayLike = None,
    average: Average | None = None,
    image_size: ImageSize | None = None,
    frame: Frame | None = None,
    n_threads: int | None = None,
) -> Curve:
    """Sensitivity against false positives per image, as the score's cut-off falls.

    Every image counts, so list those without a true box in `images`.

    Returns
    -------
    Curve
        One for each label, or with `average="micro"` one over all boxes. Its bands reach to 8
        false positives per image.

    References
    ----------
    Bunch et al. (1978). A free-response approach to the measurement and characterization of
    radiographic-observer performance. Journal of Applied Photographic Engineering 4.

    Examples
    --------
    >>> from fastcxr import Boxes
    >>> truth = Boxes([[0, 0, 10, 10]], format="xywh", image="a")
    >>> found = Boxes([[0, 0, 10, 6]], format="xywh", image="a", score=0.9)
    >>> froc_curve(truth, found, images=["a", "b"]).labels
    ('All boxes',)
    """
    prepared = prepare(truth, predicted, images, labels, image_size, frame)
    prepared, matched, settings = _match(prepared, iou_threshold, hit, extra_hits, n_threads)
    names = prepared.labels or ("All boxes",)
    if prepared.average(average) == "micro" and len(names) > 1:
        names, matched = ("All boxes",), matched._replace(by_label=[matched.pooled()])
    pairs = zip(names, matched.by_label, strict=True)
    if lacking := [repr(name) for name, matches in pairs if not len(matches.true_row)]:
        note = f"froc_curve is undefined for {listing(lacking, 14)}: no true box."
        prepared = prepared.noting(note, "undefined", warning=True)
    return Curve(
        FROC_CURVE,
        FrocOnGrid(matched, True, "macro", tuple(_GRID), tuple(range(len(_GRID)))),
        prepared.rows,
        names,
        axes=("False positives per image", "Sensitivity"),
        points=[_points(matched, matches) for matches in matched.by_label],
        grid=_GRID,
        settings=settings,
        notes=prepared.notes,
    )


def _match(
    prepared: PreparedBoxes,
    iou_threshold: float,
    hit: Hit,
    extra_hits: ExtraHits,
    n_threads: int | None,
) -> tuple[PreparedBoxes, Matched, dict[str, Any]]:
    check_choice("hit", hit, ("iou", "center"))
    check_choice("extra_hits", extra_hits, ("ignore", "false_positive"))
    by_center, threshold = hit == "center", check_fraction("iou_threshold", iou_threshold)
    rules = DetectionProtocol(iou_thresholds=(0 if by_center else threshold,), strict=not by_center)
    prepared = requiring_scores(prepared)
    ignore = extra_hits == "ignore"
    matched = match(prepared, rules, n_threads, ignore_extra_hits=ignore, by_center=by_center)
    settings = {"hit": hit, "iou_threshold": None if by_center else threshold}
    return noting_misnamed(prepared, matched), matched, settings | {"extra_hits": extra_hits}


class _HitsByScore(NamedTuple):
    row: Array
    is_hit: Array
    score: Floats

    @classmethod
    def of(cls, matched: Matched, matches: LabelMatches) -> "_HitsByScore":
        # With one threshold the matcher has dropped what is ignored, so every event is a hit.
        is_hit = np.zeros(len(matches.row), bool)
        is_hit[matches.event] = True
        return cls(matches.row, is_hit, matched.score[matches.box])


def _points(matched: Matched, matches: LabelMatches) -> Points:
    if not len(matches.true_row):
        return Points(np.empty(0), np.empty(0), np.empty(0))
    _, is_hit, score = _HitsByScore.of(matched, matches)
    last_of_tie = np.flatnonzero(np.append(score[1:] != score[:-1], True)[: len(score)])
    false, found = (np.append(0, np.cumsum(flags)[last_of_tie]) for flags in (~is_hit, is_hit))
    thresholds = np.append(np.inf, score[last_of_tie])
    return Points(false / len(matched.image_rank), found / len(matches.true_row), thresholds)


@dataclass(frozen=True, eq=False)
class Froc(MatchedMeasure):
    counts_events = True

    def scan(self, matches: LabelMatches, group: Array) -> Scan:
        on_grid = self.on_grid(matches, group)
        return lambda table: on_grid(table).mean(axis=1)

    def on_grid(self, matches: LabelMatches, group: Array) -> Scan:
        """From a table to the sensitivity at each rate, as (lanes, rates)."""
        ranking = Ranking.of_sorted(*_HitsByScore.of(self.matched, matches)).regrouped(group)
        true_groups, rates = group.take(matches.true_row), np.array(self.thresholds)

        def run(table: Array) -> Floats:
            n_images = weight_of(table, group)
            found = np.empty((len(n_images), len(rates)))
            _found_at(ranking.totals(table), rates, n_images, found)
            return np.minimum(ratio(found, weight_of(table, true_groups)[:, None]), 1.0)

        return run


@kernel(writes="found")
def _found_at(totals: Totals, rates: Floats, n_images: Floats, found: Floats) -> None:
    """The hits of each lane when it has reached each of the rising `rates` of false positives."""
    for lane in range(len(found)):
        step = 0
        for at in range(len(rates)):
            allowed, last = rates[at] * n_images[lane], len(totals.found) - 1
            while step < last:  # bisect for the first step that is not wholly passed
                middle = (step + last) // 2
                # The margin is for 0.29 * 100, which is under 29.
                is_passed = totals.through[middle, lane] <= allowed * (1 + 1e-12)
                step, last = (middle + 1, last) if is_passed else (step, middle)
            above, through = totals.above[step, lane], totals.through[step, lane]
            before = totals.found[step - 1, lane] if step else 0.0
            share = (allowed - above) / (through - above) if through != above else 0.0
            found[lane, at] = before + (totals.found[step, lane] - before) * min(max(share, 0), 1)


class FrocOnGrid(Froc):
    """What a `Curve` resamples: every label's sensitivity at every rate."""

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        scans = [self.on_grid(matches, group.astype(np.uint32)) for matches in self.rankings]
        return lambda table: Values(np.hstack([scan(table) for scan in scans]))
