"""CheXlocalize's JSON files: masks as RLE or polygons, and the radiologists' salient points."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, message_of
from fastcxr._runtime.types import Array
from fastcxr.data.findings import finding_key
from fastcxr.data.image_sizes import MAX_SIDE
from fastcxr.detection.inputs.other_libraries import is_coco
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.formats.tables import holds_json
from fastcxr.io.maps.true_names import TrueNames, spelled_as
from fastcxr.io.matching.finding_names import KNOWN_KEYS
from fastcxr.io.reader import Reader
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.names import describe_region
from fastcxr.localization.inputs.rle import is_rle, read_size

SIZE_KEY = "img_size"

_LIST_OF_PAIRS = re.compile(rb":\s*\[\s*\[[^\[\],]+,[^\[\],]+\]")


def masks_in_json(source: SourceFile, reader: Reader) -> Masks | None:
    """None for a file of another kind."""
    text = reader.utf8(source) if holds_json(source) else b""
    if b'"counts"' not in text and SIZE_KEY.encode() not in text:
        return None
    document = reader.json(source)
    if not (isinstance(document, dict) and any(map(_holds_masks, document.values()))):
        return None
    try:
        return _masks_in_document(document)
    except InputError as error:
        raise InputError(message_of(error).at(source.name)) from None


def _holds_masks(entry: Any) -> bool:
    return isinstance(entry, dict) and (SIZE_KEY in entry or any(map(is_rle, entry.values())))


def regions_by_label(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """{image: {label: region}}, without the fields that describe the file or an image."""
    entries = {image: entry for image, entry in document.items() if isinstance(entry, dict)}
    labels = {
        label
        for entry in entries.values()
        for label, value in entry.items()
        if label != SIZE_KEY and (finding_key(label) in KNOWN_KEYS or _is_a_region(value))
    }
    return {
        image: {label: value for label, value in entry.items() if label in labels}
        for image, entry in entries.items()
    }


def _is_a_region(value: Any) -> bool:
    """A list of a few plain values, such as a spacing, is none."""
    if not isinstance(value, list):
        return is_rle(value)
    return (
        not value
        or isinstance(value[0], list)
        or (len(value) > 4 and not isinstance(value[0], str))
    )


def _masks_in_document(document: Mapping[str, Any]) -> Masks:
    images = []
    labels = []
    masks = []
    sizes = {}
    for image, entry in document.items():
        if entry is None or (isinstance(entry, list) and _is_a_region(entry)):
            raise InputError(
                f"The image {image} has no object of labels. Correct its entry.", kind="bad_mask"
            )
    for image, regions in regions_by_label(document).items():
        if (size := document[image].get(SIZE_KEY)) is not None:
            sizes[image] = _size(size, image)
        for label, mask in regions.items():
            what = describe_region("mask", 0, np.array([image]), np.array([label]))
            masks.append(mask if is_rle(mask) else _drawn(mask, size, what))
            images.append(image)
            labels.append(label)
    if not masks:
        raise InputError("No image has a label. Export the masks again.", kind="no_masks")
    found = Masks(masks, image=images, label=labels)
    # CheXlocalize's file of polygons leaves out the findings that an image lacks.
    return found._with_every_label(sizes) if sizes else found


def _size(size: Any, image: str) -> tuple[int, int]:
    try:
        return read_size(size, image)
    except InputError:
        problem = f"The {SIZE_KEY} of image {image} is not [height, width]: a side must be a"
        raise InputError(f"{problem} whole number up to {MAX_SIDE:,}.", kind="bad_mask") from None


def _drawn(polygons: Any, size: Any, what: str) -> dict[str, Any]:
    """Polygons filled by Pillow, as CheXlocalize fills them, and kept as RLE to spare memory."""
    from PIL import Image, ImageDraw

    if not isinstance(polygons, list) or size is None:
        raise InputError(
            f"{what} is neither COCO RLE nor polygons with an {SIZE_KEY}. Correct it.",
            kind="bad_mask",
        )
    height, width = read_size(size, what)
    canvas = Image.new("1", (width, height))
    for polygon in polygons:
        points = _points(polygon, what).ravel().tolist()
        ImageDraw.Draw(canvas).polygon(points, outline=1, fill=1)
    pixels = np.asarray(canvas.transpose(Image.Transpose.TRANSPOSE)).ravel() != 0
    ends = np.flatnonzero(np.diff(pixels, prepend=False))
    return {"size": [height, width], "counts": np.diff(ends, prepend=0, append=len(pixels))}


def _points(polygon: Any, what: str) -> Array:
    try:
        points = np.array(polygon, np.float64)
    except (TypeError, ValueError, OverflowError):
        points = np.empty(0)
    shaped = points.ndim == 2 and points.shape[1] == 2 and len(points) >= 2
    if not (shaped and (np.abs(points) <= 2 * MAX_SIDE).all()):
        raise InputError(
            f"{what} has a polygon that is not a list of [x, y] in pixels. Correct it.",
            kind="bad_mask",
        )
    return points


class MarkedPoints(NamedTuple):
    images: list[str]
    labels: list[str]
    points: list[Any]

    def spelled_as(self, truth: TrueNames, name: str, reader: Reader) -> dict[tuple[str, str], Any]:
        """What `point_hit_rate` takes."""
        ids = map(np.asarray, spelled_as(truth, self.images, self.labels, name, reader))
        found: dict[tuple[str, str], Any] = {}
        for image, label, points in zip(
            *(column.tolist() for column in ids), self.points, strict=True
        ):
            found[image, label] = found.get((image, label), []) + points
        return found


def points_in_json(source: SourceFile, reader: Reader) -> MarkedPoints | None:
    """From {image: {label: [[x, y], ...]}}. None for a file of another kind."""
    if not (holds_json(source) and _LIST_OF_PAIRS.search(reader.utf8(source))):
        return None
    document = reader.json(source)
    if not isinstance(document, dict) or is_coco(document):
        return None
    found = MarkedPoints([], [], [])
    for image, entry in regions_by_label(document).items():
        for label in entry:
            if not isinstance(entry[label], list):
                problem = f"{label} of image {image} is no list of [x, y]. Correct it."
                raise InputError(f"{source.name}: {problem}", kind="bad_mask")
            found.images.append(image)
            found.labels.append(label)
            found.points.append(entry[label])
    return found if found.points else None
