"""Boxes in COCO's JSON: annotations, such as MS-CXR's, and results."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from fastcxr.data.boxes import Boxes
from fastcxr.data.patients import as_array
from fastcxr.detection.inputs.other_libraries import CocoContent, read_coco
from fastcxr.io.boxes.box_file import MAX_BOXES, BoxFile, BoxHints, checked_boxes, outline_column
from fastcxr.io.boxes.layouts.box_columns import (
    box_columns,
    class_columns,
    read_coordinates,
    score_column,
)
from fastcxr.io.boxes.layouts.box_rows import TWO_PATIENTS, one_spelling, patients_of_images
from fastcxr.io.formats.limits import check_limit
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.matching.ids import as_text, patients_by_name
from fastcxr.io.reader import Reader
from fastcxr.localization.inputs.rle import is_rle, read_rle

_OWN_FIELDS = {
    *("id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "score"),
    *("file_name", "height", "width", "license", "coco_url", "flickr_url", "date_captured"),
}
_ULTRALYTICS_FIELDS = {"image_id", "file_name", "category_id", "bbox", "score"}


def read_coco_file(source: SourceFile, document: Any, hints: BoxHints, reader: Reader) -> BoxFile:
    name = source.name
    _add_boxes_around_outlines(name, document)
    content = read_coco(name, document)
    coords, columns, names, images, annotations, listed = content
    check_limit(name, len(coords), MAX_BOXES, "boxes")
    format, image, sheet = hints.format or "xywh", columns["image"], None
    roles = {*_OWN_FIELDS, "category_name", "label_text"}
    # Further fields may be rival boxes or scores. Others, such as MS-CXR's split, can select and
    # group as a table's columns do.
    if not all(item.keys() <= _OWN_FIELDS for item in (*annotations.items, *listed.items)):
        sheet = reader.table(source)
        boxed = sheet.take_first(len(coords))
        if len(coords) and len(box_columns(boxed)) > 1:
            coords, format, used = read_coordinates(boxed, hints._replace(fallback="xywh"))
            roles |= used
        class_columns(boxed, roles - {"category_name", "category_id"})  # refuses a rival
        if chosen := boxed.find("label", ()):
            columns["label"] = as_array(one_spelling(boxed, chosen))
        if annotations.any_has("score") and (scores := score_column(boxed, roles, hints.is_truth)):
            columns["score"] = boxed.numbers(scores)
    boxes = checked_boxes(name, coords, format, hints, reader, annotations.place, **columns)
    found = _of_results(boxes, content) if images is None else _of_listed_images(boxes, content)
    outlines = outline_column([item.get("segmentation") for item in annotations.items])
    found = replace(found, label_names=names, outlines=outlines)
    if sheet is None:
        return found
    unmarked = found.images[~as_text(found.images).is_in(as_text(image).implode())]
    image_of_row = np.concatenate([image, unmarked]) if len(image) else unmarked
    if hints.is_truth and (patients := patients_of_images(sheet, "image_id", roles)) is not None:
        found = replace(found, patients=sheet.by_key(image_of_row.tolist(), patients, TWO_PATIENTS))
    rows = np.arange(len(image))
    return replace(
        found, sheet=sheet, image_of_row=image_of_row, row_of_box=rows, role_columns=roles
    )


def _of_results(boxes: Boxes, content: CocoContent) -> BoxFile:
    records, image = content.annotations, content.columns["image"]
    firsts = as_text(image).arg_unique().to_numpy()
    found = BoxFile(records.name, boxes, image[firsts], lambda at: records.place(int(firsts[at])))
    if not records.all_have("file_name"):
        return found
    first_class = 1 if _is_of_ultralytics(boxes, content) else None
    return replace(found, file_names=records.ids("file_name")[firsts], first_class=first_class)


def _of_listed_images(boxes: Boxes, content: CocoContent) -> BoxFile:
    listed, images = content.listed, np.asarray(content.images)
    found = BoxFile(listed.name, boxes, images, listed.place)
    if "1" in content.label_names and "0" not in content.label_names:
        found = replace(found, first_class=1)
    if listed.all_have("height") and listed.all_have("width"):
        sizes = zip(*(listed.numbers(side).tolist() for side in ("height", "width")), strict=True)
        found = replace(found, image_size=dict(zip(images.tolist(), sizes, strict=True)))
    if listed.all_have("file_name"):
        file_names = listed.ids("file_name")
        found = replace(found, file_names=file_names, patients=patients_by_name(images, file_names))
    return found


def _is_of_ultralytics(boxes: Boxes, content: CocoContent) -> bool:
    """Its predictions.json has these fields, names an image after its file, and has no class 0."""
    label, first = boxes.label, content.annotations.items[0]
    if label is None or label.dtype.kind != "i" or label.min() < 1:
        return False
    stem = PurePosixPath(str(first["file_name"])).stem
    is_named = str(first["image_id"]).lstrip("0") == stem.lstrip("0")
    return is_named and first.keys() >= _ULTRALYTICS_FIELDS


def _add_boxes_around_outlines(name: str, document: Any) -> None:
    """For records that have a segmentation and no bbox. What is damaged is refused later."""
    records = document.get("annotations") if isinstance(document, dict) else document
    for number, record in enumerate(records if isinstance(records, list) else (), 1):
        if not isinstance(record, dict) or record.get("bbox") or not record.get("segmentation"):
            continue
        if is_rle(outline := record["segmentation"]):
            runs = read_rle(outline, f"{name}, record {number:,}")[0]
            outline = [runs if len(runs) else [0, 0]]
        with suppress(TypeError, ValueError):
            points = np.concatenate([np.array(part, float).reshape(-1, 2) for part in outline])
            record["bbox"] = [*points.min(axis=0), *np.ptp(points, axis=0)]
