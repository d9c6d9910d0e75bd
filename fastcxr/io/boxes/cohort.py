"""True and predicted boxes from files, over the images that are to be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.ids import locate
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, Bools
from fastcxr.detection import merge_boxes
from fastcxr.detection.no_finding import NO_FINDING, is_no_finding
from fastcxr.io.boxes.base import BoxFile
from fastcxr.io.boxes.matching import find_images, renamed, spelled_as
from fastcxr.io.boxes.table import patients_of_images
from fastcxr.io.formats.sheet import InputSheet
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.labels.names import LabelNames, given_labels
from fastcxr.io.matching.attributes import RowAttributes, SideTable, has_value
from fastcxr.io.matching.findings import check_synonyms, match_findings
from fastcxr.io.matching.ids import as_array, as_text, patients_in_ids
from fastcxr.io.matching.joining import KeyedRows, Link
from fastcxr.io.matching.selection import COMMON_IDS, Join
from fastcxr.io.reader import Reader

_IF_UNLISTED = option("missing_predictions")
_FOUND_NOTHING = option("missing_predictions", "empty")


@dataclass(frozen=True, eq=False)
class BoxCohort:
    """Every file's boxes lie on `images`, which `patients` and the subgroups line up with."""

    truth: BoxFile
    models: Sequence[BoxFile]
    images: Array
    patients: Array | None
    attributes: RowAttributes

    def subgroups(self, column: str, cuts: Sequence[float] = ()) -> Array:
        return self.attributes.subgroups(column, cuts)

    def labels(self, *, declared: bool = True) -> list[str]:
        """The labels of any box, and with `declared` those that the truth only lists."""
        true = self.truth.labels if declared else self.truth.used_labels
        found = {*true, *(label for model in self.models for label in model.used_labels)}
        return sorted(found, key=lambda name: name.zfill(20) if name.isdecimal() else name)

    def wanted_labels(self, given: LabelNames, reader: Reader) -> list[str] | None:
        """The files' own names for the labels that the user asked for."""
        names, known = given_labels(given, reader), self.labels()
        known += [] if any(map(is_no_finding, known)) else [NO_FINDING]
        found = match_findings(names, known, reader, option("labels"), final=True)
        return list(dict.fromkeys(found.get(name, name) for name in names)) or None

    def merged(self, merging: Mapping[str, Any] | None, reader: Reader) -> "BoxCohort":
        """`merging` holds the keywords of `merge_boxes`: none to decline, and None if not said."""
        truth, boxes = self.truth, self.truth.boxes
        if all(model.boxes.query is None and len(model.boxes) for model in self.models):
            boxes = truth.with_columns(query=None).boxes
        if merging:
            one = merge_boxes(boxes, radiologist=truth.radiologist, **merging)
            reader.note(f"{truth.name}: merged {len(boxes):,} boxes into {len(one):,}.", "merged")
            return replace(self, truth=replace(truth, boxes=one, outlines=None, row_of_box=None))
        if merging is None:
            threshold = 1 - 1e-9 if truth.radiologist is None else 0.4
            distinct = merge_boxes(boxes, iou_threshold=threshold, radiologist=truth.radiologist)
            if repeats := len(boxes) - len(distinct):
                text = (
                    f"{repeats:,} of the {len(boxes):,} boxes in {truth.name} repeat a finding "
                    "that another box marks, and a model must find each of them. Pass "
                    f"{option('merge', 'mean')} to make one truth, or {option('merge', 'none')} "
                    "to keep them."
                )
                warn(Message(text, "repeated_boxes"))
        return self


@dataclass(frozen=True, eq=False)
class _TrueImages(KeyedRows):
    """The truth's images, which other tables may name by id or by file name."""

    file: BoxFile

    def link(self, sheet: InputSheet, bridges: Sequence[InputSheet] = ()) -> Link:
        return Link(find_images(_ids_of(sheet), None, sheet.name, self.file, sheet.reader))


def join_boxes(
    truth: BoxFile,
    models: Sequence[BoxFile],
    reader: Reader,
    *,
    images: PathLike | None = None,
    subset: PathLike | None = None,
    metadata: Sequence[PathLike] = (),
    where: Mapping[str, Sequence[str]] | None = None,
    missing_predictions: str | None = None,
) -> BoxCohort:
    """`images` adds images without a true box; `subset` and `where` then choose among them all."""
    truth = renamed(truth, [label for model in models for label in model.labels], reader)
    if not models:
        check_synonyms(truth.name, truth.used_labels, truth.used_labels, (), reader)
    more = None if images is None else reader.id_list(images)
    truth = truth if more is None else _with_images(truth, more, reader)
    if not len(truth.images):
        problem = f"{truth.name} names no image. Check that the truth comes first."
        raise InputError(problem, kind="empty_file")
    frame, lines = as_text(truth.images).to_frame("image"), np.arange(len(truth.images)) + 1
    keyed = _TrueImages(InputSheet(truth.name, frame, lines, "image", (), reader), "image", truth)
    sides = [] if more is None else [SideTable(more, keyed)]
    if truth.sheet is not None and truth.image_of_row is not None:
        sides.insert(0, SideTable(truth.sheet, keyed, (), locate(truth.image_of_row, truth.images)))
    advice = f"To score them as images without a box, pass the file with {option('images')} too."
    join = Join(keyed, reader, subset, metadata, where, sides=sides, unlisted=advice)
    for name, values in (where or {}).items():
        if truth.sheet is not None and (column := truth.sheet.named([name])):
            truth = truth.keeping(has_value(truth.sheet, column, values)[truth.row_of_box])
    selected = join.selected
    models = [spelled_as(truth, model, reader) for model in models]
    for model in models:
        _check_known(model, truth, lenient=subset is not None or reader.common_ids)
    selected &= _covered(truth, models, selected, missing_predictions, reader)
    rows = np.flatnonzero(selected)
    if not len(rows):
        problem = f"No selected image has a row among the predictions. Check {_IF_UNLISTED}."
        raise InputError(problem, kind="nothing_predicted")
    kept = truth.images[rows]
    truth, *models = (_on_images(file, kept, reader) for file in (truth, *models))
    patients = _patients(truth, join.sides, rows)
    return BoxCohort(truth, models, kept, patients, RowAttributes(join.sides, rows))


def _ids_of(sheet: InputSheet) -> Array:
    return as_array(sheet.ids(sheet.require_id()))


def _with_images(truth: BoxFile, sheet: InputSheet, reader: Reader) -> BoxFile:
    ids = _ids_of(sheet)
    new = as_text(ids[find_images(ids, None, sheet.name, truth, reader) < 0])
    new = new.unique(maintain_order=True)
    reader.note(f"{sheet.name}: added {len(new):,} images that have no true box.", "added_images")

    def extended(known: Array) -> Array:
        return as_array(pl.concat([as_text(known), new]))

    names = None if truth.file_names is None else extended(truth.file_names)
    return replace(truth, images=extended(truth.images), file_names=names)


def _check_known(model: BoxFile, truth: BoxFile, lenient: bool) -> None:
    unknown = np.flatnonzero(locate(model.images, truth.images) < 0)
    if len(unknown) and (not lenient or len(unknown) == len(model.images)):
        raise InputError(
            f"{model.place(int(unknown[0]))}: the image {model.images[unknown[0]]} is not in "
            f"{truth.name} ({len(unknown):,} of {len(model.images):,} images are not), whose ids "
            f"look like {truth.images[0]}. List images that have no true box with "
            f"{option('images')}, or leave out those that the truth lacks with {COMMON_IDS}.",
            kind="no_truth",
        )


def _covered(
    truth: BoxFile, models: Sequence[BoxFile], selected: Bools, rule: str | None, reader: Reader
) -> Bools:
    """The images to keep. Only a submission tells an image it never saw from one with no box."""
    named = [locate(truth.images, np.unique(model.images)) >= 0 for model in models]
    by_any = np.logical_or.reduce(named)
    drop = rule == "drop" or (rule is None and all(model.is_submission for model in models))
    if drop and reader.common_ids:
        by_any = np.logical_and.reduce(named)
    for model, own in zip(models, named, strict=True):
        needed = selected & by_any if drop else selected
        if not (absent := needed & ~own).any():
            continue
        fact = f"{model.name} has no row for {absent.sum():,} of the {needed.sum():,} images"
        if rule is None and model.is_submission:
            raise InputError(
                f"{fact}, such as {listing(truth.images[absent][:2])}. If it found nothing there, "
                f"pass {_FOUND_NOTHING}; otherwise leave them out with {COMMON_IDS}.",
                kind="no_prediction",
            )
        note = Message(f"{fact}; they count as having no detection ({_IF_UNLISTED}).", "unlisted")
        positive = needed & (locate(truth.images, _images_with_boxes(truth)) >= 0)
        suspicious = rule is None and 3 * (absent & positive).sum() > positive.sum()
        (warn if suspicious else reader.note)(note)
    if drop and (left_out := np.count_nonzero(selected & ~by_any)):
        text = (
            f"{left_out:,} of the {selected.sum():,} images have no row among the predictions, and "
            f"are left out. If nothing was found on them, pass {_FOUND_NOTHING}."
        )
        (reader.note if rule or reader.common_ids else warn)(Message(text, "unlisted"))
    return np.asarray(by_any | (not drop))


def _images_with_boxes(file: BoxFile) -> Array:
    return np.unique(np.empty(0, int) if file.boxes.image is None else file.boxes.image)


def _on_images(file: BoxFile, images: Array, reader: Reader) -> BoxFile:
    if file.boxes.image is None or (kept := locate(file.boxes.image, images) >= 0).all():
        return file
    reader.note(
        f"{file.name}: left out {(~kept).sum():,} boxes on images that are not scored.",
        "not_selected",
    )
    return file.keeping(kept)


def _patients(truth: BoxFile, sides: Sequence[SideTable], rows: Array) -> Array | None:
    """From the truth if it knows them all, or else from the images' names or another table."""
    known = {str(key): value for key, value in (truth.patients or {}).items()}
    ids = as_text(truth.images[rows])
    others = [side for side in sides if side.sheet.name != truth.name]
    chosen = [side for side in others if side.sheet.find("patient", ())]
    if known and not chosen:
        if all(image in known for image in ids):
            return as_array(as_text(known[image] for image in ids))
        named = patients_in_ids(ids)
        pairs = () if named is None else zip(ids, named, strict=True)
        if named is not None and all(known.get(image, own) == own for image, own in pairs):
            return as_array(named)
    for side in chosen or others:
        if (patients := patients_of_images(side.sheet, side.sheet.id_column())) is not None:
            return as_array(side.for_rows(patients, rows, "patient"))
    if known:
        lacking = next(image for image in ids if image not in known)
        raise InputError(
            f"{truth.name} names patients, but no file has one for the image {lacking}. Give the "
            f"file of {option('images')} a column of patients, with a row for every image.",
            kind="no_side_row",
        )
    return None
