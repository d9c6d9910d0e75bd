"""Average precision and mAP, and the patched AUROC, against torchmetrics' own."""

import importlib
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastcxr as fx
from tests.compat.hosts import agree
from tests.conftest import optional

torch, host = optional("torch"), optional("torchmetrics")

from torchmetrics.detection import mean_ap  # noqa: E402

from fastcxr.compat import torchmetrics as ours  # noqa: E402
from fastcxr.compat._adapters.torch_states import AREA_METHODS  # noqa: E402


def patched_auroc(**options):
    """The host's own class, with the method that `fastcxr run` gives it."""
    metric = host.AUROC(**options)
    metric.compute = metric._wrap_compute(AREA_METHODS[type(metric).__name__].__get__(metric))
    return metric


def by_batches(kind, batches, **options):
    metric = kind(**options)
    return [metric(*batch) for batch in batches], metric.compute()


@pytest.mark.parametrize(
    "kinds", [(ours.AveragePrecision, host.AveragePrecision), (patched_auroc, host.AUROC)]
)
def test_same_values_types_warnings_and_errors(kinds):
    fast = []

    @given(st.integers(0, 2**32), st.sampled_from(["binary", "multiclass", "multilabel"]))
    def compare(seed, task):
        rng = np.random.default_rng(seed)

        def pick(*choices):
            return choices[rng.integers(len(choices))]

        n, ignored = pick(2, 30, 30, 60), pick(None, None, -1)
        scores = rng.integers(9, size=(2, n) if task == "binary" else (2, n, 3)) / pick(8, 0.1)
        truth = (
            rng.integers(3, size=(2, n))
            if task == "multiclass"
            else rng.integers(2, size=scores.shape)
        )
        truth[rng.random(truth.shape) < (0.2 if ignored else pick(0, 0, 0, 0, 0.05))] = -1
        dtype = pick(torch.float32, torch.float32, torch.float64, torch.bfloat16)
        batches = list(zip(torch.tensor(scores, dtype=dtype), torch.tensor(truth), strict=True))
        options = {"task": task, "num_classes": 3, "num_labels": 3, "ignore_index": ignored}
        options["average"] = pick("macro", "micro", "weighted", "none", None)
        options["thresholds"] = pick(*[None] * 9, 5)
        calls = (partial(by_batches, kind, batches, **options) for kind in kinds)
        fast.append(agree("torchmetrics", *calls, 1e-6))

    compare()
    assert 0.2 < np.mean(fast) < 0.9


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_average_precision_gives_its_score_in_order_of_row(task):
    rng = torch.Generator().manual_seed(0)
    scores = torch.rand((60,) if task == "binary" else (60, 3), generator=rng)
    truth = torch.arange(60) % 3 if task == "multiclass" else (scores * 9 % 1 < 0.4).long()
    truth[5] = -1
    metric = ours.AveragePrecision(task, num_classes=3, num_labels=3, ignore_index=-1)
    with pytest.raises(fx.InputError, match="no batches"):
        metric.score()
    for rows in torch.randperm(60, generator=rng).split(25):
        metric.update(scores[rows], truth[rows], row_ids=rows)
    score = metric.score()
    assert score.value == pytest.approx(metric.compute().item(), abs=1e-6)
    assert score.row_ids.tolist() == [n for n in range(60) if n != 5 or task == "multilabel"]


@pytest.fixture(scope="module")
def torchvision():
    """torchmetrics needs one function of it, which boxes given as x, y, w, h pass through."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mean_ap, "_TORCHVISION_AVAILABLE", True)
        ops = SimpleNamespace(box_convert=lambda boxes, in_fmt, out_fmt: boxes)
        patch.setitem(sys.modules, "torchvision", SimpleNamespace(ops=ops))
        patch.setitem(sys.modules, "torchvision.ops", ops)
        yield


def detections(seed, n_images):
    rng = np.random.default_rng(seed)

    def image(most, **columns):
        n = rng.integers(most)
        coords = np.hstack([rng.integers(2, size=(n, 2)), rng.integers(1, 5, size=(n, 2))]) * 32
        fields = {"boxes": coords.astype("f4"), "labels": rng.choice([0, 4], n)}
        fields |= {name: rng.choice(values, n) for name, values in columns.items()}
        return {name: torch.tensor(values) for name, values in fields.items()}

    more = {"iscrowd": [0, 0, 0, 1], "area": [0.0, 500.0]} if seed % 2 else {}
    found = [image(9, scores=np.arange(6) / 5) for _ in range(n_images)]
    return found, [image(4, **more) for _ in range(n_images)]


@pytest.mark.parametrize(
    "options",
    [
        *({}, {"class_metrics": True}, {"average": "micro"}, {"extended_summary": True}),
        {
            "iou_thresholds": [0.1, 0.5],
            "max_detection_thresholds": [1, 2, 3],
            "class_metrics": True,
        },
    ],
)
def test_mean_average_precision(options, torchvision):
    fast = []

    @settings(max_examples=5)
    @given(st.integers(0, 2**32))
    def compare(seed):
        batches = [detections(seed, 5), detections(seed + 2, 3)]
        kinds = ours.MeanAveragePrecision, mean_ap.MeanAveragePrecision
        calls = (partial(by_batches, kind, batches, box_format="xywh", **options) for kind in kinds)
        fast.append(agree("torchmetrics", *calls, 0))

    compare()
    assert any(fast) != ("extended_summary" in options)


def test_mean_average_precision_gives_its_score(torchvision):
    metric = ours.MeanAveragePrecision("xywh", rec_thresholds=np.linspace(0, 1, 101).tolist())
    metric.update(*detections(1, 30), groups=[f"patient {image // 3}" for image in range(30)])
    score = metric.score()
    assert score.bootstrap(n_resamples=64, rng=0).settings["n_groups"] == 10
    with pytest.raises(fx.InputError, match="groups=patients"):
        score.bootstrap(groups=dict.fromkeys(range(30), 1))
    assert (score.n_rows, score.labels) == (30, ("0", "4"))
    assert score.value == pytest.approx(metric.compute()["map"].item(), abs=1e-7)


def test_an_old_torchmetrics_is_named_at_import(monkeypatch):
    monkeypatch.setattr(host, "__version__", "1.2.1")
    with pytest.raises(ImportError, match=r"1\.3 or later"):
        importlib.reload(ours)
