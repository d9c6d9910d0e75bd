"""The patients that a new study needs, from the variance that a pilot's resamples show.

That variance falls in proportion to the patients, whatever the metric and however many images
each patient has. Resampling to the new size predicts no better.
"""

import math
import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, check_fraction, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Floats
from fastcxr.display.methods import plan_sentence
from fastcxr.display.series import split
from fastcxr.results.table import Table, Tabular
from fastcxr.stats.distributions import normal_quantile, t_quantile
from fastcxr.stats.engine import JACKKNIFE_BLOCKS

DEFAULT_POWER = 0.8

# In simulation, pilots with about 40 positive patients reached the power they aimed at, and
# pilots with 7 reached half of it.
FEWEST_IN_A_PILOT = 40
# With fewer positive patients the default limits are widened, which scaling does not foresee.
FEWEST_IN_A_STUDY = 50
# The allowance takes the upper confidence limit of the pilot's variance at this level.
_ASSURANCE = 0.8
_MOST_PATIENTS = 10**9

PLANNING = """
width : float, optional
    The distance from the lower limit to the upper one that the new study should reach.
difference : float, optional
    For a comparison, the smallest true difference that matters. Choose it on clinical grounds:
    the pilot's own difference is too noisy. With a `margin`, the plan is for non-inferiority,
    and this is the difference that you expect, such as 0.
power : float, default 0.8
    The chance of detecting that difference.
"""


@dataclass(frozen=True)
class Aim:
    """What a new study should achieve. Making one checks it."""

    width: float | None = None
    difference: float | None = None
    power: float = DEFAULT_POWER
    prefix: str = ""  # of the options' names, where the user gave them

    def __post_init__(self) -> None:
        if (self.width is None) == (self.difference is None):
            raise InputError(
                f"Say what to plan for: either an interval's {self._option('width', 0.05)}, or for "
                "a comparison the smallest true difference that matters, as in "
                f"{self._option('difference', 0.02)}. The pilot's own difference is too noisy.",
                kind="option",
            )
        name, size = self._size
        is_number = isinstance(size, numbers.Real) and math.isfinite(size)
        if not is_number or (name == "width" and size <= 0):
            raise InputError(
                f"{self._option(name, size)} must be a number above 0, such as 0.05.", kind="option"
            )
        if check_fraction(f"{self.prefix}power", self.power, ends=False) < 0.5:
            raise InputError(
                f"{self._option('power', self.power)} would miss the difference more often than "
                f"not. Use {self._option('power', 0.8)} or more.",
                kind="option",
            )

    @property
    def _size(self) -> tuple[str, Any]:
        return ("difference", self.difference) if self.width is None else ("width", self.width)

    def _option(self, name: str, *value: object) -> str:
        return option(self.prefix + name, *value)

    def table(self, pilot: Any, *, needs_overall: bool = True) -> Table:
        """An Interval's table, with the patients needed wherever the pilot is large enough."""
        whole = getattr(pilot, "_whole", None) or pilot  # an adjustment needs every label
        columns = list(range(len(whole.labels) + 1))
        if whole is not pilot:
            columns = [whole.labels.index(pilot.labels[0])] * 2
        variances = _Variances.of(whole)
        distance, tails = self._distance(whole), self._tails(whole)
        sizes: list[tuple[int | None, int | None]] = []
        for column in columns:
            try:
                sizes.append(variances.sizes(column, distance, tails[column], self._power))
            except InputError:
                if needs_overall and len(sizes) == len(columns) - 1:
                    raise
                sizes.append((None, None))
        needed, with_allowance = map(list, zip(*sizes, strict=True))
        name, size = self._size
        aim = {name: size} | ({"power": self.power} if self.width is None else {})
        table: Table = pilot.to_table().with_settings(plan=aim)
        table = table.with_columns(patients_needed=needed, patients_with_allowance=with_allowance)
        return table.with_notes(_NOT_PLANNED) if None in needed else table

    @property
    def _power(self) -> float:
        """An interval reaches its limit when a test at that distance has even odds."""
        return self.power if self.width is None else 0.5

    def _distance(self, pilot: Any) -> float:
        """From the true value to what its interval must exclude."""
        sample, options, (name, size) = pilot._sample, pilot._options, self._size
        if abs(size) >= sample.bounds[1] - max(sample.bounds[0], 0):
            raise InputError(
                f"{self._option(name, size)} spans the whole range of {pilot.metric}. Give a "
                "fraction: 0.05 for five points.",
                kind="option",
            )
        if name == "width":
            if options.alternative != "two-sided":
                raise InputError(
                    f"A one-sided interval has no width. Leave out {option('alternative')}.",
                    kind="option",
                )
            return float(size / 2)
        if not sample.paired:
            raise InputError(
                f"{self._option('difference')} is for a comparison, from fx.compare. For one "
                f"score, pass {self._option('width')}.",
                kind="option",
            )
        distance = abs(size)
        if options.margin is not None:
            distance = options.margin + (size if sample.higher_is_better else -size)
        if distance <= 0:
            raise InputError(
                f"No study can show anything at {self._option(name, size)}. Give a true difference "
                f"other than 0, or one that lies within a {option('margin')} of non-inferiority.",
                kind="option",
            )
        return float(distance)

    def _tails(self, pilot: Any) -> Floats:
        """Each column's one-sided level. Labels that must hold together share it (Bonferroni)."""
        options = pilot._options
        tails = np.full(len(pilot.labels) + 1, options.tail)
        if options.adjust if self.width is None else options.simultaneous:
            tails[:-1] /= max(np.count_nonzero(~np.isnan(pilot.per_label)), 1)
        return tails


_NOT_PLANNED = Message(
    f"No study size is given for a label that has under {FEWEST_IN_A_PILOT} positive patients in "
    "this pilot, or shows no variation, nor for a mean that holds such a label.",
    "not_planned",
)


class _Variances(NamedTuple):
    """What a pilot shows of each column: the labels, and then the overall value."""

    names: list[str]
    n_patients: int
    deciding: Floats  # the patients that it rests on; for a mean, those of its rarest label
    in_mean: list[int]  # the labels that the overall value is a mean of
    of_patients: Floats  # the variance that falls as patients are added
    degrees: Floats  # of that variance
    lasting: Floats  # the variance that does not, as that between training runs
    lasting_degrees: Floats

    @classmethod
    def of(cls, pilot: Any) -> "_Variances":
        if not (hasattr(pilot, "_sample") and pilot._sample.resampled):
            raise InputError(
                "Planning needs the pilot's bootstrap resamples. Leave out "
                f"{option('delong', python='fx.delong or fx.mrmc')}, and keep "
                f"{option('n_resamples')} above 0.",
                kind="option",
            )
        sample, n_patients = pilot._sample.steadied, pilot.settings["n_groups"]
        deciding, shares = np.array(sample.spread.patients, float), sample.spread.shares
        in_mean = [] if shares is None else np.flatnonzero(shares > 0).tolist()
        if in_mean:
            deciding[-1] = deciding[in_mean].min()
        of_patients = sample.error**2
        lasting = np.maximum(sample.total_error**2 - of_patients, 0)
        if pilot.settings.get("allows_for_bias"):  # which widens the limits, and shrinks too
            plain = pilot.with_options(
                confidence_level=0.95, alternative="two-sided", simultaneous=False
            )
            widths = np.append(plain.per_label_high - plain.per_label_low, plain.high - plain.low)
            of_patients = np.fmax(of_patients, (widths / (2 * 1.96)) ** 2 - lasting)
        with np.errstate(divide="ignore"):
            degrees = np.minimum(1 / sample.per_degree, n_patients - 1)
        fewest = np.full(len(lasting), np.inf)
        for further in sample.further:
            fewest = np.minimum(fewest, further.degrees)
        names = [*map(repr, pilot.labels), "the overall value"]
        return cls(names, n_patients, deciding, in_mean, of_patients, degrees, lasting, fewest)

    def sizes(self, column: int, distance: float, tail: float, power: float) -> tuple[int, int]:
        """The patients needed, without and with the allowance."""
        self._check_size(column)
        variance, degrees = self.of_patients[column], self.degrees[column]
        if not variance > 1e-24:
            raise InputError(
                f"The pilot shows no variation in {self.names[column]}, so it cannot tell how many "
                "patients a study needs. Use a larger or harder pilot.",
                kind="small_pilot",
            )
        # Wilson and Hilferty's cube gives the chi-squared quantile over its degrees of freedom.
        shift = 2 / (9 * degrees)
        lowest = (1 - shift - float(normal_quantile(_ASSURANCE)) * math.sqrt(shift)) ** 3
        needed = self._patients_for(column, distance, tail, power)
        least = self.n_patients * FEWEST_IN_A_STUDY / self.deciding[column]
        return math.ceil(max(needed, least)), math.ceil(max(needed / lowest, least))

    def _check_size(self, column: int) -> None:
        if self.deciding[column] >= FEWEST_IN_A_PILOT:
            return
        columns, remedy = [column], "Use a larger pilot"
        if column == len(self.names) - 1 and self.in_mean:
            columns = [label for label in self.in_mean if self.deciding[label] < FEWEST_IN_A_PILOT]
            if len(columns) < len(self.in_mean):
                frequent = f"score.frequent_labels({FEWEST_IN_A_PILOT}, groups=...)"
                flag = option("min_patients", FEWEST_IN_A_PILOT, python=frequent)
                remedy += f", or plan for the mean over the commoner labels with {flag}"
        counts = (f"{self.deciding[label]:,.0f} for {self.names[label]}" for label in columns)
        raise InputError(
            f"The pilot is too small to plan from. It needs {FEWEST_IN_A_PILOT} patients who "
            f"decide the result (usually the positive ones), and has {listing(counts)}. {remedy}.",
            kind="small_pilot",
        )

    def _patients_for(self, column: int, distance: float, tail: float, power: float) -> float:
        per_patient, lasting = self.of_patients[column] * self.n_patients, self.lasting[column]

        def detectable(patients: float) -> float:
            variance = per_patient / patients + lasting

            def degrees(of_patients: float) -> float:  # Satterthwaite's
                doubt = (variance - lasting) ** 2 / of_patients
                return float(variance**2 / (doubt + lasting**2 / self.lasting_degrees[column]))

            # The new study's test has its own degrees of freedom, and the power rests on the
            # pilot's. With normal quantiles, plans fell about 3 points short of their power.
            of_pilot = self.degrees[column]
            of_study = min(of_pilot * patients / self.n_patients, JACKKNIFE_BLOCKS)
            multiples = t_quantile(
                [1 - tail, power], [degrees(max(of_study, 2)), degrees(of_pilot)]
            )
            return float(multiples.sum()) * math.sqrt(variance)

        if (least := detectable(_MOST_PATIENTS)) > distance:
            cause = (
                "The variation between runs, readers or chosen thresholds does not fall with more "
                "patients. Add to those, or aim for less."
                if lasting > 0
                else "Aim for less."
            )
            raise InputError(
                f"No number of patients is enough for {self.names[column]}: the aim would have to "
                f"be {least / distance:.3g} times as large. {cause}",
                kind="out_of_reach",
            )
        low, high = 1.0, float(_MOST_PATIENTS)
        while high > 1.00001 * low:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if detectable(middle) > distance else (low, middle)
        return high


class SampleSize(Tabular):
    """The size of a new study, from `Interval.plan`. It prints and saves as any result does.

    It counts patients like the pilot's, with as many images each and the same mix of findings.

    Attributes
    ----------
    patients : int
        The patients needed, if the pilot's variance is the true one.
    patients_with_allowance : int
        The same with an allowance for the pilot's own noise. It is enough after about four
        pilots in five, and `patients` after one in two.
    pilot_patients : int
        The patients in the pilot.
    sentence : str
        All of that in words, for a paper or a protocol.
    """

    patients: int
    patients_with_allowance: int
    pilot_patients: int
    sentence: str
    _table: Table

    def __init__(self, pilot: Any, aim: Aim) -> None:
        table = aim.table(pilot)
        self._set(
            _table=table,
            patients=table.rows[-1]["patients_needed"],
            patients_with_allowance=table.rows[-1]["patients_with_allowance"],
            pilot_patients=table.settings["n_groups"],
            sentence=plan_sentence(split(table.rows, table.settings)[0]),
        )

    def to_table(self) -> Table:
        """The pilot's table, with the patients needed for each label and for the overall value.

        Returns
        -------
        Table
            With the columns `patients_needed` and `patients_with_allowance`.

        Examples
        --------
        >>> import fastcxr as fx
        >>> plan = fx.auroc([0, 1] * 100, range(200)).bootstrap(rng=0).plan(width=0.05)
        >>> plan.to_table().rows[-1]["patients_needed"] == plan.patients
        True
        """
        return self._table
