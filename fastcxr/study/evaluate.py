"""From several models' scores to one table of intervals, differences and subgroup gaps."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from fastcxr._runtime.errors import InputError, check_choice, collected_warnings
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.results.bootstrap import DEFAULT_RESAMPLES, Undefined
from fastcxr.results.compare import Difference
from fastcxr.results.pairing import check_same_labels, check_same_rules
from fastcxr.results.parameters import RESAMPLING
from fastcxr.results.planning import DEFAULT_POWER, Aim
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.draws import Seed
from fastcxr.stats.formulas import Adjustment, Alternative, Method
from fastcxr.study.families import AdjustAcross, adjusted_together
from fastcxr.study.label_means import (
    as_frequent_mean,
    check_some_mean,
    frequent_labels,
    has_mean,
    lacking_values,
    without_mean,
)
from fastcxr.study.models import Models, by_metric, scores_by_model
from fastcxr.study.sites import made_alike, one_each, tables_by_site
from fastcxr.study.subgroups import Subgroups
from fastcxr.study.tasks import Plan, Task, joined_table


@with_parameters(RESAMPLING)
def evaluate(
    models: Models,
    *,
    groups: ArrayLike = None,
    strata: ArrayLike = None,
    baseline: str | None = None,
    paired: bool = True,
    by: Mapping[str, ArrayLike] | None = None,
    reference: Mapping[str, Any] | None = None,
    worst_gap: bool = False,
    balance: Mapping[str, ArrayLike] | None = None,
    relative: bool = False,
    min_patients: int | None = None,
    plan_width: float | None = None,
    plan_difference: float | None = None,
    plan_power: float | None = None,
    n_resamples: int = DEFAULT_RESAMPLES,
    rng: Seed = None,
    confidence_level: float = 0.95,
    method: Method | None = None,
    alternative: Alternative = "two-sided",
    simultaneous: bool = False,
    adjust: Adjustment | None = None,
    adjust_across: AdjustAcross = "labels",
    margin: float | None = None,
    undefined: Undefined = "skip_label",
    delong: bool = False,
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Table:
    """A whole study in one table: each model, its difference from a baseline, and subgroups.

    Everything is computed on one pass of draws. The figures are those that `Score.bootstrap`,
    `compare` and the commands give at the same seed. `fx.plot.report` makes a page of the table.

    Parameters
    ----------
    models : dict
        From each model's name to its Score, or to a list or dict of Scores. Every model needs the
        same metrics, in the same order or under the same keys, and the same labels.
    baseline : str, optional
        The name of the model that every other is compared with. All must then be scored by the
        same rules, such as `uncertain=`, apart from their thresholds.
    paired : bool, default True
        False is for test sets with different patients, which are resampled independently. Each
        entry of `models` is then a test set, and `groups` and `strata` are lists with one for each.
    by : dict, optional
        From a name, such as "sex", to each row's value, given as `groups` is. Each subgroup is
        scored, and compared with the reference. For intersections, give a dict of columns as the
        value: `{"sex and age": {"sex": sex, "age": band}}`.
    reference : dict, optional
        From a name in `by` to the subgroup that the others are compared with. By default it is
        the largest. Rows with a blank value form the subgroup "unknown", which is not the default
        reference and has no part in the worst gap.
    worst_gap : bool, default False
        Also give the distance from the best subgroup to the worst, beside what chance alone gives.
    balance : dict, optional
        Columns, given as in `by`. Rows are weighted so that each combination of their values
        counts alike, in the whole set and within each subgroup.
    relative : bool, default False
        Give each difference as a share of the baseline's or the reference's value.
    min_patients : int, optional
        Also give the mean over the labels that have this many positive patients, such as 20, for
        each model and each difference from the baseline. See `Score.frequent_labels`.
    plan_width : float, optional
        Take these data as a pilot, and give the patients that each model needs for an interval
        of this width. See `Interval.plan`.
    plan_difference, plan_power : float, optional
        Give the patients needed to detect this true difference from the baseline, with this
        power (0.8 by default).
    adjust_across : {"labels", "all"}, default "labels"
        What `adjust` allows for: the labels of one comparison, or also all the models that are
        compared with the baseline, and all the subgroups of one column.
    n_resamples : int, default 2000
        The number of bootstrap resamples; 0 gives the estimates alone.
    method : str, optional
        As in `Score.bootstrap` and `compare`, whose defaults apply if it is left out.
    delong : bool, default False
        For AUROC, use DeLong's intervals and tests in place of the bootstrap.

    Returns
    -------
    Table
        With the columns `model`, `baseline`, `by`, `subgroup` and `baseline_subgroup` where they
        apply.

    Examples
    --------
    >>> import numpy as np
    >>> import fastcxr as fx
    >>> truth, noise = np.arange(400) % 2, np.random.default_rng(0).normal(size=400)
    >>> models = {"old": fx.auroc(truth, truth + noise), "new": fx.auroc(truth, 2 * truth + noise)}
    >>> difference = fx.evaluate(models, baseline="old", rng=0).rows[-1]
    >>> difference["model"], difference["baseline"], difference["low"] > 0
    ('new', 'old', True)
    """
    plan = Plan(
        groups=groups,
        strata=strata,
        n_resamples=n_resamples,
        rng=rng,
        confidence_level=confidence_level,
        method=method,
        alternative=alternative,
        simultaneous=simultaneous,
        adjust=adjust,
        margin=margin,
        undefined=undefined,
        delong=delong,
        n_threads=n_threads,
        executor=executor,
        progress=progress,
    )
    scores = scores_by_model(models, "fx.evaluate")
    if baseline is not None:
        check_choice("baseline", baseline := str(baseline), scores)
    by, reference, balance = ({} if given is None else given for given in (by, reference, balance))
    subgroups = Subgroups(by, reference, balance, worst_gap, relative)
    if not paired and (by or balance):
        raise InputError(
            f"{option('by')} and {option('balance')} are for one test set. Evaluate each alone, or "
            f"leave out {option('paired', False)}."
        )
    check_choice("adjust_across", adjust_across, get_args(AdjustAcross))
    if adjust_across == "all" and not adjust:
        raise InputError(
            f"{option('adjust_across')} needs a method. Pass {option('adjust', 'holm')}."
        )

    check_some_mean(scores, min_patients)
    aims = _Aims.of(plan_width, plan_difference, plan_power)
    if aims.difference and (baseline is None or len(scores) < 2 or adjust_across == "all"):
        raise InputError(
            f"{option('plan_difference')} is for a comparison with "
            f"{option('baseline', flag='a second model')}, without {option('adjust_across')}. For "
            f"one model, pass {option('plan_width')}.",
            kind="option",
        )
    by_site = {} if paired else one_each("groups", groups, list(scores))
    groups_of = {name: groups if paired else by_site.get(name) for name in scores}

    def tables_of(plan: Plan, tasks: Sequence[Task]) -> list[Table]:
        return plan.tables(tasks) if paired else list(tables_by_site(plan, tasks, list(scores)))

    with collected_warnings() as warned:
        families: list[list[Task]] = []
        for given in by_metric(scores if paired else made_alike(scores)):
            check_same_labels(given)
            if baseline is not None:
                check_same_rules(given, same_rows=paired)
            whole = {model: subgroups.balanced(score) for model, score in given.items()}
            frequent = None
            if min_patients is not None and has_mean(whole):
                frequent = frequent_labels(whole, min_patients, groups_of)
            families += _model_tasks(whole, frequent, baseline, paired, relative, aims)
            for model, score in given.items():
                families += (list(subgroups.tasks(score, model, column)) for column in by)
        tasks = [task for family in families for task in family]
        compares = any(isinstance(task.heads[0], Difference) for task in tasks)
        if (adjust or margin is not None or relative) and not compares:
            raise InputError(
                f"{option('relative')}, {option('adjust')} and {option('margin')} need a "
                f"comparison. Pass {option('baseline', flag='a second model')}."
            )
        if adjust and adjust_across == "all":
            each = iter(tables_of(replace(plan, adjust=None), tasks))
            tail = plan.options(paired=True).tail
            by_family = ([next(each) for _ in family] for family in families)
            tables = [
                table for family in by_family for table in adjusted_together(family, adjust, tail)
            ]
        else:
            tables = tables_of(plan, tasks)
    first_score = next(iter(scores.values()))[0]
    return joined_table(tables, warned).with_notes(*subgroups.notes(first_score))


class _Aims(NamedTuple):
    """What to plan a new study for: the models' intervals, and their differences."""

    width: Aim | None
    difference: Aim | None

    @classmethod
    def of(cls, width: float | None, difference: float | None, power: float | None) -> "_Aims":
        if power is not None and difference is None:
            raise InputError(
                f"{option('plan_power')} needs the smallest true difference that matters, as in "
                f"{option('plan_difference', 0.02)}. The pilot's own difference is too noisy.",
                kind="option",
            )
        power = DEFAULT_POWER if power is None else power
        return cls(
            None if width is None else Aim(width=width, prefix="plan_"),
            None if difference is None else Aim(difference=difference, power=power, prefix="plan_"),
        )


def _model_tasks(
    whole: Mapping[str, Score],
    frequent: Mapping[str, Score] | None,
    baseline: str | None,
    paired: bool,
    relative: bool,
    aims: _Aims,
) -> Iterator[list[Task]]:
    """One metric's models and their differences, and then the same over the frequent labels."""

    def task(head: Score | Difference, columns: dict[str, str], lacking: Sequence[str]) -> Task:
        aim = aims.width if isinstance(head, Score) else aims.difference
        is_frequent = frequent is not None and "min_patients" in head.settings

        def as_table(results: Sequence[Any]) -> Table:
            table: Table = results[0].to_table()
            if aim:  # where there is a mean of frequent labels, that one must have a plan
                table = aim.table(results[0], needs_overall=is_frequent or not frequent)
            table = without_mean(table, lacking)
            return as_frequent_mean(table, frequent) if frequent and is_frequent else table

        return Task([head], columns, as_table)

    for scores in filter(None, (whole, frequent)):
        lacking = lacking_values(scores)
        yield [task(score, {"model": model}, lacking[model]) for model, score in scores.items()]
        if baseline is not None:
            yield [
                task(
                    Difference(score, scores[baseline], paired=paired, relative=relative),
                    {"model": model, "baseline": baseline},
                    (),
                )
                for model, score in scores.items()
                if model != baseline
            ]
