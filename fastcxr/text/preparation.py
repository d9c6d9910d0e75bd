"""What is done to both sides' text before it is scored. Papers differ, and so do their scores."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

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
