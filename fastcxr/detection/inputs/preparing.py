"""Checking true and predicted boxes against each other, and numbering their images and labels."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import as_ids, encode, locate
from fastcxr._runtime.messages import option
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.data.boxes import Boxes, IdColumn, id_column, with_columns
from fastcxr.data.crowding import MAX_PAIRS, check_crowding
from fastcxr.data.findings import respelled, with_sets_listed
from fastcxr.data.frame import Frame, as_frame
from fastcxr.detection.inputs.mistakes import check_reading
from fastcxr.detection.inputs.model_frame import framed
from fastcxr.detection.inputs.no_finding import is_no_finding, with_no_finding
from fastcxr.detection.inputs.other_libraries import BoxesLike, as_boxes
from fastcxr.detection.inputs.prepared_boxes import CodedBoxes, ImageSize, PreparedBoxes
from fastcxr.detection.merging import check_merged


def prepare(
    truth: BoxesLike,
    predicted: BoxesLike,
    images: ArrayLike,
    labels: ArrayLike,
    image_size: ImageSize | None,
    frame: Frame | None,
    *,
    no_finding: bool = False,
    box_for_each_phrase: bool = False,
    checked: bool = True,
) -> PreparedBoxes:
    """With `no_finding`, images that have no true box become a label of their own.

    With `box_for_each_phrase`, a true box counts once for each phrase that it has, even if the
    predictions have no phrases. Unless `checked`, likely slips in the input are let through.
    """
    declared = None if images is None else as_ids(_as_list(images), "images")
    true, listed = as_boxes(truth, "truth", declared)
    found, named = as_boxes(
        predicted, "predicted", declared if listed is None else listed, truth=truth
    )
    if image_size is None:
        image_size = getattr(truth, "image_size", None) or None  # as `read_boxes` found it
    if listed is not None:
        declared = listed if declared is None else _joined([declared, listed])
    names, rank, true_rows, found_rows = _number_images(true, found, declared)

    true_phrases, found_phrases = id_column(true, "query"), id_column(found, "query")
    if found_phrases and not true_phrases:
        raise InputError(
            "The predicted boxes have phrases (query=), but the true boxes have none. "
            "Give both their phrases for grounding, or neither for detection."
        )
    blank = not len(found) and found.label is None
    grounded = true_phrases is not None and (found_phrases is not None or blank)
    if checked and named is not None:
        _check_lists_every_image(predicted, found, named, names)
    if checked and true.radiologist is not None:
        check_merged(true if grounded or box_for_each_phrase else with_columns(true, query=None))
    label_names, true_labels, found_labels = _number_labels(true, found, grounded)
    prepared = PreparedBoxes(
        CodedBoxes(true, true_rows, true_labels),
        CodedBoxes(found, found_rows, found_labels),
        names,
        rank,
        np.arange(len(names), dtype=np.int32),
        label_names,
        grounded,
        image_size,
        notes=() if true.cohort is None else true.cohort.provenance.notes,
        cohort=true.cohort,
    )
    if grounded:
        prepared = _group_by_phrase(prepared)
    _check_crowding(prepared)
    prepared = framed(prepared, as_frame(frame))
    wanted = None if labels is None else _as_labels(labels, prepared.labels)
    if no_finding:
        prepared = with_no_finding(prepared)
        # Last, wherever it sorts, so that models that do and do not predict it list labels alike.
        wanted = wanted or tuple(sorted(prepared.labels, key=is_no_finding)) or None
    elif wanted is None and any(map(is_no_finding, prepared.labels)):
        wanted = tuple(label for label in prepared.labels if not is_no_finding(label))
    prepared = prepared if wanted is None else _keep_labels(prepared, wanted)
    if checked:
        check_reading(prepared, labels_given=labels is not None)
    return prepared


def _check_crowding(prepared: PreparedBoxes) -> None:
    sides = prepared.truth, prepared.predicted
    if np.bincount(sides[0].sample).max(initial=0) * len(sides[1].boxes) > MAX_PAIRS:
        keys = [side.sample.astype(np.int64) * prepared.n_classes + side.label for side in sides]
        groups, group = np.unique(np.concatenate(keys), return_inverse=True)
        counts = (
            np.bincount(side, minlength=len(groups)) for side in np.split(group, [len(keys[0])])
        )
        images = prepared.images[prepared.row[groups // prepared.n_classes]]
        check_crowding(next(counts), next(counts), images.__getitem__)


def _as_list(given: ArrayLike) -> ArrayLike:
    if isinstance(given, str):
        return [given]
    return list(given) if isinstance(given, Mapping | set | type({}.keys())) else given


def _as_labels(given: ArrayLike, known: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(as_ids(_as_list(given), "labels").astype(str).tolist())
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"{option('labels', list(names))} must name one label or more, each of them once.",
            kind="option",
        )
    listed = with_sets_listed(names)
    spelled = respelled(listed, known)
    return tuple(spelled.get(name, name) for name in listed)


def _joined(parts: Iterable[Array]) -> Array:
    filled = [part for part in parts if len(part)] or [np.empty(0, np.int64)]
    if len({part.dtype.kind for part in filled}) > 1:
        filled = [part.astype(str) for part in filled]
    return np.concatenate(filled)


def _number_images(
    truth: Boxes, predicted: Boxes, declared: Array | None
) -> tuple[Array, Array, Array, Array]:
    """The rows' ids and canonical ranks, and the row of each true and predicted box."""
    columns = []
    for boxes, name in ((truth, "true"), (predicted, "predicted")):
        if (column := id_column(boxes, "image")) is None and len(boxes):
            raise InputError(f"The {name} boxes do not name their images. Pass Boxes(image=...).")
        columns.append(column or IdColumn(*np.empty((2, 0), np.int64)))
    (true_ids, true_codes), (found_ids, found_codes) = columns
    listed = true_ids[:0] if declared is None else factorize(declared)[0]
    names, codes = encode(_joined([listed, true_ids]))
    if not len(names):
        raise InputError(
            f"The truth has no images. Pass true boxes, or list the images in {option('images')}."
        )
    rank: Array = np.arange(len(names))
    true_rows = codes[len(listed) :]
    if len(listed) == len(names):  # the user's order, so that arrays of groups line up with it
        rank = codes[: len(listed)]
        names, true_rows = names[rank], np.argsort(rank)[true_rows]
    found_rows = locate(found_ids, names)
    if (found_rows < 0).any():
        strays = np.flatnonzero(found_rows[found_codes] < 0)
        box, unknown = strays[0], factorize(found_codes[strays])[0]
        raise InputError(
            f"Predicted boxes, first in row {box}, lie on images that the truth does not have: "
            f"{listing(found_ids[unknown])}. The truth's look like {listing(names[:2])}. List "
            f"images that have no true box in {option('images')}, or leave those predictions out."
        )
    return names, rank, _recoded(true_rows, true_codes), _recoded(found_rows, found_codes)


def _recoded(new: ArrayLike, codes: Array) -> Array:
    return np.asarray(new, np.int32).take(codes)


def _number_labels(
    truth: Boxes, predicted: Boxes, grounded: bool
) -> tuple[tuple[str, ...], Array, Array]:
    sides = (truth, predicted)
    unused = grounded and id_column(truth, "label") is None
    columns = [None if unused else id_column(side, "label") for side in sides]
    if columns[0] and columns[1] and columns[0][0].dtype.kind == columns[1][0].dtype.kind == "U":
        found = columns[1][0].tolist()
        spelled = respelled(found, columns[0][0].tolist())
        columns[1] = columns[1]._replace(
            distinct=np.array([spelled.get(name, name) for name in found], str)
        )
    names, _ = encode(_joined(column[0] for column in columns if column))
    codes = []
    for side, column, name in zip(sides, columns, ("true", "predicted"), strict=True):
        if column:
            codes.append(_recoded(locate(column[0], names), column[1]))
        elif len(names) <= 1 or not len(side):
            codes.append(np.zeros(len(side), np.int32))
        elif grounded:
            codes.append(np.full(len(side), -1, np.int32))  # until its phrase gives it one
        else:
            raise InputError(
                f"The {name} boxes have no labels, but the others have {listing(names)}. Pass "
                "Boxes(label=...) for both, or for neither to score all boxes as one class."
            )
    return tuple(names.astype(str).tolist()), codes[0], codes[1]


def _group_by_phrase(prepared: PreparedBoxes) -> PreparedBoxes:
    """Make each phrase on an image a sample, whose boxes all take its true boxes' label."""
    truth, predicted, n_true = prepared.truth, prepared.predicted, len(prepared.truth.boxes)
    queries = list(filter(None, (id_column(side.boxes, "query") for side in (truth, predicted))))
    phrases, codes = factorize(_joined(column.distinct for column in queries))
    by_side = np.split(codes, [len(queries[0].distinct)])
    phrase = np.concatenate([new[old.codes] for new, old in zip(by_side, queries, strict=False)])
    rows = np.concatenate([truth.sample, predicted.sample]).astype(np.int64)
    pairs, sample = factorize(rows * len(phrases) + phrase)
    n_true_pairs = int(sample[:n_true].max(initial=-1)) + 1
    label = np.full(len(pairs), prepared.n_classes, np.int32)
    np.minimum.at(label, sample[:n_true], truth.label)
    extra = sample[n_true:] >= n_true_pairs
    np.minimum.at(label, sample[n_true:][extra], predicted.label[extra])
    if extra.any():
        box = n_true + int(np.argmax(extra))
        note = (
            f"{len(pairs) - n_true_pairs:,} predicted phrases have no true box on their image, "
            f"such as {str(phrases[phrase[box]])!r} on {prepared.images[rows[box]]}."
        )
        if (label < 0).any():
            raise InputError(
                f"{note} Spell phrases as the truth does, or give the predictions labels, so that "
                "these boxes can count as false."
            )
        with_new_phrase = n_true + np.flatnonzero(phrase[n_true:] > phrase[:n_true].max(initial=-1))
        unpredicted = np.flatnonzero(~np.isin(sample[:n_true], sample[n_true:]))
        for box in with_new_phrase[np.isin(rows[with_new_phrase], rows[unpredicted])][
            :1000
        ].tolist():
            true_phrases = phrases[phrase[unpredicted[rows[unpredicted] == rows[box]]]]
            _check_spelling(str(phrases[phrase[box]]), true_phrases, prepared.images[rows[box]])
        has_new_phrase = bool(len(with_new_phrase))
        prepared = prepared.noting(
            f"{note} Their boxes count as false.",
            "implausible" if has_new_phrase else "remark",
            warning=has_new_phrase,
        )
    if mixed := len(np.unique(sample[:n_true][label[sample[:n_true]] != truth.label])):
        prepared = prepared.noting(
            f"{mixed:,} phrases have true boxes of several labels, and count under the first.",
            "remark",
        )
    prepared = replace(
        prepared,
        truth=CodedBoxes(truth.boxes, sample[:n_true], label[sample[:n_true]]),
        predicted=CodedBoxes(predicted.boxes, sample[n_true:], label[sample[n_true:]]),
        row=(pairs // max(len(phrases), 1)).astype(np.int32),
    )
    in_use = tuple(prepared.labels[code] for code in np.unique(label)) if prepared.labels else ()
    return _keep_labels(prepared, in_use) if in_use else prepared


def _check_spelling(phrase: str, unpredicted: Array, image: object) -> None:
    """A phrase that no true box has, which is nearly one that its image has no prediction for."""
    for true in get_close_matches(phrase, unpredicted.astype(str).tolist(), 1, 0.75):
        raise InputError(
            f"On the image {image}, the true phrase {true!r} has no prediction, and the predicted "
            f"{phrase!r} is no phrase of the truth. Spell it as the truth does, or remove it.",
            kind="misspelt_phrase",
        )


def _keep_labels(prepared: PreparedBoxes, wanted: tuple[str, ...]) -> PreparedBoxes:
    """The boxes of the `wanted` labels, in their order."""
    truth, predicted = prepared.truth, prepared.predicted
    if not prepared.labels and len(wanted) > 1 and len(truth.boxes) + len(predicted.boxes):
        raise InputError(
            f"{option('labels')} names several labels, but the boxes have none. Give them labels."
        )
    position = {label: code for code, label in enumerate(wanted)}
    new = np.array([position.get(label, -1) for label in prepared.labels or wanted[:1]], np.int32)
    dropped = [label for label in prepared.labels if label not in position]
    if len(dropped) == len(prepared.labels) and not all(map(is_no_finding, dropped)):
        raise InputError(
            f"No box has any of the labels {listing(wanted)}. They have {listing(dropped)}."
        )
    if dropped:
        prepared = prepared.noting(
            f"Boxes with these labels are left out: {listing(dropped, 14)}.", "left_out"
        )
    truth, predicted = (
        side._replace(label=new[side.label]).only(new[side.label] >= 0)
        for side in (truth, predicted)
    )
    no_finding = -1 if prepared.no_finding < 0 else int(new[prepared.no_finding])
    return replace(prepared, truth=truth, predicted=predicted, labels=wanted, no_finding=no_finding)


def _check_lists_every_image(predicted: Any, found: Boxes, named: Array, images: Array) -> None:
    """A list that has an entry for an image without a box must have one for every image."""
    with_boxes = id_column(found, "image")
    has_bare_image = with_boxes is not None and 0 < len(with_boxes.distinct) < len(named)
    if not getattr(predicted, "lists_every_image", has_bare_image):
        return
    if len(absent := images[locate(images, named) < 0]):
        raise InputError(
            f"The predictions list their images, and lack {len(absent):,} of the {len(images):,}, "
            f"such as {listing(absent[:2])}. If the model found nothing there, give them entries "
            "without boxes, or use read_boxes(missing_predictions='empty'). If it never saw them, "
            "leave them out of the truth.",
            kind="no_prediction",
        )
