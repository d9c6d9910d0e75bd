"""Giving each command the options that all share, and parsing a command line into options."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import typer

from fastcxr.cli.job import Job, SharedOptions

T = TypeVar("T")


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def as_command(command: Callable[..., Any], command_line: Sequence[str]) -> Callable[..., None]:
    """The function that Typer calls.

    A command whose first parameter is `options` returns a Study, which a Job then runs. One whose
    first is `job` does other work, and emits its table itself.
    """
    first = next(iter(inspect.signature(command).parameters), None)
    if first not in ("job", "options"):
        return command

    def run(options: SharedOptions, arguments: dict[str, Any]) -> None:
        job = Job(options, command_line)
        job.add_inputs(arguments)
        with job.running():
            if first == "job":
                command(job, **arguments)
            else:
                job.run(command(options, **arguments))

    return _with_shared_options(command, run)


def parse(command: Callable[..., Any], words: list[str]) -> tuple[SharedOptions, dict[str, Any]]:
    """The shared options in these words, and the command's other arguments. Nothing is run."""
    app = new_app()
    app.command()(_with_shared_options(command, lambda *parsed: parsed))
    parsed = app(words, prog_name=f"fastcxr {command.__name__}", standalone_mode=False)
    if not isinstance(parsed, tuple):  # it printed its help
        raise SystemExit
    return parsed


def _with_shared_options(
    command: Callable[..., Any], receive: Callable[[SharedOptions, dict[str, Any]], T]
) -> Callable[..., T]:
    """A function with the command's parameters, and the shared flags in place of the first."""
    declared = inspect.signature(command, eval_str=True).parameters
    omitted = {*getattr(command, "omitted", ()), *declared}
    groups = {
        group: [f for f in dataclasses.fields(group) if omitted.isdisjoint({f.name, group})]
        for group in SharedOptions.GROUPS
    }
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [parameter.replace(kind=keyword) for parameter in list(declared.values())[1:]] + [
        inspect.Parameter(field.name, keyword, default=field.default, annotation=field.type)
        for fields in groups.values()
        for field in fields
    ]
    flags = frozenset(f"--{parameter.name.replace('_', '-')}" for parameter in parameters)

    def wrapper(**given: Any) -> T:
        comparing, resampling, writing, reading = (
            group(**{f.name: given.pop(f.name) for f in fields}) for group, fields in groups.items()
        )
        return receive(SharedOptions(comparing, resampling, writing, reading, flags), given)

    wrapper.__doc__ = command.__doc__
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
