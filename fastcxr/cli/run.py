"""`fastcxr run`: an unchanged script, with other libraries' metrics patched."""

from typing import Annotated

import typer

from fastcxr.cli.script import run_script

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
    run_script(script, arguments or [], module=module, quiet=quiet)
