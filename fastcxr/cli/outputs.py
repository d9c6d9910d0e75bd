"""Keeping a command's outputs apart from its inputs, and from each other."""

import os
from collections.abc import Iterable
from pathlib import Path

from fastcxr._runtime.errors import InputError
from fastcxr.io.formats.sources import files_in


def check_writable(output: Path, others: Iterable[Path]) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file to write.")
    if not output.parent.is_dir():
        raise InputError(
            f"{output} cannot be written: there is no folder {output.parent}. Make it."
        )
    if any(_same(output, other) for other in others):
        raise InputError(f"{output} is named for two outputs. Give each its own file.")


def check_apart(output: Path, inputs: Iterable[Path], patterns: Iterable[str]) -> None:
    """An output must not replace an input, nor become one when the command is run again."""
    if output.exists() and not output.is_file():  # a device or a pipe
        return
    for path in inputs:
        if _same(output, path):
            raise InputError(f"{output} is one of the inputs. Write to another file.")
        if path.is_dir() and _belongs_to(output, path):
            raise InputError(
                f"{output} belongs to the folder {path}, which is one of the inputs. Write to a "
                "file outside it."
            )
    for pattern in patterns:
        folder, name = os.path.split(os.path.expanduser(pattern))
        whole = os.path.join(os.path.realpath(folder), name)
        if any(place.match(whole) for place in _places(output)):
            raise InputError(
                f"{output} fits the pattern {pattern}, so the next run would read it as an input. "
                "Give it another name."
            )


def _same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _places(output: Path) -> tuple[Path, Path]:
    """Where its name is, and where its content goes. They differ for a link."""
    return Path(os.path.realpath(output.parent), output.name), Path(os.path.realpath(output))


def _belongs_to(output: Path, folder: Path) -> bool:
    """The folder may reach it through a link to a file or to a subfolder."""
    files = files_in(folder)
    folders = {os.path.realpath(parent) for parent in {folder, *(file.parent for file in files)}}
    if any(str(parent) in folders for place in _places(output) for parent in place.parents):
        return True
    return output.exists() and any(_same(output, file) for file in files)
