"""The thresholds that `classify` is given: a number, a saved file, a table or plain JSON."""

import functools
import math
import os
import re
from collections.abc import Sequence

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr.classification.decisions.thresholds import Thresholds, is_saved
from fastcxr.io.matching.finding_names import match_findings
from fastcxr.io.reader import Reader
from fastcxr.io.thresholds.by_label import (
    is_json,
    numbers_in_json,
    numbers_in_table,
    under_true_names,
)
from fastcxr.io.thresholds.by_model import ModelFiles


def read_thresholds(
    texts: Sequence[str], models: ModelFiles, labels: Sequence[str], reader: Reader
) -> dict[str, float | Thresholds]:
    """Each model's, under the truth's names for the findings."""
    read = functools.cache(lambda text: _read(text, labels, reader))

    def saved_for(text: str) -> str | None:
        given = read(text)
        if not isinstance(given, Thresholds):
            return None
        return given.model or ("" if "criterion" in given.settings else None)

    paired = models.pair("threshold", texts, saved_for=saved_for, may_share=True)
    return {model: read(text) for model, text in paired.items()}


def _read(text: str, labels: Sequence[str], reader: Reader) -> float | Thresholds:
    try:
        if not math.isnan(number := float(text.replace(",", "."))):
            return number
    except ValueError:
        if re.fullmatch(r"[-\d., ]+", text) and not os.path.exists(text):
            raise InputError(
                f"{option('threshold', text)} is not one number. Repeat the flag for each model, "
                "or pass a table with a threshold for each finding.",
                kind="option",
            ) from None
    source = reader.source(text)
    if not is_json(source):
        by_label = numbers_in_table(source, labels, reader, "threshold", ("cutoff",))
    elif is_saved(document := reader.json(source)):
        stored = Thresholds._from_json(document, text)
        names = match_findings(labels, stored.labels, reader, text, final=True)
        return stored._renamed(names) if names else stored
    else:
        by_label = numbers_in_json(source.name, document, "threshold")
    return Thresholds(under_true_names(source.name, by_label, labels, reader, "threshold"))
