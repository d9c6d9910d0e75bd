"""How much of each true region its prediction covers, row by row."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastcxr._runtime.arrays import frozen
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.localization.candidates import Candidates, Ratio
from fastcxr.localization.cross_fitting import CROSS_FITTED, cross_fitted
from fastcxr.localization.cutting import CutRules, by_label
from fastcxr.localization.enlarging import Enlarging
from fastcxr.localization.masks import Masks
from fastcxr.localization.scoring import ScoredRows
from fastcxr.results.table import Tabular


class MapOrigin(NamedTuple):
    """How the predictions came out of maps or masks, so that one can be drawn again."""

    rules: CutRules
    enlarging: Enlarging
    shape: tuple[int, ...]  # of the stack
    positions: Ints  # (rows,) in it, or -1
    windows: Ints  # (rows, 4)
    cuts: Floats  # (rows, thresholds)
    peak: Ints | None  # (rows, 2) as x and y; -1 where a map has none
    masks: Masks | None = None  # the stack itself, if it is made of runs


class RowCoverage(Tabular):
    """All of an `Overlap` but its scores."""

    true_area: Floats
    thresholds: tuple[float, ...]
    settings: Mapping[str, Any]
    notes: tuple[Message, ...]

    _rows: ScoredRows
    _candidates: tuple[Candidates, ...]  # at each threshold
    _origin: MapOrigin | None

    def __init__(
        self,
        rows: ScoredRows,
        candidates: Sequence[Candidates],
        *,
        thresholds: tuple[float, ...] = (),
        origin: MapOrigin | None = None,
    ) -> None:
        self._set(_rows=rows, _candidates=tuple(candidates), _origin=origin, thresholds=thresholds)
        self._set(true_area=rows.true_area, settings=rows.settings, notes=rows.notes)

    def __len__(self) -> int:
        return self._rows.truth.n

    @property
    def image(self) -> Array | None:
        return _read_only(self._rows.truth.image)

    @property
    def label(self) -> Array | None:
        return _read_only(self._rows.truth.label)

    @property
    def row_ids(self) -> Array:
        return frozen(self._rows.rows.names.view())

    @property
    def iou(self) -> Floats:
        return self._per_row("iou")

    @property
    def iobb(self) -> Floats:
        return self._per_row("iobb")

    @property
    def dice(self) -> Floats:
        return self._per_row("dice")

    @property
    def predicted_area(self) -> Floats:
        return self._of_best(self._only.area)

    @property
    def intersection(self) -> Floats:
        return self._of_best(self._only.shared)

    @property
    def _is_empty(self) -> Bools:
        return np.asarray(self._only.best(self._only.area, len(self)) == 0)

    @property
    def _only(self) -> Candidates:
        if len(self._candidates) > 1:
            raise InputError(
                f"The maps were cut at several thresholds ({listing(self.thresholds, 12)}). "
                f"Pick one first, as in .at({self.thresholds[0]:g}). Means of IoU or Dice also "
                f"take {option('over_thresholds', True)}."
            )
        return self._candidates[0]

    def _per_row(self, kind: Ratio) -> Floats:
        return frozen(self._only.best(self._only.ratios(kind, self.true_area), len(self)))

    def _of_best(self, values: Floats) -> Floats:
        order = np.lexsort((self._only.area, self._only.ratios("iou", self.true_area)))[::-1]
        rows, first = np.unique(self._only.row[order], return_index=True)
        chosen = np.zeros(len(self))
        chosen[rows] = values[order[first]]
        return frozen(chosen)

    def at(self, threshold: float | Mapping[Any, float]) -> Self:
        """The overlap at one of its `thresholds`, or at one for each label.

        Parameters
        ----------
        threshold : float or mapping
            One of `thresholds`, or {label: one of them}.

        Returns
        -------
        Overlap
            As if the maps had been cut there alone. What `choose_thresholds` gave for these
            rows is cross-fitted.

        Examples
        --------
        >>> import fastcxr as fx
        >>> swept = fx.cam_overlap([[[0, 0, 1]]], [[[0, 0.5, 1]]], threshold=[0.25, 0.75])
        >>> swept.at(0.25).iou.tolist(), swept.at(0.75).iou.tolist()
        ([0.5], [1.0])
        """
        recorded: Any = None
        rows = self._rows
        if isinstance(threshold, Mapping):
            wanted, recorded = by_label(threshold, "threshold", self.label)
            if (held_out := cross_fitted(threshold, rows.truth)) is not None:
                wanted, rows = held_out, rows.adding(**CROSS_FITTED)
        else:
            wanted = np.full(len(self), float(threshold))
        close = np.abs(wanted[:, None] - np.array(self.thresholds)) <= 1e-9
        if not (known := close.any(axis=1)).all():
            raise InputError(
                f"The maps were not cut at {wanted[np.argmin(known)]:g}. The thresholds to "
                f"choose from: {listing(self.thresholds, 20) or 'none'}."
            )
        level = close.argmax(axis=1)
        kept = [found.where(level[found.row] == k) for k, found in enumerate(self._candidates)]
        single = () if recorded else (self.thresholds[level[0]],)
        setting = "top_share" if "top_share" in self.settings else "threshold"
        assert self._origin is not None
        cuts = np.take_along_axis(self._origin.cuts, level[:, None], axis=1)
        return type(self)(
            rows.adding(**{setting: single[0] if single else recorded}),
            [Candidates.join(kept)],
            thresholds=single,
            origin=self._origin._replace(cuts=cuts),
        )


def _read_only(ids: Array | None) -> Array | None:
    return None if ids is None else frozen(ids.view())
