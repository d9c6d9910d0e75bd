"""The one object that says how to resample, and how replicates become limits and p-values."""

import math
import numbers
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal, cast, get_args

from fastcxr._runtime.errors import InputError, check_choice, check_fraction, check_integer
from fastcxr._runtime.messages import option
from fastcxr._runtime.threads import thread_count
from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.stats.engine.draws import Seed, resolve_seed

Method = Literal[
    "auto", "percentile", "basic", "normal", "logit", "bca", "expanded_bca",
    "wilson", "clopper_pearson", "mcnemar",
]  # fmt: skip
Alternative = Literal["two-sided", "less", "greater"]
Adjustment = Literal["holm", "bh"]
Undefined = Literal["skip_label", "skip_replicate"]

DEFAULT_METHOD: Method = "auto"
DEFAULT_RESAMPLES = 2000
MAX_RESAMPLES = 10_000_000
MAX_STORED_VALUES = 500_000_000

OF_PROPORTIONS = ("wilson", "clopper_pearson", "mcnemar")
_ONLY_FOR_ONE_SCORE = ("logit", "wilson", "clopper_pearson")
_ONLY_FOR_COMPARISONS = ("mcnemar",)

# The help for these options, which each public function adds to its docstring.
RESAMPLING = """
groups : array-like, mapping, "patient" or "image", optional
    The patient of each row: an array in the order of `row_ids`, or a mapping from image id.
    A patient's rows are drawn together. The default is the patients that the rows carry, from a
    reader or from ids such as NIH's; without any, images count as independent. "image" draws
    images although patients are known, and "patient" is an error if they are not.
strata : array-like, mapping or str, optional
    A value for each row, or the name of an attribute such as "site". Patients are drawn within
    their stratum, which keeps its size.
n_resamples : int, default 2000
    The number of bootstrap resamples.
rng : int or numpy.random.Generator, optional
    The seed. One that is made here is recorded in the result's settings.
confidence_level : float, default 0.95
    The share of studies in which the interval should hold the true value.
method : str, default "auto"
    How replicates become limits. The default chooses for each label: expanded BCa, widened where
    few patients or events decide the value. To match another tool, name "expanded_bca", "bca",
    "percentile", "basic", "normal" or "logit", or for a proportion of independent rows "wilson"
    or "clopper_pearson".
alternative : {"two-sided", "greater", "less"}, default "two-sided"
    "greater" gives a lower limit only, and "less" an upper one.
simultaneous : bool, default False
    Widen the labels' intervals so that they all hold at once.
adjust : {"holm", "bh"}, optional
    Adjust the labels' p-values for their number, by Holm's or Benjamini and Hochberg's method.
margin : float, optional
    Also test that the first score is not worse than the second by this much or more. The level
    is that of one tail of the interval, 2.5% by default.
undefined : {"skip_label", "skip_replicate"}, default "skip_label"
    Where a label is undefined in a resample, drop that label from the resample, or the resample
    from the interval of the average. With "auto", a dropped label counts at its estimate.
n_threads : int, optional
    By default, all the CPUs that the process may use. The result does not depend on it.
executor : concurrent.futures.Executor or distributed.Client, optional
    Run the work there, in place of our own threads. The result is the same.
progress : callable, optional
    Called as `progress(done, n_resamples)`, where `done` rises with the share of the work done.
"""


@dataclass(frozen=True, kw_only=True, eq=False)
class Resampling:
    """The options that `RESAMPLING` describes. Making one checks them, and fixes the seed."""

    groups: ArrayLike = None
    strata: ArrayLike = None
    n_resamples: int = DEFAULT_RESAMPLES  # 0 in a study that wants no intervals
    rng: Seed = None
    undefined: Undefined = "skip_label"

    confidence_level: float = 0.95
    method: Method = DEFAULT_METHOD
    alternative: Alternative = "two-sided"
    simultaneous: bool = False
    adjust: Adjustment | None = None
    margin: float | None = None

    n_threads: int | None = None
    executor: Executor | None = None
    progress: Progress | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any], **overrides: Any) -> "Resampling":
        """From those of a public function's arguments that are options of resampling."""
        names = (field.name for field in fields(cls) if field.name in arguments)
        return cls(**{name: arguments[name] for name in names} | overrides)

    def __post_init__(self) -> None:
        check_fraction("confidence_level", self.confidence_level, ends=False)
        if isinstance(self.method, str):  # SciPy spells it "BCa"
            object.__setattr__(self, "method", self.method.lower().replace("-", "_"))
        check_choice("method", self.method, get_args(Method))
        check_choice("alternative", self.alternative, get_args(Alternative))
        check_choice("adjust", self.adjust, (*get_args(Adjustment), None))
        margin = self.margin
        if margin is not None and not (isinstance(margin, numbers.Real) and 0 <= margin < math.inf):
            raise InputError(
                f"{option('margin', margin)} must be the largest acceptable loss, as 0.02."
            )
        check_choice("undefined", self.undefined, get_args(Undefined))
        n_resamples = check_integer("n_resamples", self.n_resamples, 0, MAX_RESAMPLES)
        object.__setattr__(self, "n_resamples", n_resamples)
        object.__setattr__(self, "rng", resolve_seed(self.rng))
        if self.n_threads is not None:
            thread_count(self.n_threads)
        if self.progress is not None and not callable(self.progress):
            raise InputError(
                f"{option('progress', self.progress)} is no function. Pass one of two numbers, "
                "such as lambda done, total: print(done, total), or leave it out.",
                kind="option",
            )

    @property
    def seed(self) -> int:
        return cast(int, self.rng)

    def limit_keywords(self) -> dict[str, Any]:
        """The options that can change without new resamples."""
        names = ("confidence_level", "method", "alternative", "simultaneous", "adjust", "margin")
        return {name: getattr(self, name) for name in names}

    def changed(self, **options: Any) -> "Resampling":
        """With these options. Where they are as they were, nothing is copied or checked again."""
        same = all(getattr(self, name) is value for name, value in options.items())
        return self if same else replace(self, **options)

    def without_inputs(self) -> "Resampling":
        """Without the user's arrays, executor and callback, so that a result can keep it."""
        return self.changed(groups=None, strata=None, executor=None, progress=None)

    def suited_to(self, *, paired: bool, usual: Method = DEFAULT_METHOD) -> "Resampling":
        """For a study of both scores and comparisons: without what is only for the other kind."""
        for_others = _ONLY_FOR_ONE_SCORE if paired else _ONLY_FOR_COMPARISONS
        method = usual if self.method in for_others else self.method
        if paired:
            return self.changed(method=method)
        return self.changed(method=method, adjust=None, margin=None)

    def check_size(self, n_values: int) -> None:
        """`n_values` numbers are to be kept of each resample."""
        check_integer("n_resamples", self.n_resamples, 1, MAX_RESAMPLES)
        if self.n_resamples * n_values > MAX_STORED_VALUES:
            raise InputError(
                f"{self.n_resamples:,} resamples of {n_values:,} values pass the limit of "
                f"{MAX_STORED_VALUES:,} stored numbers. Use fewer resamples or labels.",
                kind="limit",
            )

    @property
    def tail(self) -> float:
        """The probability left outside each limit."""
        return (1 - self.confidence_level) / (2 if self.alternative == "two-sided" else 1)

    def check_applies(
        self,
        bounds: tuple[float, float],
        higher_is_better: bool | None,
        *,
        resampled: bool,
        paired: bool,
    ) -> None:
        method = partial(option, "method", self.method)
        if not resampled and self.method not in ("normal", "logit"):
            raise InputError(f"{method()} needs replicates. Use 'normal' or 'logit'.")
        if self.method == "logit" and (paired or tuple(bounds) != (0, 1)):
            raise InputError(
                f"{method()} is for values from 0 to 1, and not for differences. "
                "Use 'percentile', 'bca' or 'normal'."
            )
        if self.method in OF_PROPORTIONS and paired != (self.method == "mcnemar"):
            purpose, others = (
                ("one score", "'mcnemar'") if paired else ("a comparison", "'clopper_pearson'")
            )
            raise InputError(f"{method()} is for {purpose}. Use {others} or 'auto'.", kind="option")
        if not paired and (self.adjust or self.margin is not None):
            raise InputError(
                f"{option('adjust')} and {option('margin')} need a comparison. Pass two scores."
            )
        if self.margin is not None and higher_is_better is None:
            raise InputError(
                f"{option('margin')} needs to know which way is worse, and this metric does not "
                f"say. Make it with {option('higher_is_better')}, as fx.combine and its kin allow."
            )
