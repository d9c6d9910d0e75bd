import numpy as np

import fastcxr as fx
from fastcxr.text.labels import FINDINGS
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

    return Case("-".join([name, *options.values(), *["pooled"] * pooled]), N_ROWS, score)


def meteor_case(protocol, need):
    def score(rows, reverse_labels, n_threads):
        need()
        references = [TEXTS[row][: 1 + row % 2] for row in rows]
        hypotheses = [TEXTS[row][2] for row in rows]
        return fx.meteor(references, hypotheses, protocol=protocol, n_threads=n_threads)

    return Case(f"meteor-{protocol}", N_ROWS, score)


CASES = [
    *map(f1_case, ["Mic-F1-14", "Mac-F1-14", "Mic-F1-5+", "Mac-F1-5+", "Exact-14"]),
    f1_case("Example-F1-14"),
    f1_case("Example-F1-14", pooled=True),
    f1_case("Ex-F1-14", protocol="chex"),
    f1_case("Exact-5+", protocol="f1chexbert"),
    meteor_case("meteor1.5", need_meteor_data),
    meteor_case("nltk", need_nltk),
]
