"""A model's probability for each image and finding, which decides whether its map counts."""

from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr.io.labels.label_columns import label_column, match_columns, score_column
from fastcxr.io.maps.true_names import LABEL_COLUMNS, TrueNames, spelled_as
from fastcxr.io.reader import Reader, TableSource, with_role
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.overrides import rename_option

_VALUE_COLUMNS = ("probability", "prob", "score", "confidence", "prediction", "pred")
_TWO = "{key} has two probabilities"


def read_probabilities(path: TableSource, truth: TrueNames, reader: Reader) -> dict[Any, float]:
    """From a table with a column for each finding, or with a row for each image and finding."""
    sheet = reader.table(with_role(path, "probabilities"), expect=(*truth.labels, *_VALUE_COLUMNS))
    listed = sheet.ids(sheet.require_id()).to_list()
    column = sheet.find("score", ()) or score_column(sheet, _VALUE_COLUMNS)
    label = label_column(sheet, LABEL_COLUMNS) if column and truth.labels else None
    named = None if label is None else sheet.ids(label).to_list()
    spelled = spelled_as(truth, listed, named, sheet.name, reader)
    ids = [np.asarray(names).tolist() for names in spelled if names is not None]
    if column is not None and (label is not None or len(truth.labels) < 2):
        rivals = sheet.holding(Content.PROBABILITIES, besides=[column])
        rivals = [one for one in rivals if not sheet.text(one).equals(sheet.text(column))]
        if rivals and not sheet.chosen("score"):
            raise sheet.two_readings("score", [column, *rivals], "probabilities")
        return sheet.by_key(zip(*ids, strict=True), sheet.numbers(column).tolist(), _TWO)
    found: dict[Any, float] = {}
    columns = match_columns(sheet, sheet.columns, truth.labels)
    for finding in truth.labels:
        if finding not in columns:
            raise InputError(
                f"{sheet.name} has no probabilities for {finding}. Its columns: "
                f"{listing(sheet.columns, 20)}. Add it, or use {rename_option('COLUMN', finding)}.",
                kind="unpredicted_label",
            )
        keys = [(image, finding) for image in ids[0]]
        found |= sheet.by_key(keys, sheet.numbers(columns[finding]).tolist(), _TWO)
    if not found:
        raise sheet.lacks("score")
    return found
