"""Old forms."""

from fastcxr.data.metrics import MetricInfo
from fastcxr.results.score import Score
from fastcxr.stats.combined import total_weight as total_weight


def combination(formula, scores, rows=None):  # type: ignore
    made = Score.of_formula(MetricInfo("", ""), formula, scores, rows=rows, quiet=True)
    names = ("_measure", "_rows", "labels", "settings", "_left_out")
    return {name.lstrip("_"): getattr(made, name) for name in names} | {"notes": made._own_notes}
