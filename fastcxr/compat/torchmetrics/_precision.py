"""torchmetrics' own classes of average precision, with a faster `compute` and with a `Score`."""

from typing import Any, Literal

import numpy as np
import torch
import torchmetrics
from torchmetrics import classification
from torchmetrics.detection import mean_ap

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import ArrayLike
from fastcxr.classification.average_precision import average_precision
from fastcxr.compat._adapters import torch_states as adapters
from fastcxr.compat._adapters.coco_tables import CocoGrid, coco_score
from fastcxr.compat._dispatch import needed_for_score
from fastcxr.compat._gathered import NO_BATCHES, Gathering, batch_ids, in_id_order
from fastcxr.results.score import Score


class _RankedRows(Gathering):
    """Adds the rows' ids to what the host's class holds."""

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.add_state("seen_ids", default=[], dist_reduce_fx="cat")

    def update(self: Any, preds: Any, target: Any, row_ids: ArrayLike = None) -> None:
        """Add a batch. `row_ids` are the rows' indexes in the dataset, and are for `score` only."""
        n_rows = target.numel() // getattr(self, "num_labels", 1) if row_ids is not None else 0
        ids = None if row_ids is None else batch_ids(row_ids, n_rows, target.device)
        super().update(preds, target)  # type: ignore[misc]
        if ids is not None:
            if self.ignore_index is not None and not hasattr(self, "num_labels"):
                ids = ids[target.flatten() != self.ignore_index]  # as the host drops these rows
            self.seen_ids.append(ids)

    def sync(self: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.seen_ids, list) and not self.seen_ids:  # processes must agree on a type
            self.seen_ids = [torch.empty(0, dtype=torch.int64, device=self.device)]
        super().sync(*args, **kwargs)  # type: ignore[misc]

    def _score_of_state(self: Any) -> Score:
        if self.thresholds is None and not len(self.preds):
            raise InputError(NO_BATCHES)
        with needed_for_score("Pass the scores to fx.average_precision."):
            positive, scores, counted = adapters.ranked_rows(self)
        truth = np.where(counted, positive, -1)
        ids = adapters.joined(self.seen_ids) if len(self.seen_ids) else np.empty(0)
        truth, scores, row_ids = in_id_order(truth, scores, ids)
        average: Any = getattr(self, "average", None)
        average = "macro" if average in (None, "none") else average
        masked = np.ma.masked_equal(truth, -1)
        return average_precision(masked, scores, average=average, row_ids=row_ids)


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

    def _score_of_state(self) -> Score:
        pooled, images = self.average == "micro", np.arange(len(self.groundtruth_labels))
        with needed_for_score("Pass the boxes to fx.mean_average_precision."):
            *sides, classes = adapters.held_boxes(self, pooled=pooled)
            grid = CocoGrid.of(adapters.coco_evaluation(self).params)
        return coco_score(sides, grid, images, None if pooled else classes)
