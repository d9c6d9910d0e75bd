"""Reading labels, predictions, boxes, maps and reports from the files people have."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastcxr.data.cohort import Cohort
    from fastcxr.io.boxes.box_file import BoxFile
    from fastcxr.io.boxes.reading import read_boxes
    from fastcxr.io.labels.read import read_labels
    from fastcxr.io.maps.read_maps import MapFile, read_maps
    from fastcxr.io.maps.read_masks import read_masks
    from fastcxr.io.reader import Reader
    from fastcxr.io.reports.reading import ReportSet, read_reports

__all__ = [
    "BoxFile",
    "Cohort",
    "MapFile",
    "Reader",
    "ReportSet",
    "read_boxes",
    "read_labels",
    "read_maps",
    "read_masks",
    "read_reports",
]

# Imported on first use, so that a command starts without the readers that it does not need.
_MODULES = {
    "BoxFile": "boxes.box_file",
    "Cohort": "labels.read",
    "MapFile": "maps.read_maps",
    "Reader": "reader",
    "ReportSet": "reports.reading",
    "read_boxes": "boxes.reading",
    "read_labels": "labels.read",
    "read_maps": "maps.read_maps",
    "read_masks": "maps.read_masks",
    "read_reports": "reports.reading",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
