"""Levels that were chosen on some rows, and that score those same rows without flattering them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastcxr._runtime.errors import check_integer
from fastcxr._runtime.types import ArrayLike, Bools, Floats, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.rows import Design
from fastcxr.localization.scoring import ScoredRows
from fastcxr.localization.truth import Truth
from fastcxr.stats.folds import N_FOLDS, deal_folds

# From some of the rows to how well each level does on them.
Merit: TypeAlias = Callable[[Bools], Floats]

CROSS_FITTED: Mapping[str, Any] = {"cross_fitted": N_FOLDS}  # a setting of the scores


class ChosenLevels(dict[str, float]):
    """Each label's threshold or cut-off, which remembers the rows that it was chosen on."""

    rows: tuple[Any, ...]
    as_chosen: dict[str, float]  # to tell whether the user has edited it since
    held_out: Floats  # for each of those rows, the level that the other folds' patients gave


def choose_levels(
    rows: ScoredRows, levels: Sequence[float], merit: Merit, groups: ArrayLike, seed: int
) -> ChosenLevels:
    """The first of the best `levels` for each label."""
    (names, codes), design = rows.labels, Design.of(rows.rows, groups)
    assert codes is not None
    seed, used = check_integer("rng", seed, 0), ~rows.placed.hidden
    positive = used & (rows.true_area > 0)
    chosen = ChosenLevels()
    chosen.rows, chosen.held_out = _identity(rows.truth), np.empty(len(codes))
    for code, name in enumerate(names):
        of_label = codes == code
        chosen[name] = levels[int(np.argmax(merit(used & of_label)))]
        fold = _folds(design, of_label & positive, seed)
        for held in range(N_FOLDS):
            others = used & (fold != held)
            # A finding that no other patient has takes what suits the other findings.
            if (others & of_label & positive).any():
                others &= of_label
            best = int(np.argmax(merit(others))) if (others & positive).any() else len(levels) // 2
            chosen.held_out[of_label & (fold == held)] = levels[best]
    chosen.as_chosen = dict(chosen)
    return chosen


def _folds(design: Design, positive: Bools, seed: int) -> Ints:
    is_positive = np.bincount(design.group, positive, design.n_groups) > 0
    return deal_folds(is_positive, seed)[design.group]


def _identity(truth: Truth) -> tuple[Any, ...]:
    items = truth.items
    return (
        truth.image,
        truth.label,
        items.coords if isinstance(items, Boxes) else items._regions.areas(),
    )


def cross_fitted(given: object, truth: Truth) -> Floats | None:
    """Each row's level, if `given` was chosen on these very rows and has not been edited."""
    if not isinstance(given, ChosenLevels) or given != given.as_chosen:
        return None
    is_same = all(map(np.array_equal, given.rows, _identity(truth)))
    return given.held_out if is_same else None
