"""Spelling the images, labels and phrases of a file of predictions as the truth does."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import locate
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.findings import name_key
from fastcxr.detection.numbering import factorize
from fastcxr.io.boxes.base import BoxFile, with_columns
from fastcxr.io.boxes.class_ids import class_names, counted_as
from fastcxr.io.formats.overrides import Overrides, column_option
from fastcxr.io.matching.findings import check_synonyms, match_findings, true_names
from fastcxr.io.matching.ids import as_array, as_text, match_ids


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
    """Whatever the truth does not have keeps its own spelling."""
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

    def rekeyed(mapping: Mapping[Any, Any] | None) -> dict[Any, Any] | None:
        return None if mapping is None else {new_id[key]: value for key, value in mapping.items()}

    return replace(
        found,
        boxes=with_columns(boxes, **changes),
        images=images,
        may_be_shifted=found.may_be_shifted and not any(map(reader.is_renamed, found.used_labels)),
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
        meant |= class_names(numbers, truth, found, reader)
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
