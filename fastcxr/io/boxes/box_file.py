"""What every reader of boxes gives, and the checks that they share."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import locate
from fastcxr._runtime.messages import option
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.data.boxes import Boxes, BoxFormat
from fastcxr.data.boxes import with_columns as with_columns
from fastcxr.data.cohort import DESCRIBE_PARAMETERS
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.findings import finding_key
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.sheets.overrides import Overrides
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided
from fastcxr.results.description import describe_regions
from fastcxr.results.table import Table

MAX_BOXES = 50_000_000
MAX_COORDINATE = 1e9
FORMAT_WORDS: dict[BoxFormat, str] = {
    "xyxy": "two corners",
    "xywh": "the top left and the size",
    "cxcywh": "the centre and the size",
}

# Fractions of the image may overhang it a little.
_LARGEST_FRACTION = 1.5
_IN_PIXELS = option("normalized", False, flag="--box-units pixels")


@dataclass(frozen=True, eq=False, repr=False)
class BoxFile:
    """The boxes of a file, and what else it says about its images.

    Attributes
    ----------
    boxes : Boxes
        With the labels, scores and phrases that the file gives. As a truth, they give each Score
        its patients and attributes.
    images : array
        Every image that the file names, with or without a box, in the file's order.
    patients, image_size : mappings from image id, or None
        Each image's patient, and its (height, width).
    radiologist : array or None
        Who drew each box. Where boxes repeat and the file does not say, each has its own number.

    Notes
    -----
    The other attributes are internal.
    """

    name: str
    boxes: Boxes
    images: Array
    place: Callable[[int], str]  # where the file first names `images[i]`
    patients: Mapping[Any, str] | None = None
    image_size: Mapping[Any, tuple[float, float]] | None = None
    outlines: Array | None = None  # of each box, as COCO's `segmentation` in the boxes' units
    label_names: Mapping[str, str] = field(default_factory=dict)  # by class id
    file_names: Array | None = None  # of `images`, where they have both ids and names
    sheet: InputSheet | None = None  # the table that it came from
    image_of_row: Array | None = None  # of that table
    row_of_box: Array | None = None
    role_columns: Collection[str | None] = ()  # those of that table that were read
    is_submission: bool = False  # in Kaggle's layout
    lists_every_image: bool = False  # that the model saw, even where it found nothing
    has_stated_unit: bool = False  # the user said pixels or fractions
    first_class: int | None = None  # the id from which the tool that wrote it counts
    class_offset: int = 0  # what has been added to its ids
    may_be_shifted: bool = False  # its labels are class ids, and the user gave no offset
    may_be_reordered: bool = False  # its class ids take the truth's names, unconfirmed
    before_selection: "BoxFile | None" = None  # of a truth: with the images that were left out

    def keeping(self, kept: Bools) -> "BoxFile":
        """With some of the boxes, and all of the images."""
        columns = (self.outlines, self.row_of_box)
        outlines, rows = (None if column is None else column[kept] for column in columns)
        return replace(self, boxes=self.boxes[kept], outlines=outlines, row_of_box=rows)

    def on_images(self, images: Array) -> "BoxFile":
        """List only some of the file's images.

        Parameters
        ----------
        images : numpy.ndarray
            Their ids, which must include those of all its boxes.

        Returns
        -------
        BoxFile
            With the same boxes.
        """
        position = locate(images, self.images)
        names = None if self.file_names is None else self.file_names[position]
        return replace(
            self, images=images, file_names=names, place=lambda i: self.place(position[i])
        )

    @property
    def radiologist(self) -> Array | None:
        """Who drew each box."""
        return self.boxes.radiologist

    @with_parameters(DESCRIBE_PARAMETERS)
    def describe(self, by: ArrayLike = None, *, attributes: str | Sequence[str] = ()) -> Table:
        """Make a paper's Table 1 of the images of a truth, as `Cohort.describe` does.

        Returns
        -------
        Table
            An image has a finding if it has a box of that label.

        Examples
        --------
        >>> import fastcxr as fx, polars as pl
        >>> table = pl.DataFrame({"id": ["a"], "label": "Mass", "x": 9, "y": 9, "w": 5, "h": 5})
        >>> [(row["label"], row["count"]) for row in fx.io.read_boxes(table).describe().rows]
        [('Images', 1), ('Mass', 1)]
        """
        boxes = self.boxes
        return describe_regions(boxes.cohort, boxes.image, boxes.label, by, attributes)

    def with_columns(self, **changes: Any) -> "BoxFile":
        return replace(self, boxes=with_columns(self.boxes, **changes))

    @property
    def used_labels(self) -> list[str]:
        label = self.boxes.label
        return [] if label is None else factorize(label)[0].astype(str).tolist()

    @property
    def labels(self) -> list[str]:
        """The labels that it uses or declares."""
        return list(dict.fromkeys([*self.used_labels, *self.label_names.values()]))

    def __repr__(self) -> str:
        return f"BoxFile({self.name!r}, {self.boxes!r}, {len(self.images):,} images)"


def outline_column(outlines: Sequence[Any]) -> Array | None:
    """For `BoxFile.outlines`. None if every entry is a plain box."""
    return np.fromiter(outlines, object, len(outlines)) if any(outlines) else None


def format_option(format: str, file: str = "") -> str:
    """For a message. With `file`, the flag overrides what that file shows."""
    typed = shlex.quote(f"{file}={format}" if file else format)
    return option("format", format, flag=f"--box-format {typed}")


class BoxHints(NamedTuple):
    """What the user said about a file and its coordinates."""

    format: BoxFormat | None = None  # overrides the file
    fallback: BoxFormat | None = None  # for a file that does not show its format
    normalized: bool | None = None
    is_truth: bool = True  # patients come from the truth alone
    class_offset: int | None = None
    files: str | None = None  # a pattern, for a folder
    class_names: PathLike | None = None

    def format_of(self, name: str, shown: BoxFormat | None, source: str) -> BoxFormat:
        if chosen := self.format or shown or self.fallback:
            return chosen
        readings = (
            Reading(format, f"a box is {words}", format_option(format, name))
            for format, words in FORMAT_WORDS.items()
        )
        problem = f"{name} does not show how to read the boxes in {source}."
        raise undecided(problem, readings, kind="box_format")


def means_no_finding(labels: pl.Series) -> Bools:
    """Which labels say that an image is normal."""
    distinct = labels.unique().drop_nulls().to_list()
    normal = [label for label in distinct if finding_key(label) == "nofinding"]
    return labels.is_in(normal).fill_null(False).to_numpy()


def looks_normalized(coords: Floats) -> bool:
    """Whether most boxes lie within one pixel. Placeholders such as 0, 0, 1, 1 show nothing."""
    small = coords[np.abs(coords, order="F").max(axis=1) <= _LARGEST_FRACTION]
    signs = (small[:, None, :4] == [[0, 0, 1, 1], [0] * 4, [-1] * 4]).all(axis=2).any(axis=1)
    return bool(np.count_nonzero(~signs) > len(coords) - len(small))


def checked_boxes(
    name: str,
    coords: Floats,
    format: BoxFormat,
    hints: BoxHints,
    reader: Overrides,
    place: Callable[[int], str],
    **columns: Any,
) -> Boxes:
    """`Boxes`, whose errors give the box's `place` in its file."""

    def require(valid: Bools, problem: str) -> None:
        if not valid.all():
            box = int(np.argwhere(~valid)[0, 0])
            raise InputError(
                f"{place(box)}: the box {coords[box].tolist()} {problem}.", kind="bad_box"
            )

    require(np.abs(coords) <= MAX_COORDINATE, "is not four finite numbers of pixels. Correct it")
    sizes = coords[:, 2:] - coords[:, :2] if format == "xyxy" else coords[:, 2:]
    require(
        sizes >= 0,
        f"has a negative width or height when read as {format}. Correct it, or pass "
        f"{format_option('xywh' if format == 'xyxy' else 'xyxy', name)}",
    )
    normalized = hints.normalized
    if normalized is None and (normalized := looks_normalized(coords)):
        text = f"{name}: read the coordinates as fractions of the image (if not, {_IN_PIXELS})."
        reader.note(text, "box_units")
    if normalized:
        require(
            np.abs(coords) <= 2,
            f"is not in fractions of the image. Correct it, or pass {_IN_PIXELS}",
        )
    return Boxes(coords, format=format, normalized=bool(normalized), **columns)
