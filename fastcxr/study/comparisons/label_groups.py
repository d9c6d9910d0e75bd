"""Means over groups of labels, such as a long-tail challenge's head, medium and tail."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import label_names
from fastcxr._runtime.messages import Message, option
from fastcxr.data.findings import respelled, with_sets_listed
from fastcxr.data.wording import joined
from fastcxr.display.joining import rows_with_settings
from fastcxr.results.compare import Difference
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.study.comparisons.label_means import (
    check_has_mean,
    has_mean,
    lacking_values,
    overall_row_alone,
    without_mean,
)
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.tasks import Task

_OPTION = option("label_groups", flag="--label-group")


def check_label_groups(groups: object, metrics: Sequence[Mapping[str, Score]]) -> None:
    if not isinstance(groups, Mapping):
        raise InputError(
            f"{_OPTION} takes a dict from each group's name to its labels, as "
            "{'head': ['Effusion', 'Mass'], 'tail': ['Hernia']}.",
            kind="option",
        )
    if groups:
        check_has_mean(_OPTION, metrics)


def label_group_tasks(
    scores: Mapping[str, Score], baseline: str | None, comparisons: Comparisons
) -> Iterator[list[Task]]:
    """One metric's mean over each group for every model, and then all their differences."""
    if not comparisons.label_groups or not has_mean(scores):
        return
    means, differences = [], []
    for group, given in comparisons.label_groups.items():
        labels = _labels_of(group, given, next(iter(scores.values())).labels)
        parts = {model: score[labels] for model, score in scores.items()}
        lacking = lacking_values(parts)
        for model, part in parts.items():
            columns = {"model": model, "label_group": str(group)}
            means.append(Task([part], columns, partial(_as_table, labels, lacking[model])))
            if baseline is not None and model != baseline:
                difference = Difference(
                    part, parts[baseline], paired=comparisons.paired, relative=comparisons.relative
                )
                as_table = partial(_as_table, labels, ())
                differences.append(Task([difference], columns | {"baseline": baseline}, as_table))
    yield from filter(None, (means, differences))


def _labels_of(group: str, given: Any, known: Sequence[str]) -> list[str]:
    """As the scores spell them."""
    wanted = with_sets_listed(label_names(given)) if len(given) else []
    spelling = respelled(wanted, known)
    labels = list(dict.fromkeys(spelling.get(name, name) for name in wanted))
    if not labels or (absent := [name for name in labels if name not in known]):
        problem = f"has {listing(absent)}, which is not scored" if labels else "is empty"
        raise InputError(
            f"The group {group} of {_OPTION} {problem}. Pick from {listing(known, 20)}.",
            kind="option",
        )
    return labels


def _as_table(labels: Sequence[str], lacking: Sequence[str], results: Sequence[Any]) -> Table:
    table = overall_row_alone(without_mean(results[0].to_table(), lacking), n_labels=len(labels))
    # A score's `n` counts all its rows, though a true region belongs to just one group.
    return table.with_columns(n=None).with_settings(group_labels=labels)


def label_group_notes(table: Table) -> list[Message]:
    """Names the labels of each group in the table."""
    groups = {
        row["label_group"]: settings["group_labels"]
        for row, settings in rows_with_settings(table.rows, table.settings)
        if row.get("label_group") is not None
    }
    members = joined(f"{group} ({', '.join(labels)})" for group, labels in groups.items())
    return [Message(f"The groups of labels are {members}.", "methods")] if groups else []
