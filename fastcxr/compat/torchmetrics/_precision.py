"""torchmetrics' own classes of average precision, with a faster `compute` and with a `Score`."""

from typing import Any, Literal

import numpy as np
import torch
import torchmetrics
from torchmetrics import classification
from torchmetrics.detection import mean_ap

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.classification.ranking.average_precision import average_precision
from fastcxr.compat._adapters import torch_states as adapters
from fastcxr.compat._adapters.coco_tables import CocoGrid, coco_score
from fastcxr.compat._dispatch import needed_for_score
from fastcxr.compat._gathered import (
    NO_BATCHES,
    GatheredRows,
    Gathering,
    batch_ids,
    batch_patients,
    packed_patients,
)
from fastcxr.results.score import Score

# What processes exchange besides the host's states. They must agree on the types.
_STATES = {"seen_ids": torch.int64, "seen_patients": torch.uint8}


def _joined_or_empty(state: Any) -> Array:
    return adapters.joined(state) if len(state) else np.empty(0)


class _RankedRows(Gathering):
    """Adds the rows' ids and patients to what the host's class holds."""

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in _STATES:
            self.add_state(name, default=[], dist_reduce_fx="cat")

    def update(
        self: Any, preds: Any, target: Any, row_ids: ArrayLike = None, *, groups: ArrayLike = None
    ) -> None:
        """Add a batch. `groups` are its samples' patients, as numbers or strings.

        `row_ids` are the rows' indexes in the dataset. Both are for `score` only.
        """
        if row_ids is None and groups is None:
            super().update(preds, target)  # type: ignore[misc]
            return
        n_rows = target.numel() // getattr(self, "num_labels", 1)
        ids = None if row_ids is None else batch_ids(row_ids, n_rows, target.device)
        patients = None if groups is None else batch_patients(groups, target, n_rows)
        super().update(preds, target)  # type: ignore[misc]
        kept: Any = slice(None)
        if self.ignore_index is not None and not hasattr(self, "num_labels"):
            kept = (target.flatten() != self.ignore_index).cpu().numpy()  # the host drops the rest
        if ids is not None:
            self.seen_ids.append(ids[kept])
        if patients is not None:
            self.seen_patients.append(packed_patients(patients[kept], target.device))

    def sync(self: Any, *args: Any, **kwargs: Any) -> None:
        for name, dtype in _STATES.items():
            if isinstance(parts := getattr(self, name), list) and not parts:
                setattr(self, name, [torch.empty(0, dtype=dtype, device=self.device)])
        super().sync(*args, **kwargs)  # type: ignore[misc]

    def _score_of_state(self: Any) -> Score:
        if self.thresholds is None and not len(self.preds):
            raise InputError(NO_BATCHES)
        with needed_for_score("Pass the scores to fx.average_precision."):
            positive, scores, counted = adapters.ranked_rows(self)
        truth = np.where(counted, positive, -1)
        rows = GatheredRows.of(truth, *map(_joined_or_empty, (self.seen_ids, self.seen_patients)))
        average: Any = getattr(self, "average", None)
        average = "macro" if average in (None, "none") else average
        masked = np.ma.masked_equal(truth[rows.kept], -1)
        score = average_precision(masked, scores[rows.kept], average=average, row_ids=rows.ids)
        return rows.given_to(score)


class BinaryAveragePrecision(_RankedRows, classification.BinaryAveragePrecision):  # type: ignore[misc]
    """In place of `torchmetrics.classification.BinaryAveragePrecision`."""

    compute = adapters.AREA_METHODS["BinaryAveragePrecision"]


class MulticlassAveragePrecision(_RankedRows, classification.MulticlassAveragePrecision):  # type: ignore[misc]
    """In place of `torchmetrics.classification.MulticlassAveragePrecision`."""

    compute = adapters.AREA_METHODS["MulticlassAveragePrecision"]


class MultilabelAveragePrecision(_RankedRows, classification.MultilabelAveragePrecision):  # type: ignore[misc]
    """In place of `torchmetrics.classification.MultilabelAveragePrecision`."""

    compute = adapters.AREA_METHODS["MultilabelAveragePrecision"]


def AveragePrecision(
    task: Literal["binary", "multiclass", "multilabel"],
    thresholds: Any = None,
    num_classes: int | None = None,
    num_labels: int | None = None,
    average: Any = "macro",
    ignore_index: int | None = None,
    validate_args: bool = True,
    **kwargs: Any,
) -> _RankedRows:
    """In place of `torchmetrics.AveragePrecision`: the metric for a `task`."""
    shared = thresholds, ignore_index, validate_args
    # The host's own errors, for an unknown task or a missing number.
    chosen = torchmetrics.AveragePrecision(
        task, None, num_classes, num_labels, average, *shared[1:]
    )
    if isinstance(chosen, classification.MulticlassAveragePrecision):
        return MulticlassAveragePrecision(num_classes, average, *shared, **kwargs)
    if isinstance(chosen, classification.MultilabelAveragePrecision):
        return MultilabelAveragePrecision(num_labels, average, *shared, **kwargs)
    return BinaryAveragePrecision(*shared, **kwargs)


class MeanAveragePrecision(Gathering, adapters.MeanApMethods, mean_ap.MeanAveragePrecision):  # type: ignore[misc]
    """In place of `torchmetrics.detection.MeanAveragePrecision`. Masks are handed over to it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # A tensor for each image, as in the host's states, so that both are gathered in one order.
        self.add_state("seen_patients", default=[], dist_reduce_fx=None)

    def update(self, preds: Any, target: Any, *, groups: ArrayLike = None) -> None:
        """Add a batch. `groups` are its images' patients, as numbers or strings."""
        patients = np.empty(0) if groups is None else batch_patients(groups, target, len(target))
        super().update(preds, target)
        self.seen_patients.extend(packed_patients(one, self.device) for one in patients[:, None])

    def _score_of_state(self) -> Score:
        pooled, images = self.average == "micro", np.arange(len(self.groundtruth_labels))
        with needed_for_score("Pass the boxes to fx.mean_average_precision."):
            *sides, classes = adapters.held_boxes(self, pooled=pooled)
            grid = CocoGrid.of(adapters.coco_evaluation(self).params)
        rows = GatheredRows.of(images, np.empty(0), _joined_or_empty(self.seen_patients))
        return rows.given_to(coco_score(sides, grid, images, None if pooled else classes))
