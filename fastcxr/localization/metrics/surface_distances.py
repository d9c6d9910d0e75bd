"""`surface_distances`: how far the outline of each predicted mask lies from the true one."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from fastcxr._runtime.arrays import as_floats, frozen
from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.threads import map_threads, thread_count
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Progress
from fastcxr.data.boxes import Boxes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.frame import Frame
from fastcxr.data.metrics import MetricInfo, fraction, made_from, metric
from fastcxr.data.per_label import names_labels, numbers_per_label
from fastcxr.data.wording import Words, amount, joined, without
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.matching import MissingTruth
from fastcxr.localization.inputs.spacing import spacing_by_row, spacing_setting
from fastcxr.localization.inputs.truth import PixelRule, TruthUnit
from fastcxr.localization.maps.alignment import CONTINUOUS_NEEDS_BOXES
from fastcxr.localization.maps.edges import edge_distances
from fastcxr.localization.maps.mask_pairing import pair_masks, predicted_regions
from fastcxr.localization.maps.scan import ScanWorkers
from fastcxr.localization.metrics.scoring import EMPTY_TRUTH, ScoredRows, with_count
from fastcxr.localization.protocols import PROTOCOLS, Average, Missing, Skip
from fastcxr.localization.wording import MAPS, SCORING, UNCUT_WORDS
from fastcxr.results.score import Score
from fastcxr.results.table import Table, Tabular
from fastcxr.stats.engine.measure import Values
from fastcxr.stats.engine.sums import RowSums
from fastcxr.stats.engine.support import Bounds, Patients, Support

MEDPY = "medpy"

# Three pixels of 0.1 mm compute to just over a tolerance of 0.3 mm.
_ROUNDING = 1e-9
_WORK_PER_RUN = 100  # in simple operations, for the choice of threads
# Set by simulation, with `python -m benchmarks.coverage distances --tuning`.
_BEYOND_THE_LARGEST = 10
_UNSEEN_MISS_FADES = (60, 175)  # between these numbers of patients
_MOST_DIAGONALS = 2  # so that a quarter of a patient weighs as half of one who is missed


def _spacing_words(spacing: Any) -> str:
    if isinstance(spacing, list | tuple):
        return f"pixels of {spacing[0]:g} by {spacing[1]:g} mm"
    return "each image's own pixel spacing" if spacing else ""


def _tolerance_words(tolerance: Any) -> str:
    if isinstance(tolerance, Mapping):
        each = (f"{amount(limit)} for {label}" for label, limit in tolerance.items())
        return f"tolerances of {joined(each)}"
    return f"a tolerance of {amount(tolerance)}"


_WORDS: Words = {
    **without(UNCUT_WORDS, "tolerance"),
    "unit": {"mm": "distances in millimetres", "pixels": "distances in pixels"},
    "spacing": _spacing_words,
    "directions": {
        "larger": "the larger of the two directions",
        "pooled": "both directions pooled",
    },
    "tolerance": _tolerance_words,
    "one_empty": {
        "diagonal": "the image's diagonal where one mask is empty",
        "zero": "0 where one mask is empty",
    },
}
_SKIP = """
skip : {"both_empty", "empty_truth", "either_empty", "none"}, optional
    Which rows are left out. Those with two empty masks always are, and by default no others. With
    "either_empty", as in MONAI, a model gains by missing the cases that it finds hard.
"""
_DISTANCE: dict[str, Any] = {"bounds": (0.0, math.inf), "higher_is_better": False}

HAUSDORFF = MetricInfo(
    "hausdorff",
    "Hausdorff distance",
    phrase="Hausdorff distance",
    unit="pixels",
    words=_WORDS,
    **_DISTANCE,
)
HD95 = MetricInfo("hd95", "HD95", unit="pixels", words=_WORDS, **_DISTANCE)
ASSD = MetricInfo("assd", "ASSD", unit="pixels", words=_WORDS, **_DISTANCE)
SURFACE_DICE = fraction("surface_dice", "Surface Dice", words=_WORDS)


@with_parameters(MAPS)
def surface_distances(
    truth: Boxes | Masks | ArrayLike,
    masks: Masks | ArrayLike,
    *,
    spacing: ArrayLike | Mapping[Any, Any] = None,
    classes: Mapping[int, Any] | ArrayLike = None,
    image_size: ArrayLike = None,
    frame: Frame | None = None,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    protocol: Literal["medpy", "chexlocalize", "siim"] | None = None,
    pixel_rule: PixelRule = "center",
    truth_unit: TruthUnit = "each",
    missing_predictions: Missing | None = None,
    missing_truth: MissingTruth = "raise",
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> "SurfaceDistances":
    """Measure the distances between the outlines of predicted and true masks.

    An outline is the pixels of a mask that have a 4-neighbour outside the mask or the image.
    Distances run between the centres of pixels. The values are MONAI's, except for empty masks.

    Parameters
    ----------
    masks : Masks, array-like of shape (masks, h, w) or (images, classes, h, w), list or mapping
        As for `mask_overlap`, which pairs them with the truth in the same way.
    spacing : float, (row, column), mapping, data frame or array-like, optional
        The size of a pixel of the true masks, in millimetres. If it varies, pass a mapping from
        image id; an array of shape (images, 1) or (images, 2), in the truth's order; or a data
        frame with the columns `image` and `spacing`, or `row_spacing` and `column_spacing`.
        Without it, distances are in pixels.
    classes : mapping or list, optional
        The arrays, of the truth too, hold class indexes: `{1: "Lung", 2: "Heart"}`, or the
        indexes alone. Each class is a label, but one whose name is None is background, as is 0
        unless it is named. Either side may be one-hot instead, as (images, classes, h, w), and the
        index is then the channel. Three-dimensional volumes are refused.
    protocol : {"medpy", "chexlocalize", "siim"}, optional
        With "medpy", a Hausdorff percentile is that of both directions pooled, as in MedPy's
        `hd95`. The others take the rows and the average as `mask_overlap` does.

    Returns
    -------
    SurfaceDistances
        The distances of each row, whose methods give the metrics.

    Examples
    --------
    >>> edges = surface_distances([[[1, 1, 0, 0]]], [[[1, 1, 1, 1]]], spacing=0.5)
    >>> edges.hausdorff().value, edges.assd().value
    (1.0, 0.25)
    """
    check_choice("protocol", protocol, (None, MEDPY, "chexlocalize", "siim"))
    if pixel_rule == "continuous":
        raise InputError(CONTINUOUS_NEEDS_BOXES)
    aligned = pair_masks(
        truth,
        masks,
        classes=classes,
        image_size=image_size,
        frame=frame,
        images=images,
        labels=labels,
        protocol=None if protocol == MEDPY else protocol,
        pixel_rule=pixel_rule,
        truth_unit=truth_unit,
        missing_predictions=missing_predictions,
        missing_truth=missing_truth,
        n_threads=n_threads,
    )
    n_rows = aligned.truth.n
    by_row = spacing_by_row(1 if spacing is None else spacing, aligned.truth.image, n_rows)
    settings: dict[str, Any] = {"protocol": protocol, "unit": "pixels"}
    if spacing is not None:
        settings |= {"unit": "mm", "spacing": spacing_setting(spacing, by_row)}
    seen, predicted = predicted_regions(aligned, ScanWorkers(n_threads, executor, progress))
    rows = ScoredRows.of_maps(aligned, seen, settings)
    true = rows.placed.regions
    work = _WORK_PER_RUN * (len(true.rects) + len(predicted.rects))
    distances = map_threads(
        lambda row: edge_distances(true.one(row), predicted.one(row), by_row[row]),
        range(n_rows),
        thread_count(n_threads, elements=work),
    )
    rows = rows.adding(tallies={"empty": np.diff(predicted.starts) == 0})
    return SurfaceDistances(rows, distances, np.hypot(*(aligned.sizes * by_row).T))


class SurfaceDistances(Tabular):
    """The distances between each row's two outlines, from `surface_distances`.

    It is immutable and picklable, and holds a number for each pixel of the outlines. Each of its
    metrics gives a `Score`: the mean over rows.

    Where one mask is empty, as for a missed organ, a distance is the image's diagonal and surface
    Dice is 0, so a model cannot gain by finding less. A row with two empty masks is left out. The
    notes count both kinds.

    The upper limit of a distance's interval allows for a failure that the test set happens to lack,
    so below about 150 patients it lies well above the mean.

    Attributes
    ----------
    unit : str
        "mm", or "pixels" if no spacing was given.
    image, label, row_ids : ndarray of shape (rows,)
        `image` and `label` are None if the truth has none.

    Examples
    --------
    >>> import fastcxr as fx
    >>> edges = fx.surface_distances([[[1, 0, 0]]], [[[0, 0, 1]]])
    >>> edges.hausdorff().value, edges.unit
    (2.0, 'pixels')
    """

    unit: str
    settings: Mapping[str, Any]
    notes: tuple[Message, ...]

    _rows: ScoredRows
    _distances: Sequence[tuple[Floats, Floats]]  # both directions, sorted; empty if a mask is
    _diagonals: Floats

    def __init__(
        self, rows: ScoredRows, distances: Sequence[tuple[Floats, Floats]], diagonals: Floats
    ) -> None:
        self._set(_rows=rows, _distances=tuple(distances), _diagonals=diagonals)
        self._set(unit=rows.settings["unit"], settings=rows.settings, notes=rows.notes)

    def __len__(self) -> int:
        return self._rows.truth.n

    @property
    def image(self) -> Array | None:
        ids = self._rows.truth.image
        return None if ids is None else frozen(ids.view())

    @property
    def label(self) -> Array | None:
        names = self._rows.truth.label
        return None if names is None else frozen(names.view())

    @property
    def row_ids(self) -> Array:
        return frozen(self._rows.rows.names.view())

    @metric(HD95, needs="outlines")
    @metric(HAUSDORFF, needs="outlines")
    @with_parameters(SCORING, _SKIP)
    def hausdorff(
        self, percentile: float = 100, *, average: Average | None = None, skip: Skip | None = None
    ) -> Score:
        """The Hausdorff distance: how far the worst part of one outline lies from the other.

        Parameters
        ----------
        percentile : float, default 100
            95 gives HD95, which ignores the worst 5% of each outline. The value is the larger of
            the two directions' percentiles, each interpolated linearly.

        Returns
        -------
        Score
            For each label and over all. Lower is better.

        References
        ----------
        Maier-Hein et al. (2024), Metrics reloaded: recommendations for image analysis validation.

        Examples
        --------
        >>> import fastcxr as fx
        >>> edges = fx.surface_distances([[[1, 0, 0]]], [[[1, 1, 1]]])
        >>> edges.hausdorff().value, edges.hausdorff(percentile=95).value
        (2.0, 1.9)
        """
        level = as_floats(percentile, "percentile")
        if level.ndim or not 1 < level <= 100:
            problem = f"{option('percentile')} must be one number above 1 and up to 100, as 95 is."
            raise InputError(problem, kind="option")
        percentile = float(level)
        is_pooled = self.settings["protocol"] == MEDPY
        values = [hausdorff_of(*pair, percentile, is_pooled) for pair in self._distances]
        info = {100.0: HAUSDORFF, 95.0: HD95}.get(percentile) or made_from(
            [HD95], f"hd{percentile:g}", f"HD{percentile:g}", unit="pixels", **_DISTANCE
        )
        directions = "pooled" if is_pooled else "larger"
        return self._distance(
            info, values, average, skip, percentile=percentile, directions=directions
        )

    @metric(ASSD, needs="outlines")
    @with_parameters(SCORING, _SKIP)
    def assd(self, *, average: Average | None = None, skip: Skip | None = None) -> Score:
        """The average symmetric surface distance: the mean over the pixels of both outlines.

        Returns
        -------
        Score
            For each label and over all. Lower is better.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.surface_distances([[[1, 0, 0]]], [[[1, 1, 1]]]).assd().value
        0.75
        """
        values = [
            (there.sum() + back.sum()) / max(len(there) + len(back), 1)
            for there, back in self._distances
        ]
        return self._distance(ASSD, values, average, skip, directions="pooled")

    @metric(SURFACE_DICE, needs="outlines")
    @with_parameters(SCORING, _SKIP)
    def surface_dice(
        self,
        tolerance: ArrayLike | Mapping[Any, float],
        *,
        average: Average | None = None,
        skip: Skip | None = None,
    ) -> Score:
        """The share of both outlines' pixels that lie within a tolerance of the other outline.

        Parameters
        ----------
        tolerance : float or {label: float}
            The greatest distance that counts as right: in millimetres, or in pixels if no spacing
            was given.

        Returns
        -------
        Score
            For each label and over all.

        References
        ----------
        Nikolov et al. (2021), Clinically applicable segmentation of head and neck anatomy for
        radiotherapy. Each pixel counts once here, as in MONAI, and not by its length of outline.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.surface_distances([[[1, 0, 0]]], [[[1, 1, 1]]]).surface_dice(tolerance=1).value
        0.75
        """
        by_row, recorded = self._tolerances(tolerance)
        values = [
            sum(side.searchsorted(limit, "right") for side in pair) / max(sum(map(len, pair)), 1)
            for pair, limit in zip(self._distances, by_row * (1 + _ROUNDING), strict=True)
        ]
        by_label = recorded if isinstance(recorded, dict) else {"": recorded}
        stated = joined(
            f"{limit:g} {self.unit}" + (label and f" for {label}")
            for label, limit in by_label.items()
        )
        note = Message(f"The tolerance is {stated}.", "tolerance")
        rows = self._rows.adding(notes=[note], tolerance=recorded, one_empty="zero")
        return self._score(SURFACE_DICE, rows, RowSums(with_count(np.array(values))), average, skip)

    def to_table(self) -> Table:
        """HD95 and ASSD for each label.

        Returns
        -------
        Table
            What printing the distances shows.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.surface_distances([[[1, 0, 0]]], [[[0, 0, 1]]]).to_table().rows[0]["value"]
        2.0
        """
        return Table.concat([self.hausdorff(95), self.assd()])

    def _tolerances(self, given: Any) -> tuple[Floats, Any]:
        """Each row's tolerance, and the tolerance as it is recorded."""
        names, codes = self._rows.labels
        recorded: Any
        if names_labels(given) and codes is not None:
            by_label = numbers_per_label(given, names, "tolerance")
            by_row, recorded = by_label[codes], dict(zip(names, by_label.tolist(), strict=True))
        elif np.isscalar(given):
            recorded = float(as_floats(given, "tolerance"))
            by_row = np.full(len(self), recorded)
        else:
            # A list would go by the labels' sorted order, which is rarely that of the classes.
            example = option("tolerance", python="{'Lung': 2}", flag="Lung=2,Heart=3")
            by_name = "" if codes is None else f", or one for each label by name, as in {example}"
            raise InputError(f"{option('tolerance')} must be one number{by_name}.", kind="option")
        if not (valid := (by_row > 0) & np.isfinite(by_row)).all():
            raise InputError(
                f"{option('tolerance')} is {by_row[np.argmin(valid)]:g}. It must be a positive "
                f"distance in {self.unit}, such as 2.",
                kind="option",
            )
        return by_row, recorded

    @property
    def _one_is_empty(self) -> Bools:
        return np.asarray((self._rows.true_area == 0) != self._rows.tallies["empty"])

    def _distance(
        self,
        info: MetricInfo,
        values: Sequence[float],
        average: Average | None,
        skip: Skip | None,
        **settings: Any,
    ) -> Score:
        if self.unit != info.unit:
            more = {"unit": self.unit, "phrase": info.phrase, **_DISTANCE}
            info = made_from([info], info.name, info.title, **more)
        statistics = with_count(np.where(self._one_is_empty, self._diagonals, values))
        sums = MeanDistance(statistics, farthest=float(self._diagonals.max()))
        rows = self._rows.adding(**settings, one_empty="diagonal")
        return self._score(info, rows, sums, average, skip)

    def _score(
        self,
        info: MetricInfo,
        rows: ScoredRows,
        sums: RowSums,
        average: Average | None,
        skip: Skip | None,
    ) -> Score:
        protocol = self.settings["protocol"]
        average = average or PROTOCOLS[None if protocol == MEDPY else protocol].average
        check_choice("skip", skip, (*get_args(Skip), None))
        no_truth, no_prediction = rows.true_area == 0, rows.tallies["empty"]
        skipped = {"the true and the predicted region are both empty": no_truth & no_prediction}
        if skip in ("empty_truth", "either_empty"):
            skipped[EMPTY_TRUTH] = no_truth
        else:
            skip = "both_empty"
            rows.check_false_regions_are_known()
        if skip == "either_empty":
            skipped["the predicted region is empty"] = no_prediction
        is_left_out = np.any([rows.placed.hidden, *skipped.values()], axis=0)
        if count := np.count_nonzero(self._one_is_empty & ~is_left_out):
            note = (
                f"In {count:,} of {len(self):,} rows one mask is empty, so distances are the "
                "image's diagonal and surface Dice is 0."
            )
            rows = rows.adding(notes=[Message(note, "one_empty")])
        return rows.with_skip(skip).score(info, sums, average, skipped)


def hausdorff_of(there: Floats, back: Floats, percentile: float, is_pooled: bool) -> float:
    """From the sorted distances of both directions. It is NaN if there are none."""
    if not len(there):
        return math.nan
    if is_pooled:
        return _percentile(np.sort(np.concatenate([there, back])), percentile)
    return max(_percentile(there, percentile), _percentile(back, percentile))


def _percentile(rising: Floats, percentile: float) -> float:
    position = (len(rising) - 1) * (percentile / 100)
    low, high = rising[math.floor(position)], rising[math.ceil(position)]
    return float(low + (high - low) * (position % 1))


@dataclass(frozen=True, eq=False)
class MeanDistance(RowSums):
    """A mean of distances, of which a few are far larger than the rest.

    A sample often lacks those few, so the upper limit allows for part of one more such patient:
    one well beyond the largest distance seen, or a missed organ while the sample is small enough
    to have had none by chance.
    """

    farthest: float = math.inf  # that any distance can be

    @property
    def counts_events(self) -> bool:  # type: ignore[override]
        return False  # a distance of 0 or 1 is no miss or hit

    @property
    def is_proportion(self) -> bool:  # type: ignore[override]
        return False

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        support = super().support(patients, estimate, bounds)
        mean = estimate.columns
        distances = self.statistics[:, 0]
        if patients.weight is not None:
            distances = distances * (patients.weight > 0)
        by_label = [distances[entries].max(initial=0) for entries in self._members()]
        largest = np.array([*by_label, max(by_label)])[-len(mean) :]
        unseen_miss = np.interp(support.patients, _UNSEEN_MISS_FADES, (self.farthest, 0))
        worst = np.maximum(_BEYOND_THE_LARGEST * largest, unseen_miss)
        rise = (worst.clip(max=_MOST_DIAGONALS * self.farthest) - mean) / (support.patients + 1)
        steps = np.array([support.steps[0], rise])
        return support._replace(steps=steps, lopsided=True, of_row_values=True)
