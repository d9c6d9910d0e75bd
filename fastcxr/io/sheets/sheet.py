"""A table that was read, which knows the file, line and column of every cell."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime import forks
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data.findings import name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.grids import is_image_name
from fastcxr.io.sheets import cells
from fastcxr.io.sheets.contents import Content, content_of
from fastcxr.io.sheets.id_columns import ID_COLUMNS, ID_KEYS, PATIENT_COLUMNS, STUDY_COLUMNS
from fastcxr.io.sheets.overrides import Overrides, column_option
from fastcxr.io.sheets.two_readings import Reading, only_reading, undecided

_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])[\w./\\-]+")  # letters and digits, as in CXR_0017
_IDENTIFIERS = (Content.UNIQUE_IDS, Content.REPEATING_IDS)
_BLANK = "the cell is blank, or says that its value is missing"


@dataclass(frozen=True, eq=False)
class InputSheet:
    """Cells are stripped text with null for blanks, or numbers if the file stored numbers.

    In a long table of labels or scores, scores are numbers and labels are an Enum, to save memory.
    A column without a name is called "column 3", counted from 1, and is listed in `unnamed`.
    A name that Polars would read as a pattern, such as ^x$, ends in a space.
    """

    name: str
    frame: pl.DataFrame
    lines: Ints
    unit: str
    unnamed: tuple[str, ...]
    reader: Overrides
    repeated: tuple[str, ...] = ()  # names that head different columns, which cannot be used
    all_rows: pl.DataFrame | None = None  # the cells before `take` left some rows out
    from_frame: bool = False  # whether it was a data frame, and no file
    index: str | None = None  # the column that was a pandas index, or that numbers the rows
    has_parsed_scores: bool = False  # whether text with decimal points became numbers

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def columns(self) -> list[str]:
        return self.frame.columns

    @property
    def has_header(self) -> bool:
        return len(self.unnamed) < len(self.columns)

    @property
    def is_unsplit(self) -> bool:
        """Whether its one column may be whole lines, with spaces between their cells."""
        return (
            len(self.columns) == 1
            and not self.from_frame
            and len(self) > 0
            and self.text(*self.columns).str.contains(" ").all()
        )

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for column in self.columns:
            found.setdefault(name_key(column), []).append(column)
        return found

    def named(self, names: Iterable[str], role: str | None = None) -> str | None:
        """The column with the first of `names` that is there, in any case and spacing."""
        for name in names:
            found = self._by_key.get(name_key(name), [])
            if name in found:
                return name
            if len(found) > 1:
                raise self.two_readings(role, found)
            if found:
                return found[0]
        return None

    def chosen(self, role: str, most: int | None = None) -> list[str]:
        """The columns that the user gave this role."""
        return self.reader.chosen_columns(role, lambda name: self.named([name], role), most)

    def used_columns(self) -> set[str]:
        """Those that the user gave a role, and those that were read as numbers or findings."""
        given = {name_key(name) for names in self.reader.columns.values() for name in names}
        read = {column for file, column in self.reader.columns_read if file == self.name}
        return read | {column for column in self.columns if name_key(column) in given}

    def find(self, role: str, names: Iterable[str]) -> str | None:
        """The column that the user gave this role, or else the first of `names`."""
        return next(iter(self.chosen(role, 1)), None) or self.named(names, role)

    def two_readings(self, role: str | None, columns: list[str], what: str = "") -> InputError:
        """The error for columns of which any could have the role."""
        problem = self._rivalry(columns, what)
        if role is None:
            return InputError(f"{problem} Keep one, or write its name exactly.", kind="two_columns")
        return undecided(problem, self.readings(role, columns), kind="two_columns")

    def _rivalry(self, columns: list[str], what: str = "") -> str:
        return f"{self.name} has the columns {listing(map(repr, columns))}{what and ' for '}{what}."

    def readings(self, role: str, columns: Iterable[str]) -> list[Reading[str]]:
        """For each column, the reading in which it has the role."""
        return [
            Reading(column, f"the {role} column is {column!r}", column_option(role, column))
            for column in columns
        ]

    @cached_property
    def _contents(self) -> dict[str, Content]:
        return {}

    def content(self, column: str) -> Content:
        """What the column holds, judged by its cells."""
        if column not in self._contents:
            self._contents[column] = content_of(self.frame[column])
        return self._contents[column]

    def holding(self, *contents: Content, besides: Collection[str | None] = ()) -> list[str]:
        """The columns that hold any of the contents. Those `besides` are not looked at."""
        others = (column for column in self.columns if column not in besides)
        return [column for column in others if self.content(column) in contents]

    def require(self, role: str, names: Iterable[str]) -> str:
        if (column := self.find(role, names)) is None:
            raise self.lacks(role)
        return column

    def only(self, role: str, candidates: Iterable[str | None]) -> str | None:
        """The first of some columns of numbers, unless another puts the rows in another order."""
        found = list(dict.fromkeys(filter(None, candidates)))
        if len(found) > 1:
            ranks = [pl.Series(self.numbers(c, blanks=True, words=True)).rank() for c in found]
            found = found[:1] if all(map(ranks[0].equals, ranks)) else found
        if not found:
            return None
        return only_reading(self._rivalry(found), self.readings(role, found), kind="two_columns")

    def lacks(self, role: str, otherwise: str = "", candidates: Iterable[str] = ()) -> InputError:
        """The error for a role that no name settles. `candidates` fit it by their content."""
        first = self.frame.row(0, named=True) if len(self) else {}
        shown = (
            f"{column!r} (such as {str(first.get(column) or '')[:40]!r})"
            if column in self.unnamed
            else repr(column)
            for column in self.columns
        )
        remedy = f"Name it with {column_option(role)}, or the line of the names with "
        remedy += f"{option('header_row')}."
        if self.from_frame:
            remedy = f"Name it with {column_option(role)}."
            if role == "id":
                remedy += " If the index holds the ids, pass frame.rename_axis('id')."
        if self.is_unsplit:
            remedy = f"If spaces separate its columns, pass {option('delimiter', 'space')}."
        elif role == "id":
            candidates = self.holding(Content.UNIQUE_IDS, Content.REPEATING_IDS)
        problem = (
            f"{self.name} has no {role} column that is known by its name. Its columns: "
            f"{listing(shown, 20)}. {remedy} {otherwise}"
        )
        return undecided(problem.strip(), self.readings(role, candidates), kind="no_column")

    def id_column(self) -> str | None:
        """The column of image or study ids: by name, as the index, or by content."""
        column = self.find("id", ID_COLUMNS)
        if self.index in self.columns and not self._outranks_index(column):
            return self.index
        if column and not self.is_repeating_patient(column):
            return column
        texts = [name for name, kind in self.frame.schema.items() if kind == pl.String]
        starts = {name: self.frame[name][0] or "" for name in texts if len(self)}
        files = [name for name, start in starts.items() if is_image_name(start)]
        if column:  # the rows may be a patient's images
            return next((name for name in files if self.frame[name].is_unique().all()), column)
        first = self.columns[0]
        is_index = first in self.unnamed and len(self.columns) > 1
        if is_index and not (
            set(files[:1]) & {*self.unnamed} or self.is_numeric(first, words=True)
        ):
            return first
        if files:
            return files[0]
        coded = [name for name, start in starts.items() if _CODE.fullmatch(start)]
        found = [name for name in coded if self.content(name) in _IDENTIFIERS]
        is_safe = len(found) == 1 and self.content(found[0]) is Content.UNIQUE_IDS
        return found[0] if is_safe and self.has_header else None

    def is_repeating_patient(self, column: str) -> bool:
        is_patient = name_key(column) in map(name_key, PATIENT_COLUMNS) and not self.chosen("id", 1)
        return is_patient and not cells.is_distinct(self.frame[column])

    def _outranks_index(self, column: str | None) -> bool:
        """Whether a column with the name of an id is a better id than the pandas index."""
        if column is None or self.index is None:
            return False
        if self.chosen("id", 1) or name_key(self.index) in ID_KEYS:
            return True
        # A patient or a study may have several images. Numbers may only count the rows.
        coarser = (*PATIENT_COLUMNS, *STUDY_COLUMNS)
        if name_key(column) not in map(name_key, coarser):
            return True
        return self.frame[self.index].dtype != pl.String and self.frame[column].is_unique().all()

    def require_id(self) -> str:
        if (column := self.id_column()) is None:
            raise self.lacks("id")
        return column

    def take(self, rows: Ints | Bools) -> "InputSheet":
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(positions) == len(self) and np.array_equal(positions, np.arange(len(self))):
            return replace(self)
        all_rows = self.frame if self.all_rows is None else self.all_rows
        frame, lines = self.frame[positions], self.lines[positions]
        return replace(self, frame=frame, lines=lines, all_rows=all_rows)

    def take_first(self, count: int) -> "InputSheet":
        return replace(self, frame=self.frame.head(count), lines=self.lines[:count])

    def with_column(self, series: pl.Series) -> "InputSheet":
        return replace(self, frame=self.frame.with_columns(series))

    def place(self, row: int, column: str | None = None) -> str:
        where = f"{self.name}, {self.unit} {self.lines[row]:,}"
        return where if column is None else f"{where}, column {column!r}"

    def error(self, row: int, column: str | None, problem: str, kind: str = "cell") -> InputError:
        return InputError(f"{self.place(row, column)}: {problem}", kind=kind)

    def note(self, message: str, kind: str | None = None) -> None:
        self.reader.note(f"{self.name}: {message}", kind)

    def text(self, column: str) -> pl.Series:
        """A column as text, with null for blanks."""
        forks.claim_polars()
        self._check_single(column)
        return self._text(column)

    def _check_single(self, column: str) -> None:
        if column in self.repeated:
            problem = f"{self.name} has two different columns named {column!r}. Rename one."
            raise InputError(problem, kind="repeated_column")

    def _text(self, column: str) -> pl.Series:
        series = self.frame[column]
        if series.dtype.is_float():
            return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        if series.dtype.is_nested() or series.dtype == pl.Binary:
            items = [None if item is None else str(item) for item in series.to_list()]
            return pl.Series(column, items, pl.String)
        return series.cast(pl.String)

    def ids(self, column: str) -> pl.Series:
        """A column as text in which 17.0 is 17. A blank is an error."""
        if column not in self._ids:
            self._ids[column] = self._read_ids(column)
        return self._ids[column]

    @cached_property
    def _ids(self) -> dict[str, pl.Series]:
        return {}

    def _read_ids(self, column: str) -> pl.Series:
        ids = self.text(column)
        if ids.has_nulls():
            row = int(ids.is_null().arg_true()[0])
            raise self.error(row, column, f"{_BLANK}. Fill it in, or delete the row.", "blank")
        has_decimals = cells.on_all_cores(pl.first().str.ends_with(".0"), ids).any()
        return ids.str.replace(r"^(\d+)\.0$", "$1") if has_decimals else ids

    def share_ids(self, column: str, copy: pl.Series) -> None:
        """Keep another table's `copy` of these ids in their place, to hold the text once."""
        written = self.frame[column]
        if written.dtype == pl.String and written.str.len_bytes().equals(copy.str.len_bytes()):
            self._ids[column] = copy.alias(column)
            self.frame.replace_column(self.columns.index(column), self._ids[column])

    def spread(self, column: str, count: int, remedy: str) -> list[pl.Series]:
        """From cells such as "[1, 2, 3]", each place as a column. Stored numbers stay numbers."""
        lists = self.frame[column]
        if isinstance(lists.dtype, pl.List | pl.Array) and lists.dtype.inner.is_float():
            lists = lists.cast(pl.List(pl.Float64))
        else:
            lists = cells.split_numbers(self.text(column))
        if len(rows := (lists.list.len() != count).arg_true()):
            cell = self.text(column)[rows[0]][:60]
            raise self.error(rows[0], column, f"{cell!r} is not {count:,} numbers. {remedy}")
        limits.check_shape(self.name, len(self), count)
        return [lists.list.get(at) for at in range(count)]

    def by_key(self, keys: Iterable[Any], values: Iterable[Any], problem: str) -> dict[Any, Any]:
        """A mapping from each row's key to its value. The rows of one key must agree.

        `problem` says that they do not, and may name the {key}, this {value} and the {first}.
        """
        found: dict[Any, Any] = {}
        for row, (key, value) in enumerate(zip(keys, values, strict=True)):
            if (first := found.setdefault(key, value)) != value:
                fact = problem.format(key=key, value=value, first=first)
                raise self.error(row, None, f"{fact}. Keep one.")
        return found

    def is_numeric(self, column: str, *, words: bool = False) -> bool:
        """Whether most of the first values of a column are numbers."""
        if self.frame[column].dtype.is_numeric() or self.frame[column].dtype == pl.Enum:
            return True
        texts = self._text(column)
        sample = (texts.drop_nulls() if texts.has_nulls() else texts).head(200)
        if not sample.cast(pl.Float64, strict=False).has_nulls():
            return True
        if 2 * cells.count_words(sample) >= len(sample):
            return False
        sample = cells.tidy(sample).drop_nulls()
        numbers = cells.to_numbers(sample, cells.decimal_mark(sample) or ".", words=words)
        return 2 * numbers.null_count() < max(len(sample), 1)

    def numbers(
        self, column: str, *, blanks: bool = False, words: bool = False, use: bool = True
    ) -> Floats:
        """A column of finite numbers.

        With `blanks`, a blank or NA is NaN and not an error. With `words`, yes and true are 1,
        no and false are 0, and uncertain is -1. Without `use`, the column stays free for a role.
        """
        self._check_single(column)
        if use:
            self.reader.columns_read.add((self.name, column))
        series = self.frame[column]
        values: Array
        if series.dtype == pl.Enum:
            values = cells.label_values(series)
        elif series.dtype.is_numeric() or series.dtype == pl.Boolean:
            values = series.cast(pl.Float64).to_numpy()
        else:
            values = self._parse(column, words).to_numpy()
        if (bad := np.isinf(values) if blanks else ~np.isfinite(values)).any():
            row = int(np.argmax(bad))
            text = self.text(column)[row]
            problem = _BLANK if text is None else f"{text!r} is not a finite number"
            raise self.error(row, column, f"{problem}. Put a number there, or delete the row.")
        return values

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark that the user gave, or that the first rows prove."""
        if given := self.reader.option("decimal", self.name):
            return str(given)
        mark = cells.decimal_mark(cells.tidy(self._first_texts))
        return mark or ("." if self.has_parsed_scores else None)

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """Most files have no comma in a number, which takes far less to see than the mark."""
        may_have = self._first_texts.str.contains(r",[0-9]|[^\x00-\x7f]").any()
        return bool(may_have or self.reader.option("decimal", self.name)) and self._decimal == ","

    @cached_property
    def _first_texts(self) -> pl.Series:
        head = self.frame.head(max(5, 4000 // self.frame.width))
        texts = [column.cast(pl.String) for column in head if column.dtype in (pl.String, pl.Enum)]
        return pl.concat([pl.Series(dtype=pl.String), *texts])

    def unclear_mark(self, row: int, column: str) -> InputError:
        problem = (
            f"the mark in {self.text(column)[row]!r} may stand for decimals or thousands. Pass "
            f"{option('decimal', ',')} or {option('decimal', '.')} to name the decimal mark."
        )
        return self.error(row, column, problem, "decimal_mark")

    def _parse(self, column: str, words: bool) -> pl.Series:
        raw = self.text(column)
        numbers = raw.cast(pl.Float64, strict=False)
        if numbers.null_count() == raw.null_count() and not self._has_decimal_commas:
            return numbers
        texts = cells.tidy(raw)
        given = self.reader.option("decimal", self.name)
        mark = given or cells.decimal_mark(texts) or self._decimal
        if mark is None and (unclear := texts.str.contains(cells.grouped(",", "."))).any():
            row = int(unclear.arg_true()[0])
            raise self.unclear_mark(row, column)
        numbers = cells.to_numbers(texts, mark or ".", words=words)
        if (bad := numbers.is_null() & texts.is_not_null()).any():
            row = int(bad.arg_true()[0])
            raise self.error(row, column, f"{raw[row][:60]!r} is not a number. Correct the cell.")
        if mark == "," and not given:
            self.note(f"read commas as decimal marks ({option('decimal')}).", "decimal")
        return numbers
