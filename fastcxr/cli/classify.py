"""`fastcxr classify`: metrics of labels and scores, for one model or several."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fastcxr.cli.help import MOST_RUNS, READING_FILES, sections
from fastcxr.cli.job import SharedOptions
from fastcxr.cli.options import (
    Labels,
    Metadata,
    Subset,
    TruthThreshold,
    Vote,
    Where,
    comma_list,
    metric_help,
    numbers,
    option,
    selection,
)
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.study import Study

_METRICS = metric_help(
    "classification",
    "auroc; sensitivity,specificity at thresholds; accuracy,balanced_accuracy of class names",
)


@sections(
    {
        MOST_RUNS: "metric labels by threshold output report",
        "Labels": "uncertain missing min_positives average vote truth_threshold aggregate",
        "Thresholds": "choose_thresholds target save_thresholds threshold_resamples cut_as_given",
        "For single metrics": "max_fpr specificity sensitivity bins strategy risk_thresholds "
        "zero_division protocol",
        "Comparing models": "readers",
        "Intervals and tests": "delong",
        READING_FILES: "by_position",
    }
)
def classify(
    options: SharedOptions,
    truth: Annotated[Path, Argument(metavar="TRUTH", help="The file of labels.")],
    predictions: Annotated[
        list[Path] | None,
        Argument(metavar="PRED", help="A file for each model; none if TRUTH holds the scores."),
    ] = None,
    readers: Annotated[
        list[str] | None,
        option("FILES", "Radiologists' decisions to compare with, a file each: 'bc*.csv'."),
    ] = None,
    metric: Annotated[list[str] | None, option("A,B", _METRICS)] = None,
    average: Annotated[
        str | None, option("NAME", "macro, weighted, micro, or for f1 samples. [default: macro]")
    ] = None,
    labels: Labels = None,
    min_positives: Annotated[int, option("N", "Leave out findings with fewer positives.")] = 0,
    uncertain: Annotated[
        str | None, option("RULE", "What -1 means: drop, positive or negative. [default: drop]")
    ] = None,
    missing: Annotated[
        str | None,
        option("RULE", "What a blank means: negative or drop. [default: negative for CheXpert]"),
    ] = None,
    subset: Subset = None,
    where: Where = None,
    metadata: Metadata = None,
    aggregate: Annotated[str, option("RULE", "A study's score from its images': max or mean.")] = (
        "max"
    ),
    vote: Vote = "majority",
    truth_threshold: TruthThreshold = None,
    by_position: Annotated[
        bool, Option("--by-position", help="Pair rows or columns without names by their order.")
    ] = False,
    threshold: Annotated[
        list[str] | None,
        option("[MODEL=]VALUE", "Cut scores here: a number, a saved file or a table."),
    ] = None,
    cut_as_given: Annotated[
        bool, Option("--cut-as-given", help="Cut there even if the scores are on another scale.")
    ] = False,
    choose_thresholds: Annotated[
        str | None,
        option(
            "CRITERION", "youden, f1, mcc, sensitivity or specificity. Scoring is cross-fitted."
        ),
    ] = None,
    target: Annotated[float | None, option("LEVEL", "For those last two, such as 0.9.")] = None,
    save_thresholds: Annotated[
        list[str] | None, option("[MODEL=]FILE", "Write the chosen thresholds, for each model.")
    ] = None,
    threshold_resamples: Annotated[
        int | None,
        option("N", "Save their uncertainty too, from N resamples, such as 200."),
    ] = None,
    max_fpr: Annotated[float | None, option("RATE", "For partial_auroc.")] = None,
    specificity: Annotated[float | None, option("LEVEL", "For sensitivity_at_specificity.")] = None,
    sensitivity: Annotated[float | None, option("LEVEL", "For specificity_at_sensitivity.")] = None,
    bins: Annotated[int | None, option("N", "For calibration_error.")] = None,
    strategy: Annotated[
        str | None, option("NAME", "Those bins: uniform or quantile. [default: uniform]")
    ] = None,
    risk_thresholds: Annotated[
        list[str] | None, option("A,B", "For net_benefit. [default: 0.05 to 0.5]")
    ] = None,
    zero_division: Annotated[
        float | None, option("0|1", "The value of 0/0 in f1 and its kin. [default: undefined]")
    ] = None,
    protocol: Annotated[str | None, option("NAME", "For region_auroc: chex.")] = None,
    delong: Annotated[
        bool, Option("--delong", help="DeLong's intervals and tests for auroc, not the bootstrap.")
    ] = False,
) -> Study:
    """Score classifiers, and compare each model with the first.

    Files are joined by id and by the findings' names. Patients are resampled whole where the
    truth names them.

    \b
    Examples:
      fastcxr classify Data_Entry_2017_v2020.csv predictions.csv --subset test_list.txt
      fastcxr classify labels.csv old.csv new.csv --metric auroc,average_precision --by sex
      fastcxr classify labels.csv val.csv --choose-thresholds youden --save-thresholds cuts.json
      fastcxr classify labels.csv test.csv --threshold cuts.json --metric f1,ppv
      fastcxr classify labels.csv old.csv new.csv --threshold old=0.4 --threshold new=cuts.csv
      fastcxr classify labels.csv --model old='old/seed*.csv' --model new='new/seed*.csv'
      fastcxr classify groundtruth.csv model.csv --readers 'bc*.csv' --margin 0.05
    """
    from fastcxr.study.families.classification import ClassificationData, ThresholdRequest

    metric_options = {
        "average": average,
        "max_fpr": max_fpr,
        "bins": bins,
        "specificity": specificity,
        "sensitivity": sensitivity,
        "strategy": strategy,
        "zero_division": zero_division,
        "protocol": protocol,
        "cut_as_given": cut_as_given or None,
        "thresholds": numbers("--risk-thresholds", risk_thresholds) or None,
    }
    data = ClassificationData(
        truth=truth,
        reader=options.reader,
        selection=selection(subset, where, metadata),
        label_rules={
            "labels": comma_list(labels),
            "missing": missing,
            "aggregate": aggregate,
            "vote": vote,
            "truth_threshold": truth_threshold,
            "by_position": by_position,
        },
        thresholds=ThresholdRequest(
            given=threshold or (),
            criterion=choose_thresholds,
            target=target,
            save_to=save_thresholds or (),
            n_resamples=threshold_resamples,
        ),
        uncertain=uncertain,
        min_positives=min_positives,
    )
    models = options.comparing.models(predictions, readers)
    return options.study(data, models, MetricRequest(metric, metric_options), delong=delong)
