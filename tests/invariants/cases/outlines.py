import numpy as np

import fastcxr as fx
from tests.invariants.case import Case

N_ROWS = 40
rng = np.random.default_rng(0)
TRUTH, PREDICTED = rng.random((2, N_ROWS, 9, 12)) < rng.uniform(0.05, 0.6, (2, N_ROWS, 1, 1))
PREDICTED[::7] = TRUTH[::14] = False
LABEL = np.array(["Heart", "Lung"])[np.arange(N_ROWS) // 2 % 2]


def case(name, method, *args, average=None, **options):
    def score(rows, reverse_labels, n_threads):
        truth = fx.Masks(TRUTH[rows], label=LABEL[rows], image=range(len(rows)))
        edges = fx.surface_distances(truth, PREDICTED[rows], n_threads=n_threads, **options)
        return getattr(edges, method)(*args, average=average)

    return Case(name, N_ROWS, score)


CASES = [
    case("hausdorff", "hausdorff"),
    case("hd95", "hausdorff", 95, average="macro"),
    case("hd95-mm", "hausdorff", 95, spacing=(0.5, 0.7), protocol="medpy"),
    case("assd", "assd"),
    case("surface_dice", "surface_dice", {"Heart": 1, "Lung": 1.5}),
]
