"""Boxes in COCO's JSON: annotations, such as MS-CXR's, and results."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastcxr.detection.coco_records import read_coco
from fastcxr.io.boxes.base import MAX_BOXES, BoxFile, BoxHints, checked_boxes, outline_column
from fastcxr.io.boxes.table import TWO_PATIENTS
from fastcxr.io.formats.limits import check_limit
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.matching.ids import as_text, find_patients, patients_by_name
from fastcxr.io.reader import Reader

_OWN_FIELDS = {
    *("id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "score"),
    *("file_name", "height", "width", "license", "coco_url", "flickr_url", "date_captured"),
}


def read_coco_file(source: SourceFile, document: Any, hints: BoxHints, reader: Reader) -> BoxFile:
    name = source.name
    coords, columns, names, images, annotations, listed = read_coco(name, document)
    check_limit(name, len(coords), MAX_BOXES, "boxes")
    format, image = hints.format or "xywh", columns["image"]
    boxes = checked_boxes(name, coords, format, hints, reader, annotations.place, **columns)
    outlines = outline_column([item.get("segmentation") for item in annotations.items])
    if images is None:
        firsts = as_text(image).arg_unique().to_numpy()
        found = BoxFile(name, boxes, image[firsts], lambda at: annotations.place(int(firsts[at])))
        if annotations.all_have("file_name"):  # Ultralytics
            found = replace(found, file_names=annotations.ids("file_name")[firsts])
        return replace(found, label_names=names, outlines=outlines)
    found = BoxFile(name, boxes, images, listed.place, label_names=names, outlines=outlines)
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
    if (patients := find_patients(sheet, None)) is not None:
        found = replace(found, patients=sheet.by_key(image_of_row.tolist(), patients, TWO_PATIENTS))
    return replace(found, sheet=sheet, image_of_row=image_of_row, row_of_box=np.arange(len(image)))
