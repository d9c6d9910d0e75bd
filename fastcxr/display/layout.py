"""Decides which series share a table, in each of the layouts."""

from collections.abc import Hashable, Iterator, Sequence
from operator import itemgetter

from fastcxr.data.wording import joined
from fastcxr.display.blocks import WHOSE, labels_down, models_down, ranking, with_differences
from fastcxr.display.cells import Block, Display
from fastcxr.display.methods import summary
from fastcxr.display.parts import Row, Settings, with_own_settings
from fastcxr.display.series import Series, grouped, split, varying, with_overview
from fastcxr.display.style import Style

_CURVE_POINTS = 6


def lay_out(rows: Sequence[Row], settings: Settings, notes: Sequence[str], style: Style) -> Display:
    rows, remarks = _with_curves_thinned(rows, settings)
    series = split(rows, settings)
    blocks = [ranking(group, style) for group in leaderboards(series)]
    others = [one for one in series if not one.is_ranked]
    shown, repeats = with_overview(others if style.layout == "labels" else _unlabelled(others))
    if style.layout == "models":
        for group in _for_models(shown):
            # With a p-value for each label, a few differences are far too wide as lines.
            is_wide = group[0].is_difference and len(group) < len(group[0].labels)
            blocks.append((labels_down if is_wide else models_down)(group, style))
    elif style.layout == "comparison":
        compared, said = _comparisons(shown, style)
        blocks, remarks = blocks + compared, remarks + said
    else:
        blocks += [labels_down(group, style) for group in side_by_side(shown)]
    if any(cell.is_best for block in blocks for column in block.columns for cell in column.cells):
        remarks.append(f"{'*' if style.plain else 'Bold'} marks the best value in a column.")
    if hidden := [one.info.title for one in series if one.hides_mean]:
        remarks.append(
            f"{joined(hidden)}: no mean is shown, since values that are too high and too low "
            "would cancel."
        )
    if style.caption:
        blocks = [_captioned(block, style.caption, alone=len(blocks) == 1) for block in blocks]
    return Display(blocks, list(dict.fromkeys([*remarks, *repeats, *summary(series), *notes])))


def _captioned(block: Block, caption: str, alone: bool) -> Block:
    return block._replace(title=caption if alone else f"{caption.rstrip('. ')}. {block.title}")


def _with_curves_thinned(rows: Sequence[Row], settings: Settings) -> tuple[list[Row], list[str]]:
    """A curve's points go across as thresholds do, or down if each label has its own."""
    placed = with_own_settings(rows, settings)
    kept = [row for row, own in placed if row.get("x") is None and "x" not in own]
    notes = []
    points = (row for row in rows if row.get("x") is not None)
    for curve in grouped(points, lambda row: (row["metric"], row["model"], row.get("part"))):
        grids = {tuple(row["x"] for row in own) for own in grouped(curve, itemgetter("label"))}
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


def side_by_side(series: Sequence[Series]) -> list[list[Series]]:
    """The series that stand side by side. Only one thing varies across a table of labels."""

    def but_threshold(one: Series) -> Hashable:
        return one.kind, one.key.get("threshold") is None, one.apart_from("threshold")

    def kind(one: Series) -> Hashable:
        return one.kind, one.key["subgroup"] is None, frozenset(one.labels)

    grids = [own for own in grouped(series, but_threshold) if len(own) > 1 and own[0].labels]
    in_grid = {one for grid in grids for one in grid}
    blocks = list(grids)
    for group in grouped((one for one in series if one not in in_grid), kind):
        # With its p-values, a metric's difference is too wide to share a table with others.
        others_vary = set(varying(group)) - {"metric", "threshold"}
        if group[0].labels and (others_vary or group[0].is_difference):
            for same in grouped(group, lambda one: one.info.title):
                by_model = {"model", "subgroup"} <= set(varying(same))
                blocks += grouped(same, lambda one: one.key["model"]) if by_model else [same]
        else:
            blocks.append(group)
    order = {one: position for position, one in enumerate(series)}
    return sorted(blocks, key=lambda block: order[block[0]])


def leaderboards(series: Sequence[Series]) -> list[list[Series]]:
    """The series of each ranking."""
    return grouped((one for one in series if one.is_ranked), lambda one: one.apart_from("model"))


def _unlabelled(series: Sequence[Series]) -> Sequence[Series]:
    """Several metrics of a single label make one table, which has the label in its title."""
    labels = {label for one in series for label in one.rows}
    if len(labels) != 1 or None in labels or len({one.metric for one in series}) == 1:
        return series
    return [one.overall(*labels) for one in series]


def _for_models(series: Sequence[Series]) -> Iterator[list[Series]]:
    """First the overall values of all metrics, and then a table of labels for each."""
    for group in grouped(series, lambda one: (one.kind, one.key["subgroup"] is None)):
        overall = {
            (one.apart_from(*WHOSE), one.name(WHOSE)): one for one in group if None in one.rows
        }
        by_label = grouped((one for one in group if one.labels), lambda one: one.apart_from(*WHOSE))
        columns = {column for column, _ in overall}
        if len(columns) > 1 or not all(one.labels for one in group):
            yield [one.overall() for one in overall.values()]
        yield from by_label


def _comparisons(series: Sequence[Series], style: Style) -> tuple[list[Block], list[str]]:
    """Models go across with their differences, and subgroups with their gaps. Notes follow."""

    def is_of_subgroups(one: Series) -> bool:
        return one.key["subgroup"] is not None and one.key["baseline"] is None

    differences = [one for one in series if one.is_difference]
    has_gaps = any(map(is_of_subgroups, differences))
    pairs = {one.name(WHOSE) for one in differences if not is_of_subgroups(one)}

    def across(one: Series) -> Sequence[str]:
        return ["subgroup"] if has_gaps and is_of_subgroups(one) else WHOSE

    def table(one: Series) -> Hashable:
        column = "" if across(one) == WHOSE else one.subgroup_column
        rest = one.apart_from(*across(one)) if one.labels else one.key["subgroup"] is None
        return tuple(across(one)), column, rest

    paired = [own for own in grouped(series, table) if len({one.is_difference for one in own}) > 1]
    in_pairs = {one for group in paired for one in group}
    others = side_by_side([one for one in series if one not in in_pairs])
    order = {one: position for position, one in enumerate(series)}
    blocks, remarks = [], []
    for group in sorted(paired + others, key=lambda own: order[own[0]]):
        if group[0] not in in_pairs:
            blocks.append(labels_down(group, style))
            continue
        named = across(group[0]) != WHOSE or len(pairs) > 1
        blocks.append(with_differences(group, across(group[0]), style, named))
        if not named and any(one.key["baseline"] for one in group):
            remarks = [f"The difference is {min(pairs)}."]
    return blocks, remarks
