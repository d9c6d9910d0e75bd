"""Folders with a file of boxes for each image: YOLO's or VOC-style text, or mmdetection's JSON."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from fastcxr._core.boxes import BoxFormat
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Floats
from fastcxr.io.boxes.base import (
    MAX_BOXES,
    BoxFile,
    BoxHints,
    checked_boxes,
    format_option,
    looks_normalized,
)
from fastcxr.io.boxes.per_image import read_per_image
from fastcxr.io.formats import sources
from fastcxr.io.formats.limits import check_limit
from fastcxr.io.formats.sources import PathLike, SourceFile
from fastcxr.io.labels.names import read_names
from fastcxr.io.matching.ids import as_array, as_text, patients_by_name
from fastcxr.io.reader import Reader

BOX_SUFFIXES = (".txt", ".json", ".xml")

_NAME_FILES = ("classes.txt", "data.yaml", "data.yml", "dataset.yaml", "obj.names")
_INNER_FOLDERS = ("", "labels", "preds")  # where Ultralytics and mmdetection write, under a run
_NUMBER = r"\s+([-+]?[\d.]+(?:[eE][-+]?\d+)?)"
_LINE = rf"^(.+?){_NUMBER * 4}(?:{_NUMBER})?(\s+difficult)?$"


def read_box_folder(path: PathLike, hints: BoxHints, reader: Reader) -> BoxFile:
    name = os.fspath(path)
    for folder in (Path(path, inner) for inner in _INNER_FOLDERS):
        held = [own for own in sources.files_in(folder) if own.name not in _NAME_FILES]
        for suffix in (".txt", ".json"):
            paths = [own for own in held if own.suffix.lower() == suffix]
            if not paths:
                continue
            files = [SourceFile(str(own), suffix, sources.read_bytes(own)) for own in paths]
            reader.record_folder(path, {own.name: own for own in paths})
            if suffix == ".txt":
                return _from_lines(name, folder, files, hints, reader)
            by_image = json.dumps({Path(file.name).stem: reader.json(file) for file in files})
            sheet = reader.table(SourceFile(name, suffix, by_image.encode()))
            if found := read_per_image(sheet, hints):
                return found
    problem = (
        f"{name} holds no .txt or .json file of boxes for each image. Pass the folder that does."
    )
    raise InputError(problem, kind="no_file")


def _from_lines(
    name: str, folder: Path, files: list[SourceFile], hints: BoxHints, reader: Reader
) -> BoxFile:
    """Each line is a class, four coordinates and, before or after those, perhaps a score."""
    lines = [
        (at, number, line.strip())
        for at, file in enumerate(files)
        for number, line in enumerate(reader.text(file).split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    check_limit(name, len(lines), MAX_BOXES, "boxes")
    places = [f"{files[at].name}, line {number:,}" for at, number, _ in lines]
    texts = pl.Series([line for _, _, line in lines], dtype=pl.String)
    fields = texts.str.extract_groups(_LINE).struct.unnest()
    label = fields.to_series(0).str.replace(r"^(\d+)\.0*$", "$1")
    values: Floats = fields[:, 1:6].cast(pl.Float64, strict=False).to_numpy()
    scored = ~np.isnan(values[:, 4])
    too_long = label.str.contains(r"\s[-\d.]+$").fill_null(False).to_numpy()
    if (bad := np.isnan(values[:, :4]).any(axis=1) | too_long | (scored != scored[:1])).any():
        raise InputError(
            f"{places[np.argmax(bad)]} is not a class and four coordinates, with a score on every "
            "line or on none. Write one upright box on each line, with spaces between.",
            kind="box_line",
        )
    names = _class_names(folder, reader) if label.str.contains(r"^\d+$").all() else {}
    coords, score, format = _likeliest(name, values[:, : 4 + scored.any()], label, hints, reader)
    images = as_array(as_text(Path(file.name).stem for file in files))
    crowd = fields.to_series(6).is_not_null()
    boxes = checked_boxes(
        name,
        coords,
        format,
        hints,
        reader,
        places.__getitem__,
        image=images[[at for at, _, _ in lines]],
        label=as_array(label),
        score=score if len(lines) or hints.is_truth else np.empty(0),
        crowd=crowd.to_numpy() if crowd.any() else None,
    )
    place = partial(list.__getitem__, [file.name for file in files])
    return BoxFile(name, boxes, images, place, patients_by_name(images, images), label_names=names)


def _class_names(folder: Path, reader: Reader) -> dict[str, str]:
    """From the folder or the two above it, as in data/labels/val or data/valid/labels."""
    for above in (folder, *folder.absolute().parents[:2]):
        for path in (above / name for name in _NAME_FILES):
            if path.is_file():
                reader.note(f"{folder}: took the names of the classes from {path}.", "class_names")
                return read_names(path, reader)
    return {}


def _likeliest(
    name: str, values: Floats, label: pl.Series, hints: BoxHints, reader: Reader
) -> tuple[Floats, Floats | None, BoxFormat]:
    """The coordinates, scores and format under which the fewest lines are impossible."""
    splits: dict[str, tuple[Floats, Floats | None]] = {"": (values, None)}
    if values.shape[1] == 5:
        splits = {" and a score": (values[:, :4], values[:, 4])}
        splits[" after a score"] = values[:, 1:], values[:, 0]
    given, is_yolo = hints.format or hints.fallback, label.str.contains(r"^\d+$").all()
    readings = []
    for order, (coords, score) in splits.items():
        fractions = looks_normalized(coords)
        formats: list[BoxFormat] = ["cxcywh", "xyxy"] if fractions else ["xyxy"]
        for format in [given] if given else formats if is_yolo else formats[::-1]:
            low = coords[:, :2] - coords[:, 2:] / 2 * (format == "cxcywh")
            high = coords[:, 2:] + low * (format != "xyxy")
            wrong = (high < low) | (fractions & ((low < -0.01) | (high > 1.01)))
            misfits = wrong.any(axis=1).sum() + (0 if score is None else (abs(score) > 1).sum())
            readings.append((misfits, order, coords, score, format))
    _, order, coords, score, format = min(readings, key=lambda reading: reading[0])
    if len(values):
        text = f"{name}: read each line as a class and {format}{order} ({format_option('FORMAT')})."
        reader.note(text, "box_format")
    return coords, score, format
