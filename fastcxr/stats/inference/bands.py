"""The band around a curve: limits for each of its points."""

import numpy as np

from fastcxr._runtime.threads import slices
from fastcxr._runtime.types import Floats
from fastcxr.data.rows import Design
from fastcxr.stats.engine.measure import Values
from fastcxr.stats.engine.resample import MeasureOnRows
from fastcxr.stats.engine.support import Bounds, Patients, Support
from fastcxr.stats.inference.distributions import normal_quantile, student_multiple
from fastcxr.stats.inference.formulas import moments, quantile
from fastcxr.stats.inference.small_sample import FEWEST_DEGREES, OUTWARD, SmallSampleOfLabels
from fastcxr.stats.options import Resampling

_VALUES_AT_ONCE = 50_000  # so that their copies stay in the cache, and memory follows the result


def pointwise_band(
    measured: MeasureOnRows,
    design: Design,
    heights: Floats,
    replicates: Floats,
    bounds: Bounds,
    options: Resampling,
) -> Floats:
    """(2, points): percentile limits, which "auto" replaces where few patients decide a point."""
    band, errors = np.empty((2, len(heights))), np.empty(len(heights))
    for points in slices(len(heights), replicates.size // _VALUES_AT_ONCE):
        ordered = np.array(replicates[:, points], order="F")
        ordered.sort(axis=0)
        count, _, errors[points] = moments(ordered)
        shares = options.tail, 1 - options.tail
        band[:, points] = [quantile(ordered, count, share) for share in shares]
    if options.method == "auto":
        patients = Patients(design).within(measured.rows)
        support = measured.measure.support(patients, Values(heights[None]), bounds)
        band = _for_few_patients(band, heights, errors, support, options.tail)
    return np.where(np.isnan(heights), np.nan, band.clip(*bounds))


def _for_few_patients(
    band: Floats, heights: Floats, errors: Floats, support: Support, tail: float
) -> Floats:
    """As for a score, the wider of Student's and the beta limits. Percentiles jump about there."""
    scale = support.strata_correction[:-1]
    z = -normal_quantile([tail])
    error = np.append(errors * scale, np.nan)
    small_sample = SmallSampleOfLabels(
        np.append(heights, np.nan), error, support, np.zeros_like(error), None
    )
    student = student_multiple(z, np.maximum(support.patients - 1, FEWEST_DEGREES)) * error
    widened = np.maximum(small_sample.half_widths(z)[:, 0], student)[:, :-1]
    distances = np.where(small_sample.is_small[:-1], widened, OUTWARD * (band - heights) * scale)
    room = np.abs(np.array(support.bounds)[:, None] - heights)
    # Where one more patient could take a point all the way, the data set no limit.
    limits: Floats = heights + OUTWARD * np.where(support.steps[:, :-1] >= room, room, distances)
    return limits
