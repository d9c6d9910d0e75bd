"""Stretching maps over their windows on the image, less any padding or border of NaN."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.image_sizes import as_xyxy
from fastcxr.localization.regions import sides_of
from fastcxr.localization.surfaces import Enlarged, FullSize, Interpolation, Surface

Nan = Literal["raise", "outside"]


@dataclass(frozen=True)
class Enlarging:
    interpolation: Interpolation
    align_corners: bool = False
    nan: Nan = "raise"

    def __post_init__(self) -> None:
        check_choice("interpolation", self.interpolation, get_args(Interpolation))
        check_choice("nan", self.nan, get_args(Nan))
        if self.align_corners and self.interpolation != "bilinear":
            raise InputError(
                f"{option('align_corners', True)} only applies to "
                f"{option('interpolation', 'bilinear')}.",
                kind="option",
            )

    def surfaces(
        self, maps: Array, which: Ints, windows: Ints, sizes: Ints
    ) -> Iterator[tuple[slice, Surface, Ints]]:
        """Some of the jobs at a time: which, their surface, and the pixels (xyxy) that it has."""
        seen = in_image(windows, sizes)
        bordered = self.nan == "outside" and np.isnan(maps[which, 0, 0] + maps[which, -1, -1]).any()
        padded = (seen != windows).any() and (sides_of(windows) == maps.shape[1:]).all()
        if not (bordered or padded):
            yield slice(0, len(which)), self._surface(maps, which, windows, seen), seen
            return
        for job, position in enumerate(which):
            one, window, size = maps[position], windows[job : job + 1], sizes[job : job + 1]
            if bordered:
                one, window = _without_border(one, window, size)
            seen = in_image(window, size)
            if (sides_of(window) == one.shape).all():
                left, top, right, bottom = (seen - np.tile(window[:, :2], 2))[0]
                one, window = one[top:bottom, left:right], seen
            alone = np.ascontiguousarray(one)[None], np.zeros(1, np.intp)
            yield slice(job, job + 1), self._surface(*alone, window, seen), seen

    def _surface(self, maps: Array, which: Ints, windows: Ints, seen: Ints) -> Surface:
        if (sides_of(windows) == maps.shape[1:]).all():
            return FullSize(maps, which, sides_of(windows))
        return Enlarged(maps, which, windows, seen, self.interpolation, self.align_corners)


def in_image(windows: Ints, sizes: Ints) -> Ints:
    inside: Ints = np.minimum(np.maximum(windows, 0), as_xyxy(sizes))
    return inside


def _without_border(one: Array, window: Ints, size: Ints) -> tuple[Array, Ints]:
    """The inside of a map and its window. A map with NaN elsewhere keeps it, and is refused."""
    y, x = np.array(one.shape) // 2
    if np.isnan(one[y, x]):
        y, x = np.unravel_index(np.argmin(np.isnan(one)), one.shape)
    across, down = np.flatnonzero(~np.isnan(one[y])), np.flatnonzero(~np.isnan(one[:, x]))
    if not len(across):
        return one, window
    left, top, right, bottom = inside = np.array([across[0], down[0], across[-1] + 1, down[-1] + 1])
    strips = one[:top], one[bottom:], one[top:bottom, :left], one[top:bottom, right:]
    scale = as_xyxy(sides_of(window) / one.shape)
    inner = np.tile(window[:, :2], 2) + np.round(inside * scale).astype(np.int64)
    if not (
        all(np.isnan(strip).all() for strip in strips) and sides_of(in_image(inner, size)).all()
    ):
        return one, window
    return one[top:bottom, left:right], inner
