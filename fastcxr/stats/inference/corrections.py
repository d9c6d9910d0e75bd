"""Fill in missing labels, and correct the variance for small strata, for the default method.

A label that a resample lacks stays in the mean over labels, at its estimate. The variance that
resampling within small strata loses is given back (Rao and Wu 1988).
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from fastcxr._runtime.threads import slices
from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.data.rows import Design
from fastcxr.stats.engine.measure import CELLS_AT_ONCE, Values, nan_as_zero, ratio
from fastcxr.stats.engine.resample import Side
from fastcxr.stats.engine.support import FEWEST_FOR_A_TEST, Patients, Support
from fastcxr.stats.inference.contrast import Contrast, filled
from fastcxr.stats.inference.formulas import moments
from fastcxr.stats.inference.small_sample import (
    SmallSample,
    SmallSampleOfFormula,
    SmallSampleOfLabels,
)


class Corrections:
    """For the results of one pass of draws. A score is corrected once for all its differences."""

    def __init__(self) -> None:
        # The keys hold ids of sides, designs and values, which were all alive in that pass.
        self._supports: dict[Hashable, Support] = {}
        self._sides: dict[Hashable, tuple[SmallSample, Floats]] = {}

    def of(
        self, contrast: Contrast, designs: Sequence[Design], values: Sequence[Values], drawn: Floats
    ) -> tuple[SmallSample, Floats, bool]:
        """The small-sample model, the replicates, and whether two values of each row are compared.

        `drawn` holds the columns that each side's values give as they are.
        """
        supports = [*map(self.support, contrast.sides, designs)]
        paired = np.zeros(len(contrast.averaged) + 1, bool)
        if all(support.of_row_values for support in supports):
            paired |= _on_the_same_rows(contrast.sides, designs)
        paired_values = bool(paired.all())
        corrected = []
        for side, support, drawn_values in zip(contrast.sides, supports, values, strict=True):
            counted = contrast.averaged[side.kept]
            key = id(support), id(drawn_values), counted.tobytes(), paired.tobytes()
            if key not in self._sides:
                columns = np.append(side.kept, -1)
                chosen = _for_pairs(support, paired[columns]) if paired.any() else support
                unchanged = drawn if contrast.is_one_whole_score else None
                self._sides[key] = _corrected(
                    side, chosen, side.estimate, drawn_values, counted, unchanged
                )
            corrected.append(self._sides[key])
        small_sample, replicates = (
            corrected[0] if len(corrected) == 1 else _of_formula(contrast.between, corrected)
        )
        if replicates is drawn:
            return small_sample, drawn, paired_values
        undefined = np.isnan(drawn)
        undefined[:, -1] &= contrast.undefined == "skip_replicate" or contrast.averaged.sum() < 2
        if (undefined & ~np.isnan(replicates)).any():
            replicates = np.where(undefined, np.nan, replicates)
        unchanged_by_all = not undefined.any() and np.array_equal(replicates, drawn)
        return small_sample, drawn if unchanged_by_all else replicates, paired_values

    def support(self, side: Side, design: Design) -> Support:
        if (key := (id(side), id(design))) not in self._supports:
            patients = Patients(design).within(side.measured.rows)
            self._supports[key] = side.measured.measure.support(
                patients, side.estimate, side.bounds
            )
        return self._supports[key]


def _on_the_same_rows(sides: Sequence[Side], designs: Sequence[Design]) -> Bools | bool:
    """Whether each column compares two scores of the same rows, and not two subgroups or sites.

    A row that only one model leaves out, as two empty masks are, unpairs its own label alone.
    """
    if len(sides) != 2 or designs[0] is not designs[1]:
        return False
    every_row = np.ones(len(designs[0].group), bool)
    given = (side.measured.rows.used for side in sides)
    first, second = (every_row if used is None else used for used in given)
    if (same := np.array_equal(first, second)) or not (first & second).any():
        return same
    paired = np.ones(sides[0].n_labels + 1, bool)
    for side in sides:
        unshared = Patients(designs[0], (first != second).astype(float)).within(side.measured.rows)
        support = side.measured.measure.support(unshared, side.estimate, side.bounds)
        paired[np.append(side.kept, -1)] &= _has_no_patients(support)
    return paired


def _has_no_patients(support: Support) -> Bools:
    if support.operands:
        return np.asarray(np.all([*map(_has_no_patients, support.operands)], axis=0))
    return np.asarray(support.patients == 0)


def _for_pairs(support: Support, paired: Bools) -> Support:
    """Paired values of each row get the paired t test, with no allowance for an unseen failure.

    One score needs that allowance. In a comparison it would hide every difference near a bound,
    and the t test keeps its size without it. Labels that are too rare for a test keep theirs.
    """
    if support.operands:
        return support._replace(operands=tuple(_for_pairs(one, paired) for one in support.operands))
    if not support.of_row_values:
        return support
    untested = (support.patients < FEWEST_FOR_A_TEST) | ~paired
    counts_events = support.counts_events and not paired.all()
    return support._replace(steps=support.steps * untested, counts_events=counts_events)


def _of_formula(
    formula: Callable[..., Floats], corrected: Sequence[tuple[SmallSample, Floats]]
) -> tuple[SmallSample, Floats]:
    parts, replicates = zip(*corrected, strict=True)
    of_formula = formula(*replicates)
    return SmallSampleOfFormula.of(formula, parts, replicates, of_formula), of_formula


def _corrected(
    side: Side,
    support: Support,
    estimate: Values,
    values: Values,
    counted: Bools,
    drawn: Floats | None = None,
) -> tuple[SmallSample, Floats]:
    """`drawn` holds the same values as columns, and serves if none of them changes."""
    if estimate.formula is not None:
        operands = zip(support.operands, estimate.operands, values.operands, strict=True)
        return _of_formula(
            estimate.formula, [_corrected(side, *operand, counted) for operand in operands]
        )

    def with_all_labels(kept: Array, filler: float = np.nan) -> Floats:
        """With a column for each label that the score leaves out."""
        if len(side.kept) == side.n_labels:
            return np.asarray(kept, np.float64)
        every = np.full((*kept.shape[:-1], side.n_labels + 1), filler)
        every[..., np.append(side.kept, -1)] = kept
        return every

    if drawn is not None and (support.strata_correction == 1).all() and not np.isnan(drawn).any():
        replicates = drawn
    else:
        replicates = _columns(
            side, estimate, _corrected_for_strata(values, estimate, support), counted
        )
    on_data = with_all_labels(np.append(estimate.per_label, estimate.overall(counted)))
    shares = None
    if estimate.pooled is None:
        weights = counted * (1.0 if estimate.weights is None else estimate.weights[0])
        shares = with_all_labels(np.append(ratio(weights, weights.sum(), 0.0), 0), 0.0)[None, :-1]
    support = support._replace(
        patients=with_all_labels(support.patients, 0.0),
        heavy=with_all_labels(support.heavy, 1.0),
        binomial=with_all_labels(support.binomial, 0.0) > 0,
        steps=with_all_labels(nan_as_zero(support.steps), 0.0),
        lopsided=with_all_labels(support.lopsided + np.zeros(len(support.patients)), 0.0) > 0,
        most_bias=None if support.most_bias is None else with_all_labels(support.most_bias),
    )
    _, mean, error = moments(replicates)
    return SmallSampleOfLabels(on_data, error, support, mean - on_data, shares), replicates


def _columns(side: Side, estimate: Values, values: Values, counted: Bools) -> Floats:
    replicates = np.empty((len(values.per_label), side.n_labels + 1), order="F")
    for rows in slices(len(replicates), replicates.size // CELLS_AT_ONCE):
        part = values.of_rows(rows)
        whole = filled(part, estimate) if np.count_nonzero(counted) > 1 else part
        replicates[rows, :-1] = side.with_all_labels(part.per_label)
        replicates[rows, -1] = whole.overall(counted)
    return replicates


def _corrected_for_strata(values: Values, estimate: Values, support: Support) -> Values:
    if ((scale := support.strata_correction) == 1).all():
        return values
    per_label = estimate.per_label + (values.per_label - estimate.per_label) * scale[:-1]
    if values.pooled is None or estimate.pooled is None:
        return values._replace(per_label=per_label)
    pooled = estimate.pooled + (values.pooled - estimate.pooled) * scale[-1]
    return values._replace(per_label=per_label, pooled=pooled)
