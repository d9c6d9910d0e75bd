"""What all plots share: their axes, colours and treatment of names. Nothing global is changed."""

import functools
import math
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.textpath import text_to_path

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr.display.formats.escape import visible
from fastcxr.results.table import Table, Tabular

# One Axes for everything, an Axes for each panel, an empty Figure to fill, or a new pyplot figure.
Target: TypeAlias = Axes | Sequence[Axes] | np.ndarray[Any, Any] | Figure | None
Results: TypeAlias = Tabular | Iterable[Tabular] | Mapping[str, Tabular]

PANELS = """
labels : str or list of str, optional
    The labels to draw. By default, all.
ax : Axes, list of Axes or Figure, optional
    One Axes takes all the labels, without bands if that makes over five lines. Several take one
    each. An empty Figure gets a panel for each label, and so, by default, does a new pyplot figure.
"""

PAGE_WIDTH = 7.1  # inches: two columns of a journal
TEXT, SMALL_TEXT = "small", "x-small"
GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.7, "linestyle": (0, (3, 3)), "zorder": 1}

# Okabe and Ito's palette for colour-blind readers, without its faint yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
N_COLOURS = len(_COLOURS)
_DASHES = ("-", (0, (4, 1.2)), (0, (1.2, 1)), (0, (5, 1.2, 1.2, 1.2)))
_MARKERS = "osD^vP<X>*"
_MAX_PANELS = 200
_LEGEND_HANDLE, _LEGEND_LINE = 0.56, 0.175  # inches


def colour(position: int) -> str:
    return _COLOURS[position % len(_COLOURS)]


def dashes(position: int) -> Any:
    return _DASHES[position % len(_DASHES)]


def marker(position: int) -> str:
    return _MARKERS[position % len(_MARKERS)]


def literal(name: object, limit: int = 48) -> str:
    """A name that matplotlib neither reads as a formula nor hides from a legend."""
    text = visible(str(name))
    if len(text) > limit:  # names of models often differ only at their end
        text = text[: limit // 2] + "\N{HORIZONTAL ELLIPSIS}" + text[1 - limit // 2 :]
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def wrapped(name: str, inches: float, most: float = 0) -> str:
    """A literal name on up to two lines, which may be `most` wide if they cannot be `inches`."""
    text = visible(name)
    width = text_inches(literal(text, 200))
    if width <= inches:
        return literal(text, 200)
    inches = max(inches, min(most, 0.6 * width))
    first = next(iter(textwrap.wrap(text, max(1, int(min(len(text), 200) * inches / width)))), "")
    second = text.strip().removeprefix(first.strip()).strip()
    return f"{within(first, inches)}\n{within(second, max(inches, most))}".rstrip()


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def table_of(results: Results) -> Table:
    if isinstance(results, Tabular):
        return results.to_table()
    return Table.concat(results if isinstance(results, Iterable) else [results])


def is_ours(target: Target) -> bool:
    """Whether the whole figure is ours to arrange."""
    return target is None or isinstance(target, Figure)


def new_figure(target: Target, size: tuple[float, float]) -> Figure:
    if isinstance(target, Figure):
        figure = target
    else:
        import matplotlib.pyplot as plt

        figure = plt.figure()
    figure.set_size_inches(size)
    figure.set_layout_engine("constrained", h_pad=0.06)
    return figure


def given_axes(target: Target, n_panels: int) -> list[Axes]:
    """The user's axes: one for everything, or one for each panel."""
    axes = list(np.asarray(target, dtype=object).ravel())
    if not all(isinstance(panel, Axes) for panel in axes):
        raise InputError(f"{option('ax')} takes matplotlib Axes, not {type(target).__name__}.")
    if len(axes) != 1 and len(axes) < n_panels:
        raise InputError(
            f"{option('ax')} holds {len(axes)} Axes for {n_panels} panels. Pass one for each, or "
            "a single one."
        )
    return axes[:n_panels]


def panel_columns(n_panels: int) -> int:
    return n_panels if n_panels <= 3 else {4: 2, 5: 3, 6: 3, 9: 3}.get(n_panels, 4)


def panel_axes(target: Target, n_panels: int, *, square: bool = True) -> list[Axes]:
    """Panels in rows of up to four."""
    if not is_ours(target):
        return given_axes(target, n_panels)
    if n_panels > _MAX_PANELS:
        raise InputError(
            f"{n_panels:,} panels pass the limit of {_MAX_PANELS} in one figure. "
            f"Pick some with {option('labels')}."
        )
    n_columns = panel_columns(n_panels)
    n_rows, side = math.ceil(n_panels / n_columns), min(3.0, (PAGE_WIDTH - 0.5) / n_columns)
    row_height = side + (0.15 if n_columns > 3 or n_panels == 1 else 0.3)
    # With less room, one row of square panels under a legend pushes its x labels off the figure.
    margin = 0.7 if n_rows == 1 < n_columns else 0.5
    figure = new_figure(target, (side * n_columns + 0.5, row_height * n_rows + margin))
    aspect = {"box_aspect": 1} if square else {}
    return [figure.add_subplot(n_rows, n_columns, at + 1, **aspect) for at in range(n_panels)]


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_linewidth(0.6)
    axes.tick_params(which="both", labelsize=SMALL_TEXT, width=0.6, length=2.5)
    axes.set_axisbelow(True)


def figure_legend(panel: Axes, entries: Iterable[tuple[Any, str]]) -> None:
    """A legend above all the panels, for which the figure grows."""
    handles, names = zip(*entries, strict=True)
    figure = panel.figure
    assert isinstance(figure, Figure)
    widest = max(map(text_inches, names)) + _LEGEND_HANDLE
    figure.set_figwidth(max(figure.get_figwidth(), min(widest + 0.2, PAGE_WIDTH)))
    n_columns = max(1, int((figure.get_figwidth() - 0.2) / widest))
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE * ((len(names) - 1) // n_columns))
    look: dict[str, Any] = {"ncols": n_columns, "fontsize": TEXT, "frameon": False}
    figure.legend(handles, names, loc="outside upper center", **look)


def text_inches(text: str, size: str | float = TEXT) -> float:
    """The width of a name that has been through `literal`."""
    font = FontProperties(size=size)
    path, points = findfont(font), font.get_size_in_points()
    return sum(_ems(character, path) for character in text.replace(r"\$", "$")) * points / 72


@functools.cache
def _ems(character: str, font_path: str) -> float:
    """From the gap that it makes between two others, since a space has no ink."""
    font = FontProperties(fname=font_path, size=100)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        apart, together = (
            text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
            for text in (f"|{character}|", "||")
        )
    return (apart - together) / 100


def within(name: str, inches: float, size: str | float = TEXT) -> str:
    """A literal name, shortened in its middle until it fits."""
    limit = min(len(visible(name)), 200)
    while limit > 4 and (width := text_inches(literal(name, limit), size)) > inches:
        limit = max(4, min(limit - 1, int(limit * inches / width) + 1))
    return literal(name, limit)


def one_or_all(axes: list[Axes]) -> Any:
    return axes[0] if len(axes) == 1 else axes
