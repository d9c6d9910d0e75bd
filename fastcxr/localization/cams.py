"""From class activation maps to overlaps."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_fraction
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Bools, Floats, Progress
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.localization import tuning
from fastcxr.localization.corners import PixelRule
from fastcxr.localization.cross_fitting import CROSS_FITTED, cross_fitted
from fastcxr.localization.cut_maps import cut_maps
from fastcxr.localization.cutting import CutRules, Levels, Region, Scale, by_label, levels_of
from fastcxr.localization.enlarging import Nan
from fastcxr.localization.laying import LaidMaps, lay_maps
from fastcxr.localization.masks import Masks
from fastcxr.localization.overlap import Overlap
from fastcxr.localization.parameters import MAPS
from fastcxr.localization.protocols import Missing, PaperRules, rules_of
from fastcxr.localization.stacks import numbers_of
from fastcxr.localization.surfaces import Interpolation
from fastcxr.localization.truth import Truth, TruthUnit
from fastcxr.localization.unlisted import MissingTruth
from fastcxr.stats.engine import Workers


@with_parameters(MAPS)
def cam_overlap(
    truth: Boxes | Masks | ArrayLike,
    cams: ArrayLike,
    *,
    threshold: ArrayLike | Mapping[Any, float] | Literal["otsu"] | None = None,
    top_share: ArrayLike | Mapping[Any, float] | None = None,
    normalize: Literal["minmax"] | None = "minmax",
    image_size: ArrayLike = None,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    protocol: Literal["wang", "chexlocalize", "biovil", "siim"] | None = None,
    region: Region | None = None,
    connectivity: Literal[4, 8] = 8,
    interpolation: Interpolation = "bilinear",
    align_corners: bool = False,
    frame: Frame | None = None,
    resize: int | tuple[int, int] | None = None,
    crop: int | tuple[int, int] | None = None,
    nan: Nan | None = None,
    pixel_rule: PixelRule = "center",
    truth_unit: TruthUnit = "each",
    gate: ArrayLike = None,
    probabilities: ArrayLike = None,
    cutoff: float | Mapping[Any, float] | None = None,
    missing_predictions: Missing | None = None,
    missing_truth: MissingTruth = "raise",
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Overlap:
    """Enlarge each map to its image, min-max scale it, cut it, and compare it with the truth.

    Parameters
    ----------
    threshold : float, list, {label: float} or "otsu", optional
        A pixel is predicted if it is above this. The default is 0.5, or the protocol's. A list is
        counted in one pass, and `Overlap.at` then picks one.
    top_share : float, list or {label: float}, optional
        In place of `threshold`: predict this share of each map's pixels, the highest.
    normalize : {"minmax", None}, default "minmax"
        With None, `threshold` applies to the raw values.
    protocol : {"wang", "chexlocalize", "biovil", "siim"}, optional
        Cut and score as that paper or challenge does. The last two cut raw values.
    region : {"mask", "largest_box", "enclosing_box", "component_boxes"}, optional
        The predicted pixels themselves (the default), the box of their largest component, the box
        around them all, or a box for each component, of which the best counts.
    connectivity : {4, 8}, default 8
        Which neighbours belong to one component.
    resize, crop : int or (height, width), optional
        Short for `frame=Frame(resize=resize, crop=crop)`.
    gate : array-like of bool, optional
        One for each map. Where False, nothing is predicted.
    probabilities : array-like or mapping, optional
        The model's probability for each map, in the maps' layout or keyed as maps may be.
    cutoff : float or {label: float}, optional
        Nothing is predicted where the probability is below this. See `Overlap.choose_cutoffs`.

    Returns
    -------
    Overlap
        The areas of each row, whose methods give the metrics.

    Examples
    --------
    >>> truth = Boxes([[0, 0, 50, 100]], format="xyxy")
    >>> cam_overlap(truth, [[[1, 0], [1, 0]]], image_size=(100, 100)).iou.tolist()
    [1.0]
    """
    check_choice("normalize", normalize, ("minmax", None))
    paper = rules_of(
        protocol,
        threshold=threshold is not None,
        top_share=top_share is not None,
        region=region is not None,
        normalize=normalize is None,
        interpolation=interpolation != "bilinear",
        align_corners=align_corners,
    )
    region = region or ("component_boxes" if protocol == "wang" else "mask")
    laid = lay_maps(
        truth,
        cams,
        images,
        labels,
        protocol=protocol,
        image_size=image_size,
        frame=_frame(frame, resize, crop),
        interpolation=interpolation,
        align_corners=align_corners,
        nan=nan,
        pixel_rule=pixel_rule,
        truth_unit=truth_unit,
        missing_predictions=missing_predictions,
        missing_truth=missing_truth,
        as_boxes=region != "mask",
        argument="cams",
    )
    scale, levels, settings = _levels(threshold, top_share, normalize, paper, laid.truth)
    given = top_share if scale == "share" else threshold
    if (held_out := cross_fitted(given, laid.truth)) is not None:
        levels, settings = levels._replace(by_row=held_out[:, None]), {**settings, **CROSS_FITTED}
    rules = CutRules(scale, region, connectivity, protocol == "chexlocalize" and scale == "otsu")
    gated = None if gate is None else _closed(gate, laid)
    if cutoff is not None or probabilities is not None:
        least, settings["cutoff"] = _cutoffs(probabilities, cutoff, laid.truth)
        if (held_out := cross_fitted(cutoff, laid.truth)) is not None:
            least, settings = held_out, {**settings, **CROSS_FITTED}
        unlikely = (
            tuning.by_row(probabilities, laid.truth, laid.stack.shape, laid.positions) < least
        )
        gated = unlikely if gated is None else gated | unlikely
    workers = Workers(n_threads, executor, progress)
    expected = paper.raw_range if threshold is None else None
    return cut_maps(laid, rules, levels, settings, workers, gated, expected_range=expected)


def _frame(frame: Frame | None, resize: Any, crop: Any) -> Frame | None:
    if resize is None and crop is None:
        return frame
    if frame is not None:
        raise InputError("resize= and crop= are short for a frame. Put them in frame=.")
    if crop is None:
        raise InputError("resize= only matters together with crop=. Pass both, or neither.")
    return Frame(resize=resize, crop=crop)


def _levels(
    threshold: Any, top_share: Any, normalize: str | None, paper: PaperRules, rows: Truth
) -> tuple[Scale, Levels, dict[str, Any]]:
    if top_share is not None:
        if threshold is not None:
            both = f"{option('threshold')} and {option('top_share')}"
            raise InputError(f"{both} are two ways to cut a map. Pass one.", kind="option")
        levels = levels_of(top_share, "top_share", "share", rows.label, rows.n)
        return "share", levels, {"top_share": levels.setting}
    threshold = paper.threshold if threshold is None else threshold
    if isinstance(threshold, str) and threshold == "otsu":
        return "otsu", Levels(np.zeros((rows.n, 1)), (), "otsu"), {"threshold": "otsu"}
    normalize = None if paper.raw else normalize
    scale: Scale = "minmax" if normalize else "raw"
    levels = levels_of(threshold, "threshold", scale, rows.label, rows.n)
    return scale, levels, {"threshold": levels.setting, "normalize": normalize}


def _closed(gate: ArrayLike, laid: LaidMaps) -> Bools:
    values, shape = numbers_of(gate, "gate"), laid.stack.shape
    if not tuning.fits(values.shape, shape) or ((values != 0) & (values != 1)).any():
        raise InputError(
            f"gate must hold True or False for each map, in the shape {shape}, as from "
            "probability >= 0.3."
        )
    closed: Bools = (values.ravel()[laid.positions] == 0) & (laid.positions >= 0)
    return closed


def _cutoffs(probabilities: ArrayLike, cutoff: Any, truth: Truth) -> tuple[Floats, Any]:
    """Each row's cut-off, and the cut-off as it is recorded."""
    if cutoff is None or probabilities is None:
        both = f"{option('probabilities')} and {option('cutoff')}"
        raise InputError(f"{both} go together. Pass both, or neither.", kind="option")
    if isinstance(cutoff, Mapping):
        least, cutoff = by_label(cutoff, "cutoff", truth.label)
        for value in cutoff.values():
            check_fraction("cutoff", value)
    else:
        least = np.array(cutoff := check_fraction("cutoff", cutoff))
    return least, cutoff
