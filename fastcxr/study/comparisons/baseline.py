"""Each model's result, and its difference from the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fastcxr.results.compare import Difference
from fastcxr.results.planning import DEFAULT_POWER, Aim
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.study.comparisons.label_means import as_frequent_mean, lacking_values, without_mean
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.tasks import Task


def model_tasks(
    scores: Mapping[str, Score],
    frequent: Mapping[str, Score] | None,
    baseline: str | None,
    comparisons: Comparisons,
) -> Iterator[list[Task]]:
    """One metric's models and their differences, and then the same over the frequent labels."""

    def task(result: Score | Difference, columns: dict[str, str], lacking: Sequence[str]) -> Task:
        aim = _aim(comparisons, result)
        is_frequent = frequent is not None and "min_patients" in result.settings

        def as_table(intervals: Sequence[Any]) -> Table:
            table: Table = intervals[0].to_table()
            if aim:  # where there is a mean of frequent labels, that one must have a plan
                table = aim.table(intervals[0], needs_overall=is_frequent or not frequent)
            table = without_mean(table, lacking)
            return as_frequent_mean(table, frequent) if frequent and is_frequent else table

        return Task([result], columns, as_table)

    paired, relative = comparisons.paired, comparisons.relative
    for models in filter(None, (scores, frequent)):
        lacking = lacking_values(models)
        yield [task(score, {"model": model}, lacking[model]) for model, score in models.items()]
        if baseline is not None:
            yield [
                task(
                    Difference(score, models[baseline], paired=paired, relative=relative),
                    {"model": model, "baseline": baseline},
                    (),
                )
                for model, score in models.items()
                if model != baseline
            ]


def _aim(comparisons: Comparisons, result: Score | Difference) -> Aim | None:
    """What to plan a new study for: the width of a model's interval, or a difference to detect."""
    if isinstance(result, Score):
        width = comparisons.plan_width
        return None if width is None else Aim(width=width, prefix="plan_")
    if comparisons.plan_difference is None:
        return None
    power = DEFAULT_POWER if comparisons.plan_power is None else comparisons.plan_power
    return Aim(difference=comparisons.plan_difference, power=power, prefix="plan_")
