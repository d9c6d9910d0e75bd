"""Checking references and hypotheses, and pairing each hypothesis with its references."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from fastcxr._runtime.arrays import is_missing, unpack
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.stats.rows import Rows
from fastcxr.text.ragged import Ragged, edges_of, number, owners

MAX_WORDS = 5_000
MAX_CHARACTERS = 100_000

# A string or a list of tokens. The texts of one call are all of one kind.
Text: TypeAlias = Any


class Batch(NamedTuple):
    """Some reports. `texts` holds their references and then their hypotheses."""

    texts: list[Text]
    pairs: Ints  # (references, 2): positions in `texts` of a reference and of its hypothesis
    edges: Ints  # report i has pairs edges[i] up to edges[i + 1]
    names: Array  # of the reports

    def place(self, text: int) -> str:
        if text < len(self.pairs):
            return f"A reference of report {self.names[self.pairs[text, 1] - len(self.pairs)]}"
        return f"The hypothesis of report {self.names[text - len(self.pairs)]}"

    def refuse(self, text: int, problem: str) -> NoReturn:
        raise InputError(
            f"{self.place(text)} {problem}. Check that it is one report, and cut it short if a "
            "model ran on."
        )

    def check_lengths(self, lengths: Ints, limit: int, unit: str) -> None:
        if lengths.max() > limit:
            text = int(np.argmax(lengths > limit))
            self.refuse(text, f"has {lengths[text]:,} {unit}, and the limit is {limit:,}")


class Reports(NamedTuple):
    references: list[Text]
    edges: Ints  # report i has references edges[i] up to edges[i + 1]
    hypotheses: list[Text]
    rows: Rows
    tokenized: bool

    def batch(self, part: slice) -> Batch:
        first, last = self.edges[part.start], self.edges[part.stop]
        edges = self.edges[part.start : part.stop + 1] - first
        references = np.arange(last - first)
        pairs = np.column_stack([references, len(references) + owners(Ragged(references, edges))])
        texts = self.references[first:last] + self.hypotheses[part]
        return Batch(texts, pairs, edges, self.rows.names[part])


def pair_reports(references: ArrayLike, hypotheses: ArrayLike, row_ids: ArrayLike) -> Reports:
    if isinstance(hypotheses, str):
        references, hypotheses = [references], [hypotheses]
    if isinstance(references, Mapping) or isinstance(hypotheses, Mapping):
        references, hypotheses, row_ids = _join_by_key(references, hypotheses, row_ids)
    groups, reference_index = _as_list(references, "references")
    texts, hypothesis_index = _as_list(hypotheses, "hypotheses")
    if len(groups) != len(texts):
        raise InputError(
            f"references has {len(groups):,} reports and hypotheses has {len(texts):,}. Pass one "
            "entry for each report in both; several references of one report go in a list."
        )
    indexes = {"references": reference_index, "hypotheses": hypothesis_index}
    rows = Rows.named(len(texts), indexes, row_ids)
    texts, tokenized = _hypotheses(texts, rows.names)
    flat, edges = _references(groups, tokenized, rows.names)
    if not tokenized and len(flat) > len(texts) and _has_space(texts) and not _has_space(flat):
        raise InputError(
            "references holds lists of single words and hypotheses holds strings, so each word "
            "would count as a reference. Pass strings for both, or lists of tokens for both."
        )
    return Reports(flat, edges, texts, rows, tokenized)


def _join_by_key(
    references: ArrayLike, hypotheses: ArrayLike, row_ids: ArrayLike
) -> tuple[list[Any], list[Any], list[Any]]:
    both = isinstance(references, Mapping) and isinstance(hypotheses, Mapping)
    if not both or row_ids is not None:
        raise InputError(
            "To join reports by id, pass mappings for both references and hypotheses, and no "
            "row_ids. Otherwise pass two lists in the same order."
        )
    by_id = {id_text(key): text for key, text in hypotheses.items()}
    if len(by_id) < len(hypotheses):
        raise InputError("hypotheses has one id both as a number and as text. Keep one.")
    if absent := [key for key in references if id_text(key) not in by_id]:
        raise InputError(
            f"hypotheses has no report for {listing(absent)}. Add one for every reference; an "
            "empty string scores 0."
        )
    if extra := sorted(by_id.keys() - set(map(id_text, references))):
        raise InputError(f"references has no report for {listing(extra)}. Leave those out.")
    return list(references.values()), [by_id[id_text(key)] for key in references], list(references)


def _as_list(given: ArrayLike, name: str) -> tuple[list[Any], Array | None]:
    index = None
    if hasattr(given, "columns") or hasattr(given, "to_numpy"):
        given, _, columns, index = unpack(given, name)
        if given.ndim == 2:
            if given.shape[1] != 1:
                raise InputError(
                    f"{name} is a table of {listing(columns or ['several columns'])}. Pass the "
                    "column of text, or a list with each report's references in a list."
                )
            given = given[:, 0]
    if isinstance(given, str | bytes | Set) or not isinstance(given, Iterable):
        raise InputError(f"{name} is a {type(given).__name__}. Pass a list of reports.")
    items = np.atleast_1d(given).tolist() if isinstance(given, np.ndarray) else list(given)
    if not items:
        raise InputError(f"{name} is empty. Pass at least one report.")
    return items, index


def _is_list(item: object) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _has_space(texts: Iterable[str]) -> bool:
    return any(" " in text.strip() for text in texts)


def _hypotheses(items: list[Any], names: Array) -> tuple[list[Text], bool]:
    """The texts, and whether they are lists of tokens."""
    if set(map(type, items)) == {str}:
        return items, False
    tokenized = _is_list(items[0])
    for row, item in enumerate(items):
        _check(item, tokenized, "hypotheses", names, row)
    if tokenized and set(map(len, items)) == {1} and _has_space(item[0] for item in items):
        return [item[0] for item in items], False  # as pycocoevalcap takes them
    return items, tokenized


def _references(groups: list[Any], tokenized: bool, names: Array) -> tuple[list[Text], Ints]:
    if not tokenized and set(map(type, groups)) == {str}:
        return groups, np.arange(len(groups) + 1)
    flat: list[Text] = []
    counts = []
    for row, group in enumerate(groups):
        several = _is_list(group) and (not tokenized or (len(group) and _is_list(group[0])))
        own: Sequence[Any] = group if several else [group]
        if not len(own):
            raise InputError(f"references has none for report {names[row]}. Give it at least one.")
        for text in own:
            _check(text, tokenized, "references", names, row)
        flat.extend(own)
        counts.append(len(own))
    return flat, edges_of(counts)


def _check(text: Any, tokenized: bool, side: str, names: Array, row: int) -> None:
    """Tokens are checked later, once for each distinct one."""
    if _is_list(text) if tokenized else isinstance(text, str):
        return
    if is_missing(text):
        raise InputError(
            f"{side} has no text for report {names[row]}. If that report is empty, pass '' "
            "(.fillna('') in pandas); it scores 0."
        )
    wanted = "a list of tokens" if tokenized else "a string"
    raise InputError(
        f"{side} holds a {type(text).__name__} for report {names[row]}, where {wanted} is needed. "
        "Pass every report as a string, or every report as a list of tokens."
    )


def number_tokens(batch: Batch) -> tuple[list[str], Ragged]:
    """The distinct tokens of a batch of token lists, and each list as positions among them."""
    try:
        words, texts = number(batch.texts)
    except TypeError:  # a token cannot be hashed
        words = [None]
    if not all(isinstance(word, str) and len(word.split()) < 2 for word in words):
        for position, text in enumerate(batch.texts):
            for token in text:
                if not isinstance(token, str) or len(token.split()) > 1:
                    raise InputError(
                        f"{batch.place(position)} has the token {token!r:.60}, which is not a "
                        "word. Pass each report as a string or as a list of words, and one "
                        "hypothesis for each report."
                    )
    return words, texts
