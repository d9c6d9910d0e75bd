"""`fastcxr describe`: a paper's Table 1."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fastcxr.cli.comparing import ComparingOptions
from fastcxr.cli.help import MOST_RUNS, sections
from fastcxr.cli.job import Job
from fastcxr.cli.options import (
    Labels,
    Metadata,
    ResamplingOptions,
    Subset,
    TruthThreshold,
    Vote,
    Where,
    comma_list,
    mask_classes,
    option,
    selection,
    without,
)


@without(ResamplingOptions, ComparingOptions, "per_row", "report", "percent", "layout", "no_counts")
@sections(
    {MOST_RUNS: "by attribute kind labels classes output", "Labels": "missing vote truth_threshold"}
)
def describe(
    job: Job,
    truth: Annotated[
        Path, Argument(metavar="TRUTH", help="The file of labels, boxes, masks or reports.")
    ],
    predictions: Annotated[
        list[Path] | None,
        Argument(metavar="PRED", help="Models' files, to describe just the cases that are scored."),
    ] = None,
    by: Annotated[
        str | None, option("COLUMN[=CUTS]", "A column of the table for each value: split or site.")
    ] = None,
    attribute: Annotated[
        list[str] | None,
        option("COLUMN[=CUTS]", "Describe it too, beside age, sex and view: race, or age=40,60."),
    ] = None,
    kind: Annotated[
        str, option("NAME", "What TRUTH holds: labels, boxes, masks or reports.")
    ] = "labels",
    labels: Labels = None,
    classes: Annotated[
        list[str] | None,
        option("1=A,2=B", "The masks hold these class indexes; 3=none is background."),
    ] = None,
    missing: Annotated[
        str | None,
        option("RULE", "What a blank means: negative or drop. [default: negative for CheXpert]"),
    ] = None,
    vote: Vote = "majority",
    truth_threshold: TruthThreshold = None,
    subset: Subset = None,
    where: Where = None,
    metadata: Metadata = None,
) -> None:
    """Describe the patients and images of a study: a paper's Table 1.

    Gives age, sex and view where the files have them, each finding's prevalence, and the rows that
    each step left out. An attribute that never varies within a patient is counted by patient.

    \b
    Examples:
      fastcxr describe Data_Entry_2017_v2020.csv --subset test_list.txt
      fastcxr describe labels.csv --metadata split.csv --by split --attribute race -o table1.docx
      fastcxr describe BBox_List_2017.csv --kind boxes --metadata Data_Entry_2017_v2020.csv
    """
    from fastcxr.study.description import describe_files

    rules = {"labels": comma_list(labels), "missing": missing, "truth_threshold": truth_threshold}
    rules["vote"] = None if vote == "majority" else vote
    table = describe_files(
        kind,
        truth,
        predictions or [],
        by=by,
        attributes=attribute or [],
        label_rules={name: rule for name, rule in rules.items() if rule not in (None, [])},
        classes=mask_classes(classes),
        selection=selection(subset, where, metadata),
        reader=job.reader,
    )
    job.emit(table)
