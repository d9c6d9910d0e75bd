"""Populations of a value for each image, as Dice is, and of hits and misses."""

from functools import cache, partial

import numpy as np
from scipy import stats

import fastcxr as fx
from benchmarks.coverage.study import OVERALL, Cell, Population, Scenario, count_interval


class Valued(Population):
    """Values from 0 to 1, normal on the logit scale, of which a share fail and score near 0."""

    def __init__(self, size, middle, spread, failing):
        rng, n = np.random.default_rng(size), 100_000
        ease, fails = rng.normal(middle, spread, n), rng.random(n) < failing

        def model(loss=0.0):
            values = 1 / (1 + np.exp(loss - ease - rng.normal(0, 0.6 * spread, n)))
            return np.where(fails ^ (rng.random(n) < failing / 3), 0.0, values)

        a, b, worse = model(), model(), model(2.5 * spread / np.sqrt(size))
        halves = {"a": (a, b), "b": (b, a), "worse": (worse, worse)}
        self.values = {name: np.concatenate(both) for name, both in halves.items()}
        super().__init__(f"V{size}", size, np.arange(2 * n), np.zeros((2 * n, 0), bool))


valued = cache(Valued)


def _mean(population, rows, model):
    values = population().values[model][rows]
    return fx.from_values(values, name="Dice", bounds=(0, 1), higher_is_better=True)


def _labels_of_few_rows(n_labels, n_rows, bounds, tally, rng, draws):
    """Each label has a mean of its own, and the study has only a row or two of it."""
    means, label = np.linspace(0.3, 0.7, n_labels), np.arange(n_labels * n_rows) % n_labels
    is_other = label[:, None] != np.arange(n_labels)

    def score(loss):
        values = rng.beta(4 * (means - loss), 4 * (1 - means + loss), is_other.shape)
        return fx.from_values(np.ma.array(values, mask=is_other), name="IoU", bounds=bounds)

    bands, ours = np.append(np.zeros(n_labels, int), OVERALL), score(0)
    count_interval(tally, bands, ours, draws, np.append(means, 0.5))
    gap = fx.compare(ours, score(0.1), **draws)
    tally.add("difference covers", OVERALL, gap.low <= 0.1 <= gap.high, not np.isnan(gap.low))


def _proportion(sizes, tally, rng, draws):
    """The standard is Clopper and Pearson's exact interval."""
    size, rate = int(rng.choice(sizes)), rng.uniform(0.01, 0.99)
    found = rng.random(size) < rate
    score = fx.sensitivity(np.ones(size), found, n_threads=1)
    ours, again = (score.bootstrap(**draws | {"rng": seed}) for seed in (0, 1))
    exact = stats.binomtest(int(found.sum()), size).proportion_ci()
    band = np.digitize(size, [12.5, 49.5])
    tally.add("covers", band, ours.low <= rate <= ours.high)
    tally.add("width", band, ours.high - ours.low)
    tally.add("standard width", band, exact.high - exact.low)
    tally.add("most over exact", band, (ours.high - ours.low) / (exact.high - exact.low))
    tally.add("most moved", band, max(abs(ours.low - again.low), abs(ours.high - again.high)))


def cells(tuning):
    sizes = [*range(2, 50, 3), 70, 500] if tuning else [*range(1, 13), *range(14, 50, 3)]
    sizes += [] if tuning else [50, 60, 80, 100, 150, 200, 300, 500, 1000, 2000, 5000, 10_000]
    yield Scenario("proportion", "A proportion of 1 to 10,000 rows", partial(_proportion, sizes))
    kinds = {"lungs": (3.9, 0.35, 0), "failing": (3, 0.5, 0.03), "lesions": (0, 1.2, 0.2)}
    for size in (25, 100) if tuning else (30, 60, 140):
        for kind, shape in kinds.items():
            population = partial(valued, size, *shape)
            name, title = f"values {kind} V{size}", f"Dice: {kind}"
            yield Cell(name, title, population, partial(_mean, population), tests=True)
    n_labels = 10 if tuning else 14
    for n_rows, bounds in ((1, (0, 1)), (2, (0, 1)), (2, None)):
        title = f"{n_labels} labels of {n_rows} row{'s' * (n_rows > 1)}"
        title += "" if bounds else ", no bounds"
        yield Scenario(
            f"rows {title}", title, partial(_labels_of_few_rows, n_labels, n_rows, bounds)
        )
