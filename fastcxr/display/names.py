"""The words for a table's columns and lines. Those for a metric come from its `MetricInfo`."""

from fastcxr.data.wording import Settings

_COLUMNS = {
    "p_value": "p",
    "degrees_of_freedom": "df",
    "non_inferiority_p_value": "p (non-inferiority)",
    "non_inferior": "non-inferior",
    "gap_by_chance": "by chance",
    "patients_with_allowance": "with allowance",
}
_OVERALL = {"macro": "Mean", "weighted": "Weighted mean"}


def column_name(column: str) -> str:
    return _COLUMNS.get(column) or column.removeprefix("n_").replace("_", " ")


def overall_name(settings: Settings) -> str:
    """What the row without a label is called."""
    return _OVERALL.get(str(settings.get("average")), "Overall")
