"""All the metrics of words that a report-generation paper prints, from one reading of the text."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args, get_type_hints

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import metrics_of
from fastcxr.text.bleu_score import ORDERS, bleu_scores
from fastcxr.text.cider_score import FREQUENCY_PARAMETERS, cider_of
from fastcxr.text.inputs.corpus import TEXT_PARAMETERS, Corpus
from fastcxr.text.inputs.preparation import Prepare
from fastcxr.text.meteor_score import meteor_of
from fastcxr.text.report_score import ReportScore
from fastcxr.text.rouge_score import rouge_of, variants_of

OF_WORDS = ("bleu", "meteor", "rouge", "cider")  # in the order of papers' tables


@with_parameters(TEXT_PARAMETERS, FREQUENCY_PARAMETERS)
def report_scores(
    references: ArrayLike,
    hypotheses: ArrayLike = None,
    *,
    metrics: str | Sequence[str] = OF_WORDS,
    protocol: str | Sequence[str] = "coco",
    prepare: Prepare = None,
    stem: bool = False,
    document_frequencies: ArrayLike = None,
    n_documents: int | None = None,
    example: ArrayLike = None,
    row_ids: ArrayLike = None,
    meteor_dir: str | os.PathLike[str] | None = None,
    n_threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, ReportScore]:
    """BLEU-1 to BLEU-4, METEOR, ROUGE-L and CIDEr, by those names.

    The text is checked, prepared and split once.

    Parameters
    ----------
    metrics : str or list of str, default ("bleu", "meteor", "rouge", "cider")
        Which to compute. Only METEOR needs the `text` extra.
    protocol : str or list of str, default "coco"
        "coco" follows pycocoevalcap in all, and "chex" follows ChEX. "sacrebleu" (for BLEU),
        "rouge_score" (for ROUGE) and "nltk" (for METEOR) each change one metric, so several may
        be listed. "rouge_score" adds ROUGE-1 and ROUGE-2.
    stem : bool, default False
        For "rouge_score": compare Porter stems.

    Returns
    -------
    dict of Score
        Each is what `bleu`, `meteor`, `rouge` or `cider` gives. `evaluate` makes a table of them.

    Examples
    --------
    >>> import fastcxr as fx
    >>> references, hypotheses = ["No effusion.", "Clear lungs."], ["No effusion.", "Clear."]
    >>> list(fx.report_scores(references, hypotheses, metrics=["bleu", "rouge"]))
    ['BLEU-1', 'BLEU-2', 'BLEU-3', 'BLEU-4', 'ROUGE-L']
    """
    names, asked = _listed(metrics), _listed(protocol)
    for name in names or [""]:
        check_choice("metrics", name, OF_WORDS)
    protocols = protocols_by_metric(asked, OF_WORDS)
    only_for = {tool: name for name, tool in protocols.items() if tool not in ("coco", "chex")}
    _check_used(
        names,
        *((option("protocol", tool), name, True) for tool, name in only_for.items()),
        (option("stem"), "rouge", stem),
        (option("document_frequencies"), "cider", document_frequencies is not None),
        (option("n_documents"), "cider", n_documents is not None),
        (option("meteor_dir"), "meteor", meteor_dir is not None),
    )
    corpus = Corpus(references, hypotheses, prepare, example, row_ids, n_threads)
    options = {
        "stem": stem,
        "document_frequencies": document_frequencies,
        "n_documents": n_documents,
        "meteor_dir": meteor_dir,
        "n_threads": n_threads,
        "progress": progress,
    }
    return {
        score._info.title: score
        for name in OF_WORDS
        if name in names
        for score in forms_of(name, corpus, options | {"protocol": protocols.get(name)})
    }


def forms_of(name: str, corpus: Corpus, options: Mapping[str, Any]) -> list[ReportScore]:
    """One metric in all the forms that papers print. `options` are keywords of its function."""
    given = options.get
    protocol = given("protocol") or ("meteor1.5" if name == "meteor" else "coco")
    if name == "bleu":
        return bleu_scores(corpus, protocol, list(ORDERS))
    if name == "rouge":
        stem = given("stem", False)
        return [rouge_of(corpus, variant, protocol, stem) for variant in variants_of(protocol)]
    if name == "cider":
        return [cider_of(corpus, protocol, given("document_frequencies"), given("n_documents"))]
    return [meteor_of(corpus, protocol, given("meteor_dir"), given("n_threads"), given("progress"))]


def _listed(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _check_used(names: Sequence[str], *options: tuple[str, str, bool]) -> None:
    """Each option comes with the one metric that reads it, and whether it was given."""
    for named, metric, given in options:
        if given and metric not in names:
            remedy = f"Leave it out, or pass {option('metrics', [*names, metric])}."
            raise InputError(
                f"{named} is for {metric}, which is not computed. {remedy}", kind="option"
            )


def protocols_of(name: str) -> tuple[str, ...]:
    """Those that a metric's function lists in the annotation of `protocol`."""
    hint = get_type_hints(metrics_of("text")[name].function).get("protocol")
    is_optional = type(None) in get_args(hint)
    return get_args(get_args(hint)[0] if is_optional else hint)


def protocols_by_metric(names: Sequence[str], metrics: Iterable[str]) -> dict[str, str]:
    """Give each protocol to the metrics that have it. One that only this metric has wins."""
    known = {metric: protocols_of(metric) for metric in metrics}
    n_metrics = Counter(name for protocols in known.values() for name in protocols)
    for name in names:
        check_choice("protocol", name, n_metrics)
    chosen = {}
    for metric, choices in known.items():
        if offered := sorted(set(names) & set(choices), key=lambda name: (n_metrics[name], name)):
            if len(offered) > 1 and (n_metrics[offered[0]] == 1) == (n_metrics[offered[1]] == 1):
                problem = f"{option('protocol')} names {listing(offered[:2])}, both for {metric}."
                raise InputError(f"{problem} Choose one.", kind="option")
            chosen[metric] = offered[0]
    return chosen
