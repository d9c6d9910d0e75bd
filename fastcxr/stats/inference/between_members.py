"""Means over runs or readers, and the variance that comes from having only a few of them.

A mean's members stay apart in its `Values`, however deep in a formula it lies. Leaving out one
member at a time then gives their share of the variance of any contrast, as in the model of
Obuchowski and Rockette (1995).
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, repeat
from typing import Any, cast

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
                [*map(contrast, zip(*(_without_each(side, mean) for side in sides), strict=True))]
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


def _without_each(values: Values, mean: MeanOf) -> Iterator[Values]:
    """The values with each member of the mean left out in turn."""
    count, formula = len(mean.members), values.formula
    if formula is None or mean not in _random_means(values):
        yield from repeat(values, count)
    elif formula == mean and _differ_only_in_value(members := values.operands):
        # Their mean then stands for them, so the cost does not grow with the square of the count.
        per_label = _means_of_the_others([member.per_label for member in members])
        pooled = [member.pooled for member in members if member.pooled is not None]
        overall = _means_of_the_others(pooled) if pooled else repeat(None, count)
        yield from map(Values, per_label, repeat(members[0].weights), overall)
    else:
        each = zip(*(_without_each(operand, mean) for operand in values.operands), strict=True)
        for member, operands in enumerate(each):
            others = operands[:member] + operands[member + 1 :] if formula == mean else operands
            yield Values.of_formula(formula, others)


def _differ_only_in_value(members: Sequence[Values]) -> bool:
    """Whether the overall value of every member comes from its labels in the same linear way."""
    first: Any = members[0]
    return all(
        member.formula is None
        and (member.pooled is None) == (first.pooled is None)
        and np.array_equal(cast(Any, member.weights), first.weights)
        for member in members
    )


def _means_of_the_others(members: Sequence[Floats]) -> Iterator[Floats]:
    gaps = [~np.isfinite(member) for member in members]
    known = [np.where(gap, 0.0, member) for gap, member in zip(gaps, members, strict=True)]
    total, n_gaps = sum(known), sum(gaps)
    for gap, member in zip(gaps, known, strict=True):
        yield np.where(n_gaps > gap, np.nan, (total - member) / (len(members) - 1))


def _jackknife_variance(left_out: Floats) -> Floats:
    """Along the first axis. For a plain mean, it is the members' variance over their number."""
    variance: Floats = (len(left_out) - 1) * left_out.var(axis=0)
    return variance
