"""The layout of a split by patient, or of a check for leaks: one table, with the parts across."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence

from fastcxr.display.cells import Block, Cell, Column, number
from fastcxr.display.joining import Row
from fastcxr.display.series import grouped
from fastcxr.display.style import Style

_SHARE, _PREVALENCE, _LEAKAGE = "share", "prevalence", "leakage"
_COUNTED = {_SHARE: "n", _PREVALENCE: "positives", _LEAKAGE: "leaking_patients"}


def is_of_a_split(row: Row) -> bool:
    counted = _COUNTED.get(row["metric"])
    names = ("split", "value", "patients", counted)
    return counted is not None and all(row.get(name) is not None for name in names if name)


def split_blocks(rows: Sequence[Row], style: Style) -> Iterator[Block]:
    """A table for each split. In a joined table, a row that comes again is of a further split."""
    seen: Counter[Hashable] = Counter()

    def which_split(row: Row) -> Hashable:
        whose = _whose(row), row["metric"] == _LEAKAGE
        seen[place := (whose, row["metric"], row["split"], row["label"])] += 1
        return whose, seen[place]

    for of_split in grouped(rows, which_split):
        yield _block(of_split, 1 if style.digits is None else style.digits)


def _whose(row: Row) -> str:
    return ", ".join(str(name) for name in (row.get("task"), row["model"]) if name is not None)


def _block(rows: Sequence[Row], digits: int) -> Block:
    def with_share(row: Row) -> str:
        return f"{number(row[_COUNTED[row['metric']]])} ({100 * row['value']:.{digits}f})"

    parts = list(dict.fromkeys(row["split"] for row in rows))
    columns = [Column("Characteristic", [], "name")]
    for position, part in enumerate(map(str, parts)):
        columns.append(Column(f"fold {part}" if part.isdecimal() else part, [], "count", position))

    def add_line(name: Cell, of_line: Sequence[Row], text: Callable[[Row], str]) -> None:
        texts = {row["split"]: text(row) for row in of_line}
        columns[0].cells.append(name)
        for column, part in zip(columns[1:], parts, strict=True):
            column.cells.append(Cell(texts.get(part, "")))

    sizes = [row for row in rows if row["metric"] != _PREVALENCE]
    is_check = rows[0]["metric"] == _LEAKAGE
    if sizes:
        add_line(Cell("Patients"), sizes, lambda row: number(row["patients"]))
    if is_check:
        add_line(Cell("also in another part (%)", indent=1), sizes, with_share)
        add_line(Cell("Images"), sizes, lambda row: number(row["n"]))
    elif sizes:
        add_line(Cell("Images (% of all)"), sizes, with_share)
    rules = set()
    if findings := [row for row in rows if row["metric"] == _PREVALENCE]:
        rules = {len(columns[0].cells)} - {0}
        add_line(Cell("Findings, images (%)"), (), with_share)
        for line in grouped(findings, lambda row: row["label"]):
            add_line(Cell(str(line[0]["label"]), indent=1), line, with_share)
    title = "Patients in more than one part" if is_check else "The sample, split by patient"
    whose = _whose(rows[0])
    return Block(f"{title}: {whose}" if whose else title, columns, rules, keep_whole=True)
