"""Which findings are scored, and whether the truth's table holds a model to score too."""

from collections.abc import Mapping, Sequence

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.classification.inputs.prepare import is_label
from fastcxr.data.findings import LABEL_SETS, bare_key, name_key
from fastcxr.io.labels import label_columns as roles
from fastcxr.io.labels.classes import likely_misspellings, refuse_misspellings
from fastcxr.io.labels.label_table import LabelTable
from fastcxr.io.labels.predictions import PredictionFile, is_plain_score_name, no_names
from fastcxr.io.matching.finding_names import check_synonyms, is_generic, match_findings, true_names
from fastcxr.io.sheets.overrides import column_option, rename_option
from fastcxr.io.sheets.two_readings import Reading, undecided


def named_truth(
    truth: LabelTable,
    labels: Sequence[str],
    predicted: Sequence[str] = (),
    by_position: bool = False,
) -> tuple[LabelTable, list[str]]:
    """The truth under the user's names, and the findings that `labels` asks for."""
    if truth.sheet.reader.rename:
        truth = truth.renamed(true_names(truth.columns, predicted, truth.sheet.reader))
    truth = _with_given_names(truth, predicted, labels, by_position)
    for old, new in truth.sheet.reader.rename.items():
        if old != new:
            truth = truth.with_rule("rename", f"{old}={new}", f"{old} was read as {new}.")
    return truth, _wanted(truth, labels)


def scored_findings(
    truth: LabelTable, models: Mapping[str, LabelTable], wanted: Sequence[str]
) -> list[str]:
    """The findings that the user wants, or else those that the models predict."""
    for model in models.values():
        if absent := [name for name in wanted if name not in model.columns]:
            raise InputError(
                f"{model.sheet.name} has no predictions for {listing(absent, 14)}. Leave that out "
                f"of {option('labels')}, or pair the names with {rename_option()}.",
                kind="unpredicted_label",
            )
    shared = [name for name in truth.columns if all(name in m.columns for m in models.values())]
    names, reader = list(wanted or shared), truth.sheet.reader
    check_synonyms(truth.sheet.name, truth.columns, names, shared, reader)
    if models and not names:
        problem = "The files of predictions share no finding. Score them one at a time."
        raise InputError(problem, kind="no_shared_finding")
    _check_spellings(truth, names, models)
    if models and not wanted:
        _check_same_findings(truth, models, shared)
        rest = [name for name in truth.columns if name not in names]
        left_out = f"; left out, as they are not predicted: {listing(rest, 14)}" if rest else ""
        text = f"matched {len(names):,} of {len(truth.columns):,} findings{left_out}."
        truth.sheet.note(text, "unscored" if rest else "matched_findings")
    return names


def holds_a_model(
    file: PredictionFile, models: Mapping[str, LabelTable], names: Sequence[str]
) -> bool:
    """Whether the truth's own file, which was not passed as predictions, has a model to score."""
    sheet, truth = file.sheet, file.truth
    chosen = [column for column in file.chosen if column not in truth.file_columns]
    if any(file.is_score(c) or roles.says_score(c) for c in chosen) or has_the_same_layout(
        file, models
    ):
        return True
    if sheet.chosen("truth") or sheet.chosen("label") or truth.source is not None:
        return False
    keys = set(map(bare_key, names))
    marked = [c for c in file.columns if roles.says_score(c) and bare_key(c) in keys]
    if len(marked) == len(keys) == len(set(map(bare_key, marked))):
        return True
    if len(names) == 1:
        repeated = any(_repeats_truth(model, truth) for model in models.values())
        marked += [
            column
            for column in file.columns
            if (repeated or (roles.says_score(column) and is_plain_score_name(column)))
            and roles.holds_scores(sheet, column)
        ]
    if not marked:
        return False
    role = "truth" if truth.matrix is None else "label"
    columns = [truth.columns[name] for name in names] if role == "truth" else truth.named_in[:1]
    readings = [Reading("", "only its labels count", column_option(role, *columns))]
    if len(names) == 1:
        readings += [
            Reading(c, f"{c!r} is a model to score too", column_option("score", c)) for c in marked
        ]
    problem = (
        f"{sheet.name} is the truth, and may hold predictions in {listing(map(repr, marked))}."
    )
    raise undecided(problem, readings, kind="two_readings")


def has_the_same_layout(file: PredictionFile, models: Mapping[str, LabelTable]) -> bool:
    """Whether the truth's own file has the columns of some model's predictions too."""
    for model in models.values():
        columns = set(model.named_in[-1:] or model.file_columns)
        repeats_truth = _repeats_truth(model, file.truth)
        if columns <= set(file.columns) and (repeats_truth or any(map(file.is_score, columns))):
            return True
    return False


def _repeats_truth(model: LabelTable, truth: LabelTable) -> bool:
    """Whether a model's file has the truth's columns, beside those of its predictions."""
    scored = model.named_in[-1:] or model.file_columns
    return set(truth.file_columns) <= set(model.sheet.columns) - set(scored)


def _check_same_findings(
    truth: LabelTable, models: Mapping[str, LabelTable], shared: Sequence[str]
) -> None:
    """One model's missing finding would change the mean of every other."""
    extra_findings = {
        name: [f for f in truth.columns if f in model.columns and f not in shared]
        for name, model in models.items()
    }
    if not any(extra_findings.values()):
        return
    # Radiologists and labellers decide on every finding, and are compared on those of the models.
    scoring = [name for name, model in models.items() if not _holds_decisions(model)] or [*models]
    for name in filter(extra_findings.get, scoring):
        extra = extra_findings[name]
        lacking = [other for other, model in models.items() if extra[0] not in model.columns]
        raise InputError(
            f"{name} predicts {listing(extra, 14)}, and {listing(lacking)} does not. Add "
            f"the predictions, or score only what all have with {option('labels', list(shared))}.",
            kind="unpredicted_label",
        )


def _holds_decisions(model: LabelTable) -> bool:
    if model.matrix is not None:
        return bool(is_label(model.matrix).all())
    return all(roles.holds_decisions(model.sheet, column) for column in model.file_columns)


def _check_spellings(
    truth: LabelTable, scored: Sequence[str], models: Mapping[str, LabelTable]
) -> None:
    sheet = truth.sheet
    # PadChest and Chest ImaGenome draw their names from a fixed list, in which many are alike.
    is_fixed = roles.is_padchest(sheet) or [*map(name_key, truth.named_in)] in (
        ["labelname", "relation"],
        ["labelname", "context"],
    )
    if truth.matrix is None or is_fixed or (truth.one_class and len(truth.columns) == 2):
        return
    predicted = {n for m in models.values() if len(m.named_in) != 1 for n in m.columns}
    rest = [name for name in truth.columns if name not in scored and name not in predicted]
    refuse_misspellings(
        sheet, likely_misspellings([n for n in rest if not sheet.reader.is_renamed(n)], scored)
    )


def _with_given_names(
    truth: LabelTable, predicted: Sequence[str], labels: Sequence[str], by_position: bool
) -> LabelTable:
    """`labels` names the columns of a truth that has no names of its own."""
    columns, sheet = list(truth.columns), truth.sheet
    if truth.matrix is not None or not columns:
        return truth
    lone = len(columns) == 1 and (is_generic(columns[0]) or columns[0] in sheet.unnamed)
    numbered = not lone and roles.is_numbered(sheet, columns)
    if len(labels) == len(columns) and (lone or (numbered and by_position)):
        return truth.under(dict(zip(labels, columns, strict=True)))
    named = not all(name[-1:].isdecimal() for name in predicted)
    if numbered and set(columns) <= set(sheet.unnamed) and (named or labels):
        raise no_names(sheet, len(columns), labels or predicted)
    return truth


def _wanted(truth: LabelTable, labels: Sequence[str]) -> list[str]:
    """The truth's names for the findings that the user asked for."""
    found = match_findings(labels, truth.columns, truth.sheet.reader, option("labels"), final=True)
    if absent := [name for name in labels if name not in found]:
        raise InputError(
            f"{truth.sheet.name} has no labels for {listing(absent, 14)}. It has "
            f"{listing(truth.columns, 30)}; {option('labels')} also takes {listing(LABEL_SETS)}.",
            kind="unknown_label",
        )
    return list(dict.fromkeys(found.values()))
