"""The words for the settings that detection metrics share."""

from collections.abc import Sequence

from fastcxr.data.frame import frame_words
from fastcxr.data.wording import (
    COMMON_WORDS,
    STRICT_OVERLAP,
    OverThresholds,
    Settings,
    Words,
    amount,
    filled,
)


def _areas(ends: Sequence[float]) -> str:
    most = "pixels or more" if ends[1] >= 1e10 else f"to {ends[1]:g} pixels"  # COCO's "no limit"
    return f"box areas of {ends[0]:g} {most}"


def _merging(options: Settings) -> str:
    votes = options.get("min_votes", 1)
    return (
        f"true boxes with an IoU above {amount(options.get('iou_threshold'))} merged into their "
        f"{options.get('method')} box" + (f", which needs {votes} votes" if votes > 1 else "")
    )


BOX_WORDS: Words = {
    **COMMON_WORDS,
    **frame_words("boxes"),
    "merge_boxes": _merging,
    "matched_by": {"image and phrase": "boxes matched within each image and phrase"},
}

PROTOCOL_WORDS: Words = {
    **BOX_WORDS,
    "matching": {"best": "a detection is false if the true box that it overlaps most is taken"},
    "absent_labels": {"zero": "labels with no true box scored 0"},
    "no_finding": {True: "images with no finding as one more label"},
    "inclusive_pixels": {True: "boxes include their far edges"},
    "recall_points": filled("{}-point interpolation"),
    "max_detections": filled("detections limited to {} per image and label"),
    "area_range": _areas,
    "iou_thresholds": OverThresholds("IoU {}", "IoU threshold"),
    "strict": STRICT_OVERLAP,
}
