"""Which columns of a sheet hold one side's labels of the 14 findings, and what they say."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.data.findings import SCORE_WORDS, TRUTH_WORDS, words
from fastcxr.io.formats.overrides import rename_option
from fastcxr.io.formats.readings import Reading, undecided
from fastcxr.io.formats.sheet import InputSheet
from fastcxr.io.matching.findings import match_findings
from fastcxr.io.reports.columns import Role, holds_vectors
from fastcxr.text import labels

# Words that mark a column of labels as one side's, in a file that has both.
_MARKS = {
    "reference": (TRUTH_WORDS - {"label", "labels"}) | {"reference"},
    "generated": SCORE_WORDS | {"gen", "generated", "hyp", "hypothesis"},
}


def with_labels_named(sheet: InputSheet, names: Sequence[str]) -> InputSheet:
    """Give names to labels that have none: a list in each cell, or the last unnamed columns."""
    frame, count = sheet.frame, len(names)
    if not sheet.has_header and frame.width >= count:
        frame = frame.rename(dict(zip(sheet.columns[-count:], names, strict=True)))
    renamed = replace(sheet, frame=frame)
    for column in (name for name in frame.columns if holds_vectors(renamed, name)):
        parts = sheet.spread(column, count, f"Give one for each finding of {option('labels')}.")
        marks = [word for word in words(column) if any(word in side for side in _MARKS.values())]
        named = {" ".join([*marks, name]): part for name, part in zip(names, parts, strict=True)}
        frame = pl.DataFrame({**frame.drop(column).to_dict(), **named})
    return replace(sheet, frame=frame, unnamed=tuple(set(sheet.unnamed) & set(frame.columns)))


def label_columns(sheet: InputSheet, role: Role, taken: Collection[str]) -> dict[str, str]:
    """For each of the 14 findings that has one, its column.

    A whole set of columns that are marked as this side's, as by "pred_", wins over plain ones.
    """
    other = _MARKS["generated" if role == "reference" else "reference"]
    names = {
        column: " ".join(word for word in words(column) if word not in _MARKS[role])
        for column in sheet.columns
        if column not in taken
    }
    candidates: dict[str, list[str]] = {}
    for column, name in names.items():
        marked = name != " ".join(words(column))
        renamed = sheet.reader.is_renamed(column)
        if renamed or other.isdisjoint(words(column)):
            candidates.setdefault(name if marked and not renamed else column, []).append(column)
    rivals: dict[str, list[str]] = {}
    for name, finding in match_findings(
        candidates, labels.FINDINGS, sheet.reader, sheet.name
    ).items():
        rivals.setdefault(finding, []).extend(candidates[name])
    of_side = {
        finding: [column for column in columns if is_marked(column, role)]
        for finding, columns in rivals.items()
    }
    chosen = {}
    for finding, best in (of_side if all(of_side.values()) else rivals).items():
        if len(best) > 1:
            readings = (
                Reading(
                    column,
                    f"its labels are in {column!r}",
                    " ".join(rename_option(rival, "unused") for rival in best if rival != column),
                )
                for column in best
            )
            problem = f"{sheet.name} has the columns {listing(map(repr, best))} for {finding}."
            raise undecided(problem, readings, kind="two_columns")
        chosen[finding] = best[0]
    return chosen


def is_marked(column: str, role: Role) -> bool:
    return not _MARKS[role].isdisjoint(words(column))


def read_finding_labels(sheet: InputSheet, columns: dict[str, str], class_codes: bool) -> Floats:
    """(rows, 14) in CheXbert's order, as 1, 0, -1 and NaN."""
    ordered = [columns[finding] for finding in labels.FINDINGS]
    values = np.column_stack([sheet.numbers(name, blanks=True, words=True) for name in ordered])
    if (invalid := labels.invalid_labels(values, class_codes)).any():
        row, at = np.argwhere(invalid)[0].tolist()
        cell = "a blank" if np.isnan(values[row, at]) else f"{values[row, at]:g}"
        remedy = labels.describe_labels(class_codes)
        raise sheet.error(row, ordered[at], f"{cell} is no label. {remedy}")
    return labels.from_class_codes(values) if class_codes else values
