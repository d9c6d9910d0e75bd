"""BLEU: the share of a hypothesis's n-grams that its references hold, pooled over the corpus."""

from functools import partial
from typing import Literal, get_args

import numpy as np

from fastcxr._runtime.errors import check_choice, check_integer
from fastcxr._runtime.types import ArrayLike, Floats, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric, register
from fastcxr.stats.engine.measure import ratio
from fastcxr.text.inputs.corpus import TEXT_PARAMETERS, TEXT_WORDS, Corpus
from fastcxr.text.inputs.preparation import OF_WHOLE_WORDS, Prepare
from fastcxr.text.inputs.report_pairs import Batch
from fastcxr.text.inputs.words import as_mteval_13a, at_white_space, clipped_matches
from fastcxr.text.report_score import Formula, ReportScore, ReportSums

BleuProtocol = Literal["coco", "sacrebleu", "chex"]

ORDERS = (1, 2, 3, 4)
BLEU = fraction("bleu", "BLEU", words=TEXT_WORDS, reference="Papineni et al. 2002")
_INFOS = {order: register(BLEU.named(f"BLEU-{order}")) for order in ORDERS}


@metric(BLEU, needs="text")
@with_parameters(TEXT_PARAMETERS)
def bleu(
    references: ArrayLike,
    hypotheses: ArrayLike = None,
    *,
    order: int = 4,
    protocol: BleuProtocol = "coco",
    prepare: Prepare = None,
    example: ArrayLike = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> ReportScore:
    """How many of the generated reports' runs of words are in their references.

    It is the geometric mean of the precisions of 1-grams up to n-grams, lowered if the generated
    reports are the shorter. Counts are pooled over the reports, in every resample too.

    Parameters
    ----------
    order : {1, 2, 3, 4}, default 4
        The longest n-gram, as in "BLEU-4".
    protocol : {"coco", "sacrebleu", "chex"}, default "coco"
        "coco" is pycocoevalcap, which splits at white space. "sacrebleu" also splits off
        punctuation, and smooths counts of 0. "chex" is "coco" after a space is put before each
        full stop, without the pairs whose reference is empty. All keep the case.

    Returns
    -------
    Score
        A fraction, where sacrebleu prints 0 to 100. `per_report` holds each report's own BLEU;
        their mean is not the pooled value.

    References
    ----------
    Papineni, Roukos, Ward and Zhu (2002), BLEU: a method for automatic evaluation of machine
    translation. Post (2018), A call for clarity in reporting BLEU scores.

    Examples
    --------
    >>> import fastcxr as fx
    >>> references, hypotheses = ["No pleural effusion."], ["No effusion. Clear lungs."]
    >>> round(fx.bleu(references, hypotheses, order=1), 3)
    0.5
    """
    order = check_integer("order", order, ORDERS[0], ORDERS[-1])
    check_choice("protocol", protocol, get_args(BleuProtocol))
    corpus = Corpus(references, hypotheses, prepare, example, row_ids, n_threads)
    return bleu_scores(corpus, protocol, [order])[0]


def bleu_scores(corpus: Corpus, protocol: str, orders: list[int]) -> list[ReportScore]:
    """A report's statistics are its length, its reference's, and each order's matches and total."""
    corpus.check_spaces()
    corpus.check_style(protocol, OF_WHOLE_WORDS)
    texts = corpus.words(protocol, as_mteval_13a if protocol == "sacrebleu" else at_white_space)
    batch, hypotheses = corpus.batch, corpus.batch.hypotheses
    columns = [texts.lengths[hypotheses], _closest_lengths(texts.lengths, batch)]
    for order in range(1, max(orders) + 1):
        matches = clipped_matches(texts.ngrams(order), batch.pairs, batch.edges)
        columns += [matches, texts.counts(order)[hypotheses]]
    formulas: tuple[Formula, Formula | None] = (_as_coco, None)
    if protocol == "sacrebleu":
        formulas = (_as_sacrebleu, partial(_as_sacrebleu, skip_absent_orders=True))
    scores = []
    for order in orders:
        sums = ReportSums.pooled(np.column_stack(columns[: 2 + 2 * order]), *formulas)
        scores.append(corpus.score(_INFOS[order], sums, protocol))
    return scores


def _closest_lengths(lengths: Ints, batch: Batch) -> Ints:
    """The length of each report's reference that is closest to its own; the shorter in a tie."""
    of_reference, of_hypothesis = lengths[batch.pairs.T]
    distance_then_length = np.abs(of_reference - of_hypothesis) << 32 | of_reference
    closest: Ints = np.minimum.reduceat(distance_then_length, batch.edges[:-1]) & 0xFFFFFFFF
    return closest


def _as_coco(sums: Floats) -> Floats:
    """Small constants keep 0 / 0 away, and leave a score without matches a little above 0."""
    length = (sums[..., 0] + 1e-15) / (sums[..., 1] + 1e-9)
    precisions = (sums[..., 2::2] + 1e-15) / (sums[..., 3::2] + 1e-9)
    mean = precisions.prod(axis=-1) ** (1 / precisions.shape[-1])
    value: Floats = mean * np.exp(np.minimum(1 - 1 / length, 0))
    return value


def _as_sacrebleu(sums: Floats, skip_absent_orders: bool = False) -> Floats:
    """The first order without a match counts half a match, the second a quarter, and so on.

    A single report that is too short to have the longer n-grams is scored on the others.
    """
    matches, totals = sums[..., 2::2], sums[..., 3::2]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    precisions = ratio(smoothed, totals, 1.0 if skip_absent_orders else 0.0)
    n_orders = np.count_nonzero(totals, axis=-1) if skip_absent_orders else totals.shape[-1]
    mean = precisions.prod(axis=-1) ** (1 / np.maximum(n_orders, 1))
    brevity = np.exp(np.minimum(1 - ratio(sums[..., 1], sums[..., 0], 1.0), 0))
    return np.where(matches[..., 0] > 0, brevity * mean, 0.0)
