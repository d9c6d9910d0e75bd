"""What was predicted for each row, reduced to areas, and how it came out of a map."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.regions import Regions
from fastcxr.localization.maps.alignment import Enlargement
from fastcxr.localization.maps.cutting import CutRules
from fastcxr.stats.engine.measure import ratio

Ratio: TypeAlias = Literal["iou", "iobb", "dice"]


class Candidates(NamedTuple):
    """Predicted regions, each held against one row. A row may have none, or several.

    A pair may be left out unless it is the best of its row or of its prediction.
    """

    row: Ints
    shared: Floats  # the area in common with the row's true region
    area: Floats
    identity: Ints  # the same where one prediction is held against several rows
    group: Ints  # the same for the rows that have the same predictions
    boxes: Array | None = None  # (candidates, 4) as xyxy; None for masks

    @classmethod
    def of_masks(cls, rows: Ints, shared: Array, area: Array) -> "Candidates":
        return cls(rows, shared.astype(np.float64), area.astype(np.float64), rows, rows)

    @classmethod
    def of_boxes(
        cls, rows: Ints, boxes: Array, identity: Ints, group: Ints, truth: Regions
    ) -> "Candidates":
        shared, area = truth.shared_with_boxes(rows, boxes)
        return cls(rows, shared, area, identity, group, boxes)

    @classmethod
    def of_map_boxes(cls, rows: Ints, boxes: Array, maps: Ints, truth: Regions) -> "Candidates":
        """For rising `rows`, where those that share one of the `maps` list the same boxes."""
        rank = np.arange(len(rows)) - np.searchsorted(rows, rows)
        identity = maps[rows] * (rank.max(initial=0) + 1) + rank
        return cls.of_boxes(rows, boxes, identity, maps[rows], truth)

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        columns = zip(*parts, strict=True)
        return cls(*(None if pieces[0] is None else np.concatenate(pieces) for pieces in columns))  # type: ignore

    def where(self, kept: Array) -> "Candidates":
        return Candidates(*(None if column is None else column[kept] for column in self))  # type: ignore

    def ratios(self, kind: Ratio, true_area: Floats) -> Floats:
        """Each candidate's overlap with its row; 0 where there is nothing to divide by."""
        both = self.area + true_area[self.row]
        whole = {"iou": both - self.shared, "iobb": self.area, "dice": both / 2}[kind]
        return np.minimum(ratio(self.shared, whole, 0.0), 1.0)

    def best(self, values: Floats, n_rows: int) -> Floats:
        """The greatest of each row's values, and 0 for a row without candidates."""
        return _greatest(values, self.row, n_rows)

    def unmatched(self, matched: Array, n_rows: int) -> Floats:
        """How many predictions match none of their rows. Those rows share each such one equally."""
        group = np.unique(self.group, return_inverse=True)[1]
        _, one, prediction = np.unique(self.identity, return_index=True, return_inverse=True)
        false = np.bincount(group[one], _greatest(matched, prediction, len(one)) == 0)
        rows, first = np.unique(self.row, return_index=True)
        shares = np.zeros(n_rows)
        shares[rows] = (false / np.bincount(group[first]))[group[first]]
        return shares

    def boxes_of(self, row: int) -> Array | None:
        """All the boxes that were predicted for a row."""
        if self.boxes is None:
            return None
        same = np.flatnonzero(np.isin(self.group, self.group[self.row == row]))
        boxes: Array = self.boxes[same[np.unique(self.identity[same], return_index=True)[1]]]
        return boxes


def _greatest(values: Array, group: Ints, n_groups: int) -> Floats:
    greatest = np.zeros(n_groups)
    np.maximum.at(greatest, group, values)
    return greatest


class MapOrigin(NamedTuple):
    """How the predictions came out of maps or masks, so that one can be drawn again."""

    rules: CutRules
    enlargement: Enlargement
    shape: tuple[int, ...]  # of the stack
    positions: Ints  # (rows,) in it, or -1
    windows: Ints  # (rows, 4)
    cuts: Floats  # (rows, thresholds)
    peak: Ints | None  # (rows, 2) as x and y; -1 where a map has none
    masks: Masks | None = None  # the stack itself, if it is made of runs
