"""Studies in which each row has one class, against scikit-learn."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

import fastcxr as fx

pytestmark = pytest.mark.filterwarnings("ignore")

PEERS = {
    fx.accuracy: sk.accuracy_score,
    fx.balanced_accuracy: sk.balanced_accuracy_score,
    fx.mcc: sk.matthews_corrcoef,
    fx.kappa: sk.cohen_kappa_score,
}
CLASSES = np.array(["covid", "normal", "other", "pneumonia"])

_random = np.random.default_rng(0)
CODES = _random.choice(4, 200, p=[0.1, 0.5, 0.1, 0.3])
SCORES = 1.5 * np.eye(4)[CODES] + _random.normal(size=(200, 4))
TRUE, CHOSEN = CLASSES[CODES], CLASSES[SCORES.argmax(axis=1)]


def peer(metric, true, chosen, weight=None):
    """Where a class is missing, scikit-learn gives 0 or a part of the value, and we give none."""
    kept = np.ones(len(true), bool) if weight is None else weight > 0
    true, chosen, weight = true[kept], chosen[kept], None if weight is None else weight[kept]
    needs_two = {fx.mcc: [true, chosen], fx.balanced_accuracy: [true], fx.kappa: [[*true, *chosen]]}
    if any(len(set(side)) < 2 for side in needs_two.get(metric, [])):
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        return PEERS[metric](true, chosen, sample_weight=weight)


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@settings(max_examples=25)
@pytest.mark.parametrize("metric", PEERS)
@given(seed=st.integers(0, 10**6), n=st.integers(4, 30), weighted=st.booleans())
def test_values_resamples_and_subgroups_equal_scikit_learns(metric, seed, n, weighted):
    rng = np.random.default_rng(seed)
    true, chosen = CLASSES[rng.integers(0, 3, n)], CLASSES[rng.integers(0, 4, n)]
    true[:2], chosen[0] = CLASSES[:2], CLASSES[0]
    weight = rng.choice([0.3, 1, 7], n) if weighted else np.ones(n)
    score = metric(true, chosen, sample_weight=weight if weighted else None)
    close(score.value, peer(metric, true, chosen, weight))
    counts = rng.multinomial(n, np.ones(n) / n, 2)
    close(score.reweight(counts).value, [peer(metric, true, chosen, weight * c) for c in counts])
    half = np.arange(n) % 2
    close(score.by(half)[1].value, peer(metric, true, chosen, weight * half))
    for name in score.labels:
        alone = metric(true == name, chosen == name, sample_weight=weight).value
        close([score[name].value, score.per_label[score.labels.index(name)]], alone)


@pytest.mark.parametrize("metric", PEERS)
def test_every_way_to_write_the_classes_gives_one_value(metric):
    one_hot, frame = np.eye(4)[CODES], pd.DataFrame(SCORES, columns=[f"prob_{c}" for c in CLASSES])
    ways = [
        metric(list(TRUE), list(CHOSEN)),
        metric(
            pd.Series(TRUE, dtype="category"),
            pd.Series([*np.char.upper(CHOSEN[:99]), *CHOSEN[99:]]),
        ),
        metric(TRUE, SCORES),
        metric(TRUE, frame[frame.columns[::-1]]),
        metric(CODES, SCORES, multi_class="ovr"),
        metric(CODES, SCORES.argmax(axis=1), multi_class="ovr"),
        metric(TRUE, SCORES.argmax(axis=1), multi_class="ovr", labels=CLASSES),
        metric(one_hot, SCORES),
        metric(one_hot, np.eye(4)[SCORES.argmax(axis=1)]),
        metric(pd.DataFrame(one_hot, columns=CLASSES), CHOSEN),
        pickle.loads(pickle.dumps(metric(TRUE, CHOSEN)))[CLASSES[::-1]],
    ]
    close([score.value for score in ways], peer(metric, TRUE, CHOSEN))
    apart = metric(TRUE, CHOSEN, multi_class=False)
    close(apart.value, ways[0].per_label.mean())


@pytest.mark.parametrize("metric", PEERS)
def test_a_class_that_is_left_out_takes_its_rows_with_it(metric):
    kept = np.isin(TRUE, ["normal", "pneumonia"])
    close(metric(TRUE, CHOSEN, min_positives=40).value, peer(metric, TRUE[kept], CHOSEN[kept]))


@pytest.mark.parametrize("metric", PEERS)
def test_the_default_interval_is_close_to_a_plain_bootstrap(metric):
    rng = np.random.default_rng(1)
    counts = rng.multinomial(200, np.ones(200) / 200, 1000)
    score = metric(TRUE, CHOSEN)
    interval, replicates = score.bootstrap(rng=0), score.reweight(counts).value
    assert [interval.low, interval.high] == pytest.approx(
        np.quantile(replicates, [0.025, 0.975]), abs=0.025
    )
    perfect = metric(TRUE[:30], TRUE[:30]).bootstrap(rng=0)
    assert 0.4 < perfect.low < 0.95


def test_the_overall_accuracy_is_a_proportion_of_rows():
    exact = stats.binomtest(int((TRUE == CHOSEN).sum()), 200).proportion_ci()
    interval = fx.accuracy(TRUE, CHOSEN).bootstrap(method="clopper_pearson", rng=0)
    assert (interval.low, interval.high) == pytest.approx(tuple(exact))
    right = TRUE[:12] == CHOSEN[:12]
    ours = fx.accuracy(TRUE[:12], CHOSEN[:12]).bootstrap(rng=0)
    share = fx.sensitivity(np.ones(12), right).bootstrap(rng=1)
    assert (ours.low, ours.high) == pytest.approx((share.low, share.high))


def test_f1_and_its_averages_take_the_highest_score():
    for average in ("macro", "weighted", "micro"):
        close(
            fx.f1(TRUE, SCORES, average=average).value, sk.f1_score(TRUE, CHOSEN, average=average)
        )
        close(fx.accuracy(TRUE, SCORES, average=average).value, (TRUE == CHOSEN).mean())


@pytest.mark.parametrize("metric", PEERS)
def test_no_answer_or_several_is_a_wrong_answer(metric):
    answer = np.where((SCORES >= 1).sum(axis=1) == 1, CHOSEN, "none")
    close(metric(TRUE, SCORES, threshold=1).value, peer(metric, TRUE, answer))


def test_a_subgroup_of_findings_never_becomes_classes():
    truth, said = np.eye(4)[CODES], np.eye(4)[SCORES.argmax(axis=1)]
    truth[0] = 1
    subgroup = fx.accuracy(truth, said).by(np.arange(200) > 0)[True]
    close(subgroup.value, (truth == said)[1:].mean())
    close(fx.accuracy(truth[1:6], said[1:6]).value, (truth == said)[1:6].mean())
    with pytest.raises(fx.InputError, match="row 0"):
        fx.accuracy(truth, said, multi_class="ovr")


def test_one_column_of_scores_needs_its_class():
    with pytest.raises(fx.InputError, match=r"labels=\['covid'\]"):
        fx.auroc(TRUE, SCORES[:, 0])
    expected = sk.roc_auc_score(TRUE == "covid", SCORES[:, 0])
    close(fx.auroc(TRUE, SCORES[:, 0], labels=["covid"]).value, expected)
    close(fx.auroc(TRUE, pd.Series(SCORES[:, 0], name="prob_covid")).value, expected)
    close(fx.sensitivity(TRUE, CHOSEN, labels="covid").value, (CHOSEN == TRUE)[CODES == 0].mean())


@pytest.mark.parametrize(
    ("chosen", "options"),
    [
        (np.char.add(CHOSEN, "s!"), {}),
        (SCORES.argmax(axis=1), {}),
        (SCORES[:, :3], {}),
        (np.where(SCORES > 3, np.nan, SCORES), {}),
        (CHOSEN, {"threshold": 0.5}),
        (CHOSEN, {"labels": ["covit"]}),
        ([None, *CHOSEN[1:]], {"missing": "drop"}),
        ([np.nan, *CHOSEN[1:]], {}),
        (["covid|other", *CHOSEN[1:]], {}),
        (SCORES.argmax(axis=1) + 1, {"multi_class": "ovr", "labels": CLASSES}),
    ],
)
def test_predictions_that_do_not_fit_the_classes_are_refused(chosen, options):
    with pytest.raises(fx.InputError):
        fx.accuracy(TRUE, chosen, **options)


def test_kappa_drops_what_any_reader_skipped():
    rng = np.random.default_rng(2)
    for reads, blank in [
        (rng.integers(0, 2, (3, 60)) * 1.0, np.nan),
        (rng.choice(CLASSES, (3, 60)), None),
    ]:
        skipped = rng.random(reads.shape) < 0.15
        gaps = np.where(skipped, blank, reads)
        both, every = ~skipped[:2].any(axis=0), ~skipped.any(axis=0)
        close(fx.kappa(*gaps[:2], missing="drop").value, sk.cohen_kappa_score(*reads[:2, both]))
        votes = (reads[:, every, None] == np.unique(reads)).sum(axis=0)
        agreement, chance = (
            (votes * (votes - 1)).sum(1).mean() / 6,
            ((votes.mean(0) / 3) ** 2).sum(),
        )
        close(fx.kappa(*gaps, missing="drop").value, (agreement - chance) / (1 - chance))
        with pytest.raises(fx.InputError, match="missing="):
            fx.kappa(reads[0], gaps[1])
