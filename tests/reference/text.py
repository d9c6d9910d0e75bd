"""Slow, obvious versions of Meteor 1.5's alignment and of the report F1 scores."""

from collections import Counter
from typing import NamedTuple

import numpy as np

FIVE = ["Cardiomegaly", "Edema", "Consolidation", "Atelectasis", "Pleural Effusion"]


class Match(NamedTuple):
    reference: range
    hypothesis: range
    stage: int  # exact, stem, synonym, paraphrase


class Path(NamedTuple):
    uncovered: int = 0
    chunks: int = 0  # finished ones
    distance: int = 0
    matches: tuple = ()


def _places(phrase, words):
    spans = (range(start, start + len(phrase)) for start in range(len(words)))
    return [span for span in spans if words[span.start : span.stop] == phrase]


def _paraphrases(words, other, table):
    found = [
        (here, there)
        for source, target in table
        for here in _places(source.split(), words)
        for there in _places(target.split(), other)
    ]
    return sorted(found, key=lambda spans: (spans[0].start, len(spans[0])))


def possible_matches(reference, hypothesis, stem, synsets, table):
    tests = [
        lambda a, b: a == b,
        lambda a, b: a != b and stem(a) == stem(b),
        lambda a, b: a != b and synsets(a) & synsets(b),
    ]
    found = [
        Match(range(i, i + 1), range(j, j + 1), stage)
        for stage, test in enumerate(tests)
        for i, a in enumerate(reference)
        for j, b in enumerate(hypothesis)
        if test(a, b)
    ]
    found += [Match(r, h, 3) for r, h in _paraphrases(reference, hypothesis, table)]
    found += [Match(r, h, 3) for h, r in _paraphrases(hypothesis, reference, table)]
    return [match for match in found if match.stage == 0 or reference != hypothesis]


def best_alignment(n_words, possible, width=40):
    in_reference = Counter(word for match in possible for word in match.reference)
    in_hypothesis = Counter(word for match in possible for word in match.hypothesis)
    paths = [Path()]
    for word in range(n_words + 1):
        here = [match for match in possible if match.reference.start == word]
        certain = any(
            all(in_reference[i] == 1 for i in match.reference)
            and all(in_hypothesis[j] == 1 for j in match.hypothesis)
            for match in here
        )
        longer = []
        for uncovered, chunks, distance, matches in paths:
            last = matches[-1] if matches else None
            if last and word in last.reference:
                longer.append(Path(uncovered, chunks, distance, matches))
                continue
            is_open = bool(last) and last.reference.stop == word
            used = {j for match in matches for j in match.hypothesis}
            for match in here:
                if used.isdisjoint(match.hypothesis):
                    gain = len(match.reference) // 2 + len(match.hypothesis) // 2
                    closes = is_open and last.hypothesis.stop != match.hypothesis.start
                    covered = uncovered - (gain if match.stage else 2)
                    longer.append(Path(covered, chunks + closes, distance, (*matches, match)))
                    distance += abs(word - match.hypothesis.start)
            if not certain:
                longer.append(Path(uncovered, chunks + is_open, distance, matches))
        paths = sorted(longer, key=lambda path: path[:3])[:width]
    return paths[0].matches


def meteor15(reference, hypothesis, function_words, stem, synsets, table):
    """The score of two lists of words."""
    possible = possible_matches(reference, hypothesis, stem, synsets, table)
    matches = best_alignment(len(reference), possible)
    if not matches:
        return 0.0

    def share(words, spans):
        weights = [0.25 if word in function_words else 0.75 for word in words]
        matched = sum((1, 0.6, 0.8, 0.6)[s] * weights[i] for span, s in spans for i in span)
        return matched / sum(weights)

    precision = share(hypothesis, [(match.hypothesis, match.stage) for match in matches])
    recall = share(reference, [(match.reference, match.stage) for match in matches])
    ends = {(match.reference.stop, match.hypothesis.stop) for match in matches}
    chunks = sum((match.reference.start, match.hypothesis.start) not in ends for match in matches)
    matched = sum(len(match.reference) + len(match.hypothesis) for match in matches)
    if chunks == 1 and matched == len(reference) + len(hypothesis):
        chunks = 0
    return (1 - 0.6 * (2 * chunks / matched) ** 0.2) / (0.15 / precision + 0.85 / recall)


def f1_by_example(truth, predicted, example):
    """For each example of two boolean tables, 2PR / (P + R) with no guard, and its exactness."""
    values, exact = [], []
    for name in np.unique(example):
        true, said = truth[example == name], predicted[example == name]
        with np.errstate(invalid="ignore"):
            precision, recall = (true & said).sum() / said.sum(), (true & said).sum() / true.sum()
            values.append(2 * precision * recall / (precision + recall))
        exact.append((true == said).all())
    return np.array(values), np.array(exact)
