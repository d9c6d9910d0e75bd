"""The words for the settings that localization metrics share."""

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
