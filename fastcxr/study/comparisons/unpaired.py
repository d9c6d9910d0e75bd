"""Comparing test sets that have different patients, and so are resampled apart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Progress
from fastcxr.data.findings import name_key
from fastcxr.results.comparability import check_same_labels
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.options import Resampling
from fastcxr.study.models import by_metric
from fastcxr.study.tasks import Task, tables_of

_Sites = Mapping[str, Score]  # one metric at each site


def made_alike(scores: Mapping[str, Sequence[Score]]) -> dict[str, list[Score]]:
    """Each site's scores, so that their means cover the same labels and can be subtracted."""
    alike = [_alike(sites) for sites in by_metric(scores)]
    return {site: [sites[site] for sites in alike] for site in scores}


def _alike(sites: _Sites) -> dict[str, Score]:
    sites = _spelled_alike(sites)
    check_same_labels(sites, one_each=False)
    sites, notes = _with_one_rule_for_normals(sites)
    if other_rules := list(_other_rules(sites)):
        warn(*other_rules)
    notes += other_rules
    if labels := next(iter(sites.values())).labels:
        sites = {site: score[labels] for site, score in sites.items()}
        without, every = _in_no_mean(sites), np.arange(len(labels))
        sites = {site: score._only(every, without) for site, score in sites.items()}
    return {
        site: score._changed(notes=[*score._given_notes, *notes]) for site, score in sites.items()
    }


def _spelled_alike(sites: _Sites) -> _Sites:
    """Names that differ in case or spacing take the first site's form, if no site has both."""
    if any(len({*map(name_key, score.labels)}) < len(score.labels) for score in sites.values()):
        return sites
    first: dict[str, str] = {}
    renamed = {}
    for site, score in sites.items():
        new = {label: first.setdefault(name_key(label), label) for label in score.labels}
        left_out = {new[label]: why for label, why in score._left_out.items()}
        renamed[site] = score._changed(labels=list(new.values()), left_out=left_out)
    return renamed


def _with_one_rule_for_normals(sites: _Sites) -> tuple[_Sites, list[Message]]:
    """Masks record no `skip` where no image is normal, since the rule then changes nothing."""
    rules = {
        site: score.settings["skip"] for site, score in sites.items() if "skip" in score.settings
    }
    if not rules:
        return sites, []
    rule, without_normals = next(iter(rules.values())), [s for s in sites if s not in rules]
    if len(set(rules.values())) > 1 or (without_normals and rule == "either_empty"):
        raise InputError(
            f"{listing(sites)} leave out different kinds of rows, so their scores cannot be "
            f"compared. Give all of them one rule, such as {option('skip', 'empty_truth')}.",
            kind="unpaired",
        )
    notes = []
    if without_normals and rule == "both_empty":
        text = (
            f"Every image of {listing(without_normals)} has the finding. At {listing(rules)} some "
            "do not, and a prediction on those scores 0. To compare only the images that have it, "
            f"pass {option('skip', 'empty_truth')}."
        )
        notes.append(Message(text, "case_mix"))
    alike = {
        site: score._changed(settings={**score.settings, "skip": rule})
        for site, score in sites.items()
    }
    return alike, notes


def _in_no_mean(sites: _Sites) -> dict[str, str]:
    """The labels that some site's mean lacks, each with the reason."""
    return {
        label: f"with no value at {site}"
        for site, score in sites.items()
        if score._is_mean() and not np.isnan(score.value)
        for label, value in zip(score.labels, score.per_label, strict=True)
        if np.isnan(value)
    }


def _other_rules(sites: _Sites) -> Iterator[Message]:
    """Each site may have its own thresholds, and its own rule for uncertain or blank labels."""

    def comparable(setting: Any) -> Any:
        if not isinstance(setting, Mapping):
            return setting
        kept = {name_key(label) for score in sites.values() for label in score.labels}
        by_label = {name_key(str(name)): value for name, value in setting.items()}
        return {key: by_label[key] for key in kept & by_label.keys()} or setting

    (first, ours), *others = ((site, score.settings) for site, score in sites.items())
    for site, theirs in others:
        differing = [
            name
            for name in {**ours, **theirs}
            if comparable(ours.get(name)) != comparable(theirs.get(name))
        ]
        if differing:
            yield Message(
                f"{first} and {site} were scored with different settings ({listing(differing)}). "
                "Their difference includes the effect of those settings.",
                "other_rules",
            )


def tables_by_site(
    tasks: Sequence[Task], sites: Sequence[str], resampling: Resampling, *, by_delong: bool
) -> Iterator[Table]:
    """A task's `model` and `baseline` name its sites, whose groups and strata it is drawn by."""
    if resampling.method == "mcnemar":
        raise InputError(
            f"{option('method', resampling.method)} is for the same rows, and these test sets have "
            "different ones. Leave it out.",
            kind="option",
        )
    by_site = {
        name: one_each(name, getattr(resampling, name), sites) for name in ("groups", "strata")
    }
    for number, task in enumerate(tasks):
        sides = [task.columns[name] for name in ("model", "baseline") if name in task.columns]
        designs: dict[str, Any] = {
            name: given[sides[0]] if len(sides) == 1 else [given[site] for site in sides]
            for name, given in by_site.items()
            if given
        }
        progress = _share_of(resampling.progress, number, len(tasks))
        yield from tables_of(
            [task], replace(resampling, **designs, progress=progress), by_delong=by_delong
        )


def _share_of(progress: Progress | None, number: int, n_tasks: int) -> Progress | None:
    if progress is None:
        return None
    return lambda done, total: progress((number * total + done) // n_tasks, total)


def one_each(name: str, given: Any, sites: Sequence[str]) -> dict[str, Any]:
    if given is None:
        return {}
    if isinstance(given, str):
        return dict.fromkeys(sites, given)
    if not isinstance(given, tuple | list) or len(given) != len(sites):
        raise InputError(
            f"With {option('paired', False)}, {option(name)} takes a list with one for each of "
            f"{listing(sites)}, in that order."
        )
    return dict(zip(sites, given, strict=True))
