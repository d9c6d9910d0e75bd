"""Ranks and tests among many estimates, from their replicates on shared draws.

Percentiles of the ranks in each resample fail where models are nearly tied. So both the limits
and the tests rest on the largest standardised error among the pairwise differences.
"""

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.stats.engine.measure import ratio

_ROUNDING = 1e-12


class Contest:
    """Estimates (models,) of which the highest is best, and replicates (resamples, models)."""

    def __init__(self, values: Floats, replicates: Floats) -> None:
        self._replicates = replicates[~np.isnan(replicates).any(axis=1)]
        if len(self._replicates) < max(len(replicates) / 2, 2):
            raise InputError(
                f"Some model is undefined in {len(replicates) - len(self._replicates):,} of "
                f"{len(replicates):,} resamples, so there are too few cases to rank them."
            )
        self.least_p_value = 1 / (1 + len(self._replicates))
        self._errors = np.asfortranarray(self._replicates - self._replicates.mean(axis=0))
        spread = np.array([self._errors_against(one).std(axis=0) for one in range(len(values))])
        ahead = values - values[:, None]  # [j, k] is how far k is ahead of j
        ahead[np.abs(ahead) <= _ROUNDING] = 0
        self._scale = ratio(np.ones_like(spread), np.where(spread > _ROUNDING, spread, 0), 0.0)
        self._lead = ahead * self._scale  # in standard errors; 0 where nothing varies
        self.ranks: Ints = 1 + (ahead > 0).sum(axis=1)

    def _errors_against(self, model: int) -> Floats:
        errors: Floats = self._errors - self._errors[:, [model]]
        return errors

    def _largest_error(self, model: int, rivals: Ints | slice) -> Floats:
        """In each resample, over the model's standardised differences from its rivals."""
        sizes = np.abs(self._errors_against(model)[:, rivals]) * self._scale[model, rivals]
        largest: Floats = sizes.max(axis=1)
        return largest

    def rank_limits(self, level: float, beaten: Bools, widening: float = 1.0) -> tuple[Ints, Ints]:
        """A model ranks below those that are surely ahead, and above those surely behind.

        The models `beaten` are those that a test at this level finds not to be the best. The test
        alone decides who may rank first, so that the two always agree. `widening` allows for a
        sample so small that its resamples understate the errors.
        """
        models = range(len(self.ranks))
        sure = widening * np.array(
            [np.quantile(self._largest_error(one, slice(None)), level) for one in models]
        )
        ahead = (self._lead > sure[:, None]).sum(axis=1)
        behind = ((-self._lead > sure[:, None]) & beaten).sum(axis=1)
        low, high = np.where(beaten, np.maximum(1 + ahead, 2), 1), len(models) - behind
        if np.count_nonzero(~beaten) == 1:  # no other model can be first
            high[~beaten] = 1
        return low, high

    def chances_of_best(self) -> Floats:
        """The share of resamples that each model wins. A tie is shared."""
        wins = self._replicates >= self._replicates.max(axis=1, keepdims=True) - _ROUNDING
        chances: Floats = (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0)
        return chances

    def p_values(self) -> Floats:
        """The level at which each model leaves the model confidence set.

        The most clearly beaten model leaves first. Each step tests that all who remain are equal.
        """
        left, order, leads = list(range(len(self.ranks))), [], []
        while left:
            beaten_by = self._lead[np.ix_(left, left)].max(axis=1)
            leads.append(beaten_by.max())
            order.append(left.pop(int(beaten_by.argmax())))
        largest, steps = np.zeros(len(self._errors)), np.empty(len(order))
        for step in reversed(range(len(order))):  # so that each set adds one model to the last
            largest = np.maximum(largest, self._largest_error(order[step], np.array(order[step:])))
            steps[step] = (1 + np.count_nonzero(largest >= leads[step])) / (1 + len(largest))
        p_values = np.empty(len(order))
        p_values[order] = np.maximum.accumulate(steps)
        return p_values
