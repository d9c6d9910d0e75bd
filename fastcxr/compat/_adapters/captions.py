"""`compute_score` of pycocoevalcap's `Bleu`, `Meteor`, `Rouge` and `Cider`.

Many evaluators carry their own copy of that package, sometimes edited. So a copy must first give
our result on a few reports, and a `Meteor` must start Java as usual and pass the text on unchanged.
"""

import contextlib
import io
import re
import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import FastcxrWarning, InputError
from fastcxr.compat._dispatch import HostFunction, Unusual, beside_host, or_host
from fastcxr.compat._loading import check_worth_loading
from fastcxr.text import meteor
from fastcxr.text.bleu_score import ORDERS, bleu_scores
from fastcxr.text.cider_score import cider_of
from fastcxr.text.inputs.corpus import Corpus
from fastcxr.text.rouge_score import f_scores

BLEU, METEOR, ROUGE, CIDER = (
    f"pycocoevalcap.{name}.{name}" for name in ("bleu", "meteor", "rouge", "cider")
)

_HOST_SECONDS_PER_REPORT = 5e-4

_EDITED = "settings, or a copy of pycocoevalcap, that give other results"

_LONG = " ".join(f"word{number % 97}" for number in range(300))

# References and a hypothesis, with what an edited copy might treat otherwise: several references,
# case, punctuation, digits, accents, white space, repeats, and reports that are empty or long.
_TRIAL = (
    (
        ["the heart is normal in size . no pleural effusion", "normal"],
        "heart size . no no effusion",
    ),
    (
        ["Mild edema,  worse at the left base.", "mild edema"],
        "mild edema, worse  at the Left base .",
    ),
    (["a 3.5-cm nodule\tand œdème are seen", "a nodule"], " a 3.5-cm nodule and\nœdème are seen "),
    (["no acute disease"], ""),
    (["the lungs are clear"], "the lungs are clear and the heart is normal in size"),
    ([f"{_LONG} is clear"], f"{_LONG} is not clear"),
)


class _Verdict(NamedTuple):
    agrees: bool
    prints: bool = False


_verdicts: dict[tuple[type, bool, str], _Verdict] = {}


class _Answer(NamedTuple):
    result: tuple[Any, Any]  # the corpus's value, and each report's
    printed: str = ""


Compute = Callable[[list[list[str]], list[str]], _Answer]


class BleuMethods:
    @or_host(BLEU, "Bleu")
    def compute_score(self: Any, gts: Any, res: Any, verbose: int | None = None) -> tuple[Any, Any]:
        """BLEU-1 to BLEU-n of the corpus, and a list of the reports' values for each."""
        if type(self._n) is not int or self._n not in ORDERS:
            raise Unusual("n-grams of more than 4 words")

        def compute(references: list[list[str]], hypotheses: list[str]) -> _Answer:
            scores = bleu_scores(
                Corpus(references, hypotheses, "none"), "coco", list(ORDERS[: self._n])
            )
            sums = scores[-1]._measure.statistics.sum(axis=0)  # type: ignore[attr-defined]
            length, closest, *counts = map(int, sums[: 2 + 2 * self._n])
            totals = {"testlen": length, "reflen": closest}
            printed = totals | {"guess": counts[1::2], "correct": counts[::2]}
            result = (
                [score.value for score in scores],
                [score.per_report.tolist() for score in scores],
            )
            return _Answer(result, f"{printed}\nratio: {(length + 1e-15) / (closest + 1e-9)}\n")

        options = {} if verbose is None else {"verbose": verbose}
        return _as_host(self, HostFunction(BLEU, "Bleu.compute_score"), compute, gts, res, options)


class RougeMethods:
    @or_host(ROUGE, "Rouge")
    def compute_score(self: Any, gts: Any, res: Any) -> tuple[Any, Any]:
        """The mean ROUGE-L, and an array of the reports' values."""
        return _as_host(self, HostFunction(ROUGE, "Rouge.compute_score"), _rouge, gts, res, {})


def _rouge(references: list[list[str]], hypotheses: list[str]) -> _Answer:
    values = f_scores(Corpus(references, hypotheses, "none"), "rougeL", "coco", False)
    return _Answer((values.mean(), values))


class CiderMethods:
    @or_host(CIDER, "Cider")
    def compute_score(self: Any, gts: Any, res: Any) -> tuple[Any, Any]:
        """The mean CIDEr-D, and an array of the reports' values."""
        return _as_host(self, HostFunction(CIDER, "Cider.compute_score"), _cider, gts, res, {})


def _cider(references: list[list[str]], hypotheses: list[str]) -> _Answer:
    if not any(text.strip() for texts in references for text in texts):
        raise Unusual("only empty references")
    values = cider_of(Corpus(references, hypotheses, "none"), "coco").per_report.copy()
    return _Answer((values.mean(), values))


class MeteorMethods:
    @beside_host(METEOR, "Meteor")
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Java starts only when a call is handed over, or with options that we do not know."""
        start = HostFunction(METEOR, "Meteor.__init__")
        self._java_waits = not args and not kwargs and _is_usual_command(start.original())
        if not self._java_waits:
            start.call(self, *args, **kwargs)

    @or_host(METEOR, "Meteor")
    def compute_score(self: Any, gts: Any, res: Any) -> tuple[Any, Any]:
        """METEOR 1.5 of the corpus, and a list of the reports' values."""
        if not vars(self).get("_java_waits"):
            raise Unusual("Java was started, for another call or with other options")
        _tried_out(self, gts, res, {}, partial(_try_relaying, self))
        return _computed(_meteor, gts, res).result

    @beside_host(METEOR, "Meteor")
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not vars(self).get("_java_waits"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._java_waits = False
        HostFunction(METEOR, "Meteor.__init__").call(self)
        return getattr(self, name)

    @beside_host(METEOR, "Meteor")
    def __del__(self) -> None:
        stop = HostFunction(METEOR, "Meteor.__del__")
        if "meteor_p" in vars(self) and stop.original():
            stop.call(self)


def _is_usual_command(start: Any) -> bool:
    """Whether a copy's `__init__` names Meteor 1.5, English and `-norm`, and no other option."""
    constants = (
        constant if isinstance(constant, tuple) else (constant,)
        for constant in start.__code__.co_consts
    )
    words = {word for constant in constants for word in constant if isinstance(word, str)}
    flags = {word for word in words if re.match("-(?!Xm)[a-zA-Z]", word)}
    is_version = str(start.__globals__.get("METEOR_JAR")).endswith("meteor-1.5.jar")
    return is_version and "en" in words and flags == {"-jar", "-stdio", "-l", "-norm"}


class _Java:
    """Stands in for Meteor's process. It keeps what it is sent, and answers 1, 2, 3 and so on."""

    def __init__(self) -> None:
        self.stdin = self.stdout = self
        self.sent, self._answers, self._in_bytes = "", 0, False

    def write(self, data: str | bytes) -> None:
        self._in_bytes = isinstance(data, bytes)
        self.sent += data.decode() if isinstance(data, bytes) else data

    def flush(self) -> None:
        pass

    def readline(self) -> str | bytes:
        self._answers += 1
        line = f"{self._answers}\n"
        return line.encode() if self._in_bytes else line


def _try_relaying(scorer: Any, gts: Any, res: Any) -> _Verdict:
    """Whether a `Meteor` sends Java the words as they are, and returns its answers as they are."""
    twin, java, n = object.__new__(type(scorer)), _Java(), len(gts)
    vars(twin).update(vars(scorer), _java_waits=False, meteor_p=java, lock=threading.Lock())
    try:
        result = HostFunction(METEOR, "Meteor.compute_score").call(twin, gts, res)
    finally:
        del twin.meteor_p  # so that `__del__` has nothing to stop
    lines = [["SCORE", *gts[key], *res[key]] for key in gts] + [
        ["EVAL", *map(str, range(1, n + 1))]
    ]
    same_words = java.sent.split() == " ".join(map(" ||| ".join, lines)).split()
    return _Verdict(same_words and _agree((2.0 * n + 1, [*range(n + 1, 2 * n + 1)]), result))


def _meteor(references: list[list[str]], hypotheses: list[str]) -> _Answer:
    every = " ".join([*hypotheses, *map(" ".join, references)])
    if any(separator in every for separator in ("|||", "\n", "\r")):
        raise Unusual("a line break or |||, which Java takes for a separator")
    score = meteor(references, hypotheses, prepare="none")
    return _Answer((score.value, score.per_report.tolist()))


def _as_host(
    scorer: Any, theirs: HostFunction, compute: Compute, gts: Any, res: Any, options: dict[str, Any]
) -> tuple[Any, Any]:
    def attempt(*trial: Any) -> _Verdict:
        ours = _computed(compute, *trial)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            result = theirs.call(scorer, *trial, **options)
        printed = output.getvalue()
        return _Verdict(
            _agree(ours.result, result) and printed in ("", ours.printed), printed != ""
        )

    if isinstance(gts, dict):
        check_worth_loading(_HOST_SECONDS_PER_REPORT * len(gts))
    verdict = _tried_out(scorer, gts, res, options, attempt)
    answer = _computed(compute, gts, res)
    if verdict.prints:
        print(answer.printed, end="")
    return answer.result


def _tried_out(
    scorer: Any, gts: Any, res: Any, options: dict[str, Any], attempt: Callable[..., _Verdict]
) -> _Verdict:
    """Hands the call over unless the host agrees on the trial, which runs once for calls like it.

    Some copies list the reports by sorted id or in the order of `res`. That matters only when it
    is not the order of `gts`, so only then are the trial's ids out of order.
    """
    try:
        in_order = list(gts) == list(res) == sorted(gts)
    except TypeError:
        in_order = False
    key = type(scorer), in_order, repr((vars(scorer), options))
    if key not in _verdicts:
        rows = list(zip("abcdef" if in_order else "cafbed", _TRIAL, strict=True))
        references = {name: list(texts) for name, (texts, _) in rows}
        hypotheses = {
            name: [hypothesis] for name, (_, hypothesis) in (rows if in_order else rows[::-1])
        }
        try:
            _verdicts[key] = attempt(references, hypotheses)
        except Exception:
            _verdicts[key] = _Verdict(agrees=False)
    if not _verdicts[key].agrees:
        raise Unusual(_EDITED)
    return _verdicts[key]


def _agree(ours: tuple[Any, Any], theirs: tuple[Any, Any]) -> bool:
    return type(theirs) is tuple and all(
        type(one) is type(other)
        and np.shape(one) == np.shape(other)
        and np.allclose(one, other, rtol=1e-9, atol=0)
        for one, other in zip(ours, theirs, strict=True)
    )


def _computed(compute: Compute, gts: Any, res: Any) -> _Answer:
    if not (isinstance(gts, dict) and isinstance(res, dict) and gts and gts.keys() == res.keys()):
        raise Unusual("ids that differ, or none")
    references, listed = list(gts.values()), [res[key] for key in gts]
    lists = references + listed
    is_usual = set(map(type, lists)) == {list} and set(map(len, listed)) == {1}
    if not is_usual or {type(text) for texts in lists for text in texts} != {str}:
        raise Unusual("reports that are not lists of strings, with one hypothesis")
    try:
        with warnings.catch_warnings(action="ignore", category=FastcxrWarning):
            return compute(references, [texts[0] for texts in listed])
    except InputError:
        raise Unusual("reports that fastcxr refuses, or no language data") from None
