"""A checked, immutable list of boxes, and what the names of four columns say about them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fastcxr._runtime.arrays import as_floats, frozen, index_of, unpack
from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.ids import as_ids, encode, locate, shared_index
from fastcxr._runtime.immutable import Immutable
from fastcxr._runtime.messages import option
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.cohort import StudySample
from fastcxr.data.findings import name_key
from fastcxr.data.patients import patients_in_ids
from fastcxr.data.rows import AttributesAt, Rows

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]

# The usual names of four columns of coordinates.
CORNERS = (
    ("original x1", "original y1", "original x2", "original y2"),  # Chest ImaGenome
    ("x min", "y min", "x max", "y max"),
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
    ("xtl", "ytl", "xbr", "ybr"),
    ("x", "y", "x2", "y2"),
)
CENTRES = (("cx", "cy"), ("xc", "yc"), ("x center", "y center"), ("center x", "center y"))
TOP_LEFTS = (("x min", "y min"), ("left", "top"), ("x0", "y0"), ("x1", "y1"), ("x", "y"))
SIZES = (("w", "h"), ("width", "height"))
PREFIXES = ("", "bbox ", "box ", "pred ")

FORMAT_OF_COLUMNS: dict[tuple[str, ...], BoxFormat] = dict.fromkeys(CORNERS, "xyxy")
FORMAT_OF_COLUMNS |= {(*point, *size): "xywh" for point in TOP_LEFTS for size in SIZES}
FORMAT_OF_COLUMNS |= {(*point, *size): "cxcywh" for point in CENTRES for size in SIZES}


def column_order(columns: Sequence[str], format: BoxFormat) -> list[int]:
    """Where each of the format's four numbers is. Names that are not known keep their order."""
    keys = list(map(name_key, columns))
    for names, shown in FORMAT_OF_COLUMNS.items():
        for prefix in (*PREFIXES, "gt ", "true "):
            if set(wanted := [name_key(prefix + name) for name in names]) != set(keys):
                continue
            # YOLO calls the centre x and y.
            if format != shown and (names[0], shown, format) != ("x", "xywh", "cxcywh"):
                raise InputError(
                    f"The columns {listing(columns)} are not in {option('format', format)}. Pass "
                    f"{option('format', shown)}, or their values without the names.",
                    kind="box_format",
                )
            return [keys.index(key) for key in wanted]
    return [0, 1, 2, 3]


FORMATS: tuple[BoxFormat, ...] = ("xyxy", "xywh", "cxcywh")

_COLUMNS = ("coords", "label", "image", "query", "score", "crowd", "area", "radiologist")
_NUMBERS = ("coords", "score", "crowd", "area")

# Normalized boxes may overhang the image, but pixel coordinates are far beyond this.
_NORMALIZED_LIMIT = 2.0


class IdColumn(NamedTuple):
    """Each box's id, as its position among the distinct ids, so that texts are read only once."""

    distinct: Array  # in no fixed order; each is in use
    codes: Array

    @classmethod
    def of(cls, values: ArrayLike, name: str) -> "IdColumn":
        if isinstance(values, IdColumn):
            return values
        if type(values) is np.ndarray and values.dtype.kind == "U" and values.ndim == 1:
            column = cls(*factorize(values))  # which spares a copy of all those texts
            if not (column.distinct == "").any():
                return column
        ids = as_ids(values, name)
        return cls(*(encode(ids) if ids.dtype.kind == "i" else factorize(ids)))

    def take(self, boxes: Ints) -> "IdColumn":
        in_use, codes = encode(self.codes.take(boxes))
        return IdColumn(self.distinct.take(in_use), codes)

    def ranks(self) -> Ints:
        """Each box's place in the canonical order of the ids."""
        return encode(self.distinct)[1].take(self.codes)


class Boxes(Immutable):
    """Boxes with what is known about each. x runs right and y down; ranges are half-open.

    Parameters
    ----------
    coords : array-like of shape (n, 4)
        Four numbers for each box.
    format : {"xyxy", "xywh", "cxcywh"}
        Those numbers are two corners, the top left and the size, or the centre and the size.
    label : array-like of shape (n,) or one value for all, optional
        The finding.
    image : array-like of shape (n,) or one value for all, optional
        The image's id.
    score : array-like of shape (n,), optional
        The confidence of predicted boxes.
    query : array-like of shape (n,) or one value for all, optional
        For grounding, the phrase.
    normalized : bool, default False
        Whether the coordinates are fractions of the image's sides.
    crowd : array-like of shape (n,), optional
        COCO's `iscrowd`.
    area : array-like of shape (n,), optional
        COCO's `area`, where that is not width times height.
    radiologist : array-like of shape (n,), optional
        Who drew each true box. Detection metrics then refuse a finding that several drew, until
        `merge_boxes` has made it one.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.Boxes([[10, 20, 30, 40]], format="xywh", label="Mass").xyxy.tolist()
    [[10.0, 20.0, 40.0, 60.0]]
    """

    coords: Floats
    format: BoxFormat
    normalized: bool
    score: Floats | None
    crowd: Bools | None
    area: Floats | None
    _ids: Mapping[str, IdColumn]  # those that were given
    cohort: StudySample | None = None  # what a reader found out about the images

    def __init__(
        self,
        coords: ArrayLike,
        *,
        format: BoxFormat,
        label: ArrayLike = None,
        image: ArrayLike = None,
        score: ArrayLike = None,
        query: ArrayLike = None,
        normalized: bool = False,
        crowd: ArrayLike = None,
        area: ArrayLike = None,
        radiologist: ArrayLike = None,
    ) -> None:
        check_choice("format", format, FORMATS)
        numbers = as_floats(coords, "coords")
        if numbers.shape in ((0,), (4,)):
            numbers = numbers.reshape(-1, 4)
        if numbers.ndim != 2 or numbers.shape[1] != 4:
            raise InputError(f"coords has shape {numbers.shape}. Pass four numbers per box.")
        given_as = unpack(coords, "coords") if hasattr(coords, "shape") else None
        names = given_as and (given_as.index if given_as.values.ndim == 1 else given_as.columns)
        if names is not None and len(names) == 4:
            numbers = frozen(numbers[:, column_order(list(map(str, names)), format)].copy())
        self._set(coords=numbers, format=format, normalized=bool(normalized))
        ids = {"label": label, "image": image, "query": query, "radiologist": radiologist}
        self._set(
            _ids={
                name: self._id_column(name, values)
                for name, values in ids.items()
                if values is not None
            }
        )
        for name, values in {"score": score, "crowd": crowd, "area": area}.items():
            column = None if values is None else self._number_column(name, values)
            self._set(**{name: column != 0 if name == "crowd" and column is not None else column})
        given = coords, label, image, query, score, crowd, area, radiologist
        if len(self) > 1:  # one box may be a row of a frame, whose index names the coordinates
            shared_index(dict(zip(_COLUMNS, map(index_of, given), strict=True)))
        self._check_coords()

    def _id_column(self, name: str, values: ArrayLike) -> IdColumn:
        column = IdColumn.of(self._for_each_box(values), name)
        self._check_length(name, column.codes)
        return column

    def _number_column(self, name: str, values: ArrayLike) -> Floats:
        column = as_floats(self._for_each_box(values), name)
        self._check_length(name, column)
        self._require(~np.isnan(column), f"has no {name} (NaN). Fill it in")
        return column

    def _for_each_box(self, values: ArrayLike) -> ArrayLike:
        return [values] * len(self) if np.isscalar(values) else values

    def _check_length(self, name: str, column: Array) -> None:
        if column.shape != (len(self),):
            raise InputError(
                f"{name} has shape {column.shape}, but there are {len(self):,} boxes. "
                "Pass one value per box."
            )

    def _check_coords(self) -> None:
        self._require(np.isfinite(self.coords), "has a coordinate that is not finite. Remove it")
        x, y, third, fourth = self.coords.T
        least_third, least_fourth = (x, y) if self.format == "xyxy" else (0, 0)
        self._require(
            (third >= least_third) & (fourth >= least_fourth),
            f"has a negative width or height when read as {self.format}. Check "
            + option("format", flag="--box-format"),
        )
        if self.normalized:
            self._require(
                np.abs(self.coords) <= _NORMALIZED_LIMIT,
                "is not in fractions of the image. For pixels, pass "
                + option("normalized", False, flag="--box-units pixels"),
            )

    def _require(self, valid: Bools, complaint: str) -> None:
        if not valid.all():
            box = int(np.argwhere(~valid)[0, 0])
            where = "" if self.image is None else f" of image {self.image[box]}"
            raise InputError(f"Box {box}{where}, {self.coords[box].tolist()}, {complaint}.")

    def _spelled_out(self, name: str) -> Array | None:
        column = self._ids.get(name)
        return None if column is None else frozen(column.distinct.take(column.codes))

    @cached_property
    def label(self) -> Array | None:
        """(n,): each box's finding."""
        return self._spelled_out("label")

    @cached_property
    def image(self) -> Array | None:
        """(n,): the id of each box's image."""
        return self._spelled_out("image")

    @cached_property
    def query(self) -> Array | None:
        """(n,): each box's phrase."""
        return self._spelled_out("query")

    @cached_property
    def radiologist(self) -> Array | None:
        """(n,): who drew each box."""
        return self._spelled_out("radiologist")

    @property
    def xyxy(self) -> Floats:
        """(n, 4): left, top, right, bottom."""
        return as_corners(self.coords, self.format)

    @property
    def xywh(self) -> Floats:
        """(n, 4): left, top, width, height. Sizes that were given are returned exactly."""
        if self.format == "xywh":
            return self.coords
        x, y, third, fourth = self.coords.T  # whole columns are several times as fast as pairs
        if self.format == "xyxy":
            return np.column_stack([x, y, third - x, fourth - y])
        return np.column_stack([x - third / 2, y - fourth / 2, third, fourth])

    def with_cohort(self, cohort: StudySample | None) -> Self:
        """The same boxes, whose scores know the patients and attributes of their images.

        `fastcxr.io.read_boxes` does this for you.

        Parameters
        ----------
        cohort : StudySample or None
            The `cohort` of boxes that were read from a file.

        Returns
        -------
        Boxes
            Their images are looked up by id.

        Examples
        --------
        >>> import fastcxr as fx, polars as pl
        >>> table = pl.DataFrame({"id": "a", "patient_id": "p1", "x": 0, "y": 0, "w": 9, "h": 9})
        >>> read = fx.io.read_boxes(table).boxes
        >>> redrawn = fx.Boxes([[0, 0, 8, 8]], format="xywh", image="a").with_cohort(read.cohort)
        >>> redrawn.cohort.patients.tolist()
        ['p1']
        """
        boxes = copy.copy(self)
        boxes._set(cohort=cohort)
        return boxes

    def __len__(self) -> int:
        return len(self.coords)

    def __getitem__(self, which: Any) -> Self:
        """The boxes picked by a position, a slice, a list of positions or a boolean mask."""
        is_positions = isinstance(which, np.ndarray) and which.dtype.kind == "i" and which.ndim == 1
        picked = which if is_positions else np.atleast_1d(np.arange(len(self))[which])
        subset = object.__new__(type(self))
        subset._set(format=self.format, normalized=self.normalized, cohort=self.cohort)
        subset._set(_ids={name: column.take(picked) for name, column in self._ids.items()})
        for name in _NUMBERS:
            column = getattr(self, name)
            subset._set(**{name: None if column is None else column.take(picked, axis=0)})
        return subset

    def __repr__(self) -> str:
        given = "".join(f", {name}" for name in _COLUMNS[1:] if getattr(self, name) is not None)
        frame = ", normalized" if self.normalized else ""
        return f"Boxes({len(self):,} as {self.format}{frame}{given})"


def id_column(boxes: Boxes, name: str) -> IdColumn | None:
    """The boxes' "image", "label", "query" or "radiologist", without a copy for each box."""
    return boxes._ids.get(name)


def as_corners(coords: Floats, format: BoxFormat) -> Floats:
    if format == "xyxy":
        return coords
    x, y, width, height = coords.T
    if format == "xywh":
        return np.column_stack([x, y, x + width, y + height])
    return np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def with_columns(boxes: Boxes, **changes: Any) -> Boxes:
    kept = {name: getattr(boxes, name) for name in ("format", "normalized", *_NUMBERS)}
    return Boxes(**{**kept, **boxes._ids, **changes}).with_cohort(boxes.cohort)


def with_cohort_of(rows: Rows, cohort: StudySample | None) -> Rows:
    """Rows with the patients and attributes of their images, which are found by id."""
    if cohort is None or cohort.ids is None or rows.image is None:
        return rows
    if rows.image.dtype.kind == cohort.ids.dtype.kind and np.array_equal(rows.image, cohort.ids):
        return rows.described(cohort.patients, cohort.attributes)
    position = locate(rows.image, cohort.ids)
    is_read = position >= 0
    patients = None if cohort.patients is None else cohort.patients[position]
    if is_read.all():
        return rows.described(
            patients, cohort.attributes and AttributesAt(cohort.attributes, position)
        )
    unread = _UnreadImages(rows.image[~is_read])
    named = patients_in_ids(rows.image)
    if patients is None or (
        named is not None and (named.astype(str) == patients.astype(str))[is_read].all()
    ):
        return rows.described(named, unread)
    values = {field.name: getattr(rows, field.name) for field in fields(rows)}
    return _RowsLackingPatients(**values).described(None, unread)


@dataclass(frozen=True, eq=False)
class _UnreadImages:
    """The attributes of rows that include images which no file described."""

    images: Array
    names: Sequence[str] = ()

    def column(self, name: str, cuts: Sequence[float] = ()) -> Array:
        raise self.lacking(repr(name), "a mapping from image id in place of the name")

    def lacking(self, what: str, otherwise: str) -> InputError:
        return InputError(
            f"No file gives the {what} of {len(self.images):,} of the images, such as "
            f"{listing(self.images[:2])}. List them in the truth with that column (for boxes, "
            f"with images= in read_boxes), or pass {otherwise}.",
            kind="no_side_row",
        )


class _RowsLackingPatients(Rows):
    """Only some patients are known, so they can be neither resampled nor ignored by default."""

    @property
    def known_patients(self) -> Array | None:
        assert isinstance(self.attributes, _UnreadImages)
        otherwise = 'groups= with every image\'s patient, or groups="image"'
        raise self.attributes.lacking("patient", otherwise)
