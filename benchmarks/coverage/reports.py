"""Populations for the metrics of generated reports, from the text of Open-i's."""

from functools import cache, partial

import numpy as np

import fastcxr as fx
from benchmarks.coverage.study import Cell, Population, of_rows
from benchmarks.race import DATA
from tests.text.support import different_reports


class Reported(Population):
    """A model writes another patient's report, so scores are low and a few are far higher.

    Half of the time, a patient's next study repeats both texts of the one before.
    """

    def __init__(self, size):
        rng, n = np.random.default_rng(size), 6000
        self.texts = np.array(different_reports(DATA)[0], object)
        is_first = rng.random(n) < 0.6
        source = np.maximum.accumulate(np.arange(n) * (is_first | (rng.random(n) < 0.5)))
        truth, a, b = self.texts[rng.integers(len(self.texts), size=(3, n))[:, source]]
        worse = [text.partition(". ")[2] or text for text in a]  # without its first sentence
        sides = {"truth": (truth, truth), "a": (a, b), "b": (b, a), "worse": (worse, worse)}
        self.sides = {name: np.concatenate(parts, dtype=object) for name, parts in sides.items()}
        patient = is_first.cumsum()
        both = np.append(patient, patient + n)
        super().__init__(f"{size} patients' reports", size, both, np.zeros((2 * n, 0), bool))


reported = cache(Reported)


def _radgraph_f1(*sides, prepare):
    """There is no parser here, so each long word stands in for an entity."""

    def graph(text):
        words = [word for word in text.split() if len(word) > 6]
        entities = ({"tokens": word, "label": "OBS-DP", "relations": []} for word in words)
        return {"entities": {str(number): entity for number, entity in enumerate(entities)}}

    return fx.radgraph_f1(*([*map(graph, texts)] for texts in sides))


@cache
def _whole(name, size, model):
    """CIDEr's weights stay those of the population, as they stay the study's in a resample."""
    function = _radgraph_f1 if name == "radgraph_f1" else getattr(fx, name)
    sides = (reported(size).sides[side] for side in ("truth", model))
    return function(*sides, prepare=["lower", "spaced_stops"])


def _score(name, size, rows, model):
    return of_rows(_whole(name, size, model), rows)


def cells(tuning):
    for size in (80, 300) if tuning else (100, 400):
        for name in ("bleu", "rouge", "cider", "meteor", "radgraph_f1"):
            score, tests = partial(_score, name, size), size > 100
            yield Cell(f"{name} R{size}", name, partial(reported, size), score, tests)
