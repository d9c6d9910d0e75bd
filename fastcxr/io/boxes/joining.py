"""True and predicted boxes from files, over the images that are to be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import locate
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Bools
from fastcxr.data.cohort import StudySample
from fastcxr.data.patients import as_array, patients_in_texts
from fastcxr.detection import merge_boxes
from fastcxr.detection.inputs.no_finding import NO_FINDING, is_no_finding
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.boxes.layouts.box_rows import patients_of_images
from fastcxr.io.boxes.repeats import with_radiologists
from fastcxr.io.boxes.spelling import find_images, renamed, spelled_as
from fastcxr.io.labels.given_names import LabelNames, given_labels
from fastcxr.io.matching.attributes import RowAttributes, SideTable
from fastcxr.io.matching.conditions import Where, has_value
from fastcxr.io.matching.finding_names import check_synonyms, match_findings
from fastcxr.io.matching.ids import as_text
from fastcxr.io.matching.join import COMMON_IDS, Join, Paths
from fastcxr.io.matching.links import KeyedRows, Link
from fastcxr.io.reader import Reader, TableSource, side_tables, with_role
from fastcxr.io.sheets.id_columns import PATIENT_COLUMNS
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided

_IF_UNLISTED = option("missing_predictions")
_FOUND_NOTHING = option("missing_predictions", "empty")
_MANY_IMAGES = 10


@dataclass(frozen=True, eq=False)
class BoxCohort:
    """A truth and its models, whose boxes all lie on the images of `cohort`."""

    truth: BoxFile
    models: Sequence[BoxFile]
    cohort: StudySample

    @property
    def images(self) -> Array:
        return np.asarray(self.cohort.ids)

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
        truth = self.truth
        if merging and all(model.boxes.query is None and len(model.boxes) for model in self.models):
            truth = truth.with_columns(query=None)
        return replace(self, truth=merged(truth, merging, reader))


def merged(truth: BoxFile, merging: Mapping[str, Any] | None, reader: Reader) -> BoxFile:
    """`merging` holds the keywords of `merge_boxes`: none to decline, and None if not said."""
    if merging is None:
        return with_radiologists(truth)  # by which the metrics refuse repeats
    if not merging:
        return truth.with_columns(radiologist=None)
    boxes = merge_boxes(with_radiologists(truth).boxes, **merging)
    reader.note(f"{truth.name}: merged {len(truth.boxes):,} boxes into {len(boxes):,}.", "merged")
    return replace(truth, boxes=boxes, outlines=None, row_of_box=None)


def narrowed(file: BoxFile, where: Where, required: bool = False) -> BoxFile:
    """With the boxes that meet each condition on a column of its own table."""
    for name, values in (where or {}).items():
        if file.sheet is not None and (column := file.sheet.named([name])):
            file = file.keeping(has_value(file.sheet, column, values)[file.row_of_box])
        elif required:
            problem = f"{file.name} has no column {name!r} for {option('where')}. Correct it."
            raise InputError(problem, kind="no_column")
    return file


@dataclass(frozen=True, eq=False)
class _TrueImages(KeyedRows):
    """The truth's images, which other tables may name by id or by file name."""

    file: BoxFile

    def link(self, sheet: InputSheet, bridges: Sequence[InputSheet] = ()) -> Link:
        if sheet is self.file.sheet and self.file.image_of_row is not None:
            return Link(locate(self.file.image_of_row, self.file.images))
        return Link(find_images(_ids_of(sheet), None, sheet.name, self.file, sheet.reader))


def join_boxes(
    truth: BoxFile,
    models: Sequence[BoxFile],
    reader: Reader,
    *,
    images: TableSource | None = None,
    subset: TableSource | None = None,
    metadata: Paths = (),
    where: Where = None,
    missing_predictions: str | None = None,
) -> BoxCohort:
    """`images` adds images without a true box; `subset` and `where` then choose among them all."""
    predicted = [truth.label_names.get(label, label) for model in models for label in model.labels]
    truth = renamed(
        truth, [*predicted, *(label for model in models for label in model.labels)], reader
    )
    if not models:
        check_synonyms(truth.name, truth.used_labels, truth.used_labels, (), reader)
    more = None if images is None else reader.id_list(with_role(images, "images"))
    truth = truth if more is None else _with_images(truth, more, reader)
    if not len(truth.images):
        problem = f"{truth.name} names no image. Check that the truth comes first."
        raise InputError(problem, kind="empty_file")
    keyed, sides = _images_and_their_table(truth, reader)
    if more is not None:
        sides.append(SideTable(more, keyed))
    advice = f"To score them as images without a box, pass the file with {option('images')} too."
    of_models = _about_models(where, models, sides, metadata, reader)
    where = {name: values for name, values in (where or {}).items() if name not in of_models}
    join = Join(keyed, reader, subset, metadata, where, sides=sides, unlisted=advice)
    truth = narrowed(truth, where)
    for model in models:
        if len(model.boxes) and not len(narrowed(model, of_models).boxes):
            problem = f"No box of {model.name} is left after {option('where')}. Correct it."
            raise InputError(problem, kind="nothing_selected")
    models = [narrowed(model, of_models) for model in models]
    models = [spelled_as(truth, model, reader) for model in models]
    for model in models:
        _check_known(model, truth, lenient=subset is not None or reader.common_ids)
    if not (covered := _covered(truth, models, join.selected, missing_predictions, reader)).all():
        join.leave_out(covered, "no_prediction", "had no prediction")
    rows = np.flatnonzero(join.selected)
    if not len(rows):
        problem = f"No selected image has a row among the predictions. Check {_IF_UNLISTED}."
        raise InputError(problem, kind="nothing_predicted")
    kept = truth.images[rows]
    truth, *models = (with_boxes_on(file, kept, reader) for file in (truth, *models))
    patients = _patients(truth, join.sides, rows)
    cohort = StudySample(kept, patients, RowAttributes(join.sides, rows), join.provenance)
    return BoxCohort(replace(truth, boxes=truth.boxes.with_cohort(cohort)), models, cohort)


def with_cohort_of_file(truth: BoxFile, reader: Reader) -> BoxFile:
    """For a truth that is scored whole, and described by no other table."""
    _, sides = _images_and_their_table(truth, reader)
    rows = np.arange(len(truth.images))
    patients = _patients(truth, sides, rows) if truth.patients else None
    cohort = StudySample(truth.images, patients, RowAttributes(sides, rows))
    return replace(truth, boxes=truth.boxes.with_cohort(cohort))


def _images_and_their_table(truth: BoxFile, reader: Reader) -> tuple[KeyedRows, list[SideTable]]:
    """A row for each image, and the table with a row for each box, if there is one."""
    frame, lines = as_text(truth.images).to_frame("image"), np.arange(len(truth.images)) + 1
    keyed = _TrueImages(InputSheet(truth.name, frame, lines, "image", (), reader), "image", truth)
    if truth.sheet is None or truth.image_of_row is None:
        return keyed, []
    return keyed, [SideTable(truth.sheet, keyed)]


def _about_models(
    where: Where,
    models: Sequence[BoxFile],
    sides: Sequence[SideTable],
    metadata: Paths,
    reader: Reader,
) -> dict[str, Any]:
    """The conditions on columns that only the models have, which choose boxes and no images."""
    return {
        name: values
        for name, values in (where or {}).items()
        if any(model.sheet is not None and model.sheet.named([name]) for model in models)
        and not any(side.sheet.named([name]) for side in sides)
        and not any(reader.table(path).named([name]) for path in side_tables(metadata))
    }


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
    """The images to keep, of which a model's file may lack some."""
    named = [_named_by(model, truth) for model in models]
    kept = np.ones(len(selected), bool)
    if models and rule is None and all(is_first_stage_of_rsna(truth, model) for model in models):
        rule = "drop"
    if rule is None and reader.common_ids and all(model.lists_every_image for model in models):
        rule = "drop"
    if models and rule == "drop":
        kept = (np.logical_and if reader.common_ids else np.logical_or).reduce(named)
        if left_out := np.count_nonzero(selected & ~kept):
            text = (
                f"{left_out:,} of the {selected.sum():,} images have no row among the predictions, "
                f"and are left out. If nothing was found on them, pass {_FOUND_NOTHING}."
            )
            reader.note(text, "unlisted")
    needed = selected & kept
    for model, is_named in zip(models, named, strict=True):
        if rule is None or (rule == "drop" and model.lists_every_image):
            check_coverage(truth, model, needed, several=len(models) > 1)
        if absent := np.count_nonzero(needed & ~is_named):
            fact = f"{model.name} has no row for {absent:,} of the {needed.sum():,} images"
            reader.note(f"{fact}; they count as having no detection ({_IF_UNLISTED}).", "unlisted")
    return kept


def _named_by(model: BoxFile, truth: BoxFile) -> Bools:
    return np.asarray(locate(truth.images, np.unique(model.images)) >= 0)


def is_first_stage_of_rsna(truth: BoxFile, model: BoxFile) -> bool:
    """The 26,684 images of RSNA's published labels include the 1,000 that stage 1 was scored on."""
    is_rsna = truth.sheet is not None and {"patientId", "Target"} <= set(truth.sheet.columns)
    return (
        is_rsna and model.is_submission and (len(truth.images), len(model.images)) == (26684, 1000)
    )


def check_coverage(truth: BoxFile, model: BoxFile, needed: Bools, several: bool = False) -> None:
    """Refuse a file whose model may never have seen some of the `needed` images.

    A file with a row for each box omits the images where nothing was found, but those are seldom
    many of the ones that have a finding.
    """
    absent = needed & ~_named_by(model, truth)
    positive = needed & (locate(truth.images, _images_with_boxes(truth)) >= 0)
    missed = np.count_nonzero(absent & positive)
    is_doubtful = len(model.boxes) and missed >= _MANY_IMAGES and 3 * missed > positive.sum()
    if not absent.any() or not (model.lists_every_image or is_doubtful):
        return
    python = "subset=, a list of those it saw, where the truth is read"
    flag = "--missing-predictions drop" + " --common-ids" * several
    readings = [
        Reading("empty", "the model found nothing there", _FOUND_NOTHING),
        Reading("drop", "it never saw them", option("subset", python=python, flag=flag)),
    ]
    problem = (
        f"{model.name} has no row for {absent.sum():,} of the {needed.sum():,} images, such as "
        f"{listing(truth.images[absent][:2])}."
    )
    if not model.lists_every_image:
        problem += f" If it saw some of those, list all that it saw in {option('subset')}."
    raise undecided(problem, readings, kind="no_prediction")


def _images_with_boxes(file: BoxFile) -> Array:
    return np.unique(np.empty(0, int) if file.boxes.image is None else file.boxes.image)


def with_boxes_on(file: BoxFile, images: Array, reader: Reader) -> BoxFile:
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
    has_column = truth.sheet is not None and truth.sheet.find("patient", PATIENT_COLUMNS)
    if known and not (chosen or has_column):  # names can mislead, so a table's column comes first
        chosen = [side for side in others if side.gives_patients(rows)]
    if known and not chosen:
        if all(image in known for image in ids):
            return as_array(as_text(known[image] for image in ids))
        named = patients_in_texts(ids)
        pairs = () if named is None else zip(ids, named, strict=True)
        if named is not None and all(known.get(image, name) == name for image, name in pairs):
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
