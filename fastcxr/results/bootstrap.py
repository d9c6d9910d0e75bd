"""From any number of scores and differences to their intervals, on one pass of draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_integer, warn
from fastcxr._runtime.types import Floats
from fastcxr.data.rows import Design, Rows
from fastcxr.results.cautions import design_problems, effective_patients, undefined_note
from fastcxr.results.estimate import Estimate
from fastcxr.results.interval import Interval
from fastcxr.stats.contrast import Contrast
from fastcxr.stats.contrast import Undefined as Undefined
from fastcxr.stats.draws import Seed, random_words, resolve_seed
from fastcxr.stats.engine import SharedDraws, Side, Subject, Workers, centred_in_strata
from fastcxr.stats.formulas import Method, standard_error
from fastcxr.stats.measure import Values
from fastcxr.stats.members import between_members
from fastcxr.stats.options import IntervalOptions
from fastcxr.stats.proportions import count_trials
from fastcxr.stats.sample import Further, Sample
from fastcxr.stats.steady import steadied

DEFAULT_RESAMPLES = 2000
DEFAULT_METHOD: Method = "auto"
MAX_RESAMPLES = 10_000_000
MAX_STORED_VALUES = 500_000_000


class Resampled(Estimate):
    """An estimate that can be resampled: one score, or the first of two against the second."""

    _sides: tuple[Side, ...]
    _rows: Rows
    _bounds: tuple[float, float]
    _between: Callable[[Floats, Floats], Floats] = np.subtract

    @property
    def _n_stored(self) -> int:
        """The values that are kept of each resample. A comparison keeps both its sides' too."""
        return (len(self.labels) + 1) * (2 * len(self._sides) - 1)


class Request(NamedTuple):
    """One interval to compute. With a design for each side, the sides are drawn independently."""

    head: Resampled
    design: Design | tuple[Design, Design]
    options: IntervalOptions

    @property
    def placed(self) -> list[tuple[Side, Design, int]]:
        """Each side with its design, and the number of its stream of draws."""
        if isinstance(self.design, Design):
            return [(side, self.design, 0) for side in self.head._sides]
        return list(zip(self.head._sides, self.design, range(2), strict=True))


def resample(
    requests: Sequence[Request],
    workers: Workers,
    *,
    n_resamples: int,
    rng: Seed,
    undefined: Undefined,
) -> list[Interval]:
    """An interval for each request. A score that several of them hold is evaluated once."""
    check_choice("undefined", undefined, get_args(Undefined))
    n_resamples = check_resamples(n_resamples, sum(own.head._n_stored for own in requests))
    for head, _, options in requests:
        paired, direction = len(head._sides) == 2, head._info.higher_is_better
        options.check_applies(head._bounds, direction, resampled=True, paired=paired)
    placed, seed = [own for request in requests for own in request.placed], resolve_seed(rng)
    streams = [
        SharedDraws(wanted, n_resamples, int(random_words(seed, 1)[0]) if number else seed, workers)
        for number in range(2)
        if (wanted := [(side.subject, design) for side, design, own in placed if own == number])
    ]
    return [_interval(request, streams, undefined) for request in requests]


def _interval(request: Request, streams: Sequence[SharedDraws], undefined: Undefined) -> Interval:
    head, _, options = request
    designs = [design for _, design, _ in request.placed]
    contrast = Contrast(head._sides, head._between, undefined)
    drawn = _Drawn(contrast, designs, [streams[number] for *_, number in request.placed])
    values, estimates = drawn.values(), [side.estimate for side in head._sides]
    replicates = contrast.columns(values, in_place=True)
    sample = Sample(
        standard_error(replicates),
        replicates,
        partial(drawn.jackknife, contrast.columns),
        head._bounds,
        paired=len(head._sides) == 2,
        higher_is_better=head._info.higher_is_better,
        further=(*between_members(contrast.columns, estimates, values), *_between_refits(contrast)),
        trials=partial(count_trials, head._sides, designs),
    )
    sample = replace(sample, steady=partial(drawn.steady, sample))

    notes = list(dict.fromkeys(note for design in designs for note in design_problems(design)))
    warned = list(notes)
    if found := undefined_note(head, replicates, undefined, kept_in_mean=options.method == "auto"):
        notes.append(found[0])
        if found[1] and options.method != "auto":  # which allows for them
            warned.append(found[0])
    if warned:
        warn(*warned)
    settings = resampling_settings(streams[0], designs[0]) | {"undefined": undefined}
    if not isinstance(request.design, Design):
        settings["n_groups"] = sum(design.n_groups for design in designs)
        if designs[0].unit != designs[1].unit:  # an image is then a group of its own
            settings["resampled_by"] = "group"
        if not designs[1].of_patients:
            settings.pop("group_name", None)
    return Interval(head, sample, options, settings, notes)


def _between_refits(contrast: Contrast) -> tuple[Further, ...]:
    """The variance that thresholds bring from validation data, with the test data held fixed."""
    if not (count := max(side.subject.measure.n_refits for side in contrast.sides)):
        return ()

    def values(side: Side) -> Values:
        measure, rows = side.subject
        if not measure.n_refits:
            return side.estimate
        return Values.join(
            [Subject(measure.refitted(k), rows).estimate() for k in range(count)], count
        )

    error = standard_error(contrast.steady_columns([*map(values, contrast.sides)]))
    return (Further(np.nan_to_num(error) ** 2),)


@dataclass(frozen=True, eq=False)
class _Drawn:
    """One request's draws, from which a method takes what it needs."""

    contrast: Contrast
    designs: Sequence[Design]
    draws: Sequence[SharedDraws]

    def values(self) -> list[Values]:
        each = zip(self.draws, self.contrast.sides, self.designs, strict=True)
        return [draws.replicates(side.subject, design) for draws, side, design in each]

    def jackknife(self, columns: Callable[[Sequence[Values]], Floats]) -> Floats:
        each = zip(self.draws, self.contrast.sides, self.designs, strict=True)
        values = [draws.jackknife(side.subject, design) for draws, side, design in each]
        if self.draws[0] is self.draws[-1]:
            return centred_in_strata(columns(values), self.designs[0])
        first, second = (side.estimate for side in self.contrast.sides)
        one_at_a_time = columns([values[0], second]), columns([first, values[1]])
        return np.concatenate(list(map(centred_in_strata, one_at_a_time, self.designs)))

    def steady(self, sample: Sample) -> Sample:
        spread, replicates, paired_values = steadied(
            self.contrast, self.designs, self.values(), sample.replicates
        )
        jackknife = partial(self.jackknife, self.contrast.steady_columns)
        rows = (side.subject.rows for side in self.contrast.sides)
        return replace(
            sample,
            error=standard_error(replicates),
            replicates=replicates,
            jackknife=jackknife,
            effective_patients=min(map(effective_patients, self.designs, rows)),
            trials=None,
            spread=spread,
            paired_values=paired_values,
        )


def resampling_settings(draws: SharedDraws, design: Design) -> dict[str, object]:
    return {
        "n_resamples": draws.n_resamples,
        "seed": draws.seed,
        **design.settings(),
    }


def check_resamples(n_resamples: int, n_values: int) -> int:
    n_resamples = check_integer("n_resamples", n_resamples, 1, MAX_RESAMPLES)
    if n_resamples * n_values > MAX_STORED_VALUES:
        raise InputError(
            f"{n_resamples:,} resamples of {n_values:,} values pass the limit of "
            f"{MAX_STORED_VALUES:,} stored numbers. Use fewer resamples or labels.",
            kind="limit",
        )
    return n_resamples
