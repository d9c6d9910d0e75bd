"""Metrics of decisions that are a share of some of a label's rows.

Each is written as its numerator and denominator. `decision_metric` makes the public function.
"""

from fastcxr._runtime.types import Floats
from fastcxr.classification.decisions.confusion import Outcomes, overall_accuracy
from fastcxr.classification.decisions.deciding import decision_metric
from fastcxr.classification.wording import DECISION_WORDS
from fastcxr.data.metrics import fraction


@decision_metric(
    fraction("sensitivity", "Sensitivity", words=DECISION_WORDS),
    "no positives",
    needs_true_negatives=False,
)
def sensitivity(n: Outcomes) -> tuple[Floats, Floats]:
    """The share of positives that are found, TP / (TP + FN). It is also called recall.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Altman and Bland (1994), Diagnostic tests 1: sensitivity and specificity, BMJ 308:1552.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.sensitivity([1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0]).value
    0.75
    """
    return n.tp, n.tp + n.fn


@decision_metric(fraction("specificity", "Specificity", words=DECISION_WORDS), "no negatives")
def specificity(n: Outcomes) -> tuple[Floats, Floats]:
    """The share of negatives that are called negative, TN / (TN + FP).

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Altman and Bland (1994), Diagnostic tests 1: sensitivity and specificity, BMJ 308:1552.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.specificity([1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0]).value
    0.5
    """
    return n.tn, n.tn + n.fp


@decision_metric(
    fraction("ppv", "PPV", words=DECISION_WORDS),
    "nothing is predicted positive",
    needs_true_negatives=False,
)
def ppv(n: Outcomes) -> tuple[Floats, Floats]:
    """The positive predictive value, TP / (TP + FP). It is also called precision.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Altman and Bland (1994), Diagnostic tests 2: predictive values, BMJ 309:102.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.ppv([1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0]).value
    0.75
    """
    return n.tp, n.tp + n.fp


@decision_metric(fraction("npv", "NPV", words=DECISION_WORDS), "nothing is predicted negative")
def npv(n: Outcomes) -> tuple[Floats, Floats]:
    """The negative predictive value, TN / (TN + FN).

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Altman and Bland (1994), Diagnostic tests 2: predictive values, BMJ 309:102.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.npv([1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0]).value
    0.5
    """
    return n.tn, n.tn + n.fn


@decision_metric(
    fraction(
        "false_positive_rate", "False-positive rate", words=DECISION_WORDS, higher_is_better=False
    ),
    "no negatives",
)
def false_positive_rate(n: Outcomes) -> tuple[Floats, Floats]:
    """FP / (FP + TN), which is 1 - specificity. Lower is better.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.false_positive_rate([1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0]).value
    0.5
    """
    return n.fp, n.fp + n.tn


@decision_metric(
    fraction(
        "false_negative_rate", "False-negative rate", words=DECISION_WORDS, higher_is_better=False
    ),
    "no positives",
    needs_true_negatives=False,
)
def false_negative_rate(n: Outcomes) -> tuple[Floats, Floats]:
    """FN / (FN + TP), which is 1 - sensitivity. Lower is better.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.false_negative_rate([1, 1, 1, 1, 0, 0], [1, 1, 1, 0, 1, 0]).value
    0.25
    """
    return n.fn, n.fn + n.tp


@decision_metric(
    fraction("accuracy", "Accuracy", words=DECISION_WORDS),
    "no rows are left",
    over_classes=overall_accuracy,
)
def accuracy(n: Outcomes) -> tuple[Floats, Floats]:
    """The share of a label's rows that are decided correctly, (TP + TN) / all.

    Where each row has one class, the overall value is the share of rows whose class is right.
    For the share of rows that have all of several labels right, use `exact_match`.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.accuracy([1, 1, 0, 0], [1, 0, 0, 0]).value
    0.75
    >>> fx.accuracy(["A", "B", "C", "C"], ["A", "C", "B", "C"]).value
    0.5
    """
    return n.tp + n.tn, n.tp + n.tn + n.fp + n.fn
