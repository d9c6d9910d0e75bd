"""Dealing whole patients into folds for cross-fitting, and into the balanced parts of a split."""

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.stats.engine.draws import random_words

# Each threshold is then chosen on 80% of the patients, and is nearly as good as that of them all.
N_FOLDS = 5

_PROPOSALS = 200_000
_IMAGE_PRIORITY = 30.0  # the parts' sizes matter more than any one label's prevalence


def deal_folds(kind: Array, seed: int) -> Ints:
    """Each patient's fold. Patients are shuffled, sorted by `kind` and dealt out like cards.

    So a rare kind, such as having the finding, is spread over as many folds as it can be.
    """
    shuffled = random_words(seed, len(kind)).argsort()
    fold = np.empty(len(kind), np.intp)
    fold[shuffled[kind[shuffled].argsort(kind="stable")]] = np.arange(len(kind)) % N_FOLDS
    return fold


def assign_parts(loads: Floats, shares: Floats, seed: int) -> Ints:
    """A random split, mended by random moves and swaps that bring it closer to its targets.

    Handing out the largest patients first would be as close, but would not be random.
    """
    n_patients, n_parts = len(loads), len(shares)
    words = random_words(seed, n_patients + 2 * _PROPOSALS)
    order = np.argsort(words[:n_patients], kind="stable")
    midpoints = (loads[order, 0].cumsum() - loads[order, 0] / 2) / loads[:, 0].sum()
    cuts = np.searchsorted(midpoints, shares.cumsum()[:-1])
    spare = np.arange(1, n_parts)  # every part gets a patient
    cuts = np.maximum.accumulate(np.clip(cuts - spare, 0, n_patients - n_parts)) + spare
    part = np.empty(n_patients, np.int64)
    part[order] = np.searchsorted(cuts, np.arange(n_patients), side="right")

    scaled = loads / np.maximum(loads.sum(axis=0), 1)
    scaled[:, 0] *= _IMAGE_PRIORITY
    excess = np.array([scaled[part == number].sum(axis=0) for number in range(n_parts)])
    excess -= shares[:, None] * scaled.sum(axis=0)
    pairs = (words[n_patients:] % np.uint64(n_patients)).astype(np.int64).reshape(-1, 2)
    _improve(scaled, 1 / shares**2, pairs, excess, np.bincount(part), part)
    return part


@helper
def _gain(
    excess: Floats, cost: Floats, source: int, target: int, out: Floats, back: Floats, swap: int
) -> float:
    gain = 0.0
    for feature in range(len(out)):
        moved = out[feature] - swap * back[feature]
        gain += cost[source] * moved * (2 * excess[source, feature] - moved)
        gain -= cost[target] * moved * (2 * excess[target, feature] + moved)
    return gain


@kernel(writes="excess sizes part")
def _improve(
    loads: Floats, cost: Floats, pairs: Ints, excess: Floats, sizes: Ints, part: Ints
) -> None:
    """Lower the sum of cost[p] * excess[p, f]**2, by swapping each pair or moving its first."""
    for proposal in range(len(pairs)):
        one, other, swap = pairs[proposal, 0], pairs[proposal, 1], proposal % 2
        source, target = part[one], part[other]
        if source == target or (sizes[source] == 1 and not swap):
            continue
        if _gain(excess, cost, source, target, loads[one], loads[other], swap) > 1e-12:
            for feature in range(loads.shape[1]):
                moved = loads[one, feature] - swap * loads[other, feature]
                excess[source, feature] -= moved
                excess[target, feature] += moved
            part[one], part[other] = target, source if swap else target
            sizes[source] -= 1 - swap
            sizes[target] += 1 - swap
