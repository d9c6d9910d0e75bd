"""Check agreement with each peer, time every race, and rewrite docs/benchmarks.md.

python -m benchmarks [FAMILY...]
"""

import itertools
import json
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.pages import markdown_table, rewrite

PACKAGES = (
    "numpy numba polars scikit-learn scors rapidstats opencv-python-headless hotcoco nltk pandas"
)
HEADER = ["Work", "1 thread", "2 threads", "Peak", "Peer", "Its time", "Ratio", "Goal"]


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{three_figures(seconds / size)} {unit}"
    raise AssertionError


def three_figures(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def rows_of(runs: list[dict]) -> list[list[str]]:
    """The rows of one race: a row for each peer, with our own times on the first."""
    ours = {run["n_threads"]: run for run in runs if "n_threads" in run}
    peak = ours[2]["peak"] / 1e6
    first = [runs[0]["title"], *(duration(ours[n]["median"]) for n in (1, 2))]
    first.append(f"{peak:,.0f} MB" if peak >= 1 else "")
    rows = []
    for peer in (run for run in runs if "peer" in run):
        seconds, goal = peer["median"] * peer["scale"], peer["goal"]
        ratio = seconds / ours[2]["median"]
        scaled = f" (scaled {three_figures(peer['scale'])}x)" if peer["scale"] != 1 else ""
        verdict = "" if ratio >= 1 or goal else "**slower**"
        if goal:
            verdict = f"{three_figures(goal)}x" + ("" if ratio >= goal else ", **missed**")
        rows.append([peer["peer"], duration(seconds) + scaled, f"{three_figures(ratio)}x", verdict])
    rows = rows or [[""] * 4]
    return [first + rows[0], *([""] * 4 + row for row in rows[1:])]


def main(families: list[str]) -> None:
    chosen = ["-k", " or ".join(f"{family}_races" for family in families)] if families else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "times.json")
        suite = str(Path(__file__).with_name("test_speed.py"))
        options = ["-q", "--benchmark-quiet", f"--benchmark-json={path}", *chosen]
        if subprocess.run([sys.executable, "-m", "pytest", suite, *options]).returncode:
            sys.exit("A race failed or disagreed with its peer, so nothing was written.")
        report = json.loads(path.read_text())
    runs = [run["extra_info"] | {"median": run["stats"]["median"]} for run in report["benchmarks"]]
    for family, of_family in itertools.groupby(runs, lambda run: run["family"]):
        by_race = itertools.groupby(of_family, lambda run: run["title"])
        table = markdown_table(
            HEADER, [row for _, entries in by_race for row in rows_of(list(entries))]
        )
        print(table, end="\n\n")
        rewrite("benchmarks.md", family, table)
    machine = report["machine_info"]
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
    cpu = machine["cpu"]
    rewrite(
        "benchmarks.md",
        "machine",
        f"{cpu['brand_raw']}, {cpu['count']} cores, {machine['system']} on {machine['machine']}. "
        f"Python {machine['python_version']}, {versions}.",
    )


if __name__ == "__main__":
    main(sys.argv[1:])
