"""One table from the series that share it, with labels, metrics or models down its side."""

from collections.abc import Sequence
from dataclasses import replace

from fastcxr.display.cells import (
    Block,
    Cell,
    Column,
    Strand,
    columns_of,
    head_of,
    number,
    title_of,
    without_own_counts,
)
from fastcxr.display.names import column_name, overall_name
from fastcxr.display.parts import Row
from fastcxr.display.series import Series, across_and_down, crossed, varying
from fastcxr.display.style import Style

WHOSE = ("model", "baseline")

_METRICS_WITH_COUNTS = 4  # side by side, each with its own


def labels_down(group: Sequence[Series], style: Style) -> Block:
    """The usual table. Without labels, metrics go down, and models across if both vary."""
    style = _with_digits(style, group)
    if not group[0].labels:
        across, down = across_and_down(group)
        return Block(title_of(group, style), _overall_columns(group, down, across, style))
    across = varying(group)
    labels = _labels(group)
    strands = [Strand(head_of(one, across), one.members(labels)) for one in group]
    columns = columns_of("Label", list(labels.values()), strands, style)
    if "metric" in across and len(group) > _METRICS_WITH_COUNTS:
        columns = without_own_counts(columns)
    return Block(title_of(group, style, _by_axis(group, across)), columns, None in labels)


def with_differences(
    group: Sequence[Series], across: Sequence[str], style: Style, named: bool
) -> Block:
    """Estimates, and beside them their differences, which are `named` or just "Difference"."""
    style = _with_digits(style, group)
    group = sorted(group, key=lambda one: one.is_difference)
    estimates = [one for one in group if not one.is_difference]

    def head(one: Series) -> str:
        if one.is_difference and not (named and one.name(across)):
            return one.kind.capitalize()
        return one.name(across) or "Value"

    if group[0].labels:
        labels = _labels(group)
        corner, names = "Label", list(labels.values())
        strands = [Strand(head(one), one.members(labels), not one.is_difference) for one in group]
    else:
        down = [name for name in varying(group) if name not in across] or ["metric"]
        lines, heads, cells = crossed(group, down, across)
        labels, corner, names = {}, _corner(down), [line.name(down) for line in lines]
        strands = [
            Strand(head(one), _overall(own), not one.is_difference)
            for one, own in zip(heads, cells, strict=True)
        ]
    title = title_of(estimates, style, leaving_out=across)
    return Block(title, columns_of(corner, names, strands, style), None in labels, keep_whole=True)


def models_down(group: Sequence[Series], style: Style) -> Block:
    """One metric's labels across, or else the overall values of several metrics."""
    style = _with_digits(style, group)
    across = [name for name in varying(group) if name not in WHOSE]
    if group[0].labels:
        lines, labels = list(group), _labels(group)
        members = zip(*(one.members(labels) for one in group), strict=True)
        strands = [Strand(*own) for own in zip(labels.values(), map(list, members), strict=True)]
    else:
        lines, heads, cells = crossed(group, WHOSE, across)
        strands = [
            Strand(head_of(one, across), _overall(own))
            for one, own in zip(heads, cells, strict=True)
        ]
    names = [line.name(WHOSE) or "-" for line in lines]
    columns = without_own_counts(columns_of("Model", names, strands, style))
    title = title_of(group, style, _by_axis(group, across), leaving_out=WHOSE)
    return Block(title, _with_best(columns, strands), keep_whole=True)


def ranking(group: Sequence[Series], style: Style) -> Block:
    """A leaderboard of one metric, in the order of its rows."""
    style = _with_digits(style, group)
    strand = Strand(group[0].metric, _overall(group))
    columns = columns_of("Model", [one.name(["model"]) for one in group], [strand], style)
    *columns, estimates = (own for own in columns if own.kind != "test")
    first = zip(estimates.cells, strand.values("rank"), strict=True)
    columns.append(estimates._replace(cells=[c._replace(is_best=at == 1) for c, at in first]))
    places = zip(*map(strand.values, ("rank", "rank_low", "rank_high")), strict=True)
    ranks = [
        Cell(number(rank), None if low is None else (number(low), number(high)))
        for rank, low, high in places
    ]
    columns.append(Column("Rank", ranks, "estimate", 0))
    for name, head in {"p_best": "P(best)", "p_value": "p (against best)"}.items():
        if any(texts := strand.tests(name)):
            columns.append(Column(head, list(map(Cell, texts)), "test", 0))
    title = title_of(group, style, ", ranked", leaving_out=["model"])
    return Block(title, columns, keep_whole=True)


def _with_digits(style: Style, group: Sequence[Series]) -> Style:
    usual = 4 if style.plain and "threshold" not in varying(group) else 3
    return replace(style, digits=usual - 2 * style.percent) if style.digits is None else style


def _labels(group: Sequence[Series]) -> dict[str | None, str]:
    """Each label with its name, and last the overall value, if there is one."""
    names: dict[str | None, str] = {label: label for one in group for label in one.labels}
    if averages := {overall_name(one.settings) for one in group if None in one.rows}:
        names[None] = averages.pop() if len(averages) == 1 else "Overall"
    return names


def _overall_columns(
    group: Sequence[Series], down: Sequence[str], across: Sequence[str], style: Style
) -> list[Column]:
    lines, heads, cells = crossed(group, down, across)
    strands = [
        Strand(
            one.name(across) or ("Value" if "metric" in down else one.name(["metric"])),
            _overall(own),
        )
        for one, own in zip(heads, cells, strict=True)
    ]
    return columns_of(_corner(down), [line.name(down) for line in lines], strands, style)


def _overall(series: Sequence[Series | None]) -> list[tuple[Series, Row] | None]:
    return [(one, one.rows[None]) if one else None for one in series]


def _corner(down: Sequence[str]) -> str:
    return column_name(down[0]).capitalize()


def _by_axis(group: Sequence[Series], across: Sequence[str]) -> str:
    return f" by {group[0].axis}" if across == ["threshold"] else ""


def _with_best(columns: Sequence[Column], strands: Sequence[Strand]) -> list[Column]:
    """Marks each column's best estimate, and any that is shown as the same number."""

    def marked(column: Column, strand: Strand) -> Column:
        one, _ = next(filter(None, strand.members))
        values = {at: own for at, own in enumerate(strand.values("value")) if own is not None}
        if one.is_difference or one.info.higher_is_better is None or len(values) < 2:
            return column
        best = (max if one.info.higher_is_better else min)(values, key=values.__getitem__)
        shown = [cell.text.partition(" ")[0] for cell in column.cells]  # without an SD
        cells = zip(column.cells, shown, strict=True)
        return column._replace(cells=[c._replace(is_best=own == shown[best]) for c, own in cells])

    return [
        marked(own, strands[own.owner]) if own.kind == "estimate" and own.owner is not None else own
        for own in columns
    ]
