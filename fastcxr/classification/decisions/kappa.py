"""Agreement between readers beyond chance: Cohen's and Fleiss' kappa."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self, Unpack

import numpy as np

from fastcxr._runtime.errors import InputError, message_of
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification.decisions.confusion import Formula, Outcomes, overall_kappa
from fastcxr.classification.decisions.deciding import decide, score_decisions, with_class_notes
from fastcxr.classification.decisions.thresholds import Threshold
from fastcxr.classification.inputs.codes import MISSING, POSITIVE, count_codes
from fastcxr.classification.inputs.keywords import DECISIONS, with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    LabelMeasure,
)
from fastcxr.classification.wording import DECISION_WORDS, OVER_CLASSES
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import PLAIN, MetricInfo, metric
from fastcxr.data.wording import without
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Values, ratio
from fastcxr.stats.engine.sums import SumMeasure, Term

KAPPA = MetricInfo(
    "kappa",
    "Kappa",
    bounds=(-1.0, 1.0),
    higher_is_better=True,
    unit=PLAIN,
    words={
        "n_readers": lambda count: "Cohen's" if count == 2 else f"Fleiss', of {count} readers",
        **without(DECISION_WORDS, "zero_division"),
    },
    reference="Cohen 1960; Fleiss 1971",
)
_ALL_ALIKE = "every decision is the same"


@metric(KAPPA, needs="decisions")
@with_input_options(DECISIONS)
def kappa(
    y_true: Cohort | ArrayLike,
    y_pred: str | ArrayLike = None,
    *others: str | ArrayLike,
    threshold: Threshold | None = None,
    cut_as_given: bool = False,
    **options: Unpack[InputOptions],
) -> Score:
    """Agreement beyond chance on each label: Cohen's kappa of two readers, Fleiss' of more.

    Where each row has one class, the overall value is the kappa over all the classes.

    Parameters
    ----------
    y_true : Cohort, or array-like of shape (rows,) or (rows, labels)
        The first reader's decisions, or the truth: 1 or 0, or each row's class. A cell that is
        dropped for one reader, as uncertain (-1) or missing (NaN), is dropped for them all.
    y_pred : str, or array-like of the same shape
        The second reader's decisions; or a model's scores, if there is a `threshold`. With a
        cohort, whose truth is the first reader, also the name of one of its models.
    *others : str, or array-like of the same shape
        The decisions of further readers.

    Returns
    -------
    Score
        A value for each label, and their mean. 1 is full agreement, and 0 what chance gives.

    References
    ----------
    Cohen (1960), Educational and Psychological Measurement 20:37-46.
    Fleiss (1971), Psychological Bulletin 76:378-382.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.kappa([1, 1, 0, 0], [1, 0, 0, 0]).value
    0.5
    >>> round(fx.kappa([1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0]).value, 4)
    0.6571
    """
    if others and threshold is not None:
        raise InputError(
            f"{option('threshold')} is for one model against one reader. With more readers, pass "
            "decisions, as Thresholds.apply gives them.",
            kind="option",
        )
    inputs = decide(y_true, y_pred, threshold, options, cut_as_given, may_have_gaps=True)
    # No reader is the truth, so two kappas of different readers may be compared.
    assert inputs.rows.truth is not None
    rows = replace(inputs.rows, truth=inputs.rows.truth._replace(highest_known=-np.inf))
    inputs, columns = replace(inputs, rows=rows), inputs.columns
    if not others:
        return score_decisions(KAPPA, _COHEN, inputs, "macro", np.nan, overall_kappa, n_readers=2)
    votes, first = columns.scores + (columns.truth == POSITIVE).astype(np.int32), columns.truth
    for number, reader in enumerate(others, start=3):
        try:
            further = decide(y_true, reader, None, options, may_have_gaps=True)
        except InputError as error:
            raise InputError(message_of(error).at(f"Reader {number}")) from None
        unshared = set(further.labels) ^ set(inputs.labels)
        if unshared and not (inputs.one_class and unshared <= set(inputs.labels)):
            raise InputError(
                f"Reader {number} names the labels otherwise. Pass data frames or arrays for all, "
                f"or list the labels with {option('labels')}."
            )
        positions = [inputs.labels.index(label) for label in further.labels]
        votes[positions] += further.columns.scores
        dropped = np.zeros(first.shape, bool)
        dropped[positions] = further.columns.truth > POSITIVE
        first = np.where(dropped.any(axis=0) if inputs.one_class else dropped, MISSING, first)
    columns = replace(columns, truth=first, tally=count_codes(first))
    n_readers, average = 2 + len(others), OVER_CLASSES if inputs.one_class else "macro"
    measure = _Fleiss(columns, votes, n_readers, inputs.one_class)
    inputs = with_class_notes(inputs) if inputs.one_class else inputs
    return inputs.score(KAPPA, measure, average=average, n_readers=n_readers)


def _cohen(n: Outcomes) -> tuple[Floats, Floats]:
    by_chance = (n.tp + n.fp) * (n.fp + n.tn) + (n.tp + n.fn) * (n.fn + n.tn)
    return 2 * (n.tp * n.tn - n.fp * n.fn), by_chance


_COHEN = Formula(_cohen, _ALL_ALIKE)


@dataclass(frozen=True, eq=False)
class _Fleiss(LabelMeasure, SumMeasure):
    votes: Array  # (labels, rows): how many readers said yes
    n_readers: int
    one_class: bool

    def terms(self) -> Iterator[Term]:
        for truth, votes in zip(self.columns.truth, self.votes, strict=True):
            rows = np.flatnonzero(truth <= POSITIVE)
            yes = votes[rows].astype(np.float64)
            no = self.n_readers - yes
            yield from ((rows, yes), (rows, no), (rows, yes * no))

    def formula(self, sums: Floats) -> Values:
        yes, no, differing_pairs = sums[:, 0::3], sums[:, 1::3], sums[:, 2::3]
        seen, by_chance = differing_pairs * (yes + no), (self.n_readers - 1) * yes * no
        pooled = 1 - ratio(seen.sum(axis=1), by_chance.sum(axis=1)) if self.one_class else None
        return Values(1 - ratio(seen, by_chance), pooled=pooled)

    def select(self, labels: Ints) -> Self:
        return replace(self, columns=self.columns.select(labels), votes=self.votes[labels])

    def take(self, rows: Ints) -> Self:
        return replace(self, columns=self.columns.take(rows), votes=self.votes[:, rows])

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        return {"n": self.columns.counts(used)["n"]}

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return _ALL_ALIKE
