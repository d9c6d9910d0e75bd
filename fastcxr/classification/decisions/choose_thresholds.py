"""Choosing each label's threshold on validation data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_fraction, check_integer, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.classification.decisions.threshold_fits import (
    Criterion,
    Folding,
    ThresholdFit,
    are_probabilities,
    best_position,
    order_key,
    rows_key,
    scores_key,
)
from fastcxr.classification.decisions.thresholds import Thresholds
from fastcxr.classification.inputs.codes import POSITIVE
from fastcxr.classification.inputs.keywords import with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    LabelMeasure,
    prepare,
)
from fastcxr.classification.ranking.placement import place_labels, rank_labels
from fastcxr.classification.ranking.ranked_measure import check_scores_rank
from fastcxr.classification.ranking.sweep import ThresholdSweep, sweep_labels
from fastcxr.data.cohort import Cohort
from fastcxr.data.rows import Design, Rows
from fastcxr.stats.engine.draws import Seed, resolve_seed
from fastcxr.stats.engine.measure import Evaluator, Values
from fastcxr.stats.engine.resample import MeasureOnRows, SharedDraws
from fastcxr.stats.engine.sorted_scan import Scanner, Totals
from fastcxr.stats.options import Resampling

_MAX_RESAMPLES = 5000


@with_input_options()
def choose_thresholds(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    criterion: Criterion = "youden",
    target: float | None = None,
    n_resamples: int = 0,
    groups: ArrayLike = None,
    rng: Seed = None,
    **options: Unpack[InputOptions],
) -> Thresholds:
    """Choose each label's threshold, best on validation data.

    A metric that is given them for these same rows cross-fits: it splits the patients into five
    folds, and scores each fold at the thresholds that are best for the other four.

    Parameters
    ----------
    criterion : {"youden", "f1", "mcc", "sensitivity", "specificity"}, default "youden"
        The first three are maximised. "sensitivity" takes the best specificity among thresholds
        whose sensitivity reaches `target`, and "specificity" the reverse. Of equally good
        thresholds, the highest is taken.
    target : float, optional
        The sensitivity or the specificity to reach, such as 0.9.
    n_resamples : int, default 0
        Also choose them again in this many resamples, such as 200. The intervals of any metric at
        these thresholds then include their uncertainty. `Thresholds.save` keeps it.
    groups : array-like, mapping or "image", optional
        The patient of each row, for those resamples and for the folds. By default, the patients
        that a cohort or the ids name; "image" takes the images as independent.
    rng : int or numpy.random.Generator, optional
        Their seed. Give two models the same one, so that a comparison of them is paired. Without
        one, the folds are those of seed 0.

    Returns
    -------
    Thresholds
        To pass as `threshold` to `sensitivity`, `f1` and the other metrics of decisions.

    References
    ----------
    Youden (1950), Cancer 3:32-35.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.choose_thresholds([0, 0, 1, 1], [0.1, 0.4, 0.6, 0.9]).per_label.tolist()
    [0.6]
    """
    check_choice("criterion", criterion, get_args(Criterion))
    if (criterion in ("sensitivity", "specificity")) != (target is not None):
        raise InputError(
            f"{option('target')} goes with the criterion 'sensitivity' or 'specificity', which "
            f"need one, such as {option('target', 0.9)}.",
            kind="option",
        )
    target = None if target is None else check_fraction("target", target)
    n_resamples = check_integer("n_resamples", n_resamples, 0, _MAX_RESAMPLES)
    inputs = check_scores_rank(prepare(y_true, y_score, "values", **options))

    def choose(sweep: ThresholdSweep) -> float:
        if not sweep.has_both_classes:
            return math.nan
        best = best_position(sweep.true[:, None], sweep.false[:, None], criterion, target or 0.0)
        return float(sweep.thresholds[best[0]])

    chosen = dict(zip(inputs.labels, sweep_labels(inputs, choose), strict=True))
    chosen |= dict.fromkeys(inputs.left_out, math.nan)
    lacking = [name for name, threshold in chosen.items() if math.isnan(threshold)]
    if lacking := [repr(name) for name in lacking if name not in inputs.left_out]:
        inputs.with_warning(
            f"No threshold can be chosen for {listing(lacking, 14)}: only one class.", "undefined"
        )
    settings = {"criterion": criterion, "target": target, "n": inputs.rows.n, **inputs.settings}
    again = np.empty((0, len(inputs.labels)))
    seed = resolve_seed(rng)
    is_grouped = groups is not None or inputs.rows.known_patients is not None
    # Without patients, only resamples need the ids sorted, which is slow.
    design = Design.of(inputs.rows if is_grouped or n_resamples else Rows(inputs.rows.n), groups)
    by_patient = design.unit == "group"
    if n_resamples:
        measured = MeasureOnRows(_Chosen(inputs.columns, criterion, target or 0.0), inputs.rows)
        resampling = Resampling(
            n_resamples=n_resamples, rng=seed, n_threads=inputs.columns.n_threads
        )
        draws = SharedDraws([(measured, design)], resampling)
        again = draws.replicates(measured, design).per_label
        settings |= {"n_resamples": n_resamples, "seed": seed, "n_groups": design.n_groups}
    columns = inputs.columns
    of_probabilities = are_probabilities(columns.scores)
    each = zip(inputs.labels, columns.truth, columns.scores, again.T.tolist(), strict=True)
    fits = {
        label: ThresholdFit(
            rows_key(scores[truth == POSITIVE], len(truth)),
            tuple(replicates),
            scores_key(scores),
            of_probabilities,
            by_patient,
        )
        for label, truth, scores, replicates in each
    }
    fold_seed = 0 if rng is None else seed
    if by_patient:
        folding = Folding(fold_seed, design.group, order_key(columns.scores[0]))
    else:
        folding = Folding(fold_seed, by_image=groups is not None)
    return Thresholds(chosen, settings)._with(_fits=fits, _folding=folding)


@dataclass(frozen=True, eq=False)
class _Chosen(LabelMeasure):
    """Each label's threshold, as a value to resample. The best is always some positive's score."""

    criterion: Criterion
    target: float

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        rankings = [ranking for part in place_labels(self.columns) for ranking in rank_labels(part)]
        scan = Scanner(rankings, group, None)
        levels = [
            np.concatenate([[np.inf], np.unique(scores[truth == POSITIVE])[::-1], [-np.inf]])
            for truth, scores in zip(self.columns.truth, self.columns.scores, strict=True)
        ]

        def evaluate(every: Iterator[Totals], _: Array) -> Values:
            chosen = []
            for falling, totals in zip(levels, every, strict=True):
                fp, tp = (np.pad(part.astype(np.float64), ((1, 0), (0, 0))) for part in totals[1:])
                best = falling[best_position(tp, fp, self.criterion, self.target)]
                chosen.append(np.where((tp[-1] > 0) & (fp[-1] > 0), best, np.nan))
            return Values(np.column_stack(chosen))

        return scan.evaluator(evaluate)
