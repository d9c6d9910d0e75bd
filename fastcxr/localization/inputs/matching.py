"""Which map, mask or point belongs to which row of the truth, and which belong to none."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, check_choice, listing, warn
from fastcxr._runtime.ids import as_ids, locate
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.image_sizes import image_sizes
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.names import (
    column_of,
    describe_region,
    key_codes,
    shared_keys,
    spelled_like,
)
from fastcxr.localization.inputs.rle import is_rle
from fastcxr.localization.inputs.stacks import NO_VOLUMES
from fastcxr.localization.inputs.truth import Truth
from fastcxr.localization.protocols import Missing

_BOTH = f"{option('images')} and {option('labels')}"

MissingTruth = Literal["raise", "empty", "drop"]


class NamedMaps(NamedTuple):
    """Maps, and the ids along their axes."""

    maps: Any
    images: Array | None
    labels: Array | None
    queries: Array | None = None  # one for each map


def named_maps(maps: Any, images: ArrayLike, labels: ArrayLike) -> NamedMaps:
    """Flatten a mapping by image, and maybe by label and phrase, into a list."""
    queries = None
    if _is_nested(maps):
        entries = _flattened(maps)
        depths = {len(key) for key, _ in entries}
        named_twice = images is not None or (depths != {1} and labels is not None)
        if depths not in ({1}, {2}, {3}) or named_twice:
            raise InputError(
                "A mapping names its items itself: pass {image: item}, {(image, label): item} "
                "or {image: {label: item}}, not empty, and leave out images=."
            )
        keys, maps = zip(*entries, strict=True)
        images, *more = map(list, zip(*keys, strict=True))
        maps = list(maps)
        labels = more[0] if more else labels
        queries = more[1] if len(more) == 2 else None
    return NamedMaps(
        maps,
        None if images is None else as_ids(images, "images"),
        None if labels is None else as_ids([labels] if np.isscalar(labels) else labels, "labels"),
        None if queries is None else as_ids(queries, "phrases"),
    )


def _is_nested(value: object) -> bool:
    return isinstance(value, Mapping) and not is_rle(value)


def _flattened(mapping: Mapping[Any, Any]) -> list[tuple[tuple[Any, ...], Any]]:
    entries = []
    for key, value in mapping.items():
        first = key if isinstance(key, tuple) else (key,)
        inner = _flattened(value) if _is_nested(value) else [((), value)]
        entries += [(first + rest, item) for rest, item in inner]
    return entries


def sizes_by_image(image_size: ArrayLike, images: Array | None) -> ArrayLike:
    """Where the maps' images are named, a list of sizes goes with those names."""
    if images is None or image_size is None or isinstance(image_size, Mapping):
        return image_size
    sizes = as_floats(image_size, "image_size")
    if sizes.ndim != 2:
        return sizes
    if len(sizes) != len(images):
        raise InputError(
            f"image_size has {len(sizes):,} rows for the {len(images):,} image ids. Pass one "
            "(height, width) for each id, or a mapping from image id."
        )
    return dict(zip(images.tolist(), sizes, strict=True))


def flat_names(names: NamedMaps, shape: tuple[int, ...]) -> tuple[Array | None, Array | None]:
    """The image and label at each flat position of a stack; no images if the ids do not fit."""
    images = names.images
    labels = names.labels
    classes = shape[1] if len(shape) == 2 else 1
    if images is None or len(images) != shape[0]:
        return None, None
    if labels is not None and len(labels) == classes:
        labels = np.tile(labels, shape[0])
    elif labels is not None and (classes > 1 or len(labels) != shape[0]):
        return None, None
    return np.repeat(images, classes), labels


def match_rows(
    truth: Truth,
    shape: tuple[int, ...],
    names: NamedMaps,
    missing: Missing | None,
    what: str,
    usual: Missing = "raise",
) -> tuple[Ints, list[Message]]:
    """The flat position of each row's map in a stack of `shape` (-1 for none), and notes.

    `missing` is what the user said about rows without a map, and `usual` the default.
    """
    check_choice("missing_predictions", missing, (*get_args(Missing), None))
    given, notes = _ids(truth, names, what)
    classes = shape[1] if len(shape) == 2 else 1
    if classes > 1 and names.labels is None:
        raise InputError(
            f"The stack has {classes} {what}s for each image. Name them, in order, with "
            f"{option('labels')}." + f" {NO_VOLUMES}, if those are slices." * (what == "mask")
        )
    on_second_axis = classes > 1 or (names.labels is not None and len(names.labels) == 1)
    for name, ids, length in [
        ("images", names.images, shape[0]),
        ("labels", names.labels, classes if on_second_axis else shape[0]),
    ]:
        if ids is not None and len(ids) != length:
            raise InputError(
                f"{option(name, python=name)} has {len(ids):,} ids, but that axis of the stack has "
                f"length {length:,}. Pass one id for each; the axes are (images, classes, h, w)."
            )
    columns = [(getattr(truth, name), ids) for name, ids in given.items()]
    second = _find([columns.pop()], what) if on_second_axis else 0
    if columns:
        first = _find(columns, what)
    elif shape[0] == truth.n:
        first = np.arange(truth.n)
    else:
        raise InputError(
            f"There are {shape[0]:,} {what}s for the {truth.n:,} rows of the truth. Pass one for "
            f"each, in order, or name them with {_BOTH}."
        )
    positions: Ints = np.where((first < 0) | (second < 0), -1, first * classes + second)
    absent = np.flatnonzero(_rows_without_prediction(truth, positions))
    unmatched = _label_mismatch(truth, given, what) if len(absent) else ""
    is_refused = (missing or usual) == "raise" or (unmatched and missing is None)
    if len(absent) == truth.n or (len(absent) and is_refused):
        raise _missing_prediction_error(truth, absent, given, unmatched, what)
    if unmatched:
        notes.append(Message(unmatched, "implausible"))
        warn(notes[-1])
    return positions, notes + _shared_by_phrases(truth, positions, what)


def _rows_without_prediction(truth: Truth, positions: Ints) -> Bools:
    """A model that has seen an image need not predict the findings that the image lacks."""
    absent: Bools = positions < 0
    if absent.any() and truth.image is not None and isinstance(truth.items, Masks):
        area = np.bincount(truth.row_of_item, truth.items._regions.areas())
        absent &= (area > 0) | ~np.isin(truth.image, truth.image[~absent])
    return absent


def _ids(truth: Truth, names: NamedMaps, what: str) -> tuple[dict[str, Array], list[Message]]:
    """The maps' ids by the column of the truth that they go with, in its spelling."""
    _, images, labels, queries = names
    if labels is not None and queries is None and _labels_are_phrases(labels, truth):
        labels, queries = None, labels
    every = {"image": images, "label": labels, "query": queries}
    given = {name: ids for name, ids in every.items() if ids is not None}
    notes: list[Message] = []
    for name in given:
        if getattr(truth, name) is None:
            raise InputError(
                f"The {what}s are named by {name}, so the truth needs {column_of(name)}."
            )
    if labels is not None and truth.label is not None:
        given["label"], notes = spelled_like(labels, truth.label)
    return given, notes


def _labels_are_phrases(labels: Array, truth: Truth) -> bool:
    if truth.query is None or truth.label is None:
        return truth.query is not None
    names, phrases, findings = (set(ids.tolist()) for ids in (labels, truth.query, truth.label))
    return len(names & phrases) > len(names & findings)


def _find(columns: list[tuple[Array, Array]], what: str) -> Ints:
    """For each row, the position whose ids agree with the row's in every (true, given) pair."""
    true, given = shared_keys(columns, len(columns[0][0]), len(columns[0][1]))
    wanted = np.flatnonzero(np.isin(given, true))
    _, first, times = np.unique(given[wanted], return_index=True, return_counts=True)
    if (times > 1).any():
        name = ", ".join(str(ids[wanted[first[np.argmax(times > 1)]]]) for _, ids in columns)
        raise InputError(
            f"Several {what}s are named {name}. Keep one, or tell them apart by image, label or "
            f"phrase, with {_BOTH}."
        )
    return np.append(wanted, -1)[locate(true, given[wanted])]


def _label_mismatch(truth: Truth, given: Mapping[str, Array], what: str) -> str:
    """Says so if each side has labels that the other lacks, as when they are named differently."""
    if "label" not in given or truth.label is None:
        return ""
    return label_mismatch(truth.label, given["label"], what)


def label_mismatch(true_labels: Array, predicted_labels: Array, what: str) -> str:
    true, predicted = (
        dict.fromkeys(ids.astype(str).tolist()) for ids in (true_labels, predicted_labels)
    )
    unmatched = [label for label in true if label not in predicted]
    if not (unmatched and predicted.keys() - true.keys()):
        return ""
    rename = option("rename", python="the truth's names", flag="--rename 'THEIRS=TRUE'")
    return (
        f"No {what} has the truth's label {listing(unmatched)}. Their labels are "
        f"{listing(predicted, 14)}: if that is a matter of naming, pass {rename}. If the model "
        f"never predicts it, pass {option('missing_predictions', 'empty')}."
    )


def _missing_prediction_error(
    truth: Truth, rows: Ints, given: Mapping[str, Array], unmatched: str, what: str
) -> InputError:
    more = f", nor are those of {len(rows) - 1:,} more rows" if len(rows) > 1 else ""
    known = [
        f" Their {plural} are {listing(dict.fromkeys(given[name].tolist()), 3)}."
        for name, plural in {"image": "images", "query": "phrases"}.items()
        if name in given and str(getattr(truth, name)[rows[0]]) not in given[name].astype(str)
    ]
    remedy = "Add it under the truth's names"
    if len(rows) < truth.n:
        remedy += f", or pass {option('missing_predictions', 'empty')} to score it as empty"
    return InputError(
        f"{truth.describe(what, int(rows[0]))} is not among the {what}s{more}.{''.join(known)} "
        + (unmatched or f"{remedy}.")
    )


def _shared_by_phrases(truth: Truth, positions: Ints, what: str) -> list[Message]:
    if truth.query is None:
        return []
    pairs = key_codes([positions, truth.query], truth.n)[positions >= 0]
    if len(np.unique(pairs)) == len(np.unique(positions[positions >= 0])):
        return []
    return [Message(f"The {what}s are not named by phrase, so one serves several phrases.")]


def pairing_notes(
    truth: Truth, positions: Ints, true_area: Floats, images: Array | None
) -> list[Message]:
    """Say what either side has and the other lacks."""
    notes = []
    if (missed := (positions < 0) & (true_area > 0)).any():
        first = truth.describe("prediction", int(np.argmax(missed)))
        more = f", as are those of {missed.sum() - 1:,} more rows" if missed.sum() > 1 else ""
        notes.append(Message(f"{first} is missing and taken as empty{more}.", "missing"))
    if images is not None and truth.image is not None:
        images = np.unique(images)
        if unlisted := np.count_nonzero(locate(images, np.unique(truth.image)) < 0):
            some = f"{unlisted:,} of {len(images):,} predicted images"
            note = f"Not scored: {some}, which have no true region among those scored."
            notes.append(Message(note, "left_out"))
    return notes


class UnlistedPredictions(NamedTuple):
    positions: Ints  # among the predictions
    image: Array
    label: Array | None

    @classmethod
    def of(cls, truth: object, images: Array | None, labels: Array | None) -> "UnlistedPredictions":
        """From the image and label of each prediction. Only labels that the truth has count."""
        if not isinstance(truth, Masks) or truth._listed[0] is None or images is None:
            return cls(np.arange(0), np.array([], str), None)
        true_images, true_labels = truth._listed
        assert true_images is not None
        columns = [(true_images, images)]
        scored = np.ones(len(images), bool)
        if labels is None or true_labels is None or truth.label is None:
            labels = None
        else:
            labels = spelled_like(labels, truth.label)[0]
            columns.append((true_labels, labels))
            scored = locate(labels, np.unique(truth.label)) >= 0
        true, predicted = shared_keys(columns, len(true_images), len(images))
        found = np.flatnonzero(scored & ~np.isin(predicted, true))
        return cls(found, images[found], None if labels is None else labels[found])

    def added_to(self, truth: Masks, image_size: ArrayLike, sizes: Ints | None = None) -> Masks:
        """The truth with an empty mask for each, as large as the user says or else as `sizes`."""
        if truth.image is None or not len(self.positions):
            return truth
        if image_size is not None:
            sizes = image_sizes(image_size, self.image, len(self.image))
        usual = truth.image_size.max(axis=0)
        sizes = np.tile(usual, (len(self.image), 1)) if sizes is None else sizes
        size_of = dict(zip(self.image.astype(str).tolist(), sizes, strict=True))
        size_of |= dict(zip(truth.image.astype(str).tolist(), truth.image_size, strict=True))
        images = self.image.astype(str).tolist()
        if self.label is not None:
            keys = list(zip(images, self.label.astype(str).tolist(), strict=True))
        else:
            labels = [None] if truth.label is None else np.unique(truth.label).astype(str).tolist()
            keys = [(image, label) for image in images for label in labels]
        return truth._with_empty_masks({key: size_of[key[0]] for key in keys})

    def ambiguity(self, what: str, predicts: Callable[[int], bool]) -> Message | None:
        """The error for a score that counts false regions, if one of these may be such a one."""
        first = next((at for at, one in enumerate(self.positions) if predicts(int(one))), None)
        if first is None:
            return None
        more = f", nor have {len(self.positions) - 1:,} more" if len(self.positions) > 1 else ""
        prediction = describe_region(f"predicted {what}", first, self.image, self.label)
        return Message(
            f"{prediction} has no true mask{more}. Choose:\n"
            f"  If the finding is absent there: {option('missing_truth', 'empty')}\n"
            f"  If those are not to be scored: {option('missing_truth', 'drop')}",
            "no_truth",
        )


def check_missing_truth(rule: str) -> None:
    check_choice("missing_truth", rule, get_args(MissingTruth))
