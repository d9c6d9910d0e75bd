"""Checking references and hypotheses, and pairing each hypothesis with its references."""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from fastcxr._runtime.arrays import is_missing, unpack
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.rows import Rows
from fastcxr.text.inputs.numbering import Ragged, edges_of, number, owners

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

    @property
    def hypotheses(self) -> slice:
        """Where they are in `texts`."""
        return slice(len(self.pairs), None)

    def part(self, reports: slice) -> "Batch":
        edges = self.edges[reports.start : reports.stop + 1]
        start, stop = len(self.pairs) + reports.start, len(self.pairs) + reports.stop
        texts = self.texts[edges[0] : edges[-1]] + self.texts[start:stop]
        return _batch(texts, edges - edges[0], self.names[reports])

    def by_report(self, flags: Bools) -> tuple[Bools, Bools]:
        """From a flag for each text: whether all a report's references have it, and its own."""
        references, hypotheses = flags[: len(self.pairs)], flags[self.hypotheses]
        return np.logical_and.reduceat(references, self.edges[:-1]), hypotheses

    def best_pairs(self, values: Floats) -> Ints:
        """For each report, the first of its pairs that has its highest value."""
        if len(values) == len(self.names):
            return self.edges[:-1]
        return np.lexsort((-values, self.pairs[:, 1]))[self.edges[:-1]]


def _batch(texts: list[Text], edges: Ints, names: Array) -> Batch:
    references = np.arange(edges[-1])
    pairs = np.column_stack([references, len(references) + owners(Ragged(references, edges))])
    return Batch(texts, pairs, edges, names)


def pair_reports(
    references: ArrayLike, hypotheses: ArrayLike, row_ids: ArrayLike
) -> tuple[Batch, Rows, bool]:
    """All the reports, their rows, and whether the texts are lists of tokens."""
    if isinstance(hypotheses, str):
        references, hypotheses = [references], [hypotheses]
    groups, texts, rows = paired_lists(
        references, hypotheses, row_ids, ("references", "hypotheses")
    )
    texts, tokenized = _hypotheses(texts, rows.names)
    flat, edges = _references(groups, tokenized, rows.names)
    if not tokenized and len(flat) > len(texts) and _has_space(texts) and not _has_space(flat):
        raise InputError(
            "references holds lists of single words and hypotheses holds strings, so each word "
            "would count as a reference. Pass strings for both, or lists of tokens for both."
        )
    return _batch(flat + texts, edges, rows.names), rows, tokenized


def paired_lists(
    references: ArrayLike, generated: ArrayLike, row_ids: ArrayLike, names: tuple[str, str]
) -> tuple[list[Any], list[Any], Rows]:
    """Both sides' entry for each report, from two lists or columns or from two mappings by id."""
    if isinstance(references, Mapping) or isinstance(generated, Mapping):
        references, generated, row_ids = _join_by_key(references, generated, row_ids, *names)
    (true, true_index), (said, said_index) = map(as_list, (references, generated), names)
    if len(true) != len(said):
        raise InputError(
            f"{names[0]} has {len(true):,} reports and {names[1]} has {len(said):,}. Pass one "
            "entry for each report in both; several references of one report go in a list."
        )
    return true, said, Rows.named(len(true), {names[0]: true_index, names[1]: said_index}, row_ids)


def _join_by_key(
    references: ArrayLike, generated: ArrayLike, row_ids: ArrayLike, first: str, second: str
) -> tuple[list[Any], list[Any], list[Any]]:
    both = isinstance(references, Mapping) and isinstance(generated, Mapping)
    if not both or row_ids is not None:
        raise InputError(
            f"To join reports by id, pass mappings for both {first} and {second}, and no "
            f"{option('row_ids')}. Otherwise pass two lists in the same order."
        )
    by_id = {id_text(key): entry for key, entry in generated.items()}
    if len(by_id) < len(generated):
        raise InputError(f"{second} has one id both as a number and as text. Keep one.")
    if absent := [key for key in references if id_text(key) not in by_id]:
        raise InputError(
            f"{second} has no report for {listing(absent)}. Add one for every reference; an "
            "empty one scores 0."
        )
    if extra := sorted(by_id.keys() - set(map(id_text, references))):
        raise InputError(f"{first} has no report for {listing(extra)}. Leave those out.")
    return list(references.values()), [by_id[id_text(key)] for key in references], list(references)


def as_list(given: ArrayLike, name: str) -> tuple[list[Any], Array | None]:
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
    if not tokenized and set(map(type, groups)) == {list} and all(groups):
        texts = list(chain.from_iterable(groups))
        if set(map(type, texts)) == {str}:
            return texts, edges_of(map(len, groups))
    flat: list[Text] = []
    counts = []
    for row, group in enumerate(groups):
        several = _is_list(group) and (not tokenized or (len(group) and _is_list(group[0])))
        of_report: Sequence[Any] = group if several else [group]
        if not len(of_report):
            raise InputError(f"references has none for report {names[row]}. Give it at least one.")
        for text in of_report:
            _check(text, tokenized, "references", names, row)
        flat.extend(of_report)
        counts.append(len(of_report))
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
