"""From one score, or the difference of two, to an interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_integer, listing, warn
from fastcxr._runtime.types import Floats, Ints
from fastcxr.stats.draws import Seed, resolve_seed
from fastcxr.stats.engine import Resampling, Subject, Workers, centred_in_strata, with_overall
from fastcxr.stats.estimate import Estimate
from fastcxr.stats.formulas import Method, standard_error
from fastcxr.stats.interval import Interval
from fastcxr.stats.limits import Sample
from fastcxr.stats.measure import Values
from fastcxr.stats.options import IntervalOptions
from fastcxr.stats.rows import Design

Undefined = Literal["skip_label", "skip_replicate"]

DEFAULT_RESAMPLES = 2000
DEFAULT_METHOD: Method = "expanded_bca"
MAX_RESAMPLES = 10_000_000
MAX_STORED_VALUES = 500_000_000

TOLERATED_UNDEFINED = 0.01


class Side(NamedTuple):
    """One score in a resampling, over the labels that it has not left out."""

    subject: Subject
    estimate: Values
    kept: Ints
    n_labels: int

    def spread(self, kept_values: Floats) -> Floats:
        """(replicates, labels) from (replicates, kept labels), with NaN for the others."""
        values = np.full((len(kept_values), self.n_labels), np.nan)
        values[:, self.kept] = kept_values
        return values


def combine(sides: Sequence[Side], values: Sequence[Values], undefined: Undefined) -> Floats:
    """(replicates, labels + 1): one side's values, or the first side's minus the second's."""
    spread = [side.spread(own.per_label) for side, own in zip(sides, values, strict=True)]
    per_label = spread[0] if len(sides) == 1 else spread[0] - spread[1]
    estimated = ~np.isnan(sum(side.spread(side.estimate.per_label)[0] for side in sides))
    per_label[:, ~estimated] = np.nan
    defined = ~np.isnan(per_label)
    means = [own.overall(defined[:, side.kept]) for side, own in zip(sides, values, strict=True)]
    overall = means[0] if len(sides) == 1 else means[0] - means[1]
    if undefined == "skip_replicate":
        overall = np.where(defined[:, estimated].all(axis=1), overall, np.nan)
    return with_overall(per_label, overall)


@dataclass(frozen=True, eq=False)
class _Jackknife:
    """Runs when BCa first asks for it."""

    resampling: Resampling
    sides: Sequence[Side]
    undefined: Undefined
    n_threads: int | None

    def __call__(self) -> Floats:
        values = combine(self.sides, self.resampling.jackknife(self.n_threads), self.undefined)
        return centred_in_strata(values, self.resampling.design)


def resample(
    head: Estimate,
    sides: Sequence[Side],
    design: Design,
    options: IntervalOptions,
    workers: Workers,
    *,
    n_resamples: int,
    rng: Seed,
    undefined: Undefined,
) -> Interval:
    """The interval around `head`, which is one side's score or the difference of two."""
    check_choice("undefined", undefined, get_args(Undefined))
    n_resamples = check_resamples(n_resamples, len(head.labels) + 1)
    bounds = bounds_of(sides)
    options.check_applies(bounds, resampled=True, paired=len(sides) == 2)
    resampling = Resampling(tuple(side.subject for side in sides), design, resolve_seed(rng))
    replicates = combine(sides, resampling.replicates(n_resamples, workers), undefined)
    sample = Sample(
        standard_error(replicates),
        replicates,
        _Jackknife(resampling, sides, undefined, workers.n_threads),
        bounds,
        paired=len(sides) == 2,
        higher_is_better=sides[0].subject.measure.higher_is_better,
    )
    settings = resampling_settings(resampling, n_resamples) | {"undefined": undefined}
    return Interval(head, sample, options, settings, _undefined_notes(head, replicates, undefined))


def resampling_settings(resampling: Resampling, n_resamples: int) -> dict[str, object]:
    design = resampling.design
    return {
        "n_resamples": n_resamples,
        "seed": resampling.seed,
        "resampled_by": design.unit,
        "n_groups": design.n_groups,
        "n_strata": len(design.edges) - 1 if design.stratified else None,
    }


def check_resamples(n_resamples: int, n_values: int) -> int:
    n_resamples = check_integer("n_resamples", n_resamples, 1, MAX_RESAMPLES)
    if n_resamples * n_values > MAX_STORED_VALUES:
        raise InputError(
            f"{n_resamples:,} resamples of {n_values:,} values pass the limit of "
            f"{MAX_STORED_VALUES:,} stored numbers. Use fewer resamples or labels."
        )
    return n_resamples


def bounds_of(sides: Sequence[Side]) -> tuple[float, float]:
    """The range in which one side's value, or the difference of two, must lie."""
    first, last = sides[0].subject.measure.bounds, sides[-1].subject.measure.bounds
    return first if len(sides) == 1 else (first[0] - last[1], first[1] - last[0])


def _undefined_notes(head: Estimate, replicates: Floats, undefined: Undefined) -> list[str]:
    estimates = np.append(head.per_label, head.value)
    missing = np.where(np.isnan(estimates), 0, np.isnan(replicates).sum(axis=0))
    if len(head.labels) == 1:
        missing[-1] = 0  # it is that label again
    if not missing.any():
        return []
    names = [*map(repr, head.labels), "the overall value"]
    worst_first = np.argsort(-missing, kind="stable")[: np.count_nonzero(missing)]
    note = (
        f"Of {len(replicates):,} resamples, {head.metric} is undefined in "
        + listing((f"{missing[column]:,} for {names[column]}" for column in worst_first), 14)
        + ". Their intervals use the others."
    )
    if len(head.labels) > 1 and undefined == "skip_label":
        note += " undefined='skip_replicate' drops such resamples from the average too."
    if missing.max() > TOLERATED_UNDEFINED * len(replicates):
        warn(note)
    return [note]
