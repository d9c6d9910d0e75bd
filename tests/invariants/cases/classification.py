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


CASES = [
    *(case(fx.auroc, average=average) for average in ("macro", "weighted", "micro")),
    case(fx.auroc, weighted=True),
]
