"""Metrics of decisions that weigh misses against false alarms in one number."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Unpack, get_args

import numpy as np

from fastcxr._runtime.errors import check_choice
from fastcxr._runtime.types import ArrayLike, Floats, Ints
from fastcxr.classification.decisions.confusion import (
    Confusion,
    ConfusionAverage,
    Formula,
    IsOverall,
    Outcomes,
    f1_fraction,
    mcc_fraction,
    only_class,
    overall_mcc,
)
from fastcxr.classification.decisions.deciding import (
    decide,
    decision_metric,
    score_decisions,
    with_class_notes,
)
from fastcxr.classification.decisions.rates import accuracy, sensitivity, specificity
from fastcxr.classification.decisions.thresholds import Threshold
from fastcxr.classification.inputs.codes import POSITIVE
from fastcxr.classification.inputs.keywords import DECISIONS, with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
)
from fastcxr.classification.ranking.ranked_measure import Average
from fastcxr.classification.wording import DECISION_WORDS, OVER_CLASSES
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import fraction, metric
from fastcxr.data.wording import without
from fastcxr.results.score import Score, score_of_formula

_NO_FALLBACK_WORDS = without(DECISION_WORDS, "zero_division")


F1 = fraction("f1", "F1", words=DECISION_WORDS)
F1_FORMULA = Formula(f1_fraction, "no positives, true or predicted", needs_true_negatives=False)


@metric(F1, needs="decisions")
@with_input_options(DECISIONS)
def f1(
    y_true: Cohort | ArrayLike,
    y_pred: str | ArrayLike = None,
    *,
    threshold: Threshold | None = None,
    cut_as_given: bool = False,
    average: ConfusionAverage = "macro",
    zero_division: float = math.nan,
    **options: Unpack[InputOptions],
) -> Score:
    """The harmonic mean of sensitivity and PPV, 2 TP / (2 TP + FP + FN).

    Parameters
    ----------
    average : {"macro", "weighted", "micro", "samples"}, default "macro"
        The mean over labels, the mean weighted by their positives, all cells as one label, or
        the mean over rows of each row's F1 across the labels.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.f1([1, 1, 0, 0], [0.9, 0.2, 0.7, 0.1], threshold=0.5).value
    0.5
    """
    check_choice("average", average, get_args(ConfusionAverage))
    inputs = decide(y_true, y_pred, threshold, options, cut_as_given)
    return score_decisions(F1, F1_FORMULA, inputs, average, zero_division)


@decision_metric(
    fraction("mcc", "MCC", words=DECISION_WORDS, bounds=(-1.0, 1.0)),
    "the truth or the predictions have only one class",
    over_classes=overall_mcc,
)
def mcc(n: Outcomes) -> tuple[Floats, Floats]:
    """Matthews' correlation between truth and decisions, from -1 to 1.

    Where each row has one class, the overall value is the multi-class one, as in scikit-learn.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Matthews (1975), Biochimica et Biophysica Acta 405:442-451.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.mcc([1, 1, 0, 0], [0, 0, 1, 1]).value
    -1.0
    """
    return mcc_fraction(n)


BALANCED_ACCURACY = fraction("balanced_accuracy", "Balanced accuracy", words=_NO_FALLBACK_WORDS)


def _midway(first: Floats, second: Floats) -> Floats:
    return (first + second) / 2


def _by_class(found: Floats, cleared: Floats, recall: Floats, is_overall: Floats) -> Floats:
    return _midway(found, cleared) * (1 - is_overall) + recall * is_overall


@metric(BALANCED_ACCURACY, needs="decisions")
@with_input_options(DECISIONS)
def balanced_accuracy(
    y_true: Cohort | ArrayLike,
    y_pred: str | ArrayLike = None,
    *,
    threshold: Threshold | None = None,
    cut_as_given: bool = False,
    average: Average = "macro",
    **options: Unpack[InputOptions],
) -> Score:
    """The mean of sensitivity and specificity. It is undefined for a label with one class.

    Where each row has one class, the overall value is the mean of the classes' sensitivities.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Brodersen, Ong, Stephan and Buhmann (2010), The balanced accuracy and its posterior
    distribution, ICPR.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.balanced_accuracy([1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0]).value
    0.625
    """
    check_choice("average", average, get_args(Average))
    inputs = decide(y_true, y_pred, threshold, options, cut_as_given)
    formula: Callable[..., Floats] = _midway
    shown: str = average
    if inputs.one_class:
        inputs, formula, average, shown = with_class_notes(inputs), _by_class, "macro", OVER_CLASSES
    columns = inputs.columns
    measures = [Confusion(columns, rate.formula, average) for rate in (sensitivity, specificity)]
    if inputs.one_class:
        answers = np.arange(len(inputs.labels))[:, None] == only_class(columns.scores)
        answered = replace(columns, scores=answers.view(np.uint8))
        measures += [
            Confusion(answered, sensitivity.formula, average),
            IsOverall(columns, accuracy.formula, average),
        ]
    rates = [inputs.score(BALANCED_ACCURACY, measure, average=shown) for measure in measures]
    return score_of_formula(BALANCED_ACCURACY, formula, rates, quiet=True)  # the rates warned


EXACT_MATCH = fraction("exact_match", "Exact match", words=_NO_FALLBACK_WORDS)


class _ExactMatch(Confusion):
    def example_values(self) -> tuple[Ints, Floats]:
        truth, decisions = self.columns.truth, self.columns.scores
        compared = truth <= POSITIVE
        rows = np.flatnonzero(compared.any(axis=0))
        all_right = ~((truth != decisions) & compared).any(axis=0)
        return rows, all_right[rows].astype(np.float64)


@metric(EXACT_MATCH, needs="decisions")
@with_input_options(DECISIONS)
def exact_match(
    y_true: Cohort | ArrayLike,
    y_pred: str | ArrayLike = None,
    *,
    threshold: Threshold | None = None,
    cut_as_given: bool = False,
    **options: Unpack[InputOptions],
) -> Score:
    """The share of rows that have every label right. Dropped cells are not compared.

    Returns
    -------
    Score
        That share as its value, and the accuracy of each label.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.exact_match([[1, 0], [0, 1]], [[1, 0], [1, 1]]).value
    0.5
    """
    inputs = decide(y_true, y_pred, threshold, options, cut_as_given)
    return inputs.score(EXACT_MATCH, _ExactMatch(inputs.columns, accuracy.formula, "samples"))
