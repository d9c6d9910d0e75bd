"""Rows that a training loop has gathered from its batches and processes."""

from typing import Any

import numpy as np
import torch

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.results.score import Score

NO_BATCHES = "The metric has seen no batches since it was made or reset. Give it one first."


class Gathering:
    """Gives a torchmetrics class its `score`."""

    def score(self: Any) -> Score:
        """The `Score` of all batches, for intervals. Like `compute`, every process must call it.

        Returns
        -------
        Score
            Its rows are in order of `row_ids`, or without those of process and then of arrival.
        """
        gather = self.sync_on_compute and not self._is_synced
        self.sync(dist_sync_fn=self.dist_sync_fn, should_sync=gather)
        try:
            score: Score = self._score_of_state()
        finally:
            self.unsync(should_unsync=gather and self._is_synced)
        return score


def batch_ids(row_ids: ArrayLike, n_rows: int, device: Any) -> Any:
    """One batch's ids as an int64 tensor of our own, which is what processes can exchange."""
    try:
        ids = torch.as_tensor(row_ids)
    except (TypeError, ValueError, RuntimeError):
        ids = None
    if ids is None or (n_rows and (ids.is_floating_point() or ids.dtype == torch.bool)):
        raise InputError("row_ids must be integers. Pass each row's index in the dataset.")
    if ids.shape != (n_rows,):
        raise InputError(
            f"row_ids has shape {tuple(ids.shape)} for a batch of {n_rows} rows. Pass one per row."
        )
    return ids.to(device=device, dtype=torch.int64, copy=True)


def check_labels(truth: Array) -> None:
    """`auroc` checks them too, but its advice is for an order of arguments that is not ours."""
    wrong = ~np.isin(truth, (0, 1, -1)) & ~np.ma.getmaskarray(truth)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0])
        raise InputError(
            f"The truth is {truth[at]:g} in row {at[0]}. Labels are 0, 1 and -1 (uncertain), with "
            "a column for each class. Pass the scores first and the truth second."
        )


def n_processes() -> int:
    distributed = torch.distributed
    running = distributed.is_available() and distributed.is_initialized()
    return int(distributed.get_world_size()) if running else 1


def in_id_order(truth: Array, scores: Array, ids: Array) -> tuple[Array, Array, Array | None]:
    """Rows sorted by id, without the repeats with which a DistributedSampler evens out its shares.

    With no ids, the rows stay as they came.
    """
    if not len(ids):
        return truth, scores, None
    if len(ids) != len(truth):
        raise InputError(
            f"Only {len(ids):,} of {len(truth):,} rows came with row_ids. Pass them with every "
            "batch, or with none."
        )
    distinct, first, times = np.unique(ids, return_index=True, return_counts=True)
    # Padding adds fewer rows than there are processes, and each is a true copy.
    if len(ids) - len(distinct) >= n_processes() or not np.array_equal(
        truth, truth[first[np.searchsorted(distinct, ids)]], equal_nan=True
    ):
        raise InputError(
            f"row_ids repeats {distinct[np.argmax(times)]}. Call reset() between epochs, and pass "
            "each row's own index; patients go in bootstrap(groups=...)."
        )
    return truth[first], scores[first], distinct
