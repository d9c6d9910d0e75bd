"""Files of the scores that other tools gave each report, such as GREEN's or BERTScore's."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.data.findings import name_key, words
from fastcxr.io.formats.sources import model_names
from fastcxr.io.reader import Reader, TableSource, with_role
from fastcxr.io.reports.report_file import ReportFile
from fastcxr.io.sheets.id_columns import ID_KEYS
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet

# A file, or a model's name with its file.
ScorePaths: TypeAlias = TableSource | Sequence[TableSource | tuple[str, TableSource]]

_MODEL_COLUMNS = ("model", "model name", "system", "method")
_NO_SCORES = ID_KEYS | {"index", "idx", "row", "fold", "seed", "age", "level0"}
_PLAIN_NAMES = {"score", "scores", "value", "column1", "column2", "0"}


class ScoreFile(NamedTuple):
    """The part of a file that is about one model."""

    model: str | None  # None until it is known
    file: ReportFile
    columns: Mapping[str, str]  # by the name of the score


def read_score_files(given: ScorePaths, models: Sequence[str], reader: Reader) -> list[ScoreFile]:
    """Each part with its model. With no `models`, the files name them."""
    parts = []
    for item in [given] if isinstance(given, str | os.PathLike) else given:
        model, path = item if isinstance(item, tuple) else (None, item)
        parts += _parts(
            reader.table(with_role(path, f"{model} scores" if model else "scores")), model, models
        )
    loose = [part.file.sheet.name for part in parts if part.model is None]
    owners = iter(_owners(loose, models, reader))
    parts = [part._replace(model=part.model or next(owners)) for part in parts]
    for model, file, _ in parts:
        if models and model not in models:
            raise InputError(
                f"{file.sheet.name} has scores of the model {model!r}, and the generated reports "
                f"are those of {listing(map(repr, models))}. Use these names.",
                kind="unknown_model",
            )
    return parts


def _parts(sheet: InputSheet, model: str | None, models: Sequence[str]) -> list[ScoreFile]:
    """Models may have their own rows, named in a column, or their own columns."""
    file = ReportFile.keyed_by_id(sheet)
    by_rows = sheet.find("model", () if model else _MODEL_COLUMNS)
    columns = sheet.chosen("score") or _number_columns(file, by_rows)
    tool = model_names([sheet.name])[0]
    if by_columns := [column for column in columns if column in models and not model]:
        if others := [column for column in columns if column not in by_columns]:
            raise sheet.two_readings("score", by_columns + others, "models and for scores")
        return [ScoreFile(column, file, {tool: column}) for column in by_columns]
    named = {"score" if name_key(column) in _PLAIN_NAMES else column: column for column in columns}
    if len(named) < len(columns):
        named = dict(zip(columns, columns, strict=True))
    if by_rows is None:
        return [ScoreFile(model, file, named)]
    owner = sheet.ids(by_rows)
    return [
        ScoreFile(name, file.take((owner == name).to_numpy()), named)
        for name in owner.unique(maintain_order=True)
    ]


def _number_columns(file: ReportFile, by_rows: str | None) -> list[str]:
    sheet = file.sheet
    columns = [
        column
        for column in sheet.columns
        if column not in (file.id_column, file.region_column, by_rows, *sheet.chosen("patient"))
        and (column not in sheet.unnamed if sheet.has_header else column == sheet.columns[-1])
        and name_key(column) not in _NO_SCORES
        and sheet.is_numeric(column)
        and sheet.text(column).count()
    ]
    if not columns or (not sheet.has_header and len(sheet.columns) > 1 + bool(file.id_column)):
        raise sheet.lacks("score")
    sheet.note(
        f"the scores are in {listing(map(repr, columns), 12)} ({column_option('score')}).", "guess"
    )
    return columns


def _owners(files: Sequence[str], models: Sequence[str], reader: Reader) -> list[str]:
    """The model of each file that names none: the only one, or the one in the file's name."""
    if len(models) < 2 or not files:
        return list(models) * len(files) or model_names(files)
    owners = []
    for file in files:
        path = f" {' '.join(words(file))} "
        found = sorted(
            (model for model in models if f" {' '.join(words(model))} " in path), key=len
        )
        if not found or not all(name_key(model) in name_key(found[-1]) for model in found):
            choices = (
                option(
                    "scores",
                    python=f"scores=[{(model, file)!r}]",
                    flag=f"--scores {shlex.quote(f'{model}={file}')}",
                )
                for model in models[:5]
            )
            raise InputError(
                f"{file} does not say whose scores it holds. Pass {' or '.join(choices)}, or give "
                "it a column 'model'.",
                kind="two_readings",
            )
        reader.note(f"{file}: these are the scores of {found[-1]}, by the file's name.", "guess")
        owners.append(found[-1])
    return owners


def scores_of_models(
    parts: Iterable[ScoreFile], models: Iterable[str]
) -> dict[str, dict[str, Floats]]:
    """Each model's values of each score, from parts whose rows are those of the reports."""
    scores: dict[str, dict[str, Floats]] = {model: {} for model in models}
    first_names: dict[str, str] = {}
    for model, file, columns in parts:
        assert model
        for name, column in columns.items():
            if name == "score":
                name = _tool_name(file.sheet.name, scores)
            name = first_names.setdefault(name_key(name), name)
            if name in scores[model]:
                raise InputError(
                    f"{file.sheet.name} gives {model} a second score called {name!r}. Rename one "
                    "of the two columns.",
                    kind="two_columns",
                )
            scores[model][name] = file.sheet.numbers(column)
    for model, by_name in scores.items():
        if absent := [name for name in first_names.values() if name not in by_name]:
            raise InputError(
                f"{model} has no {listing(map(repr, absent))}, which another model has. Give every "
                f"model the same scores in {option('scores')}, under the same column names.",
                kind="unpaired",
            )
    return {
        model: {name: by_name[name] for name in first_names.values()}
        for model, by_name in scores.items()
    }


def _tool_name(path: str, models: Iterable[str]) -> str:
    """A column called "score" is named by its file: "green" for old_green.csv."""
    of_models = {word for model in models for word in words(model)}
    rest = [word for word in words(model_names([path])[0]) if word not in of_models]
    return " ".join(rest) or "score"
