import numpy as np

import fastcxr as fx
from tests.invariants.case import Case

N_ROWS = 90
rng = np.random.default_rng(0)
TRUTH = rng.choice([0, 1, -1], (N_ROWS, 3), p=[0.55, 0.35, 0.1])
SCORES = (0.3 * (TRUTH == 1) + 0.7 * rng.random(TRUTH.shape)).round(2)
WEIGHTS = rng.random(N_ROWS) + 0.1
LABELS = ["Edema", "Mass", "Hernia"]


def case(function, predicted=SCORES, weighted=False, **options):
    def score(rows, reverse_labels, n_threads):
        order = slice(None, None, -1 if reverse_labels else 1)
        return function(
            TRUTH[rows, order],
            predicted[rows, order],
            labels=LABELS[order],
            sample_weight=WEIGHTS[rows] if weighted else None,
            n_threads=n_threads,
            **options,
        )

    name = "-".join([function.__name__, *map(str, options.values()), *["weights"] * weighted])
    return Case(name, N_ROWS, score)


RISKS = SCORES.clip(0.01, 0.99)


def fleiss(rows, reverse_labels, n_threads):
    order = slice(None, None, -1 if reverse_labels else 1)
    readers = (reads[rows, order] for reads in (TRUTH, SCORES > 0.4, SCORES > 0.6))
    return fx.kappa(*readers, labels=LABELS[order], n_threads=n_threads)


REGION_TRUTH = rng.integers(0, 2, (N_ROWS, 4, 3))
REGION_SCORES = (0.3 * REGION_TRUTH + rng.random(REGION_TRUTH.shape)).round(1)
PRESENT = rng.random((N_ROWS, 4)) < 0.8


def region_case(**options):
    def score(rows, reverse_labels, n_threads):
        order = slice(None, None, -1 if reverse_labels else 1)
        return fx.region_auroc(
            REGION_TRUTH[rows, :, order],
            REGION_SCORES[rows, :, order],
            present=PRESENT[rows],
            labels=LABELS[order],
            n_threads=n_threads,
            **options,
        )

    return Case("-".join(["region_auroc", *options.values()]), N_ROWS, score)


CASES = [
    *(case(fx.auroc, average=average) for average in ("macro", "weighted", "micro")),
    case(fx.auroc, weighted=True),
    *(case(fx.average_precision, average=average) for average in ("macro", "micro")),
    case(fx.average_precision, weighted=True, average="weighted"),
    case(fx.partial_auroc, max_fpr=0.3),
    case(fx.sensitivity_at_specificity, specificity=0.8),
    case(fx.specificity_at_sensitivity, sensitivity=0.8),
    *(case(fx.f1, threshold=0.5, average=a) for a in ("macro", "weighted", "micro", "samples")),
    case(fx.f1, SCORES >= 0.6, weighted=True),
    *(
        case(metric, threshold=0.5)
        for metric in (fx.sensitivity, fx.specificity, fx.ppv, fx.npv, fx.mcc, fx.exact_match)
    ),
    *(
        case(metric, threshold=0.5)
        for metric in (fx.accuracy, fx.false_positive_rate, fx.false_negative_rate)
    ),
    *(case(fx.balanced_accuracy, threshold=0.5, average=a) for a in ("macro", "micro")),
    case(fx.balanced_accuracy, SCORES >= 0.6, weighted=True, average="weighted"),
    *(case(fx.kappa, threshold=0.5, weighted=weighted) for weighted in (False, True)),
    Case("kappa-fleiss", N_ROWS, fleiss),
    case(fx.calibration_slope, RISKS),
    case(fx.calibration_slope, RISKS, weighted=True),
    case(fx.calibration_intercept, RISKS),
    case(fx.net_benefit, thresholds=[0.2, 0.5]),
    case(fx.sensitivity_at_specificity, specificity={"Edema": 0.8, "Mass": 0.6, "Hernia": 0.9}),
    case(fx.brier),
    case(fx.brier, weighted=True, average="weighted"),
    case(fx.calibration_error, bins=4),
    case(fx.calibration_error, bins=4, average="micro"),
    region_case(average="macro"),
    region_case(average="weighted"),
    region_case(average="weighted", protocol="chex"),
]
