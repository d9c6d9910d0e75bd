"""Checking that scores share their rows, labels and rules, and what they then have in common."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import encode, first_difference
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.rows import Rows
from fastcxr.results.measured import Measured

# Every setting that a metric has words for defines what it measures, apart from these.
# The first say how one model's outputs are read, and may differ from model to model.
_OF_A_MODEL = {
    *("threshold", "threshold_resamples", "choose_thresholds", "aggregate", "mean_of"),
    *("top_share", "over_thresholds", "cutoff", "gated", "region", "candidates", "prediction"),
    *("normalize", "interpolation", "align_corners", "nan", "resize", "crop", "pad"),
    *("crop_first", "cross_fitted", "bins"),
    "n_documents",  # which only counts the reports, and so differs between folds
}
# The second say how one test set's truth is read, and may differ from test set to test set.
_OF_A_TEST_SET = {
    *("uncertain", "missing", "min_positives", "sample_weight", "n_readers", "merge_boxes"),
    *("min_visible", "matched_by", "document_frequencies"),
}
# A score records these only if they were asked for.
_ON_REQUEST = ("at", "protocol", "balance", "min_patients")


def check_scores(scores: Sequence[object], taker: str) -> None:
    for score in scores:
        if not isinstance(score, Measured):
            raise InputError(
                f"{taker} takes Scores, not {type(score).__name__}. Pass what a metric such as "
                "fx.auroc returns."
            )


def shared_rows(scores: Sequence[Measured]) -> Rows:
    """The rows of scores that can be paired. A row is in use if any of the scores uses it."""
    every = [score._rows for score in scores]
    for other in every[1:]:
        check_same_rows(every[0], other)
    # If only one score knows that rows share an image, it holds for all.
    knowing = (rows for rows in every if rows.image is not None and rows.image is not rows.ids)
    used = [rows.used for rows in every if rows.used is not None]
    return replace(
        next(knowing, every[0]),
        weight=None,
        used=np.logical_or.reduce(used) if len(used) == len(every) else None,
        truth=next((rows.truth for rows in every if rows.truth), None),
        fold=next((rows.fold for rows in every if rows.fold is not None), None),
        patients=_shared_patients(every),
        attributes=next((rows.attributes for rows in every if rows.attributes is not None), None),
        ids_may_name_patients=any(rows.ids_may_name_patients for rows in every),
        in_known_order=all(rows.in_known_order for rows in every),
    )


def _shared_patients(every: Sequence[Rows]) -> Array | None:
    """The patients that any of the scores was given. They may be spelled differently in each."""
    given = [rows.patients for rows in every if rows.patients is not None]
    for other in given[1:]:
        if other is given[0] or np.array_equal(other, given[0]):
            continue
        ours, theirs = _first_row_of_patient(given[0]), _first_row_of_patient(other)
        if len(differing := np.flatnonzero(ours != theirs)):
            row = differing[0]
            names = every[0].names[[min(ours[row], theirs[row]), row]]
            raise InputError(
                f"The scores disagree on the patients: the rows {names[0]} and {names[1]} are of "
                "one patient in one score, and of two in another. Give all the same patients.",
                kind="other_patients",
            )
    return given[0] if given else None


def _first_row_of_patient(patients: Array) -> Ints:
    codes = encode(patients)[1]
    return np.unique(codes, return_index=True)[1][codes]


def check_same_rows(first: Rows, second: Rows) -> None:
    if first.n == second.n and first.ids is second.ids and first.truth is second.truth:
        return  # as for two subgroups of one score
    ones, others = first.names, second.names
    if len(ones) != len(others):
        problem = f"{len(ones):,} and {len(others):,} rows"
    elif (row := first_difference(ones, others)) is not None:
        problem = f"the row_ids {ones[row]} and {others[row]} in row {row}"
    elif first.truth and second.truth and (found := first.truth.first_difference(second.truth)):
        label, row = found
        problem = f"truths that differ in row {row}"
        if label:
            problem += (
                f", label {label!r} (to pair two different findings, name each with "
                f"{option('labels')})"
            )
    else:
        return
    raise InputError(
        f"The two scores have {problem}, so they cannot be paired. Score both on the same truth, "
        "in the same order; for subgroups, use Score.by, and for two test sets, compare with "
        f"{option('paired', False)}.",
        kind="unpaired",
    )


def check_same_labels(scores: Mapping[str, Measured], *, one_each: bool = True) -> None:
    """Means over different labels cannot be compared. With `one_each`, two single labels can."""
    if one_each and all(len(score.labels) == 1 for score in scores.values()):
        return
    every = dict.fromkeys(label for score in scores.values() for label in score.labels)
    present = {name: set(score.labels) for name, score in scores.items()}
    short = next((name for name in scores if len(present[name]) < len(every)), None)
    if short is None:
        return
    lacking = [label for label in every if label not in present[short]]
    other = next(name for name in scores if lacking[0] in present[name])
    shared = [label for label in every if all(label in labels for labels in present.values())]
    typed = shlex.quote(",".join(shared))
    choice = option("labels", python=f"score[{shared!r}]", flag=f"--labels {typed}")
    rename = option("rename", python="labels=", flag="--rename OLD=NEW")
    raise InputError(
        f"{short} lacks {listing(map(repr, lacking), 14)}, and {other} has {lacking[0]!r}, so "
        "their means would cover different labels. "
        + f"To keep the labels that all have, use {choice}. " * bool(shared)
        + f"If one finding goes by two names, give it one with {rename}.",
        kind="other_labels",
    )


def check_same_rules(
    scores: Mapping[str, Measured], *, same_rows: bool = True, weights: bool = True
) -> None:
    """Scores of one metric must define it alike, or a model would differ from itself.

    Folds are parts of one test set, with `weights` of their own.
    """
    (first_name, first), *others = scores.items()
    free = _OF_A_MODEL if same_rows else _OF_A_MODEL | _OF_A_TEST_SET
    defining = {*first._info.words, *(first._info.titled_by or ())[:1]} - free
    for name, score in others:
        if score.metric != first.metric:
            continue
        recorded = (key for key in first.settings if key in defining and key in score.settings)
        for setting in (*recorded, *_ON_REQUEST):
            one, other = first.settings.get(setting), score.settings.get(setting)
            # Only a truth with no blank can do without a rule for blanks.
            if one != other and not (setting == "missing" and None in (one, other)):
                raise InputError(
                    f"The setting {setting} is {one!r} for {first_name} and {other!r} for {name}, "
                    "so even one model would differ from itself. Give all the same "
                    f"{option(setting)}.",
                    kind="other_rules",
                )
        if same_rows and weights:
            check_same_rows(first._rows, score._rows)
            _check_same_weights(first._rows, score._rows)


def _check_same_weights(first: Rows, second: Rows) -> None:
    if first.weight is None or second.weight is None or first.weight is second.weight:
        return
    in_both = first.is_used & second.is_used
    if not np.array_equal(first.weight[in_both], second.weight[in_both]):
        raise InputError(
            "The scores weigh their rows differently, so even one model would differ from itself. "
            f"Give all the same {option('sample_weight')}.",
            kind="other_rules",
        )


def shared_settings(scores: Sequence[Measured], *, as_sides: bool = True) -> dict[str, object]:
    """The settings of all. One that differs is {"first": ..., "second": ...} or {"each": ...}."""
    merged: dict[str, object] = {}
    for name in {name: None for score in scores for name in score.settings}:
        values = [score.settings.get(name) for score in scores]
        if all(value == values[0] for value in values):
            merged[name] = values[0]
        elif as_sides:
            merged[name] = {"first": values[0], "second": values[1]}
        else:
            merged[name] = {"each": values}
    return merged


def shared_counts(counts: Sequence[Mapping[str, Ints]]) -> dict[str, Ints]:
    """The counts on which all agree."""
    return {
        name: values
        for name, values in counts[0].items()
        if all(name in other and np.array_equal(values, other[name]) for other in counts[1:])
    }
