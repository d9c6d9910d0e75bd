"""Predictions for which the true masks have no row: on normal images, or on unscored ones."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.errors import check_choice
from fastcxr._runtime.ids import locate
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.data.image_sizes import image_sizes
from fastcxr.localization.masks import Masks
from fastcxr.localization.names import describe, spelled_like
from fastcxr.localization.truth import shared_keys

MissingTruth = Literal["raise", "empty", "drop"]


class Unlisted(NamedTuple):
    positions: Ints  # among the predictions
    image: Array
    label: Array | None

    @classmethod
    def of(cls, truth: object, images: Array | None, labels: Array | None) -> "Unlisted":
        """From the image and label of each prediction. Only the truth's own labels count."""
        if not isinstance(truth, Masks) or truth._listed[0] is None or images is None:
            return cls(np.arange(0), np.array([], str), None)
        true_images, true_labels = truth._listed
        assert true_images is not None
        columns, scored = [(true_images, images)], np.ones(len(images), bool)
        if labels is None or true_labels is None or truth.label is None:
            labels = None
        else:
            labels = spelled_like(labels, truth.label)[0]
            columns.append((true_labels, labels))
            scored = locate(labels, np.unique(truth.label)) >= 0
        true, predicted = shared_keys(columns, len(true_images), len(images))
        found = np.flatnonzero(scored & ~np.isin(predicted, true))
        return cls(found, images[found], None if labels is None else labels[found])

    def added_to(self, truth: Masks, image_size: ArrayLike, sizes: Ints | None = None) -> Masks:
        """The truth with an empty mask for each, as large as the user says or else as `sizes`."""
        if truth.image is None or not len(self.positions):
            return truth
        if image_size is not None:
            sizes = image_sizes(image_size, self.image, len(self.image))
        usual = truth.image_size.max(axis=0)
        sizes = np.tile(usual, (len(self.image), 1)) if sizes is None else sizes
        size_of = dict(zip(self.image.astype(str).tolist(), sizes, strict=True))
        size_of |= dict(zip(truth.image.astype(str).tolist(), truth.image_size, strict=True))
        images = self.image.astype(str).tolist()
        if self.label is not None:
            keys = list(zip(images, self.label.astype(str).tolist(), strict=True))
        else:
            labels = [None] if truth.label is None else np.unique(truth.label).astype(str).tolist()
            keys = [(image, label) for image in images for label in labels]
        return truth._with_empty({key: size_of[key[0]] for key in keys})

    def doubt(self, what: str, predicts: Callable[[int], bool]) -> Message | None:
        """The error for a score that counts false regions, if one of these may be such a one."""
        first = next((at for at, one in enumerate(self.positions) if predicts(int(one))), None)
        if first is None:
            return None
        more = f", nor have {len(self.positions) - 1:,} more" if len(self.positions) > 1 else ""
        return Message(
            f"{describe(f'predicted {what}', first, self.image, self.label)} has no true mask"
            f"{more}. Choose:\n"
            f"  If the finding is absent there: {option('missing_truth', 'empty')}\n"
            f"  If those are not to be scored: {option('missing_truth', 'drop')}",
            "no_truth",
        )


def check_missing_truth(rule: str) -> None:
    check_choice("missing_truth", rule, get_args(MissingTruth))
