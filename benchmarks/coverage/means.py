"""Populations for means over many labels with long tails."""

from functools import cache, partial
from statistics import NormalDist

import numpy as np

import fastcxr as fx
from benchmarks.coverage.labels import Classified, classifier_score
from benchmarks.coverage.study import Cell

_MEANS = {"auroc": ("AUROC", None), "average_precision": ("AP", None), "f1": ("F1", "f1")}


@cache
def long_tail(size, n_labels, rarest, aurocs):
    """A study expects from `rarest` positives of a label to a third of its patients."""
    rng, n = np.random.default_rng([size, n_labels]), 40_000
    prevalence = np.geomspace(rarest / size, 0.33, n_labels)
    shift = np.sqrt(2) * np.array([*map(NormalDist().inv_cdf, rng.uniform(*aurocs, n_labels))])
    truth = rng.random((n, n_labels)) < prevalence
    shared = np.sqrt(0.7) * rng.normal(size=truth.shape)

    def model(gain=1.0):
        score = gain * shift * truth + shared + np.sqrt(0.3) * rng.normal(size=truth.shape)
        return 1 / (1 + (1 / prevalence - 1) * np.exp(-shift * (score - shift / 2)))

    models = {"a": model(), "b": model(), "worse": model(0.85)}
    return Classified(f"T{size}", size, np.arange(n), truth, models)


def cells(tuning):
    tails = {"T700x20": (700, 20, 4, (0.75, 0.95)), "T1400x60w": (1400, 60, 3, (0.6, 0.85))}
    if not tuning:
        tails = {"T500x14": (500, 14, 4, (0.8, 0.95)), "T1000x40": (1000, 40, 3, (0.75, 0.95))}
        tails |= {"T1733x73": (1733, 73, 2.5, (0.7, 0.95)), "T1733x73w": (1733, 73, 2, (0.6, 0.8))}
    for title, arguments in tails.items():
        population = partial(long_tail, *arguments)
        for name, (mean, cut) in _MEANS.items():
            score = partial(classifier_score, population, getattr(fx, name), cut)
            yield Cell(f"{name} {title}", f"Long tails: {mean}", population, score, tests=True)
