"""Tables for a LaTeX document that loads booktabs and longtable."""

import re
import unicodedata
from itertools import zip_longest
from typing import NamedTuple

from fastcxr.display.cells import Block, Cell, Display, typeset
from fastcxr.display.formats import escape
from fastcxr.display.formats.fitting import (
    HEAD_WIDTH,
    INDENT_WIDTH,
    NAME_WIDTH,
    bands,
    interval_lines,
    text_width,
)

_PAGE_LINES = 40
_ALIGNMENT = {"name": "l", "estimate": "c", "test": "r", "count": "r"}


class _Setting(NamedTuple):
    commands: str
    page_width: float  # of one column, in the widths of a digit
    limits_size: float  # of \scriptsize beside this type
    broken: bool = False  # whether the limits of a difference take two lines


_TIGHT = _Setting(r"\footnotesize\setlength\tabcolsep{2pt}", 112, 0.94)
_SETTINGS = (
    _Setting(r"\small\setlength\tabcolsep{4pt}", 97, 0.86),
    _TIGHT,
    _TIGHT._replace(broken=True),
)


def to_latex(display: Display, label: str | None) -> str:
    lines = [r"% Needs \usepackage{booktabs,longtable}"]
    for number, block in enumerate(display.blocks, start=1):
        anchor = rf"\label{{{label}{f'-{number}' if number > 1 else ''}}}" if label else ""
        lines += _table(block, rf"\caption{{{_breakable(block.title)}}}{anchor}")
    if display.notes:
        notes = [_breakable(note) + r"\par" for note in display.notes]
        end = len(lines) - (lines[-1] == r"\end{table}")  # so that they float with the last table
        lines[end:end] = [r"\begin{flushleft}\footnotesize", *notes, r"\end{flushleft}"]
    if display.command:
        lines.append(f"% Command: {escape.visible(display.command)}")
    return "\n".join(lines)


class _Band(NamedTuple):
    shape: str
    head: list[str]
    body: list[str]
    n_lines: float


def _table(block: Block, caption: str) -> list[str]:
    """In the first setting that needs the fewest bands, and then the fewest further lines."""
    fits = {
        setting: bands(block, setting.page_width, setting.limits_size, broken=setting.broken)
        for setting in _SETTINGS
    }
    setting = min(fits, key=lambda at: (len(fits[at]), len(fits[at][0][0].columns[0].cells)))
    parts = [_band(*band, setting.broken) for band in fits[setting]]
    if sum(part.n_lines + 2 for part in parts) <= _PAGE_LINES + 2:
        lines = [r"\begin{table}[htbp]", r"\centering" + setting.commands, caption]
        for number, (shape, head, body, _) in enumerate(parts):
            lines += [r"\par\medskip"] * bool(number)
            lines += [rf"\begin{{tabular}}{{{shape}}}", *head, *body]
            lines += [r"\bottomrule", r"\end{tabular}"]
        return [*lines, r"\end{table}"]
    lines = ["{" + setting.commands]
    for number, (shape, head, body, _) in enumerate(parts):
        # Each longtable takes a number, even without a caption.
        lines += [r"\addtocounter{table}{-1}"] * bool(number)
        lines += [rf"\begin{{longtable}}{{{shape}}}", *[caption + r" \\"] * (not number)]
        lines += [*head, r"\endfirsthead", *head, r"\endhead", r"\bottomrule", r"\endfoot"]
        lines += [*body, r"\end{longtable}"]
    return [*lines[:-1], lines[-1] + "}"]


def _band(block: Block, stacked: bool, broken: bool) -> _Band:
    body, n_lines = [], 0.0
    lines = zip(*(column.cells for column in block.columns), strict=True)
    for position, (name, *cells) in enumerate(lines):
        if position in block.rules:
            body.append(r"\midrule")
        room = NAME_WIDTH - name.indent * INDENT_WIDTH
        first = r"\quad " * name.indent + _boxed(name.text, room, "t", r"\raggedright")
        n_lines += max(1, text_width(name.text) / NAME_WIDTH * 1.3)
        if stacked and any(cell.limits for cell in cells):
            rows = [_line([first, *map(_value, cells)])]
            for texts in zip_longest(*(interval_lines(cell, broken) for cell in cells)):
                limits = [rf"{{\scriptsize {_number(text)}}}" if text else "" for text in texts]
                rows.append(_line(["", *limits]))
            body.append("*[-2pt]\n".join(rows))
            n_lines += len(rows) - 1
        else:
            values = (f"{_value(cell)} {_number(cell.interval)}".strip() for cell in cells)
            body.append(_line([first, *values]))
        body[-1] += "*" * block.leads_on(position)
    shape = "".join(_ALIGNMENT[column.kind] for column in block.columns)
    heads = [_boxed(column.head, HEAD_WIDTH, "b", r"\centering") for column in block.columns]
    return _Band(shape, [r"\toprule", _line(heads), r"\midrule"], body, n_lines)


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
