"""`read_masks`: masks from a folder, JSON, a table of run lengths or outlines."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from fastcxr._runtime.errors import InputError, message_of
from fastcxr._runtime.types import ArrayLike
from fastcxr.detection.coco_records import is_coco
from fastcxr.io.boxes.files import read_boxes
from fastcxr.io.formats.sources import PathLike, SourceFile
from fastcxr.io.formats.tables import holds_json
from fastcxr.io.maps.annotations.chexlocalize import SIZE_KEY, holds_masks, masks_in_document
from fastcxr.io.maps.annotations.outlines import has_outline, true_masks_of_outlines
from fastcxr.io.maps.annotations.run_lengths import (
    RunLengthHints,
    masks_of_run_lengths,
    run_length_table,
)
from fastcxr.io.maps.arrays.folders import holds_arrays
from fastcxr.io.maps.arrays.mask_folders import masks_in_folder
from fastcxr.io.reader import Reader
from fastcxr.localization.inputs.masks import Masks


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
    if has_outlines and has_outline(file := read_boxes(path, reader=reader)).any():
        return true_masks_of_outlines(file, image_size, candidates)
    raise InputError(
        f"{os.fspath(path)} holds no masks. Pass outlines, a table with EncodedPixels, or JSON "
        'that maps each image id to its labels, and each to {"size": [height, width], "counts": '
        "...}. For boxes, use read_boxes.",
        kind="no_masks",
    )


def masks_if_any(
    path: PathLike | SourceFile, reader: Reader, hints: RunLengthHints
) -> Masks | None:
    """None for a file of another kind, such as a table of boxes."""
    source = reader.source(path)
    text = reader.utf8(source) if holds_json(source) else b""
    if b'"counts"' in text or SIZE_KEY.encode() in text:
        document = reader.json(source)
        if not (isinstance(document, dict) and any(map(holds_masks, document.values()))):
            return None
        try:
            return masks_in_document(document)
        except InputError as error:
            raise InputError(message_of(error).at(source.name)) from None
    table = run_length_table(source, reader)
    return None if table is None else masks_of_run_lengths(*table, hints)
