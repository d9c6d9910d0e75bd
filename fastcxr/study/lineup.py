"""Which sets of predictions are runs of one model, which are readers, and where the folds are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike
from fastcxr.results.score import Score
from fastcxr.study.runs import mean

READERS = "readers"  # the name of the readers' mean among the models


@dataclass(frozen=True)
class Lineup:
    """Each set of predictions has a name of its own, as its file gives it."""

    runs: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by the model's name
    readers: Sequence[str] = ()

    def models(
        self, scores: Mapping[str, Sequence[Score]], folds: ArrayLike = None
    ) -> dict[str, list[Score]]:
        """With runs replaced by their mean, and the readers' mean added. `folds` is by row."""
        own = {name: [_over_folds(one, folds) for one in each] for name, each in scores.items()}
        in_runs = [name for names in self.runs.values() for name in names]
        if absent := [name for name in in_runs if name not in own]:
            raise InputError(
                f"{listing(absent)} holds several models, so it cannot be a run in "
                f"{option('model')}. Give each run a file of its own."
            )
        models = {name: each for name, each in own.items() if name not in in_runs}
        means = {
            model: _each_metric(own, names, model if len(names) > 1 else None)
            for model, names in self.runs.items()
        }
        if self.readers:
            by_metric = zip(*(own[name] for name in self.readers), strict=True)
            by_name = (dict(zip(self.readers, each, strict=True)) for each in by_metric)
            means[READERS] = [mean(each, over="readers") for each in by_name]
        if taken := sorted(models.keys() & means.keys()):
            raise InputError(f"Two models are named {taken[0]}. Rename the file, or the model.")
        return models | means


def _each_metric(
    scores: Mapping[str, list[Score]], names: Sequence[str], model: str | None
) -> list[Score]:
    if model is None:
        return scores[names[0]]
    # Runs of two models never pair. Those of one model do, from one of its metrics to another.
    keys = [f"{model}/{name}" for name in names]
    by_metric = zip(*(scores[name] for name in names), strict=True)
    return [mean(dict(zip(keys, each, strict=True)), over="runs") for each in by_metric]


def _over_folds(score: Score, folds: ArrayLike) -> Score:
    return score if folds is None else mean(score.by(folds), over="folds")
