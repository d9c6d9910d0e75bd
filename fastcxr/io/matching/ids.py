"""Matching ids that two files spell differently, and finding each row's patient."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.findings import name_key
from fastcxr.data.patients import as_array as as_array
from fastcxr.data.patients import patients_in_texts
from fastcxr.io.formats.columns import PATIENT_COLUMNS
from fastcxr.io.formats.overrides import NO_COLUMN, Overrides, column_option
from fastcxr.io.formats.readings import Reading, undecided
from fastcxr.io.formats.sheet import InputSheet
from fastcxr.io.matching.patient_columns import is_named_for_patients, possible_patients

_EXACT_IDS = option("exact_ids", True)
_PATIENT = column_option("patient")

_EXTENSION = r"(\.(png|jpe?g|dcm|dicom|mha|tiff?|bmp|webp|npy|npz|nii|gz|pt|pkl|txt))+$"
# As Python prints bytes, a batch of one or a tensor: b'a', ['a'], ('a',), tensor(7).
_WRAPPED = r"^(?:[\[(]?b?'(.*)',?[\])]?|(?:tensor\()?\[?(\d+)[\])]{1,2})$"
_CHEXPERT = r"patient\d+[/_]study\d+.*$"
# Short names are counters, which start again in each split: train/1.png is not test/1.png.
_COUNTED_IN_SPLIT = r"(?:^|/)(train|val|test)[^/]*/[^/]{1,10}$"
_ROUNDED = r"^\d[.,]\d{1,5}E\+\d\d$"

_STUDY_PATTERNS = (r"(?i)^(.*patient\d+[/\\_]study\d+)[/\\_].", r"(?:^|[/\\])s(\d{8})[/\\].")


def as_text(ids: Iterable[Any]) -> pl.Series:
    if isinstance(ids, pl.Series):
        return ids.cast(pl.String)
    items = ids.tolist() if isinstance(ids, np.ndarray) else ids
    return pl.Series([str(item) for item in items], dtype=pl.String)


def positions(ids: pl.Series, among: pl.Series) -> Ints:
    """The first position of each id in `among`, as it is written; -1 where it is absent."""
    if ids.equals(among) and not ids.has_nulls() and ids.n_unique() == len(ids):
        return np.arange(len(ids))
    known = among.to_frame("id").with_row_index("at").unique("id", keep="first")
    found = ids.to_frame("id").join(known, on="id", how="left", maintain_order="left")
    return found["at"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)


def _plain(ids: pl.Series) -> pl.Series:
    ids = ids.str.normalize("NFKC").str.to_lowercase().str.replace_all("\\", "/", literal=True)
    if ids.head(1).str.contains(_WRAPPED).any():
        ids = ids.str.replace(_WRAPPED, "$1$2")
    return ids.str.replace(_EXTENSION, "").str.replace(r"^s?0*(\d+)(\.0)?$", "$1")


def _tail(parts: int) -> Callable[[pl.Series], pl.Series]:
    """The last parts of a path. CheXpert's file names repeat, so they keep patient and study."""

    def key(plain: pl.Series) -> pl.Series:
        tail = _plain(plain.str.extract(rf"((?:[^/]*/){{0,{parts - 1}}}[^/]*)/?$"))
        return plain.str.extract(_CHEXPERT, 0).str.replace_all("/", "_").fill_null(tail)

    return key


def match_ids(ids: Iterable[Any], among: Iterable[Any], reader: Overrides, name: str) -> Ints:
    """The first position of each id in `among`, or -1. `name` is the file of `ids`, for notes.

    Ids that are not there as written are tried without case, extension and leading zeros, and
    then without folders. A looser spelling counts only where it names one id on each side.
    """
    wanted, known = as_text(ids), as_text(among)
    found = positions(wanted, known)
    if (found >= 0).all() or reader.exact_ids or not len(known):
        return found
    ours, theirs = wanted.unique(maintain_order=True), known.unique(maintain_order=True)
    exact = positions(ours, theirs)
    plain = _plain(ours), _plain(theirs)
    best = np.where(exact >= 0, exact, _unambiguous(*plain))
    folders = [side.str.contains("/", literal=True) for side in plain]
    if folders[0].any() or folders[1].any():
        # Where some whole paths agree, another folder means another image.
        fixed = bool((best >= 0).any())
        either_bare = ~folders[0].to_numpy(), ~folders[1].to_numpy()
        start, splits = best, [side.str.extract(_COUNTED_IN_SPLIT) for side in plain]
        for key in map(_tail, (3, 2, 1)):
            loose = _unambiguous(key(plain[0]), key(plain[1]))
            if fixed:
                loose = np.where(either_bare[0] | either_bare[1][loose], loose, -1)
            loose = np.where(start >= 0, start, _within_one_split(loose, *splits))
            if (loose >= 0).sum() > (best >= 0).sum():
                best = loose
    if len(loosened := np.flatnonzero(best != exact)):
        first = int(loosened[0])
        reader.note(
            f"{name}: matched {len(loosened):,} of the ids by another spelling, such as "
            f"{ours[first]!r} to {theirs[int(best[first])]!r} ({_EXACT_IDS}).",
            "matched_ids",
        )
    return np.where(best >= 0, positions(theirs, known)[best], -1)[positions(wanted, ours)]


def _within_one_split(found: Ints, ours: pl.Series, theirs: pl.Series) -> Ints:
    differs = (ours != theirs.gather(found.clip(0))).fill_null(False).to_numpy()
    return np.where(differs, -1, found)


def _unambiguous(ours: pl.Series, theirs: pl.Series) -> Ints:
    found = positions(ours, theirs)
    return np.where(ours.is_unique().to_numpy() & theirs.is_unique().to_numpy()[found], found, -1)


def patients_in_ids(ids: Iterable[Any]) -> pl.Series | None:
    """The patients, if every id is a path or file name of CheXpert, MIMIC-CXR or NIH."""
    return patients_in_texts(as_text(ids))


def patients_by_name(images: Array, names: Array) -> dict[Any, str] | None:
    """Each image's patient, where `names` show them."""
    found = patients_in_ids(names)
    return None if found is None else dict(zip(images.tolist(), found, strict=True))


def studies_in_ids(ids: pl.Series) -> pl.Series | None:
    """The studies, if every id is the path of an image of CheXpert or MIMIC-CXR."""
    for pattern in _STUDY_PATTERNS:
        if not (studies := ids.str.extract(pattern)).has_nulls():
            return studies
    return None


def ranks(ids: pl.Series) -> Ints:
    """Small integers that the library puts in the same order as the ids themselves."""
    numbers = ids.cast(pl.Int64, strict=False)
    distinct = not numbers.has_nulls() and numbers.n_unique() == ids.n_unique()
    return (numbers if distinct else ids).rank("dense").cast(pl.Int64).to_numpy()


def in_one_spelling(patients: pl.Series) -> pl.Series:
    """P1 and p1, or 007 and 7, are one patient, and take the spelling that comes first."""
    distinct = patients.unique(maintain_order=True)
    plain = distinct.str.to_lowercase().str.replace(r"^(?:p|patient)?0*(\d+)$", "$1")
    if plain.n_unique() == len(distinct):
        return patients
    return distinct.gather(positions(plain, plain)[positions(patients, distinct)])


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
        if column and (found := patients_in_ids(sheet.text(column))) is not None:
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
    if len(cut := written.str.contains(_ROUNDED).arg_true()):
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
        sheet.note(f"spellings such as {pair} count as one patient ({_EXACT_IDS}).", "matched_ids")
    return merged
