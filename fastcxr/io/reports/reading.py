"""Reference and generated reports from files, with their finding labels, joined by id."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, cast, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Bools, Floats
from fastcxr.data.cohort import StudySample
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.patients import as_array
from fastcxr.io.formats.frames import NamedFrame, is_frame
from fastcxr.io.formats.sources import PathLike, model_names
from fastcxr.io.labels.given_names import given_labels
from fastcxr.io.matching.join import SELECTION_PARAMETERS, Join, Paths, Where
from fastcxr.io.matching.links import Link
from fastcxr.io.reader import Reader, TableSource, reader_with, with_role
from fastcxr.io.reports.joining import (
    check_each_once,
    joins_by_id,
    lined_up,
    link_by_region,
    merged_references,
    offering_positions,
    without_unselected_repeats,
)
from fastcxr.io.reports.layouts import read_sheet
from fastcxr.io.reports.report_file import (
    ReportFile,
    is_marked,
    read_finding_labels,
    with_labels_named,
)
from fastcxr.io.reports.score_files import ScorePaths, read_score_files, scores_of_models
from fastcxr.io.reports.sides import settle_texts
from fastcxr.io.reports.texts import check_is_text, read_hypotheses, read_texts
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided
from fastcxr.text.finding_f1 import ClassCodes
from fastcxr.text.inputs.finding_labels import FINDINGS
from fastcxr.text.inputs.report_set import ReferenceLabels, ReferenceList
from fastcxr.text.inputs.report_set import ReportSet as ReportSet

# What files can hold, and the metric that scores it by default.
_METRICS_OF = {"text": "meteor", "labels": "report_f1", "graphs": "radgraph_f1"}


@with_parameters(SELECTION_PARAMETERS)
def read_reports(
    reference: TableSource | None,
    *generated: TableSource | Mapping[str, TableSource],
    scores: ScorePaths = (),
    labels: str | Sequence[str] | None = None,
    class_codes: ClassCodes | None = None,
    subset: TableSource | None = None,
    metadata: Paths = (),
    where: Where = None,
    by_position: bool = False,
    lines: bool = False,
    empty_references: Literal["drop", "score"] | None = None,
    only: str | Sequence[str] = (),
    columns: Mapping[str, Any] | None = None,
    reader: Reader | None = None,
) -> ReportSet:
    """Read reference reports, their labels or their graphs, and join each model's file to them.

    Parameters
    ----------
    reference : path, data frame or None
        A table, a JSON file or one report on each line. None reads only `scores`.
    *generated : path, data frame, or mapping from model to one of these
        A file or frame for each model. With none, the reference's file holds both sides. If it
        holds both sides anyway, it is the first model.
    scores : path or data frame, or a list of them and of (model, path) pairs, optional
        Tables of the scores that other tools gave each report.
    labels : "chexbert" or list of str, optional
        The order of the 14 findings, where labels are lists of numbers or have no header.
    class_codes : {"reference", "generated", "both"}, optional
        That side's labels are CheXbert's classes, 0 to 3. They are returned as 1, 0, -1 and NaN.
    by_position : bool, default False
        Pair rows by their order, even if a file has ids. Files without any are paired so anyway.
    lines : bool, default False
        Each line of a text file is a report, even if it looks like a table's row.
    empty_references : {"drop", "score"}, optional
        Leave out the pairs whose reference is empty, or keep them. By default they are an error.
    only : {"text", "labels", "graphs"} or a list of these, optional
        What to read. By default, all that the files hold; every model must then hold the same.

    Returns
    -------
    ReportSet
        The reports that the models have, in the reference's order.

    Examples
    --------
    >>> import fastcxr as fx, polars as pl
    >>> truth = pl.DataFrame({"id": ["a", "b"], "report": ["No effusion.", "Clear lungs."]})
    >>> ours = pl.DataFrame({"id": ["b", "a"], "report": ["Clear lungs.", "Small effusion."]})
    >>> round(fx.bleu(fx.io.read_reports(truth, {"ours": ours}), "ours", order=1), 3)
    0.75
    """
    check_choice("class_codes", class_codes, (*get_args(ClassCodes), None))
    check_choice("empty_references", empty_references, ("drop", "score", None))
    only = [only] if isinstance(only, str) else only
    for what in only:
        check_choice("only", what, _METRICS_OF)
    reader = reader_with(reader, columns)
    wanted = only or _METRICS_OF
    scores = [scores] if is_frame(scores) else scores
    truth, models = _open(
        with_role(reference, "reference"),
        _by_model(generated),
        bool(scores),
        labels,
        lines,
        wanted,
        reader,
    )
    parts = read_score_files(scores, list(models), reader)
    truth = truth or parts[0].file
    lacking = _lacking(truth, list(models.values()), only, has_scores=bool(parts))
    others = [*models.values(), *(part.file for part in parts)]
    sheets = [file.sheet for file in others]
    by_id = not by_position and joins_by_id(truth, others)
    if not by_id:
        truth, *others = lined_up([truth, *others], by_position)
    elif where and not truth.keys().is_unique().all():
        n_notes = len(reader.notes)
        selected = Join(truth.keyed, reader, None, metadata, where, models=sheets).selected
        truth = without_unselected_repeats(truth, selected)
        del reader.notes[n_notes:]  # the join below makes them again
    references = read_texts(truth.sheet, truth.text_columns) if "text" not in lacking else []
    if by_id:
        is_apart = all(file.sheet.name != truth.sheet.name for file in models.values())
        may_repeat = is_apart and _METRICS_OF.keys() - lacking.keys() == {"text"}
        truth, references = merged_references(truth, references, may_repeat)

    join = Join(truth.keyed, reader, subset, metadata, where, models=sheets)
    is_empty = np.fromiter(map(len, references), int) == 0
    if empty_references == "drop" and (count := np.count_nonzero(is_empty)):
        join.leave_out(~is_empty, "empty_reference", "had an empty reference")
        truth.sheet.note(f"left out {count:,} reports whose reference is empty.", "left_out")
    for file in others:
        link = link_by_region(file, truth) if by_id else Link(np.arange(len(truth.sheet)))
        with offering_positions(file, truth):
            join.add(file.keyed, link)
    about, pairs = join.finish()
    truth = truth.take(about.rows)
    if not by_position:
        check_each_once(truth)
    if references and not empty_references and is_empty[about.rows].any():
        raise _empty_references(truth, is_empty[about.rows])
    joined = (file.take(rows) for file, (rows, _) in zip(others, pairs, strict=True))
    models = {name: next(joined) for name in models}
    parts = [part._replace(file=next(joined)) for part in parts]

    def having(what: str) -> dict[str, ReportFile]:
        return {} if what in lacking else models

    def labels_of(file: ReportFile, role: str) -> Floats:
        return read_finding_labels(file.sheet, file.label_columns, class_codes in (role, "both"))

    hypotheses = {
        name: read_hypotheses(f.sheet, f.text_columns) for name, f in having("text").items()
    }
    if references:
        references = [references[row] or [""] for row in about.rows.tolist()]
        if several := np.count_nonzero(np.fromiter(map(len, references), int) > 1):
            truth.sheet.note(f"{several:,} reports have several references.")
        for name, texts in hypotheses.items():
            if all(map(list.__contains__, references, texts)):
                models[name].sheet.note("its reports all equal their references.", "implausible")
    keys = truth.keys()
    example = truth.sheet.find("example", ()) or (truth.region_column and truth.id_column)
    ids = keys if truth.id_column and keys.is_unique().all() else None
    sample = StudySample(ids, about.patients(), about, about.provenance)
    true_labels = labels_of(truth, "reference") if having("labels") else None
    reports = ReportSet(
        sample=sample,
        references=ReferenceList(references, sample) if references else None,
        hypotheses=hypotheses,
        labels=FINDINGS,
        reference_labels=None if true_labels is None else ReferenceLabels.of(true_labels, sample),
        generated_labels={name: labels_of(f, "generated") for name, f in having("labels").items()},
        reference_graphs=ReferenceList(truth.graphs(), sample) if having("graphs") else None,
        generated_graphs={name: file.graphs() for name, file in having("graphs").items()},
        scores=scores_of_models(parts, models or dict.fromkeys(str(part.model) for part in parts)),
        example=as_array(truth.sheet.ids(example)) if example else None,
        notes=tuple(reader.notes),
        _lacking=lacking,
    )
    reader.check_columns(columns or ())
    return reports


def _by_model(
    generated: Sequence[TableSource | Mapping[str, TableSource]],
) -> list[tuple[str | None, TableSource]]:
    """Each model's name and table. A file that was given no name is named after itself, later."""
    models: list[tuple[str | None, TableSource]] = []
    for position, given in enumerate(generated, 1):
        if isinstance(given, Mapping):
            models += [(str(name), with_role(table, str(name))) for name, table in given.items()]
        elif is_frame(given):
            name = "model" if len(generated) == 1 else f"model {position}"
            models.append((name, with_role(given, name)))
        else:
            models.append((None, given))
    return models


def _names(models: Sequence[tuple[str | None, TableSource]]) -> list[str]:
    paths = [table for name, table in models if name is None]
    of_files = iter(model_names(cast(list[PathLike], paths)))
    names = [next(of_files) if name is None else name for name, _ in models]
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        problem = f"Two models are called {repeated[0]!r}."
        raise InputError(f"{problem} Name them all in one mapping.", kind="option")
    return names


def _is_same_table(one: TableSource, other: TableSource) -> bool:
    if isinstance(one, str | os.PathLike) and isinstance(other, str | os.PathLike):
        return os.fspath(one) == os.fspath(other)
    return (
        isinstance(one, NamedFrame) and isinstance(other, NamedFrame) and one.frame is other.frame
    )


def _open(
    reference: TableSource | None,
    generated: Sequence[tuple[str | None, TableSource]],
    has_scores: bool,
    labels: str | Sequence[str] | None,
    lines: bool,
    wanted: Collection[str],
    reader: Reader,
) -> tuple[ReportFile | None, dict[str, ReportFile]]:
    """The reference's file and each model's. With scores, there need be neither."""
    if reference is None:
        if generated or not has_scores:
            raise InputError(
                f"Pass a file of references, or only {option('scores')}.", kind="option"
            )
        return None, {}
    is_reference = [_is_same_table(table, reference) for _, table in generated]
    paths = [reference, *(table for _, table in generated if not _is_same_table(table, reference))]
    sheets = [read_sheet(path, reader, lines) for path in paths]
    first, *others = _with_labels(sheets, labels, reader)
    holds_both = any(is_reference) or not generated
    texts = settle_texts(first, others, holds_both, "text" in wanted)
    truth = ReportFile.of(first, "reference", texts.references)
    beside = ReportFile.of(first, "generated", texts.beside if texts.references else [], truth)
    apart = (
        ReportFile.of(sheet, "generated", columns)
        for sheet, columns in zip(others, texts.generated, strict=True)
    )
    if holds_both and not beside.holds:
        if generated:
            first.note("it holds one side only, so it is scored against itself.")
            beside = truth
        elif has_scores:
            return truth, {}
        else:
            raise InputError(
                f"{first.name} has no generated reports beside its references. Its columns: "
                f"{listing(map(repr, first.columns), 20)}. Pass their file too, or name "
                f"their column with {column_option('generated')}.",
                kind="no_column",
            )
    files = [beside if is_first else next(apart) for is_first in is_reference]
    if not any(is_reference) and (holds_both or _is_a_model(beside, wanted)):
        if generated:
            first.note("it holds generated reports too, so it is the first model.", "guess")
        name = ("first model" if generated else "model") if is_frame(reference) else None
        generated, files = [(name, reference), *generated], [beside, *files]
    return truth, _model_for_each_column(dict(zip(_names(generated), files, strict=True)))


def _is_a_model(beside: ReportFile, wanted: Collection[str]) -> bool:
    """Whether the references' file, followed by other models', holds a model itself."""
    labels = beside.label_columns.values()
    has_labels = len(labels) == len(FINDINGS) and all(is_marked(c, "generated") for c in labels)
    return any(what in wanted and (what != "labels" or has_labels) for what in beside.holds)


def _with_labels(
    sheets: list[InputSheet], labels: str | Sequence[str] | None, reader: Reader
) -> list[InputSheet]:
    is_chexbert = labels in ("chexbert", ["chexbert"])
    if not (names := FINDINGS if is_chexbert else given_labels(labels, reader)):
        return sheets
    named = [with_labels_named(sheet, names) for sheet in sheets]
    if all(new.columns == old.columns for new, old in zip(named, sheets, strict=True)):
        problem = f"{option('labels')} names labels that have no names, and no file has such."
        raise InputError(f"{problem} Leave it out.", kind="unused_override")
    return named


def _model_for_each_column(files: Mapping[str, ReportFile]) -> dict[str, ReportFile]:
    """Where several columns of generated reports were named. The file's labels fit none of them."""
    models = {}
    for name, file in files.items():
        if len(columns := file.sheet.chosen("generated")) < 2 or file.text_columns != columns:
            models[name] = file
            continue
        for column in columns:
            model = replace(file, text_columns=[column], label_columns={}, graph_column=None)
            models[f"{name}/{column}" if len(files) > 1 else column] = model
    return models


def _lacking(
    truth: ReportFile, models: Sequence[ReportFile], only: Collection[str], has_scores: bool
) -> dict[str, str]:
    """Why text, labels or graphs cannot be scored. It is an error if nothing can."""
    if not models:
        return dict.fromkeys(_METRICS_OF, "Pass a file of generated reports.")
    of_truth, of_models = truth.lacking("reference"), [f.lacking("generated") for f in models]
    why = {what: cause for causes in (*of_models[::-1], of_truth) for what, cause in causes.items()}
    if only:
        why = {what: "It was not read." for what in _METRICS_OF if what not in only} | why
    if "text" not in why:
        for file in (truth, *models):
            for column in file.text_columns:
                check_is_text(file.sheet, column)
    if only:
        return why
    if len(why) == len(_METRICS_OF) and not has_scores:
        problem = f"There is neither text nor labels to score. {why['text']} {why['labels']}"
        raise InputError(problem, kind="no_column")
    for what, cause in why.items():
        if what not in of_truth and any(what in file.holds for file in models):
            raise _uneven(what, cause, [other for other in _METRICS_OF if other not in why])
        if what != "graphs" and any(what in file.holds for file in (truth, *models)):
            truth.sheet.reader.note(f"The {what} cannot be scored: {cause}", "not_scored")
    return why


def _uneven(what: str, cause: str, shared: Sequence[str]) -> InputError:
    """The error for a model that lacks what the references, and the other models, have."""
    problem = f"The {what} cannot be scored for every model. {cause}"
    if shared:
        metrics = ",".join(_METRICS_OF[other] for other in shared)
        flags = option("only", python=f"only={list(shared)!r}", flag=f"--metric {metrics}")
        problem += f" To score only what every model has, pass {flags}."
    return InputError(problem, kind="no_column")


def _empty_references(truth: ReportFile, is_empty: Bools) -> InputError:
    problem = (
        f"{truth.sheet.place(int(is_empty.argmax()), truth.text_columns[0])}: the reference is "
        f"empty ({is_empty.sum():,} of {len(is_empty):,} are), so no report can match it."
    )
    rules = {"drop": "such pairs are to be left out", "score": "they are to count as misses"}
    readings = (Reading(None, rules[rule], option("empty_references", rule)) for rule in rules)
    return undecided(problem, readings, kind="blank")
