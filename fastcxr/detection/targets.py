"""Boxes from the forms that other libraries use: torchvision's dict for each image, and COCO."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastcxr._runtime.arrays import as_floats, unpack
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import as_ids, encode
from fastcxr._runtime.types import Array
from fastcxr.data.boxes import Boxes, BoxFormat
from fastcxr.detection.coco_records import is_coco, read_coco

BoxesLike: TypeAlias = Boxes | Sequence[Mapping[str, Any]] | Mapping[str, Any]

_KEYWORDS = {"labels": "label", "scores": "score", "iscrowd": "crowd", "area": "area"}


def as_boxes(
    given: BoxesLike, name: str, images: Array | None, format: BoxFormat = "xyxy", truth: Any = None
) -> tuple[Boxes, Array | None]:
    """The boxes, and their images if those are listed. Dicts with no "image_id" take `images` in
    order, and COCO's results take the names of their categories from `truth`.
    """
    if isinstance(given, Boxes):
        return given, None
    if isinstance(boxes := getattr(given, "boxes", None), Boxes):  # what `read_boxes` gives
        return boxes, getattr(given, "images", None)
    if is_coco(given):
        content = read_coco(name, given, truth)
        return Boxes(content.coords, format="xywh", **content.columns), content.images
    if not isinstance(given, list | tuple) or not all(
        isinstance(target, Mapping) and "boxes" in target for target in given
    ):
        raise InputError(
            f"{name} is a {type(given).__name__} that does not describe boxes. Pass fx.Boxes, "
            "COCO's annotations or results, or a list with a dict for each image: 'boxes' "
            "(corners), 'labels' and 'scores'."
        )
    ids = _image_ids(given, name, images)
    coords = [_corners(target["boxes"], f"{name}[{at}]") for at, target in enumerate(given)]
    sizes = [len(corners) for corners in coords]
    columns = {keyword: _column(given, key, sizes, name) for key, keyword in _KEYWORDS.items()}
    joined = np.concatenate([np.empty((0, 4)), *coords])
    return Boxes(joined, format=format, normalized=False, image=ids.repeat(sizes), **columns), ids


def _image_ids(targets: Sequence[Mapping[str, Any]], name: str, images: Array | None) -> Array:
    named = ["image_id" in target for target in targets]
    if all(named):
        values = [unpack(target["image_id"], "image_id").values.ravel() for target in targets]
        if any(len(image_id) != 1 for image_id in values):
            raise InputError(f"Each dict of {name} must hold one 'image_id'.")
        ids = as_ids([image_id.item() for image_id in values], f"The 'image_id' of {name}")
    elif any(named):
        raise InputError(f"{name}[{named.index(False)}] has no 'image_id'. Give each dict one.")
    elif images is not None and len(images) != len(targets):
        raise InputError(
            f"{name} has {len(targets):,} dicts for {len(images):,} images. Pass one for each "
            "image, with empty 'boxes' where there are none, or give each an 'image_id'."
        )
    else:
        ids = np.arange(len(targets)) if images is None else images
    distinct, codes = encode(ids)
    if len(distinct) < len(ids):
        repeated = distinct[np.argmax(np.bincount(codes))]
        raise InputError(f"{name} has several dicts for the image {repeated}. Keep one.")
    return ids


def _corners(boxes: Any, place: str) -> Array:
    # torchvision's BoundingBoxes know their layout; plain tensors are corners by its convention.
    layout = getattr(getattr(boxes, "format", None), "name", "XYXY").lower()
    coords = as_floats(boxes, f"{place}['boxes']")
    if coords.size and (coords.ndim > 2 or coords.shape[-1:] != (4,)):
        raise InputError(f"{place}['boxes'] has shape {coords.shape}. Pass four numbers per box.")
    coords = coords.reshape(-1, 4)
    return coords if layout == "xyxy" else Boxes(coords, format=layout).xyxy  # type: ignore[arg-type]


def _column(
    targets: Sequence[Mapping[str, Any]], key: str, sizes: list[int], name: str
) -> Array | None:
    if not any(key in target for target, size in zip(targets, sizes, strict=True) if size):
        return None
    parts = []
    for at, (target, size) in enumerate(zip(targets, sizes, strict=True)):
        values = unpack(target.get(key, ()), f"{name}[{at}][{key!r}]").values.ravel()
        if len(values) != size:
            raise InputError(
                f"{name}[{at}] has {size} boxes and {len(values)} values in {key!r}. "
                "Pass one for each box."
            )
        if size:
            parts.append(values)
    return np.concatenate(parts)
