"""The `fastcxr` command."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit: with 0, with 2 for bad input, or with 130 after Ctrl-C."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Imports make many objects and no garbage, so collecting only delays a short command.
    # `run` executes the user's script, which gets Python's usual settings.
    if words[:1] == ["run"]:
        from fastcxr.cli.script import run_and_exit_if_plain

        run_and_exit_if_plain(words[1:])
    else:
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    from fastcxr.cli.app import run_app

    sys.exit(run_app(words))
