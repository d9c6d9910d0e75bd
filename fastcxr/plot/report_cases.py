"""The cases that a report shows: typical ones, the best and the worst, on their radiographs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure

from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.detection.pictures import BoxCase, BoxCases
from fastcxr.localization.metrics.overlap import Overlap
from fastcxr.localization.metrics.row_picture import Picture, picture
from fastcxr.plot.canvas import figure_legend, panel_axes
from fastcxr.plot.regions import draw_scene
from fastcxr.plot.report_page import Captioned

# From an image's id to its pixels, if they are at hand.
Films: TypeAlias = Callable[[str | None], Array | None] | None

_MOST_LABELS = 20
EXTREME_CASES = 4  # at each end


def overlap_figures(
    overlap: Overlap, maps: ArrayLike, model: str = "", films: Films = None
) -> Iterator[Captioned]:
    """Each label's row of median IoU, which is typical and not chosen; then the two extremes."""
    scored = np.flatnonzero((overlap.true_area > 0) & ~overlap._rows.placed.hidden)
    rising = scored[np.argsort(overlap.iou[scored], kind="stable")]
    labels = np.zeros(len(rising)) if overlap.label is None else overlap.label[rising]
    typical = [
        of_label[len(of_label) // 2]
        for name in np.unique(labels)
        if len(of_label := rising[labels == name])
    ]
    which = "each label"
    if len(typical) > _MOST_LABELS:
        which = f"the first {_MOST_LABELS} of {len(typical):,} labels"
    for rows, cases in [
        (typical[:_MOST_LABELS], f"the case of median IoU for {which}"),
        *extremes(rising, "IoU"),
    ]:
        if len(rows):
            figure = panels([picture(overlap, maps, int(row)) for row in rows], films)
            yield f"True and predicted regions in {cases}{f': {model}' if model else ''}.", figure


def extremes(rising: Array, measure: str) -> list[tuple[Any, str]]:
    """The best and the worst of some cases, with words for them. No case is among both."""
    n = min(EXTREME_CASES, len(rising) // 2)
    cases = "case" if n == 1 else f"{n} cases"
    return [
        (rising[::-1][:n], f"the {cases} of highest {measure}"),
        (rising[:n], f"the {cases} of lowest {measure}"),
    ]


def panels(scenes: Sequence[Picture], films: Films) -> Figure:
    figure = Figure()
    axes = panel_axes(figure, len(scenes), square=False)
    entries: dict[str, Any] = {}
    for panel, scene in zip(axes, scenes, strict=True):
        entries |= draw_scene(panel, scene, films(scene.image) if films else None)
    lines = max(panel.get_title().count("\n") for panel in axes)
    figure.set_figheight(figure.get_figheight() * (1 + 0.08 * lines))  # room for the titles
    figure_legend(axes[0], zip(entries.values(), entries, strict=True))
    return figure


def box_figures(cases: BoxCases, iou: float, model: str, films: Films) -> Iterator[Captioned]:
    for rows, which in extremes(cases.rising, "F1"):
        if len(rows):
            figure = panels([_picture(cases[row]) for row in rows], films)
            rule = f"scores of {cases.cut:.3g} or more, where F1 is highest; a hit is IoU {iou:g}"
            yield f"True and predicted boxes in {which} ({rule}): {model}.", figure


def _picture(case: BoxCase) -> Picture:
    false = len(case.predicted_boxes) - case.hits
    result = f"found {case.hits} of {len(case.true_boxes)}, {false} false"
    where = case.image, case.label, case.query, result, case.image_size
    return Picture(*where, true_boxes=case.true_boxes, predicted_boxes=case.predicted_boxes)
