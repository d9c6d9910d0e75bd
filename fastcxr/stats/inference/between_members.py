"""Means over runs or readers, and the variance that comes from having only a few of them.

A mean's members stay apart in its `Values`, however deep in a formula it lies. Leaving out one
member at a time then gives their share of the variance of any contrast, as in the model of
Obuchowski and Rockette (1995).
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.types import Floats
from fastcxr.stats.engine.combined import MeanOf
from fastcxr.stats.engine.measure import Values, ratio
from fastcxr.stats.inference.formulas import deviations, n_defined
from fastcxr.stats.inference.sample import ExtraVariance


def between_members(
    contrast: Callable[[Sequence[Values]], Floats],
    estimates: Sequence[Values],
    replicates: Sequence[Values],
) -> tuple[ExtraVariance, ...]:
    """`contrast` maps each side's values to (replicates, columns)."""
    means = list(dict.fromkeys(mean for side in estimates for mean in _random_means(side)))
    _check_pairing(means)
    parts = []
    for mean in means:
        on_data, resampled = (
            np.stack(
                [
                    contrast([_without(side, mean, member) for side in sides])
                    for member in range(len(mean.members))
                ]
            )
            for sides in (estimates, replicates)
        )
        observed = _jackknife_variance(on_data)[0]
        # Members differ even by the luck of the rows, which resampling has counted already.
        defined = ~np.isnan(resampled).any(axis=0)
        centred = np.stack([deviations(np.where(defined, drawn, np.nan)) for drawn in resampled])
        by_luck = ratio(_jackknife_variance(centred).sum(axis=0), n_defined(resampled[0]), 0.0)
        # No interval gets narrower because a few members happen to agree.
        overlap = np.minimum(by_luck, observed)
        parts.append(ExtraVariance(mean.over, observed, len(mean.members) - 1, overlap))
    return tuple(parts)


def standard_deviations(estimate: Values) -> Floats | None:
    """Between the members of a mean, for each label and then overall; None for other scores."""
    if not isinstance(estimate.formula, MeanOf) or len(estimate.operands) < 2:
        return None
    each = [
        np.append(member.per_label, member.overall(estimate.defined))
        for member in estimate.operands
    ]
    spread: Floats = np.std(each, axis=0, ddof=1)
    return spread


def _random_means(values: Values) -> Iterator[MeanOf]:
    if isinstance(values.formula, MeanOf) and values.formula.is_random:
        yield values.formula
    for operand in values.operands:
        yield from _random_means(operand)


def _check_pairing(means: Sequence[MeanOf]) -> None:
    for one, other in combinations(means, 2):
        if one.over == other.over and not set(one.members).isdisjoint(other.members):
            raise InputError(
                f"The {one.over} pair by name, but only one mean has "
                f"{listing(sorted(map(str, set(one.members) ^ set(other.members))))}. Pass the "
                "same names to both, or pass lists, which are never paired.",
                kind="unpaired",
            )


def _without(values: Values, mean: MeanOf, member: int) -> Values:
    if values.formula is None:
        return values
    operands = [_without(operand, mean, member) for operand in values.operands]
    if values.formula == mean:
        del operands[member]
    return Values.of_formula(values.formula, operands)


def _jackknife_variance(left_out: Floats) -> Floats:
    """Along the first axis. For a plain mean, it is the members' variance over their number."""
    variance: Floats = (len(left_out) - 1) * left_out.var(axis=0)
    return variance
