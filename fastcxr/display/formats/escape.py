"""Keeps the user's names as text in each format."""

import html as _html
import re
import unicodedata

# Controls, line and paragraph separators, lone surrogates, and the marks that reorder text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_LATEX = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    # At the start of a row, these two would be read as options of the previous line break.
    "[": "{[}",
    "*": "{*}",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
    "\N{INFINITY}": r"$\infty$",
}
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$^@#]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")


def visible(text: str) -> str:
    """Spell out what would move the cursor, change colours or reorder a line."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def html(text: str) -> str:
    return _html.escape(visible(text))


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", visible(text))


def latex(text: str) -> str:
    composed = unicodedata.normalize("NFC", visible(text))
    escaped = "".join(_LATEX.get(character, character) for character in composed)
    return re.sub(r"-(?=-)", "-{}", escaped)


def spreadsheet(text: str) -> str:
    """Spreadsheets run a cell that starts with one of =+-@, even after blanks."""
    text = visible(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
