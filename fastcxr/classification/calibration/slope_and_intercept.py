"""The calibration slope and intercept: logistic regressions of the truth on the log-odds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification.calibration.binned import probabilities
from fastcxr.classification.calibration.logistic import GroupedRegression, Regression
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.keywords import PROBABILITIES, with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    LabelInputs,
    LabelMeasure,
)
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import PLAIN, MetricInfo, metric
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Evaluator, ManyBlocks, Values

SLOPE = MetricInfo(
    "calibration_slope",
    "Calibration slope",
    unit=PLAIN,
    words=LABEL_WORDS,
    reference="Cox 1958",
    errors_cancel=True,
)
INTERCEPT = replace(SLOPE, name="calibration_intercept", title="Calibration intercept")


@metric(SLOPE, needs="probabilities")
@with_input_options(PROBABILITIES)
def calibration_slope(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    **options: Unpack[InputOptions],
) -> Score:
    """The slope of a logistic regression of the truth on the predicted log-odds. The ideal is 1.

    Below 1, the probabilities are too extreme; above 1, too timid. It is undefined where the
    probabilities separate the classes, or one of exactly 0 or 1 is wrong.

    Returns
    -------
    Score
        A value for each label, and their mean.

    References
    ----------
    Cox (1958), Two further applications of a model for binary regression, Biometrika 45:562-565.

    Examples
    --------
    >>> import fastcxr as fx
    >>> truth = [0, 0, 0, 1, 0, 1, 1, 1]
    >>> round(fx.calibration_slope(truth, [0.1] * 4 + [0.9] * 4).value, 6)
    0.5
    """
    return _score(SLOPE, probabilities(y_true, y_score, options))


@metric(INTERCEPT, needs="probabilities")
@with_input_options(PROBABILITIES)
def calibration_intercept(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    **options: Unpack[InputOptions],
) -> Score:
    """The shift of the log-odds that makes the mean probability right. The ideal is 0.

    This is calibration in the large: the intercept of a logistic regression whose slope is held
    at 1. Below 0, the probabilities are too high. It is undefined where a probability of exactly
    0 or 1 is wrong.

    Returns
    -------
    Score
        A value for each label, and their mean.

    References
    ----------
    Van Calster et al. (2019), Calibration: the Achilles heel of predictive analytics, BMC
    Medicine 17:230.

    Examples
    --------
    >>> import fastcxr as fx
    >>> round(fx.calibration_intercept([0, 0, 0, 1], [0.5] * 4).value, 4)
    -1.0986
    """
    return _score(INTERCEPT, probabilities(y_true, y_score, options))


def _score(info: MetricInfo, inputs: LabelInputs) -> Score:
    truth, scores = inputs.columns.truth, inputs.columns.scores
    impossible = ((scores == 0) & (truth == POSITIVE)) | ((scores == 1) & (truth == NEGATIVE))
    if inputs.rows.weight is not None:
        impossible &= inputs.rows.weight > 0
    names = [inputs.labels[label] for label in np.flatnonzero(impossible.any(axis=1))]
    if names := [name for name in names if name not in inputs.left_out]:
        problem = (
            f"{info.name} is undefined for {listing(map(repr, names), 14)}: a probability of "
            "exactly 0 or 1 is wrong, and its log-odds are infinite. Pass unrounded probabilities."
        )
        left_out = inputs.left_out | dict.fromkeys(names, "with infinite log-odds")
        inputs = replace(inputs.with_warning(problem, "undefined"), left_out=left_out)
    return inputs.score(info, _Recalibration(inputs.columns, info is SLOPE), average="macro")


@dataclass(frozen=True, eq=False)
class _Recalibration(LabelMeasure):
    free_slope: bool

    def _regression(self, label: int, weight: Floats) -> tuple[Regression, Bools]:
        """On the rows that bear on the fit, and which those are."""
        truth, risk = self.columns.truth[label], self.columns.scores[label]
        # A certain prediction that is right adds nothing to the likelihood.
        used = (truth <= POSITIVE) & (risk > 0) & (risk < 1) & (weight > 0)
        risk = risk[used].astype(np.float64, copy=False)
        log_odds = np.log(risk / (1 - risk))
        return Regression(log_odds, truth[used] == POSITIVE, weight[used], self.free_slope), used

    def estimate(self) -> Values:
        return self.estimate_weighted(np.ones(self.columns.truth.shape[1]))

    def estimate_weighted(self, weight: Floats) -> Values:
        lines = map_threads(
            lambda label: self._regression(label, weight)[0].line(),
            range(len(self.columns.truth)),
            self.columns.threads,
        )
        return Values(np.array(lines)[None, :, int(self.free_slope)])

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        return self.bind_weighted(group, n_groups, np.ones(len(group)))

    def bind_weighted(self, group: Ints, n_groups: int, weight: Floats) -> Evaluator:
        weight = weight * (group < n_groups)

        def resampled(label: int) -> GroupedRegression:
            regression, used = self._regression(label, weight)
            return GroupedRegression(regression, group[used])

        fits = map_threads(resampled, range(len(self.columns.truth)), self.columns.threads)

        def of_tables(tables: Array) -> Values:
            by_label = [fit.lines(tables)[..., int(self.free_slope)].ravel() for fit in fits]
            return Values(np.column_stack(by_label))

        return ManyBlocks(of_tables)

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        if counts["positives"] in (0, counts["n"]):
            return "only one class"
        return "the probabilities are constant, or they separate the classes"
