"""What a column holds, judged by its cells and never by its name."""

from enum import Enum

import numpy as np
import polars as pl

from fastcxr.io.sheets import cells

_SAMPLE = 200
_MOST_CLASSES = 50
# Three words, or a run of a script that is written without spaces.
_SENTENCE = r"\p{L}\S*\s+\S+\s+\S*\p{L}|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{6}"
_FULL_STOP = r"\p{L}{2} ?[.。]$"
_FILE_NAME = r"[/\\].*\.[A-Za-z]\w{1,4}$|(?i:\.(?:png|jpe?g|dcm|tiff?|bmp))$"


class Content(Enum):
    """Blanks count for nothing, but that they are the other value beside a lone 1."""

    EMPTY = "nothing"
    CONSTANT = "one value"
    LABELS = "0 and 1"  # also -1, yes and no, true and false
    PROBABILITIES = "numbers from 0 to 1"
    NUMBERS = "numbers"  # any others: logits, ages, grades, numbered ids
    PROSE = "sentences"
    LISTS = "lists or objects"  # as JSON or Python writes them
    CLASSES = "a few names that repeat"
    REPEATING_IDS = "identifiers that repeat"
    UNIQUE_IDS = "identifiers that do not repeat"


def content_of(column: pl.Series) -> Content:
    """Use `InputSheet.content`, which keeps the answer."""
    values = (column.fill_nan(None) if column.dtype.is_float() else column).drop_nulls()
    if values.is_empty():
        return Content.EMPTY
    if values.dtype.is_nested():
        return Content.LISTS
    if (numbers := _as_numbers(values)) is not None:
        return _of_numbers(numbers, has_blanks=len(values) < len(column))
    return _of_texts(values.cast(pl.String, strict=False).drop_nulls())


def _as_numbers(values: pl.Series) -> pl.Series | None:
    """Its numbers, if nearly all cells are numbers: one slip must not hide what a column is."""
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64)
    if values.dtype == pl.Enum:
        return pl.Series(cells.label_values(values))
    if values.dtype != pl.String:
        return None
    for texts in (values.head(_SAMPLE), values):  # most columns of text end at the sample
        numbers = texts.cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            if 20 * cells.count_words(texts.head(_SAMPLE)) > len(texts):
                return None
            tidy = cells.tidy(texts)
            numbers = cells.to_numbers(tidy, cells.decimal_mark(tidy) or ".", words=True)
        if 20 * numbers.null_count() > len(numbers):
            return None
    return numbers.drop_nulls()


def _of_numbers(column: pl.Series, *, has_blanks: bool) -> Content:
    numbers = column.to_numpy()
    low, high = numbers.min(), numbers.max()
    if low == high and not (has_blanks and high == 1):
        return Content.CONSTANT
    if low >= -1 and high <= 1 and (numbers == np.rint(numbers)).all():
        return Content.LABELS
    return Content.PROBABILITIES if low >= 0 and high <= 1 else Content.NUMBERS


def _of_texts(texts: pl.Series) -> Content:
    sample = texts.gather_every(max(len(texts) // _SAMPLE, 1))
    if _most(sample.str.contains(r"(?s)^[\[{].*[\]}]$")):
        return Content.LISTS
    count = texts.n_unique()
    is_few = count <= _MOST_CLASSES and 2 * count <= len(texts)
    # A class may have three words, such as "Enlarged cardiac silhouette", but has no full stop.
    is_sentence = sample.str.contains(_FULL_STOP if is_few else f"{_SENTENCE}|{_FULL_STOP}")
    if _most(is_sentence & ~sample.str.contains(_FILE_NAME)):
        return Content.PROSE
    if count == 1:
        return Content.CONSTANT
    if count == len(texts):
        return Content.UNIQUE_IDS
    is_numbered = sample.str.contains(r"\d").all()  # such as P01, P02
    return Content.CLASSES if is_few and not (is_numbered and count > 10) else Content.REPEATING_IDS


def _most(flags: pl.Series) -> bool:
    return 2 * int(flags.sum()) >= max(len(flags), 1)
