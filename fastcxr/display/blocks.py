"""One table from the series that share it, with labels, subgroups or models down its side."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fastcxr.data.wording import joined
from fastcxr.display.cells import (
    Block,
    Cell,
    Column,
    Strand,
    columns_of,
    head_of,
    number,
    p_value_name,
    title_of,
    with_shared_counts_only,
)
from fastcxr.display.series import (
    MODEL_COLUMNS,
    SUBGROUP_COLUMNS,
    UNNAMED_LABEL,
    Member,
    Series,
    across_and_down,
    column_name,
    crossed,
    grouped,
    labels_in,
    overall_name,
    varying,
)
from fastcxr.display.style import Style

DIFFERENCES_SIDE_BY_SIDE = 2

_METRICS_WITH_COUNTS = 4  # more, side by side, show only the counts that they share
_CONFUSION_COUNTS = ("tp", "fp", "fn", "tn")


class Line(NamedTuple):
    """One line of a table or a forest plot, with the values on it. A heading has none."""

    name: str
    members: Sequence[Member] = ()
    indent: int = 0
    has_rule: bool = False  # above it


def label_lines(group: Sequence[Series]) -> list[Line]:
    """A line for each label, and last the overall value, if there is one."""
    names: dict[str | None, str] = {label: label for label in labels_in(group)}
    if averages := {overall_name(one.settings) for one in group if None in one.rows}:
        names[None] = averages.pop() if len(averages) == 1 else "Overall"
    return [
        Line(name, _members(group, label), has_rule=label is None and len(names) > 1)
        for label, name in names.items()
    ]


def section_lines(
    group: Sequence[Series], headings: Sequence[str], named: bool = True
) -> list[Line]:
    """The labels, once under each value that the columns `headings` have.

    Unless it is `named`, a difference between models is headed just "Difference".
    """
    sections = grouped(group, lambda one: one.place(headings))
    if len(sections) == 1:
        return label_lines(group)
    lines = []
    for section in sections:
        first, labels = section[0], label_lines(section)
        heading = first.name(headings) or "All"
        if first.is_difference and not named:
            rest = first.name(name for name in headings if name not in MODEL_COLUMNS)
            heading = ", ".join(filter(None, [first.kind.capitalize(), rest]))
        if not labels_in(section) or labels_in(group) == [UNNAMED_LABEL] == [labels[-1].name]:
            lines.append(labels[0]._replace(name=heading))
            continue
        lines.append(Line(heading, has_rule=bool(lines)))
        lines += [line._replace(indent=1, has_rule=False) for line in labels]
    return lines


def subgroup_lines(group: Sequence[Series], gaps_beside: bool = False) -> list[Line]:
    """Each label, or else each metric, and under it its subgroups and then their gaps.

    With `gaps_beside`, a subgroup's gap from the reference is on that subgroup's line.
    """

    def line_of(member: Member) -> Hashable:
        one, _ = member
        if gaps_beside:
            return one.place(["by", "subgroup", "worst_gap"])
        return one.place(SUBGROUP_COLUMNS), one.is_gap and one.kind  # plain or relative

    if labels_in(group):
        topics = [(line.name, line.members) for line in label_lines(group)]
    else:
        metrics = grouped(group, lambda one: one.place(["metric"]))
        topics = [(of_metric[0].metric, _members(of_metric, None)) for of_metric in metrics]
    columns = list(dict.fromkeys(one.key["by"] for one in group))
    lines: list[Line] = []
    for topic, members in topics:
        whole = [member for member in members if member[0].key["subgroup"] is None]
        name = "All" if labels_in(group) == [topic] == [UNNAMED_LABEL] else topic
        lines.append(Line(name, whole, has_rule=bool(lines)))
        parts = [member for member in members if member[0].key["subgroup"] is not None]
        parts.sort(key=lambda member: (columns.index(member[0].key["by"]), member[0].is_gap))
        for line in grouped(parts, line_of):
            lines.append(Line(line[0][0].name(["subgroup"]), line, indent=1))
    return lines


def labels_down(group: Sequence[Series], style: Style) -> Block:
    """Labels down and what varies across. Without labels, metrics go down and models across."""
    style = _with_digits(style, group)
    if not group[0].labels:
        across, down = across_and_down(group)
        lines, heads, cells = crossed(group, down, across)
        strands = [
            Strand(
                one.name(across) or ("Value" if "metric" in down else one.name(["metric"])),
                _overall(column),
            )
            for one, column in zip(heads, cells, strict=True)
        ]
        names = [line.name(down) for line in lines]
        title = title_of(group, style, _by_label_group(group))
        return Block(title, columns_of(_corner(down), names, strands, style))
    differing = varying(group)
    # Models go down if thresholds go across, and so do many differences with their p-values.
    pairs = {one.place(MODEL_COLUMNS) for one in group if one.is_difference}
    is_wide = "threshold" in differing or len(pairs) > DIFFERENCES_SIDE_BY_SIDE
    down = ["task", *(MODEL_COLUMNS if is_wide else ())]
    across = [name for name in differing if name not in down]
    title = title_of(group, style, _by_axis(group, across))
    block = _block(
        title, section_lines(group, down), group, across, lambda one: head_of(one, across), style
    )
    if "metric" in across and len(group) > _METRICS_WITH_COUNTS:
        return block._replace(columns=with_shared_counts_only(block.columns))
    if "reader" in across:
        return block._replace(columns=_without_confusion_counts(block.columns), keep_whole=True)
    return block._replace(keep_whole="threshold" in across and group[0].is_difference)


def with_differences(group: Sequence[Series], style: Style, named: bool) -> Block:
    """Models, and beside them their differences, which are `named` or just "Difference"."""
    style = _with_digits(style, group)
    group = sorted(group, key=lambda one: one.is_difference)
    estimates = [one for one in group if not one.is_difference]
    title = title_of(estimates, style, _by_label_group(group), leaving_out=MODEL_COLUMNS)
    down = [name for name in varying(group) if name not in MODEL_COLUMNS]
    if group[0].labels:
        corner, lines = "Label", section_lines(group, down)
    else:
        down = down or ["metric"]
        corner = _corner(down)
        if "reader" in down:  # a difference of two panels is that of their means
            group = [_of_the_mean(one) if one.is_difference else one for one in group]
        lines = [
            Line(line[0].name(down), _members(line, None))
            for line in grouped(group, lambda one: one.place(down))
        ]

    def head(one: Series) -> str:
        return _model_head(one, MODEL_COLUMNS, named)

    return _block(title, lines, group, MODEL_COLUMNS, head, style, corner)._replace(keep_whole=True)


def subgroups_down(group: Sequence[Series], style: Style, named: bool) -> Block:
    """Labels and their subgroups down. Models go across, or else one model's thresholds.

    A single column of estimates has its gaps beside it. Several have theirs on further lines.
    """
    style = _with_digits(style, group)
    across = [name for name in (*MODEL_COLUMNS, "threshold") if name in varying(group)]
    estimates = [one for one in group if not one.is_difference]
    gaps = [one for one in group if one.is_gap]
    references = {(one.key["by"], one.key["baseline_subgroup"]) for one in gaps}
    references -= {(by, None) for by, _ in references}
    gaps_beside = not across and bool(estimates) and len(dict(references)) == len(references)
    lines = subgroup_lines(group, gaps_beside)

    def strand_of(one: Series) -> tuple[bool, str, object]:
        """Whether the column holds differences, their kind, and whose they are."""
        is_apart = one.is_difference and (gaps_beside or not one.is_gap)
        return is_apart, one.kind if is_apart or not estimates else "", one.place(across)

    strands = []
    for column in sorted(grouped(group, strand_of), key=lambda column: strand_of(column[0])[0]):
        one, is_apart = column[0], strand_of(column[0])[0]
        head = _model_head(one, across, named) if is_apart else head_of(one, across)
        if not across and not is_apart and not one.labels:
            head = "Value"
        strands.append(Strand(head, _by_line(lines, column), not (is_apart and estimates)))
    names = [
        Cell(style.ranges(line.name) if line.indent else line.name, indent=line.indent)
        for line in lines
    ]
    columns = columns_of("Label" if labels_in(group) else "Metric", names, strands, style)
    if across:
        columns = _without_confusion_counts(columns)
    by = [str(one.key["by"] or "subgroup") for one in group if one.key["subgroup"] is not None]
    ending = f" by {joined([*by, *[group[0].axis] * (across == ['threshold'])])}"
    title = title_of(estimates or group, style, ending, leaving_out=[*SUBGROUP_COLUMNS, *across])
    block = Block(title, columns, _ruled(lines), keep_whole=True)
    if gaps_beside:
        return _with_references_marked(block, lines, references)
    with_gaps = [at for at, strand in enumerate(strands) if _holds(strand, lambda one: one.is_gap)]
    return _with_tests_under_values(block, strands, with_gaps, style)


def operating_points(group: Sequence[Series], style: Style, named: bool) -> Block:
    """Metrics of decisions across, and the labels down: for each model, and each difference."""
    style = _with_digits(style, group)
    group = sorted(group, key=lambda one: one.is_difference)
    estimates = [one for one in group if not one.is_difference]
    down = [name for name in varying(group) if name != "metric"]
    lines = section_lines(group, down, named)
    metrics = grouped(group, lambda one: one.place(["metric"]))
    strands = [Strand(column[0].metric, _by_line(lines, column)) for column in metrics]
    names = [Cell(line.name, indent=line.indent) for line in lines]
    columns = with_shared_counts_only(columns_of("Label", names, strands, style))
    if len(strands) > 2:
        columns = _without_confusion_counts(columns)
    block = Block(title_of(estimates, style), columns, _ruled(lines), keep_whole=True)
    compared = [
        at for at, strand in enumerate(strands) if _holds(strand, lambda one: one.is_difference)
    ]
    return _with_tests_under_values(block, strands, compared, style)


def models_down(group: Sequence[Series], style: Style) -> Block:
    """One metric's labels across, or else the overall values of several metrics."""
    style = _with_digits(style, group)
    across = [name for name in varying(group) if name not in MODEL_COLUMNS]
    if group[0].labels:
        lines = list(group)
        strands = []
        for label in label_lines(group):
            rows = dict(label.members)
            members = [(one, rows[one]) if one in rows else None for one in group]
            strands.append(Strand(label.name, members))
    else:
        lines, heads, cells = crossed(group, MODEL_COLUMNS, across)
        strands = [
            Strand(head_of(one, across), _overall(column))
            for one, column in zip(heads, cells, strict=True)
        ]
    names = [line.name(MODEL_COLUMNS) or "-" for line in lines]
    columns = with_shared_counts_only(columns_of("Model", names, strands, style))
    title = title_of(group, style, _by_axis(group, across), leaving_out=MODEL_COLUMNS)
    return Block(title, _with_best(columns, strands), keep_whole=True)


def ranking(group: Sequence[Series], style: Style) -> Block:
    """A leaderboard of one metric, in the order of its rows."""
    style = _with_digits(style, group)
    strand = Strand(group[0].metric, _overall(group))
    columns = columns_of("Model", [one.name(["model"]) for one in group], [strand], style)
    *columns, estimates = (column for column in columns if column.kind != "test")
    first = zip(estimates.cells, strand.values("rank"), strict=True)
    columns.append(estimates._replace(cells=[c._replace(is_best=at == 1) for c, at in first]))
    places = zip(*map(strand.values, ("rank", "rank_low", "rank_high")), strict=True)
    ranks = [
        Cell(number(rank), None if low is None else (number(low), number(high)))
        for rank, low, high in places
    ]
    columns.append(Column("Rank", ranks, "estimate", 0))
    for name, head in {"p_best": "P(best)", "p_value": "p (against best)"}.items():
        if any(texts := strand.probabilities(name)):
            columns.append(Column(head, list(map(Cell, texts)), "test", 0))
    title = title_of(group, style, ", ranked", leaving_out=["model"])
    return Block(title, columns, keep_whole=True)


def _block(
    title: str,
    lines: Sequence[Line],
    group: Sequence[Series],
    across: Sequence[str],
    head: Callable[[Series], str],
    style: Style,
    corner: str = "Label",
) -> Block:
    """A strand for each value of the columns `across`. Beside estimates, only they have counts."""
    has_estimates = not all(one.is_difference for one in group)
    strands = []
    for column in grouped(group, lambda one: (one.kind, one.place(across))):
        has_counts = not (has_estimates and column[0].is_difference)
        strands.append(Strand(head(column[0]), _by_line(lines, column), has_counts))
    names = [Cell(line.name, indent=line.indent) for line in lines]
    return Block(title, columns_of(corner, names, strands, style), _ruled(lines))


def _of_the_mean(difference: Series) -> Series:
    reader = difference.key.get("reader") or "mean"
    return Series(difference.key | {"reader": reader}, difference.rows, difference.settings)


def _without_confusion_counts(columns: Sequence[Column]) -> list[Column]:
    return [
        column
        for column in columns
        if column.kind != "count" or column.head not in _CONFUSION_COUNTS
    ]


def _members(group: Sequence[Series], label: str | None) -> list[Member]:
    return [(one, one.rows[label]) for one in group if label in one.rows]


def _by_line(lines: Sequence[Line], column: Sequence[Series]) -> list[Member | None]:
    """On each line, the value that one of a column's series has there."""
    series = set(column)
    return [next((each for each in line.members if each[0] in series), None) for line in lines]


def _holds(strand: Strand, condition: Callable[[Series], bool]) -> bool:
    return any(member and condition(member[0]) for member in strand.members)


def _ruled(lines: Sequence[Line]) -> set[int]:
    return {position for position, line in enumerate(lines) if line.has_rule}


def _model_head(one: Series, across: Sequence[str], named: bool) -> str:
    if one.is_gap:
        return one.kind.replace("difference", "gap").capitalize()
    if one.is_difference and not (named and one.name(across)):
        return one.kind.capitalize()
    return one.name(across) or "Value"


def _with_references_marked(
    block: Block, lines: Sequence[Line], references: set[tuple[str, str]]
) -> Block:
    """In the column of gaps, the subgroup that the others are compared with says so."""
    is_reference = [
        any((one.key["by"], one.key["subgroup"]) in references for one, _ in line.members)
        for line in lines
    ]
    columns = list(block.columns)
    for position, column in enumerate(columns):
        if column.kind == "estimate" and column.strand:
            cells = [
                Cell("reference") if marked and not cell.text else cell
                for cell, marked in zip(column.cells, is_reference, strict=True)
            ]
            columns[position] = column._replace(cells=cells)
    return block._replace(columns=columns)


def _with_tests_under_values(
    block: Block, strands: Sequence[Strand], positions: Sequence[int], style: Style
) -> Block:
    """The tests of the strands at `positions` take further lines, in place of further columns."""
    tests = {position: strands[position].tests(style, strands) for position in positions}
    kept = [
        column for column in block.columns if column.kind != "test" or column.strand not in tests
    ]
    columns = [column._replace(cells=[]) for column in kept]
    rules = set()
    for line, name in enumerate(kept[0].cells):
        if line in block.rules:
            rules.add(len(columns[0].cells))
        for column, source in zip(columns, kept, strict=True):
            column.cells.append(source.cells[line])
        under: dict[str, dict[int | None, str]] = {}  # by head, then by strand
        for position, by_head in tests.items():
            member = strands[position].members[line]
            for head, texts in by_head.items():
                if member and texts[line]:
                    is_worst = member[0].is_worst_gap and head != column_name("gap_by_chance")
                    head = p_value_name([member[0]], several=True) if is_worst else head
                    under.setdefault(head, {})[position] = texts[line]
        for head, by_strand in under.items():
            columns[0].cells.append(Cell(head, indent=name.indent + 1))
            for column in columns[1:]:
                text = by_strand.get(column.strand, "") if column.kind == "estimate" else ""
                column.cells.append(Cell(text))
    return block._replace(columns=columns, rules=rules)


def _with_digits(style: Style, group: Sequence[Series]) -> Style:
    usual = 4 if style.plain and "threshold" not in varying(group) else 3
    if style.digits is not None:
        return style
    return replace(style, digits=usual - 2 * style.percent, usual_digits=True)


def _overall(series: Sequence[Series | None]) -> list[Member | None]:
    return [(one, one.rows[None]) if one else None for one in series]


def _corner(down: Sequence[str]) -> str:
    return column_name("subgroup" if down[0] in SUBGROUP_COLUMNS else down[0]).capitalize()


def _by_axis(group: Sequence[Series], across: Sequence[str]) -> str:
    return f" by {group[0].axis}" if across == ["threshold"] else ""


def _by_label_group(group: Sequence[Series]) -> str:
    return " by group of labels" if "label_group" in varying(group) else ""


def _with_best(columns: Sequence[Column], strands: Sequence[Strand]) -> list[Column]:
    """Marks each column's best estimate, and any that is shown as the same number."""

    def marked(column: Column) -> Column:
        if column.kind != "estimate" or column.strand is None:
            return column
        strand = strands[column.strand]
        one, _ = next(filter(None, strand.members))
        values = {at: value for at, value in enumerate(strand.values("value")) if value is not None}
        if one.is_difference or one.info.higher_is_better is None or len(values) < 2:
            return column
        best = (max if one.info.higher_is_better else min)(values, key=values.__getitem__)
        shown = [cell.text.partition(" ")[0] for cell in column.cells]  # without an SD
        pairs = zip(column.cells, shown, strict=True)
        cells = [cell._replace(is_best=text == shown[best]) for cell, text in pairs]
        return column._replace(cells=cells)

    return list(map(marked, columns))
