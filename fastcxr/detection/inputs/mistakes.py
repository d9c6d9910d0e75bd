"""Mistakes in the input that would pass for a poor model.

Predicted boxes may fit the truth only in another unit, format or scale, or under another name.
"""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.data.boxes import FORMATS, as_corners
from fastcxr.data.frame import Frame
from fastcxr.data.image_sizes import check_units
from fastcxr.detection.inputs.prepared_boxes import CodedBoxes, PreparedBoxes
from fastcxr.detection.matcher.matches import Matched

_SAMPLE = 2000  # of the most confident boxes
_PLACES_SAMPLE = 400  # smaller, since every score pays for it
_MOST_PAIRS = 1_000_000
_ENOUGH = 5  # so many boxes of one class do not lie on another class by chance
_ENOUGH_IMAGES = 10  # nor do boxes fit by chance on so many images


def check_reading(
    prepared: PreparedBoxes, labels_given: bool, files: tuple[str, str] = ("", "")
) -> None:
    """`files` name the truth and the predictions, for flags that work as typed."""
    check_units(prepared.truth.boxes, prepared.predicted.boxes)
    if not labels_given:
        _check_names(prepared)
    if min(len(prepared.truth.boxes), len(prepared.predicted.boxes)) >= _ENOUGH_IMAGES:
        _check_places(confident_sample(prepared, _PLACES_SAMPLE), files)


def confident_sample(prepared: PreparedBoxes, size: int = _SAMPLE) -> PreparedBoxes:
    """Some of the most confident boxes and the truth on their images, in one unit."""
    truth, found = prepared.truth, prepared.predicted
    n_boxes, score = len(found.boxes), found.boxes.score
    if n_boxes > size:
        some = np.arange(0, n_boxes, max(n_boxes // (20 * size), 1))
        some = (some if score is None else some[np.argpartition(-score[some], size)])[:size]
        found = CodedBoxes(found.boxes[some], found.sample[some], found.label[some])
        is_used = np.zeros(len(prepared.row), bool)
        is_used[found.sample] = True
        truth = truth.only(is_used[truth.sample])
    return replace(prepared, truth=truth, predicted=found).in_one_frame()


def _check_places(sample: PreparedBoxes, files: tuple[str, str]) -> None:
    truth, found = sample.truth, sample.predicted
    box, true = _pairs(sample, np.flatnonzero(found.label != sample.no_finding))
    same_class = found.label[box] == truth.label[true]
    box, true = box[same_class], true[same_class]
    image, true_boxes, boxes = found.sample[box], truth.boxes[true], found.boxes[box]

    def images_with_a_hit(true_corners: Floats, found_corners: Floats) -> int:
        return len(np.unique(image[_overlap(found_corners, true_corners)]))

    def other_readings() -> Iterator[tuple[Floats, Floats, str]]:
        for side, given in enumerate((true_boxes, boxes) if sample.frame == Frame() else ()):
            for format in (format for format in FORMATS if format != given.format):
                corners = [true_boxes.xyxy, boxes.xyxy]
                corners[side] = as_corners(given.coords, format)
                typed = shlex.quote(f"{files[side] or 'FILE'}={format}")
                flag = option("format", format, flag=f"--box-format {typed}")
                whose = ("true", "predicted")[side]
                yield corners[0], corners[1], f"if the {whose} boxes are read with {flag}"
        swapped = "with x and y exchanged. Write x before y"
        yield true_boxes.xyxy, boxes.xyxy[:, [1, 0, 3, 2]], swapped
        sums = [corners[:, :2] + corners[:, 2:] for corners in (true_boxes.xyxy, boxes.xyxy)]
        scale = np.median(sums[0] / np.maximum(sums[1], 1e-9), axis=0)
        if np.abs(scale - 1).max() > 0.1:
            yield (
                true_boxes.xyxy,
                boxes.xyxy * np.tile(scale, 2),
                f"if x is multiplied by {scale[0]:.2f} and y by {scale[1]:.2f}, as if drawn on "
                "images of another size. Write them in the truth's pixels, or say how the model "
                f"saw the images with {option('frame', flag='--resize, --pad and --crop')}",
            )

    as_given = images_with_a_hit(true_boxes.xyxy, boxes.xyxy)
    enough = max(_ENOUGH_IMAGES, 4 * as_given)
    if len(np.unique(image)) < enough:
        return
    hits = [
        (images_with_a_hit(true_corners, found_corners), how)
        for true_corners, found_corners, how in other_readings()
    ]
    if (best := max(hits))[0] >= enough:
        raise InputError(
            f"The boxes of {files[1] or 'the model'} hit a true box on {as_given:,} of the images "
            f"that were tried, but on {best[0]:,} {best[1]}.",
            kind="misplaced_boxes",
        )


def _check_names(prepared: PreparedBoxes) -> None:
    """A class that the truth lacks, whose boxes lie on a class that the model lacks."""
    if prepared.grounded or len(prepared.labels) < 2:
        return
    truth, found = prepared.truth, prepared.predicted
    if (is_true := np.bincount(truth.label, minlength=prepared.n_classes) > 0).all():
        return
    is_predicted = np.bincount(found.label, minlength=prepared.n_classes) > 0
    unknown_classes = replace(prepared, predicted=found.only(~is_true[found.label]))
    for (name, true), count in overlapping_classes(confident_sample(unknown_classes)).most_common():
        if count >= _ENOUGH and not is_predicted[prepared.labels.index(true)]:
            scored = [label for label, used in zip(prepared.labels, is_true, strict=True) if used]
            raise InputError(
                f"The predicted {name!r} boxes lie on true boxes of {true!r}, and each of those "
                f"labels is on one side only. If they are one finding, {_renaming(name, true)}; "
                f"if not, pass {option('labels', scored)}.",
                kind="misnamed_class",
            )


def _renaming(name: str, true: str) -> str:
    flag = f"pass --rename {shlex.quote(f'{name}={true}')}"
    return option("rename", python="change their labels", flag=flag)


def _pairs(prepared: PreparedBoxes, boxes: Array) -> tuple[Array, Array]:
    """Each of some predicted boxes, with each true box of its image."""
    truth, found = prepared.truth, prepared.predicted
    order = np.argsort(truth.sample, kind="stable")
    starts, ends = np.searchsorted(truth.sample[order], found.sample[boxes] + [[0], [1]])
    counts = np.where(np.cumsum(ends - starts) <= _MOST_PAIRS, ends - starts, 0)
    box = boxes.repeat(counts)
    return box, order[np.arange(len(box)) + (starts + counts - np.cumsum(counts)).repeat(counts)]


def _overlap(found_corners: Floats, true_corners: Floats) -> Bools:
    """Whether each pair of corners has an IoU above 0.5."""
    low, high = (
        np.maximum(found_corners[:, :2], true_corners[:, :2]),
        np.minimum(found_corners[:, 2:], true_corners[:, 2:]),
    )
    areas = sum(
        (side[:, 2:] - side[:, :2]).clip(0).prod(axis=1) for side in (found_corners, true_corners)
    )
    return np.asarray(3 * (high - low).clip(0).prod(axis=1) > areas)


def overlapping_classes(
    prepared: PreparedBoxes, boxes: Array | None = None
) -> Counter[tuple[str, str]]:
    """For some predicted boxes, each one's class and that of a true box with an IoU above 0.5.

    Its own class comes before any other.
    """
    truth, found = prepared.truth, prepared.predicted
    box, true = _pairs(prepared, np.arange(len(found.boxes)) if boxes is None else boxes)
    hit = _overlap(found.boxes[box].xyxy, truth.boxes[true].xyxy)
    met: dict[int, int] = {}
    for one, label in zip(box[hit].tolist(), truth.label[true[hit]].tolist(), strict=True):
        if met.get(one) != found.label[one]:
            met[one] = label
    names = prepared.labels
    return Counter((names[found.label[one]], names[label]) for one, label in met.items())


def noting_misnamed(prepared: PreparedBoxes, matched: Matched) -> PreparedBoxes:
    """With a warning if a class finds none of its own true boxes, and several of another's."""
    unmatched = [matches.box[:_SAMPLE] for matches in matched.by_label if not matches.hit.any()]
    if prepared.grounded or len(prepared.labels) < 2 or not unmatched:
        return prepared
    pairs = overlapping_classes(prepared, np.concatenate(unmatched))
    enough = _ENOUGH if len(unmatched) < len(matched.by_label) else 2
    for (name, true), count in pairs.most_common():
        if count >= enough and (name, name) not in pairs:
            text = (
                f"The predicted {name!r} boxes lie on true boxes of {true!r}, and never of their "
                f"own class. If they mean that, {_renaming(name, true)}."
            )
            return prepared.noting(text, "implausible", warning=True)
    return prepared
