"""True and predicted boxes that are ready to be matched, and the Score made from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, warn
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Array, Bools, Ints
from fastcxr.data.boxes import Boxes, with_cohort_of
from fastcxr.data.cohort import StudySample
from fastcxr.data.frame import Frame, frame_settings
from fastcxr.data.image_sizes import IMAGE_SIZE, as_xyxy, image_sizes
from fastcxr.data.metrics import MetricInfo
from fastcxr.data.rows import Rows
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import Measure

Average: TypeAlias = Literal["macro", "micro"]
ImageSize: TypeAlias = float | tuple[float, float] | Mapping[Any, tuple[float, float]]


class CodedBoxes(NamedTuple):
    """The true or the predicted boxes, with their int32 codes."""

    boxes: Boxes
    sample: Array  # boxes meet within a sample: an image, or a phrase on an image
    label: Array

    def only(self, kept: Bools) -> "CodedBoxes":
        return (
            self
            if kept.all()
            else CodedBoxes(self.boxes[kept], self.sample[kept], self.label[kept])
        )


@dataclass(frozen=True, eq=False)
class PreparedBoxes:
    """Boxes that are ready to be matched. Its rows are images."""

    truth: CodedBoxes
    predicted: CodedBoxes
    images: Array
    image_rank: Array  # each row's place in the canonical order of ids, which breaks ties
    row: Array  # of each sample
    labels: tuple[str, ...]  # empty if boxes have none; they then all carry the code 0
    grounded: bool
    image_size: ImageSize | None
    no_finding: int = -1  # that label's code, where it is scored
    notes: tuple[str, ...] = ()
    frame: Frame = Frame()  # noqa: RUF009  (it is frozen)
    cohort: StudySample | None = None

    @property
    def n_classes(self) -> int:
        return max(len(self.labels), 1)

    def noting(self, text: str, kind: str, *, warning: bool = False) -> "PreparedBoxes":
        note = Message(text, kind)
        if warning:
            warn(note)
        return replace(self, notes=(*self.notes, note))

    def average(self, given: Average | None) -> Average:
        check_choice("average", given, ("macro", "micro", None))
        return given or ("micro" if self.grounded else "macro")

    def sizes_of(self, side: CodedBoxes) -> Ints:
        """(boxes, 2): the height and width of each box's image."""
        rows = self.row[side.sample]
        if not isinstance(self.image_size, Mapping):
            return np.broadcast_to(image_sizes(self.image_size, None, 1), (len(rows), 2))
        needed, position = np.unique(rows, return_inverse=True)
        return image_sizes(self.image_size, self.images[needed], len(needed))[position]

    def in_one_frame(self) -> "PreparedBoxes":
        """With both sides in pixels, or failing that both in fractions of the image."""
        if self.image_size is not None:
            return replace(
                self, truth=self._in_pixels(self.truth), predicted=self._in_pixels(self.predicted)
            )
        one, other = self.truth.boxes, self.predicted.boxes
        if one.normalized != other.normalized and len(one) and len(other):
            raise InputError(
                f"Only the {'true' if one.normalized else 'predicted'} boxes are normalized. "
                f"Pass {IMAGE_SIZE}, so that they can be put in pixels."
            )
        return self

    def _in_pixels(self, side: CodedBoxes) -> CodedBoxes:
        if not side.boxes.normalized:
            return side
        scale = np.where(
            (side.label == self.no_finding)[:, None], 1.0, as_xyxy(self.sizes_of(side))
        )
        old = side.boxes
        new = Boxes(
            old.coords * scale, format=old.format, score=old.score, crowd=old.crowd, area=old.area
        )
        return side._replace(boxes=new)

    @cached_property
    def rows(self) -> Rows:
        return with_cohort_of(Rows(len(self.images), self.images, self.images), self.cohort)

    def score(
        self,
        info: MetricInfo,
        measure: Measure,
        average: Average,
        quiet: bool = False,
        **settings: Any,
    ) -> Score:
        settings["average"] = average if self.labels else None
        settings["matched_by"] = "image and phrase" if self.grounded else "image"
        return Score(
            info,
            measure,
            self.rows,
            self.labels,
            settings=settings | frame_settings(self.frame),
            notes=self.notes,
            quiet=quiet,
        )
