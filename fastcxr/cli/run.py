"""`fastcxr run`: an unchanged script, with other libraries' metrics patched."""

import importlib.util
import os
import sys
from pathlib import Path
from types import CodeType, ModuleType
from typing import Annotated, Any

import typer

from fastcxr._runtime.errors import InputError

# Whatever follows the script's name is the script's, --help included.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def run(
    script: Annotated[str, typer.Argument(help="A Python file, or with -m a module.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="The script's own.")] = None,
    module: Annotated[
        bool, typer.Option("--module", "-m", help="Run a module, as python -m does.")
    ] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Do not say how many calls were fast.")
    ] = False,
) -> None:
    """Run a Python script with its metrics on fastcxr's kernels.

    It patches scikit-learn, pycocotools, pycocoevalcap, rouge-score, torchmetrics and MedPy as
    the script imports them, in joblib's workers too. The exit status is the script's. At the end,
    standard error tells how many calls were fast, why the others were not, and how long those took.

    \b
    Examples:
      fastcxr run evaluate.py --checkpoint best.pt
      fastcxr run --quiet -m mypackage.evaluate
    """
    from fastcxr.compat._on_import import patch_on_import
    from fastcxr.compat._report import summary

    if not module and not os.path.isfile(script):
        raise InputError(f"There is no file {script}. Name a Python script, or a module with -m.")
    patch_on_import()
    sys.argv = [script, *(arguments or [])]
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
