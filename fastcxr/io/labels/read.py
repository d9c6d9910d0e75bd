"""`read_labels`: tables of labels and predictions, joined by id and by the findings' names.

It reads the truth (`truth.py`), finds each model's columns (`predictions.py`), chooses the findings
to score (`scored_findings.py`), and joins the rows (`Join`).
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.classification.inputs.prepare import Missing, is_label
from fastcxr.data.cohort import Cohort, Rule
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.findings import CHEXPERT_14, NIH_14, name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.frames import DataFrame, NamedFrame, is_frame
from fastcxr.io.formats.sources import model_names
from fastcxr.io.labels import label_columns as roles
from fastcxr.io.labels.classes import has_one_class
from fastcxr.io.labels.given_names import LabelNames, given_labels
from fastcxr.io.labels.label_table import LabelRules, LabelTable, Vote, blank_policy, blank_rule
from fastcxr.io.labels.predictions import (
    BY_POSITION,
    PredictionFile,
    holds_predictions,
    predicted_names,
)
from fastcxr.io.labels.scored_findings import (
    has_the_same_layout,
    holds_a_model,
    named_truth,
    scored_findings,
)
from fastcxr.io.labels.truth import narrowed, read_truth, with_rows_as_images
from fastcxr.io.matching.ids import positions
from fastcxr.io.matching.join import SELECTION_PARAMETERS, Join, Paired, Paths, Where
from fastcxr.io.matching.links import Link
from fastcxr.io.reader import Reader, TableSource, check_table, reader_with, with_role
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.results.description import describe_labels

Aggregate = Literal["max", "mean"]
Predictions: TypeAlias = TableSource | Mapping[str, TableSource]

EXPECTED = (*roles.FINDING_COLUMNS, *roles.SCORE_COLUMNS, "y true", *NIH_14, *CHEXPERT_14)


@with_parameters(SELECTION_PARAMETERS)
def read_labels(
    truth: TableSource,
    *predictions: Predictions,
    labels: LabelNames = None,
    subset: TableSource | None = None,
    metadata: Paths = (),
    where: Where = None,
    missing: Missing | None = None,
    aggregate: Aggregate = "max",
    vote: Vote = "majority",
    truth_threshold: float | None = None,
    by_position: bool = False,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    reader: Reader | None = None,
) -> Cohort:
    """Read a table of labels, and join each model's predictions to it.

    Parameters
    ----------
    truth : path or data frame
        The table of labels. A data frame that is passed alone may hold the predictions too.
    *predictions : paths, data frames, or a mapping from each model's name to one
        A table for each model. For truth and predictions in one file, pass its path twice.
    labels : list of str, str or path, optional
        The findings, a named set ("nih14", "nih8", "chexpert14", "chexpert5" or "vinbigdata"), or
        a file of names. By default, the findings that the models predict. Where the truth
        names classes and a model has one score, the class that the score is for.
    missing : "negative" or "drop", optional
        What a blank label or decision means. By default it is negative in a CheXpert-style file,
        and dropped in PadChest.
    aggregate : "max" or "mean"
        How the scores of a study's images become the study's score.
    vote : "majority", "any" or "all"
        How several readers' rows for one image become its labels.
    truth_threshold : float, optional
        For a truth of grades or shares of readers: the lowest value that is positive.
    by_position : bool
        Pair rows or columns by their order where a table has no ids or no names for them.

    Returns
    -------
    Cohort
        The labels, each model's scores, the patients and the attributes, with the same rows.

    Examples
    --------
    >>> import polars as pl
    >>> truth = pl.DataFrame({"id": ["a", "b"], "person": [7, 7], "Edema": [1, 0]})
    >>> new = pl.DataFrame({"id": ["b", "a"], "Edema": [0.2, 0.9]})
    >>> read_labels(truth, {"new": new}, columns={"patient": "person"})
    Cohort(2 rows; Edema; models: new)
    """
    check_choice("aggregate", aggregate, get_args(Aggregate))
    rules = checked_rules(vote, missing, truth_threshold)
    reader = reader_with(reader, columns)
    tables = read_tables(truth, predictions, labels, where, rules, by_position, reader)
    model_sheets = [model.sheet for model in tables.models.values()]
    join = Join(tables.truth, reader, subset, metadata, where, models=model_sheets)
    cohort = _CohortBuilder(tables, join, reader, rules, aggregate, by_position).cohort()
    reader.check_columns(columns or ())
    return cohort


def checked_rules(vote: Vote, missing: Missing | None, threshold: float | None) -> LabelRules:
    check_choice("missing", missing, (*get_args(Missing), None))
    check_choice("vote", vote, get_args(Vote))
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold < math.inf):
        problem = f"{option('truth_threshold', threshold)} must be a number above 0."
        raise InputError(problem, kind="option")
    return LabelRules(vote, missing, threshold)


class LabelTables(NamedTuple):
    """The truth and the models, before their rows are joined."""

    truth: LabelTable
    models: dict[str, LabelTable]
    findings: list[str]  # those to score, as the truth names them
    unasked: tuple[str, ...] = ()  # models found in the truth's table, which was passed only once


def read_tables(
    truth: TableSource,
    predictions: Sequence[Predictions],
    labels: LabelNames,
    where: Where,
    rules: LabelRules,
    by_position: bool,
    reader: Reader,
    keyed: Callable[[InputSheet], InputSheet] = lambda sheet: sheet,
) -> LabelTables:
    """`keyed` may change a table's ids."""
    others = [name for role, names in reader.columns.items() if role != "score" for name in names]
    read_as_text = set(map(name_key, [*others, *(where or ())]))

    def may_be_scores(column: str) -> bool:
        return name_key(column) not in read_as_text and not roles.is_metadata(column)

    def read_sheet(table: TableSource, expected: Sequence[str], *, is_truth: bool) -> InputSheet:
        sheet = reader.table(
            table, expect=expected, may_be_scores=may_be_scores, may_hold_labels=True
        )
        return narrowed(keyed(sheet), where, is_truth=is_truth)

    truth_sheet = read_sheet(with_role(truth, "truth"), EXPECTED, is_truth=True)
    if not predictions and is_frame(truth) and holds_predictions(truth_sheet, rules):
        predictions = [truth]
    tables = _by_name(predictions)
    if all(_is_same_table(table, truth) for table in tables.values()):
        truth_sheet = with_rows_as_images(truth_sheet)
    expected = (*EXPECTED, *roles.value_columns(truth_sheet, truth_sheet.id_column()))

    def model_sheet(name: str, table: TableSource) -> InputSheet:
        if _is_same_table(table, truth):
            return truth_sheet
        named = NamedFrame(f"the frame of {name!r}", table) if is_frame(table) else table
        return read_sheet(named, expected, is_truth=False)

    sheets = {name: model_sheet(name, table) for name, table in tables.items()}
    combined = truth_sheet in sheets.values()
    given = given_labels(labels, reader)
    predicted = [
        name for sheet in sheets.values() for name in predicted_names(sheet, sheet is truth_sheet)
    ]
    true = read_truth(
        truth_sheet, rules, predicted=predicted if sheets else None, combined=combined
    )
    true, wanted = named_truth(true, given, predicted, by_position)
    files = {
        name: PredictionFile(sheet, true, wanted, rules, by_position)
        for name, sheet in sheets.items()
    }
    models: dict[str, LabelTable] = {}
    for name, file in files.items():
        models |= _models_of(file, name, among_others=len(files) > 1)
    findings = scored_findings(true, models, wanted)
    if combined or not files:
        return LabelTables(true, models, findings)

    # Each of several tables may hold the truth and one model, as in read_labels(a, b).
    first = PredictionFile(truth_sheet, true, wanted or findings, rules, by_position)
    for file in files.values() if has_the_same_layout(first, models) else ():
        file.check_same_truth()
    user_named_the_models = any(isinstance(given, Mapping) for given in predictions)
    if user_named_the_models or not holds_a_model(first, models, findings):
        return LabelTables(true, models, findings)
    truth_sheet.note("it holds predictions too, which are scored as the first model.", "columns")
    name = "first model" if is_frame(truth) else next(iter(_by_name([truth, *predictions])))
    unasked = _models_of(first, name, among_others=True)
    return LabelTables(true, unasked | models, findings, tuple(unasked))


def _is_same_table(one: TableSource, other: TableSource) -> bool:
    if isinstance(one, str | os.PathLike) and isinstance(other, str | os.PathLike):
        return bool(os.fspath(one) == os.fspath(other))
    return one is other


def _by_name(predictions: Sequence[Predictions]) -> dict[str, TableSource]:
    """Each table under the user's name for it, or its file's. Other frames are numbered."""
    unnamed = [check_table(given) for given in predictions if not isinstance(given, Mapping)]
    file_names = iter(
        model_names([path for path in unnamed if isinstance(path, str | os.PathLike)])
    )
    tables: dict[str, TableSource] = {}
    for number, given in enumerate(predictions, 1):
        if isinstance(given, Mapping):
            named = given
        elif is_frame(given):
            named = {f"model {number}" if len(predictions) > 1 else "model": given}
        else:
            named = {next(file_names): given}
        for name, table in named.items():
            if str(name) in tables:
                raise InputError(f"Two models are called {name!r}. Rename one.", kind="option")
            tables[str(name)] = check_table(table)
    return tables


def _models_of(file: PredictionFile, name: str, *, among_others: bool) -> dict[str, LabelTable]:
    """A model has its table's name, or its column's if the table holds several."""
    models = file.models()
    if len(models) == 1:
        return {name: next(iter(models.values()))}
    prefix = f"{name}/" if among_others else ""
    return {prefix + column: model for column, model in models.items()}


@dataclass
class _CohortBuilder:
    """Joins the models' rows to the truth's. It stays with the cohort, to match later frames."""

    tables: LabelTables
    join: Join
    reader: Reader
    rules: LabelRules
    aggregate: Aggregate
    by_position: bool

    def cohort(self) -> Cohort:
        truth, models, findings, unasked = self.tables
        asked = [name for name in models if name not in unasked]
        for name in asked:
            self.join.add(models[name], self._link_by_order(models[name]), studies=True)
        attributes, paired = self.join.finish()
        rows, pairs = attributes.rows, dict(zip(asked, paired, strict=True))
        for name in unasked:  # scored on the rows that the others predict
            pairs[name] = Paired(positions(truth.ids.gather(rows), models[name].ids), rows)

        y_true = truth.labels(findings, rows, self.reader.label_type)
        blanks, missing = np.isnan(y_true), self.rules.missing
        if models or truth.blank_is_negative or truth.blank == "drop":
            missing = blank_policy(truth, blanks, findings, rows, missing)
        applied = [*truth.rules, *blank_rule(blanks, missing)]
        del blanks
        # That PadChest's blank rows are dropped says nothing about a model's blanks.
        blank_decisions = self.rules.missing if missing == "drop" else missing

        def scores_of(name: str, columns: Sequence[str]) -> Floats:
            scores, rules = self._scores(models[name], pairs[name], columns, blank_decisions)
            applied.extend(rules)
            return scores

        y_score = {name: scores_of(name, findings) for name in models}
        for scores in y_score.values() if blank_decisions == "drop" else ():
            skipped = np.isnan(scores)  # left out for every model, so that all have the same cases
            y_true[skipped], scores[skipped] = np.nan, 0
        one_class = has_one_class(truth, findings, y_true, y_score.values())
        if one_class and any(model.other_classes for model in models.values()):
            others = {
                name: {
                    other: np.nan_to_num(scores_of(name, [other])[:, 0])
                    for other in model.other_classes
                }
                for name, model in models.items()
            }
            findings, y_true, y_score = _with_other_classes(findings, y_true, y_score, others)

        provenance = attributes.provenance.with_rules(*applied)
        sample = replace(attributes, provenance=provenance).sample(truth)
        notes = tuple(self.reader.notes)
        self._labels, self._applied = findings, provenance.rules
        return Cohort(
            sample,
            tuple(findings),
            y_true,
            y_score,
            missing,
            one_class,
            notes,
            self.match,
            describe_labels,
        )

    def match(self, frame: DataFrame, labels: Sequence[str] | None = None) -> Floats:
        """Another model's scores as (rows, labels), matched as if `read_labels` had read them."""
        truth, findings = self.tables.truth, list(labels or self._labels)
        sheet = self.reader.table(with_role(frame, "predictions"))
        if sheet.id_column() is None and truth.id_column is not None and not self.by_position:
            raise sheet.lacks("id", "If its rows are in the cohort's order, pass .to_numpy().")
        wanted = [name for name in findings if name in truth.columns]
        models = PredictionFile(sheet, truth, wanted, self.rules, self.by_position).models()
        scored_findings(truth, models, wanted)
        model = next(iter(models.values()))
        if len(models) > 1 or model.other_classes or wanted != findings:
            raise _needs_reading(sheet, "holds other models or classes than the truth has")
        link = self.join.rows_in_order(sheet) if model.id_column is None else None
        pair = self.join.pair_with_selected(model, link)
        scores, rules = self._scores(model, pair, findings, self.rules.missing)
        if np.isnan(scores).any() or not set(rules) <= set(self._applied):
            raise _needs_reading(sheet, "has blanks, or several images for each study")
        return scores

    def _link_by_order(self, model: LabelTable) -> Link | None:
        """How a table without ids meets the truth. None where both have ids."""
        truth = self.tables.truth
        if model.id_column is None and model.sheet.name == truth.sheet.name:
            return Link(np.arange(len(model.sheet)))
        without_ids = [table for table in (model, truth) if table.id_column is None]
        if without_ids and not self.by_position:
            raise without_ids[0].sheet.lacks("id", f"If its rows are in order, pass {BY_POSITION}.")
        return self.join.rows_in_order(model.sheet) if without_ids else None

    def _scores(
        self, model: LabelTable, pair: Paired, findings: Sequence[str], missing: Missing | None
    ) -> tuple[Floats, list[Rule]]:
        """A model's (rows, findings), and the rules that it took to get them."""
        rows, rules = pair.model_rows, []
        studies = _Studies(pair.rows, self.aggregate)

        @cache
        def with_gaps_settled() -> tuple[Floats, Bools]:
            """All the cells, which together show what a blank or -1 means, and the uncertain."""
            cells = model.values(findings, rows)
            if np.isnan(cells).any():
                rules.append(_fill_blank_decisions(model, cells, findings, rows, missing))
            uncertain = cells == -1
            uncertain &= uncertain.any() and is_label(cells).all()
            if studies.have_several_images and self.aggregate == "mean":
                remedy = f"Pass {option('aggregate', 'max')}."
                problem = f"-1 means uncertain, which has no mean. {remedy}"
                model.refuse(uncertain, findings, rows, "uncertain_mean", problem)
            return cells, uncertain

        # One finding at a time: all the images' scores at once would take the most memory.
        scores = np.empty((len(findings), len(studies.first_images)))
        for at, of_images in enumerate(model.each_column(findings, rows)):
            if np.isnan(of_images).any() or (of_images == -1).any():
                cells, uncertain = with_gaps_settled()
                scores[at] = studies.of_decisions(cells[:, at], uncertain[:, at])
            else:
                scores[at] = studies.of_scores(of_images)
        if studies.have_several_images:
            statistic = "maximum" if self.aggregate == "max" else "mean"
            model.sheet.note(
                f"{len(rows):,} images meet {scores.shape[1]:,} studies; each study takes the "
                f"{statistic} of its images' scores ({option('aggregate')}).",
                "aggregate",
            )
            sentence = f"Each study took the {statistic} of its images' scores."
            rules.append(Rule("aggregate", self.aggregate, sentence))
        return scores.T, rules


class _Studies:
    """Makes each study's score from those of its images, which are consecutive."""

    def __init__(self, study_of_image: Ints, aggregate: Aggregate) -> None:
        is_first = np.diff(study_of_image, prepend=-1) != 0
        self.first_images, self._later_images = np.flatnonzero(is_first), np.flatnonzero(~is_first)
        self._study_of_later = self._later_images - np.arange(1, len(self._later_images) + 1)
        self.have_several_images = len(self._later_images) > 0
        self._aggregate = aggregate

    def of_scores(self, scores: Floats) -> Floats:
        if not self.have_several_images:
            return scores
        if self._aggregate == "mean":
            n_images = np.diff(self.first_images, append=len(scores))
            return np.add.reduceat(scores, self.first_images) / n_images
        # `np.fmax.reduceat` is slow where a study has only one or two images.
        highest = scores.take(self.first_images)
        np.fmax.at(highest, self._study_of_later, scores.take(self._later_images))
        return highest

    def of_decisions(self, decisions: Floats, uncertain: Bools) -> Floats:
        """An uncertain image outweighs a negative one."""
        combined = self.of_scores(decisions)
        any_uncertain = np.logical_or.reduceat(uncertain, self.first_images)
        return np.where((combined == 0) & any_uncertain, -1, combined)


def _needs_reading(sheet: InputSheet, cause: str) -> InputError:
    return InputError(
        f"{sheet.name} {cause}, which changes the cohort. Pass it to read_labels with the truth, "
        "as in read_labels(truth, {'new': frame}).",
        kind="option",
    )


def _fill_blank_decisions(
    model: LabelTable, scores: Floats, findings: Sequence[str], rows: Ints, missing: Missing | None
) -> Rule:
    """Make blank decisions negative, or keep them as NaN to be dropped. A blank score stops."""
    blank = np.isnan(scores)
    if not is_label(scores).all():
        problem = "the score is blank or NaN. Fill it in, or delete the row."
        model.refuse(blank, findings, rows, "blank_score", problem)
    if missing is None and not model.blank_is_negative:
        problem = (
            f"the decision is blank. Pass {option('missing', 'negative')} if that means no, or "
            f"{option('missing', 'drop')} to leave the case out."
        )
        model.refuse(blank, findings, rows, "blank_score", problem)
    fate = "are left out" if missing == "drop" else "count as negative"
    model.sheet.note(
        f"{blank.sum():,} blank decisions {fate} ({option('missing')}).", "blank_label"
    )
    if missing == "drop":
        return Rule("missing", "drop", "A case with a blank decision was left out for every model.")
    scores[blank] = 0
    return Rule("missing", "negative", "Blank decisions counted as negative.")


def _with_other_classes(
    findings: list[str],
    y_true: Floats,
    y_score: dict[str, Floats],
    others: dict[str, dict[str, Floats]],
) -> tuple[list[str], Floats, dict[str, Floats]]:
    """With a column for each class that only some model has. `others` has their scores."""
    added = list(dict.fromkeys(name for classes in others.values() for name in classes))
    limits.check_shape("The predictions", len(y_true), len(findings) + len(added))
    never_true = y_true[:, 0] * 0  # a blank stays blank
    widened = {}
    for model, scores in y_score.items():
        never_chosen = np.full(len(scores), min(scores.min(), 0))
        columns = (others[model].get(name, never_chosen) for name in added)
        widened[model] = np.column_stack([scores, *columns])
    return [*findings, *added], np.column_stack([y_true, *[never_true] * len(added)]), widened
