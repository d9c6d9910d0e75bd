"""Adjusting the p-values of several comparisons as one family of tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcxr.results.table import Table
from fastcxr.stats.inference.formulas import adjusted
from fastcxr.stats.options import Adjustment


def adjusted_together(tables: Sequence[Table], adjust: Adjustment, tail: float) -> list[Table]:
    """The labels of all the comparisons are one family, and their overall values another.

    `tail` is the level of a test of non-inferiority.
    """
    copies = [[dict(row) for row in table.rows] for table in tables]
    is_test = [bool(rows[0].get("baseline") or rows[0].get("baseline_subgroup")) for rows in copies]
    tests = [row for rows, tested in zip(copies, is_test, strict=True) if tested for row in rows]
    for overall in (False, True):
        family = [row for row in tests if (row["label"] is None) == overall]
        for column in ("p_value", "non_inferiority_p_value"):
            if family and column in family[0]:
                _adjust(family, column, adjust)
    for row in tests:
        if "non_inferior" in row:
            row["non_inferior"] = row["non_inferiority_p_value"] <= tail
    settings = {"adjust": adjust, "adjust_across": "all"}
    return [
        Table(rows, {**table.settings, **settings}, table.notes) if tested else table
        for rows, table, tested in zip(copies, tables, is_test, strict=True)
    ]


def _adjust(family: Sequence[dict[str, Any]], column: str, adjust: Adjustment) -> None:
    flag = f"{column}_is_bound"
    raw = np.array([row[column] for row in family], float)
    at_floor = np.array([bool(row.get(flag)) for row in family])
    shown, at_least = adjusted(raw, adjust), adjusted(raw * ~at_floor, adjust)
    for row, value, least in zip(family, shown.tolist(), at_least.tolist(), strict=True):
        row |= {column: value} | ({flag: least < value} if at_floor.any() else {})
