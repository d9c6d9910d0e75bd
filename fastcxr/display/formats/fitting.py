"""Cuts tables to the width of a terminal or a page."""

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
    """Each table cut to a page's width, and whether its limits go under their values.

    There they are set in type that is `limits_size` times as large.
    """
    for block in display.blocks:
        stacked = sum(any(cell.limits for cell in column.cells) for column in block.columns) > 3
        if block.keep_whole and not stacked:
            stacked = sum(map(column_width, block.columns)) > limit
        widths = [
            column_width(column, limits_size if stacked else None) for column in block.columns
        ]
        for number, panel in enumerate(panels(block, widths, limit)):
            title = block.title + (" (continued)" if number else "")
            columns = [block.columns[index] for index in panel]
            yield block._replace(title=title, columns=columns), stacked


def text_width(text: str) -> float:
    return sum(_UNEVEN.get(letter, 1.5 if letter.isupper() else 1) for letter in text)


def column_width(column: Column, stacked_size: float | None = None) -> float:
    """With the gap to the next column. `stacked_size` is that of limits under their values."""
    bold = 1.15 if any(cell.is_best for cell in column.cells) else 1

    def width(cell: Cell) -> float:
        value = text_width(cell.text) * bold + cell.indent * INDENT_WIDTH
        if stacked_size:
            return max(value, text_width(cell.interval) * stacked_size)
        return value + text_width(f" {cell.interval}")

    widest = max(*map(width, column.cells), min(text_width(column.head), HEAD_WIDTH))
    return (min(widest, NAME_WIDTH) if column.kind == "name" else widest) + _GAP
