"""The names of rows in messages, and the truth's spelling of a prediction's findings."""

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Array
from fastcxr.data.findings import respelled


def describe(what: str, position: int, image: Array | None, label: Array | None) -> str:
    """Name a row in a message: "The Mass map of image 00001.png"."""
    named = what if label is None else f"{label[position]} {what}"
    where = f"at position {position}" if image is None else f"of image {image[position]}"
    return f"The {named} {where}"


def spelled_like(labels: Array, truth: Array) -> tuple[Array, list[Message]]:
    """`labels` as the truth spells them, and a note if any changed. No two become one."""
    given, true = (set(ids.astype(str).tolist()) for ids in (labels, truth))
    renamed = respelled(given, true)
    if not renamed:
        return labels, []
    pairs = listing((f"{old!r} as {new!r}" for old, new in sorted(renamed.items())), 3)
    spelled = np.array([renamed.get(name, name) for name in labels.astype(str).tolist()])
    return spelled, [Message(f"Read {pairs}, as the truth spells it.", "renamed")]
