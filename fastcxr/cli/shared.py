"""Giving a command the settings and options that all commands share."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import typer

from fastcxr.cli.comparing import Comparing
from fastcxr.cli.job import Job
from fastcxr.cli.options import ReadingOptions, Resampling, Writing


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def _input_paths(arguments: Mapping[str, Any]) -> list[Path]:
    """Every path among a command's arguments is read, but those of the --save options."""
    values = [value for name, value in arguments.items() if not name.startswith("save_")]
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, Path)]


def with_shared_options(
    command: Callable[..., None], new_job: Callable[..., Job] = Job
) -> Callable[..., None]:
    """A command whose first parameter is `job` gains the shared options, and gets a `Job`."""
    declared = inspect.signature(command, eval_str=True).parameters
    if next(iter(declared), None) != "job":
        return command
    omitted = {*getattr(command, "omitted", ()), *declared}
    groups: dict[type, list[dataclasses.Field[Any]]] = {
        group: [f for f in dataclasses.fields(group) if omitted.isdisjoint({f.name, group})]
        for group in (Comparing, Resampling, Writing, ReadingOptions)
    }

    def wrapper(**given: Any) -> None:
        comparing, resampling, writing, reading = (
            group(**{f.name: given.pop(f.name) for f in fields}) for group, fields in groups.items()
        )
        job = new_job(
            comparing, resampling, writing, reading, [parameter.name for parameter in parameters]
        )
        job.inputs += _input_paths(given)
        with job.running():
            command(job, **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [parameter.replace(kind=keyword) for parameter in list(declared.values())[1:]] + [
        inspect.Parameter(field.name, keyword, default=field.default, annotation=field.type)
        for fields in groups.values()
        for field in fields
    ]
    wrapper.__doc__ = command.__doc__
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
