"""The settings that define a metric, in words, so that a reader could compute it again."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fastcxr.data.wording import (
    Counted,
    OnlyIf,
    OverThresholds,
    Phrases,
    amount,
    is_number,
)
from fastcxr.display.joining import Settings, both_sides, is_several, is_two_sided
from fastcxr.display.series import (
    Series,
    grouped,
    varying,
    with_threshold,
)

# Settings that a table shows in its heads, or that have their own lines under it.
_SAID_ELSEWHERE = ("protocol", "average", "mean_of", "balance")
_SWEPT = {"map_threshold": "threshold", "top_share": "top_share"}  # by the column that shows it
_OF_DECISIONS = ("threshold", "choose_thresholds", "threshold_resamples")


def protocol(settings: Settings) -> str:
    name = settings.get("protocol")
    return "" if name is None else str(both_sides(name))


def averaged_over(one: Series) -> str:
    """The thresholds over which a value is a mean, if it is one."""
    if one.info.over_thresholds is None or "at" in one.settings:
        return ""
    name, words = one.info.over_thresholds
    thresholds = one.settings.get(name)
    several = isinstance(thresholds, tuple) and len(thresholds) > 1
    return words.template.format(amount(thresholds)) if several else ""


def rules(series: Sequence[Series]) -> dict[Series, list[str]]:
    """The rules of each series."""
    totals = _totals(series)
    thresholds = {
        sweep[0].metric: sorted({one.key["threshold"] for one in sweep})
        for sweep in grouped(with_threshold(series), lambda one: one.metric)
    }
    return {one: _rules(one, totals, thresholds.get(one.metric, ())) for one in series}


def unsaid_rules(estimates: Sequence[Series]) -> dict[str, list[Series]]:
    """Each rule that a table does not show by itself, with the series that follow it."""
    totals = _totals(estimates)
    swept = [_SWEPT[column] for column in varying(estimates) if column in _SWEPT]
    following: dict[str, list[Series]] = {}
    for one in estimates:
        said = [*_SAID_ELSEWHERE, *swept, *_OF_DECISIONS * one.is_at_operating_point]
        said += [
            name for name, words in one.info.words.items() if isinstance(words, OverThresholds)
        ]
        for rule in _rules(one, totals, (), besides=said):
            following.setdefault(rule, []).append(one)
    return following


def _totals(series: Sequence[Series]) -> Mapping[str, float]:
    totals: Counter[str] = Counter()
    for row in (row for one in series for row in one.rows.values()):
        totals.update({name: value for name, value in row.items() if is_number(value)})
    return totals


def threshold_rule(one: Series) -> str:
    """How a metric of decisions got its thresholds, if a table's columns do not say it all."""
    if not one.is_at_operating_point or one.is_difference:
        return ""
    names = ["choose_thresholds", "threshold_resamples"]
    if not isinstance(one.settings.get("threshold"), Mapping):
        names.insert(0, "threshold")
    found = []
    for name in names:
        words = one.info.words.get(name)
        if isinstance(words, OnlyIf):
            words = words.phrases if words.condition(one.settings, {}) else None
        if words is not None and not isinstance(words, Counted | OverThresholds):
            found.append(_worded(words, one.settings.get(name)))
    return "; ".join(filter(None, found))


def _rules(
    one: Series,
    totals: Mapping[str, float],
    thresholds: Sequence[float],
    besides: Collection[str] = (),
) -> list[str]:
    """`thresholds` are those at which the table gives the metric, one by one."""
    settings, found = one.settings, []
    for name, words in one.info.words.items():
        is_average = one.is_ranked or (len(one.labels) > 1 and None in one.rows)
        is_average |= len(settings.get("frequent_labels", ())) > 1 or "group_labels" in settings
        if name in besides or (name == "average" and not is_average):
            continue
        if name == "average" and one.info.is_formula and not one.is_difference:
            # A ratio of two means is not the mean of the labels' ratios.
            average = _worded(words, settings.get(name))  # type: ignore[arg-type]
            found.append(average and f"for each score in it, {average}")
        elif isinstance(words, Counted):
            found.append(words.words * any(row.get(name) for row in one.rows.values()))
        elif isinstance(words, OnlyIf):
            applies = words.condition(settings, totals)
            found.append(_worded(words.phrases, settings.get(name)) * applies)
        elif not isinstance(words, OverThresholds):
            found.append(_worded(words, settings.get(name)))
        elif over := averaged_over(one):
            found.append(f"mean over {over}")
        elif "at" in settings or name in settings:
            at = thresholds or both_sides(settings.get("at", settings.get(name)))
            found.append("at " + words.template.format(amount(at)))
    return list(filter(None, found))


def _worded(phrases: Phrases, value: Any) -> str:
    if is_two_sided(value):
        first, second = (_worded(phrases, side) for side in value.values())
        sides = [first and f"first side: {first}", second and f"second side: {second}"]
        return first if first == second else "; ".join(filter(None, sides))
    if is_several(value):
        return ", or ".join(filter(None, {_worded(phrases, each): 0 for each in value["each"]}))
    if value is None:
        return ""
    if callable(phrases):
        return phrases(value)
    return phrases.get(value, "") if isinstance(value, str | int | float) else ""
