"""ROUGE: the F score of the words, word pairs or longest sequence that two reports share."""

from typing import Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, warn
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.threads import map_threads, slices, thread_count
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric, register
from fastcxr.stats.engine.measure import ratio
from fastcxr.text.inputs.corpus import TEXT_PARAMETERS, TEXT_WORDS, Corpus
from fastcxr.text.inputs.preparation import OF_WHOLE_WORDS, WIDE_SPACING, Prepare
from fastcxr.text.inputs.words import (
    NGrams,
    NumberedTexts,
    clipped_matches,
    porter_stems,
    within,
)
from fastcxr.text.report_score import ReportScore, ReportSums

RougeVariant = Literal["rouge1", "rouge2", "rougeL"]
RougeProtocol = Literal["coco", "rouge_score", "chex"]

ROUGE = fraction(
    "rouge", "ROUGE", words={**TEXT_WORDS, "stem": {True: "Porter stems"}}, reference="Lin 2004"
)
_INFOS = {name: register(ROUGE.named(f"ROUGE-{name[-1]}")) for name in get_args(RougeVariant)}

_COCO_BETA = 1.2


@metric(ROUGE, needs="text")
@with_parameters(TEXT_PARAMETERS)
def rouge(
    references: ArrayLike,
    hypotheses: ArrayLike = None,
    *,
    variant: RougeVariant = "rougeL",
    protocol: RougeProtocol = "coco",
    stem: bool = False,
    prepare: Prepare = None,
    example: ArrayLike = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> ReportScore:
    """The mean over reports of an F score of what each shares with its reference.

    Parameters
    ----------
    variant : {"rougeL", "rouge1", "rouge2"}, default "rougeL"
        What is shared: the longest sequence of words in the same order, with gaps allowed;
        single words; or pairs of neighbouring words. The last two need "rouge_score".
    protocol : {"coco", "rouge_score", "chex"}, default "coco"
        "coco" is pycocoevalcap: it splits at single spaces, keeps the case and favours recall
        (beta 1.2). "rouge_score" is Google's package, which Hugging Face `evaluate` calls: the F1
        of runs of a to z and 0 to 9, in lower case. "chex" is "coco" after a space is put before
        each full stop, without the pairs whose reference is empty.
    stem : bool, default False
        For "rouge_score": compare Porter stems, as its `use_stemmer` does. It needs NLTK.

    Returns
    -------
    Score
        With each report's own value in `per_report`. Of several references, "rouge_score" takes
        the one with the best F1, and "coco" the best precision and the best recall.

    References
    ----------
    Lin (2004), ROUGE: a package for automatic evaluation of summaries.

    Examples
    --------
    >>> import fastcxr as fx
    >>> references, hypotheses = ["No pleural effusion."], ["no effusions"]
    >>> round(fx.rouge(references, hypotheses, protocol="rouge_score", stem=True), 3)
    0.8
    """
    check_choice("variant", variant, get_args(RougeVariant))
    check_choice("protocol", protocol, get_args(RougeProtocol))
    corpus = Corpus(references, hypotheses, prepare, example, row_ids, n_threads)
    return rouge_of(corpus, variant, protocol, stem)


def variants_of(protocol: str | None) -> tuple[str, ...]:
    """Those that the protocol's tool has."""
    return get_args(RougeVariant) if protocol == "rouge_score" else ("rougeL",)


def rouge_of(corpus: Corpus, variant: str, protocol: str, stem: bool) -> ReportScore:
    if protocol != "rouge_score":
        corpus.check_spaces()
    corpus.check_style(protocol, (*OF_WHOLE_WORDS, WIDE_SPACING))
    sums = ReportSums.mean_of(f_scores(corpus, variant, protocol, stem))
    if protocol != "rouge_score":
        if_empty = "score 0, or 1 against another empty one" if protocol == "coco" else "score 0"
        return corpus.score(_INFOS[variant], sums, protocol, if_empty=if_empty)
    notes = []
    wordless = (_words(corpus, protocol, stem).lengths == 0) & ~corpus.is_blank
    if count := np.count_nonzero(np.logical_or(*corpus.batch.by_report(wordless))):
        advice = (
            f"Other scripts need {option('protocol', 'coco')}, and those without spaces also "
            f"{option('prepare', 'characters')}."
        )
        text = f"Reports with no letter a to z or digit on one side, which score 0: {count:,}."
        notes.append(Message(f"{text} {advice}", "implausible"))
        if 2 * count > corpus.rows.n:
            warn(*notes)
    settings = {"stem": bool(stem)}
    return corpus.score(_INFOS[variant], sums, protocol, settings=settings, notes=notes)


def f_scores(corpus: Corpus, variant: str, protocol: str, stem: bool) -> Floats:
    """Each report's own."""
    if protocol != "rouge_score" and (stem or variant != "rougeL"):
        asked = option("stem", True) if stem else option("variant", variant)
        raise InputError(
            f"pycocoevalcap has only ROUGE-L without stems. For {asked}, pass "
            f"{option('protocol', 'rouge_score')}.",
            kind="option",
        )
    texts, batch = _words(corpus, protocol, stem), corpus.batch
    order = 2 if variant == "rouge2" else 1
    if variant == "rougeL":
        shared = _longest_common(texts, batch.pairs, corpus.n_threads)
    else:
        shared = clipped_matches(texts.ngrams(order), batch.pairs, np.arange(len(batch.pairs) + 1))
    recall, precision = ratio(shared, texts.counts(order)[batch.pairs.T], 0.0)
    if protocol == "rouge_score":
        return np.maximum.reduceat(_f_score(precision, recall, 1), batch.edges[:-1])
    precision, recall = (
        np.maximum.reduceat(by_pair, batch.edges[:-1]) for by_pair in (precision, recall)
    )
    return _f_score(precision, recall, _COCO_BETA)


def _words(corpus: Corpus, protocol: str, stem: bool) -> NumberedTexts:
    return corpus.words(protocol, porter_stems if stem else None)


def _f_score(precision: Floats, recall: Floats, beta: float) -> Floats:
    return ratio((1 + beta**2) * precision * recall, recall + beta**2 * precision, 0.0)


def _longest_common(texts: NumberedTexts, pairs: Ints, n_threads: int | None) -> Floats:
    """The length of each pair's longest common subsequence."""
    words, lengths = texts.ngrams(1), np.empty(len(pairs))

    def fill(part: slice) -> None:
        places, carries = (np.zeros(n, np.uint64) for n in (words.n_distinct, texts.lengths.max()))
        _fill_lengths(words, pairs[part], places, carries, lengths[part])

    threads = thread_count(n_threads, elements=len(words.numbers) // 4)
    map_threads(fill, slices(len(pairs), threads), threads)
    return lengths


@kernel(writes="places carries lengths")
def _fill_lengths(
    words: NGrams, pairs: Ints, places: Array, carries: Array, lengths: Floats
) -> None:
    """A row of the usual table is held as bits, 64 words of the reference at a time.

    A bit of `flat` is 0 where the row steps up (Crochemore et al. 2001). `places` has a bit for
    each place of a word among the 64, and `carries` takes the additions over to the next 64.
    """
    one = np.uint64(1)
    for pair in range(len(pairs)):
        reference = words.numbers[within(words, pairs[pair, 0])]
        hypothesis = words.numbers[within(words, pairs[pair, 1])]
        for position in range(len(hypothesis)):
            carries[position] = 0
        length = 0
        for first in range(0, len(reference), 64):
            strip = reference[first : first + 64]
            for place in range(len(strip)):
                places[np.uint32(strip[place])] |= one << np.uint64(place)
            flat = ~np.uint64(0)
            for position in range(len(hypothesis)):
                matched = flat & places[np.uint32(hypothesis[position])]
                total = flat + matched + carries[position]
                carries[position] = (matched | flat & ~total) >> np.uint64(63)
                flat = total | flat ^ matched
            for word in strip:
                places[np.uint32(word)] = 0
            steps = ~flat
            while steps:
                steps &= steps - one
                length += 1
        lengths[pair] = length
