"""The pixels that a box holds, and checks that boxes are meant for their images."""

from typing import Literal

import numpy as np

from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.image_sizes import IMAGE_SIZE, as_xyxy, check_scale
from fastcxr.localization.names import describe

PixelRule = Literal["center", "truncate", "truncate_size", "inclusive", "continuous"]

_REMEDY = (
    f"Check {IMAGE_SIZE}, and the boxes' {option('format', flag='--box-format')} and "
    f"{option('normalized', flag='--box-units')}"
)


def corners(boxes: Boxes, sizes: Ints | None, rule: PixelRule) -> Floats:
    """(n, 4) as xyxy, in pixels if `sizes` is known, and on the grid unless "continuous"."""
    scale = as_xyxy(sizes) if boxes.normalized and sizes is not None else 1
    if rule == "continuous":
        return boxes.xyxy * scale
    exact = (boxes.xywh if rule == "truncate_size" else boxes.xyxy) * scale
    if boxes.normalized:
        exact = exact.round(9)  # 0.29 * 100 must not truncate to 28
    if rule == "center":
        return np.ceil(exact - 0.5)
    whole = np.floor(exact)
    whole[:, 2:] += whole[:, :2] if rule == "truncate_size" else rule == "inclusive"
    return whole


def check_frame(boxes: Boxes, sizes: Ints, what: str) -> None:
    """Refuse boxes that cannot be meant for images of these sizes."""
    check_scale(boxes, sizes, lambda box: describe(what, box, boxes.image, boxes.label), _REMEDY)
