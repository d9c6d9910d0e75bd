"""How a model saw its images: resized, padded and cropped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_fraction, check_integer
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Bools, Floats, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.image_sizes import MAX_SIDE, as_xyxy, check_scale, image_sizes
from fastcxr.data.wording import Words

_SIZE_PARAMETER = """
image_size : int, (height, width), array-like of shape (boxes, 2) or mapping
    The size of the original images: one for all, one for each box, or by image id.
"""


@dataclass(frozen=True, kw_only=True)
class Frame:
    """How the model saw each image: resized, then padded, then cropped at its centre.

    Pass it as `frame=`, and predicted maps, masks and boxes are taken to lie on the model's
    input, while the truth lies on the original image.

    Parameters
    ----------
    resize : int or (height, width), optional
        One number is the new length of the shorter side, as in torchvision's `Resize`. A pair
        stretches the image to that size.
    pad : bool, default False
        Letterbox the image: keep its proportions, fit it inside `resize` (a square, if that is
        one number or is not given), and fill the rest equally on both sides.
    crop : int or (height, width), optional
        The size of a centre crop, in the pixels of the resized image.
    min_visible : float, optional
        By default the truth stays whole, so a finding that is cropped away is a miss. With this,
        the truth is cropped as the image was, and a true region is left out if a smaller share
        of it remains, or nothing. ChEX uses 0.1.
    crop_first : bool, optional
        True if the crop was cut in the image's own pixels and then resized, and False if it was
        cut from the resized image, as by torchvision's `Resize` and `CenterCrop`. Rounding puts
        the two up to one pixel of the model's input apart. By default it is True where `crop`
        equals `resize`: the central square of ChEX and of torchxrayvision.

    Examples
    --------
    >>> import fastcxr as fx
    >>> letterbox = fx.Frame(resize=100, pad=True)
    >>> found = fx.Boxes([[0, 25, 50, 75]], format="xyxy")
    >>> letterbox.to_image(found, image_size=(500, 1000)).xyxy.tolist()
    [[0.0, 0.0, 500.0, 500.0]]
    """

    resize: int | tuple[int, int] | None = None
    pad: bool = False
    crop: int | tuple[int, int] | None = None
    min_visible: float | None = None
    crop_first: bool | None = None

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {name: _sides(name, getattr(self, name)) for name in _SIDES}
        if self.pad not in (True, False):
            raise InputError(f"{option('pad', self.pad)} must be True or False.", kind="option")
        if self.crop_first is not None:
            if self.crop_first not in (True, False) or self.crop is None or self.pad:
                raise InputError(
                    f"{_CROP_ORDER} says how a centre crop was cut. Pass it with "
                    f"{option('crop')} and without {option('pad')}, or leave it out.",
                    kind="option",
                )
            checked["crop_first"] = bool(self.crop_first)
        if self.min_visible is not None:
            checked["min_visible"] = check_fraction("min_visible", self.min_visible)
        for name, value in (checked | {"pad": bool(self.pad)}).items():
            object.__setattr__(self, name, value)

    @with_parameters(_SIZE_PARAMETER)
    def to_image(self, boxes: Boxes, image_size: ArrayLike) -> Boxes:
        """Carry boxes from the model's input to the original image.

        Parameters
        ----------
        boxes : Boxes
            In the pixels of the model's input, or in fractions of it.

        Returns
        -------
        Boxes
            In the same unit on the image, as corners. What lay in the padding is cut off.

        Examples
        --------
        >>> import fastcxr as fx
        >>> found = fx.Boxes([[0, 0, 224, 112]], format="xyxy")
        >>> fx.Frame(resize=256, crop=224).to_image(found, 1024).xyxy.tolist()
        [[64.0, 64.0, 960.0, 512.0]]
        """
        sizes = _sizes_of(boxes, image_size)
        check_on_input(self, boxes, sizes)
        return on_image(self, boxes, sizes)

    @with_parameters(_SIZE_PARAMETER)
    def to_model(self, boxes: Boxes, image_size: ArrayLike) -> Boxes:
        """Carry boxes from the original image to the model's input.

        Parameters
        ----------
        boxes : Boxes
            In the pixels of the image, or in fractions of it.

        Returns
        -------
        Boxes
            In the same unit on the model's input, as corners, and cut to the crop. Those of which
            nothing remains, or less than `min_visible`, are left out.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth = fx.Boxes([[0, 0, 512, 512], [0, 0, 60, 60]], format="xyxy")
        >>> fx.Frame(resize=256, crop=224).to_model(truth, 1024).xyxy.tolist()
        [[0.0, 0.0, 112.0, 112.0]]
        """
        moved, kept = cropped(self, boxes, _sizes_of(boxes, image_size))
        return moved[kept]


_SIDES = ("resize", "crop")
_CROP_ORDER = option(
    "crop_first", python="crop_first=, True or False,", flag="--crop-first or --resize-first"
)


def _sides(name: str, value: Any) -> Any:
    if value is None or np.ndim(value) == 0:
        return None if value is None else check_integer(name, value, 1, MAX_SIDE)
    if len(value) != 2:
        raise InputError(f"{option(name, value)} must be one side, or (height, width).")
    return tuple(check_integer(name, side, 1, MAX_SIDE) for side in value)


def as_frame(frame: object) -> Frame:
    """No frame means that the model saw the whole image."""
    if frame is not None and not isinstance(frame, Frame):
        raise InputError(f"frame is a {type(frame).__name__}. Pass fx.Frame(resize=, crop=, pad=).")
    return frame or Frame()


def crops_first(frame: Frame) -> bool:
    if frame.crop_first is not None:
        return frame.crop_first
    is_square = isinstance(frame.resize, int) and frame.crop in (frame.resize, (frame.resize,) * 2)
    return is_square and not frame.pad


def view(frame: Frame, sizes: Ints) -> tuple[Floats, Ints]:
    """Where the model's input lies on each image, as xyxy, and its (height, width) in pixels.

    Padding reaches past the image's edges.
    """
    if frame.pad:
        longer = sizes.max(axis=1, keepdims=True)
        sides = np.broadcast_to(longer if frame.resize is None else frame.resize, sizes.shape)
        scale = (sides / sizes).min(axis=1, keepdims=True)
        resized = np.maximum(np.round(sizes * scale), 1).astype(np.int64)
    elif isinstance(frame.resize, int):
        sides = resized = frame.resize * sizes // sizes.min(axis=1, keepdims=True)
    else:
        sides = resized = np.broadcast_to(frame.resize or sizes, sizes.shape)
    first = -((sides - resized) // 2)
    if frame.crop is not None:
        kept = np.broadcast_to(frame.crop, sizes.shape)
        if (too_small := (sides < kept).any(axis=1)).any():
            height, width = sides[np.argmax(too_small)]
            raise InputError(
                f"{option('crop', frame.crop)} does not fit in {height} x {width} pixels. Give it "
                f"in the pixels of the resized image, as in {option('resize', 256)} with "
                f"{option('crop', 224)}."
            )
        if crops_first(frame):
            return _centred(frame, sizes, kept), kept
        first, sides = first + np.round((sides - kept) / 2), kept
    corners = np.hstack([first[:, ::-1], (first + sides)[:, ::-1]])
    return corners * as_xyxy(sizes) / as_xyxy(resized), sides


def _centred(frame: Frame, sizes: Ints, crop: Ints) -> Floats:
    """The crop in the image's own pixels, with equal margins on both sides."""
    before = sizes.min(axis=1, keepdims=True) if isinstance(frame.resize, int) else sizes
    span = np.maximum(crop * before // np.asarray(frame.resize or sizes), 1)
    first = (sizes - span) / 2
    return np.hstack([first[:, ::-1], (first + span)[:, ::-1]])


def pixel_windows(frame: Frame, sizes: Ints) -> Ints:
    """(n, 4): the same place, rounded to the image's pixels."""
    if frame.crop is None and not frame.pad:
        return np.hstack([np.zeros_like(sizes), sizes[:, ::-1]])
    to_pixel = np.floor if crops_first(frame) else np.round  # an odd margin's pixel goes last
    window = to_pixel(view(frame, sizes)[0]).astype(np.int64)
    first = np.minimum(window[:, :2], sizes[:, ::-1] - 1)
    return np.hstack([first, np.maximum(window[:, 2:], first + 1)])


def check_on_input(frame: Frame, boxes: Boxes, sizes: Ints) -> None:
    remedy = (
        f"Check {option('resize')} and {option('crop')}, or leave them out if the boxes lie on "
        "the original image"
    )
    check_scale(boxes, view(frame, sizes)[1], lambda _: "A box", remedy, on_input=True)


def on_image(frame: Frame, boxes: Boxes, sizes: Ints) -> Boxes:
    """From the model's input, without what lies in its padding."""
    window, sides = view(frame, sizes)
    fractions = boxes.xyxy / (1 if boxes.normalized else as_xyxy(sides))
    corner, span = _corner_and_span(window)
    pixels = (corner + fractions * span).clip(0, as_xyxy(sizes))
    return with_corners(boxes, pixels / as_xyxy(sizes) if boxes.normalized else pixels)


def cropped(frame: Frame, boxes: Boxes, sizes: Ints) -> tuple[Boxes, Bools]:
    """Every box on the model's input, and whether enough of it remains there."""
    window, sides = view(frame, sizes)
    corner, span = _corner_and_span(window)
    whole = (boxes.xyxy * (as_xyxy(sizes) if boxes.normalized else 1) - corner) / span
    inside = whole.clip(0, 1)
    before, after = ((box[:, 2:] - box[:, :2]).prod(axis=1) for box in (whole, inside))
    moved = with_corners(boxes, inside if boxes.normalized else inside * as_xyxy(sides))
    return moved, ~is_hidden(frame, before, after)


def is_hidden(frame: Frame, area: Floats, visible: Floats) -> Bools:
    """Whether too little of each region remains. An empty one loses nothing."""
    least = (frame.min_visible or 0.0) * area * (1 - 1e-9)  # exactly that share is enough
    hidden: Bools = (area > 0) & ((visible == 0) | (visible < least))
    return hidden


def _corner_and_span(window: Floats) -> tuple[Floats, Floats]:
    return np.tile(window[:, :2], 2), np.tile(window[:, 2:] - window[:, :2], 2)


def _sizes_of(boxes: Boxes, image_size: ArrayLike) -> Ints:
    if not isinstance(boxes, Boxes):
        raise InputError(f"boxes is a {type(boxes).__name__}. Pass fx.Boxes(..., format=).")
    return image_sizes(image_size, boxes.image, len(boxes))


def with_corners(boxes: Boxes, corners: Floats) -> Boxes:
    kept = ("label", "image", "query", "score", "crowd", "radiologist", "normalized")
    moved = Boxes(corners, format="xyxy", **{name: getattr(boxes, name) for name in kept})
    return moved.with_cohort(boxes.cohort)


def frame_settings(frame: Frame) -> dict[str, Any]:
    """What a result records of its frame."""
    if frame == Frame():
        return {}
    settings: dict[str, Any] = {"resize": frame.resize, "pad": True, "crop": frame.crop}
    if not frame.pad:
        del settings["pad"]
    if crops_first(frame):
        settings["crop_first"] = True
    if frame.min_visible is not None:
        settings["min_visible"] = frame.min_visible
    return settings


def _pixels(template: str) -> Callable[[Any], str]:
    return lambda size: template.format(
        " x ".join(map(str, size)) if isinstance(size, tuple) else size
    )


def frame_words(predictions: str) -> Words:
    """For the settings of a frame, where `predictions` are "maps", say."""
    return {
        "resize": _pixels("images resized to {} pixels"),
        "pad": {True: "images padded to keep their proportions"},
        "crop": _pixels(predictions + " covering a centre crop of {} pixels"),
        "crop_first": {True: "the crop cut before resizing"},
        "min_visible": lambda share: (
            "true regions cropped alike"
            + (f", and left out if under {share * 100:.4g}% remained" if share else "")
        ),
    }
