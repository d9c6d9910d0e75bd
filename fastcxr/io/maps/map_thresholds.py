"""A threshold or a probability cut-off for each label: saved by fastcxr, or in a table."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr.display.saving import write_text
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.maps.true_names import LABEL_COLUMNS
from fastcxr.io.matching.ids import positions
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.thresholds.by_label import (
    is_json,
    numbers_in_json,
    numbers_in_table,
    under_true_names,
)

_VERSION = 1


class TunedFile(NamedTuple):
    """A kind of file with a number for each label."""

    format: str
    keywords: tuple[str, ...]  # of `cam_overlap`; the first is the usual one
    columns: tuple[str, ...]


MAP_THRESHOLDS = TunedFile(
    "fastcxr-map-thresholds", ("threshold", "top_share"), ("threshold", "cutoff")
)
CUTOFFS = TunedFile("fastcxr-cutoffs", ("cutoff",), ("cutoff", "prob threshold", "threshold"))


class Tuned(NamedTuple):
    keywords: dict[str, Any]  # of `cam_overlap`
    model: str | None  # that it was saved for: "" if it does not say, and None if it was typed


def save_tuned(kind: TunedFile, path: PathLike, settings: Mapping[str, Any], model: str) -> None:
    """From the settings of an overlap that has one number for each label."""
    kept = {name: settings[name] for name in (*kind.keywords, "normalize") if name in settings}
    document = {"format": kind.format, "format_version": _VERSION, "model": model, **kept}
    write_text(path, json.dumps(document, indent=2))


def read_tuned(kind: TunedFile, path: PathLike, labels: Sequence[str], reader: Reader) -> Tuned:
    """With the labels spelled as in `labels`."""
    source = reader.source(path)
    keyword = what = kind.keywords[0]
    options: dict[str, Any] = {}
    model = None
    if not is_json(source):
        by_label = numbers_in_table(source, labels, reader, what, kind.columns, _best_trials)
    else:
        document = reader.json(source)
        if isinstance(document, dict) and document.get("format") == kind.format:
            if document.get("format_version") not in (_VERSION, str(_VERSION)):
                raise InputError(
                    f"{source.name} is in a format that this version does not know. Upgrade.",
                    kind="no_thresholds",
                )
            if kind is MAP_THRESHOLDS:
                options = {"normalize": document.get("normalize", "minmax")}
                check_choice(f"{source.name}: normalize", options["normalize"], ("minmax", None))
            keyword = next((key for key in kind.keywords if key in document), what)
            model = str(document.get("model") or "")
            document = document.get(keyword)
        by_label = numbers_in_json(source.name, document, what)
    spelled = under_true_names(source.name, by_label, labels, reader, what)
    return Tuned(options | {keyword: spelled}, model)


def _best_trials(sheet: InputSheet) -> InputSheet:
    """CheXlocalize's table of tuning has a row for each finding and each level that it tried."""
    column = sheet.find("label", LABEL_COLUMNS)
    merit = sheet.named(["mIoU"])
    if column is None or merit is None or sheet.ids(column).is_unique().all():
        return sheet
    sheet.note(f"took each finding's row of highest {merit}.")
    ranked = sheet.take(np.argsort(-sheet.numbers(merit, blanks=True), kind="stable"))
    labels = ranked.ids(column)
    return ranked.take(np.unique(positions(labels, labels)))
