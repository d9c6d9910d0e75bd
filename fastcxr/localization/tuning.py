"""Choosing on validation data where maps are cut, and below which probability they are dropped."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Bools, Floats, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.localization.area_scores import as_levels, passes
from fastcxr.localization.coverage import RowCoverage
from fastcxr.localization.cross_fitting import choose_levels
from fastcxr.localization.pairing import named, pair
from fastcxr.localization.truth import Truth
from fastcxr.stats.measure import ratio

CUTOFFS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)

_FOLDS = """
groups : array-like or mapping, optional
    Each row's patient, or a mapping from image id. If the result is used on these same rows, each
    of five folds of patients is scored at the choice of the other four. `dict(result)` is not.
rng : int, default 0
    Seeds those folds.
"""


class TunableCoverage(RowCoverage):
    """An overlap's methods for validation data."""

    @with_parameters(_FOLDS)
    def choose_thresholds(
        self, *, iou_threshold: float | None = None, groups: ArrayLike = None, rng: int = 0
    ) -> dict[str, float]:
        """For each label, the one of `thresholds` with the best mean IoU; the first, on a tie.

        A missed finding counts as 0 here under every protocol, or the best threshold would be the
        one that skips most rows. Under "siim", two empty masks count as 1.

        Parameters
        ----------
        iou_threshold : float, optional
            Choose by the accuracy at this T instead.

        Returns
        -------
        dict
            From label to threshold, for `cam_overlap` on the test data.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth = fx.Masks([[[0, 0, 1]]], label="Mass")
        >>> fx.cam_overlap(truth, [[[0, 0.5, 1]]], threshold=[0.25, 0.75]).choose_thresholds()
        {'Mass': 0.75}
        """
        if len(self.thresholds) < 2 or self.label is None:
            raise InputError(
                "Choosing needs a truth with labels, and maps cut at several thresholds, as by "
                f"{option('threshold', [0.1, 0.2, 0.3])}."
            )
        by_level = []
        for threshold in self.thresholds:
            cut = self.at(threshold)
            values: Any = cut.iou
            if iou_threshold is not None:
                values = passes(values, as_levels(iou_threshold), self._rows.paper.strict)[:, 0]
            elif (both_empty := self._rows.paper.both_empty) is not None:
                values = np.where(cut._is_empty & (self.true_area == 0), both_empty, values)
            by_level.append(values)
        table = np.column_stack(by_level)
        return choose_levels(
            self._rows, self.thresholds, lambda some: table[some].sum(axis=0), groups, rng
        )

    @with_parameters(_FOLDS)
    def choose_cutoffs(
        self,
        probabilities: ArrayLike,
        *,
        cutoffs: ArrayLike = CUTOFFS,
        groups: ArrayLike = None,
        rng: int = 0,
    ) -> dict[str, float]:
        """For each label, the probability below which to predict nothing, as CheXlocalize tunes it.

        The best is the first with the greatest mean IoU over the rows where either region is not
        empty. So the truth must list images without the finding, as empty masks.

        Parameters
        ----------
        probabilities : array-like or mapping
            The model's probability for each map, in the maps' layout or keyed as maps may be.
        cutoffs : list of float, default 0 to 0.8 in steps of 0.1
            Those to try.

        Returns
        -------
        dict
            From label to cut-off, for the `cutoff` of `cam_overlap` on the test data.

        References
        ----------
        Saporta et al. (2022), Benchmarking saliency methods for chest X-ray interpretation.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth = fx.Masks([[[0, 1]], [[0, 0]]], label="Mass")
        >>> fx.cam_overlap(truth, [[[0, 1]]] * 2).choose_cutoffs([0.9, 0.25])
        {'Mass': 0.3}
        """
        origin, rows = self._origin, self._rows
        if self.label is None or origin is None or "gated" in rows.tallies:
            raise InputError(
                "Choosing needs a truth with labels, and maps that were scored without "
                f"{option('cutoff')} or a gate."
            )
        rows.check_false_regions_are_known()
        positive, used = self.true_area > 0, ~rows.placed.hidden
        if positive[used].all():
            raise InputError(
                "A cut-off only helps on images without the finding, and the truth lists none. "
                "Pass true masks that include the empty ones, or if the maps include those images, "
                f"{option('missing_truth', 'empty')}."
            )
        tried = as_levels(cutoffs, "cutoffs")
        probability = by_row(probabilities, rows.truth, origin.shape, origin.positions)
        kept = ~self._is_empty[:, None] & (probability[:, None] >= np.array(tried))
        iou, counted = self.iou[:, None] * kept, kept | positive[:, None]

        def mean_iou(some: Bools) -> Floats:
            """1 for nothing to find, and nothing predicted."""
            return ratio(iou[some].sum(axis=0), counted[some].sum(axis=0), 1.0)

        return choose_levels(rows, tried, mean_iou, groups, rng)


def by_row(
    probabilities: ArrayLike, truth: Truth, shape: tuple[int, ...], positions: Ints
) -> Floats:
    """The probability that goes with each row's map, which is at `positions` in a stack."""
    if isinstance(probabilities, Mapping):
        names = named(probabilities, None, None)
        values = as_floats(names.maps, "probabilities")
        found_at = pair(truth, values.shape[:1], names, "empty", "probability value")[0]
        if (absent := (found_at < 0) & (positions >= 0)).any():
            what = truth.describe("map", int(np.argmax(absent)))
            raise InputError(f"{what} has no probability. Add it to {option('probabilities')}.")
        shape, positions = (len(values),), found_at
    else:
        values = as_floats(probabilities, "probabilities")
    if not fits(values.shape, shape):
        raise InputError(
            f"probabilities has shape {values.shape}. Pass one for each map, in the shape {shape}."
        )
    found: Floats = np.where(positions >= 0, values.ravel()[positions], 1.0)
    if not (valid := (found >= 0) & (found <= 1)).all():
        row = int(np.argmin(valid))
        raise InputError(
            f"{truth.describe('probability', row)} is {found[row]:g}. Give "
            f"{option('probabilities')} numbers from 0 to 1; logits need a sigmoid first."
        )
    return found


def fits(given: tuple[int, ...], stack: tuple[int, ...]) -> bool:
    """Whether an array has one value for each map."""
    return given in (stack, stack[:1] if stack[1:] == (1,) else stack)
