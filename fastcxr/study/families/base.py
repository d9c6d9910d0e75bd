"""What a study needs from its data. Each family of metrics supplies it in one small class."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Array, Progress
from fastcxr.data.cohort import StudySample
from fastcxr.results.curve import Curve
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.options import Resampling
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.models import Models, ModelSet, metric_keys, scores_by_model

if TYPE_CHECKING:
    from fastcxr.io.reader import Reader
    from fastcxr.study.cases import ModelCases

Figure: TypeAlias = tuple[str, Any]  # a caption, and its figure
ProgressBars: TypeAlias = Callable[[str], AbstractContextManager[Progress | None]]  # by title


def no_progress(title: str) -> AbstractContextManager[Progress | None]:
    return nullcontext()


class Scored(NamedTuple):
    """The scores of each file of predictions, with the same metrics in the same order."""

    scores: Mapping[str, Sequence[Score]]
    columns: Mapping[str, str] = {}  # that tell these from the study's other scores: a map's cut
    names: Sequence[Hashable] = ()  # the user's name for each metric, if any has one


@dataclass(kw_only=True)
class StudyData(ABC):
    """The source of a study's scores. The methods after `score` need it to have run."""

    title: ClassVar[str] = "Results"
    row_name: ClassVar[str] = "image"  # what one case is

    # What reading and scoring found out, for the table and its writer.
    settings: dict[str, Any] = field(default_factory=dict, init=False)
    notes: list[str] = field(default_factory=list, init=False)
    outputs: list[Path] = field(default_factory=list, init=False)  # the files that `save` writes
    layout: str | None = field(default=None, init=False)  # where the usual one suits it badly

    @abstractmethod
    def score(self, resampling: Resampling, progress: ProgressBars) -> list[Scored]:
        """Scores that carry their patients and attributes."""

    @property
    def has_readers(self) -> bool:
        """Whether radiologists take part. `compare_readers` then makes the whole table."""
        return False

    def compare_readers(self, comparisons: Comparisons, resampling: Resampling) -> Table:
        raise NotImplementedError

    def with_thresholds(self, table: Table) -> Table:
        """The table, with any thresholds that were chosen on these data."""
        return table

    def save(self) -> None:  # noqa: B027
        """Write the chosen thresholds to `outputs`."""

    def figures(self, table: Table, resampling: Resampling) -> Iterable[Figure]:
        return ()

    def cases(self) -> Iterable["ModelCases"]:
        """What happened in each case, for `--per-row`."""
        return ()


@dataclass(kw_only=True)
class GivenScores(StudyData):
    """Scores that the user has made already."""

    scored: Scored

    @classmethod
    def of(cls, models: Models, taker: str) -> "GivenScores":
        """`taker` is the public function, for its errors to name."""
        return cls(scored=Scored(scores_by_model(models, taker), names=metric_keys(models)))

    def score(self, resampling: Resampling, progress: ProgressBars) -> list[Scored]:
        return [self.scored]


@dataclass(kw_only=True)
class FileData(StudyData):
    """Data that are still to be read."""

    reader: "Reader"
    selection: Mapping[str, Any]  # the readers' keywords `subset`, `metadata` and `where`
    sample: StudySample = field(init=False)  # the cases that `read` kept

    @abstractmethod
    def read(
        self,
        models: ModelSet,
        metrics: MetricRequest,
        comparisons: Comparisons,
        resampling: Resampling,
    ) -> None:
        """Check the options, read the files and choose the metrics."""


def thresholds_note(what: str, given: Iterable[str]) -> list[Message]:
    """For a methods section: the files among the values of an option such as `--threshold`."""
    paths = (text if os.path.exists(text) else text.rpartition("=")[2] for text in given)
    names = dict.fromkeys(Path(path).name for path in paths if os.path.isfile(path))
    return [Message(f"The {what} were read from {listing(names)}.", "methods")] if names else []


def with_sample(score: Score, sample: StudySample) -> Score:
    """A score of plain arrays, told the patients and attributes of its rows."""
    return score._changed(rows=score._rows.described(sample.patients, sample.attributes))


def banded_curve_figures(
    curves: Mapping[str, Curve],
    patients: Array | None,
    table: Table,
    resampling: Resampling,
    **options: Any,
) -> Iterable[Figure]:
    """One kind of curve of each model, with bands from the resamples of the table."""
    from fastcxr.plot.report_figures import curve_figures, shown_models

    banded = {
        model: curve.bootstrap(
            groups="image" if resampling.groups == "image" else patients,
            n_resamples=resampling.n_resamples,
            rng=resampling.rng,
            confidence_level=resampling.confidence_level,
            method="auto" if resampling.method == "auto" else "percentile",
            n_threads=resampling.n_threads,
        )
        for model, curve in shown_models(curves).items()
        if resampling.n_resamples
    }
    return curve_figures({**curves, **banded}, table, **options)
