"""AUROC of findings within anatomical regions, some of which an image may not show."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fastcxr._runtime.arrays import as_floats, unpack_numbers
from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.ids import label_names
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification.inputs.codes import MISSING, NEGATIVE, POSITIVE, count_codes
from fastcxr.classification.inputs.cohorts import cohort_notes, cohort_rows, scores_of_model
from fastcxr.classification.inputs.keywords import INPUTS
from fastcxr.classification.inputs.prepare import Missing, Uncertain, prepare
from fastcxr.classification.ranking.auroc import Auroc
from fastcxr.classification.ranking.ranked_measure import check_scores_rank
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import (
    Evaluator,
    Measure,
    Values,
    built_on,
    evaluate_blocks,
    ratio,
)

REGION_AUROC = fraction("region_auroc", "Region AUROC", words=LABEL_WORDS)


@metric(REGION_AUROC, needs="regions")
@with_parameters(INPUTS)
def region_auroc(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    present: ArrayLike = None,
    average: Literal["macro", "weighted"] = "macro",
    protocol: Literal["chex"] | None = None,
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> Score:
    """For each finding, the mean of its regions' AUROCs, weighted by their positives.

    Parameters
    ----------
    y_true : Cohort, or array-like of shape (images, regions, findings)
        1 is positive, 0 negative, -1 uncertain and NaN missing.
    y_score : str, or array-like of the same shape
        Higher means more likely positive. With a cohort, also the name of one of its models.
    present : array-like of shape (images, regions), optional
        False where an image lacks a region; the values there are not read.
    average : {"macro", "weighted"}, default "macro"
        Over findings. "weighted" weighs every region and finding by its positives: wAUROC.
    protocol : {"chex"}, optional
        By default a region with one class only is left out. In ChEX's code it scores 0, at its
        full weight, and so does a finding with no positives.
    labels : list of str, optional
        The names of the findings.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Müller, Kaissis and Rueckert (2024), ChEX: interactive localization and region description in
    chest X-rays, ECCV.

    Examples
    --------
    >>> import fastcxr as fx
    >>> truth, scores = [[[0], [1]], [[1], [0]]], [[[0.1], [0.2]], [[0.9], [0.7]]]
    >>> fx.region_auroc(truth, scores).value
    0.5
    """
    check_choice("average", average, ("macro", "weighted"))
    check_choice("protocol", protocol, ("chex", None))
    cohort = y_true if isinstance(y_true, Cohort) else None
    if cohort:
        if labels is not None:
            raise InputError(f"A cohort names its findings. Leave out {option('labels')}.")
        if y_score is None or isinstance(y_score, str):
            y_score = scores_of_model(cohort, y_score)
            present = ~np.isnan(y_score[..., 0]) if present is None else present
        y_true, labels, missing = cohort.y_true, cohort.labels, missing or cohort.missing
    truth, scores = unpack_numbers(y_true, "y_true"), unpack_numbers(y_score, "y_score")
    shape = truth.values.shape
    if len(shape) != 3 or scores.values.shape != shape:
        raise InputError(
            f"y_true has shape {shape} and y_score {scores.values.shape}. "
            "Pass (images, regions, findings) for both."
        )
    n_images, n_regions, n_findings = shape
    names = label_names(range(n_findings) if labels is None else labels)
    if len(names) != n_findings:
        raise InputError(
            f"{option('labels')} has {len(names)} names. Pass one for each of {n_findings}."
        )
    absent = np.broadcast_to(_absent(present, shape[:2])[:, :, None], shape)

    def by_cell(values: Array) -> Array:
        return values.transpose(0, 2, 1).reshape(n_images, n_regions * n_findings)

    def cleared(values: Array, mask: Bools | None) -> Array:
        hidden = False if mask is None else by_cell(mask & ~absent)
        return np.ma.array(by_cell(np.where(absent, values.dtype.type(0), values)), mask=hidden)

    inputs = prepare(
        cleared(truth.values, truth.mask),
        cleared(scores.values, scores.mask),
        labels=[f"{name} in region {region}" for name in names for region in range(n_regions)],
        sample_weight=sample_weight,
        uncertain=uncertain,
        missing=missing,
        row_ids=row_ids,
        n_threads=n_threads,
    )
    if cohort:
        rows = replace(
            cohort_rows(cohort, row_ids), weight=inputs.rows.weight, truth=inputs.rows.truth
        )
        inputs = replace(inputs, rows=rows, notes=cohort_notes(cohort, missing))
    codes = inputs.columns.truth.copy()
    codes[by_cell(absent).T] = MISSING
    cells = Auroc(replace(inputs.columns, truth=codes, tally=count_codes(codes)), "weighted")
    measure = _RegionAuroc(cells, n_regions, average, protocol == "chex")
    settings = {"average": average, "protocol": protocol, "n_regions": n_regions}
    pooled = inputs.columns.scores.reshape(n_findings, -1)
    columns = replace(inputs.columns, truth=codes.reshape(pooled.shape), scores=pooled)
    inputs = check_scores_rank(replace(inputs, columns=columns, labels=names))
    return inputs.score(REGION_AUROC, measure, **settings)


def _absent(present: ArrayLike, shape: tuple[int, ...]) -> Bools:
    flags = np.ones(shape) if present is None else as_floats(present, "present")
    if flags.shape != shape or not np.isin(flags, (0, 1)).all():
        raise InputError(f"present has shape {flags.shape}. Pass True or False in shape {shape}.")
    absent: Bools = flags == 0
    return absent


@dataclass(frozen=True, eq=False)
class _RegionAuroc(Measure):
    cells: Auroc  # a label for each finding and region, the regions of a finding together
    n_regions: int
    average: str
    undefined_is_zero: bool

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        evaluate = self.cells.bind(group, n_groups)
        return built_on(
            [evaluate], lambda tables: self._by_finding(evaluate_blocks(evaluate, tables))
        )

    def estimate(self) -> Values | None:
        cells = self.cells.estimate()
        return cells and self._by_finding(cells)

    def _by_finding(self, cells: Values) -> Values:
        assert cells.weights is not None
        shape = (len(cells.per_label), -1, self.n_regions)
        areas, weights = cells.per_label.reshape(shape), cells.weights.reshape(shape)
        if not self.undefined_is_zero:
            weights = np.where(np.isnan(areas), 0.0, weights)
        totals: Floats = weights.sum(axis=2)
        fallback = 0.0 if self.undefined_is_zero else np.nan
        means = ratio((np.nan_to_num(areas) * weights).sum(axis=2), totals, fallback)
        if self.average == "macro":
            return Values(means)
        if self.undefined_is_zero:
            return Values(means, pooled=ratio((means * totals).sum(axis=1), totals.sum(axis=1), 0))
        return Values(means, totals)

    def select(self, labels: Ints) -> "_RegionAuroc":
        cells = (labels[:, None] * self.n_regions + np.arange(self.n_regions)).ravel()
        return replace(self, cells=self.cells.select(cells))

    def deciding_rows(self) -> list[list[Ints]]:
        truth = self.cells.columns.truth
        findings = truth.reshape(-1, self.n_regions, truth.shape[1])
        return [
            [np.nonzero(by_region == code)[1] for code in (NEGATIVE, POSITIVE)]
            for by_region in findings
        ]

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        by_cell = self.cells.counts(used)
        return {name: n.reshape(-1, self.n_regions).sum(axis=1) for name, n in by_cell.items()}

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return "no region has both classes"
