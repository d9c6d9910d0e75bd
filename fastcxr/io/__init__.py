"""Reading labels, predictions, boxes, maps and reports from the files people have."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastcxr.io.boxes import read_boxes
    from fastcxr.io.cohort import Cohort, read_labels
    from fastcxr.io.reader import Reader

__all__ = ["Cohort", "Reader", "read_boxes", "read_labels"]

# Imported on first use, so that a command starts without the readers that it does not need.
_MODULES = {"Cohort": "cohort", "Reader": "reader", "read_boxes": "boxes", "read_labels": "cohort"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
