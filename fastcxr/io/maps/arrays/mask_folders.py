"""A folder of masks, whose files' names are the only list of its images and labels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing, message_of
from fastcxr._runtime.messages import option
from fastcxr.data.findings import finding_key
from fastcxr.io.maps.arrays.entries import PICKLES, SAMPLE, MapEntry
from fastcxr.io.maps.arrays.file_names import (
    NamedFile,
    by_patterns,
    in_folders,
    label_keys,
    name_files,
    pattern_option,
    splitter,
    without_duplicates,
)
from fastcxr.io.maps.arrays.folders import map_entries
from fastcxr.io.maps.true_names import TrueNames, spelled_as
from fastcxr.io.matching.finding_names import KNOWN_KEYS
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.two_readings import Reading, undecided
from fastcxr.localization.inputs.masks import Masks

_MOST_PATTERNS = 9  # that an error asks the user to type


def masks_in_folder(
    folder: Path, labels: Sequence[str], classes: Any, patterns: Sequence[str], reader: Reader
) -> Masks:
    entries = map_entries(folder)
    entries = [entry for entry in entries if entry.extension.lower() not in PICKLES] or entries
    known = label_keys(labels, reader) if labels else KNOWN_KEYS if classes is None else ()
    files = _mask_files(entries, known, bool(labels), patterns, folder, reader)
    if unlabelled := [file for file in files if file.label is None]:
        if labels:
            raise InputError(
                f"{folder / unlabelled[0].entry.name} has none of the labels {listing(labels)} in "
                f"its name. Name each mask IMAGE_LABEL or LABEL/IMAGE, or correct "
                f"{option('labels')}.",
                kind="unknown_label",
            )
        if len(unlabelled) < len(files):
            raise _partly_labelled(files, unlabelled[0], folder)
        if classes is None:
            reader.note(
                f"{folder}: each file is one image's mask, with no label ({option('labels')})."
            )
    reader.record_folder(folder, {one.entry.stem: f"{folder}/{one.entry.name}" for one in files})
    found = None
    if not unlabelled:
        spellings: dict[str, str] = {}
        written = [
            spellings.setdefault(finding_key(str(one.label)), str(one.label)) for one in files
        ]
        given = TrueNames(None, np.array(labels) if labels else None, None)
        found = spelled_as(given, None, written, "The masks' names", reader)[1]
    try:
        stored = [one.entry.stored for one in files]
        images = [one.image for one in files]
        return Masks(stored, image=images, label=found, classes=classes)
    except InputError as error:
        message = message_of(error).at(folder)
        remedy = _stray_file_remedy(files, folder)
        raise InputError(message.marked + remedy, kind=message.kind or "bad_mask") from None


def _stray_file_remedy(files: Sequence[NamedFile], folder: Path) -> str:
    """For an error's end, if pictures such as plots or radiographs lie among the masks."""
    series = _by_pattern(files)
    of_masks = [pattern for pattern, some in series.items() if _are_masks(some)]
    if not of_masks:
        return ""
    if len(of_masks) < len(series) and len(of_masks) <= _MOST_PATTERNS:
        # IMAGE may hold folders, so IMAGE.png does not leave out plots/a.png.
        kept = by_patterns(files, of_masks, str(folder))
        if len(kept) == sum(len(series[pattern]) for pattern in of_masks):
            return f" If only some of the files are masks, pass {pattern_option(folder, of_masks)}"
    strays = [file.entry.name for file in files if not file.entry.could_be_mask()]
    if not strays:
        return ""
    return f" Move what is no mask out of {folder}: {listing(strays, 3)}."


def _mask_files(
    entries: Sequence[MapEntry],
    known: Any,
    is_given: bool,
    patterns: Sequence[str],
    folder: Path,
    reader: Reader,
) -> list[NamedFile]:
    """The masks of a folder, whose names are the only list of images."""
    files = name_files(entries, splitter(known))
    images = {file.image for file in files if file.label}
    is_partly = any(file.label is None and file.image not in images for file in files)
    # In Pneumonia-12.png, the finding may well be a part of the image's id.
    is_in_id = any(re.match("LABEL[^/]", file.pattern) for file in files)
    has_label = any("LABEL" in pattern for pattern in patterns)
    if not (is_given or has_label) and (is_in_id or (is_partly and patterns)):
        files = name_files(entries, splitter(()))
    at_top = {file.image for file in files if "/" not in file.image}
    for at, file in enumerate(files):  # old/a.png beside a.png is no other image
        if (last := file.image.rpartition("/")[2]) in at_top:
            files[at] = in_folders(file, last)._replace(image=last)
    if patterns:
        files = by_patterns(files, patterns, str(folder))
    files = _without_radiographs(files, folder, reader)
    row_of: dict[str, int] = {}
    files = [one._replace(row=row_of.setdefault(one.image, len(row_of))) for one in files]
    return without_duplicates(files, MapEntry.could_be_mask, str(folder), reader)


def _by_pattern(files: Sequence[NamedFile]) -> dict[str, list[NamedFile]]:
    """By their pattern, with the first of any folders in their images' names."""
    found = defaultdict(list)
    for file in files:
        top, slash, _ = file.image.partition("/")
        is_below = slash and file.entry.stem.startswith(f"{top}/")
        found[f"{top}/{file.pattern}" if is_below else file.pattern].append(file)
    return found


def _are_masks(files: Sequence[NamedFile]) -> bool:
    return any(file.entry.could_be_mask() for file in files[:SAMPLE])


def _without_radiographs(files: list[NamedFile], folder: Path, reader: Reader) -> list[NamedFile]:
    """As in images/a.jpg beside masks/a.png: each mask's radiograph is in one other subfolder."""
    series = {key: some for key, some in _by_pattern(files).items() if "/" in some[0].image}
    images = {key: {one.image.partition("/")[2] for one in some} for key, some in series.items()}
    if len(series) != 2:
        return files
    for masks, others in (tuple(series), tuple(series)[::-1]):
        is_beside = images[masks] <= images[others]
        if is_beside and _are_masks(series[masks]) and not _are_masks(series[others]):
            reader.note(
                f"{folder}: left out the files named {others}, which are no masks.", "left_out"
            )
            left_out = {file.entry.name for file in series[others]}
            return [file for file in files if file.entry.name not in left_out]
    return files


def _partly_labelled(files: Sequence[NamedFile], unlabelled: NamedFile, folder: Path) -> InputError:
    labelled = [file for file in files if file.label]
    patterns = list(dict.fromkeys(file.pattern for file in labelled))
    return undecided(
        f"In {folder}, {labelled[0].entry.name} names a finding that is known, and "
        f"{unlabelled.entry.name} does not.",
        [
            Reading(
                0,
                "every file so named has its finding in that place",
                pattern_option(folder, patterns),
            ),
            Reading(1, "each whole name is an image's", pattern_option(folder, ["*"])),
        ],
    )
