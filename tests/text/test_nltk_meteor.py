import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastcxr as fx
from fastcxr._runtime.jit import INTERPRETED
from fastcxr.text.nltk_meteor import word_tokenize_all
from tests.text.support import different_reports, need_nltk

WORDS = (
    "the The heart hearts pump ticker is are be exist was large big bad normal normally . no "
    "lung lungs clear open free shed cast x X ten 10 xray x_ray Über über 心脏 see seen saw view"
)
tokens = st.lists(st.sampled_from(WORDS.split()), max_size=14)
strings = st.lists(st.sampled_from([*WORDS.split(), *" ....,'\"\n(?", " ", " ", "n't"])).map(
    "".join
)


@pytest.fixture(scope="module")
def nltk():
    return need_nltk()


def assert_agrees(nltk, references, hypotheses, split=list):
    expected = [
        nltk.translate.meteor(list(map(split, of_report)), split(text))
        for of_report, text in zip(references, hypotheses, strict=True)
    ]
    score = fx.meteor(references, hypotheses, protocol="nltk")
    assert_allclose(score.per_report, expected, rtol=0, atol=1e-12)
    assert score.value == pytest.approx(np.mean(expected), abs=1e-12)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("x", "x", 0.5),
        ("no pleural effusion", "no pleural effusion", 0.981481),
        ("large", "big", 0),
        ("big", "large", 0),
        ("heart", "pump", 0.5),
        ("be", "are", 0.5),
        ("the heart is normal the lungs are clear", "the heart is normal", 0.493421),
        ("x", "", 0),
        ("", "", 0),
    ],
)
def test_known_values(nltk, reference, hypothesis, expected):
    score = fx.meteor(reference, hypothesis, protocol="nltk")
    assert score.value == pytest.approx(expected, abs=1e-6)
    assert score.settings["protocol"] == "nltk"


@given(st.lists(st.tuples(st.lists(tokens, min_size=1, max_size=3), tokens), min_size=1))
def test_any_tokens(nltk, reports):
    assert_agrees(nltk, *zip(*reports, strict=True))


@given(st.lists(st.tuples(st.tuples(strings), strings), min_size=1))
def test_any_strings_are_split_as_by_hugging_face(nltk, reports):
    assert_agrees(nltk, *zip(*reports, strict=True), nltk.word_tokenize)


PARTS = [
    *["No", "mass", "XXXX", "a", "T", "5", "3.5", "x-ray", "and/or", "e.g", "vs", "Dr", "St", "ft"],
    *["cannot", "Gonna", "it's", "é", "(", ")", '"', "?", ":", "-", "--", ",", ".", "\n", "\xa0"],
    *[" "] * 10,
    *[". ", ". ", ". ", ".  ", ", ", "No mass. ", "clear. ", "lungs are clear."] * 2,
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join))
def test_plain_sentences_are_split_as_nltk_would(nltk, text):
    assert word_tokenize_all([text], nltk) == [nltk.word_tokenize(text)]


def test_real_reports(nltk, data):
    references, hypotheses = (
        side[: 50 if INTERPRETED else None] for side in different_reports(data)
    )
    assert_agrees(nltk, [[text] for text in references], hypotheses, nltk.word_tokenize)


def test_missing_data_names_the_remedy(nltk, monkeypatch):
    def absent(text):
        raise LookupError("punkt_tab")

    monkeypatch.setattr(nltk, "sent_tokenize", absent)
    with pytest.raises(fx.InputError, match=r"python -m nltk\.downloader wordnet punkt_tab"):
        fx.meteor("a", "a", protocol="nltk")
    assert fx.meteor([["a"]], [["a"]], protocol="nltk").value == 0.5
    monkeypatch.setitem(sys.modules, "nltk", None)
    with pytest.raises(fx.InputError, match="pip install nltk"):
        fx.meteor("a", "a", protocol="nltk")
