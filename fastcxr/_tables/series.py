"""Sorts rows into series: one metric of one model, with a row for each label."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from fastcxr._tables.names import column_name, metric_name
from fastcxr._tables.parts import Row, Settings, identified, settings_of

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Series:
    key: dict[str, Any]  # the columns that tell it from the others
    rows: dict[str | None, Row]  # by label
    settings: Settings

    @property
    def labels(self) -> list[str]:
        return [label for label in self.rows if label is not None]

    @property
    def is_difference(self) -> bool:
        return "comparison" in self.settings or self.key.get("baseline") is not None

    def has(self, column: str) -> bool:
        return any(row.get(column) is not None for row in self.rows.values())

    def name(self, columns: Iterable[str]) -> str:
        """What some columns of the key say, in words."""
        words = [(name, word) for name in columns if (word := self._word(name))]
        text = "".join((" " if name == "baseline" else ", ") + word for name, word in words)
        return text.removeprefix(",").removeprefix(" ")

    def _word(self, column: str) -> str:
        value = self.key.get(column)
        if column == "metric":
            return metric_name(value) + (" difference" if self.is_difference else "")
        if value is None:
            return "all" if column == "subgroup" else ""
        if column == "baseline":
            return f"minus {value}"
        if isinstance(value, str):
            return value if column in ("model", "subgroup") else f"{column_name(column)} {value}"
        return f"{column_name(column)} {value:g}" if isinstance(value, int | float) else str(value)


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Groups in the order in which they first appear."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def varying(series: Sequence[Series]) -> list[str]:
    columns = dict.fromkeys(column for one in series for column in one.key)
    return [name for name in columns if len({one.key.get(name) for one in series}) > 1]


def common(series: Sequence[Series]) -> list[str]:
    differing = varying(series)
    given = [name for name, value in series[0].key.items() if value is not None]
    return [name for name in given if name not in differing]


def split(rows: Sequence[Row], settings: Settings) -> list[Series]:
    """Every row lands in exactly one series, even if no column tells it from another."""
    own = [(row, settings_of(row, settings)) for row in rows]
    own = [(identified(row, rules), rules) for row, rules in own]
    texts = [name for row, _ in own for name, value in row.items() if isinstance(value, str)]
    columns = dict.fromkeys(["metric", "model", "baseline", "subgroup", *texts])
    keys = [name for name in columns if name not in ("label", "threshold")]

    def identity(pair: tuple[Row, Settings]) -> Hashable:
        return ("comparison" in pair[1], *(repr(pair[0].get(name)) for name in keys))

    series = []
    for group in grouped(own, identity):
        # Thresholds fitted label by label are a column of numbers; shared ones name a series.
        n_rows = Counter(row["label"] for row, _ in group)
        fitted = max(n_rows.values()) == 1 and len({row.get("threshold") for row, _ in group}) > 1
        for run in [group] if fitted else grouped(group, lambda pair: pair[0].get("threshold")):
            key = {name: run[0][0].get(name) for name in (keys if fitted else [*keys, "threshold"])}
            series += _unrepeated(key, run)
    return series


def _unrepeated(key: dict[str, Any], run: Sequence[tuple[Row, Settings]]) -> list[Series]:
    found: list[Series] = []
    seen: Counter[str | None] = Counter()
    for row, rules in run:
        label = None if row["label"] is None else str(row["label"])
        if seen[label] == len(found):
            found.append(Series(dict(key), {}, rules))
        found[seen[label]].rows[label] = row
        seen[label] += 1
    if len(found) > 1:
        for number, one in enumerate(found, start=1):
            one.key["result"] = number
    return found
