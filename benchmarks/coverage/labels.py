"""Populations for the metrics of classification."""

from functools import cache, partial
from statistics import NormalDist

import numpy as np

import fastcxr as fx
from benchmarks.coverage.study import Cell, Population
from benchmarks.nih import nih


class Classified(Population):
    def __init__(self, name, size, patient, truth, models):
        """`models` holds probabilities. The rows are doubled here, with "a" and "b" exchanged."""
        self.truth, other = np.tile(truth.astype(np.uint8), (2, 1)), {"a": "b", "b": "a"}
        self.models = {
            model: np.concatenate([models[model], models[other.get(model, model)]]).astype(
                np.float32
            )
            for model in models
        }
        patient = np.append(patient, patient + patient.max() + 1)
        super().__init__(name, size, patient, self.truth == 1)
        choose = partial(fx.choose_thresholds, self.truth, self.models["a"])
        self.cuts = {
            "sensitive": choose(criterion="sensitivity", target=0.9).per_label,
            "f1": choose(criterion="f1").per_label,
        }


@cache
def binormal(size, aurocs, positives):
    """One image for each patient, and two models whose noise correlates 0.7."""
    rng, n = np.random.default_rng(size), 150_000
    area, expected = (grid.ravel() for grid in np.meshgrid(aurocs, positives))
    shift, prevalence = np.sqrt(2) * np.array([*map(NormalDist().inv_cdf, area)]), expected / size
    truth = rng.random((n, len(area))) < prevalence
    shared = np.sqrt(0.7) * rng.normal(size=truth.shape)

    def model(gain=1.0, spread=1.0):
        noise = shared + np.sqrt(0.3) * rng.normal(size=truth.shape)
        score = np.where(truth, gain * shift + spread * noise, noise)
        log_odds = np.log(prevalence / (1 - prevalence)) + shift * (score - shift / 2)
        return 1 / (1 + np.exp(-np.where(area == max(aurocs), 0.7, 1) * log_odds))  # half are off

    models = {"a": model(), "b": model(), "worse": model(0.85), "crossing": model(2.5**0.5, 2)}
    return Classified(f"C{size}", size, np.arange(n), truth, models)


@cache
def from_nih(size):
    """Real models, with several images for each patient. The worse one is B with added noise."""
    first, second = nih(), nih("model_b_preds.csv.gz")
    noise = np.exp(np.random.default_rng(0).normal(0, 0.5, first.truth.shape))
    odds = second.scores / (1 - second.scores) * noise
    models = {"a": first.scores, "b": second.scores, "worse": odds / (1 + odds)}
    return Classified(f"N{size}", size, first.patient, first.truth, models)


def _regions(truth, scores, n_threads):
    """Each finding has two regions: two labels of like prevalence."""
    shaped = (values.reshape(len(values), -1, 2).transpose(0, 2, 1) for values in (truth, scores))
    return fx.region_auroc(*shaped, n_threads=n_threads)


def _of_reports(name, truth, scores, n_threads, threshold):
    said = (scores >= threshold).astype(np.uint8)
    return fx.report_f1(truth, said, labels="chexbert", n_threads=n_threads)[name]


_OF_SCORES = {
    "auroc": fx.auroc,
    "average_precision": fx.average_precision,
    "partial_auroc": fx.partial_auroc,
    "sensitivity_at_specificity": fx.sensitivity_at_specificity,
    "specificity_at_sensitivity": fx.specificity_at_sensitivity,
    "brier": fx.brier,
    "calibration_error": fx.calibration_error,
    "calibration_slope": fx.calibration_slope,
    "calibration_intercept": fx.calibration_intercept,
    "net_benefit": partial(fx.net_benefit, thresholds=[0.1]),
    "roc_curve": partial(fx.roc_curve, n_points=11),
    "precision_recall_curve": partial(fx.precision_recall_curve, n_points=11),
    "reliability_curve": fx.reliability_curve,
}
_OF_DECISIONS = {
    "sensitive": [
        "sensitivity",
        "specificity",
        "npv",
        "false_positive_rate",
        "false_negative_rate",
    ],
    "f1": ["f1", "ppv", "mcc", "kappa", "balanced_accuracy", "accuracy", "exact_match"],
}
_LEADING_MEANS = ("auroc", "average_precision", "f1")  # tested on every population
# These mirror another metric, or are slow.
_LAST_POPULATION = {"false_positive_rate": 0, "false_negative_rate": 0, "exact_match": 1}
_LAST_POPULATION |= {"calibration_slope": 1, "calibration_intercept": 1}


def classifier_score(population, function, cut, rows, model):
    source = population()
    threshold = {"threshold": source.cuts[cut]} if cut else {}
    return function(source.truth[rows], source.models[model][rows], n_threads=1, **threshold)


def cells(tuning):
    if tuning:
        made = partial(binormal, 400, (0.8, 0.95), (4, 9, 15, 25, 40, 60, 120))
        populations = {
            "C400": made,
            "N300": partial(from_nih, 300),
            "N1200": partial(from_nih, 1200),
        }
    else:
        made = partial(binormal, 500, (0.88, 0.97), (5, 10, 20, 30, 45, 75, 150))
        populations = {
            "C500": made,
            "N500": partial(from_nih, 500),
            "N2000": partial(from_nih, 2000),
        }
    metrics = [(name, function, None) for name, function in _OF_SCORES.items()]
    metrics += [
        (name, getattr(fx, name), cut) for cut, names in _OF_DECISIONS.items() for name in names
    ]
    for place, (title, population) in enumerate(populations.items()):
        for name, function, cut in metrics:
            if place > _LAST_POPULATION.get(name, 2):
                continue
            yield Cell(
                f"{name} {title}",
                "classification.accuracy" if name == "accuracy" else name,
                population,
                partial(classifier_score, population, function, cut),
                tests=(place < 2 or name in _LEADING_MEANS) and not name.endswith("curve"),
                crossing=name == "auroc" and place == 0,
            )
        for name in ("Mic-F1-14", "Example-F1-14") * (place == 1):
            score = partial(classifier_score, population, partial(_of_reports, name), "f1")
            yield Cell(f"report_f1 {name} {title}", "report_f1", population, score, True)

    size = 80 if tuning else 100  # a subgroup's size, at which a few patients hold most rows
    for name, function, cut in metrics:
        if name in ("auroc", "brier", "sensitivity", "specificity"):
            score = partial(classifier_score, partial(from_nih, size), function, cut)
            yield Cell(f"{name} N{size}", name, partial(from_nih, size), score, tests=True)

    @cache
    def by_finding():
        whole = made()
        either = whole.deciding.reshape(len(whole.truth), -1, 2).any(axis=2)
        return Population(whole.name, whole.size, whole.patient, either)

    title = next(iter(populations))
    yield Cell(
        f"region_auroc {title}",
        "region_auroc",
        by_finding,
        partial(classifier_score, made, _regions, None),
    )
