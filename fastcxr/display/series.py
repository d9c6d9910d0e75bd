"""Sorts rows into series: one metric of one model, with a row for each label.

What tells a series from the others is data in its rows: the columns of text, such as `model`,
`task` and `subgroup`, and the number of the result that the rows came from.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from fastcxr.data.metrics import REGISTRY, MetricInfo, describe
from fastcxr.data.wording import is_number
from fastcxr.display.joining import RESULT_ID, Row, Settings, rows_with_settings

Item = TypeVar("Item")

# The columns that name a model or a pair of models, and a subgroup or a gap between subgroups.
MODEL_COLUMNS = ("model", "baseline")
SUBGROUP_COLUMNS = ("by", "subgroup", "baseline_subgroup", "worst_gap")

UNNAMED_LABEL = "0"  # that of a bare vector

_METRICS_WITHOUT_OVERVIEW = 3
_METRICS_SIDE_BY_SIDE = 6
_HASHABLE = frozenset({str, int, float, type(None)})
_RELATIVE = "relative difference"
_SHOWN_BARE = ("model", "task", "split", "label_group", "label")
_COLUMN_NAMES = {
    "degrees_of_freedom": "df",
    "non_inferior": "non-inferior",
    "gap_by_chance": "by chance",
    "patients_with_allowance": "with allowance",
}
_OVERALL_NAMES = {"macro": "Mean", "weighted": "Weighted mean"}


def column_name(column: str) -> str:
    return _COLUMN_NAMES.get(column) or column.removeprefix("n_").replace("_", " ")


def overall_name(settings: Settings) -> str:
    """What the row without a label is called."""
    return _OVERALL_NAMES.get(str(settings.get("average")), "Overall")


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
        swept = self.info.over_thresholds
        return str(self.settings.get("x", swept[1].axis if swept else "threshold"))

    @property
    def is_by_rate(self) -> bool:
        swept = self.info.over_thresholds
        return swept is not None and swept[1].is_rate

    @cached_property
    def kind(self) -> str:
        """What the values are. Those of different kinds never share an axis."""
        if self.settings.get("ranked"):
            return "rank"
        if "comparison" in self.settings or self.key["baseline"] is not None or self.is_gap:
            return _RELATIVE if self.settings.get("relative") else "difference"
        return "estimate"

    @property
    def is_difference(self) -> bool:
        return self.kind.endswith("difference")

    @property
    def is_gap(self) -> bool:
        """Whether it is a difference between subgroups."""
        return self.key["baseline_subgroup"] is not None or self.is_worst_gap

    @property
    def is_worst_gap(self) -> bool:
        return bool(self.key["worst_gap"])

    @property
    def is_ranked(self) -> bool:
        return self.kind == "rank" and not self.labels

    @cached_property
    def is_at_operating_point(self) -> bool:
        """Whether its metric counts decisions, as sensitivity does."""
        return any(
            entry.info is self.info and entry.needs == "decisions" for entry in REGISTRY.values()
        )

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

    def overall(self, label: str | None = None) -> "Series":
        """Without labels: its overall value, or else that of one label, which joins its name."""
        named = {} if label in (None, UNNAMED_LABEL) else {"label": label}
        return Series(self.key | named, {None: self.rows[label]}, self.settings)

    def members(self, labels: Iterable[str | None]) -> list["Member | None"]:
        return [(self, self.rows[label]) if label in self.rows else None for label in labels]

    def place(self, columns: Iterable[str]) -> Hashable:
        """Equal for the series that agree in these columns."""
        return tuple(map(self._value_in, columns))

    def apart_from(self, *columns: str) -> Hashable:
        """Equal for the series that only these columns tell apart."""
        given = (name for name, value in self.key.items() if value is not None)
        return frozenset((name, self._value_in(name)) for name in given if name not in columns)

    def _value_in(self, column: str) -> Hashable:
        # Two metrics may share a name.
        return (self.key["metric"], self.metric) if column == "metric" else self.key.get(column)

    def has(self, column: str) -> bool:
        return any(row.get(column) is not None for row in self.rows.values())

    def name(self, columns: Iterable[str]) -> str:
        """What some columns of the key say, in words. Any column of a subgroup names all of it."""
        names = dict.fromkeys("subgroup" if name in SUBGROUP_COLUMNS else name for name in columns)
        words = [(name, word) for name in names if (word := self._word(name))]
        text = "".join((" " if name == "baseline" else ", ") + word for name, word in words)
        return text.removeprefix(",").removeprefix(" ")

    def _word(self, column: str) -> str:
        value = self.key.get(column)
        against = "relative to" if self.settings.get("relative") else "minus"
        if column == "metric":
            unit = f" ({self.info.unit})" if self.kind == _RELATIVE else ""  # which cancels
            kind = self.kind.replace("difference", "gap") if self.is_gap else self.kind
            return self.metric.removesuffix(unit) + f" {kind}" * self.is_difference
        if value is None:
            return "all" if column == "subgroup" else ""
        if column == "subgroup":
            by, reference = self.key["by"], self.key["baseline_subgroup"]
            subgroup = str(value) if by is None else f"{by}: {value}"
            return subgroup if reference is None else f"{subgroup} {against} {reference}"
        if column == "baseline":
            return f"{against} {value}"
        if column in _SHOWN_BARE:
            return str(value)
        text = f"{value:g}" if is_number(value) else str(value)
        if column == "threshold":
            return f"at {text} {self.axis}" if self.is_by_rate else f"{self.axis} {text}"
        return f"{column_name(column)} {text}"


Member = tuple[Series, Row]  # one value, with the series that it belongs to


def split(rows: Sequence[Row], settings: Settings) -> list[Series]:
    """The series in the rows of a Table, which has a label at most once in each result."""
    placed = rows_with_settings(rows, settings)
    columns = naming_columns(row for row, _ in placed)

    identity = (RESULT_ID, "part", *columns)
    results = grouped(placed, lambda pair: names_in(pair[0], identity))
    series = [one for pairs in results for one in _of_result(pairs, columns)]
    alike = grouped(series, lambda one: (one.kind, one.apart_from()))
    series = [one for group in alike for one in _named_apart(_with_labels_joined(group))]
    for one in series:
        if one.hides_mean:
            one.rows.pop(None, None)
    return series


def naming_columns(rows: Iterable[Row]) -> list[str]:
    """The columns that say which result a row is of: the usual ones, and any that holds text."""
    shapes = dict.fromkeys((tuple(row), tuple(map(type, row.values()))) for row in rows)
    typed = (pair for names, types in shapes for pair in zip(names, types, strict=True))
    texts = (name for name, kind in typed if issubclass(kind, str))
    columns = dict.fromkeys(chain(["metric", "task", *MODEL_COLUMNS, *SUBGROUP_COLUMNS], texts))
    return [name for name in columns if name not in ("label", "threshold")]


def names_in(row: Row, columns: Iterable[str]) -> Hashable:
    """Equal for the rows that agree in these columns, whatever kind of value those hold."""
    names = tuple(map(row.get, columns))
    return names if _HASHABLE.issuperset(map(type, names)) else repr(names)


def hashable(value: Any) -> Any:
    return str(value) if isinstance(value, tuple | dict) else value


def label_of(row: Row) -> str | None:
    return None if row["label"] is None else str(row["label"])


def _of_result(pairs: Sequence[tuple[Row, Settings]], columns: Sequence[str]) -> list[Series]:
    """Thresholds that differ from label to label are a column, and any others name a series."""
    rows, settings = [row for row, _ in pairs], pairs[0][1]
    key = {name: hashable(rows[0].get(name)) for name in columns}
    if key["model"] == key["subgroup"]:  # a dict from `Score.by` was joined
        key["model"] = None
    runs = grouped(rows, lambda row: hashable(row.get("threshold")))
    by_label = {label_of(row): row for row in rows}
    if len(runs) > 1 and len(by_label) == len(rows):
        series = [Series(key, by_label, settings)]
    else:
        series = [
            Series(
                key | {"threshold": hashable(run[0].get("threshold"))},
                {label_of(row): row for row in run},
                settings,
            )
            for run in runs
        ]
    for one in series:
        values = [(row["value"], row["low"], row["high"]) for row in one.rows.values()]
        if len(one.labels) == 1 and len(values) == 2 and values[0] == values[1]:
            del one.rows[None]  # the average of one label only repeats it
    return series


def _with_labels_joined(alike: Sequence[Series]) -> list[Series]:
    """Results that differ only in their labels, and have no average, share a column."""
    joined: list[Series] = []
    for one in alike:
        last = joined[-1] if joined and joined[-1].settings == one.settings else None
        if last and None not in last.rows | one.rows and not last.rows.keys() & one.rows.keys():
            last.rows.update(one.rows)
        else:
            joined.append(one)
    return joined


def _named_apart(alike: list[Series]) -> list[Series]:
    """Results that share every name are named by a setting that differs, or else by number."""
    if len(alike) == 1:
        return alike
    for name in dict.fromkeys(name for one in alike for name in one.settings):
        values = [hashable(one.settings.get(name)) for one in alike]
        if alike[0].key.get(name) is None and len(set(values)) == len(alike):
            break
    else:
        name = "result" if alike[0].key.get("result") is None else "result number"
        values = list(range(1, len(alike) + 1))
    return [
        Series(one.key | {name: value}, one.rows, one.settings)
        for one, value in zip(alike, values, strict=True)
    ]


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Groups in the order in which they first appear."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def varying(series: Sequence[Series]) -> list[str]:
    columns = dict.fromkeys(column for one in series for column in one.key)
    return [name for name in columns if len({one.place([name]) for one in series}) > 1]


def common(series: Sequence[Series]) -> list[str]:
    differing = set(varying(series))
    if not differing.isdisjoint(SUBGROUP_COLUMNS):
        differing.update(SUBGROUP_COLUMNS)
    given = [name for name, value in series[0].key.items() if value is not None]
    return [name for name in given if name not in differing]


def labels_in(series: Iterable[Series]) -> list[str]:
    return list(dict.fromkeys(label for one in series for label in one.labels))


def with_threshold(series: Iterable[Series]) -> list[Series]:
    return [one for one in series if is_number(one.key.get("threshold"))]


def with_overview(series: Sequence[Series]) -> tuple[list[Series], list[str]]:
    """Many metrics begin with their overall values, as one table. Also returns notes.

    A metric that only averages the labels of another in a different way then needs no other table.
    """
    swept = {
        sweep[0].metric
        for sweep in grouped(with_threshold(series), lambda one: one.metric)
        if len({one.key["threshold"] for one in sweep}) > 1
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
    if not shown and varying(summed_up) == ["metric"] and len(summed_up) <= _METRICS_SIDE_BY_SIDE:
        return list(series), []  # their table ends with those values
    rest = [one for one in series if one not in shown]
    notes = [f"By label, {metric} is the same as {first}." for metric, first in repeats.items()]
    return overview + rest, notes


def across_and_down(series: Sequence[Series]) -> tuple[list[str], list[str]]:
    """How results without labels are arranged: models go across if something else goes down."""
    differing = varying(series)
    across = [name for name in differing if name in MODEL_COLUMNS]
    down = [name for name in differing if name not in across]
    return (across, down) if down else ([], across or ["metric"])


def crossed(
    series: Sequence[Series], down: Sequence[str], across: Sequence[str]
) -> tuple[list[Series], list[Series], list[list[Series | None]]]:
    """A series that names each line, one for each column, and each column's series by line."""
    lines = [line[0] for line in grouped(series, lambda one: one.place(down))]
    columns = grouped(series, lambda one: (one.kind, one.place(across)))
    by_line = [{one.place(down): one for one in column} for column in columns]
    cells = [[column.get(line.place(down)) for line in lines] for column in by_line]
    return lines, [column[0] for column in columns], cells
