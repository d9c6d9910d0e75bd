"""Several classifiers on one truth: their thresholds, their scores and their curves."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, collected_warnings, message_of
from fastcxr._runtime.ids import encode
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array
from fastcxr.classification.calibration.binned import reliability_curve
from fastcxr.classification.decisions.choose_thresholds import choose_thresholds
from fastcxr.classification.decisions.confusion import Confusion
from fastcxr.classification.decisions.threshold_fits import Folding
from fastcxr.classification.decisions.thresholds import Thresholds
from fastcxr.classification.inputs.prepare import is_label, prepare
from fastcxr.classification.ranking.curves import precision_recall_curve, roc_curve
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import metrics_of
from fastcxr.data.rows import Rows
from fastcxr.results.curve import Curve
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.study.cases import Cases, Coded, ModelCases
from fastcxr.study.families.base import with_sample
from fastcxr.study.models import for_each_model

_OUTCOMES = ("TN", "FP", "FN", "TP")


def input_of(metric: str) -> str:
    """What a metric reads, where any scores will not do: decisions, probabilities or regions."""
    return metrics_of("classification")[metric].needs


class Classifiers:
    """Models' predictions for one truth. Decisions, such as a reader's, take no threshold.

    `options` are the keywords that every metric gets, `labels` among them.
    """

    def __init__(self, cohort: Cohort, options: Mapping[str, Any]) -> None:
        self._y_true = cohort.y_true
        self._y_score = y_score = cohort.y_score
        self._sample = cohort.sample
        self._options = options
        self.scoring = [
            model
            for model, scores in y_score.items()
            if not (is_label(scores[:100]).all() and is_label(scores).all())
        ]
        self.deciding = [model for model in y_score if model not in self.scoring]
        self.chosen: dict[str, Thresholds] = {}  # the thresholds that were fitted on these rows
        self._thresholds: dict[str, float | Thresholds] = {}

    def choose_thresholds(
        self, criterion: Any, target: float | None, resampling: Mapping[str, Any]
    ) -> None:
        """`resampling` has the keywords `groups`, `rng` and `n_resamples`."""
        if not self.scoring:
            raise InputError(
                f"{option('choose_thresholds')} needs scores, and all the files hold decisions. "
                "Leave it out."
            )
        keywords = {"criterion": criterion, "target": target, **self._options, **resampling}
        self.chosen = for_each_model(
            self.scoring,
            lambda model: choose_thresholds(self._y_true, self._y_score[model], **keywords),
        )
        self._thresholds = dict(self.chosen)

    def set_thresholds(
        self, given: Mapping[str, float | Thresholds], patients: Array | None, seed: int
    ) -> None:
        """The patients and the seed make the folds, for a file that was chosen on these rows."""
        for model, thresholds in given.items():
            if isinstance(thresholds, Thresholds) and "criterion" in thresholds.settings:
                patient = None if patients is None else encode(patients)[1]
                thresholds = thresholds._with(_folding=Folding(seed, patient))
            self._thresholds[model] = thresholds

    def has_decisions(self, model: str) -> bool:
        """Whether it gives them, or its scores do, by a threshold or by their maximum."""
        return model in (*self.deciding, *self._thresholds) or bool(
            self._options.get("multi_class")
        )

    def with_thresholds(self, table: Table) -> Table:
        """The table, with the thresholds that were chosen here, on all the rows."""
        if not self.chosen:
            return table

        def threshold(row: Mapping[str, Any]) -> float | None:
            chosen = self.chosen.get(row["model"])
            is_cut = not row.get("baseline") and input_of(row["metric"]) == "decisions"
            value = chosen[row["label"]] if chosen and is_cut and row["label"] else math.nan
            return value if math.isfinite(value) else row.get("threshold")

        return table.with_columns(threshold=[threshold(row) for row in table.rows])

    def scores(
        self, metrics: Mapping[str, Mapping[str, Any]], models: Sequence[str] | None = None
    ) -> dict[str, list[Score]]:
        """A metric that has several thresholds, as net benefit has, is given at each."""

        def of_model(model: str) -> list[Score]:
            made = [self.score(model, name, keywords) for name, keywords in metrics.items()]
            return [one for score in made for one in [*map(score.at, score.thresholds)] or [score]]

        return for_each_model(self._y_score if models is None else models, of_model)

    def score(self, model: str, name: str, keywords: Mapping[str, Any]) -> Score:
        metric, values = metrics_of("classification")[name], self._y_score[model]
        if metric.needs == "probabilities":
            cause = f"{name} needs probabilities from 0 to 1. Apply a sigmoid to logits first."
            self._refuse(model, (values < 0) | (values > 1), cause)
        elif metric.needs == "decisions" and model in self._thresholds:
            keywords = {**keywords, "threshold": self._thresholds[model]}
        elif metric.needs == "decisions" and not self._options.get("multi_class"):
            remedy = f"Pass {option('threshold', 0.5)}, or a file of thresholds."
            self._refuse(model, ~is_label(values), f"{name} needs decisions. {remedy}")
        if model in self.deciding and (values == -1).any() and (values == 0).any():
            rule = self._options["uncertain"]
            if rule not in ("positive", "negative"):
                remedy = f"Pass {option('uncertain', 'positive')} or negative."
                self._refuse(model, values == -1, f"-1 means uncertain. {remedy}")
            values = np.where(values == -1, float(rule == "positive"), values)
        try:
            score: Score = metric(
                self._y_true, values, **keywords, **metric.taken_from(self._options)
            )
        except InputError as error:
            if message_of(error).kind not in ("threshold_scale", "optimistic"):
                raise
            raise InputError(message_of(error).at(model)) from None
        return with_sample(score, self._sample)

    def _refuse(self, model: str, cells: Any, cause: str) -> None:
        if cells.any():
            row, *_, label = where = np.argwhere(cells)[0].tolist()
            raise InputError(
                f"{model} gives {self._y_score[model][tuple(where)]:g} for {self._id_of(row)!r} "
                f"and {self._options['labels'][label]!r}, but {cause}"
            )

    def _id_of(self, row: int) -> object:
        return row if self._sample.ids is None else self._sample.ids.item(row)

    def curves(self, metrics: Mapping[str, Mapping[str, Any]]) -> Iterator[dict[str, Curve]]:
        """Each kind of curve that goes with these metrics, for the models that give scores."""
        needs = {input_of(name) for name in metrics}
        makers: list[Callable[..., Curve]] = [roc_curve]
        if "average_precision" in metrics:
            makers.append(precision_recall_curve)
        if "probabilities" in needs:
            given = metrics.get("calibration_error", {})
            bins = {name: given[name] for name in ("bins", "strategy") if name in given}
            makers.append(partial(reliability_curve, **bins))
        for make in makers if self.scoring and "regions" not in needs else ():
            yield {
                model: make(self._y_true, self._y_score[model], **self._options)
                for model in self.scoring
            }

    def benefits(self, metrics: Mapping[str, Mapping[str, Any]]) -> dict[str, Score]:
        """If net benefit is asked for, each model's in steps of 1%, for its decision curve."""
        if "net_benefit" not in metrics:
            return {}
        highest = max(0.5, *metrics["net_benefit"].get("thresholds", [0.5]))
        risks = {"thresholds": np.arange(1, min(math.ceil(100 * highest), 99) + 1) / 100}
        return {model: self.score(model, "net_benefit", risks) for model in self._y_score}

    def cases(self) -> Iterator[ModelCases]:
        """Each image and label: the truth as it was scored, the prediction and any decision."""
        labels, given = self._options["labels"], self._y_true
        rows = Rows(len(given), self._sample.ids).described(self._sample.patients)
        by_region = given.ndim == 3
        first = next(iter(self._y_score.values()))
        # No model has a score for a region that is absent.
        cell = np.flatnonzero(~np.isnan(first)) if by_region else slice(None)
        place, label = np.divmod(np.arange(given.size)[cell], len(labels))
        row, region = np.divmod(place, given.shape[1]) if by_region else (place, None)
        with collected_warnings():  # the scores have given them already
            truth = _scored_truth(given.reshape(-1, len(labels)), self._options).ravel()[cell]
        for model, scores in self._y_score.items():
            columns: dict[str, Array | Coded] = {} if region is None else {"region": region}
            columns |= {"truth": Coded(truth, (0, 1)), "score": scores.ravel()[cell]}
            if not by_region and self.has_decisions(model):
                with collected_warnings():
                    confusion = self.score(model, "ppv", {})._measure
                assert isinstance(confusion, Confusion)
                decision = confusion.columns.scores.T.ravel()
                columns["decision"] = Coded(decision, (0, 1))
                columns["outcome"] = Coded(truth * 2 + decision, _OUTCOMES)
            yield {"model": model}, [Cases(rows, row, Coded(label, labels), columns)]


def _scored_truth(given: Array, options: Mapping[str, Any]) -> Array:
    """(rows, labels), after the rules for uncertain and blank labels."""
    rules: dict[str, Any] = {name: options[name] or "drop" for name in ("uncertain", "missing")}
    return prepare(given, np.zeros(given.shape, np.float32), **rules).columns.truth.T
