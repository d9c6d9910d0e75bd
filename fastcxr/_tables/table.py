"""The rows that feed every table, file and plot."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from fastcxr._runtime.immutable import Immutable


class Tabular(Immutable):
    """Gives a result its displays and file formats, from its `to_table` alone."""

    def to_table(self) -> "Table":
        raise NotImplementedError

    def __repr__(self) -> str:
        table = self.to_table()
        return "\n".join([*map(str, table.rows), *table.notes])


class Table(Tabular):
    """Rows of plain values, with the settings that made them and notes for the reader.

    Every row has `model`, `metric`, `label`, `value`, `low` and `high`, then its counts. The
    average's `label` is None, and so is an undefined number.
    """

    rows: tuple[Mapping[str, Any], ...]
    settings: Mapping[str, Any]
    notes: tuple[str, ...]

    def __init__(
        self,
        rows: Iterable[Mapping[str, Any]],
        settings: Mapping[str, Any] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        start = dict.fromkeys(("model", "metric", "label", "value", "low", "high"))
        plain = [start | {key: _plain(value) for key, value in row.items()} for row in rows]
        self._set(rows=plain, settings=dict(settings or {}), notes=list(notes))

    def to_table(self) -> "Table":
        return self


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and math.isnan(value) else value
