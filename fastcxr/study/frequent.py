"""A study's second mean: that over the labels with enough positive patients."""

from collections.abc import Mapping, Sequence

from fastcxr._format import Table
from fastcxr._runtime.errors import InputError, check_integer, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import ArrayLike
from fastcxr.stats.score import Score
from fastcxr.study.models import by_metric


def has_mean(scores: Mapping[str, Score]) -> bool:
    """Whether one metric's scores have an overall value of several labels that is worth showing."""
    return all(len(score.labels) > 1 and not score._info.errors_cancel for score in scores.values())


def check_some_mean(scores: Mapping[str, Sequence[Score]], min_patients: int | None) -> None:
    if min_patients is None:
        return
    check_integer("min_patients", min_patients, 1)
    if not any(map(has_mean, by_metric(scores))):
        raise InputError(
            f"{option('min_patients')} chooses the labels of a mean, and these results have no "
            "mean over several labels. Leave it out.",
            kind="option",
        )


def frequent_labels(
    scores: Mapping[str, Score], min_patients: int, groups: Mapping[str, ArrayLike]
) -> dict[str, Score]:
    """One metric's scores, over the labels that are frequent in the rows of them all."""
    each = {
        name: score.frequent_labels(min_patients, groups=groups[name])
        for name, score in scores.items()
    }
    in_all = set.intersection(*(set(score.labels) for score in each.values()))
    if not in_all:
        raise InputError(
            f"No label has {min_patients:,} positive patients in each of {listing(scores)}. "
            f"Lower {option('min_patients')}, or leave it out."
        )
    return {
        name: score[[label for label in score.labels if label in in_all]]
        for name, score in each.items()
    }


def as_frequent_mean(table: Table, frequent: Mapping[str, Score]) -> Table:
    """The overall row alone, since the full result shows each label."""
    score = next(iter(frequent.values()))
    fewest, labels = score.settings["min_patients"], score.labels
    note = Message(
        f"The labels with {fewest:,} or more positive patients are {listing(labels, 20)}.",
        "frequent_labels",
    )
    row = {**table.rows[-1], "min_patients": fewest}
    return Table([row], {**table.settings, "frequent_labels": labels}, [*table.notes, note])
