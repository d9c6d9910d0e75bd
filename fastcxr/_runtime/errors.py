"""The one exception and the one warning that users meet, and checks of plain options."""

import numbers
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from fastcxr._runtime.messages import Message, option

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class InputError(ValueError):
    """The input cannot be scored. The message gives the cause, the place and the remedy."""

    def __init__(self, *args: object, kind: str | None = None) -> None:
        text = args[0] if args and isinstance(args[0], str) else ""
        self._message = Message(text, kind or getattr(text, "kind", "input"))
        super().__init__(*([str(self._message), *args[1:]] if text else args))


class FastcxrWarning(UserWarning):
    """A result was computed, but part of it is undefined or should not be trusted."""

    _notes: tuple[Message, ...] = ()


def message_of(error: InputError) -> Message:
    """With its kind and its options. `InputError(message_of(error).at(path))` adds a place."""
    return error._message


def notes_of(warning: object) -> tuple[Message, ...]:
    """The notes that one warning joins."""
    return getattr(warning, "_notes", ()) or (Message(str(warning)),)


_collecting: ContextVar[list[Message] | None] = ContextVar("collecting", default=None)


@contextmanager
def collected_warnings() -> Iterator[list[Message]]:
    """Hold back our warnings, for a caller that will say which model or subgroup each is about."""
    notes: list[Message] = []
    token = _collecting.set(notes)
    try:
        yield notes
    finally:
        _collecting.reset(token)


def warn(*notes: str) -> None:
    """Warn of some notes at once, pointing at the user's line however deep the call is."""
    messages = tuple(map(Message, notes))
    if (collecting := _collecting.get()) is not None:
        collecting += messages
        return
    warning = FastcxrWarning(" ".join(messages))
    warning._notes = messages
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        known = ", ".join(repr(choice) for choice in choices if choice is not None)
        or_none = option(name, python=", None", flag="") if None in choices else ""
        raise InputError(
            f"{option(name, value)} is not known. Use {known}{or_none}.", kind="option"
        )


def check_integer(name: str, value: object, low: int, high: int | None = None) -> int:
    # The plain type comes first, because an abstract one is slow to check.
    if isinstance(value, (int, numbers.Integral)) and not isinstance(value, bool):
        number = int(value)
        if number >= low and (high is None or number <= high):
            return number
    allowed = f"of {low:,} or more" if high is None else f"from {low:,} to {high:,}"
    raise InputError(f"{option(name, value)} must be a whole number {allowed}.", kind="option")


def check_fraction(name: str, value: object, *, ends: bool = True) -> float:
    """Accept a number from 0 to 1; without `ends`, strictly between them."""
    if isinstance(value, (float, numbers.Real)) and not isinstance(value, bool):
        number = float(value)
        if 0 < number < 1 or (ends and number in (0, 1)):
            return number
    allowed = "from 0 to 1" if ends else "above 0 and below 1"
    raise InputError(
        f"{option(name, value)} must be a fraction {allowed}, such as 0.95 for 95%.", kind="option"
    )
