"""Which columns of a sheet could hold reports. Names add or bar a candidate, and never pick one."""

from typing import Literal

import polars as pl

from fastcxr.data.findings import TRUTH_WORDS, words
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.sheet import InputSheet

Role = Literal["reference", "generated"]

GRAPH_KEY = "entities"
SECTIONS = ("findings", "impression")
OTHER_SECTIONS = ("indication", "history", "comparison", "technique", "examination", "procedure")

_LABEL_WORDS = {"label", "labels"}  # as often classes as text, and the model's in "pred_labels"
_SIDE_WORDS: dict[Role, set[str]] = {
    "generated": {
        *("gen", "generated", "generation", "hyp", "hypothesis", "hypotheses", "candidate", "res"),
        *("pred", "preds", "predicted", "prediction", "predictions", "output", "response"),
    },
    "reference": {*TRUTH_WORDS, "gts", "refs", "reference", "references", "original"},
}
_TEXT_WORDS = {
    *(*SECTIONS, "report", "reports", "text", "caption", "captions", "sentence", "answer"),
    *(_SIDE_WORDS["generated"] | (_SIDE_WORDS["reference"] - _LABEL_WORDS)),
}
# Prose that is about a report or leads to it. It is scored only if the user names it.
_CONTEXT_WORDS = {
    *(*OTHER_SECTIONS, "prompt", "question", "instruction", "query", "context", "human", "user"),
    *("system", "comment", "comments", "note", "notes", "description", "reason", "explanation"),
}
_CONTEXT_MARKS = {"prior", "previous", "input"}

_SAMPLE = 200
_TWO_WORDS = r"\pL\S*\s+\S*\pL"
_SIX_WORDS = r"(?:\S+\s+){5}\S"
_TITLE = r"\p{Lu}\S*\s.*\b\p{Lu}.*[^.]$"  # such as a person's name, or CHEST PA AND LATERAL
_NUMBER = r"(-?\d+\.?\d*|nan|NaN|null|None)"
_VECTOR = rf"^[\[(]?\s*(?:{_NUMBER}?\s*[,;]\s*|{_NUMBER}\s+){{3,}}{_NUMBER}?\s*[\])]?$"


def _name_words(name: str) -> list[str]:
    """Without the numbers in such names as ref_1 and pred2."""
    return [bare for word in words(name) if (bare := word.rstrip("0123456789"))]


def stem_of(name: str) -> str:
    return "".join(_name_words(name))


def side_of(name: str) -> Role | None:
    """Whose text a name such as "pred_findings" says it is."""
    parts = set(_name_words(name))
    if parts & _SIDE_WORDS["generated"]:
        return None if (parts - _LABEL_WORDS) & _SIDE_WORDS["reference"] else "generated"
    return "reference" if parts & _SIDE_WORDS["reference"] else None


def names_text(name: str) -> bool:
    """Whether all of a name's words say so, as in "Report Impression" or "model_output"."""
    parts = set(_name_words(name)) - {"model", "section"}
    return bool(parts) and parts <= _TEXT_WORDS


def is_section(name: str) -> bool:
    return side_of(name) is None and not set(SECTIONS).isdisjoint(words(name))


def is_context(name: str) -> bool:
    parts = _name_words(name) or [""]
    is_about = parts[-1] in _CONTEXT_WORDS or not _CONTEXT_MARKS.isdisjoint(parts)
    return is_about and side_of(name) is None


def holds_vectors(sheet: InputSheet, column: str) -> bool:
    """Whether every filled cell is a list of numbers."""
    cells = sheet.text(column).drop_nulls()
    return bool(len(cells)) and all(part.str.contains(_VECTOR).all() for part in (cells[:1], cells))


def holds_paths(sheet: InputSheet, column: str) -> bool:
    cells = sheet.text(column).drop_nulls().head(_SAMPLE)
    return bool(len(cells)) and cells.str.contains(r"^\S+\.[A-Za-z]\w{2,3}$").all()


def graph_columns(sheet: InputSheet) -> list[str]:
    """Those with RadGraph's entities, at any depth of a JSON record."""
    return [
        column
        for column in sheet.columns
        if words(column)[-1:] == [GRAPH_KEY]
        and sheet.text(column).drop_nulls().head(1).str.starts_with("{").any()
    ]


def is_id_and_text(sheet: InputSheet) -> bool:
    return not sheet.has_header and len(sheet.columns) == 2


def text_candidates(sheet: InputSheet) -> list[str]:
    """Every column that could hold either side's reports."""
    if len(sheet.columns) == 1 or is_id_and_text(sheet) or sheet.columns == ["id", "value"]:
        column = sheet.columns[-1]
        return [] if _holds_numbers(sheet, column) or graph_columns(sheet) else [column]
    graphs = graph_columns(sheet)
    named = {
        name for role in ("id", "patient", "region", "example") for name in sheet.chosen(role, 1)
    }
    found = [
        column
        for column in sheet.columns
        if column not in (*graphs, *named)
        and not is_context(column)
        and _could_be_text(sheet, column)
    ]

    def is_last_resort(column: str) -> bool:
        """Such a column is a candidate only if the sheet has no other."""
        is_radgraphs_copy = "." in column and f"{column.rpartition('.')[0]}.{GRAPH_KEY}" in graphs
        is_unused = sheet.text(column).is_null().all() and side_of(column) != "generated"
        is_no_text = holds_vectors(sheet, column) or holds_paths(sheet, column)
        return is_radgraphs_copy or is_unused or is_no_text

    return [column for column in found if not is_last_resort(column)] or found


def _holds_numbers(sheet: InputSheet, column: str) -> bool:
    return sheet.is_numeric(column, words=True) and sheet.text(column).count() > 0


def _could_be_text(sheet: InputSheet, column: str) -> bool:
    if names_text(column):
        return not _holds_numbers(sheet, column)
    if sheet.frame[column].dtype.is_numeric():
        return False
    cells = sheet.text(column).drop_nulls()
    sample = cells.gather_every(len(cells) // _SAMPLE + 1)
    if not sample.str.contains(r"\pL\S*\s|\pL ?\.$|[^\x00-\u052f]").any():  # ids, codes, numbers
        return False
    if names_text((_name_words(column) or [""])[-1]):
        return True
    if (content := sheet.content(column)) is Content.LISTS:
        # Several references are a list of sentences, and tags a list of a few words each.
        first_items = sample.str.extract(r"""^\[['"]([^'"]*)""").fill_null("")
        return _most(first_items.str.contains(rf"{_SIX_WORDS}|\s\pL+ ?\.$"))
    if _most(is_long := sample.str.contains(_SIX_WORDS)):
        return _most(sample.str.contains(_TWO_WORDS))
    if _most(sample.str.contains(_TITLE) & ~is_long):
        return False
    is_varied = content in (Content.UNIQUE_IDS, Content.REPEATING_IDS)
    is_phrase = sample.str.contains(_TWO_WORDS) & ~sample.str.contains(r"[/\\].*\.\w+$")
    return content is Content.PROSE or (is_varied and _most(is_phrase))


def _most(flags: pl.Series) -> bool:
    return 2 * int(flags.sum()) >= len(flags)
