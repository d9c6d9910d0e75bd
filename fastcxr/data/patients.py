"""Ids that name their patient, as the file names of NIH, CheXpert and MIMIC-CXR do."""

import re
from typing import TYPE_CHECKING

import numpy as np

from fastcxr._runtime import forks
from fastcxr._runtime.texts import ascii_texts
from fastcxr._runtime.types import Array, Index

if TYPE_CHECKING:
    import polars as pl

_NIH = r"(?i)(?:^|[/\\])(\d{8})_\d{3}(?:\.[a-z]+)?$"
_PATIENT_PATTERNS = (
    r"(?i)(?:^|[/\\_])(patient\d+)(?:[/\\_]|$)",  # CheXpert
    r"(?:^|[/\\])p(\d{8})[/\\]s\d{8}",  # MIMIC-CXR
    _NIH,
)
DAY = r"(1[89]|2[0-2])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"  # as in 20240131
_MOST_UNNAMED = 0.05  # of the ids; so few repeats of a patient leave an interval as it is


def patients_in_ids(ids: Array | Index) -> Array | None:
    """Each row's patient, if the ids name them. Other ids cost a look at three."""
    if ids.dtype.kind not in "OU" or not _patterns_of(ids):
        return None
    import polars as pl

    forks.claim_polars()
    patients = patients_in_texts(
        pl.Series(list(map(str, np.asarray(ids).tolist())), dtype=pl.String)
    )
    return None if patients is None else as_array(patients)


def patients_in_texts(ids: "pl.Series") -> "pl.Series | None":
    """`patients_in_ids` for a column of text. A stray name among them is a patient of its own."""
    for pattern in _patterns_of(ids):
        patients = ids.str.extract(pattern)
        # 20240131_002.png has the shape of NIH's names, but is a day's third image.
        is_dated = pattern == _NIH and patients.str.contains(f"^{DAY}$").all()
        if patients.null_count() <= _MOST_UNNAMED * len(ids) and not (is_dated or ids.has_nulls()):
            # NIH's Patient ID column has no leading zeros.
            plain = patients.str.to_lowercase().str.strip_chars_start("0").str.pad_start(1, "0")
            return plain.fill_null(ids)
    return None


def _patterns_of(ids: "Array | Index | pl.Series") -> list[str]:
    """Those that the first, the middle or the last id has."""
    some = [str(ids[at]) for at in (0, len(ids) // 2, -1)] if len(ids) else []
    return [form for form in _PATIENT_PATTERNS if any(re.search(form, name) for name in some)]


def as_array(ids: "pl.Series") -> Array:
    """A column of ids as the metrics take them: integers if that loses nothing, or else text."""
    numbers = ids.cast(int, strict=False)
    if not numbers.has_nulls() and (numbers.cast(str) == ids).all():
        return numbers.to_numpy()
    texts = ascii_texts(ids)
    return np.array(ids.to_list(), dtype=str) if texts is None else texts
