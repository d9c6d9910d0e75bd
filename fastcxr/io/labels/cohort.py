"""Labels and predictions from files, joined by id and by the findings' names."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.classification.inputs import Missing, is_label
from fastcxr.data.cohort import Cohort, Rule
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.findings import CHEXPERT_14, NIH_14
from fastcxr.io.formats import limits
from fastcxr.io.formats.sheet import InputSheet
from fastcxr.io.formats.sources import PathLike, model_names
from fastcxr.io.labels import label_columns as roles
from fastcxr.io.labels.classes import has_one_class
from fastcxr.io.labels.label_table import Findings, LabelRules, Vote, blank_policy
from fastcxr.io.labels.layouts import narrowed, read_truth
from fastcxr.io.labels.names import LabelNames, given_labels
from fastcxr.io.labels.pairing import (
    has_the_same_layout,
    holds_a_model,
    named_truth,
    scored_findings,
)
from fastcxr.io.labels.predictions import BY_POSITION, PredictionFile, predicted_names
from fastcxr.io.matching.ids import positions
from fastcxr.io.matching.joining import Link
from fastcxr.io.matching.selection import SELECTION_PARAMETERS, Join, Paired, Paths, Where
from fastcxr.io.reader import Reader

Aggregate = Literal["max", "mean"]

EXPECTED = (*roles.FINDING_COLUMNS, *roles.SCORE_COLUMNS, "y true", *NIH_14, *CHEXPERT_14)


@with_parameters(SELECTION_PARAMETERS)
def read_labels(
    truth: PathLike,
    *predictions: PathLike,
    labels: LabelNames = None,
    subset: PathLike | None = None,
    metadata: Paths = (),
    where: Where = None,
    missing: Missing | None = None,
    aggregate: Aggregate = "max",
    vote: Vote = "majority",
    truth_threshold: float | None = None,
    by_position: bool = False,
    reader: Reader | None = None,
) -> Cohort:
    """Read a file of labels, and join each file of predictions to it.

    Parameters
    ----------
    truth : path
        The table of labels.
    *predictions : paths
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
        Pair rows or columns by their order where a file has no ids or no names for them.

    Returns
    -------
    Cohort
        The labels, each model's scores and the patients, with the same rows.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "fold1.csv")
    >>> _ = path.write_text("id,Edema,Edema_prob\\na,1,0.9\\nb,0,0.2\\n")
    >>> read_labels(path, path)
    Cohort(2 rows; Edema; models: fold1)
    """
    check_choice("aggregate", aggregate, get_args(Aggregate))
    reader, rules = reader or Reader(), checked_rules(vote, missing, truth_threshold)
    found, models, names = read_findings(
        truth, predictions, labels, where, rules, by_position, reader
    )
    join = Join(found, reader, subset, metadata, where, models=[m.sheet for m in models.values()])
    # A model that the truth's file holds unasked is scored on the rows that the others predict.
    is_passed = any(os.fspath(path) == os.fspath(truth) for path in predictions)
    joined = {n: m for n, m in models.items() if is_passed or m.sheet.name != found.sheet.name}
    for scores in joined.values():
        link = None
        if scores.id_column is None and scores.sheet.name == found.sheet.name:
            link = Link(np.arange(len(scores.sheet)))
        elif by_position and None in (scores.id_column, found.id_column):
            link = join.rows_in_order(scores.sheet)
        elif lacking := next((file for file in (scores, found) if file.id_column is None), None):
            raise lacking.sheet.lacks("id", f"If its rows are in order, pass {BY_POSITION}.")
        join.add(scores, link, studies=True)
    about, paired = join.finish()
    pairs = dict(zip(joined, paired, strict=True))
    for name in models.keys() - joined.keys():
        pairs[name] = Paired(positions(found.ids.gather(about.rows), models[name].ids), about.rows)
    y_true = found.labels(names, about.rows)
    if models or found.blank_is_negative or found.blank == "drop":
        missing = blank_policy(found, np.isnan(y_true), names, about.rows, missing)
    # That PadChest's blank rows are dropped says nothing about a model's blanks.
    blank_decisions = rules.missing if missing == "drop" else missing

    def scores_of(model: str, findings: Sequence[str]) -> Floats:
        return _scores(models[model], pairs[model], findings, aggregate, blank_decisions)

    y_score = {model: scores_of(model, names) for model in models}
    for values in y_score.values() if blank_decisions == "drop" else ():
        undecided = np.isnan(values)  # left out for every model, so that all have the same cases
        y_true[undecided], values[undecided] = np.nan, 0
    one_class = has_one_class(found, names, y_true, y_score.values())
    if one_class and any(scores.other_classes for scores in models.values()):
        others = {
            model: {
                name: np.nan_to_num(scores_of(model, [name])[:, 0]) for name in scores.other_classes
            }
            for model, scores in models.items()
        }
        names, y_true, y_score = _with_other_classes(names, y_true, y_score, others)
    if any(len(pair.rows) > len(y_true) for pair in paired):
        rule = Rule("aggregate", aggregate, f"A study's score was the {aggregate} of its images'.")
        about = replace(about, provenance=about.provenance.with_rules(rule))
    sample = about.sample(found)
    return Cohort(sample, tuple(names), y_true, y_score, missing, one_class, tuple(reader.notes))


def checked_rules(vote: Vote, missing: Missing | None, threshold: float | None) -> LabelRules:
    check_choice("missing", missing, (*get_args(Missing), None))
    check_choice("vote", vote, get_args(Vote))
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold < math.inf):
        problem = f"{option('truth_threshold', threshold)} must be a number above 0."
        raise InputError(problem, kind="option")
    return LabelRules(vote, missing, threshold)


def read_findings(
    truth: PathLike,
    predictions: Sequence[PathLike],
    labels: LabelNames,
    where: Where,
    rules: LabelRules,
    by_position: bool,
    reader: Reader,
    keyed: Callable[[InputSheet], InputSheet] = lambda sheet: sheet,
) -> tuple[Findings, dict[str, Findings], list[str]]:
    """The truth, each model by its name, and the findings to score. `keyed` may change the ids."""
    sheet = narrowed(keyed(reader.table(truth, expect=EXPECTED)), where, is_truth=True)
    expected = (*EXPECTED, *roles.value_columns(sheet, sheet.id_column()))
    sheets = [
        sheet
        if os.fspath(path) == os.fspath(truth)
        else narrowed(keyed(reader.table(path, expect=expected)), where, is_truth=False)
        for path in predictions
    ]
    combined, given = any(other is sheet for other in sheets), given_labels(labels, reader)
    predicted = [name for other in sheets for name in predicted_names(other, other is sheet)]
    found = read_truth(sheet, rules, predicted=predicted if sheets else None, combined=combined)
    found, wanted = named_truth(found, given, predicted, by_position)
    files = [PredictionFile(other, found, wanted, rules, by_position) for other in sheets]
    models: dict[str, Findings] = {}
    for name, file in zip(model_names(predictions), files, strict=True):
        models |= _named(file.models(), name, len(files) > 1)
    names = scored_findings(found, models, wanted)
    if files and not combined:
        first = PredictionFile(sheet, found, wanted or names, rules, by_position)
        if holds_a_model(first, models, names):
            for file in files if has_the_same_layout(first, models) else ():
                file.check_same_truth()
            sheet.note("it holds predictions too, which are scored as the first model.", "columns")
            models = _named(first.models(), model_names([truth, *predictions])[0], True) | models
    return found, models, names


def _named(models: dict[str, Findings], file: str, among_files: bool) -> dict[str, Findings]:
    """A model is named after its file, or after its column if the file holds several."""
    prefix = f"{file}/" if among_files else ""
    return {file if len(models) == 1 else prefix + name: model for name, model in models.items()}


def _with_other_classes(
    names: list[str],
    y_true: Floats,
    y_score: dict[str, Floats],
    others: dict[str, dict[str, Floats]],
) -> tuple[list[str], Floats, dict[str, Floats]]:
    """With a column for each class that only some model has. `others` has their scores."""
    added = list(dict.fromkeys(name for classes in others.values() for name in classes))
    limits.check_shape("The predictions", len(y_true), len(names) + len(added))
    y_true = np.column_stack([y_true, *[y_true[:, 0] * 0] * len(added)])  # a blank stays blank
    widened = {}
    for model, scores in y_score.items():
        never = np.full(len(scores), min(scores.min(), 0))
        widened[model] = np.column_stack([scores, *(others[model].get(n, never) for n in added)])
    return [*names, *added], y_true, widened


def _scores(
    scores: Findings,
    pair: Paired,
    names: Sequence[str],
    aggregate: Aggregate,
    missing: Missing | None,
) -> Floats:
    values = scores.values(names, pair.own)
    if (blank := np.isnan(values)).any():
        problem = "the score is blank or NaN. Fill it in, or delete the row."
        if not is_label(values).all():
            scores.refuse(blank, names, pair.own, "blank_score", problem)
        if missing is None and not scores.blank_is_negative:
            problem = (
                f"the decision is blank. Pass {option('missing', 'negative')} if that means no, or "
                f"{option('missing', 'drop')} to leave the case out."
            )
            scores.refuse(blank, names, pair.own, "blank_score", problem)
        fate = "are left out" if missing == "drop" else "count as negative"
        scores.sheet.note(
            f"{blank.sum():,} blank decisions {fate} ({option('missing')}).", "blank_label"
        )
        values[blank] = np.nan if missing == "drop" else 0
    starts = np.flatnonzero(np.diff(pair.rows, prepend=-1))
    if len(starts) == len(values):
        return values
    scores.sheet.note(
        f"{len(values):,} images meet {len(starts):,} studies; each study takes the "
        f"{'maximum' if aggregate == 'max' else 'mean'} of its images' scores "
        f"({option('aggregate')}).",
        "aggregate",
    )
    unsure = (values == -1) & is_label(values).all()
    if aggregate == "mean":
        problem = f"-1 means uncertain, which has no mean. Pass {option('aggregate', 'max')}."
        scores.refuse(unsure, names, pair.own, "uncertain_mean", problem)
        return np.add.reduceat(values, starts) / np.diff(starts, append=len(values))[:, None]
    highest: Floats = np.fmax.reduceat(values, starts)
    highest[(highest == 0) & np.logical_or.reduceat(unsure, starts)] = -1  # it outweighs negative
    return highest
