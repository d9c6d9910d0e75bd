"""The parts of a display, and the text of its cells. Each format only escapes and aligns them."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias

from fastcxr.data.wording import is_number
from fastcxr.display.joining import RESULT_ID, Row
from fastcxr.display.methods import interval_name
from fastcxr.display.series import Member, Series, column_name, common
from fastcxr.display.style import Style

Kind: TypeAlias = Literal["name", "estimate", "test", "count"]

UNDEFINED = "n/a"

_LENGTHS = ("mm", "pixels")
_SAMPLE_SIZES = ("n", "patients", "positives")
_METRICS_NAMED = 3  # in the title of a table of report metrics
_SIDES = ("first_", "second_")
_P_VALUES = ("p_value", "non_inferiority_p_value")
_PLANNED = ("patients_needed", "patients_with_allowance")
_ADJUSTMENTS = {"holm": "Holm", "bh": "BH"}
_NOT_COUNTS = {"label", "value", "low", "high", "standard_error", "sd", "n_undefined"}
_NOT_COUNTS |= {"part", RESULT_ID, "rank", "rank_low", "rank_high", "p_best", "non_inferior"}
_NOT_COUNTS |= {"gap_by_chance", "min_patients", *_PLANNED, *_P_VALUES}
_NOT_COUNTS |= {f"{name}_is_bound" for name in _P_VALUES}


class Cell(NamedTuple):
    text: str = ""
    limits: tuple[str, str] | None = None
    is_best: bool = False
    indent: int = 0  # of a name, in steps

    @property
    def interval(self) -> str:
        return f"[{self.limits[0]}, {self.limits[1]}]" if self.limits else ""


class Column(NamedTuple):
    head: str
    cells: list[Cell]
    kind: Kind
    strand: int | None = None  # the position of the strand that it belongs to, if only to one
    short_head: str = ""  # without its strand's name, if the head has that


class Block(NamedTuple):
    """One table."""

    title: str
    columns: list[Column]  # the first names the lines
    rules: Collection[int] = ()  # the lines that have a rule above them
    keep_whole: bool = False  # rather put limits under their values than continue in another table

    def leads_on(self, line: int) -> bool:
        """Whether the next line stands under this one, so that no page may end between them."""
        names = self.columns[0].cells
        return line + 1 < len(names) and names[line + 1].indent > names[line].indent


class Display(NamedTuple):
    blocks: list[Block]
    notes: list[str]
    command: str = ""  # the command line that made the results

    @property
    def notes_and_command(self) -> list[str]:
        return [*self.notes, f"Command: {self.command}"] if self.command else self.notes


class Strand(NamedTuple):
    """One column of estimates: its head, and its row (if any) for each line."""

    head: str
    members: list[Member | None]
    has_counts: bool = True

    def values(self, column: str) -> list[Any]:
        return [None if member is None else member[1].get(column) for member in self.members]

    def probabilities(self, column: str) -> list[str]:
        return list(map(probability, self.values(column), self.values(f"{column}_is_bound")))

    def counts(self, column: str) -> list[str]:
        """Where the sides of a difference have other rows, each side's count and not their sum."""
        if column == "threshold":
            return [number(threshold_of(*member)) if member else "" for member in self.members]
        first, second = (self.values(side + column) for side in _SIDES)
        if all(count is None for count in first):
            return list(map(number, self.values(column)))
        pairs = zip(first, second, strict=True)
        return ["" if a is None else f"{number(a)} vs {number(b)}" for a, b in pairs]

    def tests(self, style: Style, table: Sequence["Strand"]) -> dict[str, list[str]]:
        """The numbers that go with its estimates, such as p-values, by their heads.

        `table` holds all the strands that stand side by side.
        """
        by_chance = [_gap_by_chance(*member, style) if member else "" for member in self.members]
        tests = {column_name("gap_by_chance"): by_chance}
        tested = [member[0] for member in self.members if member and member[0].has("p_value")]
        p_values = (p for strand in table for p in strand.values("p_value") if p is not None)
        several = bool(tested) and len(list(islice(p_values, 2))) > 1
        tests[p_value_name(tested, several)] = self.probabilities("p_value")
        tests["p (non-inferiority)"] = self.probabilities("non_inferiority_p_value")
        tests |= {column_name(name): self.counts(name) for name in ("non_inferior", *_PLANNED)}
        return {head: texts for head, texts in tests.items() if any(texts)}


def threshold_of(one: Series, row: Row) -> Any:
    """The threshold at which a label's scores were cut, if the labels do not share one."""
    if one.key.get("threshold") is not None or one.is_difference:
        return None
    by_label = one.settings.get("threshold")
    if row.get("threshold") is None and isinstance(by_label, dict):
        threshold = by_label.get(row["label"])
        return threshold if is_number(threshold) else None
    return row.get("threshold")


def p_value_name(tested: Sequence[Series], several: bool) -> str:
    """It says whether the p-values are adjusted, unless a single test needs no adjustment."""
    # The worst gap always allows for its pairs of subgroups, as its note says.
    adjustments = {one.settings.get("adjust") for one in tested if not one.is_worst_gap}
    if adjustments == {None}:
        return "p (unadjusted)" if several else "p"
    if len(adjustments) == 1:
        return f"p ({_ADJUSTMENTS.get(str(adjustments.pop()), 'adjusted')})"
    return "p (see note)" if adjustments else "p (Bonferroni)"


def subject_of(group: Sequence[Series]) -> str:
    metrics = ", ".join(dict.fromkeys(one.name(["metric"]) for one in group))
    n_metrics = len({one.metric for one in group})
    if n_metrics > _METRICS_NAMED and all(one.info.family == "text" for one in group):
        return f"Report metric {group[0].kind}s" if group[0].is_difference else "Report metrics"
    if len(metrics) <= 60 or n_metrics == 1:
        return metrics
    kind = f"{group[0].kind}s" if group[0].is_difference else "values"
    return f"{kind.capitalize()} by label" if group[0].labels else f"Overall {kind}"


def title_of(
    group: Sequence[Series], style: Style, ending: str = "", leaving_out: Sequence[str] = ()
) -> str:
    unit = " (%)" if style.percent and any(one.is_fraction for one in group) else ""
    spread = f", mean {style.plus_minus} SD" if any(one.has("sd") for one in group) else ""
    intervals = {interval_name(one.settings) for one in group if one.has("low") or one.has("high")}
    interval = "" if not intervals else f" [{intervals.pop() if len(intervals) == 1 else 'CI'}]"
    whose = group[0].name(name for name in common(group) if name not in ("metric", *leaving_out))
    return subject_of(group) + unit + spread + interval + ending + (f": {whose}" if whose else "")


def head_of(one: Series, across: Sequence[str]) -> str:
    """What tells a series from those beside it."""
    if list(across) == ["threshold"] and is_number(one.key.get("threshold")):
        return f"{one.key['threshold']:.4g}"
    return one.name(across) or one.name(["metric"])


def columns_of(
    corner: str, names: Iterable[str | Cell], strands: Sequence[Strand], style: Style
) -> list[Column]:
    """The names, the counts that all strands share, and then each strand among its numbers."""
    name_cells = [Cell(name) if isinstance(name, str) else name for name in names]
    columns = [Column(corner, name_cells, "name")]
    counted = [_counted(strand) for strand in strands]
    unshared = []
    for name in _count_names(counted, style):
        table = [strand.counts(name) for strand in counted]
        lines = [set(line) - {""} for line in zip(*table, strict=True)]
        if name != "n" and all(line <= {"0", "0 vs 0"} for line in lines):
            continue  # nothing was left out for this reason
        differs = any(len(line) > 1 for line in lines)
        if differs and column_name(name) in _SAMPLE_SIZES and _are_two_models(counted):
            # As a table of their differences gives them, and narrower than a column for each.
            cells = [Cell(" vs ".join(filter(None, line))) for line in zip(*table, strict=True)]
            columns.append(Column(column_name(name), cells, "count"))
        elif differs or _lacked_by_some(counted, table):
            unshared.append(name)
        elif any(lines):
            cells = [Cell("".join(line)) for line in lines]
            columns.append(Column(column_name(name), cells, "count"))
    for position, strand in enumerate(strands):
        sizes, tallies = [], []
        for name in unshared:
            if not any(texts := counted[position].counts(name)):
                continue
            head, cells = column_name(name), list(map(Cell, texts))
            if head in _SAMPLE_SIZES:  # they come before the estimate, and so must say whose
                sizes.append(Column(f"{head} ({strand.head})", cells, "count", position, head))
            else:
                tallies.append(Column(head, cells, "count", position))
        columns += sizes
        estimates = [estimate_cell(*each, style) if each else Cell() for each in strand.members]
        columns.append(Column(strand.head, estimates, "estimate", position))
        for head, texts in strand.tests(style, strands).items():
            columns.append(Column(head, list(map(Cell, texts)), "test", position))
        columns += tallies
    return columns


def _counted(strand: Strand) -> Strand:
    """The members whose counts are shown. Under estimates, differences would only repeat them."""
    has_estimates = any(member and not member[0].is_difference for member in strand.members)

    def is_counted(one: Series) -> bool:
        return strand.has_counts and not (has_estimates and one.is_difference)

    members = [member if member and is_counted(member[0]) else None for member in strand.members]
    return strand._replace(members=members)


def _are_two_models(strands: Sequence[Strand]) -> bool:
    """Whether the counts are those of the estimates of two models, or of two test sets."""
    series = [[member[0] for member in strand.members if member] for strand in strands]
    models = [{one.key["model"] for one in of_strand} for of_strand in series if of_strand]
    are_estimates = not any(one.is_difference for of_strand in series for one in of_strand)
    return are_estimates and len(models) == 2 and models[0].isdisjoint(models[1])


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
    endings = {name.partition("_")[2] for name in found}
    sided = [name for name in endings if all(side + name in found for side in _SIDES)]
    whole = {side + name: name for side in _SIDES for name in sided}
    names = dict.fromkeys(whole.get(name, name) for name in found)
    hidden = {name for one, _ in members[:1] for name in one.info.hidden_counts} | _NOT_COUNTS
    counts = [name for name in names if name not in (*hidden, "threshold") and style.counts]
    counts.sort(key=lambda name: name not in ("n", "patients"))
    # A label's threshold stands among the counts, but is part of the result.
    return [*counts, "threshold"]


def with_shared_counts_only(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.strand is None or column.kind != "count"]


def estimate_cell(one: Series, row: Row, style: Style) -> Cell:
    scale = 100 if style.percent and one.is_fraction else 1
    digits = (style.digits or 0) + 2 * (style.percent and scale == 1)
    if style.usual_digits and one.info.unit in _LENGTHS and not one.is_fraction:
        digits = 2

    def written(value: float | None, sign: str = "+" if one.is_difference else "") -> str:
        if value is None:
            return UNDEFINED
        text = f"{value * scale:{sign}.{digits}f}"
        return text if float(text) else text.lstrip("+-")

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
