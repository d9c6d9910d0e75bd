"""The options that commands share, declared once and added to each command."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast, get_args

from typer import Option

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr.data.metrics import metrics_of
from fastcxr.data.wording import joined
from fastcxr.display.style import Layout, Style
from fastcxr.stats.options import DEFAULT_METHOD, DEFAULT_RESAMPLES, Method, Resampling

if TYPE_CHECKING:
    from fastcxr.io.reader import Reader

F = TypeVar("F", bound=Callable[..., Any])

FORMATS = {"table": ".txt", "json": ".json", "csv": ".csv", "markdown": ".md", "latex": ".tex"}


def option(metavar: str, help: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help)


Labels = Annotated[
    list[str] | None,
    option("A,B", "The findings, a file of them, or nih14, nih8, chexpert14 or chexpert5."),
]
Vote = Annotated[str, option("RULE", "Labels from several readers' rows: majority, any or all.")]
TruthThreshold = Annotated[
    float | None, option("NUMBER", "For grades or shares of readers: the lowest positive truth.")
]
Subset = Annotated[Path | None, option("FILE", "The ids to score, such as test_list.txt.")]
Where = Annotated[
    list[str] | None,
    option("CONDITION", "Keep the rows that meet it: split=test, 'view!=AP,LL' or 'age>=18'."),
]
Metadata = Annotated[
    list[Path] | None, option("FILE", "A side table, such as MIMIC-CXR's metadata or split.")
]


@dataclass(frozen=True)
class ResamplingOptions:
    seed: Annotated[int, option("N", "The seed of every random draw.")] = 0
    n_resamples: Annotated[int, option("N", "Bootstrap resamples; 0 for no intervals.")] = (
        DEFAULT_RESAMPLES
    )
    confidence_level: Annotated[float, option("LEVEL", "Such as 0.95.")] = 0.95
    method: Annotated[
        str | None,
        option("NAME", f"The interval: {', '.join(get_args(Method))}. [default: {DEFAULT_METHOD}]"),
    ] = None
    alternative: Annotated[str, option("SIDE", "two-sided, greater or less.")] = "two-sided"
    simultaneous: Annotated[
        bool, Option("--simultaneous", help="Intervals that hold for all labels at once.")
    ] = False
    undefined: Annotated[
        str, option("RULE", "For a label undefined in a resample: skip_label or skip_replicate.")
    ] = "skip_label"
    adjust: Annotated[str | None, option("NAME", "Adjust p-values over labels: holm or bh.")] = None
    margin: Annotated[
        float | None, option("LOSS", "Test each model's non-inferiority to the first.")
    ] = None
    resample_by: Annotated[
        str | None, option("UNIT", "patient or image. [default: patient, where one is named]")
    ] = None
    n_threads: Annotated[int | None, option("N", "Threads to use. [default: all cores]")] = None

    def checked(self, *, has_no_patients: bool = False) -> Resampling:
        """As the library holds them. `has_no_patients` is `--column patient=none`."""
        check_choice("resample_by", self.resample_by, ("patient", "image", None))
        groups = self.resample_by or ("image" if has_no_patients else None)
        return Resampling.of(
            vars(self), rng=self.seed, groups=groups, method=self.method or DEFAULT_METHOD
        )


@dataclass(frozen=True)
class WritingOptions:
    format: Annotated[
        str | None, option("NAME", f"{', '.join(FORMATS)}. [default: by --output, or table]")
    ] = None
    output: Annotated[
        Path | None,
        option(
            "FILE",
            "Write here: .csv, .json, .md, .tex, .html, .txt, .xlsx, .docx.",
            "--output",
            "-o",
        ),
    ] = None
    report: Annotated[Path | None, option("FILE", "Also write an HTML page with plots.")] = None
    per_row: Annotated[
        Path | None, option("FILE", "Also write each case's values, as .csv or .xlsx.")
    ] = None
    digits: Annotated[int | None, option("N", "Decimals to show. JSON and CSV are exact.")] = None
    percent: Annotated[bool, Option("--percent", help="Show percentages.")] = False
    layout: Annotated[
        str | None,
        option("NAME", "comparison (usual: A, B, difference, p), labels or models (best in bold)."),
    ] = None
    no_counts: Annotated[bool, Option("--no-counts", help="Hide the columns of counts.")] = False
    caption: Annotated[str | None, option("TEXT", "The table's caption.")] = None
    latex_label: Annotated[str | None, option("NAME", "The table's name, as tab:main.")] = None
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show only warnings and errors.")] = False

    def style(self) -> Style:
        layout, counts = cast(Layout, self.layout or Style().layout), not self.no_counts
        return Style(self.digits, self.percent, layout, counts, self.caption, self.latex_label)


@dataclass(frozen=True)
class ReadingOptions:
    column: Annotated[
        list[str] | None, option("ROLE=NAME", "Name a column, as id=Path or patient=MRN.")
    ] = None
    rename: Annotated[list[str] | None, option("OLD=NEW", "Read a finding's name as another.")] = (
        None
    )
    exact_ids: Annotated[
        bool, Option("--exact-ids", help="Match ids only with their folder, extension and case.")
    ] = False
    common_ids: Annotated[
        bool, Option("--common-ids", help="Score only the ids that all files have.")
    ] = False
    delimiter: Annotated[list[str] | None, option("[FILE=]CHAR", "Such as ';' or tab.")] = None
    decimal: Annotated[list[str] | None, option("[FILE=]MARK", "A point or a comma.")] = None
    encoding: Annotated[list[str] | None, option("[FILE=]NAME", "Such as cp1252.")] = None
    header_row: Annotated[
        list[str] | None, option("[FILE=]N", "The line of the column names; 0 for none.")
    ] = None
    sheet: Annotated[list[str] | None, option("[FILE=]NAME", "The sheet of a workbook.")] = None

    def reader(self) -> "Reader":
        from fastcxr.io.reader import Reader

        columns: dict[str, list[str]] = {}
        for role, name in pairs("--column", self.column, "ROLE=NAME"):
            columns.setdefault(role, []).append(name)
        rows = by_file(self.header_row)
        if not all(row.isdecimal() and len(row) < 10 for row in rows.values()):
            raise InputError("--header-row takes a line's number, counted from 1, or 0 for none.")
        return Reader(
            delimiter=by_file(self.delimiter),
            decimal=by_file(self.decimal),
            encoding=by_file(self.encoding),
            header_row={file: int(row) for file, row in rows.items()},
            sheet=by_file(self.sheet),
            columns=columns,
            rename=_one_each(pairs("--rename", self.rename, "OLD=NEW")),
            exact_ids=self.exact_ids,
            common_ids=self.common_ids,
        )


def pairs(flag: str, values: Iterable[str] | None, form: str) -> list[tuple[str, str]]:
    found = []
    for value in values or ():
        sides = [side.strip() for side in re.split("(?<![<>])=", value, maxsplit=1)]  # not in >=1cm
        if len(sides) < 2 or not all(sides):
            raise InputError(f"{flag} {value} is not understood. Write {flag} {form}.")
        found.append((sides[0], sides[1]))
    return found


def by_file(values: Iterable[str] | None) -> dict[str, str]:
    parts = [value.rpartition("=") for value in values or ()]
    return _one_each((file or "*", value) for file, _, value in parts)


def _one_each(given: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in given:
        if found.setdefault(key, value) != value:
            whom = "all files" if key == "*" else repr(key)
            problem = f"Both {found[key]!r} and {value!r} are given for {whom}. Keep one."
            raise InputError(problem, kind="option")
    return found


def comma_list(values: str | Iterable[str] | None) -> list[str]:
    """The items of `--metric a,b --metric c`, each once."""
    texts = [values] if isinstance(values, str) else values or ()
    return list(dict.fromkeys(filter(None, (s.strip() for t in texts for s in t.split(",")))))


def mask_classes(given: Sequence[str] | None) -> dict[int, str | None] | None:
    parts = [[text.strip() for text in item.partition("=")] for item in comma_list(given)]
    indexes = [index for index, _, _ in parts]
    if not all(re.fullmatch("[0-9]{1,9}", one) for one in indexes) or len({*indexes}) < len(parts):
        raise InputError("--classes gives each index once, as in 1,2 or 1=Lung,2=Heart.")
    return {
        int(index): None if name.lower() == "none" else name or index for index, _, name in parts
    } or None


def metric_help(family: str, default: str) -> str:
    return f"Any of {joined(metrics_of(family))}. [default: {default}]"


def numbers(flag: str, given: Sequence[str] | None) -> list[float]:
    """The numbers of `--flag 0.1,0.3`."""
    try:
        return [float(text) for text in comma_list(given)]
    except ValueError:
        raise InputError(
            f"{flag} {' '.join(given or ())} is not understood. Write {flag} 0.1,0.3."
        ) from None


def sides(flag: str, given: str | None) -> int | tuple[int, int] | None:
    """One side, or a height and a width."""
    if given is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d{1,9})(?:\s*[,xX ]\s*(\d{1,9}))?\s*", given)):
        raise InputError(f"{flag} {given} is not understood. Write {flag} 1024, or HEIGHT,WIDTH.")
    return int(found[1]) if found[2] is None else (int(found[1]), int(found[2]))


def kept_values(where: Iterable[str] | None) -> dict[str, list[str]]:
    """Each column of `--where`, with its values and conditions."""
    from fastcxr.io.matching.conditions import parse_conditions

    return parse_conditions(where or ())


def selection(subset: Subset, where: Where, metadata: Metadata) -> dict[str, Any]:
    """The readers' keywords that choose and describe the cases."""
    return {"subset": subset, "metadata": metadata or (), "where": kept_values(where)}


def without(*names: str | type) -> Callable[[F], F]:
    """Keep shared options, or whole classes of them, off a command that has no use for them."""

    def mark(command: F) -> F:
        command.__dict__["omitted"] = names
        return command

    return mark
