"""Reading any kind of truth as its scoring command would, for a paper's Table 1."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import Message, option
from fastcxr.io.boxes.joining import join_boxes
from fastcxr.io.boxes.reading import read_boxes
from fastcxr.io.labels.read import read_labels
from fastcxr.io.maps.read_masks import images_of, read_masks
from fastcxr.io.reader import Reader
from fastcxr.io.reports.reading import read_reports
from fastcxr.results.description import describe_labels, describe_regions, describe_reports
from fastcxr.results.table import Table


def describe_files(
    kind: str,
    truth: Path,
    models: Sequence[Path],
    *,
    by: str | None,
    attributes: Sequence[str],
    label_rules: Mapping[str, Any],
    classes: Mapping[int, str | None] | None,
    selection: Mapping[str, Any],
    reader: Reader,
) -> Table:
    """`label_rules` are keywords of `read_labels`, and `selection` those of every reader."""
    check_choice("kind", kind, ("labels", "boxes", "masks", "reports"))
    if classes and kind != "masks":
        raise InputError(f"{option('classes')} goes with {option('kind', 'masks')}. Pass that too.")
    if kind == "labels":
        cohort = read_labels(truth, *models, **label_rules, **selection, reader=reader)
        return describe_labels(cohort, by, attributes)
    for name in (name for name in label_rules if (name, kind) != ("labels", "masks")):
        raise InputError(f"{option(name)} is for a table of labels, not of {kind}. Leave it out.")
    if kind == "reports":
        reports = read_reports(truth, *models or [truth], **selection, reader=reader)
        if not models:  # the references stood in for a model, and notes on that would mislead
            about_a_model = ("remark", "implausible", "not_scored", "matched_rows")
            reader.notes[:] = [n for n in reader.notes if Message(n).kind not in about_a_model]
        true_labels = reports.reference_labels
        return describe_reports(reports.sample, reports.labels, true_labels, by, attributes)
    if models:
        raise InputError(
            f"The {kind} are described without predictions. Leave out {models[0]}, and choose the "
            f"images with {option('subset')} or {option('where')}."
        )
    if kind == "boxes":
        boxes = read_boxes(truth, **selection, merge="none", reader=reader).boxes
        return describe_regions(boxes.cohort, boxes.image, boxes.label, by, attributes)
    naming = {"classes": classes, **label_rules}
    return _describe_masks(truth, by, attributes, naming, selection, reader)


def _describe_masks(
    path: Path,
    by: str | None,
    attributes: Sequence[str],
    naming: Mapping[str, Any],
    selection: Mapping[str, Any],
    reader: Reader,
) -> Table:
    masks = read_masks(path, **naming, metadata=selection["metadata"], reader=reader)
    sample = masks.cohort
    if sample and (selection["subset"] or selection["where"]):
        images = images_of(masks, str(path), None)
        if sample.patients is not None:
            patients = zip(
                np.asarray(sample.ids).tolist(), sample.patients.astype(str), strict=True
            )
            images = replace(images, patients=dict(patients))
        sample = join_boxes(images, [], reader, **selection).cohort
    return masks._with_cohort(sample).describe(by, attributes=attributes)
