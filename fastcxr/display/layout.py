"""Decides which series share a table. `blocks.py` then builds each of them."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from operator import itemgetter

from fastcxr._runtime.messages import Message
from fastcxr.data.wording import joined
from fastcxr.display import blocks
from fastcxr.display.cells import Block, Display
from fastcxr.display.description import description_blocks, is_description
from fastcxr.display.joining import RESULT_ID, Row, Settings, rows_with_settings
from fastcxr.display.methods import summary
from fastcxr.display.metric_rules import threshold_rule
from fastcxr.display.series import (
    MODEL_COLUMNS,
    SUBGROUP_COLUMNS,
    Series,
    grouped,
    split,
    varying,
    with_overview,
    with_threshold,
)
from fastcxr.display.splits import is_of_a_split, split_blocks
from fastcxr.display.style import Style

# The series of one table, and the function that builds it from them.
Planned = tuple[list[Series], Callable[[Sequence[Series], Style], Block]]

_CURVE_POINTS = 6
_FEW = 3
_ON_ALL_ROWS = (
    "Any threshold shown was chosen on all the patients, for use on new ones. The figures come "
    "from each fold's own thresholds."
)


def lay_out(rows: Sequence[Row], settings: Settings, notes: Sequence[str], style: Style) -> Display:
    tables = list(description_blocks([row for row in rows if is_description(row)], style))
    tables += split_blocks([row for row in rows if is_of_a_split(row)], style)
    rows = [row for row in rows if not is_description(row) and not is_of_a_split(row)]
    rows, remarks = _with_curves_thinned(rows, settings)
    series = split(rows, settings)
    unranked, omissions = _with_sweeps_thinned([one for one in series if not one.is_ranked])
    tables += [blocks.ranking(group, style) for group in leaderboards(series)]
    planned, explanations = _planned(unranked, style)
    tables += [build(group, style) for group, build in planned]
    remarks += omissions + explanations
    if any(cell.is_best for table in tables for column in table.columns for cell in column.cells):
        remarks.append(f"{'*' if style.plain else 'Bold'} marks the best value in a column.")
    if hidden := [one.info.title for one in series if one.hides_mean]:
        remarks.append(
            f"{joined(hidden)}: no mean is shown, since values that are too high and too low "
            "would cancel."
        )
    if style.caption:
        tables = [_captioned(table, style.caption, alone=len(tables) == 1) for table in tables]
    under_tables = list(dict.fromkeys([*remarks, *_notes_on(series, notes)]))
    return Display(tables, under_tables, str(settings.get("command") or ""))


def record_of(rows: Sequence[Row], settings: Settings, notes: Sequence[str]) -> Display:
    """What a format that has no layout must still say."""
    series = split(_with_curves_thinned(rows, settings)[0], settings)
    return Display([], _notes_on(series, notes), str(settings.get("command") or ""))


def _notes_on(series: Sequence[Series], notes: Sequence[str]) -> list[str]:
    """The summary of the settings, and then the notes that say something else."""
    cross_fitted = [
        one
        for one in series
        if threshold_rule(one) and "folds" in (one.settings.get("choose_thresholds") or ())
    ]
    others = (note for note in notes if not (cross_fitted and Message(note).kind == "cross_fitted"))
    return list(dict.fromkeys([*summary(series), *[_ON_ALL_ROWS] * bool(cross_fitted), *others]))


def _captioned(block: Block, caption: str, alone: bool) -> Block:
    return block._replace(title=caption if alone else f"{caption.rstrip('. ')}. {block.title}")


def _planned(series: Sequence[Series], style: Style) -> tuple[list[Planned], list[str]]:
    """Each table in the style's layout, and the notes that explain them."""
    pairs = {one.name(MODEL_COLUMNS) for one in series if one.is_difference and not one.is_gap}
    named = len(pairs) > 1
    planned: list[Planned] = []
    if style.layout != "models":
        subgroups_down = partial(blocks.subgroups_down, named=named)
        planned += [(group, subgroups_down) for group in with_subgroups(series)]
        operating_points = partial(blocks.operating_points, named=named)
        planned += [(group, operating_points) for group in _at_thresholds(_not_in(planned, series))]
    others = _not_in(planned, series)
    if style.layout == "models" or (style.layout == "comparison" and pairs):
        others = list(_unlabelled(others))
    with_differences = partial(blocks.with_differences, named=named)
    if style.layout == "comparison" and (short := _short_comparisons(others)):
        planned.append((short, with_differences))
    others, notes = with_overview(_not_in(planned, others))
    if style.layout == "models":
        return list(_for_models(others)), notes
    if style.layout == "comparison":
        planned += [(group, with_differences) for group in _comparisons(others)]
    has_pair = any(one.key["baseline"] and not one.is_gap for group, _ in planned for one in group)
    if has_pair and not named:
        notes.append(f"The difference is {min(pairs)}.")
    planned += [(group, blocks.labels_down) for group in side_by_side(_not_in(planned, others))]
    # In the order of the rows, after any table of overall values, whose series are new.
    order = {one: position for position, one in enumerate(series)}
    return sorted(planned, key=lambda table: order.get(table[0][0], -1)), notes


def _not_in(planned: Sequence[Planned], series: Sequence[Series]) -> list[Series]:
    taken = {one for group, _ in planned for one in group}
    return [one for one in series if one not in taken]


def leaderboards(series: Sequence[Series]) -> list[list[Series]]:
    """The series of each ranking."""
    return grouped((one for one in series if one.is_ranked), lambda one: one.apart_from("model"))


def with_subgroups(series: Sequence[Series]) -> list[list[Series]]:
    """For each metric that has subgroups: those, their gaps and the whole set, of all models."""
    one_model = len({one.place(MODEL_COLUMNS) for one in series}) == 1
    within = [*SUBGROUP_COLUMNS, *MODEL_COLUMNS, *["threshold"] * one_model]
    of_metrics = [
        group
        for group in grouped(series, lambda one: one.apart_from(*within))
        if any(one.key["subgroup"] is not None for one in group)
    ]

    def table(group: Sequence[Series]) -> Hashable:
        """Metrics that have no labels share one."""
        has_labels = any(one.labels for one in group)
        return group[0].apart_from(*within, *[] if has_labels else ["metric"])

    return [[one for group in each for one in group] for each in grouped(of_metrics, table)]


def _at_thresholds(series: Sequence[Series]) -> list[list[Series]]:
    """Several metrics of the same decisions, with their differences."""
    group = [one for one in series if one.is_at_operating_point and one.labels]
    metrics = {one.metric for one in group if not one.is_difference}
    places = {one.apart_from() for one in group}  # no two may claim one cell
    return [group] if len(metrics) > 1 and len(places) == len(group) else []


def _comparisons(series: Sequence[Series]) -> list[list[Series]]:
    """Models with their differences. Many differences, or those of a sweep, stay apart."""
    sweeps = grouped(with_threshold(series), lambda one: one.apart_from("threshold"))
    swept = {one for sweep in sweeps if len(sweep) > 1 and sweep[0].labels for one in sweep}
    groups = grouped(
        (one for one in series if one not in swept),
        lambda one: one.apart_from(*MODEL_COLUMNS, "task") if one.labels else None,
    )

    def fits(group: Sequence[Series]) -> bool:
        pairs = {one.place(MODEL_COLUMNS) for one in group if one.is_difference}
        has_estimates = not all(one.is_difference for one in group)
        return has_estimates and 0 < len(pairs) <= blocks.DIFFERENCES_SIDE_BY_SIDE

    return list(filter(fits, groups))


def _short_comparisons(series: Sequence[Series]) -> list[Series]:
    """Many metrics of a few labels are sections of one table, and not a short table each."""
    groups = _comparisons([one for one in series if 0 < len(one.labels) <= _FEW])
    together = [one for group in groups for one in group]
    pairs = {one.place(MODEL_COLUMNS) for one in together if one.is_difference}
    return together if len(groups) > _FEW and len(pairs) <= blocks.DIFFERENCES_SIDE_BY_SIDE else []


def side_by_side(series: Sequence[Series]) -> list[list[Series]]:
    """The series that stand side by side. Only one thing varies across a table of labels."""

    def sweep(one: Series) -> Hashable:
        return one.kind, one.apart_from("threshold", "task", *MODEL_COLUMNS)

    def kind(one: Series) -> Hashable:
        return one.kind, frozenset(one.labels) if one.key["task"] is None else bool(one.labels)

    labelled = (one for one in series if one.labels and one.key.get("threshold") is not None)
    tables = [group for group in grouped(labelled, sweep) if "threshold" in varying(group)]
    in_sweeps = {one for group in tables for one in group}
    for group in grouped((one for one in series if one not in in_sweeps), kind):
        # With its p-values, a metric's difference is too wide to share a table with others.
        others_vary = set(varying(group)) - {"metric", "threshold"}
        if group[0].labels and (others_vary or group[0].is_difference):
            tables += grouped(group, lambda one: one.info.title)
        else:
            tables.append(group)
    order = {one: position for position, one in enumerate(series)}
    return sorted(tables, key=lambda group: order[group[0]])


def _unlabelled(series: Sequence[Series]) -> Sequence[Series]:
    """Several metrics of a single label make one table, which has the label in its title."""
    labels = {label for one in series for label in one.rows}
    if len(labels) != 1 or None in labels or len({one.metric for one in series}) == 1:
        return series
    return [one.overall(*labels) for one in series]


def _for_models(series: Sequence[Series]) -> Iterator[Planned]:
    """First the overall values of all metrics, and then a table of labels for each."""

    def column(one: Series) -> Hashable:
        return one.apart_from(*MODEL_COLUMNS)

    for group in grouped(series, lambda one: (one.kind, one.key["subgroup"] is None)):
        overall = {(column(one), one.name(MODEL_COLUMNS)): one for one in group if None in one.rows}
        if len({name for name, _ in overall}) > 1 or not all(one.labels for one in group):
            yield [one.overall() for one in overall.values()], blocks.models_down
        for models in grouped((one for one in group if one.labels), column):
            # With a p-value for each label, a few differences are far too wide as lines.
            is_wide = models[0].is_difference and len(models) < len(models[0].labels)
            yield models, blocks.labels_down if is_wide else blocks.models_down


def _with_sweeps_thinned(series: Sequence[Series]) -> tuple[list[Series], list[str]]:
    """A metric that is read from its curve, as net benefit is, shows a few of its thresholds."""
    omitted, notes = set(), []
    for sweep in grouped(with_threshold(series), lambda one: one.metric):
        words = sweep[0].info.over_thresholds
        thresholds = sorted({one.key["threshold"] for one in sweep}, reverse=True)
        if words and (most := words[1].most_shown) and len(thresholds) > most:
            shown = thresholds[:: math.ceil(len(thresholds) / most)]
            omitted |= {one for one in sweep if one.key["threshold"] not in shown}
            notes.append(
                f"{sweep[0].metric} is shown at {len(shown)} of {len(thresholds):,} thresholds; "
                "CSV and JSON hold all."
            )
    return [one for one in series if one not in omitted], notes


def _with_curves_thinned(rows: Sequence[Row], settings: Settings) -> tuple[list[Row], list[str]]:
    """A curve's points go across as thresholds do, or down if they differ from label to label."""
    placed = rows_with_settings(rows, settings)
    kept = [row for row, of_row in placed if row.get("x") is None and "x" not in of_row]
    notes = []
    points = (row for row in rows if row.get("x") is not None)
    for curve in grouped(points, lambda row: (row["metric"], row["model"], row.get(RESULT_ID))):
        grids = {tuple(row["x"] for row in line) for line in grouped(curve, itemgetter("label"))}
        if len(grids) > 1:
            kept += [
                {**row, "label": f"{row['label']} at {row['x']:.3f}", "x": None} for row in curve
            ]
            continue
        grid = grids.pop()
        shown = {grid[-1], *grid[:: max(1, (len(grid) - 1) // (_CURVE_POINTS - 1))]}
        kept += [{**row, "threshold": row["x"], "x": None} for row in curve if row["x"] in shown]
        if len(shown) < len(grid):
            notes.append(f"Shown at {len(shown)} of {len(grid):,} points; CSV and JSON hold all.")
    return kept, list(dict.fromkeys(notes))
