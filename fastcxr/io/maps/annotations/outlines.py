"""The outlines that COCO, YOLO and CVAT keep beside their boxes, as masks."""

from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, message_of
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.data.image_sizes import IMAGE_SIZE, MAX_SIDE, image_sizes
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.maps.annotations.run_lengths import rle_of_spans
from fastcxr.io.maps.true_names import file_names_of
from fastcxr.io.sheets.two_readings import Reading, undecided
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.names import describe_region
from fastcxr.localization.inputs.regions import MAX_RUNS, ranges
from fastcxr.localization.inputs.rle import is_rle


def has_outline(file: BoxFile) -> Bools:
    """Which boxes have an outline."""
    outlines = [None] * len(file.boxes) if file.outlines is None else file.outlines
    return np.array([bool(outline) for outline in outlines], bool)


def has_real_outlines(file: BoxFile) -> bool:
    """Many tools fill the outline's field with the box's corners, which adds nothing."""
    return file.outlines is not None and not all(map(_is_a_box, file.outlines))


def _is_a_box(outline: Any) -> bool:
    if not (isinstance(outline, list) and len(outline) == 1 and isinstance(outline[0], list)):
        return not outline
    numbers = [str(number) for number in outline[0]]
    corners = set(zip(numbers[::2], numbers[1::2], strict=False))
    return not numbers or (len(corners) == 4 and len({*numbers[::2]}) == len({*numbers[1::2]}) == 2)


def masks_of_outlines(file: BoxFile, image_size: Any, candidates: str | None = None) -> Masks:
    """A mask for each image and label that has a box. A box without an outline is filled."""
    file = _chosen_outlines(file, candidates)
    boxes = file.boxes
    assert boxes.image is not None and file.outlines is not None
    sizes = _sizes(file, image_size)
    parts = []
    for box, (outline, size) in enumerate(zip(file.outlines, sizes, strict=True)):
        what = f"{file.name}: {describe_region('outline', box, boxes.image, boxes.label)}"
        if not is_rle(outline):
            left, top, right, bottom = boxes.xyxy[box]
            polygons = outline or [[left, top, right, top, right, bottom, left, bottom]]
            scale = size[::-1] if boxes.normalized else 1
            spans = [
                _polygon_spans(points * scale, size, what) for points in _polygons(polygons, what)
            ]
            outline = rle_of_spans(spans, size)
        parts.append(outline)
    try:
        masks = Masks(parts, image=boxes.image, label=boxes.label)._joined()
    except InputError as error:
        raise InputError(message_of(error).at(file.name)) from None
    masks._set(_file_names=file_names_of(file))
    return masks


def true_masks_of_outlines(file: BoxFile, image_size: Any, candidates: str | None = None) -> Masks:
    """Such a file marks every finding of each image that it lists, so other masks are empty."""
    masks = masks_of_outlines(file, image_size, candidates)
    given = file.image_size if image_size is None else image_size
    if given is None:  # RLE gives its size
        return masks._with_every_label({})
    sizes = image_sizes(given, file.images, len(file.images))
    return masks._with_every_label(dict(zip(file.images.astype(str).tolist(), sizes, strict=True)))


def _chosen_outlines(file: BoxFile, candidates: str | None) -> BoxFile:
    """A detector lists its doubtful regions too, which its mask need not include."""
    check_choice("candidates", candidates, ("union", "top_score", None))
    boxes = file.boxes
    if boxes.score is None or candidates == "union":
        return file
    assert boxes.image is not None
    columns = [ids.astype(str) for ids in (boxes.image, boxes.label) if ids is not None]
    row = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
    top = np.full(len(boxes), -np.inf)
    np.maximum.at(top, row, boxes.score)
    if (is_top := boxes.score == top[row]).all() or candidates == "top_score":
        return file.keeping(is_top)
    raise undecided(
        f"{file.name} has several outlines for one finding of an image, with different scores.",
        [
            Reading(rule, meaning, option("candidates", rule))
            for rule, meaning in {"union": "they all count", "top_score": "the best counts"}.items()
        ],
    )


def _sizes(file: BoxFile, image_size: Any) -> Ints:
    assert file.outlines is not None
    given = file.image_size if image_size is None else image_size
    if given is not None:
        return image_sizes(given, file.boxes.image, len(file.boxes))
    if not all(map(is_rle, file.outlines)):
        raise InputError(
            f"{file.name} does not say how large its images are, on which its outlines are to be "
            f"drawn. Pass {IMAGE_SIZE}.",
            kind="no_image_size",
        )
    return np.zeros((len(file.boxes), 2), np.int64)


def _polygons(outline: Any, what: str) -> list[Floats]:
    try:
        is_flat = not isinstance(outline[0], list)
        found = [
            np.array(one, np.float64).reshape(-1, 2) for one in ([outline] if is_flat else outline)
        ]
        if all((np.abs(points) <= 2 * MAX_SIDE).all() for points in found):
            return found
    except (TypeError, ValueError, OverflowError, KeyError):
        pass
    raise InputError(
        f"{what} is neither COCO RLE nor lists of x, y, x, y and so on. Correct it.",
        kind="bad_mask",
    )


def _polygon_spans(points: Floats, size: Ints, what: str) -> Ints:
    """(runs, 2), numbered down the columns: the pixels whose centres lie in the polygon."""
    height, width = size
    start = points
    end = np.roll(points, -1, axis=0)
    columns = np.sort(np.ceil(np.column_stack([start[:, 0], end[:, 0]]) - 0.5), axis=1)
    first, stop = columns.clip(0, width).astype(np.int64).T
    if (stop - first).sum() > 2 * MAX_RUNS:
        raise InputError(
            f"{what} has over {MAX_RUNS:,} runs of pixels. Check its points.", kind="bad_mask"
        )
    x = ranges(first, stop - first)
    edge = np.repeat(np.arange(len(points)), stop - first)
    x0, y0 = start[edge].T
    x1, y1 = end[edge].T
    y = np.ceil(y0 + (x + 0.5 - x0) * (y1 - y0) / (x1 - x0) - 0.5).clip(0, height)
    return np.sort(x * height + y.astype(np.int64)).reshape(-1, 2)
