"""Tensors as a model gives them, on the CPU and on a GPU if there is one, against NumPy arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import fastcxr as fx
from tests.conftest import optional

torch, host = optional("torch"), optional("torchmetrics")

from fastcxr.compat import sklearn as drop_in  # noqa: E402
from fastcxr.compat import torchmetrics as ours  # noqa: E402

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((300, 3)) < 0.3).astype(np.int64)
SCORES = (RNG.integers(1, 40, TRUTH.shape) + 20 * TRUTH) / 64  # exact in every kind of float
PATIENT = np.arange(300) // 2
MAPS = RNG.integers(0, 64, (6, 8, 8)).repeat(4, axis=1).repeat(4, axis=2) / 64
MASKS = np.roll(MAPS, 2, axis=1) > 0.6
CORNERS = np.array([[4.0, 4, 20, 24]]) + np.arange(6)[:, None]


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture
def held(device):
    def tensor(values, dtype=None):
        made = torch.tensor(values, device=device, dtype=dtype)
        return made.requires_grad_(made.is_floating_point())

    return tensor


def same_results(on_tensors, on_arrays):
    assert np.isfinite(on_arrays.value)
    assert on_tensors.to_table().rows == on_arrays.to_table().rows


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    ("metric", "options"), [(fx.auroc, {}), (fx.brier, {}), (fx.f1, {"threshold": 0.5})]
)
def test_labels_scores_and_patients(held, metric, options, precision):
    def interval(truth, scores, patient):
        return metric(truth, scores, **options).bootstrap(groups=patient, n_resamples=200, rng=0)

    tensors = held(TRUTH), held(SCORES, getattr(torch, precision)), held(PATIENT)
    same_results(interval(*tensors), interval(TRUTH, SCORES, PATIENT))


def test_everything_else_that_has_a_value_for_each_row(held):
    def results(hold):
        truth, scores, patient = map(hold, (TRUTH, SCORES, PATIENT))
        weighted = fx.auroc(truth, scores, sample_weight=scores[:, 0], row_ids=hold(np.arange(300)))
        yield weighted.by(patient % 2)[1]
        yield fx.f1(list(truth), list(scores), threshold=hold(np.array([0.25, 0.5, 0.75])))
        yield fx.from_values(scores[:, 0], name="loss").bootstrap(strata=patient % 3, rng=0)
        yield fx.delong(fx.auroc(truth, scores), groups=patient)

    for pair in zip(results(held), results(np.asarray), strict=True):
        same_results(*pair)


@pytest.mark.parametrize("container", [lambda stack: stack, list])
@pytest.mark.parametrize(
    ("metric", "predicted"),
    [
        (lambda *both: fx.mask_overlap(*both).mean_dice(), MAPS > 0.6),
        (lambda *both: fx.surface_distances(*both).assd(), MAPS > 0.6),
        (lambda *both: fx.cam_overlap(*both).mean_iou(), MAPS[:, ::4, ::4]),
        (fx.cnr, MAPS),
        (fx.pixel_auroc, MAPS),
    ],
)
def test_masks_and_maps(held, container, metric, predicted):
    on_tensors = metric(container(held(MASKS)), container(held(predicted)))
    same_results(on_tensors, metric(MASKS, predicted))


def detections(hold):
    truth = [{"boxes": hold(box[None]), "labels": hold([0])} for box in CORNERS]
    found = [
        {"boxes": hold(box[None] + shift), "labels": hold([0]), "scores": hold([1 - shift / 8])}
        for shift, box in enumerate(CORNERS)
    ]
    return truth, found


def test_boxes(held):
    def overlap(hold):
        images = hold(np.arange(6))
        sides = (fx.Boxes(hold(c), format="xyxy", image=images) for c in (CORNERS, CORNERS + 2))
        return fx.box_overlap(*sides).mean_iou()

    same_results(overlap(held), overlap(np.asarray))
    same_results(*(fx.mean_average_precision(*detections(hold)) for hold in (held, np.asarray)))


@pytest.mark.parametrize("ignore_index", [None, -1])
@pytest.mark.parametrize("name", ["AUROC", "AveragePrecision"])
def test_torchmetrics_stays_on_its_device(device, held, name, ignore_index):
    options = {"task": "multilabel", "num_labels": 3, "ignore_index": ignore_index}
    mine, theirs = (getattr(library, name)(**options).to(device) for library in (ours, host))
    truth, scores = held(TRUTH), held(SCORES, torch.float32)
    for rows in torch.arange(300, device=device).split(64):
        mine.update(scores[rows], truth[rows], row_ids=rows, groups=rows // 2)
        theirs.update(scores[rows], truth[rows])
    torch.testing.assert_close(mine.compute(), theirs.compute(), atol=1e-6, rtol=0)
    plain = (fx.auroc if name == "AUROC" else fx.average_precision)(TRUTH, SCORES)
    assert_array_equal(
        mine.score().bootstrap(rng=0).replicates, plain.bootstrap(groups=PATIENT, rng=0).replicates
    )


def test_the_scikit_learn_drop_in_does_as_scikit_learn_does(device):
    tensors = torch.tensor(TRUTH, device=device), torch.tensor(SCORES, device=device)
    if device == "cpu":
        assert_allclose(drop_in.roc_auc_score(*tensors), metrics.roc_auc_score(TRUTH, SCORES))
        return
    with pytest.raises((TypeError, ValueError)) as theirs:
        metrics.roc_auc_score(*tensors)
    with pytest.raises(theirs.type):
        drop_in.roc_auc_score(*tensors)
