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

from fastcxr._runtime.messages import Message

# What stands for several notes of one kind in a table, which itself shows where each applies.
_IN_GENERAL = {
    "small_sample": "Intervals are widened where a value rests on few patients or few events.",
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
