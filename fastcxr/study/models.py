"""The models of a study, each with its scores."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from fastcxr._runtime.errors import InputError, collected_warnings, listing, warn
from fastcxr._runtime.messages import Message
from fastcxr.results.pairing import check_scores
from fastcxr.results.score import Score

T = TypeVar("T")

Models: TypeAlias = Mapping[str, Score | Sequence[Score] | Mapping[Any, Score]]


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
