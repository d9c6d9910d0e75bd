"""One side's file: which of its columns hold ids, text, labels and RadGraph's annotations."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.data.findings import SCORE_WORDS, TRUTH_WORDS, words
from fastcxr.io.labels.label_columns import REGION_COLUMNS
from fastcxr.io.matching.finding_names import match_findings
from fastcxr.io.matching.links import KeyedRows
from fastcxr.io.reports.text_columns import (
    GRAPH_KEY,
    Role,
    graph_columns,
    holds_vectors,
    side_of,
)
from fastcxr.io.reports.texts import NAME_THE_LABELS
from fastcxr.io.sheets.overrides import column_option, rename_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, only_reading, undecided
from fastcxr.text.inputs.finding_labels import (
    FINDINGS,
    describe_labels,
    from_class_codes,
    invalid_labels,
)


@dataclass(frozen=True, eq=False)
class ReportFile:
    sheet: InputSheet
    id_column: str | None = None
    region_column: str | None = None
    text_columns: list[str] = field(default_factory=list)  # several are several references
    label_columns: dict[str, str] = field(default_factory=dict)  # by finding
    graph_column: str | None = None

    @classmethod
    def keyed_by_id(cls, sheet: InputSheet) -> "ReportFile":
        id_column = sheet.id_column()
        return cls(sheet, id_column, id_column and sheet.find("region", REGION_COLUMNS))

    @classmethod
    def of(
        cls, sheet: InputSheet, role: Role, texts: list[str], beside: "ReportFile | None" = None
    ) -> "ReportFile":
        """`beside` is the reference's part of a file that has both sides."""
        labels = label_columns(sheet, role, beside.label_columns.values() if beside else ())
        keyed = cls(sheet) if sheet.id_column() in texts else cls.keyed_by_id(sheet)
        graphs = _graph_column(sheet, role, beside.graph_column if beside else None)
        return replace(keyed, text_columns=texts, label_columns=labels, graph_column=graphs)

    def take(self, rows: Ints | Bools) -> "ReportFile":
        return replace(self, sheet=self.sheet.take(rows))

    @property
    def holds(self) -> list[str]:
        """What it has a column of."""
        held = {
            "text": self.text_columns,
            "labels": self.label_columns,
            "graphs": self.graph_column,
        }
        return [what for what, columns in held.items() if columns]

    @property
    def keyed(self) -> KeyedRows:
        return KeyedRows(self.sheet, self.id_column)

    def keys(self, ids: pl.Series | None = None) -> pl.Series:
        """What tells its rows apart: the id, and with it the region if there is one."""
        ids = self.keyed.ids if ids is None else ids
        return ids + "/" + self.sheet.ids(self.region_column) if self.region_column else ids

    def lacking(self, role: Role) -> dict[str, str]:
        """Why it cannot give each of the things that metrics need."""
        name, why = self.sheet.name, {}
        if not self.text_columns:
            why["text"] = (
                f"{name} has no column that seems to hold {role} reports. Its columns: "
                f"{listing(map(repr, self.sheet.columns), 20)}. Name it with "
                f"{column_option(role)}."
            )
        if absent := [finding for finding in FINDINGS if finding not in self.label_columns]:
            which = listing(absent, 14) if self.label_columns else "the 14 findings"
            remedy = f"Pass a labeller's output, or pair the names with {rename_option()}."
            vectors = any(holds_vectors(self.sheet, column) for column in self.sheet.columns)
            if vectors or len(self.sheet.unnamed) >= len(FINDINGS):
                remedy = NAME_THE_LABELS
            why["labels"] = f"{name} has no labels for {which}. {remedy}"
        if not self.graph_column:
            why["graphs"] = f"{name} has no {GRAPH_KEY!r}. Pass RadGraph's output for each side."
        return why

    def graphs(self) -> list[dict[str, Any]]:
        """A blank cell is a report without an entity."""
        assert self.graph_column
        graphs = []
        for row, cell in enumerate(self.sheet.text(self.graph_column)):
            try:
                graphs.append({"entities": json.loads(cell or "{}")})
            except (ValueError, RecursionError):
                problem = "this is not JSON. Save RadGraph's output with json.dump."
                raise self.sheet.error(row, self.graph_column, problem) from None
        return graphs


def _graph_column(sheet: InputSheet, role: Role, taken: str | None) -> str | None:
    found = [name for name in graph_columns(sheet) if name != taken]
    if len(found) > 1 or taken:
        found = [name for name in found if side_of(name) in (role, None)]
    found = [name for name in sheet.chosen("graph") if name in found] or found
    if not found:
        return None
    problem = f"{sheet.name} has RadGraph's entities in {listing(map(repr, found))}."
    return only_reading(problem, sheet.readings("graph", found), kind="two_columns")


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
    for name, finding in match_findings(candidates, FINDINGS, sheet.reader, sheet.name).items():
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
    ordered = [columns[finding] for finding in FINDINGS]
    values = np.column_stack([sheet.numbers(name, blanks=True, words=True) for name in ordered])
    if (invalid := invalid_labels(values, class_codes)).any():
        row, at = np.argwhere(invalid)[0].tolist()
        cell = "a blank" if np.isnan(values[row, at]) else f"{values[row, at]:g}"
        remedy = describe_labels(class_codes)
        raise sheet.error(row, ordered[at], f"{cell} is no label. {remedy}")
    return from_class_codes(values) if class_codes else values
