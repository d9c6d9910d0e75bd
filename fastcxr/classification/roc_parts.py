"""Parts of the ROC curve: the area of its left end, and single points on it."""

from dataclasses import dataclass

import numpy as np

from fastcxr._runtime.errors import InputError, check_fraction
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Floats
from fastcxr.classification import _totals_kernels as kernels
from fastcxr.classification.inputs import (
    Missing,
    MultiClass,
    Uncertain,
    input_options,
    prepare,
)
from fastcxr.classification.parameters import INPUTS
from fastcxr.classification.ranked import Average, RankedMeasure, noting_coarse_scores
from fastcxr.classification.targets import Target, score_at_target, target_words
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric
from fastcxr.results.score import Score
from fastcxr.stats.ranking import Totals

PARTIAL_AUROC = fraction(
    "partial_auroc",
    "Partial AUROC",
    titled_by=("max_fpr", "Partial AUROC to {} FPR"),
    words={**LABEL_WORDS, "standardized": {True: "standardized"}},
    reference="McClish 1989",
)
SENSITIVITY_AT = fraction(
    "sensitivity_at_specificity",
    "Sensitivity at specificity",
    titled_by=("specificity", "Sensitivity at {} specificity"),
    words={**LABEL_WORDS, "specificity": target_words("specificity")},
)
SPECIFICITY_AT = fraction(
    "specificity_at_sensitivity",
    "Specificity at sensitivity",
    titled_by=("sensitivity", "Specificity at {} sensitivity"),
    words={**LABEL_WORDS, "sensitivity": target_words("sensitivity")},
)


@metric(PARTIAL_AUROC)
@with_parameters(INPUTS)
def partial_auroc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    max_fpr: float = 0.1,
    standardized: bool = True,
    average: Average = "macro",
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> Score:
    """The area under the ROC curve from a false-positive rate of 0 to `max_fpr`.

    Parameters
    ----------
    max_fpr : float, default 0.1
        The false-positive rate at which the area ends.
    standardized : bool, default True
        Rescale so that chance is 0.5 and perfection 1, as scikit-learn does.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    McClish (1989), Medical Decision Making 9:190-195.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.partial_auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9], max_fpr=0.5, standardized=False).value
    0.25
    """
    if (max_fpr := check_fraction("max_fpr", max_fpr)) == 0:
        raise InputError(
            f"{option('max_fpr', 0)} leaves no area. Use a rate above 0, such as 0.1.",
            kind="option",
        )
    study = noting_coarse_scores(prepare(y_true, y_score, **input_options(locals())))
    measure = PartialAuroc(study.columns, average, max_fpr, standardized)
    settings = {"average": average, "max_fpr": max_fpr, "standardized": bool(standardized)}
    return study.score(PARTIAL_AUROC, measure, **settings)


@metric(SENSITIVITY_AT)
@with_parameters(INPUTS)
def sensitivity_at_specificity(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    specificity: Target = 0.9,
    average: Average = "macro",
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> Score:
    """The highest sensitivity of any threshold whose specificity is `specificity` or more.

    Nothing is interpolated, and the threshold is found again in each resample.

    Parameters
    ----------
    specificity : float, list of float, mapping or Score, default 0.9
        The specificity to reach: one for all labels, or one for each, in order or by name. Pass
        a reader's `specificity` Score to match that reader on each label, in each resample too.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.sensitivity_at_specificity([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9], specificity=0.9).value
    0.5
    """
    study = noting_coarse_scores(prepare(y_true, y_score, **input_options(locals())))
    return score_at_target(SENSITIVITY_AT, study, average, "specificity", specificity)


@metric(SPECIFICITY_AT)
@with_parameters(INPUTS)
def specificity_at_sensitivity(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sensitivity: Target = 0.9,
    average: Average = "macro",
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    min_positives: int = 0,
    multi_class: MultiClass | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> Score:
    """The highest specificity of any threshold whose sensitivity is `sensitivity` or more.

    Nothing is interpolated, and the threshold is found again in each resample.

    Parameters
    ----------
    sensitivity : float, list of float, mapping or Score, default 0.9
        The sensitivity to reach: one for all labels, or one for each, in order or by name. Pass
        a reader's `sensitivity` Score to match that reader on each label, in each resample too.

    Returns
    -------
    Score
        A value for each label, and their average.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.specificity_at_sensitivity([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9], sensitivity=0.9).value
    0.5
    """
    study = noting_coarse_scores(prepare(y_true, y_score, **input_options(locals())))
    return score_at_target(SPECIFICITY_AT, study, average, "sensitivity", sensitivity)


@dataclass(frozen=True, eq=False)
class PartialAuroc(RankedMeasure):
    max_fpr: float
    standardized: bool

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        area = np.empty(totals.found.shape[1])
        kernels.partial_area(*totals, self.max_fpr, area)
        if self.standardized:
            chance = self.max_fpr**2 / 2
            area = (1 + (area - chance) / (self.max_fpr - chance)) / 2
        return np.minimum(np.maximum(area, 0.0), 1.0)
