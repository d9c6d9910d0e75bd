"""Whole studies, against the time of one AUROC, of one interval or of a smaller study."""

import numpy as np
from sklearn import metrics

import fastcxr as fx
from benchmarks.nih import generated, nih
from benchmarks.race import Entry, Peer, Race


def options(n_threads):
    draws = {"groups": nih().patient, "n_resamples": 1000, "rng": 0}
    return draws | {"method": "percentile", "n_threads": n_threads}


def one_interval(at_most):
    truth, scores, _ = nih()

    def is_the_first_row(table, interval):
        first = next(row for row in table.rows if row["label"] is None)
        assert (first["low"], first["high"]) == (interval.low, interval.high)

    def run():
        return fx.auroc(truth, scores, n_threads=2).bootstrap(**options(2))

    return Peer(f"{at_most} of one model's intervals", run, is_the_first_row, 1, at_most)


def many_models():
    truth, scores, _ = nih()
    noise = np.random.default_rng(0).lognormal(0, 0.3, (49, *scores.shape)).astype(np.float32)
    every = [scores, *(scores * noise)]

    def ours(n_threads):
        models = {
            str(k): fx.auroc(truth, scores, n_threads=n_threads) for k, scores in enumerate(every)
        }
        return fx.evaluate(models, baseline="0", **options(n_threads))

    return Race(ours, [one_interval(at_most=40)])


def many_subgroups(*, gaps):
    truth, scores, patient = nih()

    def ours(n_threads):
        whole, site = fx.auroc(truth, scores, n_threads=n_threads), patient % 40
        if gaps:
            return fx.evaluate({"all": whole}, by={"site": site}, **options(n_threads))
        return fx.evaluate({"all": whole, **whole.by(site)}, **options(n_threads))

    return Race(ours, [one_interval(at_most=8)])


def two_scores():
    truth, scores, _ = nih()

    def rates(n_threads):
        both = fx.sensitivity, fx.specificity
        return [rate(truth, scores, threshold=0.1, n_threads=n_threads) for rate in both]

    def is_their_mean(ours, theirs):
        np.testing.assert_allclose(
            ours.replicates, sum(interval.replicates for interval in theirs) / 2
        )

    return Race(
        lambda n_threads: (sum(rates(n_threads)) / 2).bootstrap(**options(n_threads)),
        [
            Peer(
                "the two",
                lambda: [rate.bootstrap(**options(2)) for rate in rates(2)],
                is_their_mean,
            )
        ],
    )


def audit_of_a_small_study():
    """Truth, scores, and a function that audits 2 models by 4 metrics in 14 subgroups."""
    truth, scores, patient = generated(668, 14, 0.02)
    rng = np.random.default_rng(1)
    rival = scores ** rng.lognormal(0, 0.3, scores.shape).astype(np.float32)
    sizes = {"sex": 2, "age": 4, "race": 5, "insurance": 3}
    by = {name: rng.integers(0, size, patient.max() + 1)[patient] for name, size in sizes.items()}

    def ours(n_threads):
        rates = fx.sensitivity, fx.specificity, fx.f1
        models = {
            name: [
                fx.auroc(truth, of_model, n_threads=n_threads),
                *(rate(truth, of_model, threshold=0.1, n_threads=n_threads) for rate in rates),
            ]
            for name, of_model in {"old": scores, "new": rival}.items()
        }
        draws = {"groups": patient, "n_resamples": 1000, "rng": 0, "n_threads": n_threads}
        return fx.evaluate(models, baseline="old", by=by, **draws)

    return truth, scores, ours


def audit():
    truth, scores, ours = audit_of_a_small_study()

    def are_the_first_rows(table, areas):
        np.testing.assert_allclose([row["value"] for row in table.rows[: len(areas)]], areas)

    def one_auroc():
        return metrics.roc_auc_score(truth, scores, average=None)

    return Race(ours, [Peer("50 scikit-learn AUROCs", one_auroc, are_the_first_rows, 1, 50)])


def many_runs():
    truth, scores, patient = generated(668, 14, 0.02)
    runs = scores * np.random.default_rng(1).lognormal(0, 0.3, (50, *scores.shape))

    def of_runs(count, n_threads):
        mean = fx.mean(
            [fx.auroc(truth, run, n_threads=n_threads) for run in runs[:count]], over="runs"
        )
        return mean.bootstrap(groups=patient, n_resamples=1000, rng=0, n_threads=n_threads)

    def overlap(many, few):
        assert few.low < many.value < few.high

    fewer = Peer("10 means over 5 runs", lambda: of_runs(5, 2), overlap, 1, 10)
    return Race(lambda n_threads: of_runs(50, n_threads), [fewer])


def worst_gap():
    truth, scores, patient = generated(5000, 5, 0.05)

    def of_subgroups(count, n_threads):
        model, by = {"all": fx.auroc(truth, scores, n_threads=n_threads)}, {"site": patient % count}
        draws = {"groups": patient, "n_resamples": 1000, "rng": 0, "n_threads": n_threads}
        return fx.evaluate(model, by=by, worst_gap=True, **draws)

    def is_no_smaller(many, few):  # each of the three subgroups is made of ten of the thirty
        assert many.rows[-1]["worst_gap"]
        assert many.rows[-1]["value"] >= few.rows[-1]["value"]

    fewer = Peer("10 worst gaps of 3 subgroups", lambda: of_subgroups(3, 2), is_no_smaller, 1, 10)
    return Race(lambda n_threads: of_subgroups(30, n_threads), [fewer])


RACES = [
    Entry("An audit of 668 x 14: 2 models, 4 metrics, 14 subgroups, with tests", audit),
    Entry("The interval of a mean over 50 runs", many_runs),
    Entry("The worst gap of 30 subgroups, from their 435 pairs", worst_gap),
    Entry("50 models, each with an interval and a test against a baseline", many_models),
    Entry("40 subgroups, each with an interval", lambda: many_subgroups(gaps=False)),
    Entry("The same, each with its gap from the largest too", lambda: many_subgroups(gaps=True)),
    Entry("Balanced accuracy as (sensitivity + specificity) / 2", two_scores),
]
