"""The plain-text table. It is ASCII apart from the user's names, so that any console prints it."""

import shutil
import textwrap
import unicodedata
from collections.abc import Sequence
from itertools import zip_longest

from fastcxr.display.cells import Block, Cell, Column, Display
from fastcxr.display.formats.escape import visible
from fastcxr.display.formats.fitting import panels, with_tests_on_lines

_GAP = "  "
_SLACK = 1.05  # a few characters too many read better than a table cut in two


def to_text(display: Display, width: int | None) -> str:
    width = max(width or shutil.get_terminal_size((120, 24)).columns, 20)
    sections = [_block(block, width) for block in display.blocks] or ["No results."]
    if display.notes:
        sections.append("\n".join(_filled(note, width) for note in display.notes))
    return "\n\n".join(sections)


def _filled(text: str, width: int) -> str:
    """A long word, such as a path, stays whole so that it can be copied."""
    return textwrap.fill(
        visible(text), width, subsequent_indent=_GAP, break_long_words=False, break_on_hyphens=False
    )


def _block(block: Block, width: int) -> str:
    n_estimates = sum(column.kind == "estimate" for column in block.columns)
    limit = width + len(_GAP)
    for stacked in (False, True):
        columns = [_entries(column, stacked) for column in block.columns]
        widths = [_width(column) + len(_GAP) for column in columns]
        if sum(widths) <= limit or (n_estimates < 4 and not block.keep_whole):
            break
    if block.keep_whole and sum(widths) > limit:
        longer = with_tests_on_lines(block)
        needed = sum(_width(_entries(column, True)) + len(_GAP) for column in longer.columns)
        if len(longer.columns) < len(block.columns) and needed <= limit:
            return _block(longer, width)
    if widths[0] + max(widths[1:]) > limit:
        room = max(width // 4, 8)  # long names and heads take several lines
        columns[0] = [_wrapped(entry, room) for entry in columns[0]]
        for column in columns[1:]:
            column[0] = _wrapped(column[0], max(room, _width(column[1:])))
        widths = [_width(column) + len(_GAP) for column in columns]
    texts = []
    for panel in panels(block, widths, limit, slack=_SLACK):
        panel_widths = [widths[index] - len(_GAP) for index in panel]
        lines = zip(*(columns[index] for index in panel), strict=True)
        head, *body = (_line(entries, panel_widths) for entries in lines)
        rule = "-" * (sum(panel_widths) + len(_GAP) * (len(panel) - 1))
        for position in sorted(block.rules, reverse=True):
            body.insert(position, rule)
        texts.append("\n".join(filter(None, [head, rule, *body])))
    return _filled(block.title, width) + "\n" + "\n\n".join(texts)


def _entries(column: Column, stacked: bool) -> list[list[str]]:
    """The lines of the head and of each cell. If stacked, limits go under their value."""
    has_best = any(cell.is_best for cell in column.cells)

    def value(cell: Cell) -> str:
        return "  " * cell.indent + visible(cell.text) + ("*" if cell.is_best else " " * has_best)

    if stacked:
        cells = [[value(cell), _range(cell.limits)] for cell in column.cells]
    else:
        room = max(len(cell.interval) for cell in column.cells)
        cells = [[f"{value(c)} {c.interval:<{room}}" if room else value(c)] for c in column.cells]
    return [[visible(column.head)], *cells]


def _width(entries: Sequence[list[str]]) -> int:
    return max(display_width(text) for entry in entries for text in entry)


def _wrapped(entry: list[str], room: int) -> list[str]:
    text = entry[0]
    return textwrap.wrap(text, max(1, room * len(text) // max(display_width(text), 1))) or [""]


def _line(entries: Sequence[list[str]], widths: Sequence[int]) -> str:
    """Names are set to the left, and all else to the right."""
    lines = []
    for name, *texts in zip_longest(*entries, fillvalue=""):
        cells = [name + " " * (widths[0] - display_width(name))]
        cells += [" " * (w - display_width(t)) + t for t, w in zip(texts, widths[1:], strict=True)]
        lines.append(_GAP.join(cells).rstrip())
    return "\n".join(filter(None, lines))


def _range(limits: tuple[str, str] | None) -> str:
    if limits is None:
        return ""
    is_plain = all(limit[0].isdigit() for limit in limits)
    return ("-" if is_plain else " to ").join(limits)


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0
        if unicodedata.category(character) in ("Mn", "Me", "Cf")
        else 1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
    )
