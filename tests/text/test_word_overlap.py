"""BLEU, ROUGE and CIDEr against the tools that papers use."""

import contextlib
import csv
import importlib
import io
import re
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastcxr as fx
from fastcxr.text.inputs import numbering
from tests.conftest import optional
from tests.text.support import different_reports, need_meteor_data

pytestmark = pytest.mark.filterwarnings("ignore:Reports with no letter")

PIECES = [
    *["no", "No", "effusion", "effusions", "heart", "a", "3", "3.5", "1,000", "2-", "x-ray"],
    *["cardiomediastinal_silhouette", "cardiomeXiastinal_silhouette", "é", "İ", "ΟΣ", "心臓", "\0"],
    *[" "] * 12,
    *[".", ",", "-", "'", "(", "/", "\n", "\t", "\r", "\xa0", "\x1c", "&amp;", "lt;", "<skipped>"],
]
TEXT = st.one_of(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    st.lists(st.sampled_from("abc"), max_size=12).map(" ".join),
    st.text(max_size=8),
)
REPORTS = st.lists(st.tuples(st.lists(TEXT, min_size=1, max_size=3), TEXT), min_size=1, max_size=5)


def sides(reports):
    """One reference with a space shows that the lists are no lists of tokens."""
    references, hypotheses = map(list, zip(*reports, strict=True))
    references[0] = [f"a b {references[0][0]}", *references[0][1:]]
    return references, hypotheses


def by_coco(name, references, hypotheses):
    optional("pycocoevalcap")
    scorer = getattr(importlib.import_module(f"pycocoevalcap.{name}.{name}"), name.title())()
    references = [[entry] if isinstance(entry, str) else entry for entry in references]
    with contextlib.redirect_stdout(io.StringIO()):
        return scorer.compute_score(
            dict(enumerate(references)), {row: [text] for row, text in enumerate(hypotheses)}
        )


def assert_equals(score, value, per_report):
    assert_allclose([score.value, *score.per_report], [value, *per_report], rtol=1e-12, atol=1e-13)


@given(REPORTS)
def test_pycocoevalcap(reports):
    both = sides(reports)
    for order, expected in enumerate(zip(*by_coco("bleu", *both), strict=True), 1):
        assert_equals(fx.bleu(*both, order=order, prepare="none"), *expected)
    assert_equals(fx.rouge(*both, prepare="none"), *by_coco("rouge", *both))
    if len(reports) > 1:
        assert_equals(fx.cider(*both, prepare="none"), *by_coco("cider", *both))


@given(REPORTS, st.integers(1, 4))
def test_sacrebleu(reports, order):
    tool = optional("sacrebleu").BLEU
    references, hypotheses = sides(reports)
    streams = list(zip(*(texts + [None] * (3 - len(texts)) for texts in references), strict=True))
    pooled = tool(max_ngram_order=order).corpus_score(hypotheses, streams).score / 100
    alone = tool(max_ngram_order=order, effective_order=True).sentence_score
    each = [result.score / 100 for result in map(alone, hypotheses, references)]
    score = fx.bleu(references, hypotheses, order=order, protocol="sacrebleu", prepare="none")
    assert_equals(score, pooled, each)


@given(REPORTS, st.sampled_from(["rouge1", "rouge2", "rougeL"]), st.booleans())
def test_rouge_score(reports, variant, stem):
    tool = optional("rouge_score.rouge_scorer").RougeScorer([variant], use_stemmer=stem)
    both = sides(reports)
    each = [by_variant[variant].fmeasure for by_variant in map(tool.score_multi, *both)]
    score = fx.rouge(*both, variant=variant, protocol="rouge_score", stem=stem)
    assert_equals(score, np.mean(each), each)


@pytest.mark.parametrize("n_words", [2, 30])
def test_sequences_longer_than_a_machine_word(n_words):
    rng = np.random.default_rng(0)
    lengths = [63, 64, 65, 128, 129, 300]
    texts = [" ".join(map(str, rng.integers(n_words, size=n))) for n in lengths]
    both = texts * 3, texts + texts[::-1] + texts[1:] + texts[:1]
    assert_equals(fx.rouge(*both), *by_coco("rouge", *both))


def test_tables_that_must_grow(monkeypatch):
    monkeypatch.setattr(numbering, "_FIRST_ROOM", 2)
    rng = np.random.default_rng(0)
    texts = [" ".join(map(str, rng.zipf(1.3, 40))) for _ in range(40)]
    assert_equals(fx.cider(texts[:20], texts[20:]), *by_coco("cider", texts[:20], texts[20:]))


ORACLES = {
    **{f"coco_bleu{order}": (fx.bleu, {"order": order}) for order in (1, 2, 3, 4)},
    "coco_rougeL": (fx.rouge, {}),
    "coco_ciderD": (fx.cider, {}),
    "sacrebleu4_13a": (fx.bleu, {"protocol": "sacrebleu"}),
    **{
        f"rs_{variant}{'_stem' * stem}": (
            fx.rouge,
            {"protocol": "rouge_score", "variant": variant, "stem": stem},
        )
        for variant in ("rouge1", "rouge2", "rougeL")
        for stem in (False, True)
    },
}


def read_records(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("name", "prepare", "per_report"),
    [
        ("gts_res", None, "gts_res_per_report.csv"),
        ("next_raw", None, "next_report_per_report.csv"),
        ("next_space_before_stop", "spaced_stops", None),
        ("next_lower_space_before_stop", ["lower", "spaced_stops"], None),
    ],
)
def test_open_i(data, name, prepare, per_report):
    optional("nltk")
    both = different_reports(data)
    if name == "gts_res":
        both = [
            (data / "iu-xray" / name).read_text().splitlines() for name in ("gts.csv", "res.csv")
        ]
    folder = data / "oracles" / "text"
    rows = read_records(folder / "corpus_scores.csv")
    known = {row["metric"]: float(row["value"]) for row in rows if row["input"] == name}
    each = read_records(folder / per_report) if per_report else []
    for key, (function, options) in ORACLES.items():
        score = function(*both, prepare=prepare, **options)
        assert abs(score.value - known[key]) < 1e-12, key
        if each and key in each[0]:
            assert_allclose(score.per_report, [float(row[key]) for row in each], 0, 1e-12, key)


REFERENCES = [
    "The heart is large.  No effusion.",
    " ",
    "Lungs are clear.\nA 3.5 cm mass . ",
    "No effusion. Lungs\tare clear.\r\n",
]
HYPOTHESES = ["The heart is big. No effusion.", "No effusion.", " A 3.5 cm mass.\n", ""]


@pytest.mark.parametrize("name", ["bleu", "rouge", "cider"])
def test_chex_is_coco_on_its_own_text(name):
    def clean(text):
        return re.sub("[ \n\t]+", " ", text.strip().replace(".", " .").replace("\r", ""))

    kept = [[clean(side[row]) for row in (0, 2, 3)] for side in (REFERENCES, HYPOTHESES)]
    value, each = by_coco(name, *kept)
    value, each = (value[3], each[3]) if name == "bleu" else (value, each)
    score = getattr(fx, name)(REFERENCES, HYPOTHESES, protocol="chex")
    assert_equals(score, value, np.insert(each, 1, np.nan))
    assert [note.kind for note in score.notes] == ["left_out", "empty"]


def test_bleu_is_resampled_from_pooled_counts():
    counts = [3, 0, 1, 2]
    copies = [np.repeat(side, counts).tolist() for side in (REFERENCES, HYPOTHESES)]
    resampled = fx.bleu(REFERENCES, HYPOTHESES, order=2).reweight([counts, [0] * 4]).value
    assert_allclose(resampled, [by_coco("bleu", *copies)[0][1], np.nan], 1e-12)


def test_given_document_frequencies():
    training = ["No effusion.", "no effusion. LUNGS are clear.", "Other words", "The heart is big."]
    lowered = [[text.lower() for text in side] for side in (training, REFERENCES, HYPOTHESES)]
    tool = optional("pycocoevalcap.cider.cider_scorer").CiderScorer
    counted, scorer = tool(), tool()
    for document, reference, hypothesis in zip(*lowered, strict=True):
        counted += (None, [document])
        scorer += (hypothesis, [reference])
    counted.compute_doc_freq()
    stored = dict(counted.document_frequency)
    scorer.document_frequency = counted.document_frequency
    each = scorer.compute_cider()
    assert not np.allclose(each, fx.cider(*lowered[1:]).per_report)
    for options in (
        {"document_frequencies": training},
        {"document_frequencies": stored, "n_documents": 4},
    ):
        score = fx.cider(REFERENCES, HYPOTHESES, prepare="lower", **options)
        assert_equals(score, np.mean(each), each)
        assert (score.settings["document_frequencies"], score.settings["n_documents"]) == (
            "given",
            4,
        )


@pytest.mark.parametrize(
    ("protocol", "by_metric"),
    [
        ("coco", {}),
        ("chex", dict.fromkeys(["bleu", "meteor", "rouge", "cider"], "chex")),
        (["sacrebleu", "rouge_score"], {"bleu": "sacrebleu", "rouge": "rouge_score"}),
    ],
)
def test_report_scores_are_those_of_the_functions(protocol, by_metric):
    need_meteor_data()
    scores = fx.report_scores(REFERENCES, HYPOTHESES, protocol=protocol, prepare="lower")
    wanted = {f"BLEU-{order}": (fx.bleu, {"order": order}) for order in (1, 2, 3, 4)}
    wanted["METEOR"] = (fx.meteor, {})
    for variant in "12L" if "rouge_score" in protocol else "L":
        wanted[f"ROUGE-{variant}"] = (fx.rouge, {"variant": f"rouge{variant}"})
    wanted["CIDEr"] = (fx.cider, {})
    assert list(scores) == list(wanted)
    for name, (function, options) in wanted.items():
        options |= (
            {"protocol": by_metric[function.__name__]} if function.__name__ in by_metric else {}
        )
        alone = function(REFERENCES, HYPOTHESES, prepare="lower", **options)
        assert_equals(scores[name], alone.value, alone.per_report)
        assert scores[name].settings == alone.settings


def test_preparation_is_applied_in_order_and_recorded():
    def no_x(text):
        return text.replace("x", "")

    score = fx.bleu(["a Xb"], ["A b"], order=1, prepare=["lower", no_x])
    assert score.value == pytest.approx(1)
    assert score.settings["prepare"] == "lower,the function no_x"
    assert "lower case and the function no_x" in score.methods()
    assert fx.bleu(["a Xb"], ["A b"], order=1, prepare=[no_x, "lower"]).value == pytest.approx(0.5)
    tokens = fx.rouge([["No", "mass."]], [["no", "mass", "."]], prepare=["lower", "spaced_stops"])
    assert tokens.value == pytest.approx(1)


@pytest.mark.parametrize("function", [fx.bleu, fx.rouge, fx.cider])
def test_references_in_different_orders_are_not_paired(function):
    first = function(REFERENCES, HYPOTHESES)
    with pytest.raises(fx.InputError, match="truths that differ in row 0"):
        fx.compare(first, function(REFERENCES[::-1], HYPOTHESES[::-1]))
    tidied = [" ".join(text.upper().replace(".", " .").split()) for text in REFERENCES]
    second = function(tidied, HYPOTHESES, prepare="none")
    assert (first - second).value == pytest.approx(first.value - second.value)


def test_cider_of_one_report_needs_other_weights():
    with pytest.raises(fx.InputError, match="document_frequencies="):
        fx.cider(["a b c d"], ["a b c d"])
    score = fx.cider(["a b c d"], ["a b c d"], document_frequencies=["e", "f"])
    assert score.value == pytest.approx(10)


def test_rouge_score_drops_other_scripts_as_its_tool_does():
    with pytest.warns(fx.FastcxrWarning, match="protocol='coco'"):
        assert fx.rouge(["心臓 拡大"], ["心臓 拡大"], protocol="rouge_score").value == 0
    assert fx.rouge(["心臓 拡大"], ["心臓 拡大"], protocol="coco").value == pytest.approx(1)


def test_only_stemming_needs_an_extra(monkeypatch):
    for module in ("nltk", "nltk.stem.porter", "pycocoevalcap"):
        monkeypatch.setitem(sys.modules, module, None)
    scores = fx.report_scores(REFERENCES, HYPOTHESES, metrics=["bleu", "rouge", "cider"])
    assert [score.value > 0 for score in scores.values()] == [True] * 6
    with pytest.raises(fx.InputError, match="pip install nltk"):
        fx.rouge(REFERENCES, HYPOTHESES, protocol="rouge_score", stem=True)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (fx.bleu, {"order": 5}, "from 1 to 4"),
        (fx.bleu, {"protocol": "nltk"}, "'coco', 'sacrebleu', 'chex'"),
        (fx.bleu, {"prepare": "upper"}, "'lower', 'spaced_stops'"),
        (fx.bleu, {"prepare": str.split}, "split in prepare= returns a list"),
        (fx.rouge, {"variant": "rouge1"}, "protocol='rouge_score'"),
        (fx.rouge, {"stem": True}, "protocol='rouge_score'"),
        (fx.cider, {"n_documents": 9}, "both or neither"),
        (fx.cider, {"document_frequencies": {("a",): 1}}, "both or neither"),
        (fx.cider, {"document_frequencies": {"a": 1}, "n_documents": 9}, "tuples of words"),
        (fx.cider, {"document_frequencies": {("a",): 10}, "n_documents": 9}, "the count 10"),
        (fx.cider, {"document_frequencies": ["a", None]}, "no string"),
        (fx.cider, {"document_frequencies": "counts.pkl"}, "is a str"),
        (fx.report_scores, {"protocol": ["nltk", "meteor1.5"]}, "both for meteor"),
        (fx.report_scores, {"metrics": ["bleu", "green"]}, "metrics='green' is not known"),
        (fx.report_scores, {"protocol": "f1chexbert"}, "is not known"),
        (fx.report_scores, {"protocol": None}, "is not known"),
        (fx.report_scores, {"protocol": ["coco", "chex"]}, "both for bleu"),
        (fx.report_scores, {"metrics": "bleu", "protocol": "nltk"}, "is for meteor"),
        (fx.report_scores, {"metrics": "bleu", "stem": True}, "is for rouge"),
        (fx.report_scores, {"metrics": "bleu", "document_frequencies": ["a"]}, "is for cider"),
    ],
)
def test_bad_options(function, options, message):
    with pytest.raises(fx.InputError, match=message):
        function(REFERENCES, HYPOTHESES, **options)


@pytest.mark.parametrize("function", [fx.bleu, fx.rouge, fx.cider])
def test_missing_or_endless_text_is_refused(function):
    with pytest.raises(fx.InputError, match="no text for report 1"):
        function(["a", "b"], ["a", None])
    with pytest.raises(fx.InputError, match="hypothesis of report 1 has 120,000 characters"):
        function(["a", "b"], ["a", "no " * 40_000])


@pytest.mark.parametrize("protocol", ["coco", "rouge_score"])
def test_threads_change_no_score(protocol):
    rng = np.random.default_rng(0)
    words = np.array(["", *(f"word{number}" for number in range(3000))])
    # Later reports bring in words of their own, so that each thread meets other words.
    sides = [
        [" ".join(words[rng.integers(2 + report, size=report % 90)]) for report in range(2999)]
        for _ in range(2)
    ]
    options = {"metrics": ["bleu", "rouge", "cider"], "protocol": protocol, "prepare": "none"}
    one, several = (fx.report_scores(*sides, n_threads=n, **options) for n in (1, 3))
    for name, score in one.items():
        np.testing.assert_array_equal(several[name].per_report, score.per_report)


def test_a_report_is_empty_if_it_is_all_white_space_once_prepared():
    references, hypotheses = ["a b"] * 5, ["\u3000", " a", "\t\n", "\x01", "x"]
    assert fx.bleu(references, hypotheses).notes[0].endswith(": 2.")
    assert fx.bleu(references, hypotheses, prepare=lambda t: t.strip("x")).notes[0].endswith(": 3.")
