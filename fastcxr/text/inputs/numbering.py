"""Text as numbers: lists of uneven length, and hash tables that number equal things alike."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple, TypeVar

import numpy as np

from fastcxr._runtime.jit import helper, kernel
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
def _slot_of(key: int, slots: Ints, keys: Ints) -> int:
    """The slot that holds the key's number, or the free one in which it belongs."""
    slot = int(np.uint64(key) * _ODD >> np.uint64(33)) & (len(slots) - 1)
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
        key = int(first[pair]) << 32 | int(second[pair])
        slot = np.uint64(_slot_of(key, slots, keys))
        if slots[slot] < 0:
            if count == len(keys):
                return int(np.int64(pair)), count
            slots[slot], keys[count] = count, key
            count += 1
        numbers[pair] = slots[slot]
    return len(first), count


class _Spans(NamedTuple):
    eights: Array  # the eight bytes that start at each byte of the data, as one integer
    starts: Ints
    stops: Ints


def number_spans(data: bytes, starts: Ints, stops: Ints) -> tuple[list[bytes], Ints]:
    """The distinct ones among all `data[start:stop]`, and the position of each among them."""
    eights: Array = np.ndarray((len(data) + 1,), "<u8", data + bytes(8), strides=(1,))
    spans, numbers = _Spans(eights, starts, stops), np.empty(len(starts), np.int32)
    room = _FIRST_ROOM
    while True:
        known = np.empty((room, 4), np.uint64)
        count = _number_spans(spans, np.full(4 * room, -1, np.int32), known, numbers)
        if count >= 0:
            places = zip(*known[:count, :2].T.tolist(), strict=True)
            return [data[start:stop] for start, stop in places], numbers
        room *= 8


@kernel(writes="slots known numbers")
def _number_spans(spans: _Spans, slots: Ints, known: Array, numbers: Ints) -> int:
    """Returns how many spans are distinct, or -1 if `known` is too short for them.

    A row of `known` is a span's start, stop, first eight bytes and last eight. Those bytes are
    all of most words, which are thus compared without a loop.
    """
    eights, eight, count = spans.eights, np.uint64(8), 0
    for span in range(len(numbers)):
        start, stop = np.uint64(spans.starts[span]), np.uint64(spans.stops[span])
        size = min(stop - start, eight)
        head, tail = eights[start] & _FIRST_BYTES[size], eights[stop - size] & _FIRST_BYTES[size]
        digest = (head * _ODD >> eight ^ tail) * _ODD
        if stop - start > 16:
            for at in range(start + eight, stop - eight, eight):
                digest = (digest >> eight ^ eights[at]) * _ODD
        slot = digest >> np.uint64(33)
        while True:
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
            if slots[slot] < 0:
                if count == len(known):
                    return -1
                known[count, 0], known[count, 1] = start, stop
                known[count, 2], known[count, 3] = head, tail
                slots[slot] = count
                count += 1
                break
            row = np.uint32(slots[slot])
            other = known[row, 0]
            differs = known[row, 1] - other ^ stop - start
            differs |= known[row, 2] ^ head | known[row, 3] ^ tail
            if stop - start > 16 and not differs:
                for at in range(eight, stop - start - eight, eight):
                    differs |= eights[start + at] ^ eights[other + at]
            if not differs:
                break
        numbers[span] = slots[slot]
    return count
