"""From the arguments of a classification metric to checked inputs. Every one calls `prepare`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self, TypedDict, get_args

import numpy as np

from fastcxr._runtime.arrays import Unpacked, as_weights, counts_rows, unpack
from fastcxr._runtime.errors import InputError, check_choice, check_integer, warn
from fastcxr._runtime.ids import shared_index
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.threads import thread_count
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Index, Ints
from fastcxr.classification.inputs.codes import (
    INVALID,
    MISSING,
    NEGATIVE,
    POSITIVE,
    UNCERTAIN,
    count_codes,
    label_values,
    score_values,
    snapshot,
)
from fastcxr.classification.inputs.cohorts import (
    cohort_arrays,
    cohort_notes,
    cohort_rows,
    cohort_settings,
)
from fastcxr.classification.inputs.matching import pair_columns
from fastcxr.classification.wording import BY_MAXIMUM
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import MetricInfo
from fastcxr.data.rows import Rows, RowTruth
from fastcxr.results.curve import Curve, Points
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Measure, Values
from fastcxr.stats.engine.support import Bounds, Patients, Support

Uncertain = Literal["drop", "positive", "negative"]
Missing = Literal["drop", "negative"]
MultiClass = Literal["ovr", False]

# What a metric reads from the predictions. "reads" are a reader's decisions, which may have gaps.
Needs = Literal["order", "values", "decisions", "reads"]

CellPlace = Callable[[int, int], str]  # words for where a label and a row are, for an error

MAX_ROWS = 2**31 - 1

# Findings that are free to occur together, or not at all, do not give exactly one in so many rows.
_ROWS_THAT_SHOW_CLASSES = 20

_UNCERTAIN_CHOICES = (*get_args(Uncertain), None)
_MISSING_CHOICES = (*get_args(Missing), None)
_POLICY_CODE = {"positive": POSITIVE, "negative": NEGATIVE}


def is_label(values: Array) -> Bools:
    """Which values are 1, 0, -1 for uncertain or NaN for a blank, as labels and decisions are."""
    valid: Bools = (values == 0) | (values == 1) | (values == -1) | np.isnan(values)
    return valid


class InputOptions(TypedDict, total=False):
    """The keywords that every classification metric takes."""

    labels: ArrayLike
    sample_weight: ArrayLike
    uncertain: Uncertain | None
    missing: Missing | None
    min_positives: int
    multi_class: MultiClass | None
    row_ids: ArrayLike
    n_threads: int | None


class Refits(NamedTuple):
    """The scores behind some decisions, and other thresholds that could have been chosen."""

    scores: Array  # (labels, rows)
    thresholds: Floats  # (labels, resamples)

    def select(self, labels: Ints) -> "Refits":
        return Refits(self.scores[labels], self.thresholds[labels])

    def take(self, rows: Ints) -> "Refits":
        return Refits(self.scores.take(rows, axis=1), self.thresholds)


@dataclass(frozen=True, eq=False)
class Columns:
    """Truth and predictions with a contiguous row for each label."""

    truth: Array  # (labels, rows) uint8, with the policies applied; above POSITIVE is dropped
    scores: Array  # (labels, rows) float32 or float64 with no NaN, or uint8 decisions
    as_given: Array  # the truth before the policies
    tally: Ints  # (labels, codes) of `truth`
    given_tally: Ints  # and of `as_given`
    n_threads: int | None = None
    refits: Refits | None = None

    @property
    def threads(self) -> int:
        return thread_count(self.n_threads, elements=self.truth.size)

    def select(self, labels: Ints) -> "Columns":
        truth = self.truth[labels]
        as_given = truth if self.as_given is self.truth else self.as_given[labels]
        tallies = self.tally[labels], self.given_tally[labels]
        refits = self.refits and self.refits.select(labels)
        return Columns(truth, self.scores[labels], as_given, *tallies, self.n_threads, refits)

    def take(self, rows: Ints) -> "Columns":
        truth, scores = self.truth.take(rows, axis=1), self.scores.take(rows, axis=1)
        as_given = truth if self.as_given is self.truth else self.as_given.take(rows, axis=1)
        tally = count_codes(truth)
        tallies = tally, tally if as_given is truth else count_codes(as_given)
        refits = self.refits and self.refits.take(rows)
        return Columns(truth, scores, as_given, *tallies, self.n_threads, refits)

    def pooled(self) -> "Columns":
        """Every cell as one long label, in which cell i belongs to row i % rows."""
        truth, scores, as_given = (
            a.reshape(1, -1) for a in (self.truth, self.scores, self.as_given)
        )
        tally, given = (t.sum(axis=0, keepdims=True) for t in (self.tally, self.given_tally))
        return Columns(truth, scores, as_given, tally, given, self.n_threads)

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        tally, given = self.tally, self.given_tally
        if used is not None:
            tally, given = (count_codes(a.compress(used, 1)) for a in (self.truth, self.as_given))
        return {
            "n": tally[:, NEGATIVE] + tally[:, POSITIVE],
            "positives": tally[:, POSITIVE],
            "uncertain": given[:, UNCERTAIN],
            "missing": given[:, MISSING],
        }


@dataclass(frozen=True, eq=False)
class LabelMeasure(Measure):
    """A subclass that holds more for each label or row extends `select` or `take`."""

    columns: Columns

    is_mean_over_rows = True  # so one positive moves it far less than it would move a sensitivity

    def select(self, labels: Ints) -> Self:
        return replace(self, columns=self.columns.select(labels))

    def take(self, rows: Ints) -> Self | None:
        return replace(self, columns=self.columns.take(rows))

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        classes_and_both = np.array([[True, False], [False, True], [True, True]])
        every = patients.bases(self.columns.truth, classes_and_both)
        bases, both = every.of_sets(every.patients[:2].argmin(axis=0)), every.of_sets(2)
        if self.is_mean_over_rows:  # even with no positive yet, the next patient could be one
            typical = np.where(bases.typical > 0, bases.typical, both.typical)
            bases = bases._replace(total=both.total, typical=typical)
        return Support.of(bases, estimate.columns, bounds, self.counts_events)

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        return self.columns.counts(used)


@dataclass(frozen=True, eq=False)
class LabelInputs:
    """Checked inputs, ready to become a Score."""

    columns: Columns
    rows: Rows
    labels: tuple[str, ...]
    settings: dict[str, Any]
    left_out: dict[str, str]
    notes: tuple[str, ...] = ()
    one_class: bool = False  # the labels are classes, of which each row has one

    def with_warning(self, problem: str, kind: str) -> "LabelInputs":
        """Warn of a problem, and keep it for the result's notes."""
        note = Message(problem, kind)
        warn(note)
        return replace(self, notes=(*self.notes, note))

    def without_left_out(self) -> "LabelInputs":
        kept = np.flatnonzero([label not in self.left_out for label in self.labels])
        notes = [
            Message(f"Left out, {why}: {label}.", "left_out")
            for label, why in self.left_out.items()
        ]
        return replace(
            self,
            columns=self.columns.select(kept),
            labels=tuple(self.labels[position] for position in kept),
            left_out={},
            notes=(*self.notes, *notes),
        )

    def curve(
        self,
        info: MetricInfo,
        measure: Measure,
        axes: tuple[str, str],
        points: list[Points],
        grid: Floats,
        counts: Floats | None = None,
        **settings: Any,
    ) -> Curve:
        return Curve(
            info,
            measure,
            self.rows,
            self.labels,
            axes=axes,
            points=points,
            grid=grid,
            counts=counts,
            settings=settings | self.settings,
            notes=self.notes,
        )

    def score(self, info: MetricInfo, measure: Measure, **settings: Any) -> Score:
        return Score(
            info,
            measure,
            self.rows,
            self.labels,
            settings=settings | self.settings,
            notes=self.notes,
            left_out=self.left_out,
        )


def prepare(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike,
    needs: Needs = "order",
    /,
    *,
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> LabelInputs:
    """Check and copy both inputs. `needs` says what the metric reads from the predictions."""
    deciding = needs in ("decisions", "reads")
    score_name = "y_pred" if deciding else "y_score"
    check_choice("uncertain", uncertain, _UNCERTAIN_CHOICES)
    check_choice("missing", missing, _MISSING_CHOICES)
    if multi_class is not False:
        check_choice("multi_class", multi_class, ("ovr", None))
    min_positives = check_integer("min_positives", min_positives, 0)

    cohort = y_true if isinstance(y_true, Cohort) else None
    if cohort:
        y_true, y_score, labels = cohort_arrays(cohort, y_score, labels)
        missing = missing or cohort.missing
        if multi_class is None:
            has_all_classes = cohort.one_class and len(labels) == len(cohort.labels) > 1
            multi_class = "ovr" if has_all_classes else False
    elif y_score is None or isinstance(y_score, str):
        raise InputError(
            f"{score_name} is {y_score!r}. Pass the predictions after the truth; only the cohort "
            "that fx.io.read_labels gives holds models by name."
        )
    truth, predicted, names, one_class = pair_columns(
        y_true, y_score, score_name, labels, bool(multi_class)
    )
    one_class &= multi_class is not False
    indexes = {"y_true": truth.index, score_name: predicted.index}
    rows = _rows(len(truth.values), indexes, sample_weight, row_ids, cohort)
    place = partial(_place_of_cell, rows, names)

    if deciding:
        may_be_one_hot = multi_class is None and not one_class
        codes, tally, scores, one_class, by_maximum = _copy_decisions(
            truth, predicted, one_class, may_be_one_hot, uncertain, missing, needs, n_threads, place
        )
        any_nan = False
    else:
        ranks = needs == "order"
        both = label_values(truth), score_values(predicted, truth.mask, order_only=ranks)
        codes, scores, any_nan = snapshot(*both, n_threads, for_ranking=ranks)
        tally, by_maximum = count_codes(codes), False
        if cohort:
            scores = _without_uncertain_reads(scores, uncertain, place)
    totals = tally.sum(axis=0)
    _check_truth(truth, codes, totals, uncertain, missing, place)
    if any_nan:
        raise InputError(
            f"{score_name} is NaN or masked in {place(*first_cell(np.isnan(scores)))}. "
            "Fix the prediction, or leave that row out of both inputs."
        )
    decided = apply_policies(codes, totals, uncertain, missing)
    if one_class:
        _check_one_class(decided)
    decided_tally = tally if decided is codes else count_codes(decided)
    columns = Columns(decided, scores, codes, decided_tally, tally, n_threads)

    settings: dict[str, Any] = {
        "uncertain": uncertain or "drop",
        "missing": missing or ("drop" if totals[MISSING] else None),
        "min_positives": min_positives,
        "sample_weight": rows.weight is not None,
    }
    settings |= {"multi_class": "ovr"} if one_class else {}
    settings |= {"threshold": BY_MAXIMUM} if by_maximum else {}
    settings |= cohort_settings(cohort) if cohort else {}
    notes = cohort_notes(cohort, missing) if cohort else ()
    positive = (POSITIVE, UNCERTAIN) if uncertain == "positive" else (POSITIVE,)
    rows = replace(rows, truth=RowTruth(names, codes, POSITIVE, positive))
    rare = _rare_labels(columns, names, min_positives)
    return LabelInputs(columns, rows, names, settings, rare, notes, one_class)


def _place_of_cell(rows: Rows, labels: tuple[str, ...], label: int, row: int) -> str:
    name = f" ({rows.names[row]})" if rows.names[row] != row else ""
    return f"row {row}{name}, label {labels[label]!r}"


def _check_truth(
    truth: Unpacked,
    codes: Array,
    totals: Ints,
    uncertain: Uncertain | None,
    missing: Missing | None,
    place: CellPlace,
) -> None:
    if totals[INVALID]:
        label, row = first_cell(codes == INVALID)
        raise InputError(
            f"y_true is {truth.values[row, label]} in {place(label, row)}. Labels are 0, 1 and -1 "
            "(uncertain), and the truth comes first. For class numbers, pass "
            f"{option('multi_class', 'ovr')}."
        )
    if missing is None and totals[MISSING]:
        blank = codes == MISSING if truth.mask is None else (codes == MISSING) & ~truth.mask.T
        if blank.any():
            raise InputError(
                f"y_true is NaN in {place(*first_cell(blank))}. Pass "
                f"{option('missing', 'negative')} if a blank means not mentioned (as in CheXpert), "
                f"or {option('missing', 'drop')} if it means unknown."
            )
    has_negatives = totals[NEGATIVE] or (totals[MISSING] and missing == "negative")
    if uncertain is None and totals[UNCERTAIN] and totals[POSITIVE] and not has_negatives:
        raise InputError(
            "y_true holds only -1 and 1, and -1 means uncertain here. If it means negative, pass "
            f"{option('uncertain', 'negative')}."
        )


def _check_one_class(truth: Array) -> None:
    if (several := np.count_nonzero(truth == POSITIVE, axis=0) > 1).any():
        raise InputError(
            f"y_true has several classes in row {np.argmax(several)}, and "
            f"{option('multi_class', 'ovr')} is for one in each row. Pass "
            f"{option('multi_class', False)} to score each label on its own."
        )


def _without_uncertain_reads(scores: Array, uncertain: Uncertain | None, place: CellPlace) -> Array:
    """Among a reader's 0 and 1, a -1 means uncertain. As a score it would rank below "no"."""
    if not (is_label(scores[:, :100]).all() and is_label(scores).all()):
        return scores
    if not ((unsure := scores == -1).any() and (scores == 0).any()):
        return scores
    if uncertain not in _POLICY_CODE:
        raise InputError(
            f"The prediction is -1, for uncertain, in {place(*first_cell(unsure))}. Pass "
            f"{option('uncertain', 'positive')} or 'negative' for what it means."
        )
    return np.where(unsure, scores.dtype.type(uncertain == "positive"), scores)


class _CopiedDecisions(NamedTuple):
    codes: Array  # of the truth, with the gaps of the decisions
    tally: Ints
    decisions: Array
    one_class: bool
    by_maximum: bool  # each row was given its class of highest score


def _copy_decisions(
    truth: Unpacked,
    predicted: Unpacked,
    one_class: bool,
    may_be_one_hot: bool,
    uncertain: Uncertain | None,
    missing: Missing | None,
    needs: Needs,
    n_threads: int | None,
    place: CellPlace,
) -> _CopiedDecisions:
    both = label_values(truth), label_values(predicted)
    codes, decisions, _ = snapshot(*both, n_threads, are_decisions=True)
    tally, decision_tally = count_codes(codes), count_codes(decisions)
    is_one_hot = may_be_one_hot and _is_one_hot(codes, tally)
    by_maximum = (one_class or is_one_hot) and bool(decision_tally[:, INVALID].any())
    if by_maximum:
        decisions = _class_of_highest_score(predicted, place)
    elif decision_tally[:, UNCERTAIN:].any():
        decisions = apply_policies(decisions, decision_tally.sum(axis=0), uncertain, missing)
        gaps = _gaps(codes, decisions, predicted.mask, uncertain, missing, needs == "reads")
        codes = np.where(gaps, decisions, codes)
        decisions = np.where(gaps, np.uint8(NEGATIVE), decisions)
        tally = count_codes(codes)
        _check_decisions(decisions, predicted, place)
    one_class |= is_one_hot and bool(np.count_nonzero(decisions, axis=0).max() <= 1)
    return _CopiedDecisions(codes, tally, decisions, one_class, by_maximum)


def _is_one_hot(codes: Array, tally: Ints) -> bool:
    """Whether every row that is not blank has exactly one of several labels."""
    n_known, positives = tally[0, NEGATIVE] + tally[0, POSITIVE], tally[:, POSITIVE]
    if not positives.sum() == n_known >= _ROWS_THAT_SHOW_CLASSES or positives.max() == n_known:
        return False
    return bool(np.count_nonzero(codes == POSITIVE, axis=0).max() == 1)


def _class_of_highest_score(predicted: Unpacked, place: CellPlace) -> Array:
    """Decisions (labels, rows) for each row's highest score; of equal ones, the first."""
    scores = score_values(predicted, None, order_only=True)
    if (blank := np.isnan(scores)).any():
        raise InputError(
            f"y_pred is NaN or masked in {place(*first_cell(blank.T))}. Fix the prediction, or "
            "leave that row out of both inputs."
        )
    decisions: Array = np.arange(scores.shape[1])[:, None] == scores.argmax(axis=1)
    return decisions.view(np.uint8)


def _gaps(
    truth: Array,
    decisions: Array,
    mask: Bools | None,
    uncertain: Uncertain | None,
    missing: Missing | None,
    on_one_side: bool,
) -> Bools:
    """The uncertain and blank decisions that are dropped.

    The truth must have the same gap, unless `on_one_side`: a model may not choose its own rows.
    """
    blank, alike = decisions == MISSING, decisions == truth
    dropped = (blank & (missing == "drop")) | ((decisions == UNCERTAIN) & (uncertain == "drop"))
    gaps: Bools = dropped & (truth != INVALID) if on_one_side else dropped & alike
    return gaps if mask is None else gaps | (mask.T & blank & alike)


def _check_decisions(codes: Array, predicted: Unpacked, place: CellPlace) -> None:
    if not (codes > POSITIVE).any():
        return
    label, row = first_cell(codes > POSITIVE)
    remedy = {
        UNCERTAIN: f"Pass {option('uncertain', 'positive')} or 'negative' for what -1 means.",
        MISSING: f"Fix it, or pass {option('missing', 'negative')} if a blank means no.",
        INVALID: f"Pass decisions (0 or 1), or scores together with {option('threshold')}. If "
        f"each row has one class, pass {option('multi_class', 'ovr')}.",
    }[int(codes[label, row])]
    masked = predicted.mask is not None and predicted.mask[row, label]
    value = "masked" if masked else predicted.values[row, label]
    raise InputError(f"y_pred is {value} in {place(label, row)}. {remedy}")


def apply_policies(
    codes: Array, totals: Ints, uncertain: Uncertain | None, missing: Missing | None
) -> Array:
    """Recode uncertain and missing labels; `codes` itself is returned if nothing changes."""
    for code, policy in ((UNCERTAIN, uncertain), (MISSING, missing)):
        if totals[code] and policy in _POLICY_CODE:
            codes = np.where(codes == code, np.uint8(_POLICY_CODE[policy]), codes)
    return codes


def first_cell(flags: Bools) -> tuple[int, int]:
    """The label and row of the earliest flagged row in a (labels, rows) array."""
    row, label = np.argwhere(flags.T)[0].tolist()
    return label, row


def _rows(
    n: int,
    indexes: dict[str, Index | None],
    weight: ArrayLike,
    row_ids: ArrayLike,
    cohort: Cohort | None,
) -> Rows:
    if n > MAX_ROWS:
        raise InputError(f"y_true has {n:,} rows, and the limit is {MAX_ROWS:,}. Score a part.")
    if weight is not None:
        indexes["sample_weight"] = unpack(weight, "sample_weight").index
        weight = as_weights(weight, "sample_weight")
        if weight.shape != (n,):
            raise InputError(f"sample_weight has shape {weight.shape}. Pass one per row: ({n},).")
        if not weight.any():
            raise InputError("sample_weight is 0 in every row. Give some rows a weight.")
        # A power of two changes no ratio, and keeps products of weights within range.
        weight = np.ldexp(weight, -np.frexp(weight.max())[1])
    if cohort is None:
        return Rows.named(n, indexes, row_ids, weight)
    if (index := indexes.get("sample_weight")) is not None and not counts_rows(index):
        shared_index({"the cohort": cohort.ids, "sample_weight": index})
    return replace(cohort_rows(cohort, row_ids), weight=weight)


def _rare_labels(columns: Columns, names: tuple[str, ...], min_positives: int) -> dict[str, str]:
    positives = columns.tally[:, POSITIVE].tolist()
    if max(positives) < min_positives:
        raise InputError(
            f"{option('min_positives', min_positives)} leaves out every label: the commonest has "
            f"{max(positives)} positives. Lower it.",
            kind="option",
        )
    reason = f"with fewer than {min_positives} positives"
    return {name: reason for name, n in zip(names, positives, strict=True) if n < min_positives}
