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
from fastcxr.results.cautions import method_problems, remarks_on_the_default
from fastcxr.results.estimate import Estimate, label_position
from fastcxr.results.parameters import RESAMPLING
from fastcxr.results.planning import PLANNING, Aim, SampleSize
from fastcxr.stats import formulas
from fastcxr.stats.formulas import Adjustment, Alternative, Method
from fastcxr.stats.limits import Inference
from fastcxr.stats.options import OF_PROPORTIONS, IntervalOptions
from fastcxr.stats.sample import Sample

_FROM_THE_ESTIMATE = (
    *("metric", "value", "labels", "per_label", "counts", "n_rows"),
    *("_info", "_sd", "_rows_of_sides"),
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
    _options: IntervalOptions
    _data_notes: tuple[Message, ...]
    # For each kind of p-value, the columns where it is only an upper bound.
    _at_floor: Mapping[str, Bools]
    _whole: "Interval | None" = None  # for one label's interval, that of all labels

    def __init__(
        self,
        head: Estimate,
        sample: Sample,
        options: IntervalOptions,
        settings: Mapping[str, Any],
        notes: Sequence[Message] = (),
    ) -> None:
        for name in _FROM_THE_ESTIMATE:
            self._set(**{name: getattr(head, name)})
        chosen = dict(vars(options))
        if not sample.paired:
            del chosen["adjust"], chosen["margin"]
        inference = Inference(np.append(self.per_label, self.value), sample, options)
        auto = inference.auto
        methods, remarks = self._methods(inference)
        applied = {
            "normal_where_biased": "bca" in options.method and inference.biased.any(),
            "allows_for_bias": auto and auto.allows_for_bias,
            "binomial_limits": "binomial" in methods,
            "joined_limits": auto and auto.joins_labels,
            "paired_t": auto and auto.sample.paired_values and not auto.identical,
            "overall_by_auto": options.method in OF_PROPORTIONS and methods[-1] != options.method,
        }
        settings = {**head.settings, **settings, **chosen, **dict.fromkeys(applied, True)}
        settings = {name: own for name, own in settings.items() if applied.get(name, True)}
        self._set(settings=settings, _sample=sample, _at_floor={})
        self._set(_options=options, seed=self.settings.get("seed"))
        inherited = head._data_notes if isinstance(head, Interval) else head.notes
        self._set(_data_notes=(*inherited, *notes))

        low, high = inference.limits()
        self._split(low=low, high=high, standard_error=inference.sample.total_error, method=methods)
        self._split(n_undefined=np.isnan(sample.replicates).sum(axis=0))
        self._set(
            replicates=sample.replicates[:, -1], per_label_replicates=sample.replicates[:, :-1]
        )
        if sample.degrees is not None:
            self._split(degrees_of_freedom=sample.degrees)
        if sample.paired:
            self._test(inference)
        problems = list(method_problems(inference, self.labels))
        self._set(notes=(*self._data_notes, *remarks, *problems))
        if problems:
            warn(*problems)

    def _split(self, **columns: Any) -> None:
        for name, column in columns.items():
            self._set(**{name: column[-1].item(), f"per_label_{name}": column[:-1]})

    def _methods(self, inference: Inference) -> tuple[Array, list[Message]]:
        """Each column's method, and a note on those that have not got the usual one."""
        method, auto = inference.options.method, inference.auto
        if auto is None:
            return np.full(len(inference.estimates), method), []
        if method not in OF_PROPORTIONS:
            return auto.choices, list(remarks_on_the_default(auto, self.labels))
        other = np.isnan(inference.trials.hits) & ~np.isnan(inference.estimates)
        if other[: len(self.labels) or 1].any() or inference.sample.further:
            raise InputError(
                f"{option('method', method)} is for a proportion of independent rows, such as a "
                "sensitivity with one row for each patient and no weights"
                f"{', taken on the same rows on both sides' * inference.sample.paired}. "
                f"Use {option('method', 'auto')}.",
                kind="option",
            )
        text = "The overall value is no proportion of independent rows, so its method is 'auto'."
        return np.where(other, auto.choices, method), [Message(text, "method")] * bool(other[-1])

    def _test(self, inference: Inference) -> None:
        options, at_floor = self._options, {}

        def adjusted(raw: Floats) -> Floats:
            return np.append(formulas.adjusted(raw[:-1], options.adjust), raw[-1])

        def test(name: str, null: float, alternative: Alternative) -> tuple[Floats, Floats]:
            raw = inference.p_values(null, alternative)
            shown = adjusted(raw)
            at_floor[name] = adjusted(raw * ~inference.at_floor(raw, alternative)) < shown
            self._split(**{name: shown})
            return raw, shown

        self._set(per_label_unadjusted_p_value=test("p_value", 0.0, options.alternative)[0][:-1])
        if options.margin is not None:
            if inference.sample.higher_is_better:
                _, one_sided = test("non_inferiority_p_value", -options.margin, "greater")
            else:
                _, one_sided = test("non_inferiority_p_value", options.margin, "less")
            self._split(non_inferior=one_sided <= options.tail)
        self._set(_at_floor=at_floor)

    def __getitem__(self, label: str | int) -> "Interval":
        """The interval of one label, with the limits and adjusted p-value that it has here."""
        position = label_position(self.labels, label)
        one = slice(position, position + 1)
        view = object.__new__(Interval)
        view._set(**self.__dict__)
        for name, values in self.__dict__.items():
            if name.startswith("per_label_"):
                own = values[..., position]
                view._set(**{name: values[..., one]})
                if hasattr(self, overall := name.removeprefix("per_label_")):
                    view._set(**{overall: own if own.ndim else own.item()})
        view._set(labels=self.labels[one], per_label=self.per_label[one])
        view._set(value=float(self.per_label[position]), _whole=self._whole or self)
        view._set(counts={name: counts[one] for name, counts in self.counts.items()})
        view._set(_sd=None if self._sd is None else self._sd[[position] * 2])
        view._set(_at_floor={name: own[[position] * 2] for name, own in self._at_floor.items()})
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
        given = zip(vars(self._options), values, strict=True)
        options: dict[str, Any] = {name: value for name, value in given if value is not ...}
        if self._whole is not None:  # adjustments and simultaneous limits need every label
            return self._whole.with_options(**options)[self.labels[0]]
        changed, sample = replace(self._options, **options), self._sample
        changed.check_applies(
            sample.bounds, sample.higher_is_better, resampled=sample.resampled, paired=sample.paired
        )
        return Interval(self, sample, changed, {})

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
            name: [*getattr(self, f"per_label_{name}"), getattr(self, name)]
            for name in names
            if getattr(self, name) is not None
        }
        floors = self._at_floor.items()
        return columns | {f"{name}_is_bound": own.tolist() for name, own in floors if own.any()}
