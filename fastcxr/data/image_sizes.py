"""How large each image is, and whether some boxes can be meant for that size."""

from collections.abc import Callable, Mapping

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.data.boxes import Boxes

# Several times the side of any radiograph. The pixels of two rows can then be counted in 16 bits.
MAX_SIDE = 16_384

# This many different boxes never all keep to one corner of a radiograph.
MANY_BOXES = 20
CORNER = 0.26

IN_FRACTIONS = option("normalized", True, flag="--box-units fractions")
IMAGE_SIZE = option("image_size", python="image_size=(height, width)", flag="--image-size H,W")


def image_sizes(given: ArrayLike, image: Array | None, n: int) -> Ints:
    """(n, 2), from one side, one (height, width), n of them, or a mapping from image id."""
    name = option("image_size")
    if isinstance(given, Mapping):
        if image is None:
            raise InputError(f"{name} maps image ids to sizes, so the boxes need image ids.")
        known = {id_text(key): size for key, size in given.items()}
        ids = image.astype(str).tolist()
        if absent := [own for own in dict.fromkeys(ids) if own not in known]:
            raise InputError(f"{name} has no entry for {listing(absent)}. Add every image.")
        given = [known[own] for own in ids] or np.empty((0, 2))
    sizes = as_floats(given, "image_size")
    if sizes.shape not in ((), (2,), (n, 2)) or (sizes != np.floor(sizes)).any():
        raise InputError(
            f"{name} must be (height, width) in whole pixels, {n:,} such pairs, or a mapping "
            "from image id to a pair."
        )
    sizes = np.broadcast_to(sizes, (n, 2))
    check_sizes(sizes, image)
    return sizes.astype(np.int64, order="C")


def check_sizes(sizes: Array, image: Array | None) -> None:
    if sizes.size and not 1 <= sizes.min() <= sizes.max() <= MAX_SIDE:
        row = int(np.argmax(((sizes < 1) | (sizes > MAX_SIDE)).any(axis=1)))
        height, width = (int(side) for side in sizes[row].clip(-1e18, 1e18))
        check_sides(height, width, "The image" if image is None else f"Image {image[row]}")


def check_sides(height: int, width: int, what: str) -> None:
    if not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
        raise InputError(
            f"{what} is {height} x {width} pixels, but a side must be from 1 to {MAX_SIDE:,}. "
            "Check the size, or scale the image and its boxes down."
        )


def as_xyxy(sizes: Array) -> Array:
    """(n, 4): each (height, width) as width, height, width, height, to go with corners."""
    return sizes.take([1, 0, 1, 0], axis=1)


def check_scale(
    boxes: Boxes, sizes: Ints, name: Callable[[int], str], remedy: str, on_input: bool = False
) -> None:
    """Boxes on another scale would just score 0. `sizes` are the images', or the model inputs'."""
    if not len(boxes):
        return
    sides, place = as_xyxy(sizes), "the model's input" if on_input else "its image"
    exact = boxes.xyxy * (sides if boxes.normalized else 1)
    overhang = np.maximum(-exact, exact - sides)
    if overhang.max() > 0:
        foreign = overhang > np.maximum(sides / 2, 2)
        if not on_input:  # of a detector's many boxes, one may lie just outside
            foreign |= np.hstack([exact[:, :2] >= sides[:, 2:], exact[:, 2:] < 0])
        if foreign.any():
            box = int(np.argmax(foreign.any(axis=1)))
            raise InputError(
                f"{name(box)}, {boxes.coords[box].tolist()} as {boxes.format}, lies far outside "
                f"{place} of {sizes[box, 0]} x {sizes[box, 1]} pixels. {remedy}."
            )
        far = np.count_nonzero((overhang > np.maximum(sides / 20, 1)).any(axis=1))
        if far >= max(5, len(boxes) / 10):
            edge = f"the edge of {place}" if on_input else "their image's edge"
            problem = f"{far:,} of {len(boxes):,} boxes reach well past {edge}"
            raise InputError(f"{problem}. {remedy}. If the size is right, clip the boxes to it.")
    if not boxes.normalized and exact.max() <= 1.01 and (exact % 1).any() and sizes.min() >= 7:
        raise InputError(
            f"{name(0)}, like all the others, lies within the first pixel. If the coordinates are "
            f"fractions of the image, pass {IN_FRACTIONS}."
        )
    reach = (exact / sides).max()
    if reach <= 2 * CORNER and len(np.unique(exact, axis=0)) >= MANY_BOXES:
        problem = (
            f"{name(0)}, like all the others, lies in the top left {reach:.0%} of {place}, as if "
            f"drawn on a smaller copy. {remedy}."
        )
        if reach <= CORNER and not on_input:  # `Frame.to_image` may be given one image's boxes
            raise InputError(problem)
        warn(Message(problem, "implausible"))
