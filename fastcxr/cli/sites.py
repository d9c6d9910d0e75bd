"""`fastcxr sites`: one of the scoring commands on several test sets, and their differences."""

import importlib
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from fastcxr._runtime.errors import (
    InputError,
    listing,
)
from fastcxr.cli.comparing import (
    ComparingOptions,
    LabelGroups,
    MinPatients,
    PlanDifference,
    PlanPower,
    PlanWidth,
    label_groups,
)
from fastcxr.cli.help import MOST_RUNS, sections
from fastcxr.cli.job import Job
from fastcxr.cli.options import ReadingOptions, option, pairs, without
from fastcxr.cli.shared import parse
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.models import errors_about
from fastcxr.study.study import Study

_SCORING = ("classify", "localize", "detect", "reports")
# An option that this command lacks goes to the scoring command.
CONTEXT_SETTINGS = {"ignore_unknown_options": True}


@without(ComparingOptions, ReadingOptions, "per_row")
@sections(
    {
        MOST_RUNS: "site baseline relative output report",
    }
)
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
    label_group: LabelGroups = None,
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
    from fastcxr.study.sites import SiteStudies

    if command[0] not in _SCORING:
        raise InputError(f"{command[0]} is no command that scores. Name {listing(_SCORING)} first.")
    given = pairs("--site", site, "NAME='TRUTH PREDICTIONS'")
    if len(dict(given)) < max(len(given), 2):
        raise InputError(
            "Pass --site NAME='TRUTH PREDICTIONS' twice or more, with different names."
        )
    words = {name: [*command, *_site_words(job, command, name, text)] for name, text in given}
    studies = {name: _site_study(job, name, site_words) for name, site_words in words.items()}
    first = next(iter(studies.values()))
    comparisons = Comparisons(
        baseline=baseline,
        first_is_baseline=True,
        delong=first.comparisons.delong,
        relative=relative,
        label_groups=label_groups(label_group, job.reader),
        min_patients=min_patients,
        plan_width=plan_width,
        plan_difference=plan_difference,
        plan_power=plan_power,
    )
    all_sites = SiteStudies(
        studies=studies,
        comparisons=comparisons,
        resampling=first.resampling,
        progress=job.options.progress,
        reader=job.reader,
    )
    all_sites.read()
    job.check_reading()
    job.show_notes()
    arguments = {name: shlex.join(site_words) for name, site_words in words.items()}
    job.emit(all_sites.run().with_settings(sites=arguments), title="Test sets")


def _site_words(job: Job, command: Sequence[str], name: str, text: str) -> list[str]:
    """The files and flags inside the quotes of one --site."""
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
        if flag in {*job.options.flags, "--delong", "-o", "-q"}:
            raise InputError(f"{flag} is for all the sites. Move it out of --site {name}.")
        if flag in _flags_in(command):  # the two would add up, or one would be lost
            raise InputError(
                f"{flag} is given for all the sites, and again in --site {name}. Give it only "
                "outside, or only inside each --site."
            )
    return words


def _flags_in(words: Iterable[str]) -> list[str]:
    return [word.partition("=")[0] for word in words if re.match("--?[a-z]", word)]


def _site_study(job: Job, name: str, words: list[str]) -> Study:
    """The study that the scoring command would run on one site. Nothing is read yet."""
    command = getattr(importlib.import_module(f"fastcxr.cli.{words[0]}"), words[0])
    options, arguments = parse(command, words[1:])
    job.flags |= options.flags
    job.add_inputs(arguments)
    with errors_about(name):
        if options.writing.per_row:
            raise InputError("--per-row is for one test set. Run that site's command alone.")
        options.comparing.refuse_beside("sites", "model", "folds")
        writing = replace(options.writing, quiet=job.writing.quiet)
        study: Study = command(
            replace(options, resampling=job.options.resampling, writing=writing), **arguments
        )
    job.add_models(study.models)
    return study
