"""The words of NLTK's `word_tokenize`, without running its rules where their result is certain.

Most of a report's sentences hold only words and commas, and end in an ordinary word. Such a
sentence is split here, and any other stretch of text is handed to NLTK.
"""

import functools
import re
from typing import Any

_WORD = "[A-Za-z0-9]+(?:[-/.][A-Za-z0-9]+)*"
_PLAIN = re.compile(f"(?:{_WORD},? )*([A-Za-z]{{2,}})")
_STOP_BEFORE_WORD = re.compile(r"\. +(?=[A-Za-z0-9])")
_CONTRACTION = re.compile("cannot|gimme|gonna|gotta|lemme|wanna")  # NLTK cuts these in two


def word_tokenize_all(texts: list[str], nltk: Any) -> list[list[str]]:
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
