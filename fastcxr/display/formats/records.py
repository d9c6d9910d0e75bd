"""The data formats, which hold every row unrounded: CSV, JSON and data frames."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import Message
from fastcxr._runtime.version import __version__
from fastcxr.display.formats import escape
from fastcxr.display.joining import RESULT_ID, Row, Settings

FIRST_COLUMNS = ("model", "metric", "label", "value", "low", "high")
FORMAT_VERSION = 1
MAX_JSON_BYTES = 1 << 30


def columns_of_rows(rows: Sequence[Row]) -> dict[str, list[Any]]:
    names = dict.fromkeys(rows[0] if rows else FIRST_COLUMNS)
    for name in ("part", RESULT_ID):  # which serve to load a table, and only JSON is loaded
        names.pop(name, None)
    return {name: _flat([row.get(name) for row in rows]) for name in names}


def _flat(column: list[Any]) -> list[Any]:
    """With JSON for the values that hold others."""
    nested = tuple(kind for kind in set(map(type, column)) if issubclass(kind, tuple | Mapping))
    if not nested:
        return column
    return [json.dumps(value) if isinstance(value, nested) else value for value in column]


def _as_text(cells: Sequence[Any]) -> Sequence[Any]:
    """No spreadsheet will take one for a formula."""
    safe = {cell: escape.spreadsheet(cell) for cell in set(cells) if isinstance(cell, str)}
    return list(map(safe.get, cells, cells)) if safe else cells


def to_csv(rows: Sequence[Row], notes: Sequence[str]) -> str:
    """The notes take one cell, so that any program still reads the file as a plain table."""
    columns, text = columns_of_rows(rows), io.StringIO()
    if notes and rows:
        name = "fastcxr_notes" if "notes" in columns else "notes"
        columns[name] = [" ".join(notes), *[None] * (len(rows) - 1)]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_as_text(list(columns)))
    writer.writerows(zip(*map(_as_text, columns.values()), strict=True))
    return text.getvalue()


def _typed_columns(rows: Sequence[Row]) -> dict[str, tuple[type, list[Any]]]:
    """Each column in one type, which an empty column takes from its name."""
    typed: dict[str, tuple[type, list[Any]]] = {}
    for name, values in columns_of_rows(rows).items():
        found = {type(value) for value in values if value is not None}
        kind: type
        if name in FIRST_COLUMNS[:3] or not found <= {bool, int, float}:
            kind = str
        else:
            kind = found.pop() if len(found) == 1 else float
        typed[name] = kind, [None if value is None else kind(value) for value in values]
    return typed


def to_pandas(rows: Sequence[Row]) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise ImportError("to_pandas needs pandas. Install it with: pip install pandas") from None
    dtypes: dict[type, Any] = {str: object, float: "float64", int: "Int64", bool: "boolean"}
    typed = _typed_columns(rows).items()
    return pd.DataFrame(
        {name: pd.Series(values, dtype=dtypes[kind]) for name, (kind, values) in typed}
    )


def to_polars(rows: Sequence[Row]) -> Any:
    import polars as pl

    dtypes = {str: pl.String, float: pl.Float64, int: pl.Int64, bool: pl.Boolean}
    typed = _typed_columns(rows).items()
    return pl.DataFrame([pl.Series(name, values, dtypes[kind]) for name, (kind, values) in typed])


def to_json(rows: Sequence[Row], settings: Settings, notes: Sequence[Message]) -> str:
    infinite: list[dict[str, Any]] = []

    def finite(value: Any, path: tuple[str | int, ...]) -> Any:
        if isinstance(value, Mapping):
            return {key: finite(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, tuple):
            return [finite(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, float) and math.isinf(value):
            # JSON has no infinity. Other programs see null, and `read_json` puts it back.
            infinite.append({"path": path, "sign": 1 if value > 0 else -1})
            return None
        return value

    document: dict[str, Any] = {"format_version": FORMAT_VERSION, "fastcxr_version": __version__}
    document |= finite({"rows": rows, "settings": settings, "notes": notes}, ())
    document["note_kinds"] = [note.kind for note in notes]
    return json.dumps(document | ({"infinite": infinite} if infinite else {}), indent=2)


def read_json(path: Path) -> tuple[list[Row], Settings, list[str]]:
    remedy = "Load a file that was written by save('results.json') or by --format json."
    with path.expanduser().open("rb") as stream:
        if stream.seekable() and path.expanduser().stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_JSON_BYTES:,} bytes. {remedy}")
        try:
            document = json.load(stream)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON ({error}). {remedy}") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and fastcxr {__version__} reads up to version "
            f"{FORMAT_VERSION}. Upgrade fastcxr to load it."
        )
    try:
        if version != FORMAT_VERSION:
            raise ValueError("it has no format_version that we know")
        return _contents(document)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a table of results: {cause}. {remedy}") from None


def _contents(document: dict[str, Any]) -> tuple[list[Row], Settings, list[str]]:
    for entry in document.get("infinite", ()):
        holder = document
        for step in entry["path"][:-1]:
            holder = holder[step]
        holder[entry["path"][-1]] = math.inf * entry["sign"]
    rows, settings, notes = document["rows"], document["settings"], document.get("notes", [])
    if not isinstance(settings, dict) or not _is_list_of(dict, settings.get("parts", [])):
        raise ValueError("its settings are not an object")
    if not _is_list_of(dict, rows) or not _is_list_of(str, notes):
        raise ValueError("its rows are not a list of objects, or its notes not a list of texts")
    kinds = document.get("note_kinds", [])
    if _is_list_of(str, kinds) and len(kinds) == len(notes):  # a user may have edited the notes
        notes = list(map(Message, notes, kinds))
    for number, row in enumerate(rows, start=1):
        for name in ("value", "low", "high"):
            if not isinstance(row.get(name), int | float | None):
                raise ValueError(f"the {name} of row {number} is not a number")
        if "parts" in settings and row.get("part") not in (None, *range(len(settings["parts"]))):
            raise ValueError(f"row {number} names a part that the settings lack")
    # The methods sentence must credit the version that computed the numbers.
    if (written_by := document.get("fastcxr_version", __version__)) != __version__:
        settings.setdefault("fastcxr_version", written_by)
    return rows, settings, notes


def _is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
