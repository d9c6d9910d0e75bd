"""Writes a file whole or not at all, in the format that its name asks for."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.files import atomic_writer
from fastcxr.display.formats import office

SUFFIXES = (".csv", ".json", ".md", ".tex", ".html", ".txt", ".xlsx", ".docx")
PER_ROW_SUFFIXES = (".csv", ".xlsx")


def check_suffix(path: str | os.PathLike[str], known: Collection[str] = SUFFIXES) -> str:
    """The suffix by which a format is picked. Commands check it before the work starts."""
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise InputError(
            f"The format of {os.fspath(path)!r} cannot be told from its name. End it in one of "
            f"{', '.join(known)}."
        )
    if suffix in office.LIBRARIES:
        office.library_for(suffix)
    return suffix


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, (text.removesuffix("\n") + "\n").encode())


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    with whole_file(path) as stream:
        stream.write(content)


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    try:
        with atomic_writer(Path(path).expanduser()) as stream:
            yield stream
    except OSError as error:  # it names the draft, which the user has never heard of
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
