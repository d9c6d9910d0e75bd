"""`fastcxr sites`: one of the scoring commands on several test sets, and their differences."""

import importlib
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from typing import Annotated, Any

from typer import Argument, Option

from fastcxr._runtime.errors import (
    InputError,
    check_choice,
    collected_warnings,
    listing,
    message_of,
    warn,
)
from fastcxr._runtime.types import ArrayLike
from fastcxr.cli.comparing import (
    Comparing,
    MinPatients,
    PlanDifference,
    PlanPower,
    PlanWidth,
    StudyColumns,
)
from fastcxr.cli.job import Job
from fastcxr.cli.options import ReadingOptions, Resampling, Writing, option, pairs, without
from fastcxr.cli.shared import new_app, with_shared_options
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.study.evaluate import evaluate
from fastcxr.study.tasks import Task

_SCORING = ("classify", "localize", "detect", "reports")
# An option that is not this command's own goes to the scoring command.
CONTEXT_SETTINGS = {"ignore_unknown_options": True}


@without(Comparing, ReadingOptions, "per_row")
def sites(
    job: Job,
    command: Annotated[
        list[str],
        Argument(
            metavar="COMMAND",
            help=f"One of {', '.join(_SCORING)}, and those of its options that hold at every site.",
        ),
    ],
    site: Annotated[
        list[str] | None,
        option("NAME='FILES'", "A test set: its files and its own options, in quotes."),
    ] = None,
    baseline: Annotated[
        str | None, option("SITE", "Compare the others with this. [default: the first]")
    ] = None,
    relative: Annotated[
        bool, Option("--relative", help="Give differences as shares of the baseline's value.")
    ] = False,
    min_patients: MinPatients = None,
    plan_width: PlanWidth = None,
    plan_difference: PlanDifference = None,
    plan_power: PlanPower = None,
) -> None:
    """Score a model on several test sets, and compare each with the first.

    The test sets must have different patients, since each is resampled by itself. With several
    models, give each the same name at every site.

    \b
    Examples:
      fastcxr sites classify --site A='a.csv on_a.csv' --site B='b.csv on_b.csv --where view=PA'
      fastcxr sites detect --protocol coco --site A='a.json on_a.json' --site B='b.json on_b.json'
    """
    if command[0] not in _SCORING:
        raise InputError(f"{command[0]} is no command that scores. Name {listing(_SCORING)} first.")
    given = pairs("--site", site, "NAME='TRUTH PREDICTIONS'")
    if len(dict(given)) < max(len(given), 2):
        raise InputError(
            "Pass --site NAME='TRUTH PREDICTIONS' twice or more, with different names."
        )
    baseline = baseline or given[0][0]
    check_choice("baseline", baseline, dict(given))
    words = {name: _own_words(job, command, name, own) for name, own in given}
    scored = {name: _scored(job, name, [*command, *own]) for name, own in words.items()}
    job.check_reading()
    delong, groups = "--delong" in command, [own.groups for own in scored.values()]
    for one, other in combinations(scored.values(), 2):
        _check_models(one, other)
        _check_patients(one, other)

    tables = []
    for start, scores in _by_model(scored).items():
        with job.resampling_keywords() as options:
            options |= {"groups": groups, "delong": delong, "relative": relative}
            options |= {"min_patients": min_patients, "plan_width": plan_width}
            options |= {"plan_difference": plan_difference, "plan_power": plan_power}
            tables.append(evaluate(scores, paired=False, baseline=start + baseline, **options))
    table = Table.concat(tables)
    table = table.with_notes(*(note for own in scored.values() for note in own.notes))
    if all(own is not None for own in groups) and (job.resampling.n_resamples or delong):
        table = table.with_settings(group_name="patient")
    first, *others = (own.settings for own in scored.values())
    shared = {name: own for name, own in first.items() if all(o.get(name) == own for o in others)}
    arguments = {name: own.arguments for name, own in scored.items()}
    job.emit(table.with_settings(**shared, sites=arguments), title="Test sets")


def _own_words(study: Job, command: Sequence[str], name: str, text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = lexer.escape = ""  # a backslash parts the folders of a Windows path
    try:
        words = list(lexer)
    except ValueError:
        raise InputError(
            f'--site {name} has a quote that is not closed. Put a file\'s name in "double quotes" '
            "if it has a space or an apostrophe."
        ) from None
    for flag in _flags_in(words):
        if flag in {*study.flags, "--delong", "-o", "-q"}:
            raise InputError(f"{flag} is for all the sites. Move it out of --site {name}.")
        if flag in _flags_in(command):  # the two would add up, or one would be lost
            raise InputError(
                f"{flag} is given for all the sites, and again in --site {name}. Give it only "
                "outside, or only inside each --site."
            )
    return words


def _flags_in(words: Iterable[str]) -> list[str]:
    return [word.partition("=")[0] for word in words if re.match("--?[a-z]", word)]


def _scored(study: Job, name: str, arguments: list[str]) -> "_SiteJob":
    """Run the scoring command as far as its scores."""
    jobs: list[_SiteJob] = []

    def new_job(*options: Any) -> _SiteJob:
        jobs.append(_SiteJob(study, name, shlex.join(arguments), *options))
        return jobs[0]

    command = getattr(importlib.import_module(f"fastcxr.cli.{arguments[0]}"), arguments[0])
    app = new_app()
    app.command()(with_shared_options(command, new_job))
    app(arguments[1:], prog_name=f"fastcxr {arguments[0]}", standalone_mode=False)
    if not jobs:  # it printed its help
        raise SystemExit
    return jobs[0]


def _check_models(one: "_SiteJob", other: "_SiteJob") -> None:
    """The order counts too, since thresholds are given in it."""
    is_named = (len(own.models) > 1 or own.lineup.runs for own in (one, other))
    if list(one.models) != list(other.models) and (
        all(is_named) or len(one.models) != len(other.models)
    ):
        raise InputError(
            f"{one.name} has the models {listing(one.models)}, and {other.name} has "
            f"{listing(other.models)}. Name them alike and in one order in each --site, with "
            "--model NAME=FILE."
        )
    for model, runs in one.lineup.runs.items():
        theirs = other.lineup.runs.get(model, ())
        if max(len(runs), len(theirs)) > 1 and set(runs) != set(theirs):
            raise InputError(
                f"The runs of {model} are {listing(runs)} at {one.name}, and "
                f"{listing(theirs) or model} at {other.name}. They pair by their files' names, so "
                "keep each site's files in a folder of its own, under the same names."
            )


def _check_patients(one: "_SiteJob", other: "_SiteJob") -> None:
    """Ids from different files may be alike by chance."""
    same_truth = len({next(iter(site.reader.hashes.values())) for site in (one, other)}) == 1
    if same_truth and (both := one.patients & other.patients):
        raise InputError(
            f"{one.name} and {other.name} have one truth, and share {len(both):,} patients, whom "
            "their difference would count as different people. Run the command alone: with --by "
            "for parts of one test set, or with each site's predictions as a model."
        )


def _by_model(scored: Mapping[str, "_SiteJob"]) -> dict[str, dict[str, Sequence[Score]]]:
    """Each model's scores at each site, under the words that come before the site in its name."""
    if all(len(own.models) == 1 for own in scored.values()):
        return {"": {site: next(iter(own.models.values())) for site, own in scored.items()}}
    first = next(iter(scored.values()))
    return {
        f"{model} at ": {f"{model} at {site}": own.models[model] for site, own in scored.items()}
        for model in first.models
    }


class _SiteJob(Job):
    """A command's run on one test set. It keeps the scores, and leaves the rest to `study`."""

    def __init__(
        self,
        study: Job,
        name: str,
        arguments: str,
        comparing: Comparing,
        resampling: Resampling,
        writing: Writing,
        reading: ReadingOptions,
        flags: Iterable[str],
    ) -> None:
        if writing.per_row:
            raise InputError("--per-row is for one test set. Run that site's command alone.")
        comparing.refuse_beside("sites", "model", "folds")
        super().__init__(comparing, study.resampling, replace(writing, quiet=True), reading, flags)
        self._study, self.name, self.arguments = study, name, arguments
        self.models: dict[str, list[Score]] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Whatever it says goes to the study, under the site's name."""
        try:
            with collected_warnings() as warned:
                yield
        except InputError as error:
            raise InputError(self._with_flags(message_of(error)).at(self.name)) from None
        finally:
            for note in self.reader.notes:
                self._study.say(self._with_flags(note).at(self.name))
            if warned:
                warn(*(self._with_flags(note).at(self.name) for note in warned))
        self._study.reader.hashes |= self.reader.hashes
        self._study.inputs += self.inputs
        self._study.patterns += self.patterns

    def will_write(self, *paths: object) -> None:
        if any(paths):
            raise InputError("Thresholds are saved from one test set. Run its command alone.")

    def run_tasks(self, tasks: Iterable[Task], patients: ArrayLike) -> Table:
        raise InputError("--readers is for one test set. Run that site's command alone.")

    def evaluate(
        self,
        scores: Mapping[str, Sequence[Score]],
        *,
        patients: ArrayLike = None,
        columns: StudyColumns | None = None,
        delong: bool = False,
    ) -> Table:
        """The estimates alone, for the command to add its notes and settings to."""
        if self.models:
            raise InputError("Sites are compared at one cut of the maps. Give a single one.")
        self.models = self.lineup.models(scores, columns and columns.folds)
        self.groups, rows = self.groups_of(patients, delong), next(iter(scores.values()))[0]._rows
        self.patients = set(() if patients is None else rows.align(patients, "groups").tolist())
        self._plain = evaluate(self.models, n_resamples=0)
        return self._plain

    def emit(self, table: Table, **_: Any) -> None:
        added = (note for note in table.notes if note not in self._plain.notes)
        self.notes = [self._with_flags(note).at(self.name) for note in added]
        self.settings = {
            name: own for name, own in table.settings.items() if name not in self._plain.settings
        }
