"""The shared options that say what is compared with what: models, runs, folds and subgroups."""

import glob
import inspect
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from fastcxr._runtime.errors import InputError
from fastcxr.cli.options import Resampling, comma_list, option, pairs
from fastcxr.io.formats.sources import model_names
from fastcxr.results.score import Score
from fastcxr.results.subgroups import UNKNOWN, subgroups_of
from fastcxr.results.table import Table
from fastcxr.study.evaluate import evaluate
from fastcxr.study.lineup import Lineup
from fastcxr.study.ranking import rank

_Texts = list[str] | None
_ColumnReader = Callable[[str, list[float]], Any]

MinPatients = Annotated[
    int | None, option("N", "Also give the mean over labels with N positive patients, such as 20.")
]
PlanWidth = Annotated[
    float | None, option("WIDTH", "Give the patients needed for intervals this wide.")
]
PlanDifference = Annotated[
    float | None, option("SIZE", "Give the patients needed to detect this true difference.")
]
PlanPower = Annotated[float | None, option("POWER", "For --plan-difference. [default: 0.8]")]


class StudyColumns(NamedTuple):
    """The values of the columns that the options name, for each row or by image."""

    by: dict[str, Any]
    balance: dict[str, Any]
    folds: Any = None


@dataclass(frozen=True)
class Comparing:
    model: Annotated[
        _Texts, option("NAME=FILES", "Name a model; several files are its runs: ours='seed*.csv'.")
    ] = None
    baseline: Annotated[
        str | None, option("MODEL", "What the others are compared with. [default: the first]")
    ] = None
    relative: Annotated[
        bool, Option("--relative", help="Give differences as shares of the baseline's value.")
    ] = False
    rank: Annotated[
        bool, Option("--rank", help="Sort the models, with the uncertainty of their ranks.")
    ] = False
    folds: Annotated[
        str | None, option("COLUMN", "Score each fold of out-of-fold predictions, and average.")
    ] = None
    by: Annotated[
        _Texts,
        option("COLUMN[=CUTS]", "Also score subgroups and their gaps: sex, or 'sex*age=40,60'."),
    ] = None
    reference_group: Annotated[
        _Texts, option("COLUMN=VALUE", "What gaps are measured from. [default: the largest]")
    ] = None
    worst_gap: Annotated[
        bool, Option("--worst-gap", help="Also give the best subgroup minus the worst.")
    ] = False
    balance: Annotated[
        _Texts, option("COLUMN[=CUTS]", "Weight the rows so that its values count alike.")
    ] = None
    adjust_across: Annotated[
        str, option("WHAT", "For --adjust: labels, or all (models and subgroups too).")
    ] = "labels"
    min_patients: MinPatients = None
    plan_width: PlanWidth = None
    plan_difference: PlanDifference = None
    plan_power: PlanPower = None

    def lineup(
        self, predictions: Iterable[Path] | None, readers: _Texts = None
    ) -> tuple[list[Path], Lineup]:
        """Every file of predictions, and which of them are runs or readers."""
        runs: dict[str, list[Path]] = {}
        for name, pattern in pairs("--model", self.model, "NAME=FILES"):
            runs.setdefault(name, []).extend(_matching("--model", pattern))
        reads = [path for pattern in readers or () for path in _matching("--readers", pattern)]
        if len(reads) == 1:
            raise InputError(
                f"--readers names only {reads[0]}. Quote a pattern, as --readers 'bc*.csv', "
                "or pass one reader's file as you pass a model's."
            )
        named = [*(path for own in runs.values() for path in own), *reads]
        paths = [*(predictions or ()), *named]
        for path in named:
            if sum(os.path.realpath(path) == os.path.realpath(other) for other in paths) > 1:
                raise InputError(f"{path} is given twice. Give each file to one model or reader.")
        name_of = dict(zip(paths, model_names(paths), strict=True))
        by_model = {model: [name_of[path] for path in own] for model, own in runs.items()}
        return paths, Lineup(by_model, [name_of[path] for path in reads])

    def columns(self, values_of: _ColumnReader) -> StudyColumns:
        """`values_of(column, cuts)` reads one column."""
        by = _each_once("--by", self.by or (), values_of)
        balance = _each_once("--balance", self.balance or (), values_of)
        if crossed := [name for name in balance if "*" in name]:
            raise InputError(f"--balance crosses all its columns. For {crossed[0]}, use a comma.")
        folds = values_of(self.folds, []) if self.folds else None
        if folds is not None and UNKNOWN in (
            folds.values() if isinstance(folds, Mapping) else folds
        ):
            raise InputError(
                f"Some rows have no value in {self.folds}, so they are in no fold. Fill it in, or "
                "leave them out with --where."
            )
        return StudyColumns(by, balance, folds)

    def table(
        self,
        models: Mapping[str, Sequence[Score]],
        columns: StudyColumns,
        options: Mapping[str, Any],
    ) -> Table:
        """`options` are the keywords of `evaluate` that say how to resample."""
        chosen: dict[str, Any] = {
            "baseline": self.baseline or next(iter(models)),
            "by": columns.by,
            "reference": self._references(),
            "worst_gap": self.worst_gap,
            "balance": columns.balance,
            "relative": self.relative,
            "adjust_across": self.adjust_across,
            "min_patients": self.min_patients,
            "plan_width": self.plan_width,
            "plan_difference": self.plan_difference,
            "plan_power": self.plan_power,
        }
        if not self.rank:
            _check_crossings(columns.by, next(iter(models.values()))[0])
            return evaluate(models, **chosen, **options)
        ranks_by = inspect.signature(rank).parameters
        self.refuse_beside("--rank", "model", "folds", "rank", "min_patients")
        usual = {**vars(Resampling()), "delong": False}
        _refuse(
            "--rank", (name for name in options.keys() - ranks_by if options[name] != usual[name])
        )
        taken = {name: value for name, value in options.items() if name in ranks_by}
        return rank(models, min_patients=self.min_patients, **taken)

    def refuse_beside(self, flag: str, *allowed: str) -> None:
        """A flag that makes its own comparisons takes only the `allowed` of these options."""
        changed = (name for name, own in vars(self).items() if own != getattr(Comparing, name))
        _refuse(flag, (name for name in changed if name not in allowed))

    def _references(self) -> dict[str, str]:
        """An intersection's subgroup is named by its values, as in 'sex*age=F & <40'."""
        return {
            column: " & ".join(map(str.strip, value.split("&"))) if "*" in column else value
            for column, value in pairs("--reference-group", self.reference_group, "COLUMN=VALUE")
        }


def _check_crossings(by: Mapping[str, Any], score: Score) -> None:
    """A single column is held to the limit as it is read."""
    from fastcxr.io.matching.attributes import MAX_SUBGROUPS

    for name, columns in by.items():
        if "*" in name and (count := len(subgroups_of(score._rows, columns)[0])) > MAX_SUBGROUPS:
            raise InputError(
                f"--by '{name}' makes {count:,} subgroups, and the limit is {MAX_SUBGROUPS}. Cross "
                f"fewer columns, or take them one at a time: --by '{name.replace('*', ',')}'.",
                kind="many_subgroups",
            )


def _refuse(flag: str, others: Iterable[str]) -> None:
    for name in sorted(others):
        raise InputError(
            f"{flag} makes its own comparisons, and takes no --{name.replace('_', '-')}. "
            "Run the two apart."
        )


def _matching(flag: str, pattern: str) -> Sequence[Path]:
    if os.path.exists(pattern):
        return [Path(pattern)]
    found = sorted(glob.glob(os.path.expanduser(pattern)), key=_as_counted)
    if len(found) < 2:
        raise InputError(
            f"{flag} {pattern} matches {f'only {found[0]}' if found else 'no file'}. Name a file, "
            "or give a pattern that matches two or more."
        )
    return list(map(Path, found))


def _as_counted(path: str) -> tuple[list[str | int], str]:
    """Numbers in names sort as people count: seed1, seed2, seed10."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path


def _each_once(flag: str, requests: Iterable[str], values_of: _ColumnReader) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, values in (own for text in requests for own in _read(flag, text, values_of)):
        if name in columns:
            raise InputError(f"{flag} names {name} twice. For other cuts, run the command again.")
        columns[name] = values
    return columns


def _read(flag: str, request: str, values_of: _ColumnReader) -> Iterable[tuple[str, Any]]:
    """In sex,age=40 and in sex*age=40, the cuts are those of the column just before them."""
    if "*" in request:
        crossed = _each_once(flag, request.split("*"), values_of)
        return [("*".join(crossed), crossed)]
    columns, _, edges = request.partition("=")
    try:
        cuts = [float(edge) for edge in comma_list(edges)]
    except ValueError:
        cuts = [math.nan]
    if not all(map(math.isfinite, cuts)):
        raise InputError(
            f"{flag} {request} needs numbers after '=', as in {flag} age=40,60. To keep only "
            "some rows, use --where."
        )
    names = comma_list(columns)
    return [(name, values_of(name, cuts if name == names[-1] else [])) for name in names]
