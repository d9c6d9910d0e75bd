"""Running a user's script as Python would, with other libraries' metrics patched."""

import contextlib
import gc
import importlib.util
import os
import sys
from itertools import takewhile
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from fastcxr._runtime.errors import InputError

_MODULE_FLAGS, _QUIET_FLAGS = {"-m", "--module"}, {"-q", "--quiet"}


def run_and_exit_if_plain(words: list[str]) -> None:
    """Spare a short script the time that loading Typer takes. Help and mistakes are left to it."""
    flags = list(takewhile(lambda word: word.startswith("-"), words))
    if flags == words or not set(flags) <= _MODULE_FLAGS | _QUIET_FLAGS:
        return
    script, *arguments = words[len(flags) :]
    module, quiet = (not names.isdisjoint(flags) for names in (_MODULE_FLAGS, _QUIET_FLAGS))
    gc.freeze()  # the script's collections need not look through our modules
    with contextlib.suppress(InputError):  # raised only before the script starts
        run_script(script, arguments, module=module, quiet=quiet)
        sys.exit(0)


def run_script(script: str, arguments: list[str], *, module: bool, quiet: bool) -> None:
    from fastcxr.compat._on_import import patch_on_import
    from fastcxr.compat._report import summary

    if not module and not os.path.isfile(script):
        raise InputError(f"There is no file {script}. Name a Python script, or a module with -m.")
    patch_on_import()
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if module else os.path.dirname(os.path.realpath(script))
    if module and not _is_module(script.partition(".")[0]):
        raise InputError(f"There is no module {script}. Name one that python -m finds.")
    try:
        if module:
            _run_module(script)
        else:
            _run_file(os.path.abspath(script))
    except Exception as error:
        _print_traceback(error)
        sys.exit(1)
    finally:
        if not quiet:
            print(summary(), file=sys.stderr)


def _run_file(path: str) -> None:
    main = ModuleType("__main__")
    main.__file__ = path
    _run_as_main(main, compile(Path(path).read_bytes(), path, "exec"))


def _run_module(name: str) -> None:
    spec: Any = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(name := f"{name}.__main__")
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name}")
    main = importlib.util.module_from_spec(spec)
    main.__name__, sys.argv[0] = "__main__", spec.origin
    _run_as_main(main, spec.loader.get_code(name))


def _run_as_main(main: ModuleType, code: CodeType) -> None:
    """It stays `__main__` afterwards, unlike with `runpy`, so its classes still pickle at exit."""
    sys.modules["__main__"] = main
    exec(code, vars(main))


def _is_module(name: str) -> bool:
    return bool(name) and importlib.util.find_spec(name) is not None


def _print_traceback(error: Exception) -> None:
    """As Python would for the script alone: without our frames."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__") == __name__:
        trace = trace.tb_next
    sys.excepthook(type(error), error.with_traceback(trace), trace)
