"""Text as numbers: lists of uneven length, and hash tables that number equal things alike."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import differing, load, lowest_bit, prefetch, splat
from fastcxr._runtime.threads import map_threads, slices, thread_count
from fastcxr._runtime.types import Array, Ints

H = TypeVar("H", bound=Hashable)


class Ragged(NamedTuple):
    """List i is `values[edges[i] : edges[i + 1]]`."""

    values: Array
    edges: Ints


def edges_of(lengths: Iterable[int] | Ints) -> Ints:
    sizes = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    edges = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=edges[1:])
    return edges


def owners(lists: Ragged) -> Ints:
    """For each value, the list that it is in."""
    return np.repeat(np.arange(len(lists.edges) - 1), np.diff(lists.edges))


def take(lists: Ragged, chosen: Ints) -> Ragged:
    """The chosen lists, in that order. They may repeat."""
    edges = edges_of(lists.edges[1:][chosen] - lists.edges[chosen])
    values = np.empty(edges[-1], lists.values.dtype)
    copy_lists(lists, chosen, values)
    return Ragged(values, edges)


@kernel(writes="out")
def copy_lists(lists: Ragged, chosen: Ints, out: Array) -> None:
    """Fill `out` with the chosen lists, end to end."""
    written = np.uint64(0)  # unsigned positions spare the checks for negative ones
    for which in chosen:
        start, stop = lists.edges[np.uint64(which)], lists.edges[np.uint64(which + 1)]
        for position in range(np.uint64(start), np.uint64(stop)):
            out[written] = lists.values[position]
            written += np.uint64(1)


def number(lists: Sequence[Sequence[H]]) -> tuple[list[H], Ragged]:
    """The distinct items in order of appearance, and the lists as positions among them."""
    numbers: dict[H, int] = defaultdict(count().__next__)
    edges = edges_of(map(len, lists))
    items = map(numbers.__getitem__, chain.from_iterable(lists))
    values = np.fromiter(items, np.int32, edges[-1])
    return list(numbers), Ragged(values, edges)


_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it mixes the bits
_FIRST_ROOM = 1 << 13
_LOOKAHEAD = np.uint64(16)  # how far ahead a slot is requested from memory
_SPACE = ord(" ")
_STRIDE = 64  # bytes that are searched for spaces at once
PADDING = b" " * _STRIDE  # so that as many can be read from anywhere in the text
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class PairNumbers:
    """Numbers pairs of integers from 0 to 2³¹, such as a phrase and the word that extends it."""

    def __init__(self, expected: int = 0) -> None:
        """The table grows as needed, but a good guess of the distinct pairs spares that work."""
        self.count, room = 0, max(_FIRST_ROOM, 1 << expected.bit_length())
        self._keys = np.empty(room, np.int64)
        self._slots = np.full(2 * room, -1, np.int32)

    def number(self, first: Ints, second: Ints) -> Ints:
        """A pair keeps its number from call to call."""
        numbers, done = np.empty(len(first), np.int32), 0
        while True:
            done, self.count = _number_pairs(
                first, second, done, self.count, self._slots, self._keys, numbers
            )
            if done == len(first):
                return numbers
            self._keys = np.concatenate([self._keys, self._keys])
            self._slots = np.full(2 * len(self._keys), -1, np.int32)
            _fill_slots(self._keys[: self.count], self._slots)

    def pairs(self) -> tuple[Ints, Ints]:
        """The two halves of each number's pair."""
        keys = self._keys[: self.count]
        return (keys >> 32).astype(np.int32), keys.astype(np.int32)


@helper
def _first_slot(key: int, slots: Ints) -> int:
    return int(np.uint64(key) * _ODD >> np.uint64(33)) & (len(slots) - 1)


@helper
def _slot_of(key: int, slots: Ints, keys: Ints) -> int:
    """The slot that holds the key's number, or the free one in which it belongs."""
    slot = _first_slot(key, slots)
    while slots[np.uint64(slot)] >= 0 and keys[np.uint32(slots[np.uint64(slot)])] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel(writes="slots")
def _fill_slots(keys: Ints, slots: Ints) -> None:
    for position in range(len(keys)):
        slots[_slot_of(keys[position], slots, keys)] = position


@kernel(writes="slots keys numbers")
def _number_pairs(
    first: Ints, second: Ints, done: int, count: int, slots: Ints, keys: Ints, numbers: Ints
) -> tuple[int, int]:
    """Goes on from pair `done` until `keys` is full. Returns the new `done` and `count`."""
    for pair in range(np.uint64(done), np.uint64(len(first))):
        ahead = min(pair + _LOOKAHEAD, np.uint64(len(first) - 1))
        prefetch(slots, _first_slot(int(first[ahead]) << 32 | int(second[ahead]), slots))
        key = int(first[pair]) << 32 | int(second[pair])
        slot = np.uint64(_slot_of(key, slots, keys))
        if slots[slot] < 0:
            if count == len(keys):
                return int(np.int64(pair)), count
            slots[slot], keys[count] = count, key
            count += 1
        numbers[pair] = slots[slot]
    return len(first), count


class _SpanTable(NamedTuple):
    """A hash table of the distinct spans of some bytes.

    A row of `known` is a span's start, stop, first eight bytes and last eight. Those bytes are
    all of most words, which are thus compared without a loop.
    """

    slots: Ints
    known: Array


def _distinct_spans(data: bytes, fill: Callable[[Array, _SpanTable], int]) -> Ints:
    """(2, spans): their starts and stops. `fill` returns their number, or -1 for a larger table.

    It is given the eight bytes that start at each byte, as integers. The data end in `PADDING`.
    """
    eights: Array = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    room = max(_FIRST_ROOM, 1 << (len(data) // 256).bit_length())
    while True:
        known = np.empty((room, 4), np.uint64)
        count = fill(eights, _SpanTable(np.full(4 * room, -1, np.int32), known))
        if count >= 0:
            return known[:count, :2].T.astype(np.int64, order="C")
        room *= 8


def number_spans(data: bytes, starts: Ints, stops: Ints) -> tuple[list[bytes], Ints]:
    """The distinct ones among all `data[start:stop]`, and the position of each among them."""
    return _number_padded(data + PADDING, starts, stops)


def _number_padded(data: bytes, starts: Ints, stops: Ints) -> tuple[list[bytes], Ints]:
    numbers = np.empty(len(starts), np.int32)
    distinct = _distinct_spans(
        data, lambda eights, table: _number_spans(eights, table, starts, stops, numbers)
    )
    return _cut_out(data, distinct), numbers


def _cut_out(data: bytes, spans: Ints) -> list[bytes]:
    return [data[start:stop] for start, stop in zip(*spans.tolist(), strict=True)]


class JoinedTexts(NamedTuple):
    """Texts in UTF-8, each followed by a space, and the last by `PADDING`."""

    data: bytes
    edges: Ints  # text i and its space are data[edges[i] : edges[i + 1]]

    @classmethod
    def of(cls, texts: Sequence[str], lengths: Ints | None = None) -> "JoinedTexts":
        """`lengths` are those of the texts, if they have been counted."""
        joined = " ".join([*texts, PADDING.decode()])
        if not joined.isascii():
            lengths = np.array([len(text.encode(errors="surrogatepass")) for text in texts])
        elif lengths is None:
            lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        return cls(joined.encode(errors="surrogatepass"), edges_of(lengths + 1))


def number_pieces(
    texts: JoinedTexts, n_threads: int | None, *, keep_empty: bool
) -> tuple[list[bytes], Ragged]:
    """The distinct pieces between spaces, and each text's pieces as positions among them."""
    # Under 2 MB, joining the threads' vocabularies costs as much as a second thread saves.
    threads = thread_count(n_threads, elements=int(texts.edges[-1]) // 32)
    parts = map_threads(
        lambda part: _pieces_of(texts.data, texts.edges[part.start : part.stop + 1], keep_empty),
        slices(len(texts.edges) - 1, threads),
        threads,
    )
    spans, pieces = zip(*parts, strict=True)
    if len(parts) == 1:
        return _cut_out(texts.data, spans[0]), pieces[0]
    # Each thread has numbered the pieces in its own way.
    distinct, renumbered = _number_padded(texts.data, *np.hstack(spans))
    edges = edges_of(np.concatenate([np.diff(part.edges) for part in pieces]))
    values, written, first = np.empty(edges[-1], np.int32), 0, 0
    for of_part, part in parts:
        _renumber(part.values, renumbered[first:], values[written:])
        written, first = written + len(part.values), first + of_part.shape[1]
    return distinct, Ragged(values, edges)


@kernel(writes="out")
def _renumber(old: Ints, new_of_old: Ints, out: Ints) -> None:
    for place in range(len(old)):
        out[place] = new_of_old[np.uint32(old[place])]


def _pieces_of(data: bytes, edges: Ints, keep_empty: bool) -> tuple[Ints, Ragged]:
    texts = Ragged(np.frombuffer(data, np.uint8), edges)
    # Memory is only taken up as far as it is written.
    pieces = Ragged(np.empty(edges[-1] - edges[0], np.int32), np.zeros_like(edges))
    spans = np.empty((np.diff(edges).max(initial=0), 2), np.uint64)
    distinct = _distinct_spans(
        data, lambda eights, table: _number_pieces(eights, table, texts, keep_empty, spans, pieces)
    )
    return distinct, pieces._replace(values=pieces.values[: pieces.edges[-1]])


@kernel(writes="table numbers")
def _number_spans(
    eights: Array, table: _SpanTable, starts: Ints, stops: Ints, numbers: Ints
) -> int:
    count = 0
    for span in range(len(numbers)):
        if count == len(table.known):
            return -1
        numbers[span], count = _number_span(eights, table, count, starts[span], stops[span])
    return count


@helper
def _find_pieces(texts: Ragged, text: int, keep_empty: bool, spans: Array) -> Any:
    """Write the start and stop of each of a text's pieces to `spans`, and return their number."""
    start, end = np.uint64(texts.edges[text]), np.uint64(texts.edges[text + 1])
    n_pieces, one, stride = np.uint64(0), np.uint64(1), np.uint64(_STRIDE)
    for at in range(start, end, stride):
        spaces = ~differing(load(texts.values, at, _STRIDE), splat(np.uint8(_SPACE), _STRIDE))
        spaces &= ~np.uint64(0) >> stride - min(end - np.uint64(at), stride)
        while spaces:
            stop = np.uint64(at) + np.uint64(lowest_bit(spaces))
            spans[n_pieces, 0], spans[n_pieces, 1] = start, stop
            n_pieces += np.uint64(keep_empty | (stop > start))
            start, spaces = stop + one, spaces & spaces - one
    return n_pieces


@kernel(writes="table spans pieces")
def _number_pieces(
    eights: Array, table: _SpanTable, texts: Ragged, keep_empty: bool, spans: Array, pieces: Ragged
) -> int:
    count, written = 0, np.uint64(0)
    for text in range(len(texts.edges) - 1):
        for piece in range(_find_pieces(texts, text, keep_empty, spans)):
            if count == len(table.known):
                return -1
            start, stop = spans[piece, 0], spans[piece, 1]
            pieces.values[written], count = _number_span(eights, table, count, start, stop)
            written += np.uint64(1)
        pieces.edges[text + 1] = written
    return count


@helper
def _number_span(
    eights: Array, table: _SpanTable, count: int, first: Any, end: Any
) -> tuple[int, int]:
    """The span's number, and the new `count` of distinct spans. The table must have room."""
    slots, known = table
    start, stop, eight = np.uint64(first), np.uint64(end), np.uint64(8)
    size = min(stop - start, eight)
    head, tail = eights[start] & _FIRST_BYTES[size], eights[stop - size] & _FIRST_BYTES[size]
    digest = (head * _ODD >> eight ^ tail) * _ODD
    at = start + eight
    while at + eight < stop:
        digest, at = (digest >> eight ^ eights[at]) * _ODD, at + eight
    slot = digest >> np.uint64(33)
    while True:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        if slots[slot] < 0:
            known[count, 0], known[count, 1] = start, stop
            known[count, 2], known[count, 3] = head, tail
            slots[slot] = count
            return count, count + 1
        row = np.uint32(slots[slot])
        other = known[row, 0]
        differs = known[row, 1] - other ^ stop - start
        differs |= known[row, 2] ^ head | known[row, 3] ^ tail
        at = eight
        while start + at + eight < stop and not differs:
            differs, at = eights[start + at] ^ eights[other + at], at + eight
        if not differs:
            return int(slots[slot]), count
