"""How a metric joins the invariant suite: list it in the `CASES` of a module under `cases/`."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    """`score(rows, reverse_labels, n_threads)` builds the metric on a small, fixed study.

    `rows` lists rows of that study and may repeat them. Row k of the Score must be a physical
    copy of `rows[k]`, under an id of its own. With `reverse_labels`, the labels are given in the
    opposite order under the same names.
    """

    name: str
    n_rows: int
    score: Callable
