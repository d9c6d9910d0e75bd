"""A score's subgroups: their gaps from a reference group, and rebalancing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import ArrayLike
from fastcxr.data.cohort import Attributes
from fastcxr.results.compare import Difference
from fastcxr.results.score import Score
from fastcxr.results.subgroups import (
    is_unknown,
    parse_subgroups,
    reading_order,
    subgroup_name,
    subgroups_of,
)
from fastcxr.results.table import Table
from fastcxr.stats.engine.combined import total_weight
from fastcxr.stats.engine.measure import ratio
from fastcxr.study.comparisons.label_means import lacking_values, without_mean
from fastcxr.study.comparisons.options import Columns, Comparisons
from fastcxr.study.comparisons.worst_gap import WORST_GAP_NOTE, worst_gap_task
from fastcxr.study.tasks import Task


def named_columns(keyword: str, given: Columns) -> dict[str, ArrayLike]:
    """Each column by its name in the table: its values, or a text that `Score.by` takes."""
    if isinstance(given, Mapping):
        return dict(given)
    requests = [given] if isinstance(given, str) else given
    if not isinstance(requests, list | tuple) or not all(isinstance(r, str) for r in requests):
        raise InputError(
            f"{option(keyword)} takes the names of attributes, as ['sex', 'age=40,60'], or a dict "
            "that names each column of values, as {'sex': sex}."
        )
    columns: dict[str, ArrayLike] = {}
    for request in requests:
        parts = [part for crossed in request.split("*") for part in _one_column_each(crossed)]
        if "*" in request and keyword == "balance":
            raise InputError(
                f"{option(keyword)} crosses all its columns. In {request}, use a comma."
            )
        for text in ["*".join(parts)] if "*" in request else parts:
            name = "*".join(column for column, _ in parse_subgroups(text))
            if name in columns:
                raise InputError(
                    f"{option(keyword)} names {name} twice. For other cuts, run it again."
                )
            columns[name] = text
    return columns


def _one_column_each(request: str) -> list[str]:
    """In sex,age=40,60 the cuts are those of the column just before them."""
    columns, equals, cuts = request.partition("=")
    names = list(dict.fromkeys(filter(None, map(str.strip, columns.split(",")))))
    return [*names[:-1], names[-1] + equals + cuts] if names else []


class Subgroups:
    """The comparisons that concern subgroups. Making one checks their options."""

    def __init__(self, comparisons: Comparisons) -> None:
        self.by = named_columns("by", comparisons.by)
        self.balance = named_columns("balance", comparisons.balance)
        self.reference = comparisons.reference
        self.worst_gap = comparisons.worst_gap
        self.relative = comparisons.relative
        if not isinstance(self.reference, Mapping):
            raise InputError(
                f"{option('reference')} takes a dict that names each column, as {{'sex': 'F'}}."
            )
        if unknown := [column for column in self.reference if column not in self.by]:
            raise InputError(
                f"{option('reference')} names {listing(unknown)}, which {option('by')} does not. "
                "Pass it there too."
            )
        if self.worst_gap and (not self.by or self.relative):
            raise InputError(
                f"{option('worst_gap')} is a plain difference between subgroups. Pass "
                f"{option('by')}, and leave out {option('relative')}."
            )

    def check_attributes(self, attributes: Attributes) -> None:
        """Before any scoring: a misspelled name is then a quick error."""
        for request in (*self.by.values(), *self.balance.values()):
            for name, cuts in parse_subgroups(request) if isinstance(request, str) else ():
                attributes.column(name, cuts)

    def tasks(self, score: Score, model: str, column: str) -> Iterator[Task]:
        """Every subgroup of a column, its gap from the reference, and the worst gap."""
        values = self.by[column]
        by_key = self.balanced(score, within=values).by(values)
        parts = {subgroup_name(key): by_key[key] for key in sorted(by_key, key=reading_order)}
        if isinstance(values, str) and "*" in values:
            _check_crossing(values, len(parts))
        blank = {subgroup_name(key) for key in by_key if is_unknown(key)}
        known = {name: part for name, part in parts.items() if name not in blank}
        place = {"model": model, "by": column}
        lacking = lacking_values(parts)
        for name, part in parts.items():
            yield Task([part], place | {"subgroup": name}, partial(_as_table, lacking[name]))
        if len(known) < 2:
            warn(
                f"Fewer than two subgroups have a known {column}, so there is no gap between them."
            )
        if not known:
            return
        reference = self._reference(column, parts, known)
        for name, part in parts.items():
            if name != reference:
                gap = Difference(part, parts[reference], relative=self.relative)
                yield Task([gap], place | {"subgroup": name, "baseline_subgroup": reference})
        if self.worst_gap and len(known) > 1:
            yield worst_gap_task(known, place)

    def notes(self, score: Score) -> Iterator[Message]:
        """What a table of the subgroups of these rows needs said."""
        for column, values in self.by.items():
            if any(map(is_unknown, subgroups_of(score._rows, values)[0])):
                yield Message(
                    f"Rows with no {column} are shown as unknown. They are a mix of the other "
                    "subgroups, so they are neither the default reference nor in the worst gap.",
                    "unknown_subgroup",
                )
        if self.worst_gap:
            yield WORST_GAP_NOTE

    def _reference(self, column: str, parts: Mapping[str, Score], known: Iterable[str]) -> str:
        if column not in self.reference:
            return max(known, key=lambda name: parts[name].n_rows)
        if (name := subgroup_name(self.reference[column])) not in parts:
            raise InputError(
                f"No row has the {column} {name!r} that {option('reference')} names. Use one of "
                f"{listing(map(repr, parts), 20)}."
            )
        return name

    def balanced(self, score: Score, within: ArrayLike = None) -> Score:
        """Weighted so that each value of `balance` counts alike, in each subgroup of `within`."""
        if not self.balance:
            return score
        rows = score._rows
        columns = {
            name: rows.attribute(*parse_subgroups(values)[0]) if isinstance(values, str) else values
            for name, values in self.balance.items()
        }
        kinds, kind = subgroups_of(rows, columns)
        names, subgroup = ([""], 0) if within is None else subgroups_of(rows, within)
        weight = total_weight(score._side.measured)
        cell = subgroup * len(kinds) + kind
        sizes = np.bincount(cell, weight * rows.is_used, len(names) * len(kinds))
        # A blank is no value to balance, so its rows keep their weight.
        is_value = np.array([not is_unknown(key) for key in kinds])
        sizes = sizes.reshape(len(names), -1) * is_value
        even = ratio(sizes.sum(axis=1), np.count_nonzero(sizes, axis=1), 0.0)[:, None]
        is_compared = np.array([[not is_unknown(name)] for name in names])
        if len(empty := np.argwhere((sizes == 0) & sizes.any(axis=0) & (even > 0) & is_compared)):
            cells = (f"{subgroup_name(kinds[k])} in {subgroup_name(names[s])}" for s, k in empty)
            raise InputError(
                f"The subgroups cannot be balanced: there is no row of {listing(cells)}. Give "
                f"{option('balance')} fewer or wider values, or leave those rows out of all.",
                kind="unbalanced",
            )
        notes = list(score._given_notes)
        if not is_value.all():
            text = f"Rows with no {' or '.join(self.balance)} keep their weight in the balancing."
            notes.append(Message(text, "unbalanced"))
        factor = ratio(even, sizes, 1.0).ravel()[cell]
        return score._changed(
            rows=replace(rows, weight=factor if rows.weight is None else factor * rows.weight),
            settings={**score.settings, "balance": list(self.balance)},
            notes=notes,
        )


def _as_table(lacking: Sequence[str], results: Sequence[Any]) -> Table:
    return without_mean(results[0].to_table(), lacking)


def _check_crossing(request: str, count: int) -> None:
    """A single column is held to the limit as it is read."""
    from fastcxr.io.matching.attributes import MAX_SUBGROUPS

    if count > MAX_SUBGROUPS:
        apart = " ".join(option("by", part, python=repr(part)) for part in request.split("*"))
        raise InputError(
            f"{option('by', request)} makes {count:,} subgroups, and the limit is {MAX_SUBGROUPS}. "
            f"Cross fewer columns, or take them one at a time: {apart}",
            kind="many_subgroups",
        )
