"""How often the default intervals cover the truth, and how often the tests reject a true null.

    python -m benchmarks.coverage                 # everything; rewrites the tables in the manual
    python -m benchmarks.coverage auroc "f1 N"    # the cells whose names start so, in detail
    python -m benchmarks.coverage --keep DIR      # saves each cell there, and resumes from it

Try a change of method with --tuning, which has other populations and seeds than the manual's.
"""

import argparse
import importlib
import json
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import fastcxr as fx
from benchmarks.coverage.report import in_detail, misses, write_manual
from benchmarks.coverage.study import simulate

FAMILIES = (
    "labels",
    "means",
    "values",
    "boxes",
    "distances",
    "reports",
    "scenarios",
)  # modules that have a function `cells(tuning)`


@cache
def every_cell(tuning=False):
    modules = (importlib.import_module(f"benchmarks.coverage.{name}") for name in FAMILIES)
    return [cell for module in modules for cell in module.cells(tuning)]


def run(options, position):
    """One cell's sums. It is given by its position, since a cell cannot go to another process."""
    warnings.simplefilter("ignore", fx.FastcxrWarning)
    cell = every_cell(options.tuning)[position]
    kept = options.keep and options.keep / f"{cell.name} {options.studies}.json"
    if kept and kept.exists():
        return json.loads(kept.read_text())
    sums = simulate(cell, options.studies, seed=int(options.tuning))
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(sums))
    return sums


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("starts", nargs="*")
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    every, starts = enumerate(every_cell(options.tuning)), tuple(options.starts) or ""
    chosen = {position: cell for position, cell in every if cell.name.startswith(starts)}
    results = {}
    with ProcessPoolExecutor(options.processes) as pool:
        every_sums = pool.map(partial(run, options), chosen)
        for cell, sums in zip(chosen.values(), every_sums, strict=True):
            results[cell] = sums
            print(f"{cell.name}: {in_detail(sums)}", flush=True)
    print("\nShort of the aim by more than two standard errors:")
    for cell, sums in results.items():
        if found := list(misses(sums)):
            print(f"{cell.name}: {'; '.join(found)}")
    if not options.starts and not options.tuning:
        write_manual(results, options.studies)


if __name__ == "__main__":
    main()
