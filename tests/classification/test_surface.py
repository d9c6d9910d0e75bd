"""What a user meets first: signatures, other libraries' names, and warnings of slips."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn import metrics as sk

import fastcxr as fx
from fastcxr.data.metrics import REGISTRY
from tests.conftest import optional

FUNCTIONS = [entry.function for entry in REGISTRY.values() if entry.family == "classification"]
rng = np.random.default_rng(0)
TRUTH = rng.random((400, 3)) < 0.3
SCORES = TRUTH + rng.normal(size=TRUTH.shape)


@pytest.mark.parametrize("function", [*FUNCTIONS, fx.choose_thresholds], ids=lambda f: f.__name__)
def test_a_typo_blames_the_function_that_was_called(function):
    with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) got an unexpected"):
        function(TRUTH, SCORES, lables=["a", "b", "c"])
    assert all(f"{name} : " in function.__doc__ for name in inspect.signature(function).parameters)
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("precision", "ppv"),
        ("recall", "sensitivity"),
        ("auprc", "average_precision"),
        ("ece", "calibration_error"),
    ],
)
def test_other_names_lead_to_ours(theirs, ours):
    with pytest.raises(AttributeError, match=f"fastcxr.{ours}"):
        getattr(fx, theirs)


def test_accuracies_and_error_rates_equal_scikit_learns():
    said, weight = SCORES >= 0.5, rng.random(400)
    pairs = list(zip(TRUTH.T, said.T, strict=True))
    rates = np.array(
        [sk.confusion_matrix(*pair, sample_weight=weight, normalize="true") for pair in pairs]
    )
    for ours, expected in {
        fx.accuracy: [sk.accuracy_score(*pair, sample_weight=weight) for pair in pairs],
        fx.balanced_accuracy: [
            sk.balanced_accuracy_score(*pair, sample_weight=weight) for pair in pairs
        ],
        fx.false_positive_rate: rates[:, 0, 1],
        fx.false_negative_rate: rates[:, 1, 0],
    }.items():
        score = ours(TRUTH, SCORES, threshold=0.5, cut_as_given=True, sample_weight=weight)
        assert score.per_label == pytest.approx(expected)
        assert score.value == pytest.approx(np.mean(expected))


def test_balanced_accuracy_needs_both_classes():
    with pytest.warns(fx.FastcxrWarning) as caught:
        score = fx.balanced_accuracy([[1, 0], [0, 0], [0, 0]], [[1, 1], [1, 0], [0, 0]])
    assert (len(caught), score.value) == (1, 0.75)
    assert [note.kind for note in score.notes] == ["undefined", "coverage"]


def test_an_auroc_far_below_chance_is_warned_of():
    with pytest.warns(fx.FastcxrWarning, match="'b'"):
        score = fx.auroc(TRUTH, SCORES * [1, -1, 1], labels=["a", "b", "c"])
    assert [note.kind for note in score.notes] == ["implausible"]
    assert score["b"].value == pytest.approx(sk.roc_auc_score(TRUTH[:, 1], -SCORES[:, 1]))


def test_a_reversed_order_is_warned_of_even_in_eight_rows():
    with pytest.warns(fx.FastcxrWarning):
        score = fx.auroc([1, 1, 1, 0, 1, 0, 0, 0], range(8))
    assert (score.value, score.notes[0].kind) == (1 / 16, "implausible")


def test_a_low_auroc_within_chance_is_not():
    assert not fx.auroc([1, 1, 0, 0, 0], [0.1, 0.2, 0.3, 0.4, 0.5]).notes


def test_tensors_may_be_sparse_or_deep_in_lists():
    torch = optional("torch")
    low, high = torch.tensor(0.1, requires_grad=True), torch.tensor(0.9, dtype=torch.bfloat16)
    assert fx.auroc([[0], [1]], [[low], [high]]).value == 1
    assert fx.auroc(torch.tensor([1, 0]).to_sparse(), [0.95, high]).value == 1
    with pytest.raises(fx.InputError, match="meta"):
        fx.auroc([0, 1], torch.empty(2, device="meta"))


def test_progress_is_a_function():
    with pytest.raises(fx.InputError, match="progress=True"):
        fx.auroc(TRUTH, SCORES).bootstrap(progress=True)


def test_one_long_patient_id_costs_only_its_own_length():
    score, patients = fx.auroc(TRUTH, SCORES), [f"p{row // 2:03}" for row in range(400)]
    options = {"n_resamples": 64, "rng": 0, "method": "percentile"}
    expected = score.bootstrap(groups=np.array(patients), **options)
    patients[:2] = ["p000" + "x" * 100_000] * 2
    tracemalloc.start()
    interval = score.bootstrap(groups=patients, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000  # padded, the ids alone are 160 MB
    assert interval.replicates.tolist() == expected.replicates.tolist()
