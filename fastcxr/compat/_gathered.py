"""Rows that a training loop has gathered from its batches and processes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from fastcxr._runtime.arrays import counts_rows
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import as_ids
from fastcxr._runtime.types import Array, ArrayLike, Ints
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
            It knows the patients that came with the batches as `groups`.
        """
        gather = self.sync_on_compute and not self._is_synced
        self.sync(dist_sync_fn=self.dist_sync_fn, should_sync=gather)
        try:
            score: Score = self._score_of_state()
        finally:
            self.unsync(should_unsync=gather and self._is_synced)
        return score


def batch_ids(row_ids: ArrayLike, n_rows: int, device: Any) -> Any:
    """One batch's ids as a new int64 tensor, which is what processes can exchange."""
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


def batch_patients(groups: ArrayLike, target: Any, n_rows: int) -> Array:
    """The patient of each of a batch's rows. A sample with further dimensions has several rows."""
    patients = as_ids(groups, "groups")
    if len(patients) != len(target):
        raise InputError(
            f"groups has {len(patients):,} patients for a batch of {len(target):,} samples. Pass "
            "the patient of each sample in this batch."
        )
    return patients.repeat(n_rows // max(len(patients), 1))


def packed_patients(patients: Array, device: Any) -> Any:
    """Their ids as the bytes of one text, since processes can exchange only tensors."""
    text = "".join(f"{patient}\0" for patient in patients.tolist())
    return torch.tensor(np.frombuffer(text.encode(), np.uint8), device=device)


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


class GatheredRows(NamedTuple):
    """Which of the rows that arrived are scored, and what is known of those."""

    kept: Ints | slice
    ids: Array | None
    patients: Array | None

    @classmethod
    def of(cls, truth: Array, ids: Array, patient_bytes: Array) -> "GatheredRows":
        """With ids, the rows are sorted by them. Without, they stay as they came."""
        patients = np.array(patient_bytes.tobytes().decode().split("\0")[:-1], dtype=str)
        for name, given in (("row_ids", ids), ("groups", patients)):
            if len(given) not in (0, len(truth)):
                raise InputError(
                    f"Only {len(given):,} of {len(truth):,} rows came with {name}. Pass them with "
                    "every batch, or with none."
                )
        kept = _first_of_each_id(truth, ids) if len(ids) else slice(None)
        return cls(kept, ids[kept] if len(ids) else None, patients[kept] if len(patients) else None)

    def given_to(self, score: Score) -> Score:
        """Only ids that count from 0 put the rows in an order that the user's arrays share."""
        rows = replace(score._rows, in_known_order=self.ids is not None and counts_rows(self.ids))
        if self.ids is None:
            rows = replace(rows, image=None)  # a row's place of arrival is no id to look up
        return score._changed(rows=rows.described(self.patients))


def _first_of_each_id(truth: Array, ids: Array) -> Ints:
    """Leaves out the repeats with which a DistributedSampler evens out its shares."""
    distinct, first, times = np.unique(ids, return_index=True, return_counts=True)
    # Padding adds fewer rows than there are processes, and each is a true copy.
    if len(ids) - len(distinct) >= n_processes() or not np.array_equal(
        truth, truth[first[np.searchsorted(distinct, ids)]], equal_nan=True
    ):
        raise InputError(
            f"row_ids repeats {distinct[np.argmax(times)]}. Call reset() between epochs, and pass "
            "each row's index in the dataset; its patient goes in groups=."
        )
    return first
