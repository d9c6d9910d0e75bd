"""How a benchmark is declared: a function, listed in the `RACES` of a module under `races/`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from numpy.testing import assert_array_equal

DATA = Path(os.environ.get("FASTCXR_DATA", Path(__file__).parents[2] / "shared" / "data"))


class Peer(NamedTuple):
    """Another way to do the same work. The ratio is the peer's time over ours."""

    name: str
    run: Callable[[], Any]
    # Asserts, from our result and the peer's, that both did the same work.
    agrees: Callable[[Any, Any], None]
    goal: float | None = None
    # A slow peer does 1 / scale of the work, and its time is multiplied up.
    scale: float = 1


class Race(NamedTuple):
    """One piece of work. `ours(n_threads)` goes through the public API from raw inputs."""

    ours: Callable[[int], Any]
    peers: list[Peer]


class Entry(NamedTuple):
    """A race's title, and the function that builds its inputs when it is its turn."""

    title: str
    build: Callable[[], Race]


def against_one_thread(ours: Callable[[int], Any]) -> Race:
    """A long job on two threads and on one, which must give the same bits."""
    return Race(ours, [Peer("fastcxr on one thread", lambda: ours(1), assert_array_equal, 1.8)])
