import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fastcxr as fx


def sizes(largest):
    return st.tuples(st.integers(1, largest), st.integers(1, largest))


def noise(shape):
    return st.integers(0, 2**32).map(lambda seed: np.random.default_rng(seed).normal(size=shape))


def maps(shape):
    """Noise, noise that is cut off at 0, or a few values with many ties."""
    tied = arrays(np.float64, shape, elements=st.sampled_from([-1.0, 0.0, 0.25, 1.0, 3.0]))
    return noise(shape) | noise(shape).map(lambda cam: np.maximum(cam, 0)) | tied


def masks(shape):
    return st.builds(np.greater, noise(shape), st.sampled_from([-9, -1, -0.3, 0.3, 1, 9]))


@st.composite
def boxes(draw, size, most=3):
    """xyxy in quarters of a pixel, so that edges often meet pixel centres."""
    found = []
    for _ in range(draw(st.integers(1, most))):
        y0, x0 = (draw(st.integers(0, 4 * side - 1)) for side in size)
        y1, x1 = draw(st.integers(y0, 4 * size[0])), draw(st.integers(x0, 4 * size[1]))
        found.append([x0 / 4, y0 / 4, x1 / 4, y1 / 4])
    if np.max(found) <= 1 and min(size) > 1:  # would be taken for normalized boxes
        found[0][2] = 2
    return found


def one_finding(corners):
    """Boxes that `truth_unit="union"` makes one row of."""
    return fx.Boxes(corners, format="xyxy", image="a", label="Mass")
