"""Text files with a box on each line, one file for each image: YOLO's, and VOC-style text."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Floats
from fastcxr.data.boxes import BoxFormat, as_corners
from fastcxr.data.patients import as_array
from fastcxr.detection.inputs.no_finding import is_no_finding
from fastcxr.io.boxes.box_file import (
    FORMAT_WORDS,
    MAX_BOXES,
    BoxFile,
    BoxHints,
    checked_boxes,
    format_option,
    looks_normalized,
    outline_column,
)
from fastcxr.io.boxes.layouts.box_columns import NUMBER
from fastcxr.io.formats.limits import check_limit
from fastcxr.io.formats.sources import SourceFile
from fastcxr.io.matching.ids import as_text, patients_by_name
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.two_readings import Reading, only_reading

_LINE = rf"^(.+?)((?:\s+{NUMBER}){{4,}})(\s+difficult)?$"
# Generous, so that a damaged file of boxes is refused and not passed over.
_BOX_LIKE = re.compile(
    rf"^{NUMBER}(?:[\s,;]+{NUMBER})+$|(?:[\s,;]+{NUMBER}){{3}}(?:\s+difficult)?[\s,;]*$"
)
_LINE_END = 200  # characters, which are enough to tell
_OVERHANG = 0.05  # of the image, by which a drawn box may cross its edge


class _Layout(NamedTuple):
    format: BoxFormat
    score_first: bool


def holds_lines(text: str) -> bool:
    """Whether a text is an image's boxes, of which it may have none, and no README or list."""
    lines = [line for _, line in _filled_lines(text)]
    return not lines or any(_BOX_LIKE.search(line[-_LINE_END:]) for line in lines)


def _filled_lines(text: str) -> list[tuple[int, str]]:
    """By their numbers, without comments. A file may say "No finding" in place of being empty."""
    if len(text) < _LINE_END and is_no_finding(text):
        return []
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_lines(
    name: str, files: Mapping[str, SourceFile], hints: BoxHints, reader: Reader
) -> BoxFile:
    """A line is a class, then a box or YOLO's outline, and perhaps a score. `files` are by id."""
    paths = [file.name for file in files.values()]
    lines = [
        (at, number, line)
        for at, file in enumerate(files.values())
        for number, line in _filled_lines(reader.text(file))
    ]
    check_limit(name, len(lines), MAX_BOXES, "boxes")

    def place(line: int) -> str:
        return f"{paths[lines[line][0]]}, line {lines[line][1]:,}"

    texts = pl.Series([line for _, _, line in lines], dtype=pl.String)
    label, numbers, difficult = texts.str.extract_groups(_LINE).struct.unnest()
    label = label.str.replace(r"^(\d+)\.0*$", "$1")
    numbered = bool(label.str.contains(r"^\d+$").all())
    lists = numbers.str.extract_all(r"\S+").cast(pl.List(pl.Float64))
    values, outlines = _boxes_and_outlines(lists, numbered, place)
    if any(outlines):
        layout = _Layout("cxcywh", False)
    else:
        layout = _layout(name, values, numbered, hints, reader)
    coords, score = _split(values, layout)
    if lines:
        order = "" if score is None else " after a score" if layout.score_first else " and a score"
        shape = "an outline or cxcywh" if any(outlines) else layout.format
        reader.note(f"{name}: read each line as a class and {shape}{order}.", "box_format")
    images, crowd = as_array(as_text(list(files))), difficult.is_not_null()
    boxes = checked_boxes(
        name,
        coords,
        layout.format,
        hints,
        reader,
        place,
        image=images[[at for at, _, _ in lines]],
        label=as_array(label),
        score=score if lines or hints.is_truth else np.empty(0),
        crowd=crowd.to_numpy() if crowd.any() else None,
    )
    return BoxFile(
        name,
        boxes,
        images,
        paths.__getitem__,
        patients_by_name(images, images),
        outlines=outline_column(outlines),
        first_class=0 if numbered and boxes.normalized and layout.format == "cxcywh" else None,
    )


def _boxes_and_outlines(
    lists: pl.Series, numbered: bool, place: Callable[[int], str]
) -> tuple[Floats, list[list[list[float]] | None]]:
    """Each line's four or five numbers. An outline gives YOLO's box around it, and its score."""
    counts = lists.list.len().fill_null(0).to_numpy()
    scored, is_outline = counts % 2 == 1, counts > 5
    in_fractions = (lists.list.max() < 1.5).fill_null(False).to_numpy()
    bad = (counts == 0) | (scored != scored[:1]) | (is_outline & ~(in_fractions & numbered))
    if bad.any():
        raise InputError(
            f"{place(int(np.argmax(bad)))} is not a class and four coordinates, or YOLO's outline "
            "in fractions, with a score on every line or on none. Write one on each line, with "
            "spaces between, and without key points or track ids.",
            kind="box_line",
        )
    places = range(4 + int(scored.any()))
    values = np.column_stack([lists.list.get(position).to_numpy() for position in places])
    outlines: list[list[list[float]] | None] = [None] * len(counts)
    for line in np.flatnonzero(is_outline).tolist():
        numbers = lists[line].to_numpy()
        points, score = np.split(numbers, [len(numbers) // 2 * 2])
        low, high = points.reshape(-1, 2).min(axis=0), points.reshape(-1, 2).max(axis=0)
        values[line] = [*(low + high) / 2, *high - low, *score]
        outlines[line] = [points.tolist()]
    return values, outlines


def _split(values: Floats, layout: _Layout) -> tuple[Floats, Floats | None]:
    if values.shape[1] == 4:
        return values, None
    return (values[:, 1:], values[:, 0]) if layout.score_first else (values[:, :4], values[:, 4])


def _layout(name: str, values: Floats, numbered: bool, hints: BoxHints, reader: Reader) -> _Layout:
    """A class id with fractions is YOLO's. Any other line is read in the one way that it can be."""
    orders = [False, True] if values.shape[1] == 5 else [False]
    if len(orders) > 1 and (chosen := reader.chosen_columns("score", {"2": "2", "6": "6"}.get, 1)):
        orders = [chosen == ["2"]]
    given, fractions = hints.format or hints.fallback, looks_normalized(values)
    is_yolo = numbered and fractions
    usual: list[BoxFormat] = ["xyxy", "cxcywh"] if fractions else ["xyxy"]
    usual = usual[::-1] if is_yolo else usual
    layouts = [_Layout(form, first) for form in ([given] if given else usual) for first in orders]
    if len(layouts) == 1 or not len(values):
        return layouts[0]
    outside = {layout: _share_outside(values, layout) for layout in layouts}
    if is_yolo:  # doubted only if many boxes leave the image, and none would in another layout
        rivals = [layout for layout in layouts[1:] if outside[layout] == 0]
        possible = [layouts[0], *(rivals if outside[layouts[0]] >= 0.1 else ())]
    else:
        possible = [layout for layout in layouts if outside[layout] < 0.5]
        possible = _with_probabilities(values, possible) or possible
        possible = possible or (_with_probabilities(values, layouts) or layouts)[:1]

    def reading(layout: _Layout) -> Reading[_Layout]:
        words, flags = FORMAT_WORDS[layout.format], format_option(layout.format, name)
        if values.shape[1] == 5:
            words += " after a score" if layout.score_first else ", then a score"
            flags += " " + column_option("score", "2" if layout.score_first else "6")
        return Reading(layout, f"a line has {words}", flags)

    problem = f"The lines in {name} can be read in several ways."
    return only_reading(problem, map(reading, possible), kind="box_format")


def _share_outside(values: Floats, layout: _Layout) -> float:
    """Of the boxes, those that reach well past the image. A negative size rules the layout out."""
    coords = _split(values, layout)[0]
    corners = as_corners(coords, layout.format)
    if (corners[:, 2:] < corners[:, :2]).any():
        return 1.0
    outside = np.abs(corners - 0.5) > 0.5 + _OVERHANG
    return float(outside.any(axis=1).mean()) if looks_normalized(coords) else 0.0


def _with_probabilities(values: Floats, layouts: list[_Layout]) -> list[_Layout]:
    """The layouts under which every score lies from 0 to 1."""
    scores = {layout: _split(values, layout)[1] for layout in layouts}
    return [
        layout
        for layout, score in scores.items()
        if score is None or (abs(score - 0.5) <= 0.5).all()
    ]
