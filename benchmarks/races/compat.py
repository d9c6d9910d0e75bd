"""A user's own evaluator, with only its imports changed."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import scors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from benchmarks.nih import nih
from benchmarks.race import DATA, Entry, Peer, Race
from benchmarks.races import detection
from fastcxr.compat import sklearn as compat
from tests.reference.detection import coco_documents
from tests.text.support import different_reports

DECISIONS = (
    *("confusion_matrix", "multilabel_confusion_matrix", "accuracy_score"),
    *("balanced_accuracy_score", "matthews_corrcoef", "cohen_kappa_score", "recall_score"),
)
LOSSES = ("brier_score_loss", "log_loss")


def by_roc_auc_score(module):
    return module.roc_auc_score


def by_curve(module):
    return lambda truth, scores: module.auc(*module.roc_curve(truth, scores)[:2])


def by_f1(module):
    return partial(module.f1_score, average="macro")


def one_label(n_rows=500):
    """Rows of the commonest finding."""
    truth, scores, _ = nih()
    rows = np.random.default_rng(0).choice(len(truth), n_rows, replace=False)
    label = truth.sum(axis=0).argmax()
    return truth[rows, label], scores[rows, label].astype(np.float64)


def all_labels():
    return nih().truth, nih().scores.astype(np.float64)


def all_decisions():
    return nih().truth, (nih().scores >= np.quantile(nih().scores, 0.9, axis=0)).astype(np.int64)


def same_first_values(ours, theirs):
    assert_allclose(ours[: len(theirs)], theirs, rtol=0, atol=1e-9)


def race(load, metric_of, rounds, goal=None, *, with_scors=False):
    truth, scores = load()

    def loop(metric, rounds):
        """Drawing and indexing are part of the time on both sides."""
        rng, values = np.random.default_rng(0), []
        for _ in range(rounds):
            rows = rng.integers(0, len(truth), len(truth))
            values.append(metric(truth[rows], scores[rows]))
        return values

    def ours(n_threads):
        with mock.patch.dict(os.environ, FASTCXR_NUM_THREADS=str(n_threads)):
            return loop(metric_of(compat), rounds)

    slow = partial(loop, metric_of(metrics), rounds // 10)
    peers = [Peer("scikit-learn", slow, same_first_values, goal, scale=10)]
    if with_scors:
        other = partial(loop, lambda y, s: scors.roc_auc(y.astype(bool), s), rounds)
        peers.append(Peer("scors", other, same_first_values))
    return Race(ours, peers)


def one_function(name, n_rows, goal):
    truth, scores = one_label(n_rows)
    given = truth, scores if name in LOSSES else (scores >= np.quantile(scores, 0.8)).astype(int)

    def calls(module, rounds):
        return [getattr(module, name)(*given) for _ in range(rounds)]

    peer = Peer("scikit-learn", partial(calls, metrics, 10), same_first_values, goal, scale=10)
    return Race(lambda n_threads: calls(compat, 100), [peer])


def chexzero():
    """The metric calls of a bootstrap over a data frame's rows, which are drawn beforehand."""
    truth, scores = one_label()
    frame = pd.DataFrame({"truth": truth, "score": scores, "decided": 1.0 * (scores > 0.2)})
    drawn = [frame.sample(frac=1, replace=True, random_state=seed) for seed in range(200)]
    columns = [[rows[name] for name in frame] for rows in drawn]

    def calls(module, rounds):
        return [
            (
                module.auc(*module.roc_curve(truth, score)[:2]),
                *module.confusion_matrix(truth, decided).ravel(),
                module.matthews_corrcoef(truth, decided),
            )
            for truth, score, decided in columns[:rounds]
        ]

    peer = Peer("scikit-learn", partial(calls, metrics, 20), same_first_values, 15, scale=10)
    return Race(lambda n_threads: calls(compat, 200), [peer])


def nested_lists():
    """As LLaVA-Rad's evaluator holds the findings of its reports."""
    sides = [side[:2000].tolist() for side in all_decisions()]

    def run(module):
        return [module.f1_score(*sides, average="micro"), module.accuracy_score(*sides)]

    peer = Peer("scikit-learn", partial(run, metrics), same_first_values, 5)
    return Race(lambda n_threads: run(compat), [peer])


SHORT_SCRIPT = """
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
truth, scores = [0, 1, 0, 1] * 100, [0.2, 0.3, 0.6, 0.9] * 100
print(roc_auc_score(truth, scores), average_precision_score(truth, scores))
print(recall_score(truth, [score > 0.5 for score in scores]))
"""


def short_script():
    """The goal is to lose at most 0.2 s, of about a second."""
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "evaluate.py").write_text(SHORT_SCRIPT)

    def run(*before):
        command = [sys.executable, *before, str(Path(folder.name, "evaluate.py"))]
        return list(map(float, subprocess.check_output(command).split()))

    peer = Peer("python", run, same_first_values, 0.85)
    return Race(lambda n_threads: run("-m", "fastcxr", "run", "--quiet"), [peer])


def coco_evaluation():
    """All 12 figures, from pycocotools' own objects, on a fifth of the detection races' images."""
    from pycocotools import coco, cocoeval

    from fastcxr.compat.pycocotools import COCOeval

    images, labels = range(detection.N_IMAGES // 5), range(1, detection.N_LABELS + 1)
    sides = (side[side.image < len(images)] for side in detection.study())
    truth = coco.COCO()
    truth.dataset, results = coco_documents(*sides, images, labels)
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        found = truth.loadRes(results)

    def run(evaluator):
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = evaluator(truth, found, "bbox")
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        return evaluation.eval["precision"]

    peer = Peer("pycocotools", partial(run, cocoeval.COCOeval), assert_array_equal, 30)
    return Race(lambda n_threads: run(COCOeval), [peer])


def captions():
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    from fastcxr.compat import pycocoevalcap as ours

    sides = [dict(enumerate([text] for text in texts[:600])) for texts in different_reports(DATA)]

    def run(*scorers):
        with contextlib.redirect_stdout(io.StringIO()):
            return np.vstack([scorer().compute_score(*sides)[1] for scorer in scorers])

    peer = Peer("pycocoevalcap", partial(run, Bleu, Rouge, Cider), same_first_values)
    return Race(lambda n_threads: run(ours.Bleu, ours.Rouge, ours.Cider), [peer])


def rouge_pairs():
    """A new scorer each time, so that every word is stemmed anew."""
    from rouge_score import rouge_scorer

    from fastcxr.compat.rouge_score import RougeScorer

    sides = [texts[:600] for texts in different_reports(DATA)]

    def run(kind):
        scorer = kind(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
        return [list(found.values()) for found in map(scorer.score, *sides)]

    peer = Peer("rouge-score", partial(run, rouge_scorer.RougeScorer), assert_array_equal)
    return Race(lambda n_threads: run(RougeScorer), [peer])


RACES = [
    Entry(
        "Unchanged loop of 1,000 `roc_auc_score` calls, 500 x 1",
        partial(race, one_label, by_roc_auc_score, 1000, 40, with_scors=True),
    ),
    Entry(
        "Unchanged loop of 50 `roc_auc_score` calls, 22,433 x 14",
        partial(race, all_labels, by_roc_auc_score, 50, 12),
    ),
    Entry(
        "Unchanged loop of 1,000 `roc_curve` and `auc` calls, 500 x 1",
        partial(race, one_label, by_curve, 1000),
    ),
    Entry(
        "Unchanged loop of 50 `f1_score` calls, 22,433 x 14",
        partial(race, all_decisions, by_f1, 50),
    ),
    *(
        Entry(f"100 `{name}` calls, {n_rows:,} x 1", partial(one_function, name, n_rows, goal))
        for name in (*DECISIONS, *LOSSES)
        for n_rows, goal in ((500, 25), (22_433, 15))
    ),
    Entry("Metric calls of a CheXzero-style bootstrap, 200 rounds of 500 pandas rows", chexzero),
    Entry("`f1_score` and `accuracy_score` of nested lists, 2,000 x 14", nested_lists),
    Entry("`fastcxr run` of a script with three small calls", short_script),
    Entry("`COCOeval`, 600 images and 30,000 detections", coco_evaluation),
    Entry("`Bleu`, `Rouge` and `Cider`, 600 reports", captions),
    Entry("`RougeScorer.score` with stems, 600 pairs", rouge_pairs),
]
