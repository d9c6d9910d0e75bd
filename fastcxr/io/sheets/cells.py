"""Text in cells to numbers, as people and spreadsheets write them."""

import ast
import json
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


def stripped(texts: pl.Series) -> pl.Series:
    """With null for blanks. Most columns have nothing to strip, and are not copied."""
    if texts.dtype != pl.String:
        return texts
    bare = texts.str.strip_chars()
    sizes = bare.str.len_bytes()
    is_clean = sizes.equals(texts.str.len_bytes()) and sizes.min() != 0
    return texts if is_clean else bare.set(bare.eq_missing(""), None)


def without_missing(cells: pl.DataFrame) -> pl.DataFrame:
    """With null for every spelling of no value, in every column."""
    longest = max(map(len, _AS_WRITTEN))  # most ids and scores are longer, and need no search
    texts = (column for column in cells if column.dtype == pl.String)
    short = (column for column in texts if (column.str.len_bytes() <= longest).any())
    marked = ((column, column.is_in(_AS_WRITTEN)) for column in short)
    return cells.with_columns(
        column.set(is_missing.fill_null(False), None)
        for column, is_missing in marked
        if is_missing.any()
    )


def is_distinct(column: pl.Series) -> bool:
    """Whether no value repeats. Hashes sort several times faster than texts are counted."""
    hashes = np.sort(column.hash().to_numpy())
    return bool((hashes[1:] != hashes[:-1]).all()) or column.n_unique() == len(column)


def coded_if_labels(column: pl.Series) -> pl.Series:
    """A long column of 1, 0 and -1 as an Enum, which keeps their spelling in a byte for each."""
    if column.dtype != pl.String or len(column) < _LONG:
        return column
    if not column.head(_LONG).is_in(_LABELS).all():
        return column
    coded = column.cast(pl.Enum(_LABELS), strict=False)
    return coded if coded.null_count() == column.null_count() else column


def label_values(coded: pl.Series) -> Floats:
    """The numbers in a column that `coded_if_labels` made an Enum, with NaN for blanks."""
    numbers = np.array([*map(float, _LABELS), np.nan])
    return numbers.take(coded.to_physical().fill_null(len(numbers) - 1).to_numpy())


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
