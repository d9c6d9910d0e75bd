"""Fill in missing labels, and correct the variance for small strata, for the default method.

A label that a resample lacks stays in the mean over labels, at its estimate. The variance that
resampling within small strata loses is given back (Rao and Wu 1988).
"""

from collections.abc import Callable, Sequence

import numpy as np

from fastcxr._runtime.threads import slices
from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.data.rows import Design
from fastcxr.stats.engine.measure import CELLS_AT_ONCE, Values, ratio
from fastcxr.stats.engine.resample import Side
from fastcxr.stats.engine.support import FEWEST_FOR_A_TEST, Patients, Support
from fastcxr.stats.inference.contrast import Contrast, filled
from fastcxr.stats.inference.formulas import n_defined, standard_error
from fastcxr.stats.inference.small_sample import (
    SmallSample,
    SmallSampleOfFormula,
    SmallSampleOfLabels,
)


def corrected_replicates(
    contrast: Contrast, designs: Sequence[Design], values: Sequence[Values], drawn: Floats
) -> tuple[SmallSample, Floats, bool]:
    """The small-sample model, the replicates, and whether two values of each row are compared.

    `drawn` holds the columns that each side's values give as they are.
    """
    corrected = []
    supports = [*map(_support, contrast.sides, designs)]
    paired_values = _on_the_same_rows(contrast.sides, designs) and all(
        support.of_row_values for support in supports
    )
    for side, support, drawn_values in zip(contrast.sides, supports, values, strict=True):
        support = _for_pairs(support) if paired_values else support
        counted = contrast.averaged[side.kept]
        unchanged = drawn if contrast.is_one_whole_score else None
        corrected.append(_corrected(side, support, side.estimate, drawn_values, counted, unchanged))
    if contrast.sides[0] is contrast.sides[-1] and designs[0] is designs[-1]:
        corrected[-1] = corrected[
            0
        ]  # which tells the default method that a score is compared with itself
    small_sample, replicates = (
        corrected[0] if len(corrected) == 1 else _of_formula(contrast.between, corrected)
    )
    if replicates is drawn:
        return small_sample, drawn, paired_values
    undefined = np.isnan(drawn)
    undefined[:, -1] &= contrast.undefined == "skip_replicate" or contrast.averaged.sum() < 2
    replicates[undefined] = np.nan
    return small_sample, drawn if np.array_equal(replicates, drawn) else replicates, paired_values


def _support(side: Side, design: Design) -> Support:
    patients = Patients(design).within(side.measured.rows)
    return side.measured.measure.support(patients, side.estimate, side.bounds)


def _on_the_same_rows(sides: Sequence[Side], designs: Sequence[Design]) -> bool:
    """Whether this compares two scores of one set of patients, and not two subgroups or sites."""
    if len(sides) != 2 or designs[0] is not designs[1]:
        return False
    first, second = (side.measured.rows.used for side in sides)
    return first is second if first is None or second is None else np.array_equal(first, second)


def _for_pairs(support: Support) -> Support:
    """Paired values of each row get the paired t test, with no allowance for an unseen failure.

    One score needs that allowance. In a comparison it would hide every difference near a bound,
    and the t test keeps its size without it. Labels that are too rare for a test keep theirs.
    """
    if support.operands:
        return support._replace(operands=tuple(map(_for_pairs, support.operands)))
    if not support.of_row_values:
        return support
    untested = support.patients < FEWEST_FOR_A_TEST
    return support._replace(steps=support.steps * untested, counts_events=False)


def _of_formula(
    formula: Callable[..., Floats], corrected: Sequence[tuple[SmallSample, Floats]]
) -> tuple[SmallSample, Floats]:
    parts, replicates = zip(*corrected, strict=True)
    return SmallSampleOfFormula.of(formula, parts, replicates), formula(*replicates)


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
        shares = with_all_labels(np.append(ratio(weights, weights.sum(), 0.0), 0), 0.0)[:-1]
    support = support._replace(
        patients=with_all_labels(support.patients, 0.0),
        heavy=with_all_labels(support.heavy, 1.0),
        binomial=with_all_labels(support.binomial, 0.0) > 0,
        steps=with_all_labels(np.nan_to_num(support.steps), 0.0),
        lopsided=with_all_labels(np.broadcast_to(support.lopsided, support.patients.shape), 0.0)
        > 0,
        most_bias=None if support.most_bias is None else with_all_labels(support.most_bias),
    )
    shift = ratio(replicates.sum(0, where=~np.isnan(replicates)), n_defined(replicates)) - on_data
    return SmallSampleOfLabels(
        on_data, standard_error(replicates), support, shift, shares
    ), replicates


def _columns(side: Side, estimate: Values, values: Values, counted: Bools) -> Floats:
    replicates = np.full((len(values.per_label), side.n_labels + 1), np.nan, order="F")
    for rows in slices(len(replicates), replicates.size // CELLS_AT_ONCE):
        part = values.of_rows(rows)
        whole = filled(part, estimate) if counted.sum() > 1 else part
        replicates[rows, side.kept], replicates[rows, -1] = part.per_label, whole.overall(counted)
    return replicates


def _corrected_for_strata(values: Values, estimate: Values, support: Support) -> Values:
    if ((scale := support.strata_correction) == 1).all():
        return values
    per_label = estimate.per_label + (values.per_label - estimate.per_label) * scale[:-1]
    if values.pooled is None or estimate.pooled is None:
        return values._replace(per_label=per_label)
    pooled = estimate.pooled + (values.pooled - estimate.pooled) * scale[-1]
    return values._replace(per_label=per_label, pooled=pooled)
