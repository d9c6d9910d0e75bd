"""Stopping where the way that reports are written, and not what they say, would set the score."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr.text.preparation import WITHOUT_SPACES

_SAMPLE = 48  # texts of each side; a style runs through a whole side
_FEWEST_SIGNS = 3
_ALIKE = ["lower", "spaced_stops", "single_spaces"]
_AS_IT_IS = f"To score the text as it is, pass {option('prepare', 'none')}."


class Habit(NamedTuple):
    """A way of writing that makes a metric see other words."""

    signs: tuple[bytes, ...]  # in the text's shape, where A is any capital and a any small letter
    description: str


CAPITALS = Habit((b" Aa",), "start words with capitals")
SMALL_LETTERS = Habit((b" aa",), "have words in lower case")
JOINED_STOPS = Habit((b"a. ", b"A. "), "join full stops to their words")
STOPS_BEFORE_SMALL_LETTERS = Habit((b"a. a",), "go on in lower case after a joined full stop")
WIDE_SPACING = Habit((b"  ", b"\n"), "have double spaces or line breaks")

OF_WHOLE_WORDS = (CAPITALS, SMALL_LETTERS, JOINED_STOPS)


def _shape_of(character: str) -> str:
    if character in " .":
        return character
    if character.isspace():
        return "\n"
    return "A" if character.isupper() else "a" if character.islower() else "-"


# Latin, Greek and Cyrillic. The last entry stands for every later character.
_SHAPES = np.frombuffer("".join(map(_shape_of, map(chr, range(0x531)))).encode(), np.uint8)


def _sample(texts: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, texts[:: -(-len(texts) // _SAMPLE)])))


def _shape(texts: Sequence[str]) -> bytes:
    text = f" {' - '.join(_sample(texts))} "
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    return _SHAPES.take(codes, mode="clip").tobytes()


def check_one_style(
    references: Sequence[str], hypotheses: Sequence[str], habits: Sequence[Habit]
) -> None:
    """Stop if one side has a habit that the other, for its number of words, all but lacks."""
    shapes = _shape(references), _shape(hypotheses)
    n_words = [sum(map(shape.count, (b" aa", b" Aa", b" AA"))) for shape in shapes]
    for habit in habits:
        counts = [sum(map(shape.count, habit.signs)) for shape in shapes]
        for side, other in ((0, 1), (1, 0)):
            expected = counts[side] * n_words[other] / max(n_words[side], 1)
            if min(counts[side], expected) >= _FEWEST_SIGNS and 10 * counts[other] < expected:
                names = ("references", "generated reports")
                raise InputError(
                    f"The {names[side]} {habit.description}, and the {names[other]} do not, so "
                    "the same words would count as different. To write both sides alike, pass "
                    f"{option('prepare', _ALIKE)}. {_AS_IT_IS}",
                    kind="two_styles",
                )


def check_spaces(references: Sequence[str], hypotheses: Sequence[str]) -> None:
    """Stop if a side is mostly in a script such as Chinese, and not yet cut into words."""
    for texts in map(_sample, (references, hypotheses)):
        if (text := "".join(texts)).isascii():
            continue
        count = sum(map(len, re.findall(f"[{WITHOUT_SPACES}]+", text)))
        if count > len(text) / 2 and count >= 4 * len(texts) + 8 * text.count(" "):
            raise InputError(
                "The reports are in a script without spaces, so whole sentences would count as "
                f"single words. To compare characters, pass {option('prepare', 'characters')}. "
                + _AS_IT_IS,
                kind="no_spaces",
            )
