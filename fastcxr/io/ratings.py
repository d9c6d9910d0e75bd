"""What `fastcxr mrmc` reads: a long table with a row for each reader, treatment and case."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.data.findings import name_key
from fastcxr.data.patients import as_array
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.matching.attributes import rows_where
from fastcxr.io.matching.conditions import Where
from fastcxr.io.matching.ids import positions
from fastcxr.io.matching.patients import find_patients
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.cells import tidy
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.id_columns import ID_COLUMNS
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, only_reading, undecided

_COLUMNS = {
    "reader": ("reader", "reader id", "radiologist", "rater", "observer"),
    "treatment": (
        "treatment",
        "treatment id",
        "modality",
        "modality id",
        "arm",
        "test",
        "condition",
    ),
    "case": ("case", "case id"),
    "finding": ("finding", "pathology"),
    "truth": ("truth", "ground truth", "y true", "reference", "label"),
    "rating": ("rating", "score", "confidence", "probability", "decision"),
}
# A table may hold one of these beside the column that is meant, so they do not settle a role.
_VAGUE_NAMES = {"reference", "label", "confidence", "decision"}
_RATINGS = (Content.LABELS, Content.PROBABILITIES, Content.NUMBERS)
_ONE_TREATMENT = "all readers"


class Ratings(NamedTuple):
    """A fully crossed study. Arrays have a row for each case and a column for each finding."""

    cases: Array
    patients: Array | None
    labels: list[str] | None
    y_true: Floats
    y_score: dict[str, dict[str, Floats]]  # by treatment, then by reader


class _Factor(NamedTuple):
    """A column's distinct values in the order in which they first appear, and each row's."""

    names: list[str]
    codes: Ints

    @classmethod
    def of(cls, sheet: InputSheet, column: str | None, otherwise: str = "") -> "_Factor":
        if column is None:
            return cls([otherwise], np.zeros(len(sheet), np.int64))
        written = sheet.ids(column)
        plain = written.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        keys = written if sheet.reader.exact_ids else plain
        first = keys.is_first_distinct()
        codes = positions(keys, keys.filter(first)).astype(np.int64)
        return cls(written.filter(first).to_list(), codes)


def read_ratings(path: PathLike, reader: Reader, where: Where = None) -> Ratings:
    sheet = reader.table(path, expect=[name for names in _COLUMNS.values() for name in names])
    sheet = rows_where(sheet, where)
    column = {role: _named_column(sheet, role) for role in _COLUMNS}
    column["case"] = column["case"] or sheet.named(ID_COLUMNS, "case")
    required = {}
    for role in ("reader", "case", "truth", "rating"):
        column[role] = required[role] = _required_column(sheet, role, column)
    treatment = _Factor.of(sheet, column["treatment"], _ONE_TREATMENT)
    who, case, finding = (_Factor.of(sheet, column[role]) for role in ("reader", "case", "finding"))
    truth, rating = (sheet.numbers(required[role], words=True) for role in ("truth", "rating"))
    if len(unsure := tidy(sheet.text(required["rating"])).is_in(["uncertain", "u"]).arg_true()):
        problem = "an uncertain rating has no place in the order. Write the ratings as numbers."
        raise sheet.error(unsure[0], required["rating"], problem)
    if len(wrong := np.flatnonzero((truth != 0) & (truth != 1))):
        problem = f"the truth is {truth[wrong[0]]:g}. Write 1 for positive and 0 for negative."
        raise sheet.error(int(wrong[0]), required["truth"], problem)

    shape = len(case.names), len(finding.names)
    cell = case.codes * shape[1] + finding.codes
    y_score: dict[str, dict[str, Floats]] = {name: {} for name in treatment.names}
    reading = treatment.codes * len(who.names) + who.codes
    order = np.lexsort((cell, reading))
    for rows in np.split(order, np.flatnonzero(np.diff(reading[order])) + 1):
        arm, name = treatment.names[treatment.codes[rows[0]]], who.names[who.codes[rows[0]]]
        whose = f"reader {name}" + (f" under treatment {arm}" if column["treatment"] else "")
        _check_complete(sheet, rows, cell[rows], whose, case, finding, column)
        y_score[arm][name] = rating[rows].reshape(shape)
    _check_same_readers(sheet, y_score)

    y_true = truth[_one_for_each(sheet, cell, truth, required["truth"], "truth")].reshape(shape)
    patients = None
    if (named := find_patients(sheet, required["case"])) is not None:
        ids = as_array(named)
        patients = ids[_one_for_each(sheet, case.codes, ids, None, "patient")]
    used = ", ".join(f"{role} {name!r}" for role, name in column.items() if name)
    sheet.note(
        f"{len(who.names):,} readers, {len(treatment.names):,} treatments and {shape[0]:,} cases; "
        f"the columns are {used} ({column_option('ROLE')})."
    )
    labels = finding.names if column["finding"] else None
    return Ratings(as_array(pl.Series(case.names)), patients, labels, y_true, y_score)


def _named_column(sheet: InputSheet, role: str) -> str | None:
    """Of several known names, one that is constant or repeats another's groups is no rival."""
    if chosen := sheet.chosen(role, 1):
        return chosen[0]
    used = sheet.used_columns()
    named = (sheet.named([name], role) for name in _COLUMNS[role])
    found = [column for column in named if column and column not in used]
    found = [column for column in found if sheet.frame[column].n_unique() > 1] or found[:1]
    if role not in ("truth", "rating"):
        found = found[:1] + [other for other in found[1:] if not _alike(sheet, found[0], other)]
    if len(found) > 1:
        raise sheet.two_readings(role, found, f"the {role}")
    return found[0] if found else None


def _alike(sheet: InputSheet, one: str, other: str) -> bool:
    return _determines(sheet, [one], other) and _determines(sheet, [other], one)


def _determines(sheet: InputSheet, keys: list[str], column: str) -> bool:
    """Whether rows that agree in the `keys` agree in the column."""
    return sheet.frame.select(*keys, column).n_unique() == sheet.frame.select(keys).n_unique()


def _required_column(sheet: InputSheet, role: str, roles: Mapping[str, str | None]) -> str:
    """The column that its name settles, or else the only one whose content fits the role."""
    named = roles[role]
    if named and (sheet.chosen(role, 1) or name_key(named) not in _VAGUE_NAMES):
        return named
    unused = [column for column in sheet.columns if column not in roles.values()]
    if role in ("reader", "case"):  # nothing in their cells tells them from the treatments
        fitting = [column for column in unused if 1 < sheet.frame[column].n_unique() < len(sheet)]
        raise sheet.lacks(role, candidates=fitting)
    # The truth belongs to the case, and a rating varies between its readers.
    keys = [column for column in (roles["case"], roles["finding"]) if column]
    contents = (Content.LABELS,) if role == "truth" else _RATINGS
    fitting = [
        column
        for column in unused
        if sheet.content(column) in contents
        and column not in sheet.unnamed
        and _determines(sheet, keys, column) == (role == "truth")
        and not (role == "rating" and _describes_the_reading(sheet, column, roles))
    ]
    if not (found := [named, *fitting] if named else fitting):
        raise sheet.lacks(role)
    problem = f"{sheet.name} has the columns {listing(map(repr, found))} for the {role}."
    return only_reading(problem, sheet.readings(role, found), kind="two_columns")


def _describes_the_reading(sheet: InputSheet, column: str, roles: Mapping[str, str | None]) -> bool:
    """As a reader's years of experience do, or the number of a session."""
    keys = [key for key in (roles["reader"], roles["treatment"]) if key]
    return _determines(sheet, keys, column)


def _check_complete(
    sheet: InputSheet,
    rows: Ints,
    cells: Ints,
    whose: str,
    case: _Factor,
    finding: _Factor,
    roles: Mapping[str, str | None],
) -> None:
    """One reader's `rows` under one treatment, sorted by their `cells`, hold each cell once."""

    def named(cell: int) -> str:
        row, label = divmod(cell, len(finding.names))
        name = finding.names[label]
        return f"case {case.names[row]}" + (f" for {name}" if name else "")

    if len(again := np.flatnonzero(np.diff(cells) == 0)):
        first, second = rows[again[0] : again[0] + 2].tolist()
        problem = (
            f"{sheet.place(second)}: {whose} has rated {named(int(cells[again[0]]))} already, in "
            f"{sheet.unit} {sheet.lines[first]:,}. Keep one rating, or name the column that tells "
            f"them apart with {column_option('treatment')} or {column_option('finding')}."
        )
        raise undecided(problem, _telling_apart(sheet, roles), kind="cell")
    n_cells = len(case.names) * len(finding.names)
    if len(cells) < n_cells:
        lacking = int(np.count_nonzero(cells == np.arange(len(cells))))
        problem = f"{whose} lacks {n_cells - len(cells):,} of {n_cells:,} ratings"
        raise _not_crossed(sheet, f"{problem}, such as that of {named(lacking)}.")


def _telling_apart(sheet: InputSheet, roles: Mapping[str, str | None]) -> Iterator[Reading[str]]:
    """The readings in which an unused column makes every rating the only one of its kind."""
    keys = [key for role in ("reader", "treatment", "case", "finding") if (key := roles[role])]
    readings_of_a_case = len(sheet) // sheet.frame.select(keys).n_unique()
    for column in (column for column in sheet.columns if column not in roles.values()):
        is_crossed = sheet.frame[column].n_unique() == readings_of_a_case
        if is_crossed and sheet.frame.select(*keys, column).n_unique() == len(sheet):
            for role in (role for role in ("treatment", "finding") if not roles[role]):
                yield from sheet.readings(role, [column])


def _check_same_readers(sheet: InputSheet, y_score: dict[str, dict[str, Floats]]) -> None:
    """A treatment with one reader, who reads no other, is a model that reads alone."""
    everyone = {name: None for arm in y_score.values() if len(arm) > 1 for name in arm}
    if not everyone:
        raise InputError(
            f"{sheet.name} has no treatment with two readers or more. To compare single readers "
            "or models, use fastcxr classify.",
            kind="not_crossed",
        )
    for treatment, arm in y_score.items():
        is_alone = len(arm) == 1 and everyone.keys().isdisjoint(arm)
        if not is_alone and (absent := [name for name in everyone if name not in arm]):
            raise _not_crossed(sheet, f"{treatment} has no ratings by reader {listing(absent)}.")


def _not_crossed(sheet: InputSheet, problem: str) -> InputError:
    return InputError(
        f"{sheet.name}: {problem} This analysis covers fully crossed studies only, in which every "
        "reader reads every case under each treatment. Add the rows, or drop that case or reader.",
        kind="not_crossed",
    )


def _one_for_each(
    sheet: InputSheet, key: Ints, values: Array, column: str | None, what: str
) -> Ints:
    """The first row of each key, once all of a key's rows are known to hold the same value."""
    first: Ints = np.unique(key, return_index=True)[1]
    if len(differing := np.flatnonzero(values != values[first[key]])):
        row = int(differing[0])
        earlier = f"{sheet.unit} {sheet.lines[first[key[row]]]:,}"
        problem = (
            f"this case has another {what} in {earlier}. Correct one, or give each its own id."
        )
        raise sheet.error(row, column, problem)
    return first
