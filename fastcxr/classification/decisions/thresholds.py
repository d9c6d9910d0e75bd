"""Operating points: chosen on validation data, stored, and applied to test data."""

import json
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np

from fastcxr._runtime.arrays import as_floats, unpack
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.files import atomic_writer
from fastcxr._runtime.ids import id_text, label_names
from fastcxr._runtime.immutable import FrozenDict
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Floats
from fastcxr._runtime.version import __version__
from fastcxr.classification.decisions.confusion import cut
from fastcxr.classification.decisions.threshold_fits import Folding, ThresholdFit, are_probabilities
from fastcxr.classification.inputs.codes import score_values
from fastcxr.classification.inputs.matching import as_matrix
from fastcxr.classification.inputs.prepare import first_cell
from fastcxr.classification.wording import criterion_words
from fastcxr.data.findings import respelled
from fastcxr.data.metrics import PLAIN, MetricInfo, register
from fastcxr.data.per_label import names_labels, numbers_per_label
from fastcxr.data.wording import Settings, is_number
from fastcxr.results.table import Table, Tabular

_FORMAT, _FORMAT_VERSION = "fastcxr-thresholds", 1
_MAX_FILE_BYTES = 16 * 2**20
_REMEDY = "Pass a file that Thresholds.save wrote."


def _sentence(settings: Settings, tool: str) -> str:
    if "criterion" not in settings:
        return ""
    data = f" on {settings['n']:,} examples" if is_number(settings.get("n")) else ""
    return f"We chose each label's threshold{data} with {tool}, for {criterion_words(settings)}."


_THRESHOLD = register(MetricInfo("threshold", "Threshold", unit=PLAIN, sentence=_sentence))


class Thresholds(Tabular):
    """A threshold for each label; a score at or above it is positive.

    Pass it as `threshold` to `f1`, `sensitivity` and the other metrics of decisions. Make one with
    `choose_thresholds`, with `Thresholds.load`, or from a mapping.

    Parameters
    ----------
    thresholds : mapping
        From each label to its threshold.
    settings : mapping, optional
        How they were chosen.

    Attributes
    ----------
    labels : tuple of str
        The names of the labels.
    per_label : ndarray
        The thresholds. NaN means that none could be chosen.
    settings : mapping
        How they were chosen.
    model : str or None
        The model that their file was saved for.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.Thresholds({"Edema": 0.3, "Mass": 0.1})["Mass"]
    0.1
    """

    labels: tuple[str, ...]
    per_label: Floats
    settings: Mapping[str, Any]
    model: str | None = None
    _fits: Mapping[str, ThresholdFit] = FrozenDict()
    _folding: Folding = Folding()

    def __init__(
        self, thresholds: Mapping[str, float], settings: Mapping[str, Any] | None = None
    ) -> None:
        pairs = list(thresholds.items())
        self._set(labels=label_names([label for label, _ in pairs]), settings=dict(settings or {}))
        self._set(per_label=as_floats([value for _, value in pairs], "thresholds"))

    def _with(self, **changes: Any) -> "Thresholds":
        changed = object.__new__(Thresholds)
        changed._set(**vars(self) | changes)
        return changed

    def _renamed(self, old_names: Mapping[str, str]) -> "Thresholds":
        values = np.array([self[old] for old in old_names.values()])
        fits = {new: self._fits[old] for new, old in old_names.items() if old in self._fits}
        return self._with(labels=tuple(old_names), per_label=values, _fits=fits)

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __getitem__(self, label: str | int) -> float:
        return float(dict(zip(self.labels, self.per_label, strict=True))[id_text(label)])

    def apply(
        self, y_score: ArrayLike, *, labels: ArrayLike = None, cut_as_given: bool = False
    ) -> Array:
        """Turn scores into decisions, for new rows.

        To score the rows that chose the thresholds, pass them to the metric as `threshold`.

        Parameters
        ----------
        y_score : array-like of shape (rows,) or (rows, labels)
            The columns of a frame are matched by name. Unnamed columns are taken to be in the
            order of `self.labels`.
        labels : list of str, optional
            Names the columns of an array, or picks those of a data frame.
        cut_as_given : bool, default False
            Cut scores that are no probabilities at thresholds that are, which is else an error.

        Returns
        -------
        ndarray
            0 or 1, in the shape and column order of `y_score`.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.Thresholds({"Edema": 0.3}).apply([0.2, 0.3]).tolist()
        [0, 1]
        """
        wanted = None if labels is None else label_names(labels)
        given = as_matrix(y_score, "y_score", wanted)
        scores = score_values(given, None, order_only=False).T
        names = wanted or given.columns or tuple(map(str, range(len(scores))))
        cuts, fits = thresholds_per_label(self, names)
        if np.isnan(cuts).any():
            lacking = listing(np.array(names)[np.isnan(cuts)])
            raise InputError(f"No threshold could be chosen for {lacking}. Leave it out.")
        if np.isnan(scores).any():
            label, row = first_cell(np.isnan(scores))
            raise InputError(f"y_score is NaN in row {row}, label {names[label]!r}. Fix it.")
        if not (cut_as_given or are_probabilities(scores)):  # a few logits may look like them
            check_scale(scores, cuts, fits)
        decisions = cut(scores, cuts).T
        return decisions[:, 0] if unpack(y_score, "y_score").values.ndim == 1 else decisions

    def to_table(self, model: str | None = None) -> Table:
        """The thresholds as rows.

        Parameters
        ----------
        model : str, optional
            The name for the column `model`.

        Returns
        -------
        Table
            A row for each label.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.Thresholds({"Edema": 0.3}).to_table().rows[0]["value"]
        0.3
        """
        rows = [
            {"model": model, "metric": _THRESHOLD.name, "label": label, "value": value}
            for label, value in zip(self.labels, self.per_label, strict=True)
        ]
        return Table(rows, self.settings)

    def save(self, path: str | os.PathLike[str], *, model: str | None = None) -> None:  # type: ignore[override, unused-ignore]
        """Write versioned JSON that `Thresholds.load` reads back exactly.

        Parameters
        ----------
        path : str or path
            The file to write. One that exists is replaced.
        model : str, optional
            The model that they are for. `fastcxr classify` then refuses the file for another.

        Examples
        --------
        >>> import fastcxr as fx
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "thresholds.json")
        ...     fx.Thresholds({"Edema": 0.3}).save(path)
        ...     fx.Thresholds.load(path)["Edema"]
        0.3
        """
        values = map(json_number, self.per_label.tolist())
        document = {
            "format": _FORMAT,
            "format_version": _FORMAT_VERSION,
            "fastcxr_version": __version__,
            **({"model": name} if (name := model or self.model) else {}),
            "thresholds": dict(zip(self.labels, values, strict=True)),
            "settings": self.settings,
            "fits": {label: _fit_record(fit) for label, fit in self._fits.items()},
        }
        text = json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False)
        with atomic_writer(path) as stream:
            stream.write(f"{text}\n".encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Thresholds":
        """Read a file written by `save`, in this release or an earlier one.

        Parameters
        ----------
        path : str or path
            The file to read.

        Returns
        -------
        Thresholds
            With the settings that chose them.

        Examples
        --------
        >>> import fastcxr as fx
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "thresholds.json")
        ...     fx.Thresholds({"Edema": 0.3}).save(path)
        ...     fx.Thresholds.load(path)["Edema"]
        0.3
        """
        try:
            if Path(path).stat().st_size > _MAX_FILE_BYTES:
                raise ValueError("it is far too large")
            document = json.loads(Path(path).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{path} cannot be read as JSON: {error}. {_REMEDY}") from None
        return cls._from_json(document, path)

    @classmethod
    def _from_json(cls, document: Any, path: object) -> "Thresholds":
        if not is_saved(document):
            raise InputError(f"{path} is not a file of thresholds. {_REMEDY}")
        if (version := document.get("format_version")) != _FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to "
                f"{_FORMAT_VERSION}. Upgrade fastcxr."
            )
        stored, settings = document.get("thresholds"), document.get("settings", {})
        if not (stored and isinstance(stored, dict) and isinstance(settings, dict)):
            raise InputError(f'{path} has no "thresholds" by label. {_REMEDY}')
        for label, value in stored.items():
            if type(value) not in (int, float) and value not in (None, "inf", "-inf"):
                raise InputError(f"{path} gives {label} the threshold {value!r}. Use a number.")
        values = {label: _stored_number(value) for label, value in stored.items()}
        try:
            fits = {label: _stored_fit(fit) for label, fit in document.get("fits", {}).items()}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(f'{path} has "fits" that cannot be read. {_REMEDY}') from None
        model = document.get("model")
        return cls(values, settings)._with(_fits=fits, model=str(model) if model else None)


def is_saved(document: Any) -> bool:
    """Whether some JSON is what `Thresholds.save` writes."""
    return isinstance(document, dict) and document.get("format") == _FORMAT


Threshold: TypeAlias = float | Sequence[float] | Floats | Mapping[str, float] | Thresholds


def thresholds_per_label(
    threshold: Threshold, labels: Sequence[str], optional: Collection[str] = ()
) -> tuple[Floats, list[ThresholdFit]]:
    """Each label's threshold, and what that remembers of the rows which chose it."""
    if names_labels(threshold):
        threshold = Thresholds(cast("Mapping[str, float]", threshold))
    if not isinstance(threshold, Thresholds):
        return numbers_per_label(threshold, labels, "threshold"), [ThresholdFit()] * len(labels)
    are_numbered = list(labels) == list(map(str, range(len(threshold.labels))))
    if are_numbered and set(labels) != set(threshold.labels):  # unnamed columns pair by position
        new_names = dict(zip(threshold.labels, labels, strict=True))
    else:
        new_names = respelled(threshold.labels, labels)
    names = [new_names.get(name, name) for name in threshold.labels]
    values = dict(zip(names, threshold.per_label.tolist(), strict=True))
    fits = {new_names.get(name, name): fit for name, fit in threshold._fits.items()}
    cuts = numbers_per_label(values, labels, "threshold", optional)
    return cuts, [fits.get(label, ThresholdFit()) for label in labels]


def check_scale(scores: Array, cuts: Floats, fits: Sequence[ThresholdFit]) -> None:
    """A threshold for probabilities cuts logits or percentages too, but at the wrong point."""
    if not len(cuts := cuts[np.isfinite(cuts)]):
        return
    of_probabilities = are_probabilities(scores)
    for_probabilities = next((fit.probabilities for fit in fits if fit.rows_key), None)
    if for_probabilities is None and of_probabilities:
        for_probabilities = are_probabilities(cuts)
    elif for_probabilities is None:  # 0 is the usual cut for logits, and 1 is one for grades
        for_probabilities = are_probabilities(cuts) and not np.isin(cuts, (0, 1)).all()
    if for_probabilities == of_probabilities:
        return
    low, high, as_given = scores.min(), scores.max(), option("cut_as_given", True)
    if of_probabilities:
        problem = "look like probabilities, but the threshold is for another scale"
        remedy = "Pass a threshold for probabilities"
    else:
        problem = "are not probabilities, but the threshold is one"
        remedy = "Turn the scores into probabilities"
    if len(set(cuts.tolist())) == 1 and 0 < (risk := float(cuts[0])) < 1 and not of_probabilities:
        logit = float(f"{math.log(risk / (1 - risk)):.9g}")
        remedy = (
            f"If they are logits, pass {option('threshold', logit)}"
            f"{f' {as_given}' * (0 < logit < 1)} for a probability of {risk:g}"
        )
        if low >= 0 and high <= 100:
            remedy += f"; if percentages, {option('threshold', round(100 * risk, 9))}"
    raise InputError(
        f"The scores run from {low:.3g} to {high:.3g}, so they {problem}: "
        f"{listing(dict.fromkeys(f'{value:.3g}' for value in cuts))}. {remedy}. If you do mean "
        f"to cut these scores there, add {as_given}.",
        kind="threshold_scale",
    )


def _fit_record(fit: ThresholdFit) -> dict[str, Any]:
    record = fit._asdict() | {"replicates": list(map(json_number, fit.replicates))}
    return {name: value for name, value in record.items() if value is not None}


def _stored_fit(stored: Any) -> ThresholdFit:
    replicates = tuple(map(_stored_number, stored["replicates"]))
    return ThresholdFit(
        str(stored["rows_key"]), replicates, *map(stored.get, ThresholdFit._fields[2:])
    )


def _stored_number(value: Any) -> float:
    return math.nan if value is None else float(value)


def json_number(value: float) -> float | str | None:
    """JSON has no NaN and no infinity."""
    return value if math.isfinite(value) else None if math.isnan(value) else str(value)
