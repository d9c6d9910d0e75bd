"""A file's labels or scores with one row for each id, and how several rows become one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification.inputs import Missing, is_label
from fastcxr.data.cohort import Rule
from fastcxr.data.findings import CHEXPERT_5, finding_key
from fastcxr.io.formats.overrides import column_option
from fastcxr.io.formats.sheet import InputSheet
from fastcxr.io.matching.ids import positions
from fastcxr.io.matching.joining import KeyedRows

Vote = Literal["majority", "any", "all"]

ANY_ROW = Rule("any_row", "any", "An image had every finding that one of its rows gave it.")

_VOTES = {
    "majority": "A label was the majority of its readers, and a tie was uncertain.",
    "any": "A label was positive if any reader said so.",
    "all": "A label was positive only if no reader said otherwise.",
}
_ONLY_IN_CHEXPERT = {"enlargedcardiomediastinum", "supportdevices", "pleuralother", "lunglesion"}


class LabelRules(NamedTuple):
    """The keywords of `read_labels` that say what the truth's cells mean."""

    vote: Vote = "majority"
    missing: Missing | None = None
    truth_threshold: float | None = None


@dataclass(frozen=True, eq=False)
class LabelTable(KeyedRows):
    """The labels or scores of one table, by finding, whatever its layout was.

    A wide table keeps its columns, which are parsed only when asked for. Others have a `matrix`.
    """

    columns: dict[str, str]  # from a finding's name to its column, or again to its name
    matrix: Array | None = None  # (findings, rows), where the table was not wide
    blank: Missing | Literal["unknown"] | None = None  # what no entry means, if the layout says
    named_in: tuple[str, ...] = ()  # the column whose cells name the findings, and any of values
    one_class: bool = False  # whether one column names one class in each row
    other_classes: tuple[str, ...] = ()  # those of a model's `columns` that the truth lacks
    rules: tuple[Rule, ...] = ()  # by which its cells became labels

    @property
    def file_columns(self) -> tuple[str, ...]:
        """The columns of the file that it was read from."""
        return self.named_in or tuple(self.columns.values())

    @property
    def blank_is_negative(self) -> bool:
        """CheXpert's labeller leaves blank what a report does not mention."""
        keys = set(map(finding_key, self.columns))
        chexpert = keys & _ONLY_IN_CHEXPERT or keys >= set(map(finding_key, CHEXPERT_5))
        return bool(chexpert) if self.blank is None else self.blank == "negative"

    def values(self, names: Sequence[str], rows: Ints) -> Floats:
        """(rows, names), with NaN for blanks."""
        if self.matrix is not None:
            position = {name: at for at, name in enumerate(self.columns)}
            return self.matrix[[position[name] for name in names]][:, rows].T.astype(np.float64)
        values = np.empty((len(names), len(rows)))
        whole = len(rows) == len(self.sheet)
        sheet = self.sheet if whole else self.sheet.take(rows)
        for at, name in enumerate(names):
            column = sheet.numbers(self.columns[name], blanks=True, words=True)
            values[at] = column[rows] if whole else column
        return values.T

    def labels(self, names: Sequence[str] | None = None, rows: Ints | None = None) -> Floats:
        """`values` that must be 0, 1, -1 or NaN. By default, all of them."""
        names = list(self.columns) if names is None else names
        rows = np.arange(len(self.sheet)) if rows is None else rows
        values = self.values(names, rows)
        if (bad := ~is_label(values)).any():
            problem = (
                f"{values[bad][0]:g} is no label. Use 1, 0 or -1 (uncertain), pass the truth "
                f"before the predictions, choose the findings with {option('labels')}, or cut "
                f"shares of readers or grades with {option('truth_threshold', 0.5)}."
            )
            self.refuse(bad, names, rows, "not_a_label", problem)
        return values

    def refuse(self, bad: Array, names: Sequence[str], rows: Ints, kind: str, problem: str) -> None:
        """Raise an error at the first of the (rows, names) cells that is bad."""
        if not bad.any():
            return
        at, position = np.argwhere(bad)[0]
        row, name = int(rows[at]), names[position]
        if self.matrix is None:
            raise self.sheet.error(row, self.columns[name], problem, kind)
        raise self.sheet.error(row, None, f"for {self.ids[row]!r} and {name!r}, {problem}", kind)

    def check_unique(self) -> "LabelTable":
        if self.id_column and self.ids.n_unique() < len(self.ids):
            row = int((~self.ids.is_first_distinct()).arg_true()[0])
            first = self.sheet.lines[self.ids.index_of(self.ids[row]) or 0]
            problem = (
                f"the id {self.ids[row]!r} is repeated from {self.sheet.unit} {first:,}. Keep one "
                f"row for each id, as with {option('where')}, or name the column of ids with "
                f"{column_option('id')}."
            )
            raise self.sheet.error(row, self.id_column, problem, "repeated_id")
        return self

    def with_rule(self, name: str, value: str | float, sentence: str) -> "LabelTable":
        return replace(self, rules=(*self.rules, Rule(name, value, sentence)))

    def under(self, names: Mapping[str, str]) -> "LabelTable":
        """Only the findings in `names`, which maps each one's new name to its old one."""
        position = {name: at for at, name in enumerate(self.columns)}
        rows = [position[old] for old in names.values()]
        matrix = None if self.matrix is None else self.matrix[rows]
        columns = {new: self.columns[old] for new, old in names.items()}
        return replace(self, columns=columns, matrix=matrix)

    def renamed(self, new_names: Mapping[str, str]) -> "LabelTable":
        """LabelTable that get one name are merged: a row has it if it has any of them."""
        olds: dict[str, list[str]] = {}
        for old, new in new_names.items():
            olds.setdefault(new, []).append(old)
        found = self.under({new: group[0] for new, group in olds.items()})
        for at, (new, group) in enumerate(olds.items()):
            if len(group) == 1:
                continue
            values = self.values(group, rows := np.arange(len(self.sheet)))
            merged = strongest(values.ravel(), rows.repeat(len(group)), len(rows))
            text = f"merged {' and '.join(map(repr, group))} as {new!r}."
            self.sheet.note(text, "merged_findings")
            if found.matrix is None:
                series = pl.Series(found.columns[new], merged)
                found = replace(found, sheet=found.sheet.with_column(series))
            else:
                found.matrix[at] = merged  # `under` made a copy
        return found


def groups(sheet: InputSheet, *columns: str | None) -> tuple[Ints, Ints]:
    """The first row of each combination of values, and each row's combination."""
    keys = pl.DataFrame([sheet.ids(column) for column in dict.fromkeys(columns) if column])
    key = keys.select(pl.concat_str(pl.all(), separator="\x1f")).to_series()
    return np.unique(positions(key, key), return_inverse=True)


def strongest(values: Floats, cell: Ints, n_cells: int) -> Floats:
    """Each cell's highest value. Among labels, uncertain outweighs negative, and that a blank."""
    labels, highest = is_label(values).all(), np.full(n_cells, np.nan)
    np.fmax.at(highest, cell, np.where(labels & (values == -1), 0.5, values))
    return np.where(labels & (highest == 0.5), -1, highest)


def by_any_row(found: LabelTable, rater: str | None) -> LabelTable:
    """An image is positive if any of its rows is."""
    first, group = groups(found.sheet, found.id_column, rater)
    if len(first) == len(group):
        return found
    matrix = np.array([strongest(column, group, len(first)) for column in found.labels().T])
    found.sheet.note("an image with several rows has every finding that one gives it.", "any_row")
    found = found.with_rule(*ANY_ROW)
    return replace(found, sheet=found.sheet.take(first), matrix=matrix)


def by_vote(found: LabelTable, rater: str, rules: LabelRules) -> LabelTable:
    """One row for each image, from a row for each of its readers."""
    first, group = groups(found.sheet, found.id_column)
    if len(first) == len(group):
        return found
    if len(groups(found.sheet, found.id_column, rater)[0]) < len(group):
        found.check_unique()  # one rater read an image twice
    blank_is_no = rules.missing == "negative" if rules.missing else found.blank_is_negative
    matrix = []
    for labels in found.labels().T:
        yes, no, unsure = (
            np.bincount(group, cast, len(first))
            for cast in (
                labels == 1,
                (labels == 0) | (np.isnan(labels) & blank_is_no),
                labels == -1,
            )
        )
        positive, negative = {
            "majority": (yes > no, no > yes),
            "any": (yes > 0, no > 0),
            "all": ((yes > 0) & (no == 0), no > 0),
        }[rules.vote]
        matrix.append(np.select([positive, negative, yes + unsure > 0], [1, 0, -1], np.nan))
    tie = ", and a tie is uncertain" if rules.vote == "majority" else ""
    text = f"the readers in {rater!r} are combined by {option('vote', rules.vote)}{tie}."
    found.sheet.note(text, "vote")
    found = found.with_rule("vote", rules.vote, _VOTES[rules.vote])
    return replace(found, sheet=found.sheet.take(first), matrix=np.array(matrix))


def blank_policy(
    truth: LabelTable, blank: Array, names: Sequence[str], rows: Ints, missing: Missing | None
) -> Missing | None:
    """What a blank label means, if the user did not say. `blank` is (rows, names)."""
    if missing is not None or not blank.any():
        return missing
    if truth.blank == "drop":
        text = f"{blank.any(axis=1).sum():,} rows with blank labels are left out"
        truth.sheet.note(f"{text} ({option('missing')}).", "blank_label")
        return "drop"
    if not truth.blank_is_negative:
        problem = (
            f"the label is blank. Pass {option('missing', 'negative')} if that means not "
            f"mentioned, or {option('missing', 'drop')} if it means unknown."
        )
        truth.refuse(blank, names, rows, "blank_label", problem)
    text = f"{blank.sum():,} blank labels count as negative, meaning not mentioned"
    truth.sheet.note(f"{text} ({option('missing')}).", "blank_label")
    return "negative"


def blank_rule(blank: Array, missing: Missing | None) -> list[Rule]:
    """What became of the blank labels, if there are any. `blank` is (rows, findings)."""
    if missing is None or not blank.any():
        return []
    fate = "left out" if missing == "drop" else "counted as negative"
    counts = f"{blank.sum():,} of {blank.size:,}"
    return [Rule("missing", missing, f"Blank labels ({counts}) were {fate}.")]
