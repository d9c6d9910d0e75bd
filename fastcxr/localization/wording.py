"""The words that the metrics share: for their settings in results, and for their parameters."""

from typing import Any

from fastcxr.data.frame import frame_words
from fastcxr.data.wording import (
    COMMON_WORDS,
    STRICT_OVERLAP,
    Counted,
    OverThresholds,
    Words,
    amount,
    is_number,
    without,
)


def _cut(threshold: Any) -> str:
    return "cut at Otsu's threshold" if threshold == "otsu" else f"cut at {amount(threshold)}"


def _top_share(share: Any) -> str:
    if is_number(share):
        return f"the top {share * 100:.6g}% of pixels"
    return f"the top pixels, with a share of {amount(share)}"


OVERLAP_WORDS: Words = {
    **COMMON_WORDS,
    **frame_words("maps"),
    "nan": {"outside": "borders of NaN taken as outside the map"},
    "interpolation": {
        "bilinear": "maps enlarged bilinearly",
        "nearest": "maps enlarged by nearest neighbour",
        "nearest-exact": "maps enlarged by nearest neighbour",
    },
    "align_corners": {True: "corners aligned"},
    "normalize": {"minmax": "min-max scaled"},
    "threshold": _cut,
    "top_share": _top_share,
    "over_thresholds": {True: "the mean over those cuts"},
    "cutoff": lambda value: f"nothing predicted below a probability of {amount(value)}",
    "cross_fitted": lambda folds: (
        f"levels chosen on these data, so each of {folds} folds scored at those of the other folds"
    ),
    "region": {
        "largest_box": "the box of the largest component",
        "enclosing_box": "the box around all components",
        "component_boxes": "a box for each component",
    },
    "candidates": {
        "best": "the best of the predicted boxes",
        "top_score": "the predicted box of highest score",
        "largest": "the largest predicted box",
        "enclosing": "the box around all predicted boxes",
        "union": "the union of the predicted boxes",
    },
    "truth_unit": {"union": "true regions merged by image and label"},
    "skip": {
        "empty_truth": "empty true regions excluded",
        "either_empty": "empty true or predicted regions excluded",
        "both_empty": "cases with both regions empty excluded",
    },
    "both_empty": lambda value: f"two empty regions scoring {amount(value)}",
    "tolerance": lambda value: f"a point nearer than {amount(value)} pixels counting as a hit",
    "mean_over": OverThresholds("T = {}"),
    "strict": STRICT_OVERLAP,
    "gated": Counted("nothing predicted where a gate was closed"),
}

# For a metric that does not cut the maps.
UNCUT_WORDS = without(
    OVERLAP_WORDS,
    "normalize",
    "threshold",
    "top_share",
    "cutoff",
    "cross_fitted",
    "gated",
    "region",
    "candidates",
)


def at_threshold(ratio: str, measured: str) -> Words:
    """For a metric that holds a `ratio`, IoU or IoBB, against thresholds T."""
    levels = OverThresholds("T = {}", plotted=(f"T({ratio})", measured))
    return {**OVERLAP_WORDS, "mean_over": levels}


TRUTH = """
truth : Boxes, Masks, or what `Masks` takes
    The true regions, on the original images. The result of `fastcxr.io.read_boxes` will do too.
image_size : int, (height, width), mapping or array-like of shape (n, 2), optional
    The size of the original images: one for all, by image id, or one for each of `images`
    (without those, for each true box). The default is the size of the true mask, or for boxes
    that of the map.
pixel_rule : {"center", "truncate", "truncate_size", "inclusive", "continuous"}
    Which pixels a fractional box holds. "continuous" takes exact areas, box against box.
truth_unit : {"each", "union"}, default "each"
    A row is one box or mask, or all those of one image, label and phrase, as it always is under
    the protocols "biovil" and "siim".
frame : Frame, optional
    How the model saw the image. Predictions then lie on the model's input.
missing_truth : {"raise", "empty", "drop"}, default "raise"
    For a prediction whose image and label the true masks do not list: whether its true mask is
    empty, or it is not scored. "raise" stops only a score that the answer would change.
"""

MAPS = (
    TRUTH
    + """\
maps, cams : array-like of shape (maps, h, w) or (images, classes, h, w), list or mapping
    NumPy (memory-mapped too), torch, Dask, Zarr or HDF5. Map i goes with row i of the truth,
    unless `images` and `labels` name the axes, or the keys do: {image: map},
    {(image, label): map} or {image: {label: map}}. For grounding, a phrase of the truth may stand
    in the label's place, or follow it.
images : array-like, optional
    The image id of each item along the first axis.
labels : array-like, optional
    The finding or phrase of each map, or of each class along the second axis.
protocol : {"biovil", "chexlocalize", "siim"}, optional
    Take the rows and the average as that paper or challenge does. For "biovil", a row is all the
    boxes of a phrase, a border of NaN is outside the map, and the average is over labels.
interpolation : {"bilinear", "nearest", "nearest-exact"}, default "bilinear"
    How a map is enlarged to its image. These mean what they do in torch.
align_corners : bool, default False
    As in torch.
nan : {"raise", "outside"}, optional
    With "outside", a border of NaN marks the part of the image that the map does not cover.
missing_predictions : {"raise", "empty"}, optional
    What to do about a row that has no prediction. The default is "raise", or the protocol's.
n_threads : int, optional
    By default, all the CPUs that the process may use. The result does not depend on it.
executor : concurrent.futures.Executor or distributed.Client, optional
    Run the work there, in place of our own threads.
progress : callable, optional
    Called as `progress(rows_done, rows)`.
"""
)

# For metrics that set a true region against the rest of its image.
WHOLE_TRUTH = """
truth_unit : {"each", "union"}, optional
    A row is one box or mask, or all those of one image, label and phrase. The default is "union"
    if the maps are named by image, so that a finding's other boxes are not taken for background.
"""

SCORING = """
average : {"micro", "macro"}, optional
    Over all rows (the default, unless the protocol has another), or the mean over labels.
skip : {"none", "empty_truth", "either_empty", "both_empty"}, optional
    Which rows are left out. The default is "none" for true boxes. For true masks it is
    "both_empty", or "empty_truth" if the predictions are heat maps. A protocol may have another.
both_empty : float, optional
    What a row scores if its true and its predicted region are both empty: 0 by default, and 1
    in the SIIM challenge. Giving it makes "none" the default of `skip`.
over_thresholds : bool, optional
    For maps that were cut at several thresholds, take the mean over them, as BioViL does.
threshold : float or list of float
    T. A list gives the mean over them, and the Score's `.at(T)` then gives each.
strict : bool, optional
    Whether a hit must be above T. By default it may equal T, unless the protocol says otherwise.
tolerance : float, default 0
    A point also hits if it is nearer than this many pixels to the true region.
"""
