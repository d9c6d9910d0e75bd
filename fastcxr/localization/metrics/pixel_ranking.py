"""Pixel AUROC and average precision: how well the maps rank the true pixels above the others.

Each row keeps only histograms of its pixels.
`counts` is (..., 2 * levels): the false pixels at each rising level, then the true ones. The first
two levels and the last each hold a single value, so their pixels really tie. `order` says how the
pixels within any other level are taken to rank: as tied, or with the true ones last or first.
"""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_integer
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints, Progress
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.data.metrics import MetricInfo, fraction, metric
from fastcxr.data.wording import Words, filled
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.regions import box_areas
from fastcxr.localization.inputs.truth import PixelRule, TruthUnit
from fastcxr.localization.maps.alignment import AlignedMaps, Nan, align_maps
from fastcxr.localization.maps.pixels import Interpolation
from fastcxr.localization.maps.scan import MapBatch, MapSummary, ScanWorkers, scan_maps
from fastcxr.localization.metrics.scoring import EMPTY_TRUTH, ScoredRows
from fastcxr.localization.protocols import PROTOCOLS, Average, MapProtocol, Missing, rules_of
from fastcxr.localization.wording import MAPS, SCORING, UNCUT_WORDS, WHOLE_TRUTH
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import ratio
from fastcxr.stats.engine.sums import RowSums

MAX_BINS = 10_000
# By default, the first of these numbers of bins whose worst case is within its error. The worst
# case puts all of a bin's true pixels first or last, and is far above the usual error.
_DEFAULT_BINS = {256: 0.02, 2048: 0.05}

_WORDS: Words = {
    **UNCUT_WORDS,
    "by_image": {True: "the mean over images", False: "pixels pooled over images"},
    "normalize": {"minmax": "each map min-max scaled"},
    "bins": filled("values in {} bins"),
}
PIXEL_AUROC = fraction("pixel_auroc", "Pixel AUROC", words=_WORDS)
PIXEL_AVERAGE_PRECISION = fraction(
    "pixel_average_precision",
    "PxAP",
    words=_WORDS,
    reference="Choe et al. 2020",
    phrase="pixel average precision (PxAP)",
)

_PARAMETERS = """
by_image : bool, default False
    The mean of each row's value, without the rows whose truth is empty. By default the pixels
    of all rows are pooled.
normalize : {"minmax", None}, default "minmax"
    Scale each map to run from 0 to 1 before pooling. None pools the raw values, as suits
    probabilities; so do the protocols "biovil" and "siim".
bins : int, optional
    How many equal bins span the values, up to 10,000. Pixels in one bin tie. The default is 256,
    or 2,048 where the values crowd into few bins.
"""

PixelOrder = Literal["tied", "worst", "best"]

_BINS = np.s_[..., 1:-2]  # once the levels fall


@metric(PIXEL_AUROC, needs="maps")
@with_parameters(MAPS, SCORING, WHOLE_TRUTH, _PARAMETERS)
def pixel_auroc(
    truth: Boxes | Masks | ArrayLike,
    maps: ArrayLike,
    *,
    by_image: bool = False,
    normalize: Literal["minmax"] | None = "minmax",
    bins: int | None = None,
    average: Average | None = None,
    protocol: MapProtocol | None = None,
    image_size: ArrayLike = None,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    frame: Frame | None = None,
    interpolation: Interpolation = "bilinear",
    align_corners: bool = False,
    nan: Nan | None = None,
    pixel_rule: PixelRule = "center",
    truth_unit: TruthUnit | None = None,
    missing_predictions: Missing | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Score:
    """The chance that a pixel of the true region is higher in the map than another pixel.

    Pixels that a map does not cover rank below all others. Each row keeps only two histograms,
    and a note says how far their bins can have moved the value.

    Returns
    -------
    Score
        For each label and over all.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.pixel_auroc([[[0, 1, 0, 1]]], [[[0.1, 0.4, 0.6, 0.9]]]).value
    0.75
    """
    rules_of(protocol, get_args(MapProtocol), truth_unit=truth_unit == "each")
    aligned = align_maps(
        truth,
        maps,
        images,
        labels,
        protocol=protocol,
        image_size=image_size,
        frame=frame,
        interpolation=interpolation,
        align_corners=align_corners,
        nan=nan,
        pixel_rule=pixel_rule,
        truth_unit=truth_unit,
        missing_predictions=missing_predictions,
        n_threads=n_threads,
    )
    workers = ScanWorkers(n_threads, executor, progress)
    return _ranked_pixels(PIXEL_AUROC, _auroc, aligned, workers, by_image, normalize, bins, average)


@metric(PIXEL_AVERAGE_PRECISION, needs="maps")
@with_parameters(MAPS, SCORING, WHOLE_TRUTH, _PARAMETERS)
def pixel_average_precision(
    truth: Boxes | Masks | ArrayLike,
    maps: ArrayLike,
    *,
    by_image: bool = False,
    normalize: Literal["minmax"] | None = "minmax",
    bins: int | None = None,
    average: Average | None = None,
    protocol: MapProtocol | None = None,
    image_size: ArrayLike = None,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    frame: Frame | None = None,
    interpolation: Interpolation = "bilinear",
    align_corners: bool = False,
    nan: Nan | None = None,
    pixel_rule: PixelRule = "center",
    truth_unit: TruthUnit | None = None,
    missing_predictions: Missing | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Score:
    """PxAP: the area under the precision-recall curve of the pixels.

    Pixels that a map does not cover rank below all others. Each row keeps only two histograms,
    and a note says how far their bins can have moved the value.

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
    >>> round(fx.pixel_average_precision([[[0, 1, 0, 1]]], [[[0.1, 0.4, 0.6, 0.9]]]).value, 3)
    0.833
    """
    rules_of(protocol, get_args(MapProtocol), truth_unit=truth_unit == "each")
    aligned = align_maps(
        truth,
        maps,
        images,
        labels,
        protocol=protocol,
        image_size=image_size,
        frame=frame,
        interpolation=interpolation,
        align_corners=align_corners,
        nan=nan,
        pixel_rule=pixel_rule,
        truth_unit=truth_unit,
        missing_predictions=missing_predictions,
        n_threads=n_threads,
    )
    workers = ScanWorkers(n_threads, executor, progress)
    return _ranked_pixels(
        PIXEL_AVERAGE_PRECISION,
        _average_precision,
        aligned,
        workers,
        by_image,
        normalize,
        bins,
        average,
    )


def _ranked_pixels(
    info: MetricInfo,
    formula: Callable[..., Floats],
    aligned: AlignedMaps,
    workers: ScanWorkers,
    by_image: bool,
    normalize: str | None,
    bins: int | None,
    average: Average | None,
) -> Score:
    """Bin the pixels, more finely if the first bins could have moved the value too far."""
    check_choice("normalize", normalize, ("minmax", None))
    if PROTOCOLS[aligned.settings["protocol"]].raw:
        normalize = None
    tried = _DEFAULT_BINS if bins is None else {check_integer("bins", bins, 1, MAX_BINS): 1.0}
    for bins, allowed in tried.items():
        # A row's value is the same on any scale, and the row's range gives it the finest bins.
        rows, counts = _histograms(aligned, bins, not (by_image or normalize), workers)
        rows = rows.adding(
            by_image=bool(by_image), bins=bins, normalize=None if by_image else normalize
        )
        score, error = _binned_score(info, formula, rows, counts, by_image, average)
        if error <= allowed:
            note = (
                f"With {bins:,} bins ({option('bins')}), the value of all the rows lies within "
                f"{math.ceil(error * 1e4 - 1e-6) / 1e4:.4f} of the exact one, overall and by label."
            )
            return score._changed(notes=(*score._given_notes, Message(note, "binning")))
    raise InputError(
        f"The maps' values crowd so closely that, with {bins:,} bins, {info.title} could be off by "
        f"{error:.2f}. If they are probabilities, pass their logits. If the pixels really tie, as "
        f"in a map of a few grey levels, pass {option('bins', bins)}.",
        kind="binning",
    )


def _binned_score(
    info: MetricInfo,
    formula: Callable[..., Floats],
    rows: ScoredRows,
    counts: Floats,
    by_image: bool,
    average: Average | None,
) -> tuple[Score, float]:
    """With the most that the bins can have moved any of its values."""
    skip = {}
    if by_image:
        skip[EMPTY_TRUTH] = rows.true_area == 0
        skip["the true region fills the image"] = np.isnan(formula(counts))

    def measure(value: Callable[[Floats], Floats]) -> RowSums:
        if by_image:
            return RowSums(np.column_stack([value(counts), np.ones(len(counts))]))
        return PooledPixels(counts, value, undefined_when="no pixel is true, or every one is")

    score = rows.score(info, measure(formula), average, skip)
    limits = (measure(functools.partial(formula, order=order)) for order in ("worst", "best"))
    values = np.append(score.per_label, score.value)
    errors = (np.abs(rows.values(limit, average, skip) - values) for limit in limits)
    return score, max(np.nanmax(error, initial=0) for error in errors)


def _histograms(
    aligned: AlignedMaps, bins: int, one_range: bool, workers: ScanWorkers
) -> tuple[ScoredRows, Floats]:
    """For each row, the counts that the formulas take."""
    ends = None
    if one_range:
        low, high = scan_maps(aligned, _Range(), workers._replace(progress=None)).summary
        ends = low.min(), high.max()
    scanned = scan_maps(aligned, _Binning(bins, ends), workers)
    rows = ScoredRows.of_maps(aligned, scanned.seen, {})
    counts = np.zeros((aligned.truth.n, 2, bins + 3))
    counts[scanned.rows, :, 1:] = scanned.summary[0]
    follows_crop = aligned.frame.min_visible is not None
    pixels = (
        (box_areas(scanned.seen) if follows_crop else aligned.sizes.prod(axis=1)),
        rows.true_area,
    )
    counts[:, :, 0] = np.column_stack(pixels) - counts.sum(axis=2)
    counts[:, 0] -= counts[:, 1]
    return rows, counts.reshape(len(counts), -1)


class PooledPixels(RowSums):
    def deciding_rows(self) -> list[list[Ints]]:
        """Most rows may have only false pixels, and tell little."""
        has_truth = np.split(self.statistics, 2, axis=1)[1].sum(axis=1) > 0
        return [[rows[has_truth[rows]]] for rows in self._members()]


class _Range(MapSummary):
    reads_once = True

    def of(self, batch: MapBatch) -> Sequence[Array]:
        return batch.checked(batch.map_pixels.extremes())[:2]


class _Binning(MapSummary):
    """Keeps each map's histograms, between its extremes or between `ends`."""

    def __init__(self, bins: int, ends: tuple[float, float] | None) -> None:
        self.bins = bins
        self.ends = ends
        self.passes = 4 + bins // 32

    def of(self, batch: MapBatch) -> Sequence[Array]:
        extremes = batch.checked(batch.map_pixels.extremes())
        if self.ends is not None:
            extremes.low[:], extremes.high[:] = self.ends
        return [batch.map_pixels.histograms(extremes, self.bins, batch.regions).astype(np.int32)]


def _falling(counts: Floats) -> tuple[Floats, Floats]:
    false, true = np.split(counts, 2, axis=-1)
    return false[..., ::-1], true[..., ::-1]


def _auroc(counts: Floats, order: PixelOrder = "tied") -> Floats:
    false, true = _falling(counts)
    beating = np.full(true.shape[-1], 0.5)  # the share of a level's true pixels above its false
    beating[_BINS] = {"tied": 0.5, "worst": 0.0, "best": 1.0}[order]
    above = np.cumsum(true, axis=-1) - (1 - beating) * true
    return ratio((false * above).sum(axis=-1), false.sum(axis=-1) * true.sum(axis=-1))


def _average_precision(counts: Floats, order: PixelOrder = "tied") -> Floats:
    false, true = _falling(counts)
    found, mistaken = np.cumsum(true, axis=-1), np.cumsum(false, axis=-1)
    gains = true * ratio(found, found + mistaken, 0.0)
    if order == "best":
        gains[_BINS] = (true * ratio(found, found + mistaken - false, 0.0))[_BINS]
    elif order == "worst":
        # The integral of x / (x + mistaken) over the level's true pixels, a little below the sum.
        growth = np.log1p(ratio(true, found - true + mistaken, 0.0))
        gains[_BINS] = (true - mistaken * growth)[_BINS]
    return ratio(gains.sum(axis=-1), true.sum(axis=-1))
