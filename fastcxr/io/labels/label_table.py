"""Labels or scores with one row for each id, from wide, long and listed tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification.inputs.prepare import Missing, is_label
from fastcxr.data.cohort import Rule
from fastcxr.data.findings import CHEXPERT_5, NIH_14, finding_key, name_key
from fastcxr.io.formats import limits
from fastcxr.io.matching.finding_names import KNOWN_KEYS, usual_spellings
from fastcxr.io.matching.ids import positions
from fastcxr.io.matching.links import KeyedRows
from fastcxr.io.sheets.cells import NOT_AVAILABLE, is_distinct
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet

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
        values = np.empty((len(names), len(rows)))
        for at, column in enumerate(self.each_column(names, rows)):
            values[at] = column
        return values.T

    def each_column(self, names: Sequence[str], rows: Ints) -> Iterator[Floats]:
        """The columns of `values`, one at a time and only to be read."""
        if self.matrix is not None:
            by_name = dict(zip(self.columns, self.matrix, strict=True))
            yield from (by_name[name][rows].astype(np.float64) for name in names)
            return
        whole = len(rows) == len(self.sheet)
        in_order = whole and np.array_equal(rows, np.arange(len(rows)))
        sheet = self.sheet if whole else self.sheet.take(rows)
        rows = rows.astype(np.intp, copy=False)  # which `take` would do for each column
        for name in names:
            column = sheet.numbers(self.columns[name], blanks=True, words=True)
            yield column.take(rows) if whole and not in_order else column

    def labels(
        self,
        names: Sequence[str] | None = None,
        rows: Ints | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Floats:
        """`values` that must be 0, 1, -1 or NaN. By default, all of them."""
        names = list(self.columns) if names is None else names
        rows = np.arange(len(self.sheet)) if rows is None else rows
        labels = np.empty((len(names), len(rows)), dtype)
        for at, column in enumerate(self.each_column(names, rows)):
            if not is_label(column).all():
                self._refuse_other_numbers(names, rows)
            labels[at] = column
        return labels.T

    def _refuse_other_numbers(self, names: Sequence[str], rows: Ints) -> None:
        values = self.values(names, rows)
        bad = ~is_label(values)
        problem = (
            f"{values[bad][0]:g} is no label. Use 1, 0 or -1 (uncertain), pass the truth "
            f"before the predictions, choose the findings with {option('labels')}, or cut "
            f"shares of readers or grades with {option('truth_threshold', 0.5)}."
        )
        self.refuse(bad, names, rows, "not_a_label", problem)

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
        if self.id_column and not is_distinct(self.ids):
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
    text = f"{np.count_nonzero(blank):,} blank labels count as negative, meaning not mentioned"
    truth.sheet.note(f"{text} ({option('missing')}).", "blank_label")
    return "negative"


def blank_rule(blank: Array, missing: Missing | None) -> list[Rule]:
    """What became of the blank labels, if there are any. `blank` is (rows, findings)."""
    if missing is None or not blank.any():
        return []
    fate = "left out" if missing == "drop" else "counted as negative"
    counts = f"{np.count_nonzero(blank):,} of {blank.size:,}"
    return [Rule("missing", missing, f"Blank labels ({counts}) were {fate}.")]


_NIH_ORDER = {finding_key(name): at for at, name in enumerate((*NIH_14, "No Finding"))}
NORMAL_KEYS = {"nofinding", "normal", "negative", "healthy"}
# As Python, NumPy, JSON and R print lists: ['A' 'B'], [np.str_('A')], ("A",), c("A"), set().
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")""")
_EMPTY = re.compile(r"^(?:(?:set|c)?\(\)|character\(0\))$")


class ListColumn:
    """A column of lists: its distinct cells, and the names in each. A blank cell has None."""

    def __init__(self, sheet: InputSheet, column: str) -> None:
        self.sheet, self.column = sheet, column
        self._distinct = sheet.text(column).fill_null("").unique(maintain_order=True)
        texts = self._distinct.to_list()
        # A comma can be part of a name, so it separates only where nothing else does.
        marks = re.compile("[|;]" if self._distinct.str.contains("[|;]").any() else ",")
        self._lists: list[list[str] | None] = []
        for text in texts:
            quoted = _QUOTED.findall(text) if text.endswith(("]", ")", "}")) else []
            items = "|".join(quoted).split("|") if quoted else marks.split(_EMPTY.sub("", text))
            parts = [name for item in items if (name := item.strip(" []{}'\""))]
            names = [name for name in parts if name.lower() not in NOT_AVAILABLE]
            self._lists.append(names if names or (text and not parts) else None)
        self.spellings = Counter(name for names in self._lists for name in names or ())
        self.keys = set(map(finding_key, self.spellings))
        self.one_a_row = all(len(names or ()) < 2 for names in self._lists)
        self.is_nih = name_key(column) == "findinglabels"
        if self.is_nih and self.keys <= _NIH_ORDER.keys():  # one that is never named is negative
            self.spellings.update(name for name in NIH_14 if finding_key(name) not in self.keys)
            self.keys = set(map(finding_key, self.spellings))

    @classmethod
    def of_numbers(cls, sheet: InputSheet, column: str) -> "ListColumn":
        """Class numbers as names, in which 2.0 and tensor(2) are 2."""
        numbers = pl.Series(column, sheet.numbers(column, blanks=True))
        return cls(sheet.with_column(numbers), column)

    def share_naming(self, known: Collection[str]) -> float:
        """The share of the filled cells in which most names have a key that is `known`."""
        keys = NORMAL_KEYS.union(known)
        naming = [
            2 * sum(finding_key(name) in keys for name in names or ()) > len(names or ())
            for names in self._lists
        ]
        filled = np.array(list(map(bool, self._lists)))[self._cells]
        return float(np.array(naming)[self._cells].sum() / max(filled.sum(), 1))

    def agrees_with(self, other: "ListColumn") -> bool:
        """Whether two columns of one table name the same findings in every row."""
        pairs = np.unique(self._cells * len(other._lists) + other._cells)
        return all(
            set(map(finding_key, self._lists[ours] or ())) - NORMAL_KEYS
            == set(map(finding_key, other._lists[theirs] or ())) - NORMAL_KEYS
            for ours, theirs in zip(*np.divmod(pairs, len(other._lists)), strict=True)
        )

    @cached_property
    def _cells(self) -> Ints:
        """Which of the distinct cells each row has."""
        return positions(self.sheet.text(self.column).fill_null(""), self._distinct)

    def findings(self, id_column: str | None, missing: Missing | None) -> LabelTable:
        """1 where a row lists a finding, and otherwise 0, or NaN where a blank means unknown."""
        sheet = self.sheet
        sheet.reader.columns_read.add((sheet.name, self.column))
        names, position = _vocabulary(sheet, self.spellings)
        limits.check_shape(sheet.name, len(sheet), len(names))
        # A list of findings with no other way to say "nothing" says it with a blank.
        lists_findings = not self.one_a_row or len(names) == 1 or self.keys <= KNOWN_KEYS
        has_word = self.keys & NORMAL_KEYS or [] in self._lists
        implied = missing is None and lists_findings and not has_word
        unknown = None in self._lists and not implied and missing != "negative"
        by_cell = np.zeros((len(names), len(self._lists)), np.float32 if unknown else np.int8)
        for cell, listed in enumerate(self._lists):
            by_cell[[position[name] for name in listed or ()], cell] = 1
            if listed is None and unknown:
                by_cell[:, cell] = np.nan
        if implied and None in self._lists:
            text = f"blank cells in {self.column!r} list no finding ({option('missing')})."
            sheet.note(text, "blank_label")
        columns, matrix = {name: name for name in names}, by_cell[:, self._cells]
        table = LabelTable(sheet, id_column, columns, matrix, "unknown", (self.column,))
        if None in self._lists and not unknown:
            return table.with_rule("missing", "negative", "A blank list meant no finding.")
        return table


def _vocabulary(sheet: InputSheet, spellings: Counter[str]) -> tuple[list[str], dict[str, int]]:
    """The findings under their commonest spelling, and each spelling's position among them."""
    limits.check_limit(sheet.name, len(spellings), limits.MAX_COLUMNS, "findings")
    usual = usual_spellings(spellings)
    names = sorted(set(usual.values()), key=lambda name: (name_key(name), name))
    if all(map(str.isdecimal, names)):
        names.sort(key=int)
    elif _NIH_ORDER.keys() >= set(map(finding_key, names)):
        names.sort(key=lambda name: _NIH_ORDER[finding_key(name)])
    position = {name: at for at, name in enumerate(names)}
    return names, {spelling: position[name] for spelling, name in usual.items()}


def from_long(
    sheet: InputSheet, id_column: str, column: str, value: str, rater: str | None, *, by_box: bool
) -> LabelTable:
    """From a row for each id and finding, whose name is in `column` and whose number in `value`.

    With `by_box`, the values are labels of an image's boxes or regions.
    """
    texts = sheet.ids(column)
    sheet.reader.columns_read.add((sheet.name, column))
    distinct = texts.unique(maintain_order=True)
    names, position = _vocabulary(sheet, Counter(dict(texts.rename("t").value_counts().rows())))
    finding = np.array([position[name] for name in distinct])[positions(texts, distinct)]
    first, group = groups(sheet, id_column, rater)
    limits.check_shape(sheet.name, len(first), len(names))
    cell, n_cells = finding * len(first) + group, len(names) * len(first)
    if by_box:
        matrix = strongest(LabelTable(sheet, None, {value: value}).labels()[:, 0], cell, n_cells)
        sheet.note("an image has every finding that one of its boxes or regions has.", "any_row")
    else:
        if (again := ~pl.Series(cell).is_first_distinct()).any():
            row = int(again.arg_true()[0])
            problem = (
                f"{texts[row]!r} is repeated for {sheet.ids(id_column)[row]!r}. Keep one row for "
                f"each id and finding, as with {option('where')}."
            )
            raise sheet.error(row, column, problem, "repeated_id")
        matrix = np.full(n_cells, np.nan)
        matrix[cell] = sheet.numbers(value, blanks=True, words=True)
    text = f"read findings from {column!r} and their values from {value!r}"
    sheet.note(f"{text} ({column_option('ROLE')}).", "columns")
    columns, matrix = {name: name for name in names}, matrix.reshape(len(names), -1)
    blank: Missing | None = "negative" if by_box else None
    named_in = (column, value)
    table = LabelTable(sheet.take(first), id_column, columns, matrix, blank, named_in, source=sheet)
    return table.with_rule(*ANY_ROW) if by_box else table
