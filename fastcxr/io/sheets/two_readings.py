"""Going on with an input only where it can be read in one way."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from fastcxr._runtime.errors import InputError

T = TypeVar("T")

_MOST_SHOWN = 12


@dataclass(frozen=True)
class Reading(Generic[T]):
    """One way to read an input, and what a user passes to choose it."""

    value: T
    description: str  # such as "the patients are in 'MRN'"
    flags: str  # from `option` or `column_option`; several are joined by spaces


def only_reading(problem: str, readings: Iterable[Reading[T]], *, kind: str = "two_readings") -> T:
    """The value of the one reading. With none or several, an error that starts with `problem`."""
    found = list(readings)
    if len(found) != 1:
        raise undecided(problem, found, kind=kind)
    return found[0].value


def undecided(
    problem: str, readings: Iterable[Reading[T]], *, kind: str = "two_readings"
) -> InputError:
    """The error that names each reading on a line of its own, with the flags that choose it."""
    found = list(readings)
    lines = [f"  If {reading.description}: {reading.flags}" for reading in found[:_MOST_SHOWN]]
    if len(found) > _MOST_SHOWN:
        lines.append(f"  There are {len(found) - _MOST_SHOWN:,} more of this kind.")
    return InputError("\n".join([f"{problem} Choose:", *lines]) if found else problem, kind=kind)
