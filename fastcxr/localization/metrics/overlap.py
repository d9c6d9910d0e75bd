"""`Overlap`: each row's true, predicted and shared area, and the metrics that they give."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal, Self, get_args

import numpy as np

from fastcxr._runtime.arrays import frozen
from fastcxr._runtime.errors import InputError, check_choice, check_fraction, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import PLAIN, MetricInfo, fraction, metric
from fastcxr.data.per_label import names_labels
from fastcxr.localization.maps.cutting import by_label
from fastcxr.localization.metrics.candidates import Candidates, MapOrigin, Ratio
from fastcxr.localization.metrics.points import HIT_RATE, share_of_points
from fastcxr.localization.metrics.scoring import (
    EMPTY_TRUTH,
    ScoredRows,
    as_fractions,
    reaches,
    with_count,
)
from fastcxr.localization.metrics.tuning import (
    CUTOFFS,
    choose_levels,
    cross_fitted,
    probability_by_row,
)
from fastcxr.localization.protocols import Average, Skip
from fastcxr.localization.wording import OVERLAP_WORDS, SCORING, at_threshold
from fastcxr.results.score import Score
from fastcxr.results.table import Table, Tabular
from fastcxr.stats.engine.draws import Seed
from fastcxr.stats.engine.measure import Values, ratio
from fastcxr.stats.engine.sums import RowSums, Term, mean_of_first
from fastcxr.stats.options import RESAMPLING, Alternative, Method, Undefined

_FOLDS = """
groups : array-like, mapping or "image", optional
    Each row's patient, or a mapping from image id; by default, those that the truth knows. If the
    result is used on these same rows, each of five folds of patients is scored at the choice of
    the other four. `dict(result)` is not.
rng : int, default 0
    Seeds those folds.
"""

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

_WHY_SKIPPED = {
    "none": "",
    "empty_truth": EMPTY_TRUTH,
    "either_empty": "the true or the predicted region is empty",
    "both_empty": "the true and the predicted region are both empty",
}


class Overlap(Tabular):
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

    true_area: Floats
    thresholds: tuple[float, ...]
    settings: Mapping[str, Any]
    notes: tuple[Message, ...]

    _rows: ScoredRows
    _candidates: tuple[Candidates, ...]  # at each threshold
    _origin: MapOrigin | None

    def __init__(
        self,
        rows: ScoredRows,
        candidates: Sequence[Candidates],
        *,
        thresholds: tuple[float, ...] = (),
        origin: MapOrigin | None = None,
    ) -> None:
        self._set(_rows=rows, _candidates=tuple(candidates), _origin=origin, thresholds=thresholds)
        self._set(true_area=rows.true_area, settings=rows.settings, notes=rows.notes)

    def __len__(self) -> int:
        return self._rows.truth.n

    @property
    def image(self) -> Array | None:
        return _read_only(self._rows.truth.image)

    @property
    def label(self) -> Array | None:
        return _read_only(self._rows.truth.label)

    @property
    def row_ids(self) -> Array:
        return frozen(self._rows.rows.names.view())

    @property
    def iou(self) -> Floats:
        return self._per_row("iou")

    @property
    def iobb(self) -> Floats:
        return self._per_row("iobb")

    @property
    def dice(self) -> Floats:
        return self._per_row("dice")

    @property
    def predicted_area(self) -> Floats:
        return self._of_best(self._predictions.area)

    @property
    def intersection(self) -> Floats:
        return self._of_best(self._predictions.shared)

    @property
    def _is_empty(self) -> Bools:
        return np.asarray(self._predictions.best(self._predictions.area, len(self)) == 0)

    @property
    def _predictions(self) -> Candidates:
        """The predicted regions, which must be those of a single threshold."""
        if len(self._candidates) > 1:
            raise InputError(
                f"The maps were cut at several thresholds ({listing(self.thresholds, 12)}). "
                f"Pick one first, as in .at({self.thresholds[0]:g}). Means of IoU or Dice also "
                f"take {option('over_thresholds', True)}."
            )
        return self._candidates[0]

    def _per_row(self, kind: Ratio) -> Floats:
        return frozen(
            self._predictions.best(self._predictions.ratios(kind, self.true_area), len(self))
        )

    def _of_best(self, values: Floats) -> Floats:
        """For each row, the value of its candidate with the best IoU."""
        order = np.lexsort(
            (self._predictions.area, self._predictions.ratios("iou", self.true_area))
        )[::-1]
        rows, first = np.unique(self._predictions.row[order], return_index=True)
        chosen = np.zeros(len(self))
        chosen[rows] = values[order[first]]
        return frozen(chosen)

    def at(self, threshold: float | Mapping[Any, float]) -> Self:
        """The overlap at one of its `thresholds`, or at one for each label.

        Parameters
        ----------
        threshold : float or mapping
            One of `thresholds`, or {label: one of them}.

        Returns
        -------
        Overlap
            As if the maps had been cut there alone. What `choose_thresholds` gave for these
            rows is cross-fitted.

        Examples
        --------
        >>> import fastcxr as fx
        >>> swept = fx.cam_overlap([[[0, 0, 1]]], [[[0, 0.5, 1]]], threshold=[0.25, 0.75])
        >>> swept.at(0.25).iou.tolist(), swept.at(0.75).iou.tolist()
        ([0.5], [1.0])
        """
        recorded: Any = None
        rows = self._rows
        if isinstance(threshold, Mapping) or names_labels(threshold):
            wanted, recorded = by_label(threshold, "threshold", self.label)
            if (held_out := cross_fitted(threshold, rows.truth)) is not None:
                wanted = held_out.by_row
                rows = rows.adding(**held_out.settings)
        else:
            wanted = np.full(len(self), float(threshold))
        close = np.abs(wanted[:, None] - np.array(self.thresholds)) <= 1e-9
        if not (known := close.any(axis=1)).all():
            raise InputError(
                f"The maps were not cut at {wanted[np.argmin(known)]:g}. The thresholds to "
                f"choose from: {listing(self.thresholds, 20) or 'none'}."
            )
        level = close.argmax(axis=1)
        kept = [found.where(level[found.row] == k) for k, found in enumerate(self._candidates)]
        single = () if recorded else (self.thresholds[level[0]],)
        setting = "top_share" if "top_share" in self.settings else "threshold"
        assert self._origin is not None
        cuts = np.take_along_axis(self._origin.cuts, level[:, None], axis=1)
        return type(self)(
            rows.adding(**{setting: single[0] if single else recorded}),
            [Candidates.join(kept)],
            thresholds=single,
            origin=self._origin._replace(cuts=cuts),
        )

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
        return self._mean_ratio(MEAN_IOU, "iou", average, skip, both_empty, over_thresholds)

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
        return self._mean_ratio(MEAN_IOBB, "iobb", average, skip, both_empty, over_thresholds)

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
        return self._mean_ratio(MEAN_DICE, "dice", average, skip, both_empty, over_thresholds)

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
        return self._pooled_ratio(POOLED_IOU, "iou", average, skip or "none")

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
        return self._pooled_ratio(POOLED_DICE, "dice", average, skip or "none")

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
        return self._share_of_hits(ACCURACY, "iou", threshold, strict, average, skip)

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
        return self._share_of_hits(IOBB_ACCURACY, "iobb", threshold, strict, average, skip)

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
        return self._false_boxes(FALSE_POSITIVES, "iou", threshold, strict)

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
        return self._false_boxes(IOBB_FALSE_POSITIVES, "iobb", threshold, strict)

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

    @with_parameters(_FOLDS)
    def choose_thresholds(
        self, *, iou_threshold: float | None = None, groups: ArrayLike = None, rng: int = 0
    ) -> dict[str, float]:
        """For each label, the one of `thresholds` with the best mean IoU; the first, on a tie.

        A missed finding counts as 0 here under every protocol, or the best threshold would be the
        one that skips most rows. Under "siim", two empty masks count as 1.

        Parameters
        ----------
        iou_threshold : float, optional
            Choose by the accuracy at this T instead.

        Returns
        -------
        dict
            From label to threshold, for `cam_overlap` on the test data.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth = fx.Masks([[[0, 0, 1]]], label="Mass")
        >>> fx.cam_overlap(truth, [[[0, 0.5, 1]]], threshold=[0.25, 0.75]).choose_thresholds()
        {'Mass': 0.75}
        """
        if len(self.thresholds) < 2 or self.label is None:
            raise InputError(
                "Choosing needs a truth with labels, and maps cut at several thresholds, as by "
                f"{option('threshold', [0.1, 0.2, 0.3])}."
            )
        by_level = []
        for threshold in self.thresholds:
            cut = self.at(threshold)
            values: Any = cut.iou
            if iou_threshold is not None:
                values = reaches(
                    values, as_fractions(iou_threshold), self._rows.protocol_rules.strict
                )[:, 0]
            elif (both_empty := self._rows.protocol_rules.both_empty) is not None:
                values = np.where(cut._is_empty & (self.true_area == 0), both_empty, values)
            by_level.append(values)
        table = np.column_stack(by_level)
        return choose_levels(
            self._rows, self.thresholds, lambda some: table[some].sum(axis=0), groups, rng
        )

    @with_parameters(_FOLDS)
    def choose_cutoffs(
        self,
        probabilities: ArrayLike,
        *,
        cutoffs: ArrayLike = CUTOFFS,
        groups: ArrayLike = None,
        rng: int = 0,
    ) -> dict[str, float]:
        """For each label, the probability below which to predict nothing, as CheXlocalize tunes it.

        The best is the first with the greatest mean IoU over the rows where either region is not
        empty. So the truth must list images without the finding, as empty masks.

        Parameters
        ----------
        probabilities : array-like, mapping or data frame
            The model's probability for each map, in the maps' layout or keyed as maps may be.
            A data frame has image ids, and a column for each finding or a row for each map.
        cutoffs : list of float, default 0 to 0.8 in steps of 0.1
            Those to try.

        Returns
        -------
        dict
            From label to cut-off, for the `cutoff` of `cam_overlap` on the test data.

        References
        ----------
        Saporta et al. (2022), Benchmarking saliency methods for chest X-ray interpretation.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth = fx.Masks([[[0, 1]], [[0, 0]]], label="Mass")
        >>> fx.cam_overlap(truth, [[[0, 1]]] * 2).choose_cutoffs([0.9, 0.25])
        {'Mass': 0.3}
        """
        origin, rows = self._origin, self._rows
        if self.label is None or origin is None or "gated" in rows.tallies:
            raise InputError(
                "Choosing needs a truth with labels, and maps that were scored without "
                f"{option('cutoff')} or a gate."
            )
        rows.check_false_regions_are_known()
        positive = self.true_area > 0
        used = ~rows.placed.hidden
        if positive[used].all():
            raise InputError(
                "A cut-off only helps on images without the finding, and the truth lists none. "
                "Pass true masks that include the empty ones, or if the maps include those images, "
                f"{option('missing_truth', 'empty')}."
            )
        tried = as_fractions(cutoffs, "cutoffs")
        probability = probability_by_row(probabilities, rows.truth, origin.shape, origin.positions)
        kept = ~self._is_empty[:, None] & (probability[:, None] >= np.array(tried))
        iou = self.iou[:, None] * kept
        counted = kept | positive[:, None]

        def mean_iou(some: Bools) -> Floats:
            """1 for nothing to find, and nothing predicted."""
            return ratio(iou[some].sum(axis=0), counted[some].sum(axis=0), 1.0)

        return choose_levels(rows, tried, mean_iou, groups, rng)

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

    def _mean_ratio(
        self,
        info: MetricInfo,
        kind: Ratio,
        average: Average | None,
        skip: Skip | None,
        both_empty: float | None,
        over_thresholds: bool | None,
    ) -> Score:
        """The mean over rows, and then over the cuts of the maps if there are several."""
        rows = self._rows
        cuts = [self]
        over = rows.protocol_rules.over_cuts if over_thresholds is None else over_thresholds
        if over and len(self.thresholds) > 1:
            rows = rows.adding(over_thresholds=True)
            cuts = [self.at(threshold) for threshold in self.thresholds]
        skip = _skip_rule(rows, skip or (None if both_empty is None else "none"))
        empty: Any = np.column_stack([cut._is_empty for cut in cuts])
        skipped: Any = _skipped_rows(skip, rows.true_area[:, None] == 0, empty)
        values = np.column_stack([cut._per_row(kind) for cut in cuts])
        neither = (rows.true_area == 0)[:, None] & empty & ~skipped & ~rows.placed.hidden[:, None]
        if both_empty is not None and skip != "none":
            raise InputError(
                f"{option('skip', skip)} leaves out the rows that {option('both_empty')} is for. "
                "Pass one of the two.",
                kind="option",
            )
        both_empty = rows.protocol_rules.both_empty if both_empty is None else both_empty
        if both_empty is not None:
            values[neither] = both_empty = check_fraction("both_empty", both_empty)
            rows = rows.adding(both_empty=both_empty)
        elif count := neither.any(axis=1).sum():
            remedy = option("both_empty", 1)
            note = f"{count:,} rows score 0 where both regions are empty. See {remedy}."
            rows = rows.adding(notes=[Message(note, "both_empty")])
        formula = mean_of_first if len(cuts) == 1 else _mean_of_means
        sums = RowSums(np.hstack([values * ~skipped, ~skipped]), formula)
        rows = rows.adding(tallies={"empty": empty.all(axis=1)}).with_skip(skip)
        return rows.score(info, sums, average, {_WHY_SKIPPED[skip]: skipped.all(axis=1)})

    def _pooled_ratio(
        self, info: MetricInfo, kind: Ratio, average: Average | None, skip: Skip
    ) -> Score:
        """Areas are summed over the rows before they are divided."""
        shared = self.intersection
        both = self.true_area + self.predicted_area
        statistics = np.column_stack([shared, both - shared if kind == "iou" else both / 2])
        sums = RowSums(statistics, undefined_when="every true and predicted region is empty")
        return self._score(info, self._rows, sums, average, skip)

    def _share_of_hits(
        self,
        info: MetricInfo,
        kind: Ratio,
        threshold: ArrayLike,
        strict: bool | None,
        average: Average | None,
        skip: Skip | None,
    ) -> Score:
        levels, rows = _with_iou_thresholds(self._rows, threshold, strict)
        hits = reaches(self._per_row(kind), levels, rows.settings["strict"])
        return self._score(info, rows, _sums_by_threshold(RowSums, hits, levels), average, skip)

    def _false_boxes(
        self, info: MetricInfo, kind: Ratio, threshold: ArrayLike, strict: bool | None
    ) -> Score:
        """Count the predicted boxes that reach T with no true box."""
        boxes = self._predictions
        if boxes.boxes is None:
            raise InputError(
                f"False positives are counted in boxes. Use {option('protocol', 'wang')}, a "
                f"{option('region')} that gives boxes, or predicted boxes."
            )
        levels, rows = _with_iou_thresholds(self._rows, threshold, strict)
        matched = reaches(boxes.ratios(kind, self.true_area), levels, rows.settings["strict"])
        false = np.column_stack([boxes.unmatched(one, len(self)) for one in matched.T])
        sums = _sums_by_threshold(FalsePositives, false, levels)
        return self._score(info, rows, sums, "micro", rows.skip_by_truth)

    def _score(
        self,
        info: MetricInfo,
        rows: ScoredRows,
        sums: RowSums,
        average: Average | None,
        skip: Skip | None,
    ) -> Score:
        skip = _skip_rule(rows, skip)
        empty = self._is_empty
        skipped = {_WHY_SKIPPED[skip]: _skipped_rows(skip, rows.true_area == 0, empty)}
        rows = rows.adding(tallies={"empty": empty}).with_skip(skip)
        return rows.score(info, sums, average, skipped)


def _mean_of_means(sums: Floats) -> Floats:
    totals, counts = np.split(sums, 2, axis=-1)
    means: Floats = ratio(totals, counts).mean(axis=-1)
    return means


class FalsePositives(RowSums):
    """A label's false boxes over the rows of all labels, so that the labels add up."""

    def terms(self) -> Iterator[Term]:
        yield from super().terms()
        yield np.flatnonzero(self.statistics[:, 1]), None

    def _totals(self) -> Floats:
        return np.append(super()._totals(), np.count_nonzero(self.statistics[:, 1]))

    def formula(self, sums: Floats) -> Values:
        false = sums[:, :-1:2]
        rows = sums[:, -1]
        per_label = ratio(false[:, : self.n_labels], rows[:, None])
        return Values(per_label, pooled=ratio(np.ascontiguousarray(false).sum(axis=1), rows))


def _with_iou_thresholds(
    rows: ScoredRows, threshold: ArrayLike, strict: bool | None
) -> tuple[tuple[float, ...], ScoredRows]:
    levels = as_fractions(threshold)
    strict = rows.protocol_rules.strict if strict is None else bool(strict)
    if len(levels) == 1:
        return levels, rows.adding(strict=strict, at=levels[0])
    return levels, rows.adding(strict=strict, mean_over=list(levels))


def _sums_by_threshold(kind: type[RowSums], values: Array, levels: tuple[float, ...]) -> RowSums:
    each = {level: with_count(hits) for level, hits in zip(levels, values.T, strict=True)}
    return kind(with_count(values.mean(axis=1)), by_threshold=each)


def _skip_rule(rows: ScoredRows, skip: Skip | None) -> Skip:
    check_choice("skip", skip, (*get_args(Skip), None))
    skip = skip or rows.usual_skip
    if skip in ("none", "both_empty"):
        rows.check_false_regions_are_known()
    return skip


def _skipped_rows(skip: Skip, no_truth: Bools, empty: Bools) -> Bools:
    rules = {
        "empty_truth": no_truth,
        "either_empty": no_truth | empty,
        "both_empty": no_truth & empty,
    }
    return np.broadcast_to(rules.get(skip, False), empty.shape)


def _read_only(ids: Array | None) -> Array | None:
    return None if ids is None else frozen(ids.view())
