"""The text of notes, warnings and errors, which knows its kind and the options that it names.

Write `f"Pass {option('missing', 'drop')}."` and hand it to `InputError`, `warn`, `Message` or a
result's notes. Python then shows `missing='drop'`, and a command shows `--missing drop`.
"""

import shlex
from collections.abc import Collection
from typing import Any, NamedTuple, Self

# Unicode keeps these two for a program's own use. They hold an option's place in an f-string.
_AROUND, _BETWEEN = "\ufdd0", "\ufdd1"
_NO_VALUE: Any = object()
_FLAGS = {"rng": "--seed", "reference": "--reference-group"}


class _Mention(NamedTuple):
    name: str
    in_python: str
    in_command: str
    needs_flag: str  # a command without this flag shows the Python spelling; empty for none


def option(
    name: str, value: object = _NO_VALUE, *, python: str | None = None, flag: str | None = None
) -> str:
    """An option's place in a message. `python` and `flag` replace its two usual spellings."""
    usual_flag = _FLAGS.get(name) or "--" + name.removeprefix("--").replace("_", "-")
    keyword, typed = f"{name}=", usual_flag
    if value is not _NO_VALUE:
        keyword += repr(value)
        typed += "" if value is True else f" {shlex.quote(_as_typed(value))}"
    mention = _Mention(
        name,
        keyword if python is None else python,
        typed if flag is None else flag,
        usual_flag if flag is None else "",
    )
    return _AROUND + _BETWEEN.join(mention) + _AROUND


def _as_typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "none" if value is None else str(value)


class Message(str):
    """Text as Python shows it. Code tells messages apart by `kind`, and never by their wording.

    Formatting one into another string keeps only that text, so use `at` or `marked` to extend it.
    """

    kind: str
    marked: str  # with the places of its options

    def __new__(cls, text: str, kind: str | None = None) -> Self:
        if isinstance(text, cls) and kind is None:
            return text
        marked = text.marked if isinstance(text, Message) else text
        parts = _parts(text) if _AROUND in text else [text]
        shown = "".join(part if isinstance(part, str) else part.in_python for part in parts)
        message = super().__new__(cls, shown)
        message.marked, message.kind = marked, kind or getattr(text, "kind", "remark")
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.marked, self.kind)

    @property
    def options(self) -> tuple[str, ...]:
        """The options that it names, as their keywords."""
        return tuple({part.name: None for part in _parts(self.marked) if not isinstance(part, str)})

    def at(self, place: object) -> "Message":
        """The same message, after the name of the file, model or subgroup that it is about."""
        return Message(f"{place}: {self.marked}", self.kind)

    def for_command(self, flags: Collection[str]) -> "Message":
        """As a command that has these flags shows it."""

        def spelled(part: str | _Mention) -> str:
            if isinstance(part, str):
                return part
            return (
                part.in_command
                if not part.needs_flag or part.needs_flag in flags
                else part.in_python
            )

        return Message("".join(map(spelled, _parts(self.marked))), self.kind)


def _parts(marked: str) -> list[str | _Mention]:
    fields = (text.split(_BETWEEN) for text in marked.split(_AROUND))
    return [
        _Mention(*piece) if len(piece) == len(_Mention._fields) else piece[0] for piece in fields
    ]
