"""From a path to bytes and text: compression and encodings, within the limits."""

import io
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, TypeAlias

import numpy as np
from xopen import xopen

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.io.formats import limits, signatures
from fastcxr.io.sheets.overrides import Overrides

PathLike: TypeAlias = str | os.PathLike[str]

ZIP = (b"PK\x03\x04", b"PK\x05\x06")

_CHUNK = 2**24
_SAFE_BYTES = 2**28  # unpacked at once; more is first counted, and not kept
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_DOCUMENTS = {"word/document.xml": "a Word document", "ppt/presentation.xml": "a PowerPoint file"}
_LITTER = re.compile(r"\..*|.*~|~\$.*|thumbs\.db|desktop\.ini|__macosx", re.IGNORECASE)


class SourceFile(NamedTuple):
    """A file's content, out of any gzip, bzip2, xz or one-file zip."""

    name: str  # for messages
    suffix: str  # lower-case, without that of the compression
    data: bytes


def plain_name(path: PathLike) -> PurePosixPath:
    """A file's name without its folder and without .gz or the like."""
    name = PurePosixPath(os.path.basename(os.path.normpath(path)) or "_")
    return name.with_suffix("") if name.suffix.lower() in _COMPRESSED else name


def model_names(files: Sequence[PathLike]) -> list[str]:
    """Each file's name without its extension, with as many folders as tell them apart."""
    paths = [Path(file) for file in files]
    parts = [(*path.absolute().parent.parts, plain_name(path).stem) for path in paths]
    for depth in range(1, max(map(len, parts), default=0)):
        names = ["/".join(part[-depth:]) for part in parts]
        if len(set(names)) == len(names):
            return names
    names = [path.name for path in paths]
    return [f"{n} ({at})" if names.count(n) > 1 else n for at, n in enumerate(names, 1)]


@contextmanager
def opened(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file to read, with a plain message where that fails."""
    name = os.fspath(path)
    try:
        with open(path, "rb") as stream:
            yield stream
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path.", kind="no_file") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Pass a file in it.", kind="no_file") from None
    except OSError as error:
        problem = f"{name} cannot be read: {error.strerror or error}."
        raise InputError(problem, kind="no_file") from None


def files_in(folder: PathLike) -> list[Path]:
    """Every file in a folder and its subfolders, in order. The caller reads each, or stops.

    Only what an operating system or an editor leaves behind is left out. A broken link is listed,
    so that reading it fails.
    """
    return sorted(_walk(Path(folder), frozenset()), key=lambda path: path.parts)


def _walk(folder: Path, above: frozenset[str]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in above:
        raise InputError(f"{folder} links to a folder that holds it. Remove it.", kind="no_file")
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        problem = f"{folder} cannot be read: {error.strerror or error}."
        raise InputError(problem, kind="no_file") from None
    for entry in entries:
        if _LITTER.fullmatch(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, above | {real})
        else:
            yield folder / entry.name


def read_bytes(path: PathLike) -> bytes:
    with opened(path) as stream:
        limits.check_bytes(os.fspath(path), os.fstat(stream.fileno()).st_size)
        return stream.read() if stream.seekable() else b"".join(_chunks(stream, os.fspath(path)))


def _chunks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK):
        limits.check_bytes(name, size := size + len(chunk))
        yield chunk


def decompress(name: str, data: bytes) -> SourceFile:
    """Compression is known by its signature, since browsers unpack files and keep their names."""
    source, packed = SourceFile(name, plain_name(name).suffix.lower(), data), io.BytesIO(data)
    try:
        if data.startswith(ZIP):
            return _unzip(source)
        with xopen(packed, "rb", threads=0) as stream:
            if stream is packed:
                return source
            parts, size = [], 0
            for chunk in _chunks(stream, name):
                parts += [chunk] if (size := size + len(chunk)) <= _SAFE_BYTES else []
        whole = b"".join(parts) if size <= _SAFE_BYTES else None
        return source._replace(data=whole or xopen(io.BytesIO(data), "rb", threads=0).read())
    except InputError:
        raise
    except MemoryError:
        problem = f"{name} unpacks to more than the memory holds. Keep only the part to be scored."
        raise InputError(problem, kind="limit") from None
    except Exception as error:  # each codec has errors of its own
        problem = f"{name} is damaged, cut short or locked ({error}). Copy or unpack it again."
        raise InputError(problem, kind="damaged_file") from None


def _unzip(source: SourceFile) -> SourceFile:
    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
        ]
        size = sum(member.file_size for member in members)
        limits.check_bytes(source.name, size)
        names = [member.filename for member in members]
        for part, what in _DOCUMENTS.items():
            if part in names:
                raise signatures.foreign(source.name, what, "Copy its table into a spreadsheet.")
        if "[Content_Types].xml" in names or "mimetype" in names:
            return source._replace(suffix=".xlsx")
        if names and all(name.endswith(".npy") for name in names):
            return source._replace(suffix=".npz")
        if any(name.endswith("data.pkl") for name in names):
            raise pickle_refusal(source.name)
        if len(members) != 1:
            raise InputError(
                f"{source.name} holds {len(names):,} files ({listing(names)}). Unpack it, and "
                "pass the one to read.",
                kind="archive",
            )
        data = archive.read(members[0])
    return SourceFile(source.name, PurePosixPath(names[0]).suffix.lower(), data)


def pickle_refusal(name: str) -> InputError:
    return InputError(
        f"{name} holds pickled objects, which can run code when loaded, so it is not read. Save "
        "numbers with numpy.save, names as numpy.array(names, dtype=str), or a table as CSV or "
        "Parquet.",
        kind="pickle",
    )


def to_utf8(source: SourceFile, reader: Overrides) -> bytes:
    """Valid UTF-8 without a byte-order mark, with \\n for every line end."""
    name, _, data = source
    if data.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise pickle_refusal(name)
    signatures.refuse_foreign(name, data)
    lowest = np.frombuffer(data, np.int8).min(initial=1)  # 0 for a NUL, and less if not ASCII
    if needs_decoding := reader.option("encoding", name) or lowest < 0:
        data = _decoded(source, reader).lstrip("\ufeff").encode(errors="replace")
    if (needs_decoding or lowest == 0) and b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise InputError(
            f"{name}, line {line:,} has a NUL byte. Save it as CSV, Parquet or xlsx. If it is "
            f"UTF-16 without a byte-order mark, pass {option('encoding', 'utf-16-le')}.",
            kind="not_text",
        )
    if b"\r" in data:
        data = _with_line_feeds(data)
    return data


def _with_line_feeds(data: bytes) -> bytes:
    values = np.frombuffer(data, np.uint8)
    after_returns = values.take(np.flatnonzero(values == ord("\r")) + 1, mode="clip")
    if (after_returns == ord("\n")).all():  # as Windows ends lines; one byte is quicker to find
        return data.replace(b"\r", b"")
    return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _decoded(source: SourceFile, reader: Overrides) -> str:
    from ftfy import guess_bytes

    name, _, data = source
    given = reader.option("encoding", name)
    try:
        text, encoding = (data.decode(given), given) if given else guess_bytes(data)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name} cannot be read as text ({error}). Copy it again, or name its encoding, as in "
            f"{option('encoding', 'gb18030')}.",
            kind="encoding",
        ) from None
    if not given and not encoding.startswith("utf"):
        shown = encoding.removeprefix("sloppy-")
        reader.note(f"{name} is not UTF-8; read as {shown} ({option('encoding')}).", "encoding")
    return text
