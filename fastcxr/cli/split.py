"""`fastcxr split`: splitting by patient, and checking given splits for leaks."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastcxr._runtime.errors import InputError, listing
from fastcxr.cli.comparing import ComparingOptions
from fastcxr.cli.help import MOST_RUNS, sections
from fastcxr.cli.job import Job, writing_errors
from fastcxr.cli.options import (
    Labels,
    ResamplingOptions,
    TruthThreshold,
    Vote,
    Where,
    comma_list,
    kept_values,
    option,
    without,
)
from fastcxr.display.saving import write_text
from fastcxr.results.table import Table

LEAK_FOUND = 1


@without(ResamplingOptions, ComparingOptions, "common_ids", "per_row")
@sections(
    {
        MOST_RUNS: "save_split fractions folds check seed",
        "A new split": "names labels vote truth_threshold",
    }
)
def split(
    job: Job,
    truth: Annotated[Path, Argument(metavar="LABELS", help="A table that names the patients.")],
    parts: Annotated[
        list[Path] | None,
        Argument(metavar="PART", help="Lists of ids, or tables, to check for leaks."),
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Check the column 'split', or the files, for leaks.")
    ] = False,
    fractions: Annotated[
        str | None, option("A,B,C", "Shares of the images. [default: 0.7,0.1,0.2]")
    ] = None,
    folds: Annotated[int | None, option("K", "Make K equal parts, numbered from 0.")] = None,
    names: Annotated[
        str | None, option("A,B,C", "The parts' names. [default: train,validation,test]")
    ] = None,
    labels: Labels = None,
    vote: Vote = "majority",
    truth_threshold: TruthThreshold = None,
    where: Where = None,
    save_split: Annotated[
        Path | None, option("FILE", "Write each id with its patient and part, as CSV.")
    ] = None,
    seed: Annotated[int, option("N", "The seed of the split.")] = 0,
) -> None:
    """Split a data set by patient, or check given splits for leaks.

    A new split keeps each finding's prevalence close in all parts. A check names the patients who
    are in two parts, and exits with status 1 if there are any.

    \b
    Examples:
      fastcxr split Data_Entry_2017_v2020.csv --save-split split.csv
      fastcxr split Data_Entry_2017_v2020.csv --folds 5 --save-split folds.csv
      fastcxr split Data_Entry_2017_v2020.csv train_val_list.txt test_list.txt
      fastcxr split mimic-cxr-2.0.0-split.csv --check
      fastcxr split train.csv valid.csv --check
    """
    from fastcxr.io.splits import read_parts, read_population
    from fastcxr.results.splits import split_by_patient

    if check or parts:
        if fractions or folds is not None or names or labels or save_split:
            raise InputError(
                "--fractions, --folds, --names, --labels and --save-split belong to a new split. "
                "Leave them out of a check."
            )
        if where and parts:
            raise InputError("--where selects the rows of one table. Leave it out beside parts.")
        _check(job, read_parts(truth, parts or [], job.reader, kept_values(where)))
        return
    options: dict[str, Any] = {"fractions": _fractions(fractions)} if fractions else {}
    job.will_write(save_split)
    if save_split and save_split.suffix.lower() not in (".csv", ".txt", ""):
        raise InputError(f"--save-split writes CSV. Name the file {save_split.stem}.csv.")
    population = read_population(
        truth, comma_list(labels), vote, job.reader, truth_threshold, kept_values(where)
    )
    job.check_reading()
    made = split_by_patient(
        population.patients,
        y_true=population.y_true,
        labels=population.labels,
        folds=folds,
        # scikit-learn's PredefinedSplit takes a column of numbers.
        names=comma_list(names) or (range(folds) if folds else None),
        rng=seed,
        **options,
    )
    if save_split:
        with writing_errors():
            write_text(save_split, population.as_csv(made.assignment))
        job.say(f"Wrote {save_split}.")
    else:
        job.say("To keep this split, pass --save-split FILE.")
    job.emit(made.to_table(), title="Split by patient")


def _fractions(text: str) -> list[float]:
    try:
        shares = [float(part) for part in text.replace("/", ",").split(",")]
    except ValueError:
        raise InputError(f"--fractions {text} is not a list such as 0.7,0.1,0.2.") from None
    return [share / 100 for share in shares] if abs(sum(shares) - 100) < 1e-6 else shares


def _check(job: Job, parts: dict[str, Any]) -> None:
    import numpy as np

    from fastcxr.results.splits import leaking_patients

    leaks = leaking_patients(parts)
    rows = []
    for name, patients in parts.items():
        distinct = len(np.unique(patients))
        leaking = sum(name in found_in for found_in in leaks.values())
        counts = {"n": len(patients), "patients": distinct, "leaking_patients": leaking}
        rows.append({"metric": "leakage", "split": name, "value": leaking / distinct, **counts})
    named = [f"{patient} ({', '.join(found_in)})" for patient, found_in in leaks.items()]
    verdict = f"In more than one part, {len(leaks):,} of the patients: {listing(named, 50)}."
    record = {"leaking_patients": {str(patient): found_in for patient, found_in in leaks.items()}}
    notes = [verdict if leaks else "No patient is in more than one part."]
    job.emit(Table(rows, record, notes), title="Leaks between splits")
    if leaks:
        raise SystemExit(LEAK_FOUND)
