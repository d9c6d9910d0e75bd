"""HD95 between masks of 1024 x 1024, from the arrays, with the two directions pooled."""

import functools

import numpy as np

import fastcxr as fx
from benchmarks.race import Entry, Peer, Race

SIDE = 1024
SPACING = 0.35


def lungs(rng, wobble=0.0):
    """Two ellipses with wavy borders, less a heart. `wobble` adds a model's errors."""
    y, x = np.ogrid[:SIDE, :SIDE]
    mask = np.zeros((SIDE, SIDE), bool)
    for centre in (300, 724):
        down = ((y - 500 + rng.normal(0, 100 * wobble)) / 360).astype(np.float32)
        across = ((x - centre + rng.normal(0, 100 * wobble)) / 165).astype(np.float32)
        angle = np.arctan2(down, across)
        radius = 1 + 0.06 * np.sin(3 * angle) + wobble * np.sin(7 * angle + rng.uniform(0, 6))
        mask |= down**2 + across**2 < radius**2
    return (mask & ((y - 720) ** 2 + (x - 590) ** 2 > 150**2)).astype(np.uint8)


def near_pair(rng):
    return lungs(rng, 0.01), lungs(rng, 0.04)


def speckled_pair(rng):
    """A prediction with one pixel in ten flipped, at half the size: a peer would take seconds."""
    truth, predicted = (mask[::2, ::2] for mask in near_pair(rng))
    return truth, predicted ^ (rng.random(truth.shape) < 0.1)


def far_pair(rng):
    """One lung against the other."""
    truth, predicted = near_pair(rng)
    truth[:, SIDE // 2 :] = predicted[:, : SIDE // 2] = 0
    return truth, predicted


def by_medpy(truth, predicted):
    from medpy.metric.binary import hd95

    return hd95(predicted, truth, SPACING)


def by_mikan(truth, predicted):
    """It takes only volumes, and fails on one of a single slice. So each mask is given twice."""
    import mikan

    volumes = np.stack([truth] * 2), np.stack([predicted] * 2)
    return mikan.ArrayEvaluator(*volumes, spacing=(SPACING,) * 3).labels(1).metrics("hd95")


def by_kd_tree(truth, predicted):
    import cv2
    from scipy.spatial import cKDTree

    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    first, second = (
        cv2.findNonZero(mask - cv2.erode(mask, cross, borderValue=0)).reshape(-1, 2) * SPACING
        for mask in (truth, predicted)
    )
    there, back = cKDTree(second).query(first)[0], cKDTree(first).query(second)[0]
    return np.percentile(np.concatenate([there, back]), 95)


def hd95_race(pair, n_pairs, goals):
    rng = np.random.default_rng(0)
    distinct = [pair(rng) for _ in range(4)]
    truth, predicted = (np.array(side * (n_pairs // 4)) for side in zip(*distinct, strict=True))

    def ours(n_threads, protocol="medpy"):
        options = {"spacing": SPACING, "protocol": protocol, "n_threads": n_threads}
        return fx.surface_distances(truth, predicted, **options).hausdorff(95)

    def peer(name, function, goal, n_done):
        def agrees(score, theirs):
            precision = 1e-9
            if function is by_mikan:  # the larger direction, with no interpolation between ranks
                score, precision = ours(2, protocol=None), 0.02
            by_row = score.reweight(np.eye(n_done, n_pairs)).value
            np.testing.assert_allclose(by_row, theirs, precision)

        def run():
            return list(map(function, truth[:n_done], predicted[:n_done]))

        slices = 2 if function is by_mikan else 1  # it is charged for only one
        return Peer(name, run, agrees, goal, scale=n_pairs / n_done / slices)

    n_quick = 1 if pair is speckled_pair else 4
    peers = [
        peer("MedPy", by_medpy, goals[0], 1),
        peer("mikan-rs", by_mikan, goals[1], n_quick),
        peer("OpenCV and SciPy's KD-tree", by_kd_tree, goals[2], n_quick),
    ]
    return Race(ours, peers)


RACES = [
    Entry("HD95 of 64 pairs of lungs", functools.partial(hd95_race, near_pair, 64, (150, 20, 5))),
    Entry(
        "HD95 of 8 speckled masks of 512 x 512",
        functools.partial(hd95_race, speckled_pair, 8, (1, 1, 1)),
    ),
    Entry("HD95 of 16 far-apart outlines", functools.partial(hd95_race, far_pair, 16, (1, 1, 1))),
]
