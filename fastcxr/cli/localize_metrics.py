"""Which scores `fastcxr localize` takes from each overlap, and the library's words as flags."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fastcxr._runtime.errors import InputError, check_fraction
from fastcxr.cli.options import check_flag_is_used
from fastcxr.localization import Overlap
from fastcxr.localization.overlap import IOBB_THRESHOLDS, IOU_THRESHOLDS
from fastcxr.stats.score import Score

_BY_IOU = ("accuracy", "false_positives")
_BY_IOBB = ("iobb_accuracy", "iobb_false_positives")
_PLAIN = ("mean_iou", "mean_iobb", "mean_dice", "hit_rate")
METRICS = (*_BY_IOU, *_BY_IOBB, *_PLAIN)

_FLAGS = {"format": "box-format", "normalized": "box-units"}
_COLUMN = re.compile(r"(?<= )(image|label|score)=(?=[ .,])")
_KEYWORD = re.compile(
    r"(?<![\w-])(image_size|images|labels|threshold|top_share|normalized?|protocol|region|"
    r"connectivity|interpolation|align_corners|resize|crop|pixel_rule|truth_unit|"
    r"missing_predictions|candidates|format|average|skip)=('[\w-]*'|True|None|\(height, width\))?"
)


@dataclass(frozen=True)
class Metrics:
    names: list[str]
    iou_thresholds: list[float]
    iobb_thresholds: list[float]
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        for name in ("iou_thresholds", "iobb_thresholds"):
            for threshold in getattr(self, name):
                check_fraction(name, threshold)

    def scores(self, overlaps: Mapping[str, Overlap]) -> dict[str, list[Score]]:
        names = self.names or self._usual([overlap.settings for overlap in overlaps.values()])
        for option, given, users in [
            ("iou_thresholds", self.iou_thresholds, _BY_IOU),
            ("iobb_thresholds", self.iobb_thresholds, _BY_IOBB),
            ("strict", self.options["strict"], (*_BY_IOU, *_BY_IOBB)),
        ]:
            if given:
                check_flag_is_used(option, users, names)
        return {
            model: [score for name in names for score in self._of(overlap, name)]
            for model, overlap in overlaps.items()
        }

    def _usual(self, settings: list[Mapping[str, Any]]) -> list[str]:
        if settings[0]["protocol"] == "wang":
            return [*_BY_IOU, *_BY_IOBB]
        names = ["accuracy", "mean_iou"]
        if settings[0]["protocol"] == "chexlocalize":
            names = [
                "mean_iou",
                *["hit_rate"] * all(one["prediction"] == "map" for one in settings),
            ]
        asked = {"accuracy": self.iou_thresholds, "iobb_accuracy": self.iobb_thresholds}
        return list(dict.fromkeys([*names, *filter(asked.__getitem__, asked)]))

    def _of(self, overlap: Overlap, name: str) -> list[Score]:
        method = getattr(overlap, name)
        taken = inspect.signature(method).parameters
        options = {key: value for key, value in self.options.items() if key in taken}
        if name in _PLAIN:
            return [method(**options)]
        if name in _BY_IOU:
            score = method(self.iou_thresholds or IOU_THRESHOLDS, **options)
        else:
            score = method(self.iobb_thresholds or IOBB_THRESHOLDS, **options)
        return [score.at(threshold) for threshold in score.thresholds]


def _as_flag(found: re.Match[str]) -> str:
    name, value = found[1], (found[2] or "").strip("'")
    if found.string.startswith(", '", found.end()):  # the first of several choices
        value = found[2] or ""
    shown = {"True": "fractions" * (name == "normalized"), "None": "none", "(height, width)": "H,W"}
    typed_next = not value and found.string[found.end() :][:1].isalnum()
    flag = f"--{_FLAGS.get(name, name.replace('_', '-'))} {shown.get(value, value)}"
    return flag if typed_next else flag.rstrip()


@contextmanager
def with_flags() -> Iterator[None]:
    """Errors name the command's flags, and not the keywords that they stand for."""
    try:
        yield
    except InputError as error:
        message = _COLUMN.sub(r"a column of \1s", str(error))
        raise InputError(_KEYWORD.sub(_as_flag, message)) from None
