"""The overlap of each true region with its prediction, and the metrics that it gives."""

from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import PLAIN, MetricInfo, fraction, metric
from fastcxr.localization.area_scores import false_boxes, mean_ratio, pooled_ratio, share_of_hits
from fastcxr.localization.parameters import SCORING
from fastcxr.localization.points import HIT_RATE, share_of_points
from fastcxr.localization.protocols import Average, Skip
from fastcxr.localization.tuning import TunableCoverage
from fastcxr.localization.wording import OVERLAP_WORDS, at_threshold
from fastcxr.results.bootstrap import Undefined
from fastcxr.results.parameters import RESAMPLING
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.draws import Seed
from fastcxr.stats.formulas import Alternative, Method

IOU_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
IOBB_THRESHOLDS = (0.1, 0.25, 0.5, 0.75, 0.9)

_WANG = "Wang et al. 2017"
_POOLED = """
skip : {"none", "empty_truth", "either_empty", "both_empty"}, optional
    Which rows are left out. By default none, so pixels predicted on a normal image count.
"""

MEAN_IOU = fraction("mean_iou", "Mean IoU", words=OVERLAP_WORDS)
MEAN_IOBB = fraction("mean_iobb", "Mean IoBB", words=OVERLAP_WORDS)
MEAN_DICE = fraction("mean_dice", "Mean Dice", words=OVERLAP_WORDS)
POOLED_IOU = fraction("pooled_iou", "Pooled IoU", words=OVERLAP_WORDS)
POOLED_DICE = fraction("pooled_dice", "Pooled Dice", words=OVERLAP_WORDS)
ACCURACY = fraction(
    "accuracy", "T(IoU) accuracy", words=at_threshold("IoU", "Accuracy"), reference=_WANG
)
IOBB_ACCURACY = fraction(
    "iobb_accuracy", "T(IoBB) accuracy", words=at_threshold("IoBB", "Accuracy"), reference=_WANG
)
FALSE_POSITIVES, IOBB_FALSE_POSITIVES = (
    MetricInfo(
        name,
        f"T({ratio}) average false positives",
        bounds=(0.0, np.inf),
        higher_is_better=False,
        unit=PLAIN,
        words=at_threshold(ratio, "Average false positives"),
        reference=_WANG,
    )
    for name, ratio in [("false_positives", "IoU"), ("iobb_false_positives", "IoBB")]
)


class Overlap(TunableCoverage):
    """How each row of the truth is covered, from `cam_overlap`, `mask_overlap` or `box_overlap`.

    It is immutable, picklable and holds no pixels. Each of its metrics gives a `Score`.

    Attributes
    ----------
    iou, iobb, dice : ndarray of shape (rows,)
        IoBB is the share of the predicted region that is true. Each is 0 without a prediction.
    true_area, predicted_area, intersection : ndarray of shape (rows,)
        Of several candidates, these describe the one with the best IoU.
    image, label, row_ids : ndarray of shape (rows,)
        `image` and `label` are None if the truth has none.
    thresholds : tuple
        The map thresholds that `at` takes.

    Examples
    --------
    >>> import fastcxr as fx
    >>> overlap = fx.mask_overlap([[[1, 1, 0]]], [[[1, 0, 0]]])
    >>> overlap.iou.tolist(), overlap.accuracy(0.5).value
    ([0.5], 1.0)
    """

    @metric(MEAN_IOU, needs="regions")
    @with_parameters(SCORING)
    def mean_iou(
        self,
        *,
        average: Average | None = None,
        skip: Skip | None = None,
        both_empty: float | None = None,
        over_thresholds: bool | None = None,
    ) -> Score:
        """The mean over rows of the intersection over the union.

        Returns
        -------
        Score
            For each label and over all.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.mask_overlap([[[1, 1, 0]]], [[[1, 0, 0]]]).mean_iou().value
        0.5
        """
        return mean_ratio(MEAN_IOU, self, "iou", average, skip, both_empty, over_thresholds)

    @metric(MEAN_IOBB, needs="regions")
    @with_parameters(SCORING)
    def mean_iobb(
        self,
        *,
        average: Average | None = None,
        skip: Skip | None = None,
        both_empty: float | None = None,
        over_thresholds: bool | None = None,
    ) -> Score:
        """The mean over rows of the intersection over the predicted area.

        Returns
        -------
        Score
            For each label and over all.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.mask_overlap([[[1, 1, 0]]], [[[1, 0, 0]]]).mean_iobb().value
        1.0
        """
        return mean_ratio(MEAN_IOBB, self, "iobb", average, skip, both_empty, over_thresholds)

    @metric(MEAN_DICE, needs="regions")
    @with_parameters(SCORING)
    def mean_dice(
        self,
        *,
        average: Average | None = None,
        skip: Skip | None = None,
        both_empty: float | None = None,
        over_thresholds: bool | None = None,
    ) -> Score:
        """The mean over rows of twice the intersection over the sum of both areas.

        Returns
        -------
        Score
            For each label and over all.

        Examples
        --------
        >>> import fastcxr as fx
        >>> masks = [[[1, 0]], [[0, 0]]]
        >>> fx.mask_overlap(masks, masks).mean_dice(both_empty=1).value
        1.0
        """
        return mean_ratio(MEAN_DICE, self, "dice", average, skip, both_empty, over_thresholds)

    @metric(POOLED_IOU, needs="regions")
    @with_parameters(SCORING, _POOLED)
    def pooled_iou(self, *, average: Average | None = None, skip: Skip | None = None) -> Score:
        """The IoU of all rows' pixels together, so that large regions weigh most.

        Returns
        -------
        Score
            For each label and over all.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.mask_overlap([[[1, 1]], [[0, 0]]], [[[1, 0]], [[1, 1]]]).pooled_iou().value
        0.25
        """
        return pooled_ratio(POOLED_IOU, self, "iou", average, skip or "none")

    @metric(POOLED_DICE, needs="regions")
    @with_parameters(SCORING, _POOLED)
    def pooled_dice(self, *, average: Average | None = None, skip: Skip | None = None) -> Score:
        """The Dice of all rows' pixels together, so that large regions weigh most.

        Returns
        -------
        Score
            For each label and over all.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.mask_overlap([[[1, 1]], [[0, 0]]], [[[1, 0]], [[1, 1]]]).pooled_dice().value
        0.4
        """
        return pooled_ratio(POOLED_DICE, self, "dice", average, skip or "none")

    @metric(ACCURACY, needs="iou")
    @with_parameters(SCORING)
    def accuracy(
        self,
        threshold: ArrayLike,
        *,
        strict: bool | None = None,
        average: Average | None = None,
        skip: Skip | None = None,
    ) -> Score:
        """T(IoU): the share of rows whose IoU is at least T.

        Returns
        -------
        Score
            For each label and over all.

        References
        ----------
        Wang et al. (2017), ChestX-ray8, section 4.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.mask_overlap([[[1, 1, 0]]], [[[1, 0, 0]]]).accuracy(0.7).value
        0.0
        """
        return share_of_hits(ACCURACY, self, "iou", threshold, strict, average, skip)

    @metric(IOBB_ACCURACY, needs="iobb")
    @with_parameters(SCORING)
    def iobb_accuracy(
        self,
        threshold: ArrayLike,
        *,
        strict: bool | None = None,
        average: Average | None = None,
        skip: Skip | None = None,
    ) -> Score:
        """T(IoBB): the share of rows whose IoBB is at least T.

        Returns
        -------
        Score
            For each label and over all.

        References
        ----------
        Wang et al. (2017), ChestX-ray8, section 4.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.mask_overlap([[[1, 1, 0]]], [[[1, 0, 0]]]).iobb_accuracy(0.7).value
        1.0
        """
        return share_of_hits(IOBB_ACCURACY, self, "iobb", threshold, strict, average, skip)

    @metric(FALSE_POSITIVES, needs="iou")
    @with_parameters(SCORING)
    def false_positives(self, threshold: ArrayLike, *, strict: bool | None = None) -> Score:
        """Wang's AFP: the predicted boxes whose IoU misses T, over the rows of all labels.

        Returns
        -------
        Score
            For each label. The overall value is their sum.

        References
        ----------
        Wang et al. (2017), ChestX-ray8, section 4.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth, found = (fx.Boxes([[0, 0, 10, h]], format="xywh") for h in (10, 4))
        >>> fx.box_overlap(truth, found).false_positives(0.5).value
        1.0
        """
        return false_boxes(FALSE_POSITIVES, self, "iou", threshold, strict)

    @metric(IOBB_FALSE_POSITIVES, needs="iobb")
    @with_parameters(SCORING)
    def iobb_false_positives(self, threshold: ArrayLike, *, strict: bool | None = None) -> Score:
        """Wang's AFP: the predicted boxes whose IoBB misses T, over the rows of all labels.

        Returns
        -------
        Score
            For each label. The overall value is their sum.

        References
        ----------
        Wang et al. (2017), ChestX-ray8, section 4.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth, found = (fx.Boxes([[0, 0, 10, h]], format="xywh") for h in (10, 4))
        >>> fx.box_overlap(truth, found).iobb_false_positives(0.5).value
        0.0
        """
        return false_boxes(IOBB_FALSE_POSITIVES, self, "iobb", threshold, strict)

    @metric(HIT_RATE, needs="point")
    @with_parameters(SCORING)
    def hit_rate(self, *, average: Average | None = None, tolerance: float = 0) -> Score:
        """The pointing game: the share of rows whose map has its first maximum in the truth.

        Returns
        -------
        Score
            For each label and over all.

        References
        ----------
        Zhang et al. (2016), Top-down neural attention by excitation backprop.

        Examples
        --------
        >>> import fastcxr as fx
        >>> overlap = fx.cam_overlap([[[1, 0, 0]]], [[[0, 0, 1]]])
        >>> overlap.hit_rate().value, overlap.hit_rate(tolerance=3).value
        (0.0, 1.0)
        """
        if self._origin is None or (peak := self._origin.peak) is None:
            raise InputError("The pointing game needs a map's maximum, so use cam_overlap.")
        row = np.flatnonzero(peak[:, 0] >= 0)
        return share_of_points(self._rows, row, peak[row], tolerance, average)

    @with_parameters(RESAMPLING, SCORING)
    def accuracy_table(
        self,
        thresholds: ArrayLike = None,
        *,
        measure: Literal["iou", "iobb"] = "iou",
        strict: bool | None = None,
        average: Average | None = None,
        skip: Skip | None = None,
        groups: ArrayLike = None,
        strata: ArrayLike = None,
        n_resamples: int | None = None,
        rng: Seed = None,
        confidence_level: float | None = None,
        method: Method | None = None,
        alternative: Alternative | None = None,
        simultaneous: bool | None = None,
        undefined: Undefined | None = None,
        n_threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> Table:
        """The papers' table of accuracy, by label and T.

        Giving any option of resampling, such as `groups` or `rng`, adds intervals.

        Parameters
        ----------
        thresholds : list of float, optional
            T. The default is 0.1 to 0.7 for IoU, and 0.1, 0.25, 0.5, 0.75 and 0.9 for IoBB.
        measure : {"iou", "iobb"}, default "iou"
            What is compared with T.

        Returns
        -------
        Table
            A row for each label and T.

        Examples
        --------
        >>> import fastcxr as fx
        >>> table = fx.mask_overlap([[[1, 1, 0]]], [[[1, 0, 0]]]).accuracy_table([0.3, 0.7])
        >>> [row["value"] for row in table.rows]
        [1.0, 0.0]
        """
        check_choice("measure", measure, ("iou", "iobb"))
        accuracy = self.accuracy if measure == "iou" else self.iobb_accuracy
        usual = IOU_THRESHOLDS if measure == "iou" else IOBB_THRESHOLDS
        levels = usual if thresholds is None else thresholds
        score = accuracy(levels, strict=strict, average=average, skip=skip)
        options: dict[str, Any] = {"groups": groups, "strata": strata, "rng": rng}
        options |= {"n_resamples": n_resamples, "confidence_level": confidence_level}
        options |= {"method": method, "alternative": alternative, "simultaneous": simultaneous}
        options |= {"undefined": undefined, "n_threads": n_threads, "executor": executor}
        options |= {"progress": progress}
        given = {name: value for name, value in options.items() if value is not None}
        scores = map(score.at, score.thresholds)
        return Table.concat([one.bootstrap(**given) if given else one for one in scores])

    def to_table(self) -> Table:
        """The mean IoU of each label, at each map threshold if there are several.

        Returns
        -------
        Table
            What printing the overlap shows.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.mask_overlap([[[1, 1, 0]]], [[[1, 0, 0]]]).to_table().rows[0]["value"]
        0.5
        """
        if len(self.thresholds) < 2:
            return self.mean_iou().to_table()
        return Table.concat(
            [self.at(t).mean_iou().to_table().with_columns(threshold=t) for t in self.thresholds]
        )
