"""The files of a localization study: the truth, each model's predictions, and their frame."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.ids import locate
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array
from fastcxr.data.boxes import Boxes
from fastcxr.data.cohort import StudySample
from fastcxr.io.boxes import spelling
from fastcxr.io.boxes.box_file import BoxFile, with_columns
from fastcxr.io.boxes.joining import join_boxes
from fastcxr.io.boxes.sizes import read_sizes
from fastcxr.io.labels.given_names import given_labels
from fastcxr.io.maps.annotations.chexlocalize import MarkedPoints, masks_in_json, points_in_json
from fastcxr.io.maps.annotations.outlines import (
    has_outline,
    has_real_outlines,
    masks_of_outlines,
    true_masks_of_outlines,
)
from fastcxr.io.maps.annotations.run_lengths import (
    RunLengthHints,
    columns_of_run_lengths,
    has_boxes,
    masks_of_run_lengths,
    run_length_table,
)
from fastcxr.io.maps.arrays.folders import holds_arrays
from fastcxr.io.maps.arrays.mask_folders import masks_in_folder
from fastcxr.io.maps.read_maps import MapHints, maps_for
from fastcxr.io.maps.read_masks import images_of
from fastcxr.io.maps.true_names import LABEL_COLUMNS, TrueNames, file_names_of, spelled_as
from fastcxr.io.matching.finding_names import check_synonyms, true_names
from fastcxr.io.matching.ids import match_ids, patients_by_name
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.id_columns import PHRASE_COLUMNS
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, only_reading, undecided
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.matching import (
    UnlistedPredictions,
    check_missing_truth,
    flat_names,
    named_maps,
)
from fastcxr.localization.inputs.stacks import as_stack
from fastcxr.localization.metrics.box_overlap import declares_labels

_ORDER = "Pass the true boxes first, or true masks as JSON, a table or a folder, and then the maps."
_SHAPES = {
    shape: Reading(shape, f"the {shape} count", option("shapes", shape))
    for shape in ("outlines", "boxes")
}


PredictionKind = Literal["maps", "masks", "boxes", "points"]


class Prediction(NamedTuple):
    """One model's output, with the keywords that apply to it alone, such as `images`."""

    kind: PredictionKind
    data: Any
    source: str
    keywords: Mapping[str, Any]
    settled: tuple[str, ...] = ()  # options that were applied when it was read

    def with_keywords(self, more: Mapping[str, Any]) -> "Prediction":
        return self._replace(keywords={**self.keywords, **more})


class ArrayHints(NamedTuple):
    """What the user said about the maps and masks."""

    are_masks: bool | None = None  # False if an option shows that they are heat maps
    classes: Mapping[int, str | None] | None = None
    images: Path | None = None  # a table that names the maps of a stack
    labels: Sequence[str] = ()
    image_size: int | tuple[int, int] | Path | None = None
    run_lengths: str | None = None
    patterns: Mapping[Path, Sequence[str]] = {}
    box_folders: Collection[Path] = ()
    shapes: str | None = None  # "outlines" or "boxes", of a file that has both
    wants_boxes: bool = False  # a metric, protocol or region is made for true boxes
    missing_truth: str | None = None
    candidates: str | None = None
    is_framed: bool = False  # the predictions do not lie on the whole image


class LocalizationFiles:
    """Reads the truth at once, and each model's arrays when it is asked for."""

    truth: Boxes | Masks
    names: TrueNames
    cohort: StudySample  # the images that are scored; `truth` carries it too

    def __init__(
        self,
        truth: Path,
        models: Sequence[Path],
        hints: ArrayHints,
        reader: Reader,
        read_boxes: Callable[[Sequence[Path]], Sequence[BoxFile]],
        **selection: Any,
    ) -> None:
        """`selection` holds the keywords of `join_boxes` that choose the images."""
        check_choice("shapes", hints.shapes, (*_SHAPES, None))
        check_missing_truth(hints.missing_truth or "raise")
        self._hints = hints
        self._reader = reader
        self._truth_path = truth
        self._models = models
        self._truth_sheet: InputSheet | None = None  # if the truth is a table of run lengths
        self._subset = selection.get("subset")
        self._with_arrays = set(filter(self._holds_arrays, [truth, *models]))
        if truth in self._with_arrays and not truth.is_dir():
            raise InputError(f"{truth} holds no boxes. {_ORDER}", kind="no_true_regions")
        listed = dict.fromkeys([truth, *(path for path in models if path not in self._with_arrays)])
        self._files: dict[Path, Any] = {}
        for path in listed:  # the truth first, whose masks say how large the others are
            self._files[path] = self._masks_or_points(path)
        tables = [path for path, found in self._files.items() if found is None]
        self._files |= dict(zip(tables, read_boxes(tables), strict=True))
        self._check_files(tables)
        self._select(selection)
        self._check_hints()

    def _holds_arrays(self, path: Path) -> bool:
        hints = self._hints
        if path in hints.patterns or path in hints.box_folders:
            return path in hints.patterns
        as_masks = bool(path == self._truth_path or hints.are_masks or hints.classes)
        return holds_arrays(path, as_masks=as_masks)

    def _masks_or_points(self, path: Path) -> Masks | MarkedPoints | None:
        """None for a file of boxes, which are all read together."""
        hints, reader = self._hints, self._reader
        if path in self._with_arrays:
            labels = given_labels(hints.labels, reader)
            return masks_in_folder(
                path, labels, hints.classes, hints.patterns.get(path, ()), reader
            )
        if not path.is_file():  # a pipe can be read only once, so it is taken for a table
            return None
        source = reader.source(path)
        table = run_length_table(source, reader)
        if (
            table
            and has_boxes(table[0])
            and hints.shapes != "outlines"
            and not table[0].chosen("mask")
        ):
            if hints.shapes is None:
                raise undecided(f"{path} has run lengths beside its boxes.", _SHAPES.values())
            return None
        found = points_in_json(source, reader) or masks_in_json(source, reader)
        if found is not None or table is None:
            return found
        if path == self._truth_path:
            self._truth_sheet = table[0]
        return masks_of_run_lengths(*table, RunLengthHints(self._sizes_of_masks, hints.run_lengths))

    def _check_files(self, tables: Sequence[Path]) -> None:
        truth = self._files[self._truth_path]
        if isinstance(truth, MarkedPoints):
            raise InputError(
                f"{self._truth_path} holds points, which are scored against regions. {_ORDER}",
                kind="no_true_regions",
            )
        for path in tables if self._hints.shapes != "boxes" else ():
            sheet = self._files[path].sheet
            if sheet is not None and has_boxes(sheet) and (found := columns_of_run_lengths(sheet)):
                masks = Reading(
                    "", f"the masks in {found[0]!r} count", column_option("mask", found[0])
                )
                raise undecided(
                    f"{path} has run lengths beside its boxes.", [masks, _SHAPES["boxes"]]
                )
        unscored = [
            path
            for path in self._models
            if path in self._files and not _has_scores(self._files[path])
        ]
        if _has_scores(truth) and unscored:
            raise InputError(
                f"{self._truth_path} has scores, as predictions do, and {unscored[0]} has none. "
                "Pass the truth first. If it is the truth, remove its scores.",
                kind="no_true_regions",
            )

    def _select(self, selection: Mapping[str, Any]) -> None:
        """Settle `truth` and `names`, on the images that are to be scored."""
        found = self._files[self._truth_path]
        path = self._truth_path
        reader = self._reader
        masks = _renamed(found, str(path), reader) if isinstance(found, Masks) else None
        whole = found if masks is None else images_of(masks, str(path), self._truth_sheet)
        self._true_boxes: BoxFile | None = None
        drawn = masks is None and self._scores_outlines(whole)
        if self._hints.missing_truth and masks is None and not drawn:
            problem = f"{option('missing_truth')} applies to true masks, and {path} holds boxes."
            raise InputError(f"{problem} Leave it out.", kind="unused_override")
        if self._hints.missing_truth == "empty":
            self.names = _every_image(whole, TrueNames.of(whole if masks is None else masks))
            whole = _with_images(whole, self._predicted()[0])
        joined = join_boxes(whole, [], reader, missing_predictions="empty", **selection)
        self.cohort = joined.cohort
        chosen, images = joined.truth, joined.images
        if masks is not None:
            masks = masks[locate(np.asarray(masks.image), images) >= 0]
        if not len(chosen.boxes if masks is None else masks):
            raise InputError(f"{path} holds no boxes to score. {_ORDER}", kind="no_true_regions")
        if masks is None and not drawn:
            self._true_boxes = chosen
            self.truth = chosen.boxes
            self.names = TrueNames.of(chosen)
            return
        if masks is None:
            listed = images[locate(images, found.images) >= 0]
            masks = self._drawn_truth(chosen.on_images(listed))
        unscored = whole.images[locate(whole.images, images) < 0]
        self.truth = masks._with_unscored_images(unscored)._with_cohort(self.cohort)
        self.names = TrueNames.of(self.truth)
        if self._hints.missing_truth == "empty":
            self._add_empty_masks()

    def _scores_outlines(self, truth: BoxFile) -> bool:
        """Whether the truth is the outlines. Masks are scored on those, and boxes on boxes."""
        shapes = self._hints.shapes
        has_any = has_outline(truth).any()
        if shapes == "outlines" and not has_any:
            problem = f"{truth.name} has no outlines. Leave out {option('shapes', shapes)}."
            raise InputError(problem, kind="unused_override")
        if shapes or not has_real_outlines(truth):
            return shapes == "outlines"
        possible = {shape for path in self._models for shape in self._shapes_for(path)}
        if "outlines" in possible and not has_outline(truth).all():
            possible.add("boxes")
        readings = [reading for shape, reading in _SHAPES.items() if shape in possible]
        shape = only_reading(f"{truth.name} has outlines beside its boxes.", readings)
        self._reader.note(f"{truth.name}: the {shape} are the truth ({option('shapes')}).")
        return shape == "outlines"

    def _shapes_for(self, model: Path) -> Iterable[str]:
        found = self._files.get(model)
        hints = self._hints
        if hints.wants_boxes or (isinstance(found, BoxFile) and not has_real_outlines(found)):
            return ["boxes"]
        are_masks = isinstance(found, Masks | BoxFile) or hints.are_masks or hints.classes
        return ["outlines"] if are_masks else _SHAPES

    def _drawn_truth(self, file: BoxFile) -> Masks:
        """YOLO's outlines are fractions, which take the size of the predicted masks."""
        hints = self._hints
        sizes = self._sizes_of(file.images.tolist(), file.file_names)
        arrays = [path for path in self._models if path in self._with_arrays]
        are_whole = (hints.are_masks or hints.classes) and not hints.is_framed
        if (
            sizes is None
            and file.image_size is None
            and file.boxes.normalized
            and are_whole
            and arrays
        ):
            self.names = _every_image(file, TrueNames.of(file))
            found = self._arrays(arrays[0])
            images, _, shapes = _names_and_sizes(found)
            sizes = dict(zip(images.tolist(), shapes, strict=True)) or None
        return true_masks_of_outlines(file, sizes, "union")

    def _predicted(self) -> tuple[list[str], list[Prediction]]:
        """Every image that a model names, and the models."""
        models = [self.prediction(path) for path in self._models]
        return [image for model in models for image in _names_and_sizes(model)[0].tolist()], models

    def _add_empty_masks(self) -> None:
        """For all the models together, so that they are scored on the same rows."""
        for model in self._predicted()[1]:
            images, labels, shapes = _names_and_sizes(model)
            assert isinstance(self.truth, Masks)
            unlisted = UnlistedPredictions.of(self.truth, images, labels)
            given = self._sizes_of(unlisted.image.tolist()) if len(unlisted.image) else None
            is_full_size = model.kind == "masks" and not self._hints.is_framed
            sizes = shapes[unlisted.positions] if is_full_size else None
            self.truth = unlisted.added_to(self.truth, given, sizes)
        self.names = TrueNames.of(self.truth)

    def _check_hints(self) -> None:
        hints = self._hints
        first = self._models[0]
        if self._with_arrays.intersection(self._models):
            return
        is_folder = self._truth_path in self._with_arrays
        if hints.images or (hints.labels and not is_folder):
            raise InputError(
                f"{option('labels' if hints.labels else 'images')} names the maps in a stack, and "
                f"{first} names its regions itself. To score a part, use {option('where')} or "
                f"{option('subset')}.",
                kind="unused_override",
            )
        if (hints.are_masks or (hints.classes and not is_folder)) and (
            hints.classes or self.prediction(first).kind != "masks"
        ):
            raise InputError(
                f"{option('classes' if hints.classes else 'masks')} does not apply to the "
                f"{self.prediction(first).kind} in {first}. Leave it out.",
                kind="unused_override",
            )

    def holds_maps(self, path: Path) -> bool:
        return path in self._with_arrays and not (self._hints.are_masks or self._hints.classes)

    def image_size(self) -> Any:
        """As the user gave it, or else as the truth's file does."""
        first = np.sort(np.unique(np.asarray(self.names.image), return_index=True)[1])
        file_names = None if self.names.file_name is None else self.names.file_name[first]
        given = self._sizes_of(np.asarray(self.names.image)[first].tolist(), file_names)
        return self._true_boxes.image_size if given is None and self._true_boxes else given

    def _sizes_of(self, images: Sequence[Any], file_names: Array | None = None) -> Any:
        given = self._hints.image_size
        return (
            read_sizes(given, images, self._reader, file_names)
            if isinstance(given, Path)
            else given
        )

    def _sizes_of_masks(self, images: Sequence[str], in_file: Any = None) -> Any:
        true = self._files.get(self._truth_path)
        given = self._sizes_of(images) or in_file
        if given is not None or not isinstance(true, Masks):
            return given
        found = match_ids(images, np.asarray(true.image), self._reader, "The predicted masks")
        sizes = np.vstack([true.image_size, true.image_size.max(axis=0)])  # for those not scored
        return dict(zip(images, sizes[found], strict=True))

    def prediction(self, path: Path) -> Prediction:
        """A model's output under the truth's ids and labels."""
        name = str(path)
        reader = self._reader
        if path in self._with_arrays:
            return self._arrays(path)
        found = self._files[path]
        if isinstance(found, MarkedPoints):
            return Prediction("points", found.spelled_as(self.names, name, reader), name, {})
        if isinstance(found, Masks):
            images, labels = spelled_as(self.names, found.image, found.label, name, reader)
            return Prediction("masks", found, name, {"images": images, "labels": labels})
        if isinstance(true_file := self._true_boxes or self._files[self._truth_path], BoxFile):
            found = spelling.spelled_as(true_file, found, reader)
        if self._true_boxes is not None:
            known = declares_labels(self._files[self._truth_path], found.boxes)
            return Prediction(
                "boxes", found.boxes, name, {"missing_predictions": "empty"} if known else {}
            )
        by_id = self.names._replace(file_name=None)  # any file names have been matched above
        image, label = spelled_as(by_id, found.boxes.image, found.boxes.label, name, reader)
        if self._hints.shapes == "boxes" or not has_real_outlines(found):
            return Prediction(
                "boxes", with_columns(found.boxes, image=image, label=label), name, {}
            )
        return self._drawn_prediction(found.with_columns(image=image, label=label))

    def _drawn_prediction(self, file: BoxFile) -> Prediction:
        """Masks from predicted outlines. A finding that the file does not list is an empty mask."""
        truth = getattr(self, "truth", None)
        if not isinstance(truth, Masks):  # only the names are wanted as yet
            return Prediction("boxes", file.boxes, file.name, {})
        if self._hints.is_framed:
            problem = f"The outlines of {file.name} must lie on the whole image."
            raise InputError(
                f"{problem} Move them there, or pass {option('shapes', 'boxes')}.", kind="option"
            )
        images = np.asarray(file.boxes.image).tolist()
        sizes = dict.fromkeys(images, truth.image_size.max(axis=0))  # for those not scored
        sizes |= zip(np.asarray(truth.image).astype(str).tolist(), truth.image_size, strict=True)
        masks = masks_of_outlines(file, sizes, self._hints.candidates)
        keywords = {"images": masks.image, "labels": masks.label, "missing_predictions": "empty"}
        return Prediction("masks", masks, file.name, keywords, settled=("candidates",))

    def _arrays(self, path: Path) -> Prediction:
        hints = self._hints
        are_masks = bool(hints.are_masks or hints.classes)
        # An array of class indexes is named by its image alone.
        names = self.names._replace(label=None, query=None) if hints.classes else self.names
        given = self._axes(path)._replace(
            patterns=hints.patterns.get(path, ()), are_masks=are_masks
        )
        found = maps_for(path, names, self._reader, given)
        if found.images is None and not isinstance(found.maps, Mapping):
            self._check_order(path)
        keywords: dict[str, Any] = {"images": found.images, "labels": found.labels}
        if hints.classes:
            classes = {index: name for index, name in hints.classes.items() if name is not None}
            given_names = list(classes.values())
            _, spelled = spelled_as(self.names, None, given_names, str(path), self._reader)
            keywords["classes"] = {
                **hints.classes,
                **dict(zip(classes, np.asarray(spelled).tolist(), strict=True)),
            }
        model = Prediction("masks" if are_masks else "maps", found.maps, str(path), keywords)
        if hints.are_masks is None and not are_masks:
            self._check_are_maps(model)
        return model

    def _check_order(self, path: Path) -> None:
        """A stack without names follows the truth's order, so that order must be beyond doubt."""
        if not hasattr(self, "cohort"):  # only the names are wanted as yet
            return
        images = np.asarray(self.cohort.ids)
        other = None
        if len(images) > 1 and self._truth_path.is_dir():
            other = f"the files in {self._truth_path} have no order"
        elif len(images) > 1 and self._subset is not None:
            sheet = self._reader.id_list(self._subset)
            listed = match_ids(sheet.ids(sheet.require_id()), images, Reader(), "")
            if (np.diff(listed[listed >= 0]) < 0).any():
                other = f"{self._subset} has another order than the truth"
        if other:
            raise InputError(
                f"{path} does not name its images, and {other}. List the images of its maps in a "
                f"file, and pass {option('images', 'FILE')}.",
                kind="two_readings",
            )

    def _check_are_maps(self, model: Prediction) -> None:
        """Stop if they may be masks, which unlike heat maps are scored on normal images."""
        truth = getattr(self, "truth", None)
        if not isinstance(truth, Masks):
            return
        unlisted = UnlistedPredictions.of(truth, *_names_and_sizes(model)[:2])
        if truth._regions.areas().all() and not len(unlisted.positions):
            return
        stack = as_stack(named_maps(model.data, None, None).maps, "maps")
        for position in range(int(np.prod(stack.shape))):
            pixels = stack.one(position)
            if not ((pixels == 0) | (pixels == pixels.max())).all():
                return
        raise undecided(
            f"Each array in {model.source} has two values, and some images lack the finding.",
            [
                Reading("masks", "they are masks, which score 0 there", option("masks", True)),
                Reading(
                    "maps",
                    "they are heat maps, which are not scored there",
                    option("threshold", 0.5),
                ),
            ],
        )

    def _axes(self, path: Path) -> MapHints:
        """The names that the user gave to the maps of a stack."""
        images, given = self._hints.images, self._hints.labels
        if self._truth_path in self._with_arrays and path.is_dir():
            given = ()  # they were for the names of the truth's files
        labels = given_labels(given, self._reader)
        if len(labels) > len(given):  # from a named set or a file
            self._reader.note(f"The classes are taken to be in this order: {', '.join(labels)}.")
        axes: dict[str, Any] = {"labels": labels or None}
        if images is not None:
            sheet = self._reader.id_list(images)
            axes["images"] = sheet.ids(sheet.require_id()).to_list()
            if not labels and (column := sheet.find("label", LABEL_COLUMNS)):
                axes["labels"] = sheet.ids(column).to_list()
            if self.names.query is not None and (column := sheet.find("query", PHRASE_COLUMNS)):
                axes["phrases"] = sheet.ids(column).to_list()
        return MapHints(**axes)


def _has_scores(file: object) -> bool:
    scores = file.boxes.score if isinstance(file, BoxFile) else None
    return scores is not None and len(np.unique(scores)) > 1


def _names_and_sizes(model: Prediction) -> tuple[Array, Array | None, Array]:
    """The image, label and (height, width) of each of a model's regions, if it names them."""
    nothing = np.array([], str), None, np.empty((0, 2), np.int64)
    if model.kind == "boxes":
        return model.data.image, model.data.label, nothing[2]
    if model.kind == "points" or model.keywords["images"] is None:
        return nothing
    names = named_maps(model.data, model.keywords["images"], model.keywords["labels"])
    if isinstance(model.data, Masks):
        return np.asarray(names.images), names.labels, model.data.image_size
    stack = as_stack(names.maps, "maps")
    images, labels = flat_names(names, stack.shape)
    return nothing if images is None else (images, labels, stack.sizes(np.arange(len(images))))


def _every_image(file: BoxFile, names: TrueNames) -> TrueNames:
    """The names of masks that are not drawn yet, for all the images that the file lists."""
    label = None if names.label is None else np.array(names.labels)
    return TrueNames(file.images, label, None, file.file_names, are_masks=True)


def _with_images(file: BoxFile, images: Sequence[str]) -> BoxFile:
    known = file.images.astype(str).tolist()
    if len(every := list(dict.fromkeys([*known, *map(str, images)]))) == len(known):
        return file
    by_image = file_names_of(file)
    names = np.array(every if by_image is None else [by_image.get(one, one) for one in every])
    patients = {**(patients_by_name(np.array(every), names) or {}), **(file.patients or {})}
    file_names = None if by_image is None else names
    return replace(file, images=np.array(every), file_names=file_names, patients=patients or None)


def _renamed(masks: Masks, name: str, reader: Reader) -> Masks:
    """The true masks under the user's new names, with one spelling for each finding."""
    new = true_names(TrueNames.of(masks).labels, (), reader)
    check_synonyms(name, new.values(), new.values(), (), reader)
    if masks.label is not None and any(old != now for old, now in new.items()):
        label = np.array([new[old] for old in masks.label.astype(str)])
        masks = masks[:]
        if len(set(zip(np.asarray(masks.image), label, strict=True))) < len(label):
            problem = f"With the new names, {name} has two masks for one finding of an image."
            raise InputError(f"{problem} Save them as one mask.", kind="two_maps")
        masks._set(label=label, _listed=(masks.image, label))
    return masks
