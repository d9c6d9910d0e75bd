"""The forms in which a metric words its settings, for the sentences of a methods section."""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

Settings: TypeAlias = Mapping[str, Any]

# Words for each of a setting's values, or a function of the value. A value that has no words is
# a default that goes without saying.
Phrases: TypeAlias = Mapping[Any, str] | Callable[[Any], str]


class OnlyIf(NamedTuple):
    """Words that apply if `condition(settings, totals)` holds; totals are the table's counts."""

    condition: Callable[[Settings, Mapping[str, float]], bool]
    phrases: Phrases


class Counted(NamedTuple):
    """Words for an array option. Settings do not record it, so the count of this name shows it."""

    words: str


class OverThresholds(NamedTuple):
    """The setting that lists a score's own thresholds, of which `Score.at` picks one."""

    template: str  # such as "IoU {}"
    axis: str = "threshold"  # what those thresholds measure
    is_rate: bool = False  # they read "at 2 <axis>", and are plotted on a log scale
    plotted: tuple[str, str] | None = None  # the x and y names of a plot against them
    most_shown: int | None = None  # by a printed table, where the curve says more than numbers


# For each setting by name, in the order of the sentence.
Words: TypeAlias = Mapping[str, Phrases | OnlyIf | Counted | OverThresholds]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def joined(words: Iterable[str]) -> str:
    """Each once, as in "a, b and c"."""
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} and {last}" if first else last


def amount(value: Any) -> str:
    """A number, a list of them or a value for each label, in words."""
    if isinstance(value, Mapping):
        return "a value for each label"
    if isinstance(value, tuple | list) and value and all(map(is_number, value)):
        steps = {round(after - before, 9) for before, after in pairwise(value)}
        if len(value) > 3 and len(steps) == 1:
            return f"{value[0]:g} to {value[-1]:g} in steps of {steps.pop():g}"
        return joined(map(amount, value))
    return f"{value:g}" if is_number(value) else str(value)


def filled(template: str) -> Callable[[Any], str]:
    """The template with the setting's amount in it; nothing if the setting is 0 or empty."""
    return lambda value: template.format(amount(value)) if value else ""


def without(words: Words, *names: str) -> Words:
    """For a metric whose value does not depend on some of the settings that it carries."""
    return {name: phrases for name, phrases in words.items() if name not in names}


# Every metric may have these.
COMMON_WORDS: Words = {
    "protocol": filled("{} protocol"),
    "average": {
        "macro": "unweighted mean over labels",
        "weighted": "mean over labels weighted by their positives",
        "micro": "pooled over labels",
        "samples": "mean over examples",
    },
    "mean_of": lambda counts: joined(f"mean of {n:,} {members}" for members, n in counts.items()),
    "balance": lambda columns: f"rows weighted to balance {joined(columns)}",
}

STRICT_OVERLAP: Phrases = {
    True: "an overlap equal to the threshold is a miss",
    False: "an overlap equal to the threshold is a hit",
}
