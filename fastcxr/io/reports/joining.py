"""How the rows of report files meet: by id, by id and region, or by their order."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing, message_of
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Bools
from fastcxr.io.matching.ids import match_ids, positions
from fastcxr.io.matching.links import Link
from fastcxr.io.reports.layouts import filled_rows
from fastcxr.io.reports.report_file import ReportFile
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.id_columns import PATIENT_COLUMNS
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.two_readings import Reading, undecided

_BY_POSITION = option("by_position", True)
_MAY_BE_IDS = (Content.UNIQUE_IDS, Content.NUMBERS, Content.LABELS, Content.PROSE)


def joins_by_id(truth: ReportFile, others: Sequence[ReportFile]) -> bool:
    apart = [truth, *(file for file in others if file.sheet is not truth.sheet)]
    if len(apart) == 1 or not any(file.id_column for file in apart):
        return False
    for file in apart:
        if file.id_column is None:
            raise InputError(
                f"{file.sheet.name} has no ids, and another file has. Name its column with "
                f"{column_option('id')}, or pass {_BY_POSITION} if all the files have their "
                "reports in the same order.",
                kind="no_column",
            )
    return True


def lined_up(files: Sequence[ReportFile], asked: bool) -> list[ReportFile]:
    """Pair rows by order. A blank row is an empty report if the files then agree in length."""
    filled = [filled_rows(file.sheet) for file in files]
    length = max(rows.max(initial=0) for rows in filled) + 1
    if all(len(file.sheet) >= length for file in files):
        # A row that is blank everywhere is spacing, unless it may be two reports without findings.
        has_text = any(file.text_columns for file in files)
        kept = [np.unique(np.concatenate(filled)) if has_text else np.arange(length)] * len(files)
    elif len(set(map(len, filled))) == 1 and sum(rows[-1] >= len(rows) for rows in filled) == 1:
        kept = filled
    else:
        counts = listing(f"{file.sheet.name} has {len(file.sheet):,}" for file in files)
        raise InputError(
            f"The files differ in their number of reports: {counts}. Without ids they are paired "
            "by position, so give each the same reports, with a blank line for an empty one. If "
            f"they have ids, name the column with {column_option('id')}.",
            kind="row_counts",
        )
    for file, rows in zip(files, kept, strict=True):
        if skipped := len(file.sheet) - len(rows):
            file.sheet.note(f"skipped {skipped:,} blank rows, which are no reports.", "skipped")
    lined = [file.take(rows) for file, rows in zip(files, kept, strict=True)]
    if any(file.sheet is not files[0].sheet for file in files):
        _check_orders(lined, asked)
        note = f"paired its {len(kept[0]):,} reports with the generated ones by position."
        files[0].sheet.note(note, "by_position")
    return lined


def _check_orders(files: Sequence[ReportFile], asked: bool) -> None:
    """Ids under any name show that a file was shuffled, and so does a copy of the references."""
    (truth, of_truth), *others = ((file, _identifying_columns(file, asked)) for file in files)
    of_truth += [] if asked else truth.text_columns
    for file, columns in others:
        if file.sheet is truth.sheet:
            continue
        for theirs, ours in product(of_truth, columns):
            expected, found = truth.sheet.text(theirs), file.sheet.text(ours)
            if found.equals(expected) or not found.sort().equals(expected.sort()):
                continue
            problem = (
                f"The column {ours!r} of {file.sheet.name} is in another order than {theirs!r} in "
                f"{truth.sheet.name}."
            )
            if asked:
                remedy = f"Leave out {_BY_POSITION}, which would pair different ids."
                raise InputError(f"{problem} {remedy}", kind="two_readings")
            readings = [Reading(None, "the rows belong together in their order", _BY_POSITION)]
            if truth.sheet.content(theirs) is not Content.PROSE:
                flags = column_option("id", *dict.fromkeys([theirs, ours]))
                readings.insert(0, Reading(None, "it holds the reports' ids", flags))
            raise undecided(problem, readings)


def _identifying_columns(file: ReportFile, asked: bool) -> list[str]:
    """Those that could tell its rows apart. Once the user has `asked`, only its ids count."""
    if asked:
        return [file.id_column] if file.id_column else []
    sheet, scored = file.sheet, [*file.text_columns, *file.label_columns.values()]
    return [
        column
        for column in sheet.holding(*_MAY_BE_IDS, besides=scored)
        if sheet.content(column) is Content.PROSE or sheet.frame[column].is_unique().all()
    ]


def _first_repeat(keys: pl.Series) -> int | None:
    return next(iter((~keys.is_first_distinct()).arg_true()), None)


def _separating_columns(file: ReportFile) -> list[str]:
    """Those of a few values, such as a checkpoint or a section, that tell repeated ids apart."""
    sheet, keys = file.sheet, file.keys().to_frame("key")
    scored = [file.id_column, *file.text_columns, *file.label_columns.values()]
    most = keys["key"].unique_counts().max()
    assert isinstance(most, int)
    return [
        column
        for column in sheet.columns
        if column not in scored
        and sheet.frame[column].n_unique() <= 2 * most
        and keys.with_columns(value=sheet.text(column)).is_unique().all()
    ]


def _repeated(file: ReportFile, row: int, *more: Reading[None]) -> InputError:
    sheet, readings = file.sheet, list(more)
    for column in _separating_columns(file)[:1]:
        for value in sheet.text(column).drop_nulls().unique(maintain_order=True):
            flag = f"--where {shlex.quote(f'{column}={value}')}"
            where = option("where", python=f"where={{{column!r}: {value!r}}}", flag=flag)
            readings.append(Reading(None, f"only the rows of {value!r} are meant", where))
    problem = (
        f"{sheet.place(row, file.id_column)}: the id {file.keys()[row]!r} is repeated. Keep one "
        f"row for each report, or name what tells them apart with {column_option('id')} or "
        f"{column_option('region')}."
    )
    return undecided(problem, readings, kind="repeated_id")


def check_each_once(file: ReportFile) -> None:
    """In a file of both sides or of scores, a repeated id would count one report twice."""
    is_keyed = file.id_column and file.id_column != file.sheet.named(PATIENT_COLUMNS)
    if is_keyed and (row := _first_repeat(file.keys())) is not None:
        raise _repeated(file, row, Reading(None, "each row is a report of its own", _BY_POSITION))


def without_unselected_repeats(truth: ReportFile, selected: Bools) -> ReportFile:
    """Of the rows of one id, those that are selected, or else the first."""
    first = positions(truth.keys(), truth.keys())
    has_selected = np.bincount(first, selected, len(first))[first] > 0
    return truth.take(np.where(has_selected, selected, first == np.arange(len(first))))


def merged_references(
    truth: ReportFile, texts: list[list[str]], may_repeat: bool
) -> tuple[ReportFile, list[list[str]]]:
    """Rows with one id are several references, unless a column gives them another meaning."""
    keys, writer = truth.keys(), truth.sheet.find("radiologist", ())
    if (row := _first_repeat(keys)) is None:
        return truth, texts
    if not may_repeat or truth.id_column == truth.sheet.named(PATIENT_COLUMNS):
        raise _repeated(truth, row)
    first = positions(keys, keys)
    repeats = np.flatnonzero(first != np.arange(len(first))).tolist()
    # A study's report may be listed once for each of its images.
    further = [row for row in repeats if texts[row] != texts[first[row]]]
    if further and not writer and (columns := _separating_columns(truth)):
        flags = column_option("radiologist", columns[0])
        raise _repeated(truth, row, Reading(None, "each row is one more reference", flags))
    for row in further:
        texts[first[row]] = texts[first[row]] + texts[row]
    if further:
        truth.sheet.note(f"{len(further):,} rows repeat an id, and are its further references.")
    distinct = np.unique(first)
    return truth.take(distinct), [texts[row] for row in distinct]


@contextmanager
def offering_positions(file: ReportFile, truth: ReportFile) -> Iterator[None]:
    """Some tools number the reports anew, so that only their order pairs them with the truth."""
    try:
        yield
    except InputError as error:
        message = message_of(error)
        if message.kind != "no_shared_id" or len(file.sheet) != len(truth.sheet):
            raise
        remedy = f"If all the files have their reports in the same order, pass {_BY_POSITION}."
        raise InputError(f"{message.marked} {remedy}", kind=message.kind) from None


def link_by_region(file: ReportFile, truth: ReportFile) -> Link | None:
    """Where the rows are regions, the truth's row with the same image and region."""
    sheet, ids = file.sheet, truth.keyed.ids
    if not truth.region_column:
        return None
    if not file.region_column:
        raise sheet.lacks("region")
    image = match_ids(file.keyed.ids, ids, sheet.reader, sheet.name)
    keys = file.keys(ids.gather(image.clip(0))).str.to_lowercase()
    return Link(np.where(image >= 0, positions(keys, truth.keys().str.to_lowercase()), -1))
