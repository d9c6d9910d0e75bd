"""Finding the command, and turning mistakes into messages and exit statuses."""

import importlib
import io
import os
import sys
from typing import Annotated

import typer

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.version import __version__
from fastcxr.cli.help import with_sections
from fastcxr.cli.messages import say
from fastcxr.cli.shared import as_command, new_app

COMMANDS = (
    "classify",
    "localize",
    "detect",
    "reports",
    "describe",
    "sites",
    "mrmc",
    "split",
    "demo",
    "run",
)

BAD_INPUT = 2
INTERRUPTED = 130


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fastcxr {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Evaluate chest X-ray models, with patient-level bootstrap intervals.

    \b
    Examples:
      fastcxr demo
      fastcxr classify labels.csv predictions.csv
      fastcxr classify --help
    """


def build_app(arguments: list[str]) -> typer.Typer:
    """Only the command that was asked for is imported."""
    app = new_app()
    app.callback()(_root)
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        module = importlib.import_module(f"fastcxr.cli.{name}")
        command, settings = getattr(module, name), getattr(module, "CONTEXT_SETTINGS", None)
        register = app.command(name, cls=with_sections(command), context_settings=settings)
        register(as_command(command, arguments))
    return app


def run_app(arguments: list[str]) -> int | str | None:
    if isinstance(sys.stdout, io.TextIOWrapper) and arguments[:1] != ["run"]:
        # Redirected output is UTF-8 like our files, whatever the locale, so no name is lost.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        build_app(arguments)(arguments, prog_name="fastcxr")
    except SystemExit as stop:
        return stop.code
    except InputError as error:
        say(f"Error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except MemoryError:
        say("Error: out of memory. Use fewer resamples or labels, or a larger machine.")
        return 1
    return 0
