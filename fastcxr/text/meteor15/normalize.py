"""Meteor's `-norm`: split off punctuation, break hyphenated words and lower the case.

Reports repeat themselves, so a kernel first cuts them at white space into pieces, and the
rules run once on each distinct piece.
"""

import re
from collections.abc import Sequence

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Ints
from fastcxr.text.inputs.numbering import PairNumbers, Ragged, edges_of, number_spans
from fastcxr.text.inputs.words import Worded, respelled
from fastcxr.text.meteor15.language import Language

# Latin and Cyrillic. Any other character, such as a Greek or Chinese one, is a word of its own.
_LETTERS = "A-Za-zÀ-ÖØ-öø-ž\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e\ua67e-\ua697"
_ALPHANUMERIC = _LETTERS + "0-9"
_CONTROLS = "".join(map(chr, range(33)))

# Lone surrogates are in no valid text, so they can mark a place.
_DOT = "\ud800"  # one of a run of full stops, which ends no sentence
_BREAK = "\ud801"  # between pieces

_RULES = (
    (f"[^{_ALPHANUMERIC} \t\n\r\f\v.,'`\u2018\u2019{_BREAK}-]", lambda found: f" {found[0]} "),
    (r"\.\.+", lambda found: f" {_DOT * len(found[0])} "),
    # A comma stays between digits. Matches do not overlap: "a,b,c" keeps "b,c" whole.
    ("([^0-9]),([^0-9])", r"\1 , \2"),
    ("([0-9]),([^0-9])", r"\1 , \2"),
    ("([^0-9]),([0-9])", r"\1 , \2"),
    ("[`\u2018\u2019]", "'"),
    ("[\u201c\u201d]|''", ' " '),
    ("\u2013", "-"),
    ("--", "-"),
    (f"([{_ALPHANUMERIC}.])-([{_ALPHANUMERIC}])", r"\1 \2"),
    (f"([^{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
    (f"([^{_ALPHANUMERIC}])'([{_LETTERS}])", r"\1 ' \2"),
    (f"([{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
    (f"([{_LETTERS}])'([{_LETTERS}])", r"\1 '\2"),
    ("([0-9])'s", r"\1 's"),
    ("[\t\n\r\f]", " "),
)
# A word that ends in a full stop, and the first character after it (or a piece's note of that).
_BEFORE_STOP = f"(?<= )([^ ]+)\\.(?= +{_BREAK}?(.))"
_WIDE_SPACES = "[\xa0\u2000-\u200a\u202f\u205f\u3000]"

# What follows a piece that ends in a full stop decides whether it ends a sentence.
_OTHER, _LOWER_CASE, _DIGIT = range(3)
_FOLLOWERS = "-a0"
_FOLLOWER_OF_BYTE = np.zeros(256, np.uint8)
_FOLLOWER_OF_BYTE[ord("a") : ord("z") + 1] = _LOWER_CASE
_FOLLOWER_OF_BYTE[ord("0") : ord("9") + 1] = _DIGIT
_IS_SPACE = np.isin(np.arange(256), list(b" \t\n\r\f"))
# The rules for commas and quotes reach across one space, so two such marks share a piece.
_REACHES = np.isin(np.arange(256), list(b",'`")) | (np.arange(256) >= 128)
_FULL_STOP = ord(".")


def tokenize(texts: Sequence[str], language: Language) -> Worded:
    distinct, pieces = _cut(texts)
    marked = "".join(
        f" {piece.decode()} {_BREAK}{_FOLLOWERS[follower]} "
        for piece, follower in distinct
        if not piece.isalnum()  # no rule but that of case changes a plain word
    )
    parts = iter(re.split(f"{_BREAK}.", _normalize(marked, language)))
    spellings = [
        [piece.lower().decode()] if piece.isalnum() else [*filter(None, next(parts).split(" "))]
        for piece, _ in distinct
    ]
    return respelled(pieces, spellings)


def _normalize(text: str, language: Language) -> str:
    def full_stop(found: re.Match[str]) -> str:
        word, following = found.groups()
        if "." in word and re.search(f"[{_LETTERS}]", word):
            return word.replace(".", "")  # an acronym
        inside_sentence = (
            "a" <= following <= "z"
            or word in language.abbreviations
            or (word in language.number_prefixes and "0" <= following <= "9")
        )
        return f"{word}." if inside_sentence else f"{word} ."

    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    text = re.sub(_BEFORE_STOP, full_stop, text)
    return re.sub(_WIDE_SPACES, " ", text).replace(_DOT, ".").lower()


def _cut(texts: Sequence[str]) -> tuple[list[tuple[bytes, int]], Ragged]:
    """The distinct pieces, each with its follower, and each text as positions among them."""
    encoded = [text.strip(_CONTROLS).encode(errors="replace") for text in texts]
    data = b"".join(encoded)
    spans = np.empty((3, (len(data) + len(texts) + 1) // 2), np.int64)
    edges = np.zeros(len(texts) + 1, np.int64)
    _find_pieces(Ragged(np.frombuffer(data, np.uint8), edges_of(map(len, encoded))), spans, edges)
    starts, stops, followers = spans[:, : edges[-1]]
    pieces, numbers = number_spans(data, starts, stops)
    table = PairNumbers()
    numbers = table.number(numbers, followers)
    distinct = zip(*(half.tolist() for half in table.pairs()), strict=True)
    return [(pieces[piece], follower) for piece, follower in distinct], Ragged(numbers, edges)


@kernel(writes="spans edges")
def _find_pieces(texts: Ragged, spans: Ints, edges: Ints) -> None:
    """A column of `spans` is a piece's start, stop and follower."""
    data, written = texts.values, 0
    for text in range(len(texts.edges) - 1):
        at, end = texts.edges[text], texts.edges[text + 1]
        while at < end:
            start = stop = at
            while at < end and (at == start or (_REACHES[data[stop - 1]] and _REACHES[data[at]])):
                while at < end and not _IS_SPACE[data[np.uint64(at)]]:
                    at += 1
                stop = at
                while at < end and _IS_SPACE[data[np.uint64(at)]]:
                    at += 1
            follower = _OTHER
            if at < end and data[stop - 1] == _FULL_STOP:
                follower = int(_FOLLOWER_OF_BYTE[data[at]])
            spans[0, written], spans[1, written], spans[2, written] = start, stop, follower
            written += 1
        edges[text + 1] = written
