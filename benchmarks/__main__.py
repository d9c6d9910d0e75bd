"""Check agreement with each peer, time every race, and rewrite docs/benchmarks.md.

python -m benchmarks                          # everything
python -m benchmarks text detection           # some families
python -m benchmarks text --only BLEU         # the races with that in their titles; no page
"""

import argparse
import importlib
import pkgutil
import platform
import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

from cpuinfo import get_cpu_info

import fastcxr as fx
from benchmarks import races
from benchmarks.pages import markdown_table, rewrite
from benchmarks.race import Entry, Peer

FAMILIES = [module.name for module in pkgutil.iter_modules(races.__path__)]
PACKAGES = (
    "numpy numba polars pandas scikit-learn scors rapidstats opencv-python-headless medpy mikan-rs "
    "hotcoco nltk rouge-score-rs"
)
HEADER = ["Work", "1 thread", "2 threads", "Peak", "Peer", "Its time", "Ratio"]
RUNS = 3
SECONDS_PER_RUN = 0.15  # of one contender, which is called at least once


class Rival(NamedTuple):
    peer: Peer
    seconds: float
    ratio: float


class Timing(NamedTuple):
    one_thread: float
    two_threads: float
    peak_bytes: int
    rivals: list[Rival]


def seconds_per_call(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while sum(times) < SECONDS_PER_RUN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def timed(entry: Entry) -> Timing:
    """The contenders take turns, so that a change in the machine's speed reaches them all."""
    race = entry.build()
    ours = race.ours(2)  # untimed, as is each peer's first call
    for peer in race.peers:
        peer.agrees(ours, peer.run())
    del ours
    tracemalloc.start()
    race.ours(2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    contenders = [lambda: race.ours(1), lambda: race.ours(2), *(peer.run for peer in race.peers)]
    runs = [[seconds_per_call(call) for call in contenders] for _ in range(RUNS)]
    one, two, *theirs = zip(*runs, strict=True)
    rivals = [
        Rival(
            peer,
            peer.scale * statistics.median(times),
            peer.scale * statistics.median(t / ours for t, ours in zip(times, two, strict=True)),
        )
        for peer, times in zip(race.peers, theirs, strict=True)
    ]
    return Timing(statistics.median(one), statistics.median(two), peak, rivals)


def three_figures(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{three_figures(seconds / size)} {unit}"


def rows_of(title: str, timing: Timing) -> list[list[str]]:
    """A row for each peer, with our times on the first."""
    peak = f"{timing.peak_bytes / 1e6:,.0f} MB" if timing.peak_bytes >= 1e6 else ""
    ours = [title, duration(timing.one_thread), duration(timing.two_threads), peak]
    rows = []
    for peer, seconds, ratio in timing.rivals:
        scaled = f" (scaled {three_figures(peer.scale)}x)" if peer.scale != 1 else ""
        rows.append([peer.name, duration(seconds) + scaled, f"{three_figures(ratio)}x"])
    first, *others = rows or [[""] * 3]
    return [ours + first, *([""] * len(ours) + row for row in others)]


def run_family(family: str, only: str) -> list[list[str]]:
    rows = []
    for entry in importlib.import_module(f"{races.__name__}.{family}").RACES:
        if only.casefold() in entry.title.casefold():
            timing = timed(entry)
            rows += (of_race := rows_of(entry.title, timing))
            print("\n".join(" | ".join(row) for row in of_race), flush=True)
            for peer, _, ratio in timing.rivals:
                if peer.goal and ratio < peer.goal:
                    print(f"    Short of {three_figures(peer.goal)}x against {peer.name}.")
    return rows


def describe_machine() -> str:
    cpu = get_cpu_info()
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
    return (
        f"{cpu['brand_raw']}, {cpu['count']} cores, {platform.system()} on {platform.machine()}. "
        f"Python {platform.python_version()}, {versions}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("families", nargs="*", help=", ".join(FAMILIES))
    parser.add_argument("--only", default="", metavar="WORDS")
    options = parser.parse_args()
    warnings.simplefilter("ignore", fx.FastcxrWarning)  # about rare labels
    for family in options.families or FAMILIES:
        rows = run_family(family, options.only)
        if not options.only:
            rewrite("benchmarks.md", family, markdown_table(HEADER, rows))
    if not options.only:
        rewrite("benchmarks.md", "machine", describe_machine())


if __name__ == "__main__":
    main()
