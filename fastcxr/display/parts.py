"""Joining tables without losing any of their settings."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeAlias

from fastcxr._runtime.errors import listing
from fastcxr._runtime.immutable import FrozenDict
from fastcxr._runtime.messages import Message
from fastcxr.data.metrics import describe
from fastcxr.data.notes import condensed
from fastcxr.data.wording import Settings as Settings

Row: TypeAlias = Mapping[str, Any]

# `Score.by` and `Score.at` record as a setting what, among other results, is a column.
_COLUMN_OF_SETTING = {"subgroup": "subgroup", "at": "threshold"}
_NESTED = (dict, tuple)
_PLACES = {
    "model": "",
    "subgroup": "subgroup ",
    "map_threshold": "map threshold ",
    "top_share": "top share ",
    "threshold": "threshold ",
}


def settings_of(row: Row, settings: Settings) -> Settings:
    """The settings under which one row was computed."""
    if row.get("part") is None or "parts" not in settings:
        return settings
    shared = {name: value for name, value in settings.items() if name != "parts"}
    return {**shared, **settings["parts"][row["part"]]}


def runs_of_parts(rows: Sequence[Row], settings: Settings) -> Iterator[tuple[list[Row], Settings]]:
    """Neighbouring rows with their settings, which are one object for all the rows of a part.

    A row gains the columns that tell it from the same label's row in another result.
    """
    known: dict[int | None, Settings] = {}
    whole = [(None, iter(rows))] if rows else []
    for part, run in groupby(rows, lambda row: row.get("part")) if "parts" in settings else whole:
        if part not in known:
            known[part] = settings_of({"part": part}, settings)
        own = known[part]
        for setting, column in _COLUMN_OF_SETTING.items():
            if own.get(setting) is not None:
                run = _filled(run, column, both_sides(own[setting]))
        yield list(run), own


def with_own_settings(rows: Sequence[Row], settings: Settings) -> list[tuple[Row, Settings]]:
    return [(row, own) for run, own in runs_of_parts(rows, settings) for row in run]


def _filled(rows: Iterable[Row], column: str, value: Any) -> Iterator[Row]:
    return (row if row.get(column) is not None else {**row, column: value} for row in rows)


def is_two_sided(setting: Any) -> bool:
    """Whether the sides of a comparison differ on a setting."""
    return isinstance(setting, Mapping) and setting.keys() == {"first", "second"}


def is_several(setting: Any) -> bool:
    """Whether the scores in a formula or a mean differ on a setting."""
    return isinstance(setting, Mapping) and setting.keys() == {"each"}


def both_sides(setting: Any) -> Any:
    """Such a setting as text, and any other as it is."""
    if is_several(setting):
        return " and ".join({"all" if own is None else str(own): 0 for own in setting["each"]})
    if is_two_sided(setting):
        return " - ".join("all" if side is None else str(side) for side in setting.values())
    return setting


def merge(tables: Iterable[tuple[Sequence[Row], Settings]]) -> tuple[list[Row], Settings]:
    """The rows of several tables, frozen and all with the same keys, and their settings."""
    positions: dict[Hashable, tuple[int, Settings]] = {}

    def position(own: Settings) -> int:
        return positions.setdefault(_hashable(own), (len(positions), own))[0]

    runs: list[tuple[list[Row], int]] = []
    for rows, settings in tables:
        if not rows:
            position(settings)
        runs += [(run, position(own)) for run, own in runs_of_parts(rows, settings)]
    distinct = [own for _, own in positions.values()]
    empty = dict.fromkeys(name for run, _ in runs for name in (*run[0], "part"))
    if len(distinct) < 2:
        empty.pop("part", None)
        alone: list[Row] = [
            FrozenDict({**empty, **_no_part(row)}) for run, _ in runs for row in run
        ]
        return alone, next(iter(distinct), {})
    shared = {
        name: value
        for name, value in distinct[0].items()
        if all(name in other and other[name] == value for other in distinct)
    }
    parts = [_without(own, shared) for own in distinct]
    joined: list[Row] = [
        FrozenDict({**empty, **row, "part": part}) for run, part in runs for row in run
    ]
    return joined, shared | {"parts": parts}


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        items = value.items()
        return frozenset((k, _hashable(v) if isinstance(v, _NESTED) else v) for k, v in items)
    return tuple(map(_hashable, value)) if isinstance(value, tuple) else value


def _no_part(row: Row) -> Row:
    return _without(row, ["part"]) if "part" in row else row


def _without(mapping: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name not in names}


def merge_notes(
    tables: Sequence[tuple[Sequence[Row], Settings, Sequence[Message]]],
) -> Sequence[Message]:
    """Each note once. One that holds for only some of the results says which."""
    if not any(notes for _, _, notes in tables):
        return ()
    places: dict[Message, list[Row]] = {}
    titles: dict[str | None, str] = {}
    # The values of each column in all the results (under None), and in those of each metric.
    seen: dict[str | None, dict[str, set[str | None]]] = defaultdict(lambda: defaultdict(set))
    for rows, settings, notes in tables:
        complete = [row for row, _ in with_own_settings(rows, settings)]
        # A table of several models has already said what its notes hold for.
        place = {name: _only_value(complete, name) for name in (*_PLACES, "baseline", "metric")}
        for name, value in place.items():
            seen[None][name].add(value)
            seen[place["metric"]][name].add(value)
        if rows:
            info = describe(place["metric"], settings_of(rows[0], settings))
            titles[place["metric"]] = info.title
        for note in notes:
            places.setdefault(note, []).append(place)

    def where(note: str, results: Sequence[Row]) -> str:
        # A comparison repeats the notes of both its sides, under the name of the first.
        results = [place for place in results if place["baseline"] is None] or results
        metrics = dict.fromkeys(place["metric"] for place in results)
        if None in metrics or seen[None]["metric"] <= {None, *metrics}:
            return _place(note, results, seen[None])
        names: dict[str, list[str]] = {}
        for metric in metrics:
            at = _place(note, [one for one in results if one["metric"] == metric], seen[metric])
            names.setdefault(at, []).extend([] if metric in note.split() else [titles[metric]])
        return "; ".join(
            filter(None, (", ".join(filter(None, [*them, at])) for at, them in names.items()))
        )

    return condensed(
        note.at(at) if (at := where(note, results)) else note for note, results in places.items()
    )


def _place(note: str, results: Sequence[Row], seen: Mapping[str, set[str | None]]) -> str:
    """What tells these results from the others, unless the note says so itself."""
    words = []
    for name, start in _PLACES.items():
        values = dict.fromkeys(place[name] for place in results)
        # The results without a subgroup are those of the whole set, which is a place too.
        others = seen[name] - values.keys() - (set() if name == "subgroup" else {None})
        place = start + listing(values, 10)
        if None not in values and others and not (start and f" in {place} " in note):
            words.append(place)
            if name == "model" and (baseline := _only_value(results, "baseline")):
                words[-1] += f" against {baseline}"
    return ", ".join(words)


def _only_value(rows: Sequence[Row], column: str) -> str | None:
    if not rows or (first := rows[0].get(column)) is None:
        return None
    return str(first) if [row.get(column) for row in rows].count(first) == len(rows) else None
