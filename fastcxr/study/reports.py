"""Several report generators on one set of references: which metrics run, and with what options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Floats
from fastcxr.data.findings import name_key
from fastcxr.data.metrics import metrics_of
from fastcxr.results.own_metrics import from_values
from fastcxr.results.score import Score
from fastcxr.study.choice import metric_names
from fastcxr.text.corpus import DEFAULT_PROTOCOLS, Corpus
from fastcxr.text.radgraph import RadGraphVariant, radgraph_scores
from fastcxr.text.table import OF_WORDS, forms_of, protocols_by_metric, protocols_of

WHOLE_TABLE = "all"
_USUAL = ("report_f1", "meteor", "radgraph_f1")

# Whether higher is better, for the scores of other tools that we know by name.
_DIRECTIONS = {"green": True, "bertscore": True, "radgraph": True, "radcliq": False}


class ModelReports(NamedTuple):
    """All that is known of one model's reports."""

    sides: Mapping[str, tuple[Any, Any]]  # the references' and the model's, by what metrics need
    scores: Mapping[str, Floats]  # by other tools


def asked_metrics(given: Sequence[str] | None) -> list[str]:
    return metric_names(given, [*metrics_of("text"), WHOLE_TABLE])


def needs_of(asked: Sequence[str], protocols: Sequence[str]) -> list[str]:
    """What the metrics read from the files; empty for all that they hold."""
    if WHOLE_TABLE in asked:
        return []
    needs = [metrics_of("text")[name].needs for name in asked]
    return [*needs, "text"] if needs and "chex" in protocols else needs


def follows_a_tool(protocols: Sequence[str]) -> bool:
    """Whether a metric of words follows a protocol other than its default."""
    named = set(protocols) - set(DEFAULT_PROTOCOLS)
    return any(named.intersection(protocols_of(name)) for name in OF_WORDS)


def chosen_metrics(
    asked: Sequence[str],
    lacking: Mapping[str, str],
    protocols: Sequence[str],
    given: Mapping[str, Any],
) -> dict[str, dict[str, Any]]:
    """Each metric with its keywords. `lacking` says why the files cannot meet some needs."""
    known = metrics_of("text")
    for name in asked:
        if name in known and known[name].needs in lacking:
            raise InputError(
                f"{name} cannot be computed. {lacking[known[name].needs]}", kind="no_column"
            )
    possible = [
        name for name in {**dict.fromkeys(OF_WORDS), **known} if known[name].needs not in lacking
    ]
    names = list(asked) or [name for name in _USUAL if name in possible] or possible
    if WHOLE_TABLE in asked:
        names = possible
        given = {**given, "precision_recall": True} if "report_f1" in names else given
    given = {keyword: value for keyword, value in given.items() if value is not None}
    by_metric = protocols_by_metric(protocols, known)
    users = {option(key): [name for name in known if known[name].takes(key)] for key in given}
    for protocol in protocols:
        users[option("protocol", protocol)] = [
            name for name in known if protocol in protocols_of(name)
        ]
    for named, metrics in users.items():
        if set(metrics).isdisjoint(names):
            could = [name for name in metrics if name in possible]
            remedy = f"Pass {option('metric', [*names, *could])}." if could else "Leave it out."
            problem = f"{named} is for {listing(metrics)}, which is not computed."
            raise InputError(f"{problem} {remedy}", kind="option")
    return {
        name: known[name].taken_from(given)
        | ({"protocol": by_metric[name]} if name in by_metric else {})
        for name in names
    }


def generator_scores(
    reports: ModelReports, chosen: Mapping[str, Mapping[str, Any]], shared: Mapping[str, Any]
) -> list[Score]:
    """One model's scores. Those of the `shared` keywords that a metric takes override its own."""
    scores: list[Score] = []
    rows, corpus = (shared["example"], shared["row_ids"]), None
    for name, keywords in chosen.items():
        metric = metrics_of("text")[name]
        sides, options = reports.sides[metric.needs], {**keywords, **metric.taken_from(shared)}
        if name in OF_WORDS:
            corpus = corpus or Corpus(*sides, options.get("prepare"), *rows)
            scores += forms_of(name, corpus, options)
        elif name == "radgraph_f1":
            keep_case = options.get("keep_case", False)
            scores += radgraph_scores(*sides, get_args(RadGraphVariant), keep_case, *rows)
        else:
            if options.get("protocol") == "chex" and "text" in reports.sides:
                references, options["generated_text"] = reports.sides["text"]
                options["reference_text"] = list(map("".join, references))
            scores += metric(*sides, **options).values()
    ours = {name_key(name) for score in scores for name in (score.metric, score._info.title)}
    for name, values in reports.scores.items():
        shown = f"{name} (given)" if name_key(name) in ours else name
        scores.append(_given_score(shown, values, shared["row_ids"], shared["example"]))
    return scores


def _given_score(name: str, values: Floats, row_ids: Array | None, example: Array | None) -> Score:
    is_of_tool = (
        higher
        for tool, higher in _DIRECTIONS.items()
        if re.fullmatch(f"{tool}(score|f1|v\\d|combined)?", name_key(name))
    )
    score = from_values(values, name=name, row_ids=row_ids, higher_is_better=next(is_of_tool, None))
    return score if example is None else score._changed(rows=replace(score._rows, image=example))


def by_example(values: Array | None, example: Array | None, what: str) -> Any:
    """Some scores have a row for each sentence and others for each image; a mapping fits both."""
    if example is None or values is None:
        return values
    mapping: dict[Any, Any] = {}
    for image, value in zip(example.tolist(), values.tolist(), strict=True):
        if mapping.setdefault(image, value) != value:
            raise InputError(
                f"The rows of {image} differ in {what}, and the scores over examples need one "
                f"value for each image. Choose rows with {option('where')} instead."
            )
    return mapping
