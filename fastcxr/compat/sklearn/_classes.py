"""Counting rows by their true and their predicted class."""

import numpy as np

from fastcxr._runtime.types import Array, Ints
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat.sklearn import _inputs as inputs

_NEAR = 32  # class numbers that span no more than this index a table as they are
_MOST_CLASSES = 256  # beyond which a table of all pairs costs more than it saves


def cross_table(
    truth: Array, decided: Array, listed: Array | None, weight: Array | None
) -> tuple[Array, Ints | None]:
    """The table over the classes that occur or are listed, in rising order.

    With it come the positions of the `listed` classes, or None where those are all, in order.
    """
    if weight is None and (listed is None or listed.tolist() == [0, 1]):
        actual = inputs.zeros_and_ones(truth)
        predicted = None if actual is None else inputs.zeros_and_ones(decided)
        if actual is not None and predicted is not None:
            n_actual, n_predicted = np.count_nonzero(actual), np.count_nonzero(predicted)
            hits = np.count_nonzero(actual & predicted)
            neither = len(truth) - n_actual - n_predicted + hits
            if listed is not None or len(truth) not in (hits, neither):
                return np.array([[neither, n_predicted - hits], [n_actual - hits, hits]]), None
    given = (truth, decided) if listed is None else (truth, decided, listed)
    size, (rows, columns, *chosen) = coded(*given)
    cells = rows * size
    cells += columns
    table = np.bincount(cells, minlength=size * size).reshape(size, size)
    occurs = table.sum(axis=0) + table.sum(axis=1) > 0
    for codes in chosen:
        occurs[codes] = True
    if weight is not None:
        table = np.bincount(cells, weight, size * size).reshape(size, size)
    n_classes = int(np.count_nonzero(occurs))
    inputs.check_few_classes(n_classes, len(truth))
    if n_classes < size:
        table = table[occurs][:, occurs]
    return table, (occurs.cumsum() - 1)[chosen[0]] if chosen else None


def coded(*vectors: Array) -> tuple[int, list[Ints]]:
    """A size, and the classes as numbers below it that keep their order. Some may be unused."""
    whole = [
        vector if vector.dtype == np.int64 else inputs.whole_numbers(vector) for vector in vectors
    ]
    # A negative number has its highest bit set, so one pass over each vector finds both ends.
    largest = max(int(vector.view(np.uint64).max()) for vector in whole)
    if largest < _NEAR:
        return largest + 1, whole
    joined = inputs.whole_numbers(np.concatenate(whole))
    joined -= joined.min()
    if joined.max() > 2 * len(joined):
        codes = np.unique(joined).searchsorted(joined)
    else:
        codes = ((np.bincount(joined) > 0).cumsum() - 1)[joined]
    if (size := int(codes.max()) + 1) > _MOST_CLASSES:
        raise Unusual(f"more than {_MOST_CLASSES:,} classes")
    return size, np.split(codes, np.cumsum([len(vector) for vector in whole[:-1]]))
