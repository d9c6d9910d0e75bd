"""The overlap of two boxes, for kernels. A box is (left, top, right, bottom, area)."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Floats
from fastcxr.data.boxes import Boxes

Box: TypeAlias = tuple[float, float, float, float, float]

_XYXY, _XYWH, _CXCYWH = range(3)


class Coords(NamedTuple):
    """Boxes in the format they came in. Converting sizes to corners and back would round areas."""

    numbers: Floats
    format: int
    padding: float  # added to each width and height

    @classmethod
    def of(cls, boxes: Boxes, padding: float = 0.0) -> "Coords":
        return cls(boxes.coords, ("xyxy", "xywh", "cxcywh").index(boxes.format), padding)


@helper
def box_at(coords: Coords, position: Any) -> Box:
    numbers, i, padding = coords.numbers, np.uint64(position), coords.padding
    x, y, third, fourth = numbers[i, 0], numbers[i, 1], numbers[i, 2], numbers[i, 3]
    if coords.format == _XYXY:
        right, bottom = third + padding, fourth + padding
        return x, y, right, bottom, (right - x) * (bottom - y)
    if coords.format == _CXCYWH:
        x, y = x - third / 2, y - fourth / 2
    width, height = third + padding, fourth + padding
    return x, y, x + width, y + height, width * height


@helper
def overlap(box: Box, other: Box, crowd: bool) -> float:
    """The IoU, or with a `crowd` the share of `box` that lies in it. Empty boxes give 0."""
    width = max(min(box[2], other[2]) - max(box[0], other[0]), 0.0)
    height = max(min(box[3], other[3]) - max(box[1], other[1]), 0.0)
    shared = width * height
    whole = box[4] if crowd else box[4] + other[4] - shared
    return min(shared / whole, 1.0) if whole > 0 else 0.0


@kernel(writes="iou")
def pairwise_iou(first: Coords, second: Coords, iou: Floats) -> None:
    for i in range(iou.shape[0]):
        box = box_at(first, i)
        for j in range(iou.shape[1]):
            iou[i, j] = overlap(box, box_at(second, j), False)
