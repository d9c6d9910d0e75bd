"""One row of an overlap at full size, to be drawn."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, check_integer
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.localization.mask_pairs import named_masks
from fastcxr.localization.masks import Masks
from fastcxr.localization.overlap import Overlap, Source
from fastcxr.localization.regions import painted
from fastcxr.localization.stacks import as_stack


class Picture(NamedTuple):
    """Exactly what was scored. A region is given as a mask or as boxes, and the other is None."""

    image: str | None
    label: str | None
    iou: float
    image_size: tuple[int, int] | None  # None for boxes that were scored without one
    heat: Floats | None  # the raw map on the image, NaN outside the crop
    true_mask: Bools | None
    true_boxes: Array | None  # (boxes, 4) as xyxy
    predicted_mask: Bools | None
    predicted_boxes: Array | None
    peak: tuple[int, int] | None  # x and y


def picture(overlap: Overlap, maps: ArrayLike, row: int) -> Picture:
    """`maps` is what the overlap was made from, since it keeps no pixels; None for boxes."""
    row = check_integer("row", row, 0, len(overlap) - 1)
    truth, placed, source, candidates = (
        overlap._truth,
        overlap._placed,
        overlap._source,
        overlap._only,
    )
    size = None if placed.sizes is None else (int(placed.sizes[row, 0]), int(placed.sizes[row, 1]))
    heat = mask = peak = None
    if source is not None and size is not None and source.positions[row] >= 0:
        heat, mask = _redraw(source, maps, row, size)
        if source.peak is not None and source.peak[row, 0] >= 0:
            peak = int(source.peak[row, 0]), int(source.peak[row, 1])
    image, label = (None if ids is None else str(ids[row]) for ids in (truth.image, truth.label))
    return Picture(
        image,
        label,
        float(overlap.iou[row]),
        size,
        heat,
        painted(placed.regions.one(row), *size) if placed.boxes is None and size else None,
        None if placed.boxes is None else placed.boxes[truth.row_of_item == row],
        mask,
        None if candidates.boxes is None else candidates.boxes[candidates.row == row],
        peak,
    )


def _redraw(
    source: Source, maps: ArrayLike, row: int, size: tuple[int, int]
) -> tuple[Floats | None, Bools | None]:
    if maps is None:
        raise InputError("An Overlap keeps no pixels. Pass the maps that it was made from.")
    rules, position = source.rules, source.positions[row : row + 1]
    x0, y0, x1, y1 = source.windows[row]
    seen, heat = np.array([y1 - y0, x1 - x0]), None
    if isinstance(maps, Mapping) or rules.scale == "mask":
        maps = named_masks(maps, None, None).maps
    if isinstance(maps, Masks):
        runs = maps._regions.one(int(position[0]))
    else:
        surface = rules.surface(*as_stack(maps, "maps").read(position), seen[None])
        runs = surface.runs(0, source.cuts[row, 0])
        if rules.scale != "mask":
            heat = np.full(size, np.nan)
            heat[y0:y1, x0:x1] = surface.values(0)
    if rules.region != "mask":
        return heat, None
    return heat, painted(rules.shape(runs, seen) + np.array([x0, y0, x0, y0]), *size)
