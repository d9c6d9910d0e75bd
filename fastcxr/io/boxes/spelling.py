"""Spelling the images, labels, class ids and phrases of predictions as the truth does."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, collected_warnings, listing
from fastcxr._runtime.ids import locate
from fastcxr._runtime.messages import option
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.findings import VINBIGDATA, finding_key, name_key
from fastcxr.data.patients import as_array
from fastcxr.detection.inputs.mistakes import confident_sample, overlapping_classes
from fastcxr.detection.inputs.prepared_boxes import PreparedBoxes
from fastcxr.detection.inputs.preparing import prepare
from fastcxr.io.boxes.box_file import BoxFile, with_columns
from fastcxr.io.matching.finding_names import check_synonyms, match_findings, true_names
from fastcxr.io.matching.ids import as_text, match_ids
from fastcxr.io.sheets.overrides import Overrides, column_option, rename_option
from fastcxr.io.sheets.two_readings import Reading, only_reading, undecided


def find_images(
    ids: Array, file_names: Array | None, name: str, truth: BoxFile, reader: Overrides
) -> Ints:
    """Each image's position in `truth.images`, or -1. File names outrank COCO's running numbers."""
    if file_names is not None:
        among = truth.images if truth.file_names is None else truth.file_names
        found = match_ids(file_names, among, reader, name)
        if truth.file_names is not None or (found >= 0).any():
            return found
    if truth.file_names is None or not len(ids):
        return match_ids(ids, truth.images, reader, name)
    # Ultralytics numbers an image after its file's name, and COCO's own tools by its id.
    ways = {"image_id": truth.images, "file_name": truth.file_names}
    quiet = Overrides(exact_ids=reader.exact_ids)
    found_by = {way: match_ids(ids, among, quiet, name) for way, among in ways.items()}
    by_id, by_name = found_by.values()
    chosen = reader.chosen_columns("id", lambda way: way if way in ways else None, 1)
    if not chosen and (by_id >= 0).all() and (by_name >= 0).all() and (by_id != by_name).any():
        raise InputError(
            f"The images of {name} fit both the ids and the file names in {truth.name}, as other "
            f"images. Choose with {' or '.join(column_option('id', way) for way in ways)}.",
            kind="two_image_ids",
        )
    tied = (by_id >= 0).all() and (by_name >= 0).all() and chosen
    way = chosen[0] if tied else max(ways, key=lambda way: (found_by[way] >= 0).sum())
    return match_ids(ids, ways[way], reader, name)


def renamed(truth: BoxFile, predicted: Collection[str], reader: Overrides) -> BoxFile:
    """The truth under the user's new names. `predicted` are the labels that the models use."""
    new = true_names(truth.labels, predicted, reader) if reader.rename else {}
    if all(old == name for old, name in new.items()):
        return truth
    label = _respelled(truth.boxes.label, lambda ids: [new[name] for name in ids.astype(str)])
    numbered = {old: name for old, name in new.items() if old.isdecimal() and old != name}
    names = {number: new[name] for number, name in truth.label_names.items()}
    return replace(truth.with_columns(label=label), label_names=numbered | names)


def spelled_as(truth: BoxFile, found: BoxFile, reader: Overrides) -> BoxFile:
    """The predictions in the truth's spelling. What the truth does not have is left as it is."""
    found = counted_as(truth, found, reader)
    position = find_images(found.images, found.file_names, found.name, truth, reader)
    # An unmatched running number must not pass for the truth's image of that number.
    written = found.images if found.file_names is None else found.file_names
    known = np.append(truth.images.astype(str), "")
    images = as_array(as_text(np.where(position >= 0, known[position], written.astype(str))))
    boxes = found.boxes
    image = _respelled(boxes.image, lambda ids: images[locate(ids, found.images)])
    changes = {
        "image": image,
        "label": _respelled(boxes.label, lambda ids: _labels(ids, truth, found, reader)),
        "query": phrases_as(truth.boxes, image, boxes.query),
    }
    new_id = dict(zip(found.images.tolist(), images.tolist(), strict=True))

    has_named_ids = any(map(reader.is_renamed, found.used_labels))
    has_renamed_class = any(map(reader.is_renamed, truth.label_names.values()))

    def rekeyed(mapping: Mapping[Any, Any] | None) -> dict[Any, Any] | None:
        return None if mapping is None else {new_id[key]: value for key, value in mapping.items()}

    return replace(
        found,
        boxes=with_columns(boxes, **changes),
        images=images,
        may_be_shifted=found.may_be_shifted and not has_named_ids,
        may_be_reordered=found.may_be_reordered and not (has_named_ids or has_renamed_class),
        patients=rekeyed(found.patients),
        image_size=rekeyed(found.image_size),
    )


def _respelled(column: Array | None, spell: Callable[[Array], Any]) -> Array | None:
    if column is None or not len(column):
        return column
    distinct, codes = factorize(column)
    return np.asarray(spell(distinct)).take(codes)


def _labels(distinct: Array, truth: BoxFile, found: BoxFile, reader: Overrides) -> list[str]:
    given, known = distinct.astype(str).tolist(), truth.labels
    meant = {label: reader.renamed(label) for label in given}
    numbers = [label for label in given if meant[label].isdecimal()]
    if numbers and not any(label.isdecimal() for label in known):
        borrowed = class_names(numbers, truth, found, reader)
        meant |= {number: reader.renamed(name) for number, name in borrowed.items()}
    elif known and all(label.isdecimal() for label in known):
        ids = {name: number for number, name in found.label_names.items()}
        meant = {label: ids.get(name, name) for label, name in meant.items()}
    matched = match_findings(meant.values(), known, reader, found.name, final=True)
    for file, names in ((truth.name, truth.used_labels), (found.name, list(meant.values()))):
        check_synonyms(file, names, names, set(known) & set(meant.values()), reader)
    return [matched.get(meant[label], meant[label]) for label in given]


def phrases_as(truth: Any, images: Array | None, phrases: Array | None) -> Array | None:
    """Phrases agree in any case, spacing and punctuation, unless an image has both spellings.

    `truth` has an `image` and a `query` for each of its boxes.
    """
    if truth.query is None or truth.image is None or phrases is None or images is None:
        return phrases
    keys = cache(name_key)
    known: dict[tuple[str, str], set[str]] = {}
    for image, phrase in _pairs(truth.image, truth.query):
        known.setdefault((image, keys(phrase)), set()).add(phrase)

    def spelled(image: str, phrase: str) -> str:
        options = known.get((image, keys(phrase)), ())
        return next(iter(options)) if len(options) == 1 else phrase

    return np.array([spelled(*pair) for pair in _pairs(images, phrases)], dtype=str)


def _pairs(images: Array, phrases: Array) -> Iterator[tuple[str, str]]:
    return zip(images.astype(str).tolist(), phrases.astype(str).tolist(), strict=True)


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
        remedy = f"name each, as in {rename_option(unknown[0], 'NAME')}{_or_a_file_of_names(found)}"
        for offset in (-1, 1) if found.may_be_shifted else ():
            shifted = {number: names.get(str(int(number) + offset)) for number in numbers}
            if all(shifted.values()) and _lie_on_their_classes(truth, found, shifted, reader):
                raise _shifted(problem, found, offset, remedy)
        raise InputError(f"{problem} To score them, {remedy}.", kind="unnamed_class")
    return {number: names.get(number, number) for number in numbers}


def _lie_on_their_classes(
    truth: BoxFile, found: BoxFile, names: Mapping[str, str | None], reader: Overrides
) -> bool:
    """Whether, under these names for its ids, most boxes that meet a true box meet their class.

    Boxes that cannot be compared with the truth's yet are given the benefit of the doubt.
    """
    quiet = Overrides(exact_ids=reader.exact_ids, columns=reader.columns)
    position = find_images(found.images, found.file_names, found.name, truth, quiet)
    image = position[locate(np.asarray(found.boxes.image), found.images)]
    label = _respelled(found.boxes.label, lambda ids: [names.get(n, n) for n in ids.astype(str)])
    boxes = with_columns(found.boxes, image=truth.images[image], label=label, query=None)
    try:
        with collected_warnings():
            sides, size = (truth.boxes, boxes[image >= 0]), truth.image_size or None
            prepared = prepare(*sides, truth.images, None, size, None, checked=False)
        pairs = overlapping_classes(confident_sample(prepared))
    except InputError:
        return True
    return 2 * sum(count for (name, true), count in pairs.items() if name == true) > pairs.total()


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


def _or_a_file_of_names(found: BoxFile) -> str:
    if found.sheet is not None or not os.path.isdir(found.name):
        return ""
    flag = f"--class-names {shlex.quote(f'{found.name}=FILE')}"
    choice = option("class_names", flag=flag)
    return f", or list the model's classes in a file, one on each line, with {choice}"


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


def check_class_ids(truth: BoxFile, found: BoxFile, prepared: PreparedBoxes) -> None:
    """Refuse class ids whose boxes lie on other classes: they are shifted, or in another order."""
    is_doubtful = found.may_be_shifted or found.may_be_reordered
    if not is_doubtful or truth.boxes.label is None or prepared.grounded:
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
    offset, count = next(iter(steps.most_common(1)), (0, 0))
    if abs(offset) == 1 and count > max(1, 2 * steps[0], steps.total() / 2):
        if found.may_be_shifted:
            readings = [
                Reading(offset, "the ids are shifted by one", _offset(found, offset)),
                Reading(0, "the model confuses the classes", _offset(found, 0)),
            ]
            problem = f"The boxes of {found.name} lie on those of the next class in {truth.name}."
            raise undecided(problem, readings, kind="shifted_classes")
    elif found.may_be_reordered:
        _check_order(
            truth, found, {pair: n for pair, n in pairs.most_common() if pair[0] in ids}, ids
        )


def _check_order(
    truth: BoxFile, found: BoxFile, pairs: Mapping[tuple[str, str], int], ids: Mapping[str, int]
) -> None:
    """`pairs` count the boxes of a predicted class that lie on a true class, the most first."""
    on_same_class = sum(count for (name, true), count in pairs.items() if name == true)
    # Where most boxes are astray, it takes fewer of one class to show where that class went.
    enough = 2 if 3 * on_same_class < sum(pairs.values()) else 5
    meant: dict[str, str] = {}
    for (name, true), count in pairs.items():
        if count >= max(enough, 5 * pairs.get((name, name), 0)) and true not in meant.values():
            meant.setdefault(name, true)
    if len(meant) < 2:
        return
    in_other_order = _renaming({str(ids[name]): true for name, true in meant.items()})
    name, true = next(iter(meant.items()))
    readings = [
        Reading(True, "the model numbers its classes in another order", in_other_order),
        Reading(False, "the model confuses the classes", _renaming({str(ids[name]): name})),
    ]
    problem = (
        f"The boxes of {len(meant)} class ids in {found.name} lie on other classes of "
        f"{truth.name}: {ids[name]} is {name!r} there, and lies on {true!r}. Check every id "
        f"against the model's list of classes{_or_a_file_of_names(found)}."
    )
    raise undecided(problem, readings, kind="reordered_classes")


def _renaming(names: Mapping[str, str]) -> str:
    flags = " ".join(f"--rename {shlex.quote(f'{old}={new}')}" for old, new in names.items())
    return option("rename", python=f"Reader(rename={dict(names)!r})", flag=flags)
