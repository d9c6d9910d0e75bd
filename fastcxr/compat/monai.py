"""AUROC as a MONAI metric: scores first, gathered across processes, with a `Score`."""

from typing import Any, get_args

import torch
from monai import metrics
from monai.utils import evenly_divisible_all_gather

from fastcxr._runtime.arrays import unpack
from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.types import ArrayLike
from fastcxr.classification.inputs.prepare import Uncertain
from fastcxr.classification.ranking.auroc import auroc
from fastcxr.compat._gathered import (
    NO_BATCHES,
    GatheredRows,
    batch_ids,
    batch_patients,
    check_labels,
    packed_patients,
)
from fastcxr.results.score import Score

__all__ = ["ROCAUCMetric"]


class ROCAUCMetric(metrics.ROCAUCMetric):  # type: ignore[misc]
    """In place of `monai.metrics.ROCAUCMetric`. `labels` and `uncertain` are those of `auroc`."""

    def __init__(
        self,
        average: str = "macro",
        *,
        labels: ArrayLike = None,
        uncertain: Uncertain | None = None,
    ) -> None:
        _checked(average)
        check_choice("uncertain", uncertain, (*get_args(Uncertain), None))
        super().__init__(average)
        self.labels, self.uncertain = labels, uncertain

    def reset(self) -> None:
        super().reset()
        self._ids = [torch.empty(0, dtype=torch.int64)]
        self._patients = [torch.empty(0, dtype=torch.uint8)]

    def __call__(
        self, y_pred: Any, y: Any = None, *, row_ids: ArrayLike = None, groups: ArrayLike = None
    ) -> Any:
        """Add a batch, or a list of its samples. `groups` are their patients, numbers or strings.

        `row_ids` are their indexes in the dataset.
        """
        if y is None or len(y) != len(y_pred):
            raise InputError("Pass y_pred and then y, each with one entry for every sample.")
        ids = None if row_ids is None else batch_ids(row_ids, len(y), "cpu")
        patients = None if groups is None else batch_patients(groups, y, len(y))
        batch = super().__call__(y_pred, y)
        if ids is not None:
            self._ids.append(ids)
        if patients is not None:
            self._patients.append(packed_patients(patients, "cpu"))
        return batch

    update = __call__  # as torchmetrics calls it

    def _compute_tensor(self, y_pred: Any, y: Any) -> tuple[Any, Any]:
        # Copies, because a loop may write the next batch into the same memory.
        return y_pred.clone(), y.clone()

    def aggregate(self, average: str | None = None) -> float | list[float]:
        """The AUROC of all batches; with the average "none", a list with one for each label."""
        score, _ = self._scored_rows(average)
        if _checked(average or self.average) == "none" and len(score.labels) > 1:
            return [float(value) for value in score.per_label]
        return score.value

    def score(self, average: str | None = None) -> Score:
        """The `Score` of all batches, for intervals. Every process must call it."""
        score, rows = self._scored_rows(average)
        return rows.given_to(score)

    def _scored_rows(self, average: str | None) -> tuple[Score, GatheredRows]:
        chosen = _checked(average or self.average)
        if (buffers := self.get_buffer()) is None:
            raise InputError(NO_BATCHES)
        scores, truth = (unpack(buffer, "a batch").values for buffer in buffers)
        ids, patients = (
            evenly_divisible_all_gather(torch.cat(parts)).numpy()
            for parts in (self._ids, self._patients)
        )
        rows = GatheredRows.of(truth, ids, patients)
        check_labels(truth[rows.kept])
        score = auroc(
            truth[rows.kept],
            scores[rows.kept],
            average="macro" if chosen == "none" else chosen,
            labels=self.labels,
            uncertain=self.uncertain,
            row_ids=rows.ids,
        )
        return score, rows


def _checked(average: object) -> Any:
    name = getattr(average, "value", average)  # MONAI's own enumeration
    check_choice("average", name, ("macro", "weighted", "micro", "none"))
    return name
