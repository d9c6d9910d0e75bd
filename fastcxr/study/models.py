"""The models of a study: their files, their runs, and their scores."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from fastcxr._runtime.errors import InputError, collected_warnings, listing, message_of, warn
from fastcxr._runtime.messages import Message, option
from fastcxr.results.comparability import check_scores
from fastcxr.results.score import Score
from fastcxr.study.runs import mean

T = TypeVar("T")

Models: TypeAlias = Mapping[str, Score | Sequence[Score] | Mapping[Any, Score]]

READERS = "readers"  # the name of the readers' mean among the models


@dataclass(frozen=True)
class ModelSet:
    """The files of predictions. Each has a name, and some are runs of one model, or readers."""

    paths: Sequence[Path] = ()
    runs: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by the model's name
    readers: Sequence[str] = ()
    patterns: Sequence[str] = ()  # that found some of the files, such as seed*.csv

    def averaged(self, scores: Mapping[str, Sequence[Score]]) -> dict[str, list[Score]]:
        """From each file's scores: runs are replaced by their mean, and the readers' is added."""
        run_names = [name for names in self.runs.values() for name in names]
        if absent := [name for name in run_names if name not in scores]:
            raise InputError(
                f"{listing(absent)} holds several models, so it cannot be a run in "
                f"{option('model')}. Give each run a file of its own."
            )
        single = {name: list(scores[name]) for name in scores if name not in run_names}
        means = {model: self._mean_of_runs(model, scores) for model in self.runs}
        if self.readers:
            panels = by_metric({name: scores[name] for name in self.readers})
            means[READERS] = [mean(panel, over="readers") for panel in panels]
        if taken := sorted(single.keys() & means.keys()):
            raise InputError(f"Two models are named {taken[0]}. Rename the file, or the model.")
        return single | means

    def _mean_of_runs(self, model: str, scores: Mapping[str, Sequence[Score]]) -> list[Score]:
        names = self.runs[model]
        if len(names) == 1:
            return list(scores[names[0]])
        # Runs of two models never pair. Those of one model do, from one of its metrics to another.
        runs = {f"{model}/{name}": scores[name] for name in names}
        return [mean(of_metric, over="runs") for of_metric in by_metric(runs)]


def scores_by_model(models: Models, taker: str) -> dict[str, list[Score]]:
    """Each model's scores in one order: that of the lists, or of the first model's keys."""
    if not isinstance(models, Mapping) or not models:
        raise InputError(
            f"{taker} takes a dict from each model's name to its Score, such as "
            "{'old': fx.auroc(y, old), 'new': fx.auroc(y, new)}."
        )
    keyed = {str(name): _keyed(entry) for name, entry in models.items()}
    first_name, first = next(iter(keyed.items()))
    for name, scores in keyed.items():
        check_scores(list(scores.values()), taker)
        if not scores or _metrics(scores) != _metrics(first):
            raise InputError(
                f"{name} has {_listed(scores)}, and {first_name} has {_listed(first)}. Give every "
                "model the same metrics, in the same order or under the same keys.",
                kind="unpaired",
            )
    return {name: [scores[key] for key in first] for name, scores in keyed.items()}


def metric_keys(models: Models) -> list[Hashable]:
    """The user's name for each metric, as in {"head": a, "tail": b}, where there is one."""
    first = next(iter(models.values()))
    return [key if isinstance(first, Mapping) else None for key in _keyed(first)]


def by_metric(scores: Mapping[str, Sequence[Score]]) -> list[dict[str, Score]]:
    """For each metric, every model's score."""
    return [dict(zip(scores, each, strict=True)) for each in zip(*scores.values(), strict=True)]


def _keyed(entry: Any) -> Mapping[Any, Score]:
    if isinstance(entry, Mapping):
        return entry
    return dict(enumerate(entry if isinstance(entry, list | tuple) else [entry]))


def _metrics(scores: Mapping[Any, Score]) -> dict[Any, str]:
    return {key: score.metric for key, score in scores.items()}


def _listed(scores: Mapping[Any, Score]) -> str:
    return listing((f"{key!r}: {metric}" for key, metric in _metrics(scores).items()), 8) or "none"


def for_each_model(names: Iterable[str], compute: Callable[[str], T]) -> dict[str, T]:
    """`compute(name)` for each. A warning comes once, and names its models unless it is for all."""
    results: dict[str, T] = {}
    warned: dict[Message, dict[str, None]] = {}
    for name in names:
        with collected_warnings() as notes:
            results[name] = compute(name)
        for note in notes:
            warned.setdefault(note, {})[name] = None
    if warned:
        warn(
            *(
                note if len(models) == len(results) else note.at(listing(models))
                for note, models in warned.items()
            )
        )
    return results


@contextmanager
def errors_about(source: str, *, unless: Collection[str] = ()) -> Iterator[None]:
    """Put a model's name or file before an error, `unless` its kind is about something else."""
    try:
        yield
    except InputError as error:
        if message_of(error).kind in unless:
            raise
        raise InputError(message_of(error).at(source)) from None
