"""One row of an overlap at full size, to be drawn."""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, check_integer
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.localization.inputs.masks import mask_stack
from fastcxr.localization.inputs.matching import named_maps
from fastcxr.localization.inputs.regions import painted
from fastcxr.localization.inputs.stacks import Stack, as_stack
from fastcxr.localization.maps.mask_pairing import RunStack
from fastcxr.localization.metrics.candidates import MapOrigin
from fastcxr.localization.metrics.overlap import Overlap


class Picture(NamedTuple):
    """Exactly what was scored. A region is given as a mask or as boxes, and the other is None."""

    image: str | None
    label: str | None
    query: str | None
    result: str  # such as "IoU 0.42"
    image_size: tuple[float, float] | None  # None for boxes that were scored without one
    heat: Floats | None = None  # the raw map on the image, NaN outside the crop
    true_mask: Bools | None = None
    true_boxes: Array | None = None  # (boxes, 4) as xyxy
    predicted_mask: Bools | None = None
    predicted_boxes: Array | None = None
    peak: tuple[int, int] | None = None  # x and y


def picture(overlap: Overlap, maps: ArrayLike, row: int) -> Picture:
    """`maps` is what the overlap was made from, since it keeps no pixels; None for boxes."""
    row = check_integer("row", row, 0, len(overlap) - 1)
    truth = overlap._rows.truth
    placed = overlap._rows.placed
    origin = overlap._origin
    size = None if placed.sizes is None else (int(placed.sizes[row, 0]), int(placed.sizes[row, 1]))
    heat = mask = peak = None
    if origin is not None and size is not None and origin.positions[row] >= 0:
        heat, mask = _redraw(origin, maps, row, size)
        if origin.peak is not None and origin.peak[row, 0] >= 0:
            peak = int(origin.peak[row, 0]), int(origin.peak[row, 1])
    image, label, query = (
        None if ids is None else str(ids[row]) for ids in (truth.image, truth.label, truth.query)
    )
    return Picture(
        image,
        label,
        query,
        f"IoU {overlap.iou[row]:.2f}",
        (1, 1) if size is None and getattr(truth.items, "normalized", False) else size,
        heat,
        painted(placed.regions.one(row), *size) if placed.boxes is None and size else None,
        None if placed.boxes is None else placed.boxes[truth.row_of_item == row],
        mask,
        overlap._predictions.boxes_of(row),
        peak,
    )


def _stack(origin: MapOrigin, maps: ArrayLike) -> Stack:
    if origin.masks is not None:
        return RunStack(origin.masks)
    if maps is None:
        raise InputError("An Overlap keeps no pixels. Pass the maps that it was made from.")
    listed = named_maps(maps, None, None).maps
    return mask_stack(listed) if origin.rules.scale == "mask" else as_stack(listed, "maps")


def _redraw(
    origin: MapOrigin, maps: ArrayLike, row: int, size: tuple[int, int]
) -> tuple[Floats | None, Bools | None]:
    rules = origin.rules
    this_row = slice(row, row + 1)
    heat = None
    read = _stack(origin, maps).read(origin.positions[this_row])
    [(_, map_pixels, seen)] = origin.enlargement.pixels_of(
        read, origin.windows[this_row], np.array([size])
    )
    x0, y0, x1, y1 = seen[0]
    if rules.scale != "mask":
        heat = np.full(size, np.nan)
        heat[y0:y1, x0:x1] = map_pixels.values(0)
    if rules.region != "mask":
        return heat, None
    runs = rules.shape(map_pixels.runs(0, origin.cuts[row, 0]), map_pixels.sizes[0])
    return heat, painted(runs + np.array([x0, y0, x0, y0]), *size)
