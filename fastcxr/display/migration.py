"""Gives an identity to rows that came without one: a user's, or those of an earlier release.

This is the only place that guesses which result a row is of. It runs once, as a Table is made.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from fastcxr.display.joining import RESULT_ID, Row, Settings, rows_with_settings
from fastcxr.display.series import label_of, names_in, naming_columns


def identified(rows: Sequence[Row], settings: Settings) -> Sequence[Row]:
    """The rows, with the columns `worst_gap` and `result_id` if they lack and need them."""
    return _with_results_numbered(_with_worst_gaps_marked(rows, settings), settings)


def _with_worst_gaps_marked(rows: Sequence[Row], settings: Settings) -> Sequence[Row]:
    """Earlier releases only named them. A real subgroup of that name compares nothing."""
    if not rows or "worst_gap" in rows[0] or "subgroup" not in rows[0]:
        return rows
    is_worst = [
        row["subgroup"] == "worst gap"
        and "comparison" in row_settings
        and row.get("baseline") is row.get("baseline_subgroup") is None
        for row, row_settings in rows_with_settings(rows, settings)
    ]
    if not any(is_worst):
        return rows
    return [{**row, "worst_gap": worst or None} for row, worst in zip(rows, is_worst, strict=True)]


def _with_results_numbered(rows: Sequence[Row], settings: Settings) -> Sequence[Row]:
    """Among rows with the same names, a result ends with its average, or where a label repeats."""
    completed = [row for row, _ in rows_with_settings(rows, settings)]
    columns = (RESULT_ID, "part", "threshold", "x", *naming_columns(completed))
    # Those of each result with these names.
    labels_so_far: dict[Hashable, list[set[str | None]]] = defaultdict(lambda: [set()])
    repeats = []
    for row in completed:
        names, label = names_in(row, columns), label_of(row)
        results = labels_so_far[names]
        if label in results[-1] or (None in results[-1] and len(results[-1]) > 1):
            results.append(set())
        results[-1].add(label)
        repeats.append(len(results) - 1)
    if not any(repeats):
        return rows
    numbers: dict[Hashable, int] = {}
    return [
        {**row, RESULT_ID: numbers.setdefault((row.get(RESULT_ID), repeat), len(numbers))}
        for row, repeat in zip(rows, repeats, strict=True)
    ]
