"""Planning the size of a new study from a pilot: the aim, its checks, and the result."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_fraction, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Floats
from fastcxr.display.methods import plan_sentence
from fastcxr.display.series import split
from fastcxr.results.table import Table, Tabular
from fastcxr.stats.inference.sample_size import FEWEST_IN_A_PILOT, PilotVariances

DEFAULT_POWER = 0.8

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
        variances = _variances_of(whole)
        names = [*map(repr, whole.labels), "the overall value"]
        distance = self._distance(whole)
        tails = self._tails(whole)
        sizes: list[tuple[int | None, int | None]] = []
        for column in columns:
            try:
                sizes.append(_sizes(variances, names, column, distance, tails[column], self._power))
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
        sample, options = pilot._sample, pilot._options
        name, size = self._size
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


def _variances_of(pilot: Any) -> PilotVariances:
    if not (hasattr(pilot, "_sample") and pilot._sample.resampled):
        raise InputError(
            "Planning needs the pilot's bootstrap resamples. Leave out "
            f"{option('delong', python='fx.delong or fx.mrmc')}, and keep "
            f"{option('n_resamples')} above 0.",
            kind="option",
        )
    widths = None
    if pilot.settings.get("allows_for_bias"):
        plain = pilot.with_options(
            confidence_level=0.95, alternative="two-sided", simultaneous=False
        )
        widths = np.append(plain.per_label_high - plain.per_label_low, plain.high - plain.low)
    return PilotVariances.of(pilot._sample, pilot.settings["n_groups"], widths)


def _check_pilot(pilot: PilotVariances, names: Sequence[str], column: int) -> None:
    """A column needs enough patients, and some variation among them."""
    if pilot.deciding[column] < FEWEST_IN_A_PILOT:
        columns, remedy = [column], "Use a larger pilot"
        if column == len(names) - 1 and pilot.in_mean:
            columns = [at for at in pilot.in_mean if pilot.deciding[at] < FEWEST_IN_A_PILOT]
            if len(columns) < len(pilot.in_mean):
                frequent = f"score.frequent_labels({FEWEST_IN_A_PILOT})"
                flag = option("min_patients", FEWEST_IN_A_PILOT, python=frequent)
                remedy += f", or plan for the mean over the commoner labels with {flag}"
        counts = (f"{pilot.deciding[at]:,.0f} for {names[at]}" for at in columns)
        raise InputError(
            f"The pilot is too small to plan from. It needs {FEWEST_IN_A_PILOT} patients who "
            f"decide the result (usually the positive ones), and has {listing(counts)}. {remedy}.",
            kind="small_pilot",
        )
    if not pilot.of_patients[column] > 1e-24:
        raise InputError(
            f"The pilot shows no variation in {names[column]}, so it cannot tell how many "
            "patients a study needs. Use a larger or harder pilot.",
            kind="small_pilot",
        )


def _sizes(
    pilot: PilotVariances,
    names: Sequence[str],
    column: int,
    distance: float,
    tail: float,
    power: float,
) -> tuple[int, int]:
    """The patients needed, without and with the allowance, or an error that says why not."""
    _check_pilot(pilot, names, column)
    if (least := pilot.smallest_detectable(column, tail, power)) > distance:
        cause = (
            "The variation between runs, readers or chosen thresholds does not fall with more "
            "patients. Add to those, or aim for less."
            if pilot.lasting[column] > 0
            else "Aim for less."
        )
        raise InputError(
            f"No number of patients is enough for {names[column]}: the aim would have to "
            f"be {least / distance:.3g} times as large. {cause}",
            kind="out_of_reach",
        )
    return pilot.sizes(column, distance, tail, power)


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
