"""Confidence intervals, and for a comparison its p-values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.results.cautions import method_problems, remarks
from fastcxr.results.estimate import Estimate, label_position
from fastcxr.results.planning import PLANNING, Aim, SampleSize
from fastcxr.stats.inference.limits import Inference
from fastcxr.stats.inference.sample import Sample
from fastcxr.stats.options import (
    OF_PROPORTIONS,
    RESAMPLING,
    Adjustment,
    Alternative,
    Method,
    Resampling,
)

_FROM_THE_ESTIMATE = (
    *("metric", "value", "labels", "per_label", "counts", "n_rows"),
    *("_info", "_bounds", "_sd", "_rows_of_sides"),
)


class Interval(Estimate):
    """An estimate with its uncertainty, from `Score.bootstrap`, `compare` or `delong`.

    It has a `Score`'s `value`, `per_label`, `labels`, `counts`, `settings` and `notes`. The
    estimate always comes from the data, never from the replicates.

    Attributes
    ----------
    low, high, standard_error : float
        The limits are NaN where none would cover. Also `per_label_low`, `per_label_high` and
        `per_label_standard_error`.
    method : str
        What `method="auto"` chose: "expanded_bca", "student", "binomial", "small_sample" or
        "bias_corrected". Otherwise the method that was named. Also `per_label_method`.
    replicates : (n_resamples,)
        NaN where undefined, and empty for `delong`. Also `per_label_replicates`.
    n_undefined : int
        How many replicates are NaN. Also `per_label_n_undefined`.
    p_value : float or None
        For a comparison. `per_label_p_value` is adjusted if `adjust=` was given, and
        `per_label_unadjusted_p_value` is not. NaN where the data cannot support a test.
    non_inferior, non_inferiority_p_value
        For a comparison with a `margin`; both also with `per_label_`.
    degrees_of_freedom : float or None
        Of an analytic test that uses Student's t. Also `per_label_degrees_of_freedom`.
    seed : int or None
        Pass it as `rng` to repeat the run.
    """

    low: float
    high: float
    standard_error: float
    method: str
    replicates: Floats
    n_undefined: int
    per_label_low: Floats
    per_label_high: Floats
    per_label_standard_error: Floats
    per_label_method: Array
    per_label_replicates: Floats
    per_label_n_undefined: Ints
    p_value: float | None = None
    per_label_p_value: Floats | None = None
    per_label_unadjusted_p_value: Floats | None = None
    non_inferior: bool | None = None
    per_label_non_inferior: Bools | None = None
    non_inferiority_p_value: float | None = None
    per_label_non_inferiority_p_value: Floats | None = None
    degrees_of_freedom: float | None = None
    per_label_degrees_of_freedom: Floats | None = None
    seed: int | None

    _sample: Sample
    _options: Resampling
    _data_notes: tuple[Message, ...]  # the notes that do not depend on the options
    # For each kind of p-value, the columns where it is only an upper bound.
    _at_floor: Mapping[str, Bools]
    _whole: "Interval | None" = None  # for one label's interval, that of all labels

    def __init__(
        self,
        head: Estimate,
        columns: Mapping[str, Array],
        **attributes: Any,
    ) -> None:
        """Each of `columns` holds the labels and then the overall value, along its last axis."""
        self._set(**{name: getattr(head, name) for name in _FROM_THE_ESTIMATE}, **attributes)
        for name, values in columns.items():
            self._set(**{name: _column(values, -1), f"per_label_{name}": values[..., :-1]})

    def __getitem__(self, label: str | int) -> "Interval":
        """The interval of one label, with the limits and adjusted p-value that it has here."""
        position = label_position(self.labels, label)
        one = slice(position, position + 1)
        view = object.__new__(Interval)
        view._set(**self.__dict__)
        for name, values in self.__dict__.items():
            if name.startswith("per_label_") and values is not None:
                view._set(**{name: values[..., one]})
                if hasattr(self, overall := name.removeprefix("per_label_")):
                    view._set(**{overall: _column(values, position)})
        view._set(labels=self.labels[one], per_label=self.per_label[one])
        view._set(value=float(self.per_label[position]), _whole=self._whole or self)
        view._set(counts={name: counts[one] for name, counts in self.counts.items()})
        view._set(_sd=None if self._sd is None else self._sd[[position] * 2])
        view._set(_at_floor={name: flags[[position] * 2] for name, flags in self._at_floor.items()})
        return view

    @with_parameters(RESAMPLING)
    def with_options(
        self,
        *,
        confidence_level: float | EllipsisType = ...,
        method: Method | EllipsisType = ...,
        alternative: Alternative | EllipsisType = ...,
        simultaneous: bool | EllipsisType = ...,
        adjust: Adjustment | EllipsisType | None = ...,
        margin: float | EllipsisType | None = ...,
    ) -> "Interval":
        """The same replicates, read another way. An option that you leave out stays as it was.

        Returns
        -------
        Interval
            With new limits and p-values. Nothing is resampled.

        Examples
        --------
        >>> import fastcxr as fx
        >>> interval = fx.auroc([0, 1] * 50, range(100)).bootstrap(rng=0)
        >>> interval.with_options(confidence_level=0.99).low < interval.low
        True
        """
        values = confidence_level, method, alternative, simultaneous, adjust, margin
        given = zip(self._options.limit_keywords(), values, strict=True)
        options: dict[str, Any] = {name: value for name, value in given if value is not ...}
        if self._whole is not None:  # adjustments and simultaneous limits need every label
            return self._whole.with_options(**options)[self.labels[0]]
        chosen, sample = replace(self._options, **options), self._sample
        chosen.check_applies(
            sample.bounds, sample.higher_is_better, resampled=sample.resampled, paired=sample.paired
        )
        return interval_from(self, Inference.of_each([self._estimates], [sample], [chosen])[0])

    @with_parameters(PLANNING)
    def plan(
        self, *, width: float | None = None, difference: float | None = None, power: float = 0.8
    ) -> SampleSize:
        """The patients that a new study needs, with these data as its pilot.

        Returns
        -------
        SampleSize
            `patients`, `patients_with_allowance` and a `sentence` for the paper.

        Examples
        --------
        >>> import fastcxr as fx
        >>> pilot = fx.auroc([0, 1] * 100, range(200)).bootstrap(rng=0)
        >>> pilot.plan(width=0.05).patients > 200
        True
        """
        return SampleSize(self, Aim(width, difference, power))

    def _columns(self) -> dict[str, Any]:
        names = ["low", "high", "standard_error", "p_value", "non_inferiority_p_value"]
        names += ["non_inferior", "degrees_of_freedom"]
        names += [*(["n_undefined"] if self._sample.resampled else [])]
        columns = {
            name: [*getattr(self, f"per_label_{name}").tolist(), getattr(self, name)]
            for name in names
            if getattr(self, name) is not None
        }
        floors = self._at_floor.items()
        return columns | {
            f"{name}_is_bound": flags.tolist() for name, flags in floors if flags.any()
        }


def _column(values: Array, position: int) -> Any:
    """One column: a plain number or text, or for replicates an array."""
    column = values[..., position]
    return column if column.ndim else column.item()


def interval_from(
    head: Estimate,
    inference: Inference,
    settings: Mapping[str, Any] | None = None,
    notes: Sequence[Message] = (),
) -> Interval:
    """The limits and tests of an estimate, with a warning of what is doubtful in them."""
    sample, options = inference.drawn, inference.options
    if options.method in OF_PROPORTIONS:
        _check_proportions(head, inference)

    low, high = inference.limits()
    columns: dict[str, Array] = {
        "low": low,
        "high": high,
        "standard_error": inference.sample.total_error,
        "method": inference.methods,
        "replicates": sample.replicates,
        "n_undefined": len(sample.replicates) - sample.n_defined.astype(np.intp),
    }
    if sample.degrees is not None:
        columns["degrees_of_freedom"] = sample.degrees
    tests = {"p_value": inference.test()} if sample.paired else {}
    if options.margin is not None:
        tests["non_inferiority_p_value"] = inference.non_inferiority_test(options.margin)
        columns["non_inferior"] = tests["non_inferiority_p_value"].adjusted <= options.tail
    columns |= {name: test.adjusted for name, test in tests.items()}

    data_notes = (*(head._data_notes if isinstance(head, Interval) else head.notes), *notes)
    problems = list(method_problems(inference, head.labels))
    if problems:
        warn(*problems)
    settings = _with_method({**head.settings, **(settings or {})}, inference)
    unit = (
        settings["resampled_by"] if settings.get("resampled_by") in ("row", "image") else "patient"
    )
    return Interval(
        head,
        columns,
        per_label_unadjusted_p_value=tests["p_value"].unadjusted[:-1] if tests else None,
        seed=settings.get("seed"),
        settings=settings,
        notes=(*data_notes, *remarks(inference, head.labels, unit), *problems),
        _data_notes=data_notes,
        _sample=sample,
        _options=options.without_inputs(),
        _at_floor={name: test.is_bound for name, test in tests.items()},
    )


def analytic_interval(
    head: Estimate,
    errors: Floats,
    options: Resampling,
    settings: Mapping[str, Any],
    notes: Sequence[Message] = (),
    degrees: Floats | None = None,
) -> Interval:
    """From standard errors that a formula gave: normal limits, or with `degrees` Student's."""
    sample = Sample(
        errors,
        replicates=np.empty((0, len(errors))),
        jackknife=None,
        bounds=head._bounds,
        paired=len(head._sides) == 2,
        higher_is_better=head._info.higher_is_better,
        degrees=degrees,
    )
    (inference,) = Inference.of_each([head._estimates], [sample], [options])
    return interval_from(head, inference, settings, notes)


def _check_proportions(head: Estimate, inference: Inference) -> None:
    """Wilson's, Clopper and Pearson's and McNemar's methods count independent hits and misses."""
    method, sample = option("method", inference.options.method), inference.drawn
    if inference.not_a_proportion[: len(head.labels) or 1].any():
        problem = (
            "is for a proportion of independent rows, such as a sensitivity with one row for each "
            "patient and no weights"
        )
        if sample.paired:
            problem += ", taken on the same rows on both sides"
    elif not sample.extra_variances:
        return
    elif "threshold_resamples" in head.settings:
        problem = (
            "is for fixed thresholds, and would leave out the uncertainty of these, which were "
            "resampled when they were chosen"
        )
    else:
        problem = (
            "is for thresholds that were fixed beforehand. These are cross-fitted: each row's "
            "threshold was chosen on the other rows, so the rows are not independent trials"
        )
    raise InputError(f"{method} {problem}. Use {option('method', 'auto')}.", kind="option")


def _with_method(settings: Mapping[str, Any], inference: Inference) -> dict[str, Any]:
    """The settings with the options, and with a flag for each rule that the method applied."""
    options, default, methods = inference.options, inference.default, inference.methods
    chosen = options.limit_keywords()
    if not inference.sample.paired:
        del chosen["adjust"], chosen["margin"]
    applied = {
        "normal_where_biased": "bca" in options.method and inference.biased.any(),
        "allows_for_bias": default and default.allows_for_bias,
        "binomial_limits": "binomial" in methods.tolist(),
        "joined_limits": default and default.joins_labels,
        "paired_t": default and default.sample.paired_values and not default.identical,
        "overall_by_auto": options.method in OF_PROPORTIONS and methods[-1] != options.method,
    }
    merged = {**settings, **chosen, **dict.fromkeys(applied, True)}
    return {name: value for name, value in merged.items() if applied.get(name, True)}
