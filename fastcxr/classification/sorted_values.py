"""Point estimates from sorted scores alone, which sort much faster than scores with their rows."""

from collections.abc import Callable

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.threads import map_threads, slices
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification._input_kernels import NEGATIVE, POSITIVE
from fastcxr.classification.inputs import Columns

# Scores sorted in one task: few enough for the cache, and for Ctrl-C.
_SLAB = 200_000


def from_sorted_values(
    columns: Columns, reduce: Callable[[Array, Array, Ints, Floats], None]
) -> Floats:
    """Each label's value, by `reduce(negatives, positives, tally, values)`.

    Both arrays of scores have a rising row for each label, padded at its end with infinity.
    """
    n_labels, threads = len(columns.truth), columns.threads
    values = np.empty(n_labels)

    def one_slab(labels: slice) -> None:
        tally = columns.tally[labels]
        width = int(tally[:, POSITIVE].max())
        negatives = np.empty_like(columns.scores[labels])
        positives = np.empty((len(tally), width + 1), negatives.dtype)
        _separate(columns.truth[labels], columns.scores[labels], negatives, positives)
        negatives.sort()
        positives.sort()
        reduce(negatives, positives, tally, values[labels])

    parts = threads * -(-columns.truth.size // (_SLAB * threads))
    map_threads(one_slab, slices(n_labels, parts), threads)
    return values


@kernel(writes="negatives positives")
def _separate(truth: Array, scores: Array, negatives: Array, positives: Array) -> None:
    for label in range(len(truth)):
        codes, own, others, found = truth[label], scores[label], negatives[label], positives[label]
        padding = scores.dtype.type(np.inf)
        for row in range(len(codes)):
            score = own[row]
            others[row] = score if codes[row] == NEGATIVE else padding
        count = np.uint64(0)
        for row in range(len(codes)):
            found[count] = own[row]  # kept only if the count moves on, so there is no branch
            count += np.uint64(codes[row] == POSITIVE)
        for spare in range(count, np.uint64(len(found))):
            found[spare] = padding
