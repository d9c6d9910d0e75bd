"""Classifiers against radiologists, at each radiologist's own operating point."""

from collections.abc import Iterator, Mapping
from typing import Any

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import Message, option
from fastcxr.classification.ranking.curves import ROC_CURVE
from fastcxr.data.metrics import metrics_of
from fastcxr.results.compare import Difference
from fastcxr.results.curve import Curve
from fastcxr.study.families.classifiers import Classifiers
from fastcxr.study.metrics import ChosenMetrics
from fastcxr.study.models import READERS, ModelSet
from fastcxr.study.runs import mean
from fastcxr.study.tasks import Task

_MATCHED_NOTE = Message(
    "These are the model's sensitivities, at the named reader's own specificity. The differences "
    "subtract that reader's sensitivity.",
    "matched",
)


class ReaderPanel:
    """The readers of a study. They give decisions, so each is one point on the ROC plane."""

    def __init__(self, classifiers: Classifiers, model_set: ModelSet, average: str | None) -> None:
        if scoring := [name for name in model_set.readers if name not in classifiers.deciding]:
            raise InputError(
                f"{option('readers')} takes decisions (0 or 1), and {listing(scoring)} holds "
                "scores or ratings. Pass it as a model, or use fastcxr mrmc."
            )
        self._classifiers = classifiers
        self._with_readers = model_set
        self._models = ModelSet(runs=model_set.runs)
        self._keywords = {"average": average} if average and average != "samples" else {}
        rates = dict.fromkeys(("sensitivity", "specificity"), self._keywords)
        self._points = classifiers.scores(rates, model_set.readers)
        everyone = [*classifiers.scoring, *classifiers.deciding]
        self._others = [name for name in everyone if name not in model_set.readers]

    def tasks(self, metrics: ChosenMetrics, relative: bool) -> Iterator[Task]:
        """Each metric, against the readers' mean if it is one of decisions; then matched points."""
        for name, keywords in metrics.items():
            of_decisions = metrics_of("classification")[name].needs == "decisions"
            model_set, files = (
                (self._with_readers, None) if of_decisions else (self._models, self._others)
            )
            models = model_set.averaged(self._classifiers.scores({name: keywords}, files))
            for model, scores in models.items():
                yield from (Task([score], {"model": model}) for score in scores)
            for model, (score, *_) in models.items() if of_decisions else ():
                if model != READERS and model not in self._points:
                    gap = Difference(score, models[READERS][0], relative=relative)
                    yield Task([gap], {"model": model, "baseline": READERS})
        # A model that gives decisions has no curve to move along.
        if set(self._others).isdisjoint(self._classifiers.deciding):
            yield from self._matched(relative)

    def _matched(self, relative: bool) -> Iterator[Task]:
        """Each model's sensitivity at each reader's specificity, less that reader's sensitivity."""
        matched = {
            name: [
                self._classifiers.score(
                    name,
                    "sensitivity_at_specificity",
                    {**self._keywords, "specificity": specificity},
                )
                for _, specificity in self._points.values()
            ]
            for name in self._others
        }
        of_readers = {reader: sensitivity for reader, (sensitivity, _) in self._points.items()}
        of_readers[READERS] = mean(of_readers, over="readers")
        for model, scores in self._models.averaged(matched).items():
            of_model = dict(zip(self._points, scores, strict=True))
            of_model[READERS] = mean(of_model, over="readers")
            for reader, score in of_model.items():
                columns = {"model": model, "reader": "mean" if reader == READERS else reader}
                yield Task(
                    [score],
                    columns,
                    lambda results: results[0].to_table().with_notes(_MATCHED_NOTE),
                )
            for reader, score in of_model.items():
                # A reader's sensitivity is at that specificity too, so both sides are one metric.
                theirs = of_readers[reader]._changed(metric=score._info)
                gap = Difference(score, theirs, relative=relative)
                yield Task([gap], {"model": model, "baseline": reader})

    def points_for(self, curves: Mapping[str, Curve]) -> dict[str, Any]:
        """The keywords that put the readers on a figure of these curves."""
        is_roc = next(iter(curves.values())).metric == ROC_CURVE.name
        return {"readers": self._points} if is_roc else {}
