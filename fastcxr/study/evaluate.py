"""From several models' scores to one table of intervals, differences and subgroup gaps."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.results.table import Table
from fastcxr.stats.engine.draws import Seed
from fastcxr.stats.options import (
    DEFAULT_METHOD,
    DEFAULT_RESAMPLES,
    RESAMPLING,
    Adjustment,
    Alternative,
    Method,
    Resampling,
    Undefined,
)
from fastcxr.study.comparisons.options import AdjustAcross, Columns, Comparisons
from fastcxr.study.families.base import GivenScores
from fastcxr.study.models import Models
from fastcxr.study.study import Study


@with_parameters(RESAMPLING)
def evaluate(
    models: Models,
    *,
    groups: ArrayLike = None,
    strata: ArrayLike = None,
    baseline: str | None = None,
    paired: bool = True,
    by: Columns | None = None,
    reference: Mapping[str, Any] | None = None,
    worst_gap: bool = False,
    balance: Columns | None = None,
    folds: ArrayLike = None,
    relative: bool = False,
    label_groups: Mapping[str, Sequence[str]] | None = None,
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
        same metrics, in the same order or under the same keys, and the same labels. The keys of
        a dict name its results, in the column `task`.
    baseline : str, optional
        The name of the model that every other is compared with. All must then be scored by the
        same rules, such as `uncertain=`, apart from their thresholds.
    paired : bool, default True
        False is for test sets with different patients, which are resampled independently. Each
        entry of `models` is then a test set. Arrays for `groups` and `strata` go in lists, with
        one for each.
    by : str, list of str or dict, optional
        Attributes that the Scores carry from their reader, spelled as in `--by`: "sex",
        "age=40,60" or "sex*view". Each subgroup is scored and compared with the reference, and
        within it each model is compared with the baseline. A dict goes from a name to each row's
        value, given as `groups` is. For intersections, its value is a dict of columns:
        `{"sex and age": {"sex": sex, "age": band}}`.
    reference : dict, optional
        From a name in `by` to the subgroup that the others are compared with. By default it is
        the largest. Rows with a blank value form the subgroup "unknown", which is not the default
        reference and has no part in the worst gap.
    worst_gap : bool, default False
        Also give the distance from the best subgroup to the worst, beside what chance alone gives.
    balance : str, list of str or dict, optional
        Columns, given as in `by`. Rows are weighted so that each combination of their values
        counts alike, in the whole set and within each subgroup.
    folds : str or array-like, optional
        For out-of-fold predictions, the attribute that holds each row's fold, or its values.
        Each score is then the mean over the folds, as from `mean`.
    relative : bool, default False
        Give each difference as a share of the baseline's or the reference's value.
    label_groups : dict, optional
        From a name to some labels, such as a long-tail challenge's "head", "medium" and "tail".
        Also give the mean over each group, for each model and each difference from the baseline.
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
        compared with the baseline, all the subgroups of one column, and all the groups of labels.
    n_resamples : int, default 2000
        The number of bootstrap resamples; 0 gives the estimates alone.
    method : str, optional
        As in `Score.bootstrap` and `compare`, whose defaults apply if it is left out.
    delong : bool, default False
        For AUROC, use DeLong's intervals and tests in place of the bootstrap.

    Returns
    -------
    Table
        With the columns `model`, `task`, `baseline`, `by`, `subgroup`, `baseline_subgroup`,
        `worst_gap` and `label_group` where they apply. With `by`, it counts the `patients` too.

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
    resampling = Resampling.of(locals(), method=DEFAULT_METHOD if method is None else method)
    comparisons = Comparisons(
        baseline=baseline,
        paired=paired,
        relative=relative,
        delong=delong,
        folds=folds,
        by=() if by is None else by,
        reference={} if reference is None else reference,
        worst_gap=worst_gap,
        balance=() if balance is None else balance,
        adjust_across=adjust_across,
        label_groups={} if label_groups is None else label_groups,
        min_patients=min_patients,
        plan_width=plan_width,
        plan_difference=plan_difference,
        plan_power=plan_power,
    )
    data = GivenScores.of(models, "fx.evaluate")
    return Study(data=data, comparisons=comparisons, resampling=resampling).run()
