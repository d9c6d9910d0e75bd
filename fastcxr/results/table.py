"""The rows that feed every table, file and plot."""

import math
import os
from collections.abc import Iterable, Mapping, ValuesView
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.immutable import FrozenDict
from fastcxr._runtime.messages import Message
from fastcxr.data.metrics import describe
from fastcxr.data.notes import as_notes
from fastcxr.display import joining as parts
from fastcxr.display.formats import records
from fastcxr.display.joining import Row, Settings
from fastcxr.display.migration import identified
from fastcxr.display.outputs import Outputs

_ALREADY_PLAIN = {str, int, bool, type(None)}
_SCALARS = {*_ALREADY_PLAIN, float}
_FLOATS = {float, np.float64}
_SEVERAL = (list, tuple, ValuesView)


class Tabular(Outputs):
    """A result that can be a Table, and so has every display and file format."""

    def to_table(self) -> "Table":
        raise NotImplementedError


class Table(Tabular):
    """Rows of plain values, with the settings that made them and notes for the reader.

    Every row has `model`, `metric`, `label`, `value`, `low` and `high`, then its counts. All rows
    have the same keys. The average's `label` is None, and so is an undefined number. A Table
    cannot be changed: its `with_` methods return copies.

    Parameters
    ----------
    rows : list of dicts
        A key that a row lacks is None there. NumPy's numbers become Python's. Rows that agree in
        every column of text are one result, until its average or a repeated label ends it.
    settings : dict, optional
        How the values were made.
    notes : list of str, optional
        What a reader should know. Displays show them under the tables.

    Attributes
    ----------
    rows : tuple of dicts
        The rows, read-only.
    settings : dict
        The settings, read-only.
    notes : tuple of str
        The notes.

    Examples
    --------
    >>> import fastcxr as fx
    >>> print(fx.Table([{"metric": "auroc", "label": "Edema", "value": 0.878}], notes=["Cited."]))
    AUROC
    Label   AUROC
    -------------
    Edema  0.8780
    <BLANKLINE>
    Cited.
    """

    rows: tuple[Mapping[str, Any], ...]
    settings: Mapping[str, Any]
    notes: tuple[Message, ...]

    def __init__(
        self,
        rows: Iterable[Mapping[str, Any]],
        settings: Mapping[str, Any] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        plain = list(map(_plain_items, rows))
        empty = dict.fromkeys(chain(records.FIRST_COLUMNS, *plain))
        settings = _plain(settings or {})
        complete = identified([empty | row for row in plain], settings)
        self._fill(map(FrozenDict, complete), settings, notes)

    def _fill(self, rows: Iterable[Row], settings: Settings, notes: Iterable[str]) -> "Table":
        """Take rows and settings that are already plain and frozen, without another pass."""
        messages = tuple(map(Message, [notes] if isinstance(notes, str) else notes))
        self.__dict__.update(rows=tuple(rows), settings=settings, notes=messages)
        return self

    def to_table(self) -> "Table":
        """The table itself, as every result has this method.

        Returns
        -------
        Table
            This one.

        Examples
        --------
        >>> import fastcxr as fx
        >>> table = fx.Table([{"metric": "auroc", "value": 0.8}])
        >>> table.to_table() is table
        True
        """
        return self

    @classmethod
    def concat(cls, results: Iterable[Any] | Mapping[str, Any]) -> "Table":
        """One table from several results.

        Parameters
        ----------
        results : list or dict
            Scores, Intervals or Tables, or lists or dicts of them, such as `report_f1` returns.
            The keys of the outer dict name the models, and those of an inner one the tasks. If the
            tables already hold several models, the outer keys name the tasks too.

        Returns
        -------
        Table
            Settings that all the results share stay where they are. The others go to the list
            `settings["parts"]`, and each row's `part` is its position in that list.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth, said = [1, 1, 0, 0], [1, 0, 0, 0]
        >>> table = fx.Table.concat({"reader": [fx.ppv(truth, said), fx.npv(truth, said)]})
        >>> [(row["model"], row["metric"]) for row in table.rows if row["label"] is None]
        [('reader', 'ppv'), ('reader', 'npv')]
        """
        if isinstance(results, Mapping):
            entries = {str(name): _tables_in(entry) for name, entry in results.items()}
            keys_are_tasks = any(map(_has_several_models, entries.values()))
            tables = [
                named_task(table, name) if keys_are_tasks else table.with_columns(model=name)
                for name, entry in entries.items()
                for table in entry
            ]
        else:
            tables = [table for entry in results for table in _tables_in(entry)]
        rows, settings = parts.merge([(table.rows, table.settings) for table in tables])
        notes = parts.merge_notes([(table.rows, table.settings, table.notes) for table in tables])
        return object.__new__(cls)._fill(rows, _plain(settings), notes)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Table":
        """Read the JSON of `save`, `to_json` or a command's `--format json`.

        Parameters
        ----------
        path : str or path
            A file of up to 1 GiB, from this version of fastcxr or an earlier one.

        Returns
        -------
        Table
            With the rows, settings and notes that were saved.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import fastcxr as fx
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "results.json")
        ...     fx.auroc([0, 1, 0, 1], [1, 2, 3, 4]).save(path)
        ...     fx.Table.load(path).rows[-1]["value"]
        0.75
        """
        return cls(*records.read_json(Path(path)))

    def with_columns(self, **columns: Any) -> "Table":
        """A copy with columns added or replaced.

        Parameters
        ----------
        **columns : value or list
            For each column's name, one value for all rows, or a list with one for each.

        Returns
        -------
        Table
            In displays, a column of text tells results apart, and one of numbers is a count.

        Examples
        --------
        >>> import fastcxr as fx
        >>> table = fx.auroc([0, 1, 0, 1], [1, 2, 3, 4]).to_table().with_columns(site="north")
        >>> table.rows[0]["site"]
        'north'
        """
        given = _plain(columns)
        lists = {name: value for name, value in given.items() if isinstance(value, tuple)}
        rows: Iterable[Row] = (FrozenDict(row, **given) for row in self.rows)
        for name, values in lists.items():
            if len(values) != len(self.rows):
                raise InputError(
                    f"The column {name!r} has {len(values):,} values for {len(self.rows):,} rows. "
                    "Give one for each row, or a single value."
                )
        if lists:
            rows = (
                FrozenDict(row, **dict(zip(lists, values, strict=True)))
                for row, *values in zip(rows, *lists.values(), strict=True)
            )
        if any(row.get(name) is not None for name in given for row in self.rows):
            # Rows that the old values told apart must stay apart.
            rows = map(FrozenDict, identified(list(rows), self.settings))
        return object.__new__(Table)._fill(rows, self.settings, self.notes)

    def with_settings(self, **settings: Any) -> "Table":
        """A copy with settings added or replaced. Those under `parts` are kept as they are.

        Parameters
        ----------
        **settings : value
            Anything that JSON can hold. `group_name="patient"` says what `groups=` held.

        Returns
        -------
        Table
            With the same rows and notes.

        Examples
        --------
        >>> import fastcxr as fx
        >>> table = fx.auroc([0, 1, 0, 1], [1, 2, 3, 4]).to_table().with_settings(split="test")
        >>> table.settings["split"]
        'test'
        """
        changed = FrozenDict(self.settings, **_plain(settings))
        return object.__new__(Table)._fill(self.rows, changed, self.notes)

    def with_notes(self, *notes: str) -> "Table":
        """A copy with further notes.

        Parameters
        ----------
        *notes : str
            Sentences to show under the tables. One that is there already is not repeated.

        Returns
        -------
        Table
            With the same rows and settings.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.auroc([0, 1], [1, 2]).to_table().with_notes("Frontal views only.").notes
        ('Frontal views only.',)
        """
        more = as_notes([*self.notes, *notes])
        return object.__new__(Table)._fill(self.rows, self.settings, more)


def table_of_columns(
    columns: Mapping[str, Iterable[Any]], settings: Settings, notes: Iterable[str] = ()
) -> Table:
    """A Table from equally long columns, which is quicker than making each row."""
    lists = {name: _plain(values) for name, values in columns.items()}
    lists = dict.fromkeys(records.FIRST_COLUMNS, (None,) * len(lists["value"])) | lists
    rows = map(FrozenDict, map(zip, repeat(list(lists)), zip(*lists.values(), strict=True)))
    return object.__new__(Table)._fill(rows, _plain(settings), notes)


def with_blank_overall(table: Table, notes: Iterable[str]) -> Table:
    """One result's table with other notes, and only the names and the count in its last row."""
    *by_label, overall = table.rows
    kept = {name: overall[name] for name in ("model", "metric", "label", "n")}
    blank = FrozenDict(dict.fromkeys(overall), **kept)
    return object.__new__(Table)._fill([*by_label, blank], table.settings, notes)


def named_task(table: Table, name: object) -> Table:
    """With the user's name for it as its `task`, unless that only repeats what its rows say."""
    said: set[object] = set()
    for row, settings in parts.rows_with_settings(table.rows, table.settings):
        title = describe(row["metric"], settings).title
        said |= {row["metric"], title, title.lower(), row.get("subgroup")}
    is_subgroup = isinstance(name, tuple) and " & ".join(map(str, name)) in said
    if str(name) in said or is_subgroup:
        return table
    inner = [row.get("task") for row in table.rows]
    return table.with_columns(task=[f"{name}, {task}" if task else str(name) for task in inner])


def _tables_in(entry: object) -> list[Table]:
    if isinstance(entry, Mapping):
        return [named_task(as_table(result), name) for name, result in entry.items()]
    return [as_table(result) for result in (entry if isinstance(entry, _SEVERAL) else [entry])]


def _has_several_models(tables: Iterable[Table]) -> bool:
    return any(len({row["model"] for row in table.rows}) > 1 for table in tables)


def as_table(result: object) -> Table:
    if not isinstance(result, Tabular):
        raise InputError(
            f"Expected a result such as a Score, an Interval or a Table, not "
            f"{type(result).__name__}. Pass what a metric or its .bootstrap() returns."
        )
    return result.to_table()


def _plain_items(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    """Most values need no call: NaN is the only float that differs from itself."""
    return {
        str(name): value if type(value) in _SCALARS and value == value else _plain(value)
        for name, value in mapping.items()
    }


def _plain(value: Any) -> Any:
    """Only what JSON can hold, so that a table loads back as it was saved. It is frozen too."""
    if type(value) in _ALREADY_PLAIN:
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, (list, tuple, range)):
        kinds = set(map(type, value))
        if kinds <= _ALREADY_PLAIN:
            return tuple(value)
        if kinds <= _FLOATS and not any(map(math.isnan, value)):
            return tuple(map(float, value))
        return tuple(map(_plain, value))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return FrozenDict(_plain_items(value))
    return value if isinstance(value, str | int) else str(value)
