"""What the user said about the files, and the record of what was guessed."""

import os
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from fastcxr._runtime.errors import InputError, check_choice, check_integer
from fastcxr._runtime.messages import Message, option
from fastcxr.data.findings import name_key

EVERY_FILE = "*"
NO_COLUMN = "none"  # as the column of patients: the images are independent

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def column_option(role: str, *names: str) -> str:
    """For a message: `--column id=NAME`, or `columns={'id': 'NAME'}` in Python."""
    return _pair_option("columns", "--column", role, *names or ["NAME"])


def rename_option(old: str = "OLD", new: str = "NEW") -> str:
    return _pair_option("rename", "--rename", old, new)


def _pair_option(keyword: str, flag: str, key: str, *values: str) -> str:
    typed = " ".join(f"{flag} {shlex.quote(f'{key}={value}')}" for value in values)
    value = values[0] if len(values) == 1 else list(values)
    python = f"{keyword}={{{key!r}: {value!r}}}"
    python = python if keyword == "columns" else f"Reader({python})"  # readers take columns= too
    return option(keyword, python=python, flag=typed)


class Overrides:
    """The part of `Reader` that opens no file. Its parameters are described there."""

    def __init__(
        self,
        *,
        delimiter: str | Mapping[str, str] | None = None,
        decimal: str | Mapping[str, str] | None = None,
        encoding: str | Mapping[str, str] | None = None,
        header_row: int | Mapping[str, int] | None = None,
        sheet: str | Mapping[str, str] | None = None,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        rename: Mapping[str, str] | None = None,
        exact_ids: bool = False,
        common_ids: bool = False,
    ) -> None:
        given = {"delimiter": delimiter, "decimal": decimal, "encoding": encoding}
        self._options: dict[str, dict[str, Any]] = {
            name: dict(value) if isinstance(value, Mapping) else {EVERY_FILE: value}
            for name, value in (given | {"header_row": header_row, "sheet": sheet}).items()
            if value is not None
        }
        for name, values in self._options.items():
            values.update({file: _checked(name, value) for file, value in values.items()})
        self.columns: dict[str, list[str]] = {}
        self.has_no_patients = False
        self._unused: dict[tuple[str, str], str] = {}  # why each role and name has not applied yet
        self.add_columns(columns or {})
        self.needs_patients = True  # a command that resamples images has no use for them
        self.needs_scores = False  # a command was asked for a metric that refuses decisions
        self.label_type = "float64"  # of a cohort's `y_true`; a command saves memory with less
        self.columns_read: set[tuple[str, str]] = set()  # files and columns
        self._roles: set[str] = set()
        self.rename = dict(rename or {})
        self._new_names = {name_key(old): new for old, new in self.rename.items()}
        self._findings: dict[str, str] = {}  # those that a new name was looked up for
        self.exact_ids, self.common_ids = exact_ids, common_ids
        self.notes: list[str] = []
        self.hashes: dict[str, str] = {}
        self.announce: Callable[[str], None] = _say_nothing  # slow work, before it starts

    def add_columns(self, columns: Mapping[str, str | Sequence[str]]) -> None:
        """Give columns their roles, in place of any columns that had those roles."""
        for role, given in columns.items():
            names = [given] if isinstance(given, str | int) else list(given)
            if role == "patient":
                self.has_no_patients = names == [NO_COLUMN]
                names = [] if self.has_no_patients else names
            self.columns[role] = list(map(str, names))
            self._unused = {key: cause for key, cause in self._unused.items() if key[0] != role}
            for name in self.columns[role]:
                self._unused[role, name] = f"no table has a column {name!r}"

    def note(self, text: str, kind: str | None = None) -> None:
        if (message := Message(text, kind)) not in self.notes:
            self.notes.append(message)

    def option(self, name: str, path: str) -> Any:
        values = self._options.get(name, {})
        keys = (path, os.path.basename(path), EVERY_FILE)
        return next((values[key] for key in keys if key in values), None)

    def chosen_columns(
        self, role: str, look_up: Callable[[str], str | None], most: int | None = None
    ) -> list[str]:
        """A file's columns that the user gave this role. `look_up` finds one by its name."""
        self._roles.add(role)
        found = [(name, column) for name in self.columns.get(role, ()) if (column := look_up(name))]
        for at, (name, _) in enumerate(found):
            if most is None or at < most:
                self._unused.pop((role, name), None)
            elif (role, name) in self._unused:
                self._unused[role, name] = f"its file has one {role} column, {found[0][1]!r}"
        return list(dict.fromkeys(column for _, column in found[:most]))

    def renamed(self, finding: str) -> str:
        key = name_key(finding)
        self._findings.setdefault(key, finding)
        new = self._new_names.get(key, finding)
        return finding if self.rename.get(new) == new and name_key(new) == key else new

    def is_renamed(self, finding: str) -> bool:
        return name_key(finding) in self._new_names

    def check_columns(self, roles: Collection[str]) -> None:
        """Refuse a column that was given one of these roles and never found."""
        for (role, name), cause in self._unused.items():
            if role not in self._roles:
                cause = f"the roles here are: {', '.join(sorted(self._roles)) or 'none'}"
            if role in roles:
                raise _unused(column_option(role, name), f"{cause}. Correct it, or leave it out")

    def check_overrides(self) -> None:
        """Check, once every file is read, that each override applied to one of them.

        Raises
        ------
        InputError
            If a column, finding or file that an override names was never found.

        Examples
        --------
        >>> from fastcxr.io import Reader
        >>> Reader(decimal=",").check_overrides()
        """
        self.check_columns(self.columns)
        for old, new in self.rename.items():
            if name_key(old) not in self._findings:
                alike = get_close_matches(name_key(old), self._findings, 1)
                hint = f", such as {self._findings[alike[0]]!r}" if alike else ""
                cause = f"the old name must be written as the predictions have it{hint}"
                raise _unused(rename_option(old, new), cause)
        read = {EVERY_FILE, *self.hashes, *map(os.path.basename, self.hashes)}
        for name, values in self._options.items():
            for file in sorted(values.keys() - read):
                raise _unused(option(name), f"it names {file}, which is no input")


def _say_nothing(message: str) -> None:
    """A function and no lambda, so that what was read can be pickled."""


def _unused(given: str, cause: str) -> InputError:
    return InputError(f"{given} was not used: {cause}.", kind="unused_override")


def _checked(name: str, value: Any) -> Any:
    if name == "header_row":
        return check_integer(name, value, 0)
    if name == "decimal":
        check_choice(name, value, (".", ","))
    if name == "delimiter":
        value = _DELIMITER_NAMES.get(value, value)
        if not isinstance(value, str) or len(value) != 1 or value in '"\r\n':
            problem = f"{option(name, value)} must be one character, 'tab' or 'space'."
            raise InputError(problem, kind="option")
    return value
