"""The reports of one call, checked and prepared once for all the metrics of their words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Array, ArrayLike, Bools, Ints
from fastcxr.data.metrics import MetricInfo
from fastcxr.data.rows import RowTruth
from fastcxr.data.wording import COMMON_WORDS, Words
from fastcxr.text.inputs.numbering import JoinedTexts
from fastcxr.text.inputs.preparation import (
    PREPARATION_WORDS,
    Habit,
    Prepare,
    as_chex,
    check_one_style,
    check_spaces,
    prepared,
    recorded,
    steps_of,
)
from fastcxr.text.inputs.report_pairs import (
    MAX_CHARACTERS,
    MAX_WORDS,
    Batch,
    number_tokens,
    pair_reports,
)
from fastcxr.text.inputs.report_set import GivenReports
from fastcxr.text.inputs.words import (
    NumberedTexts,
    Splitter,
    Worded,
    cut_at_spaces,
    letters_and_digits,
    respelled,
)
from fastcxr.text.report_score import ReportScore, ReportSums, count_note

DEFAULT_PROTOCOLS = ("coco", "meteor1.5")
TEXT_WORDS: Words = {**COMMON_WORDS, **PREPARATION_WORDS}

TEXT_PARAMETERS = """
references : array-like of shape (reports,), mapping or ReportSet
    For each report a string, or a list of strings if it has several references. With what
    `fastcxr.io.read_reports` gives, the Score knows its patients and attributes.
hypotheses : array-like of shape (reports,), mapping or str
    The generated reports. Both sides may hold lists of tokens in place of strings, and both may
    be mappings from id, which are then joined. After a `ReportSet`, a model's name, which may be
    left out if there is one model.
prepare : str, callable or a list of these, optional
    Applied in order to the text of both sides, and recorded in the settings. "lower" lowers the
    case, "spaced_stops" puts a space before each full stop and removes double spaces,
    "single_spaces" makes one space of all white space, and "characters" makes a word of each
    character of a script such as Chinese. A function takes and returns one string. By default the
    text is scored as it is, unless the two sides are written in different styles or without
    spaces, which is an error. "none" scores it as it is even then.
example : array-like of shape (reports,), optional
    The image of each row, where rows are sentences about regions. An image's rows are then
    resampled together, and it is the key of a mapping in `groups`.
row_ids : array-like of shape (reports,), optional
    Study or image ids. `compare` checks them, and `groups` may then be a mapping from id.
meteor_dir : path, optional
    A Meteor 1.5 folder to take the language data from, in place of pycocoevalcap's.
n_threads : int, optional
    By default, all the CPUs that the process may use. The result does not depend on it.
progress : callable, optional
    Called as `progress(batches_done, batches)` while METEOR aligns the reports.
"""

# A text's fingerprint adds these up, so that case, spaces and punctuation do not change it.
_WEIGHT_OF_BYTE = np.array(
    [ord(sign.lower()) ** 3 * sign.isalnum() for sign in map(chr, range(128))] + [1] * 128
)


class Corpus:
    """References and hypotheses. Each way of splitting them into words runs at most once."""

    def __init__(
        self,
        references: ArrayLike,
        hypotheses: ArrayLike,
        prepare: Prepare = None,
        example: ArrayLike = None,
        row_ids: ArrayLike = None,
        n_threads: int | None = None,
    ) -> None:
        self.steps, self.n_threads = steps_of(prepare), n_threads
        given = GivenReports.of("text", references, hypotheses, example, row_ids)
        batch, rows, self.tokenized = pair_reports(given.references, given.generated, given.row_ids)
        self._selection_notes = given.notes
        limit = (MAX_WORDS, "words") if self.tokenized else (MAX_CHARACTERS, "characters")
        lengths = np.fromiter(map(len, batch.texts), np.int64, len(batch.texts))
        batch.check_lengths(lengths, *limit)
        strings = _from_tokens(batch) if self.tokenized else batch.texts
        self._unprepared = strings
        self._joined = JoinedTexts.of(strings, None if self.tokenized else lengths)
        self.rows = replace(given.described(rows), truth=_truth(self._joined, batch))
        self._strings = prepared(strings, self.steps)
        if self.steps:
            texts = list(map(str.split, self._strings)) if self.tokenized else self._strings
            batch = batch._replace(texts=texts)
        self.batch = batch
        self._is_prepared_by_choice = bool(prepare)
        self._habits_checked: set[Habit] = set()
        self._pieces: dict[str, Worded] = {}
        self._words: dict[tuple[str, Splitter | None], NumberedTexts] = {}

    def check_style(self, protocol: str, habits: Sequence[Habit]) -> None:
        """`habits` are those that change a metric's words. Only the default protocols ask."""
        if protocol not in DEFAULT_PROTOCOLS or self._is_prepared_by_choice:
            return
        if unchecked := [habit for habit in habits if habit not in self._habits_checked]:
            check_one_style(*self._sides, unchecked)
            self._habits_checked.update(unchecked)

    def check_spaces(self) -> None:
        """For a metric that needs spaces between words. Only "none" goes without the check."""
        if self.steps or not self._is_prepared_by_choice:
            check_spaces(*self._sides)

    @property
    def _sides(self) -> tuple[list[str], list[str]]:
        return self._strings[: len(self.batch.pairs)], self._strings[self.batch.hypotheses]

    @cached_property
    def _as_chex(self) -> list[str]:
        return list(map(as_chex, self._strings))

    def strings(self, protocol: str) -> list[str]:
        """The references and then the hypotheses, as that protocol's tool is given them."""
        return self._as_chex if protocol == "chex" else self._strings

    def words(self, protocol: str, splitter: Splitter | None) -> NumberedTexts:
        """Without a splitter, the words are the protocol's pieces."""
        form = protocol if protocol in ("chex", "sacrebleu", "rouge_score") else ""
        if form not in self._pieces:
            self._pieces[form] = self._cut(protocol)
        if (form, splitter) not in self._words:
            pieces = self._pieces[form]
            worded = respelled(pieces.texts, splitter(pieces.vocabulary)) if splitter else pieces
            self._words[form, splitter] = NumberedTexts(worded)
        return self._words[form, splitter]

    def _cut(self, protocol: str) -> Worded:
        """What lies between single spaces, or for "rouge_score" its words."""
        strings = self.strings(protocol)
        if protocol == "sacrebleu":  # a last line break joins no word to the next
            strings = list(map(str.rstrip, strings))
        elif protocol == "rouge_score" and (self.steps or not self._joined.data.isascii()):
            strings = list(map(str.lower, strings))
        joined = self._joined if strings is self._unprepared else JoinedTexts.of(strings)
        cut = letters_and_digits if protocol == "rouge_score" else cut_at_spaces
        return cut(joined, self.n_threads)

    @cached_property
    def is_blank(self) -> Bools:
        """For each text of the batch."""
        # A text that starts with a visible ASCII sign is not, unless a step has changed it.
        first = np.frombuffer(self._joined.data, np.int8).take(self._joined.edges[:-1])
        is_blank = (first <= ord(" ")) | bool(self.steps)
        doubtful = np.flatnonzero(is_blank)
        is_blank[doubtful] = [not self._strings[text].strip() for text in doubtful.tolist()]
        return is_blank

    def used(self, protocol: str) -> Bools | None:
        """ChEX leaves out a pair whose reference is empty."""
        no_reference, _ = self.batch.by_report(self.is_blank)
        return ~no_reference if protocol == "chex" and no_reference.any() else None

    def score(
        self,
        info: MetricInfo,
        sums: ReportSums,
        protocol: str,
        *,
        settings: Mapping[str, Any] | None = None,
        notes: Iterable[Message] = (),
        if_empty: str = "score 0",
    ) -> ReportScore:
        """With the settings and notes that all metrics of words share."""
        used = self.used(protocol)
        no_reference, no_hypothesis = self.batch.by_report(self.is_blank)
        if used is None:
            counted = count_note(f"Empty references, which {if_empty}", no_reference, "empty")
        else:
            counted = count_note("Empty references, which are left out", no_reference, "left_out")
            no_hypothesis = no_hypothesis & used
        counted += count_note(f"Empty generated reports, which {if_empty}", no_hypothesis, "empty")
        preparation = {"prepare": recorded(self.steps)} if self.steps else {}
        return ReportScore(
            info,
            sums,
            replace(self.rows, used=used),
            settings={"protocol": protocol, **preparation, **(settings or {})},
            notes=[*self._selection_notes, *counted, *notes],
        )


def _from_tokens(batch: Batch) -> list[str]:
    number_tokens(batch)  # refuses a token that is no word
    return list(map(" ".join, batch.texts))


def _truth(texts: JoinedTexts, batch: Batch) -> RowTruth:
    """By which `compare` tells that two scores have their references in different orders."""
    fingerprints = np.empty(len(batch.names), np.int64)
    _add_weights(np.frombuffer(texts.data, np.uint8), texts.edges[batch.edges], fingerprints)
    return RowTruth(("",), fingerprints[None])


@kernel(writes="totals")
def _add_weights(data: Array, edges: Ints, totals: Ints) -> None:
    for report in range(len(totals)):
        total = 0
        for byte in data[edges[report] : edges[report + 1]]:
            total += _WEIGHT_OF_BYTE[byte]
        totals[report] = total
