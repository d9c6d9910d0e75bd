"""What each column of a table of labels or scores may be, by its cells and by its name."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fastcxr._runtime.errors import listing
from fastcxr._runtime.types import Floats
from fastcxr.data.findings import (
    SCORE_WORDS,
    TRUTH_WORDS,
    bare_key,
    finding_key,
    name_key,
    words,
)
from fastcxr.io.labels.label_table import NORMAL_KEYS, ListColumn
from fastcxr.io.matching.finding_names import (
    KNOWN_KEYS,
    NEGATIONS,
    affixes,
    bare_name,
    is_generic,
    match_findings,
)
from fastcxr.io.sheets import cells
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.id_columns import ID_KEYS
from fastcxr.io.sheets.overrides import column_option, rename_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, only_reading

FINDING_COLUMNS = (
    *("finding labels", "finding label", "findings", "finding", "label name", "class name"),
    *("category name", "pathology", "disease", "diagnosis", "labels", "label", "class"),
    *("category", "task", "variable", "syms"),
)
SCORE_COLUMNS = (
    *("y score", "score", "probability", "prob", "y prob", "proba", "confidence", "logit"),
    *("y pred", "prediction", "pred", "output", "p", "value"),
)
RATER_COLUMNS = ("rad id", "rater", "rater id", "radiologist", "annotator", "reader", "reader id")
REGION_COLUMNS = ("region", "bbox name", "region name", "anatomy", "bbox")
BOX_COLUMNS = ("x", "x min", "x1", "bbox x", "original x1", "encoded pixels")

# Sex as 0 and 1, or a pixel's size, looks like a label or a score: only the name tells them apart.
_METADATA_WORDS = {
    *("sex", "gender", "male", "female", "age", "pediatric", "bmi", "weight", "race", "ethnicity"),
    *("view", "position", "frontal", "lateral", "ap", "pa", "projection", "portable", "modality"),
    *("site", "hospital", "scanner", "spacing", "width", "height", "w", "h", "x", "iscrowd"),
    *("split", "fold", "train", "test", "val", "valid", "epoch", "seed", "treatment", "follow"),
    *("smoker", "smoking", "inpatient", "outpatient", "correct", "entropy", "uncertainty"),
    *("id", "index", "level", "date", "time", "indication", "history", "loss", "threshold"),
}
_FILLER_WORDS = {
    *("is", "in", "patient", "image", "original", "pixel", "sample", "study", "row", "class"),
    *("category", "dicom", "bbox", "min", "max", "y", "up", "mm", "kg", "years", "m", "f"),
}
# As in Edema_std.
_SPREADS = {"std", "sd", "var", "variance", "uncertainty", "entropy", "threshold"}
_METADATA_KEYS = ID_KEYS | set(map(name_key, (*RATER_COLUMNS, "y min", "y max", "y1", "y2")))
_SAMPLE_ROWS = 1000
# Such as "Findings include: Edema, Mass and Fracture.", which names findings but is no list.
_SENTENCE = r"(?i)(: |\b(and|is|are|shows?|includes?)\b).*\.$"


class Variant(NamedTuple):
    """A name such as Edema_adjudicated: a finding, and the words that set the column apart."""

    finding: str
    qualifier: tuple[str, ...]


def is_metadata(column: str) -> bool:
    """Whether a column's name says that it describes the image, the patient or the run."""
    parts = {word.rstrip("0123456789") for word in words(column)} - _FILLER_WORDS - {""}
    return name_key(column) in _METADATA_KEYS or bool(parts and parts <= _METADATA_WORDS)


def says_score(column: str) -> bool:
    return bool(affixes(column) & SCORE_WORDS)


def says_truth(column: str) -> bool:
    """The word "label" does not say so, since a submission heads its decisions with it too."""
    return bool(affixes(column) & TRUTH_WORDS - {"label", "labels"}) and not says_score(column)


def sample_of(sheet: InputSheet) -> InputSheet:
    """The first rows, to look at. To look at a column whose name is repeated is no error."""
    return replace(sheet.take_first(_SAMPLE_ROWS), repeated=())


def holds_labels(sheet: InputSheet, column: str) -> bool:
    """Whether most of the first values are 0, 1, -1, yes or no. The others are then errors."""
    sample = sheet.frame[column].head(_SAMPLE_ROWS)
    if sample.dtype == pl.Enum:
        return True
    if sample.dtype.is_numeric():
        numbers = sample.cast(pl.Float64).to_numpy()
        return 2 * int(np.isin(numbers, (0, 1, -1)).sum()) >= int((~np.isnan(numbers)).sum())
    sample = sample_of(sheet).text(column)
    values = sample.cast(pl.Float64, strict=False)
    if values.null_count() > sample.null_count():
        if 2 * cells.count_words(sample) > sample.count():
            return False
        sample = cells.tidy(sample).drop_nulls()
        if sample.is_in(["f", "m"]).all() and "m" in sample:  # sex, and not R's F for false
            return False
        values = cells.to_numbers(sample, cells.decimal_mark(sample) or ".", words=True)
    return 2 * int(np.isin(values.to_numpy(), (0, 1, -1)).sum()) >= sample.count()


def holds_decisions(sheet: InputSheet, column: str) -> bool:
    """Labels throughout, and not scores of which most are 0 or 1."""
    graded = (Content.PROBABILITIES, Content.NUMBERS)
    return holds_labels(sheet, column) and sheet.content(column) not in graded


def holds_scores(sheet: InputSheet, column: str) -> bool:
    """Probabilities or logits. Ages, sizes and counts are neither."""
    if sheet.content(column) is not Content.NUMBERS:
        return sheet.content(column) is Content.PROBABILITIES
    values = _plain_numbers(sheet, column)
    return bool(((values < 0) & (values % 1 != 0)).any() and (values > 0).any())


def holds_class_numbers(sheet: InputSheet, column: str) -> bool:
    """Whole numbers from 0 up, of which some are past 1."""
    if sheet.content(column) is not Content.NUMBERS:
        return False
    values = _plain_numbers(sheet, column)
    return bool(((values >= 0) & (values % 1 == 0)).all())


def holds_names(sheet: InputSheet, column: str, known: Collection[str]) -> bool:
    """Whether most of the first cells name one of the findings whose keys are `known`."""
    if sheet.is_numeric(column):
        return False
    sample = sample_of(sheet)
    if 2 * sample.text(column).str.contains(_SENTENCE).sum() > sample.text(column).count():
        return False
    lists = ListColumn(sample, column)
    return bool(lists.keys.intersection(known) - NORMAL_KEYS) and lists.share_naming(known) > 0.5


def holds_text(sheet: InputSheet, column: str) -> bool:
    """Words, unless all are such as yes and no. With "maybe" among them, they are classes."""
    if sheet.is_numeric(column):
        return False
    return not sheet.is_numeric(column, words=True) or sheet.content(column) is Content.CLASSES


def _plain_numbers(sheet: InputSheet, column: str) -> Floats:
    filled = sheet.frame[column].drop_nulls()
    values = filled.cast(pl.Float64, strict=False)
    if values.has_nulls():
        texts = cells.tidy(filled)
        values = cells.to_numbers(texts, cells.decimal_mark(texts) or ".", words=False)
    return values.filter(values.is_finite()).to_numpy()


def numbers(sheet: InputSheet, column: str) -> Floats:
    return sheet.numbers(column, blanks=True, words=True)


def has_parts(sheet: InputSheet) -> bool:
    """Whether the rows are an image's boxes, masks or regions."""
    return bool(sheet.find("region", ()) or sheet.named((*BOX_COLUMNS, *REGION_COLUMNS)))


def is_padchest(sheet: InputSheet) -> bool:
    padchest_columns = (
        "label cuis",
        "method label",
        "patient sex dicom",
        "labels localizations by sentence",
    )
    return "Labels" in sheet.columns and bool(sheet.named(padchest_columns))


def value_columns(
    sheet: InputSheet, id_column: str | None, findings: Collection[str] = ()
) -> list[str]:
    """The columns that may hold a finding: not ids, metadata or a stray index.

    `findings` are the keys of those that another file has. A model may predict the view or sex.
    """
    taken = {id_column, *(sheet.find(role, ()) for role in ("patient", "study", "rater", "region"))}
    if sheet.index in sheet.columns and sheet.frame[sheet.index].is_unique().all():
        taken.add(sheet.index)
    columns = [column for column in sheet.columns if column not in taken]
    named = [c for c in columns if bare_key(c) in findings or not is_metadata(c)]
    named = [column for column in named if column not in sheet.unnamed]
    # Beside an x, as in NIH's "OriginalImagePixelSpacing[x,y]", y is a coordinate.
    if sheet.named(BOX_COLUMNS) or any(words(c)[-1:] == ["x"] and "[" in c for c in columns):
        named = [column for column in named if name_key(column) not in ("y", "bboxy")]
    return named or [column for column in columns if column in sheet.unnamed]


def finding_column(
    sheet: InputSheet,
    id_column: str | None = None,
    names: Sequence[str] = FINDING_COLUMNS,
    expected: Collection[str] | None = None,
) -> str | None:
    """The column that holds findings' names, if there is one.

    With `expected`, the keys of the findings that other files name, its heading need not say so.
    """
    if chosen := sheet.find("label", ()):
        return chosen
    if is_padchest(sheet):
        return "Labels"
    named = filter(None, dict.fromkeys(sheet.named([name], "label") for name in names))
    found = [c for c in named if c != id_column and holds_text(sheet, c)]
    if not found and expected is None:
        return None
    others = [c for c in value_columns(sheet, id_column) if c not in found and not says_score(c)]
    if expected is not None:
        known = {*KNOWN_KEYS, *expected}
        listed = [column for column in (*found, *others) if holds_names(sheet, column, known)]
        generic = [c for c in others if is_generic(c) and _holds_short_text(sheet, c)]
        found = list(dict.fromkeys([*listed, *found, *generic]))
    if not found:
        return None
    first = ListColumn(sample_of(sheet), found[0])
    rivals = [
        column
        for column in dict.fromkeys([*found[1:], *others])
        if column != found[0]
        and holds_names(sheet, column, first.keys)
        and not ListColumn(sheet, found[0]).agrees_with(ListColumn(sheet, column))
    ]
    if rivals:
        raise sheet.two_readings("label", [found[0], *rivals])
    return found[0]


def _holds_short_text(sheet: InputSheet, column: str) -> bool:
    return holds_text(sheet, column) and sheet.content(column) is not Content.PROSE


def label_column(sheet: InputSheet, names: Sequence[str]) -> str | None:
    """The column of each row's class: of names, or failing that of numbers."""
    return finding_column(sheet, None, names) or sheet.named(names, "label")


def score_column(sheet: InputSheet, names: Sequence[str] = SCORE_COLUMNS) -> str | None:
    """The one column of scores that has one of the names. Decisions beside it are passed over."""
    found = list(filter(None, (sheet.named([name], "score") for name in names)))
    scores = [c for c in found if sheet.is_numeric(c) and not holds_labels(sheet, c)]
    return sheet.only("score", scores or found[:1])


def is_numbered(sheet: InputSheet, columns: Sequence[str]) -> bool:
    """Whether columns have no names, or only numbers such as 0, 1, 2 or class_1, class_2."""
    digits = [re.sub(r"^\D*", "", column) for column in columns]
    counted = [[str(n + start) for n in range(len(columns))] for start in (0, 1)]
    alike = len({re.sub(r"\d+$", "", column) for column in columns}) == 1
    return set(columns) <= set(sheet.unnamed) or (alike and digits in counted)


def variants(names: Iterable[str], findings: Iterable[str]) -> dict[str, Variant]:
    """Those of `names` that hold a finding's name among other words.

    A known finding, a negation and a name with a sign, such as "Nodule <1cm", stand for themselves.
    """
    keys = {bare_key(finding): finding for finding in findings if not is_generic(finding)}
    found = {}
    for name in names:
        parts = words(re.sub(r"^([A-Za-z]+)(\d+)$", r"\1 \2", name))[:12]  # p0 is p and 0
        spans = [(start, end) for end in range(len(parts) + 1) for start in range(end)]
        for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
            if finding := keys.get(finding_key("".join(parts[start:end]))):
                qualifier = (*parts[:start], *parts[end:])
                is_other = bare_key(name) in KNOWN_KEYS and bare_key(name) != bare_key(finding)
                is_other |= not (NEGATIONS | _SPREADS).isdisjoint(qualifier)
                if all(map(str.isalnum, qualifier)) and not is_other:
                    found[name] = Variant(finding, qualifier)
                break
    return found


def columns_by_finding(
    sheet: InputSheet, columns: Sequence[str], findings: Collection[str]
) -> dict[str, list[str]]:
    """For each finding, the columns of predictions that name it, and then its variants.

    A variant counts beside the finding's own column, or where several share their other words,
    as in densenet_Edema and densenet_Mass.
    """
    reader, found = sheet.reader, dict[str, list[str]]()
    matched = match_findings(columns, findings, reader, sheet.name)
    for column, finding in matched.items():
        found.setdefault(finding, []).append(column)
    for finding, alike in found.items():
        renamed = list(filter(reader.is_renamed, alike))
        same_name = [c for c in alike if name_key(bare_name(c)) == name_key(finding)]
        found[finding] = renamed or same_name or alike
    rest = [c for c in columns if c not in matched and not reader.is_renamed(c)]
    qualified = variants(rest, findings)
    qualifiers = [variant.qualifier for variant in qualified.values()]
    present = {*found, *sheet.columns}
    for column, (finding, qualifier) in qualified.items():
        is_family = qualifiers.count(qualifier) > 1 and not matched
        if column in sheet.chosen("score") or is_family:
            found.setdefault(finding, []).append(column)
        elif finding in present and not any(map(reader.is_renamed, found.get(finding, ()))):
            is_rival = holds_scores(sheet, column) or holds_decisions(sheet, column)
            found |= {finding: [*found.get(finding, ()), column]} if is_rival else {}
    return found


def one_column_each(
    sheet: InputSheet, role: str, options: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """Each finding's column. Where some have several, each set of like columns is a reading."""
    options = {finding: _distinct(sheet, columns) for finding, columns in options.items()}
    rivals = {finding: columns for finding, columns in options.items() if len(columns) > 1}
    if not rivals:
        return {finding: columns[0] for finding, columns in options.items()}

    def qualifier(column: str, finding: str) -> tuple[str, ...]:
        variant = variants([column], [finding]).get(column)
        return variant.qualifier if variant else (column,)

    by_qualifier = {
        finding: {qualifier(column, finding): column for column in columns}
        for finding, columns in options.items()
    }
    competing = dict.fromkeys(key for finding in rivals for key in by_qualifier[finding])
    readings = []
    for key in competing:
        chosen = {
            finding: by_qualifier[finding].get(key, columns[0])
            for finding, columns in options.items()
            # Beside Mass and Mass_pred, labels under Edema belong with Mass, and are no scores.
            if role == "truth"
            or key in by_qualifier[finding]
            or competing.keys().isdisjoint(by_qualifier[finding])
            or not holds_decisions(sheet, columns[0])
        }
        shown = listing((repr(chosen[name]) for name in rivals if name in chosen), 3)
        flags = column_option(role, *chosen.values())
        readings.append(Reading(chosen, f"the {role} is in {shown}", flags))
    finding, columns = next(iter(rivals.items()))
    if role == "score" and len(options) == 1 and len(readings) > 1:
        readings.append(Reading({}, "each is a model", column_option(role, *columns)))
    problem = f"{sheet.name} has the columns {listing(map(repr, columns))} for {finding}."
    return only_reading(problem, readings, kind="two_columns")


def _distinct(sheet: InputSheet, columns: Sequence[str]) -> list[str]:
    """Without copies, and without logits beside the probabilities that they give."""
    if len(columns) < 2:
        return list(columns)
    values, kept = {column: numbers(sheet, column) for column in columns}, list[str]()
    for column in sorted(columns, key=lambda c: sheet.content(c) is Content.NUMBERS):
        sigmoid = (1 + np.tanh(values[column] / 2)) / 2
        if not any(
            np.array_equal(values[column], values[other], equal_nan=True)
            or np.allclose(sigmoid, values[other], rtol=0, atol=1e-3, equal_nan=True)
            for other in kept
        ):
            kept.append(column)
    return kept


def match_columns(
    sheet: InputSheet, columns: Sequence[str], findings: Sequence[str]
) -> dict[str, str]:
    """For each finding that has one, its column of scores. Labels beside it are passed over."""
    found = {}
    for finding, alike in columns_by_finding(sheet, columns, findings).items():
        scores = [c for c in alike if len(alike) == 1 or not holds_decisions(sheet, c)] or alike
        readings = [
            Reading(column, f"it is {column!r}", rename_option(column, finding))
            for column in _distinct(sheet, scores)
        ]
        problem = f"{sheet.name} has several columns of scores for {finding}."
        found[finding] = only_reading(problem, readings, kind="two_columns")
    return found
