"""Tables of boxes: a box in each row, or Kaggle's string of boxes for each image."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import listing, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data.findings import name_key
from fastcxr.data.image_sizes import is_whole
from fastcxr.data.patients import as_array
from fastcxr.io.boxes.box_file import BoxFile, BoxHints, checked_boxes, means_no_finding
from fastcxr.io.boxes.layouts import prediction_strings
from fastcxr.io.boxes.layouts.box_columns import (
    LABELS,
    SCORES,
    class_columns,
    read_coordinates,
    score_column,
)
from fastcxr.io.matching.finding_names import usual_spellings
from fastcxr.io.matching.patients import find_patients
from fastcxr.io.sheets.id_columns import PATIENT_COLUMNS, PHRASE_COLUMNS
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet

_RADIOLOGISTS = ("rad id", "radiologist", "reader", "reader id", "annotator")
_STRINGS = ("prediction string", "prediction strings")

# Labels that may stand on a row without a box. 14 is VinBigData's "No finding".
_NORMAL = {"normal", "negative", "background", "healthy", "14"}

_NIH = re.compile(r"\d{8}_\d{3}(\.png)?")

TWO_PATIENTS = "{key} has the patient {value} here and {first} above"
TWO_SIZES = "this image has another size above, {first}"
HEADER_NAMES = (*LABELS, *_STRINGS, *SCORES, "x min", "x1", "x", "cx", "bbox")


def read_box_table(sheet: InputSheet, hints: BoxHints) -> BoxFile:
    id_column = sheet.require_id()
    ids = sheet.ids(id_column)
    image, firsts = as_array(ids), ids.arg_unique().to_numpy()
    strings = sheet.find("prediction_string", _STRINGS)
    if strings:
        found = _from_strings(sheet, strings, id_column, image, hints)
    else:
        found = _from_rows(sheet, image, hints)
    sizes = _image_sizes(sheet, image)
    has_patients = hints.is_truth and len(sheet) and not strings
    patients = None
    if has_patients:
        patients = patients_of_images(sheet, id_column, found["role_columns"])
    return BoxFile(
        name=sheet.name,
        images=image[firsts],
        place=partial(_place, sheet, firsts, id_column),
        patients=None if patients is None else sheet.by_key(image.tolist(), patients, TWO_PATIENTS),
        image_size=sizes,
        sheet=sheet,
        image_of_row=image,
        is_submission=bool(strings),
        **found,
    )


def patients_of_images(
    sheet: InputSheet, id_column: str | None, besides: Collection[str | None] = ()
) -> pl.Series | None:
    """Each row's patient. RSNA's patientId names one image, of which a patient may have many."""
    unneeded = set(besides) - {id_column, sheet.find("patient", ())}
    frame = sheet.frame.drop(column for column in sheet.columns if column in unneeded)
    if id_column and not sheet.find("patient", ()) and sheet.named(PATIENT_COLUMNS) == id_column:
        frame, id_column = frame.rename({id_column: "the image"}), "the image"
    return find_patients(replace(sheet, frame=frame), id_column)


def _place(sheet: InputSheet, rows: Ints, column: str | None, position: int) -> str:
    return sheet.place(int(rows[position]), column)


def _image_sizes(sheet: InputSheet, image: Array) -> dict[Any, tuple[float, float]] | None:
    height = sheet.find("image_height", ("image height", "img height", "img h"))
    width = sheet.find("image_width", ("image width", "img width", "img w"))
    if (
        not height
        and sheet.named(["image index"])
        and sheet.named(["bbox x"])
        and all(map(_NIH.fullmatch, map(str, image)))
    ):
        sheet.note(
            f"NIH's boxes are for images of 1024 x 1024 ({option('image_size')}).", "image_size"
        )
        return dict.fromkeys(image.tolist(), (1024.0, 1024.0))
    if not (height and width):
        return None
    sides = np.column_stack([sheet.numbers(column, blanks=True) for column in (height, width)])
    known = np.flatnonzero((sides > 0).all(axis=1))
    if not (whole := is_whole(sides[known])).all():
        problem = (
            f"a side is not a whole number of pixels. Correct it, or check {option('decimal')}."
        )
        raise sheet.error(int(known[np.argmin(whole)]), None, problem)
    sizes = map(tuple, sides[known].tolist())
    return sheet.take(known).by_key(image[known].tolist(), sizes, TWO_SIZES)


def _from_strings(
    sheet: InputSheet, column: str, id_column: str, image: Array, hints: BoxHints
) -> dict[str, Any]:
    if not (first := pl.Series(image).is_first_distinct()).all():
        row = int(first.arg_min() or 0)
        raise sheet.error(row, id_column, f"{image[row]} has a row above too. Keep one of them.")
    forms = prediction_strings.RSNA, prediction_strings.VINBIGDATA
    by_format = dict(zip(("xywh", "xyxy"), forms, strict=True))
    by_header = dict(zip(("patientid", "imageid"), forms, strict=True))
    hint = by_format.get(hints.format or hints.fallback or "") or by_header.get(name_key(id_column))
    in_cell = partial(sheet.place, column=column)
    parsed = prediction_strings.parse(sheet.name, sheet.text(column), in_cell, hint)
    format = hints.format or parsed.form.format
    if len(parsed.row) and hints.format is None:
        sheet.note(f"read each box as '{parsed.form.fields}'.", "columns")
    boxes = checked_boxes(
        sheet.name,
        parsed.coords,
        format,
        hints,
        sheet.reader,
        partial(_place, sheet, parsed.row, column),
        image=image[parsed.row],
        score=parsed.score,
        label=None if parsed.label is None else as_array(parsed.label),
    )
    return {"boxes": boxes, "row_of_box": parsed.row, "role_columns": {column, id_column}}


def _from_rows(sheet: InputSheet, image: Array, hints: BoxHints) -> dict[str, Any]:
    coords, format, used = read_coordinates(sheet, hints)
    used.add(sheet.require_id())
    phrases, people = sheet.find("query", PHRASE_COLUMNS), sheet.find("radiologist", _RADIOLOGISTS)
    name_column, id_column = class_columns(sheet, {*used, *filter(None, [phrases])})
    labels_in = name_column or id_column
    scores = score_column(sheet, {*used, name_column, id_column, phrases}, hints.is_truth)
    score = sheet.numbers(scores, blanks=True) if scores else None
    has_box = _rows_with_boxes(sheet, coords, labels_in, score) & ~_negated(sheet)
    if hints.is_truth and format == "xyxy":
        has_box &= ~_inverted(sheet, coords)
    # A scored "No finding" needs no coordinates of its own.
    unit = [0.5, 0.5, 1, 1] if format == "cxcywh" else [0, 0, 1, 1]
    coords[has_box & np.isnan(coords[:, 0])] = unit
    rows = np.flatnonzero(has_box)
    if (bare := len(sheet) - len(rows)) > 0:
        sheet.note(
            f"{bare:,} of the {len(sheet):,} rows name an image without giving it a box.", "no_box"
        )
    boxed = sheet.take(rows)

    def ids(column: str | None) -> Array | None:
        return as_array(boxed.ids(column)) if column else None

    def numbers(column: str | None) -> Floats | None:
        return boxed.numbers(column, words=True) if column else None

    crowd = sheet.find("crowd", ("iscrowd", "crowd", "difficult"))
    boxes = checked_boxes(
        sheet.name,
        np.ascontiguousarray(coords).take(rows, axis=0),
        format,
        hints,
        sheet.reader,
        partial(_place, sheet, rows, None),
        image=image if len(rows) == len(image) else image[rows],
        label=as_array(one_spelling(boxed, labels_in)) if labels_in else None,
        query=ids(phrases),
        score=numbers(scores),
        crowd=numbers(crowd),
        radiologist=ids(people) if hints.is_truth else None,
    )
    names = (
        _label_names(sheet, id_column, str(name_column))
        if id_column and name_column not in (None, id_column)
        else {}
    )
    roles = {*used, name_column, id_column, scores, phrases}
    return {"boxes": boxes, "label_names": names, "row_of_box": rows, "role_columns": roles}


def one_spelling(sheet: InputSheet, column: str) -> pl.Series:
    """Labels that differ only in case, a full stop or Unicode form take the commonest spelling."""
    labels = sheet.ids(column)
    meant = usual_spellings(Counter(dict(labels.rename("text").value_counts().rows())))
    if changed := {old: name for old, name in meant.items() if old != name}:
        sheet.note(
            f"read {listing(f'{old!r} as {name!r}' for old, name in changed.items())}.",
            "matched_findings",
        )
    return labels.replace(changed) if changed else labels


def _label_names(sheet: InputSheet, id_column: str, name_column: str) -> dict[str, str]:
    """The name of each class id that has just one."""
    named = sheet.take(sheet.text(name_column).is_not_null().to_numpy())
    pairs = pl.DataFrame({"id": named.text(id_column), "name": one_spelling(named, name_column)})
    pairs = pairs.with_columns(pl.col("id").str.strip_suffix(".0")).drop_nulls().unique()
    return dict(pairs.filter(pl.col("id").is_unique()).sort("id").iter_rows())


def _negated(sheet: InputSheet) -> Bools:
    """Chest ImaGenome also gives the region of a finding that the report rules out."""
    column = sheet.named(["coord original"]) and sheet.named(["context", "relation"])
    if not column:
        return np.zeros(len(sheet), bool)
    negated: Bools = sheet.numbers(column, words=True) == 0
    if negated.any():
        sheet.note(
            f"{negated.sum():,} rows say in {column!r} that their finding is absent.", "no_box"
        )
    return negated


def _inverted(sheet: InputSheet, coords: Floats) -> Bools:
    """A stray inverted region in Chest ImaGenome's truth. Any more, or elsewhere, is an error."""
    inverted: Bools = (coords[:, 2] < coords[:, 0]) | (coords[:, 3] < coords[:, 1])
    is_imagenome = sheet.named(["bbox name", "coord original"])
    if not is_imagenome or not 0 < 100 * inverted.sum() <= len(sheet):
        return np.zeros(len(sheet), bool)
    text = (
        f"{sheet.place(int(np.argmax(inverted)))}: the box has a negative width or height. "
        f"Such boxes are left out: {inverted.sum():,} of {len(sheet):,}."
    )
    warn(Message(text, "bad_box"))
    return inverted


def _rows_with_boxes(
    sheet: InputSheet, coords: Floats, labels_in: str | None, score: Floats | None
) -> Bools:
    """Blank coordinates are fine on a row that says that its image is normal."""
    blank = np.isnan(coords).all(axis=1)
    scored = np.zeros(len(sheet), bool) if score is None else ~np.isnan(score)
    no_finding, may_be_blank = np.zeros(len(sheet), bool), ~scored
    if labels_in:
        labels = sheet.text(labels_in).str.strip_suffix(".0")
        no_finding = means_no_finding(labels)
    if labels_in and blank.any():
        no_finding = no_finding | (blank & labels.eq_missing("14").to_numpy())
        normal = labels.str.to_lowercase().is_in(_NORMAL).fill_null(True).to_numpy()
        may_be_blank = no_finding | (normal & ~scored)
    negative = np.zeros(len(sheet), bool)
    if (target := sheet.named(["target"])) and target != labels_in and score is None:  # RSNA
        negative = sheet.numbers(target, blanks=True, words=True) == 0
        if (drawn := negative & ~blank & (coords[:, 2:] != 0).any(axis=1)).any():
            problem = "it is 0, but the row has a box. If it is a class, pass"
            problem += f" {column_option('label', target)}."
            raise sheet.error(int(np.argmax(drawn)), target, problem, "target_is_class")
        may_be_blank = negative | no_finding
    if (bad := np.isnan(coords).any(axis=1) & ~(blank & may_be_blank)).any():
        problem = (
            "a coordinate is blank or NaN. Fill it in; for an image with no box, leave all four "
            "blank and write 'No finding' or no label."
        )
        raise sheet.error(int(np.argmax(bad)), None, problem)
    has_box: Bools = np.where(no_finding, scored, ~blank & ~negative)
    return has_box
