"""Drawing studies from a population whose true values are known, and counting the errors."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.stats import ttest_rel

import fastcxr as fx
from fastcxr.data.rows import Rows
from fastcxr.stats.engine.sums import RowSums, mean_of_first

BANDS = ("up to 12", "13 to 49", "50 or more", "overall")
OVERALL = BANDS.index("overall")
N_RESAMPLES = 512
_STEADINESS_EVERY = 30  # studies; it is measured at the default number of resamples


class Population:
    """Rows that belong to patients. A study draws `size` patients with replacement.

    The second half of the rows repeats the first, with new patients and the models "a" and "b"
    exchanged, so that those two are exactly equally good. A model "worse" is not.
    """

    def __init__(self, name, size, patient, deciding):
        """`deciding` (rows, labels) marks the positive rows, which put each label in its band."""
        self.name, self.size = name, size
        self.patient = np.unique(patient, return_inverse=True)[1]
        self.deciding = deciding
        self._order = np.argsort(self.patient, kind="stable")
        self._edges = np.append(0, np.bincount(self.patient).cumsum())

    @cached_property
    def bands(self):
        """For each label, by the deciding patients that a study has on average."""
        counts = np.array([len(np.unique(self.patient[positive])) for positive in self.deciding.T])
        return np.digitize(counts * self.size / (len(self._edges) - 1), [12.5, 49.5])

    def draw(self, rng):
        """The rows of one study, and their patients."""
        drawn = rng.integers(len(self._edges) - 1, size=self.size)
        sizes = np.diff(self._edges)[drawn]
        patient = np.repeat(np.arange(self.size), sizes)
        within = np.arange(len(patient)) - (sizes.cumsum() - sizes)[patient]
        return self._order[self._edges[drawn][patient] + within], patient


class Cell(NamedTuple):
    """One metric on one population. `score(rows, model)` gives its Score or Curve."""

    name: str
    metric: str  # its key in the registry
    population: Callable[[], Population]
    score: Callable
    tests: bool = False
    crossing: bool = False  # there is a model "crossing", as good as "a" with another curve


class Scenario(NamedTuple):
    """A kind of study. `count(tally, rng, draws)` makes one up and counts its errors."""

    name: str
    metric: str  # the title of its row
    count: Callable


def of_rows(whole, rows):
    """A sum over rows, for some of them, without measuring those again. That is the costly part."""
    sums = whole._measure
    by_row = {"statistics": sums.statistics[rows], "tallies": {}}
    by_row["label"] = None if sums.label is None else sums.label[rows]
    return fx.Score(whole._info, replace(sums, **by_row), Rows(len(rows)), whole.labels)


class Tally:
    """Sums and counts by what is measured and by band, so that runs can be added up."""

    def __init__(self):
        self.sums = defaultdict(lambda: [0.0, 0])

    def add(self, what, bands, values, counted=True):
        for band, value, counts in np.broadcast(bands, values, counted):
            if counts:
                add_to(self.sums, f"{what}|{BANDS[band]}", float(value), 1)


def add_to(sums, key, total, count):
    """Of the figures that are called "most ...", the largest is kept."""
    entry = sums[key]
    entry[0] = max(entry[0], total) if key.startswith("most") else entry[0] + total
    entry[1] += count


def columns(result, name=""):
    if not name:
        return np.append(result.per_label, result.value)
    return np.append(getattr(result, f"per_label_{name}"), getattr(result, name))


class Truth:
    """A model's score on the whole population."""

    def __init__(self, cell, model):
        self.whole = cell.score(np.arange(len(cell.population().patient)), model)

    def places(self, result):
        """Where its labels stand among the population's."""
        return [self.whole.labels.index(label) for label in result.labels]

    def like(self, result):
        """The true values, with a mean taken over the labels that `result` averages."""
        places, averaged = self.places(result), np.zeros(len(self.whole.labels), bool)
        averaged[places] = ~np.isnan(result.per_label)
        return np.append(self.whole.per_label[places], self.whole._side.estimate.overall(averaged))


def simulate(cell, n_studies, seed=0):
    """{"what|band": [sum, count]} over that many studies of a Cell or a Scenario."""
    tally = Tally()
    count = cell.count if isinstance(cell, Scenario) else _counter(cell)
    for number in range(n_studies):
        rng = np.random.default_rng([seed, zlib.crc32(cell.name.encode()), number])
        count(tally, rng, {"n_resamples": N_RESAMPLES, "rng": number, "n_threads": 1})
    return dict(tally.sums)


def _counter(cell):
    population = cell.population()
    truths = {model: Truth(cell, model) for model in ("a", "worse")[: 1 + cell.tests]}

    def count(tally, rng, draws):
        rows, patient = population.draw(rng)
        score, draws = cell.score(rows, "a"), draws | {"groups": patient}
        if isinstance(score, fx.Curve):
            _count_bands(tally, population.bands, score, draws, truths["a"].whole)
            return
        bands = np.append(population.bands[truths["a"].places(score)], OVERALL)
        count_interval(tally, bands, score, draws, truths["a"].like(score))
        if cell.tests and draws["rng"] % 2:  # they cost several times as much
            small = (rng.random(population.size) < 0.2)[patient]
            _count_tests(tally, bands, cell, rows, score, small, draws, truths)

    return count


def _holds(low, truth, high):
    return (low <= truth + 1e-12) & (truth - 1e-12 <= high)


def _limits(result):
    if isinstance(result, fx.Curve):
        return np.array([result.low, result.high])
    return np.array([columns(result, "low"), columns(result, "high")])


def _count_limits(tally, bands, limits, true, standard, known, what=""):
    given = ~np.isnan(limits).any(axis=0)
    tally.add(f"{what}covers", bands, _holds(limits[0], true, limits[1]), known & given)
    tally.add(f"{what}given", bands, given, known)
    width, standard_width = limits[1] - limits[0], standard[1] - standard[0]
    finite = np.isfinite(width + standard_width)
    tally.add(f"{what}width", bands, width, finite)
    tally.add(f"standard {what}width", bands, standard_width, finite)


def _count_steadiness(tally, bands, score, draws):
    """How far a limit moves with the seed. For an interval wider than 1, as a share of that."""
    if draws["rng"] % _STEADINESS_EVERY:
        return
    options = {name: value for name, value in draws.items() if name != "n_resamples"}
    one, other = (_limits(score.bootstrap(**options | {"rng": seed})) for seed in (0, 1))
    moved = np.abs(one - other).max(axis=0)
    moved /= np.maximum(one[1] - one[0], 1)
    tally.add("most moved", bands, moved, np.isfinite(moved))


def _count_bands(tally, bands, curve, draws, whole):
    bands, true = bands[: len(curve.labels), None], whole.on_grid
    limits = _limits(curve.bootstrap(**draws))
    standard = _limits(curve.bootstrap(method="percentile", **draws))
    _count_limits(tally, bands, limits, true, standard, ~np.isnan(curve.on_grid + true))
    _count_steadiness(tally, bands, curve, draws)


def count_interval(tally, bands, score, draws, true):
    """`bands` and `true` go with the score's labels and then its overall value."""
    interval = score.bootstrap(**draws)
    known = ~np.isnan(columns(interval) + true)
    standard = _limits(interval.with_options(method="percentile"))
    _count_limits(tally, bands, _limits(interval), true, standard, known)
    tally.add("standard covers", bands, _holds(standard[0], true, standard[1]), known)
    _count_steadiness(tally, bands, score, draws)
    if len(interval.labels) > 1 and known[:-1].any():
        low, high = _limits(interval.with_options(simultaneous=True))
        holds = _holds(low, true, high) | ~known | np.isnan(low)
        tally.add("simultaneous", OVERALL, holds[:-1].all(), not np.isnan(low[:-1]).all())


def count_power(tally, bands, gap, standard_p_values=None):
    """`gap` is a real difference. The standard is the percentile test unless another is given."""
    if standard_p_values is None:
        standard_p_values = columns(gap.with_options(method="percentile"), "p_value")
    known = ~np.isnan(columns(gap))
    tally.add("power", bands, columns(gap, "p_value") < 0.05, known)
    tally.add("standard power", bands, standard_p_values < 0.05, known)


def _count_tests(tally, bands, cell, rows, score, small, draws, truths):
    parts, worse = score.by(small), cell.score(rows, "worse")
    nulls = {"paired": (score, cell.score(rows, "b"))}
    if len(parts) == 2:  # a study of 25 may have no one in the small subgroup
        nulls["subgroups"] = parts[True], parts[False]
    if cell.crossing:
        nulls["crossing"] = score, cell.score(rows, "crossing")
    for what, sides in nulls.items():
        gap = fx.compare(*sides, adjust="holm", **draws)
        p_values = np.append(gap.per_label_unadjusted_p_value, gap.p_value)
        tally.add(what, bands, p_values < 0.05, ~np.isnan(columns(gap)))
        if len(gap.labels) > 1:
            tally.add(f"{what}, Holm", OVERALL, (gap.per_label_p_value < 0.05).any())

    loss = fx.compare(worse, score, **draws)
    true, known = truths["worse"].like(loss) - truths["a"].like(loss), ~np.isnan(columns(loss))
    standard = _limits(loss.with_options(method="percentile"))
    _count_limits(tally, bands, _limits(loss), true, standard, known, "difference ")
    count_power(tally, bands, loss, _paired_t(worse, score, draws["groups"]))
    if score._info.higher_is_better is None:
        return
    # At a margin of exactly the true loss, "non-inferior" is an error. It is said where there is a
    # test and the limit lies inside the margin.
    inside = np.where(true < 0, columns(loss, "low") > true, columns(loss, "high") < true)
    tally.add("non-inferiority", bands, inside & ~np.isnan(columns(loss, "p_value")), known)


def _paired_t(first, second, patient):
    """Its p-value, for a plain mean of one value for each patient. Otherwise None."""
    sums = first._measure
    is_mean = isinstance(sums, RowSums) and sums.value is mean_of_first and not first.labels
    if not is_mean or len(sums.statistics) != patient.max() + 1:
        return None
    return np.array([ttest_rel(sums.statistics[:, 0], second._measure.statistics[:, 0]).pvalue])
