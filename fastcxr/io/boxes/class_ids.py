"""The findings behind a model's class ids, and signs that they are not the truth's."""

import shlex
from collections import Counter
from dataclasses import replace

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.findings import VINBIGDATA, finding_key
from fastcxr.detection.prepared import PreparedBoxes
from fastcxr.detection.slips import confident_sample, overlapping_classes
from fastcxr.io.boxes.base import BoxFile
from fastcxr.io.formats.overrides import Overrides, rename_option
from fastcxr.io.formats.readings import Reading, only_reading, undecided
from fastcxr.io.matching.ids import as_array, as_text


def _has_vinbigdata_ids(truth: BoxFile) -> bool:
    usual = {str(number): finding_key(name) for number, name in enumerate(VINBIGDATA)}
    names = truth.label_names
    return bool(names) and all(finding_key(name) == usual.get(n) for n, name in names.items())


def shifted_by(found: BoxFile, offset: int) -> BoxFile:
    label = np.asarray(found.boxes.label) + offset
    return replace(found.with_columns(label=label), class_offset=offset, first_class=None)


def counted_as(truth: BoxFile | None, found: BoxFile, reader: Overrides) -> BoxFile:
    """Ultralytics writes each class + 1, so that its 1 is the truth's first class."""
    if found.first_class != 1 or not found.may_be_shifted:
        return found
    if all(map(reader.is_renamed, found.used_labels)):  # the user named each id as it is written
        return found
    readings = [
        Reading(offset, f"the truth counts from {offset + 1}", _offset(found, offset))
        for offset in (-1, 0)
    ]
    if truth is not None:
        used = set(truth.used_labels)
        ids = {*truth.label_names, *filter(str.isdecimal, used)}
        if not ids:  # names alone, which say nothing of ids
            return found
        first = truth.first_class
        if _has_vinbigdata_ids(truth) or truth.label_names.get("0", "0") in used:
            first = 0
        if first is None:
            fitting = [
                reading
                for reading in readings
                if all(str(int(number) + reading.value) in ids for number in found.used_labels)
            ]
            readings = fitting or readings
        else:
            readings = [readings[first]]
    problem = f"{found.name} is Ultralytics' file of results, whose class ids count from 1."
    if offset := only_reading(problem, readings, kind="shifted_classes"):
        text = f"{found.name}: took 1 from the class ids, as Ultralytics adds it"
        reader.note(f"{text} ({_offset(found, 0)}).", "class_names")
    return shifted_by(found, offset)


def class_names(
    numbers: list[str], truth: BoxFile, found: BoxFile, reader: Overrides
) -> dict[str, str]:
    """The findings behind class ids: by the truth's own ids, or else by VinBigData's."""
    names, known = dict(truth.label_names), truth.labels
    challenge = {str(number): name for number, name in enumerate(VINBIGDATA)}
    if _has_vinbigdata_ids(truth):
        names = challenge | names
    elif not names and found.is_submission:
        keys = set(map(finding_key, VINBIGDATA))
        if 2 * sum(finding_key(label) in keys for label in known) > len(known):
            text = f"{found.name}: read the class ids as VinBigData's, 0 to 14 ({rename_option()})."
            reader.note(text, "class_names")
            names = challenge
    if not names and len(known) == len(numbers) == 1:
        names = {numbers[0]: known[0]}
        reader.note(
            f"{found.name}: read the only class, {numbers[0]}, as {known[0]!r}.", "class_names"
        )
    if known and (unknown := [number for number in numbers if number not in names]):
        assert found.boxes.label is not None and found.boxes.image is not None
        image = found.boxes.image[np.argmax(found.boxes.label.astype(str) == unknown[0])]
        problem = (
            f"{found.name} has the class ids {listing(unknown)} (first on the image {image}), "
            f"which {truth.name} gives no name."
        )
        for offset in (-1, 1) if found.may_be_shifted else ():
            if all(str(int(number) + offset) in names for number in numbers):
                raise _shifted(problem, found, offset, rename_option(unknown[0], "NAME"))
        remedy = f"Name each, as in {rename_option(unknown[0], known[0])}."
        raise InputError(f"{problem} {remedy}", kind="unnamed_class")
    return {number: names.get(number, number) for number in numbers}


def with_class_names(found: BoxFile) -> BoxFile:
    """For a folder, whose lines have class ids and whose names are in a file of their own."""
    ids, names = as_text(np.asarray(found.boxes.label)), found.label_names
    if unknown := sorted(set(ids.unique()) - names.keys()):
        problem = (
            f"{found.name} has the class ids {listing(unknown)}, and names for {listing(names)}."
        )
        if found.may_be_shifted and "0" not in ids and str(int(unknown[0]) - 1) in names:
            raise _shifted(problem, found, -1, "add the names")
        raise InputError(f"{problem} Add the other names to that file.", kind="unnamed_class")
    return found.with_columns(label=as_array(ids.replace(names)))


def _shifted(problem: str, found: BoxFile, offset: int, otherwise: str) -> InputError:
    return InputError(
        f"{problem} The ids look shifted by one. If they are, pass {_offset(found, offset)}; if "
        f"not, {otherwise}.",
        kind="shifted_classes",
    )


def _offset(found: BoxFile, offset: int) -> str:
    """The flag that shifts the ids, as they now are, by `offset`."""
    total = found.class_offset + offset
    typed = shlex.quote(f"{found.name}={total}")
    return option("class_offset", total, flag=f"--class-offset {typed}")


def check_shift(truth: BoxFile, found: BoxFile, prepared: PreparedBoxes) -> None:
    """Refuse class ids whose boxes lie on the neighbouring class far more than on their own."""
    if not found.may_be_shifted or truth.boxes.label is None or prepared.grounded:
        return
    pairs = overlapping_classes(confident_sample(prepared))
    ids = {name: int(number) for number, name in truth.label_names.items() if number.isdecimal()}
    if _has_vinbigdata_ids(truth):
        ids = {name: number for number, name in enumerate(VINBIGDATA)} | ids
    ids |= {name: int(name) for pair in pairs for name in pair if name.isdecimal()}
    steps: Counter[int] = Counter()
    for (name, true), count in pairs.items():
        if name == true or {name, true} <= ids.keys():
            steps[0 if name == true else ids[true] - ids[name]] += count
    for offset, count in steps.most_common(1):
        if abs(offset) == 1 and count > max(1, 2 * steps[0]):
            readings = [
                Reading(offset, "the ids are shifted by one", _offset(found, offset)),
                Reading(0, "the model confuses the classes", _offset(found, 0)),
            ]
            problem = f"The boxes of {found.name} lie on those of the next class in {truth.name}."
            raise undecided(problem, readings, kind="shifted_classes")
