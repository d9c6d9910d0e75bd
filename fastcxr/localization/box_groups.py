"""Which predicted boxes meet which rows of the truth."""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import first_difference, locate
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.crowding import check_crowding
from fastcxr.localization.names import spelled_like
from fastcxr.localization.pairing import unmet_labels
from fastcxr.localization.truth import Truth, column_of, shared_keys


class BoxGroups(NamedTuple):
    """Rows of one image, label and phrase share their boxes. The pairs are never listed."""

    box: Ints  # the predicted boxes that meet any row, group by group
    a_row: Ints  # for each of those, one of its rows
    spans: Ints  # (rows, 2): each row's part of `box`


def meet(truth: Truth, predicted: Boxes, missing: str | None) -> tuple[BoxGroups, list[Message]]:
    if not len(predicted):
        return _grouped(np.arange(truth.n), np.empty(0, np.int64)), []
    sides = {
        name: (getattr(truth, name), getattr(predicted, name))
        for name in ("image", "label", "query")
    }
    shared = {name: pair for name, pair in sides.items() if all(side is not None for side in pair)}
    notes: list[Message] = []
    if "label" in shared:
        spelled, notes = spelled_like(*shared["label"][::-1])
        shared["label"] = shared["label"][0], spelled
    if "image" not in shared:
        same = len(predicted) == truth.n and all(
            first_difference(*pair) is None for pair in shared.values()
        )
        if not same:
            raise InputError(
                f"Without image ids on both sides, the {len(predicted):,} predicted boxes must go "
                f"one by one, label for label, with the {truth.n:,} rows of the truth. Give both "
                f"{column_of('image')}."
            )
        return _grouped(np.arange(truth.n), np.arange(truth.n)), notes
    of_rows, of_boxes = shared_keys(shared.values(), truth.n, len(predicted))
    groups, images = _grouped(of_rows, of_boxes), shared["image"][0]
    key = np.unique(of_rows, return_inverse=True)[1]
    true = np.bincount(key[truth.row_of_item])[key]
    check_crowding(true, np.diff(groups.spans)[:, 0], images.__getitem__)
    notes += _check_names(shared, missing)
    if unused := len(predicted) - len(groups.box):
        some = f"{unused:,} of {len(predicted):,} predicted boxes"
        note = f"Not scored: {some}, as no scored region has their {' and '.join(shared)}."
        notes.append(Message(note, "left_out"))
    if truth.label is not None and predicted.label is None:
        notes.append(
            Message("The predicted boxes have no labels, so each meets every label of its image.")
        )
    return groups, notes


def _grouped(of_rows: Ints, other: Ints) -> BoxGroups:
    """From the keys of the rows and of the predicted boxes."""
    keys, first = np.unique(of_rows, return_index=True)
    met = np.flatnonzero(np.isin(other, keys))
    box = met[np.argsort(other[met], kind="stable")]
    spans = np.column_stack(
        [np.searchsorted(other[box], of_rows, side) for side in ("left", "right")]
    )  # type: ignore[call-overload, unused-ignore]
    return BoxGroups(box, first[np.searchsorted(keys, other[box])], spans)


def _check_names(shared: dict[str, tuple[Array, Array]], missing: str | None) -> list[Message]:
    """Catch two sides that spell their images, labels or phrases differently."""
    notes = []
    for name, pair in shared.items():
        true, predicted = map(np.unique, pair)
        unmet, foreign = true[locate(true, predicted) < 0], predicted[locate(predicted, true) < 0]
        both = (
            f"The truth has the {name} {listing(unmet, 3)} and the prediction {listing(foreign, 3)}"
        )
        if len(unmet) == len(true) and name == "image":
            raise InputError(f"{both}, but none in common. Spell the ids alike.")
        if len(unmet) and name == "image":
            some = f"{len(unmet):,} of {len(true):,} images"
            notes.append(Message(f"{some} have no predicted box at all, and score 0.", "missing"))
        elif len(unmet) and len(foreign) and missing is None and true.dtype.kind != "i":
            phrases = (
                f"{both}, each without the other. Spell them alike if they are the same, and "
                f"otherwise pass {option('missing_predictions', 'empty')}."
            )
            problem = unmet_labels(true, predicted, "predicted box") if name == "label" else phrases
            raise InputError(problem, kind="unpredicted_label")
    return notes
