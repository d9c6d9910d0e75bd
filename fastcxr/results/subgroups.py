"""Sorting rows into subgroups, by one column or by the intersections of several."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import encode
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Ints
from fastcxr.data.rows import Rows

MAX_SUBGROUPS = 10_000
UNKNOWN = "unknown"  # the subgroup of the rows that have no value


def subgroups_of(rows: Rows, given: ArrayLike) -> tuple[list[Any], Ints]:
    """The distinct values in order, as tuples for several columns, and each row's position."""
    if isinstance(given, str):
        return _of_attributes(rows, given)
    first: Any = next(iter(given.values()), None) if isinstance(given, Mapping) else None
    if not (isinstance(first, Mapping) or np.ndim(first)):
        return _of_column(rows, given, "subgroup")
    keys: list[tuple[Any, ...]] = [()]
    codes: Ints = np.zeros(rows.n, np.intp)
    for name, column in given.items():
        values, position = _of_column(rows, column, str(name))
        present, codes = encode(codes.astype(np.int64) * len(values) + position)
        _check_count(len(present), "The intersection")
        keys = [(*keys[at // len(values)], values[at % len(values)]) for at in present.tolist()]
    return keys, codes


def parse_subgroups(request: str) -> list[tuple[str, tuple[float, ...]]]:
    """The columns and their cuts, from a text such as "sex", "age=40,60" or "sex*age=40,60"."""
    columns = []
    for part in request.split("*"):
        name, _, edges = part.partition("=")
        try:
            cuts = tuple(float(edge) for edge in edges.split(",") if edge.strip())
        except ValueError:
            cuts = (math.nan,)
        if not all(map(math.isfinite, cuts)):
            raise InputError(
                f"{option('by', request)} needs numbers after '=', as in "
                f"{option('by', 'age=40,60')}.",
                kind="option",
            )
        columns.append((name.strip(), cuts))
    if len(dict(columns)) < len(columns):
        raise InputError(f"{option('by', request)} names a column twice. Keep one.", kind="option")
    return columns


def _of_attributes(rows: Rows, request: str) -> tuple[list[Any], Ints]:
    columns = {name: rows.attribute(name, cuts) for name, cuts in parse_subgroups(request)}
    keys, codes = subgroups_of(Rows(rows.n), columns)
    order = sorted(range(len(keys)), key=lambda position: reading_order(keys[position]))
    keys = [keys[position] if len(columns) > 1 else keys[position][0] for position in order]
    return keys, np.argsort(order)[codes]


def reading_order(key: object) -> list[tuple[bool, float, bool, str]]:
    """Numbers and their ranges rise, as in <40, 40 to <60, >=60. Words follow."""

    def place(text: str) -> tuple[bool, float, bool, str]:
        found = re.fullmatch(r"(<|>=)?(-?\d+(?:\.\d+)?)(?: to <.*)?", text)
        return (False, float(found[2]), found[1] != "<", "") if found else (True, 0, True, text)

    return [place(str(value)) for value in (key if isinstance(key, tuple) else [key])]


def _of_column(rows: Rows, given: ArrayLike, name: str) -> tuple[list[Any], Ints]:
    distinct, codes = encode(rows.align(given, name, blank=UNKNOWN))
    _check_count(len(distinct), name)
    keys = distinct.tolist()
    if set(keys) <= {"False", "True"}:  # flags were turned into text, like any other ids
        values = given.values() if isinstance(given, Mapping) else np.ravel(given)[:1].tolist()
        keys = keys if isinstance(next(iter(values)), str) else [key == "True" for key in keys]
    return keys, codes


def is_unknown(key: Any) -> bool:
    """Whether a subgroup's value, or any value of an intersection, is blank."""
    values = key if isinstance(key, tuple) else [key]
    return any(str(value).casefold() == UNKNOWN for value in values)


def _check_count(count: int, name: str) -> None:
    if count > MAX_SUBGROUPS:
        raise InputError(
            f"{name} has {count:,} distinct values, and the limit is {MAX_SUBGROUPS:,} subgroups. "
            "Cut a number such as age into bands first.",
            kind="limit",
        )


def subgroup_name(key: Any) -> str:
    """One text for a subgroup's value, or for the values of an intersection."""
    return " & ".join(map(str, key if isinstance(key, tuple) else [key]))
