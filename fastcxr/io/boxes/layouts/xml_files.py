"""Boxes in XML: CVAT's export for images, and Pascal VOC's file for each image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Floats
from fastcxr.io.boxes.box_file import MAX_BOXES, BoxFile, BoxHints, outline_column
from fastcxr.io.boxes.layouts.box_rows import read_box_table
from fastcxr.io.formats import limits
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.cells import stripped
from fastcxr.io.sheets.sheet import InputSheet

VOC, CVAT = "annotation", "annotations"  # their root elements

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ELLIPSE_POINTS = 72


class _Row(NamedTuple):
    """A box, or an image that has none."""

    place: str
    cells: dict[str, str | None]
    outline: list[list[float]] | None = None


@dataclass(frozen=True, eq=False)
class _ElementSheet(InputSheet):
    """A table whose rows are elements of one or more files."""

    places: Sequence[str] = ()

    def place(self, row: int, column: str | None = None) -> str:
        return self.places[int(self.lines[row])] + ("" if column is None else f", {column!r}")


def holds_xml(source: SourceFile) -> bool:
    start = source.data[:256].translate(None, b"\0\xef\xbb\xbf\xfe\xff").lstrip()
    return start.startswith((b"<?xml", b"<annotation", b"<!"))


def parse_xml(source: SourceFile) -> Element:
    """Entities are refused, since they can read other files or fill the memory."""
    from defusedxml.ElementTree import fromstring

    try:
        root: Element = fromstring(source.data.lstrip())
    except (ParseError, ValueError, LookupError) as error:
        problem = f"{source.name} is not plain, well-formed XML ({error}). Export it again."
        raise InputError(problem, kind="bad_xml") from None
    return root


def read_xml(
    name: str, files: Mapping[str, SourceFile], hints: BoxHints, reader: Reader
) -> BoxFile:
    """`files` are by the id of their image, which a file of CVAT's does not need."""
    rows: list[_Row] = []
    for image, file in files.items():
        root = parse_xml(file)
        if root.tag not in (VOC, CVAT):
            raise InputError(
                f"{file.name} is XML of <{root.tag}>, and neither Pascal VOC's nor CVAT's. Export "
                "it as one of those, or as COCO.",
                kind="bad_xml",
            )
        rows += _of_voc(file.name, image, root) if root.tag == VOC else _of_cvat(file.name, root)
        limits.check_limit(name, len(rows), MAX_BOXES, "boxes")
    columns = dict.fromkeys(("image_id", "label", *_CORNERS))
    columns |= dict.fromkeys(key for row in rows for key, cell in row.cells.items() if cell)
    limits.check_shape(name, len(rows), len(columns))
    frame = pl.DataFrame(
        stripped(pl.Series(key, [row.cells.get(key) for row in rows], pl.String)) for key in columns
    )
    places = [row.place for row in rows]
    sheet = _ElementSheet(name, frame, np.arange(len(rows)), "element", (), reader, places=places)
    found = read_box_table(sheet, hints)
    outlines = outline_column([row.outline for row in rows])
    return replace(found, outlines=None if outlines is None else outlines[found.row_of_box])


def _of_voc(name: str, image: str, root: Element) -> Iterator[_Row]:
    """The file's own name is the image's id, as in VOC's kit: <filename> is often out of date."""
    about = {f"image_{side}": root.findtext(f"size/{side}") for side in ("height", "width")}
    about["image_id"] = image
    objects = root.findall("object")
    for number, element in enumerate(objects, 1):
        place = f"{name}, object {number}"
        cells = {child.tag: child.text for child in element if not len(child)}
        cells |= {"label": cells.pop("name", None), "difficult": cells.get("difficult") or "0"}
        points = [point.text for point in element.iterfind("polygon/*")]  # as Roboflow adds
        outline = [_numbers(place, points).tolist()] if points else None
        corners = _numbers(place, [element.findtext(f"bndbox/{side}") for side in _CORNERS])
        yield _Row(place, cells | about | _corner_cells(corners), outline)
    if not objects:
        yield _Row(name, about)


def _of_cvat(name: str, root: Element) -> Iterator[_Row]:
    if root.find("track") is not None:
        raise _unread_shape(name, "track")
    for image in root.iterfind("image"):
        about = {f"image_{side}": image.get(side) for side in ("height", "width")}
        about |= {"image_id": image.get("name"), "subset": image.get("subset")}
        shapes = [shape for shape in image if shape.tag != "tag"]  # a tag labels the whole image
        for number, shape in enumerate(shapes, 1):
            place = f"{name}, image {image.get('name')}, shape {number}"
            cells = {str(field.get("name")): field.text for field in shape.iterfind("attribute")}
            cells |= {"label": shape.get("label"), **about}
            if shape.tag == "box" and not _rotation(place, shape):
                corners = _numbers(place, list(map(shape.get, ("xtl", "ytl", "xbr", "ybr"))))
                yield _Row(place, cells | _corner_cells(corners))
            else:
                points = _outline(place, shape)
                corners = np.concatenate([points.min(axis=0), points.max(axis=0)])
                yield _Row(place, cells | _corner_cells(corners), [points.ravel().tolist()])
        if not shapes:
            yield _Row(f"{name}, image {image.get('name')}", about)


def _outline(place: str, shape: Element) -> Floats:
    """(points, 2) of a polygon, an ellipse or a turned box."""
    if shape.tag == "polygon":
        points = shape.get("points", "").replace(";", ",").split(",")
        return _numbers(place, list(points)).reshape(-1, 2)
    if shape.tag == "box":
        low, high = _numbers(place, list(map(shape.get, ("xtl", "ytl", "xbr", "ybr")))).reshape(
            2, 2
        )
        centre = (low + high) / 2
        offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (high - centre)
    elif shape.tag == "ellipse":
        centre, radii = _numbers(place, list(map(shape.get, ("cx", "cy", "rx", "ry")))).reshape(
            2, 2
        )
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
        offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    else:
        raise _unread_shape(place, shape.tag)
    angle = np.radians(_rotation(place, shape))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return np.asarray(centre + offsets @ turn)


def _rotation(place: str, shape: Element) -> float:
    """In degrees, clockwise."""
    return float(_numbers(place, [shape.get("rotation", "0"), "0"])[0])


def _numbers(place: str, texts: list[str | None]) -> Floats:
    """Pairs of coordinates."""
    try:
        numbers = np.array([float(text or "") for text in texts])
    except ValueError:
        numbers = np.array([np.nan])
    if len(numbers) % 2 or not np.isfinite(numbers).all():
        raise InputError(
            f"{place}: a coordinate is absent or no number. Correct it.", kind="bad_xml"
        )
    return numbers


def _corner_cells(corners: Floats) -> dict[str, str | None]:
    return dict(zip(_CORNERS, map(str, corners.tolist()), strict=True))


def _unread_shape(place: str, tag: str) -> InputError:
    return InputError(
        f"{place} is CVAT's <{tag}>, and only boxes, polygons and ellipses on images are read. "
        "Export the task as COCO.",
        kind="bad_xml",
    )
