"""The pytest-benchmark suite. `python -m benchmarks` runs it and writes the manual's tables."""

import importlib
import pkgutil
import time
import tracemalloc

import pytest

from benchmarks import races

SECONDS_PER_CONTENDER = 1.5
MIN_ROUNDS = 3
MAX_PEERS = 4

pytestmark = pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")  # about rare labels

ENTRIES = [
    (module.name, entry)
    for module in pkgutil.iter_modules(races.__path__)
    for entry in importlib.import_module(f"{races.__name__}.{module.name}").RACES
]


@pytest.fixture(
    scope="module", params=ENTRIES, ids=lambda entry: f"{entry[0]}_races: {entry[1].title}"
)
def prepared(request):
    family, entry = request.param
    race = entry.build()
    return {"family": family, "title": entry.title}, race, race.ours(2)


def measure(benchmark, run, check):
    """One untimed call, which warms up and is checked, and then the timed rounds."""
    start = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    check(result)
    benchmark.pedantic(run, rounds=max(MIN_ROUNDS, int(SECONDS_PER_CONTENDER / seconds)))


@pytest.mark.parametrize("n_threads", [1, 2])
def test_fastcxr(benchmark, prepared, n_threads):
    about, race, _ = prepared
    tracemalloc.start()
    race.ours(n_threads)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    benchmark.group = about["title"]
    benchmark.extra_info.update(about, n_threads=n_threads, peak=peak)
    measure(benchmark, lambda: race.ours(n_threads), lambda _: None)


@pytest.mark.parametrize("position", range(MAX_PEERS))
def test_peer(benchmark, prepared, position):
    about, race, ours = prepared
    assert len(race.peers) <= MAX_PEERS
    if position >= len(race.peers):
        pytest.skip("no further peer")
    peer = race.peers[position]
    benchmark.group = about["title"]
    benchmark.extra_info.update(about, peer=peer.name, goal=peer.goal, scale=peer.scale)
    measure(benchmark, peer.run, lambda theirs: peer.agrees(ours, theirs))
