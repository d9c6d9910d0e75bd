"""From a reader's 0/1 decisions, or a model's scores and a threshold, to a metric of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, Unpack, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import ArrayLike
from fastcxr.classification.decisions.confusion import (
    ClassConfusion,
    ClassFraction,
    Confusion,
    ConfusionAverage,
    Formula,
    Fraction,
    cut,
    only_class,
)
from fastcxr.classification.decisions.threshold_fits import (
    Criterion,
    HeldOut,
    ThresholdFit,
    held_out,
    order_key,
    rows_key,
    scores_key,
)
from fastcxr.classification.decisions.thresholds import (
    Threshold,
    Thresholds,
    check_scale,
    json_number,
    thresholds_per_label,
)
from fastcxr.classification.inputs.codes import POSITIVE
from fastcxr.classification.inputs.keywords import DECISIONS, with_input_options
from fastcxr.classification.inputs.prepare import (
    Columns,
    InputOptions,
    LabelInputs,
    Refits,
    prepare,
)
from fastcxr.classification.ranking.ranked_measure import Average
from fastcxr.classification.wording import OVER_CLASSES, criterion_words
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import MetricInfo, metric
from fastcxr.data.rows import Design
from fastcxr.data.wording import Settings, is_number
from fastcxr.results.score import Score
from fastcxr.stats.partitions import N_FOLDS

_OVER_CLASSES_NOTE = Message(
    "Each row has one class. A class's value sets it against the rest; an overall accuracy, "
    "balanced accuracy, MCC or kappa is the multi-class one, and not the mean of those.",
    "one_class",
)


class DecisionMetric(Protocol):
    """The public function that `decision_metric` makes."""

    formula: Formula

    def __call__(
        self,
        y_true: Cohort | ArrayLike,
        y_pred: str | ArrayLike = None,
        *,
        threshold: Threshold | None = ...,
        cut_as_given: bool = ...,
        average: Average = ...,
        zero_division: float = ...,
        **options: Unpack[InputOptions],
    ) -> Score: ...


def decision_metric(
    info: MetricInfo,
    undefined_when: str,
    *,
    needs_true_negatives: bool = True,
    over_classes: ClassFraction | None = None,
) -> Callable[[Fraction], DecisionMetric]:
    """Turn a formula of the four outcomes into a public metric, with its name and docstring.

    `over_classes` is its overall value where each row has one class, if that is no average.
    """

    def make(fraction: Fraction) -> DecisionMetric:
        formula = Formula(fraction, undefined_when, needs_true_negatives)

        def function(
            y_true: Cohort | ArrayLike,
            y_pred: str | ArrayLike = None,
            *,
            threshold: Threshold | None = None,
            cut_as_given: bool = False,
            average: Average = "macro",
            zero_division: float = math.nan,
            **options: Unpack[InputOptions],
        ) -> Score:
            check_choice("average", average, get_args(Average))
            inputs = decide(y_true, y_pred, threshold, options, cut_as_given)
            return score_decisions(info, formula, inputs, average, zero_division, over_classes)

        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(function, name, getattr(fraction, name))
        public: Any = with_input_options(DECISIONS)(function)
        # The public function takes the formula's name, so pickle must find the formula through it.
        public.formula = formula
        fraction.__qualname__ += ".formula.fraction"
        made: DecisionMetric = metric(info, needs="decisions")(public)
        return made

    return make


def score_decisions(
    info: MetricInfo,
    formula: Formula,
    inputs: LabelInputs,
    average: ConfusionAverage,
    zero_division: float,
    over_classes: ClassFraction | None = None,
    **settings: Any,
) -> Score:
    if not isinstance(zero_division, int | float) or not (
        zero_division in (0, 1) or math.isnan(zero_division)
    ):
        raise InputError(
            f"{option('zero_division', zero_division)} is not known. Use 0, 1 or math.nan.",
            kind="option",
        )
    if "zero_division" in info.words:
        settings["zero_division"] = None if math.isnan(zero_division) else int(zero_division)
    if inputs.one_class and over_classes:
        measure = ClassConfusion.of(inputs.columns, formula, over_classes, zero_division)
        return with_class_notes(inputs).score(info, measure, average=OVER_CLASSES, **settings)
    confusion = Confusion(inputs.columns, formula, average, zero_division)
    return inputs.score(info, confusion, average=average, **settings)


def with_class_notes(inputs: LabelInputs) -> LabelInputs:
    """With the notes that explain an overall value over classes."""
    columns, notes = inputs.columns, [_OVER_CLASSES_NOTE]
    scored = (columns.truth == POSITIVE).any(axis=0)
    if count := np.count_nonzero(scored & (only_class(columns.scores) == len(inputs.labels))):
        text = f"Rows with no predicted class, or with several, count as wrong overall: {count:,}."
        notes.append(Message(text, "undecided"))
    return replace(inputs, notes=(*inputs.notes, *notes))


def decide(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    threshold: Threshold | None,
    options: InputOptions,
    cut_as_given: bool = False,
    *,
    may_have_gaps: bool = False,
) -> LabelInputs:
    """Checked inputs whose predictions are uint8 decisions."""
    if threshold is None:
        return prepare(y_true, y_pred, "reads" if may_have_gaps else "decisions", **options)
    inputs = prepare(y_true, y_pred, "values", **options)
    cuts, fits = thresholds_per_label(threshold, inputs.labels, optional=inputs.left_out)
    lacking = [inputs.labels[label] for label in np.flatnonzero(np.isnan(cuts))]
    if len(lacking) == len(cuts):
        raise InputError("No label has a threshold. Choose them on data that has both classes.")
    if lacking := [label for label in lacking if label not in inputs.left_out]:
        names = listing(map(repr, lacking), 14)
        inputs = inputs.with_warning(f"No threshold could be chosen for {names}.", "left_out")
    shown = list(map(json_number, cuts.tolist()))
    record = shown[0] if len(set(shown)) == 1 else dict(zip(inputs.labels, shown, strict=True))
    inputs = replace(
        inputs,
        settings=inputs.settings | {"threshold": record},
        left_out=inputs.left_out | dict.fromkeys(lacking, "with no threshold"),
    )
    columns = inputs.columns
    if isinstance(threshold, Thresholds) and _were_chosen_on(columns, fits):
        return _cross_fitted(inputs, threshold, fits)
    if isinstance(threshold, Thresholds) and "criterion" in threshold.settings:
        inputs = replace(inputs, notes=(*inputs.notes, _how_chosen(threshold.settings)))
    if not cut_as_given:
        check_scale(columns.scores, cuts, fits)
    if n_refits := max(len(fit.replicates) for fit in fits):
        again = np.array([np.resize(fit.replicates or np.nan, n_refits) for fit in fits])
        refits = Refits(columns.scores, np.where(np.isnan(again), cuts[:, None], again))
        columns = replace(columns, refits=refits)
        inputs = replace(inputs, settings=inputs.settings | {"threshold_resamples": n_refits})
    return replace(inputs, columns=replace(columns, scores=cut(columns.scores, cuts)))


def _how_chosen(settings: Settings) -> Message:
    data = f" on {settings['n']:,} examples," if is_number(settings.get("n")) else ""
    text = f"The thresholds were chosen beforehand,{data} for {criterion_words(settings)}."
    return Message(text, "methods")


def _were_chosen_on(columns: Columns, fits: Sequence[ThresholdFit]) -> bool:
    each = [
        (fit, truth, scores)
        for fit, truth, scores in zip(fits, columns.truth, columns.scores, strict=True)
        if fit.rows_key and POSITIVE in truth
    ]
    if not each or any(fit.scores_key not in (None, scores_key(scores)) for fit, _, scores in each):
        return False
    same_positives = (
        fit.rows_key == rows_key(scores[truth == POSITIVE], len(truth))
        for fit, truth, scores in each
    )
    # With all the same scores, a label's positives may still differ by the rule for uncertain ones.
    return any(same_positives) if each[0][0].scores_key else all(same_positives)


def _cross_fitted(
    inputs: LabelInputs, thresholds: Thresholds, fits: Sequence[ThresholdFit]
) -> LabelInputs:
    """Thresholds flatter the rows that chose them, so each fold gets those of the other folds."""
    columns, folding = inputs.columns, thresholds._folding
    chosen_by: dict[str, Any] = {
        name: thresholds.settings.get(name) for name in ("criterion", "target")
    }
    criterion, target = chosen_by["criterion"], chosen_by["target"] or 0.0
    in_same_order = folding.order_key is None or folding.order_key in map(order_key, columns.scores)
    if folding.patient is not None and in_same_order:
        groups, by_patient = folding.patient, True
    else:
        design = Design.of(inputs.rows, "image" if folding.by_image else None)
        groups, by_patient = design.group, design.of_patients
    lacks_patients = not by_patient and any(fit.by_patient for fit in fits)
    if criterion not in get_args(Criterion) or lacks_patients:
        raise InputError(
            "These thresholds were chosen on these same rows, so the values at them would be too "
            "good. Score other rows, or cross-fit by choosing them again here, with "
            f"{option('choose_thresholds', criterion, python='choose_thresholds(..., groups=)')}.",
            kind="optimistic",
        )

    def of_label(label: int) -> HeldOut | None:
        truth, scores = columns.truth[label], columns.scores[label]
        return held_out(truth, scores, inputs.rows.weight, groups, folding.seed, criterion, target)

    decisions, too_rare = np.zeros_like(columns.truth), {}
    of_folds = np.full((len(fits), N_FOLDS), np.inf)
    for label, found in enumerate(map_threads(of_label, range(len(fits)), columns.threads)):
        if found is None:
            too_rare[inputs.labels[label]] = "with too few patients of one class to cross-fit"
        else:
            decisions[label], of_folds[label] = found
    note = (
        f"The thresholds were chosen on these rows, so the values are cross-fitted: the "
        f"{'patients' if by_patient else 'rows'} form {N_FOLDS} folds, and each fold is cut "
        "at the thresholds that are best for the others."
    )
    return replace(
        inputs,
        rows=replace(
            inputs.rows, cross_fitted_without_patients=not (by_patient or folding.by_image)
        ),
        # The folds' thresholds differ from those of all the rows, and intervals allow for that.
        columns=replace(columns, scores=decisions, refits=Refits(columns.scores, of_folds)),
        settings=inputs.settings | {"choose_thresholds": chosen_by | {"folds": N_FOLDS}},
        left_out=too_rare | inputs.left_out,
        notes=(*inputs.notes, Message(note, "cross_fitted")),
    )
