import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score

import fastcxr as fx
from fastcxr.stats.engine.draws import Drawer
from tests.classification.studies import random_study
from tests.reference import draws

Y, S, _, PATIENT = random_study()


def replicates(y=Y, s=S, **options):
    return fx.auroc(y, s).bootstrap(**{"n_resamples": 70, "rng": 0} | options).replicates


@pytest.mark.parametrize("sizes", [[1], [2], [63], [64], [127], [1000], [5, 1, 33], [768, 767]])
def test_draws_equal_their_definition(sizes):
    table = Drawer(7, np.cumsum([0, *sizes])).blocks(range(2, 3))[0]
    for lane in range(64):
        assert table[:, lane].tolist() == [*draws.counts(7, 128 + lane, sizes), 0]


@pytest.mark.parametrize("size", [1_299_999, 1_300_000])
def test_draws_at_the_size_where_the_method_changes(size):
    table = Drawer(1, np.array([0, size])).blocks(range(1))[0]
    assert table[:, 63].tolist() == [*draws.counts(1, 63, [size]), 0]


def test_the_reference_generator_is_splitmix64():
    # The first output for the seed 1234567, a widely published test vector.
    assert draws.mix((1234567 + draws.GOLDEN) % draws.WORD) == 6457827717110365317


def test_counts_are_multinomial():
    drawer = Drawer(0, np.array([0, 50]))
    counts = np.hstack(
        [drawer.blocks(range(number, number + 1))[0][:-1].astype(int) for number in range(100)]
    )
    assert (counts.sum(axis=0) == 50).all()
    assert stats.chisquare(counts.sum(axis=1)).pvalue > 0.001
    expected = stats.binom(50, 1 / 50).pmf(range(5)) * counts.size
    assert_allclose(np.bincount(counts.ravel())[:5], expected, rtol=0.04)
    assert np.abs(np.corrcoef(counts)[np.triu_indices(50, 1)] + 1 / 49).max() < 0.06


def test_a_replicate_is_the_metric_on_the_drawn_patients():
    ids, group = np.unique(PATIENT, return_inverse=True)
    found = replicates(groups=PATIENT)
    for number in (0, 69):
        counts = np.array(draws.counts(0, number, [len(ids)]))
        rows = np.repeat(np.arange(len(Y)), counts[group])
        assert found[number] == pytest.approx(roc_auc_score(Y[rows], S[rows]), abs=1e-12)
        assert fx.auroc(Y, S).reweight(counts, groups=PATIENT).value[0] == found[number]


def test_neighbouring_seeds_are_unrelated():
    runs = [replicates(rng=seed, n_resamples=1000) for seed in range(3)]
    assert len(set(np.concatenate(runs))) == 3000
    assert np.abs(np.corrcoef(runs)[np.triu_indices(3, 1)]).max() < 0.12


@pytest.mark.parametrize(
    "rng", [None, np.random.default_rng(0), np.random.SeedSequence(0), np.int8(3)]
)
def test_the_recorded_seed_repeats_the_run(rng):
    first = fx.auroc(Y, S).bootstrap(n_resamples=70, rng=rng)
    assert_array_equal(replicates(rng=first.seed), first.replicates)


def test_the_spelling_of_ids_does_not_matter():
    expected = replicates(groups=PATIENT)
    mixed = [str(patient) if row % 2 else patient for row, patient in enumerate(PATIENT.tolist())]
    padded = [f"{patient:08d}" for patient in PATIENT]
    for ids in (PATIENT.astype(str), PATIENT.astype(float), mixed, padded, PATIENT * 10**12):
        assert_array_equal(replicates(groups=ids), expected)


def test_groups_may_be_a_mapping_from_image_id():
    images = [f"{row}.png" for row in range(len(Y))]
    score, patients = fx.auroc(Y, S, row_ids=images), dict(zip(images, PATIENT, strict=True))
    found = score.bootstrap(groups=dict(reversed(patients.items())), n_resamples=70, rng=0)
    assert_array_equal(found.replicates, replicates(groups=PATIENT))
    del patients["7.png"]
    with pytest.raises(fx.InputError, match=r"no entry for 7\.png"):
        score.bootstrap(groups=patients)


def test_strata_keep_their_sizes():
    truth = Y[:, 0]
    with pytest.warns(fx.FastcxrWarning, match="no interval"):
        positives = fx.bootstrap(np.sum, truth, strata=truth, n_resamples=64, rng=0)
    assert (positives.replicates == truth.sum()).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": PATIENT, "strata": Y[:, 0]}, r"group \d+ has rows in the strata 0 and 1"),
        ({"groups": PATIENT[1:]}, "399 values"),
        ({"groups": [np.nan, *PATIENT[1:]]}, "no value in row 0"),
        ({"groups": ["a", np.nan, *PATIENT[2:]]}, "no value in row 1"),
        ({"groups": (PATIENT + 2**25).astype("f4")}, "neighbouring ids"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"n_resamples": 10**9}, "10,000,000"),
        ({"rng": -1}, "rng"),
        ({"confidence_level": 95}, "0.95 for 95%"),
        ({"method": "student"}, "'bca'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fx.InputError, match=message):
        replicates(**options)


@pytest.mark.parametrize("counts", [[1, 2], [-1] * 400, [np.nan] * 400, [np.inf] * 400])
def test_bad_counts(counts):
    with pytest.raises(fx.InputError, match="counts"):
        fx.auroc(Y, S).reweight(counts)


@pytest.mark.parametrize("size", [1, 15, 16, 63, 500])
def test_blocks_drawn_together_are_those_drawn_alone(size):
    edges = np.array([0, size])
    alone = [Drawer(3, edges).blocks(range(number, number + 1))[0] for number in range(2, 7)]
    np.testing.assert_array_equal(Drawer(3, edges, 5).blocks(range(2, 7)), alone)


def test_a_function_gets_each_row_as_often_as_its_group_is_drawn():
    group = np.random.default_rng(0).permutation(np.repeat(np.arange(30), np.arange(30) % 3 + 1))
    rows = np.arange(len(group))
    counts = Drawer(4, np.array([0, 30])).blocks(range(1))[0]
    assert counts.max() > 4
    interval = fx.bootstrap(
        lambda drawn: (drawn**2).sum(), rows, groups=group, n_resamples=64, rng=4, method="normal"
    )
    np.testing.assert_array_equal(interval.replicates, rows**2 @ counts[group])
