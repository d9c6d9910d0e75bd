"""A threshold for each label's maps: our own file, or any table of labels and thresholds."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from fastcxr._runtime.errors import InputError
from fastcxr._tables.table import write_text
from fastcxr.io.findings import match_findings
from fastcxr.io.maps import LABEL_COLUMNS
from fastcxr.io.reader import Reader
from fastcxr.io.sources import PathLike

_KIND, _VERSION = "map_thresholds", 1
_OPTIONS = ("threshold", "top_share")


def save_map_thresholds(path: PathLike, settings: Mapping[str, Any]) -> None:
    """From the settings of an overlap that was cut at one threshold for each label."""
    kept = {name: settings[name] for name in (*_OPTIONS, "normalize") if name in settings}
    write_text(path, json.dumps({"kind": _KIND, "format_version": _VERSION, **kept}, indent=2))


def read_map_thresholds(path: PathLike, labels: Iterable[str], reader: Reader) -> dict[str, Any]:
    """Keywords for `cam_overlap`, with the labels spelled as in `labels`."""
    source = reader.source(path)
    options: dict[str, Any] = {}
    if source.suffix == ".json" or source.data.lstrip().startswith(b"{"):
        option, by_label, options = _from_json(source.name, reader.json(source))
    else:
        sheet = reader.table(source, expect=(*LABEL_COLUMNS, "threshold"))
        column = sheet.require("label", LABEL_COLUMNS)
        names = sheet.ids(column).to_list()
        numbers = sheet.numbers(sheet.require("threshold", ["threshold", "cutoff"])).tolist()
        option, by_label = "threshold", {}
        for row, (label, number) in enumerate(zip(names, numbers, strict=True)):
            if by_label.setdefault(label, number) != number:
                raise sheet.error(row, column, f"{label!r} has two thresholds. Keep one.")
    spelled: dict[str, Any] = {}
    for own, label in match_findings(by_label, labels, reader, source.name).items():
        if spelled.setdefault(label, by_label[own]) != by_label[own]:
            raise InputError(f"{source.name} has two thresholds for {label}. Keep one.")
    return options | {option: spelled}


def _from_json(name: str, document: Any) -> tuple[str, dict[str, Any], dict[str, Any]]:
    if isinstance(document, dict) and document.get("kind") == _KIND:
        if document.get("format_version") != _VERSION:
            raise InputError(f"{name} is in a format that this version does not know. Upgrade.")
        for option in _OPTIONS:
            if isinstance(document.get(option), dict):
                return option, document[option], {"normalize": document.get("normalize", "minmax")}
    elif isinstance(document, dict) and all(type(one) in (int, float) for one in document.values()):
        return "threshold", document, {}
    raise InputError(
        f"{name} holds no thresholds for maps. Write it with fastcxr localize --save-thresholds, "
        'or as {"Mass": 0.4, ...}.'
    )
