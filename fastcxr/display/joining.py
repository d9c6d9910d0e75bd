"""Joining tables, so that each result keeps its identity, its settings and its notes."""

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

RESULT_ID = "result_id"  # the column that tells the results of a joined table apart

_NESTED = (dict, tuple)
# The columns that say which results a note is about, with the word that goes before their value.
_PLACES = {
    "task": "",
    "model": "",
    "label_group": "group ",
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

    `Score.by` and `Score.at` record as a setting what, among other results, is a column. The rows
    gain those columns.
    """
    known: dict[int | None, Settings] = {}
    whole = [(None, iter(rows))] if rows else []
    for part, run in groupby(rows, lambda row: row.get("part")) if "parts" in settings else whole:
        if part not in known:
            known[part] = settings_of({"part": part}, settings)
        if subgroup := _subgroup_columns(known[part]):
            run = _filled(run, "subgroup", subgroup)
        if (at := known[part].get("at")) is not None:
            run = _filled(run, "threshold", {"threshold": both_sides(at)})
        yield list(run), known[part]


def rows_with_settings(rows: Sequence[Row], settings: Settings) -> list[tuple[Row, Settings]]:
    return [(row, of_part) for run, of_part in runs_of_parts(rows, settings) for row in run]


def _subgroup_columns(settings: Settings) -> dict[str, Any]:
    if (subgroup := settings.get("subgroup")) is None:
        return {}
    columns = {"by": by} if isinstance(by := settings.get("by"), str) else {}
    if not is_two_sided(subgroup):
        return columns | {"subgroup": both_sides(subgroup)}
    first, second = ("all" if side is None else str(both_sides(side)) for side in subgroup.values())
    return columns | {"subgroup": first, "baseline_subgroup": second}


def _filled(rows: Iterable[Row], column: str, values: Row) -> Iterator[Row]:
    """The rows that lack `column` take the values."""
    return (row if row.get(column) is not None else {**row, **values} for row in rows)


def is_two_sided(setting: Any) -> bool:
    """Whether the sides of a comparison differ on a setting."""
    return isinstance(setting, Mapping) and setting.keys() == {"first", "second"}


def is_several(setting: Any) -> bool:
    """Whether the scores in a formula or a mean differ on a setting."""
    return isinstance(setting, Mapping) and setting.keys() == {"each"}


def both_sides(setting: Any) -> Any:
    """Such a setting as text, and any other as it is."""
    if is_several(setting):
        return " and ".join({"all" if each is None else str(each): 0 for each in setting["each"]})
    if is_two_sided(setting):
        return " - ".join("all" if side is None else str(side) for side in setting.values())
    return setting


def merge(tables: Iterable[tuple[Sequence[Row], Settings]]) -> tuple[list[Row], Settings]:
    """The rows of several tables, frozen and all with the same keys, and their settings."""
    positions: dict[Hashable, tuple[int, Settings]] = {}
    result_ids: dict[tuple[int, int | None], int] = {}

    def position(settings: Settings) -> int:
        return positions.setdefault(_hashable(settings), (len(positions), settings))[0]

    runs: list[tuple[list[Row], dict[str, int]]] = []  # each with its `part` and `result_id`
    for number, (rows, settings) in enumerate(tables):
        if not rows:
            position(settings)
        for of_part, part_settings in runs_of_parts(rows, settings):
            part = position(part_settings)
            for earlier_id, run in groupby(of_part, lambda row: row.get(RESULT_ID)):
                result_id = result_ids.setdefault((number, earlier_id), len(result_ids))
                runs.append((list(run), {"part": part, RESULT_ID: result_id}))
    distinct = [settings for _, settings in positions.values()]
    empty = dict.fromkeys(name for run, numbers in runs for name in (*run[0], *numbers))
    joined = [{**empty, **row, **numbers} for run, numbers in runs for row in run]
    for name, count in (("part", len(distinct)), (RESULT_ID, len(result_ids))):
        for row in joined if count < 2 else ():
            del row[name]
    frozen: list[Row] = list(map(FrozenDict, joined))
    if len(distinct) < 2:
        return frozen, next(iter(distinct), {})
    shared = {
        name: value
        for name, value in distinct[0].items()
        if all(name in other and other[name] == value for other in distinct)
    }
    parts = [
        {name: value for name, value in settings.items() if name not in shared}
        for settings in distinct
    ]
    return frozen, shared | {"parts": parts}


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        items = value.items()
        return frozenset((k, _hashable(v) if isinstance(v, _NESTED) else v) for k, v in items)
    return tuple(map(_hashable, value)) if isinstance(value, tuple) else value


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
    for (rows, settings, notes), place in zip(tables, _places_of(tables), strict=True):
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
        results = [place for place in results if not _is_comparison(place)] or results
        metrics = dict.fromkeys(place["metric"] for place in results)
        if None in metrics or seen[None]["metric"] <= {None, *metrics}:
            return _place(note, results, seen[None])
        names: dict[str, list[str]] = {}
        for metric in metrics:
            at = _place(note, [one for one in results if one["metric"] == metric], seen[metric])
            is_named = len(metrics) == 1 and metric in note.split()
            names.setdefault(at, []).extend([] if is_named else [titles[metric]])
        return "; ".join(
            filter(None, (", ".join(filter(None, [*them, at])) for at, them in names.items()))
        )

    return condensed(
        note.at(at) if (at := where(note, results)) else note for note, results in places.items()
    )


def _is_comparison(place: Row) -> bool:
    return place["baseline"] is not None or place["baseline_subgroup"] is not None


def _places_of(tables: Sequence[tuple[Sequence[Row], Settings, Any]]) -> list[dict[str, Any]]:
    """The names that all of a table's rows share. One of several models has placed its notes."""
    places = []
    for rows, settings, _ in tables:
        complete = [row for row, _ in rows_with_settings(rows, settings)]
        columns = (*_PLACES, "by", "baseline", "baseline_subgroup", "metric")
        places.append({name: _only_value(complete, name) for name in columns})
        if places[-1]["subgroup"] and (reference := places[-1]["baseline_subgroup"]):
            places[-1]["subgroup"] += f" minus {reference}"
    columns_with: dict[str | None, set[str | None]] = defaultdict(set)
    for place in places:
        columns_with[place["subgroup"]].add(place["by"])
    for place in places:  # a subgroup such as "yes" may belong to several columns
        if place["by"] and len(columns_with[place["subgroup"]] - {None}) > 1:
            place["subgroup"] = f"{place['subgroup']} ({place['by']})"
    return places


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
