"""What each published protocol changes in the defaults."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option

Average = Literal["micro", "macro"]
Skip = Literal["none", "empty_truth", "either_empty", "both_empty"]
MapProtocol = Literal["biovil", "chexlocalize", "siim"]
Missing = Literal["raise", "empty"]


class ProtocolRules(NamedTuple):
    metrics: tuple[str, ...] = ("accuracy", "mean_iou")  # the command's table
    sets: tuple[str, ...] = ()  # options that the caller may not change
    threshold: float | tuple[float, ...] | Literal["otsu"] = 0.5
    raw_range: tuple[float, float] | None = None  # of maps that are not min-max scaled
    merges_truth: bool = False
    nan_is_outside: bool = False
    missing_predictions: Missing = "raise"
    average: Average = "micro"
    skip: Skip | None = None
    both_empty: float | None = None
    strict: bool = False
    over_cuts: bool = False
    # The predictions that may count against a model where the truth has no mask for them.
    false_regions: tuple[str, ...] = ()

    @property
    def raw(self) -> bool:
        return self.raw_range is not None


PROTOCOLS: Mapping[str | None, ProtocolRules] = {
    None: ProtocolRules(false_regions=("mask", "box")),
    "wang": ProtocolRules(
        ("accuracy", "false_positives", "iobb_accuracy", "iobb_false_positives"),
        sets=("threshold", "top_share", "region", "normalize"),
        threshold=(60 / 255, 180 / 255),
        strict=True,
    ),
    "chexlocalize": ProtocolRules(
        ("mean_iou", "hit_rate"),
        sets=("top_share", "region", "normalize", "interpolation", "align_corners"),
        threshold="otsu",
        missing_predictions="empty",
        average="macro",
        skip="either_empty",
        false_regions=("mask", "map"),
    ),
    "biovil": ProtocolRules(
        ("cnr", "mean_iou"),
        sets=("top_share", "region", "truth_unit"),
        threshold=(0.1, 0.2, 0.3, 0.4, 0.5),
        raw_range=(-1, 1),
        merges_truth=True,
        nan_is_outside=True,
        average="macro",
        over_cuts=True,
    ),
    "siim": ProtocolRules(
        ("mean_dice",),
        sets=("top_share", "region", "truth_unit"),
        raw_range=(0, 1),
        merges_truth=True,
        skip="none",
        both_empty=1.0,
    ),
}


def rules_of(
    protocol: str | None, offered: Collection[str | None] = PROTOCOLS, **changed: bool
) -> ProtocolRules:
    """`changed` says of some options whether the caller gave them."""
    check_choice("protocol", protocol, dict.fromkeys([None, *offered]))
    for name in filter(changed.get, PROTOCOLS[protocol].sets):
        raise InputError(
            f"{option('protocol', protocol)} sets {name} itself. Leave out one of the two.",
            kind="option",
        )
    return PROTOCOLS[protocol]
