"""The parts of a display, and the text of its cells. Each format only escapes and aligns them."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from fastcxr.data.wording import is_number
from fastcxr.display.methods import interval_name
from fastcxr.display.names import column_name
from fastcxr.display.parts import Row
from fastcxr.display.series import Series, common, grouped
from fastcxr.display.style import Style

Kind: TypeAlias = Literal["name", "estimate", "test", "count"]

UNDEFINED = "n/a"

_SIDES = ("first_", "second_")
_TESTS = ("p_value", "non_inferiority_p_value", "non_inferior")
_PLANNED = ("patients_needed", "patients_with_allowance")
_NOT_COUNTS = {"label", "value", "low", "high", "standard_error", "sd", "n_undefined", "part"}
_NOT_COUNTS |= {"rank", "rank_low", "rank_high", "p_best", *_TESTS}
_NOT_COUNTS |= {"gap_by_chance", "min_patients", *_PLANNED}
_NOT_COUNTS |= {f"{name}_is_bound" for name in _TESTS}


class Cell(NamedTuple):
    text: str = ""
    limits: tuple[str, str] | None = None
    is_best: bool = False

    @property
    def interval(self) -> str:
        return f"[{self.limits[0]}, {self.limits[1]}]" if self.limits else ""


class Column(NamedTuple):
    head: str
    cells: list[Cell]
    kind: Kind
    owner: int | None = None  # the strand that it belongs to, if only to one


class Block(NamedTuple):
    title: str
    columns: list[Column]  # the first names the lines
    has_overall: bool = False  # in its last line
    keep_whole: bool = False  # rather put limits under their values than continue in another table


class Display(NamedTuple):
    blocks: list[Block]
    notes: list[str]


class Strand(NamedTuple):
    """One column of estimates: its head, and its row (if any) for each line."""

    head: str
    members: list[tuple[Series, Row] | None]
    has_counts: bool = True

    def values(self, column: str) -> list[Any]:
        return [None if member is None else member[1].get(column) for member in self.members]

    def tests(self, column: str) -> list[str]:
        if column == "non_inferior":
            return list(map(number, self.values(column)))
        return list(map(probability, self.values(column), self.values(f"{column}_is_bound")))

    def counts(self, column: str) -> list[str]:
        """Where the sides of a difference have other rows, each side's count and not their sum."""
        first, second = (self.values(side + column) for side in _SIDES)
        if all(own is None for own in first):
            return list(map(number, self.values(column)))
        pairs = zip(first, second, strict=True)
        return ["" if a is None else f"{number(a)} vs {number(b)}" for a, b in pairs]


def subject_of(group: Sequence[Series]) -> str:
    metrics = ", ".join(dict.fromkeys(one.name(["metric"]) for one in group))
    if len(metrics) <= 60 or len(grouped(group, lambda one: one.metric)) == 1:
        return metrics
    kind = f"{group[0].kind}s" if group[0].is_difference else "values"
    return f"{kind.capitalize()} by label" if group[0].labels else f"Overall {kind}"


def title_of(
    group: Sequence[Series], style: Style, ending: str = "", leaving_out: Sequence[str] = ()
) -> str:
    unit = " (%)" if style.percent and any(one.is_fraction for one in group) else ""
    spread = f", mean {style.plus_minus} SD" if any(one.has("sd") for one in group) else ""
    intervals = {interval_name(one.settings) for one in group if one.has("low")}
    interval = "" if not intervals else f" [{intervals.pop() if len(intervals) == 1 else 'CI'}]"
    whose = group[0].name(name for name in common(group) if name not in ("metric", *leaving_out))
    return subject_of(group) + unit + spread + interval + ending + (f": {whose}" if whose else "")


def head_of(one: Series, across: Sequence[str]) -> str:
    """What tells a series from those beside it."""
    if across == ["threshold"] and is_number(one.key.get("threshold")):
        return f"{one.key['threshold']:.4g}"
    return one.name(across) or one.name(["metric"])


def columns_of(
    corner: str, names: Sequence[str], strands: Sequence[Strand], style: Style
) -> list[Column]:
    """The names, the counts that all strands share, and then each strand with its own numbers."""
    columns = [Column(corner, [Cell(name) for name in names], "name")]
    counted = [strand for strand in strands if strand.has_counts]
    own_counts = []
    for name in _count_names(counted, style):
        table = [strand.counts(name) for strand in counted]
        lines = [set(line) - {""} for line in zip(*table, strict=True)]
        if name != "n" and all(line <= {"0", "0 vs 0"} for line in lines):
            continue  # nothing was left out for this reason
        if any(len(line) > 1 for line in lines) or _lacked_by_some(counted, table):
            own_counts.append(name)
        elif any(lines):
            columns.append(
                Column(column_name(name), [Cell("".join(own)) for own in lines], "count")
            )
    for owner, strand in enumerate(strands):
        estimates = [estimate_cell(*own, style) if own else Cell() for own in strand.members]
        columns.append(Column(strand.head, estimates, "estimate", owner))
        by_chance = [_gap_by_chance(*member, style) if member else "" for member in strand.members]
        numbers: list[tuple[str, list[str], Kind]] = [("gap_by_chance", by_chance, "test")]
        numbers += [(name, strand.tests(name), "test") for name in _TESTS]
        numbers += [(name, strand.counts(name), "test") for name in _PLANNED]
        numbers += [
            (name, strand.counts(name), "count") for name in own_counts if strand.has_counts
        ]
        columns += [
            Column(column_name(name), list(map(Cell, texts)), kind, owner)
            for name, texts, kind in numbers
            if any(texts)
        ]
    return columns


def _lacked_by_some(strands: Sequence[Strand], counts: Sequence[list[str]]) -> bool:
    """Whether only some models have this count for a metric: a mean of runs has no `tp`."""
    has_it = {
        (member[0].metric, any(texts))
        for strand, texts in zip(strands, counts, strict=True)
        for member in strand.members
        if member
    }
    return len(has_it) > len(dict(has_it))


def _count_names(strands: Sequence[Strand], style: Style) -> list[str]:
    members = [member for strand in strands for member in strand.members if member]
    found = dict.fromkeys(name for one, row in members for name in row if name not in one.key)
    ends = {own.partition("_")[2] for own in found}
    sided = [own for own in ends if all(side + own in found for side in _SIDES)]
    whole = {side + own: own for side in _SIDES for own in sided}
    names = dict.fromkeys(whole.get(own, own) for own in found)
    hidden = {name for one, _ in members[:1] for name in one.info.hidden_counts} | _NOT_COUNTS
    # A label's fitted threshold stands among the counts, but is part of the result.
    return [own for own in names if own not in hidden and (style.counts or own == "threshold")]


def without_own_counts(columns: Sequence[Column]) -> list[Column]:
    return [own for own in columns if own.owner is None or own.kind != "count"]


def estimate_cell(one: Series, row: Row, style: Style) -> Cell:
    scale = 100 if style.percent and one.is_fraction else 1
    digits = (style.digits or 0) + 2 * (style.percent and scale == 1)

    def written(value: float | None, sign: str = "+" if one.is_difference else "") -> str:
        return UNDEFINED if value is None else f"{value * scale:{sign}.{digits}f}"

    text = written(row["value"])
    if row["value"] is not None and is_number(row.get("sd")):
        text += f" {style.plus_minus} {written(row['sd'], '')}"
    if row["value"] is None or (row["low"] is None and row["high"] is None):
        return Cell(text)
    return Cell(text, (written(row["low"]), written(row["high"])))


def _gap_by_chance(one: Series, row: Row, style: Style) -> str:
    if (gap := row.get("gap_by_chance")) is None:
        return ""
    return estimate_cell(one, {"value": gap, "low": None, "high": None}, style).text


def probability(value: float | None, is_bound: bool | None = False) -> str:
    """With `is_bound`, the resamples were too few to show how much smaller it is."""
    if value is None:
        return ""
    if value < 0.001:
        return "<0.001"
    if is_bound:
        return f"<{math.floor(value * 1000 + 1e-9) / 1000 + 0.001:.3f}"
    # Rounding must not carry a p-value across the usual level.
    return f"{value:.4f}" if math.isclose(value, 0.05, abs_tol=0.0005) else f"{value:.3f}"


def number(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return f"{int(value):,}"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    return "" if value is None else str(value)


def typeset(numbers: str) -> str:
    return numbers.replace("-", "\N{MINUS SIGN}").replace("inf", "\N{INFINITY}")
