"""What the user asked to compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike

AdjustAcross = Literal["labels", "all"]
# Attributes by name, as in "age=40,60", or a name for each column with its values.
Columns: TypeAlias = str | Sequence[str] | Mapping[str, ArrayLike]


@dataclass(frozen=True, kw_only=True)
class Comparisons:
    """A field without a comment is the keyword of `evaluate` that has its name."""

    baseline: str | None = None
    first_is_baseline: bool = False  # where none is named
    rank: bool = False  # a leaderboard, in place of differences from a baseline
    paired: bool = True
    relative: bool = False
    delong: bool = False
    folds: ArrayLike = None
    by: Columns = ()
    reference: Mapping[str, Any] = field(default_factory=dict)
    worst_gap: bool = False
    balance: Columns = ()
    adjust_across: AdjustAcross = "labels"
    label_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    min_patients: int | None = None
    plan_width: float | None = None
    plan_difference: float | None = None
    plan_power: float | None = None

    def __post_init__(self) -> None:
        check_choice("adjust_across", self.adjust_across, get_args(AdjustAcross))
        if not self.paired and (len(self.by) or len(self.balance)):
            raise InputError(
                f"{option('by')} and {option('balance')} are for one test set. Evaluate each "
                f"alone, or leave out {option('paired', False)}."
            )
        if self.plan_power is not None and self.plan_difference is None:
            raise InputError(
                f"{option('plan_power')} needs the smallest true difference that matters, as in "
                f"{option('plan_difference', 0.02)}. The pilot's own difference is too noisy.",
                kind="option",
            )

    def baseline_among(self, models: Sequence[str]) -> str | None:
        if self.baseline is None:
            return models[0] if self.first_is_baseline else None
        check_choice("baseline", str(self.baseline), models)
        return str(self.baseline)
