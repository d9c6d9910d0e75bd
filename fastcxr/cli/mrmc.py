"""`fastcxr mrmc`: a study in which several readers read the same cases."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from fastcxr.cli.comparing import Comparing
from fastcxr.cli.job import Job
from fastcxr.cli.options import Where, kept_values, option, without
from fastcxr.study.reader_study import chosen_metrics, reader_study

_ANALYSIS = ("confidence_level", "alternative", "simultaneous", "adjust", "margin", "n_threads")
_OF_THE_BOOTSTRAP = ("seed", "n_resamples", "method", "undefined", "resample_by")


@without(Comparing, *_OF_THE_BOOTSTRAP, "per_row", "rename", "common_ids")
def mrmc(
    job: Job,
    ratings: Annotated[
        Path,
        Argument(metavar="RATINGS", help="A table of reader, treatment, case, truth and rating."),
    ],
    metric: Annotated[
        list[str] | None,
        option(
            "A,B", "Of classify's. [default: auroc, or with a threshold sensitivity,specificity]"
        ),
    ] = None,
    threshold: Annotated[float | None, option("RATING", "The lowest positive rating.")] = None,
    baseline: Annotated[
        str | None, option("TREATMENT", "Compare the others with this. [default: the first]")
    ] = None,
    readers: Annotated[
        str, option("KIND", "random, to conclude about readers like these, or fixed.")
    ] = "random",
    covariance: Annotated[str, option("NAME", "jackknife, or for auroc delong.")] = "jackknife",
    where: Where = None,
) -> None:
    """Analyse a multi-reader multi-case study (Obuchowski-Rockette-Hillis).

    Every reader must read every case under each treatment. A treatment with one reader of its own
    is a model that reads alone. A patient column clusters the cases.

    \b
    Examples:
      fastcxr mrmc ratings.csv --baseline unaided
      fastcxr mrmc ratings.csv --threshold 3 --margin 0.05 --readers fixed
    """
    from fastcxr.io.ratings import read_ratings

    metrics = chosen_metrics(metric, {"threshold": threshold})
    study = read_ratings(ratings, job.reader, kept_values(where))
    job.check_reading()
    inputs = {"labels": study.labels, "row_ids": study.cases, "n_threads": job.n_threads}
    analysis: dict[str, Any] = {name: getattr(job.resampling, name) for name in _ANALYSIS}
    analysis |= {"readers": readers, "covariance": covariance, "groups": study.patients}
    table = reader_study(study.y_true, study.y_score, metrics, baseline, inputs, analysis)
    clusters = {} if study.patients is None else {"group_name": "patient"}
    job.emit(table.with_settings(**clusters), title="Reader study")
