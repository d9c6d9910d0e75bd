"""How large each image is, and whether boxes are on the scale that they are taken to be on.

Every family reads `image_size=` through `image_sizes`. Boxes on another scale would just score 0,
so `check_scale` holds them against their images, and `check_same_scale` against each other.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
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
    if isinstance(given, Mapping):
        if image is None:
            name = option("image_size")
            raise InputError(f"{name} maps image ids to sizes, so the boxes need image ids.")
        given = _sizes_by_id(given, image)
    sizes = as_floats(given, "image_size")
    if sizes.shape not in ((), (2,), (n, 2)):
        raise _not_sizes()
    sizes = np.broadcast_to(sizes, (n, 2))
    check_sizes(sizes, image)
    return sizes.astype(np.int64, order="C")


def _sizes_by_id(given: Mapping[Any, Any], image: Array) -> Floats:
    known = {id_text(key): size for key, size in given.items()}
    ids = image.astype(str).tolist()
    if absent := [image_id for image_id in dict.fromkeys(ids) if image_id not in known]:
        raise InputError(
            f"{option('image_size')} has no entry for {listing(absent)}. Add every image."
        )
    sizes = as_floats([known[image_id] for image_id in ids] or np.empty((0, 2)), "image_size")
    return sizes[:, None].repeat(2, axis=1) if sizes.ndim == 1 else sizes


def _not_sizes() -> InputError:
    return InputError(
        f"{option('image_size')} must be one side or (height, width), in whole pixels. For images "
        "of several sizes, pass a mapping from image id.",
        kind="option",
    )


def is_whole(sizes: Array) -> Bools:
    """For each (height, width), whether both are whole numbers."""
    return np.asarray((sizes == np.floor(sizes)).all(axis=1))


def check_sizes(sizes: Array, image: Array | None) -> None:
    if sizes.dtype.kind == "f" and not is_whole(sizes).all():
        raise _not_sizes()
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
    """Refuse boxes that cannot be meant for `sizes`, which are the images' or the model inputs'."""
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


def check_units(truth: Boxes, predicted: Boxes) -> None:
    """Refuse fractions of the image that are taken for pixels, as the other side shows."""
    for name, boxes, other in (("true", truth, predicted), ("predicted", predicted, truth)):
        # The first box nearly always settles it.
        if boxes.normalized or (boxes.coords[:1] > 2).any() or (boxes.coords > 2).any():
            continue
        is_other_larger = len(other) and (other.normalized or other.coords.max() > 32)
        if is_other_larger and (boxes.coords % 1).any():
            raise InputError(
                f"All {name} boxes lie within 2 pixels of the corner. If they are fractions of "
                f"the image, pass {IN_FRACTIONS}.",
                kind="box_units",
            )


def _reach(edges: Floats) -> float:
    """`np.quantile(edges, 0.98)` in a tenth of the time. It reorders `edges`."""
    position = 0.98 * (len(edges) - 1)
    edges.partition(rank := int(position))
    return float(edges[rank] + (position - rank) * (edges[rank + 1 :].min() - edges[rank]))


def check_same_scale(
    truth: Boxes,
    predicted: Boxes,
    names: tuple[str, str] = ("the truth", "the model"),
    least_share: float = CORNER,
    if_intended: str = "",
) -> None:
    """Where no size is known, refuse two sides that reach very different distances in pixels.

    One may reach as little as `least_share` of the other. `if_intended` ends the message.
    """
    check_units(truth, predicted)
    sides = truth, predicted
    if any(boxes.normalized or len(boxes) < MANY_BOXES for boxes in sides):
        return
    far_edges = [np.maximum(*boxes.xyxy.T[2:]) for boxes in sides]
    far_edges = [edges[edges > 1] for edges in far_edges]  # "No finding" is the box 0, 0, 1, 1
    if min(map(len, far_edges)) < MANY_BOXES:
        return
    true_reach, predicted_reach = map(_reach, far_edges)
    if min(true_reach, predicted_reach) >= least_share * max(true_reach, predicted_reach):
        return
    if all(len(np.unique(boxes.coords, axis=0)) >= MANY_BOXES for boxes in sides):
        resized = option("frame", python="frame=fx.Frame(resize=...)", flag="--resize")
        raise InputError(
            f"The boxes of {names[1]} reach pixel {predicted_reach:,.0f}, and those of {names[0]} "
            f"{true_reach:,.0f}, as if drawn on images of another size. If the model saw them "
            f"resized, pass {resized} and {IMAGE_SIZE}. {if_intended}".rstrip(),
            kind="two_image_sizes",
        )
