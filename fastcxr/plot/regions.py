"""A class activation map, with the true and predicted regions that were scored."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from fastcxr._runtime.arrays import as_floats
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array, ArrayLike, Bools
from fastcxr.display.formats.escape import visible
from fastcxr.localization.metrics.overlap import Overlap
from fastcxr.localization.metrics.row_picture import Picture, picture
from fastcxr.plot import canvas
from fastcxr.plot.canvas import SMALL_TEXT, Target, literal

# Both stand out from every colour of the map, and differ in print without colour.
_RIM = [withStroke(linewidth=2.3, foreground="0.1")]
_TRUE: dict[str, Any] = {"color": "#4BE3A4", "linewidth": 1.2, "path_effects": _RIM}
_PREDICTED: dict[str, Any] = _TRUE | {"color": "white", "linestyle": (0, (3, 1.6))}
_PEAK: dict[str, Any] = _TRUE | {"color": "white", "marker": "+", "linestyle": "none"}

_LETTER_WIDTH = 0.64  # of a digit, in font sizes
_LONGEST_TITLE = 300  # characters; phrases and DICOM ids are far shorter


def cam(
    overlap: Overlap,
    maps: ArrayLike = None,
    *,
    row: int = 0,
    background: ArrayLike = None,
    ax: Target = None,
) -> Any:
    """One row of an overlap: its enlarged map, its true and predicted regions, and their IoU.

    Parameters
    ----------
    overlap : Overlap
        The result of `cam_overlap`, `mask_overlap` or `box_overlap`.
    maps : array-like, list or mapping, optional
        The maps or masks that it was made from; None for `box_overlap`.
    row : int, default 0
        The position among the overlap's rows.
    background : array-like of shape (height, width) or (height, width, 3), optional
        The radiograph, at any resolution. It is stretched over the frame of the true regions.
    ax : Axes or an empty Figure, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
        The panel.

    Examples
    --------
    >>> import fastcxr as fx
    >>> from matplotlib.figure import Figure
    >>> maps = [[[0, 1], [0, 0]]]
    >>> fx.plot.cam(fx.cam_overlap(maps, maps), maps, ax=Figure()).get_title()
    'IoU 1.00'
    """
    if not isinstance(overlap, Overlap):
        raise InputError(
            f"cam draws a row of an Overlap, not {type(overlap).__name__}. "
            "Pass the result of fx.cam_overlap, and then the maps."
        )
    scene = picture(overlap, maps, row)
    film = None if background is None else _film(background)
    if canvas.is_ours(ax):
        panel = canvas.new_figure(ax, (3.4, 3.9)).add_subplot()
    else:
        panel = canvas.given_axes(ax, 1)[0]
    entries = draw_scene(panel, scene, film)
    panel.legend(
        entries.values(),
        entries,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=len(entries),
        fontsize=SMALL_TEXT,
        frameon=False,
        columnspacing=1,
    )
    return panel


def _film(background: ArrayLike) -> Array:
    film = as_floats(background, "background")
    if film.ndim == 3 and film.shape[2] in (1, 3, 4):
        film = film[..., :3].mean(axis=2)
    if film.ndim != 2 or not film.size:
        raise InputError(
            f"background has shape {film.shape}. Pass (height, width) or (height, width, 3)."
        )
    return film


def draw_scene(panel: Axes, scene: Picture, film: Array | None = None) -> dict[str, Line2D]:
    """Draws in the pixels of the image, and returns the entries for a legend."""
    height, width = scene.image_size or (_size_around_boxes(scene) if film is None else film.shape)
    extent = (0, width, height, 0)
    if film is not None:
        panel.imshow(film, cmap="gray", extent=extent, origin="upper")
    if scene.heat is not None:
        opacity = 1 if film is None else 0.45
        panel.imshow(scene.heat, cmap="magma", alpha=opacity, extent=extent, origin="upper")
    _region(panel, scene.true_mask, scene.true_boxes, _TRUE)
    _region(panel, scene.predicted_mask, scene.predicted_boxes, _PREDICTED)
    entries = {"True": Line2D([], [], **_TRUE), "Predicted": Line2D([], [], **_PREDICTED)}
    if scene.heat is not None and scene.peak is not None:
        entries["Maximum"] = panel.plot(scene.peak[0] + 0.5, scene.peak[1] + 0.5, **_PEAK)[0]
    panel.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    panel.set(aspect="equal", facecolor="0.25")
    panel.spines[:].set_visible(False)
    _title(panel, [", ".join(filter(None, [scene.label, scene.result])), scene.query, scene.image])
    return entries


def _title(panel: Axes, parts: list[str | None]) -> None:
    """Whole, on as many lines as the panel's width asks for."""
    font = FontProperties(size=SMALL_TEXT)
    figure = panel.get_figure()
    grid = panel.get_gridspec()
    share = panel.get_position().width if grid is None else 0.9 / grid.ncols
    room = share * figure.bbox.width / figure.dpi * 72  # type: ignore[union-attr]
    letters = max(8, int(room / (_LETTER_WIDTH * font.get_size_in_points())))
    texts = (visible(part)[:_LONGEST_TITLE] for part in parts if part)
    lines = [line for text in texts for line in textwrap.wrap(text, letters)]
    panel.set_title("\n".join(literal(line, letters) for line in lines), size=SMALL_TEXT, pad=3)


def _size_around_boxes(scene: Picture) -> tuple[float, float]:
    boxes = [side for side in (scene.true_boxes, scene.predicted_boxes) if side is not None]
    side = 1.1 * float(np.concatenate(boxes).max(initial=0)) or 1.0
    return side, side


def _region(panel: Axes, mask: Bools | None, boxes: Array | None, style: dict[str, Any]) -> None:
    for left, top, right, bottom in () if boxes is None else boxes:
        panel.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, **style))
    if mask is not None and mask.any():
        # The padding closes an outline that touches the image's edge.
        y, x = (np.arange(side + 2) - 0.5 for side in mask.shape)
        outline = panel.contour(
            x,
            y,
            np.pad(mask, 1),
            levels=[0.5],
            colors=style["color"],
            linewidths=style["linewidth"],
            linestyles=[style.get("linestyle", "-")],
            zorder=2,
        )
        outline.set_path_effects(style["path_effects"])
