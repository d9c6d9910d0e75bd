"""Detection and grounding: boxes with scores against true boxes, resampled by image or patient."""

from fastcxr.detection.average_precision import (
    coco_summary,
    mean_average_precision,
    mean_average_recall,
)
from fastcxr.detection.free_response import froc, froc_curve
from fastcxr.detection.grounding import grounding_iou
from fastcxr.detection.merging import box_iou, merge_boxes
from fastcxr.detection.protocols import DetectionProtocol
from fastcxr.detection.rsna import rsna_score

__all__ = [
    "DetectionProtocol",
    "box_iou",
    "coco_summary",
    "froc",
    "froc_curve",
    "grounding_iou",
    "mean_average_precision",
    "mean_average_recall",
    "merge_boxes",
    "rsna_score",
]
