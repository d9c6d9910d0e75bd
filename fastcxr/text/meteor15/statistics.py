"""From pairs of texts to the statistics that Meteor 1.5 pools, and from those to its score."""

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.threads import map_threads, slices
from fastcxr._runtime.types import Floats, Ints
from fastcxr.stats.engine.measure import ratio
from fastcxr.text.inputs.numbering import Ragged
from fastcxr.text.inputs.report_pairs import MAX_WORDS, Batch
from fastcxr.text.meteor15._beam_kernels import Beam, choose
from fastcxr.text.meteor15._match_kernels import MAX_MATCHES, WordMatches, find_matches
from fastcxr.text.meteor15.language import Language
from fastcxr.text.meteor15.lexicon import (
    Lexicon,
    build_lexicon,
    hypothesis_words,
    place_of,
    reference_words,
    stage_of,
)
from fastcxr.text.meteor15.normalize import tokenize

# The published parameters for English.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])

# The columns of the statistics. The first four weigh each word; the last two count.
_HYPOTHESIS, _REFERENCE, _HYPOTHESIS_MATCHED, _REFERENCE_MATCHED, _CHUNKS, _MATCHED = range(6)
N_STATISTICS = 6


def score(sums: Floats) -> Floats:
    """Meteor of statistics (..., N_STATISTICS), those of one pair or their sums."""
    precision = ratio(sums[..., _HYPOTHESIS_MATCHED], sums[..., _HYPOTHESIS], 0.0)
    recall = ratio(sums[..., _REFERENCE_MATCHED], sums[..., _REFERENCE], 0.0)
    mean = ratio(precision * recall, ALPHA * precision + (1 - ALPHA) * recall, 0.0)
    fragmentation = ratio(sums[..., _CHUNKS], sums[..., _MATCHED] / 2, 0.0)
    return mean * (1 - GAMMA * fragmentation**BETA)


def pair_statistics(batch: Batch, language: Language, threads: int) -> Floats:
    words, texts = tokenize(batch.texts, language)
    batch.check_lengths(np.diff(texts.edges), MAX_WORDS, "words")
    statistics = _align_all(texts, batch.pairs, build_lexicon(words, texts, language), threads)
    if (failed := np.isnan(statistics[:, 0])).any():
        problem = f"matches its reference's words in over {MAX_MATCHES:,} ways, which is the limit"
        batch.refuse(batch.pairs[np.argmax(failed), 1], problem)
    return statistics


def _align_all(texts: Ragged, pairs: Ints, lexicon: Lexicon, threads: int) -> Floats:
    """The statistics of each (reference, hypothesis). NaN from a pair with too many matches."""
    statistics = np.full((len(pairs), N_STATISTICS), np.nan)
    max_words = int(np.diff(texts.edges).max())
    spare: list[tuple[WordMatches, Beam, Ints]] = []

    def run(part: slice) -> None:
        try:
            scratch = spare.pop()
        except IndexError:
            chosen = np.empty(max_words, np.int64)
            scratch = WordMatches.empty(max_words, lexicon), Beam.empty(max_words), chosen
        if _align(texts, pairs[part], lexicon, *scratch, statistics[part]):
            spare.append(scratch)

    map_threads(run, slices(len(pairs), max(threads, len(texts.values) // 8192)), threads)
    return statistics


@kernel(writes="matches beam chosen statistics")
def _align(
    texts: Ragged,
    pairs: Ints,
    lexicon: Lexicon,
    matches: WordMatches,
    beam: Beam,
    chosen: Ints,
    statistics: Floats,
) -> bool:
    for pair in range(len(pairs)):
        in_reference = slice(texts.edges[pairs[pair, 0]], texts.edges[pairs[pair, 0] + 1])
        in_hypothesis = slice(texts.edges[pairs[pair, 1]], texts.edges[pairs[pair, 1] + 1])
        reference, hypothesis = texts.values[in_reference], texts.values[in_hypothesis]
        exact_only = _equal(reference, hypothesis, lexicon.spelling)
        terms = lexicon.longest
        if not find_matches(
            terms[in_reference], terms[in_hypothesis], exact_only, lexicon, matches
        ):
            return False
        choose(len(reference), len(hypothesis), matches, beam, chosen)
        _summarize(reference, hypothesis, chosen, lexicon, statistics[pair])
    return True


@helper
def _equal(reference: Ints, hypothesis: Ints, spelling: Ints) -> bool:
    same = len(reference) == len(hypothesis)
    for word in range(len(reference)):
        same = same and spelling[reference[word]] == spelling[hypothesis[word]]
    return same


@helper
def _weigh(words: Ints, lexicon: Lexicon) -> float:
    function_words = 0
    for word in words:
        function_words += int(lexicon.is_function_word[word])
    return DELTA * (len(words) - function_words) + (1 - DELTA) * function_words


@helper
def _summarize(
    reference: Ints, hypothesis: Ints, chosen: Ints, lexicon: Lexicon, out: Floats
) -> None:
    out[_HYPOTHESIS], out[_REFERENCE] = _weigh(hypothesis, lexicon), _weigh(reference, lexicon)
    out[_HYPOTHESIS_MATCHED] = out[_REFERENCE_MATCHED] = 0.0
    chunks = matched = 0
    reference_end = hypothesis_end = -1
    for word in range(len(reference)):
        match = chosen[word]
        if not match:
            continue
        place, weight = place_of(match), _STAGE_WEIGHTS[stage_of(match)]
        reference_phrase = reference[word : word + reference_words(match)]
        hypothesis_phrase = hypothesis[place : place + hypothesis_words(match)]
        out[_REFERENCE_MATCHED] += weight * _weigh(reference_phrase, lexicon)
        out[_HYPOTHESIS_MATCHED] += weight * _weigh(hypothesis_phrase, lexicon)
        matched += len(reference_phrase) + len(hypothesis_phrase)
        chunks += word != reference_end or place != hypothesis_end
        reference_end, hypothesis_end = word + len(reference_phrase), place + len(hypothesis_phrase)
    complete = chunks == 1 and matched == len(reference) + len(hypothesis)
    out[_CHUNKS], out[_MATCHED] = 0 if complete else chunks, matched
