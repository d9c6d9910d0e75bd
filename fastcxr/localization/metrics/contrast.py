"""The contrast-to-noise ratio of a map, between the true region and the rest of the image."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import get_args

import numpy as np

from fastcxr._runtime.types import Array, ArrayLike, Progress
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.data.metrics import PLAIN, UNBOUNDED, MetricInfo, metric
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.truth import PixelRule, TruthUnit
from fastcxr.localization.maps.alignment import Nan, align_maps
from fastcxr.localization.maps.pixels import Interpolation
from fastcxr.localization.maps.scan import MapBatch, MapSummary, ScanWorkers, scan_maps
from fastcxr.localization.metrics.scoring import EMPTY_TRUTH, ScoredRows
from fastcxr.localization.protocols import Average, MapProtocol, Missing, rules_of
from fastcxr.localization.wording import MAPS, SCORING, UNCUT_WORDS, WHOLE_TRUTH
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import ratio

# A variance below this share of the mean square is only the rounding of the sums.
_ROUNDING = 1e-11

CNR = MetricInfo(
    "cnr",
    "CNR",
    bounds=(0.0, np.inf),
    higher_is_better=True,
    unit=PLAIN,
    words=UNCUT_WORDS,
    reference="Boecking et al. 2022",
    phrase="the absolute contrast-to-noise ratio (CNR)",
)
SIGNED_CNR = replace(CNR.named("signed_cnr", "Signed CNR"), bounds=UNBOUNDED)


@metric(SIGNED_CNR, needs="maps")
@metric(CNR, needs="maps")
@with_parameters(MAPS, SCORING, WHOLE_TRUTH)
def cnr(
    truth: Boxes | Masks | ArrayLike,
    maps: ArrayLike,
    *,
    signed: bool = False,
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
    """The mean contrast-to-noise ratio (CNR) of the enlarged maps.

    A row's CNR is the difference between the map's mean inside and outside the true region, over
    the square root of the sum of the two variances. Pixels that the map does not cover are on
    neither side, and a row with an empty side is skipped. A constant or missing map scores 0.

    Parameters
    ----------
    signed : bool, default False
        Keep the sign, so that a map that is lower on the finding scores below 0.

    Returns
    -------
    Score
        For each label and over all.

    References
    ----------
    Boecking et al. (2022), Making the most of text semantics to improve biomedical
    vision-language processing.

    Examples
    --------
    >>> import fastcxr as fx
    >>> round(fx.cnr([[[1, 1, 0, 0]]], [[[0, 2, 6, 8]]], signed=True).value, 3)
    -4.243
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
    scanned = scan_maps(aligned, _RegionContrast(), ScanWorkers(n_threads, executor, progress))
    values, one_sided, constant = map(scanned.by_row, scanned.summary)
    rows = ScoredRows.of_maps(aligned, scanned.seen, {}).adding(tallies={"constant": constant})
    skip = {
        EMPTY_TRUTH: rows.true_area == 0,
        "the map covers none of the true region, or nothing else": one_sided,
    }
    return rows.mean(
        SIGNED_CNR if signed else CNR, values if signed else abs(values), average, skip
    )


class _RegionContrast(MapSummary):
    """Keeps each map's signed CNR, whether a side has no pixels, and whether it is constant."""

    reads_once = True

    def of(self, batch: MapBatch) -> Sequence[Array]:
        batch.require_finite(sums := batch.map_pixels.moments(batch.regions))
        inside = batch.regions.areas()
        pixels = batch.map_pixels.sizes.prod(axis=1)
        counts = np.column_stack([pixels - inside, inside])
        scale = (sums[:, 0, 1] / np.maximum(counts[:, 0], 1)) + ratio(sums[:, 1, 1], inside, 0.0)
        sums[:, 0] -= sums[:, 1]
        mean, square = ratio(sums, counts[..., None], 0.0).transpose(2, 0, 1)
        contrast = mean[:, 1] - mean[:, 0]
        variance = (square - mean**2).sum(axis=1)
        one_sided = counts.min(axis=1) == 0
        noiseless = variance <= _ROUNDING * scale
        constant = noiseless & ~one_sided & (contrast**2 <= _ROUNDING * scale)
        batch.require(
            ~noiseless | constant | one_sided,
            "map",
            "has one value in the true region and another outside, so its CNR is infinite. Score "
            "it as a mask, by IoU or Dice",
        )
        noise = np.sqrt(np.where(noiseless, 0, variance))
        return ratio(contrast, noise, 0.0), one_sided, constant
