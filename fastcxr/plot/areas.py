"""The intervals of the areas that legends give."""

from collections.abc import Collection, Mapping

from fastcxr._runtime.errors import collected_warnings
from fastcxr.classification.ranking.auroc import AUROC, Auroc
from fastcxr.classification.ranking.average_precision import AVERAGE_PRECISION, AveragePrecision
from fastcxr.classification.ranking.curves import PRECISION_RECALL_CURVE, ROC_CURVE
from fastcxr.classification.ranking.ranked_measure import RankedMeasure
from fastcxr.data.metrics import MetricInfo
from fastcxr.display.series import split
from fastcxr.results.bootstrap import bootstrap_all
from fastcxr.results.curve import Curve
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.options import Resampling

Limits = dict[str, tuple[float, float]]  # by label

_AREAS: dict[str, tuple[MetricInfo, type[Auroc | AveragePrecision]]] = {
    ROC_CURVE.name: (AUROC, Auroc),
    PRECISION_RECALL_CURVE.name: (AVERAGE_PRECISION, AveragePrecision),
}


def area_limits(curve: Curve, labels: Collection[str]) -> Limits:
    """Those of a report's table, or else of the area's `bootstrap` on the band's draws."""
    known = dict(curve._area_limits or {})
    wanted = [label for label in curve.labels if label in labels and label not in known]
    if not wanted or curve._design is None or curve.metric not in _AREAS:
        return known
    band = curve.settings
    options = Resampling(
        n_resamples=band["n_resamples"], rng=band["seed"], confidence_level=band["confidence_level"]
    )
    with collected_warnings():  # the curve and its band have given them
        (interval,) = bootstrap_all([_areas(curve)[wanted]], options, designs=[curve._design])
    limits = zip(interval.per_label_low.tolist(), interval.per_label_high.tolist(), strict=True)
    return known | dict(zip(wanted, limits, strict=True))


def _areas(curve: Curve) -> Score:
    info, kind = _AREAS[curve.metric]
    measured = curve._measured
    assert isinstance(measured.measure, RankedMeasure)
    measure = kind(measured.measure.columns, "macro")
    return Score(info, measure, measured.rows, curve.labels, quiet=True)


def with_tabulated_areas(curves: Mapping[str, Curve], table: Table) -> dict[str, Curve]:
    """A page must not give two intervals for one area, so where its table has one, that holds."""
    found = dict(curves)
    for one in split(table.rows, table.settings):
        curve = curves.get(model := one.key["model"] or next(iter(curves)))
        if curve is None or curve.metric not in _AREAS or one.info is not _AREAS[curve.metric][0]:
            continue
        if one.kind == "estimate" and not one.key["subgroup"] and one.has("low"):
            rows = ((label, one.rows.get(label)) for label in curve.labels)
            limits = {
                label: (row["low"], row["high"])
                for (label, row), area in zip(rows, _areas(curve).per_label, strict=True)
                if row and row["value"] is not None and abs(row["value"] - area) < 1e-9
            }
            found[model] = curve._with(_area_limits=limits)
    return found
