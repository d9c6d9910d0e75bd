"""The bootstrap `Sample` of any number of scores and differences, on one pass of draws."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.types import Floats
from fastcxr.data.rows import Design, Rows
from fastcxr.stats.engine.draws import random_words
from fastcxr.stats.engine.measure import Values, ratio
from fastcxr.stats.engine.resample import MeasureOnRows, SharedDraws, Side
from fastcxr.stats.engine.support import Bounds, Patients
from fastcxr.stats.inference.between_members import between_members
from fastcxr.stats.inference.contrast import Contrast
from fastcxr.stats.inference.corrections import Corrections
from fastcxr.stats.inference.formulas import deviations, standard_error
from fastcxr.stats.inference.proportions import count_trials
from fastcxr.stats.inference.sample import ExtraVariance, Sample
from fastcxr.stats.options import Resampling

# A study may be dominated by a patient who has this many rows, and five times the average.
_MANY_ROWS = 20


class SampleRequest(NamedTuple):
    """One score or difference to resample."""

    contrast: Contrast
    design: Design | tuple[Design, Design]  # with one for each side, they are drawn independently
    bounds: Bounds
    higher_is_better: bool | None

    @property
    def designs(self) -> tuple[Design, ...]:
        """Each side's design."""
        if isinstance(self.design, Design):
            return (self.design,) * len(self.contrast.sides)
        return self.design

    @property
    def streams(self) -> tuple[int, ...]:
        """The number of each side's stream of draws."""
        return (0,) * len(self.contrast.sides) if isinstance(self.design, Design) else (0, 1)


def draw_samples(requests: Sequence[SampleRequest], options: Resampling) -> Iterator[Sample]:
    """A sample for each request. A score that several of them hold is evaluated once."""
    wanted: dict[int, list[tuple[MeasureOnRows, Design]]] = {}
    for request in requests:
        sides = zip(request.contrast.sides, request.designs, request.streams, strict=True)
        for side, design, stream in sides:
            wanted.setdefault(stream, []).append((side.measured, design))
    corrections = Corrections()

    def find_supports() -> None:
        for request in requests:
            list(map(corrections.support, request.contrast.sides, request.designs))

    meanwhile = [find_supports] if options.method == "auto" else []
    with_jackknife = options.method == "auto" or "bca" in options.method
    draws = [SharedDraws(wanted[0], options, meanwhile, with_jackknife=with_jackknife)]
    if 1 in wanted:
        second_seed = int(random_words(options.seed, 1)[0])
        draws.append(SharedDraws(wanted[1], replace(options, rng=second_seed)))
    for request in requests:
        of_sides = [draws[stream] for stream in request.streams]
        yield _DrawnRequest(request, of_sides, corrections).sample()


@dataclass(frozen=True, eq=False)
class _DrawnRequest:
    """A request with each side's draws, from which a method takes what it needs."""

    request: SampleRequest
    draws: Sequence[SharedDraws]
    corrections: Corrections

    def sample(self) -> Sample:
        contrast = self.request.contrast
        values = self._replicates()
        replicates = contrast.columns(values, in_place=True)
        estimates = [side.estimate for side in contrast.sides]
        sample = Sample(
            standard_error(replicates),
            replicates,
            partial(self._jackknife, contrast.columns),
            self.request.bounds,
            paired=len(contrast.sides) == 2,
            higher_is_better=self.request.higher_is_better,
            extra_variances=(
                *between_members(contrast.columns, estimates, values),
                *_between_refits(contrast),
            ),
            trials=partial(count_trials, contrast.sides, self.request.designs),
        )
        return replace(sample, correct=partial(self._corrected, sample))

    def _by_side(self) -> Iterator[tuple[SharedDraws, Side, Design]]:
        return zip(self.draws, self.request.contrast.sides, self.request.designs, strict=True)

    def _replicates(self) -> list[Values]:
        return [draws.replicates(side.measured, design) for draws, side, design in self._by_side()]

    def _jackknife(self, columns: Callable[[Sequence[Values]], Floats]) -> Floats:
        values = [draws.jackknife(side.measured, design) for draws, side, design in self._by_side()]
        designs = self.request.designs
        if self.draws[0] is self.draws[-1]:
            return _centred_in_strata(columns(values), designs[0])
        first, second = (side.estimate for side in self.request.contrast.sides)
        one_at_a_time = columns([values[0], second]), columns([first, values[1]])
        return np.concatenate(list(map(_centred_in_strata, one_at_a_time, designs)))

    def _corrected(self, sample: Sample) -> Sample:
        contrast, designs = self.request.contrast, self.request.designs
        small_sample, replicates, paired_values = self.corrections.of(
            contrast, designs, self._replicates(), sample.replicates
        )
        rows = (side.measured.rows for side in contrast.sides)
        return replace(
            sample,
            error=sample.error if replicates is sample.replicates else standard_error(replicates),
            replicates=replicates,
            jackknife=partial(self._jackknife, contrast.filled_columns),
            effective_patients=min(map(_effective_patients, designs, rows)),
            trials=None,
            small_sample=small_sample,
            paired_values=paired_values,
        )


def _between_refits(contrast: Contrast) -> tuple[ExtraVariance, ...]:
    """The variance that comes from choosing the thresholds, with the test data held fixed."""
    if not (count := max(side.measured.measure.n_refits for side in contrast.sides)):
        return ()

    def values(side: Side) -> Values:
        measure, rows = side.measured
        if not measure.n_refits:
            return side.estimate
        refits = [MeasureOnRows(measure.refitted(k), rows).estimate() for k in range(count)]
        return Values.join(refits, count)

    error = standard_error(contrast.filled_columns([*map(values, contrast.sides)]))
    return (ExtraVariance("thresholds", np.nan_to_num(error) ** 2),)


def _centred_in_strata(jackknife: Floats, design: Design) -> Floats:
    """The jackknife less the differences between strata, which no stratified resample has.

    Blocks that hold as many groups of each stratum lie side by side. Where there are too few
    such blocks to compare, the strata are many, and even out within a block.
    """
    n_blocks, n_strata = len(jackknife), len(design.edges) - 1
    if n_strata == 1 or (design.n_groups > n_blocks and n_strata > n_blocks // 4):
        return jackknife
    alike = np.split(jackknife, np.unique(design.edges % n_blocks)[1:])
    return np.where(
        np.isnan(jackknife), np.nan, np.concatenate([deviations(blocks) for blocks in alike])
    )


def _effective_patients(design: Design, rows: Rows) -> float:
    """Where some patients have very many rows, how many even ones would weigh as these rows do.

    That is Kish's effective size. It is infinite where the patients are even enough.
    """
    if design.n_groups == len(design.group):
        return np.inf
    if design.sizes.max() < max(_MANY_ROWS, 5 * len(design.group) / len(design.sizes)):
        return np.inf
    weights = np.bincount(design.group, Patients(design).within(rows).weight).astype(np.float64)
    return float(ratio(np.square(weights.sum()), np.square(weights).sum(), np.inf))
