"""The best subgroup's value minus the worst's, from a comparison of every pair of subgroups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, collected_warnings, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.results.bootstrap import Resampled
from fastcxr.results.cautions import method_problems
from fastcxr.results.compare import Difference
from fastcxr.results.estimate import Estimate
from fastcxr.results.interval import Interval
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.inference.limits import Inference
from fastcxr.study.tasks import Task, finished

MAX_FOR_WORST_GAP = 50  # subgroups, of which every pair is compared
_CHANCE_DRAWS = 10_000  # which give the gap by chance to within 1%

WORST_GAP_NOTE = Message(
    "The worst gap is the best subgroup's value minus the worst's. Even subgroups that are truly "
    "alike show one: the gap by chance is its usual size in subgroups as large as these. The "
    "worst gap's lower limit and p-value allow for that.",
    "worst_gap",
)


def worst_gap_task(subgroups: Mapping[str, Score], place: Mapping[str, str]) -> Task:
    if len(subgroups) > MAX_FOR_WORST_GAP:
        raise InputError(
            f"{place['by']} has {len(subgroups):,} subgroups, and {option('worst_gap')} takes up "
            f"to {MAX_FOR_WORST_GAP}. Merge the small ones.",
            kind="limit",
        )
    pairs = [Difference(*pair) for pair in combinations(subgroups.values(), 2)]
    gaps = np.array([pair._estimates for pair in pairs])
    columns = {**place, "subgroup": "worst gap", "worst_gap": True}
    return Task(pairs, columns, partial(_as_table, gaps), is_summary=True)


def _as_table(gaps: Floats, pairs: Iterator[Resampled | Estimate]) -> Table:
    """`gaps` is (pairs, columns). Only the first pair becomes an Interval, for its settings."""
    first_pair = next(pairs)
    with collected_warnings():  # `_PairGap.of` warns, of every pair alike
        first = finished(first_pair)
        if isinstance(first, Interval):
            first = first.with_options(alternative="two-sided", adjust=None, margin=None)
    columns: dict[str, Any] = {"value": np.fmax.reduce(np.abs(gaps))}
    if isinstance(first, Interval):
        single = first._options
        joint = replace(single, confidence_level=1 - (1 - single.confidence_level) / len(gaps))
        found = [
            _PairGap.of(replace(each, options=single), replace(each, options=joint), first.labels)
            for each in map(_inference_of, chain([first_pair], pairs))
        ]
        columns |= _limits_and_test(gaps, _PairGap(*map(np.array, zip(*found, strict=True))))
    rows = [
        {"metric": first.metric, "label": label} | {name: got[at] for name, got in columns.items()}
        for at, label in enumerate([*first.labels, None])
    ]
    settings = {key: value for key, value in first.to_table().settings.items() if key != "subgroup"}
    return Table(rows, settings)


def _inference_of(pair: Resampled | Estimate) -> Inference:
    if isinstance(pair, Resampled):
        return pair.inference
    assert isinstance(pair, Interval)  # DeLong's
    return Inference.of_each([pair._estimates], [pair._sample], [pair._options])[0]


class _PairGap(NamedTuple):
    """The size of one pair's gap, by column. For all pairs, each field has a row for each."""

    at_least: Floats  # at the level that holds for all pairs at once
    at_most: Floats  # the pair that is truly worst has its own upper limit, so at the plain level
    error: Floats
    p_value: Floats
    p_value_is_bound: Bools

    @classmethod
    def of(cls, single: Inference, joint: Inference, labels: Sequence[str]) -> "_PairGap":
        """From the pair at the plain level and at the joint one. It warns of what is doubtful."""
        # The default method's far limits need no more resamples than its plain ones.
        judged = single if single.options.method == "auto" else joint
        if problems := list(method_problems(judged, labels)):
            warn(*problems)
        (low, high), (joint_low, joint_high), test = single.limits(), joint.limits(), single.test()
        sizes = np.fmax(joint_low, -joint_high), np.fmax(high, -low)
        return cls(*sizes, single.sample.total_error, test.adjusted, test.is_bound)


def _limits_and_test(gaps: Floats, pairs: _PairGap) -> dict[str, Array]:
    worst, undefined = np.fmax.reduce(np.abs(gaps)), np.isnan(gaps)
    high = np.where(undefined, -np.inf, pairs.at_most).max(axis=0)
    least = np.fmin.reduce(pairs.p_value)
    is_bound = (pairs.p_value_is_bound & (pairs.p_value == least)).any(axis=0)
    return {
        "low": np.clip(np.fmax.reduce(pairs.at_least), 0, worst),
        "high": np.where(np.isnan(worst), np.nan, high),
        "gap_by_chance": _gaps_by_chance(np.where(undefined, np.nan, pairs.error)),
        "p_value": np.minimum(least * len(gaps), 1),
        **({"p_value_is_bound": is_bound} if is_bound.any() else {}),
    }


def _gaps_by_chance(errors: Floats) -> Floats:
    """The mean worst gap of equal subgroups, from the standard errors (pairs, columns) of the gaps.

    Those errors are distances between the subgroups' estimates, and so give their covariance up
    to a shift that they all share, which no gap sees (Gower 1966).
    """
    count = round((1 + np.sqrt(1 + 8 * len(errors))) / 2)

    @cache
    def noise(n_subgroups: int) -> Floats:
        return np.random.default_rng(0).standard_normal((_CHANCE_DRAWS, n_subgroups)).T

    def of_column(of_pairs: Floats) -> float:
        variances = np.zeros((count, count))
        variances[np.triu_indices(count, 1)] = of_pairs**2
        variances += variances.T
        defined = np.isfinite(variances).sum(axis=1) > 1
        variances = variances[np.ix_(defined, defined)]
        if not defined.any() or np.isnan(variances).any() or not variances.any():
            return np.nan
        centring = np.eye(len(variances)) - 1 / len(variances)
        scales, axes = np.linalg.eigh(-centring @ variances @ centring / 2)
        return float(np.ptp(axes * np.sqrt(scales.clip(0)) @ noise(len(axes)), axis=0).mean())

    return np.array([*map(of_column, errors.T)])
