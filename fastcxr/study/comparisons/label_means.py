"""Which labels a study's means cover: the frequent ones on request, and the same ones for all."""

from collections.abc import Mapping, Sequence

import numpy as np

from fastcxr._runtime.errors import InputError, check_integer, listing, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import ArrayLike
from fastcxr.results.score import Score
from fastcxr.results.table import Table, with_blank_overall
from fastcxr.study.models import by_metric


def has_mean(scores: Mapping[str, Score]) -> bool:
    """Whether one metric's scores have an overall value of several labels that is worth showing."""
    return all(len(score.labels) > 1 and not score._info.errors_cancel for score in scores.values())


def check_some_mean(scores: Mapping[str, Sequence[Score]], min_patients: int | None) -> None:
    if min_patients is None:
        return
    check_integer("min_patients", min_patients, 1)
    check_has_mean(option("min_patients"), by_metric(scores))


def check_has_mean(asking: str, metrics: Sequence[Mapping[str, Score]]) -> None:
    """`asking` is the option that needs one."""
    if not any(map(has_mean, metrics)):
        raise InputError(
            f"{asking} chooses the labels of a mean, and these results have no mean over several "
            "labels. Leave it out.",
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
    """The overall row, with a note that names its labels."""
    score = next(iter(frequent.values()))
    fewest, labels = score.settings["min_patients"], score.labels
    note = Message(
        f"The labels with {fewest:,} or more positive patients are {listing(labels, 20)}.",
        "frequent_labels",
    )
    mean = overall_row_alone(table, min_patients=fewest)
    return mean.with_settings(frequent_labels=labels).with_notes(note)


def overall_row_alone(table: Table, **counts: int) -> Table:
    """For a mean over some labels, since the full result shows each of them."""
    row = {**table.rows[-1], **counts}
    # The full result has the notes on these labels. They are repeated only to explain a blank.
    is_complete = all(row.get(column, 0) is not None for column in ("value", "p_value"))
    is_complete &= "standard_error" not in row or None not in (row["low"], row["high"])
    notes = [note for note in table.notes if note.kind == "coverage"]
    # These options concern the labels, and leave the overall value as it is.
    plain = {"adjust": None, "simultaneous": False}
    settings = {name: plain.get(name, value) for name, value in table.settings.items()}
    return Table([row], settings, notes if is_complete or row.get("rank") else table.notes)


def lacking_values(scores: Mapping[str, Score]) -> dict[str, list[str]]:
    """The labels that each score's mean lacks and another's holds, as with no positive patient."""
    valued = {
        name: {score.labels[at] for at in np.flatnonzero(~np.isnan(score.per_label))}
        for name, score in scores.items()
    }
    of_any = set().union(*valued.values())
    return {
        name: [label for label in score.labels if label in of_any and label not in valued[name]]
        if score._is_mean()
        else []
        for name, score in scores.items()
    }


def without_mean(table: Table, lacking: Sequence[str]) -> Table:
    """Beside the others, a mean that skips the hardest labels would flatter its model."""
    if not lacking:
        return table
    zero = f", or score 0/0 with {option('zero_division', 0)}"
    note = Message(
        f"No mean is given, since it would lack {listing(lacking, 14)}, which the means beside it "
        "hold. Each difference covers the labels that both its sides have. For means that can be "
        f"compared, choose the labels with {option('labels')}"
        f"{zero * ('zero_division' in table.settings)}.",
        "no_mean",
    )
    warn(note)
    notes = [*(said for said in table.notes if said.kind != "coverage"), note]
    return with_blank_overall(table, notes)
