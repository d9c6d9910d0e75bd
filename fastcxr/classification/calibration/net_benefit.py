"""Net benefit, the measure of decision curve analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, Unpack

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Floats
from fastcxr.classification.calibration.binned import probabilities
from fastcxr.classification.calibration.bins import Bins
from fastcxr.classification.inputs.codes import POSITIVE
from fastcxr.classification.inputs.keywords import PROBABILITIES, with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    LabelMeasure,
)
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import PLAIN, MetricInfo, metric
from fastcxr.data.wording import OverThresholds
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Values, ratio
from fastcxr.stats.engine.sums import SumMeasure, Term

_MAX_THRESHOLDS = 1000
_USUAL_THRESHOLDS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5)

NET_BENEFIT = MetricInfo(
    "net_benefit",
    "Net benefit",
    bounds=(-np.inf, 1.0),
    higher_is_better=True,
    unit=PLAIN,
    words={
        **LABEL_WORDS,
        "thresholds": OverThresholds("risk {}", "threshold probability", most_shown=5),
    },
    reference="Vickers and Elkin 2006",
)


@metric(NET_BENEFIT, needs="probabilities")
@with_input_options(PROBABILITIES)
def net_benefit(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    thresholds: float | Sequence[float] | Floats = _USUAL_THRESHOLDS,
    **options: Unpack[InputOptions],
) -> Score:
    """True positives less false positives weighted by their harm, for each row.

    At a threshold probability t, a row whose probability is t or more is treated, and the net
    benefit is (TP - FP t / (1 - t)) / rows. Treating nobody scores 0.

    Parameters
    ----------
    thresholds : float or list of float, default 0.05 to 0.5 in steps of 0.05
        The risks at which one would act: 0 or more, and below 1.

    Returns
    -------
    Score
        The mean over the thresholds. `at` gives the score at one of them, and
        `fastcxr.plot.decision_curve` draws them all.

    References
    ----------
    Vickers and Elkin (2006), Decision curve analysis, Medical Decision Making 26:565-574.

    Examples
    --------
    >>> import fastcxr as fx
    >>> benefit = fx.net_benefit([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.9], thresholds=[0.2, 0.5])
    >>> benefit.at(0.2).value, benefit.at(0.5).value
    (0.4375, 0.0)
    """
    risks = np.unique(as_floats(np.atleast_1d(thresholds), "thresholds"))
    if not (0 < len(risks) <= _MAX_THRESHOLDS and ((risks >= 0) & (risks < 1)).all()):
        raise InputError(
            f"{option('thresholds', flag='--risk-thresholds')} must be 1 to {_MAX_THRESHOLDS:,} "
            "probabilities, each 0 or more and below 1, such as 0.05 for 5%.",
            kind="option",
        )
    inputs = probabilities(y_true, y_score, options)
    measure = NetBenefit(inputs.columns, tuple(risks.tolist()))
    return inputs.score(NET_BENEFIT, measure, average="macro", thresholds=risks.tolist())


@dataclass(frozen=True, eq=False)
class NetBenefit(LabelMeasure, SumMeasure):
    risks: tuple[float, ...]  # rising

    counts_events = True

    def _bins(self, weight: Floats | None = None) -> Bins:
        """By the number of thresholds that a row reaches."""
        # In the scores' own precision, so that a float32 0.7 reaches 0.7.
        risks = np.array(self.risks, self.columns.scores.dtype).astype(np.float64)
        just_below = np.where(risks > 0, np.nextafter(risks, 0), -1.0)
        return Bins.of(self.columns, np.tile(just_below, (len(self.columns.truth), 1)), weight)

    def _gains(self) -> Floats:
        """(2, bins): what a negative and a positive add."""
        risks, gains = np.array(self.risks), np.zeros((2, len(self.risks) + 1))
        gains[:, 1:] = np.cumsum([-risks / (1 - risks), np.ones(len(risks))], axis=1) / len(risks)
        return gains

    def terms(self) -> Iterator[Term]:
        gains = self._gains().T.ravel()
        for truth, reached in zip(self.columns.truth, self._bins().of_rows, strict=True):
            used = truth <= POSITIVE
            treated = np.flatnonzero(used & (reached > 0))
            yield treated, gains.take((2 * reached + truth).take(treated))
            yield np.flatnonzero(used), None

    def estimate(self) -> Values:
        return self.estimate_weighted(None)

    def estimate_weighted(self, weight: Floats | None) -> Values:
        bins, (harm, benefit) = self._bins(weight), self._gains()
        net = (bins.rows - bins.positives) * harm + bins.positives * benefit
        return Values(ratio(net.sum(axis=1), bins.rows.sum(axis=1))[None])

    def formula(self, sums: Floats) -> Values:
        return Values(ratio(sums[:, 0::2], sums[:, 1::2]))

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.risks

    def at(self, position: int) -> Self:
        return replace(self, risks=self.risks[position : position + 1])


def prevalence(benefit: Score) -> Score:
    """Over a `net_benefit` Score's own rows and weights: at a risk of 0, everyone is treated."""
    assert isinstance(benefit._measure, NetBenefit)
    return benefit._changed(measure=replace(benefit._measure, risks=(0.0,)))
