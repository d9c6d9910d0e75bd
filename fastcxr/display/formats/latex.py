"""Tables for a LaTeX document that loads booktabs and longtable."""

import re
import unicodedata
from collections.abc import Iterator

from fastcxr.display.cells import Block, Cell, Display, typeset
from fastcxr.display.formats import escape
from fastcxr.display.formats.fitting import HEAD_WIDTH, INDENT_WIDTH, NAME_WIDTH, fitted, text_width

# The widths of digits across a one-column page, and lines down it.
_PAGE_WIDTH = 97
_TIGHT_PAGE_WIDTH = 112  # in the tight setting
_PAGE_LINES = 40
_LIMITS_SIZE = 0.77  # of \tiny beside \small
_USUAL, _TIGHT = r"\small\setlength\tabcolsep{4pt}", r"\footnotesize\setlength\tabcolsep{2pt}"
_ALIGNMENT = {"name": "l", "estimate": "c", "test": "r", "count": "r"}


def to_latex(display: Display, label: str | None) -> str:
    lines = [r"% Needs \usepackage{booktabs,longtable}"]
    for number, (block, stacked, size) in enumerate(_fitted(display), start=1):
        anchor = rf"\label{{{label}{f'-{number}' if number > 1 else ''}}}" if label else ""
        lines += _table(block, stacked, size, rf"\caption{{{_breakable(block.title)}}}{anchor}")
    if display.notes:
        notes = [_breakable(note) + r"\par" for note in display.notes]
        end = len(lines) - (lines[-1] == r"\end{table}")  # so that they float with the last table
        lines[end:end] = [r"\begin{flushleft}\footnotesize", *notes, r"\end{flushleft}"]
    if display.command:
        lines.append(f"% Command: {escape.visible(display.command)}")
    return "\n".join(lines)


def _fitted(display: Display) -> Iterator[tuple[Block, bool, str]]:
    """Each table with the size of its type. A tight table is better than one cut in two."""
    for block in display.blocks:
        alone, size = Display([block], []), _USUAL
        panels = list(fitted(alone, _PAGE_WIDTH, _LIMITS_SIZE))
        if len(tight := list(fitted(alone, _TIGHT_PAGE_WIDTH, _LIMITS_SIZE))) < len(panels):
            panels, size = tight, _TIGHT
        yield from ((panel, stacked, size) for panel, stacked in panels)


def _table(block: Block, stacked: bool, size: str, caption: str) -> list[str]:
    body, n_lines = [], 0.0
    lines = zip(*(column.cells for column in block.columns), strict=True)
    for position, (name, *cells) in enumerate(lines):
        if position in block.rules:
            body.append(r"\midrule")
        room = NAME_WIDTH - name.indent * INDENT_WIDTH
        first = r"\quad " * name.indent + _boxed(name.text, room, "t", r"\raggedright")
        n_lines += max(1, text_width(name.text) / NAME_WIDTH * 1.3) + stacked
        if stacked and any(cell.limits for cell in cells):
            limits = [cell.interval and rf"{{\tiny {_number(cell.interval)}}}" for cell in cells]
            body.append(f"{_line([first, *map(_value, cells)])}*[-2pt]\n{_line(['', *limits])}")
        else:
            texts = (f"{_value(cell)} {_number(cell.interval)}".strip() for cell in cells)
            body.append(_line([first, *texts]))
    shape = "".join(_ALIGNMENT[column.kind] for column in block.columns)
    heads = [_boxed(column.head, HEAD_WIDTH, "b", r"\centering") for column in block.columns]
    head = [r"\toprule", _line(heads), r"\midrule"]
    if n_lines > _PAGE_LINES:
        start = ["{" + size, rf"\begin{{longtable}}{{{shape}}}", caption + r" \\"]
        repeated = [*head, r"\endfirsthead", *head, r"\endhead", r"\bottomrule", r"\endfoot"]
        return [*start, *repeated, *body, r"\end{longtable}}"]
    start = [r"\begin{table}[htbp]", r"\centering" + size, caption]
    end = [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return [*start, rf"\begin{{tabular}}{{{shape}}}", *head, *body, *end]


def _line(texts: list[str]) -> str:
    return " & ".join(texts) + r" \\"


def _number(text: str) -> str:
    return escape.latex(typeset(text))


def _value(cell: Cell) -> str:
    return rf"\textbf{{{_number(cell.text)}}}" if cell.is_best else _number(cell.text)


def _boxed(text: str, width: int, side: str, alignment: str) -> str:
    """Text that is wider than `width` goes on several lines."""
    if text_width(text) <= width:
        return escape.latex(text)
    return rf"\parbox[{side}]{{{width // 2}em}}{{{alignment} {_breakable(text, width)}\strut}}"


def _breakable(text: str, width: int = NAME_WIDTH) -> str:
    """Escaped, with places to break any word that is wider than `width`, such as a path."""

    def written(word: str) -> str:
        pieces = re.findall(r".{1,10}?[_/.-]|.{1,10}", word) if text_width(word) > width else [word]
        return r"\allowbreak{}".join(map(escape.latex, pieces))

    return " ".join(map(written, unicodedata.normalize("NFC", escape.visible(text)).split(" ")))
