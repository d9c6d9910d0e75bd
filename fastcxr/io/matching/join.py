"""The one join: which rows of the truth are scored, and which row of each model meets them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.sorting import stable_order
from fastcxr._runtime.types import Bools, Ints
from fastcxr.data.cohort import Provenance, Rule
from fastcxr.io.matching.attributes import (
    RowAttributes,
    SideTable,
    columns_called,
    find_column,
)
from fastcxr.io.matching.conditions import Where as Where
from fastcxr.io.matching.conditions import check_signs, condition_text, has_value
from fastcxr.io.matching.ids import match_ids, positions
from fastcxr.io.matching.links import KeyedRows, Link
from fastcxr.io.reader import Reader, TableSource, side_tables, with_role
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet

Paths: TypeAlias = TableSource | Sequence[TableSource]

SELECTION_PARAMETERS = """
subset : path or data frame, optional
    A table of the ids to keep. Each must have a prediction.
metadata : path, data frame or a list of them, optional
    Side tables, which link images to studies and hold columns for `where` and `subgroups`.
where : mapping from column to one value or condition, or several, optional
    The rows to keep, as {"split": "test", "view": "!=AP", "age": [">=18", "<65"]}.
columns : mapping, optional
    From a role to its column, where that cannot be guessed, as {"patient": "pid"}. See `Reader`.
reader : Reader, optional
    Overrides for what is guessed, and the record of what was.
"""

COMMON_IDS = option("common_ids", python="Reader(common_ids=True)", flag="--common-ids")


class Paired(NamedTuple):
    """The rows of a model's file that are scored, in the truth's order."""

    model_rows: Ints
    rows: Ints  # the truth's row for each. The images of one study share theirs

    def within(self, needed: Bools) -> "Paired":
        """Only the pairs whose row of the truth is needed."""
        keep = needed[self.rows]
        return self if keep.all() else Paired(self.model_rows[keep], self.rows[keep])


class Join:
    """Narrows the truth by `subset` and `where`. Then `add` each model, and `finish`."""

    def __init__(
        self,
        truth: KeyedRows,
        reader: Reader,
        subset: TableSource | None = None,
        metadata: Paths = (),
        where: Where = None,
        *,
        models: Sequence[InputSheet] = (),
        sides: Sequence[SideTable] | None = None,
        unlisted: str | None = None,
    ) -> None:
        """`where` may also name a column that only `models` have. `sides` replace the truth's
        table, where that has a row for each box. With `unlisted`, which ends a note, ids of the
        subset that the truth lacks are no error.
        """
        self.truth, self._reader = truth, reader
        self.bridges = [reader.table(table) for table in side_tables(metadata)]
        truth_side = SideTable(truth.sheet, truth, (), np.arange(len(truth.sheet)), truth.source)
        self.sides = [truth_side] if sides is None else list(sides)
        self.sides += [SideTable(bridge, truth, self.bridges) for bridge in self.bridges]
        self._models: list[tuple[KeyedRows, Paired]] = []
        self.listed = None if subset is None else self._read_subset(subset, unlisted)
        self.selected = np.ones(len(truth.sheet), bool)
        self.provenance = Provenance(len(truth.sheet))
        self._choices: list[SideTable] = []
        if self.listed is not None:
            self._choose(self.listed, "subset", "were not in the listed subset")
        self._of_models: dict[str, str | Sequence[str]] = {}
        for name, values in (where or {}).items():
            condition = condition_text(name, values)
            if any(columns_called(self.sides, name)) or not any(m.named([name]) for m in models):
                self._choose(self._narrow(name, values), "where", f"did not meet {condition}")
                if not self.provenance.exclusions[-1].n_rows:  # it may choose among an id's rows
                    self._record("where", condition, f"Only rows with {condition} were used.")
            else:
                self._of_models[name] = values
                self._record("where", condition, f"Only predictions with {condition} were used.")
        if not self.selected.any():
            problem = f"No row is left after {option('subset')} and {option('where')}."
            raise InputError(f"{problem} Loosen one of them.", kind="nothing_selected")
        if self._choices:
            counts = f"{self.selected.sum():,} of its {len(self.selected):,}"
            truth.sheet.note(f"selected {counts} ids.", "selected")

    def leave_out(self, keep: Bools, step: str, reason: str) -> None:
        """Narrow the selection to the rows of `keep`, and record how many that leaves out."""
        n_rows = int(np.count_nonzero(self.selected & ~keep))
        self.provenance = self.provenance.excluding(step, reason, n_rows)
        self.selected = self.selected & keep

    def _record(self, name: str, value: str, sentence: str) -> None:
        self.provenance = self.provenance.with_rules(Rule(name, value, sentence))

    def _choose(self, side: SideTable, step: str, reason: str) -> None:
        """Keep the rows of the truth that have a row in `side`."""
        self._choices.append(side)
        keep = _among(side.rows, len(self.selected))
        if side.sheet.name != self.truth.sheet.name:
            # Where the rows are regions, another file's id stands for all the rows that have it.
            keep = keep[positions(self.truth.ids, self.truth.ids)]
        self.leave_out(keep, step, reason)

    def _read_subset(self, path: TableSource, unlisted: str | None) -> SideTable:
        side = SideTable(self._reader.id_list(with_role(path, "subset")), self.truth, self.bridges)
        if absent := np.count_nonzero(side.rows < 0):
            if unlisted is None and not self._reader.common_ids:
                remedy = f"Remove it from the list, or leave such ids out with {COMMON_IDS}."
                raise self.truth.lacks(side.sheet, side.rows, remedy)
            fact = f"{absent:,} ids are not in {self.truth.sheet.name}, and are left out."
            side.sheet.note(f"{fact} {unlisted or ''}".strip(), "no_truth")
        return side.keeping(side.rows >= 0)

    def _narrow(self, name: str, values: str | Sequence[str]) -> SideTable:
        """The rows of the table with that column that have one of the values."""
        side, column = find_column(self.sides, name)
        if side.source is not None:
            side.check_constant(column, pl.Series(has_value(side.source, column, values)))
        kept = side.keeping(has_value(side.sheet, column, values))
        if side.sheet is not self.truth.sheet:  # a study's other images may differ from these
            self.sides[self.sides.index(side)] = kept
        return kept

    def add(self, model: KeyedRows, link: Link | None = None, *, studies: bool = False) -> None:
        """Link a model's rows to the truth's by id, unless `link` is given.

        With `studies`, several of its images may meet one row of the truth.
        """
        self._models.append((model, self._pair(model, link, studies)))

    def pair_with_selected(self, model: KeyedRows, link: Link | None = None) -> Paired:
        """After `finish`, pair one more model. It must predict every row that was kept."""
        pair = self._pair(model, link, True)
        if len(absent := np.flatnonzero(self.selected & ~_among(pair.rows, len(self.selected)))):
            raise InputError(
                f"{model.sheet.name} has no prediction for {len(absent):,} of the cohort's "
                f"{self.selected.sum():,} ids: {listing(self.truth.ids.gather(absent), 3)}. Add "
                "them, or pass it to read_labels, which keeps the ids that are predicted.",
                kind="no_prediction",
            )
        return pair

    def _pair(self, model: KeyedRows, link: Link | None, studies: bool) -> Paired:
        sheet, lenient = model.sheet, self.listed is not None or self._reader.common_ids
        rows, by_study = link or self.truth.link(sheet, self.bridges)
        keep = np.ones(len(sheet), bool)
        for name, values in self._of_models.items():
            if column := sheet.named([name]):
                check_signs(name, column)
                keep &= has_value(sheet, column, values)
        if (rows < 0).all() or ((rows[keep] < 0).any() and not lenient):
            remedy = f"Add it there, or score only the ids that all files have with {COMMON_IDS}."
            raise self.truth.lacks(sheet, rows, remedy)
        keep &= rows >= 0
        if not (studies and by_study) and np.bincount(rows[keep]).max(initial=0) > 1:
            again = ~pl.Series(np.where(keep, rows, -1)).is_first_distinct().to_numpy() & keep
            row = int(np.argmax(again))
            problem = (
                f"the id {self.truth.ids[int(rows[row])]!r} is repeated. Keep one row for each "
                f"id, as with {option('where')}, or name the column of ids with "
                f"{column_option('id')}."
            )
            raise sheet.error(row, model.id_column, problem, "repeated_id")
        keep &= self.selected[rows]
        for side in self._choices if by_study else ():
            keep &= self._images_chosen(side, model)
        if unknown := np.count_nonzero(rows < 0):
            sheet.note(f"left out {unknown:,} predictions that have no truth.", "no_truth")
            self._record("no_truth", "left out", "Predictions without a truth were left out.")
        if others := np.count_nonzero(~keep) - unknown:
            sheet.note(f"left out {others:,} predictions that were not selected.", "not_selected")
        in_order = np.flatnonzero(keep)[stable_order(rows[keep])]
        return Paired(in_order, rows[in_order])

    def _images_chosen(self, side: SideTable, model: KeyedRows) -> Bools | bool:
        """A subset or side table that names images also chooses among those of one study."""
        sheet, column = side.sheet, side.sheet.id_column()
        if column is None or sheet.name == self.truth.sheet.name:
            return True
        found = match_ids(sheet.ids(column), model.ids, self._reader, sheet.name)
        if (found < 0).all():
            return True
        absent = (found < 0) & self.selected[side.rows]
        if side is self.listed and absent.any() and not self._reader.common_ids:
            problem = f"this id has no prediction in {model.sheet.name}. {_PREDICT}"
            raise sheet.error(int(np.argmax(absent)), None, problem, "no_prediction")
        return _among(found, len(model.sheet))

    def rows_in_order(self, model: InputSheet) -> Link:
        """For a file without ids: the order is that of the subset, or else the truth's."""
        rows: Ints
        listed, rows, order = self.listed, np.flatnonzero(self.selected), "the truth"
        if listed is not None:
            rows, order = listed.rows[self.selected[listed.rows]], listed.sheet.name
        if len(rows) != len(model):
            raise InputError(
                f"{model.name} has {len(model):,} rows and {order} has {len(rows):,}, so they "
                f"cannot be paired by position. List its ids in order, and pass them with "
                f"{option('subset')}.",
                kind="row_counts",
            )
        model.note(f"paired its rows with those of {order} by position.", "by_position")
        return Link(rows)

    def finish(self) -> tuple[RowAttributes, list[Paired]]:
        """The rows to score, with what is known of them, and each model's rows for them."""
        covers = [_among(pair.rows, len(self.selected)) for _, pair in self._models]
        if covers and self._reader.common_ids:
            needed = np.logical_and.reduce(covers)
        else:
            needed = np.logical_or.reduce(covers) if covers and not self.listed else self.selected
        for (model, _), covered in zip(self._models, covers, strict=True):
            if len(absent := np.flatnonzero(needed & ~covered)):
                raise InputError(
                    f"{model.sheet.name} has no prediction for {len(absent):,} of the "
                    f"{needed.sum():,} ids that "
                    f"{'the subset lists' if self.listed else 'another model predicts'}: "
                    f"{listing(self.truth.ids.gather(absent), 3)}. {_PREDICT}",
                    kind="no_prediction",
                )
        if not needed.any():
            problem = "No selected row has a prediction of every model. Check that the files fit."
            raise InputError(problem, kind="nothing_predicted")
        if covers:
            rest = self.selected.sum() - needed.sum()
            left_out = f"; {rest:,} more have no prediction and are left out" if rest else ""
            self.truth.sheet.note(
                f"matched {needed.sum():,} rows with predictions{left_out}.", "matched_rows"
            )
            if rest:
                whose = " from some model" if len(covers) > 1 and self._reader.common_ids else ""
                self.leave_out(needed, "no_prediction", f"had no prediction{whose}")
        pairs = [pair.within(needed) for _, pair in self._models]
        sides = list(self.sides)
        if pairs:  # the first model's file may name the patients
            first, (model_rows, rows) = self._models[0][0], pairs[0]
            order = stable_order(model_rows)  # the file's, so that a whole file is not copied
            sheet = first.sheet.take(model_rows[order])
            sides.append(SideTable(sheet, self.truth, (), rows[order], first.source))
        return RowAttributes(sides, np.flatnonzero(needed), self.provenance), pairs


_PREDICT = f"Add the predictions, or score only the ids that all files have with {COMMON_IDS}."


def _among(rows: Ints, count: int) -> Bools:
    """Which of `count` rows are among `rows`, in which -1 is none."""
    return np.bincount(rows[rows >= 0], minlength=count) > 0
