"""Inputs that the classification tests share."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

SMALL_Y, SMALL_S = [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]
Y = np.array([[0, 1, 0], [1, 0, 0], [0, 1, 1], [1, 1, 0]])
S = np.array([[0.2, 0.7, 0.1], [0.3, 0.4, 0.5], [0.6, 0.3, 0.4], [0.9, 0.8, 0.2]])


def scores_of(dtype):
    """Mostly ties, or anything finite that the type holds, or a crowd of near neighbours."""
    if np.dtype(dtype).kind != "f":
        return st.sampled_from([st.integers(0, 3), st.integers(0, 127)])
    width = 8 * np.dtype(dtype).itemsize
    step = float(np.finfo(dtype).eps)
    return st.sampled_from(
        [
            st.sampled_from([-1.0, -0.0, 0.0, 0.25, 0.5, 1.0]),
            st.floats(0, 1, width=width),
            st.floats(allow_nan=False, allow_infinity=False, width=width),
            st.integers(0, 9).map(lambda k: 1 + k * step),
        ]
    )


@st.composite
def studies(draw, dtypes=("f4", "f8", "f2", "i8", "u1"), elements=None, min_labels=1):
    """Truth with both classes in every label, scores, and weights or None."""
    shape = draw(st.integers(2, 40)), draw(st.integers(min_labels, 3))
    dtype = draw(st.sampled_from(dtypes))
    elements = draw(scores_of(dtype)) if elements is None else elements
    scores = draw(arrays(dtype, shape, elements=elements, fill=st.nothing()))
    truth = draw(arrays(np.int64, shape, elements=st.integers(0, 1), fill=st.nothing()))
    truth[1] = 1 - truth[0]
    weights = draw(st.none() | arrays("f8", shape[0], elements=st.sampled_from([0.25, 1, 1.7, 30])))
    return truth, scores, weights


def ranks(scores):
    """The same order in small numbers, since scikit-learn overflows on extreme ones."""
    return np.unique(scores, return_inverse=True)[1].reshape(scores.shape).astype(float)


def random_study(n=400, labels=3, seed=0):
    rng = np.random.default_rng(seed)
    patient = rng.integers(0, n // 3, n)
    truth = (rng.random((n, labels)) < 0.3).astype(int)
    first, second = (truth + rng.normal(size=truth.shape) for _ in range(2))
    return truth, first, second, patient
