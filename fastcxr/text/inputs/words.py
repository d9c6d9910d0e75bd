"""Splitting many texts into words by the rules of each tool, and numbering their n-grams.

Reports repeat themselves. So texts are first cut at their spaces into pieces, and a tool's rule
then runs once on each distinct piece.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.text.inputs.numbering import (
    JoinedTexts,
    PairNumbers,
    Ragged,
    copy_lists,
    number,
    number_pieces,
)


class Worded(NamedTuple):
    """Some texts, with each word as its position in a vocabulary."""

    vocabulary: list[str]
    texts: Ragged


def respelled(texts: Ragged, spellings: Sequence[Sequence[str]]) -> Worded:
    """The texts with word i replaced by spellings[i], which is any number of words."""
    vocabulary, spelled = number(spellings)
    edges = np.zeros_like(texts.edges)
    _count_words(texts, spelled.edges, edges)
    words = np.empty(edges[-1], np.int32)
    copy_lists(spelled, texts.values, words)
    return Worded(vocabulary, Ragged(words, edges))


@kernel(writes="edges")
def _count_words(texts: Ragged, of_spellings: Ints, edges: Ints) -> None:
    for text in range(len(edges) - 1):
        total = edges[text]
        for word in texts.values[texts.edges[text] : texts.edges[text + 1]]:
            total += of_spellings[np.uint32(word + 1)] - of_spellings[np.uint32(word)]
        edges[text + 1] = total


# From the distinct pieces to the words of each.
Splitter = Callable[[list[str]], list[list[str]]]


def cut_at_spaces(texts: JoinedTexts, n_threads: int | None, *, keep_empty: bool = True) -> Worded:
    """As `text.split(" ")`, which keeps line breaks and makes an empty piece of a double space."""
    pieces, numbers = number_pieces(texts, n_threads, keep_empty=keep_empty)
    return Worded(b" ".join(pieces).decode(errors="surrogatepass").split(" "), numbers)


def at_white_space(pieces: list[str]) -> list[list[str]]:
    return list(map(str.split, pieces))


def letters_and_digits(texts: JoinedTexts, n_threads: int | None) -> Worded:
    """The words of `rouge_score`: runs of a to z and 0 to 9, in lower case.

    Capitals that are not ASCII must have been lowered, since two of them become ASCII letters.
    """
    kept = np.empty(len(texts.data), np.uint8)
    _blank_other_signs(np.frombuffer(texts.data, np.uint8), kept)
    return cut_at_spaces(texts._replace(data=kept.tobytes()), n_threads, keep_empty=False)


@kernel(writes="kept")
def _blank_other_signs(data: Array, kept: Array) -> None:
    for at in range(len(data)):
        lowered = np.uint8(data[at] | 32)  # in ASCII, 32 is also the space
        is_letter = (lowered >= 97) & (lowered <= 122)
        is_digit = (data[at] >= 48) & (data[at] <= 57)
        kept[at] = lowered if is_letter | is_digit else np.uint8(32)


def porter_stems(words: list[str]) -> list[list[str]]:
    """Each word of over three characters cut to its stem."""
    try:
        from nltk.stem.porter import PorterStemmer
    except ImportError:
        raise InputError(f"{option('stem', True)} needs NLTK. Run: pip install nltk") from None
    stem = PorterStemmer().stem
    return [[stem(word) if len(word) > 3 else word] for word in words]


# NIST's mteval-v13a, in order. Full stops and commas stay between digits.
_MARKUP_13A = {"<skipped>": "", "-\n": "", "&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}
_RULES_13A = (
    (re.compile(r"[!-&(-+/:-@\[-`{-~]"), r" \g<0> "),
    (re.compile("([^0-9])([.,])"), r"\1 \2 "),
    (re.compile("([.,])([^0-9])"), r" \1 \2"),
    (re.compile("(?<=[0-9])-"), " - "),
)


def as_mteval_13a(pieces: list[str]) -> list[list[str]]:
    """The words of sacrebleu, which splits off most punctuation."""

    def split(piece: str) -> list[str]:
        for markup, plain in _MARKUP_13A.items():
            piece = piece.replace(markup, plain)
        piece = f" {piece} "
        for pattern, replacement in _RULES_13A:
            piece = pattern.sub(replacement, piece)
        return piece.split()

    return [[piece] if piece.isalnum() else split(piece) for piece in pieces]


class NGrams(NamedTuple):
    """The n-grams of one order. Equal ones have equal numbers."""

    order: int
    n_distinct: int
    numbers: Ints  # of the n-gram that starts at each word; unused if it runs past its text's end
    edges: Ints  # text i has words edges[i] up to edges[i + 1]


@helper
def within(ngrams: NGrams, text: int) -> slice:
    """The part of `numbers` that holds one text's n-grams."""
    start = ngrams.edges[text]
    return slice(start, max(start, ngrams.edges[text + 1] - ngrams.order + 1))


class NumberedTexts:
    """Texts as words, with the n-grams of each order numbered when they are first wanted."""

    def __init__(self, worded: Worded) -> None:
        self.vocabulary, texts = worded
        self.lengths = np.diff(texts.edges)
        self._orders = [NGrams(1, len(self.vocabulary), texts.values, texts.edges)]

    def ngrams(self, order: int) -> NGrams:
        while len(self._orders) < order:
            words, shorter = self._orders[0], self._orders[-1]
            table = PairNumbers(expected=min(3 * shorter.n_distinct, len(shorter.numbers)))
            numbers = table.number(shorter.numbers[:-1], words.numbers[shorter.order :])
            self._orders.append(NGrams(shorter.order + 1, table.count, numbers, words.edges))
        return self._orders[order - 1]

    def counts(self, order: int) -> Ints:
        """How many n-grams each text has."""
        counts: Ints = np.maximum(self.lengths - order + 1, 0)
        return counts


def clipped_matches(ngrams: NGrams, pairs: Ints, edges: Ints) -> Floats:
    """For each hypothesis, its n-grams that match. Its references are pairs edges[i] onward.

    An n-gram matches only as often as it occurs in the one reference that has it most often.
    """
    matches = np.empty(len(edges) - 1)
    seen, allowed = np.zeros((2, ngrams.n_distinct), np.int32)
    _count_matches(ngrams, pairs, edges, seen, allowed, matches)
    return matches


@kernel(writes="seen allowed matches")
def _count_matches(
    ngrams: NGrams, pairs: Ints, edges: Ints, seen: Ints, allowed: Ints, matches: Floats
) -> None:
    for report in range(len(matches)):
        for pair in range(edges[report], edges[report + 1]):
            reference = ngrams.numbers[within(ngrams, pairs[pair, 0])]
            for ngram in reference:
                seen[np.uint32(ngram)] += 1
                allowed[np.uint32(ngram)] = max(allowed[np.uint32(ngram)], seen[np.uint32(ngram)])
            for ngram in reference:
                seen[np.uint32(ngram)] = 0
        found = 0
        for ngram in ngrams.numbers[within(ngrams, pairs[edges[report], 1])]:
            is_match = int(allowed[np.uint32(ngram)] > 0)
            allowed[np.uint32(ngram)] -= is_match
            found += is_match
        matches[report] = found
        for pair in range(edges[report], edges[report + 1]):
            for ngram in ngrams.numbers[within(ngrams, pairs[pair, 0])]:
                allowed[np.uint32(ngram)] = 0
