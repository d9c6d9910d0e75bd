"""Several studies of the same models, one at each site, and the differences between the sites."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from fastcxr._runtime.errors import InputError, collected_warnings, listing, warn
from fastcxr._runtime.messages import Message, option
from fastcxr.io.reader import Reader
from fastcxr.results.score import Score
from fastcxr.results.table import Table, named_task
from fastcxr.stats.options import Resampling
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.families.base import FileData, GivenScores, ProgressBars
from fastcxr.study.models import errors_about
from fastcxr.study.study import Study


class _ScoredSite(NamedTuple):
    name: str
    models: Mapping[str, Sequence[Score]]
    runs: Mapping[str, Sequence[str]]
    truth_hash: str
    patients: frozenset[object]


@dataclass(kw_only=True)
class SiteStudies:
    """Each site's study gives its scores. One more study of each model then compares the sites."""

    studies: Mapping[str, Study]  # by site
    comparisons: Comparisons
    resampling: Resampling
    progress: ProgressBars
    reader: Reader  # which gathers the notes and hashes of the sites' readers

    def read(self) -> None:
        self.comparisons.baseline_among(list(self.studies))  # which checks its name
        for name, study in self.studies.items():
            with self._at(name):
                if study.models.readers:
                    raise InputError(
                        f"{option('readers')} is for one test set. Run that site's command alone."
                    )
                study.read()
                if study.data.outputs:
                    raise InputError(
                        "Thresholds are saved from one test set. Run its command alone."
                    )

    def run(self) -> Table:
        self.read()
        sites = [self._scored(name) for name in self.studies]
        for one, other in combinations(sites, 2):
            _check_models(one, other)
            _check_patients(one, other)
        table = Table.concat(self._compared(sites))
        first, *others = (study.settings for study in self.studies.values())
        shared = {
            name: value
            for name, value in first.items()
            if all(other.get(name) == value for other in others)
        }
        notes = (
            Message(note).at(name) for name, study in self.studies.items() for note in study.notes
        )
        return table.with_settings(**shared).with_notes(*notes)

    def _compared(self, sites: Sequence[_ScoredSite]) -> Iterator[Table]:
        """For each model, a study in which the sites stand in the place of models."""
        comparisons = replace(self.comparisons, paired=False)
        resampling = replace(
            self.resampling, groups=[study.resampling.groups for study in self.studies.values()]
        )
        models = list(sites[0].models)
        for position, model in enumerate(models):
            by_site = {site.name: list(site.models.values())[position] for site in sites}
            data = GivenScores.of(by_site, "fastcxr sites")
            table = Study(
                data=data, comparisons=comparisons, resampling=resampling, progress=self.progress
            ).run()
            yield named_task(table, model) if len(models) > 1 else table

    def _scored(self, name: str) -> _ScoredSite:
        study = self.studies[name]
        with self._at(name) as data:
            if len(study.scored) > 1:
                raise InputError("Sites are compared at one cut of the maps. Give a single one.")
            models = study.model_scores(study.scored[0])
        truth_hash, patients = next(iter(data.reader.hashes.values())), data.sample.patients
        known = frozenset(() if patients is None else patients.tolist())
        return _ScoredSite(name, models, study.models.runs, truth_hash, known)

    @contextmanager
    def _at(self, site: str) -> Iterator[FileData]:
        """Whatever a site's study notes, warns of or refuses gets the site's name."""
        data = self.studies[site].data
        assert isinstance(data, FileData)
        try:
            with errors_about(site), collected_warnings() as warned:
                yield data
        finally:
            for note in data.reader.notes:
                self.reader.note(Message(note).at(site))
            self.reader.hashes |= data.reader.hashes
            if warned:
                warn(*(note.at(site) for note in warned))


def _check_models(one: _ScoredSite, other: _ScoredSite) -> None:
    """The order counts too, since thresholds are given in it."""
    is_named = (len(site.models) > 1 or site.runs for site in (one, other))
    if list(one.models) != list(other.models) and (
        all(is_named) or len(one.models) != len(other.models)
    ):
        raise InputError(
            f"{one.name} has the models {listing(one.models)}, and {other.name} has "
            f"{listing(other.models)}. Name them alike and in one order in each --site, with "
            "--model NAME=FILE."
        )
    for model, runs in one.runs.items():
        theirs = other.runs.get(model, ())
        if max(len(runs), len(theirs)) > 1 and set(runs) != set(theirs):
            raise InputError(
                f"The runs of {model} are {listing(runs)} at {one.name}, and "
                f"{listing(theirs) or model} at {other.name}. They pair by their files' names, so "
                "keep each site's files in a folder of its own, under the same names."
            )


def _check_patients(one: _ScoredSite, other: _ScoredSite) -> None:
    """Ids from different files may be alike by chance."""
    if one.truth_hash == other.truth_hash and (both := one.patients & other.patients):
        raise InputError(
            f"{one.name} and {other.name} have one truth, and share {len(both):,} patients, whom "
            "their difference would count as different people. Run the command alone: with --by "
            "for parts of one test set, or with each site's predictions as a model."
        )
