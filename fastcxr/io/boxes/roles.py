"""Which columns of a table of boxes hold their classes and their scores."""

from collections.abc import Collection

import polars as pl

from fastcxr.data.findings import CHEXPERT_14, NIH_14, VINBIGDATA, finding_key
from fastcxr.io.formats.contents import Content
from fastcxr.io.formats.sheet import InputSheet

LABELS = (
    *("finding label", "class name", "category name", "bbox name", "label", "label name", "class"),
    *("finding", "category", "pathology", "disease", "finding labels", "labels", "pred label"),
    *("pred class", "predicted label", "predicted class", "syms", "classes"),
)
SCORES = (
    *("score", "confidence", "conf", "probability", "prob", "scores", "confidence score"),
    "confidences",
)
_LABEL_IDS = ("class id", "category id", "label id", "cls")
_NORMAL = {"nofinding", "normal"}
KNOWN_FINDINGS = set(map(finding_key, (*NIH_14, *CHEXPERT_14, *VINBIGDATA))) - _NORMAL
_SAMPLE = 5000  # rows

# No radiograph has pixels this many millimetres apart, and every detector has a higher score.
_ABOVE_PIXEL_SPACING = 0.25


def describes_images(sheet: InputSheet, column: str) -> bool:
    """Whether some image has several rows, and the column never differs between them."""
    head = sheet.take_first(_SAMPLE)
    pairs = pl.DataFrame({"image": head.text(sheet.require_id()), "value": head.text(column)})
    return pairs.n_unique() == pairs["image"].n_unique() < len(head)


def class_columns(sheet: InputSheet, used: Collection[str]) -> tuple[str | None, str | None]:
    """The column of the classes' names, and that of their ids. Either may be absent."""
    numbered = sheet.named(_LABEL_IDS)
    if chosen := sheet.find("label", ()):
        return chosen, numbered
    named = dict.fromkeys(sheet.named([name], "label") for name in LABELS)
    known = [column for column in named if column and column not in used]
    words = _words_by_column(sheet, used)
    holding_findings = (
        column
        for column, held in words.items()
        if 2 * len(held & KNOWN_FINDINGS) >= max(len(held), 1)
    )
    first = next((column for column in (*known, numbered) if column in words), None)
    if not first and known == ["class"] and "name" in words:  # Ultralytics' tables
        return "name", "class"
    if not first and not known and not numbered and (first := next(holding_findings, None)):
        sheet.note(f"the classes are in the column {first!r}.", "columns")
    if first:
        rivals = [column for column, held in words.items() if held & words[first]]
    else:
        first = next(iter(known), None)
        rivals = list(dict.fromkeys(filter(None, (*known, numbered))))
    if others := [column for column in rivals if first and _differ(sheet, first, column)]:
        raise sheet.two_readings("label", [str(first), *others])
    return first, numbered


def _words_by_column(sheet: InputSheet, used: Collection[str]) -> dict[str, set[str]]:
    """Some of the names in each column of text."""
    texts = (c for c in sheet.columns if c not in used and not sheet.is_numeric(c, words=True))
    names = {column: sheet.text(column).drop_nulls().head(_SAMPLE) for column in texts}
    return {
        column: set(map(finding_key, held.unique(maintain_order=True).head(100))) - _NORMAL
        for column, held in names.items()
    }


def _differ(sheet: InputSheet, first: str, other: str) -> bool:
    """Whether two columns give some box different classes."""
    if first == other:
        return False
    pairs = pl.DataFrame({"ours": sheet.text(first), "theirs": sheet.text(other)})
    return any(
        finding_key(ours.removesuffix(".0")) != finding_key(theirs.removesuffix(".0"))
        for ours, theirs in pairs.drop_nulls().unique().iter_rows()
    )


def score_column(sheet: InputSheet, used: Collection[str | None], is_truth: bool) -> str | None:
    """The one column of scores. A truth has none unless it is named so."""
    if chosen := sheet.find("score", ()):
        return chosen
    named = list(filter(None, (sheet.named([name], "score") for name in SCORES)))
    graded = [c for c in named if len(named) == 1 or sheet.content(c) is not Content.LABELS]
    if is_truth and not named:
        return None
    others = [
        column
        for column in sheet.holding(Content.PROBABILITIES, besides=[*used, *named])
        if (sheet.numbers(column, blanks=True) >= _ABOVE_PIXEL_SPACING).any()
        and not describes_images(sheet, column)
    ]
    found = sheet.only("score", [*(graded or named[:1]), *others])
    if found and not named:
        sheet.note(f"the scores are in the column {found!r}.", "columns")
    return found
