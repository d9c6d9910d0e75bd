"""The keywords that every classification metric takes, and their help."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from fastcxr.classification.inputs import InputOptions, prepare
from fastcxr.data.docstrings import with_parameters

F = TypeVar("F", bound=Callable[..., Any])

INPUTS = """
y_true : array-like of shape (rows,) or (rows, labels)
    1 is positive, 0 negative, -1 uncertain and NaN missing. Lists, arrays, pandas and Polars
    frames and torch tensors are accepted; the columns of two frames are matched by name. Or the
    name of each row's one class.
y_score : array-like of the same shape
    Higher means more likely positive: probabilities, logits or any other scale.
average : {"macro", "weighted", "micro"}, default "macro"
    The mean over labels, the mean weighted by their positives, or all cells as one label.
labels : list of str or str, optional
    Names the columns of an array, or picks those of a data frame, also in spellings such as
    "prob_Oedema" for "Edema". "nih14", "nih8", "chexpert14" and "chexpert5" stand for those sets.
sample_weight : array-like of shape (rows,), optional
    A weight for each row, 0 or more.
uncertain : {"drop", "positive", "negative"}, optional
    What a label of -1 becomes. By default it is dropped, label by label.
missing : {"negative", "drop"}, optional
    What a NaN label becomes; needed if there is one. Masked labels are dropped by default.
min_positives : int, default 0
    Labels with fewer positives are left out of every value.
multi_class : {"ovr", False}, optional
    "ovr" says that each row has one class, given by number or in one-hot columns; names say so
    themselves. Each class is scored against the rest, and the overall accuracy, balanced accuracy,
    MCC and kappa are the multi-class ones. False keeps those four as means over the labels.
row_ids : array-like of shape (rows,), optional
    Image ids. `compare` checks them, and `groups` may then be a mapping from image id.
n_threads : int, optional
    By default, all the CPUs that the process may use. The result does not depend on it.
"""

PROBABILITIES = """
y_score : array-like of the same shape
    The predicted probability of each label, from 0 to 1.
"""

DECISIONS = """
y_pred : array-like of the same shape
    Decisions, 0 or 1; or scores, if there is a `threshold`. Where each row has one class, also the
    predicted classes, or scores of which the highest decides.
threshold : float, list of float, mapping or Thresholds, optional
    A score at or above it is positive. One for all labels, or one for each, in order or by name.
cut_as_given : bool, default False
    Cut the scores even though the threshold looks like a probability and they do not, or the
    reverse. By default that is an error, since 0.5 is the wrong cut for logits.
zero_division : {NaN, 0, 1}, default NaN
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
