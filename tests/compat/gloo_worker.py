"""One of two processes that gather batches. Its arguments are a shared folder and its rank."""

import pickle
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torchmetrics

from fastcxr.compat.monai import ROCAUCMetric
from fastcxr.compat.torchmetrics import MultilabelAUROC, MultilabelAveragePrecision

PATIENTS = [f"pätient {row // 3}" for row in range(101)]


def study():
    """An odd number of rows, so that a DistributedSampler repeats one."""
    generator = torch.Generator().manual_seed(0)
    truth = (torch.rand(101, 3, generator=generator) < 0.4).long()
    scores = torch.rand(101, 3, generator=generator) * 0.7 + truth * 0.3
    return scores.round(decimals=2), truth


def main(folder, rank):
    torch.distributed.init_process_group(
        "gloo", (folder / "meeting").as_uri(), timedelta(seconds=200), world_size=2, rank=rank
    )
    scores, truth = study()
    rows, got = torch.arange(len(truth)), {}

    def fed(metric, share, ids=False, patients=False):
        for batch in share.split(16) if len(share) else ():
            known = {"row_ids": batch} if ids else {}
            known |= {"groups": [PATIENTS[row] for row in batch]} if patients else {}
            metric.update(scores[batch], truth[batch], **known)
        return metric

    share = rows[:30] if rank else rows[30:]
    got["uneven shares"] = fed(MultilabelAUROC(3), share).compute()
    got["the host's"] = fed(torchmetrics.classification.MultilabelAUROC(3), share).compute()
    got["MONAI's"] = fed(ROCAUCMetric(), share).aggregate()
    lopsided = fed(MultilabelAUROC(3), rows[:0] if rank else rows)
    got["one empty"], got["again"] = lopsided.score(), lopsided.score()
    padded = torch.tensor(list(torch.utils.data.DistributedSampler(rows)))
    got["sampler, torchmetrics"] = fed(MultilabelAUROC(3), padded, ids=True).score()
    got["sampler, MONAI"] = fed(ROCAUCMetric(), padded, ids=True).score()
    got["precision, with ids"] = fed(MultilabelAveragePrecision(3), padded, ids=True).score()
    without_ids = fed(MultilabelAveragePrecision(3), share)
    got["precision"], got["its value"] = without_ids.score(), without_ids.compute()
    for name, make in (
        ("AUROC", lambda: MultilabelAUROC(3)),
        ("precision", lambda: MultilabelAveragePrecision(3)),
        ("MONAI", ROCAUCMetric),
    ):
        got["patients", name] = (
            fed(make(), share, patients=True).score(),
            fed(make(), padded, ids=True, patients=True).score(),
        )
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(got))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
