"""The Obuchowski-Rockette-Hillis analysis of a study in which every reader reads every case.

It is computed from one value for each reader: that reader's score, or the difference of two. The
mean covariance of two readers' differences is 2 (Cov2 - Cov3) in the papers' terms.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import ArrayLike, Floats
from fastcxr.classification.ranking.delong import check_supported, standard_errors
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.rows import Design
from fastcxr.results.comparability import check_scores
from fastcxr.results.compare import Difference
from fastcxr.results.interval import Interval, analytic_interval
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Values, ratio
from fastcxr.stats.engine.resample import jackknife
from fastcxr.stats.inference.contrast import Contrast
from fastcxr.stats.options import RESAMPLING, Adjustment, Alternative, Resampling
from fastcxr.study.runs import mean

Readers = Literal["random", "fixed"]
Covariance = Literal["jackknife", "delong"]
Arm: TypeAlias = Score | Mapping[Any, Score] | Sequence[Score]

_UNMOVED = 1e-14  # a change this small is rounding
_MAX_JACKKNIFE_CASES = 50_000  # its time grows with their square


@with_parameters(RESAMPLING)
def mrmc(
    first: Arm,
    second: Arm | None = None,
    *,
    readers: Readers = "random",
    covariance: Covariance = "jackknife",
    groups: ArrayLike = None,
    confidence_level: float = 0.95,
    alternative: Alternative = "two-sided",
    simultaneous: bool = False,
    adjust: Adjustment | None = None,
    margin: float | None = None,
    n_threads: int | None = None,
) -> Interval:
    """A multi-reader multi-case analysis: the readers' mean, or the difference of two means.

    This is the method of Obuchowski and Rockette, with Hillis' degrees of freedom. It needs a
    fully crossed study, in which every reader reads every case in each arm.

    Parameters
    ----------
    first : dict of Score, or Score
        Each reader's Score of any one metric, by the reader's name, such as with a model's aid.
        One Score stands for a model that reads alone.
    second : dict of Score, or Score, optional
        The arm to subtract, such as the same readers without aid.
    readers : {"random", "fixed"}, default "random"
        Whether the conclusion is about readers like these, or about just these.
    covariance : {"jackknife", "delong"}, default "jackknife"
        How the variation between cases is estimated. "delong" is for AUROC only.
    groups : array-like, mapping or "image", optional
        A patient's rows count as one case. By default the patients are those that the Scores
        carry. Otherwise give an array in the order of `row_ids`, a mapping from image id, or
        "image" to count each image as a case.
    simultaneous : bool, default False
        Widen the labels' intervals by Bonferroni's bound, so that they all hold at once.

    Returns
    -------
    Interval
        With `degrees_of_freedom`, and for two arms p-values. The F statistic (for fixed readers,
        chi-squared) is `(value / standard_error) ** 2`.

    References
    ----------
    Obuchowski and Rockette (1995), Communications in Statistics - Simulation and Computation 24.
    Hillis (2007), Statistics in Medicine 26:596-619.

    Examples
    --------
    >>> import fastcxr as fx
    >>> truth = [0, 0, 0, 1, 1, 1]
    >>> aided = {"A": [1, 2, 3, 3, 4, 5], "B": [1, 1, 4, 3, 5, 5]}
    >>> unaided = {"A": [1, 3, 4, 2, 4, 5], "B": [2, 3, 4, 3, 3, 5]}
    >>> arms = [{who: fx.auroc(truth, arm[who]) for who in arm} for arm in (aided, unaided)]
    >>> round(fx.mrmc(*arms).value, 4)
    0.2222
    """
    options = Resampling.of(locals(), method="normal")
    check_choice("readers", readers, get_args(Readers))
    check_choice("covariance", covariance, get_args(Covariance))
    arms = _arms([first] if second is None else [first, second])
    head = arms[0].whole if second is None else Difference(arms[0].whole, arms[1].whole)
    head._check_options(options, resampled=False)
    design = Design.of(head._rows, groups)
    study = _CrossedStudy(arms, head, design)

    if covariance == "delong":
        of_each, of_mean = study.by_delong()
    else:
        of_each, of_mean = study.by_jackknife(n_threads)
    estimates = study.by_reader([side.estimate for side in head._sides])[:, 0]
    errors, degrees = _error_of_mean(estimates, of_each, of_mean, readers)

    notes, names = [], [*map(repr, head.labels), "the overall value"]
    if len(thin := np.flatnonzero(np.isnan(errors) & ~np.isnan(estimates[0]))):
        text = (
            f"There is no interval for {listing((names[at] for at in thin), 14)}. It needs at "
            "least two cases with the finding, and two without."
        )
        notes.append(Message(text, "undefined"))
        warn(*notes)
    settings = {"variance": "obuchowski_rockette", "readers": readers, "covariance": covariance}
    counts: dict[str, Any] = {"n_groups": len(study.cases), "clustered": design.unit == "group"}
    if design.of_patients:
        counts["group_name"] = "patient"
    return analytic_interval(head, errors, options, settings | counts, notes, degrees)


def _error_of_mean(
    estimates: Floats, of_each: Floats, of_mean: Floats, readers: Readers
) -> tuple[Floats, Floats]:
    """Standard errors and degrees of freedom, from the readers' values (readers, columns).

    `of_each` is the mean of those values' variances over cases, and `of_mean` that of their mean.
    """
    n = len(estimates)
    shared = np.maximum((n * of_mean - of_each) / (n - 1), 0)  # the covariance of two readers
    if readers == "fixed":
        return np.sqrt((of_each + (n - 1) * shared) / n), np.full(len(shared), np.inf)
    between = estimates.var(axis=0, ddof=1) / n
    return np.sqrt(between + shared), (n - 1) * ratio(between + shared, between, np.inf) ** 2


class _ReadArm(NamedTuple):
    whole: Score  # the readers' mean, or a model alone
    members: list[Score]  # in the order of the mean's operands; none for a model alone


def _arms(given: Sequence[Any]) -> list[_ReadArm]:
    panels = [arm for arm in given if isinstance(arm, Mapping | list | tuple)]
    if not panels:
        raise InputError(
            "fx.mrmc needs several readers: pass a dict from each reader's name to a Score. For "
            "two models, use fx.compare."
        )
    if len(panels) == 2:
        if not all(isinstance(arm, Mapping) for arm in panels):
            raise InputError(
                "Readers are paired by name, and lists have none. Pass two dicts; for lists in "
                "the same order, dict(enumerate(scores)).",
                kind="unpaired",
            )
        if unshared := sorted(set(map(str, panels[0])) ^ set(map(str, panels[1]))):
            raise _not_crossed(f"These readers are in one arm only: {listing(unshared, 14)}.")
    members = [_members(arm) for arm in given]
    everyone = [
        score for arm, several in zip(given, members, strict=True) for score in several or [arm]
    ]
    check_scores(everyone, "fx.mrmc")
    if any("mean_of" in score.settings for score in everyone):
        raise InputError(
            "fx.mrmc would take a mean over runs or readers for one fixed score. Pass each "
            "reader's own Score and one model, or compare the means with fx.compare."
        )
    _check_same_cases(everyone)
    return [
        _ReadArm(mean(several, over="readers"), several) if several else _ReadArm(arm, [])
        for arm, several in zip(given, members, strict=True)
    ]


def _members(arm: Any) -> list[Score]:
    if not isinstance(arm, Mapping | list | tuple):
        return []
    if len(arm) < 2:
        raise InputError(
            f"An arm needs two readers or more, and one has {len(arm)}. For a model that reads "
            "alone, pass its Score itself."
        )
    return [arm[name] for name in sorted(arm, key=str)] if isinstance(arm, Mapping) else list(arm)


def _check_same_cases(scores: Sequence[Score]) -> None:
    first = scores[0]
    read = dict(zip(first.labels, first.counts.get("n", ()), strict=False))
    for score in scores[1:]:
        counts = zip(score.labels, score.counts.get("n", ()), strict=False)
        sizes = [(first.n_rows, score.n_rows), *((read.get(label, n), n) for label, n in counts)]
        for one, other in sizes:
            if one != other:
                raise _not_crossed(f"One Score covers {one:,} cases, and another {other:,}.")


def _not_crossed(problem: str) -> InputError:
    return InputError(
        f"{problem} fx.mrmc covers fully crossed studies only, in which every reader reads every "
        "case in each arm. Keep the readers and the cases that are complete.",
        kind="not_crossed",
    )


class _CrossedStudy:
    """Each reader's value, and its variance over cases. Columns are labels, then the overall."""

    def __init__(self, arms: Sequence[_ReadArm], head: Score | Difference, design: Design) -> None:
        self._arms, self._head, self._design = arms, head, design
        self._contrast = Contrast(head._sides, undefined="skip_replicate")
        self._n_readers = max(len(arm.members) for arm in arms)
        used = head._rows.used
        self.cases = np.unique(design.group if used is None else design.group[used])

    def by_reader(self, sides: Sequence[Values]) -> Floats:
        """(readers, replicates, columns). A model alone stands against every reader."""
        each = [
            side.operands if arm.members else [side] * self._n_readers
            for arm, side in zip(self._arms, sides, strict=True)
        ]
        return np.stack([self._contrast.columns(values) for values in zip(*each, strict=True)])

    def by_jackknife(self, n_threads: int | None) -> tuple[Floats, Floats]:
        design = self._design
        if design.n_groups > _MAX_JACKKNIFE_CASES:
            raise InputError(
                f"{design.n_groups:,} cases pass the jackknife's limit of "
                f"{_MAX_JACKKNIFE_CASES:,}. Pass {option('covariance', 'delong')} for AUROC, or "
                "resample the means from fx.mean.",
                kind="limit",
            )
        measures = [(side.measured, design) for side in self._head._sides]
        sides = jackknife(measures, n_threads, design.n_groups)
        left_out = self.by_reader(sides)
        # Cases that bear on no reader's value, as negatives do on a sensitivity, are not counted.
        counted = np.zeros(left_out.shape[1:], bool)
        for arm, side, values in zip(self._arms, self._head._sides, sides, strict=True):
            pairs = [(values, side.estimate)]
            if arm.members:
                pairs = list(zip(values.operands, side.estimate.operands, strict=True))
            alone = Contrast([side])
            for without, on_data in pairs:
                counted |= ~(abs(alone.columns([without]) - alone.columns([on_data])) <= _UNMOVED)
        counted[np.ix_(self.cases, counted.sum(axis=0) < 2)] = True
        factor = counted.sum(axis=0) - 1
        of_each = left_out.var(axis=1, where=counted).mean(axis=0)
        return factor * of_each, factor * left_out.mean(axis=0).var(axis=0, where=counted)

    def by_delong(self) -> tuple[Floats, Floats]:
        labels, signed = self._head.labels, []
        for sign, arm in zip((1.0, -1.0), self._arms, strict=False):
            members = arm.members or [arm.whole] * self._n_readers
            for score in members:
                check_supported(
                    score, option("covariance", "delong"), option("covariance", "jackknife")
                )
            signed.append(
                [(sign, score if len(score.labels) == 1 else score[labels]) for score in members]
            )
        defined = np.flatnonzero(~np.isnan(self._head.per_label))
        each = [
            standard_errors(terms, defined, self._design) for terms in zip(*signed, strict=True)
        ]
        of_sum = standard_errors([term for arm in signed for term in arm], defined, self._design)
        return np.square(each).mean(axis=0), np.square(of_sum / self._n_readers)
