import numpy as np

import fastcxr as fx
from fastcxr.text.inputs.finding_labels import FINDINGS
from tests.invariants.case import Case
from tests.text.support import need_meteor_data, need_nltk

N_ROWS = 40
rng = np.random.default_rng(0)
REFERENCE = rng.choice([1, 0, -1, np.nan], (N_ROWS, 14), p=[0.3, 0.2, 0.1, 0.4])
KEPT = rng.random(REFERENCE.shape) < rng.choice([0.1, 0.6, 1], (N_ROWS, 1))
GENERATED = np.where(KEPT, REFERENCE, rng.permuted(REFERENCE))
WORDS = ["the", "heart", "hearts", "is", "large", "big", "no", "effusion", "."]
TEXTS = [[" ".join(rng.choice(WORDS, rng.integers(1, 8))) for _ in range(3)] for _ in range(N_ROWS)]


def f1_case(name, pooled=False, **options):
    def score(rows, reverse_labels, n_threads):
        order = slice(None, None, -1 if reverse_labels else 1)
        # With `pooled`, each row of the Score is an image with two sentences.
        sentences = np.column_stack([rows, rows - 1]).ravel() if pooled else rows
        return fx.report_f1(
            REFERENCE[sentences, order],
            GENERATED[sentences, order],
            labels=FINDINGS[order],
            example=np.arange(len(sentences)) // 2 if pooled else None,
            n_threads=n_threads,
            **options,
        )[name]

    return Case("-".join([name, *map(str, options.values()), *["pooled"] * pooled]), N_ROWS, score)


def words_case(function, need=None, **options):
    def score(rows, reverse_labels, n_threads):
        if need:
            need()
        references = [TEXTS[row][: 1 + row % 2] for row in rows]
        hypotheses = [TEXTS[row][2] for row in rows]
        threads = {"n_threads": n_threads} if function is fx.meteor else {}
        return function(references, hypotheses, **options, **threads)

    named = (str(value) for value in options.values() if not isinstance(value, list))
    return Case("-".join([function.__name__, *named]), N_ROWS, score)


def radgraph_case(variant):
    def graph(text):
        entities = {
            key: {"tokens": word, "label": "OBS-DP", "relations": [["modify", 0]] * (key % 2)}
            for key, word in enumerate(text.split())
        }
        return {"entities": entities}

    def score(rows, reverse_labels, n_threads):
        sides = ([graph(TEXTS[row][side]) for row in rows] for side in (0, 2))
        return fx.radgraph_f1(*sides, variant=variant)

    return Case(f"radgraph_f1-{variant}", N_ROWS, score)


CASES = [
    *map(f1_case, ["Mic-F1-14", "Mac-F1-14", "Mic-F1-5+", "Mac-F1-5+", "Exact-14"]),
    f1_case("Example-F1-14"),
    *(f1_case(name, precision_recall=True) for name in ("Mac-P-14", "Example-R-14")),
    f1_case("Example-F1-14", pooled=True),
    f1_case("Ex-F1-14", protocol="chex"),
    f1_case("Exact-5+", protocol="f1chexbert"),
    words_case(fx.meteor, need_meteor_data, protocol="meteor1.5"),
    words_case(fx.meteor, need_nltk, protocol="nltk"),
    words_case(fx.bleu, order=2, prepare="spaced_stops"),
    words_case(fx.bleu, protocol="sacrebleu"),
    words_case(fx.rouge),
    words_case(fx.rouge, protocol="rouge_score", variant="rouge2"),
    # A resample holds the frequencies fixed, so copies of rows must not change them either.
    words_case(fx.cider, document_frequencies=[texts[0] for texts in TEXTS]),
    radgraph_case("partial"),
]
