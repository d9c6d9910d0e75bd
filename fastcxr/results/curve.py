"""Curves, with pointwise bootstrap bands."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing, warn
from fastcxr._runtime.immutable import freeze
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import ArrayLike, Floats, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import MetricInfo
from fastcxr.data.notes import as_notes
from fastcxr.data.rows import Design, Rows
from fastcxr.results.bootstrap import resampling_settings
from fastcxr.results.cautions import (
    TOLERATED_UNDEFINED,
    design_problems,
    resample_problems,
)
from fastcxr.results.estimate import label_position
from fastcxr.results.table import Table, Tabular
from fastcxr.stats.engine.draws import Seed
from fastcxr.stats.engine.measure import Measure
from fastcxr.stats.engine.resample import MeasureOnRows, SharedDraws
from fastcxr.stats.inference.bands import pointwise_band
from fastcxr.stats.options import DEFAULT_RESAMPLES, RESAMPLING, Resampling


class Points(NamedTuple):
    """One label's curve, point by point."""

    x: Floats
    y: Floats
    thresholds: Floats


class Curve(Tabular):
    """A curve for each label. `bootstrap` adds pointwise bands at the x values of `grid`.

    Attributes
    ----------
    metric, labels, x_name, y_name, settings, notes
    points : tuple of (x, y, thresholds)
        Each label's exact curve; empty where it is undefined. For a curve of one label, such as
        `curve["Edema"]`, they are also `x`, `y` and `thresholds`.
    grid, on_grid : (labels, grid points)
        Fixed x values, and the curve's y at each.
    low, high : the same shape, or None before `bootstrap`
    """

    metric: str
    labels: tuple[str, ...]
    x_name: str
    y_name: str
    points: tuple[Points, ...]
    grid: Floats
    on_grid: Floats
    low: Floats | None = None
    high: Floats | None = None
    settings: Mapping[str, Any]
    notes: tuple[Message, ...]
    _measured: MeasureOnRows
    _bounds: tuple[float, float]
    _counts: Floats | None = None  # the rows behind each grid point, if each has its own
    _area_limits: Mapping[str, tuple[float, float]] | None = None  # where a table has them
    _design: Design | None = None  # of its band

    def __init__(
        self,
        info: MetricInfo,
        measure: Measure,
        rows: Rows,
        labels: Sequence[str],
        *,
        axes: tuple[str, str],
        points: Sequence[Points],
        grid: Floats,
        counts: Floats | None = None,
        settings: Mapping[str, Any] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        # The measure's `per_label` is (replicates, labels * grid points), label by label, while
        # its `select` takes positions of labels. `grid` is shared, or has a row for each label.
        measured = MeasureOnRows(measure, rows)
        on_grid = measured.estimate().per_label.reshape(len(labels), -1)
        self._set(metric=info.name, labels=tuple(labels), x_name=axes[0], y_name=axes[1])
        self._set(points=[Points(*map(freeze, curve)) for curve in points], on_grid=on_grid)
        self._set(grid=np.broadcast_to(grid, on_grid.shape).copy(), _measured=measured)
        self._set(settings=dict(settings or {}), notes=as_notes(notes))
        self._set(_bounds=info.bounds, _counts=counts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state | {"points": [Points(*map(freeze, curve)) for curve in state["points"]]})

    def _with(self, **changes: Any) -> Self:
        changed = object.__new__(type(self))
        changed._set(**(self.__dict__ | changes))
        return changed

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __getitem__(self, label: str | int) -> Self:
        """The curve of one label, by its name."""
        position = label_position(self.labels, label)
        names = (
            "labels",
            "points",
            "grid",
            "on_grid",
            *(() if self.low is None else ("low", "high")),
            *(() if self._counts is None else ("_counts",)),
        )
        measure = self._measured.measure.select(np.array([position]))
        return self._with(
            _measured=self._measured._replace(measure=measure),
            **{name: getattr(self, name)[position : position + 1] for name in names},
        )

    def _only_points(self) -> Points:
        if len(self.labels) > 1:
            raise InputError(
                f"This holds {len(self.labels)} curves. Pick one, as curve[{self.labels[0]!r}]."
            )
        return self.points[0]

    @property
    def x(self) -> Floats:
        return self._only_points().x

    @property
    def y(self) -> Floats:
        return self._only_points().y

    @property
    def thresholds(self) -> Floats:
        return self._only_points().thresholds

    @with_parameters(RESAMPLING)
    def bootstrap(
        self,
        *,
        groups: ArrayLike = None,
        strata: ArrayLike = None,
        n_resamples: int = DEFAULT_RESAMPLES,
        rng: Seed = None,
        confidence_level: float = 0.95,
        method: Literal["auto", "percentile"] = "auto",
        n_threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """The curve with pointwise bands, from the draws that `Score.bootstrap` would make.

        Parameters
        ----------
        method : {"auto", "percentile"}, default "auto"
            Percentile bands, which "auto" widens where few patients or events decide a point.

        Returns
        -------
        Curve
            With `low` and `high` at each point of `grid`.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.roc_curve([0, 1] * 50, range(100), n_points=11).bootstrap(rng=0).low.shape
        (1, 11)
        """
        check_choice("method", method, ("auto", "percentile"))
        options = Resampling.of(locals())
        options.check_size(self.on_grid.size)
        measured, shape = self._measured, self.on_grid.shape
        design = Design.of(measured.rows, groups, strata)
        replicates = (
            SharedDraws([(measured, design)], options).replicates(measured, design).per_label
        )
        band = pointwise_band(
            measured, design, self.on_grid.ravel(), replicates, self._bounds, options
        )
        low, high = band.reshape(2, *shape)
        undefined = np.isnan(replicates).sum(axis=0).reshape(shape) * ~np.isnan(self.on_grid)
        worst = undefined.max(axis=1)
        notes = list(self.notes)
        problems = [*design_problems(design), *resample_problems(n_resamples, options.tail)]
        if problems:
            notes += problems
            warn(*problems)
        if worst.any():
            counted = (
                f"{n:,} for {name!r}" for name, n in zip(self.labels, worst, strict=True) if n
            )
            text = (
                f"Of {n_resamples:,} resamples, a point of the curve of {self.y_name} against "
                f"{self.x_name} is undefined in up to {listing(counted, 14)}. Its band uses the "
                "others."
            )
            notes.append(Message(text, "undefined_resamples"))
            if worst.max() > TOLERATED_UNDEFINED * n_resamples:
                warn(notes[-1])
        settings = {**self.settings, **resampling_settings(options, design)}
        settings |= {"confidence_level": options.confidence_level, "method": options.method}
        return self._with(low=low, high=high, settings=settings, notes=notes, _design=design)

    def to_table(self, model: str | None = None) -> Table:
        """The curve at its grid, as rows.

        Parameters
        ----------
        model : str, optional
            The name for the column `model`.

        Returns
        -------
        Table
            A row for each label and grid point, with the point's `x` and its y as `value`.

        Examples
        --------
        >>> import fastcxr as fx
        >>> len(fx.roc_curve([0, 1] * 50, range(100), n_points=11).to_table().rows)
        11
        """
        rows = [
            {"model": model, "metric": self.metric, "label": label, "x": self.grid[at, point]}
            | {
                name: None if values is None else values[at, point]
                for name, values in (
                    ("value", self.on_grid),
                    ("low", self.low),
                    ("high", self.high),
                )
            }
            | ({} if self._counts is None else {"n": int(self._counts[at, point])})
            for at, label in enumerate(self.labels)
            for point in range(self.grid.shape[1])
        ]
        return Table(rows, {"x": self.x_name, "y": self.y_name, **self.settings}, self.notes)
