"""Layouts whose cells name the findings: lists such as "Edema|Mass", and long tables."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property

import numpy as np
import polars as pl

from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Ints
from fastcxr.classification.inputs import Missing
from fastcxr.data.findings import NIH_14, finding_key, name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.cells import NOT_AVAILABLE
from fastcxr.io.formats.overrides import column_option
from fastcxr.io.formats.sheet import InputSheet
from fastcxr.io.labels.label_table import ANY_ROW, LabelTable, groups, strongest
from fastcxr.io.matching.findings import KNOWN_KEYS, usual_spellings
from fastcxr.io.matching.ids import positions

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
