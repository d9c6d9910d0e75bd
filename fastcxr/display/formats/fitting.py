"""Fits tables to the width of a terminal or a page."""

from collections.abc import Iterator, Sequence

from fastcxr.display.cells import Block, Cell, Column, Display
from fastcxr.display.series import grouped

# On a page, widths are those of a digit. A wider name or head is set on several lines.
NAME_WIDTH = 40
HEAD_WIDTH = 22
_GAP = 1.75
INDENT_WIDTH = 2
_UNEVEN = dict.fromkeys(" .,[]il", 0.6) | dict.fromkeys("+-<%mw\N{PLUS-MINUS SIGN}", 1.6)
_UNEVEN |= dict.fromkeys("MW", 2.0)


def panels(
    block: Block, widths: Sequence[float], limit: float, *, slack: float = 1.0
) -> list[list[int]]:
    """The columns of each panel.

    An estimate stays with its p-values and counts, and the first one with the shared counts,
    unless that takes over `slack` times the limit.
    """
    shared = [index for index, column in enumerate(block.columns) if column.strand is None]
    first, *others = grouped(range(len(shared), len(widths)), lambda at: block.columns[at].strand)
    found = [[0]]
    for together in [shared[1:] + first, *others]:
        is_cut = sum(widths[index] for index in [0, *together]) > limit * slack
        for indexes in [[index] for index in together] if is_cut else [together]:
            if len(found[-1]) > 1 and sum(widths[index] for index in found[-1] + indexes) > limit:
                found.append([0])
            found[-1] += indexes
    return found


def fitted(display: Display, limit: float, limits_size: float) -> Iterator[tuple[Block, bool]]:
    """The `bands` of each table."""
    for block in display.blocks:
        yield from bands(block, limit, limits_size)


def bands(
    block: Block, limit: float, limits_size: float, *, broken: bool = False
) -> list[tuple[Block, bool]]:
    """A table fitted to a page's width, and whether its limits go under their values.

    There they are set in type that is `limits_size` times as large, and if `broken` those of
    differences take two lines. A table that is too wide grows downward: first its tests go under
    their values, and then its columns are set in several bands, of which the first has the title.
    """

    def cut(block: Block) -> list[tuple[Block, bool]]:
        stacked = sum(any(cell.limits for cell in column.cells) for column in block.columns) > 3
        if block.keep_whole and not stacked:
            stacked = sum(map(column_width, block.columns)) > limit
        size = limits_size if stacked else None
        widths = [column_width(column, size, broken=broken) for column in block.columns]
        parts = ([block.columns[at] for at in panel] for panel in panels(block, widths, limit))
        return [
            (block._replace(title="" if number else block.title, columns=columns), stacked)
            for number, columns in enumerate(parts)
        ]

    as_it_is = cut(block)
    if len(as_it_is) == 1:
        return as_it_is
    return min(as_it_is, cut(with_tests_on_lines(block)), key=len)


def with_tests_on_lines(block: Block) -> Block:
    """Each estimate's p-values and other numbers take further lines, not further columns."""
    estimated = {column.strand for column in block.columns if column.kind == "estimate"}
    moved = [
        column
        for column in block.columns
        if column.kind in ("test", "count") and column.strand in estimated - {None}
    ]
    kept = [column for column in block.columns if not any(column is other for other in moved)]
    names, *columns = (column._replace(cells=[]) for column in kept)
    rules = set()
    for line, name in enumerate(kept[0].cells):
        if line in block.rules:
            rules.add(len(names.cells))
        for column, source in zip([names, *columns], kept, strict=True):
            column.cells.append(source.cells[line])
        for alike in grouped((one for one in moved if one.cells[line].text), _as_a_line):
            by_strand = {column.strand: column.cells[line] for column in alike}
            names.cells.append(Cell(_as_a_line(alike[0]), indent=name.indent + 1))
            for column in columns:
                column.cells.append(by_strand.get(column.strand, Cell()))
    return block._replace(columns=[names, *columns], rules=rules, keep_whole=True)


def _as_a_line(column: Column) -> str:
    return column.short_head or column.head


def interval_lines(cell: Cell, broken: bool) -> list[str]:
    """The limits of a difference, which have signs, are the ones that may be `broken`."""
    has_signs = cell.limits and any(limit[0] in "+-" for limit in cell.limits)
    return cell.interval.split(" ") if broken and has_signs else [cell.interval]


def text_width(text: str) -> float:
    return sum(_UNEVEN.get(letter, 1.5 if letter.isupper() else 1) for letter in text)


def column_width(
    column: Column, stacked_size: float | None = None, *, broken: bool = False
) -> float:
    """With the gap to the next column. `stacked_size` is that of limits under their values."""
    bold = 1.15 if any(cell.is_best for cell in column.cells) else 1

    def width(cell: Cell) -> float:
        value = text_width(cell.text) * bold + cell.indent * INDENT_WIDTH
        if stacked_size:
            return max(value, max(map(text_width, interval_lines(cell, broken))) * stacked_size)
        return value + text_width(f" {cell.interval}")

    widest = max(*map(width, column.cells), min(text_width(column.head), HEAD_WIDTH))
    return (min(widest, NAME_WIDTH) if column.kind == "name" else widest) + _GAP
