"""`read_masks`: masks from a folder, JSON, a table of run lengths or outlines."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import ArrayLike
from fastcxr.data.boxes import Boxes
from fastcxr.detection.inputs.other_libraries import is_coco
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.boxes.joining import join_boxes
from fastcxr.io.boxes.layouts.box_rows import TWO_PATIENTS
from fastcxr.io.boxes.reading import read_boxes
from fastcxr.io.formats.frames import NamedFrame, is_frame
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.formats.tables import holds_json
from fastcxr.io.maps.annotations.chexlocalize import masks_in_json
from fastcxr.io.maps.annotations.outlines import has_outline, true_masks_of_outlines
from fastcxr.io.maps.annotations.run_lengths import (
    RunLengthHints,
    masks_of_run_lengths,
    run_length_table,
)
from fastcxr.io.maps.arrays.folders import UnhashedReader, holds_arrays
from fastcxr.io.maps.arrays.mask_folders import masks_in_folder
from fastcxr.io.matching.ids import patients_by_name, positions
from fastcxr.io.matching.patients import find_patients
from fastcxr.io.reader import Reader, TableSource, reader_with, side_tables, with_role
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.localization.inputs.masks import Masks


def read_masks(
    path: TableSource,
    *,
    labels: Sequence[str] = (),
    classes: Mapping[int, Any] | ArrayLike = None,
    image_size: ArrayLike = None,
    run_lengths: Literal["relative", "absolute"] | None = None,
    pattern: str | Sequence[str] = (),
    candidates: Literal["union", "top_score"] | None = None,
    metadata: TableSource | Sequence[TableSource] = (),
    columns: Mapping[str, str] | None = None,
    reader: Reader | None = None,
) -> Masks:
    """Masks from a folder of pictures or .npy files, from JSON, run lengths or outlines.

    Parameters
    ----------
    path : str, path or data frame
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
    metadata : path, data frame or a list of them, optional
        Tables of image ids, with their patients or with columns such as sex, for `Score.by`.
    columns : mapping, optional
        From a role to its column, where that cannot be guessed, as {"patient": "pid"}.
    reader : Reader, optional
        Holds overrides, and gets notes on what was guessed.

    Returns
    -------
    Masks
        With their images and any labels. Scores on them know their patients and attributes.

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
    reader = reader_with(reader or UnhashedReader(), columns)
    source = with_role(path, "masks")
    name = source.name if isinstance(source, NamedFrame | SourceFile) else os.fspath(source)
    patterns = [pattern] if isinstance(pattern, str) else pattern
    is_folder = not is_frame(source) and os.path.isdir(name)
    if is_folder and (patterns or holds_arrays(Path(name), as_masks=True)):
        masks = masks_in_folder(Path(name), labels, classes, patterns, reader)
        images = images_of(masks, name, None)
    elif len(labels) or classes is not None:
        raise InputError(
            f"{name} names its labels itself. Leave out labels= and classes=.",
            kind="unused_override",
        )
    elif is_folder:
        masks, images = _outlines(name, image_size, candidates, reader)
    else:
        masks, images = _masks_in_file(source, name, image_size, run_lengths, candidates, reader)
    joined = join_boxes(images, [], reader, metadata=side_tables(metadata))
    reader.check_columns(columns or ())
    return masks._with_cohort(joined.cohort)


def _masks_in_file(
    path: TableSource,
    name: str,
    image_size: ArrayLike,
    run_lengths: str | None,
    candidates: str | None,
    reader: Reader,
) -> tuple[Masks, BoxFile]:
    """The masks, and their images as `images_of` gives them."""
    source = path if isinstance(path, NamedFrame) else reader.source(path)
    if isinstance(source, SourceFile) and (masks := masks_in_json(source, reader)) is not None:
        return masks, images_of(masks, name, None)
    if (table := run_length_table(source, reader)) is not None:
        hints = RunLengthHints(
            lambda _, in_table: in_table if image_size is None else image_size, run_lengths
        )
        masks = masks_of_run_lengths(*table, hints)
        return masks, images_of(masks, name, table[0])
    if isinstance(source, SourceFile) and (
        source.suffix == ".xml" or (holds_json(source) and is_coco(reader.json(source)))
    ):
        return _outlines(name, image_size, candidates, reader)
    raise _no_masks(name)


def _outlines(
    path: str, image_size: ArrayLike, candidates: str | None, reader: Reader
) -> tuple[Masks, BoxFile]:
    file = read_boxes(path, reader=reader)
    if not has_outline(file).any():
        raise _no_masks(path)
    return true_masks_of_outlines(file, image_size, candidates), file


def _no_masks(name: str) -> InputError:
    return InputError(
        f"{name} holds no masks. Pass outlines, a table with EncodedPixels, or JSON that maps each "
        'image id to its labels, and each to {"size": [height, width], "counts": ...}. For boxes, '
        "use read_boxes.",
        kind="no_masks",
    )


def images_of(masks: Masks, name: str, sheet: InputSheet | None) -> BoxFile:
    """The images of masks, as a file without boxes, so that they are selected and described alike.

    `sheet` is the table of run lengths, if they came from one.
    """
    images = np.array(list(dict.fromkeys(np.asarray(masks.image).tolist())))
    no_boxes = Boxes(np.empty((0, 4)), format="xyxy")
    file = BoxFile(name, no_boxes, images, lambda _: name, patients_by_name(images, images))
    if sheet is None:
        return file
    ids = sheet.ids(sheet.require_id())
    if (patients := find_patients(sheet, ids.name)) is not None:
        file = replace(file, patients=sheet.by_key(ids, patients, TWO_PATIENTS))
    # An image's rows are joined, so only a column in which they agree can select or group.
    first_rows = sheet.frame[positions(ids, ids)]
    agreeing = (column for column in sheet.frame if column.equals(first_rows[column.name]))
    sheet = replace(sheet, frame=first_rows.select(agreeing))
    image_of_row = ids.to_numpy().astype(str)
    return replace(file, sheet=sheet, image_of_row=image_of_row, row_of_box=np.arange(0))
