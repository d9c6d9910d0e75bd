"""Boxes in COCO's JSON: annotations, such as MS-CXR's, and results."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from fastcxr.detection.coco_records import read_coco
from fastcxr.io.boxes.base import MAX_BOXES, BoxFile, BoxHints, checked_boxes, outline_column
from fastcxr.io.boxes.table import TWO_PATIENTS, patients_of_images
from fastcxr.io.formats.limits import check_limit
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.matching.ids import as_text, patients_by_name
from fastcxr.io.reader import Reader
from fastcxr.localization.rle import is_rle, read_rle

_OWN_FIELDS = {
    *("id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "score"),
    *("file_name", "height", "width", "license", "coco_url", "flickr_url", "date_captured"),
}
_ULTRALYTICS_FIELDS = ["image_id", "file_name", "category_id", "bbox", "score"]


def read_coco_file(source: SourceFile, document: Any, hints: BoxHints, reader: Reader) -> BoxFile:
    name = source.name
    _add_boxes_around_outlines(name, document)
    coords, columns, names, images, annotations, listed = read_coco(name, document)
    check_limit(name, len(coords), MAX_BOXES, "boxes")
    format, image = hints.format or "xywh", columns["image"]
    boxes = checked_boxes(name, coords, format, hints, reader, annotations.place, **columns)
    outlines = outline_column([item.get("segmentation") for item in annotations.items])
    if images is None:
        firsts = as_text(image).arg_unique().to_numpy()
        found = BoxFile(name, boxes, image[firsts], lambda at: annotations.place(int(firsts[at])))
        if annotations.all_have("file_name"):
            found = replace(found, file_names=annotations.ids("file_name")[firsts])
            found = replace(found, first_class=1 if _is_of_ultralytics(found, document) else None)
        return replace(found, label_names=names, outlines=outlines)
    found = BoxFile(name, boxes, images, listed.place, label_names=names, outlines=outlines)
    if "1" in names and "0" not in names:
        found = replace(found, first_class=1)
    if listed.all_have("height") and listed.all_have("width"):
        sizes = zip(*(listed.numbers(side).tolist() for side in ("height", "width")), strict=True)
        found = replace(found, image_size=dict(zip(images.tolist(), sizes, strict=True)))
    if listed.all_have("file_name"):
        file_names = listed.ids("file_name")
        found = replace(found, file_names=file_names, patients=patients_by_name(images, file_names))
    items = (*annotations.items, *listed.items)
    if not hints.is_truth or all(item.keys() <= _OWN_FIELDS for item in items):
        return found
    # Further fields, such as MS-CXR's split, can select and group as a table's columns do.
    sheet, unmarked = reader.table(source), images[~as_text(images).is_in(as_text(image).implode())]
    image_of_row = np.concatenate([image, unmarked]) if len(image) else unmarked
    roles = {*_OWN_FIELDS, "category_name", "label_text"}
    if (patients := patients_of_images(sheet, "image_id", roles)) is not None:
        found = replace(found, patients=sheet.by_key(image_of_row.tolist(), patients, TWO_PATIENTS))
    return replace(
        found,
        sheet=sheet,
        image_of_row=image_of_row,
        row_of_box=np.arange(len(image)),
        role_columns=roles,
    )


def _is_of_ultralytics(found: BoxFile, records: Any) -> bool:
    """Its predictions.json has these fields, names an image after its file, and has no class 0."""
    label = found.boxes.label
    if not isinstance(records, list) or label is None or label.dtype.kind != "i" or label.min() < 1:
        return False
    first = records[0]
    stem = PurePosixPath(str(first["file_name"])).stem
    is_named = str(first["image_id"]).lstrip("0") == stem.lstrip("0")
    return is_named and first.keys() >= set(_ULTRALYTICS_FIELDS)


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
