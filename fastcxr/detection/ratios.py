"""Measures that are a ratio of sums at each of several thresholds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.detection.study import Average
from fastcxr.stats.measure import Values, ratio
from fastcxr.stats.sums import SumMeasure, Term


@dataclass(frozen=True, eq=False)
class Ratios(SumMeasure):
    """The mean over thresholds of a ratio of sums. An image may hold several entries."""

    row: Array  # (entries,)
    label: Array  # (entries,); -1 for none, and all 0 if `n_labels` is 0
    parts: Floats  # (entries, 2, thresholds): numerators and denominators
    levels: tuple[float, ...]
    n_labels: int
    average: Average
    tallies: Mapping[str, Array]  # of each entry; shown summed by label

    def terms(self) -> Iterator[Term]:
        for label in range(max(self.n_labels, 1)):
            own = self.label == label
            rows = self.row[own]
            for added in self.parts[own].reshape(len(rows), 2 * len(self.levels)).T:
                yield rows, added

    def formula(self, sums: Floats) -> Values:
        by_label = sums.reshape(len(sums), -1, 2, len(self.levels))
        pooled = self.average == "micro" or not self.n_labels
        per_label = _mean_ratio(by_label)[:, : self.n_labels]
        return Values(per_label, pooled=_mean_ratio(by_label.sum(axis=1)) if pooled else None)

    def select(self, labels: Ints) -> "Ratios":
        renumbered = np.full(self.n_labels + 1, -1)
        renumbered[labels] = np.arange(len(labels))
        return replace(self, label=renumbered[self.label], n_labels=len(labels))

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        counted = True if used is None else used[self.row]
        members = [(self.label == label) & counted for label in range(self.n_labels)]
        counts = {"n": np.array([len(np.unique(self.row[own])) for own in members], int)}
        for name, tally in self.tallies.items():
            counts[name] = np.array([tally[own].sum() for own in members], int)
        return counts

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return "no box"

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.levels

    def at(self, position: int) -> "Ratios":
        return replace(self, parts=self.parts[:, :, [position]], levels=(self.levels[position],))


def _mean_ratio(sums: Floats) -> Floats:
    """A threshold at which nothing is left scores 0, unless that is so for all of them."""
    values = ratio(sums[..., 0, :], sums[..., 1, :], 0.0).mean(axis=-1)
    return np.where(sums[..., 1, :].any(axis=-1), values, np.nan)
