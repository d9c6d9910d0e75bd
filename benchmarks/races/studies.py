"""Whole studies on NIH, against the time of one model's AUROC interval."""

import numpy as np

import fastcxr as fx
from benchmarks.nih import nih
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


RACES = [
    Entry("50 models, each with an interval and a test against a baseline", many_models),
    Entry("40 subgroups, each with an interval", lambda: many_subgroups(gaps=False)),
    Entry("The same, each with its gap from the largest too", lambda: many_subgroups(gaps=True)),
    Entry("Balanced accuracy as (sensitivity + specificity) / 2", two_scores),
]
