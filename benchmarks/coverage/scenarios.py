"""Studies beyond two models on one test set. Scores are normal, so the true values are known."""

import math
from functools import partial
from statistics import NormalDist

import numpy as np

import fastcxr as fx
from benchmarks.coverage.study import OVERALL, Scenario, count_interval, count_power

SHIFT = 1.5  # of the positives' scores, in standard deviations
WORSE = 1.1  # the shift of a model that is really worse
_CDF = NormalDist().cdf
AREA = _CDF(SHIFT / math.sqrt(2))

auroc = partial(fx.auroc, n_threads=1)


def _truth(rng, size, prevalence=0.2):
    return rng.random(size) < prevalence


def _alike(rng, truth, shifts):
    """A model's scores for each shift. Their noise correlates 0.7."""
    shared = math.sqrt(0.7) * rng.normal(size=len(truth))
    return [shift * truth + rng.normal(shared, math.sqrt(0.3)) for shift in shifts]


def _covers(tally, score, draws, true):
    count_interval(tally, OVERALL, score, draws, true)


def _rejects(tally, p_value):
    tally.add("size", OVERALL, p_value < 0.05)


def _runs(size, count, spread, tally, rng, draws):
    """Two equally good recipes, whose runs' shifts have that standard deviation."""
    truth = _truth(rng, size)
    runs = [
        auroc(truth, scores) for scores in _alike(rng, truth, rng.normal(SHIFT, spread, 2 * count))
    ]
    ours, theirs = (fx.mean(members, over="runs") for members in (runs[:count], runs[count:]))
    _covers(tally, ours, draws, _CDF(SHIFT / math.sqrt(2 + spread**2)))
    _rejects(tally, fx.compare(ours, theirs, **draws).p_value)
    if draws["rng"] % 2:
        worse = _alike(rng, truth, rng.normal(WORSE, spread, count))
        theirs = fx.mean([auroc(truth, scores) for scores in worse], over="runs")
        count_power(tally, OVERALL, fx.compare(ours, theirs, **draws))


def _readers(size, count, tally, rng, draws):
    """A model whose sensitivity is the mean of all radiologists'."""
    truth, spread, cut = _truth(rng, size), 0.3, 0.8
    shift = cut + (SHIFT - cut) / math.sqrt(1 + spread**2)
    model, *readers = (
        fx.sensitivity(truth, scores > cut, n_threads=1)
        for scores in _alike(rng, truth, [shift, *rng.normal(SHIFT, spread, count)])
    )
    gap = fx.compare(model, fx.mean(readers, over="readers"), **draws)
    _rejects(tally, gap.p_value)
    tally.add("non-inferiority", OVERALL, gap.low > 0)


def _crossed(size, count, tally, rng, draws):
    """Readers who differ in skill, and in how an aid of no use on average suits them."""
    truth = _truth(rng, size, 0.4)
    shifts = rng.normal(SHIFT, 0.2, count) + rng.normal(0, 0.1, (2, count))
    reads = [auroc(truth, scores) for scores in _alike(rng, truth, shifts.ravel())]
    _rejects(
        tally, fx.mrmc(*(dict(enumerate(arm)) for arm in (reads[:count], reads[count:]))).p_value
    )


def _folds(size, tally, rng, draws):
    truth = _truth(rng, size)
    folds = auroc(truth, rng.normal(SHIFT * truth)).by(np.arange(size) % 5)
    _covers(tally, fx.mean(folds, over="folds"), draws, AREA)


def _two_sites(size, relative, tally, rng, draws):
    truths = _truth(rng, size), _truth(rng, size // 3, 0.1)
    sites = [auroc(truth, rng.normal(SHIFT * truth)) for truth in truths]
    options = {"paired": False, "relative": relative, **draws}
    _rejects(tally, fx.compare(*sites, **options).p_value)
    worse = auroc(truths[1], rng.normal(0.7 * truths[1]))
    count_power(tally, OVERALL, fx.compare(sites[0], worse, **options))


def _worst_gap(size, tally, rng, draws):
    truth, site = _truth(rng, size), rng.choice(4, size, p=[0.1, 0.2, 0.3, 0.4])
    model = {"model": auroc(truth, rng.normal(SHIFT * truth))}
    table = fx.evaluate(model, by={"site": site}, worst_gap=True, **draws)
    _rejects(tally, table.rows[-1]["p_value"])


def _leaderboard(size, tally, rng, draws):
    """Of ten equally good models, is any said to be worse than the best?"""
    truth = _truth(rng, size)
    models = {
        str(k): auroc(truth, scores) for k, scores in enumerate(_alike(rng, truth, [SHIFT] * 10))
    }
    _rejects(tally, min(row["p_value"] for row in fx.rank(models, **draws).rows[1:]))


def _small_strata(size, tally, rng, draws):
    truth = _truth(rng, size)
    score = auroc(truth, rng.normal(SHIFT * truth))
    _covers(tally, score, draws | {"strata": np.arange(size) // 2}, AREA)


def _few_groups(count, tally, rng, draws):
    """Hospitals passed as patients: a few large groups, each with a sensitivity of its own."""
    hospital = np.arange(40 * count) // 40
    found = rng.random(len(hospital)) < rng.beta(8, 2, count)[hospital]
    score = fx.sensitivity(np.ones(len(found)), found, n_threads=1)
    _covers(tally, score, draws | {"groups": hospital}, 0.8)


def _thresholds(size, tally, rng, draws):
    """The 54th highest of 60 positives' scores lies, on average, below 54 in 61 of the rest."""
    validation, truth = np.arange(300) < 60, _truth(rng, size)
    options = {**draws, "n_resamples": 100, "criterion": "sensitivity", "target": 0.9}
    cuts = fx.choose_thresholds(validation, rng.normal(SHIFT * validation), **options)
    found = fx.sensitivity(truth, rng.normal(SHIFT * truth), threshold=cuts, n_threads=1)
    _covers(tally, found, draws, 54 / 61)


def _cross_fitted(size, tally, rng, draws):
    """F1 on the rows that chose its threshold, against its true value at that threshold."""
    truth = _truth(rng, size, 0.1)
    scores = rng.normal(SHIFT * truth)
    cuts = fx.choose_thresholds(truth, scores, criterion="f1", n_threads=1)
    found, false = (_CDF(mean - cuts.per_label[0]) for mean in (SHIFT, 0))
    true_f1 = 0.2 * found / (0.1 * found + 0.1 + 0.9 * false)
    _covers(tally, fx.f1(truth, scores, threshold=cuts, n_threads=1), draws, true_f1)


def _one_class(size, tally, rng, draws):
    """Balanced accuracy over a long tail of 12 classes, each found 70% of the time."""
    shares = np.geomspace(1, 0.01, 12)
    truth = rng.choice(12, size, p=shares / shares.sum())
    chosen = np.where(rng.random(size) < 0.7, truth, (truth + rng.integers(1, 12, size)) % 12)
    score = fx.balanced_accuracy(truth, chosen, multi_class="ovr")
    true = np.append(np.full(len(score.labels), np.nan), 0.7)
    _covers(tally, score, draws, true)


def cells(tuning):
    size = 450 if tuning else 600
    for count in (3, 5, 10):
        for spread in (0.15, 0):
            title = f"AUROC, {count} runs"
            yield Scenario(f"runs {count} sd{spread}", title, partial(_runs, size, count, spread))
    yield Scenario("readers", "A model against 3 readers", partial(_readers, size, 3))
    yield Scenario("mrmc", "`mrmc`, 5 readers", partial(_crossed, size // 4, 5))
    yield Scenario("folds", "AUROC, 5 folds", partial(_folds, size))
    for name, relative in (("sites", False), ("sites relative", True)):
        yield Scenario(name, "Two test sets", partial(_two_sites, size, relative))
    yield Scenario("worst gap", "Worst gap of 4 subgroups", partial(_worst_gap, size))
    yield Scenario("leaderboard", "Leaderboard of 10", partial(_leaderboard, size))
    yield Scenario("strata", "Strata of 2 patients", partial(_small_strata, size))
    yield Scenario("cross-fitted", "Cross-fitted F1", partial(_cross_fitted, size))
    yield Scenario("one class", "Balanced accuracy of 12 classes", partial(_one_class, size))
    yield Scenario("few groups", "Only 5 groups", partial(_few_groups, 5))
    yield Scenario("thresholds", "Resampled thresholds", partial(_thresholds, size))
