"""Report generation: reference reports, and each model's text, labels or entities."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.data.findings import name_key
from fastcxr.data.metrics import metrics_of
from fastcxr.data.rows import Rows
from fastcxr.io.reports.reading import ReportSet, read_reports
from fastcxr.results.custom_metrics import from_values
from fastcxr.results.score import Score
from fastcxr.stats.options import Resampling
from fastcxr.study.cases import ModelCases, of_models
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.families.base import (
    FileData,
    ProgressBars,
    Scored,
)
from fastcxr.study.metrics import ChosenMetrics, MetricRequest, check_option_is_used
from fastcxr.study.models import ModelSet, errors_about, for_each_model
from fastcxr.text.all_word_scores import OF_WORDS, forms_of, protocols_by_metric, protocols_of
from fastcxr.text.inputs.corpus import DEFAULT_PROTOCOLS, Corpus
from fastcxr.text.radgraph import RadGraphVariant, radgraph_scores

WHOLE_TABLE = "all"
_USUAL = ("report_f1", "meteor", "radgraph_f1")

# Whether higher is better, for the scores of other tools that we know by name.
_DIRECTIONS = {"green": True, "bertscore": True, "radgraph": True, "radcliq": False}


@dataclass(kw_only=True)
class ReportData(FileData):
    title = "Report generation"
    row_name = "report"

    reference: Path | None
    reading: Mapping[str, Any]  # the other keywords of `read_reports`
    empty_references: str | None = None
    protocols: Sequence[str] = ()

    def read(
        self,
        models: ModelSet,
        metrics: MetricRequest,
        comparisons: Comparisons,
        resampling: Resampling,
    ) -> None:
        asked = metrics.names([*metrics_of("text"), WHOLE_TABLE])
        # Other tools score a pair whose reference is empty.
        rule: Any = self.empty_references or ("score" if _follows_a_tool(self.protocols) else None)
        self._reports = read_reports(
            self.reference,
            *models.paths,
            empty_references=rule,
            only=_needs_of(asked, self.protocols),
            reader=self.reader,
            **self.reading,
            **self.selection,
        )
        self.reader.check_overrides()  # a misnamed column explains why a metric lacks its input
        self.sample = self._reports.sample
        self._metrics = _chosen_metrics(asked, metrics, self._reports._lacking, self.protocols)
        if WHOLE_TABLE in asked:
            self.layout = "models"

    def score(self, resampling: Resampling, progress: ProgressBars) -> list[Scored]:
        def scores_of(model: str) -> list[Score]:
            with progress(f"METEOR of {model}") as report, errors_about(model, unless=["option"]):
                # The reader has put the labels in one encoding.
                shared = {
                    "class_codes": None,
                    "n_threads": resampling.n_threads,
                    "progress": report,
                }
                return _generator_scores(self._reports, model, self._metrics, shared)

        self._scores = for_each_model(self._reports.scores, scores_of)
        return [Scored(self._scores)]

    def cases(self) -> Iterator[ModelCases]:
        return of_models(self._scores)


def _needs_of(asked: Sequence[str], protocols: Sequence[str]) -> list[str]:
    """What the metrics read from the files; empty for all that they hold."""
    if WHOLE_TABLE in asked:
        return []
    needs = [metrics_of("text")[name].needs for name in asked]
    return [*needs, "text"] if needs and "chex" in protocols else needs


def _follows_a_tool(protocols: Sequence[str]) -> bool:
    """Whether a metric of words follows a protocol other than its default."""
    named = set(protocols) - set(DEFAULT_PROTOCOLS)
    return any(named.intersection(protocols_of(name)) for name in OF_WORDS)


def _chosen_metrics(
    asked: Sequence[str],
    request: MetricRequest,
    lacking: Mapping[str, str],
    protocols: Sequence[str],
) -> ChosenMetrics:
    """`lacking` says why the files cannot meet some needs."""
    known = metrics_of("text")
    for name in asked:
        if name in known and known[name].needs in lacking:
            raise InputError(
                f"{name} cannot be computed. {lacking[known[name].needs]}", kind="no_column"
            )
    impossible = [name for name, metric in known.items() if metric.needs in lacking]
    possible = [name for name in dict.fromkeys([*OF_WORDS, *known]) if name not in impossible]
    default = [name for name in _USUAL if name in possible] or possible
    if WHOLE_TABLE in asked:
        default = possible
        both = {"precision_recall": True} if "report_f1" in possible else {}
        request = MetricRequest(None, {**request.options, **both})
    protocol_of = protocols_by_metric(protocols, known)
    chosen = request.choose(known, default, impossible)
    for protocol in protocols:
        users = [name for name in known if protocol in protocols_of(name)]
        check_option_is_used(option("protocol", protocol), users, chosen, impossible)
    for name in chosen.keys() & protocol_of.keys():
        chosen[name]["protocol"] = protocol_of[name]
    return chosen


def _generator_scores(
    reports: ReportSet, model: str, chosen: ChosenMetrics, shared: Mapping[str, Any]
) -> list[Score]:
    """One model's scores. Of the `shared` keywords, each metric gets those that it takes."""
    scores: list[Score] = []
    corpus = None  # the text is prepared once, for all the metrics of words
    for name, keywords in chosen.items():
        metric = metrics_of("text")[name]
        options = {**keywords, **metric.taken_from(shared)}
        if name in OF_WORDS:
            corpus = corpus or Corpus(
                reports, model, options.get("prepare"), n_threads=options.get("n_threads")
            )
            scores += forms_of(name, corpus, options)
        elif name == "radgraph_f1":
            variants, keep_case = get_args(RadGraphVariant), options.get("keep_case", False)
            scores += radgraph_scores(reports, model, variants, keep_case, None, None)
        else:
            scores += metric(reports, model, **options).values()
    ours = {name_key(name) for score in scores for name in (score.metric, score._info.title)}
    for name, values in reports.scores[model].items():
        shown = f"{name} (given)" if name_key(name) in ours else name
        scores.append(_given_score(shown, values, reports.rows))
    return scores


def _given_score(name: str, values: Floats, rows: Rows) -> Score:
    is_of_tool = (
        higher
        for tool, higher in _DIRECTIONS.items()
        if re.fullmatch(f"{tool}(score|f1|v\\d|combined)?", name_key(name))
    )
    return from_values(values, name=name, higher_is_better=next(is_of_tool, None))._changed(
        rows=rows
    )
