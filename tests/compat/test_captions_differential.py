"""Whatever the reports, our scorers of text and their hosts' give the same outcome."""

import re
import subprocess
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer

import fastcxr as fx
from fastcxr.compat import pycocoevalcap as ours
from fastcxr.compat._adapters.captions import _is_usual_command
from fastcxr.compat._dispatch import HostFunction, _originals
from fastcxr.compat.rouge_score import RougeScorer as OurRougeScorer
from tests.compat.hosts import agree, assert_same

WORDS = ["no", "effusion", "effusions", "Effusion", "lungs.", ".", "clear", "", "3.5-cm", "œdème"]
TEXT = st.lists(st.sampled_from([*WORDS, "a\nb", "\t"]), max_size=9).map(" ".join)
CORPUS = st.lists(st.tuples(st.lists(TEXT, min_size=1, max_size=3), TEXT), min_size=1, max_size=5)
GTS = {
    "a": ["the heart is large ."],
    "b": ["both lungs are clear .", "clear lungs"],
    "c": ["normal"],
}
RES = {"c": [""], "b": ["the lung is  clear ."], "a": ["the heart is enlarged ."]}


def check(host, gts, res, made_with=(), **options):
    pair = getattr(ours, host.__name__)(*made_with), host(*made_with)
    return agree(
        "pycocoevalcap", *(partial(scorer.compute_score, gts, res, **options) for scorer in pair)
    )


@pytest.mark.parametrize(
    ("host", "made_with", "options"),
    [(Bleu, (), {}), (Bleu, (2,), {"verbose": 0}), (Rouge, (), {}), (Cider, (), {})],
)
def test_same_values_types_and_printed_lines(host, made_with, options):
    fast = []

    @given(CORPUS)
    def compare(reports):
        gts = {key: references for key, (references, _) in enumerate(reports)}
        res = {key: [reports[key][1]] for key in reversed(gts)}
        fast.append(check(host, gts, res, made_with, **options))

    compare()
    assert np.mean(fast) > 0.5


@pytest.mark.parametrize("host", [Bleu, Rouge, Cider])
@pytest.mark.parametrize(
    "res",
    [{}, RES | {"a": "text"}, RES | {"a": ["x", "y"]}, RES | {"a": [None]}, RES | {"a": ("x",)}],
)
def test_errors_are_the_hosts(host, res):
    assert not check(host, GTS, res)


def test_other_settings_are_handed_over():
    assert not check(Bleu, GTS, RES, (5,))
    assert not check(Bleu, GTS, RES, verbose=2)
    assert not check(Rouge, GTS, RES, verbose=0)
    assert not check(Cider, GTS, RES, (None, None, 4, 3.0))
    with pytest.raises(fx.InputError, match="sigma"):
        ours.Cider(sigma=3.0).score(GTS, RES)


@pytest.mark.parametrize("name", ours.__all__)
def test_each_gives_its_score_and_none_starts_java(name, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    scorer = getattr(ours, name)()
    value, score = scorer.compute_score(GTS, RES)[0], scorer.score(GTS, RES)
    assert score.value == pytest.approx(np.ravel(value)[-1], rel=1e-12)
    assert score.row_ids.tolist() == list(GTS)


def test_meteor_starts_java_only_to_hand_over(monkeypatch):
    """Its values are those of `fx.meteor`, which has its own tests against Java."""
    java = mock.Mock()
    java.return_value.stdout.readline.return_value = b"0.5"
    monkeypatch.setattr(subprocess, "Popen", java)
    scorer = ours.Meteor()
    fast = scorer.compute_score(GTS, RES)
    assert not java.called
    handed_over = scorer.compute_score(GTS, RES | {"a": ["one ||| two"]})
    assert java.call_count == 1 and handed_over == (0.5, [0.5] * 3)
    assert_same(fast, handed_over, tolerance=1)
    del scorer
    assert java.return_value.kill.called


def test_a_meteor_that_edits_the_text_is_handed_over(monkeypatch):
    class Lowering(ours.Meteor):
        def _stat(self, hypothesis, references):
            return super()._stat(hypothesis.lower(), references)

        _stat.__module__ = ours.Meteor._stat.__module__  # as in an evaluator's own copy

    java = mock.Mock()
    java.return_value.stdout.readline.return_value = b"0.5"
    monkeypatch.setattr(subprocess, "Popen", java)
    assert Lowering().compute_score(GTS, RES) == (0.5, [0.5] * 3)


@pytest.mark.parametrize("edit", [lambda text: text[:500], lambda text: text.replace("\n", " ")])
def test_a_rouge_that_edits_the_text_is_handed_over(edit):
    class Edited(ours.Rouge):
        def calc_score(self, candidate, references):
            return super().calc_score([edit(candidate[0])], references)

    text = "no\neffusion " * 99
    expected = Rouge().compute_score({1: [text]}, {1: [edit(text)]})
    assert_same(Edited().compute_score({1: [text]}, {1: [text]}), expected, 1e-12)


def test_a_copy_that_sorts_the_ids_is_fast_only_when_they_are_sorted(monkeypatch):
    def sorting(self, gts, res):
        return Rouge.compute_score(self, dict(sorted(gts.items())), res)

    monkeypatch.setitem(_originals, HostFunction(Rouge.__module__, "Rouge.compute_score"), sorting)
    scorer, res = type("Copy", (ours.Rouge,), {})(), dict(sorted(RES.items()))
    for gts in (GTS, dict(reversed(GTS.items()))):
        calls = partial(scorer.compute_score, gts, res), partial(sorting, scorer, gts, res)
        assert agree("pycocoevalcap", *calls) == (gts is GTS)


METEOR_JAR = "meteor-1.5.jar"


def test_a_meteor_with_other_options_is_noticed():
    assert _is_usual_command(lambda: ["java", "-jar", "-Xmx1G", "-stdio", "-l", "en", "-norm"])
    assert not _is_usual_command(lambda: ["java", "-jar", "-stdio", "-l", "en"])
    assert not _is_usual_command(lambda: ["java", "-jar", "-stdio", "-l", "de", "-norm"])


@given(
    st.lists(TEXT, min_size=1, max_size=2),
    TEXT,
    st.lists(st.sampled_from(["rouge1", "rouge2", "rouge5", "rougeL", "rougeLsum"]), max_size=3),
    st.booleans(),
)
def test_rouge_scorer(targets, prediction, types, stem):
    pair = [kind(types, use_stemmer=stem) for kind in (OurRougeScorer, RougeScorer)]
    calls = (partial(scorer.score_multi, targets, prediction) for scorer in pair)
    by_sentence = "rougeLsum" in types and "\n" in "".join([*targets, prediction])
    assert agree("rouge_score", *calls, 0) != by_sentence


@pytest.mark.parametrize(
    ("types", "target"), [(["rouge0"], "a"), ("rougeL", "a"), (["rougeL"], None)]
)
def test_rouge_scorers_errors(types, target):
    calls = (partial(kind(types).score, target, "a") for kind in (OurRougeScorer, RougeScorer))
    assert not agree("rouge_score", *calls)


def test_a_tokenizer_that_was_edited_for_another_script_is_followed(monkeypatch):
    for name, pattern in (("NON_ALPHANUM_RE", r"\W+"), ("VALID_TOKEN_RE", r"\w+")):
        monkeypatch.setattr(f"rouge_score.tokenize.{name}", re.compile(pattern))
    assert OurRougeScorer(["rougeL"]).score("흉수 없음", "흉수 있음")["rougeL"].fmeasure == 0.5


def test_rouge_scorer_gives_the_mean_as_a_score():
    rng = np.random.default_rng(0)
    targets, predictions = (
        [" ".join(row) for row in side] for side in rng.choice(WORDS, (2, 9, 99))
    )
    scorer = OurRougeScorer(["rouge2", "rougeL"], use_stemmer=True)
    for name, score in scorer.score_reports(targets, predictions).items():
        each = [scores[name].fmeasure for scores in map(scorer.score, targets, predictions)]
        assert score.value == pytest.approx(np.mean(each), rel=1e-12)
