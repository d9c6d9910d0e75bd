"""NLTK's METEOR: greedy matching of words, then stems, then WordNet synonyms of stems."""

import functools
import re
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats, Ints
from fastcxr.stats.engine.measure import ratio
from fastcxr.text.inputs.numbering import Ragged, edges_of, number
from fastcxr.text.inputs.report_pairs import MAX_WORDS, Batch, number_tokens
from fastcxr.text.meteor15.language import LOADING

ALPHA, BETA, GAMMA = 0.9, 3, 0.5


class _Stage(NamedTuple):
    form: Ints  # (words,): what is compared of each word
    accepted: Ragged  # for each form in a hypothesis, the forms that it matches in a reference


class _Alignment(NamedTuple):
    partner: Ints  # of each word of the hypothesis, or -1
    taken: Ints  # whether each word of the reference is matched
    # The free words of the reference by form, rightmost first, as linked lists that end at -1.
    rightmost: Ints
    previous: Ints


def load_nltk(tokenized: bool) -> Any:
    """NLTK, once the data that we need is known to be there."""
    try:
        import nltk
    except ImportError:
        raise InputError(
            f"{option('protocol', 'nltk')} needs NLTK and its data. Run: pip install nltk && "
            "python -m nltk.downloader wordnet punkt_tab"
        ) from None
    try:
        with LOADING:
            nltk.corpus.wordnet.ensure_loaded()
            if not tokenized:
                nltk.sent_tokenize("")
    except LookupError:
        raise InputError(
            f"{option('protocol', 'nltk')} needs NLTK's WordNet and, to split strings, its Punkt "
            "tables. Run: python -m nltk.downloader wordnet punkt_tab (or set NLTK_DATA to their "
            "folder)."
        ) from None
    return nltk


def pair_scores(batch: Batch, nltk: Any, tokenized: bool) -> Floats:
    words, texts = (
        number_tokens(batch) if tokenized else number(word_tokenize_all(batch.texts, nltk))
    )
    lengths = np.diff(texts.edges)
    batch.check_lengths(lengths, MAX_WORDS, "words")
    in_hypotheses = np.bincount(texts.values[texts.edges[len(batch.pairs)] :]).nonzero()[0]
    stages = _stages(words, in_hypotheses, nltk)
    partner, taken, previous = np.empty((3, lengths.max()), np.int64)
    scratch = _Alignment(partner, taken, np.full(len(words), -1), previous)
    counts = np.empty((2, len(batch.pairs)))
    _align(texts, batch.pairs, stages, scratch, counts)
    matches, chunks = counts
    recall, precision = ratio(matches, lengths[batch.pairs.T], 0.0)
    mean = ratio(precision * recall, ALPHA * precision + (1 - ALPHA) * recall, 0.0)
    return (1 - GAMMA * ratio(chunks, matches, 0.0) ** BETA) * mean


def _stages(words: list[str], in_hypotheses: Ints, nltk: Any) -> tuple[_Stage, _Stage, _Stage]:
    lowered, (form, _) = number([[word.lower() for word in words]])
    stems, (stem_of_form, _) = number([list(map(nltk.PorterStemmer().stem, lowered))])
    stem = stem_of_form[form]
    position = {text: code for code, text in enumerate(stems) if "_" not in text}
    synonyms: list[set[int]] = [set() for _ in stems]
    with LOADING:  # WordNet's reader seeks in shared files
        synsets = nltk.corpus.wordnet.synsets
        for code in set(stem[in_hypotheses].tolist()):
            names = {name for synset in synsets(stems[code]) for name in synset.lemma_names()}
            synonyms[code] = {position[name] for name in names if name in position}
    itself = Ragged(np.arange(len(words), dtype=np.int32), np.arange(len(words) + 1))
    flat = np.array([code for of_stem in synonyms for code in of_stem], np.int32)
    related = Ragged(flat, edges_of(map(len, synonyms)))
    return _Stage(form, itself), _Stage(stem, itself), _Stage(stem, related)


@kernel(writes="scratch counts")
def _align(
    texts: Ragged, pairs: Ints, stages: tuple[_Stage, ...], scratch: _Alignment, counts: Floats
) -> None:
    """counts[:, pair] = its matches and its chunks."""
    for pair in range(len(pairs)):
        reference_text, hypothesis_text = pairs[pair, 0], pairs[pair, 1]
        reference = texts.values[texts.edges[reference_text] : texts.edges[reference_text + 1]]
        hypothesis = texts.values[texts.edges[hypothesis_text] : texts.edges[hypothesis_text + 1]]
        for place in range(len(reference)):
            scratch.taken[place] = 0
        for place in range(len(hypothesis)):
            scratch.partner[place] = -1
        for stage in stages:
            _match(reference, hypothesis, stage, scratch)
        matches, chunks, last = 0, 0, -1
        for partner in scratch.partner[: len(hypothesis)]:
            matches += int(partner >= 0)
            chunks += int(partner >= 0 and (last < 0 or partner != last + 1))
            last = partner
        counts[0, pair], counts[1, pair] = matches, chunks


@helper
def _match(reference: Ints, hypothesis: Ints, stage: _Stage, scratch: _Alignment) -> None:
    """From last to first, each free word takes the rightmost free word that it matches."""
    rightmost, accepted = scratch.rightmost, stage.accepted
    for place in range(len(reference)):
        if not scratch.taken[place]:
            form = stage.form[reference[place]]
            scratch.previous[place], rightmost[form] = rightmost[form], place
    for word in range(len(hypothesis) - 1, -1, -1):
        if scratch.partner[word] < 0:
            form, best = stage.form[hypothesis[word]], -1
            for choice in range(accepted.edges[form], accepted.edges[form + 1]):
                best = max(best, rightmost[accepted.values[choice]])
            if best >= 0:
                rightmost[stage.form[reference[best]]] = scratch.previous[best]
                scratch.partner[word], scratch.taken[best] = best, 1
    for word in reference:
        rightmost[stage.form[word]] = -1


_WORD = "[A-Za-z0-9]+(?:[-/.][A-Za-z0-9]+)*"
_PLAIN = re.compile(f"(?:{_WORD},? )*([A-Za-z]{{2,}})")
_STOP_BEFORE_WORD = re.compile(r"\. +(?=[A-Za-z0-9])")
_CONTRACTION = re.compile("cannot|gimme|gonna|gotta|lemme|wanna")  # NLTK cuts these in two


def word_tokenize_all(texts: list[str], nltk: Any) -> list[list[str]]:
    """The words of NLTK's `word_tokenize`, without running its rules where their result is certain.

    Most of a report's sentences hold only words and commas, and end in an ordinary word. Such a
    sentence is split here, and any other stretch of text is handed to NLTK.
    """
    doubtful = _doubtful_endings(nltk)
    by_nltk = functools.cache(nltk.word_tokenize)

    @functools.cache
    def plain_words(sentence: str) -> list[str] | None:
        """With its full stop; None unless it is plain and that stop is sure to end it."""
        found = _PLAIN.fullmatch(sentence)
        if not found or found[1].lower() in doubtful or _CONTRACTION.search(sentence.lower()):
            return None
        return [*sentence.replace(",", " ,").split(), "."]

    @functools.cache
    def split(text: str) -> list[str]:
        *sentences, last = _STOP_BEFORE_WORD.split(text)
        ending = plain_words(last.rstrip()[:-1]) if last.rstrip().endswith(".") else None
        plain = [*map(plain_words, sentences), ending]
        if None not in plain:
            return [word for words in plain for word in words or ()]
        starts = [0, *(stop.end() for stop in _STOP_BEFORE_WORD.finditer(text)), len(text)]
        words: list[str] = []
        done = 0
        for position, sentence_words in enumerate(plain):
            if sentence_words:
                # After a doubtful full stop, a plain sentence may continue the one before.
                stretch = text[starts[done] : starts[position + 1]]
                words += sentence_words if done == position else by_nltk(stretch)
                done = position + 1
        return words + by_nltk(text[starts[done] :]) if done < len(plain) else words

    return list(map(split, texts))


def _doubtful_endings(nltk: Any) -> set[str]:
    """The words after which Punkt may let a sentence go on past a full stop."""
    abbreviations, pairs = (
        nltk.data.load(f"tokenizers/punkt_tab/english/{name}", format="text").splitlines()
        for name in ("abbrev_types.txt", "collocations.tab")
    )
    return {*abbreviations, *(pair.partition("\t")[0] for pair in pairs)}
