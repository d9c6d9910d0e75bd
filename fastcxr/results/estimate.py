"""What a score and an interval share: a value, one per label, and a record of how they came."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.immutable import FrozenDict
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Floats, Ints
from fastcxr.data.metrics import MetricInfo
from fastcxr.results.table import Table, Tabular, table_of_columns
from fastcxr.stats.engine.resample import Side
from fastcxr.stats.options import Resampling


class Estimate(Tabular):
    """A `Score`, the `Difference` of two, or the `Interval` of either."""

    metric: str
    value: float
    labels: tuple[str, ...]
    per_label: Floats
    counts: Mapping[str, Ints]
    n_rows: int
    settings: Mapping[str, Any]
    notes: tuple[Message, ...]
    _info: MetricInfo
    _bounds: tuple[float, float]
    _sides: tuple[Side, ...] = ()  # what is resampled: one score, or the two of a difference
    _rows_of_sides: Mapping[str, int] = FrozenDict()  # of a comparison whose sides' rows differ
    _sd: Floats | None = None  # between the members of a mean, by label and then overall

    def __float__(self) -> float:
        return self.value

    def __round__(self, digits: int | None = None) -> float:
        return round(self.value, digits)

    def __lt__(self, other: "Estimate | float") -> bool:
        return _ordered(self) < _ordered(other)

    def __le__(self, other: "Estimate | float") -> bool:
        return _ordered(self) <= _ordered(other)

    def __gt__(self, other: "Estimate | float") -> bool:
        return _ordered(self) > _ordered(other)

    def __ge__(self, other: "Estimate | float") -> bool:
        return _ordered(self) >= _ordered(other)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def _check_options(self, options: Resampling, *, resampled: bool = True) -> None:
        paired = len(self._sides) == 2
        options.check_applies(
            self._bounds, self._info.higher_is_better, resampled=resampled, paired=paired
        )

    @property
    def _estimates(self) -> Floats:
        """Each label's value, and then the overall one."""
        return np.concatenate([self.per_label, [self.value]])

    @property
    def _n_stored(self) -> int:
        """The values that are kept of each resample. A comparison keeps both its sides' too."""
        return (len(self.labels) + 1) * (2 * len(self._sides) - 1)

    def _columns(self) -> dict[str, Any]:
        """Further columns of the table, each with a value per label and then the overall one."""
        return {}

    def to_table(self, model: str | None = None) -> Table:
        """The result as rows.

        Parameters
        ----------
        model : str, optional
            The name for the column `model`.

        Returns
        -------
        Table
            A row for each label and then one for the overall value, whose label is None.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]).to_table("new").rows[-1]["value"]
        0.75
        """
        labels = [*self.labels, None]
        columns: dict[str, Any] = {"model": [model] * len(labels)}
        columns["metric"] = [self.metric] * len(labels)
        columns |= {"label": labels, "value": [*self.per_label.tolist(), self.value]}
        counts: dict[str, Any] = {"n": [*[None] * len(self.labels), self.n_rows]}
        for name, by_label in self.counts.items():
            counts[name] = [*by_label.tolist(), {"n": self.n_rows, **self._rows_of_sides}.get(name)]
        settings = {**self.settings, **self._info.stored()}
        columns |= {} if self._sd is None else {"sd": self._sd.tolist()}
        return table_of_columns(columns | self._columns() | counts, settings, self.notes)


def _ordered(side: Estimate | float) -> float:
    """With a NaN among them, `max` and `sorted` would depend on the order that scores came in."""
    if math.isnan(side):
        name = getattr(side, "metric", "The number")
        raise InputError(
            f"{name} is undefined (NaN), so it has no place in an order. Leave it out."
        )
    return float(side)


def shared_settings(scores: Sequence[Estimate], *, as_sides: bool = True) -> dict[str, Any]:
    """The settings of all. One that differs is {"first": ..., "second": ...} or {"each": ...}."""
    merged: dict[str, Any] = {}
    for name in {name: None for score in scores for name in score.settings}:
        values = [score.settings.get(name) for score in scores]
        if all(value == values[0] for value in values):
            merged[name] = values[0]
        elif as_sides:
            merged[name] = {"first": values[0], "second": values[1]}
        else:
            merged[name] = {"each": values}
    return merged


def label_position(labels: tuple[str, ...], label: object) -> int:
    name = id_text(label)
    if name not in labels:
        raise KeyError(f"There is no label {name!r}. The labels: {listing(labels, 20)}.")
    return labels.index(name)
