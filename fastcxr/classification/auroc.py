"""The area under the ROC curve."""

import functools
import math

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.threads import per_thread
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.classification import _auroc_kernels as kernels
from fastcxr.classification._totals_kernels import whole_area
from fastcxr.classification.inputs import (
    Columns,
    Missing,
    MultiClass,
    Uncertain,
    input_options,
    prepare,
)
from fastcxr.classification.parameters import INPUTS
from fastcxr.classification.placement import reduce_placements
from fastcxr.classification.ranked import Average, RankedMeasure, noting_coarse_scores
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric
from fastcxr.results.score import Score
from fastcxr.stats.measure import LANES, Evaluator, Values
from fastcxr.stats.ranking import Ranking, Totals

# An area under the first number is suspect if it is the second many standard errors from chance.
_SUSPECT = ((0.4, 4), (0.1, 2))

AUROC = fraction("auroc", "AUROC", words=LABEL_WORDS, reference="Hanley and McNeil 1982")


@metric(AUROC)
@with_parameters(INPUTS)
def auroc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> Score:
    """The area under the ROC curve: the chance that a positive outscores a negative.

    A tie counts half. An area far below 0.5 gets a warning, and is never flipped.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Hanley and McNeil (1982), Radiology 143:29-36.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]).value
    0.75
    """
    study = noting_coarse_scores(prepare(y_true, y_score, **input_options(locals())))
    score = study.score(AUROC, Auroc(study.columns, average), average=average)
    if backwards := _far_below_chance(score):
        problem = (
            f"The AUROC is far below 0.5 for {listing(backwards, 14)}. Check that a higher score "
            "means positive, and that the columns of the truth and the scores match."
        )
        return score._changed(notes=study.noting(problem, "implausible").notes)
    return score


def _far_below_chance(score: Score) -> list[str]:
    """The labels whose AUROC is too low for scores that are merely useless."""
    found = []
    for position, area in enumerate(score.per_label.tolist()):
        if area < 0.5:
            n, positives = (int(score.counts[name][position]) for name in ("n", "positives"))
            chance_error = math.sqrt((n + 1) / (12 * positives * (n - positives)))  # Mann-Whitney
            if any(area < min(low, 0.5 - errors * chance_error) for low, errors in _SUSPECT):
                found.append(repr(score.labels[position]))
    return found


class Auroc(RankedMeasure):
    def quick(self, columns: Columns) -> Floats:
        return reduce_placements(columns, kernels.auroc_of_placement)

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        values = np.empty(totals.found.shape[1])
        whole_area(*totals, values)
        return values

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        general = functools.cache(functools.partial(super().bind, group, n_groups))
        if self.columns.truth.size > kernels.MAX_ENTRIES:
            return general()
        walk = _walk(self.rankings, group.astype(np.uint32), n_groups)
        scratch = per_thread(lambda: kernels.scratch_for(n_groups + 1))

        def evaluate(table: Array) -> Values:
            packed, bits, in_run, before_run = scratch()
            assert len(table) == len(packed)
            if table.dtype != np.uint8 or kernels.pack(table, packed, bits) > kernels.MAX_COUNT:
                return general()(table)
            values, positives = np.empty((2, len(self.rankings), LANES))
            kernels.auroc_of_counts(packed, walk, in_run, before_run, values, positives)
            return self._averaged(values.T, positives.T)

        return evaluate


def _walk(rankings: list[Ranking], group: Array, n_groups: int) -> kernels.Walk:
    # At least one spare position, for the positives below every negative.
    lengths = [
        (len(ranking.negatives) // kernels.CHUNK + 1) * kernels.CHUNK for ranking in rankings
    ]
    negatives = np.full(sum(lengths) + kernels.LOOKAHEAD, n_groups, np.uint32)
    n_positives = sum(len(ranking.positives) for ranking in rankings)
    queries = np.zeros((2 * n_positives + kernels.LOOKAHEAD, 3), np.uint32)
    starts = [(0, 0)]
    for ranking, length in zip(rankings, lengths, strict=True):
        first, first_query = starts[-1]
        written = kernels.lay_out(*ranking, group, first, negatives, queries[first_query:])
        starts.append((first + length, first_query + written))
    return kernels.Walk(negatives, queries, np.array(starts))
