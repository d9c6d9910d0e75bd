"""What `fastcxr split` reads: the images to share out, or the parts to check."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing, message_of
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Floats
from fastcxr.data.patients import as_array
from fastcxr.io.boxes.layouts.box_rows import TWO_PATIENTS
from fastcxr.io.formats.sources import PathLike, model_names
from fastcxr.io.labels.given_names import LabelNames, given_labels
from fastcxr.io.labels.label_table import LabelTable
from fastcxr.io.labels.read import EXPECTED, checked_rules
from fastcxr.io.labels.scored_findings import named_truth, scored_findings
from fastcxr.io.labels.truth import read_truth
from fastcxr.io.matching.attributes import rows_where
from fastcxr.io.matching.conditions import Where, value_key
from fastcxr.io.matching.links import KeyedRows
from fastcxr.io.matching.patients import find_patients, in_one_spelling
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.overrides import NO_COLUMN, column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import only_reading

SPLIT_COLUMNS = ("split", "partition", "subset", "set", "fold", "part")


class Population(NamedTuple):
    ids: pl.Series
    patients: Array
    y_true: Floats | None
    labels: list[str] | None

    def as_csv(self, parts: Array) -> str:
        """Each id with its patient and part. A spreadsheet will take no cell for a formula."""
        frame = pl.DataFrame([self.ids]).with_columns(patient_id=self.patients, split=parts)
        return frame.with_columns(pl.col(pl.String).str.replace(r"^[=+\-@\t\r]", "'$0")).write_csv()


def _patients(sheet: InputSheet) -> pl.Series:
    if sheet.reader.has_no_patients:
        return KeyedRows(sheet, sheet.id_column()).ids
    if (patients := find_patients(sheet, sheet.id_column())) is None:
        independent = (
            f"If each image has its own patient, pass {column_option('patient', NO_COLUMN)}."
        )
        raise sheet.lacks("patient", independent)
    return patients


def _whole_ids_where(sheet: InputSheet, where: Where) -> InputSheet:
    """To drop some of an image's boxes or listed findings would make it negative for them."""
    kept = rows_where(sheet, where)
    if where and (column := sheet.id_column()):
        ids = sheet.ids(column)
        parted = ids.is_in(kept.ids(column).implode()).to_numpy() & ~np.isin(
            sheet.lines, kept.lines
        )
        if parted.any():
            row = int(np.argmax(parted))
            problem = (
                f"{option('where')} keeps only some rows of {ids[row]!r}, which are split as one. "
                "Save the rows that you mean as a file of their own."
            )
            raise sheet.error(row, None, problem, "combined_rows_differ")
    return kept


def read_population(
    path: PathLike,
    labels: LabelNames,
    vote: Any,
    reader: Reader,
    truth_threshold: float | None = None,
    where: Where = None,
) -> Population:
    rules = checked_rules(vote, None, truth_threshold)
    sheet = _whole_ids_where(reader.table(path, expect=EXPECTED), where)
    try:
        found = read_truth(sheet, rules, repeats=True)
    except InputError as error:
        if labels or message_of(error).kind != "no_labels":
            raise
        sheet.note("found no labels, so only the numbers of images are balanced.", "no_labels")
        found = LabelTable(sheet, sheet.id_column(), {})
    if found.source is not None:  # an image's first row names its patient, so all must agree
        sheet.by_key(sheet.ids(sheet.require_id()), _patients(sheet), TWO_PATIENTS)
    found, wanted = named_truth(found, given_labels(labels, reader))
    names = scored_findings(found, {}, wanted)
    y_true = found.labels(names) if names else None
    ids = found.ids.alias(found.id_column or "row")
    return Population(ids, as_array(_patients(found.sheet)), y_true, names or None)


def read_parts(
    path: PathLike, others: Sequence[PathLike], reader: Reader, where: Where = None
) -> dict[str, Array]:
    """The patient of every row of each part.

    The parts are the values of the first file's split column; or the other files, if the first
    holds all their ids; or else all the files.
    """
    first = reader.id_list(path, SPLIT_COLUMNS) if others else reader.table(path)
    if not others:
        parts = _by_column(rows_where(first, where))
    else:
        sheets = [reader.id_list(other, SPLIT_COLUMNS) for other in others]
        if (members := _looked_up(first, sheets)) is None:
            members = [_patients(sheet) for sheet in (first, *sheets)]
            others = [path, *others]
        elif len(others) == 1:
            raise InputError(
                f"{first.name} holds every id of {sheets[0].name}, so it is the whole data set. "
                "Pass two or more parts after it.",
                kind="one_part",
            )
        parts = dict(zip(model_names(others), members, strict=True))
    if reader.exact_ids:
        return {name: np.array(patients.to_list(), str) for name, patients in parts.items()}
    return _spelled_alike(parts)


def _spelled_alike(parts: dict[str, pl.Series]) -> dict[str, Array]:
    """Files differ in case and leading zeros, and a leak must not hide behind those."""
    patients = pl.concat(list(parts.values()))
    spelled = as_array(in_one_spelling(patients))
    ends = np.cumsum([len(part) for part in parts.values()])
    return dict(zip(parts, np.split(spelled, ends[:-1]), strict=True))


def _split_column(sheet: InputSheet) -> str:
    """The name "split" settles it. Under its other names, only one column may divide the rows."""
    if column := sheet.find("split", SPLIT_COLUMNS[:1]):
        return column
    named = [column for name in SPLIT_COLUMNS if (column := sheet.named([name], "split"))]
    if not named:
        few = [column for column in sheet.columns if 2 <= sheet.frame[column].n_unique() <= 20]
        raise sheet.lacks("split", candidates=[name for name in few if name != sheet.id_column()])
    dividing = [column for column in named if sheet.frame[column].n_unique() > 1] or named[:1]
    problem = f"{sheet.name} has the columns {listing(map(repr, dividing))} for the parts."
    return only_reading(problem, sheet.readings("split", dividing), kind="two_columns")


def _by_column(sheet: InputSheet) -> dict[str, pl.Series]:
    column = _split_column(sheet)
    part, patients = sheet.ids(column), _patients(sheet)
    spellings: dict[str, list[str]] = {}
    for name in part.unique(maintain_order=True):
        spellings.setdefault(value_key(name), []).append(name)
    if not 2 <= len(spellings) <= 1000:
        raise InputError(
            f"{sheet.name} has {len(spellings):,} different values in {column!r}, and a check "
            f"takes 2 to 1,000 parts. Name another column with {column_option('split')}.",
            kind="parts",
        )
    return {names[0]: patients.filter(part.is_in(names)) for names in spellings.values()}


def _looked_up(whole: InputSheet, parts: Sequence[InputSheet]) -> list[pl.Series] | None:
    """The parts' patients from the table of all images, if that is what `whole` is."""
    column = whole.id_column()
    patients = _patients(whole)
    is_of_patients = (
        column and whole.ids(column).equals(patients) and not whole.reader.has_no_patients
    )
    if column is None or is_of_patients or len(whole.columns) == 1:
        return None
    table = KeyedRows(whole, column)
    links = [table.link(part).rows for part in parts]
    if all((rows >= 0).all() for rows in links):
        if not all(_agree(part, patients.gather(r)) for part, r in zip(parts, links, strict=True)):
            return None  # each file numbers its own rows
        if sum(map(len, links)) < len(whole):
            whole.note(
                "some of its rows are in none of the parts, and were not checked.", "left_out"
            )
        return [patients.gather(rows) for rows in links]
    for part, rows in zip(parts, links, strict=True):
        if (rows < 0).any() and (len(part.columns) == 1 or (rows >= 0).mean() > 0.9):
            raise table.lacks(part, rows, "Add it there, or remove it here.")
    return None


def _agree(part: InputSheet, patients: pl.Series) -> bool:
    """Whether these are the part's patients, if it names any."""
    named = find_patients(part, None, by_content=False)
    both = in_one_spelling(pl.concat([patients, patients if named is None else named]))
    return both.head(len(part)).equals(both.tail(len(part)))
