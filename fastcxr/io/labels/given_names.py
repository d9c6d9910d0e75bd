"""The names of findings that the user gives: typed, as a named set, or in a file."""

import os
from collections.abc import Sequence
from typing import TypeAlias

from fastcxr._runtime.errors import InputError
from fastcxr.data.findings import with_sets_listed
from fastcxr.io.formats import limits
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.reader import Reader

LabelNames: TypeAlias = PathLike | Sequence[PathLike] | None

_STRUCTURED = (".yaml", ".yml", ".json")


def given_labels(labels: LabelNames, reader: Reader) -> list[str]:
    """The names, with those of each named set and of each file in its place."""
    given = [labels] if isinstance(labels, str | os.PathLike) else () if labels is None else labels
    names: list[str] = []
    for item in given:
        is_file = str(item).lower().endswith((".txt", ".csv", ".names", *_STRUCTURED))
        names += read_names(item, reader).values() if is_file else [str(item)]
    return with_sets_listed(names)


def read_names(path: PathLike, reader: Reader) -> dict[str, str]:
    """Each class's name by its number: one on each line, or a list or `names` in YAML or JSON."""
    import yaml

    source = reader.source(path)
    names: object = [line.strip(' \t",;') for line in reader.text(source).strip().split("\n")]
    if source.suffix in _STRUCTURED:
        try:  # BaseLoader builds only text, lists and mappings, so that "No" is not False
            names = yaml.load(reader.text(source).replace("\t", " "), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            problem = f"{source.name} cannot be read ({' '.join(str(error).split())}). Correct it."
            raise InputError(problem, kind="names_file") from None
        count = names.get("nc") if isinstance(names, dict) and "names" not in names else None
        if isinstance(count, str) and count.isdecimal():  # Ultralytics needs no names
            limits.check_limit(source.name, int(count), limits.MAX_COLUMNS, "findings")
            names = [str(number) for number in range(int(count))]
        names = names.get("names", names) if isinstance(names, dict) else names
    elif isinstance(names, list):
        numbered = {at: name for at, name in enumerate(names) if name}  # a blank keeps its number
        names = names[0].split(",") if len(names) == 1 else numbered
    found = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(found, dict) or not all(
        str(number).isdecimal() and name and isinstance(name, str) for number, name in found.items()
    ):
        problem = f"{source.name} lists no names. Write one on each line, or `names:` in YAML."
        raise InputError(problem, kind="names_file")
    limits.check_limit(source.name, len(found), limits.MAX_COLUMNS, "findings")
    return {str(number): found[number].strip(' "') for number in sorted(found, key=int)}
