"""BLEU, ROUGE, CIDEr and METEOR of 2,955 pairs of different Open-i reports.

The language data stays loaded on both sides, as in a notebook. Every call splits, stems and
looks up its words anew.
"""

import contextlib
import io
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import fastcxr as fx
from benchmarks.race import DATA, Entry, Peer, Race, against_one_thread
from benchmarks.races.files import WITH_PEAK, python
from tests.text.support import different_reports, need_nltk

MAX_MEGABYTES = 500
WARMING_ROUNDS = 3
THREE = ["bleu", "rouge", "cider"]

JAVA_SCRIPT = """
import sys
from pycocoevalcap.meteor.meteor import Meteor

sides = [{row: [line.strip()] for row, line in enumerate(open(path))} for path in sys.argv[1:]]
print(Meteor().compute_score(*sides)[0])
"""


def by_coco(scorer, sides):
    """From the tool's own mappings, which are made beforehand."""
    mappings = [{row: [text] for row, text in enumerate(side)} for side in sides]

    def run():
        with contextlib.redirect_stdout(io.StringIO()):  # BLEU prints its counts
            return scorer.compute_score(*mappings)

    return run


def same_values(score, theirs):
    assert_allclose([score.value, *score.per_report], [theirs[0], *theirs[1]], 0, 1e-12)


def bleu() -> Race:
    from pycocoevalcap.bleu.bleu import Bleu

    sides = different_reports(DATA)

    def agrees(scores, theirs):
        for score, *expected in zip(scores.values(), *theirs, strict=True):
            same_values(score, expected)

    peer = Peer("pycocoevalcap", by_coco(Bleu(4), sides), agrees, goal=25)
    return Race(
        lambda n_threads: fx.report_scores(*sides, metrics="bleu", n_threads=n_threads), [peer]
    )


def cider() -> Race:
    from pycocoevalcap.cider.cider import Cider

    sides = different_reports(DATA)
    peer = Peer("pycocoevalcap", by_coco(Cider(), sides), same_values, goal=50)
    return Race(lambda n_threads: fx.cider(*sides, n_threads=n_threads), [peer])


def rouge() -> Race:
    import rouge_score_rs
    from rouge_score.rouge_scorer import RougeScorer

    sides = different_reports(DATA)

    def agrees(score, theirs):
        assert_allclose(score.per_report, [found["rougeL"].fmeasure for found in theirs], 0, 1e-12)

    in_rust = partial(rouge_score_rs.RougeScorer(["rougeL"]).score_batch, *sides)
    peers = [
        Peer("rouge-score-rs, in one batch", in_rust, agrees, goal=2),
        Peer("rouge_score", lambda: list(map(RougeScorer(["rougeL"]).score, *sides)), agrees),
    ]
    return Race(
        lambda n_threads: fx.rouge(*sides, protocol="rouge_score", n_threads=n_threads), peers
    )


def three_with_intervals() -> Race:
    from pycocoevalcap.bleu.bleu import Bleu

    sides = different_reports(DATA)
    patient = np.arange(len(sides[0])) // 2

    def ours(n_threads):
        model = {"model": fx.report_scores(*sides, metrics=THREE, n_threads=n_threads)}
        return fx.evaluate(model, groups=patient, n_resamples=1000, rng=0, n_threads=n_threads)

    def agrees(table, theirs):
        assert_allclose([row["value"] for row in table.rows[:4]], theirs[0], 0, 1e-12)
        assert all(row["low"] < row["value"] < row["high"] for row in table.rows)

    return Race(ours, [Peer("pycocoevalcap's BLEU alone", by_coco(Bleu(4), sides), agrees, goal=1)])


def ten_times() -> Race:
    """Time is linear if the ratio is about 1. Each tenth has its own words, as new reports do."""
    sides = different_reports(DATA)
    tenths = [
        [[text.replace("e", f"e{tenth}") for text in side] for side in sides] for tenth in range(10)
    ]
    whole = [[text for tenth in tenths for text in tenth[side]] for side in (0, 1)]

    def three(both):
        return [score.value for score in fx.report_scores(*both, metrics=THREE).values()]

    def agrees(values, of_tenths):
        assert_allclose(values[:5], of_tenths[0][:5], 1e-9)  # CIDEr's weights depend on the size

    peer = Peer("fastcxr on each tenth in turn", lambda: list(map(three, tenths)), agrees, 0.9)
    return Race(lambda n_threads: three(whole), [peer])


def warm_java() -> Race:
    from pycocoevalcap.meteor.meteor import Meteor

    sides = different_reports(DATA)
    java = by_coco(Meteor(), sides)
    for _ in range(WARMING_ROUNDS):  # its compiler needs about this long to settle
        java()

    peer = Peer("Java Meteor 1.5, already running", java, same_values, goal=30)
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
    Entry("BLEU-1 to 4 of 2,955 pairs, from strings", bleu),
    Entry("CIDEr of them", cider),
    Entry("ROUGE-L of them", rouge),
    Entry("BLEU-1 to 4, ROUGE-L and CIDEr, 1,000 resamples of patients", three_with_intervals),
    Entry("Those scores of ten times as many pairs", ten_times),
    Entry("Meteor 1.5 of 2,955 pairs, from strings", warm_java),
    Entry("The same of 20 times as many pairs", long_job),
    Entry(
        "NLTK's METEOR of the 2,955, from tokens", partial(against_nltk, tokenized=True, goal=30)
    ),
    Entry("NLTK's METEOR of them, from strings", partial(against_nltk, tokenized=False, goal=15)),
    Entry("fastcxr reports on them, 2,000 resamples", whole_command),
]
