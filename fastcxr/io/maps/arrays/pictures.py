"""Maps and masks that were saved as pictures: PNG, JPEG, TIFF and the like."""

import functools
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Bools
from fastcxr.data.image_sizes import check_sides
from fastcxr.io.formats.sources import opened
from fastcxr.localization.inputs.masks import COLOURED

PICTURE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".webp",
    ".pgm",
    ".pbm",
)

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_LOSSY = ("JPEG", "MPO", "WEBP")
_GREY_MODES = ("1", "L", "I", "I;16", "I;16L", "I;16B", "F")
_ORIENTATION = 0x0112  # in EXIF
_JPEG_BLOCK = 8
_OPAQUE = 0xFF000000  # the least such pixel, with its four channels as one number


class StoredPicture:
    """Read when its turn comes: as a map, or as a mask of the class indexes `classes`."""

    def __init__(self, path: Path, classes: Collection[int] | None = None) -> None:
        self._path = path
        self._classes = classes

    def as_mask(self, classes: Collection[int] = ()) -> "StoredPicture":
        return StoredPicture(self._path, classes)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from PIL import Image

        with opened(self._path) as stream:
            try:
                picture = Image.open(stream, formats=_FORMATS)
                check_sides(picture.height, picture.width, str(self._path))
                yield picture
            except InputError:
                raise
            except Image.DecompressionBombError:
                raise self._error("has too many pixels. Save it as .npy", "too_large") from None
            except (OSError, SyntaxError, ValueError, EOFError):
                raise self._error(
                    "is damaged, or no picture. Save it again", "damaged_file"
                ) from None

    def _error(self, problem: str, kind: str) -> InputError:
        return InputError(f"{self._path} {problem}.", kind=kind)

    @functools.cached_property
    def _header(self) -> tuple[int, int, str]:
        with self._opened() as picture:
            return picture.height, picture.width, picture.mode

    @property
    def shape(self) -> tuple[int, ...]:
        return self._header[:2]

    @property
    def is_grey(self) -> bool:
        """Whether the header alone shows that it has no colours."""
        return self._header[2] in _GREY_MODES

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        with self._opened() as picture:
            self._check(picture)
            is_lossy = picture.format in _LOSSY
            if picture.mode in _GREY_MODES:
                pixels = np.asarray(picture.convert("L") if picture.mode == "1" else picture)
            elif self._classes is not None and _indexes_are_meant(picture, self._classes):
                return np.asarray(picture)
            else:
                pixels = _without_needless_channels(np.asarray(picture.convert("RGBA")))
        if self._classes is None:
            return pixels if pixels.ndim == 2 else self._greys(pixels)
        return self._mask(pixels, is_lossy)

    def _check(self, picture: Any) -> None:
        """Refuse what Pillow would read only in part."""
        layout = str([tile[-1] for tile in picture.tile[:1]])
        if picture.mode not in _GREY_MODES and any(f";16{order}" in layout for order in "BLN"):
            problem = "has colour channels of 16 bits. Save it with one channel, or as .npy"
            raise self._error(problem, "coloured_map")
        if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:
            problem = f"has {picture.n_frames} pages. Save each map or mask in a file of its own"
            raise self._error(problem, "array_shape")
        if picture.getexif().get(_ORIENTATION, 1) not in (0, 1):
            problem = "is marked as turned, which only some programs heed. Save it upright"
            raise self._error(problem, "two_readings")

    def _greys(self, rgba: Array) -> Array:
        grey, alpha = rgba[..., 0], rgba[..., 3]
        if (rgba[..., 1:3] == grey[..., None]).all() and (alpha == alpha[0, 0]).all():
            return grey
        as_mask = option("masks", python="use mask_overlap", flag="pass --masks")
        raise self._error(
            "has colours or transparency, from which its values cannot be recovered. Save the "
            f"values themselves, as .npy or in greys. If it is a mask, {as_mask}",
            "coloured_map",
        )

    def _mask(self, pixels: Array, is_lossy: bool) -> Array:
        """Greys as they are, unless they are one region with soft edges."""
        if pixels.ndim == 3:
            if (drawn := _one_colour_on_black(pixels)) is not None:
                colours, is_second = drawn
                first, second = self._mask(colours, is_lossy)[0]
                return np.asarray(is_second * second if second else ~is_second * first)
            pixels = _on_black(pixels)
            if (pixels != pixels[..., :1]).any():
                return self._one_colour(pixels, is_lossy)
            pixels = pixels[..., 0]
        if self._classes or pixels.dtype.kind != "u" or _has_two_values(pixels):
            return pixels
        inside = _within_soft_edges(pixels, np.iinfo(pixels.dtype).max, is_lossy)
        return pixels if inside is None else inside.view(np.uint8)

    def _one_colour(self, rgb: Array, is_lossy: bool) -> Array:
        """Filled with its colour, so that masks in two colours are not taken for one finding."""
        brightness = rgb.max(axis=2)
        inside: Bools | None = brightness > 0
        if is_sharp := _has_two_values(brightness):
            colours = rgb[brightness > 0]
        else:
            full = np.median(brightness[brightness > brightness.max() / 2])
            inside = _within_soft_edges(brightness, float(full), is_lossy)
            # JPEG smears colours over a few pixels at an edge.
            core = np.zeros_like(brightness, bool) if inside is None else ~_near(~inside, 3)
            colours = rgb[core if core.any() else brightness == brightness.max()]
        hues = colours / colours.max(axis=1, keepdims=True)
        if (
            inside is None
            or self._classes
            or np.ptp(hues, axis=0).max() > (0 if is_sharp else 1 / 3)
        ):
            raise self._error(
                "is not one colour on black. Save a mask for each finding, or class indexes in "
                "greys or in a palette",
                "coloured_map",
            )
        red, green, blue = np.minimum(np.rint(2 * hues.mean(axis=0)) * 128, 255).astype(int)
        return inside * np.int32(COLOURED + (red << 16) + (green << 8) + blue)


def _without_needless_channels(rgba: Array) -> Array:
    """The greys alone, if the picture is opaque and has no colours."""
    packed = rgba.view("<u4")[..., 0]
    # In a grey, red equals green and green equals blue.
    is_grey = packed.min() >= _OPAQUE and not (packed ^ (packed >> 8)).astype(np.uint16).any()
    return packed.astype(np.uint8) if is_grey else rgba


def _one_colour_on_black(rgba: Array) -> tuple[Array, Bools] | None:
    """For a picture of two colours, of which one paints nothing: the two as a picture of 1 x 2,
    and where the second is. Those two pixels then settle what the whole is read as.
    """
    packed = rgba.view("<u4")[..., 0]
    is_second = packed != packed[0, 0]
    second = packed.flat[np.argmax(is_second)]
    if packed.size <= 2 or (is_second & (packed != second)).any():
        return None
    colours = np.array([[[packed[0, 0]], [second]]], "<u4").view(np.uint8)
    return None if _on_black(colours).any(axis=2).all() else (colours, is_second)


def _on_black(rgba: Array) -> Array:
    """(h, w, 3): what is painted. A region may be drawn by its opacity alone."""
    rgb, alpha = rgba[..., :3], rgba[..., 3:]
    is_plain = (rgb == rgb[0, 0]).all()
    if (alpha == alpha[0, 0]).all():
        return rgb * 0 if is_plain and not alpha.any() else rgb
    painted = (rgb * alpha.astype(np.uint16) // 255).astype(np.uint8)
    return painted if painted.any() else np.repeat(alpha, 3, axis=2)


def _indexes_are_meant(picture: Any, classes: Collection[int]) -> bool:
    """Programs that compress a picture put its palette in any order, so what it shows comes first.

    The indexes count where the colours only stand for them, as in PASCAL VOC.
    """
    if picture.mode != "P":
        return False
    used = np.flatnonzero(picture.histogram())
    swatches = picture.crop((0, 0, len(used), 1))
    swatches.putdata(used.tolist())
    colours = np.asarray(swatches.convert("RGBA"))[0]
    if len(np.unique(colours, axis=0)) < len(used):
        return True
    if (colours[:, :3] == colours[:, :1]).all():
        return bool(classes) and not {*colours[:, 0].tolist()} <= {0, *classes}
    is_background = ~colours[:, :3].any(axis=1) | (colours[:, 3] == 0)
    return bool(classes) or not is_background[used > 0].any()


def _has_two_values(pixels: Array) -> bool:
    return np.count_nonzero(pixels) in (0, np.count_nonzero(pixels == pixels.max()))


def _within_soft_edges(greys: Array, full: float, is_lossy: bool) -> Bools | None:
    """The pixels above half, if the greys are only the blur between a region and its background.

    None for class indexes, whose greys lie flat, and for a map, whose greys lie anywhere.
    """
    inside = greys > full / 2
    dark = greys < full / 8
    light = greys > full * 3 / 4
    middle = ~dark & ~light
    reach = max(_JPEG_BLOCK, min(greys.shape) // 64)
    if min(greys.shape) < _JPEG_BLOCK or not light.any() or 2 * middle.sum() > middle.size:
        return None
    if (middle & ~(_near(dark, reach) & _near(light, reach))).any():
        return None
    flat = np.zeros_like(inside)
    across = (greys[:, :-2] == greys[:, 1:-1]) & (greys[:, 1:-1] == greys[:, 2:])
    down = (greys[:-2, 1:-1] == greys[1:-1, 1:-1]) & (greys[1:-1, 1:-1] == greys[2:, 1:-1])
    flat[1:-1, 1:-1] = across[:-2] & across[1:-1] & across[2:] & down
    if (flat & middle).any():
        return None
    # Compression leaves a few faint patches beside an edge. A faint class fills an area.
    faint = np.count_nonzero(flat & (greys != 0) & (greys != greys.max()) & (greys != full))
    edge = np.count_nonzero(np.diff(inside, axis=0)) + np.count_nonzero(np.diff(inside, axis=1))
    return inside if is_lossy or 8 * faint < edge else None


def _near(region: Bools, reach: int) -> Bools:
    """The pixels within `reach` rows and columns of the region."""
    grown = region.copy()
    for view in (grown, grown.T):
        covered = 0
        while covered < reach:
            step = min(covered + 1, reach - covered)
            view[step:] |= view[:-step]
            view[:-step] |= view[step:]
            covered += step
    return grown
