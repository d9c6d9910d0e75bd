"""Leaderboards: models in order, and how sure that order is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_integer, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Floats
from fastcxr.results.bootstrap import bootstrap_all
from fastcxr.results.comparability import check_same_labels, check_same_rules, shared_rows
from fastcxr.results.compare import Difference
from fastcxr.results.interval import Interval
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.inference.distributions import normal_quantile
from fastcxr.stats.inference.rank_intervals import Contest
from fastcxr.stats.options import Resampling
from fastcxr.study.comparisons.label_means import (
    as_frequent_mean,
    frequent_labels,
    has_mean,
)

MAX_MODELS = 1000
_LEAST_RESAMPLES = 20

RANKING_NOTE = Message(
    "The limits of a rank are the places that the model may truly hold. P(best) is the share of "
    "resamples in which it came first. A small p shows that it is not the best model, and its "
    "limits then exclude first place; p allows for the number of models compared.",
    "ranking",
)


def leaderboard(
    scores: Mapping[str, Score], min_patients: int | None, resampling: Resampling
) -> list[Table]:
    """One metric's models from the best down, and then the same over the frequent labels."""
    check_integer("n_resamples", resampling.n_resamples, _LEAST_RESAMPLES)
    if not 2 <= len(scores) <= MAX_MODELS:
        raise InputError(
            f"A ranking takes 2 to {MAX_MODELS:,} models, and there are {len(scores):,}. "
            f"Pass {'another' if len(scores) < 2 else 'fewer'}."
        )
    tables = _ranked(scores, resampling)
    if min_patients is not None and has_mean(scores):
        frequent = frequent_labels(scores, min_patients, dict.fromkeys(scores, resampling.groups))
        tables += [as_frequent_mean(table, frequent) for table in _ranked(frequent, resampling)]
    return tables


def _ranked(scores: Mapping[str, Score], resampling: Resampling) -> list[Table]:
    """A table of one row for each model, from the best down."""
    sign = _direction(scores)
    names = sorted(scores, key=lambda name: -sign * scores[name].value)
    best, *others = ordered = [scores[name] for name in names]
    differences = [Difference(score, best) for score in others]
    results: list[Any] = list(bootstrap_all([*ordered, *differences], resampling))
    intervals, against_best = results[: len(names)], results[len(names) :]

    noise = np.random.default_rng(resampling.rng)
    values = sign * np.array([interval.value for interval in intervals])
    replicates = np.column_stack([_replicates(interval, noise) for interval in intervals])
    contest = Contest(values, sign * replicates)
    # The test of one pair allows for small samples, so the test of many may not go below it.
    tests = [{"p_value": None}, *(interval.to_table().rows[-1] for interval in against_best)]
    of_pair, of_all = np.array([test["p_value"] for test in tests], float), contest.p_values()
    p_values = np.maximum(of_all, of_pair)
    beaten = p_values < round(1 - resampling.confidence_level, 12)
    low, high = contest.rank_limits(resampling.confidence_level, beaten, _widening(against_best))
    columns: dict[str, Any] = {"rank": contest.ranks, "rank_low": low, "rank_high": high}
    columns |= {"p_best": contest.chances_of_best(), "p_value": p_values}
    pair_is_bound = [bool(test.get("p_value_is_bound")) for test in tests]
    is_bound = (of_all <= contest.least_p_value) & ((of_pair <= of_all) | pair_is_bound)
    columns |= {"p_value_is_bound": is_bound.tolist()} if is_bound.any() else {}
    # Subgroups that are ranked against each other make one leaderboard.
    apart = {"subgroup"} if len({one.settings.get("subgroup") for one in ordered}) > 1 else set()
    tables = []
    for position, (name, interval) in enumerate(zip(names, intervals, strict=True)):
        whole = interval.to_table(name)
        place = {column: by_model[position] for column, by_model in columns.items()}
        settings = {key: value for key, value in whole.settings.items() if key not in apart}
        tables.append(
            Table([{**whole.rows[-1], **_totals(interval), **place}], settings, whole.notes)
        )
    return tables


def _widening(differences: Sequence[Interval]) -> float:
    """How much wider than its standard error implies the typical difference's interval is."""
    level = differences[0].settings["confidence_level"]
    plain_width = 2 * float(normal_quantile((1 + level) / 2))
    ratios = [
        (difference.high - difference.low) / (plain_width * difference.standard_error)
        for difference in differences
        if difference.standard_error > 1e-12 and np.isfinite(difference.high - difference.low)
    ]
    return max(float(np.median(ratios)), 1.0) if ratios else 1.0


def _totals(interval: Interval) -> dict[str, int]:
    """Over the labels, the counts that the metric's words depend on, such as `uncertain`."""
    worded = interval._info.words
    return {name: int(count.sum()) for name, count in interval.counts.items() if name in worded}


def _replicates(interval: Interval, noise: "np.random.Generator") -> Floats:
    """Of the overall value. A mean over runs gains the variation that resampling does not show."""
    replicates = interval.replicates
    for extra in interval._sample.extra_variances:
        spread = np.sqrt(extra.variance - extra.overlap)[-1]
        replicates = replicates + spread * noise.standard_t(extra.degrees, len(replicates))
    return replicates


def _direction(scores: Mapping[str, Score]) -> int:
    """1 if higher is better, and -1 if lower is, once the scores are known to be comparable."""
    (first_name, first), *_ = scores.items()
    shared_rows(list(scores.values()))
    check_same_labels(scores)
    check_same_rules(scores)
    if first._info.higher_is_better is None:
        raise InputError(
            f"Neither a higher nor a lower {first.metric} is known to be better, so it cannot be "
            f"ranked. Rank by another metric, or give one of your own {option('higher_is_better')}."
        )
    for name, score in scores.items():
        if np.isnan(score.value):
            raise InputError(f"{score.metric} is undefined for {name}. Leave that model out.")
        several = max(len(score.labels), len(first.labels)) > 1
        if several and (unshared := sorted(_averaged(score) ^ _averaged(first))):
            raise InputError(
                f"Only one of {first_name} and {name} has a value for {listing(unshared)}, so "
                f"they cannot be ranked. Choose the same labels for all with {option('labels')}.",
                kind="unpaired",
            )
    return 1 if first._info.higher_is_better else -1


def _averaged(score: Score) -> set[str]:
    """A pooled value holds even the labels that are undefined alone."""
    counts = ~np.isnan(score.per_label) | (not score._is_mean())
    pairs = zip(score.labels, counts, strict=True)
    return {label for label, counted in pairs if counted and label not in score._left_out}
