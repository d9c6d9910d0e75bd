"""Populations of outlines. Distances are heavy-tailed: a few masks are far off or missing."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

import fastcxr as fx
from benchmarks.coverage.study import Cell, Population, of_rows
from fastcxr.data.rows import Rows

SIDE, N_IMAGES = 256, 1500
_METRICS = {
    "hd95": lambda edges: edges.hausdorff(95),
    "hausdorff": lambda edges: edges.hausdorff(),
    "assd": lambda edges: edges.assd(),
    "surface_dice": lambda edges: edges.surface_dice(3),
}


@cache
def _measured(spread, stray, missed, seed):
    """Each model's scores on rectangles whose sides are off by a log-normal number of pixels.

    In a share of the masks a `stray` blob lies somewhere, and a share are `missed` altogether.
    """
    rng = np.random.default_rng(seed)
    corner = rng.integers(40, 100, (N_IMAGES, 2))
    truth = np.hstack([corner, corner + rng.integers(50, 110, (N_IMAGES, 2))])
    difficulty, luck = rng.normal(0.7, spread, (N_IMAGES, 1)), rng.random(N_IMAGES)
    spacing = rng.uniform(1.2, 1.6, (N_IMAGES, 1))

    def model(error):
        boxes = truth + error * np.exp(difficulty) * rng.normal(size=truth.shape)
        fate = np.where(rng.random(N_IMAGES) < 0.5, luck, rng.random(N_IMAGES)) / error
        masks = np.zeros((N_IMAGES, SIDE, SIDE), bool)
        for mask, box, chance in zip(masks, boxes.round().clip(0).astype(int), fate, strict=True):
            mask[box[1] : box[3], box[0] : box[2]] = chance >= missed
            if missed <= chance < missed + stray:
                x, y = rng.integers(SIDE - 12, size=2)
                mask[y : y + 12, x : x + 12] = True
        return fx.Masks(masks, image=range(N_IMAGES))

    def scores(first, second):
        """Two models' masks end to end, as a `Population` has them."""
        halves = [
            fx.surface_distances(true_boxes, masks, spacing=spacing, n_threads=1)
            for masks in (first, second)
        ]
        return {name: _end_to_end(*map(metric, halves)) for name, metric in _METRICS.items()}

    true_boxes = fx.Boxes(truth, format="xyxy", image=range(N_IMAGES))
    a, b, worse = model(1), model(1), model(1.3)
    return {"a": scores(a, b), "b": scores(b, a), "worse": scores(worse, worse)}


def _end_to_end(first, second):
    statistics = np.vstack([first._measure.statistics, second._measure.statistics])
    sums = replace(first._measure, statistics=statistics, tallies={})
    return fx.Score(first._info, sums, Rows(len(statistics)))


@cache
def _images(size):
    return Population(f"S{size}", size, np.arange(2 * N_IMAGES), np.zeros((2 * N_IMAGES, 0), bool))


def _score(shape, metric, rows, model):
    return of_rows(_measured(*shape)[model][metric], rows)


def cells(tuning):
    kinds = {"lungs": (0.4, 0, 0), "strays": (0.5, 0.06, 0), "lesions": (0.8, 0.15, 0.15)}
    kinds["rare-misses"] = (0.5, 0.03, 0.02)
    for kind, shape in kinds.items():
        for size in (25, 100) if tuning else (30, 60, 140):
            has_all = kind == "rare-misses" and size in (60, 100)
            for metric in _METRICS if has_all else ["hd95"]:
                score = partial(_score, (*shape, int(tuning)), metric)
                name = f"distances {metric} {kind}-S{size}"
                yield Cell(name, metric, partial(_images, size), score, tests=True)
