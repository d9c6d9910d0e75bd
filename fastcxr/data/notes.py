"""The notes of a result. Each is a `Message`, whose kind says what it is about.

Kinds that code or tests look for:

remark       the default: something that a reader should know
undefined    a label or the overall value has no value
left_out     labels or rows that count toward nothing, on request or by a protocol's rule
methods      a fact that the methods paragraph states too, as it does `left_out` and `coverage`
coverage     the average covers only some labels
degenerate   an interval of no width
implausible  a result or an input that is probably a slip
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fastcxr._runtime.messages import Message

# What stands for several notes of one kind in a table, which itself shows where each applies.
_IN_GENERAL = {
    "small_sample": "Intervals are widened where there are few patients, or where one more with "
    "an unusual result could noticeably shift the value.",
    "undefined_resamples": "A rare label has no value in some resamples, as when no positive "
    "patient is drawn. Its interval uses the other resamples.",
    "no_test": "There is no p-value where a side has under 5 patients (usually positive ones).",
    "no_variation": "There is no interval where a single patient, or values that are all the same, "
    "cannot show how much it would vary in another study.",
    "degenerate": "Intervals whose limit equals the estimate are degenerate: the data show no "
    "variation there, so they understate the uncertainty.",
}


def as_notes(notes: Iterable[str]) -> tuple[Message, ...]:
    """Each distinct note once."""
    return tuple(dict.fromkeys(map(Message, notes)))


def condensed(notes: Iterable[str]) -> tuple[Message, ...]:
    """Each note once, and one in general words for several of a kind."""
    distinct = as_notes(notes)
    counts = Counter(note.kind for note in distinct if note.kind in _IN_GENERAL)
    return as_notes(
        Message(_IN_GENERAL[note.kind], note.kind) if counts[note.kind] > 1 else note
        for note in distinct
    )


def unscored_setting(notes: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """What a reader left unscored, as sentences for the methods paragraph, without folders.

    Each comes from a note such as "data/maps: left out 2 of 9 maps."
    """
    parts = (note.partition(": ") for note in as_notes(notes) if note.kind == "unscored")
    sentences = tuple(f"In {Path(path).name}, we {deed}" for path, _, deed in parts)
    return {"unscored": sentences} if sentences else {}
