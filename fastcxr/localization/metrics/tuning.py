"""Thresholds and probability cut-offs that are chosen on validation data.

On the rows that they were chosen on, they are cross-fitted: each fold of patients is scored at the
choice of the other folds.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError, check_integer
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Bools, Floats, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.data.rows import Design
from fastcxr.localization.inputs.frames import is_data_frame, probabilities_in_frame
from fastcxr.localization.inputs.matching import match_rows, named_maps
from fastcxr.localization.inputs.truth import Truth
from fastcxr.localization.metrics.scoring import WITHOUT_PATIENTS, ScoredRows
from fastcxr.stats.partitions import N_FOLDS, deal_folds

# From some of the rows to how well each level does on them.
Objective: TypeAlias = Callable[[Bools], Floats]

CUTOFFS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


class HeldOutLevels(NamedTuple):
    """Cross-fitted thresholds or cut-offs."""

    by_row: Floats  # the level that the other folds' patients gave
    settings: Mapping[str, Any]  # for the scores at those levels


class ChosenLevels(dict[str, float]):
    """Each label's threshold or cut-off, which remembers the rows that it was chosen on."""

    rows: tuple[Any, ...]
    as_chosen: dict[str, float]  # to tell whether the user has edited it since
    held_out: HeldOutLevels


def choose_levels(
    rows: ScoredRows, levels: Sequence[float], objective: Objective, groups: ArrayLike, seed: int
) -> ChosenLevels:
    """The first of the best `levels` for each label."""
    names, codes = rows.labels
    design = Design.of(rows.rows, groups)
    assert codes is not None
    seed = check_integer("rng", seed, 0)
    used = ~rows.placed.hidden
    positive = used & (rows.true_area > 0)
    chosen = ChosenLevels()
    chosen.rows = _identity(rows.truth)
    lacks_patients = groups is None and not design.of_patients
    settings = {"cross_fitted": N_FOLDS} | ({WITHOUT_PATIENTS: True} if lacks_patients else {})
    chosen.held_out = HeldOutLevels(np.empty(len(codes)), settings)
    for code, name in enumerate(names):
        of_label = codes == code
        chosen[name] = levels[int(np.argmax(objective(used & of_label)))]
        fold = _folds(design, of_label & positive, seed)
        for held in range(N_FOLDS):
            others = used & (fold != held)
            # A finding that no other patient has takes what suits the other findings.
            if (others & of_label & positive).any():
                others &= of_label
            best = (
                int(np.argmax(objective(others))) if (others & positive).any() else len(levels) // 2
            )
            chosen.held_out.by_row[of_label & (fold == held)] = levels[best]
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


def cross_fitted(given: object, truth: Truth) -> HeldOutLevels | None:
    """Each row's level, if `given` was chosen on these very rows and has not been edited."""
    if not isinstance(given, ChosenLevels) or given != given.as_chosen:
        return None
    is_same = all(map(np.array_equal, given.rows, _identity(truth)))
    return given.held_out if is_same else None


def probability_by_row(
    probabilities: ArrayLike, truth: Truth, shape: tuple[int, ...], positions: Ints
) -> Floats:
    """The probability that goes with each row's map, which is at `positions` in a stack."""
    if is_data_frame(probabilities):
        probabilities = probabilities_in_frame(probabilities, truth, positions, shape)
    if isinstance(probabilities, Mapping):
        names = named_maps(probabilities, None, None)
        values = as_floats(names.maps, "probabilities")
        found_at = match_rows(truth, values.shape[:1], names, "empty", "probability value")[0]
        if (absent := (found_at < 0) & (positions >= 0)).any():
            what = truth.describe("map", int(np.argmax(absent)))
            raise InputError(f"{what} has no probability. Add it to {option('probabilities')}.")
        shape = (len(values),)
        positions = found_at
    else:
        values = as_floats(probabilities, "probabilities")
    if not has_one_per_map(values.shape, shape):
        raise InputError(
            f"probabilities has shape {values.shape}. Pass one for each map, in the shape {shape}."
        )
    found: Floats = np.where(positions >= 0, values.ravel()[positions], 1.0)
    if not (valid := (found >= 0) & (found <= 1)).all():
        row = int(np.argmin(valid))
        raise InputError(
            f"{truth.describe('probability', row)} is {found[row]:g}. Give "
            f"{option('probabilities')} numbers from 0 to 1; logits need a sigmoid first."
        )
    return found


def has_one_per_map(given: tuple[int, ...], stack: tuple[int, ...]) -> bool:
    """Whether an array has one value for each map."""
    return given in (stack, stack[:1] if stack[1:] == (1,) else stack)
