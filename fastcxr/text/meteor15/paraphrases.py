"""The paraphrase table as a tree of phrases, built once and then mapped from the cache."""

import gzip
import mmap
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.cache import cache_folder, cache_writer, open_cached
from fastcxr._runtime.errors import InputError, warn
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Ints
from fastcxr.text.inputs.numbering import PairNumbers, Ragged, edges_of

MAX_PHRASE_WORDS = 15

# The file is little-endian int32: a CRC-32 of the rest, the lengths of five arrays, the arrays.
_FORMAT_VERSION = 1
_INT = np.dtype("<i4")
_BLOCK_BYTES = 1 << 20


class Paraphrases(NamedTuple):
    """Phrases are numbered shortest first, and phrase 0 has no words."""

    words: dict[str, int]
    # A phrase's list holds, in rising order, the words that extend it. Taking the word at
    # position p leads to phrase p + 1.
    extensions: Ragged
    targets: Ragged  # each phrase's paraphrases, in the table's order


def open_index(table: Path) -> Paraphrases:
    """Map the index of a table, after building it if it is absent or damaged."""
    try:
        with open(table, "rb") as stream:
            size = stream.seek(-8, os.SEEK_END)
            checksum = stream.read().hex()  # gzip ends with the CRC and length of its content
    except OSError as error:
        raise _unreadable(table, error) from None
    path = cache_folder() / "meteor" / f"paraphrases-v{_FORMAT_VERSION}-{size}-{checksum}.bin"
    try:
        return _unpack(_map(path))
    except (OSError, ValueError):
        stored = _build(table)
    try:
        with cache_writer(path) as stream:
            stream.write(stored.data)
    except OSError as error:
        warn(
            f"The paraphrase index cannot be saved in {path.parent} ({error.strerror}), so every "
            "process will build it again. Set FASTCXR_CACHE_DIR to a writable folder with room."
        )
    stored.flags.writeable = False
    return _unpack(stored)


def _map(path: Path) -> Ints:
    with open_cached(path) as stream:
        stored = np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), _INT)
    if len(stored) < 6 or stored[0] != _checksum(stored):
        raise ValueError(f"{path} is damaged")
    return stored


def _checksum(stored: Ints) -> int:
    return zlib.crc32(stored[1:].data) >> 1


def _unpack(stored: Ints) -> Paraphrases:
    text, *arrays = np.split(stored[6:], np.cumsum(stored[1:5]))
    words = text.tobytes().rstrip(b" ").decode(errors="replace").split(" ")
    return Paraphrases(dict(zip(words, count())), Ragged(*arrays[:2]), Ragged(*arrays[2:]))


def _build(table: Path) -> Ints:
    from tqdm import tqdm

    title = "Indexing Meteor's paraphrases (once)"
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    numbers[b"\n"]  # number 0 ends a phrase
    with tqdm(desc=title, total=1, bar_format="{l_bar}{bar}", mininterval=1, leave=False) as bar:
        tree, entries = PairNumbers(), bytearray()
        for phrases, share_read in _read_phrases(table):
            words = b" \n ".join([*phrases, b""]).split(b" ")[:-1]
            spelled = np.fromiter(map(numbers.__getitem__, words), np.int32, len(words))
            entries += _add_phrases(tree, spelled, table).data
            bar.update(0.9 * share_read - bar.n)
        if not tree.count:
            raise _unreadable(table, "it is empty")
        parent, word = tree.pairs()
        del tree  # each step frees what it can, to keep the peak of memory low
        extensions, renumbered = _sorted_tree(parent, word)
        del parent, word
        targets = Ragged(np.empty(len(entries) // 8, np.int32), np.zeros_like(extensions.edges))
        _list_targets(np.frombuffer(entries, np.int32), renumbered, targets)
        del entries, renumbered
    text = b" ".join(numbers)
    arrays = [np.frombuffer(text + b" " * (-len(text) % 4), _INT), *extensions, *targets]
    stored = np.concatenate([[0, *map(len, arrays)], *arrays], dtype=_INT)
    stored[0] = _checksum(stored)
    return stored


def _read_phrases(table: Path) -> Iterator[tuple[list[bytes], float]]:
    """Blocks of phrase, paraphrase, phrase, ..., each with the share of the file read so far."""
    size = table.stat().st_size
    try:
        with open(table, "rb") as packed, gzip.open(packed) as stream:
            # An entry is three lines: a probability that Meteor does not use, and two phrases.
            while block := stream.read(_BLOCK_BYTES):
                lines = (block + stream.readline()).splitlines()
                lines += [stream.readline().rstrip() for _ in range(-len(lines) % 3)]
                del lines[::3]
                if not all(lines):
                    raise _unreadable(table, "an entry lacks a phrase")
                yield lines, packed.tell() / size
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(table, error) from None


def _add_phrases(tree: PairNumbers, spelled: Ints, table: Path) -> Ints:
    """The numbers of some phrases, each ended by a 0. A phrase is a shorter one and a word."""
    position = np.flatnonzero(np.concatenate([[0], spelled])[:-1] == 0)
    phrase, unfinished = np.zeros(len(position), np.int32), np.arange(len(position))
    for _ in range(MAX_PHRASE_WORDS):
        phrase[unfinished] = 1 + tree.number(phrase[unfinished], spelled[position])
        goes_on = spelled[position + 1] != 0
        unfinished, position = unfinished[goes_on], position[goes_on] + 1
    if len(unfinished):
        raise _unreadable(table, f"a phrase has over {MAX_PHRASE_WORDS} words")
    return phrase


def _sorted_tree(parent: Ints, word: Ints) -> tuple[Ragged, Ints]:
    """The tree in which phrase i + 1 is parent[i] and word[i], and each phrase's number in it."""
    renumbered, words, counts = np.zeros(len(parent) + 1, np.int32), [], []
    first, end = 0, 1  # the new numbers of the phrases that are one word shorter
    longer = np.flatnonzero(parent == 0)
    while first < end:
        new_parent = renumbered[parent[longer]]
        longer = longer[np.argsort(new_parent.astype(np.int64) << 32 | word[longer])]
        renumbered[longer + 1] = np.arange(end, end + len(longer))
        words.append(word[longer])
        counts.append(np.bincount(new_parent - first, minlength=end - first).astype(np.int32))
        first, end = end, end + len(longer)
        longer = np.flatnonzero((renumbered >= first)[parent])
    edges = edges_of(np.concatenate(counts)).astype(np.int32)
    return Ragged(np.concatenate(words), edges), renumbered


@kernel(writes="targets")
def _list_targets(entries: Ints, renumbered: Ints, targets: Ragged) -> None:
    """A counting sort of source, target, source, target, ... by source."""
    edges = targets.edges
    for entry in range(0, len(entries), 2):
        edges[renumbered[entries[entry]]] += 1
    for phrase in range(1, len(edges)):
        edges[phrase] += edges[phrase - 1]
    for entry in range(len(entries) - 2, -1, -2):
        source = renumbered[entries[entry]]
        edges[source] -= 1
        targets.values[edges[source]] = renumbered[entries[entry + 1]]


def _unreadable(table: Path, cause: object) -> InputError:
    return InputError(f"{table} is not Meteor's paraphrase table ({cause}). Install it again.")
