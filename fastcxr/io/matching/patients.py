"""Finding each row's patient: in a named column, in the ids, or among identifiers that repeat.

Patients make many small groups of images. So do ages, dates and sizes, and `possible_patients`
tells those apart. A column is never taken for the patients on its content alone.
"""

import re
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import listing
from fastcxr.data.findings import name_key, words
from fastcxr.data.patients import DAY, patients_in_texts
from fastcxr.io.matching.ids import EXACT_IDS, positions
from fastcxr.io.sheets.cells import on_all_cores
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.id_columns import PATIENT_COLUMNS
from fastcxr.io.sheets.overrides import NO_COLUMN, column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided

_PATIENT = column_option("patient")
_ROUNDED = r"^\d[.,]\d{1,5}E\+\d\d$"  # as a spreadsheet shows a long number

_SAMPLE = 200
_MOST_IMAGES = 50  # of the average patient
_LEAST_REPEATED = 0.05  # of the rows; fewer repeats are chance, and leave an interval as it is

_OF_A_PATIENT = re.compile(
    r"(anon|anonymi[sz]ed|deid|hashed)?(patient|pat|pt|subject|subj|participant|person)"
    r"(id|identifier|uid|number|num|no|nr|code|key|hash|name|index|idx)"
)
_IDENTIFIER_WORDS = {"id", "uid", "number", "no", "nr", "num", "key", "code", "case", "accession"}
# Content cannot tell these from numbered patients. A word that is missing here costs one stop.
_DESCRIBING_WORDS = {
    *("age", "year", "years", "day", "days", "date", "time", "follow", "followup", "visit"),
    *("width", "height", "rows", "columns", "size", "area", "weight", "count"),
    *("site", "hospital", "center", "centre", "scanner", "device", "station", "view", "fold"),
    *("label", "labels", "class", "category", "finding", "findings", "diagnosis", "region"),
    *("reader", "rater", "rad", "radiologist", "annotator", "batch"),
}
# Dates, times, amounts with a unit or with decimals, and sizes.
_MEASUREMENT = (
    rf"^({DAY}([ T_]?\d{{4,6}})?|\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}([ T].*)?|\d{{4}}-\d\d"
    r"|\d{1,2}[- ]?\p{L}{3,9}\.?[- ]?\d{2,4}( .*)?|\p{L}{3,9}\.? \d{1,2},? \d{4}"
    r"|\d{1,2}:\d\d.*|\d{1,3} ?(?i:[ymwd]|yo|yrs?|years?|kg|cm|mm|kv|kvp|%)"
    r"|[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?|\d+ ?[xX*] ?\d+)$"
)


def find_patients(
    sheet: InputSheet, id_column: str | None, *, by_content: bool = True
) -> pl.Series | None:
    """Each row's patient: from a named column, from the paths or ids, or else `by_content`."""
    if sheet.reader.has_no_patients:
        return None
    if column := sheet.find("patient", PATIENT_COLUMNS):
        # Some files call each image a patient, as RSNA's do, and name the real ones beside it.
        if by_content and column == id_column and (real := _column_by_content(sheet, id_column)):
            return _patients_in(sheet, real)
        patients = _patients_in(sheet, column)
        _check_one_grouping(sheet, column)
        return patients
    for column in (id_column, sheet.named(["path", "image path", "file path"])):
        if column and (found := patients_in_texts(sheet.text(column))) is not None:
            sheet.note(f"took the patients from the names in {column!r} ({_PATIENT}).", "patients")
            return found
    column = _column_by_content(sheet, id_column) if by_content else None
    return _patients_in(sheet, column) if column else None


def _column_by_content(sheet: InputSheet, id_column: str | None) -> str | None:
    """It is safe to go on if a column's name says patient too, and every rival lies within it."""
    if "patient" in sheet.reader.columns or not sheet.reader.needs_patients:
        return None
    candidates = possible_patients(sheet, id_column)
    for column in filter(is_named_for_patients, candidates):
        if all(_lies_within(sheet, other, column) for other in candidates if other != column):
            return column
    independent = Reading(None, "the images are independent", column_option("patient", NO_COLUMN))
    readings: list[Reading[Any]] = [*sheet.readings("patient", candidates), independent]
    problem = (
        f"{sheet.name} has identifiers that repeat in {listing(map(repr, candidates))}. If they "
        "name patients, the images of each must be kept together."
    )
    if candidates:
        raise undecided(problem, readings, kind="two_columns")
    return None


def _lies_within(sheet: InputSheet, inner: str, outer: str) -> bool:
    """Whether each value of `inner` has one value of `outer`, as a study has one patient."""
    pairs = sheet.frame.select(inner, outer).drop_nulls().unique()
    return pairs[inner].n_unique() == len(pairs)


def _check_one_grouping(sheet: InputSheet, column: str) -> None:
    if sheet.find("patient", ()):
        return
    known = [sheet.named([name], "patient") for name in PATIENT_COLUMNS]
    for other in (*filter(None, known), *filter(is_named_for_patients, sheet.columns)):
        if other == column or sheet.frame[other].has_nulls():
            continue
        ours, theirs = (in_one_spelling(sheet.ids(name)) for name in (column, other))
        # Namesakes, and a name that was blanked out, are no second reading of the ids.
        if name_key(other).endswith("name") and _lies_within(sheet, column, other):
            continue
        if (positions(ours, ours) != positions(theirs, theirs)).any():
            raise sheet.two_readings("patient", [column, other])


def _patients_in(sheet: InputSheet, column: str) -> pl.Series:
    sheet.note(f"patients are in the column {column!r} ({_PATIENT}).", "patients")
    written = sheet.ids(column)
    if len(cut := on_all_cores(pl.first().str.contains(_ROUNDED), written).arg_true()):
        problem = (
            f"{written[cut[0]]!r} is a long id that a spreadsheet has rounded, so patients "
            "may have merged. Take the ids from the original file, as text."
        )
        raise sheet.error(cut[0], column, problem)
    if sheet.is_unsplit and not sheet.has_header:
        raise sheet.lacks("patient")  # whole lines, each of which would pass for a patient
    merged = written if sheet.reader.exact_ids else in_one_spelling(written)
    if len(rows := (merged != written).arg_true()):
        pair = f"{written[rows[0]]!r} and {merged[rows[0]]!r}"
        sheet.note(f"spellings such as {pair} count as one patient ({EXACT_IDS}).", "matched_ids")
    return merged


def in_one_spelling(patients: pl.Series) -> pl.Series:
    """P1 and p1, or 007 and 7, are one patient, and take the spelling that comes first."""
    distinct = patients.unique(maintain_order=True)
    plain = distinct.str.to_lowercase()
    is_numbered = plain.str.contains(r"^(?:p|patient)?\d+$").fill_null(False)
    plain = plain.str.strip_chars_start("patient0").zip_with(is_numbered, plain)
    if plain.n_unique() == len(distinct):
        return patients
    return distinct.gather(positions(plain, plain)[positions(patients, distinct)])


def is_named_for_patients(column: str) -> bool:
    return _OF_A_PATIENT.fullmatch(name_key(column)) is not None


def possible_patients(sheet: InputSheet, id_column: str | None) -> list[str]:
    """The unused columns of identifiers that repeat, and that give each id one value."""
    step = max(len(sheet) // _SAMPLE, 1)
    used = {id_column, *sheet.used_columns(), *sheet.repeated}
    columns = [
        column
        for column in sheet.columns
        if column not in used
        and (
            is_named_for_patients(column)
            or _may_identify(column, sheet.frame[column].gather_every(step))
        )
    ]
    # An id may have a row for each box, finding or reader.
    ids_repeat = columns and id_column and sheet.frame[id_column].n_unique() < len(sheet)
    found = []
    for column in columns:
        values = _one_for_each_id(sheet, column, id_column if ids_repeat else None)
        if values is None:
            continue
        if (
            values.n_unique() > 1
            if is_named_for_patients(column)
            else _makes_small_groups(sheet, values)
        ):
            found.append(column)
    return found


def _may_identify(column: str, sample: pl.Series) -> bool:
    """A quick look, which ends at every column of labels, scores, dates or ages."""
    if sample.dtype.is_nested() or sample.dtype.is_temporal() or sample.n_unique() < 5:
        return False
    if not _DESCRIBING_WORDS.isdisjoint(words(column)):
        return False
    texts = sample.cast(pl.String, strict=False).drop_nulls()
    numbers = texts.cast(pl.Float64, strict=False)
    if not numbers.has_nulls() and ((numbers != numbers.round()) | (numbers < 0)).any():
        return False
    unlike = texts.str.contains(_MEASUREMENT) | texts.str.contains(r"[|;\[]")  # or lists
    return 2 * int(unlike.sum()) < len(texts)


def _one_for_each_id(sheet: InputSheet, column: str, id_column: str | None) -> pl.Series | None:
    """None if the rows of one id differ, which they never do in their patient."""
    values = sheet.text(column)
    if id_column is None:
        return values.drop_nulls()
    pairs = pl.DataFrame([values, sheet.text(id_column)]).unique(maintain_order=True)
    return pairs[column].drop_nulls() if pairs[id_column].is_unique().all() else None


def _makes_small_groups(sheet: InputSheet, values: pl.Series) -> bool:
    """Whether the values make many small groups, and are identifiers rather than amounts."""
    n_rows, n_groups = len(values), values.n_unique()
    is_many = n_groups > 10 or (n_groups >= 5 and n_rows <= 3 * n_groups)
    if not (is_many and n_rows / _MOST_IMAGES <= n_groups <= (1 - _LEAST_REPEATED) * n_rows):
        return False
    sizes = values.unique_counts().to_numpy()
    # Classes and follow-up numbers have one value that is far commoner than the others.
    is_even = sizes.max() <= max(n_rows / 10, 3 * n_rows / n_groups)
    content = sheet.content(values.name)
    if content is not Content.NUMBERS:
        is_text = content in (Content.CLASSES, Content.REPEATING_IDS)
        return is_text and bool(is_even or values.str.contains(r"\d").all())
    numbers = values.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if not len(numbers):
        return False
    low, high = numbers.min(), numbers.max()
    is_called_id = not _IDENTIFIER_WORDS.isdisjoint(words(values.name))
    is_long = np.median(numbers) >= 10_000
    # Numbered from 0 or 1, or from a start above any age, with hardly a gap. 100 ends a percentage.
    is_counter = n_groups >= 0.9 * (high - low + 1) and not 1 < low <= 120 and high != 100
    is_in_runs = np.count_nonzero(np.diff(numbers)) + 1 == n_groups  # a patient's rows adjoin
    return bool(
        is_called_id or is_long or (n_groups > 10 and is_even and (is_counter or is_in_runs))
    )
