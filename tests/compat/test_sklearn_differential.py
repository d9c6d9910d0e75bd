"""Whatever is passed, our functions and scikit-learn's give the same outcome."""

import contextlib
import inspect
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics as theirs

from fastcxr.compat import sklearn as ours
from fastcxr.compat.sklearn._host import version
from tests.compat.hosts import agree

CALLS_PER_EXAMPLE = 8
CURVES = ("roc_curve", "precision_recall_curve")
AGREEMENT = (
    *("confusion_matrix", "multilabel_confusion_matrix", "accuracy_score"),
    *("balanced_accuracy_score", "matthews_corrcoef", "cohen_kappa_score"),
)
LEFT_IF_WEIGHTED = CURVES if version() < (1, 8) else ()
LOSSES = ("log_loss", "brier_score_loss")
ROUNDS_TO_SCORES = (
    theirs.precision_recall_curve([0, 1, 1], np.float16([0, 1, 2]))[0].tolist()[0] != 2 / 3
)


def tolerance_of(name, args):
    """scikit-learn rounds losses, and from 1.10 precision and recall, to the scores' own type."""
    if name in LOSSES or (
        name in ("precision_recall_curve", "average_precision_score") and ROUNDS_TO_SCORES
    ):
        with contextlib.suppress(Exception):
            if (kind := np.asarray(args[1]).dtype) in (np.float16, np.float32):
                return 4 * float(np.finfo(kind).eps)
    return 0 if name in CURVES else 1e-12


def check(name, *args, **kwargs):
    """Compare one call, and tell whether it took the fast path."""
    calls = (partial(getattr(module, name), *args, **kwargs) for module in (ours, theirs))
    try:
        return agree("sklearn", *calls, tolerance_of(name, (*args, kwargs.get("y_proba"))))
    except AssertionError as error:
        with np.errstate(all="ignore"):
            error.add_note(f"{name}(*{args!r}, **{kwargs!r})")
        raise


class Calls:
    """Makes up calls that are ordinary in most respects, and now and then odd in one."""

    def __init__(self, seed, n_rows):
        self.rng, self.n = np.random.default_rng(seed), n_rows
        self.in_words = self.rng.random() < 0.2

    def pick(self, usual, odd=()):
        choices = odd if odd and self.rng.random() < 0.08 else usual
        return choices[self.rng.integers(len(choices))]

    def wrapped(self, array):
        if array.dtype.kind == "f" and self.pick([False], [False, True]):
            array.flat[self.rng.integers(array.size)] = self.pick([np.nan, np.inf, -np.inf, 0.5])
        frame = pd.Series if array.ndim == 1 else pd.DataFrame
        usual = [
            np.asarray,
            np.asfortranarray,
            np.ndarray.tolist,
            list,  # of NumPy's numbers, as a loop over batches collects them
            lambda a: np.repeat(a, 2, axis=0)[::2],
            lambda a: frame(a, index=self.rng.permutation(len(a))),
        ]
        odd = [
            lambda a: a[..., None],
            lambda a: a[..., None].tolist(),
            lambda a: a[1:],
            lambda a: a[:0],
            lambda a: a.astype(object),
            lambda a: a.astype(str),
            lambda a: a.astype(a.dtype.newbyteorder()),
            lambda a: np.ma.array(a, mask=a == a.flat[0]),
            lambda a: tuple(a.tolist()),
            lambda a: pd.DataFrame(a),
            lambda a: pd.DataFrame(a).astype({0: "float32"}),
            lambda a: pl.Series(a) if a.ndim == 1 else pl.DataFrame(a),
            lambda a: frame(a.astype(float)).astype("Float64"),
            lambda a: frame(a.astype(str)).astype(self.pick(["category", "string"])),
            lambda a: None,
        ]
        return self.pick(usual, odd)(array)

    def classes(self, names, shape):
        values = np.array(names)[self.rng.integers(len(names), size=shape)]
        dtype = self.pick(["i8", "i8", "i4", "i1", "f4", "f8"], ["u1", "u8", "?", "f2"])
        if self.in_words:
            return self.wrapped(values.astype(str).astype(self.pick([str, object])))
        return self.wrapped(values.astype(dtype))

    def names(self, kind):
        if kind == "multiclass":
            return self.pick([[0, 1, 2], [-4, 1, 70]], [[0, 1], [0, 1, 2, 3]])
        if kind == "binary":
            return self.pick([[0, 1], [0, 1], [-1, 1], [1, 2]], [[0], [1], [0, 2], [-1, 0, 1]])
        return self.pick([[0, 1]], [[0], [1], [0, 2], [-1, 1], [0, 0, 0, 0, 1]])

    def scores(self, kind):
        shape = self.n if kind == "binary" else (self.n, self.pick([3], [2, 4]))
        values = self.rng.integers(1, self.pick([3, 8, 10**6], [2]), shape) / 7
        if kind == "multiclass" and self.pick([True], [False]):
            return self.wrapped((values / values.sum(1, keepdims=True)).astype(self.pick("fd")))
        dtype = self.pick(["f4", "f8"], ["i8", "i2", "?"])
        values = (values - self.pick([0, 3 / 7])) * self.pick([1], [1e-42, 7])
        return self.wrapped(values.astype(int if dtype[0] == "i" else dtype).astype(dtype))

    def weights(self):
        if self.pick([True, False]):
            return None
        usual = [self.rng.random(self.n), self.rng.integers(4, size=self.n), np.full(self.n, 0.1)]
        odd = [usual[0] - 0.2, usual[0] * 1e-12, usual[1] * 0, usual[1] > 0]
        narrow = [usual[0].astype("f4"), usual[1].astype("u1") * 80]
        return self.wrapped(self.pick(usual, odd + narrow))

    def ranking(self, kinds=("binary", "multilabel", "multiclass")):
        kind = self.pick(kinds, ["multilabel", "multiclass"])
        truth = self.classes(self.names(kind), (self.n, 3) if kind == "multilabel" else self.n)
        return kind, (truth, self.scores(kind)), {"sample_weight": self.weights()}

    def average(self, *more):
        return self.pick(["macro", "micro", "weighted", None, *more], ["samples", "binary", 1])

    def pos_label(self, *usual):
        usual += ("1",) * self.in_words
        return self.pick(usual, [0, 2, -1, 1.0, True, 0.5, "1", None, np.int64(1), np.nan])

    def roc_auc_score(self):
        kind, args, options = self.ranking()
        fprs = [None] if kind == "multiclass" else [None, None, 0.1, 0.5]
        return args, options | {
            "average": self.average(),
            "max_fpr": self.pick(fprs, [0, 1, 1.0, 2, np.float64(0.3), np.float32(0.3), "a"]),
            "multi_class": self.pick(["ovr"], ["raise", "ovo", None]),
            "labels": self.pick(
                [None], [[0, 1, 2], [2, 1, 0], [0, 1], 3, [[0], [1], [2]], ["0", "1", "2"]]
            ),
        }

    def average_precision_score(self):
        _, args, options = self.ranking()
        return args, options | {"average": self.average(), "pos_label": self.pos_label(1)}

    def roc_curve(self):
        _, args, options = self.ranking(["binary"])
        drop = self.pick([True, False], [0, None, np.True_])
        return args, options | {"pos_label": self.pos_label(None, 1), "drop_intermediate": drop}

    precision_recall_curve = roc_curve

    def auc(self):
        x, y = self.rng.integers(20, size=(2, self.n)) / 7
        x = self.pick([np.sort(x), np.sort(x)[::-1]], [x, x * 0, np.sort(x).astype("f4")])
        return (self.wrapped(x), self.wrapped(y)), {}

    def f1_score(self):
        kind = self.pick(["binary", "multilabel", "multiclass"])
        shape, names = (self.n, 3) if kind == "multilabel" else self.n, self.names(kind)
        more = {"binary": ["binary"] * 3, "multilabel": ["samples"] * 2, "multiclass": []}[kind]
        predicted = self.classes(self.pick([names], [self.names(kind)]), shape)
        odd_labels = [[1, 1], [5], [-1], [], [1.0, 0.0], [0.5], [True], ["1"], [[1], [0]], 1]
        return (self.classes(names, shape), predicted), {
            "average": self.average(*more),
            "sample_weight": self.weights(),
            "pos_label": self.pos_label(1),
            "labels": self.pick([None, None, None, [2, 0], [1]], odd_labels),
            "zero_division": self.pick(["warn", 0, 1.0, np.nan], [2, "nan", float("nan"), True]),
        }

    precision_score = recall_score = f1_score

    def precision_recall_fscore_support(self):
        args, options = self.f1_score()
        warn_for = self.pick([("precision", "recall", "f-score"), ["recall"]], ["recall", set()])
        beta = self.pick([1.0, 2, 0.5], [0, np.inf, -1, np.float64(3), None])
        return args, options | {"beta": beta, "warn_for": warn_for}

    def decisions(self, *kinds):
        kind = self.pick(["binary", "binary", "multiclass", *kinds], ["multilabel"])
        shape, names = (self.n, 3) if kind == "multilabel" else self.n, self.names(kind)
        predicted = self.classes(self.pick([names], [self.names(kind), range(40)]), shape)
        return (self.classes(names, shape), predicted), {"sample_weight": self.weights()}

    def labels(self):
        odd = [[1, 1], [5, 6], [-1, 1], [], [1.0, 0.0], [0.5], [False, True], ["1", "0"], [1], 1]
        return self.pick([None, None, None, [0, 1], [2, 0, 1], [0, 1, 2]], odd)

    def flag(self):
        return self.pick([True, False], [1, None, np.True_])

    def matthews_corrcoef(self):
        return self.decisions()

    def accuracy_score(self):
        args, options = self.decisions("multilabel")
        return args, options | {"normalize": self.flag()}

    def balanced_accuracy_score(self):
        args, options = self.decisions()
        return args, options | {"adjusted": self.flag()}

    def confusion_matrix(self):
        args, options = self.decisions()
        normalize = self.pick([None, None, "true", "pred", "all"], [True, "none"])
        return args, options | {"labels": self.labels(), "normalize": normalize}

    def multilabel_confusion_matrix(self):
        args, options = self.decisions("multilabel", "multilabel", "multilabel")
        by_row = self.pick([False, False, False, True], [None])
        return args, options | {"labels": self.labels(), "samplewise": by_row}

    def cohen_kappa_score(self):
        args, options = self.decisions()
        options |= self.pick([{}], [{"replace_undefined_by": value} for value in (0, 2.0, "a")])
        weights = self.pick([None, "linear", "quadratic"], ["cubic"])
        return args, options | {"labels": self.labels(), "weights": weights}

    def probabilities(self):
        kind = self.pick(["binary", "binary", "multiclass"])
        names = self.names(kind)
        values = self.rng.integers(self.pick([3, 10**6]), size=(self.n, max(len(names), 2))) + 0.0
        values[:, 0] += ~values.any(axis=1)
        values /= values.sum(axis=1, keepdims=True) * self.pick([1], [0.9, -1, 1 + 1e-10, 1.001])
        values = values[:, 1] if kind == "binary" and self.pick([1, 1, 0]) else values
        values = self.wrapped(values.astype(self.pick("ddf", "e?l")))
        options = self.pick([{}, {}, {"labels": names}], [{"labels": self.labels()}])
        one_hot = np.eye(max(len(names), 2), dtype=self.pick("lf?"))[
            self.rng.integers(2, size=self.n)
        ]
        truth = self.pick([self.classes(names, self.n)] * 6 + [self.wrapped(one_hot)])
        return (truth, values), options | {"sample_weight": self.weights()}

    def log_loss(self):
        args, options = self.probabilities()
        if self.pick([False], [True]):
            return args[:1], options | {self.pick(["y_pred", "y_proba"]): args[1]}
        return args, options | {"normalize": self.flag()}

    def brier_score_loss(self):
        args, options = self.probabilities()
        options |= self.pick([{}, {}, {}, {"scale_by_half": self.flag()}], [{"scale_by_half": "a"}])
        return args, options | {"pos_label": self.pos_label(None, 1)}


@pytest.mark.parametrize("name", ours.__all__)
def test_same_values_types_warnings_and_errors(name):
    fast = []

    @given(st.integers(0, 2**32), st.integers(1, 50))
    def compare(seed, n_rows):
        calls = Calls(seed, n_rows)
        for _ in range(CALLS_PER_EXAMPLE):
            args, options = getattr(calls, name)()
            fast.append(check(name, *args, **options))

    compare()
    assert (0.2 if version() >= (1, 8) else 0.05) < np.mean(fast) < 0.95


@given(
    st.lists(st.tuples(st.booleans(), st.floats(-1e300, 1e300)), min_size=1, max_size=12),
    st.sampled_from(["roc_auc_score", "average_precision_score", *CURVES]),
)
def test_any_finite_scores(rows, name):
    truth, scores = map(list, zip(*rows, strict=True))
    assert check(name, truth, scores) == (len(set(truth)) == 2)


@pytest.mark.parametrize("name", ours.__all__)
def test_same_signature(name):
    def described(function):
        parameters = inspect.signature(function).parameters.values()
        # From 1.10, "warn" stands for the default of None and a notice that it will change.
        defaults = {parameter.name: parameter.default for parameter in parameters}
        defaults |= {"average": None} if defaults.get("average") == "warn" else {}
        return [
            (parameter.name, parameter.kind, repr(defaults[parameter.name]))
            for parameter in parameters
        ]

    if version() >= (1, 9):  # earlier ones lack some options, and calls with those go to them
        assert described(getattr(ours, name)) == described(getattr(theirs, name))
    assert not check(name, [0, 1], [0, 1], no_such_option=1)
    assert not check(name, [0, 1])


@pytest.mark.parametrize("odd", [1, 2, 256, -1, True, 0.5, 1.0, "1", None, [1], np.int8(1)])
def test_lists_of_integers_with_one_odd_cell(odd):
    truth, decided = [[0, 1, 1], [1, 0, odd]], [[1, 1, 0], [1, 0, 1]]
    fast = check("f1_score", truth, decided, average="macro")
    assert fast == (odd == 1)
    check("accuracy_score", truth[1], decided[1])
    check("precision_recall_curve", decided[1], truth[1])
    assert not check("accuracy_score", [[0, 1, 1], [1], [0, 1]], [[0, 1]] * 3)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32])
def test_sparse_matrices_of_labels(kind, dtype):
    truth, decided = (np.random.default_rng(0).random((2, 300, 4)) < 0.7).astype(dtype)
    calls = [("accuracy_score", {}), ("multilabel_confusion_matrix", {})]
    for average in (None, "micro", "samples"):
        calls.append(("precision_recall_fscore_support", {"average": average, "zero_division": 0}))
    for name, options in calls:
        assert check(name, kind(truth), kind(decided), **options)
        assert check(name, kind(truth), decided, **options)
        assert not check(name, kind(truth[:, :1]), kind(decided[:, :1]), **options)
        assert not check(name, kind(truth) * 2, kind(decided), **options)
        assert not check(name, kind(truth) * 0, kind(decided), **options)


@pytest.fixture(scope="module", params=[300, 20_000])
def study(request):
    rng = np.random.default_rng(0)
    truth = (rng.random((request.param, 4)) < 0.3).astype(np.int64)
    return truth, np.round(rng.normal(truth), 3), rng.random(request.param)


@pytest.mark.parametrize("weighted", [False, True])
def test_ordinary_calls_are_fast(study, weighted):
    truth, scores, weight = study
    options = {"sample_weight": weight if weighted else None}
    one = truth[:, 0], scores[:, 0]
    classes = (scores + truth).argmax(axis=1), np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    for name in ("roc_auc_score", "average_precision_score", *CURVES):
        assert check(name, *one, **options) == (not weighted or name not in LEFT_IF_WEIGHTED)
    assert check("roc_auc_score", *one, max_fpr=0.2, **options)
    assert check("f1_score", one[0], one[1] > 0.5, **options)
    for name in AGREEMENT:
        assert check(name, pd.Series(one[0]), np.float32(one[1] > 0.5), **options)
        assert check(name, classes[0], scores.argmax(axis=1), **options)
    for name in ("accuracy_score", "multilabel_confusion_matrix"):
        assert check(name, truth, scores > 0.5, **options)
    for name in LOSSES:
        assert check(name, one[0], classes[1][:, 0], **options)
    for average in ("macro", "micro", "weighted", None):
        options["average"] = average
        assert check("roc_auc_score", truth, scores, **options)
        assert check("roc_auc_score", truth, scores, max_fpr=0.2, **options)
        assert check("roc_auc_score", *classes, multi_class="ovr", **options)
        assert check("average_precision_score", truth, scores, **options)
        assert check("precision_recall_fscore_support", truth, scores > 0.5, **options)
        assert check("f1_score", classes[0], scores.argmax(axis=1), **options)


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
def test_average_over_samples(study, name):
    truth, scores, weight = study
    rows = np.flatnonzero(truth.any(axis=1) & ~truth.all(axis=1))[:40]
    assert check(name, truth[rows], scores[rows], average="samples", sample_weight=weight[rows])


@pytest.mark.parametrize("flaw", [np.nan, np.inf, "one class"])
@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
def test_a_flaw_in_the_last_cell_is_noticed(study, name, flaw):
    truth, scores = study[0].copy(), study[1].copy()
    if flaw == "one class":
        truth[:, -1] = 0
    else:
        scores[-1, -1] = flaw
    assert not check(name, truth, scores)
    assert not check(name, truth[:, -1], scores[:, -1])


@given(st.integers(0, 2**32), st.sampled_from([None, 0.05, 0.5]))
def test_many_labels_with_ties_and_rows_of_no_weight(seed, max_fpr):
    rng = np.random.default_rng(seed)
    truth, scores = rng.integers(2, size=(30, 11)), rng.integers(6, size=(30, 11))
    options = {"sample_weight": rng.integers(3, size=30), "average": None}
    check("roc_auc_score", truth, scores, max_fpr=max_fpr, **options)
    check("average_precision_score", truth, scores, **options)


def test_classes_named_by_text():
    truth, scores = pd.Series(["normal", "opacity", "normal", "opacity"]), [0.2, 0.3, 0.6, 0.9]
    assert check("roc_auc_score", truth, scores)
    assert check("average_precision_score", truth, scores, pos_label="normal")
    assert check("roc_curve", truth, scores, pos_label="opacity")
    assert check("f1_score", truth, sorted(truth), labels=["opacity", "normal"], average=None)
    assert not check("average_precision_score", truth, scores)
    assert not check("f1_score", truth, [2, 3, 2, 3], average="macro")


@pytest.mark.parametrize("container", [np.asarray, pd.Series, list, tuple, pl.Series])
def test_log_loss_clips_float32_where_scikit_learn_does(container):
    assert check("log_loss", [0, 1, 1], container(np.float32([1, 0, 0.5])))


def test_half_precision_and_huge_integer_scores():
    truth = [0, 1, 0, 1]
    assert check("precision_recall_curve", truth, np.array([0.2, 0.3, 0.6, 0.9], np.float16))
    assert not check("roc_auc_score", truth, 2**60 + np.arange(4))
    assert ours.roc_auc_score(truth, 2**60 + np.arange(4)) == 0.75


def test_inputs_are_left_as_they_were(study):
    truth, scores, weight = (array.copy() for array in (study[0][:, 0], study[1][:, 0], study[2]))
    for array in (truth, scores, weight):
        array.flags.writeable = False
    for name in ("roc_auc_score", "average_precision_score", *CURVES):
        assert check(name, truth, scores)
        assert check(name, truth, scores, sample_weight=weight) == (name not in LEFT_IF_WEIGHTED)
    assert check("f1_score", truth, truth, average="macro")
