"""METEOR, in the variants that report papers publish."""

import os
from typing import Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import option
from fastcxr._runtime.threads import map_threads, slices, thread_count
from fastcxr._runtime.types import ArrayLike, Floats, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric
from fastcxr.text import nltk_meteor
from fastcxr.text.inputs.corpus import TEXT_PARAMETERS, TEXT_WORDS, Corpus
from fastcxr.text.inputs.preparation import STOPS_BEFORE_SMALL_LETTERS, Prepare
from fastcxr.text.meteor15 import statistics
from fastcxr.text.meteor15.language import load_language
from fastcxr.text.report_score import ReportScore, ReportSums

MeteorProtocol = Literal["meteor1.5", "chex", "nltk"]

# A batch has its own vocabulary, so memory is bounded and the threads share no serial step.
_BATCH_REPORTS = 8192

METEOR = fraction("meteor", "METEOR", words=TEXT_WORDS, reference="Denkowski and Lavie 2014")


@metric(METEOR, needs="text")
@with_parameters(TEXT_PARAMETERS)
def meteor(
    references: ArrayLike,
    hypotheses: ArrayLike = None,
    *,
    protocol: MeteorProtocol = "meteor1.5",
    prepare: Prepare = None,
    example: ArrayLike = None,
    row_ids: ArrayLike = None,
    meteor_dir: str | os.PathLike[str] | None = None,
    n_threads: int | None = None,
    progress: Progress | None = None,
) -> ReportScore:
    """How well the words of generated reports match their references', with stems and synonyms.

    It needs English language data, which the `text` extra installs, but no Java.

    Parameters
    ----------
    protocol : {"meteor1.5", "chex", "nltk"}, default "meteor1.5"
        "meteor1.5" is the Java tool of pycocoevalcap, pooled over the corpus. "chex" is the same
        after a space is put before each full stop, without the pairs whose reference is empty.
        "nltk" is the mean over reports that NLTK and Hugging Face `evaluate` give. Their values
        cannot be compared with each other.

    Returns
    -------
    Score
        With each report's own value in `per_report`. An empty report scores 0, and of several
        references the best counts.

    References
    ----------
    Denkowski and Lavie (2014), Meteor Universal: language specific translation evaluation for
    any target language.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.meteor(["The heart is large."], ["The heart is large."]).value  # doctest: +SKIP
    1.0
    """
    check_choice("protocol", protocol, get_args(MeteorProtocol))
    corpus = Corpus(references, hypotheses, prepare, example, row_ids, n_threads)
    return meteor_of(corpus, protocol, meteor_dir, n_threads, progress)


def meteor_of(
    corpus: Corpus,
    protocol: str,
    meteor_dir: str | os.PathLike[str] | None,
    n_threads: int | None,
    progress: Progress | None,
) -> ReportScore:
    # Meteor 1.5 lowers the case, and splits off Chinese characters and most full stops itself.
    if protocol == "nltk":
        corpus.check_spaces()
    corpus.check_style(protocol, [STOPS_BEFORE_SMALL_LETTERS])
    whole = corpus.batch
    if protocol != "nltk":
        language, whole = load_language(meteor_dir), whole._replace(texts=corpus.strings(protocol))
    elif meteor_dir is None:
        nltk = nltk_meteor.load_nltk(corpus.tokenized)
    else:
        raise InputError(
            f"{option('meteor_dir')} is for Meteor 1.5. For NLTK's data, set NLTK_DATA.",
            kind="option",
        )
    threads = thread_count(n_threads, elements=1000 * len(whole.pairs))
    count = -(-len(whole.pairs) // _BATCH_REPORTS)
    parts = slices(corpus.rows.n, count + (-count % threads if count > threads else 0))

    def measure(part: slice) -> Floats:
        batch = whole.part(part)
        if protocol == "nltk":
            values = nltk_meteor.pair_scores(batch, nltk, corpus.tokenized)
            return values[batch.best_pairs(values)]
        found = statistics.pair_statistics(batch, language, threads // len(parts) or 1)
        return found[batch.best_pairs(statistics.score(found))]

    found = np.concatenate(map_threads(measure, parts, threads, progress))
    if protocol == "nltk":
        return corpus.score(METEOR, ReportSums.mean_of(found), protocol)
    return corpus.score(METEOR, ReportSums.pooled(found, statistics.score), protocol)
