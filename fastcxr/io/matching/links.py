"""Finding the row of the truth that each prediction, or each row of a side table, belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Ints
from fastcxr.data.findings import name_key
from fastcxr.io.formats.grids import is_image_name
from fastcxr.io.matching.ids import match_ids, positions, studies_in_ids
from fastcxr.io.sheets.id_columns import IMAGE_COLUMNS, ROW_COLUMNS, STUDY_COLUMNS
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet

_IMAGE_KEYS = set(map(name_key, IMAGE_COLUMNS))
_STUDY_KEYS = set(map(name_key, STUDY_COLUMNS))
_ROW_KEYS = _IMAGE_KEYS | _STUDY_KEYS | set(map(name_key, ROW_COLUMNS))


class Link(NamedTuple):
    rows: Ints  # of the truth; -1 for none
    by_study: bool = False  # whether several rows may rightly meet one row of the truth


@dataclass(frozen=True, eq=False)
class KeyedRows:
    """A table with a row for each thing that is scored. Without ids, its rows are numbered."""

    sheet: InputSheet
    id_column: str | None
    # The whole table, if several of its rows became one.
    source: InputSheet | None = field(default=None, kw_only=True)

    @property
    def ids(self) -> pl.Series:
        if self.id_column is None:
            return pl.Series(np.arange(len(self.sheet))).cast(pl.String)
        return self.sheet.ids(self.id_column)

    def link(self, sheet: InputSheet, bridges: Sequence[InputSheet] = ()) -> Link:
        """The first way of linking that places every row, or else the one that places the most.

        `bridges` are tables that may say which study each image belongs to.
        """
        notes, tried = sheet.reader.notes, []
        before = len(notes)
        for candidate in _links(sheet, self, bridges):
            tried.append((candidate, notes[before:]))
            del notes[before:]
            if (candidate.rows >= 0).all():
                break
        best, its_notes = max(tried, key=lambda attempt: (attempt[0].rows >= 0).sum())
        notes.extend(its_notes)
        return best

    def lacks(self, sheet: InputSheet, rows: Ints, remedy: str = "") -> InputError:
        """The error for the rows of `sheet` that are linked to -1."""
        absent, column, kind = np.flatnonzero(rows < 0), sheet.require_id(), "no_truth"
        if len(absent) == len(rows):
            kind = "no_shared_id"
            remedy = f"Its ids look like {self.ids[0]!r}. Name them with {column_option('id')}."
            if name_key(self.id_column or "") not in _IMAGE_KEYS:
                remedy += f" To link images to studies, pass {option('metadata')}."
        problem = (
            f"{sheet.ids(column)[int(absent[0])]!r} has no truth in {self.sheet.name} "
            f"({len(absent):,} of {len(rows):,} ids have none). {remedy}"
        )
        return sheet.error(int(absent[0]), column, problem, kind)


def _links(sheet: InputSheet, truth: KeyedRows, sides: Sequence[InputSheet]) -> Iterator[Link]:
    if truth.id_column is None:
        raise truth.sheet.lacks("id")
    column = sheet.require_id()

    def find(ids: pl.Series, among: pl.Series = truth.ids) -> Ints:
        return match_ids(ids, among, sheet.reader, sheet.name)

    per_study = name_key(truth.id_column) in _STUDY_KEYS
    truth_names = (truth.id_column, *(STUDY_COLUMNS if per_study else ()))
    ids = sheet.ids(column)
    shared = sheet.find("study", truth_names)
    twin = truth.sheet.named([column])
    # Numbers of different kinds can agree by chance, so columns of one name decide alone.
    numbered = not ids.head(100).cast(pl.Int64, strict=False).has_nulls()
    if shared and shared != column:
        yield Link(find(sheet.ids(shared)), name_key(truth.id_column) not in _IMAGE_KEYS)
        if numbered:
            return
    elif twin and twin != truth.id_column:
        theirs = truth.sheet.text(twin).fill_null("")
        if theirs.n_unique() == len(theirs):
            yield Link(find(ids, theirs))
        elif numbered or ids.is_in(theirs.implode()).any():
            raise InputError(
                f"{sheet.name} has a row for each {column!r}, and {truth.sheet.name} has several. "
                f"Give it the column {truth.id_column!r}.",
                kind="coarser_ids",
            )
        if numbered:
            return
    bridges = [
        (side, image, study)
        for side in sides
        if (study := side.find("study", truth_names))
        and (image := side.named([column, *IMAGE_COLUMNS]) or side.id_column())
        and image != study
    ]
    bridged = bridges and name_key(column) in _IMAGE_KEYS
    if not bridged:
        rows = find(ids)
        if twin != truth.id_column:
            _check_one_link(sheet, truth, rows)
        yield Link(rows)
    for side, image, study in bridges:
        if ((at := positions(ids, side.ids(image))) >= 0).all():
            # From several chunks, Polars would copy the texts.
            sheet.share_ids(column, side.ids(image).rechunk().gather(at))
        else:
            at = find(ids, side.ids(image))
        yield Link(np.where(at >= 0, find(side.ids(study))[at], -1), True)
    if bridged and not numbered:
        yield Link(find(ids))
    if (studies := studies_in_ids(ids)) is not None:
        yield Link(find(studies), True)


def _check_one_link(sheet: InputSheet, truth: KeyedRows, rows: Ints) -> None:
    """Ids under different names may agree by chance, so no other column may pair rows otherwise."""
    if "id" in sheet.reader.columns or (rows < 0).all():
        return
    column = sheet.require_id()
    for rival in _other_ids(sheet, column):
        other = positions(sheet.text(rival), truth.ids)
        if (other >= 0).all() and (other != rows).any():
            raise sheet.two_readings("id", [column, rival], "the ids")
    for rival in _other_ids(truth.sheet, truth.id_column):
        other = positions(sheet.ids(column), truth.sheet.text(rival))
        if (other >= 0).all() and (other != rows).any():
            raise truth.sheet.two_readings("id", [str(truth.id_column), rival], "the ids")


def _other_ids(sheet: InputSheet, id_column: str | None) -> Iterator[str]:
    """Its other columns that are named as the ids of rows, or hold names of files, one for each."""
    for column in sheet.columns if len(sheet) else ():
        if column == id_column or sheet.frame[column].dtype.is_nested():
            continue
        is_id = name_key(column) in _ROW_KEYS or is_image_name(str(sheet.frame[column][0]))
        if is_id and sheet.frame[column].is_unique().all():
            yield column
