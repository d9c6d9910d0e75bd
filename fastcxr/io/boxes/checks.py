"""Whether each model's file can be scored against the truth."""

import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, collected_warnings, listing
from fastcxr._runtime.ids import locate
from fastcxr._runtime.messages import option
from fastcxr.data.findings import finding_key
from fastcxr.data.frame import Frame
from fastcxr.data.image_sizes import check_same_scale
from fastcxr.detection.inputs.mistakes import check_reading
from fastcxr.detection.inputs.no_finding import is_no_finding
from fastcxr.detection.inputs.prepared_boxes import PreparedBoxes
from fastcxr.detection.inputs.preparing import prepare
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.boxes.joining import BoxCohort
from fastcxr.io.boxes.layouts.box_columns import KNOWN_FINDINGS
from fastcxr.io.boxes.repeats import check_one_model
from fastcxr.io.boxes.spelling import check_class_ids
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.overrides import column_option, rename_option
from fastcxr.io.sheets.two_readings import Reading, undecided

_LEAST_REACH = 0.6  # of the other file's, so that 512 against 1024 is noticed


def check_models(
    cohort: BoxCohort,
    metrics: Mapping[str, Mapping[str, Any]],
    image_size: Any,
    reader: Reader,
    frame: Frame,
    labels_given: bool,
) -> None:
    """`metrics` holds each metric's keywords."""
    truth, models = cohort.truth, [model for model in cohort.models if len(model.boxes)]
    grounding = metrics.get("grounding_iou")
    on_grid = grounding is not None and grounding.get("protocol", "chex") == "chex"
    for model in models:
        if model.boxes.score is None and set(metrics) != {"grounding_iou"}:
            raise InputError(
                f"{model.name} has no scores, so its boxes cannot be ranked. Check that the truth "
                f"comes first, name the column with {column_option('score')}, or measure overlap "
                "with fastcxr localize.",
                kind="no_scores",
            )
        check_one_model(model)
        _check_phrases(truth, model, models[0], reader)
        if model.boxes.query is None:
            _check_labelled(truth, model, labels_given, reader)
            _check_shared_label(truth, model, reader)
        if frame == Frame():  # or else the model's coordinates lie on its input
            _check_frames(truth, model, image_size is not None, on_grid)
        prepared = _prepared(truth, model, image_size, frame)
        check_class_ids(truth, model, prepared)
        check_reading(prepared, labels_given, (truth.name, model.name))
        if frame == Frame():
            _check_scale(truth, model)


def check_classes(truth: BoxFile, model: BoxFile, reader: Reader) -> None:
    """For Python, where the images' sizes and further images may be given later."""
    if model.boxes.query is not None or not len(truth.boxes) or not len(model.boxes):
        return
    _check_shared_label(truth, model, reader)
    comparable = truth.image_size or truth.boxes.normalized == model.boxes.normalized
    is_doubtful = model.may_be_shifted or model.may_be_reordered
    if is_doubtful and truth.boxes.label is not None and comparable:
        known = model.keeping(locate(np.asarray(model.boxes.image), truth.images) >= 0)
        check_class_ids(truth, model, _prepared(truth, known, truth.image_size or None, Frame()))


def _prepared(truth: BoxFile, model: BoxFile, image_size: Any, frame: Frame) -> PreparedBoxes:
    with collected_warnings():  # the scores will give them
        return prepare(
            truth.boxes, model.boxes, truth.images, None, image_size, frame, checked=False
        )


def _check_phrases(truth: BoxFile, model: BoxFile, first: BoxFile, reader: Reader) -> None:
    if model.boxes.query is None:
        if truth.boxes.query is not None:
            text = f"{model.name} has no phrases, so the truth's are unused"
            reader.note(f"{text} ({column_option('query')}).", "columns")
    elif truth.boxes.query is None:
        raise _one_sided("phrases", "query", model, truth)
    if (model.boxes.query is None) != (first.boxes.query is None):
        having, lacking = (first, model) if model.boxes.query is None else (model, first)
        raise _one_sided("phrases", "query", having, lacking)


def _one_sided(what: str, role: str, having: BoxFile, lacking: BoxFile) -> InputError:
    return InputError(
        f"{having.name} has {what}, and {lacking.name} has none. Name its column with "
        f"{column_option(role)}.",
        kind="no_column",
    )


def _check_labelled(truth: BoxFile, model: BoxFile, labels_given: bool, reader: Reader) -> None:
    for having, lacking in ((truth, model), (model, truth)):
        if lacking.boxes.label is None and len(lacking.boxes) and len(having.used_labels) > 1:
            raise _one_sided("several labels", "label", having, lacking)
    if truth.boxes.label is not None or model.boxes.label is not None:
        return
    if not labels_given and (readings := _possible_classes(truth, model)):
        readings.append(Reading("", "all boxes are of one class", option("labels", ["Finding"])))
        problem = f"{truth.name} and {model.name} share a column that may hold classes."
        raise undecided(problem, readings, kind="two_columns")
    text = f"No file has labels, so all boxes are one class ({column_option('label')})."
    reader.note(text, "columns")


def _possible_classes(truth: BoxFile, model: BoxFile) -> list[Reading[str]]:
    """Columns of both files with the same few values, which are no fact about the image."""
    if truth.sheet is None or model.sheet is None:
        return []
    found = []
    for column in truth.sheet.holding(
        Content.CLASSES, Content.LABELS, Content.NUMBERS, besides=truth.role_columns
    ):
        if column not in model.sheet.columns or column in model.role_columns:
            continue
        true, predicted = (_by_image(file, column) for file in (truth, model))
        values = set(true["value"])
        both = true.join(predicted, on="image")
        shared = len(values & set(predicted["value"])) > 1 and 2 * len(values) <= len(true)
        if shared and (both["value"] != both["value_right"]).any():
            found += truth.sheet.readings("label", [column])
    return found


def _by_image(file: BoxFile, column: str) -> pl.DataFrame:
    assert file.sheet is not None and file.row_of_box is not None
    values = file.sheet.text(column).gather(file.row_of_box)
    return pl.DataFrame(
        {"image": np.asarray(file.boxes.image).astype(str), "value": values}
    ).unique()


def _check_shared_label(truth: BoxFile, model: BoxFile, reader: Reader) -> None:
    known = [label for label in truth.labels if not is_no_finding(label)]
    found = [label for label in model.used_labels if not is_no_finding(label)]
    if set(map(finding_key, [*known, *found])) <= KNOWN_FINDINGS:  # which differ indeed
        return
    if known and found and not set(found) & set(known) and not any(map(reader.is_renamed, found)):
        name = found[0]
        readings = [Reading(name, "it is another finding", rename_option(name, name))]
        readings += [
            Reading(true, f"{name!r} is {true!r}", rename_option(name, true)) for true in known
        ]
        problem = f"{model.name} has the labels {listing(found)}, and {truth.name} none of them."
        raise undecided(problem, readings, kind="no_shared_label")


def _check_scale(truth: BoxFile, model: BoxFile) -> None:
    """Few files say what size of image their boxes were drawn on, but the boxes show it."""
    if not model.has_stated_unit:
        flag = f"--box-units {shlex.quote(f'{model.name}=pixels')}"
        if_intended = f"If both are in the same pixels, pass {flag}."
        names = truth.name, model.name
        check_same_scale(truth.boxes, model.boxes, names, _LEAST_REACH, if_intended)


def _check_frames(truth: BoxFile, model: BoxFile, sized: bool, on_grid: bool) -> None:
    fractions = [file.name for file in (truth, model) if file.boxes.normalized]
    if not sized and (len(fractions) == 1 or (on_grid and not fractions)):
        cause = f"Only {fractions[0]} is in fractions of" if fractions else "ChEX's grid covers"
        raise InputError(
            f"{cause} the image, whose size no file gives. Pass {option('image_size')} with H,W "
            "or a table of sizes, or add the columns image_height and image_width.",
            kind="no_image_size",
        )
    if model.boxes.normalized or not truth.image_size or not model.image_size:
        return
    true_sizes = {str(image): size for image, size in truth.image_size.items()}
    for image, size in model.image_size.items():
        if (true := true_sizes.get(str(image), size)) != size:
            raise InputError(
                f"The image {image} is {size[0]:g} x {size[1]:g} in {model.name} and {true[0]:g} x "
                f"{true[1]:g} in {truth.name}. Write the predicted boxes in the truth's pixels, or "
                "as fractions of the image.",
                kind="two_image_sizes",
            )
