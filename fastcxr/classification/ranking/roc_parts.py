"""Parts of the ROC curve: the area of its left end, and the point where a rate meets a target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, Unpack

import numpy as np

from fastcxr._runtime.errors import InputError, check_fraction, listing
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.classification.inputs.keywords import with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    LabelInputs,
    prepare,
)
from fastcxr.classification.ranking.ranked_measure import (
    TOLERANCE,
    Average,
    RankedMeasure,
    check_scores_rank,
    count_within,
    has_both_classes,
)
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import MetricInfo, fraction, metric
from fastcxr.data.per_label import numbers_per_label
from fastcxr.data.rows import Rows
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import LANES, Evaluator, Measure, Values, evaluate_blocks
from fastcxr.stats.engine.resample import MeasureOnRows
from fastcxr.stats.engine.sorted_scan import Scanner, Totals

Rate = Literal["sensitivity", "specificity"]
Target: TypeAlias = float | Sequence[float] | Floats | Mapping[str, float] | Score

_OF_READER = "reader"


def target_words(rate: Rate) -> Callable[[Any], str]:
    """A single number is in the title already."""

    def words(target: Any) -> str:
        if target == _OF_READER:
            return f"at the reader's own {rate} for each label"
        return f"at a given {rate} for each label" if isinstance(target, Mapping) else ""

    return words


PARTIAL_AUROC = fraction(
    "partial_auroc",
    "Partial AUROC",
    titled_by=("max_fpr", "Partial AUROC to {} FPR"),
    words={**LABEL_WORDS, "standardized": {True: "standardized"}},
    reference="McClish 1989",
)
SENSITIVITY_AT = fraction(
    "sensitivity_at_specificity",
    "Sensitivity at specificity",
    titled_by=("specificity", "Sensitivity at {} specificity"),
    words={**LABEL_WORDS, "specificity": target_words("specificity")},
)
SPECIFICITY_AT = fraction(
    "specificity_at_sensitivity",
    "Specificity at sensitivity",
    titled_by=("sensitivity", "Specificity at {} sensitivity"),
    words={**LABEL_WORDS, "sensitivity": target_words("sensitivity")},
)


@metric(PARTIAL_AUROC)
@with_input_options()
def partial_auroc(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    max_fpr: float = 0.1,
    standardized: bool = True,
    average: Average = "macro",
    **options: Unpack[InputOptions],
) -> Score:
    """The area under the ROC curve from a false-positive rate of 0 to `max_fpr`.

    Parameters
    ----------
    max_fpr : float, default 0.1
        The false-positive rate at which the area ends.
    standardized : bool, default True
        Rescale so that chance is 0.5 and perfection 1, as scikit-learn does.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    McClish (1989), Medical Decision Making 9:190-195.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.partial_auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9], max_fpr=0.5, standardized=False).value
    0.25
    """
    if (max_fpr := check_fraction("max_fpr", max_fpr)) == 0:
        raise InputError(
            f"{option('max_fpr', 0)} leaves no area. Use a rate above 0, such as 0.1.",
            kind="option",
        )
    inputs = check_scores_rank(prepare(y_true, y_score, **options))
    measure = PartialAuroc(inputs.columns, average, max_fpr, standardized)
    settings = {"average": average, "max_fpr": max_fpr, "standardized": bool(standardized)}
    return inputs.score(PARTIAL_AUROC, measure, **settings)


@metric(SENSITIVITY_AT)
@with_input_options()
def sensitivity_at_specificity(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    specificity: Target = 0.9,
    average: Average = "macro",
    **options: Unpack[InputOptions],
) -> Score:
    """The highest sensitivity of any threshold whose specificity is `specificity` or more.

    Nothing is interpolated, and the threshold is found again in each resample.

    Parameters
    ----------
    specificity : float, list of float, mapping or Score, default 0.9
        The specificity to reach: one for all labels, or one for each, in order or by name. Pass
        a reader's `specificity` Score to match that reader on each label, in each resample too.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.sensitivity_at_specificity([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9], specificity=0.9).value
    0.5
    """
    inputs = check_scores_rank(prepare(y_true, y_score, **options))
    return score_at_target(SENSITIVITY_AT, inputs, average, "specificity", specificity)


@metric(SPECIFICITY_AT)
@with_input_options()
def specificity_at_sensitivity(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    sensitivity: Target = 0.9,
    average: Average = "macro",
    **options: Unpack[InputOptions],
) -> Score:
    """The highest specificity of any threshold whose sensitivity is `sensitivity` or more.

    Nothing is interpolated, and the threshold is found again in each resample.

    Parameters
    ----------
    sensitivity : float, list of float, mapping or Score, default 0.9
        The sensitivity to reach: one for all labels, or one for each, in order or by name. Pass
        a reader's `sensitivity` Score to match that reader on each label, in each resample too.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.specificity_at_sensitivity([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9], sensitivity=0.9).value
    0.5
    """
    inputs = check_scores_rank(prepare(y_true, y_score, **options))
    return score_at_target(SPECIFICITY_AT, inputs, average, "sensitivity", sensitivity)


@dataclass(frozen=True, eq=False)
class PartialAuroc(RankedMeasure):
    max_fpr: float
    standardized: bool

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        area = np.empty(totals.found.shape[1])
        partial_area(*totals, self.max_fpr, area)
        if self.standardized:
            chance = self.max_fpr**2 / 2
            area = (1 + (area - chance) / (self.max_fpr - chance)) / 2
        return np.minimum(np.maximum(area, 0.0), 1.0)


@kernel(writes="values")
def partial_area(
    above: Array, through: Array, found: Array, max_fpr: float, values: Floats
) -> None:
    """Each step lifts the curve along a ramp from `start` to `end`, and the lift stays."""
    negatives, n_steps = through[-1], 0
    for lane in range(len(values)):
        values[lane] = 0.0
        n_steps = max(n_steps, count_within(above, lane, max_fpr * negatives[lane]))
    for step in range(n_steps):
        before = found[step - 1] if step else found[0]
        for lane in range(len(values)):
            start, end = np.float64(above[step, lane]), np.float64(through[step, lane])
            limit = max_fpr * negatives[lane]
            on_ramp = min(end, limit) - start
            width = on_ramp * (on_ramp / (2 * (end - start))) if on_ramp > 0 else 0.0
            lift = np.float64(found[step, lane]) - (before[lane] if step else 0.0)
            values[lane] += lift / found[-1, lane] * (width + max(limit - end, 0.0))
    for lane in range(len(values)):
        values[lane] = (
            values[lane] / negatives[lane] if has_both_classes(through, found, lane) else np.nan
        )


def score_at_target(
    info: MetricInfo, inputs: LabelInputs, average: Average, rate: Rate, target: Any
) -> Score:
    """The other rate, where `rate` reaches `target`."""
    n_rankings = len(inputs.labels) + (average == "micro")
    is_one_number = not isinstance(target, Score | Mapping) and np.ndim(target) == 0
    if average == "micro" and not is_one_number:
        raise InputError(
            f"{option('average', 'micro')} cuts all labels at one threshold, so it takes one "
            f"number as {option(rate)}.",
            kind="option",
        )

    def score(targets: Floats | Measure, shown: object) -> Score:
        measure = _AtTarget(inputs.columns, average, rate, targets)
        return inputs.score(info, measure, average=average, **{rate: shown})

    if is_one_number:
        return score(np.full(n_rankings, number := check_fraction(rate, target)), number)
    if isinstance(target, Score):
        reader = _reader(target, inputs, rate)
        left_out = {label: why for label, why in reader._left_out.items() if label in inputs.labels}
        inputs = replace(inputs, left_out=left_out | inputs.left_out)
        return score(reader._measure, _OF_READER)
    numbers = numbers_per_label(target, inputs.labels, rate)
    fractions = [check_fraction(rate, number) for number in numbers.tolist()]
    return score(numbers, dict(zip(inputs.labels, fractions, strict=True)))


def _reader(reader: Score, inputs: LabelInputs, rate: Rate) -> Score:
    """The reader's score over the model's labels, once it is known to be on the same rows."""
    rows = reader._rows
    if reader.metric != rate:
        problem = f"is a Score of {reader.metric}. Pass one from fx.{rate}"
    elif len(reader.labels) == len(inputs.labels) == 1:
        problem = ""
    elif absent := [label for label in inputs.labels if label not in reader.labels]:
        problem = f"lacks {listing(absent)}. Name the labels alike, with {option('labels')}"
    else:
        problem, reader = "", reader[inputs.labels]
    if rows.used is not None:
        problem = "is the Score of a subgroup. Pass the whole one, and call .by on the result"
    elif not np.array_equal(rows.weight, inputs.rows.weight):  # type: ignore[arg-type]
        problem = f"has other weights. Give both the same {option('sample_weight')}"
    if problem:
        raise InputError(f"{option(rate)} {problem}.", kind="unpaired")
    inputs.rows.check_same(rows)
    return reader


@dataclass(frozen=True, eq=False)
class _AtTarget(RankedMeasure):
    rate: Rate  # the one that has a target
    targets: Floats | Measure  # one for each ranking, or the measure that gives them

    counts_events = True

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        values = np.empty(totals.found.shape[1])
        other_rate = sensitivity_at if self.rate == "specificity" else specificity_at
        other_rate(totals.through, totals.found, setting[0], values)
        return values

    def _reader(self, weight: Floats | None) -> MeasureOnRows:
        assert isinstance(self.targets, Measure)
        return MeasureOnRows(self.targets, Rows(self.columns.truth.shape[1], weight=weight))

    def bind_weighted(self, group: Ints, n_groups: int, weight: Floats | None) -> Evaluator:
        scan = Scanner(self.rankings, group, weight)
        if isinstance(self.targets, Measure):
            reader = self._reader(weight).bind(group, n_groups)
            return scan.evaluator(
                lambda totals, tables: self._reduced(
                    totals, evaluate_blocks(reader, tables).per_label.T.copy()
                )
            )
        fixed = self.targets[:, None]
        return scan.evaluator(
            lambda totals, tables: self._reduced(totals, fixed.repeat(len(tables) * LANES, axis=1))
        )

    def estimate_weighted(self, weight: Floats | None) -> Values:
        targets = self.targets
        if isinstance(targets, Measure):
            targets = self._reader(weight).estimate().per_label[0]
        return self._reduced(self._totals_once(weight), targets.reshape(-1, 1).copy())

    def select(self, labels: Ints) -> Self:
        if isinstance(self.targets, Measure):
            return replace(super().select(labels), targets=self.targets.select(labels))
        pooled = self.targets[len(self.columns.truth) :]
        return replace(super().select(labels), targets=np.append(self.targets[labels], pooled))

    def take(self, rows: Ints) -> Self | None:
        targets = self.targets.take(rows) if isinstance(self.targets, Measure) else self.targets
        if targets is None:
            return None
        return replace(self, columns=self.columns.take(rows), targets=targets)


@kernel(writes="values")
def sensitivity_at(through: Array, found: Array, specificity: Floats, values: Floats) -> None:
    for lane in range(len(values)):
        allowed = (1 - specificity[lane] + TOLERANCE) * through[-1, lane]
        passed = count_within(through, lane, allowed)
        true = np.float64(found[passed - 1, lane]) if passed else 0.0
        defined = has_both_classes(through, found, lane) and allowed == allowed
        values[lane] = true / found[-1, lane] if defined else np.nan


@kernel(writes="values")
def specificity_at(through: Array, found: Array, sensitivity: Floats, values: Floats) -> None:
    for lane in range(len(values)):
        needed = (sensitivity[lane] - TOLERANCE) * found[-1, lane]
        step = count_within(found, lane, np.nextafter(needed, -np.inf))
        negatives = np.float64(through[-1, lane])
        false = np.float64(through[step, lane]) if sensitivity[lane] else 0.0
        defined = has_both_classes(through, found, lane) and needed == needed
        values[lane] = (negatives - false) / negatives if defined else np.nan
