"""AUROC, its kin and their intervals, against scikit-learn, scors, rapidstats and fbroc."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import rapidstats
import scors
from numpy.testing import assert_allclose
from sklearn import metrics

import fastcxr as fx
from benchmarks import fbroc
from benchmarks.nih import generated, nih
from benchmarks.race import Entry, Peer, Race, against_one_thread

RESAMPLES = 1000


def same_values(ours, theirs):
    assert_allclose(ours.per_label, theirs, rtol=0, atol=1e-9)


def by_label(study):
    """What scors works fastest on. Making it is not counted in its time."""
    return [
        (np.ascontiguousarray(truth, bool), np.ascontiguousarray(scores))
        for truth, scores in zip(study.truth.T, study.scores.T, strict=True)
    ]


def auroc(load, dtype, goals=(None, None)):
    study = load()
    truth, scores, _ = study = study._replace(scores=study.scores.astype(dtype))
    columns = by_label(study)
    return Race(
        lambda n_threads: fx.auroc(truth, scores, n_threads=n_threads),
        [
            Peer(
                "scikit-learn",
                partial(metrics.roc_auc_score, truth, scores, average=None),
                same_values,
                goals[0],
            ),
            Peer(
                "scors",
                lambda: [scors.roc_auc(*column) for column in columns],
                same_values,
                goals[1],
            ),
        ],
    )


def as_frames(study):
    """The truth, the scores and the patients, as pandas reads them from three files."""
    images = [f"image_{row * 7919 % 100_003:06d}.png" for row in range(len(study.truth))]
    truth, scores = (
        pd.DataFrame({f"finding {at}": column for at, column in enumerate(values.T)}, images)
        for values in (study.truth, study.scores.astype(np.float64))
    )
    return truth, scores, pd.Series([f"P{patient:06d}" for patient in study.patient], images)


def frames(load, goal, *, polars=False, labels_timed=None):
    """scikit-learn scores label by label, so the time of some labels gives that of all."""
    truth, scores, _ = as_frames(load())
    some = truth.iloc[:, :labels_timed], scores.iloc[:, :labels_timed]
    if polars:
        truth, scores = pl.from_pandas(truth), pl.from_pandas(scores)

    def agrees(ours, theirs):
        assert_allclose(ours.per_label[:labels_timed], theirs, rtol=0, atol=1e-9)

    theirs = partial(metrics.roc_auc_score, *some, average=None)
    return Race(
        lambda n_threads: fx.auroc(truth, scores, n_threads=n_threads),
        [Peer("scikit-learn", theirs, agrees, goal, truth.shape[1] / some[0].shape[1])],
    )


def text_ids(load):
    """A ratio of 1 would mean that frames and text cost nothing."""
    study = load()

    def interval(truth, scores, patient, n_threads):
        score = fx.auroc(truth, scores, n_threads=n_threads)
        return score.bootstrap(groups=patient, n_resamples=RESAMPLES, rng=0, n_threads=n_threads)

    def same_replicates(ours, theirs):
        assert_allclose(ours.replicates, theirs.replicates, rtol=0, atol=1e-12)

    on_arrays = partial(interval, study.truth, study.scores.astype(np.float64), study.patient, 2)
    peer = Peer("fastcxr on integer arrays", on_arrays, same_replicates, 1 / 1.3)
    return Race(partial(interval, *as_frames(study)), [peer])


def decisions():
    scores = nih().scores
    return nih()._replace(scores=(scores >= np.quantile(scores, 0.9, axis=0)).astype(np.int64))


def point(load, metric, peer, goal):
    truth, scores, _ = load()
    return Race(
        lambda n_threads: metric(truth, scores, n_threads=n_threads),
        [Peer("scikit-learn", partial(peer, truth, scores, average=None), same_values, goal)],
    )


def resamples(load, metric, peer, *, by_patient, goal=None, rounds=5, others=False):
    truth, scores, patient = study = load()
    groups = patient if by_patient else None
    group = np.unique(patient, return_inverse=True)[1] if by_patient else np.arange(len(truth))

    def ours(n_threads):
        score = metric(truth, scores, n_threads=n_threads)
        return score.bootstrap(groups=groups, n_resamples=RESAMPLES, rng=0, n_threads=n_threads)

    def draws(count):
        rng, n_groups = np.random.default_rng(0), group.max() + 1
        for _ in range(count):
            yield np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)[group]

    def loop():
        chosen = (np.repeat(np.arange(len(truth)), counts) for counts in draws(rounds))
        return [peer(truth[rows], scores[rows], average=None) for rows in chosen]

    def same_on_its_draws(_, theirs):
        same_values(metric(truth, scores).reweight(list(draws(len(theirs)))), theirs)

    peers = [Peer("scikit-learn loop", loop, same_on_its_draws, goal, RESAMPLES / rounds)]
    if others:
        peers.append(
            Peer(
                "scors, presorted, with weights",
                presorted(study, draws),
                same_on_its_draws,
                scale=5,
            )
        )
    if others and not by_patient:
        peers.append(Peer("rapidstats", partial(rapid, by_label(study)), similar_limits, scale=10))
        peers += with_fbroc(study)
    return Race(ours, peers)


def at_scale(*, by_patient):
    """A ratio of 1 would mean that a row costs the same at both sizes."""
    large, small = (
        resamples(load, *AUROC, by_patient=by_patient, rounds=1) for load in (MIMIC, nih)
    )

    def same_resamples(ours, theirs):
        assert len(ours.replicates) == len(theirs.replicates) == RESAMPLES

    by_row = Peer(
        "fastcxr on NIH", partial(small.ours, 2), same_resamples, 1 / 1.5, 377_110 / 22_433
    )
    return Race(large.ours, [*large.peers, by_row])


def long_job():
    truth, scores, patient = nih()

    def ours(n_threads):
        score = fx.auroc(truth, scores, n_threads=n_threads)
        interval = score.bootstrap(groups=patient, n_resamples=50_000, rng=0, n_threads=n_threads)
        return interval.per_label_replicates

    return against_one_thread(ours)


def presorted(study, draws):
    orders = np.argsort(-study.scores, axis=0).T.copy()
    columns = [
        (y[order], s[order], order) for (y, s), order in zip(by_label(study), orders, strict=True)
    ]

    def run():
        return [
            [
                scors.roc_auc(y, s, weights=weights[order], order=scors.Order.DESCENDING)
                for y, s, order in columns
            ]
            for weights in (counts.astype(np.float32) for counts in draws(RESAMPLES // 5))
        ]

    return run


def rapid(columns):
    bootstrap = rapidstats.Bootstrap(iterations=RESAMPLES // 10, seed=0)
    return [bootstrap.roc_auc(y, s) for y, s in columns]


def similar_limits(ours, theirs):
    """Its draws are its own, so the limits agree only to within their noise."""
    low, _, high = np.transpose(theirs)
    for limit, other in ((ours.per_label_low, low), (ours.per_label_high, high)):
        assert (np.abs(limit - other) < 1.5 * ours.per_label_standard_error).all()


def with_fbroc(study):
    """That peer, if R has it. It draws positives and negatives apart, and knows no patients."""
    if not fbroc.is_installed():
        return []

    def agrees(ours, theirs):
        # On one label of NIH, fbroc is half a pair away from both us and scikit-learn.
        assert_allclose(ours.per_label, theirs[:, 1], rtol=0, atol=1e-7)
        similar_limits(ours, theirs)

    in_r = fbroc.intervals(study.truth, study.scores, RESAMPLES)
    return [Peer("fbroc, in a running R", in_r, agrees)]


def delong():
    (truth, first, _), second = nih(), nih("model_b_preds.csv.gz").scores

    def ours(n_threads):
        return fx.delong(
            *(fx.auroc(truth, scores, n_threads=n_threads) for scores in (first, second))
        )

    def same_difference(test, theirs):
        same_values(test, theirs - metrics.roc_auc_score(truth, second, average=None))

    one_call = partial(metrics.roc_auc_score, truth, first, average=None)
    return Race(ours, [Peer("one scikit-learn AUROC", one_call, same_difference, 1)])


def headline():
    truth, scores, _ = nih()
    race = resamples(nih, fx.auroc, metrics.roc_auc_score, by_patient=True)
    one_call = partial(metrics.roc_auc_score, truth, scores, average=None)
    return Race(race.ours, [Peer("one scikit-learn AUROC", one_call, same_values, 1)])


def against_auroc(metric, options, *, resampled):
    """A ratio of 1/3 means three times AUROC's time."""
    truth, scores, patient = nih()
    is_curve = metric.__name__.endswith("curve")

    def run(metric, options, n_threads):
        made = metric(truth, scores, n_threads=n_threads, **options)
        if not resampled:
            return made
        shared = {"groups": patient, "n_resamples": RESAMPLES, "rng": 0, "n_threads": n_threads}
        return made.bootstrap(**shared, method="percentile")

    def same_work(ours, theirs):
        assert ours.labels == theirs.labels
        assert ours.settings.get("n_groups") == theirs.settings.get("n_groups")

    if options.get("sample_weight"):
        options = {**options, "sample_weight": 1 / np.bincount(patient)[patient]}
    goal = 1 / 5 if resampled and (is_curve or "sample_weight" in options) else 1 / 3
    auroc = Peer("fastcxr's AUROC", partial(run, fx.auroc, {}, 2), same_work, goal)
    return Race(partial(run, metric, options), [auroc])


def small_study():
    truth, scores, _ = SMALL()

    def ours(n_threads):
        score = fx.auroc(truth, scores, n_threads=n_threads)
        return score.bootstrap(
            n_resamples=RESAMPLES, rng=0, method="percentile", n_threads=n_threads
        )

    one_call = partial(metrics.roc_auc_score, truth, scores, average=None)
    return Race(
        ours, [Peer("one scikit-learn AUROC", one_call, same_values, 4), *with_fbroc(SMALL())]
    )


OTHER_METRICS = {
    "Average precision": (fx.average_precision, {}),
    "Partial AUROC": (fx.partial_auroc, {}),
    "Sensitivity at specificity": (fx.sensitivity_at_specificity, {}),
    "AUROC with weights": (fx.auroc, {"sample_weight": True}),
    "ROC curves": (fx.roc_curve, {}),
    "Precision-recall curves": (fx.precision_recall_curve, {}),
    "MCC": (fx.mcc, {"threshold": 0.01}),
    "Brier score": (fx.brier, {}),
    "Calibration error": (fx.calibration_error, {}),
    "Calibration slope": (fx.calibration_slope, {}),
    "Net benefit": (fx.net_benefit, {}),
}
MIMIC = partial(generated, 377_110, 14)
SIZES = {
    "NIH model A, 22,433 x 14": nih,
    "1,733 x 73": partial(generated, 1733, 73, 0.01),
    "377,110 x 14": MIMIC,
}
SMALL = partial(generated, 500, 5, 0.05)
CHEXPERT = partial(generated, 668, 14, 0.03)
AUROC = fx.auroc, metrics.roc_auc_score
PRECISION = fx.average_precision, metrics.average_precision_score
F1 = fx.f1, metrics.f1_score

RACES = [
    *(
        Entry(f"AUROC, {size}, {dtype}", partial(auroc, load, dtype, goals))
        for size, load in SIZES.items()
        for dtype, goals in (("float32", (40, 7)), ("float64", (30, 5)))
    ),
    Entry("AUROC, 500 x 5, float32", partial(auroc, SMALL, "float32", (None, 1))),
    Entry("AUROC of pandas frames with a text index, 668 x 14", partial(frames, CHEXPERT, 20)),
    Entry(
        "AUROC of pandas frames with a text index, 75,000 x 26",
        partial(frames, partial(generated, 75_000, 26), 15, labels_timed=13),
    ),
    Entry("AUROC of Polars frames, 668 x 14", partial(frames, CHEXPERT, 20, polars=True)),
    *(
        Entry(f"AUROC and 1,000 resamples, text ids and patients, {size}", partial(text_ids, load))
        for size, load in (("668 x 14", CHEXPERT), ("NIH", nih))
    ),
    Entry("AUROC and 1,000 resamples by patient, NIH, against no resampling", headline),
    *(
        Entry(f"AUROC and 1,000 resamples by {title}", partial(resamples, load, *AUROC, **options))
        for title, load, options in (
            ("image, NIH", nih, {"by_patient": False, "goal": 3500, "others": True}),
            ("patient, NIH", nih, {"by_patient": True, "goal": 6000, "others": True}),
            ("image, 500 x 5", SMALL, {"by_patient": False, "rounds": 20}),
        )
    ),
    *(
        Entry(
            f"AUROC and 1,000 resamples by {unit}, 377,110 x 14",
            partial(at_scale, by_patient=by_patient),
        )
        for unit, by_patient in (("image", False), ("patient", True))
    ),
    Entry("AUROC and 50,000 resamples by patient, NIH", long_job),
    Entry("Average precision, NIH", partial(point, nih, *PRECISION, 12)),
    Entry(
        "Average precision and 1,000 resamples by patient, NIH",
        partial(resamples, nih, *PRECISION, by_patient=True, goal=500),
    ),
    Entry("F1, NIH", partial(point, decisions, *F1, 20)),
    Entry(
        "F1 and 1,000 resamples by patient, NIH",
        partial(resamples, decisions, *F1, by_patient=True, goal=1000, rounds=10),
    ),
    Entry("Two AUROCs and paired DeLong, NIH", delong),
    Entry("AUROC and 1,000 resamples, 500 x 5, percentile", small_study),
    *(
        Entry(
            f"{title}{work}, NIH, against AUROC",
            partial(against_auroc, *metric, resampled=bool(work)),
        )
        for title, metric in OTHER_METRICS.items()
        for work in ("", " and 1,000 resamples by patient")
    ),
]
