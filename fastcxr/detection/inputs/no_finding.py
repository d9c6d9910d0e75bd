"""The label "No finding", which one protocol scores and the others leave out."""

import re
from dataclasses import replace

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.boxes import Boxes
from fastcxr.detection.inputs.prepared_boxes import CodedBoxes, PreparedBoxes

NO_FINDING = "No finding"
_NO_FINDING_ID = "14"  # in the VinBigData challenge


def is_no_finding(label: str) -> bool:
    return re.sub(r"[\s_-]", "", label).lower() in ("nofinding", "nofindings")


def with_no_finding(prepared: PreparedBoxes) -> PreparedBoxes:
    """Give each image without a true box the one box (0, 0, 1, 1), as VinBigData's scorer does."""
    if prepared.grounded or (
        not prepared.labels and len(prepared.truth.boxes) + len(prepared.predicted.boxes)
    ):
        raise InputError(
            "This protocol scores 'No finding' as one more label, so boxes need labels and no "
            f"phrases. Pass Boxes(label=...), or use {option('protocol', 'voc')}."
        )
    numbered = bool(prepared.labels) and all(label.isdecimal() for label in prepared.labels)
    spellings = [label for label in prepared.labels if is_no_finding(label)]
    if len(spellings) > 1:
        raise InputError(f"The labels {listing(spellings)} mean the same. Use one spelling.")
    name = spellings[0] if spellings else _NO_FINDING_ID if numbered else NO_FINDING
    labels = prepared.labels if name in prepared.labels else (*prepared.labels, name)
    code = labels.index(name)
    if (
        name == _NO_FINDING_ID
        and (prepared.truth.boxes.xyxy[prepared.truth.label == code] > 1).any()
    ):
        raise InputError(
            f"This protocol takes class {name} for 'No finding', but true boxes of that class mark "
            "a region. Number the classes from 0 as VinBigData does, or pass their names."
        )
    truth = prepared.truth.only(prepared.truth.label != code)
    normal = np.setdiff1d(prepared.row, truth.sample).astype(np.int32)
    if not len(normal) and name not in prepared.labels:
        return prepared
    old, ones = truth.boxes, np.ones(len(normal))
    unit = [0.5, 0.5, 1, 1] if old.format == "cxcywh" else [0, 0, 1, 1]
    boxes = Boxes(
        np.vstack([old.coords, np.outer(ones, unit)]),
        format=old.format,
        normalized=old.normalized,
        crowd=None if old.crowd is None else np.append(old.crowd, 0 * ones),
        area=None if old.area is None else np.append(old.area, ones),
    )
    label = np.append(truth.label, np.full(len(normal), code, np.int32))
    truth = CodedBoxes(boxes, np.append(truth.sample, normal), label)
    prepared = replace(prepared, truth=truth, labels=labels, no_finding=code)
    predicted_normal = prepared.predicted.boxes[prepared.predicted.label == code]
    if not len(predicted_normal) or (predicted_normal.xyxy != [0, 0, 1, 1]).any():
        fact = "some predictions give another box" if len(predicted_normal) else "no image has it"
        prepared = prepared.noting(
            f"{name!r} is scored as a label, which only the predicted box (0, 0, 1, 1) hits; "
            f"{fact}.",
            "implausible",
            warning=True,
        )
    return prepared
