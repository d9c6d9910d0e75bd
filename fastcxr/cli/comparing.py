"""The shared options that say what is compared with what: models, runs, folds and subgroups."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fastcxr._runtime.errors import InputError
from fastcxr.cli.options import comma_list, option, pairs
from fastcxr.io.formats.sources import model_names
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.models import ModelSet

if TYPE_CHECKING:
    from fastcxr.io.reader import Reader

_Texts = list[str] | None

LabelGroups = Annotated[
    _Texts,
    option("NAME=A,B", "Also give the mean over these findings, or a file of them: tail=tail.txt."),
]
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


@dataclass(frozen=True)
class ComparingOptions:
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
    label_group: LabelGroups = None
    min_patients: MinPatients = None
    plan_width: PlanWidth = None
    plan_difference: PlanDifference = None
    plan_power: PlanPower = None

    def models(
        self, predictions: Iterable[Path] | None, readers: _Texts = None, *, needed: bool = False
    ) -> ModelSet:
        """Every file of predictions: the arguments, then those of --model and --readers."""
        if readers:
            self.refuse_beside("--readers", "model", "relative")
        runs: dict[str, list[Path]] = {}
        of_models = pairs("--model", self.model, "NAME=FILES")
        for name, pattern in of_models:
            runs.setdefault(name, []).extend(_matching("--model", pattern))
        reads = [path for pattern in readers or () for path in _matching("--readers", pattern)]
        if len(reads) == 1:
            raise InputError(
                f"--readers names only {reads[0]}. Quote a pattern, as --readers 'bc*.csv', "
                "or pass one reader's file as you pass a model's."
            )
        named = [*(path for files in runs.values() for path in files), *reads]
        paths = [*(predictions or ()), *named]
        for path in named:
            if sum(os.path.realpath(path) == os.path.realpath(other) for other in paths) > 1:
                raise InputError(f"{path} is given twice. Give each file to one model or reader.")
        name_of = dict(zip(paths, model_names(paths), strict=True))
        by_model = {model: [name_of[path] for path in files] for model, files in runs.items()}
        if needed and not paths:
            raise InputError("There are no predictions. Pass a file after the truth, or --model.")
        texts = [*(pattern for _, pattern in of_models), *(readers or ())]
        patterns = [text for text in texts if Path(text) not in paths]
        return ModelSet(paths, by_model, [name_of[path] for path in reads], patterns)

    def comparisons(self, reader: "Reader") -> Comparisons:
        if self.rank:
            self.refuse_beside("--rank", "model", "folds", "rank", "min_patients")
        adjust_across: Any = self.adjust_across
        return Comparisons(
            baseline=self.baseline or None,
            first_is_baseline=True,
            rank=self.rank,
            relative=self.relative,
            folds=self.folds or None,
            by=self.by or (),
            reference=self._references(),
            worst_gap=self.worst_gap,
            balance=self.balance or (),
            adjust_across=adjust_across,
            label_groups=label_groups(self.label_group, reader),
            min_patients=self.min_patients,
            plan_width=self.plan_width,
            plan_difference=self.plan_difference,
            plan_power=self.plan_power,
        )

    def refuse_beside(self, flag: str, *allowed: str) -> None:
        """A flag that makes its own comparisons takes only the `allowed` of these options."""
        changed = (
            name for name, value in vars(self).items() if value != getattr(ComparingOptions, name)
        )
        refuse_flags(flag, (name for name in changed if name not in allowed))

    def _references(self) -> dict[str, str]:
        """An intersection's subgroup is named by its values, as in 'sex*age=F & <40'."""
        return {
            column: " & ".join(map(str.strip, value.split("&"))) if "*" in column else value
            for column, value in pairs("--reference-group", self.reference_group, "COLUMN=VALUE")
        }


def label_groups(given: _Texts, reader: "Reader") -> dict[str, list[str]]:
    """The findings of each --label-group. Those of a name that is repeated add up."""
    from fastcxr.io.labels.given_names import given_labels

    groups: dict[str, list[str]] = {}
    for name, labels in pairs("--label-group", given, "NAME=A,B"):
        groups.setdefault(name, []).extend(given_labels(comma_list(labels), reader))
    return groups


def refuse_flags(flag: str, others: Iterable[str]) -> None:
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
