"""The conditions of `where`, and the rows that meet them."""

import math
import operator
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Bools, Floats
from fastcxr.io.sheets.cells import NOT_AVAILABLE
from fastcxr.io.sheets.sheet import InputSheet

Where: TypeAlias = Mapping[str, str | Sequence[str]] | None

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(r"\s*(!=|<=|>=|<|>)\s*(.*)", re.DOTALL)
# A column's name may hold < or >, as in "Nodule <1cm=1", so a sign with = comes first.
_TYPED = (re.compile(r"(.*?)([!<>]?=)(.*)"), re.compile(r"(.*)([<>])(.*)"))
_SIGNS = frozenset("!~^*|&<>=:+$")
_FORMS = option(
    "where",
    python="where={'view': 'PA', 'site': '!=B', 'age': ['>=18', '<65']}",
    flag="--where 'view=PA' --where 'site!=B' --where 'age>=18'",
)
_SAME_VALUES = dict.fromkeys(NOT_AVAILABLE, "") | dict.fromkeys(
    ("val", "valid", "validate"), "validation"
)
_DICOM_AGE = r"^(\d{1,3}) ?([YyMWD])$"
_IN_A_YEAR = {"M": 12.0, "W": 365.25 / 7, "D": 365.25}


class _Operand(str):
    """What was typed after =. It is a value even if it looks like a comparison, as <40 does."""


def parse_conditions(typed: Iterable[str]) -> dict[str, list[str]]:
    """From texts such as view=PA,AP and age>=18 to what the readers take as `where`."""
    where: dict[str, list[str]] = {}
    for text in typed:
        found = next(filter(None, (form.fullmatch(text) for form in _TYPED)), None)
        column, sign, rest = map(str.strip, found.groups()) if found else ("", "", "")
        values = [rest] if sign in _COMPARISONS else [part.strip() for part in rest.split(",")]
        if not column or not any(values) or rest.startswith("=") or column[-1] in "<>":
            raise _not_understood(f"--where {text}")
        conditions = (_Operand(v) if sign == "=" else sign + v for v in filter(None, values))
        where.setdefault(column, []).extend(conditions)
    return where


def condition_text(column: str, values: str | Sequence[str]) -> str:
    """A column's conditions in words, such as "view=PA or AP" and "age>=18 and age<65"."""
    texts = list(map(str, _as_list(values)))
    signed = [text for text in texts if _CONDITION.fullmatch(text)]
    plain = " or ".join(text for text in texts if text not in signed)
    return " and ".join(column + text for text in ([f"={plain}"] if plain else []) + signed)


def _as_list(values: str | Sequence[str]) -> list[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def check_signs(name: str, column: str) -> None:
    """Names match without their punctuation, so view~ would pass for view and lose its meaning."""
    if (_SIGNS & set(name)) - set(column) or (name[:1] == "-" and column[:1] != "-"):
        raise _not_understood(f"The condition on {name!r}")


def _not_understood(what: str) -> InputError:
    return InputError(
        f"{what} is not understood. The signs are =, !=, <, <=, > and >=, as in {_FORMS}.",
        kind="option",
    )


def has_value(
    sheet: InputSheet, column: str, values: str | Sequence[str], *, strict: bool = True
) -> Bools:
    """Which rows have one of the plain values, in any case, and meet every other condition.

    With `strict`, each value that is named must be in the column, or it is likely misspelt.
    """
    given = _as_list(values)
    keys, keep = value_keys(sheet, column), np.ones(len(sheet), bool)
    # Another condition may have taken the rows of a value away already.
    present = set(keys.unique()) | _keys_before_narrowing(sheet, column)
    wanted, excluded = [], []
    for condition in given:
        sign, value = _sign_and_value(condition, present)
        if sign in _COMPARISONS:
            keep &= _compared(sheet, column, sign, value)
            continue
        if strict and value_key(value) not in present:
            raise _no_such_value(sheet, column, value)
        if sign == "=":
            wanted.append(value_key(value))
        else:
            keep &= (keys != value_key(value)).to_numpy()
            excluded.append(value_key(value))
    if excluded and not wanted and (keep & (keys == "").to_numpy()).any():
        sheet.note(f"rows with a blank {column!r} are kept. To drop them, add !=NA.", "selected")
    return keep & keys.is_in(wanted).to_numpy() if wanted or not given else keep


def _keys_before_narrowing(sheet: InputSheet, column: str) -> set[str]:
    if sheet.all_rows is None or column not in sheet.all_rows:
        return set()
    distinct = replace(sheet, frame=sheet.all_rows.select(column).unique())
    return set(value_keys(distinct, column))


def _sign_and_value(condition: object, present: set[str]) -> tuple[str, str]:
    """A column that holds the text <40 holds no numbers, so there it can only be a value."""
    found = _CONDITION.fullmatch(text := str(condition))
    if not found or isinstance(condition, _Operand) or value_key(text) in present:
        return "=", text
    return found[1], found[2]


def _no_such_value(sheet: InputSheet, column: str, value: str) -> InputError:
    if value[:1] in _SIGNS:
        return _not_understood(f"The value {value!r} is not in {column!r}, and as a condition it")
    present = sheet.text(column).fill_null("").unique().sort()
    return InputError(
        f"{sheet.name} has no {value!r} in the column {column!r}. It has: "
        f"{listing(map(repr, present), 12)}.",
        kind="no_such_value",
    )


def _compared(sheet: InputSheet, column: str, sign: str, value: str) -> Bools:
    only_numbers = f"Only numbers can be compared with {sign}. For text, use = or !=."
    try:
        bound = float(value)
    except ValueError:
        bound = math.nan
    if not math.isfinite(bound):
        raise InputError(f"{column}{sign}{value} is not understood. {only_numbers}", kind="option")
    if not sheet.with_column(_without_age_units(sheet.text(column))).is_numeric(column):
        problem = f"{sheet.name} has text in the column {column!r}. {only_numbers}"
        raise InputError(problem, kind="option")
    numbers = measurements(sheet, column)
    if np.isnan(numbers).any():
        sheet.note(f"rows with a blank {column!r} do not meet {sign}{value}.", "selected")
    return np.asarray(_COMPARISONS[sign](numbers, bound))


def measurements(sheet: InputSheet, column: str) -> Floats:
    """Its numbers, with NaN for blanks. DICOM's ages, such as 058Y and 006M, become years."""
    texts = sheet.text(column)
    numbers = sheet.with_column(_without_age_units(texts)).numbers(column, blanks=True, use=False)
    in_a_year = texts.str.extract(_DICOM_AGE, 2).replace_strict(_IN_A_YEAR, default=1.0)
    return np.asarray(numbers / in_a_year.cast(pl.Float64).to_numpy())


def _without_age_units(texts: pl.Series) -> pl.Series:
    return texts.str.replace(_DICOM_AGE, "$1")


def value_keys(sheet: InputSheet, column: str) -> pl.Series:
    texts = sheet.text(column).fill_null("")
    return texts.replace({text: value_key(text) for text in texts.unique()})


def value_key(text: str) -> str:
    key = unicodedata.normalize("NFKC", text).strip().casefold().rstrip(".").removesuffix(".0")
    return _SAME_VALUES.get(key, key)
