"""AUROC as a vectorised statistic for `scipy.stats.bootstrap` and `permutation_test`."""

from typing import Any

import numpy as np

from fastcxr._runtime.arrays import unpack_numbers
from fastcxr._runtime.errors import InputError, check_integer
from fastcxr._runtime.types import Array, ArrayLike, Floats
from fastcxr.classification.inputs.keywords import INPUTS
from fastcxr.classification.inputs.prepare import Missing, Uncertain, prepare
from fastcxr.classification.ranking.auroc import auroc_of_placement
from fastcxr.classification.ranking.placement import reduce_placements
from fastcxr.data.docstrings import with_parameters

__all__ = ["auroc_statistic"]

_CELLS_AT_ONCE = 2_000_000
_SLICES_AT_ONCE = 256


@with_parameters(INPUTS)
def auroc_statistic(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    axis: int = -1,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
) -> Any:
    """The AUROC of each slice along `axis`: NaN, with no warning, where it has only one class.

    The inputs broadcast against each other. Pass `paired=True` to `scipy.stats.bootstrap`, or it
    draws labels and scores apart.

    Parameters
    ----------
    y_true, y_score : array-like
        Labels of 0 and 1, or -1 for uncertain, and scores that are higher for a likelier positive.
    axis : int, default -1
        The axis along which the rows lie.

    Returns
    -------
    float or numpy.ndarray
        Of the inputs' shape without `axis`.

    Examples
    --------
    >>> auroc_statistic([0, 1, 0, 1], [[0.2, 0.3, 0.6, 0.9], [0.1, 0.8, 0.2, 0.9]])
    array([0.75, 1.  ])
    """
    truth, scores = _plain(y_true, "y_true"), _plain(y_score, "y_score")
    try:
        truth, scores = np.broadcast_arrays(truth, scores)
    except ValueError:
        raise InputError(
            f"y_true has shape {truth.shape} and y_score {scores.shape}. Pass one shape for both."
        ) from None
    axis = check_integer("axis", axis, -truth.ndim, truth.ndim - 1)
    truth, scores = np.moveaxis(truth, axis, -1), np.moveaxis(scores, axis, -1)
    values = np.empty(truth.shape[:-1])
    truth, scores, filled = np.atleast_2d(truth), np.atleast_2d(scores), np.atleast_1d(values)
    step = int(np.clip(_CELLS_AT_ONCE // max(truth.shape[-1], 1), 1, _SLICES_AT_ONCE))
    # SciPy's arrays are not contiguous, so flattening their leading axes would copy them whole.
    for outer in np.ndindex(truth.shape[:-2]):
        for start in range(0, truth.shape[-2], step):
            part = (*outer, slice(start, start + step))
            filled[part] = _of_slices(truth[part], scores[part], uncertain, missing)
    return values[()]


def _plain(data: ArrayLike, name: str) -> Array:
    values, mask, *_ = unpack_numbers(data, name)
    return np.atleast_1d(values if mask is None else np.where(mask, np.nan, values))


def _of_slices(
    truth: Array, scores: Array, uncertain: Uncertain | None, missing: Missing | None
) -> Floats:
    columns = prepare(truth.T, scores.T, uncertain=uncertain, missing=missing).columns
    return reduce_placements(columns, auroc_of_placement)
