"""Opening files of any format, with the user's overrides."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fastcxr._runtime import forks
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.threads import map_threads, meanwhile, thread_count
from fastcxr._runtime.types import Array
from fastcxr.data.findings import name_key
from fastcxr.io.formats import json_files, numpy_files, sources
from fastcxr.io.formats.frames import DataFrame, NamedFrame, is_frame, is_mask, read_frame
from fastcxr.io.formats.grids import Hints, never
from fastcxr.io.formats.sources import PathLike, SourceFile
from fastcxr.io.formats.tables import as_sheet, read_table
from fastcxr.io.sheets.overrides import Overrides
from fastcxr.io.sheets.sheet import InputSheet

TableSource: TypeAlias = PathLike | SourceFile | NamedFrame | DataFrame

_SLOW_BYTES = 50_000_000


def with_role(table: TableSource, role: str) -> TableSource:
    """A data frame under a name for messages, such as "the truth frame". A path has its name."""
    if is_frame(table) and not isinstance(table, NamedFrame):
        return NamedFrame(f"the {role} frame", table)
    return table


def check_table(table: TableSource) -> TableSource:
    if not (is_frame(table) or isinstance(table, str | os.PathLike | SourceFile)):
        raise InputError(
            f"A table is a path, or a data frame of pandas or Polars, and this is of type "
            f"{type(table).__name__}. Put the values in a data frame, with a column of ids.",
            kind="option",
        )
    return table


def side_tables(metadata: TableSource | Sequence[TableSource]) -> list[TableSource]:
    """The tables of `metadata=`, which is one or a list."""
    if is_frame(metadata) or isinstance(metadata, str | os.PathLike):
        return [with_role(metadata, "metadata")]
    return [with_role(table, f"metadata[{at}]") for at, table in enumerate(metadata or ())]


def reader_with(reader: "Reader | None", columns: Mapping[str, Any] | None) -> "Reader":
    """The reader for a call's `reader=` and `columns=`."""
    reader = reader or Reader()
    reader.add_columns(columns or {})
    return reader


class Reader(Overrides):
    """Overrides for what is otherwise guessed from each file, and a record of what was read.

    Each of the first five options is one value for all files, or a mapping from a file's name
    to its value, in which "*" stands for the other files.

    Parameters
    ----------
    delimiter : str, optional
        One character, "tab" or "space".
    decimal : "." or ",", optional
        The decimal mark.
    encoding : str, optional
        Any of Python's encodings.
    header_row : int, optional
        The line of the column names, counted from 1; 0 if there is none.
    sheet : str, optional
        The sheet of a workbook.
    columns : mapping, optional
        From a role, such as "id" or "patient", to a column's name, or to several names of which
        each file has one. Several "score" columns of one file are several models.
        {"patient": "none"} says that the images are independent.
    rename : mapping, optional
        From a finding's name in a file to the name that it stands for.
    exact_ids : bool
        Match ids only as they are written, with their folder, extension and case.
    common_ids : bool
        Score only the ids that all files have, where it would be an error that some lack one.

    Attributes
    ----------
    notes : list of str
        What was guessed, matched and left out.
    hashes : dict
        The SHA-256 of each file that was read.

    Notes
    -----
    Of the methods, only `check_overrides` is public.

    Examples
    --------
    >>> reader = Reader(columns={"patient": "MRN"}, decimal={"model.csv": ","})
    >>> reader.notes
    []
    """

    def record(self, path: PathLike) -> None:
        """Keep the hash of a file that is read in some other way."""
        forks.claim_polars()
        self.hashes[os.fspath(path)] = _digest(path).hex()

    def record_folder(self, path: PathLike, files: Mapping[str, PathLike]) -> None:
        """Keep one hash of the names and the content of the files that are used."""
        forks.claim_polars()
        keys = sorted(files)
        paths = [files[key] for key in keys]
        # Over small files, threads would only wait for each other.
        size = os.path.getsize(paths[0]) if paths and os.path.isfile(paths[0]) else 0
        digests = map_threads(_digest, paths, thread_count(elements=size))
        parts = (os.fsencode(k) + b"\0" + digest for k, digest in zip(keys, digests, strict=True))
        self.hashes[os.fspath(path)] = hashlib.sha256(b"".join(parts)).hexdigest()

    def source(self, path: PathLike | SourceFile) -> SourceFile:
        """A file's bytes. Every other method takes the result too, so a pipe is read once."""
        with self._opened(path) as source:
            return source

    @contextmanager
    def _opened(self, path: PathLike | SourceFile) -> Iterator[SourceFile]:
        """`source`. Another thread hashes a large file while the caller parses it."""
        forks.claim_polars()
        if isinstance(path, SourceFile):
            yield path
            return
        name, data = os.fspath(path), sources.read_bytes(path)

        def record() -> None:
            self.hashes[name] = hashlib.sha256(data).hexdigest()

        with meanwhile(record, thread_count(elements=len(data) // 64)):
            source = sources.decompress(name, data)
            if len(source.data) > _SLOW_BYTES:
                self.announce(f"Reading {source.name} ({len(source.data) / 1e6:,.0f} MB).")
            yield source

    def utf8(self, path: PathLike | SourceFile) -> bytes:
        return sources.to_utf8(self.source(path), self)

    def text(self, path: PathLike | SourceFile) -> str:
        """A file's text, with \\n for every line end."""
        return self.utf8(path).decode()

    def json(self, path: PathLike | SourceFile) -> Any:
        """A JSON document, or the list of the documents in a JSON Lines file."""
        source = self.source(path)
        documents, _ = json_files.parse_documents(source.name, self.utf8(source))
        return documents[0] if len(documents) == 1 else documents

    def arrays(self, path: PathLike, *, record: bool = True) -> Array | Mapping[str, Array]:
        """A .npy file mapped into memory, or the arrays of a .npz file, read on demand."""
        if record:
            self.record(path)
        with sources.opened(path) as stream:
            zipped = stream.read(4) in sources.ZIP
        return numpy_files.Npz(os.fspath(path), path) if zipped else numpy_files.map_npy(path)

    def table(
        self,
        path: TableSource,
        *,
        expect: Iterable[str] = (),
        header_optional: bool = False,
        allow_empty: bool = False,
        keep_blank_rows: bool = False,
        may_be_scores: Callable[[str], bool] = never,
        may_hold_labels: bool = False,
    ) -> InputSheet:
        """Any file or data frame. `expect` lists column names that mark a header, beside ids.

        With `header_optional`, a first row of words without any such name is data. A long column
        of a CSV whose name passes `may_be_scores`, and which holds scores, is kept as numbers.
        With `may_hold_labels`, a long column of 1, 0 and -1 is kept as an Enum.
        """
        check_table(path)
        chosen = [name for names in self.columns.values() for name in names]
        expected = {name_key(name) for name in (*expect, *chosen)}
        hints = Hints(None, expected, header_optional, keep_blank_rows, never, may_hold_labels)
        if isinstance(path, NamedFrame) or is_frame(path):
            forks.claim_polars()
            name, frame = path if isinstance(path, NamedFrame) else ("the data frame", path)
            grid, has_index = read_frame(name, frame)
            sheet = as_sheet(name, grid, self, hints)
            index = sheet.columns[0] if has_index and sheet.columns else None
            sheet = replace(sheet, from_frame=True, index=index)
        else:
            with self._opened(path) as source:
                hints = hints._replace(line=self.option("header_row", source.name))
                if self.option("decimal", source.name) != ",":
                    hints = hints._replace(may_be_scores=may_be_scores)
                sheet = read_table(source, self, hints)
        if not len(sheet) and not allow_empty:
            remedy = "Check how it was made." if is_frame(path) else "Export it again."
            problem = f"{sheet.name} has column names and no rows. {remedy}"
            raise InputError(problem, kind="empty_file")
        return sheet

    def id_list(self, path: TableSource, expect: Iterable[str] = ()) -> InputSheet:
        """A table with a column of ids, a bare list of them, or the names in a folder."""
        if is_mask(check_table(path)):
            raise InputError(
                "A series of True and False is no list of ids. Pass the rows to keep, as in "
                "frame[mask].",
                kind="option",
            )
        if isinstance(path, str | os.PathLike) and os.path.isdir(path):
            names = [file.relative_to(path).as_posix() for file in sources.files_in(path)]
            lines, frame = np.arange(len(names)) + 1, pl.DataFrame({"id": names}, {"id": pl.String})
            return InputSheet(os.fspath(path), frame, lines, "file", (), self)
        sheet = self.table(path, expect=expect, header_optional=True)
        if sheet.has_header or sheet.index or sheet.find("id", ()) or sheet.find("patient", ()):
            return sheet
        frame = sheet.frame.select(id=sheet.frame[sheet.id_column() or sheet.columns[0]])
        return replace(sheet, frame=frame, unnamed=())


def _digest(path: PathLike) -> bytes:
    with sources.opened(path) as stream:
        return bytes(hashlib.file_digest(stream, "sha256").digest())  # type: ignore[call-overload]
