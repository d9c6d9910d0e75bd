"""METEOR, in the variants that report papers publish."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.threads import map_threads, slices, thread_count
from fastcxr._runtime.types import ArrayLike, Floats, Progress
from fastcxr.stats.rows import Rows
from fastcxr.stats.score import Score
from fastcxr.stats.sums import RowSums, mean_of_first
from fastcxr.text import nltk_meteor
from fastcxr.text.meteor15 import statistics
from fastcxr.text.meteor15.language import load_language
from fastcxr.text.pairs import MAX_CHARACTERS, MAX_WORDS, Batch, Reports, pair_reports

MeteorProtocol = Literal["meteor1.5", "chex", "nltk"]

# A batch has its own vocabulary, so memory is bounded and the threads share no serial step.
_BATCH_REPORTS = 8192


class MeteorScore(Score):
    """A Score that also has `per_report`: each report's own METEOR, in the order of `row_ids`."""

    per_report: Floats

    def __init__(self, measure: RowSums, rows: Rows, protocol: str, notes: list[str]) -> None:
        super().__init__("meteor", measure, rows, settings={"protocol": protocol}, notes=notes)
        self._set(per_report=measure.value(measure.statistics))


def meteor(
    references: ArrayLike,
    hypotheses: ArrayLike,
    *,
    protocol: MeteorProtocol = "meteor1.5",
    example: ArrayLike = None,
    row_ids: ArrayLike = None,
    meteor_dir: str | os.PathLike[str] | None = None,
    n_threads: int | None = None,
    progress: Progress | None = None,
) -> MeteorScore:
    """How well the words of generated reports match those of their references.

    Parameters
    ----------
    references : (reports,)
        For each report a string, or a list of strings of which the best match counts.
    hypotheses : (reports,)
        The generated reports. An empty one scores 0. Both sides may hold lists of tokens in
        place of strings, and both may be mappings from id, which are then joined.
    protocol : "meteor1.5", "chex" or "nltk"
        "meteor1.5" is the Java tool of pycocoevalcap, pooled over the corpus. "chex" is the same
        after a space is put before each full stop. "nltk" is the mean over reports that NLTK and
        Hugging Face `evaluate` give. Their values cannot be compared with each other.
    example : (reports,)
        The image of each row, where rows are sentences about regions. It is then the default
        group of a bootstrap, and the key of a mapping in `groups=`.
    row_ids : (reports,)
        Study or image ids. `compare` checks them, and `groups=` may then be a mapping from id.
    meteor_dir : path
        A Meteor 1.5 folder to take the language data from, in place of pycocoevalcap's.
    n_threads : int
        By default, all the CPUs that the process may use.
    progress : callable
        Called as `progress(batches_done, batches)`.

    Returns
    -------
    Score
        With no labels, and with each report's own value in `per_report`.
    """
    check_choice("protocol", protocol, get_args(MeteorProtocol))
    if protocol == "nltk" and meteor_dir is not None:
        raise InputError("meteor_dir is for Meteor 1.5. For NLTK's data, set NLTK_DATA.")
    reports = pair_reports(references, hypotheses, row_ids)
    rows = reports.rows
    if example is not None:
        rows = replace(rows, image=rows.align(example, "example"))
    threads = thread_count(n_threads, elements=1000 * len(reports.references))
    batches, notes = _batches(reports, threads)
    value = mean_of_first if protocol == "nltk" else statistics.score
    if protocol == "nltk":
        nltk = nltk_meteor.load_nltk(reports.tokenized)
    else:
        language = load_language(meteor_dir)

    def measure(batch: Batch) -> Floats:
        if protocol == "nltk":
            found = nltk_meteor.pair_statistics(batch, nltk, reports.tokenized)
        else:
            texts = statistics.prepare_texts(batch, reports.tokenized, protocol == "chex")
            found = statistics.pair_statistics(batch, texts, language, threads // len(batches) or 1)
        return _best_references(found, batch, value)

    per_report = np.concatenate(map_threads(measure, batches, threads, progress))
    return MeteorScore(RowSums(per_report, value), rows, protocol, notes)


def _batches(reports: Reports, threads: int) -> tuple[list[Batch], list[str]]:
    """Batches of about equal size, checked against the limits, and notes on empty reports."""
    count = -(-len(reports.references) // _BATCH_REPORTS)
    if count > threads:
        count += -count % threads
    batches = [reports.batch(part) for part in slices(reports.rows.n, count)]
    limit = (MAX_WORDS, "words") if reports.tokenized else (MAX_CHARACTERS, "characters")
    empty_references = empty_hypotheses = 0
    for batch in batches:
        lengths = np.fromiter(map(len, batch.texts), np.int64)
        batch.check_lengths(lengths, *limit)
        empty = lengths == 0
        if not reports.tokenized:
            empty |= np.fromiter(map(str.isspace, batch.texts), bool)
        empty_references += int(empty[: len(batch.pairs)].sum())
        empty_hypotheses += int(empty[len(batch.pairs) :].sum())
    counts = {"references": empty_references, "generated reports": empty_hypotheses}
    return batches, [f"Empty {side}, which score 0: {n:,}." for side, n in counts.items() if n]


def _best_references(found: Floats, batch: Batch, value: Callable[[Floats], Floats]) -> Floats:
    """For each report, the statistics of the first reference that gives its highest score."""
    if len(found) == len(batch.names):
        return found
    return found[np.lexsort((-value(found), batch.pairs[:, 1]))[batch.edges[:-1]]]
