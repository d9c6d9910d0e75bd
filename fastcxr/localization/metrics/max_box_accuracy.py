"""MaxBoxAcc: the accuracy of the boxes made from maps, at the cut that is best for all of them."""

import functools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Literal

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Floats, Progress
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame, is_hidden
from fastcxr.data.metrics import fraction, metric
from fastcxr.data.wording import Words, amount
from fastcxr.localization.inputs.regions import Regions, box_areas, cut_to
from fastcxr.localization.inputs.truth import PixelRule, Truth
from fastcxr.localization.maps.alignment import Nan, align_maps
from fastcxr.localization.maps.box_sweep import best_ious
from fastcxr.localization.maps.cutting import LIGHTEST_GREY, CutRules
from fastcxr.localization.maps.pixels import Interpolation, bin_edges
from fastcxr.localization.maps.scan import MapBatch, MapSummary, ScanWorkers, scan_maps
from fastcxr.localization.metrics.scoring import ScoredRows, as_fractions, reaches, with_count
from fastcxr.localization.protocols import Average, Missing
from fastcxr.localization.wording import MAPS, OVERLAP_WORDS, SCORING
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import ratio
from fastcxr.stats.engine.sums import RowSums
from fastcxr.stats.engine.support import CUBE_ROOT_BIAS

_WORDS: Words = {
    **OVERLAP_WORDS,
    "truth_unit": {"union": "any true box of the image and label counting"},
    "iou_thresholds": lambda levels: f"at an IoU of {amount(levels)}",
}
MAX_BOX_ACCURACY = fraction(
    "max_box_accuracy", "MaxBoxAcc", words=_WORDS, reference="Choe et al. 2020"
)
MAX_BOX_ACCURACY_V2 = MAX_BOX_ACCURACY.named("max_box_accuracy_v2", "MaxBoxAccV2")


@metric(MAX_BOX_ACCURACY_V2, needs="maps")
@metric(MAX_BOX_ACCURACY, needs="maps")
@with_parameters(MAPS, SCORING)
def max_box_accuracy(
    truth: Boxes,
    maps: ArrayLike,
    *,
    version: Literal[1, 2] = 1,
    iou_thresholds: ArrayLike = None,
    average: Average | None = None,
    image_size: ArrayLike = None,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    frame: Frame | None = None,
    interpolation: Interpolation = "bilinear",
    align_corners: bool = False,
    nan: Nan | None = None,
    pixel_rule: PixelRule = "center",
    missing_predictions: Missing | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Score:
    """MaxBoxAcc: the share of images whose map gives a box that hits, at the best single cut.

    Each map is min-max scaled and cut at each of 255 grey levels. The best cut is chosen on the
    data that is scored, for each label and again in each resample, so the value is optimistic.

    Choe's code differs in two rules: a true box includes its last row and column, as with
    `pixel_rule="inclusive"`, and a predicted box has one more of each, unless the image ends there.

    Parameters
    ----------
    truth : Boxes
        A row is all the boxes of one image and label, and hitting any of them is enough.
    version : {1, 2}, default 1
        1 takes the box of the largest component, at an IoU of 0.5. MaxBoxAccV2 takes the best box
        of any component, and is the mean over IoUs of 0.3, 0.5 and 0.7, each at its own best cut.
    iou_thresholds : float or list of float, optional
        In place of those IoUs.

    Returns
    -------
    Score
        For each label and over all.

    References
    ----------
    Choe et al. (2020), Evaluating weakly supervised object localization methods right.

    Examples
    --------
    >>> import fastcxr as fx
    >>> truth = fx.Boxes([[0, 0, 1, 1]], format="xyxy")
    >>> fx.max_box_accuracy(truth, [[[0.9, 0.8, 0.7, 0]]]).value
    1.0
    """
    if version not in (1, 2):
        raise InputError(f"{option('version', version)} is not known. Use 1 or 2.", kind="option")
    usual = 0.5 if version == 1 else (0.3, 0.5, 0.7)
    levels = as_fractions(usual if iou_thresholds is None else iou_thresholds, "iou_thresholds")
    aligned = align_maps(
        truth,
        maps,
        images,
        labels,
        protocol=None,
        image_size=image_size,
        frame=frame,
        interpolation=interpolation,
        align_corners=align_corners,
        nan=nan,
        pixel_rule=pixel_rule,
        truth_unit="each" if Truth(truth, "each").image is None else "union",
        missing_predictions=missing_predictions,
        as_boxes=True,
    )
    if aligned.placed.boxes is None:
        raise InputError("MaxBoxAcc needs true boxes. For true masks, use pixel_average_precision.")
    order = np.argsort(aligned.truth.row_of_item, kind="stable")
    starts = np.searchsorted(aligned.truth.row_of_item[order], np.arange(aligned.truth.n + 1))
    rules = CutRules("minmax", "largest_box" if version == 1 else "component_boxes")
    sweep = _BoxSweep(
        rules, Regions(aligned.placed.boxes[order], starts), aligned.frame, min(levels)
    )
    scanned = scan_maps(aligned, sweep, ScanWorkers(n_threads, executor, progress))
    hits = reaches(scanned.by_row(scanned.summary[0]), levels, strict=False).transpose(0, 2, 1)
    rows = ScoredRows.of_maps(
        aligned, scanned.seen, {**rules.settings(), "iou_thresholds": list(levels)}
    )
    note = Message("The cut is chosen on this data, so the value is optimistic.", "optimistic")
    statistics = with_count(hits.reshape(len(hits), -1))
    sums = BestCut(statistics, functools.partial(_best_share, len(levels)))
    info = MAX_BOX_ACCURACY if version == 1 else MAX_BOX_ACCURACY_V2
    return rows.adding(notes=[note]).score(info, sums, average, {})


class BestCut(RowSums):
    bias_factor = CUBE_ROOT_BIAS  # the maximum of a noisy curve is too high
    counts_events = True


def _best_share(n_levels: int, sums: Floats) -> Floats:
    hits = sums[..., :-1].reshape(*sums.shape[:-1], n_levels, LIGHTEST_GREY)
    return ratio(hits.max(axis=-1).mean(axis=-1), sums[..., -1])


class _BoxSweep(MapSummary):
    """Keeps, for each map and grey level, the best IoU of its boxes with its row's true ones."""

    passes = 64

    def __init__(
        self, rules: CutRules, true_boxes: Regions, frame: Frame, least_iou: float
    ) -> None:
        self.rules = rules
        self.true_boxes = true_boxes
        self.frame = frame
        self.least_iou = least_iou

    def of(self, batch: MapBatch) -> Sequence[Array]:
        map_pixels = batch.map_pixels
        extremes = batch.checked(map_pixels.extremes())
        cuts = extremes.unscale(bin_edges(LIGHTEST_GREY))
        only_largest = self.rules.region == "largest_box"
        best = np.zeros(cuts.shape)
        for job, (row, seen) in enumerate(zip(batch.rows, batch.seen, strict=True)):
            true = self.true_boxes.one(row).astype(np.float64)
            if self.frame.min_visible is not None:
                inside = cut_to(true, seen)
                true = inside[~is_hidden(self.frame, box_areas(true), box_areas(inside))]
            true -= np.tile(seen[:2], 2)
            best[job] = best_ious(map_pixels, job, cuts[job], true, only_largest, self.least_iou)
        return [best]
