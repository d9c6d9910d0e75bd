import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score

import fastcxr as fx
from fastcxr.compat import sklearn as ours
from fastcxr.compat.sklearn._host import version
from tests.compat.sklearn_suite import shortfalls

Y, S = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
BY_MARGIN = {"response_method": "decision_function"}
if version() < (1, 4):
    BY_MARGIN = {"needs_threshold": True}
ORIGINALS = {name: getattr(metrics, name) for name in ours.__all__}


@pytest.fixture(autouse=True)
def clean():
    importlib.import_module("numba")  # once it is loaded, small calls are ours too
    fx.sklearn_report(reset=True)
    yield
    fx.unpatch_sklearn()


def patched_names():
    return {name for name in ours.__all__ if getattr(metrics, name) is getattr(ours, name)}


def test_patch_and_undo(capsys):
    fx.patch_sklearn()
    fx.patch_sklearn()
    assert capsys.readouterr().err.count("roc_auc_score") == 1
    assert patched_names() == set(ours.__all__)
    assert fx.sklearn_is_patched()
    fx.unpatch_sklearn()
    assert {name: getattr(metrics, name) for name in ours.__all__} == ORIGINALS
    assert not fx.sklearn_is_patched("auc")
    assert metrics.get_scorer("roc_auc")._score_func is ORIGINALS["roc_auc_score"]


def test_a_block_undoes_only_its_own_patch_even_after_an_error(capsys):
    fx.patch_sklearn("auc", verbose=False)
    with pytest.raises(KeyError), fx.patch_sklearn(["auc", "roc_curve"], verbose=False):
        assert patched_names() == {"auc", "roc_curve"}
        raise KeyError
    assert patched_names() == {"auc"}
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("name", ["roc_auc", ["auc", "hamming_loss"], True])
def test_an_unknown_name_patches_nothing(name):
    with pytest.raises(fx.InputError, match="roc_auc_score"):
        fx.patch_sklearn(name)
    assert not patched_names()


@pytest.mark.parametrize(
    "scoring",
    ["roc_auc", "average_precision", "f1", "f1_macro", "recall", "accuracy", "neg_log_loss"],
)
def test_named_scorers_are_reached(scoring):
    data = make_classification(120, random_state=0)
    expected = cross_val_score(LogisticRegression(), *data, scoring=scoring, cv=3)
    with fx.patch_sklearn():
        got = cross_val_score(LogisticRegression(), *data, scoring=scoring, cv=3)
    np.testing.assert_allclose(got, expected, rtol=1e-14)
    assert fx.sklearn_report().n_fast == 3


@pytest.mark.parametrize(("n_classes", "shape", "n_calls"), [(3, (90,), 4), (2, (90, 5), 5)])
def test_classification_report_is_reached(n_classes, shape, n_calls):
    sides = np.random.default_rng(0).integers(n_classes, size=(2, *shape)).tolist()
    expected = metrics.classification_report(*sides, digits=10, zero_division=0)
    with fx.patch_sklearn():
        assert metrics.classification_report(*sides, digits=10, zero_division=0) == expected
    assert fx.sklearn_report().fast == {"precision_recall_fscore_support": n_calls}


def test_scorers_pickle_into_a_parallel_search():
    data = make_classification(120, random_state=0)

    def search(scoring, n_jobs):
        grid = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, scoring=scoring, n_jobs=n_jobs)
        return grid.fit(*data)

    expected = search("roc_auc", 1).cv_results_["mean_test_score"]
    our_scorer = metrics.make_scorer(ours.roc_auc_score, **BY_MARGIN)
    with fx.patch_sklearn():
        searches = [search(our_scorer, 2), search("roc_auc", 2)]
        assert pickle.loads(pickle.dumps(ORIGINALS["f1_score"])) is ORIGINALS["f1_score"]
    for done in searches:
        np.testing.assert_allclose(done.cv_results_["mean_test_score"], expected, rtol=1e-14)
        assert pickle.loads(pickle.dumps(done)).scorer_._score_func is ours.roc_auc_score


def test_the_report_counts_each_call_once_with_its_reason():
    assert "no scikit-learn calls" in str(fx.sklearn_report())
    with fx.patch_sklearn():
        for _ in range(3):
            metrics.roc_auc_score(Y, S)
        with pytest.warns(UserWarning, match="ill-defined"):
            metrics.f1_score([0, 1], [0, 1], labels=[2], average="macro")
    report = fx.sklearn_report(reset=True)
    assert report.fast == {"roc_auc_score": 3}
    assert report.fallbacks == {("f1_score", "a division by zero, of which scikit-learn warns"): 1}
    assert "3 of 4 scikit-learn calls (75.0%)" in str(report)
    assert fx.sklearn_report().n_fast == 0


def test_falling_back_cannot_pass_for_parity():
    for name in ours.__all__:
        options = {"average": None} if name == "precision_recall_fscore_support" else {}
        getattr(ours, name)(
            *((S, S) if name == "auc" else (Y, S) if "loss" in name else (Y, Y)), **options
        )
    assert not list(shortfalls(fx.sklearn_report()))
    for _ in range(12):
        ours.roc_auc_score(np.ma.array(Y), S)
    assert len(list(shortfalls(fx.sklearn_report()))) == 2


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_loads_no_host_and_only_a_fall_back_needs_one():
    code = """
import sys
from fastcxr import patch_sklearn
from fastcxr.compat.sklearn import roc_auc_score
print(sorted({"sklearn", "scipy", "numba", "torch"} & set(sys.modules)))
import importlib.abc
class Absent(importlib.abc.MetaPathFinder):
    def find_spec(self, name, *rest):
        if name == "sklearn":
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
print(roc_auc_score([0, 1, 0, 1], [2, 3, 6, 9]))
try:
    roc_auc_score([1, 1], [2, 3])
except ModuleNotFoundError as error:
    print(error)
"""
    loaded, value, message = python(code).splitlines()
    assert (loaded, value) == ("[]", "0.75")
    assert "pip install scikit-learn" in message


def test_kernels_are_loaded_only_once_the_calls_pay_for_it():
    code = """
import sys, numpy as np, fastcxr as fx
fx.patch_sklearn()
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve
rows = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
values = {roc_auc_score(*rows)}
average_precision_score(*rows), roc_curve(*rows)
assert "numba" not in sys.modules
values |= {roc_auc_score(*rows) for _ in range(300)}
print(values, 100 < fx.sklearn_report().n_fast < 300)
"""
    assert python(code) == "{0.75} True"


def test_assigning_our_function_by_hand_does_not_recurse():
    code = """
import sklearn.metrics, fastcxr.compat.sklearn
sklearn.metrics.roc_auc_score = fastcxr.compat.sklearn.roc_auc_score
print(sklearn.metrics.roc_auc_score([0, 1], [2, 3], sample_weight=[True, True]))
"""
    assert python(code) == "1.0"


def test_every_name_of_sklearn_metrics_imports():
    for name in metrics.__all__:
        assert (getattr(ours, name) is getattr(metrics, name)) == (name not in ours.__all__)
    with pytest.raises(ImportError):
        from fastcxr.compat.sklearn import no_such_metric  # noqa: F401


def test_the_modules_that_define_the_functions_are_reached():
    with fx.patch_sklearn():
        from sklearn.metrics._classification import matthews_corrcoef
        from sklearn.metrics._ranking import roc_curve
    assert (matthews_corrcoef, roc_curve) == (ours.matthews_corrcoef, ours.roc_curve)
    assert metrics._ranking.roc_curve is ORIGINALS["roc_curve"]
    assert ORIGINALS["roc_curve"].__module__ == "sklearn.metrics._ranking"
