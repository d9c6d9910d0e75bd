"""Parameters that several functions take are described once, and appear in the help of each."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_HEADING = "Parameters\n----------\n"


def with_parameters(*shared: str) -> Callable[[F], F]:
    """Add to a numpydoc docstring the parameters that it leaves out, in the signature's order.

    Each of `shared` is the text of a Parameters section. An entry in the docstring overrides
    them, and a later text overrides an earlier one. The docstring must have a Returns section.
    """

    def complete(function: F) -> F:
        if function.__doc__ is None:  # python -OO
            return function
        before, returns, after = inspect.cleandoc(function.__doc__).partition("\n\nReturns\n")
        summary, _, written = before.partition("\n\n" + _HEADING)
        known = {name: entry for text in (*shared, written) for name, entry in _entries(text)}
        names = [
            f"*{name}" if parameter.kind is parameter.VAR_POSITIONAL else name
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        described = dict.fromkeys(known[name] for name in names if name not in ("self", "cls"))
        entries = [_only(names, entry) for entry in described]
        function.__doc__ = f"{summary}\n\n{_HEADING}" + "\n".join(entries) + returns + after
        return function

    return complete


def _only(names: Collection[str], entry: str) -> str:
    """An entry may serve several parameters, as in "cams, maps : ...", of which one is taken."""
    head, colon, rest = entry.partition(" : ")
    return ", ".join(name for name in head.split(", ") if name in names) + colon + rest


def _entries(section: str) -> list[tuple[str, str]]:
    entries = re.split(r"\n(?=\S)", section.strip())
    return [(name, entry) for entry in entries for name in entry.partition(" : ")[0].split(", ")]
