"""Taking a metric's truth, predictions and rules from the cohort that `read_labels` gives."""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.arrays import Unpacked, counts_rows, index_of, unpack
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import label_names
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.data.cohort import Cohort
from fastcxr.data.findings import respelled, with_sets_listed
from fastcxr.data.notes import unscored_setting
from fastcxr.data.rows import Rows


class CohortArrays(NamedTuple):
    """The chosen labels of a cohort, and one model's predictions for them."""

    truth: Unpacked
    predicted: ArrayLike
    labels: tuple[str, ...]


def cohort_arrays(cohort: Cohort, model: str | ArrayLike, labels: ArrayLike) -> CohortArrays:
    """`model` is the name of one of its models, an array in its order, or a frame to match."""
    if cohort.y_true.ndim != 2:
        raise InputError("This cohort has labels for each region. Score it with region_auroc.")
    names = _chosen_labels(cohort, labels)
    columns: Any = slice(None) if names == cohort.labels else list(map(cohort.labels.index, names))
    predicted: ArrayLike
    if model is None or isinstance(model, str):
        predicted = scores_of_model(cohort, model)[:, columns]
    elif _is_frame(model):
        predicted = cohort.match(model, names)
    elif (index := index_of(model)) is not None and not counts_rows(index):
        predicted = cohort.match(model.to_frame(model.name or names[0]), names)
    else:
        predicted = model
        has_more = len(names) < len(cohort.labels)
        if has_more and (given := unpack(model, "y_score")).values.shape == cohort.y_true.shape:
            mask = None if given.mask is None else given.mask[:, columns]
            predicted = Unpacked(given.values[:, columns], mask)
    return CohortArrays(Unpacked(cohort.y_true[:, columns], None, names), predicted, names)


def scores_of_model(cohort: Cohort, name: str | None) -> Array:
    models = cohort.y_score
    if not models:
        raise InputError(
            "The cohort holds no model. Give read_labels the predictions too, or pass an array or "
            "a data frame of scores after the cohort.",
            kind="no_model",
        )
    if name is None and len(models) == 1:
        return next(iter(models.values()))
    if name is None or name not in models:
        problem = "several models" if name is None else f"no model {name!r}"
        raise InputError(
            f"The cohort has {problem}. After it, name one of {listing(map(repr, models), 14)}.",
            kind="no_model",
        )
    return models[name]


def cohort_rows(cohort: Cohort, row_ids: ArrayLike) -> Rows:
    """With their ids, patients and attributes."""
    if row_ids is not None:
        raise InputError(
            f"A cohort has its ids already. Leave out {option('row_ids')}.", kind="option"
        )
    sample = cohort.sample
    rows = Rows(len(cohort.y_true), sample.ids, image=sample.ids)
    return rows.described(sample.patients, sample.attributes)


def cohort_notes(cohort: Cohort, missing: str | None) -> tuple[Message, ...]:
    """What the reader did that bears on a value. A metric may overrule it on blank labels."""
    provenance = cohort.sample.provenance
    overruled = [
        rule.sentence
        for rule in provenance.rules
        if rule.name == "missing" and missing != cohort.missing
    ]
    return tuple(note for note in provenance.notes if note not in overruled)


def cohort_settings(cohort: Cohort) -> dict[str, Any]:
    rules = cohort.sample.provenance.rules
    aggregate = {rule.name: rule.value for rule in rules if rule.name == "aggregate"}
    return {**aggregate, **unscored_setting(cohort.notes)}


def _chosen_labels(cohort: Cohort, labels: ArrayLike) -> tuple[str, ...]:
    """As the cohort spells them."""
    if labels is None:
        return cohort.labels
    wanted = with_sets_listed(label_names(labels))
    spelling = respelled(wanted, cohort.labels)
    names = tuple(spelling.get(name, name) for name in wanted)
    if absent := [name for name in names if name not in cohort.labels]:
        raise InputError(
            f"The cohort has no label {listing(absent)}. Pick from "
            f"{listing(cohort.labels, 14)} with {option('labels')}.",
            kind="option",
        )
    return names


def _is_frame(data: object) -> bool:
    return not isinstance(data, np.ndarray | Unpacked) and hasattr(type(data), "columns")
