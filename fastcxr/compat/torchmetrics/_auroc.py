"""AUROC as torchmetrics classes: scores first, gathered across processes, with a `Score`."""

import warnings
from typing import Any, Literal, get_args

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from fastcxr._runtime.arrays import unpack
from fastcxr._runtime.errors import (
    FastcxrWarning,
    InputError,
    check_choice,
    check_fraction,
    check_integer,
)
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.classification.inputs.prepare import Uncertain
from fastcxr.classification.ranking.auroc import auroc
from fastcxr.classification.ranking.roc_parts import partial_auroc
from fastcxr.compat._gathered import (
    NO_BATCHES,
    GatheredRows,
    Gathering,
    batch_ids,
    batch_patients,
    check_labels,
    n_processes,
    packed_patients,
)
from fastcxr.results.score import Score

# Each state is a list of flat tensors, in these types whenever processes exchange them.
_STATES = {
    "seen_scores": torch.float64,
    "seen_truth": torch.float64,
    "seen_ids": torch.int64,
    "seen_patients": torch.uint8,
}


class _AurocMetric(Gathering, Metric):  # type: ignore[misc]
    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    _width: int  # scores in a row

    def __init__(
        self,
        average: str | None,
        thresholds: None,
        ignore_index: int | None,
        labels: ArrayLike = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if thresholds is not None:
            raise InputError(
                f"{option('thresholds')} bins the scores, and this AUROC is exact. Leave it out.",
                kind="option",
            )
        if ignore_index is not None:
            check_integer("ignore_index", ignore_index, -(2**53))
        self.average, self.ignore_index, self.labels = average, ignore_index, labels
        for name in _STATES:
            self.add_state(name, default=[], dist_reduce_fx="cat")

    def _as_rows(self, preds: Any, target: Any) -> tuple[Any, Any]:
        """A batch's shapes checked, and any further dimensions turned into rows."""
        raise NotImplementedError

    def _score(self, truth: Array, scores: Array, **options: Any) -> Score:
        raise NotImplementedError

    def update(
        self, preds: Any, target: Any, row_ids: ArrayLike = None, *, groups: ArrayLike = None
    ) -> None:
        """Add a batch. `groups` are its samples' patients, as numbers or strings.

        `row_ids` are the rows' indexes in the dataset.
        """
        target = torch.as_tensor(target)
        scores, truth = self._as_rows(torch.as_tensor(preds), target)
        patients = None if groups is None else batch_patients(groups, target, len(truth))
        if row_ids is not None:
            self.seen_ids.append(batch_ids(row_ids, len(truth), truth.device))
        if patients is not None:
            self.seen_patients.append(packed_patients(patients, truth.device))
        # Copies, because a loop may write the next batch into the same memory.
        self.seen_scores.append(scores.detach().flatten().clone())
        self.seen_truth.append(truth.detach().flatten().clone())

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Add a batch and return its own value, with no warning of labels that it lacks."""
        with warnings.catch_warnings(action="ignore", category=FastcxrWarning):
            return super().forward(*args, **kwargs)

    def sync(self, *args: Any, **kwargs: Any) -> None:
        if n_processes() > 1:  # they must agree on types, even one that has had no batch
            for name, dtype in _STATES.items():
                if isinstance(parts := getattr(self, name), list):
                    nothing = torch.empty(0, dtype=dtype, device=self.device)
                    setattr(self, name, [part.to(dtype) for part in parts] or [nothing])
        super().sync(*args, **kwargs)

    def compute(self) -> Any:
        score, _ = self._scored_rows()
        value = score.per_label.tolist() if self.average in (None, "none") else score.value
        dtype = getattr(self, "dtype", torch.get_default_dtype())  # which 1.3.0 lacks
        return torch.tensor(value, dtype=dtype, device=self.device)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        return self._plot(val, ax)

    def _score_of_state(self) -> Score:
        score, rows = self._scored_rows()
        return rows.given_to(score)

    def _scored_rows(self) -> tuple[Score, GatheredRows]:
        scores, truth, ids, patients = (
            unpack(dim_zero_cat(state), "a batch").values if len(state) else np.empty(0)
            for state in (self.seen_scores, self.seen_truth, self.seen_ids, self.seen_patients)
        )
        if not len(truth):
            raise InputError(NO_BATCHES)
        scores = scores.reshape(-1, self._width)
        truth = truth.reshape(len(scores), -1)
        rows = GatheredRows.of(truth, ids, patients)
        truth, scores = truth[rows.kept], scores[rows.kept]
        if self.ignore_index is not None:
            truth = np.ma.array(truth, mask=truth == self.ignore_index)
        average = "macro" if self.average in (None, "none") else self.average
        score = self._score(truth, scores, average=average, labels=self.labels, row_ids=rows.ids)
        return score, rows


class BinaryAUROC(_AurocMetric):
    """In place of `torchmetrics.classification.BinaryAUROC`."""

    _width = 1

    def __init__(
        self,
        max_fpr: float | None = None,
        thresholds: None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        *,
        uncertain: Uncertain | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__("macro", thresholds, ignore_index, **kwargs)
        check_choice("uncertain", uncertain, (*get_args(Uncertain), None))
        self.max_fpr = (
            None if max_fpr in (None, 1) else check_fraction("max_fpr", max_fpr, ends=False)
        )
        self.uncertain = uncertain

    def _as_rows(self, preds: Any, target: Any) -> tuple[Any, Any]:
        if preds.shape != target.shape:
            raise _shape_error(preds, target, "one shape for both")
        return preds.flatten(), target.flatten()

    def _score(self, truth: Array, scores: Array, **options: Any) -> Score:
        check_labels(truth)
        if self.max_fpr is None:
            return auroc(truth, scores, uncertain=self.uncertain, **options)
        return partial_auroc(
            truth, scores, max_fpr=self.max_fpr, uncertain=self.uncertain, **options
        )


class MultilabelAUROC(_AurocMetric):
    """In place of `torchmetrics.classification.MultilabelAUROC`. `labels` names the columns."""

    plot_legend_name = "Label"

    def __init__(
        self,
        num_labels: int,
        average: Literal["micro", "macro", "weighted", "none"] | None = "macro",
        thresholds: None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        *,
        uncertain: Uncertain | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(average, thresholds, ignore_index, **kwargs)
        check_choice("average", average, ("micro", "macro", "weighted", "none", None))
        check_choice("uncertain", uncertain, (*get_args(Uncertain), None))
        self.num_labels = self._width = check_integer("num_labels", num_labels, 1)
        self.uncertain = uncertain

    def _as_rows(self, preds: Any, target: Any) -> tuple[Any, Any]:
        if preds.shape != target.shape or preds.shape[1:2] != (self.num_labels,):
            raise _shape_error(preds, target, f"(batch, {self.num_labels}, ...) for both")
        return _columns_last(preds), _columns_last(target)

    def _score(self, truth: Array, scores: Array, **options: Any) -> Score:
        check_labels(truth)
        return auroc(truth, scores, uncertain=self.uncertain, **options)


class MulticlassAUROC(_AurocMetric):
    """In place of `torchmetrics.classification.MulticlassAUROC`. `labels` names the classes.

    As there, scores are logits and go through a softmax unless they all lie from 0 to 1.
    """

    plot_legend_name = "Class"

    def __init__(
        self,
        num_classes: int,
        average: Literal["macro", "weighted", "none"] | None = "macro",
        thresholds: None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(average, thresholds, ignore_index, **kwargs)
        check_choice("average", average, ("macro", "weighted", "none", None))
        self.num_classes = self._width = check_integer("num_classes", num_classes, 2)

    def _as_rows(self, preds: Any, target: Any) -> tuple[Any, Any]:
        if (
            preds.shape != (*target.shape[:1], self.num_classes, *target.shape[1:])
            or not target.ndim
        ):
            raise _shape_error(preds, target, f"(batch, {self.num_classes}, ...) and (batch, ...)")
        return _columns_last(preds), target.flatten()

    def _score(self, truth: Array, scores: Array, **options: Any) -> Score:
        classes, ignored = np.ma.getdata(truth), np.ma.getmaskarray(truth)
        positive = classes == np.arange(self.num_classes)
        if (unknown := ~(positive | ignored).any(axis=1)).any():
            row = int(np.argmax(unknown))
            raise InputError(
                f"target is {classes[row, 0]:g} in row {row}. Use classes from 0 to "
                f"{self.num_classes - 1}, or name that one as ignore_index."
            )
        counted = scores[~ignored[:, 0]]
        if ((counted < 0) | (counted > 1)).any():
            scores = torch.tensor(scores, dtype=torch.float64).softmax(1).numpy()
        mask = np.broadcast_to(ignored, positive.shape)
        return auroc(np.ma.array(positive, mask=mask), scores, **options)


def AUROC(
    task: Literal["binary", "multiclass", "multilabel"],
    thresholds: None = None,
    num_classes: Any = None,
    num_labels: Any = None,
    average: Any = "macro",
    max_fpr: float | None = None,
    ignore_index: int | None = None,
    validate_args: bool = True,
    **kwargs: Any,
) -> BinaryAUROC | MulticlassAUROC | MultilabelAUROC:
    """In place of `torchmetrics.AUROC`: the metric for a `task`."""
    check_choice("task", task, ("binary", "multiclass", "multilabel"))
    shared = thresholds, ignore_index, validate_args
    if task == "binary":
        return BinaryAUROC(max_fpr, *shared, **kwargs)
    if max_fpr is not None:
        raise InputError(
            f"{option('max_fpr')} is for {option('task', 'binary')}. "
            "For many labels, use partial_auroc.",
            kind="option",
        )
    if task == "multiclass":
        return MulticlassAUROC(num_classes, average, *shared, **kwargs)
    return MultilabelAUROC(num_labels, average, *shared, **kwargs)


def _columns_last(batch: Any) -> Any:
    return batch.movedim(1, -1).reshape(-1, batch.shape[1])


def _shape_error(preds: Any, target: Any, expected: str) -> InputError:
    return InputError(
        f"preds has shape {tuple(preds.shape)} and target {tuple(target.shape)}. Pass {expected}, "
        "with the scores first."
    )
