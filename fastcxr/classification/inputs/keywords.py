"""The keywords that every classification metric takes, and their help."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from fastcxr.classification.inputs.prepare import InputOptions, prepare
from fastcxr.data.docstrings import with_parameters

F = TypeVar("F", bound=Callable[..., Any])

_WITH_A_COHORT = """
    With a cohort: the name of one of its models (not needed if it has only one), an array in its
    order, or a data frame, which is matched by id and by the findings' names."""

INPUTS = f"""
y_true : Cohort, or array-like of shape (rows,) or (rows, labels)
    A cohort from `fastcxr.io.read_labels` brings its labels, patients and attributes with it.
    In an array, 1 is positive, 0 negative, -1 uncertain and NaN missing; or it holds the name of
    each row's one class. Lists, arrays, pandas and Polars frames and torch tensors are accepted,
    and the columns of two frames are matched by name.
y_score : str, or array-like of the same shape
    Higher means more likely positive: probabilities, logits or any other scale.{_WITH_A_COHORT}
average : {{"macro", "weighted", "micro"}}, default "macro"
    The mean over labels, the mean weighted by their positives, or all cells as one label.
labels : list of str or str, optional
    Names the columns of an array, or picks those of a cohort or a data frame, also in spellings
    such as "prob_Oedema" for "Edema". "nih14", "nih8", "chexpert14" and "chexpert5" stand for
    those sets.
sample_weight : array-like of shape (rows,), optional
    A weight for each row, 0 or more.
uncertain : {{"drop", "positive", "negative"}}, optional
    What a label of -1 becomes. By default it is dropped, label by label.
missing : {{"negative", "drop"}}, optional
    What a NaN label becomes; needed if there is one, unless a cohort's reader has settled it.
    Masked labels are dropped by default.
min_positives : int, default 0
    Labels with fewer positives are left out of every value.
multi_class : {{"ovr", False}}, optional
    "ovr" says that each row has one class, given by number or in one-hot columns; names say so
    themselves. Each class is scored against the rest, and the overall accuracy, balanced accuracy,
    MCC and kappa are the multi-class ones. False keeps those four as means over the labels.
row_ids : array-like of shape (rows,), optional
    Image ids, for arrays. `compare` checks them, and `groups` may then be a mapping from image id.
    Ids that name the patient, as NIH's and CheXpert's do, give the patients too.
n_threads : int, optional
    By default, all the CPUs that the process may use. The result does not depend on it.
"""

PROBABILITIES = f"""
y_score : str, or array-like of the same shape
    The predicted probability of each label, from 0 to 1.{_WITH_A_COHORT}
"""

DECISIONS = f"""
y_pred : str, or array-like of the same shape
    Decisions, 0 or 1; or scores, if there is a `threshold`. Where each row has one class, also the
    predicted classes, or scores of which the highest decides.{_WITH_A_COHORT}
threshold : float, list of float, mapping or Thresholds, optional
    A score at or above it is positive. One for all labels, or one for each, in order or by name.
cut_as_given : bool, default False
    Cut the scores even though the threshold looks like a probability and they do not, or the
    reverse. By default that is an error, since 0.5 is the wrong cut for logits.
zero_division : {{NaN, 0, 1}}, default NaN
    The value where the denominator is 0. NaN leaves that label out of the average.
"""

_INPUT_OPTIONS = [
    parameter
    for parameter in inspect.signature(prepare).parameters.values()
    if parameter.name in InputOptions.__annotations__
]


def with_input_options(*descriptions: str) -> Callable[[F], F]:
    """Spell out a metric's `**options: Unpack[InputOptions]` in its signature and its help.

    `descriptions` describe further parameters, as for `with_parameters`.
    """

    def spell_out(function: F) -> F:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        signature = signature.replace(parameters=[*named, *_INPUT_OPTIONS])
        known = frozenset(signature.parameters)

        @functools.wraps(function)
        def public(*arguments: Any, **keywords: Any) -> Any:
            if not known.issuperset(keywords):
                typo = min(keywords.keys() - known)
                raise TypeError(f"{public.__name__}() got an unexpected keyword argument {typo!r}")
            return function(*arguments, **keywords)

        public.__signature__ = signature  # type: ignore[attr-defined]
        return with_parameters(INPUTS, *descriptions)(cast(F, public))

    return spell_out
