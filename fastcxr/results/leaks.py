"""Finding the patients who are in more than one part of a data set."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import index_of
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import as_ids, encode
from fastcxr._runtime.types import ArrayLike
from fastcxr.data.metrics import MetricInfo, register
from fastcxr.data.rows import Rows
from fastcxr.data.wording import Settings
from fastcxr.results.splits import Split


def _leakage_sentence(settings: Settings, tool: str) -> str:
    if "leaking_patients" not in settings:
        return ""
    found = len(settings["leaking_patients"])
    return f"We looked for patients in more than one part with {tool}, and found {found:,}."


LEAKAGE = register(MetricInfo("leakage", "Share of patients leaked", sentence=_leakage_sentence))


def leaking_patients(
    patient_id: ArrayLike | Mapping[str, ArrayLike], split: ArrayLike = None
) -> dict[Any, tuple[Any, ...]]:
    """Find the patients who are in more than one part.

    Parameters
    ----------
    patient_id : array-like of shape (rows,), or mapping
        The patient of each row; or a mapping from each part to its patients.
    split : array-like of shape (rows,) or Split, optional
        The part of each row. Leave it out with a mapping.

    Returns
    -------
    dict
        From each such patient to those parts. Empty means no leak.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.leaking_patients({"train": [1, 2, 2], "test": [2, 3]})
    {2: ('train', 'test')}
    """
    if isinstance(patient_id, Mapping) != (split is None):
        raise InputError("Pass each row's patient and part, or one mapping from part to patients.")
    if isinstance(patient_id, Mapping):
        lists = [list(own) if isinstance(own, set) else own for own in patient_id.values()]
        members = [
            as_ids(own, f"part {name!r}") for name, own in zip(patient_id, lists, strict=True)
        ]
        ids = np.concatenate([own for own in members if len(own)] or [np.empty(0, np.int64)])
        names, part = list(patient_id), np.repeat(np.arange(len(members)), list(map(len, members)))
    else:
        ids = as_ids(patient_id, "patient_id")
        given = split.assignment if isinstance(split, Split) else split
        rows = Rows.named(len(ids), {"patient_id": index_of(patient_id)})
        distinct_parts, codes = encode(rows.align(given, "split"))
        names, part = distinct_parts.tolist(), codes.astype(np.intp)
    distinct, patient = encode(ids)
    present = np.zeros((len(distinct), len(names)), bool)
    present[patient, part] = True
    return {
        distinct[leak].item(): tuple(names[own] for own in np.flatnonzero(present[leak]))
        for leak in np.flatnonzero(present.sum(axis=1) > 1)
    }
