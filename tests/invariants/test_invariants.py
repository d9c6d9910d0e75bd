"""What every metric must satisfy."""

import importlib
import inspect
import json
import pickle
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastcxr as fx
from fastcxr.data.metrics import REGISTRY
from tests.invariants import cases

pytestmark = pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")

CASES = [
    case
    for module in pkgutil.iter_modules(cases.__path__)
    for case in importlib.import_module(f"{cases.__name__}.{module.name}").CASES
]


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


def build(case, rows=None, reverse_labels=False, n_threads=1):
    return case.score(np.arange(case.n_rows) if rows is None else rows, reverse_labels, n_threads)


def assert_same(score, value, per_label, labels):
    """A label that the score lacks has no rows in it, and is not compared."""
    assert_allclose(value, score.value, rtol=0, atol=1e-12)
    shared = [labels.index(label) for label in score.labels]
    assert_allclose(per_label[shared], score.per_label, rtol=0, atol=1e-12)


def test_the_study_is_not_trivial(case):
    interval = build(case).bootstrap(n_resamples=64, rng=0)
    assert np.isfinite(interval.value)
    assert interval.standard_error > 0


def test_every_public_metric_has_a_case():
    covered = {build(case)._info for case in CASES}
    # These return Scores under other names, such as BLEU-4, which have cases.
    bundles = {"bleu", "coco_summary", "radgraph_f1", "report_f1", "rouge"}
    public = [entry for entry in REGISTRY.values() if entry.function and not entry.info.is_curve]
    assert {entry.info.name for entry in public if entry.info not in covered} - bundles == set()


def test_every_function_that_returns_a_score_is_registered():
    functions = [getattr(fx, name) for name in fx.__all__] + list(vars(fx.Overlap).values())
    scoring = {
        function.__name__
        for function in functions
        if inspect.isfunction(function) and function.__name__[0] != "_"
        if str(function.__annotations__.get("return")).rstrip("'>").endswith("Score")
    }
    registered = {entry.function.__name__ for entry in REGISTRY.values() if entry.function}
    assert len(scoring) > 30
    registered.add("point_hit_rate")  # which gives the metric of Overlap.hit_rate
    assert scoring - registered <= {"from_values", "from_sums", "combine", "mean"}


def test_estimates_and_replicates_lie_within_the_bounds(case):
    score = build(case)
    interval = score.bootstrap(n_resamples=64, rng=0, method="percentile")
    parts = score.value, score.per_label, interval.replicates, interval.per_label_replicates
    values, (low, high) = np.concatenate([np.ravel(part) for part in parts]), score._info.bounds
    assert low - 1e-12 <= np.nanmin(values) <= np.nanmax(values) <= high + 1e-12


def test_a_stored_result_prints_as_it_did(case, tmp_path):
    score = build(case)
    score.save(tmp_path / "results.json")
    stored = fx.Table.load(tmp_path / "results.json")
    assert stored.to_text(percent=True) == score.to_text(percent=True)
    assert stored.methods() == score.methods()


def test_row_order(case):
    order = np.random.default_rng(0).permutation(case.n_rows)
    plain, shuffled = build(case), build(case, order)
    assert_same(shuffled, plain.value, plain.per_label, plain.labels)
    patients = np.arange(case.n_rows) // 2
    assert_allclose(
        shuffled.bootstrap(groups=patients[order], n_resamples=70, rng=1).replicates,
        plain.bootstrap(groups=patients, n_resamples=70, rng=1).replicates,
        rtol=0,
        atol=1e-12,
    )


def test_label_order(case):
    plain = build(case)
    assert_same(build(case, reverse_labels=True), plain.value, plain.per_label, plain.labels)


@pytest.mark.parametrize("largest", [3, 20, 300])
def test_counts_equal_repeated_rows(case, largest):
    rng = np.random.default_rng(largest)
    counts = rng.integers(0, 3, (2, case.n_rows))
    counts[:, 1] = largest
    reweighted = build(case).reweight(counts)
    for copies, value, per_label in zip(
        counts, reweighted.value, reweighted.per_label, strict=True
    ):
        repeated = build(case, np.repeat(np.arange(case.n_rows), copies))
        assert_same(repeated, value, per_label, reweighted.labels)


def test_a_subgroup_equals_its_rows(case):
    side = np.arange(case.n_rows) % 3 == 0
    subgroup = build(case).by(side)[False]
    alone = build(case, np.flatnonzero(~side))
    assert_same(alone, subgroup.value, subgroup.per_label, subgroup.labels)


def test_any_thread_count(case, monkeypatch):
    monkeypatch.setattr("fastcxr._runtime.threads._ELEMENTS_PER_THREAD", 1)
    one, five = (
        build(case, n_threads=n).bootstrap(n_resamples=200, rng=2, n_threads=n) for n in (1, 5)
    )
    assert_array_equal(one.per_label, five.per_label)
    assert_array_equal(one.replicates, five.replicates)
    assert_array_equal(one.per_label_replicates, five.per_label_replicates)


def test_a_longer_run_extends_a_shorter_one(case):
    score = build(case)
    short, long = (score.bootstrap(n_resamples=n, rng=3) for n in (50, 130))
    assert_array_equal(short.replicates, long.replicates[:50])


def test_one_label_is_its_column(case):
    score = build(case)
    whole = score.bootstrap(n_resamples=64, rng=4)
    for label in score.labels[-2:]:
        alone = score[label].bootstrap(n_resamples=64, rng=4)
        assert_allclose(alone.per_label, whole[label].value, rtol=0, atol=1e-12)
        assert_allclose(alone.per_label_replicates[:, 0], whole[label].replicates, atol=1e-12)


def test_a_score_does_not_differ_from_itself(case):
    score = build(case)
    itself, again = (
        fx.compare(score, other, n_resamples=64, rng=5) for other in (score, build(case))
    )
    assert (itself.value, itself.low, itself.high, itself.p_value) == (0, 0, 0, 1)
    # Another model's hits and misses could all agree by chance, so those limits keep some width.
    assert again.low <= again.value == 0 <= again.high and again.p_value == 1


def test_results_pickle_print_and_refuse_changes(case):
    score = build(case)
    interval = score.bootstrap(n_resamples=64, rng=6)
    again = pickle.loads(pickle.dumps(score)).bootstrap(n_resamples=64, rng=6)
    assert_array_equal(again.replicates, interval.replicates)
    for result in (score, pickle.loads(pickle.dumps(interval))):
        shown = result.per_label[0] if result._info.errors_cancel else result.value
        decimals = 2 if result._info.unit in ("mm", "pixels") else 4
        assert f"{shown:.{decimals}f}" in repr(result)
        json.dumps(result.settings, allow_nan=False)
        assert not result.per_label.flags.writeable
        with pytest.raises(AttributeError):
            result.value = 0
