"""Scores that a table holds in another form than one number for each finding."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr.io.labels import label_columns as roles
from fastcxr.io.labels.label_table import ListColumn
from fastcxr.io.sheets.cells import split_numbers
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet


def with_confidences(sheet: InputSheet) -> InputSheet:
    """A decision between two classes and the confidence in it become the score of a class."""
    confidences, decisions = sheet.chosen("confidence"), sheet.chosen("score")
    if confidences and len(decisions) != len(confidences):
        problem = f"Pass each {column_option('confidence')} with {column_option('score')}"
        raise InputError(f"{problem}, which names the decisions that it is of.", kind="option")
    for decided, column in zip(decisions, confidences, strict=False):
        confidence = sheet.numbers(column)
        confidence = confidence / 100 if confidence.max() > 1 else confidence
        if (outside := (confidence < 0) | (confidence > 1)).any():
            problem = "a confidence is from 0 to 1, or a percentage. Correct it."
            raise sheet.error(int(np.argmax(outside)), column, problem)
        sheet = replace(sheet, frame=sheet.frame.drop(column))
        if roles.holds_decisions(sheet, decided):
            is_positive = sheet.numbers(decided, words=True) == 1
            scores = np.where(is_positive, confidence, 1 - confidence)
            sheet = sheet.with_column(pl.Series(decided, scores))
            continue
        classes = ListColumn(sheet, decided).findings(None, "drop")
        if len(classes.columns) != 2:
            raise InputError(
                f"{sheet.name}: a confidence gives scores only where there are two classes, and "
                f"{decided!r} has {len(classes.columns):,}. Leave out "
                f"{column_option('confidence')}.",
                kind="option",
            )
        chose = classes.labels()
        both = chose * confidence[:, None] + (1 - chose) * (1 - confidence[:, None])
        scored = [
            pl.Series(f"{name} score", both[:, at]) for at, name in enumerate(classes.columns)
        ]
        sheet = replace(sheet, frame=sheet.frame.drop(decided).with_columns(scored))
    return sheet


def with_lists_spread(sheet: InputSheet, id_column: str | None) -> InputSheet:
    """A lone column of lists of numbers, as JSON and Parquet allow, becomes numbered columns."""
    sample = roles.sample_of(sheet).take_first(1)
    columns = roles.value_columns(sheet, id_column)
    first = {c: sample.text(c)[0] or "" for c in columns if not sheet.frame[c].dtype.is_numeric()}
    lists = [c for c, cell in first.items() if re.match(r"\[[\[ .-]*\d", cell)]
    if len(lists) != 1 or not (len(columns) == 1 or roles.says_score(lists[0])):
        return sheet
    if (count := len(split_numbers(pl.Series([first[lists[0]]]))[0])) == 1:
        return sheet
    parts = sheet.spread(lists[0], count, "Make every list as long as the first.")
    spread = [part.alias(str(at)) for at, part in enumerate(parts)]
    return replace(sheet, frame=sheet.frame.drop(lists[0]).with_columns(spread))
