"""METEOR of 2,955 pairs of different Open-i reports.

The language data stays loaded on both sides, as in a notebook. Every call splits, stems and
looks up its words anew.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from numpy.testing import assert_allclose

import fastcxr as fx
from benchmarks.race import DATA, Entry, Peer, Race, against_one_thread
from benchmarks.races.files import WITH_PEAK, python
from tests.text.support import different_reports, need_nltk

MAX_MEGABYTES = 500
WARMING_ROUNDS = 3

JAVA_SCRIPT = """
import sys
from pycocoevalcap.meteor.meteor import Meteor

sides = [{row: [line.strip()] for row, line in enumerate(open(path))} for path in sys.argv[1:]]
print(Meteor().compute_score(*sides)[0])
"""


def warm_java() -> Race:
    from pycocoevalcap.meteor.meteor import Meteor

    sides = different_reports(DATA)
    java = partial(Meteor().compute_score, *({r: [t] for r, t in enumerate(s)} for s in sides))
    for _ in range(WARMING_ROUNDS):  # its compiler needs about this long to settle
        java()

    def agrees(score, theirs):
        assert_allclose([score.value, *score.per_report], [theirs[0], *theirs[1]], 0, 1e-12)

    peer = Peer("Java Meteor 1.5, already running", java, agrees, goal=30)
    return Race(lambda n_threads: fx.meteor(*sides, n_threads=n_threads), [peer])


def long_job() -> Race:
    references, others = different_reports(DATA)
    shifted = [text for shift in range(20) for text in others[shift:] + others[:shift]]
    return against_one_thread(
        lambda n_threads: fx.meteor(references * 20, shifted, n_threads=n_threads).per_report
    )


def against_nltk(*, tokenized: bool, goal: float | None) -> Race:
    nltk = need_nltk()

    def split(sides):
        return [list(map(nltk.word_tokenize, side)) for side in sides]

    sides = split(different_reports(DATA)) if tokenized else different_reports(DATA)

    def theirs():
        tokens = sides if tokenized else split(sides)
        return list(map(nltk.translate.meteor_score.single_meteor_score, *tokens))

    def agrees(score, per_report):
        assert_allclose(score.per_report, per_report, 0, 1e-12)

    return Race(
        lambda n_threads: fx.meteor(*sides, protocol="nltk", n_threads=n_threads),
        [Peer("NLTK", theirs, agrees, goal)],
    )


def whole_command() -> Race:
    folder = tempfile.TemporaryDirectory()
    paths = [Path(folder.name, name) for name in ("references.txt", "generated.txt")]
    for path, texts in zip(paths, different_reports(DATA), strict=True):
        path.write_text("\n".join(texts) + "\n")

    def ours(n_threads, _kept_alive=folder):
        options = ["--n-threads", n_threads, "--format", "json", "--quiet"]
        command = [sys.executable, "-m", "fastcxr", "reports", *paths, *options]
        output, _, peak = python("-Sc", WITH_PEAK, *command).rstrip().rpartition("\n")
        unit = 1 if sys.platform == "darwin" else 1024
        return json.loads(output)["rows"][0]["value"], int(peak) * unit / 1e6

    def agrees(result, printed):
        value, megabytes = result
        assert abs(value - float(printed)) < 1e-12
        assert megabytes < MAX_MEGABYTES

    ours(2)  # builds the index and compiles
    name = f"Java with its start, no interval (fastcxr's resident peak: {ours(2)[1]:,.0f} MB)"
    return Race(ours, [Peer(name, partial(python, "-c", JAVA_SCRIPT, *paths), agrees, goal=3)])


RACES = [
    Entry("Meteor 1.5 of 2,955 pairs, from strings", warm_java),
    Entry("The same of 20 times as many pairs", long_job),
    Entry(
        "NLTK's METEOR of the 2,955, from tokens", partial(against_nltk, tokenized=True, goal=30)
    ),
    Entry("NLTK's METEOR of them, from strings", partial(against_nltk, tokenized=False, goal=None)),
    Entry("fastcxr reports on them, 2,000 resamples", whole_command),
]
