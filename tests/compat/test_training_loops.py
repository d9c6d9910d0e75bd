"""The torchmetrics and MONAI classes, against the hosts' own."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastcxr as fx
from tests.conftest import optional

torch, host, monai = optional("torch"), optional("torchmetrics"), optional("monai.metrics")

from fastcxr.compat import torchmetrics as ours  # noqa: E402
from fastcxr.compat.monai import ROCAUCMetric  # noqa: E402
from fastcxr.compat.sklearn import roc_auc_score  # noqa: E402
from tests.compat import gloo_worker  # noqa: E402
from tests.compat.test_sklearn_differential import check  # noqa: E402

SCORES, TRUTH = gloo_worker.study()
N = len(TRUTH)
CLASSES = (SCORES + TRUTH).argmax(1)
BATCHES = torch.arange(N).split(32)


def same(got, expected):
    torch.testing.assert_close(got, expected, atol=1e-6, rtol=0)


def as_images(rows):
    """(rows, ...) as (rows / 2, ..., 2)."""
    return rows.reshape(-1, 2, *rows.shape[1:]).movedim(1, -1)


TASKS = [
    *(({"task": "binary", "max_fpr": fpr}, SCORES[:, 0], TRUTH[:, 0]) for fpr in (None, 0.3, 1.0)),
    *(
        ({"task": "multilabel", "num_labels": 3, "average": average}, SCORES, TRUTH)
        for average in ("macro", "micro", "weighted", "none", None)
    ),
    *(
        ({"task": "multiclass", "num_classes": 3, "average": average}, scores, CLASSES)
        for average in ("macro", "weighted", "none")
        for scores in (SCORES, torch.randn(N, 3, generator=torch.Generator().manual_seed(0)))
    ),
]


@pytest.mark.parametrize("ignore_index", [None, -1, 255])
@pytest.mark.parametrize(("options", "scores", "truth"), TASKS)
def test_torchmetrics_values_per_batch_and_overall(options, scores, truth, ignore_index):
    if ignore_index:
        truth = truth.clone()
        truth.view(-1)[::7] = ignore_index
    mine, theirs = (library.AUROC(**options, ignore_index=ignore_index) for library in (ours, host))
    for rows in BATCHES[:-1]:
        same(mine(scores[rows], truth[rows]), theirs(scores[rows], truth[rows]))
    for metric in (mine, theirs):
        metric.update(as_images(scores[:20]), as_images(truth[:20]))
    same(mine.compute(), theirs.compute())


def test_torchmetrics_collection_copy_and_reset():
    both = host.MetricCollection(
        {"macro": ours.MultilabelAUROC(3), "each": ours.MultilabelAUROC(3, "none")}
        | {"theirs": host.classification.MultilabelAUROC(3)}
    )
    both.update(1 - SCORES, TRUTH)
    both.reset()
    for rows in BATCHES:
        both.update(SCORES[rows], TRUTH[rows], row_ids=rows)
    values = both.compute()
    same(values["macro"], values["theirs"])
    same(values["each"].mean(), values["theirs"])
    for twin in (copy.deepcopy(both["macro"]), pickle.loads(pickle.dumps(both["macro"]))):
        assert twin.score().value == fx.auroc(TRUTH, SCORES).value


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "none"])
@pytest.mark.parametrize("columns", [slice(None), slice(1), 0])
def test_monai_values_from_batches_and_lists(average, columns):
    mine, theirs = ROCAUCMetric(average), monai.ROCAUCMetric(average)
    for number, rows in enumerate(BATCHES):
        batch = SCORES[rows][:, columns], TRUTH[rows][:, columns].double()
        for metric in (mine, theirs):
            metric(*(map(list, batch) if number % 2 else batch))
    assert isinstance(mine.aggregate(), list) == isinstance(theirs.aggregate(), list)
    np.testing.assert_allclose(mine.aggregate(), theirs.aggregate(), rtol=1e-12)
    np.testing.assert_allclose(mine.aggregate("micro"), theirs.aggregate("micro"), rtol=1e-12)


@pytest.fixture(params=["torchmetrics", "monai"])
def make(request):
    if request.param == "monai":
        return ROCAUCMetric
    return lambda **options: ours.MultilabelAUROC(3, **options)


def test_row_ids_give_the_interval_of_the_whole_set(make):
    metric, patient = make(labels=["a", "b", "c"]), np.arange(N) // 3
    for rows in torch.randperm(N, generator=torch.Generator().manual_seed(0)).split(32):
        metric(SCORES[rows], TRUTH[rows], row_ids=rows)
    got, expected = (
        score.bootstrap(groups=patient, n_resamples=200, rng=0)
        for score in (metric.score(), fx.auroc(TRUTH, SCORES, labels=["a", "b", "c"]))
    )
    assert (got.low, got["b"].high) == (expected.low, expected["b"].high)


LOOPS = {
    "AUROC": (lambda: ours.MultilabelAUROC(3), fx.auroc),
    "precision": (lambda: ours.MultilabelAveragePrecision(3), fx.average_precision),
    "MONAI": (ROCAUCMetric, fx.auroc),
}
DRAWS = {"n_resamples": 128, "rng": 0}


def shuffled(*columns):
    rows = list(zip(*columns, strict=True))
    generator = torch.Generator().manual_seed(0)
    return torch.utils.data.DataLoader(rows, batch_size=16, shuffle=True, generator=generator)


@pytest.mark.parametrize("patients", [(np.arange(N) // 3).tolist(), gloo_worker.PATIENTS])
@pytest.mark.parametrize(("make_metric", "function"), LOOPS.values(), ids=LOOPS)
def test_patients_from_a_shuffled_loader(make_metric, function, patients):
    metric = make_metric()
    for scores, target, of_batch in shuffled(SCORES, TRUTH, patients):
        metric.update(scores, target, groups=of_batch)
    got = metric.score().bootstrap(**DRAWS)
    expected = function(TRUTH, SCORES).bootstrap(groups=patients, **DRAWS)
    assert (got.low, got.high) == pytest.approx((expected.low, expected.high), abs=1e-12)


@pytest.mark.parametrize("make_metric", [make for make, _ in LOOPS.values()], ids=LOOPS)
def test_an_array_of_patients_is_refused_where_the_order_is_unknown(make_metric):
    patients, image_ids = np.arange(N) // 3, (5 * N - 3 * np.arange(N)).tolist()
    without_ids, with_ids = make_metric(), make_metric()
    for scores, target, ids in shuffled(SCORES, TRUTH, image_ids):
        without_ids.update(scores, target)
        with_ids.update(scores, target, row_ids=ids)
    for metric in (without_ids, with_ids):
        with pytest.raises(fx.InputError, match="groups=patients"):
            metric.score().bootstrap(groups=patients, **DRAWS)
    by_id = dict(zip(image_ids, patients, strict=True))
    assert with_ids.score().bootstrap(groups=by_id, **DRAWS).settings["n_groups"] == 34


@pytest.mark.parametrize(
    ("task", "function"),
    [(ours.BinaryAUROC, fx.auroc), (ours.BinaryAveragePrecision, fx.average_precision)],
)
def test_patients_of_samples_with_several_rows_some_ignored(task, function):
    target = TRUTH.clone()
    target[::7, 1] = 255
    metric, patients = task(ignore_index=255), np.arange(N) // 3
    metric(SCORES, target, groups=patients)
    kept = target.flatten().numpy() != 255
    expected = function(TRUTH.flatten()[kept], SCORES.flatten()[kept])
    assert metric.score().bootstrap(**DRAWS).low == pytest.approx(
        expected.bootstrap(groups=patients.repeat(3)[kept], **DRAWS).low
    )


def test_batches_are_copied_and_may_have_gradients_or_be_bfloat16(make):
    metric, buffer = make(), torch.empty(N // 2, 3, dtype=torch.bfloat16)
    for rows in (slice(N // 2), slice(N // 2, N - 1)):
        metric(buffer.detach().copy_(SCORES[rows]).requires_grad_(), TRUTH[rows])
    assert metric.score().value == fx.auroc(TRUTH[:-1], SCORES[:-1].bfloat16()).value


def test_large_logits_are_not_squashed_into_ties():
    logits, truth = torch.tensor([20.0, 30, 40, 50]), torch.tensor([0, 0, 1, 1])
    assert ours.BinaryAUROC()(logits, truth) == 1
    assert host.classification.BinaryAUROC()(logits, truth) == 0.5


def test_an_undefined_label_is_left_out_with_a_warning_at_the_end_only(make):
    metric, truth = make(), TRUTH * torch.tensor([1, 1, 0])
    metric(SCORES, truth)
    with pytest.warns(fx.FastcxrWarning, match="2 of 3"):
        assert metric.score().value == fx.auroc(TRUTH[:, :2], SCORES[:, :2]).value


def test_mistakes_in_a_loop(make):
    metric = make()
    with pytest.raises(fx.InputError, match="no batches"):
        metric.score()
    for ids, message in ((["a"] * N, "integers"), (SCORES[:, 0], "integers"), ([1], "one per row")):
        with pytest.raises(fx.InputError, match=message):
            make()(SCORES, TRUTH, row_ids=ids)
    with pytest.raises(fx.InputError, match="each sample in this batch"):
        metric(SCORES[:9], TRUTH[:9], groups=range(N))
    metric(SCORES, TRUTH, groups=range(N))
    metric(SCORES, TRUTH)
    with pytest.raises(fx.InputError, match="came with groups"):
        metric.score()
    for second, message in ((torch.arange(N), "reset"), (None, "every batch")):
        metric.reset()
        metric(SCORES, TRUTH, row_ids=torch.arange(N))
        metric(SCORES, TRUTH, row_ids=second)
        with pytest.raises(fx.InputError, match=message):
            metric.score()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ours.BinaryAUROC(thresholds=100), "exact"),
        (lambda: ours.AUROC("multilabel"), "num_labels"),
        (lambda: ours.AUROC("multilabel", num_labels=3, max_fpr=0.1), "binary"),
        (lambda: ours.MultilabelAUROC(4).update(SCORES, TRUTH), r"\(batch, 4"),
        (lambda: ours.MultilabelAUROC(3)(TRUTH, SCORES), "scores first"),
        (lambda: ours.MulticlassAUROC(3).update(SCORES, TRUTH), r"\(batch, 3"),
        (lambda: ours.MulticlassAUROC(3)(SCORES, CLASSES + 1), "from 0 to 2"),
        (lambda: ROCAUCMetric("mean"), "average"),
        (lambda: ROCAUCMetric()(list(SCORES), list(TRUTH[1:])), "every sample"),
    ],
)
def test_bad_arguments(mistake, message):
    with pytest.raises(fx.InputError, match=message):
        mistake()


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score", "roc_curve"])
def test_tensors_in_the_scikit_learn_functions(name):
    assert check(name, TRUTH[:, 0], SCORES[:, 0])
    assert check("f1_score", TRUTH, SCORES > 0.5, average="macro")
    assert not check(name, TRUTH[:, 0], SCORES[:, 0].clone().requires_grad_())


NOISE = torch.rand(300 * N, 3, generator=torch.Generator().manual_seed(0)) / 10


class Scoring(torch.utils.data.Dataset):
    """Each item is computed in a worker, on enough rows to use our threads."""

    def __len__(self):
        return 4

    def __getitem__(self, item):
        scores, truth = SCORES.repeat(300, 1) + item * NOISE, TRUTH.repeat(300, 1)
        by_torchmetrics, by_monai = ours.MultilabelAUROC(3), ROCAUCMetric()
        by_torchmetrics.update(scores, truth)
        by_monai(scores[:N], truth[:N])
        interval = by_torchmetrics.score().bootstrap(n_resamples=128, rng=0, n_threads=2)
        return interval.low, by_monai.aggregate(), roc_auc_score(truth, scores)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_inside_forked_data_loader_workers():
    expected = [list(Scoring()[item]) for item in range(4)]  # so that the parent has threads
    loader = torch.utils.data.DataLoader(
        Scoring(), batch_size=None, num_workers=2, timeout=120, multiprocessing_context="fork"
    )
    assert list(loader) == expected


def test_two_processes_over_gloo(tmp_path):
    command = [sys.executable, "-m", gloo_worker.__name__, str(tmp_path)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | loopback}
    processes = [subprocess.Popen([*command, str(rank)], **options) for rank in range(2)]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    whole = fx.auroc(TRUTH, SCORES)
    for rank in range(2):
        got = pickle.loads((tmp_path / f"{rank}.pickle").read_bytes())
        same(got["uneven shares"], got["the host's"])
        assert got["one empty"].value == got["again"].value == whole.value
        assert got["MONAI's"] == pytest.approx(whole.value, abs=1e-12)
        precisions = (
            got["precision, with ids"].value,
            got["precision"].value,
            got["its value"].item(),
        )
        assert precisions == pytest.approx(
            [fx.average_precision(TRUTH, SCORES).value] * 3, abs=1e-6
        )
        for score in (got["sampler, torchmetrics"], got["sampler, MONAI"]):
            assert (score.n_rows, score.value) == (N, whole.value)
        for name, (_, function) in LOOPS.items():
            expected = function(TRUTH, SCORES).bootstrap(groups=gloo_worker.PATIENTS, **DRAWS)
            for score in got["patients", name]:
                assert score.bootstrap(**DRAWS).low == pytest.approx(expected.low, abs=1e-12)
