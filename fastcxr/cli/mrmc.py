"""`fastcxr mrmc`: a study in which several readers read the same cases."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

from fastcxr.cli.comparing import ComparingOptions
from fastcxr.cli.help import MOST_RUNS, sections
from fastcxr.cli.job import SharedOptions
from fastcxr.cli.options import Where, kept_values, option, without
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.study import Study

_OF_THE_BOOTSTRAP = ("seed", "n_resamples", "method", "undefined", "resample_by")


@without(ComparingOptions, *_OF_THE_BOOTSTRAP, "per_row", "rename", "common_ids")
@sections(
    {
        MOST_RUNS: "metric threshold baseline readers output",
        "Intervals and tests": "covariance",
    }
)
def mrmc(
    options: SharedOptions,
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
) -> Study:
    """Analyse a multi-reader multi-case study (Obuchowski-Rockette-Hillis).

    Every reader must read every case under each treatment. A treatment with one reader of its own
    is a model that reads alone. A patient column clusters the cases.

    \b
    Examples:
      fastcxr mrmc ratings.csv --baseline unaided
      fastcxr mrmc ratings.csv --threshold 3 --margin 0.05 --readers fixed
    """
    from fastcxr.study.families.ratings import RatingData

    data = RatingData(
        path=ratings,
        reader=options.reader,
        selection={"where": kept_values(where)},
        readers=readers,
        covariance=covariance,
    )
    return Study(
        data=data,
        metrics=MetricRequest(metric, {"threshold": threshold}),
        comparisons=Comparisons(baseline=baseline),
        resampling=replace(options.resampling, n_resamples=0).checked(),
    )
