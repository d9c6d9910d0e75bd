"""Which columns of a table hold its boxes, their classes and their scores."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.types import Floats
from fastcxr.data.boxes import FORMAT_OF_COLUMNS, FORMATS, PREFIXES, BoxFormat, as_corners
from fastcxr.data.findings import CHEXPERT_14, NIH_14, VINBIGDATA, finding_key, name_key
from fastcxr.io.boxes.box_file import BoxHints, looks_normalized
from fastcxr.io.sheets import cells
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

_ONE_COLUMN: dict[str, BoxFormat | None] = {
    "coordoriginal": "xyxy",
    "xyxy": "xyxy",
    "xywh": "xywh",
    "cxcywh": "cxcywh",
    "bboxxywh": "xywh",  # NIH's heading, where it was kept in one piece
    **dict.fromkeys(("bbox", "box", "boxes", "bboxes")),  # known by name, as all may be blank
}
_ROLES = ("x", "y", "width", "height", "x2", "y2")


class BoxColumns(NamedTuple):
    """Four columns of coordinates, or one whose cells hold all four."""

    names: tuple[str, ...]
    format: BoxFormat | None  # if the names show it

    @property
    def by_role(self) -> dict[str, str]:
        last = ("x2", "y2") if self.format == "xyxy" else ("width", "height")
        roles = ("box",) if len(self.names) == 1 else ("x", "y", *last)
        return dict(zip(roles, self.names, strict=True))

    def read(self, sheet: InputSheet) -> Floats:
        """(rows, 4), with NaN for blanks."""
        if len(self.names) == 4:
            # With each column contiguous, NumPy reduces over a row many times faster.
            return np.array([sheet.numbers(name, blanks=True) for name in self.names]).T
        [name] = self.names
        parts = sheet.spread(name, 4, "Write four for each box, and | between boxes.")
        return np.column_stack(
            [sheet.with_column(part).numbers(name, blanks=True) for part in parts]
        )


def read_coordinates(sheet: InputSheet, hints: BoxHints) -> tuple[Floats, BoxFormat, set[str]]:
    """(rows, 4) with NaN for blanks, how to read them, and all columns that hold coordinates."""
    candidates = box_columns(sheet)
    columns = _chosen(sheet, candidates) or _of_imagenome(sheet, candidates)
    columns = columns or _only_set(sheet, candidates)
    coords, shown = columns.read(sheet), columns.format
    if len(columns.names) == 4:
        _refuse_thousands_points(sheet, columns.names)
        may_be_yolo = shown == "xywh" and name_key(columns.names[0]) == "x"
        if may_be_yolo and looks_normalized(coords[~np.isnan(coords).any(axis=1)]):
            shown = None  # YOLO gives these names to the centre
    format = hints.format_of(sheet.name, shown, listing(map(repr, columns.names)))
    return coords, format, {name for found in (columns, *candidates) for name in found.names}


def box_columns(sheet: InputSheet) -> list[BoxColumns]:
    """Every set of boxes in a table. Those whose names show their format come first."""
    by_first_column: dict[str, BoxColumns] = {}
    for found in (*_sets_of_four(sheet), *_cells_of_four(sheet)):
        by_first_column.setdefault(found.names[0], found)
    return sorted(by_first_column.values(), key=lambda found: found.format is None)


def _sets_of_four(sheet: InputSheet) -> Iterator[BoxColumns]:
    """Such as x, y, w, h, with any words before or after them that all four share."""
    by_key = {name_key(column): column for column in sheet.columns}
    if {"x3", "y3"} <= by_key.keys():  # the first corners of a polygon
        return
    for names, format in FORMAT_OF_COLUMNS.items():
        known = [sheet.named(prefix + name for prefix in PREFIXES) for name in names]
        if all(known):
            yield BoxColumns(tuple(map(str, known)), format)
        keys = list(map(name_key, names))
        for key in by_key:
            for first in re.finditer(keys[0], key):
                four = [
                    by_key.get(key[: first.start()] + part + key[first.end() :]) for part in keys
                ]
                if all(column and sheet.is_numeric(column) for column in four):
                    yield BoxColumns(tuple(map(str, four)), format)


def _cells_of_four(sheet: InputSheet) -> Iterator[BoxColumns]:
    head = sheet.take_first(1000)
    for column, dtype in sheet.frame.schema.items():
        if dtype.is_numeric():
            continue
        key, texts = name_key(column), head.text(column).drop_nulls().head(20)
        if key not in _ONE_COLUMN and all(len(re.findall(r"\d+", t)) < 4 for t in texts.to_list()):
            continue
        lists = cells.split_numbers(texts).drop_nulls().to_list()
        fit = [
            len(cell) == 4 and all(re.fullmatch(NUMBER, part) for part in cell) for cell in lists
        ]
        if key in _ONE_COLUMN:
            if not lists or any(re.fullmatch(NUMBER, cell[0]) and len(cell) > 1 for cell in lists):
                yield BoxColumns((column,), _ONE_COLUMN[key])
        elif fit and all(fit):
            yield BoxColumns((column,), None)


def _chosen(sheet: InputSheet, candidates: list[BoxColumns]) -> BoxColumns | None:
    if column := sheet.find("box", ()):
        return BoxColumns((column,), _ONE_COLUMN.get(name_key(column)))
    given = {role: column for role in _ROLES if (column := sheet.find(role, ()))}
    if not given or ("x" in sheet.reader.columns and "x" not in given):  # meant for another file
        return None
    for found in candidates:
        if given.items() <= found.by_role.items():
            return found
    for names, format in FORMAT_OF_COLUMNS.items():
        usual = BoxColumns(names, format).by_role
        four = [
            given.get(role) or sheet.named(prefix + name for prefix in PREFIXES)
            for role, name in usual.items()
        ]
        if all(four) and given.keys() <= usual.keys():
            # The user's own x may be a left edge or a centre.
            shown = format if format == "xyxy" else _format_of_point(str(four[0]))
            return BoxColumns(tuple(map(str, four)), shown)
    return None


def _format_of_point(column: str) -> BoxFormat | None:
    for names, format in FORMAT_OF_COLUMNS.items():
        if format != "xyxy" and name_key(column) in (name_key(p + names[0]) for p in PREFIXES):
            return format
    return None


def _of_imagenome(sheet: InputSheet, candidates: list[BoxColumns]) -> BoxColumns | None:
    """Chest ImaGenome gives each box in the image's own pixels, and again on a small copy."""
    for found in candidates:
        if name_key(found.names[0]) in ("originalx1", "coordoriginal"):
            sheet.note(f"took the boxes in original pixels, from {found.names[0]!r}.", "columns")
            return found
    return None


def _only_set(sheet: InputSheet, candidates: list[BoxColumns]) -> BoxColumns:
    if not candidates:
        raise InputError(
            f"{sheet.name} has no box columns, such as x_min, y_min, x_max, y_max or x, y, w, h. "
            f"Its columns: {listing(map(repr, sheet.columns), 20)}. Name them with "
            f"{column_option('x')} and the roles y, width and height, or y, x2 and y2; or a "
            f"column that holds all four with {column_option('box')}.",
            kind="no_box_columns",
        )
    if len(candidates) == 1:
        return candidates[0]
    # Four numbers in a cell may also be the image's shape or scale.
    possible = [
        found
        for found in candidates
        if sheet.frame[found.names[0]].count()
        and (len(found.names) == 4 or not describes_images(sheet, found.names[0]))
    ]
    first, *others = possible or candidates
    if rivals := [other for other in others if not _are_the_same(sheet, first, other)]:
        raise two_sets(sheet, [first, *rivals])
    return first


def two_sets(sheet: InputSheet, sets: list[BoxColumns]) -> InputError:
    readings = [
        Reading(
            found,
            f"the boxes are in {listing(map(repr, found.names))}",
            " ".join(column_option(role, name) for role, name in found.by_role.items()),
        )
        for found in sets
    ]
    return undecided(f"{sheet.name} has several sets of boxes.", readings, kind="two_boxes")


def _are_the_same(sheet: InputSheet, first: BoxColumns, other: BoxColumns) -> bool:
    """Whether they are the same boxes, perhaps in another format or as fractions."""
    ours, theirs = first.read(sheet), other.read(sheet)
    if ((filled := np.isfinite(ours).all(axis=1)) != np.isfinite(theirs).all(axis=1)).any():
        return False
    ours, theirs = ours[filled], theirs[filled]
    corners, in_fractions = as_corners(ours, first.format or "xyxy"), looks_normalized(ours)
    if in_fractions != looks_normalized(theirs):
        # With no image size at hand, each box must start at the same share of its far corner.
        return any(
            np.allclose(corners[:, :2] * them[:, 2:], them[:, :2] * corners[:, 2:], 0.02, 0.5)
            for them in (as_corners(theirs, format) for format in FORMATS)
        )
    rounding = 0.002 if in_fractions else 1
    if name_key(other.names[-1]) == "height" and first.format == "xyxy":  # maybe the image's
        points = corners[:, :2], (corners[:, :2] + corners[:, 2:]) / 2
        return any(np.allclose(point, theirs[:, :2], 0, rounding) for point in points)
    return any(np.allclose(corners, as_corners(theirs, form), 0, rounding) for form in FORMATS)


def _refuse_thousands_points(sheet: InputSheet, columns: tuple[str, ...]) -> None:
    """Among whole pixels that all lie under 1000, "1.300" is hardly 1.3."""
    texts = [sheet.text(column) for column in columns if sheet.frame[column].dtype == pl.String]
    if not texts or sheet.reader.option("decimal", sheet.name):
        return
    joined = pl.concat(texts)
    for part in (joined.head(_SAMPLE), joined):  # most files end at the sample
        if not part.str.contains(r"^(?:[1-9]\.\d{3}|\d{1,3})$").all():
            return
    dotted = joined.str.contains(".", literal=True)
    if dotted.any() and joined.str.contains(r"^\d\d").any():
        position, row = divmod(int(dotted.arg_true()[0]), len(sheet))
        raise sheet.unclear_mark(row, texts[position].name)


LABELS = (
    *("finding label", "class name", "category name", "bbox name", "label", "label name", "class"),
    *("finding", "category", "pathology", "disease", "finding labels", "labels", "pred label"),
    *("pred class", "predicted label", "predicted class", "syms", "classes"),
)
SCORES = (
    *("score", "confidence", "conf", "probability", "prob", "scores", "confidence score"),
    "confidences",
)
_LABEL_IDS = ("class id", "category id", "label id", "cls")
_NORMAL = {"nofinding", "normal"}
KNOWN_FINDINGS = set(map(finding_key, (*NIH_14, *CHEXPERT_14, *VINBIGDATA))) - _NORMAL
_SAMPLE = 5000  # rows

# No radiograph has pixels this many millimetres apart, and every detector has a higher score.
_ABOVE_PIXEL_SPACING = 0.25


def describes_images(sheet: InputSheet, column: str) -> bool:
    """Whether some image has several rows, and the column never differs between them."""
    head = sheet.take_first(_SAMPLE)
    pairs = pl.DataFrame({"image": head.text(sheet.require_id()), "value": head.text(column)})
    return pairs.n_unique() == pairs["image"].n_unique() < len(head)


def class_columns(sheet: InputSheet, used: Collection[str]) -> tuple[str | None, str | None]:
    """The column of the classes' names, and that of their ids. Either may be absent."""
    numbered = sheet.named(_LABEL_IDS)
    if chosen := sheet.find("label", ()):
        return chosen, numbered
    named = dict.fromkeys(sheet.named([name], "label") for name in LABELS)
    known = [column for column in named if column and column not in used]
    words = _words_by_column(sheet, used)
    holding_findings = (
        column
        for column, held in words.items()
        if 2 * len(held & KNOWN_FINDINGS) >= max(len(held), 1)
    )
    first = next((column for column in (*known, numbered) if column in words), None)
    if not first and known == ["class"] and "name" in words:  # Ultralytics' tables
        return "name", "class"
    if not first and not known and not numbered and (first := next(holding_findings, None)):
        sheet.note(f"the classes are in the column {first!r}.", "columns")
    if first:
        rivals = [column for column, held in words.items() if held & words[first]]
    else:
        first = next(iter(known), None)
        rivals = list(dict.fromkeys(filter(None, (*known, numbered))))
    if others := [column for column in rivals if first and _differ(sheet, first, column)]:
        raise sheet.two_readings("label", [str(first), *others])
    return first, numbered


def _words_by_column(sheet: InputSheet, used: Collection[str]) -> dict[str, set[str]]:
    """Some of the names in each column of text."""
    texts = (c for c in sheet.columns if c not in used and not sheet.is_numeric(c, words=True))
    names = {column: sheet.text(column).drop_nulls().head(_SAMPLE) for column in texts}
    return {
        column: set(map(finding_key, held.unique(maintain_order=True).head(100))) - _NORMAL
        for column, held in names.items()
    }


def _differ(sheet: InputSheet, first: str, other: str) -> bool:
    """Whether two columns give some box different classes."""
    if first == other:
        return False
    pairs = pl.DataFrame({"ours": sheet.text(first), "theirs": sheet.text(other)})
    return any(
        finding_key(ours.removesuffix(".0")) != finding_key(theirs.removesuffix(".0"))
        for ours, theirs in pairs.drop_nulls().unique().iter_rows()
    )


def score_column(sheet: InputSheet, used: Collection[str | None], is_truth: bool) -> str | None:
    """The one column of scores. A truth has none unless it is named so."""
    if chosen := sheet.find("score", ()):
        return chosen
    named = list(filter(None, (sheet.named([name], "score") for name in SCORES)))
    if is_truth and len(sheet):  # as Open Images' tools write it, with no score in it
        named = [column for column in named if sheet.text(column).count()]
    graded = [c for c in named if len(named) == 1 or sheet.content(c) is not Content.LABELS]
    if is_truth and not named:
        return None
    others = [
        column
        for column in sheet.holding(Content.PROBABILITIES, besides=[*used, *named])
        if (sheet.numbers(column, blanks=True) >= _ABOVE_PIXEL_SPACING).any()
        and not describes_images(sheet, column)
    ]
    found = sheet.only("score", [*(graded or named[:1]), *others])
    if found and not named:
        sheet.note(f"the scores are in the column {found!r}.", "columns")
    return found
