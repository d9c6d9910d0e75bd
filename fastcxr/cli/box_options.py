"""The options that say how to read coordinates, for every command that takes a file of boxes."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr.cli.options import by_file, option

if TYPE_CHECKING:
    from fastcxr.io.boxes.box_file import BoxFile
    from fastcxr.io.reader import Reader

BoxFormats: TypeAlias = Annotated[
    list[str] | None,
    option(
        "[FILE=]FORMAT",
        "xyxy, xywh or cxcywh, for files that do not show it. With FILE=, overrides that file.",
    ),
]
BoxUnits: TypeAlias = Annotated[
    list[str] | None,
    option("[FILE=]UNIT", "pixels or fractions. [default: fractions if most boxes stay under 1.5]"),
]
ClassOffsets: TypeAlias = Annotated[
    list[str] | None,
    option("[FILE=]N", "Add -1, 0 or 1 to the models' class ids, if the truth counts otherwise."),
]
BoxFiles: TypeAlias = Annotated[
    list[str] | None,
    option("[FOLDER=]PATTERN", "Which files of a folder hold the boxes, as in 'val/*.txt'."),
]
ClassNames: TypeAlias = Annotated[
    list[str] | None, option("[FOLDER=]FILE", "The file that names the class ids of a folder.")
]


def read_box_files(
    paths: Sequence[Path],
    *,
    reader: "Reader",
    box_format: BoxFormats,
    box_units: BoxUnits,
    class_offset: ClassOffsets = None,
    box_files: BoxFiles = None,
    class_names: ClassNames = None,
) -> list["BoxFile"]:
    """The first path is the truth's."""
    from fastcxr.io.boxes.box_file import BoxHints
    from fastcxr.io.boxes.reading import read_box_file

    formats = _by_path("--box-format", box_format, ("xyxy", "xywh", "cxcywh"), paths)
    units = _by_path("--box-units", box_units, ("pixels", "fractions"), paths)
    offsets = _by_path("--class-offset", class_offset, ("-1", "0", "1", "+1"), paths)
    patterns = _by_path("--box-files", box_files, None, paths)
    name_files = _by_path("--class-names", class_names, None, paths)
    any_folder = any(map(os.path.isdir, paths))
    files: list[BoxFile] = []
    for path in paths:
        unit = units.get(path, units.get(None))
        normalized = unit and unit == "fractions"
        offset = offsets.get(path, offsets.get(None) if files else None)
        hints = BoxHints(
            formats.get(path), formats.get(None), normalized, not files, offset and int(offset)
        )
        takes_shared = path.is_dir() or not any_folder  # with no folder, the reader refuses them
        pattern, names = (
            given.get(path, given.get(None) if takes_shared else None)
            for given in (patterns, name_files)
        )
        files.append(read_box_file(path, hints._replace(files=pattern, class_names=names), reader))
    if (given := formats.get(None)) and files and all(f.boxes.format != given for f in files):
        raise InputError(
            f"--box-format {given} was not used, as every file shows another format. To override "
            f"one, pass --box-format {shlex.quote(f'{paths[-1]}={given}')}; or leave it out.",
            kind="unused_override",
        )
    return files


def _by_path(
    flag: str, given: list[str] | None, choices: tuple[str, ...] | None, paths: Sequence[Path]
) -> dict[Path | None, Any]:
    """The key None stands for all files."""
    found: dict[Path | None, str] = {}
    for file, value in by_file(given).items():
        if choices:
            check_choice(flag, value := value.lower(), choices)
        named = [path for path in paths if os.path.normpath(file) in (str(path), path.name)]
        if file != "*" and not named:
            raise InputError(f"{flag} names {file}, which is no file of boxes. Check the spelling.")
        found |= dict.fromkeys([None] if file == "*" else named, value)
    return found
