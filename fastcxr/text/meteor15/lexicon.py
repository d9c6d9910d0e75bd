"""Which words and phrases of some reports may match which, worked out once for them all.

A term is a word or a phrase; the words are numbered first. A link joins a term of a reference
to a term of a hypothesis, and a match is a link at a place in the hypothesis. Both are one
integer, whose fields make matches sort in the order that Meteor tries them:

    stage or turn (25 bits) | place (13) | hypothesis words (4) | rank (17) | reference words (4)
"""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Bools, Ints
from fastcxr.text.inputs.numbering import Ragged, edges_of, owners, take
from fastcxr.text.meteor15.language import Language
from fastcxr.text.meteor15.paraphrases import Paraphrases
from fastcxr.text.meteor15.stemmer import stem

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)

_TURN, PLACE, _HYPOTHESIS_WORDS, _RANK = 38, 25, 21, 4
_LAST_TURN = (1 << 25) - 1


@helper
def stage_of(match: int) -> int:
    return min(match >> _TURN, PARAPHRASE)


@helper
def place_of(match: int) -> int:
    return match >> PLACE & 0x1FFF


@helper
def hypothesis_words(match: int) -> int:
    return match >> _HYPOTHESIS_WORDS & 15


@helper
def reference_words(match: int) -> int:
    return match & 15


class Lexicon(NamedTuple):
    spelling: Ints  # (words,); equal for words that match exactly
    is_function_word: Bools  # (words,)
    longest: Ints  # (tokens,); the longest term that starts at each token
    shorter: Ints  # (terms,); the next term with the same start, or -1 after the word itself
    links: Ragged  # for each term of a reference
    linked: Ints  # (links,); the term of the hypothesis


class _Links(NamedTuple):
    reference: Ints
    hypothesis: Ints
    code: Ints


class _Phrases(NamedTuple):
    """The table's phrases that occur in the reports. A phrase comes after its beginnings."""

    number: Ints  # in the table
    length: Ints
    shorter: Ints  # the term without its last word


def build_lexicon(words: list[str], texts: Ragged, language: Language) -> Lexicon:
    spelling = _hash_codes(words)
    senses = [language.senses(word) for word in words]
    synsets = np.array([int(synset) for of_word in senses for synset in of_word], np.int64)
    each = np.arange(len(words) + 1)
    longest, phrases = _find_phrases(words, texts, language.paraphrases)
    groups = [
        _word_links(EXACT, Ragged(spelling, each), spelling),
        _word_links(STEM, Ragged(_hash_codes(list(map(stem, words))), each), spelling),
        _word_links(SYNONYM, Ragged(synsets, edges_of(map(len, senses))), spelling),
        *_phrase_links(phrases, len(words), language.paraphrases),
    ]
    reference, hypothesis, code = map(np.concatenate, zip(*groups, strict=True))
    shorter = np.concatenate([np.full(len(words), -1), phrases.shorter]).astype(np.int32)
    counts = np.bincount(reference, minlength=len(shorter))
    order = np.argsort(reference, kind="stable")
    return Lexicon(
        spelling,
        np.array([word in language.function_words for word in words], bool),
        longest,
        shorter,
        Ragged(code[order], edges_of(counts)),
        hypothesis[order].astype(np.int32),
    )


def _hash_codes(words: list[str]) -> Ints:
    """Java's `String.hashCode`, by which the tool compares words: to it, "c5" is "as"."""
    codes = np.zeros(len(words), np.int64)
    _hash_words(np.frombuffer(" ".join(words).encode("utf-16-le"), "<u2"), codes)
    return codes


@kernel(writes="codes")
def _hash_words(units: Array, codes: Ints) -> None:
    word = 0
    for unit in units:
        if unit == 32:
            word += 1
        else:
            codes[word] = (31 * codes[word] + unit) & 0xFFFFFFFF


def _word_links(stage: int, keys: Ragged, spelling: Ints) -> _Links:
    """Link the words that share a key. Only the exact stage links a word to its like."""
    order = np.argsort(keys.values)
    word = owners(keys)[order]
    _, group, sizes = np.unique(keys.values[order], return_inverse=True, return_counts=True)
    partners = take(Ragged(word, edges_of(sizes)), group)
    first, second = word[owners(partners)], partners.values
    kept = (spelling[first] == spelling[second]) == (stage == EXACT)
    first, second = np.divmod(np.unique(first[kept] << 32 | second[kept]), 1 << 32)
    return _Links(first, second, np.full(len(first), stage << _TURN | 1 << _HYPOTHESIS_WORDS | 1))


def _phrase_links(phrases: _Phrases, n_words: int, table: Paraphrases) -> list[_Links]:
    """Each entry of the table links both ways, and an entry listed both ways counts twice."""
    listed = take(table.targets, phrases.number)
    occurs = np.zeros(len(table.targets.edges), bool)
    occurs[phrases.number] = True
    entry = np.flatnonzero(occurs[listed.values])
    source = np.searchsorted(listed.edges, entry, "right") - 1
    by_number = np.argsort(phrases.number)
    target = by_number[np.searchsorted(phrases.number[by_number], listed.values[entry])]
    source_words, target_words = phrases.length[source], phrases.length[target]
    turn, rank = PARAPHRASE + np.arange(len(entry)), entry - listed.edges[source]
    forward = turn << _TURN | target_words << _HYPOTHESIS_WORDS | source_words
    backward = _LAST_TURN << _TURN | source_words << _HYPOTHESIS_WORDS | rank << _RANK
    return [
        _Links(n_words + source, n_words + target, forward),
        _Links(n_words + target, n_words + source, backward | target_words),
    ]


def _find_phrases(words: list[str], texts: Ragged, table: Paraphrases) -> tuple[Ints, _Phrases]:
    in_table = np.array([table.words.get(word, -1) for word in words], np.int32)
    longest = np.empty(len(texts.values), np.int32)
    room = 1 << 15
    while True:
        phrases = _Phrases(*np.empty((3, room), np.int64))
        slots = np.full((2 * room, 2), -1, np.int64)
        found = _walk_tree(texts, in_table, table.extensions, slots, longest, phrases)
        if found >= 0:
            return longest, _Phrases(*(column[:found] for column in phrases))
        room *= 4


@kernel(writes="slots longest phrases")
def _walk_tree(
    texts: Ragged, in_table: Ints, tree: Ragged, slots: Ints, longest: Ints, phrases: _Phrases
) -> int:
    """Returns how many phrases occur, or -1 if there is too little room.

    `slots` is a hash table of the steps already taken: (phrase and word, the phrase reached).
    """
    n_words, found, steps = len(in_table), 0, 0
    for text in range(len(texts.edges) - 1):
        end = texts.edges[text + 1]
        for start in range(texts.edges[text], end):
            phrase, term = -1, int(texts.values[start])
            for at in range(start, end):
                word = int(texts.values[at])
                step = (phrase + 1) << 32 | word
                digest = np.uint64(step) * np.uint64(0x9E3779B97F4A7C15)
                slot = int(digest >> np.uint64(36)) & (len(slots) - 1)
                while slots[slot, 0] != step and slots[slot, 0] >= 0:
                    slot = (slot + 1) & (len(slots) - 1)
                if slots[slot, 0] < 0:
                    if steps == len(phrases.number):
                        return -1
                    steps += 1
                    slots[slot, 0] = step
                    number = _extend(
                        tree, phrases.number[phrase] if phrase >= 0 else 0, in_table[word]
                    )
                    if number:
                        phrases.number[found], phrases.shorter[found] = number, term
                        phrases.length[found] = at - start + 1
                        slots[slot, 1] = found
                        found += 1
                phrase = int(slots[slot, 1])
                if phrase < 0:
                    break
                term = n_words + phrase
            longest[start] = term
    return found


@helper
def _extend(tree: Ragged, phrase: int, word: int) -> int:
    """The phrase that is one word longer, or 0 if the table has none."""
    low, high = int(tree.edges[phrase]), int(tree.edges[phrase + 1])
    while low < high:
        middle = (low + high) >> 1
        if tree.values[middle] == word:
            return middle + 1
        if tree.values[middle] < word:
            low = middle + 1
        else:
            high = middle
    return 0
