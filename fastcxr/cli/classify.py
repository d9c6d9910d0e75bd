"""`fastcxr classify`: metrics of labels and scores, for one model or several."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastcxr._runtime.errors import InputError, listing
from fastcxr.cli.job import Job, writing_errors
from fastcxr.cli.options import (
    Labels,
    Metadata,
    Subset,
    TruthThreshold,
    Vote,
    Where,
    comma_list,
    kept_values,
    metric_help,
    numbers,
    option,
)
from fastcxr.study.cases import of_classifiers
from fastcxr.study.classifiers import Classifiers, chosen_metrics
from fastcxr.study.readers import ReaderPanel

_METRICS = metric_help(
    "classification",
    "auroc; sensitivity,specificity at thresholds; accuracy,balanced_accuracy of class names",
)


def classify(
    job: Job,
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
) -> None:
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
    from fastcxr.io.by_model import ModelFiles
    from fastcxr.io.labels.cohort import read_labels
    from fastcxr.io.labels.regions import read_regions
    from fastcxr.io.labels.thresholds import read_thresholds
    from fastcxr.io.matching.ids import ranks

    given: dict[str, Any] = {"average": average, "max_fpr": max_fpr, "bins": bins}
    given |= {"specificity": specificity, "sensitivity": sensitivity, "strategy": strategy}
    given |= {"zero_division": zero_division, "protocol": protocol}
    given["cut_as_given"] = cut_as_given or None
    given["thresholds"] = numbers("--risk-thresholds", risk_thresholds) or None
    cutting = bool(threshold or choose_thresholds)
    metrics = chosen_metrics(metric, given, cutting, delong)
    if "region_auroc" in metrics and (len(metrics) > 1 or min_positives):
        raise InputError(
            "region_auroc takes no other --metric and no --min-positives. Run it alone."
        )
    if threshold and choose_thresholds:
        raise InputError("Pass --choose-thresholds on validation data or --threshold, not both.")
    if (save_thresholds or target is not None) and not choose_thresholds:
        raise InputError("--save-thresholds and --target go with --choose-thresholds. Pass it too.")
    if threshold_resamples is not None and not save_thresholds:
        raise InputError("--threshold-resamples goes with --save-thresholds. Pass it too.")
    if cut_as_given and not threshold:
        raise InputError("--cut-as-given goes with --threshold. Pass it too.")
    if readers:
        job.comparing.refuse_beside("--readers", "model", "relative")
    if readers and delong:
        raise InputError("--readers needs the bootstrap. Leave out --delong.")
    kept, paths = kept_values(where), job.predictions(predictions, readers) or [truth]
    rules: dict[str, Any] = {"missing": missing, "aggregate": aggregate, "vote": vote}
    rules |= {"labels": comma_list(labels), "subset": subset, "metadata": metadata or ()}
    rules["truth_threshold"] = truth_threshold
    rules |= {"where": kept, "by_position": by_position, "reader": job.reader}
    if "region_auroc" in metrics:
        cohort, present = read_regions(truth, *paths, **rules)
        metrics["region_auroc"]["present"] = present
    else:
        cohort = read_labels(truth, *paths, **rules)
    columns = job.comparing.columns(cohort.subgroups)
    by_image = cohort.patients is None or job.resampling.resample_by == "image"
    options: dict[str, Any] = {"labels": cohort.labels, "n_threads": job.n_threads}
    options |= {"uncertain": uncertain, "missing": cohort.missing, "min_positives": min_positives}
    options["multi_class"] = "ovr" if cohort.one_class else False
    # Ranks are drawn in the same order as the ids, and are far quicker to sort.
    options["row_ids"] = ranks(cohort._id_texts) if by_image else None
    models = Classifiers(cohort.y_true, cohort.y_score, cohort._id_texts, options)
    findings, patients, joined_by = cohort.labels, cohort.patients, cohort._aggregate
    del cohort  # frees the files' cells before resampling takes its own memory
    if options["multi_class"] and models.deciding and not delong:
        metrics = chosen_metrics(metric, given, cutting, delong, names_classes=True)
    files, groups = (
        ModelFiles(models.scoring, paths, job.lineup.runs),
        None if by_image else patients,
    )
    to_save = files.pair("save_thresholds", save_thresholds)
    job.will_write(*map(Path, to_save.values()))
    if choose_thresholds:
        resampling = {"groups": groups, "rng": job.seed, "n_resamples": threshold_resamples or 0}
        models.choose_thresholds(choose_thresholds, target, resampling)
    elif threshold:
        cuts = read_thresholds(threshold, files, findings, job.reader) if models.scoring else {}
        models.set_thresholds(cuts, groups, job.seed)
        if models.deciding:
            job.say(f"No threshold is applied to the decisions of {listing(models.deciding)}.")

    panel = ReaderPanel(models, job.lineup, average) if readers else None
    if panel:
        table = job.run_tasks(panel.tasks(metrics, job.comparing.relative), patients)
    else:
        scores = models.scores(metrics)
        table = job.evaluate(scores, patients=patients, columns=columns, delong=delong)
    table = models.with_thresholds(table).with_settings(aggregate=joined_by)
    if truth_threshold is not None:
        table = table.with_notes(f"A truth of {truth_threshold:g} or more counts as positive.")
    if missing is None and options["missing"]:
        rule = "count as negative" if options["missing"] == "negative" else "are left out"
        table = table.with_notes(f"Blank labels {rule}.")
    if joined_by:
        rule = "maximum" if aggregate == "max" else "mean"
        table = table.with_notes(f"A study's score is the {rule} of its images' scores.")
    for model, path in to_save.items():
        with writing_errors():
            models.chosen[model].save(path, model=files.identity(model))
        job.say(f"Wrote {path}.")

    def figures() -> Iterator[tuple[str, Any]]:
        from fastcxr.plot.pages import decision_figures

        yield from decision_figures(models.benefits(metrics))
        for curves in models.curves(metrics):
            points = panel.points_for(curves) if panel else {}
            yield from job.curve_figures(curves, patients, **points)

    job.emit(table, figures=figures, cases=of_classifiers(models), title="Classification")
