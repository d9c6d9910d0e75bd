"""What can be measured on a batch of maps, whether they are small or as large as their images."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Floats, Ints
from fastcxr.localization.inputs.loaded_maps import LoadedMaps
from fastcxr.localization.inputs.regions import Regions

Interpolation = Literal["bilinear", "nearest", "nearest-exact"]

# Halvings that bring an interval below the rounding error of its ends.
HALVINGS = 64

# The least and the greatest pixel lie exactly on a step, where rounding could move them a level.
STEP_MARGIN = 1e-12


def bin_edges(bins: int) -> Floats:
    """A min-max scaled value above entry k - 1 is k / `bins` or more."""
    return np.minimum(np.nextafter(np.arange(1, bins + 1) / bins, 0), 1 - STEP_MARGIN)


class Extremes(NamedTuple):
    low: Floats  # (jobs,); one of the two is not finite if any value is not
    high: Floats
    peak: Ints  # (jobs, 2): the x and y of the first greatest pixel, in reading order

    def unscale(self, fractions: Floats) -> Floats:
        """(jobs, k): the raw values above which the min-max scaled map is above `fractions`."""
        cuts = np.empty((len(self.low), fractions.shape[-1]))
        cuts[:] = fractions
        _unscale(self.low, self.high, cuts)
        return cuts


@kernel(writes="cuts")
def _unscale(low: Floats, high: Floats, cuts: Floats) -> None:
    # Found by halving, because low + fraction * span can round to the other side of a value
    # that many pixels share, such as 51 of 255 at 0.2.
    for job in range(len(cuts)):
        span = high[job] - low[job]
        for k in range(cuts.shape[1]):
            under, over = low[job], high[job]
            if not (span > 0 and cuts[job, k] < 1):
                under = np.inf
            elif cuts[job, k] > 0:
                guess, slack = under + cuts[job, k] * span, 1e-15 * max(abs(under), abs(over))
                under, over = max(under, guess - slack), min(over, guess + slack)
                for _ in range(HALVINGS // 2):
                    middle = under + (over - under) / 2
                    if middle <= under or middle >= over:
                        break
                    if (middle - low[job]) / span > cuts[job, k]:
                        over = middle
                    else:
                        under = middle
            cuts[job, k] = under


@helper
def cuts_below(value: float, cuts: Floats, guess: int) -> int:
    """How many of the rising cuts a value is above, found by stepping from a guess."""
    while guess < len(cuts) and cuts[guess] < value:
        guess += 1
    while guess > 0 and cuts[guess - 1] >= value:
        guess -= 1
    return guess


class MapPixels(ABC):
    """The pixels of a batch of maps at the size of their images, and what can be counted on them.

    Job j is `maps[j]` on an image of `sizes[j]`. A cut is a raw value: the pixels above it
    are predicted.
    """

    maps: LoadedMaps
    sizes: Ints

    @abstractmethod
    def extremes(self) -> Extremes: ...

    @abstractmethod
    def count(self, cuts: Floats, regions: Regions) -> Ints:
        """(jobs, 2, k): the pixels above each rising cut, in all and within the job's region."""

    def survey(self, cuts: Floats, regions: Regions) -> tuple[Extremes, Ints]:
        """`extremes` and `count` together, for cuts that are known beforehand."""
        return self.extremes(), self.count(cuts, regions)

    @abstractmethod
    def histograms(self, extremes: Extremes, bins: int, regions: Regions) -> Ints:
        """(jobs, 2, bins + 2): the pixels by their min-max scaled value; all, and in the region.

        First come those at exactly 0, then the others in `bins` equal bins, then those at 1.
        """

    @abstractmethod
    def moments(self, regions: Regions) -> Floats:
        """(jobs, 2, 2): the sum of the pixels and of their squares; all, and in the region.

        The map's middle value is first subtracted, so that a large mean costs no digits.
        """

    @abstractmethod
    def cuts_for_area(self, pixels: Ints, extremes: Extremes) -> Floats:
        """(jobs, k): the lowest cuts that leave at most `pixels` above them."""

    @abstractmethod
    def runs(self, job: int, cut: float) -> Ints: ...

    @abstractmethod
    def values(self, job: int) -> Floats:
        """The map at the size of its image."""

    def no_regions(self) -> Regions:
        return Regions.empty(len(self.sizes))


def middle_values(maps: LoadedMaps) -> Floats:
    return maps.at(maps.shape[0] // 2, maps.shape[1] // 2).astype(np.float64)
