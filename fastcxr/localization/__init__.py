"""Localization: how well maps, masks, boxes or points cover the true regions.

The public functions are in `metrics`. They read `inputs`, and count pixels with `maps`.
"""

from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.metrics.box_overlap import box_overlap
from fastcxr.localization.metrics.cam_overlap import cam_overlap
from fastcxr.localization.metrics.contrast import cnr
from fastcxr.localization.metrics.mask_overlap import mask_overlap
from fastcxr.localization.metrics.max_box_accuracy import max_box_accuracy
from fastcxr.localization.metrics.overlap import Overlap
from fastcxr.localization.metrics.pixel_ranking import pixel_auroc, pixel_average_precision
from fastcxr.localization.metrics.points import point_hit_rate
from fastcxr.localization.metrics.surface_distances import SurfaceDistances, surface_distances

__all__ = [
    "Masks",
    "Overlap",
    "SurfaceDistances",
    "box_overlap",
    "cam_overlap",
    "cnr",
    "mask_overlap",
    "max_box_accuracy",
    "pixel_auroc",
    "pixel_average_precision",
    "point_hit_rate",
    "surface_distances",
]
