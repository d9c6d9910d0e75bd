"""Text in cells to numbers, as people and spreadsheets write them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.types import Floats

# As R, pandas, SQL, Python and spreadsheets write that there is no value.
NOT_AVAILABLE = [
    "",
    "na",
    "n/a",
    "nan",
    "-nan",
    "null",
    "none",
    "<na>",
    "#n/a",
    "#na",
    "nat",
    "\\n",
]
_AS_WRITTEN = [case(word) for word in NOT_AVAILABLE for case in (str.lower, str.upper, str.title)]
_AS_WRITTEN += ["NaN", "-NaN", "NaT"]

# Markdown's fences, lines that are ruled with signs, and the mark that DOS puts at a file's end.
_FENCES = r"```+\w*|~~~+|\x1a"
FENCE = rf"^(?:{_FENCES})$"
RULED_LINE = rf"^(?:{_FENCES}|[-=_*.:+─]{{3,}}|…)$"

_TEXTS = pl.col(pl.String)
_LABELS = ["1", "0", "-1", "1.0", "0.0", "-1.0"]
_LONG = 1000  # rows

_TRUTH_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y", "positive", "pos", "present"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "negative", "neg", "absent"), "0"),
    **dict.fromkeys(("uncertain", "u"), "-1"),
}
# As Python prints a number: [0.5], np.float32(0.5), or tensor([0.5], device='cuda:0').
_PRINTED = (
    r"^(?:\[*(?:tensor|array|np\.[a-z0-9_]+)\(|\[)[\[ ]*([^\[\]()]*?)[\] ]*(?:, [a-z_]+=.*)?[\])]+$"
)
_NUMBER_WORDS = {*NOT_AVAILABLE, *_TRUTH_VALUES, "inf", "infinity"}
_LETTER = re.compile("[a-df-z]")  # but the e of an exponent


def stripped(texts: pl.Series) -> pl.Series:
    """With null for blanks."""
    bare = texts.str.strip_chars()
    return bare.set(bare.eq_missing(""), None)


def all_stripped(cells: pl.DataFrame) -> list[pl.Series]:
    """Its columns. Most have nothing to strip, and are not copied."""
    size = _TEXTS.str.strip_chars().str.len_bytes()
    padded = _columns_where(cells, (size == 0) | (size < _TEXTS.str.len_bytes()))
    return [stripped(column) if column.name in padded else column for column in cells]


def without_missing(cells: pl.DataFrame) -> pl.DataFrame:
    """With null for every spelling of no value, in every column."""
    longest = max(map(len, _AS_WRITTEN))  # most ids and scores are longer, and need no search
    short = _columns_where(cells, _TEXTS.str.len_bytes() <= longest)
    marked = _columns_where(pl.DataFrame(short), _TEXTS.is_in(_AS_WRITTEN))
    return cells.with_columns(
        column.set(column.is_in(_AS_WRITTEN).fill_null(False), None) for column in marked.values()
    )


def _columns_where(cells: pl.DataFrame, condition: pl.Expr) -> dict[str, pl.Series]:
    """The columns of text in which some cell meets a condition on `_TEXTS`.

    One query for all of them saves the fixed cost of many, and Polars' threads share it.
    """
    if pl.String not in cells.dtypes:
        return {}
    return {met.name: cells[met.name] for met in cells.select(condition.any()) if met[0]}


def on_all_cores(expression: pl.Expr, *columns: pl.Series) -> pl.Series:
    """An expression of `pl.nth(0)` and so on. The methods of a Series use only one core."""
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    return frame.select(expression).to_series()


def is_distinct(column: pl.Series) -> bool:
    """Whether no value repeats. Hashes sort several times faster than texts are counted."""
    hashes = np.sort(on_all_cores(pl.first().hash(), column).to_numpy())
    return bool((hashes[1:] != hashes[:-1]).all()) or column.n_unique() == len(column)


def with_labels_coded(cells: pl.DataFrame) -> pl.DataFrame:
    """Each long column of 1, 0 and -1 as an Enum, which keeps their spelling in a byte for each."""
    if len(cells) < _LONG:
        return cells
    others = _columns_where(cells.head(_LONG), ~_TEXTS.is_in([*_LABELS, *_AS_WRITTEN]))
    texts = [column for column in cells if column.dtype == pl.String and column.name not in others]
    coded = pl.DataFrame(texts).cast(pl.Enum(_LABELS), strict=False)
    return cells.with_columns(
        labels
        for labels, text in zip(coded, texts, strict=True)
        if labels.null_count() == text.null_count()
        or text.filter(labels.is_null()).is_in(_AS_WRITTEN).all()
    )


def label_values(coded: pl.Series) -> Floats:
    """The numbers in a column that `with_labels_coded` made an Enum, with NaN for blanks."""
    numbers = np.array([*map(float, _LABELS), np.nan])
    values: Floats = numbers[coded.to_physical().fill_null(len(numbers) - 1).to_numpy()]
    return values


def parsed_list(cell: str) -> list[Any] | None:
    """A list as JSON or Python writes it."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            return items if isinstance(items := parse(cell), list) else None
    return None


def split_numbers(texts: pl.Series) -> pl.Series:
    """Cells such as "[1, 2]", "1 2" or "tensor([1., 2.])" as lists. An empty one is null."""
    bare = stripped(texts.str.replace_all(r"""np\.\w+|tensor|array|[\[\]()'"]""", " "))
    return bare.str.replace_all(r"\s*[,;]\s*|\s+", ",").str.split(",")


def grouped(thousands: str, decimal: str) -> str:
    """The pattern of a number such as 1,234.5."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d+)?$"


def tidy(texts: pl.Series) -> pl.Series:
    """Lower-case cells with ASCII digits and signs, and null for every spelling of no value."""
    texts = texts.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    texts = texts.str.replace_all("\u2212", "-").str.replace(_PRINTED, "$1")
    return texts.set(texts.is_in(NOT_AVAILABLE).fill_null(False), None)


def count_words(texts: pl.Series) -> int:
    """How many of a few cells are plainly neither a number, nor yes or no, nor a missing value.

    That settles most columns of ids and names, at a fraction of the cost of `to_numbers`.
    """
    plain = (text.strip().lower() for text in texts.to_list() if text and text.isascii())
    return sum(
        bool(_LETTER.search(text))
        and text[-1] not in ")]"
        and text.lstrip("+-") not in _NUMBER_WORDS
        for text in plain
    )


def decimal_mark(texts: pl.Series) -> str | None:
    """The mark that tidy cells prove to be decimal: 0,5 does, and 1,234 does not."""
    for mark, other in (",.", ".,"):
        plain = texts.str.contains(rf"^[-+]?\d*[{mark}]\d+(e[-+]?\d+)? ?%?$")
        both = texts.str.contains(grouped(f"{other} ", mark)) & texts.str.contains(f"[{mark}]")
        if (both | (plain & ~texts.str.contains(grouped(mark, other)))).any():
            return mark
    return None


def to_numbers(texts: pl.Series, mark: str, *, words: bool) -> pl.Series:
    """Tidy cells as float64, with null for those that are no number."""
    cell = pl.first().replace(_TRUTH_VALUES) if words else pl.first()
    thousands = ". '" if mark == "," else ", '"
    ungrouped = cell.str.replace_all(f"[{thousands}]", "")
    cell = pl.when(cell.str.contains(grouped(thousands, mark))).then(ungrouped).otherwise(cell)
    number = cell.str.replace(f"[{mark}]", ".").str.replace(" ?%$", "e-2")
    return texts.to_frame().select(number.cast(pl.Float64, strict=False)).to_series()
