"""What the truth and its side tables say about each row: patients and subgroups."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.arrays import frozen
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data.cohort import Provenance, StudySample
from fastcxr.data.findings import name_key
from fastcxr.data.patients import as_array
from fastcxr.io.matching.conditions import (
    Where,
    check_signs,
    has_value,
    measurements,
    value_key,
    value_keys,
)
from fastcxr.io.matching.ids import positions
from fastcxr.io.matching.links import KeyedRows
from fastcxr.io.matching.patients import find_patients
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.id_columns import ID_KEYS, PATIENT_COLUMNS
from fastcxr.io.sheets.overrides import Overrides
from fastcxr.io.sheets.sheet import InputSheet

MAX_SUBGROUPS = 100

_ALIASES = (
    ("sex", "gender", "patientsex", "patientgender", "patientsexdicom"),
    ("age", "patientage"),
    ("view", "viewposition", "appa", "projection"),
)


@dataclass(frozen=True, eq=False)
class SideTable:
    """A table whose rows belong to rows of the truth."""

    sheet: InputSheet
    truth: KeyedRows
    bridges: Sequence[InputSheet] = ()  # tables that may link its images to the truth's studies
    known_rows: Ints | None = None  # the truth's row for each of its rows, if already linked
    source: InputSheet | None = None  # the whole table, if `sheet` is the first row of each id

    @cached_property
    def rows(self) -> Ints:
        if self.known_rows is not None:
            return self.known_rows
        rows = self.truth.link(self.sheet, self.bridges).rows
        if (rows < 0).all():
            raise self.truth.lacks(self.sheet, rows)
        return rows

    def keeping(self, keep: Bools) -> "SideTable":
        return SideTable(self.sheet.take(keep), self.truth, self.bridges, self.rows[keep])

    def without_the_link(self, id_column: str | None) -> InputSheet:
        """Its table, less the column of the truth's ids: a study's images are scored as one."""
        link = self.truth.id_column and self.sheet.named([self.truth.id_column])
        if not link or link == id_column:
            return self.sheet
        return replace(self.sheet, frame=self.sheet.frame.drop(link))

    def for_rows(self, values: pl.Series, wanted: Ints, what: str) -> pl.Series:
        """One of `values` for each wanted row of the truth."""
        if self.sheet is self.truth.sheet:
            return values.gather(wanted)
        side_rows = np.flatnonzero(np.isin(self.rows, wanted))
        source = np.full(len(self.truth.sheet), -1)
        source[self.rows[side_rows]] = side_rows
        if (absent := source[wanted] < 0).any():
            lacking = self.truth.ids[int(wanted[np.argmax(absent)])]
            problem = f"{self.sheet.name} has no {what} for {lacking!r}. Add its row."
            raise InputError(problem, kind="no_side_row")
        if (
            differs := values.gather(side_rows).ne_missing(
                values.gather(source[self.rows[side_rows]])
            )
        ).any():
            row = int(side_rows[differs.arg_true()[0]])
            problem = (
                f"the rows of {self.truth.ids[int(self.rows[row])]!r} differ in {what}. Keep "
                f"those of one kind with {option('where')}."
            )
            raise self.sheet.error(row, None, problem, "rows_differ")
        return values.gather(source[wanted])

    def gives_patients(self, wanted: Ints) -> bool:
        """Whether it has a column of patients beside its ids, for each wanted row of the truth."""
        column = self.sheet.named(PATIENT_COLUMNS, "patient")
        if column is None or column == self.sheet.id_column():
            return False
        return not self.sheet.frame[column].has_nulls() and bool(np.isin(wanted, self.rows).all())

    def check_constant(self, column: str, values: pl.Series) -> None:
        """An id's first row can stand for the others only where they all agree in `values`."""
        assert self.source is not None
        ids = self.source.ids(self.source.require_id())
        if (differs := values != values.gather(positions(ids, ids))).any():
            row = int(differs.arg_true()[0])
            problem = (
                f"the rows of {ids[row]!r} differ here, and are scored as one, so this column "
                "cannot select or group. Save the rows that you mean as a file of their own."
            )
            raise self.source.error(row, column, problem, "combined_rows_differ")


@dataclass(frozen=True, eq=False)
class RowAttributes:
    """The rows of the truth that are scored, and the tables that describe them."""

    sides: Sequence[SideTable]
    rows: Ints
    provenance: Provenance = field(default_factory=Provenance)

    def sample(self, truth: KeyedRows) -> StudySample:
        """These rows with their ids and patients."""
        is_whole = np.array_equal(self.rows, np.arange(len(truth.sheet)))
        ids = truth.ids if is_whole else truth.ids.gather(self.rows)
        return StudySample(ids, self.patients(), self, self.provenance)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(column for side in self.sides for column in side.sheet.columns))

    def patients(self) -> Array | None:
        """From the user's column, a column that is named for them, the ids, or else by content."""
        chosen = [side for side in self.sides if side.sheet.find("patient", ())]
        if not chosen and self.sides and not self.sides[0].sheet.named(PATIENT_COLUMNS, "patient"):
            chosen = [side for side in self.sides[1:] if side.gives_patients(self.rows)]
        for by_content, side in itertools.product((False, True), chosen or self.sides):
            is_truth = side.sheet is side.truth.sheet
            sheet = side.sheet.take(self.rows) if is_truth else side.sheet
            id_column = side.truth.id_column if is_truth else sheet.id_column()
            if not is_truth and by_content:
                sheet = side.without_the_link(id_column)
            named_as_ids = id_column is not None and id_column == sheet.named(PATIENT_COLUMNS)
            patients = find_patients(sheet, id_column, by_content=by_content or named_as_ids)
            if patients is not None and not is_truth:
                patients = side.for_rows(patients, self.rows, "patient")
            if patients is not None:
                return as_array(patients)
        return None

    def column(self, name: str, cuts: Sequence[float] = ()) -> Array:
        """Each row's value as text, or with `cuts` the range that its number falls in."""
        if (key := (name, *cuts)) not in self._columns:
            self._columns[key] = frozen(self._read_column(name, cuts))
        return self._columns[key]

    def numbers(self, name: str) -> Floats:
        """Each row's number in a column, and NaN for a blank."""
        side, column = find_column(self.sides, name)
        if side.source is not None:
            side.check_constant(column, value_keys(side.source, column))
        numbers = pl.Series(measurements(side.sheet, column), nan_to_null=True)
        return side.for_rows(numbers, self.rows, repr(column)).to_numpy()

    @cached_property
    def _columns(self) -> dict[tuple[object, ...], Array]:
        """Those that were asked for, since every model and metric asks again."""
        return {}

    def _read_column(self, name: str, cuts: Sequence[float]) -> Array:
        side, column = find_column(self.sides, name)
        if side.source is not None:
            side.check_constant(column, value_keys(side.source, column))
        texts = _ranges(side.sheet, column, sorted({*cuts})) if cuts else side.sheet.text(column)
        texts = side.for_rows(texts, self.rows, repr(column)).fill_null("unknown")
        counts = texts.rename("text").value_counts().sort("count", "text", descending=True)
        if len(counts) > MAX_SUBGROUPS:
            advice = option("cuts", python="cuts=[40, 60]", flag=f"--by '{name}=40,60'")
            raise InputError(
                f"The column {column!r} has {len(counts):,} different values, and the limit is "
                f"{MAX_SUBGROUPS}. Cut numbers into ranges, as in {advice}.",
                kind="many_subgroups",
            )
        usual: dict[str, str] = {}
        merged = {text: usual.setdefault(value_key(text), text) for text in counts["text"]}
        return np.array(texts.replace(merged).to_list(), dtype=str)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result keeps the columns that can make subgroups, and no ids or reports."""
        columns = []
        for name in self.names:
            with suppress(InputError):  # a column that cannot group these rows
                side, column = find_column(self.sides, name)
                if side.source is not None:
                    side.check_constant(column, value_keys(side.source, column))
                if (values := _grouping_values(side.sheet, column)) is not None:
                    columns.append(side.for_rows(values, self.rows, repr(column)).alias(name))
        return _unpickled, (pl.DataFrame(columns), len(self.rows))


def _grouping_values(sheet: InputSheet, column: str) -> pl.Series | None:
    """A column that has a few values, or measurements to cut into ranges."""
    texts = sheet.text(column)
    if name_key(column) in ID_KEYS:
        return None
    if texts.n_unique() <= MAX_SUBGROUPS and sheet.content(column) is not Content.PROSE:
        return texts
    is_scores = column in sheet.used_columns()
    return None if is_scores else pl.Series(measurements(sheet, column))


def _unpickled(columns: pl.DataFrame, n_rows: int) -> RowAttributes:
    rows = np.arange(n_rows)
    sheet = InputSheet("the attributes", columns, rows, "row", (), Overrides())
    return RowAttributes([SideTable(sheet, KeyedRows(sheet, None))], rows)


def _ranges(sheet: InputSheet, column: str, cuts: list[float]) -> pl.Series:
    numbers = measurements(sheet, column)
    between = [f"{low:g} to <{high:g}" for low, high in itertools.pairwise(cuts)]
    ranges = pl.Series([f"<{cuts[0]:g}", *between, f">={cuts[-1]:g}", None])
    at = np.searchsorted(cuts, numbers, side="right")
    return ranges.gather(np.where(np.isnan(numbers), len(ranges) - 1, at))


def columns_called(sides: Sequence[SideTable], name: str) -> Iterator[tuple[SideTable, str]]:
    aliases = next((group for group in _ALIASES if name_key(name) in group), ())
    for names, side in itertools.product(([name], aliases), sides):
        if column := side.sheet.named(names):
            yield side, column


def find_column(
    sides: Sequence[SideTable], name: str, *, may_add: bool = True
) -> tuple[SideTable, str]:
    """`may_add` says whether the user could add a side table."""
    if found := next(columns_called(sides, name), None):
        check_signs(name, found[1])
        return found
    columns = dict.fromkeys(column for side in sides for column in side.sheet.columns)
    raise InputError(
        f"There is no column {name!r} to select or group by. The columns that can: "
        f"{listing(map(repr, columns), 30) or 'none'}."
        + f" Add a table that has it with {option('metadata')}."
        * may_add,
        kind="no_such_column",
    )


def rows_where(sheet: InputSheet, where: Where) -> InputSheet:
    """For a table that is read alone, with no side tables: its rows that meet the conditions."""
    if not where:
        return sheet
    keep, side = np.ones(len(sheet), bool), SideTable(sheet, KeyedRows(sheet, None))
    for name, values in where.items():
        _, column = find_column([side], name, may_add=False)
        keep &= has_value(sheet, column, values)
    if not keep.any():
        problem = f"No row of {sheet.name} is left after {option('where')}. Loosen it."
        raise InputError(problem, kind="nothing_selected")
    sheet.note(f"selected {keep.sum():,} of its {len(keep):,} rows.", "selected")
    return sheet.take(keep)
