"""CheXlocalize's file of the points that radiologists found most salient."""

import re
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr.detection.coco_records import is_coco
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.formats.tables import holds_json
from fastcxr.io.maps.masks import regions_by_label
from fastcxr.io.maps.names import TrueNames, spelled_as
from fastcxr.io.reader import Reader

_LIST_OF_PAIRS = re.compile(rb":\s*\[\s*\[[^\[\],]+,[^\[\],]+\]")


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


def points_if_any(path: PathLike, reader: Reader) -> MarkedPoints | None:
    """From {image: {label: [[x, y], ...]}}. None for a file of another kind."""
    source = reader.source(path)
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
