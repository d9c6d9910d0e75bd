"""Sorts rows into series: one metric of one model, with a row for each label."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from fastcxr.data.metrics import MetricInfo, describe
from fastcxr.data.wording import is_number
from fastcxr.display.names import column_name
from fastcxr.display.parts import Row, Settings, with_own_settings

Item = TypeVar("Item")

_METRICS_WITHOUT_OVERVIEW = 3
_RELATIVE = "relative difference"


@dataclass(frozen=True, eq=False)
class Series:
    key: dict[str, Any]  # the columns that tell it from the others
    rows: dict[str | None, Row]  # by label
    settings: Settings

    @property
    def labels(self) -> list[str]:
        return [label for label in self.rows if label is not None]

    @cached_property
    def info(self) -> MetricInfo:
        return describe(self.key["metric"], self.settings)

    @cached_property
    def metric(self) -> str:
        """The metric's title."""
        given = {name: value for name, value in self.key.items() if value is not None}
        return self.info.title_with({**self.settings, **given})

    @property
    def axis(self) -> str:
        """What its thresholds, or a curve's points, measure."""
        own = self.info.over_thresholds
        return str(self.settings.get("x", own[1].axis if own else "threshold"))

    @property
    def is_by_rate(self) -> bool:
        own = self.info.over_thresholds
        return own is not None and own[1].is_rate

    @cached_property
    def kind(self) -> str:
        return _kind(self.key, self.settings)

    @property
    def is_difference(self) -> bool:
        return self.kind.endswith("difference")

    @property
    def is_ranked(self) -> bool:
        return self.kind == "rank" and not self.labels

    @cached_property
    def is_fraction(self) -> bool:
        """Whether it can be shown as a percentage."""
        small = all(abs(row["value"] or 0) <= 1 + 1e-9 for row in self.rows.values())
        return self.kind == _RELATIVE or (small and self.info.is_fraction)

    @property
    def hides_mean(self) -> bool:
        """Whether the labels' errors would cancel in their mean. A pooled value is no mean."""
        is_mean = len(self.labels) > 1 and self.settings.get("average") != "micro"
        return is_mean and self.info.errors_cancel

    @property
    def subgroup_column(self) -> str:
        """What its subgroup is a value of, such as "Sex", if that is known."""
        column, colon, _ = str(self.key["subgroup"]).partition(": ")
        return column if colon else ""

    def overall(self, label: str | None = None) -> "Series":
        """Without labels: its overall value, or else that of one label, which joins its name."""
        named = {} if label in (None, "0") else {"label": label}  # "0" is a bare vector's name
        return Series(self.key | named, {None: self.rows[label]}, self.settings)

    def members(self, labels: Iterable[str | None]) -> list[tuple["Series", Row] | None]:
        return [(self, self.rows[label]) if label in self.rows else None for label in labels]

    def apart_from(self, *columns: str) -> Hashable:
        """Equal for the series that only these columns tell apart."""
        given = (name for name, value in self.key.items() if value is not None)
        return frozenset((name, _told_by(self, name)) for name in given if name not in columns)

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
            unit = f" ({self.info.unit})" if self.kind == _RELATIVE else ""  # which cancels
            return self.metric.removesuffix(unit) + f" {self.kind}" * self.is_difference
        if value is None:
            return "all" if column == "subgroup" else ""
        if column == "baseline":
            return f"{_against(self.settings)} {value}"
        if column in ("model", "subgroup", "split", "label"):
            return str(value)
        text = f"{value:g}" if is_number(value) else str(value)
        if column == "threshold":
            return f"at {text} {self.axis}" if self.is_by_rate else f"{self.axis} {text}"
        return f"{column_name(column)} {text}"


def _kind(row: Row, settings: Settings) -> str:
    """What the values are. Those of different kinds never share a column or an axis."""
    if settings.get("ranked"):
        return "rank"
    if "comparison" in settings or row.get("baseline") is not None:
        return _RELATIVE if settings.get("relative") else "difference"
    return "estimate"


def _against(settings: Settings) -> str:
    return "relative to" if settings.get("relative") else "minus"


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Groups in the order in which they first appear."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _told_by(one: Series, column: str) -> Hashable:
    return (one.key["metric"], one.metric) if column == "metric" else one.key.get(column)


def varying(series: Sequence[Series]) -> list[str]:
    columns = dict.fromkeys(column for one in series for column in one.key)
    return [name for name in columns if len({_told_by(one, name) for one in series}) > 1]


def common(series: Sequence[Series]) -> list[str]:
    differing = varying(series)
    given = [name for name, value in series[0].key.items() if value is not None]
    return [name for name in given if name not in differing]


def with_threshold(series: Iterable[Series]) -> list[Series]:
    return [one for one in series if is_number(one.key.get("threshold"))]


def with_overview(series: Sequence[Series]) -> tuple[list[Series], list[str]]:
    """Many metrics begin with their overall values, as one table. Also returns notes.

    A metric that only averages the labels of another in its own way then needs no other table.
    """
    swept = {
        own[0].metric
        for own in grouped(with_threshold(series), lambda one: one.metric)
        if len({one.key["threshold"] for one in own}) > 1
    }
    summed_up = [one for one in series if None in one.rows and one.metric not in swept]
    if len({one.metric for one in summed_up}) <= _METRICS_WITHOUT_OVERVIEW:
        return list(series), []
    overview = [one.overall() for one in summed_up]

    def by_label(metric: str) -> Hashable:
        return tuple(
            (label, row["model"], row["value"], row["low"], row["high"])
            for one in series
            if one.metric == metric
            for label, row in one.rows.items()
            if label is not None
        )

    alike = grouped(dict.fromkeys(one.metric for one in summed_up if one.labels), by_label)
    repeats = {metric: first for first, *others in alike for metric in others}
    shown = {one for one in summed_up if not one.labels or one.metric in repeats}
    rest = [one for one in series if one not in shown]
    notes = [f"By label, {metric} is the same as {first}." for metric, first in repeats.items()]
    return overview + rest, notes


def across_and_down(series: Sequence[Series]) -> tuple[list[str], list[str]]:
    """How results without labels are arranged: models go across if something else goes down."""
    differing = varying(series)
    across = [name for name in differing if name in ("model", "baseline")]
    down = [name for name in differing if name not in across]
    return (across, down) if down else ([], across or ["metric"])


def crossed(
    series: Sequence[Series], down: Sequence[str], across: Sequence[str]
) -> tuple[list[Series], list[Series], list[list[Series | None]]]:
    """A series that names each line, one for each column, and each column's series by line."""

    def place(one: Series, columns: Sequence[str]) -> Hashable:
        return tuple(_told_by(one, name) for name in columns)

    lines = {place(own[0], down): own[0] for own in grouped(series, lambda one: place(one, down))}
    columns = grouped(series, lambda one: (one.kind, place(one, across)))
    found = [{place(one, down): one for one in column} for column in columns]
    cells = [[own.get(line) for line in lines] for own in found]
    return list(lines.values()), [own[0] for own in columns], cells


def split(rows: Sequence[Row], settings: Settings) -> list[Series]:
    """No two rows are ever taken for one, even if no column tells them apart."""
    own = [(_with_whole_subgroup(*pair), pair[1]) for pair in with_own_settings(rows, settings)]
    texts = (name for row, _ in own for name, value in row.items() if isinstance(value, str))
    columns = dict.fromkeys(chain(["metric", "model", "baseline", "subgroup"], texts))
    keys = [name for name in columns if name not in ("label", "threshold")]
    titles: dict[tuple[Any, int], str] = {}

    def identity(pair: tuple[Row, Settings]) -> Hashable:
        row, rules = pair
        metric = _simple(row["metric"]), id(rules)
        if metric not in titles:  # two metrics may share a name
            titles[metric] = describe(row["metric"], rules).title
        kind = _kind(row, rules), _simple(rules.get("min_patients"))
        return (kind, titles[metric], *map(_simple, map(row.get, keys)))

    series = []
    for group in grouped(own, identity):
        # Thresholds fitted label by label are a column of numbers; shared ones name a series.
        runs = grouped(group, lambda pair: _simple(pair[0].get("threshold")))
        fitted = len(runs) > 1 and len(grouped(group, lambda pair: _label(pair[0]))) == len(group)
        fitted = fitted and all(pair[1] == group[0][1] for pair in group)
        for run in [group] if fitted else runs:
            names = keys if fitted else [*keys, "threshold"]
            series += _told_apart({name: _simple(run[0][0].get(name)) for name in names}, run)
    for one in series:
        if one.hides_mean:
            one.rows.pop(None, None)
    return series


def _simple(value: Any) -> Any:
    return str(value) if isinstance(value, tuple | dict) else value


def _label(row: Row) -> str | None:
    return None if row["label"] is None else str(row["label"])


def _with_whole_subgroup(row: Row, settings: Settings) -> Row:
    """Fold the commands' three columns into one, as in "Sex: F minus M"."""
    if row.get("subgroup") is None:
        return row
    folded = dict(row)
    if (by := folded.pop("by", None)) is not None:
        folded["subgroup"] = f"{by}: {folded['subgroup']}"
    if (other := folded.pop("baseline_subgroup", None)) is not None:
        folded["subgroup"] = f"{folded['subgroup']} {_against(settings)} {other}"
    return folded


def _told_apart(key: dict[str, Any], run: Sequence[tuple[Row, Settings]]) -> list[Series]:
    """Rows with one key may still come from several results, each ending in its average."""
    found: list[Series] = []
    ended = True
    for row, rules in run:
        label = _label(row)
        if ended or label in found[-1].rows or not _alike(rules, found[-1].settings):
            found.append(Series(dict(key), {}, rules))
        ended = label is None and bool(found[-1].rows)
        found[-1].rows[label] = row
    found = _joined_labels(found)
    if len(found) > 1:
        for name in dict.fromkeys(name for one in found for name in one.settings):
            values = [one.settings.get(name) for one in found]
            if key.get(name) is None and len(set(map(_simple, values))) == len(found):
                for one, value in zip(found, values, strict=True):
                    one.key[name] = _simple(value)
                return found
        for number, one in enumerate(found, start=1):
            one.key["result"] = number
    return found


def _alike(first: Settings, second: Settings) -> bool:
    return first is second or first == second


def _joined_labels(found: list[Series]) -> list[Series]:
    """The average of one label only repeats it, and such results of different labels are one."""
    joined: list[Series] = []
    for one in found:
        values = [(row["value"], row["low"], row["high"]) for row in one.rows.values()]
        if len(one.labels) == 1 and len(values) == 2 and values[0] == values[1]:
            del one.rows[None]
        last = joined[-1] if joined and joined[-1].settings == one.settings else None
        if last and None not in last.rows | one.rows and not last.rows.keys() & one.rows.keys():
            last.rows.update(one.rows)
        else:
            joined.append(one)
    return joined
