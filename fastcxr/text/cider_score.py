"""CIDEr-D: the cosine of two reports' n-gram counts, in which rare n-grams weigh more."""

import math
import numbers
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_integer
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import PLAIN, MetricInfo, metric
from fastcxr.data.wording import filled
from fastcxr.text.inputs.corpus import TEXT_PARAMETERS, TEXT_WORDS, Corpus
from fastcxr.text.inputs.numbering import JoinedTexts, Ragged, number
from fastcxr.text.inputs.preparation import OF_WHOLE_WORDS, Prepare, as_chex, prepared
from fastcxr.text.inputs.report_pairs import as_list
from fastcxr.text.inputs.words import (
    NGrams,
    NumberedTexts,
    Worded,
    at_white_space,
    cut_at_spaces,
    respelled,
    within,
)
from fastcxr.text.report_score import ReportScore, ReportSums

CiderProtocol = Literal["coco", "chex"]

_ORDERS, _SIGMA, _SCALE = range(1, 5), 6.0, 10.0

CIDER = MetricInfo(
    "cider",
    "CIDEr",
    bounds=(0.0, _SCALE),
    higher_is_better=True,
    unit=PLAIN,
    words={
        **TEXT_WORDS,
        "document_frequencies": {
            "references": "CIDEr-D with the references' document frequencies, fixed in resamples",
            "given": "CIDEr-D with given document frequencies",
        },
        "n_documents": filled("{} documents"),
    },
    reference="Vedantam et al. 2015",
)

FREQUENCY_PARAMETERS = """
document_frequencies : list of str or mapping, optional
    Where CIDEr's weights of n-grams come from, in place of the references. Either other reports,
    such as the training set's, which are prepared like the rest; or stored counts, as a mapping
    from a tuple of words to the number of reports that hold it.
n_documents : int, optional
    With stored counts, the number of reports that they are out of.
"""


@metric(CIDER, needs="text")
@with_parameters(TEXT_PARAMETERS, FREQUENCY_PARAMETERS)
def cider(
    references: ArrayLike,
    hypotheses: ArrayLike = None,
    *,
    document_frequencies: ArrayLike = None,
    n_documents: int | None = None,
    protocol: CiderProtocol = "coco",
    prepare: Prepare = None,
    example: ArrayLike = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> ReportScore:
    """CIDEr-D: how alike the n-grams of two reports are, with rare ones weighing the most.

    The weights are found once, from all the references. Resamples and subgroups hold them
    fixed, so an interval is about other patients' reports under these same weights.

    Parameters
    ----------
    protocol : {"coco", "chex"}, default "coco"
        "coco" is pycocoevalcap's `Cider`, which splits at white space and keeps the case. "chex"
        is the same after a space is put before each full stop, without the pairs whose reference
        is empty.

    Returns
    -------
    Score
        From 0 to 10: the mean of the reports' own values, which are in `per_report`.

    References
    ----------
    Vedantam, Zitnick and Parikh (2015), CIDEr: consensus-based image description evaluation.

    Examples
    --------
    >>> import fastcxr as fx
    >>> references = ["the heart is large", "both lungs are clear"]
    >>> fx.cider(references, ["the heart is large", "no effusion"]).per_report.round(3).tolist()
    [10.0, 0.0]
    """
    check_choice("protocol", protocol, get_args(CiderProtocol))
    corpus = Corpus(references, hypotheses, prepare, example, row_ids, n_threads)
    return cider_of(corpus, protocol, document_frequencies, n_documents)


def cider_of(
    corpus: Corpus, protocol: str, frequencies: ArrayLike = None, n_documents: int | None = None
) -> ReportScore:
    if isinstance(frequencies, Mapping) != (n_documents is not None):
        raise InputError(
            f"Stored counts in {option('document_frequencies')} and {option('n_documents')}, the "
            "number of reports that they are out of, go together. Pass both or neither. Other "
            "reports go in a list, not a mapping.",
            kind="option",
        )
    corpus.check_spaces()
    corpus.check_style(protocol, OF_WHOLE_WORDS)
    texts, batch = corpus.words(protocol, at_white_space), corpus.batch
    if frequencies is None:
        used = corpus.used(protocol)
        n_documents = corpus.rows.n if used is None else int(used.sum())
        counts = _documents_holding(texts, batch.edges)
    elif n_documents is None:
        texts, documents = _with_documents(texts, frequencies, corpus, protocol)
        n_documents, counts = len(documents) - 1, _documents_holding(texts, documents)
    else:
        n_documents = check_integer("n_documents", n_documents, 1)
        counts = _stored_counts(texts, frequencies, n_documents)
    if n_documents == 1:
        weights_from = option("document_frequencies", flag="document_frequencies= in Python")
        raise InputError(
            "CIDEr weighs words by how few reports hold them, so with one report it is always 0. "
            f"Score more reports at once, leave CIDEr out, or pass {weights_from}.",
            kind="one_report",
        )

    similarity = np.zeros(len(batch.pairs))
    for order, count in zip(_ORDERS, counts, strict=True):
        weights = np.log(max(n_documents, 1) / np.maximum(count, 1)) ** 2
        in_reference, in_hypothesis = np.zeros((2, len(weights)), np.int32)
        _add_cosines(
            texts.ngrams(order), batch.pairs, weights, in_reference, in_hypothesis, similarity
        )
    # The tool measures a report's length in pairs of words.
    of_reference, of_hypothesis = texts.counts(2)[batch.pairs.T]
    similarity *= np.exp(-((of_hypothesis - of_reference) ** 2) / (2 * _SIGMA**2))
    mean = np.add.reduceat(similarity, batch.edges[:-1]) / np.diff(batch.edges) / len(_ORDERS)

    settings: dict[str, Any] = {"document_frequencies": "references"}
    if frequencies is not None:
        settings = {"document_frequencies": "given", "n_documents": n_documents}
    sums = ReportSums.mean_of(_SCALE * np.minimum(mean, 1))
    return corpus.score(CIDER, sums, protocol, settings=settings)


def _documents_holding(texts: NumberedTexts, documents: Ints) -> Iterator[Array]:
    """For each order, each n-gram's count. Document i is texts documents[i] up to the next."""
    for ngrams in map(texts.ngrams, _ORDERS):
        last_seen, counts = np.zeros((2, ngrams.n_distinct), np.int32)
        _count_documents(ngrams, documents, last_seen, counts)
        yield counts


@kernel(writes="last_seen counts")
def _count_documents(ngrams: NGrams, documents: Ints, last_seen: Ints, counts: Ints) -> None:
    for document in range(1, len(documents)):
        for text in range(documents[document - 1], documents[document]):
            for ngram in ngrams.numbers[within(ngrams, text)]:
                counts[np.uint32(ngram)] += int(last_seen[np.uint32(ngram)] != document)
                last_seen[np.uint32(ngram)] = document


def _with_documents(
    texts: NumberedTexts, given: ArrayLike, corpus: Corpus, protocol: str
) -> tuple[NumberedTexts, Ints]:
    """The texts followed by the given reports, and the positions of those."""
    reports, _ = as_list(given, "document_frequencies")
    if not all(isinstance(report, str) for report in reports):
        raise InputError(
            f"{option('document_frequencies')} holds something that is no string. Pass one string "
            "for each report, or a mapping from n-gram to count."
        )
    strings = prepared(reports, [*corpus.steps, *[as_chex] * (protocol == "chex")])
    pieces = cut_at_spaces(JoinedTexts.of(strings), corpus.n_threads)
    added = respelled(pieces.texts, at_white_space(pieces.vocabulary))
    vocabulary, renumbered = number([texts.vocabulary, added.vocabulary])
    words = texts.ngrams(1)
    values = [words.numbers, renumbered.values[len(texts.vocabulary) + added.texts.values]]
    edges = [words.edges, words.edges[-1] + added.texts.edges[1:]]
    both = NumberedTexts(Worded(vocabulary, Ragged(np.concatenate(values), np.concatenate(edges))))
    return both, len(texts.lengths) + np.arange(len(reports) + 1)


def _stored_counts(texts: NumberedTexts, stored: Mapping[Any, Any], total: int) -> Iterator[Array]:
    """For each order, each n-gram's count."""
    name = option("document_frequencies")
    is_tuples = set(map(type, stored)) == {tuple}
    if not is_tuples or not all(isinstance(word, str) for word in set(chain(*stored))):
        raise InputError(f"{name} needs tuples of words as its keys, such as ('no', 'effusion').")
    for count in set(stored.values()):
        if not (isinstance(count, numbers.Real) and 0 <= float(count) <= total):
            raise InputError(
                f"{name} has the count {count!r}, which is not from 0 to "
                f"{option('n_documents', total)}. Pass the number of reports that were counted."
            )
    vocabulary, words = np.array(texts.vocabulary, object), texts.ngrams(1).numbers
    for ngrams in map(texts.ngrams, _ORDERS):
        _, starts = np.unique(ngrams.numbers, return_index=True)
        spelled = (vocabulary[words[starts + offset]] for offset in range(ngrams.order))
        yield np.array([stored.get(ngram, 0) for ngram in zip(*spelled, strict=True)], np.float64)


@helper
def _count_and_norm(ngrams: Ints, weights: Floats, counts: Ints) -> float:
    """Fills `counts`, and returns the length of the vector of weighted counts."""
    total = 0.0
    for ngram in ngrams:
        before = counts[np.uint32(ngram)]
        total += (2 * before + 1) * weights[np.uint32(ngram)]  # what this adds to count²
        counts[np.uint32(ngram)] = before + 1
    return math.sqrt(total)


@kernel(writes="in_reference in_hypothesis totals")
def _add_cosines(
    ngrams: NGrams,
    pairs: Ints,
    weights: Floats,
    in_reference: Ints,
    in_hypothesis: Ints,
    totals: Floats,
) -> None:
    """`weights` are squared. A hypothesis's counts are clipped to those of the reference."""
    for pair in range(len(pairs)):
        reference = ngrams.numbers[within(ngrams, pairs[pair, 0])]
        hypothesis = ngrams.numbers[within(ngrams, pairs[pair, 1])]
        norms = _count_and_norm(reference, weights, in_reference)
        norms *= _count_and_norm(hypothesis, weights, in_hypothesis)
        product = 0.0
        for ngram in reference:
            clipped = min(in_hypothesis[np.uint32(ngram)], in_reference[np.uint32(ngram)])
            product += clipped * weights[np.uint32(ngram)]
        if norms > 0:
            totals[pair] += product / norms
        for ngram in reference:
            in_reference[np.uint32(ngram)] = 0
        for ngram in hypothesis:
            in_hypothesis[np.uint32(ngram)] = 0
