"""Analytic intervals and tests for AUROC, without resampling."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.classification.inputs.codes import MISSING, NEGATIVE, POSITIVE, count_codes
from fastcxr.classification.ranking.auroc import Auroc
from fastcxr.classification.ranking.placement import Placement, map_placements
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.rows import Design, Rows
from fastcxr.results.compare import Difference
from fastcxr.results.interval import Interval, analytic_interval
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import ratio
from fastcxr.stats.options import RESAMPLING, Adjustment, Alternative, Resampling


@with_parameters(RESAMPLING)
def delong(
    first: Score,
    second: Score | None = None,
    *,
    groups: ArrayLike = None,
    paired: bool = True,
    confidence_level: float = 0.95,
    method: Literal["normal", "logit"] = "normal",
    alternative: Alternative = "two-sided",
    simultaneous: bool = False,
    adjust: Adjustment | None = None,
    margin: float | None = None,
) -> Interval:
    """DeLong's interval for an `auroc` Score, or the paired test of `first` minus `second`.

    The macro average's variance includes the covariance between labels.

    Parameters
    ----------
    first : Score
        From `auroc`, without `sample_weight`.
    second : Score, optional
        Another, on the same rows.
    paired : bool, default True
        False is for two test sets with different patients. `groups` is then a pair, with one for
        each score, and the test is Welch's.
    groups : array-like, mapping or "image", optional
        The patient of each row: an array in the order of `row_ids`, or a mapping from image id.
        By default, the patients that the Score knows; "image" takes the images as independent.
        With patients the variance is Obuchowski's, for clustered rows.
    method : {"normal", "logit"}, default "normal"
        The scale on which the limits lie evenly about the estimate.
    simultaneous : bool, default False
        Widen the labels' intervals by Bonferroni's bound, so that they all hold at once.

    Returns
    -------
    Interval
        Limits for each label and for the average; with `second`, also p-values.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44:837-845.
    Obuchowski (1997), Biometrics 53:567-578.

    Examples
    --------
    >>> import fastcxr as fx
    >>> auc = fx.auroc([0] * 5 + [1] * 5, [0.1, 0.2, 0.3, 0.5, 0.7, 0.4, 0.5, 0.8, 0.9, 0.95])
    >>> round(fx.delong(auc).low, 4)
    0.6184
    """
    options = Resampling.of(locals())
    for score in (first,) if second is None else (first, second):
        check_supported(score)
    if second is None and not paired:
        raise InputError(f"{option('paired', False)} is for two scores. Pass the second.")
    head = first if second is None else Difference(first, second, paired=paired)
    scores = head.scores if isinstance(head, Difference) else (head,)
    head._check_options(options, resampled=False)

    defined, degrees = np.flatnonzero(~np.isnan(head.per_label)), None
    if isinstance(head, Difference) and not paired:
        designs: Sequence[Design] = head.designs_apart(groups)
        apart = np.array(
            [
                standard_errors([(1.0, score)], defined, design)
                for score, design in zip(scores, designs, strict=True)
            ]
        )
        errors, sizes = np.hypot(*apart), np.array([[design.n_groups] for design in designs])
        degrees = ratio(errors**4, ratio(apart**4, sizes - 1).sum(axis=0), np.inf)  # Welch's
    else:
        designs = [Design.of(Rows.shared([score._rows for score in scores]), groups)]
        errors = standard_errors(list(zip((1.0, -1.0), scores, strict=False)), defined, designs[0])

    notes = []
    if thin := [repr(head.labels[label]) for label in defined if np.isnan(errors[label])]:
        unit = "patient" if designs[0].of_patients else designs[0].unit
        text = (
            f"DeLong's variance is undefined for {listing(thin, 14)}, and so for the average: it "
            f"needs each class in two {unit}s or more. Leave it out with "
            f"{option('min_positives')}."
        )
        notes.append(Message(text, "undefined"))
        warn(notes[0])
    by_patient = any(design.unit == "group" for design in designs)
    settings = {
        "variance": "obuchowski" if by_patient else "delong",
        "n_groups": sum(design.n_groups for design in designs),
    }
    if all(design.of_patients for design in designs):
        settings["group_name"] = "patient"
    return analytic_interval(head, errors, options, settings, notes, degrees)


def check_supported(
    score: Score, asked: str = "delong", instead: str = ".bootstrap or compare"
) -> None:
    if not isinstance(score, Score) or not isinstance(score._measure, Auroc):
        problem = "is for AUROC only"
    elif score._rows.weight is not None:
        problem = f"cannot take {option('sample_weight')}"
    elif score._measure.average != "macro" and len(score.labels) > 1:
        problem = f"covers {option('average', 'macro')} only"
    else:
        return
    raise InputError(f"{asked} {problem}. Use {instead}.")


def standard_errors(terms: Sequence[tuple[float, Score]], defined: Ints, design: Design) -> Floats:
    """Of a sum of AUROCs, each with its factor: for the `defined` labels, and then their mean."""
    errors = np.full(len(terms[0][1].labels) + 1, np.nan)
    overall, in_any = np.zeros((4, design.n_groups)), np.zeros(design.n_groups, bool)
    placed = [_placements(score, defined) for _, score in terms]
    for label, *of_terms in zip(defined, *placed, strict=True):
        total, present = np.zeros_like(overall), np.zeros_like(in_any)
        for (factor, _), (truth, pull) in zip(terms, of_terms, strict=True):
            part, has_rows = _by_group(truth, pull, design)
            total += factor * part
            present |= has_rows
        errors[label] = _standard_error(total, present)
        overall += total / len(defined)
        in_any |= present
    if len(defined):
        errors[-1] = _standard_error(overall, in_any)
    return errors


def _placements(score: Score, labels: Ints) -> list[tuple[Array, Floats]]:
    """For each label, the rows' codes and their pull on its AUROC (DeLong's V less the area)."""
    assert isinstance(score._measure, Auroc)
    if not len(labels):
        return []
    columns = score._measure.columns.select(labels)
    if score._rows.used is not None:
        truth = np.where(score._rows.used, columns.truth, np.uint8(MISSING))
        columns = replace(columns, truth=truth, tally=count_codes(truth))

    def of_labels(placement: Placement, part: slice) -> list[tuple[Array, Floats]]:
        found = []
        for truth, n_levels, _, sizes, slots in zip(columns.truth[part], *placement, strict=True):
            negatives, positives = sizes[: 2 * n_levels + 2, :2].T.astype(np.float64)
            # Twice the pairs that a row in each slot wins, which is a whole number.
            by_positive = 2 * negatives.cumsum() - negatives
            by_negative = 2 * positives[::-1].cumsum()[::-1] - positives
            twice_won, twice_pairs = (
                (by_positive * positives).sum(),
                2 * negatives.sum() * positives.sum(),
            )
            pull = np.zeros((3, len(negatives)))
            pull[NEGATIVE] = (by_negative - twice_won / negatives.sum()) / twice_pairs
            pull[POSITIVE] = (by_positive - twice_won / positives.sum()) / twice_pairs
            found.append((truth, pull[np.minimum(truth, 2), np.minimum(slots, 2 * n_levels)]))
        return found

    return [placed for part in map_placements(columns, of_labels, slots=True) for placed in part]


def _by_group(truth: Array, pull: Floats, design: Design) -> tuple[Floats, Array]:
    """(4, groups): each class's summed pull, then both again with their small-sample factors."""
    cell = np.minimum(truth, 2).astype(np.intp) * design.n_groups + design.group
    sums, sizes = (
        np.bincount(cell, weights, 3 * design.n_groups).reshape(3, -1)[:2]
        for weights in (pull, None)
    )
    with_class = np.count_nonzero(sizes, axis=1)[:, None]
    factors = np.sqrt(np.where(with_class > 1, with_class / np.maximum(with_class - 1, 1), np.nan))
    return np.concatenate([sums, sums * factors]), sizes.sum(axis=0) > 0


def _standard_error(parts: Floats, present: Array) -> float:
    """Obuchowski's variance; with one row in each group the cross term is 0, and it is DeLong's."""
    n_groups = int(np.count_nonzero(present))
    cross = 2 * n_groups / max(n_groups - 1, 1) * (parts[0] * parts[1]).sum()
    return float(np.sqrt(np.maximum(np.square(parts[2:]).sum() + cross, 0.0)))
