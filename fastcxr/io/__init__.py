"""Reading labels, predictions, boxes, maps and reports from the files people have."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastcxr.io.boxes import read_boxes
    from fastcxr.io.boxes_base import BoxFile
    from fastcxr.io.cohort import Cohort, read_labels
    from fastcxr.io.maps import MapFile, read_maps
    from fastcxr.io.masks import read_masks
    from fastcxr.io.reader import Reader
    from fastcxr.io.reports import ReportSet, read_reports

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
    "BoxFile": "boxes_base",
    "Cohort": "cohort",
    "MapFile": "maps",
    "Reader": "reader",
    "ReportSet": "reports",
    "read_boxes": "boxes",
    "read_labels": "cohort",
    "read_maps": "maps",
    "read_masks": "masks",
    "read_reports": "reports",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
