"""Masks in folders, in CheXlocalize's JSON, in tables of run lengths, and beside boxes."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fastcxr._runtime.errors import InputError, listing, message_of
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.data.findings import finding_key
from fastcxr.data.image_sizes import MAX_SIDE
from fastcxr.detection.coco_records import is_coco
from fastcxr.io.boxes.files import read_boxes
from fastcxr.io.formats.readings import Reading, undecided
from fastcxr.io.formats.sheet import InputSheet
from fastcxr.io.formats.sources import PathLike, SourceFile
from fastcxr.io.formats.tables import holds_json, is_binary
from fastcxr.io.maps import naming
from fastcxr.io.maps.folders import holds_arrays, map_entries
from fastcxr.io.maps.map_files import PICKLES, SAMPLE, MapEntry
from fastcxr.io.maps.names import TrueNames, spelled_as
from fastcxr.io.maps.naming import Claim, pattern_option
from fastcxr.io.maps.outlines import outlined, true_masks_of_outlines
from fastcxr.io.maps.run_lengths import (
    RUN_LENGTH_COLUMNS,
    RunLengthHints,
    columns_of_run_lengths,
    masks_of_run_lengths,
)
from fastcxr.io.matching.findings import KNOWN_KEYS
from fastcxr.io.reader import Reader
from fastcxr.localization import Masks
from fastcxr.localization.names import describe
from fastcxr.localization.rle import is_rle, read_size

SIZE_KEY = "img_size"

_RUN_LENGTHS = re.compile(rb"encoded[ _.-]?pixels", re.IGNORECASE)


def read_masks(
    path: PathLike,
    *,
    labels: Sequence[str] = (),
    classes: Mapping[int, Any] | ArrayLike = None,
    image_size: ArrayLike = None,
    run_lengths: Literal["relative", "absolute"] | None = None,
    pattern: str | Sequence[str] = (),
    candidates: Literal["union", "top_score"] | None = None,
    reader: Reader | None = None,
) -> Masks:
    """Masks from a folder of pictures or .npy files, from JSON, run lengths or outlines.

    Parameters
    ----------
    path : str or path
        JSON is {image: {label: COCO RLE}}, or {image: {"img_size": [h, w], label: polygons}}.
        A table has an `EncodedPixels` column. In a folder, a file is named `IMAGE`, `LABEL/IMAGE`
        or `IMAGE_LABEL`, maybe ending in `_mask`. Outlines are COCO's, YOLO's or CVAT's, and those
        of one image and label are joined.
    labels : list of str, optional
        For a folder: the labels in the files' names, unless they are usual findings.
    classes : mapping or list, optional
        For a folder of class indexes: `{1: "Lung", 2: "Heart"}`, or the indexes alone.
    image_size : int, (height, width) or mapping, optional
        For a table or outlines. With SIIM's relative run lengths, the default is its 1024 x 1024.
    run_lengths : {"relative", "absolute"}, optional
        For a table that does not show it: whether a start counts from the run before, as in SIIM,
        or from the first pixel.
    pattern : str or list of str, optional
        For a folder: read only the files that are so named, as in "masks/IMAGE_seg.png".
    candidates : {"union", "top_score"}, optional
        For outlines of one image and label whose scores differ: which make its mask.
    reader : Reader, optional
        Holds overrides, and gets notes on what was guessed.

    Returns
    -------
    Masks
        With their images, and labels if there are any.

    Examples
    --------
    >>> import pathlib, tempfile, fastcxr as fx
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "train-rle.csv")
    ...     _ = path.write_text("ImageId,EncodedPixels\\na,-1\\nb,5000 3 1020 4")
    ...     masks = fx.io.read_masks(path)
    >>> fx.mask_overlap(masks, masks).true_area.tolist()
    [0.0, 7.0]
    """
    reader, patterns = reader or Reader(), [pattern] if isinstance(pattern, str) else pattern
    if os.path.isdir(path) and (patterns or holds_arrays(Path(path), as_masks=True)):
        return masks_in_folder(Path(path), labels, classes, patterns, reader)
    if len(labels) or classes is not None:
        raise InputError(
            f"{os.fspath(path)} names its own labels. Leave out labels= and classes=.",
            kind="unused_override",
        )
    has_outlines = os.path.isdir(path)
    if not has_outlines:
        source = reader.source(path)
        hints = RunLengthHints(
            lambda _, sizes: sizes if image_size is None else image_size, run_lengths
        )
        if (masks := masks_if_any(source, reader, hints)) is not None:
            return masks
        has_outlines = source.suffix == ".xml" or (
            holds_json(source) and is_coco(reader.json(source))
        )
    if has_outlines and outlined(file := read_boxes(path, reader=reader)).any():
        return true_masks_of_outlines(file, image_size, candidates)
    raise InputError(
        f"{os.fspath(path)} holds no masks. Pass outlines, a table with EncodedPixels, or JSON "
        'that maps each image id to its labels, and each to {"size": [height, width], "counts": '
        "...}. For boxes, use read_boxes.",
        kind="no_masks",
    )


def masks_in_folder(
    folder: Path, labels: Sequence[str], classes: Any, patterns: Sequence[str], reader: Reader
) -> Masks:
    entries = map_entries(folder)
    entries = [entry for entry in entries if entry.extension.lower() not in PICKLES] or entries
    known = naming.keys_of(labels, reader) if labels else KNOWN_KEYS if classes is None else ()
    claims = _true_claims(entries, known, bool(labels), patterns, folder, reader)
    if unlabelled := [claim for claim in claims if claim.label is None]:
        if labels:
            raise InputError(
                f"{folder / unlabelled[0].entry.name} has none of the labels {listing(labels)} in "
                f"its name. Name each mask IMAGE_LABEL or LABEL/IMAGE, or correct "
                f"{option('labels')}.",
                kind="unknown_label",
            )
        if len(unlabelled) < len(claims):
            raise _partly_labelled(claims, unlabelled[0], folder)
        if classes is None:
            reader.note(
                f"{folder}: each file is one image's mask, with no label ({option('labels')})."
            )
    reader.record_folder(folder, {one.entry.stem: folder / one.entry.name for one in claims})
    found = None
    if not unlabelled:
        spellings: dict[str, str] = {}
        written = [
            spellings.setdefault(finding_key(str(one.label)), str(one.label)) for one in claims
        ]
        given = TrueNames(None, np.array(labels) if labels else None, None)
        found = spelled_as(given, None, written, "The masks' names", reader)[1]
    try:
        stored, images = [one.entry.stored for one in claims], [one.image for one in claims]
        return Masks(stored, image=images, label=found, classes=classes)
    except InputError as error:
        message = message_of(error).at(folder)
        series = _series(claims)
        if (
            0
            < len(masks := [key for key, some in series.items() if _are_masks(some)])
            < len(series)
        ):
            others = (
                f" If only some of the files are masks, pass {pattern_option(folder, masks[:9])}"
            )
            raise InputError(message.marked + others, kind=message.kind) from None
        raise InputError(message, kind=message.kind) from None


def _true_claims(
    entries: Sequence[MapEntry],
    known: Any,
    is_given: bool,
    patterns: Sequence[str],
    folder: Path,
    reader: Reader,
) -> list[Claim]:
    """The masks of a folder, whose own names are the only list of images."""
    claims = naming.claims_of(entries, naming.splitter(known))
    images = {claim.image for claim in claims if claim.label}
    is_partly = any(claim.label is None and claim.image not in images for claim in claims)
    # In Pneumonia-12.png, the finding may well be a part of the image's id.
    is_in_id = any(re.match("LABEL[^/]", claim.pattern) for claim in claims)
    has_label = any("LABEL" in pattern for pattern in patterns)
    if not (is_given or has_label) and (is_in_id or (is_partly and patterns)):
        claims = naming.claims_of(entries, naming.splitter(()))
    at_top = {claim.image for claim in claims if "/" not in claim.image}
    for at, claim in enumerate(claims):  # old/a.png beside a.png is no other image
        if (last := claim.image.rpartition("/")[2]) in at_top:
            claims[at] = naming.in_folders(claim, last)._replace(image=last)
    if patterns:
        claims = naming.by_patterns(claims, patterns, str(folder))
    claims = _without_radiographs(claims, folder, reader)
    row_of: dict[str, int] = {}
    claims = [one._replace(row=row_of.setdefault(one.image, len(row_of))) for one in claims]
    return naming.without_rivals(claims, MapEntry.could_be_mask, str(folder), reader)


def _series(claims: Sequence[Claim]) -> dict[str, list[Claim]]:
    """By their pattern, with the first of any folders in their images' names."""
    found = defaultdict(list)
    for claim in claims:
        top, slash, _ = claim.image.partition("/")
        is_below = slash and claim.entry.stem.startswith(f"{top}/")
        found[f"{top}/{claim.pattern}" if is_below else claim.pattern].append(claim)
    return found


def _are_masks(claims: Sequence[Claim]) -> bool:
    return any(claim.entry.could_be_mask() for claim in claims[:SAMPLE])


def _without_radiographs(claims: list[Claim], folder: Path, reader: Reader) -> list[Claim]:
    """As in images/a.jpg beside masks/a.png: each mask's radiograph is in one other subfolder."""
    series = {key: some for key, some in _series(claims).items() if "/" in some[0].image}
    images = {key: {one.image.partition("/")[2] for one in some} for key, some in series.items()}
    if len(series) != 2:
        return claims
    for masks, others in (tuple(series), tuple(series)[::-1]):
        is_beside = images[masks] <= images[others]
        if is_beside and _are_masks(series[masks]) and not _are_masks(series[others]):
            reader.note(
                f"{folder}: left out the files named {others}, which are no masks.", "left_out"
            )
            left_out = {claim.entry.name for claim in series[others]}
            return [claim for claim in claims if claim.entry.name not in left_out]
    return claims


def _partly_labelled(claims: Sequence[Claim], unlabelled: Claim, folder: Path) -> InputError:
    labelled = [claim for claim in claims if claim.label]
    patterns = list(dict.fromkeys(claim.pattern for claim in labelled))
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


def masks_if_any(
    path: PathLike | SourceFile, reader: Reader, hints: RunLengthHints
) -> Masks | None:
    """None for a file of another kind, such as a table of boxes."""
    source = reader.source(path)
    text = reader.utf8(source) if holds_json(source) else b""
    if b'"counts"' in text or SIZE_KEY.encode() in text:
        document = reader.json(source)
        if not (isinstance(document, dict) and any(map(_holds_masks, document.values()))):
            return None
        try:
            return _from_document(document)
        except InputError as error:
            raise InputError(message_of(error).at(source.name)) from None
    table = run_length_table(source, reader)
    return None if table is None else masks_of_run_lengths(*table, hints)


def run_length_table(source: SourceFile, reader: Reader) -> tuple[InputSheet, str] | None:
    """With the column that holds them. None for a file of another kind."""
    is_table = is_binary(source) or ("mask" in reader.columns and not holds_json(source))
    if not (is_table or _RUN_LENGTHS.search(reader.utf8(source), 0, 4096)):
        return None
    sheet = reader.table(source, expect=RUN_LENGTH_COLUMNS, allow_empty=is_table)
    column = sheet.find("mask", RUN_LENGTH_COLUMNS) if len(sheet) else None
    if column is None:
        return None
    rivals = [other for other in columns_of_run_lengths(sheet) if other != column]
    rivals = [other for other in rivals if not sheet.text(other).equals(sheet.text(column))]
    if rivals and not sheet.chosen("mask"):
        raise sheet.two_readings("mask", [column, *rivals], "run lengths")
    return sheet, column


def _holds_masks(entry: Any) -> bool:
    return isinstance(entry, dict) and (SIZE_KEY in entry or any(map(is_rle, entry.values())))


def regions_by_label(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """{image: {label: region}}, without the fields that describe the file or an image."""
    entries = {image: entry for image, entry in document.items() if isinstance(entry, dict)}
    labels = {
        label
        for entry in entries.values()
        for label, value in entry.items()
        if label != SIZE_KEY and (finding_key(label) in KNOWN_KEYS or _is_a_region(value))
    }
    return {
        image: {label: value for label, value in entry.items() if label in labels}
        for image, entry in entries.items()
    }


def _is_a_region(value: Any) -> bool:
    """A list of a few plain values, such as a spacing, is none."""
    if not isinstance(value, list):
        return is_rle(value)
    return (
        not value
        or isinstance(value[0], list)
        or (len(value) > 4 and not isinstance(value[0], str))
    )


def _from_document(document: Mapping[str, Any]) -> Masks:
    images, labels, masks, sizes = [], [], [], {}
    for image, entry in document.items():
        if entry is None or (isinstance(entry, list) and _is_a_region(entry)):
            raise InputError(
                f"The image {image} has no object of labels. Correct its entry.", kind="bad_mask"
            )
    for image, regions in regions_by_label(document).items():
        if (size := document[image].get(SIZE_KEY)) is not None:
            sizes[image] = _size(size, image)
        for label, mask in regions.items():
            what = describe("mask", 0, np.array([image]), np.array([label]))
            masks.append(mask if is_rle(mask) else _drawn(mask, size, what))
            images.append(image)
            labels.append(label)
    if not masks:
        raise InputError("No image has a label. Export the masks again.", kind="no_masks")
    found = Masks(masks, image=images, label=labels)
    # CheXlocalize's file of polygons leaves out the findings that an image lacks.
    return found._with_every_label(sizes) if sizes else found


def _size(size: Any, image: str) -> tuple[int, int]:
    try:
        return read_size(size, image)
    except InputError:
        problem = f"The {SIZE_KEY} of image {image} is not [height, width]: a side must be a"
        raise InputError(f"{problem} whole number up to {MAX_SIDE:,}.", kind="bad_mask") from None


def _drawn(polygons: Any, size: Any, what: str) -> dict[str, Any]:
    """Polygons filled by Pillow, as CheXlocalize fills them, and kept as RLE to spare memory."""
    from PIL import Image, ImageDraw

    if not isinstance(polygons, list) or size is None:
        raise InputError(
            f"{what} is neither COCO RLE nor polygons with an {SIZE_KEY}. Correct it.",
            kind="bad_mask",
        )
    height, width = read_size(size, what)
    canvas = Image.new("1", (width, height))
    for polygon in polygons:
        points = _points(polygon, what).ravel().tolist()
        ImageDraw.Draw(canvas).polygon(points, outline=1, fill=1)
    pixels = np.asarray(canvas.transpose(Image.Transpose.TRANSPOSE)).ravel() != 0
    ends = np.flatnonzero(np.diff(pixels, prepend=False))
    return {"size": [height, width], "counts": np.diff(ends, prepend=0, append=len(pixels))}


def _points(polygon: Any, what: str) -> Array:
    try:
        points = np.array(polygon, np.float64)
    except (TypeError, ValueError, OverflowError):
        points = np.empty(0)
    shaped = points.ndim == 2 and points.shape[1] == 2 and len(points) >= 2
    if not (shaped and (np.abs(points) <= 2 * MAX_SIDE).all()):
        raise InputError(
            f"{what} has a polygon that is not a list of [x, y] in pixels. Correct it.",
            kind="bad_mask",
        )
    return points
