"""Which files of a folder hold boxes, and what the classes in them are called."""

import glob
import os
import shlex
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.patients import as_array
from fastcxr.detection.inputs.other_libraries import is_coco
from fastcxr.io.boxes.box_file import BoxFile, BoxHints
from fastcxr.io.boxes.layouts import xml_files
from fastcxr.io.boxes.layouts.box_columns import box_columns
from fastcxr.io.boxes.layouts.text_lines import holds_lines
from fastcxr.io.formats import sources
from fastcxr.io.formats.grids import is_image_name
from fastcxr.io.formats.sources import PathLike, SourceFile
from fastcxr.io.labels.given_names import read_names
from fastcxr.io.matching.ids import as_text, patients_by_name
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.two_readings import Reading, only_reading

BOX_SUFFIXES = (".txt", ".json", ".xml")  # of a file for each image

# Where labelImg, Ultralytics and Darknet keep the names of the classes.
_NAME_FILES = ("classes.txt", "data.yaml", "data.yml", "dataset.yaml", "obj.names")
_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_LISTS = {"boxes", "bboxes", "pred_instances"}

Layout = Literal["lines", "lists", "voc", "whole"]  # the last is one file for all images


class FolderFiles(NamedTuple):
    """Files of one layout, by their paths within the folder."""

    layout: Layout
    files: dict[PurePosixPath, SourceFile]

    @property
    def top(self) -> str:
        """The deepest folder that holds them all."""
        return os.path.commonpath([path.parent for path in self.files]).replace(os.sep, "/")

    @property
    def by_image(self) -> dict[str, SourceFile]:
        top = self.top
        found: dict[str, SourceFile] = {}
        for path, file in self.files.items():
            first = found.setdefault(
                str(path.relative_to(top).with_name(sources.plain_name(path).stem)), file
            )
            if first is not file:
                problem = f"{first.name} and {file.name} are for one image. Keep one of them."
                raise InputError(problem, kind="no_file")
        return found


def box_files_in(folder: PathLike, pattern: str | None, reader: Reader) -> FolderFiles:
    """The one set of files that holds boxes. Files of any other kind are named in a note."""
    name = os.fspath(folder)
    by_layout: dict[Layout, dict[PurePosixPath, SourceFile]] = {}
    others = []
    for path in sources.files_in(folder):
        inner, suffix = (
            PurePosixPath(path.relative_to(folder).as_posix()),
            sources.plain_name(path).suffix.lower(),
        )
        if suffix not in (*BOX_SUFFIXES, *_TABLES) or path.name in _NAME_FILES:
            continue
        if pattern is None or _matches(inner, pattern):
            file = sources.decompress(str(path), sources.read_bytes(path))
            if layout := _layout_of(file, reader):
                by_layout.setdefault(layout, {})[inner] = file
            else:
                others.append(inner)
    if any(path.parent.name == "labels" for path in by_layout.get("lines", ())):
        by_layout.get("whole", {}).pop(PurePosixPath("predictions.json"), None)  # Ultralytics' copy
    readings = [
        reading
        for layout, files in by_layout.items()
        for reading in _readings(name, FolderFiles(layout, files), pattern)
    ]
    if not readings:
        wanted = "file of boxes" if pattern is None else f"file of boxes like {pattern}"
        problem = f"{name} holds no .txt, .json or .xml {wanted}. Pass the folder that does."
        raise InputError(problem, kind="no_file")
    found = only_reading(f"{name} holds several sets of boxes.", readings, kind="two_box_sets")
    if others:
        reader.note(f"{name}: found no boxes in {listing(others)}.", "skipped")
    reader.record_folder(folder, {str(path): file.name for path, file in found.files.items()})
    return found


def _matches(path: PurePosixPath, pattern: str) -> bool:
    """As a shell does, in any case: only **/ reaches into subfolders."""
    is_deep = "**/" in pattern
    same_depth = len(path.parts) == len(PurePosixPath(pattern).parts)
    plain = pattern.replace("**/", "").lower()
    return (is_deep or same_depth) and fnmatchcase(str(path).lower(), plain)


def _layout_of(file: SourceFile, reader: Reader) -> Layout | None:
    if file.suffix == ".txt":
        return "lines" if holds_lines(reader.text(file)) else None
    if file.suffix == ".xml":
        roots: dict[str, Layout] = {xml_files.VOC: "voc", xml_files.CVAT: "whole"}
        return roots.get(xml_files.parse_xml(file).tag)
    if file.suffix == ".json":
        document = reader.json(file)
        if is_coco(document):
            return "whole"
        if isinstance(document, dict) and {"shapes", "imagePath"} <= document.keys():
            problem = f"{file.name} is LabelMe's JSON, which is not read. Export it as COCO or VOC."
            raise InputError(problem, kind="no_file")
        if isinstance(document, dict) and _LISTS & document.keys():
            return "lists"
    with suppress(InputError):  # such as a log of the training, which need not be a table
        return "whole" if box_columns(Reader().table(file)) else None
    return None


def _readings(name: str, found: FolderFiles, pattern: str | None) -> list[Reading[FolderFiles]]:
    """Files in several subfolders may be one set, or several splits or models."""

    def reading(files: FolderFiles, chosen: str, description: str) -> Reading[FolderFiles]:
        flag = f"--box-files {shlex.quote(f'{name}={chosen}')}"
        return Reading(files, description, option("files", chosen, flag=flag))

    if found.layout == "whole":
        return [
            reading(
                found._replace(files={path: file}), glob.escape(str(path)), f"they are in {path}"
            )
            for path, file in found.files.items()
        ]
    top, suffix = PurePosixPath(found.top), next(iter(found.files.values())).suffix
    places: dict[str, int] = {}
    for path in found.files:
        first, *deeper = path.relative_to(top).parts
        inner = f"{glob.escape(first)}/**/*{suffix}" if deeper else f"*{suffix}"
        chosen = str(PurePosixPath(glob.escape(str(top)), inner))
        places[chosen] = places.get(chosen, 0) + 1
    every = reading(found, f"**/*{suffix}", f"they are in all {len(found.files):,} {suffix} files")
    if len(places) == 1 or pattern is not None:
        return [every]
    parts = (
        reading(found, place, f"they are in {place} ({n:,} of them)") for place, n in places.items()
    )
    # A subfolder that repeats the files beside it is another model's or another reader's.
    beside = {path.name for path in found.files if path.parent == top}
    repeats = any(path.name in beside for path in found.files if path.parent != top)
    return [*parts] if repeats else [every, *parts]


def with_names_of_classes(
    found: BoxFile, held: FolderFiles, hints: BoxHints, reader: Reader
) -> BoxFile:
    """From the folders of the boxes or the two above them, as in data/labels/val."""
    top = Path(found.name, held.top)
    inner = (Path(found.name, path.parent) for path in held.files)
    near = dict.fromkeys([*inner, top, *top.absolute().parents[:2]])
    usual = [path for above in near for name in _NAME_FILES if (path := above / name).is_file()]
    readings: dict[tuple[tuple[str, str], ...], Reading[Path]] = {}
    for path in usual if hints.class_names is None else [Path(hints.class_names)]:
        if "\nkpt_shape" in "\n" + reader.text(path):
            problem = f"{path} says that {found.name} holds key points, which are not read."
            raise InputError(f"{problem} Write each line's box alone.", kind="box_line")
        names = read_names(path, reader)
        flag = f"--class-names {shlex.quote(f'{found.name}={path}')}"
        if any(number != name for number, name in names.items()):
            choice = option("class_names", os.fspath(path), flag=flag)
            readings.setdefault(tuple(names.items()), Reading(path, f"{path} is right", choice))
    if not readings:
        return found
    problem = f"The classes of {found.name} have different names in several files."
    path = only_reading(problem, readings.values(), kind="two_class_lists")
    reader.note(f"{found.name}: took the names of the classes from {path}.", "class_names")
    return replace(found, label_names=dict(next(iter(readings))))


def with_background_images(truth: BoxFile, held: FolderFiles, reader: Reader) -> BoxFile:
    """YOLO needs no file for an image without a box. Its images lie beside the files of boxes, or
    in the same place under images as those under labels.
    """
    folder = Path(truth.name, held.top).absolute()
    parts = list(folder.parts)
    if "labels" in parts[-2:]:
        parts[-1 if parts[-1] == "labels" else -2] = "images"
    stems = {
        path.stem: path
        for place in {folder, Path(*parts)}
        for path in (sources.files_in(place) if place.is_dir() else ())
        if path.parent == place and is_image_name(path.name)
    }
    known = as_text(truth.images)
    if not (new := sorted(stems.keys() - set(known))) or not set(known) <= stems.keys():
        return truth
    text = f"{len(new):,} images in {stems[new[0]].parent} have no file of boxes, and so no box."
    reader.note(f"{truth.name}: {text}", "added_images")
    images = as_array(as_text([*known, *new]))
    boxed = np.asarray(truth.boxes.image).astype(str).astype(images.dtype)
    return replace(
        truth.with_columns(image=boxed), images=images, patients=patients_by_name(images, images)
    )
