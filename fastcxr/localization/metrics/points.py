"""The pointing game: whether a point, a map's maximum or a reader's, lies in the true region."""

import numbers
from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Floats, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.image_sizes import IMAGE_SIZE
from fastcxr.data.metrics import fraction
from fastcxr.localization.inputs.frames import is_data_frame, points_in_frame
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.matching import match_rows, named_maps, pairing_notes
from fastcxr.localization.inputs.truth import PixelRule, Truth, TruthUnit
from fastcxr.localization.maps.alignment import size_settings
from fastcxr.localization.metrics.scoring import EMPTY_TRUTH, ScoredRows
from fastcxr.localization.protocols import Average, Missing, rules_of
from fastcxr.localization.wording import SCORING, TRUTH, UNCUT_WORDS
from fastcxr.results.score import Score

HIT_RATE = fraction(
    "hit_rate",
    "Hit rate",
    words={**UNCUT_WORDS, "prediction": {"point": "any marked point in the region being a hit"}},
    reference="Zhang et al. 2016",
)


@with_parameters(TRUTH, SCORING)
def point_hit_rate(
    truth: Boxes | Masks | ArrayLike,
    points: Mapping[Any, Any] | ArrayLike,
    *,
    tolerance: float = 0,
    average: Average | None = None,
    protocol: Literal["chexlocalize"] | None = None,
    image_size: ArrayLike = None,
    pixel_rule: PixelRule = "center",
    truth_unit: TruthUnit = "each",
    missing_predictions: Missing | None = None,
) -> Score:
    """The share of true regions that hold any of the points marked for them, as by a radiologist.

    A row without a point is a miss. The result can be compared with `Overlap.hit_rate`.

    Parameters
    ----------
    points : mapping, list or data frame
        Lists of [x, y] in the image's pixels: {image: {label: points}}, as in CheXlocalize's
        file of salient points, {(image, label): points}, {image: points}, or one for each row.
        A data frame has a row for each point, with the columns image, x, y and maybe label.
    protocol : {"chexlocalize"}, optional
        Average over labels.
    missing_predictions : {"raise", "empty"}, optional
        For a row without a point. By default it is a miss, unless each side has a label that the
        other lacks.

    Returns
    -------
    Score
        For each label and over all.

    References
    ----------
    Saporta et al. (2022), Benchmarking saliency methods for chest X-ray interpretation.

    Examples
    --------
    >>> import fastcxr as fx
    >>> truth = fx.Boxes([[0, 0, 10, 10]] * 2, format="xyxy", image=["a", "b"], label="Mass")
    >>> fx.point_hit_rate(truth, {"a": {"Mass": [[50, 50], [2, 3]]}}).value
    0.5
    """
    rules_of(protocol, ["chexlocalize"])
    check_choice("pixel_rule", pixel_rule, get_args(PixelRule))
    if isinstance(points, str) or not hasattr(points, "__len__"):
        raise InputError(
            f"points is a {type(points).__name__}. Pass {{image: {{label: [[x, y], ...]}}}}, as "
            "json.load reads it from CheXlocalize's file."
        )
    if is_data_frame(points):
        points = points_in_frame(points)
    rows = Truth(truth, truth_unit)
    names = named_maps(points, None, None)
    positions, notes = match_rows(
        rows, (len(names.maps),), names, missing_predictions, "point", "empty"
    )
    sizes = rows.sizes(image_size)
    if sizes is None and getattr(rows.items, "normalized", False):
        raise InputError(f"Boxes in fractions need the size of their image. Pass {IMAGE_SIZE}.")
    placed = rows.place(sizes, pixel_rule)
    present = np.flatnonzero(positions >= 0)
    marks = [_read(names.maps[positions[row]], rows, row) for row in present.tolist()]
    row = np.repeat(present, list(map(len, marks)))
    at = np.concatenate(marks)
    ends = np.full((len(at), 2), np.inf) if sizes is None else sizes[row, ::-1]
    if not (inside := ((at >= 0) & (at <= ends) & np.isfinite(at)).all(axis=1)).all():
        first = int(np.argmin(inside))
        raise InputError(
            f"{rows.describe('point', row[first])}, {at[first].tolist()}, lies outside its image. "
            "Give points as [x, y] in the pixels of the truth."
        )
    if len(at) and at.max() <= 1 and (at % 1).any():
        raise InputError("Every point lies within the first pixel. Give pixels, not fractions.")
    settings = {"protocol": protocol, "prediction": "point", **size_settings(sizes, pixel_rule)}
    notes += pairing_notes(rows, positions, placed.regions.areas(), names.images)
    scored = ScoredRows(rows, placed, settings, {"missing": positions < 0}, notes)
    pixels = np.minimum(np.floor(at), ends - 1).astype(np.int64)
    return share_of_points(scored, row, pixels, tolerance, average)


def _read(given: ArrayLike, truth: Truth, row: int) -> Floats:
    what = truth.describe("point", row)
    points = as_floats(given, what)
    if points.shape not in ((0,), (2,)) and points.shape[1:] != (2,):
        raise InputError(f"{what} has shape {points.shape}. Pass a list of [x, y].")
    return points.reshape(-1, 2)


def share_of_points(
    rows: ScoredRows, row: Ints, pixels: Ints, tolerance: float, average: Average | None
) -> Score:
    """`pixels[i]`, as (x, y), is marked for `row[i]`. One hit is enough for a row."""
    if not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < np.inf):
        raise InputError(
            f"{option('tolerance', tolerance)} must be 0 or more pixels.", kind="option"
        )
    near = rows.placed.regions.take(row).near(pixels, float(tolerance))
    hits = np.bincount(row[near], minlength=rows.truth.n) > 0
    skip = rows.skip_by_truth
    rows = rows.adding(skip=skip, **({"tolerance": float(tolerance)} if tolerance else {}))
    return rows.mean(
        HIT_RATE, hits, average, {EMPTY_TRUTH: (rows.true_area == 0) & (skip != "none")}
    )
