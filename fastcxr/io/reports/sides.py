"""Settling which columns hold the references and each model's reports, or stopping to ask."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress, product
from typing import NamedTuple

import polars as pl

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import option
from fastcxr.io.reports.text_columns import (
    SECTIONS,
    Role,
    is_section,
    side_of,
    stem_of,
    text_candidates,
)
from fastcxr.io.reports.texts import SENTENCES, could_be_sentences, headings_in
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, only_reading, undecided

_SAMPLE = 200  # rows

# One choice for one side of a file. Several columns are several references, or several models.
Columns = list[str]


class TextColumns(NamedTuple):
    """Where the reports are. A list is empty if its file has none."""

    references: Columns
    beside: Columns  # generated reports in the references' own file
    generated: list[Columns]  # in each other file


def settle_texts(
    truth: InputSheet, others: Sequence[InputSheet], holds_both: bool, needed: bool
) -> TextColumns:
    """The one reading of all the files. `holds_both` says that `truth` is a model's file too.

    Where text is not `needed`, or some file has none, it is not scored and any reading will do.
    """
    candidates = [text_candidates(sheet) for sheet in (truth, *others)]
    found = list(_possible(truth, others, candidates, holds_both))
    found.sort(key=lambda texts: texts.references not in texts.generated)  # like with like first
    if holds_both:
        found = [texts for texts in found if texts.beside] or found[:1]
    if not (needed and found[0].references and all(found[0].generated)):
        return found[0]
    rivals = "; ".join(
        f"{sheet.name} has {listing(map(repr, columns), 8)}"
        for sheet, columns in zip((truth, *others), candidates, strict=True)
        if len(columns) > 1
    )
    texts = only_reading(
        f"Several columns could hold the reports: {rivals}.",
        _readings(found),
        kind="two_columns",
    )
    _note_choice(truth, "reference", texts.references)
    for sheet, columns in zip((truth, *others), (texts.beside, *texts.generated), strict=True):
        _note_choice(sheet, "generated", columns)
        for column in columns:
            _check_same_sections(truth, texts.references[0], sheet, column)
            _check_not_sentences(truth, texts.references[0], sheet, column)
    return texts


def _possible(
    truth: InputSheet, others: Sequence[InputSheet], candidates: list[Columns], holds_both: bool
) -> Iterator[TextColumns]:
    in_truth, *in_others = candidates
    of_others = [_generated_choices(*model, truth) for model in zip(others, in_others, strict=True)]
    of_truth = _reference_choices(truth, in_truth, in_others, holds_both)
    for references, generated in product(of_truth or [[]], _across_files(of_others)):
        named = [name for name in truth.chosen("generated") if name not in references]
        rest = [
            name
            for name in in_truth
            if not any(f"{used}.".startswith(f"{name}.") for used in references)
            and side_of(name) != "reference"
            and not is_section(name)
        ]
        if "generated" in map(side_of, rest):
            rest = [name for name in rest if not _holds_the_references(truth, name, references)]
        if not holds_both:
            # Its text is a model's if its name says so, or if another model's file is laid out
            # the same way, with the references beside a column of that name.
            alike = {
                name
                for sheet, columns in zip(others, generated, strict=True)
                if set(references) <= set(sheet.columns) - set(columns)
                for name in columns
                if not is_section(name)
            }
            named = [name for name in named if name in alike or side_of(name) == "generated"]
            rest = [name for name in rest if name in alike or side_of(name) == "generated"]
        for beside in [named] if named else _model_choices(truth, rest) or [[]]:
            yield TextColumns(references, beside, generated)


def _holds_the_references(sheet: InputSheet, column: str, references: Columns) -> bool:
    """Whether it is the whole report, from which the references were cut as a section."""
    sections = [name for name in "+".join(references).split("+") if name in sheet.columns]
    if side_of(column) == "generated" or not any(map(is_section, sections)):
        return False
    whole, section = (
        sheet.text(name).head(_SAMPLE).str.replace_all(r"\s+", " ")
        for name in (column, sections[0])
    )
    is_inside = pl.select(pl.lit(whole).str.contains(pl.lit(section), literal=True)).to_series()
    return 2 * int(is_inside.sum()) > max(section.count(), 1)


def _chosen(sheet: InputSheet, role: Role) -> Columns:
    return sheet.chosen(role) or sheet.chosen("text", 1)


def _reference_choices(
    sheet: InputSheet, found: Columns, in_others: list[Columns], holds_both: bool
) -> list[Columns]:
    if chosen := _chosen(sheet, "reference"):
        return [chosen]
    # Files of one layout may keep either side under one name, such as "output".
    is_unmarked = "reference" not in map(side_of, found)
    found = [
        name
        for name in found
        if side_of(name) != "generated" or (is_unmarked and [name] in in_others)
        if sheet.text(name).count()
    ]
    if holds_both:
        found = [name for name in found if name not in sheet.chosen("generated")] or found
    if found and side_of(found[0]) == "reference" and len(set(map(stem_of, found))) == 1:
        return [found]  # such as ref_1 and ref_2
    return _choices(sheet, found)


def _generated_choices(sheet: InputSheet, found: Columns, truth: InputSheet) -> list[Columns]:
    if chosen := _chosen(sheet, "generated"):
        return [chosen]
    is_marked = "generated" in map(side_of, found)

    def could_be(name: str) -> bool:
        if side_of(name) == "reference":  # files of one layout may call either side "target"
            return not is_marked and name in truth.columns and not _is_copied(sheet, name, truth)
        return side_of(name) == "generated" or not (is_marked and _is_copied(sheet, name, truth))

    return _model_choices(sheet, list(filter(could_be, found)))


def _is_copied(sheet: InputSheet, column: str, truth: InputSheet) -> bool:
    """Whether a model's file repeats a column of the references' file."""
    if column not in truth.columns:
        return False
    return sheet.text(column).drop_nulls().is_in(truth.text(column).implode()).all()


def _choices(sheet: InputSheet, columns: Columns) -> list[Columns]:
    """Each column, of which equal ones count once, and the findings joined to the impression."""
    choices: list[Columns] = []
    for column in columns:
        if not any(sheet.frame[column].equals(sheet.frame[other]) for [other] in choices):
            choices.append([column])
    sections = [[column for [column] in choices if name in stem_of(column)] for name in SECTIONS]
    joined = [
        [f"{findings}+{impression}"]
        for findings, impression in product(*sections)
        if findings != impression and side_of(findings) == side_of(impression)
    ]
    return choices + joined


def _model_choices(sheet: InputSheet, columns: Columns) -> list[Columns]:
    choices = _choices(sheet, columns)
    models = [name for name in columns if [name] in choices and not is_section(name)]
    return [*choices, models] if len(models) > 1 else choices


def _across_files(choices: Sequence[list[Columns]]) -> list[list[Columns]]:
    """A flag names a column in every file, so a choice in one file is made in all that have it."""
    most = max(choices, key=len, default=[])
    return [
        [choice if choice in of_file else (of_file or [[]])[0] for of_file in choices]
        for choice in most or [[]]
    ]


def _readings(found: Sequence[TextColumns]) -> Iterator[Reading[TextColumns]]:
    """The flags name only what the readings differ in."""
    by_file = [[texts.references, texts.beside, *texts.generated] for texts in found]
    # No flag says that a file has no model; that follows from the choice of the references.
    is_open = [
        len({(*used,) for used in of_file if used}) > 1 for of_file in zip(*by_file, strict=True)
    ]
    for texts, (references, *generated) in zip(found, by_file, strict=True):
        scored = dict.fromkeys(chain(*generated))
        flags = {
            "reference": references * is_open[0],
            "generated": list(dict.fromkeys(chain(*compress(generated, is_open[1:])))),
        }
        description = (
            f"the references are {listing(map(repr, references))} and the generated reports "
            f"{listing(map(repr, scored))}"
        )
        yield Reading(texts, description, _flags(flags))


def _flags(roles: Mapping[str, Columns]) -> str:
    """For Python, one `Reader` takes all the roles."""
    given = {role: names if names[1:] else names[0] for role, names in roles.items() if names}
    pairs = (shlex.quote(f"{role}={name}") for role, names in roles.items() for name in names)
    typed = " ".join(f"--column {pair}" for pair in pairs)
    return option("columns", python=f"Reader(columns={given!r})", flag=typed)


def _note_choice(sheet: InputSheet, role: Role, columns: Columns) -> None:
    if columns and not _chosen(sheet, role) and set(sheet.columns) - {*columns, "id"}:
        names = listing(map(repr, columns))
        sheet.note(f"the {role} reports are in {names} ({column_option(role)}).", "guess")


def _check_same_sections(truth: InputSheet, reference: str, sheet: InputSheet, column: str) -> None:
    """Whole reports on one side and a single section on the other are seldom what was meant."""
    sides: list[tuple[InputSheet, Role, str]] = [
        (truth, "reference", reference),
        (sheet, "generated", column),
    ]
    headings = [headings_in(file.text(name)) for file, _, name in sides]
    if headings[0] == headings[1]:
        return
    choices = {}
    for (file, role, name), found in zip(sides, headings, strict=True):
        parts = [f"{name}.{section}" for section in SECTIONS if section in found]
        if parts and not _chosen(file, role):
            choices[role] = [*parts, *["+".join(parts)] * (len(parts) > 1), name]
    if not choices:
        return
    readings = []
    for names in product(*choices.values()):
        picked = dict(zip(choices, names, strict=True))
        what = " and ".join(f"the {role} text is {name!r}" for role, name in picked.items())
        readings.append(Reading(None, what, _flags({role: [picked[role]] for role in picked})))
    of_truth, of_model = (listing(found) or "none" for found in headings)
    problem = (
        f"The two sides differ in the sections that they hold. The references in {truth.name} "
        f"have the headings: {of_truth}. The generated reports in {sheet.name} have: {of_model}."
    )
    raise undecided(problem, readings)


def _check_not_sentences(truth: InputSheet, reference: str, sheet: InputSheet, column: str) -> None:
    """A list in a cell is several references, unless it looks like one report cut up."""
    if _chosen(truth, "reference"):
        return
    if could_be_sentences(truth.text(reference), sheet.text(column)):
        meanings = {
            f"{reference}.{SENTENCES}": "a list is the sentences of one report",
            reference: "each of its items is a whole reference",
        }
        raise undecided(
            f"{truth.name} has lists of single sentences in {reference!r}.",
            (Reading(None, meanings[name], column_option("reference", name)) for name in meanings),
        )
