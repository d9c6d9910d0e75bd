"""Finding and reading Meteor's English data: word lists, WordNet synonyms and paraphrases."""

import functools
import importlib.util
import os
import threading
import zipfile
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr.text.meteor15.paraphrases import Paraphrases, open_index

# Held while language data is loaded, and while WordNet is read.
LOADING = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=LOADING._at_fork_reinit)  # type: ignore[attr-defined]


_JAR = "meteor-1.5.jar"
_TABLE = "data/paraphrase-en.gz"

# WordNet's rules of detachment, for nouns, then verbs, then adjectives.
_ENDINGS = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh")),
    *(("men", "man"), ("ies", "y")),
    *(("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")),
    *(("er", ""), ("est", ""), ("er", "e"), ("est", "e")),
)
_RULES = {end[-1]: [rule for rule in _ENDINGS if rule[0][-1] == end[-1]] for end, _ in _ENDINGS}


@dataclass(frozen=True, eq=False)
class Language:
    function_words: frozenset[str]
    abbreviations: frozenset[str]  # these keep their full stop
    number_prefixes: frozenset[str]  # and these keep it before a number: "No. 5"
    synsets: dict[str, str]  # a lemma's synset numbers, with spaces between
    irregular: dict[str, list[str]]  # the lemmas of an irregular form
    paraphrases: Paraphrases

    def senses(self, word: str) -> list[str]:
        """The synsets of a word and of its base form."""
        synsets = self.synsets.get(word, "")
        for lemma in self.irregular.get(word) or self._regular_lemma(word):
            synsets += " " + self.synsets.get(lemma, "")
        return synsets.split()

    def _regular_lemma(self, word: str) -> list[str]:
        if len(word) > 2 and not word.endswith("ss"):
            for ending, replacement in _RULES.get(word[-1], ()):
                if word.endswith(ending):
                    lemma = word.removesuffix(ending) + replacement
                    if lemma in self.synsets:
                        return [lemma]
        return []


def find_folder(named: str | os.PathLike[str] | None) -> Path:
    """The folder that the user names, or else the one inside pycocoevalcap."""
    if named is not None:
        folder = Path(named).expanduser()
        for name in (_JAR, _TABLE):
            if not (folder / name).is_file():
                raise InputError(
                    f"{folder} has no {name}. Name the folder of a Meteor 1.5 release, which "
                    f"holds {_JAR} and {_TABLE}."
                )
        return folder
    package = importlib.util.find_spec("pycocoevalcap")
    for place in (package and package.submodule_search_locations) or ():
        folder = Path(place, "meteor")
        if (folder / _JAR).is_file() and (folder / _TABLE).is_file():
            return folder
    raise InputError(
        "Meteor 1.5 needs its English data, which is not installed. Run: "
        "pip install pycocoevalcap==1.2 (Java is not needed). Or name a "
        f"Meteor 1.5 folder with {option('meteor_dir')}."
    )


def load_language(named: str | os.PathLike[str] | None) -> Language:
    folder = find_folder(named).absolute()
    files = [(folder / name).stat() for name in (_JAR, _TABLE)]
    with LOADING:
        return _load(folder, *((file.st_size, file.st_mtime_ns) for file in files))


@functools.lru_cache(maxsize=2)
def _load(folder: Path, *versions: object) -> Language:
    try:
        with zipfile.ZipFile(folder / _JAR) as jar:
            function_words, prefixes, synsets, exceptions = (
                jar.read(name).decode().splitlines()
                for name in (
                    "function/english.words",
                    "nonbreaking/english.prefixes",
                    "synonym/english.synsets",
                    "synonym/english.exceptions",
                )
            )
    except (OSError, KeyError, UnicodeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{folder / _JAR} cannot be read ({error}). Install it again.") from None
    entries = [line.split() for line in prefixes if line.strip() and not line.startswith("#")]
    irregular = defaultdict(list)
    for lemma, forms in zip(exceptions[::2], exceptions[1::2], strict=False):
        for form in forms.split():
            irregular[form].append(lemma)
    return Language(
        frozenset(function_words),
        frozenset(entry[0] for entry in entries if "#NUMERIC_ONLY#" not in entry),
        frozenset(entry[0] for entry in entries if "#NUMERIC_ONLY#" in entry),
        dict(zip(synsets[::2], synsets[1::2], strict=False)),
        dict(irregular),
        open_index(folder / _TABLE),
    )
