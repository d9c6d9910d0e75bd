"""Folds of whole patients, for scoring each row at a setting that was chosen without it."""

import numpy as np

from fastcxr._runtime.types import Array, Ints
from fastcxr.stats.draws import random_words

# Each threshold is then chosen on 80% of the patients, and is nearly as good as that of them all.
N_FOLDS = 5


def deal_folds(kind: Array, seed: int) -> Ints:
    """Each patient's fold. Patients are shuffled, sorted by `kind` and dealt out like cards.

    So a rare kind, such as having the finding, is spread over as many folds as it can be.
    """
    shuffled = random_words(seed, len(kind)).argsort()
    fold = np.empty(len(kind), np.intp)
    fold[shuffled[kind[shuffled].argsort(kind="stable")]] = np.arange(len(kind)) % N_FOLDS
    return fold
