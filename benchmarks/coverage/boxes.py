"""Populations for the metrics of detection and localization."""

from functools import cache, partial

import numpy as np

import fastcxr as fx
from benchmarks.coverage.study import Cell, Population, of_rows

SIDE = 1024
_SMALL = 32  # pixels, for the metrics that read every one


def _true_boxes(rng, count):
    return np.hstack([rng.uniform(50, 600, (count, 2)), rng.uniform(60, 300, (count, 2))])


def _near(rng, boxes, error):
    shifts = rng.normal(size=boxes.shape) * error
    return np.hstack(
        [
            boxes[:, :2] + shifts[:, :2].clip(-1, 1) * boxes[:, 2:],
            boxes[:, 2:] * np.exp(shifts[:, 2:].clip(-0.9, 0.9)),
        ]
    )


class Detected(Population):
    """Images with up to two boxes of each label, near misses and false alarms."""

    def __init__(self, size, prevalences):
        rng, n = np.random.default_rng(size), 40_000
        present = rng.random((n, len(prevalences))) < prevalences
        image, label = np.nonzero(present)
        twice = rng.random(len(image)) < 0.3
        image, label = np.append(image, image[twice]), np.append(label, label[twice])
        boxes, ease = _true_boxes(rng, len(image)), rng.normal(size=len(image))

        def model(error):
            seen = ease + rng.normal(0, 0.5, len(ease))
            found, wrong = seen > -1.2, rng.integers(n, size=n)
            near = _near(rng, boxes, error * np.exp(-0.3 * seen[:, None]))
            return {
                "image": np.append(image[found], wrong),
                "label": np.append(label[found], rng.integers(len(prevalences), size=n)),
                "coords": np.vstack([near[found], _true_boxes(rng, n)]),
                "score": 1 / (1 + np.exp(-np.append(1.5 + seen[found], rng.normal(size=n)))),
            }

        sets = {"truth": {"image": image, "label": label, "coords": boxes}}
        sets |= {"a": model(0.1), "b": model(0.1), "worse": model(0.115)}
        self._sets = {}
        for name, first in sets.items():
            second = sets[{"a": "b", "b": "a"}.get(name, name)]
            both = {key: np.concatenate([first[key], second[key]]) for key in first}
            both["image"][len(first["image"]) :] += n
            order = np.argsort(both["image"], kind="stable")
            edges = np.searchsorted(both.pop("image")[order], np.arange(2 * n + 1))
            self._sets[name] = edges, {key: values[order] for key, values in both.items()}
        self.labels = list(range(len(prevalences)))
        super().__init__(f"D{size}", size, np.arange(2 * n), np.tile(present, (2, 1)))

    def boxes(self, name, rows, phrases=False):
        edges, fields = self._sets[name]
        sizes = np.diff(edges)[rows]
        image = np.repeat(np.arange(len(rows)), sizes)
        taken = edges[rows][image] + np.arange(len(image)) - (sizes.cumsum() - sizes)[image]
        drawn = {key: values[taken] for key, values in fields.items()}
        query = {"query": drawn["label"].astype(str)} if phrases else {}
        return fx.Boxes(drawn.pop("coords"), format="xywh", image=image, **drawn, **query)


class Localized(Population):
    """One true box for each row, a predicted box, and a small map with its peak in that box."""

    def __init__(self, size, shares, n=8000):
        rng = np.random.default_rng(size)
        self.label = np.tile(rng.choice(len(shares), n, p=shares), 2)
        truth = _true_boxes(rng, n)
        error = np.exp(rng.normal(-0.7, 0.5, (n, 1)))
        a, b, worse = (_near(rng, truth, error * factor) for factor in (1, 1, 1.3))
        halves = {"truth": (truth, truth), "a": (a, b), "b": (b, a), "worse": (worse, worse)}
        self.coords = {name: np.vstack(parts) for name, parts in halves.items()}
        self.labels = list(range(len(shares)))
        super().__init__(f"L{size}", size, np.arange(2 * n), self.label[:, None] == self.labels)

    def boxes(self, name, rows, scale=1):
        place = {"image": np.arange(len(rows)), "label": self.label[rows]}
        return fx.Boxes(self.coords[name][rows] * scale, format="xywh", **place)

    def maps(self, name, rows):
        boxes, grid = self.coords[name][rows], (np.arange(8) + 0.5) * SIDE / 8
        x, y = (np.abs(grid - boxes[:, [k]] - boxes[:, [k + 2]] / 2) for k in (0, 1))
        return np.exp(-(y[:, :, None] ** 2 + x[:, None] ** 2) / 150**2)


detected, localized = cache(Detected), cache(Localized)


def _detection(population, function, rows, model, **options):
    source, phrases = population(), function is fx.grounding_iou
    sides = (source.boxes(name, rows, phrases) for name in ("truth", model))
    return function(*sides, images=np.arange(len(rows)), labels=source.labels, **options)


def _overlap(population, method, arguments, rows, model):
    source = population()
    truth = source.boxes("truth", rows)
    if method == "hit_rate":
        overlap = _of_maps(population, fx.cam_overlap, rows, model)
    else:
        overlap = fx.box_overlap(truth, source.boxes(model, rows))
    return getattr(overlap, method)(*arguments)


def _of_maps(population, function, rows, model):
    source = population()
    truth = source.boxes("truth", rows, scale=_SMALL / SIDE)
    return function(truth, source.maps(model, rows), image_size=_SMALL, n_threads=1)


@cache
def _swept(population, version):
    every = np.arange(len(population().patient))
    return _of_maps(population, partial(fx.max_box_accuracy, version=version), every, "a")


def _best_cut(population, version, rows, model):
    return of_rows(_swept(population, version), rows)


_DETECTION = {
    "mean_average_precision": {"n_threads": 1},
    "mean_average_recall": {"n_threads": 1},
    "froc": {"n_threads": 1},
    "froc_curve": {"n_threads": 1},
    "rsna_score": {},
    "grounding_iou": {"image_size": (SIDE, SIDE)},
}
_OVERLAP = {
    "mean_iou": (),
    "mean_iobb": (),
    "mean_dice": (),
    "pooled_iou": (),
    "pooled_dice": (),
    "accuracy": (0.7,),  # about 2% pass
    "iobb_accuracy": (0.5,),
    "false_positives": (0.3,),
    "iobb_false_positives": (0.25,),
    "hit_rate": (),
}
_OF_MAPS = {
    "cnr": fx.cnr,
    "signed_cnr": partial(fx.cnr, signed=True),
    "pixel_auroc": partial(fx.pixel_auroc, bins=256),  # far from the peak, the values crowd
    "pixel_average_precision": fx.pixel_average_precision,
}


def cells(tuning):
    prevalences = (0.02, 0.05, 0.1, 0.25) if tuning else (0.03, 0.04, 0.08, 0.1, 0.15, 0.3)
    for place, size in enumerate((300, 800) if tuning else (200, 1000)):
        population = partial(detected, size, prevalences)
        for name, options in list(_DETECTION.items())[: 1 if place else None]:
            score = partial(_detection, population, getattr(fx, name), **options)
            tests = not place and name != "froc_curve"
            yield Cell(f"{name} D{size}", name, population, score, tests)
    size = 150 if tuning else 120
    shares = (0.06, 0.3, 0.64) if tuning else (0.08, 0.25, 0.67)
    population = partial(localized, size, shares)
    for name, arguments in _OVERLAP.items():
        score = partial(_overlap, population, name, arguments)
        yield Cell(f"{name} L{size}", name, population, score, True)
    for name, function in _OF_MAPS.items():
        score = partial(_of_maps, population, function)
        yield Cell(f"{name} L{size}", name, population, score, name != "signed_cnr")
    population = partial(localized, size, shares, 600)  # each map is cut 256 times
    for version, name in enumerate(("max_box_accuracy", "max_box_accuracy_v2"), 1):
        yield Cell(f"{name} L{size}", name, population, partial(_best_cut, population, version))
