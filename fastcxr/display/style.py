"""The options of a display, which Python's methods and the commands' flags share."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from fastcxr._runtime.errors import InputError, check_choice, check_integer
from fastcxr._runtime.messages import option

Layout: TypeAlias = Literal["labels", "comparison", "models"]

DEFAULT_LAYOUT: Layout = "comparison"
MAX_DIGITS = 17

STYLE_PARAMETERS = """
digits : int, optional
    The decimals to show. By default 4 in plain text and 3 elsewhere, less 2 with `percent`.
percent : bool, default False
    Show fractions as percentages.
layout : {"comparison", "labels", "models"}, default "comparison"
    "comparison" has labels down and models across, and then their differences and p-values.
    "labels" puts those in a separate table. "models" has models down and metrics or labels
    across, and marks the best value of each column.
counts : bool, default True
    Show columns of counts, such as `n` and `positives`.
caption : str, optional
    Replaces the title of a single table, or goes before the title of each of several.
label : str, optional
    The name by which LaTeX refers to the table, such as "tab:main". Further tables are
    "tab:main-2" and so on.
"""


@dataclass(frozen=True)
class Style:
    """Making one checks it."""

    digits: int | None = None
    percent: bool = False
    layout: Layout = DEFAULT_LAYOUT
    counts: bool = True
    caption: str | None = None
    label: str | None = None
    usual_digits: bool = False  # whether `digits` is a default, which a metric's unit may change
    plain: bool = False  # for a terminal: ASCII, and no bold

    def __post_init__(self) -> None:
        if self.digits is not None:
            check_integer("digits", self.digits, 0, MAX_DIGITS)
        check_choice("layout", self.layout, get_args(Layout))
        if not isinstance(self.caption, str | None):
            raise InputError(f"{option('caption', self.caption)} must be text.", kind="option")
        if self.label is not None and not re.fullmatch(r"[A-Za-z0-9:._/-]+", str(self.label)):
            raise InputError(
                f"{option('label', flag='--latex-label')} takes a name for LaTeX such as tab:main, "
                f"not {self.label!r}. Use only A to Z, digits and : . _ / -",
                kind="option",
            )

    def ranges(self, text: str) -> str:
        """A name in which a range such as ">=60" has its usual sign."""
        return (
            text
            if self.plain
            else re.sub(r"(?<!\S)>=(?=-?\d)", "\N{GREATER-THAN OR EQUAL TO}", text)
        )

    @property
    def plus_minus(self) -> str:
        return "+/-" if self.plain else "\N{PLUS-MINUS SIGN}"
