"""The Java tool is the oracle, through the wrapper that papers use."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastcxr as fx
from fastcxr._runtime.jit import INTERPRETED
from tests.conftest import optional
from tests.text.support import different_reports, need_java, need_meteor_data

WORDS = (
    "the heart hearts pump is are be was large larger big enlarged no not . , a an as c5 at c6 "
    "lateral later within normal limits there of and lung lungs clear free x-ray 3.5 cm men man"
)
MARKS = [*"aAsbé15..,,''--`\u2019\u201c\u2013(\"\xa0\tΣЖ中😀\x0b", " ", " a", "No", "Dr", "e.g"]

sentences = st.lists(st.sampled_from(WORDS.split()), max_size=25).map(" ".join)


@pytest.fixture(scope="module")
def java():
    need_java()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-Dfile.encoding=UTF-8")
        tool = optional("pycocoevalcap.meteor.meteor").Meteor()

    def score(references, hypotheses):
        several = [[entry] if isinstance(entry, str) else entry for entry in references]
        return tool.compute_score(
            dict(enumerate(several)), {row: [text] for row, text in enumerate(hypotheses)}
        )

    yield score
    tool.meteor_p.kill()


def assert_agrees(java, references, hypotheses):
    corpus, per_report = java(references, hypotheses)
    score = fx.meteor(references, hypotheses)
    assert_allclose(score.per_report, per_report, rtol=0, atol=1e-12)
    assert score.value == pytest.approx(corpus, abs=1e-12)


def test_the_published_score(data):
    need_meteor_data()
    references, hypotheses = (
        (data / "iu-xray" / name).read_text().splitlines() for name in ("gts.csv", "res.csv")
    )
    score = fx.meteor(references, hypotheses)
    assert score.value == pytest.approx(0.1710838198080184, abs=1e-12)
    stored = np.loadtxt(data / "iu-xray" / "meteor15_per_report.csv", delimiter=",", skiprows=1)
    assert_allclose(score.per_report, stored[:, 1], rtol=0, atol=1e-12)


@pytest.mark.parametrize("case", [str, str.lower], ids=["raw", "lower-cased"])
def test_real_reports(java, data, case):
    sides = [list(map(case, side)) for side in different_reports(data)]
    assert len(sides[0]) == 2955
    assert_agrees(java, *(side[: 20 if INTERPRETED else None] for side in sides))


def test_long_reports_and_several_references(java, data):
    reports, _ = different_reports(data)
    hypotheses = [" ".join(reports[row : row + 6]) for row in range(0, 60, 6)]
    references = [[" ".join(reports[100 * k + row :][:5]) for k in (1, 2)] for row in range(10)]
    assert_agrees(java, references, hypotheses)


def test_chex_puts_a_space_before_full_stops(java, data):
    sides = [
        [text.lower() + "\n3.5\tcm." for text in side[:30]] for side in different_reports(data)
    ]
    prepared = [[" ".join(text.replace(".", " .").split()) for text in side] for side in sides]
    score = fx.meteor(*sides, protocol="chex")
    assert score.value == pytest.approx(java(*prepared)[0], abs=1e-12)
    assert abs(score.value - fx.meteor(*sides).value) > 0.01


@given(st.lists(st.tuples(st.lists(sentences, min_size=1, max_size=3), sentences), min_size=1))
def test_any_words(java, reports):
    # The wrapper cannot send an empty last field, and references of one word each are refused.
    reports = [*reports, (["no effusion"], "no effusion")]
    assert_agrees(
        java, *zip(*((reference, text or "x") for reference, text in reports), strict=True)
    )


@given(st.lists(st.lists(st.sampled_from(MARKS), min_size=1).map("".join), min_size=1))
def test_any_punctuation(java, texts):
    texts = [f"q{text}".replace("  ", " ").replace("  ", " ") for text in texts]
    texts = [re.sub("\v+(?=\\.[ \t\v]*$)", "", text) for text in texts]  # a documented difference
    assert_agrees(java, texts, [f"{text} a . ' , -" for text in texts])


def test_words_with_one_hash_code_match(java):
    assert java(["as"], ["c5"])[0] == 1
    assert_agrees(java, ["as", "seen at", "as well as"], ["c5", "seen c6", "c5 well c5"])


def test_a_lone_word_that_matches_in_two_stages_is_not_matched(java):
    assert java(["hearts"], ["heart"])[0] == 0
    assert_agrees(java, ["hearts", "the hearts", "hearts x"], ["heart", "the heart", "heart y"])
