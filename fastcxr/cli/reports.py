"""`fastcxr reports`: the scores of one report generator or several."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fastcxr.cli.help import MOST_RUNS, READING_FILES, sections
from fastcxr.cli.job import SharedOptions
from fastcxr.cli.options import (
    Metadata,
    Subset,
    Where,
    comma_list,
    metric_help,
    option,
    selection,
)
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.study import Study

_METRICS = "all, for a paper's whole table. " + metric_help(
    "text", "report_f1, meteor and radgraph_f1"
)
_PREPARE = "Done to all text first: lower, spaced_stops, single_spaces, characters; or none."
_PROTOCOLS = (
    "Whose rules to follow: chex (every metric), f1chexbert (F1), nltk (METEOR), sacrebleu "
    "(BLEU), rouge_score (ROUGE). List several, as f1chexbert,nltk. [default: pycocoevalcap's]"
)


@sections(
    {
        MOST_RUNS: "metric protocol scores by output report",
        "Text": "prepare empty_references stem keep_case meteor_dir",
        "Findings in the reports": "labels class_codes uncertain missing zero_division "
        "precision_recall",
        READING_FILES: "by_position lines",
    }
)
def reports(
    options: SharedOptions,
    reference: Annotated[
        Path | None,
        Argument(metavar="REFERENCE", help="The reference reports, their labels, or both."),
    ] = None,
    generated: Annotated[
        list[Path] | None,
        Argument(metavar="[GENERATED]...", help="A file for each model; none if REFERENCE has it."),
    ] = None,
    metric: Annotated[list[str] | None, option("A,B", _METRICS)] = None,
    protocol: Annotated[list[str] | None, option("NAME", _PROTOCOLS)] = None,
    scores: Annotated[
        list[str] | None,
        option("[MODEL=]FILE", "Add another tool's score of each report, such as GREEN."),
    ] = None,
    prepare: Annotated[list[str] | None, option("A,B", _PREPARE)] = None,
    empty_references: Annotated[
        str | None, option("RULE", "A pair whose reference is empty: drop or score.")
    ] = None,
    stem: Annotated[bool, Option("--stem", help="Porter stems, for rouge_score.")] = False,
    keep_case: Annotated[
        bool, Option("--keep-case", help="RadGraph's entities differ if their case does.")
    ] = False,
    precision_recall: Annotated[
        bool, Option("--precision-recall", help="Show both beside each F1 of findings.")
    ] = False,
    labels: Annotated[
        list[str] | None,
        option("ORDER", "The findings in labels without names: chexbert, or the 14 names."),
    ] = None,
    class_codes: Annotated[
        str | None,
        option("SIDE", "Labels are CheXbert's classes 0 to 3 in: reference, generated or both."),
    ] = None,
    uncertain: Annotated[
        str | None,
        option("RULE", "positive, negative or drop. [default: negative in 14, positive in 5]"),
    ] = None,
    missing: Annotated[
        str | None, option("RULE", "What a blank means: negative or drop. [default: negative]")
    ] = None,
    zero_division: Annotated[
        float | None, option("0|1", "The F1 of 0/0. [default: undefined, and left out]")
    ] = None,
    subset: Subset = None,
    where: Where = None,
    metadata: Metadata = None,
    by_position: Annotated[
        bool, Option("--by-position", help="Pair reports by their order, even if a file has ids.")
    ] = False,
    lines: Annotated[
        bool, Option("--lines", help="Each line is a report, even if it looks like a table's row.")
    ] = False,
    meteor_dir: Annotated[
        Path | None, option("FOLDER", "Meteor 1.5's data. [default: pycocoevalcap's]")
    ] = None,
) -> Study:
    """Score generated reports, and compare each model with the first.

    Gives the F1 scores where the files hold a labeller's 14 findings, METEOR where they hold text,
    and RadGraph F1 where they hold its entities. Files are tables, JSON or one report per line, and
    are joined by id if they have one.

    \b
    Examples:
      fastcxr reports references.txt generated.txt
      fastcxr reports references.csv old.jsonl new.jsonl --metric all --prepare lower
      fastcxr reports references.csv model.csv --metric bleu,rouge --scores green.csv
      fastcxr reports reference_labels.csv generated_labels.csv --protocol chex --metric report_f1
    """
    from fastcxr.study.families.reports import ReportData

    metric_options = {
        "prepare": comma_list(prepare) or None,
        "stem": stem or None,
        "keep_case": keep_case or None,
        "precision_recall": precision_recall or None,
        "class_codes": class_codes,
        "uncertain": uncertain,
        "missing": missing,
        "zero_division": zero_division,
        "meteor_dir": meteor_dir,
    }
    data = ReportData(
        reference=reference,
        reader=options.reader,
        selection=selection(subset, where, metadata),
        reading={
            "scores": list(map(_model_and_file, scores or ())),
            "labels": comma_list(labels) or None,
            "class_codes": class_codes,
            "by_position": by_position,
            "lines": lines,
        },
        empty_references=empty_references,
        protocols=[name.lower() for name in comma_list(protocol)],
    )
    models = options.comparing.models(generated)
    return options.study(data, models, MetricRequest(metric, metric_options))


def _model_and_file(given: str) -> str | tuple[str, str]:
    model, _, file = given.partition("=")
    return (model, file) if model and file and not Path(given).exists() else given
