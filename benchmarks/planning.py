"""Does a study of the planned size reach its aim? Run `python -m benchmarks.planning`.

Each trial draws a pilot from a population, plans for the population's true difference at 80%
power, draws a study of that size, and runs the default test on it.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import fastcxr as fx
from benchmarks.nih import nih
from benchmarks.race import DATA

POWER, GOAL = 0.8, (0.75, 0.85)


class Population(NamedTuple):
    """Rows in the order of their patients, with the probabilities of a model and a worse one."""

    patient: np.ndarray
    truth: np.ndarray
    better: np.ndarray
    worse: np.ndarray

    def labels(self, columns):
        return Population(self.patient, *(values[:, columns] for values in self[1:]))

    def draw(self, n_patients, rng):
        sizes = np.bincount(self.patient)
        chosen = rng.integers(len(sizes), size=n_patients)
        counts, starts = sizes[chosen], (sizes.cumsum() - sizes)[chosen]
        rows = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        patient = np.repeat(np.arange(n_patients), counts)
        return Population(patient, *(values[rows] for values in self[1:]))


def simulated(rng):
    """Three images a patient on average. A patient's findings and errors persist between them."""
    patient = np.repeat(np.arange(60_000), rng.geometric(1 / 3, 60_000))

    def noise():
        return (rng.normal(size=(60_000, 4))[patient] + rng.normal(size=(len(patient), 4))) / 2**0.5

    truth, shared = noise() > [0.7, 0.9, 1.1, 1.3], 0.8 * noise()
    logits = (gain * truth + shared + 0.6 * noise() - 1 for gain in (1.5, 1.3))
    return Population(patient, truth, *(1 / (1 + np.exp(-logit)) for logit in logits))


def from_nih(rng):
    """ChestX-ray14's uneven patients, without Hernia. The worse model is B with added noise."""
    first, second = nih(), nih("model_b_preds.csv.gz")
    odds = second.scores / (1 - second.scores) * np.exp(rng.normal(0, 0.25, first.truth.shape))
    patient = np.unique(first.patient, return_inverse=True)[1]
    order, common = np.argsort(patient, kind="stable"), first.truth.sum(axis=0) > 100
    by_row = (patient, first.truth, first.scores, odds / (1 + odds))
    return Population(*(values[order] for values in by_row)).labels(common)


class Cell(NamedTuple):
    name: str
    population: Population
    metric: Callable[..., fx.Score]
    pilot: int

    def scores(self, rows):
        return [self.metric(rows.truth, scores) for scores in (rows.better, rows.worse)]

    def compare(self, n_patients, rng, n_resamples):
        rows = self.population.draw(n_patients, rng)
        return fx.compare(*self.scores(rows), groups=rows.patient, n_resamples=n_resamples, rng=rng)


def cells(rng):
    several = simulated(rng)
    one = several.labels([0])
    yield Cell("AUROC of one label", one, fx.auroc, 300)
    yield Cell("Sensitivity", one, partial(fx.sensitivity, threshold=0.5), 300)
    yield Cell("Brier score", several.labels([3]), fx.brier, 400)
    yield Cell("Mean AP of 4 labels", several, fx.average_precision, 400)
    yield Cell("Mean F1 of 4 labels", several, partial(fx.f1, threshold=0.6), 400)
    if DATA.is_dir():
        real = from_nih(rng)
        yield Cell("NIH, AUROC of one label", real.labels([0]), fx.auroc, 500)
        yield Cell("NIH, mean AUROC of 4 labels", real.labels([0, 2, 3, 5]), fx.auroc, 700)


def simulate(cell, n_trials, n_resamples, rng):
    """For each pilot that is large enough: the plan, both studies' success, and a width's ratio."""
    better, worse = cell.scores(cell.population)
    for _ in range(n_trials):
        pilot = cell.compare(cell.pilot, rng, n_resamples)
        try:
            plan = pilot.plan(difference=better.value - worse.value, power=POWER)
        except fx.InputError:
            continue
        study, larger = (
            cell.compare(size, rng, n_resamples)
            for size in (plan.patients, plan.patients_with_allowance)
        )
        # The width that this plan implies, so that one study checks both kinds of aim.
        width = 2 * 1.96 * pilot.standard_error * (cell.pilot / plan.patients) ** 0.5
        reached = (study.high - study.low) / width
        yield plan.patients, study.p_value < 0.05, larger.p_value < 0.05, reached


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=600)
    parser.add_argument("--n-resamples", type=int, default=512)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", fx.FastcxrWarning)
    rng, missed = np.random.default_rng(given.seed), []
    print("| Difference in | Pilot | Median plan | Power | With allowance | Width over its aim |")
    print("| --- " * 6 + "|")
    for cell in cells(rng):
        trials = simulate(cell, given.trials, given.n_resamples, rng)
        patients, detected, with_allowance, widths = np.array(list(trials), float).T
        print(
            f"| {cell.name} | {cell.pilot:,} | {np.median(patients):,.0f} | {detected.mean():.0%} "
            f"| {with_allowance.mean():.0%} | {np.median(widths):.2f} |",
            flush=True,
        )
        missed += [] if GOAL[0] <= detected.mean() <= GOAL[1] else [cell.name]
    if missed:
        raise SystemExit(f"Outside {GOAL[0]:.0%} to {GOAL[1]:.0%}: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
