"""From several models' scores to a leaderboard."""

from concurrent.futures import Executor

from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.results.table import Table
from fastcxr.stats.engine.draws import Seed
from fastcxr.stats.options import (
    DEFAULT_METHOD,
    DEFAULT_RESAMPLES,
    RESAMPLING,
    Method,
    Resampling,
)
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.families.base import GivenScores
from fastcxr.study.models import Models
from fastcxr.study.study import Study


@with_parameters(RESAMPLING)
def rank(
    models: Models,
    *,
    groups: ArrayLike = None,
    strata: ArrayLike = None,
    min_patients: int | None = None,
    n_resamples: int = DEFAULT_RESAMPLES,
    rng: Seed = None,
    confidence_level: float = 0.95,
    method: Method | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Table:
    """Models sorted by their overall value, with the uncertainty of their ranks.

    Parameters
    ----------
    models : dict
        From each model's name to its Score, or to a list or dict of Scores, which are ranked one
        metric at a time. The metric must say whether higher is better. All the models need the
        same labels, and the same rules apart from their thresholds.
    min_patients : int, optional
        Also rank by the mean over the labels that have this many positive patients, such as 20.
    method : str, optional
        For each model's own interval, as in `Score.bootstrap`.

    Returns
    -------
    Table
        A row for each model, the best first. `rank_low` and `rank_high` hold its true `rank` at
        the confidence level. `p_best` is the share of resamples that it wins. `p_value` tests
        that it is as good as the best, and allows for every comparison: if all the models are
        equal, any p-value is under 0.05 in at most 5% of studies. `rank_low` is 1 unless that
        test rejects the model.

    References
    ----------
    Mogstad, Romano, Shaikh and Wilhelm (2024), Review of Economic Studies 91, for the ranks.
    Hansen, Lunde and Nason (2011), Econometrica 79, for the tests.

    Examples
    --------
    >>> import numpy as np
    >>> import fastcxr as fx
    >>> truth, noise = np.arange(400) % 2, np.random.default_rng(0).normal(size=400)
    >>> models = {f"epoch {gain}": fx.auroc(truth, gain * truth + noise) for gain in (1, 2)}
    >>> [(row["model"], row["rank"], row["rank_high"]) for row in fx.rank(models, rng=0).rows]
    [('epoch 2', 1, 1), ('epoch 1', 2, 2)]
    """
    resampling = Resampling.of(locals(), method=DEFAULT_METHOD if method is None else method)
    comparisons = Comparisons(rank=True, min_patients=min_patients)
    data = GivenScores.of(models, "fx.rank")
    return Study(data=data, comparisons=comparisons, resampling=resampling).run()
