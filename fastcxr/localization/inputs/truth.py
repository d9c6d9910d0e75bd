"""The rows that the truth fixes, and the pixels of each row's true region."""

import functools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.boxes import Boxes, IdColumn, id_column, with_cohort_of
from fastcxr.data.frame import Frame, is_hidden
from fastcxr.data.image_sizes import IMAGE_SIZE, as_xyxy, check_scale, image_sizes
from fastcxr.data.rows import Rows
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.names import column_of, describe_region, key_codes
from fastcxr.localization.inputs.regions import Regions
from fastcxr.localization.inputs.rle import is_rle

TruthUnit = Literal["each", "union"]

PixelRule = Literal["center", "truncate", "truncate_size", "inclusive", "continuous"]

_SCALE_REMEDY = (
    f"Check {IMAGE_SIZE}, and the boxes' {option('format', flag='--box-format')} and "
    f"{option('normalized', flag='--box-units')}"
)


class PlacedTruth(NamedTuple):
    """The true regions in their images."""

    regions: Regions
    sizes: Ints | None  # (rows, 2); None for boxes without an image size
    clipped: Bools
    boxes: Array | None  # (items, 4) as xyxy; None for masks
    hidden: Bools  # rows that a crop leaves too little of

    def seen_through(self, windows: Array, frame: Frame) -> tuple["PlacedTruth", Bools]:
        """The truth, cut to the windows if the frame says so; and which rows reach past theirs."""
        inside = self.regions.cut_to(windows)
        area = self.regions.areas()
        visible = inside.areas()
        if frame.min_visible is None:
            return self, visible < area
        return self._replace(regions=inside, hidden=is_hidden(frame, area, visible)), visible < area


class Truth:
    """A row is one box or mask (an item), or all those of one image, label and phrase."""

    def __init__(
        self,
        items: Any,
        unit: TruthUnit,
        *,
        merge_if_named: bool = False,
        n_threads: int | None = None,
    ) -> None:
        check_choice("truth_unit", unit, get_args(TruthUnit))
        self._sizes_in_file = None
        if is_box_file(items):
            items, self._sizes_in_file = items.boxes, items.image_size
        if not isinstance(items, Boxes | Masks):
            if len(getattr(items, "shape", ())) == 2 and items.shape[1] == 4 != items.shape[0]:
                raise InputError("The truth looks like boxes. Wrap it in fx.Boxes(..., format=).")
            if isinstance(items, Mapping) and not is_rle(items):
                raise InputError(
                    "The truth is a mapping. Pass fx.Masks(masks, image=, label=), or read its "
                    "file with fastcxr.io.read_masks."
                )
            items = Masks(items, n_threads=n_threads)
        if not len(items):
            raise InputError("The truth is empty. Pass at least one box or mask.")
        self.items: Boxes | Masks = items
        self.unit = unit = "union" if merge_if_named and items.image is not None else unit
        self.row_of_item: Ints = np.arange(len(items))
        self.first_item: Ints = self.row_of_item
        if unit == "union":
            if items.image is None:
                raise InputError(
                    f"{option('truth_unit', 'union')} merges within images, so the truth needs "
                    f"{column_of('image')}."
                )
            columns = items.image, items.label, getattr(items, "query", None)
            _, first, group = np.unique(
                key_codes(columns, len(items)), return_index=True, return_inverse=True
            )
            self.first_item = np.sort(first)
            self.row_of_item = np.argsort(np.argsort(first))[group]
        self.n = len(self.first_item)

    @functools.cached_property
    def image(self) -> Array | None:
        return self._of_rows(self.items.image)

    @functools.cached_property
    def label(self) -> Array | None:
        return self._of_rows(self.items.label)

    @functools.cached_property
    def query(self) -> Array | None:
        return self._of_rows(getattr(self.items, "query", None))

    def _of_rows(self, ids: Array | None) -> Array | None:
        return ids if ids is None or self.n == len(ids) else ids[self.first_item]

    def id_column(self, name: str) -> IdColumn | None:
        """The rows' "image", "label" or "query", numbered."""
        if isinstance(self.items, Masks):
            return None if (ids := getattr(self, name)) is None else IdColumn.of(ids, name)
        column = id_column(self.items, name)
        return column.take(self.first_item) if column and self.n < len(self.items) else column

    @property
    def kind(self) -> str:
        return "box" if isinstance(self.items, Boxes) else "mask"

    def describe(self, what: str, row: int) -> str:
        return describe_region(what, row, self.image, self.label)

    def rows(self) -> Rows:
        """The rows of every Score on this truth, with any patients and attributes."""
        return with_cohort_of(Rows(self.n, self._row_ids(), self.image), self.items.cohort)

    def _row_ids(self) -> Array | None:
        """Such as "a.png/Mass", and "a.png/Mass/2" for the second row of that name."""
        if self.image is None:
            return None
        columns = (self.image, self.label, self.query)
        parts = [column.astype(str).tolist() for column in columns if column is not None]
        seen: dict[str, int] = {}
        names = []
        for name in map("/".join, zip(*parts, strict=True)):
            seen[name] = count = seen.get(name, 0) + 1
            names.append(name if count == 1 else f"{name}/{count}")
        return np.array(names)

    def sizes(self, image_size: ArrayLike) -> Ints | None:
        """(rows, 2), if the caller or the masks say how large the images are."""
        image_size = self._sizes_in_file if image_size is None else image_size
        of_masks = self.items.image_size if isinstance(self.items, Masks) else None
        given = (
            of_masks
            if image_size is None
            else image_sizes(image_size, self.items.image, len(self.items))
        )
        if given is None:
            return None
        sizes: Ints = given[self.first_item]
        expected = given if of_masks is None else of_masks
        if (different := (sizes[self.row_of_item] != expected).any(axis=1)).any():
            item = int(np.argmax(different))
            row = int(self.row_of_item[item])
            raise InputError(
                f"{self.describe(f'true {self.kind}', row)} is for {expected[item].tolist()} "
                f"pixels, but its image has {sizes[row].tolist()}. Give each image one size, as "
                f"(height, width); true masks need no {option('image_size')}."
            )
        return sizes

    def place(self, sizes: Ints | None, rule: PixelRule) -> PlacedTruth:
        clipped = np.zeros(self.n, bool)
        boxes = None
        if isinstance(self.items, Masks):
            regions = self.items._regions
        else:
            item_sizes = None if sizes is None else sizes[self.row_of_item]
            boxes, cut = clipped_corners(self.items, item_sizes, rule, "true box")
            clipped[self.row_of_item[cut]] = True
            regions = Regions.of_boxes(boxes)
        if self.n < len(self.items):
            regions = regions.merged(self.row_of_item, self.n)
        return PlacedTruth(regions, sizes, clipped, boxes, np.zeros(self.n, bool))


def is_box_file(value: object) -> bool:
    """Whether this is what `read_boxes` returns, whose class lies in a layer above."""
    return isinstance(getattr(value, "boxes", None), Boxes) and hasattr(value, "image_size")


def clipped_corners(
    boxes: Boxes, sizes: Ints | None, rule: PixelRule, what: str
) -> tuple[Array, Bools]:
    """Corners by the pixel rule and within the image, and which boxes had to be clipped."""
    inside = whole = _pixel_corners(boxes, sizes, rule)
    is_clipped = np.zeros(len(boxes), bool)
    if sizes is not None and len(boxes):
        _check_scale(boxes, sizes, what)
        inside = np.minimum(np.maximum(whole, 0), as_xyxy(sizes))
        is_clipped[np.flatnonzero(inside != whole) // 4] = True
    in_pixels = rule != "continuous" and sizes is not None
    return inside.astype(np.int32) if in_pixels else inside, is_clipped


def _pixel_corners(boxes: Boxes, sizes: Ints | None, rule: PixelRule) -> Floats:
    """(n, 4) as xyxy, in pixels if `sizes` is known, and on the grid unless "continuous"."""
    exact = boxes.xywh if rule == "truncate_size" else boxes.xyxy
    if boxes.normalized and sizes is not None:
        exact = exact * as_xyxy(sizes)
    if rule == "continuous":
        return exact
    if boxes.normalized:
        exact = exact.round(9)  # 0.29 * 100 must not truncate to 28
    if rule == "center":
        return np.ceil(exact - 0.5)
    whole = np.floor(exact)
    whole[:, 2:] += whole[:, :2] if rule == "truncate_size" else rule == "inclusive"
    return whole


def _check_scale(boxes: Boxes, sizes: Ints, what: str) -> None:
    """Refuse boxes that cannot be meant for images of these sizes."""
    check_scale(
        boxes,
        sizes,
        lambda box: describe_region(what, box, boxes.image, boxes.label),
        _SCALE_REMEDY,
    )
