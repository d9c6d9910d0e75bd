"""The patients that a new study needs, from the variance that a pilot's resamples show.

That variance falls in proportion to the patients, whatever the metric and however many images
each patient has. Resampling to the new size predicts no better.
"""

import math
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.types import Floats
from fastcxr.stats.engine.resample import JACKKNIFE_BLOCKS
from fastcxr.stats.inference.distributions import normal_quantile, t_quantile
from fastcxr.stats.inference.sample import Sample

# In simulation, pilots with about 40 positive patients reached the power they aimed at, and
# pilots with 7 reached half of it.
FEWEST_IN_A_PILOT = 40
# With fewer positive patients the default limits are widened, which scaling does not foresee.
FEWEST_IN_A_STUDY = 50
# The allowance takes the upper confidence limit of the pilot's variance at this level.
_ASSURANCE = 0.8
_MOST_PATIENTS = 10**9


class PilotVariances(NamedTuple):
    """What a pilot shows of each column: the labels, and then the overall value."""

    n_patients: int
    deciding: Floats  # the patients that it rests on; for a mean, those of its rarest label
    in_mean: list[int]  # the labels that the overall value is a mean of
    of_patients: Floats  # the variance that falls as patients are added
    degrees: Floats  # of that variance
    lasting: Floats  # the variance that does not, as that between training runs
    lasting_degrees: Floats

    @classmethod
    def of(cls, drawn: Sample, n_patients: int, widths: Floats | None = None) -> "PilotVariances":
        """`widths` are those of 95% limits that allow for a bias, which shrinks with size too."""
        sample = drawn.corrected
        assert sample.small_sample is not None
        deciding = np.array(sample.small_sample.patients, float)
        shares = sample.small_sample.shares
        in_mean = [] if shares is None else np.flatnonzero(shares > 0).tolist()
        if in_mean:
            deciding[-1] = deciding[in_mean].min()
        of_patients = sample.error**2
        lasting = np.maximum(sample.total_error**2 - of_patients, 0)
        if widths is not None:
            of_patients = np.fmax(of_patients, (widths / (2 * 1.96)) ** 2 - lasting)
        with np.errstate(divide="ignore"):
            degrees = np.minimum(1 / sample.influence.per_degree, n_patients - 1)
        fewest = np.full(len(lasting), np.inf)
        for extra in sample.extra_variances:
            fewest = np.minimum(fewest, extra.degrees)
        return cls(n_patients, deciding, in_mean, of_patients, degrees, lasting, fewest)

    def detectable(self, column: int, patients: float, tail: float, power: float) -> float:
        """The smallest distance that a study of so many patients detects, at that power."""
        lasting = self.lasting[column]
        variance = self.of_patients[column] * self.n_patients / patients + lasting

        def degrees(of_patients: float) -> float:  # Satterthwaite's
            doubt = (variance - lasting) ** 2 / of_patients
            return float(variance**2 / (doubt + lasting**2 / self.lasting_degrees[column]))

        # The new study's test has its own degrees of freedom, and the power rests on the
        # pilot's. With normal quantiles, plans fell about 3 points short of their power.
        of_pilot = self.degrees[column]
        of_study = min(of_pilot * patients / self.n_patients, JACKKNIFE_BLOCKS)
        multiples = t_quantile([1 - tail, power], [degrees(max(of_study, 2)), degrees(of_pilot)])
        return float(multiples.sum()) * math.sqrt(variance)

    def smallest_detectable(self, column: int, tail: float, power: float) -> float:
        """The same with any number of patients."""
        return self.detectable(column, _MOST_PATIENTS, tail, power)

    def sizes(self, column: int, distance: float, tail: float, power: float) -> tuple[int, int]:
        """The patients needed, without and with the allowance for the pilot's noise."""
        too_few, enough = 1.0, float(_MOST_PATIENTS)
        while enough > 1.00001 * too_few:
            middle = math.sqrt(too_few * enough)
            if self.detectable(column, middle, tail, power) > distance:
                too_few = middle
            else:
                enough = middle
        # Wilson and Hilferty's cube gives the chi-squared quantile over its degrees of freedom.
        shift = 2 / (9 * self.degrees[column])
        lowest = (1 - shift - float(normal_quantile(_ASSURANCE)) * math.sqrt(shift)) ** 3
        least = self.n_patients * FEWEST_IN_A_STUDY / self.deciding[column]
        return math.ceil(max(enough, least)), math.ceil(max(enough / lowest, least))
