"""The help for the parameters that detection metrics share, and the words for their settings."""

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

BOXES = """
truth : Boxes, list of dict or COCO
    The true boxes. A list holds a dict for each image, as in torchvision: "boxes" (corners),
    "labels", and optionally "image_id", "iscrowd" and "area". COCO's annotations, as a `COCO`
    object or its dict, and the result of `fastcxr.io.read_boxes` will do too.
predicted : Boxes, list of dict or COCO
    The predicted boxes with their scores, which a dict holds as "scores", or COCO's results. Their
    labels may be spelled otherwise, as "oedema" for "Edema". If both sets have
    phrases (`query=`), boxes match only within an image and phrase, for grounding.
protocol : {"coco", "voc", "voc11", "vinbigdata", "chex"} or DetectionProtocol, default "coco"
    Whose rules decide what a hit is and how precision is averaged.
images : array-like of ids, optional
    Further images, which have no true box. If it lists them all, it is the order of the rows.
labels : array-like of names, optional
    The labels to score, or a set such as "nih8" or "vinbigdata"; by default all that occur.
    Boxes of other labels are left out.
average : {"macro", "micro"}, optional
    The mean over labels, or all labels' boxes in one ranking. The default is "micro" for boxes
    with phrases, and otherwise "macro".
image_size : int, (height, width) or mapping from image id, optional
    Puts normalized boxes in pixels. Needed if only one set is normalized, and with `frame`,
    unless the truth is a result of `read_boxes` that has the sizes.
frame : Frame, optional
    How the model saw the image. The predicted boxes then lie on the model's input.
n_threads : int, optional
    By default, all the CPUs that the process may use. The result does not depend on it.
"""

HITS = """
iou_threshold : float, default 0.2
    A hit needs an IoU above this.
hit : {"iou", "center"}, default "iou"
    With "center", a hit is any box whose centre lies in the true box.
extra_hits : {"ignore", "false_positive"}, default "ignore"
    What becomes of further hits on a true box that is already found.
"""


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
