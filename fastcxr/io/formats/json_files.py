"""JSON and JSON Lines, and the tables that they can hold."""

import json
import re
from collections import Counter
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr.data.findings import name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.grids import is_image_name
from fastcxr.io.sheets.id_columns import ID_KEYS

_SPACE = re.compile(r"\s*")


def parse_documents(name: str, data: bytes) -> tuple[list[Any], list[int]]:
    """The values that follow one another in a file, and the line on which each starts."""
    limits.check_limit(name, _depth(data), limits.MAX_JSON_DEPTH, "levels of nesting")

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            problem = f"{name} has the key {key!r} twice in one object. Keep one."
            raise InputError(problem, kind="bad_json")
        return found

    text = data.decode()
    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    documents, lines, line, start, end = [], [], 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {error.lineno:,}, character {error.colno:,} is not valid JSON: "
                f"{error.msg}. Correct it, or write the file with json.dump.",
                kind="bad_json",
            ) from None
        except InputError:
            raise
        except ValueError as error:
            problem = f"{name}, line {line:,} cannot be read as JSON: {error}"
            raise InputError(problem, kind="bad_json") from None
        documents.append(document)
        lines.append(line)
    if not documents:
        raise limits.empty(name)
    return documents, lines


def _depth(data: bytes) -> int:
    """The deepest nesting of brackets outside strings."""
    others = bytes(set(range(256)) - set(b'"[]{}'))
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, others), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    return int(steps.cumsum(dtype=np.int32).max(initial=0))


def as_columns(name: str, documents: list[Any]) -> dict[str, list[str | None]]:
    """The table in records, in a mapping from id, or in one of pandas' layouts, as text."""
    records = _records(documents[0]) if len(documents) == 1 else documents
    columns: dict[str, list[str | None]] = {}
    for row, record in enumerate(records):
        for key, value in _flatten(record, ""):
            if key not in columns:
                limits.check_shape(name, len(records), len(columns) + 1)
                columns[key] = [None] * len(records)
            plain = value is None or isinstance(value, str)
            columns[key][row] = value if plain else json.dumps(value, ensure_ascii=False)
    return columns


def _records(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if {"images", "annotations"} <= document.keys():
        return coco_records(document)
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list)]
    if {"columns", "data"} <= document.keys() and len(lists) == len(values):
        rows = [row if isinstance(row, list) else [row] for row in document["data"]]
        if all(len(row) == len(document["columns"]) for row in rows):
            records = [dict(zip(map(str, document["columns"]), row, strict=True)) for row in rows]
            if len(index := document.get("index", ())) == len(records):
                return [{"": key} | row for key, row in zip(index, records, strict=True)]
            return records
    if len(lists) == 1 and lists[0] and all(isinstance(item, dict) for item in lists[0]):
        return lists[0]
    if values and all(_is_keyed_by_image(value) for value in values):  # pandas' default
        keys = dict.fromkeys(key for column in values for key in column)
        if not any(map(is_image_name, document)):
            return [
                {"id": key} | {n: column.get(key) for n, column in document.items()} for key in keys
            ]
    if any(name_key(key) in ID_KEYS for key in document):
        if len(lists) == len(values) and len(set(map(len, lists))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
        if all(isinstance(value, dict) for value in values):
            keys = dict.fromkeys(key for column in values for key in column)
            return [{name: column.get(key) for name, column in document.items()} for key in keys]
        return [document]
    return [
        {"id": key} | (value if isinstance(value, dict) else {"value": value})
        for key, value in document.items()
    ]


def coco_records(document: dict[str, Any]) -> list[dict[str, Any]]:
    """A record for each of COCO's annotations, and then for each image that has none."""

    def objects(key: str) -> list[dict[str, Any]]:
        items = document.get(key)
        return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []

    images = {str(image.get("id")): image for image in objects("images")}
    names = {str(category.get("id")): category.get("name") for category in objects("categories")}
    marked = {str(annotation.get("image_id")) for annotation in objects("annotations")}
    records = []
    for annotation in (
        *objects("annotations"),
        *({"image_id": key} for key in images if key not in marked),
    ):
        image = images.get(key := str(annotation.get("image_id")), {})
        name = names.get(
            str(annotation.get("category_id")), annotation.get("category_id", "No finding")
        )
        record = (
            image | annotation | {"image_id": image.get("file_name", key), "category_name": name}
        )
        records.append({k: v for k, v in record.items() if k not in ("id", "segmentation")})
    return records


def _is_keyed_by_image(value: Any) -> bool:
    return isinstance(value, dict) and is_image_name(next(iter(value), ""))


def _flatten(record: Any, prefix: str) -> list[tuple[str, Any]]:
    if isinstance(record, dict):
        return [pair for key, item in record.items() for pair in _flatten(item, f"{prefix}{key}.")]
    if isinstance(record, list) and not prefix:
        return [(str(position), item) for position, item in enumerate(record)]
    return [(prefix[:-1] if prefix else "value", record)]
