"""Whether a folder holds maps and masks, or boxes."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from fastcxr._runtime import forks
from fastcxr._runtime.errors import InputError, message_of
from fastcxr._runtime.messages import option
from fastcxr.io.boxes.layouts.folders import BOX_SUFFIXES, box_files_in
from fastcxr.io.formats.sources import PathLike, files_in
from fastcxr.io.maps.arrays.entries import PICKLES, SAMPLE, MapEntry, entries_in
from fastcxr.io.maps.arrays.file_names import pattern_option
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.two_readings import Reading, only_reading


class UnhashedReader(Reader):
    """For a caller who keeps no reader. Hashing arrays takes longer than scoring them."""

    def record(self, path: PathLike) -> None:
        forks.claim_polars()

    def record_folder(self, path: PathLike, files: Mapping[str, PathLike]) -> None:
        forks.claim_polars()


def map_entries(folder: Path) -> list[MapEntry]:
    if not (entries := entries_in(folder)):
        raise InputError(
            f"{folder} holds no .npy files and no pictures. Check the path.", kind="no_file"
        )
    return entries


def holds_arrays(path: Path, *, as_masks: bool) -> bool:
    """Files of boxes often lie beside their radiographs, or beside pictures with boxes drawn in."""
    if not path.is_dir():
        return path.suffix.lower() in (".npy", ".npz", *PICKLES)
    suffixes = [file.suffix for file in files_in(path) if file.suffix.lower() in BOX_SUFFIXES]
    if not (suffixes and (entries := entries_in(path))):
        return not suffixes
    if (boxes := _box_pattern(path, suffixes[0])) is None:
        return True
    box_flag = option(
        "files", python="use read_boxes", flag=f"--box-files {shlex.quote(f'{path}={boxes}')}"
    )
    readings = [Reading(False, "the boxes count", box_flag)]
    fits = MapEntry.could_be_mask if as_masks else MapEntry.could_be_map
    for extension in dict.fromkeys(entry.extension for entry in entries):
        sample = [entry for entry in entries if entry.extension == extension][:SAMPLE]
        if any(map(fits, sample)):
            flag = pattern_option(path, [f"*{extension}"])
            readings.append(Reading(True, f"files such as {sample[0].name} count", flag))
    return only_reading(f"{path} holds boxes, and maps or masks too.", readings)


def _box_pattern(folder: Path, suffix: str) -> str | None:
    """Of its files that each hold one image's boxes, if there are any."""
    try:
        found = box_files_in(folder, None, Reader())
    except InputError as error:
        return f"**/*{suffix}" if message_of(error).kind == "two_box_sets" else None
    filled = [path for path, file in found.files.items() if file.data.strip()]
    return f"**/*{filled[0].suffix}" if filled and found.layout != "whole" else None
