"""What is done to both sides' text before it is scored. Papers differ, and so do their scores.

Where nothing is asked for, and the way that reports are written would set the score, we stop.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr.data.wording import Words, joined

Step: TypeAlias = str | Callable[[str], str]
Prepare: TypeAlias = Step | Sequence[Step] | None

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, with their punctuation.
WITHOUT_SPACES = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff01-\uff9f\U00020000-\U0003ffff"
)

_RUNS_OF_SPACES = re.compile("  +")


def spaced_stops(text: str) -> str:
    """A space before each full stop, even in "3.5", and then no double spaces."""
    text = text.replace(".", " .")
    return _RUNS_OF_SPACES.sub(" ", text) if "  " in text else text


def as_chex(text: str) -> str:
    """ChEX also trims the text, and makes spaces of its line breaks and tabs."""
    return spaced_stops(text.strip().replace("\n", " ").replace("\t", " ").replace("\r", ""))


def single_spaces(text: str) -> str:
    return " ".join(text.split())


def characters(text: str) -> str:
    """Each character of a script without spaces is a word. "CT" and "3.5" among them stay whole."""
    return " ".join(re.findall(rf"[{WITHOUT_SPACES}]|[^\s{WITHOUT_SPACES}]+", text))


STEPS: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "spaced_stops": spaced_stops,
    "single_spaces": single_spaces,
    "characters": characters,
}
_IN_WORDS = {
    "lower": "lower case",
    "spaced_stops": "a space before each full stop",
    "single_spaces": "single spaces",
    "characters": "each character as a word",
}


def _in_words(recorded: str) -> str:
    return "text prepared with " + joined(_IN_WORDS.get(step, step) for step in recorded.split(","))


PREPARATION_WORDS: Words = {"prepare": _in_words}


def steps_of(prepare: Prepare) -> list[Step]:
    if prepare is None:
        return []
    given: Sequence[Any] = prepare if isinstance(prepare, list | tuple) else [prepare]
    for step in given:
        if not callable(step):
            check_choice("prepare", step, [*STEPS, "none"])
    return [step for step in given if step != "none"]


def recorded(steps: Sequence[Step]) -> str:
    """As settings hold them, such as "lower,the function clean"."""
    return ",".join(
        step if isinstance(step, str) else f"the function {_name_of(step)}" for step in steps
    )


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def prepared(texts: list[str], steps: Sequence[Step]) -> list[str]:
    for step in steps:
        texts = list(map(STEPS[step] if isinstance(step, str) else step, texts))
        if wrong := [kind for kind in set(map(type, texts)) if not issubclass(kind, str)]:
            raise InputError(
                f"The function {_name_of(step)} in {option('prepare')} returns a "
                f"{wrong[0].__name__}. Return a string; join tokens with spaces."
            )
    return texts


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
