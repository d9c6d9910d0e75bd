"""Reading boxes from any of the files that hold them."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_integer
from fastcxr._runtime.ids import locate
from fastcxr._runtime.messages import option
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Bools, Floats
from fastcxr.data.boxes import FORMATS, BoxFormat
from fastcxr.data.docstrings import with_parameters
from fastcxr.detection.inputs.other_libraries import is_coco
from fastcxr.io.boxes.box_file import BoxFile, BoxHints
from fastcxr.io.boxes.checks import check_classes
from fastcxr.io.boxes.joining import (
    BoxCohort,
    check_coverage,
    is_first_stage_of_rsna,
    join_boxes,
    merged,
    narrowed,
    with_boxes_on,
    with_cohort_of_file,
)
from fastcxr.io.boxes.layouts.box_rows import HEADER_NAMES, read_box_table
from fastcxr.io.boxes.layouts.coco import read_coco_file
from fastcxr.io.boxes.layouts.folders import (
    box_files_in,
    with_background_images,
    with_names_of_classes,
)
from fastcxr.io.boxes.layouts.image_rows import read_per_image
from fastcxr.io.boxes.layouts.text_lines import read_lines
from fastcxr.io.boxes.layouts.xml_files import holds_xml, read_xml
from fastcxr.io.boxes.repeats import check_one_model
from fastcxr.io.boxes.spelling import counted_as, renamed, shifted_by, spelled_as, with_class_names
from fastcxr.io.formats.frames import NamedFrame, is_frame
from fastcxr.io.formats.sources import PathLike, SourceFile, plain_name
from fastcxr.io.formats.tables import holds_json
from fastcxr.io.matching.conditions import Where
from fastcxr.io.matching.join import SELECTION_PARAMETERS, Paths
from fastcxr.io.reader import Reader, TableSource, reader_with, side_tables, with_role


@with_parameters(SELECTION_PARAMETERS)
def read_boxes(
    path: TableSource,
    *,
    format: BoxFormat | None = None,
    normalized: bool | None = None,
    class_offset: int | None = None,
    class_names: PathLike | None = None,
    files: str | None = None,
    images: TableSource | None = None,
    subset: TableSource | None = None,
    metadata: Paths = (),
    where: Where = None,
    merge: Literal["mean", "enclosing", "none"] | None = None,
    missing_predictions: Literal["empty"] | None = None,
    truth: BoxFile | None = None,
    columns: Mapping[str, Any] | None = None,
    reader: Reader | None = None,
) -> BoxFile:
    """Read true or predicted boxes.

    Parameters
    ----------
    path : path or data frame
        COCO's JSON, CVAT's XML, a table of boxes, a Kaggle submission, or a folder with a file
        for each image, as YOLO and Pascal VOC have.
    format : "xyxy", "xywh" or "cxcywh", optional
        Needed where the file does not show it, and otherwise overrides the file.
    normalized : bool, optional
        Whether coordinates are fractions of the image. By default, if most boxes stay under 1.5.
    class_offset : int, optional
        Added to the class ids, as -1 where a model counts from 1 and the truth from 0.
    class_names : path, optional
        For a folder: the file that names its class ids.
    files : str, optional
        For a folder that holds several sets of boxes: a pattern, such as ``val/*.txt``.
    images : path or data frame, optional
        For a truth: more images, which have no true box.
    subset : path or data frame, optional
        For a truth: the images to keep.
    metadata : path, data frame or a list of them, optional
        For a truth: tables of the images' patients and attributes.
    where : mapping from column to values or conditions, optional
        The rows of a table to keep.
    merge : {"mean", "enclosing", "none"}, optional
        For a truth in which several radiologists drew one finding: make one box of theirs, as
        `merge_boxes` does, or keep them all. No detection metric takes such a truth unasked.
    missing_predictions : "empty", optional
        For predictions: the model found nothing on the images that its file does not name.
    truth : BoxFile, optional
        For predictions: spell their image ids, labels and phrases as this file does, and leave
        out the images that its `subset` or `where` left out.

    Returns
    -------
    BoxFile
        The boxes, every image that the file names, and the patients and sizes that it gives.
        Scores against it resample those patients, and know its columns by name in `Score.by`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "truth.csv")
    >>> _ = path.write_text("id,label,x,y,w,h\\na,Mass,10,20,30,40\\nb,No finding,,,,\\n")
    >>> truth = read_boxes(path)
    >>> truth.boxes.xyxy.tolist(), truth.images.tolist()
    ([[10.0, 20.0, 40.0, 60.0]], ['a', 'b'])
    """
    check_choice("format", format, (*FORMATS, None))
    check_choice("merge", merge, ("mean", "enclosing", "none", None))
    check_choice("missing_predictions", missing_predictions, ("empty", None))
    is_selected = bool(side_tables(metadata)) or images is not None or subset is not None
    if truth is not None and (is_selected or merge):
        problem = "images=, subset=, metadata= and merge= are for the truth."
        raise InputError(f"{problem} Pass them where you read that.", kind="option")
    reader = reader_with(reader, columns)
    hints = BoxHints(format, None, normalized, truth is None, class_offset, files, class_names)
    found = read_box_file(path, hints, reader)
    if missing_predictions:
        found = replace(found, lists_every_image=False)
    if truth is not None:
        found = narrowed(found, where, required=True)
        found = spelled_as(truth.before_selection or truth, found, reader)
        found = _without_unselected(found, truth, reader)
        _check_predictions(truth, found, bool(missing_predictions), reader)
    else:
        found = counted_as(None, found, reader)
        if is_selected or where:
            found = _selected(
                join_boxes(
                    found, [], reader, images=images, subset=subset, metadata=metadata, where=where
                )
            )
        else:
            found = with_cohort_of_file(renamed(found, found.labels, reader), reader)
        if found.boxes.score is not None and merge is None:
            check_one_model(found)
        else:
            found = merged(found, merge and ({} if merge == "none" else {"method": merge}), reader)
    reader.check_columns(columns or ())
    return found


def _check_predictions(
    truth: BoxFile, found: BoxFile, may_omit_images: bool, reader: Reader
) -> None:
    # Boxes without scores are for localization, which has its own rule.
    is_settled = may_omit_images or is_first_stage_of_rsna(truth, found)
    if found.boxes.score is not None and not is_settled:
        check_coverage(truth, found, np.ones(len(truth.images), bool))
    check_one_model(found)
    check_classes(truth, found, reader)


def _without_unselected(found: BoxFile, truth: BoxFile, reader: Reader) -> BoxFile:
    """A model is not scored on the images that `subset` or `where` took from the truth."""
    if truth.before_selection is None:
        return found
    is_known = locate(found.images, truth.before_selection.images) >= 0
    kept = found.images[~is_known | (locate(found.images, truth.images) >= 0)]
    return with_boxes_on(found, kept, reader).on_images(kept)


def _selected(joined: BoxCohort) -> BoxFile:
    """The truth on the images that were selected, with the patients that any table gave."""
    truth = joined.truth.on_images(joined.images)
    if len(joined.images) < len(joined.truth.images):
        truth = replace(truth, before_selection=joined.truth)
    if joined.cohort.patients is None:
        return truth
    patients = zip(joined.images.tolist(), joined.cohort.patients.astype(str).tolist(), strict=True)
    return replace(truth, patients=dict(patients))


def read_box_file(path: TableSource, hints: BoxHints, reader: Reader) -> BoxFile:
    path = with_role(path, "truth" if hints.is_truth else "predictions")
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else path.name
    if is_folder := not is_frame(path) and os.path.isdir(name):
        found = _read_folder(name, hints, reader)
    elif hints.files or hints.class_names:
        unused = option("files", flag="--box-files") if hints.files else option("class_names")
        problem = f"{unused} is for a folder, and {name} is none. Leave it out for this file."
        raise InputError(problem, kind="unused_override")
    elif isinstance(path, NamedFrame):
        found = _read_table(path, hints, reader)
    else:
        found = _read_file(reader.source(path), hints, reader)
    found = _without_placeholders(found, hints, reader)
    label, image = found.boxes.label, np.asarray(found.boxes.image)
    has_bare_image = 0 < len(factorize(image)[0]) < len(found.images)
    found = replace(found, lists_every_image=found.is_submission or has_bare_image)
    found = replace(found, has_stated_unit=hints.normalized is not None)
    numbered = label is not None and label.dtype.kind == "i"
    borrows_names = numbered and not found.label_names
    found = replace(found, may_be_reordered=borrows_names and hints.class_offset != 0)
    if hints.class_offset is None or not len(found.boxes):
        found = replace(found, may_be_shifted=numbered)
    elif not numbered:
        problem = f"{found.name} has no class ids for {option('class_offset')} to shift."
        raise InputError(f"{problem} Leave it out for this file.", kind="unused_override")
    else:
        found = shifted_by(found, check_integer("class_offset", hints.class_offset, -1000, 1000))
    is_yolo = is_folder and numbered and found.label_names and found.sheet is None
    return with_class_names(found) if is_yolo else found


def _read_folder(path: PathLike, hints: BoxHints, reader: Reader) -> BoxFile:
    name, held = os.fspath(path), box_files_in(path, hints.files, reader)
    if held.layout == "whole":
        [file] = held.files.values()
        return _read_file(file._replace(name=name), hints, reader)
    if held.layout == "voc":
        return read_xml(name, held.by_image, hints, reader)
    if held.layout == "lists":
        documents = {image: reader.json(file) for image, file in held.by_image.items()}
        return _read_file(SourceFile(name, ".json", json.dumps(documents).encode()), hints, reader)
    found = read_lines(name, held.by_image, hints, reader)
    if found.first_class == 0 and found.boxes.score is None and hints.is_truth:
        found = with_background_images(found, held, reader)
    if not all(map(str.isdecimal, found.used_labels)):
        return found
    return with_names_of_classes(found, held, hints, reader)


def _read_file(source: SourceFile, hints: BoxHints, reader: Reader) -> BoxFile:
    if holds_xml(source):
        return read_xml(source.name, {plain_name(source.name).stem: source}, hints, reader)
    document = reader.json(source) if holds_json(source) else None
    if isinstance(document, dict) and "category_id" in document:  # JSON Lines of one result
        document = [document]
    is_table = isinstance(document, list) and is_coco(document) and "category_id" not in document[0]
    if document == [] or (is_coco(document) and not is_table):
        return read_coco_file(source, document, hints, reader)
    return _read_table(source, hints, reader)


def _read_table(source: TableSource, hints: BoxHints, reader: Reader) -> BoxFile:
    sheet = reader.table(source, expect=HEADER_NAMES, allow_empty=True)
    return read_per_image(sheet, hints) or read_box_table(sheet, hints)


def _without_placeholders(found: BoxFile, hints: BoxHints, reader: Reader) -> BoxFile:
    """NODE21 and others give a normal image the box 0, 0, 0, 0, which no model can find."""
    coords, score = np.asfortranarray(found.boxes.coords), found.boxes.score  # quick along rows
    empty = (coords == 0).all(axis=1) | (coords == -1).all(axis=1)
    if score is not None:
        empty &= score == 0
    elif hints.is_truth and (points := _are_points(found.boxes.xyxy) & ~empty).any():
        image = np.asarray(found.boxes.image)[np.argmax(points)]
        raise InputError(
            f"{found.name}: {points.sum():,} true boxes have no size, the first on the image "
            f"{image}, so nothing could overlap them. Give each its size, or write 0 four times "
            "for an image with no box.",
            kind="bad_box",
        )
    if not empty.any():
        return found
    text = f"{found.name}: {np.count_nonzero(empty):,} boxes of only zeros stand for no box."
    reader.note(text, "no_box")
    return found.keeping(~empty)


def _are_points(corners: Floats) -> Bools:
    points: Bools = (corners[:, 0] == corners[:, 2]) & (corners[:, 1] == corners[:, 3])
    return points
