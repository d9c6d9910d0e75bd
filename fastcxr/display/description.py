"""The layout of a paper's Table 1: characteristics down, and the parts of the sample across."""

from collections.abc import Callable, Iterator, Sequence

from fastcxr.data.metrics import MetricInfo, register
from fastcxr.display.cells import UNDEFINED, Block, Cell, Column, number
from fastcxr.display.joining import Row, Settings
from fastcxr.display.series import grouped
from fastcxr.display.style import Style

# The values of the column `characteristic` that name no attribute.
SIZE, FINDINGS, SELECTION = "size", "findings", "selection"


def _sentence(settings: Settings, tool: str) -> str:
    return f"We described the sample with {tool}. {settings.get('selection') or ''}".strip()


CHARACTERISTIC = register(MetricInfo("characteristic", "Characteristic", sentence=_sentence))

_Line = tuple[Cell, Sequence[Row], Callable[[Row], str]]  # its name, its rows, and their text


def is_description(row: Row) -> bool:
    return row["metric"] == CHARACTERISTIC.name and row.get("characteristic") is not None


def description_blocks(rows: Sequence[Row], style: Style) -> Iterator[Block]:
    """Table 1, and the rows that each step left out. Joined samples, as of sites, go across."""
    digits = 1 if style.digits is None else style.digits
    if described := [row for row in rows if row["characteristic"] != SELECTION]:
        by = described[-1].get("by")
        title = "Characteristics of the sample" + (f", by {by.replace('*', ' and ')}" if by else "")
        yield _block(title, "Characteristic", list(_lines(described, digits, style)), described)
    if steps := [row for row in rows if row["characteristic"] == SELECTION]:
        lines = grouped(steps, lambda row: row["label"])
        lines.sort(key=lambda line: line[0]["label"] == "Analysed")
        counts: list[_Line] = [(Cell(line[0]["label"]), line, _count) for line in lines]
        yield _block(f"Selection of the {steps[0]['unit']}s", "Step", counts, steps)


def _lines(rows: Sequence[Row], digits: int, style: Style) -> Iterator[_Line]:
    def written(value: float | None) -> str:
        return UNDEFINED if value is None else f"{value:,.{digits}f}"

    def share(row: Row) -> str:
        return f"{_count(row)} ({written(100 * row['value'])})"

    def mean(row: Row) -> str:
        return f"{written(row['mean'])} {style.plus_minus} {written(row['sd'])}"

    def median(row: Row) -> str:
        quartiles = ", ".join(written(row[name]) for name in ("first_quartile", "third_quartile"))
        return f"{written(row['value'])} ({quartiles})"

    for section in grouped(rows, lambda row: (row["characteristic"], row["unit"])):
        name, unit = section[0]["characteristic"], section[0]["unit"]
        if name == SIZE:
            yield Cell(section[0]["label"]), section, _count
            continue
        has_numbers = any(row["label"] is None for row in section)
        counted = f"by {unit}" if has_numbers else f"{unit}s (%)"
        yield Cell(f"{name[0].upper()}{name[1:]}, {counted}"), (), _count
        for line in grouped(section, lambda row: (row["label"], row.get("state"))):
            if state := line[0].get("state"):
                yield Cell(state, indent=2), line, share
            elif line[0]["label"] is not None:
                yield Cell(style.ranges(line[0]["label"]), indent=1), line, share
            else:
                yield Cell(f"mean {style.plus_minus} SD", indent=1), line, mean
                yield Cell("median (quartiles)", indent=1), line, median


def _count(row: Row) -> str:
    return number(row["count"])


def _head(row: Row) -> str:
    names = [row["model"], row.get("task"), row.get("subgroup")]
    return ", ".join(str(name) for name in names if name is not None)


def _block(title: str, corner: str, lines: Sequence[_Line], rows: Sequence[Row]) -> Block:
    columns = [Column(corner, [name for name, _, _ in lines], "name")]
    parts = grouped(rows, lambda row: (_head(row), row.get("by")))
    for position, (first, *_) in enumerate(parts):
        place = _head(first), first.get("by")
        cells = [
            Cell(next((text(row) for row in line if (_head(row), row.get("by")) == place), ""))
            for _, line, text in lines
        ]
        columns.append(Column(_head(first) or "All", cells, "count", position))
    rules = {position for position, (_, line, _) in enumerate(lines) if position and not line}
    return Block(title, columns, rules, keep_whole=True)
