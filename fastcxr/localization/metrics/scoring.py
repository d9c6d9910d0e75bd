"""From numbers for each row of the truth to a Score: labels, rows that are skipped, and notes."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_fraction
from fastcxr._runtime.ids import encode
from fastcxr._runtime.immutable import Immutable
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.metrics import MetricInfo
from fastcxr.data.notes import as_notes
from fastcxr.data.rows import Rows
from fastcxr.localization.inputs.regions import sides_of
from fastcxr.localization.inputs.truth import PlacedTruth, Truth
from fastcxr.localization.maps.alignment import AlignedMaps
from fastcxr.localization.protocols import PROTOCOLS, Average, ProtocolRules, Skip
from fastcxr.results.score import Score
from fastcxr.stats.engine.sums import RowSums

EMPTY_TRUTH = "the true region is empty"
WITHOUT_PATIENTS = (
    "cross_fitted_without_patients"  # a setting here, which a Score keeps in its rows
)

# Fractional boxes that overlap by exactly T may compute to just beside it. Counts of pixels that
# differ from T at all differ by far more.
_T_ROUNDING = 1e-12


class ScoredRows(Immutable):
    """The rows of the truth, with the settings, counts and notes that their Scores report."""

    truth: Truth
    placed: PlacedTruth
    true_area: Floats
    settings: Mapping[str, Any]
    tallies: Mapping[str, Bools]  # shown summed by label
    notes: tuple[Message, ...]
    ambiguity: Message | None  # why predictions on empty true regions cannot be counted yet

    def __init__(
        self,
        truth: Truth,
        placed: PlacedTruth,
        settings: Mapping[str, Any],
        tallies: Mapping[str, Bools],
        notes: Iterable[str],
        ambiguity: Message | None = None,
    ) -> None:
        if truth.items.cohort is not None:
            notes = [*truth.items.cohort.provenance.notes, *notes]
        self._set(ambiguity=ambiguity)
        self._set(truth=truth, placed=placed, true_area=placed.regions.areas())
        self._set(settings={"truth": truth.kind, "truth_unit": truth.unit, **settings})
        self._set(tallies={"clipped": placed.clipped, **tallies}, notes=as_notes(notes))

    @classmethod
    def of_maps(cls, aligned: AlignedMaps, seen: Ints, settings: Mapping[str, Any]) -> Self:
        """`seen` is the part of each image that its map covers, as xyxy."""
        placed = aligned.placed
        tallies = {"missing": aligned.positions < 0}
        if aligned.frame.crop is not None or (sides_of(seen) != aligned.sizes).any():
            placed, tallies["cropped"] = placed.seen_through(seen, aligned.frame)
        settings = {**aligned.settings, **settings}
        return cls(aligned.truth, placed, settings, tallies, aligned.notes, aligned.ambiguity)

    def adding(
        self,
        *,
        notes: Iterable[str] = (),
        tallies: Mapping[str, Bools] | None = None,
        **settings: Any,
    ) -> Self:
        more = object.__new__(type(self))
        more._set(**self.__dict__)
        more._set(settings={**self.settings, **settings}, notes=as_notes([*self.notes, *notes]))
        more._set(tallies={**self.tallies, **(tallies or {})})
        return more

    @property
    def protocol_rules(self) -> ProtocolRules:
        return PROTOCOLS[self.settings["protocol"]]

    @functools.cached_property
    def rows(self) -> Rows:
        return self.truth.rows()

    @functools.cached_property
    def labels(self) -> tuple[list[str], Ints | None]:
        if self.truth.label is None:
            return [], None
        names, codes = encode(self.truth.label)
        return names.astype(str).tolist(), codes

    @property
    def skip_by_truth(self) -> Skip:
        """What is skipped where the prediction has no say."""
        skips = self.truth.kind == "mask" or self.settings["protocol"] == "chexlocalize"
        return "empty_truth" if skips else "none"

    @property
    def usual_skip(self) -> Skip:
        """A mask or box on a normal image is a mistake. A heat map peaks somewhere on any image."""
        if self.settings["protocol"] is not None:
            return self.protocol_rules.skip or self.skip_by_truth
        if self.truth.kind == "mask" and self.settings["prediction"] != "map":
            return "both_empty"
        return self.skip_by_truth

    def with_skip(self, skip: Skip) -> Self:
        """A rule for normal images is not recorded without any, so it hinders no comparison."""
        return self if skip == "both_empty" and self.true_area.all() else self.adding(skip=skip)

    def check_false_regions_are_known(self) -> None:
        if self.ambiguity is not None:
            raise InputError(self.ambiguity)

    def mean(
        self, info: MetricInfo, values: Array, average: Average | None, skip: Mapping[str, Bools]
    ) -> Score:
        """The mean of one number for each row."""
        return self.score(info, RowSums(with_count(values)), average, skip)

    def score(
        self, info: MetricInfo, sums: RowSums, average: Average | None, skip: Mapping[str, Bools]
    ) -> Score:
        """`sums` has statistics and their formula, and `skip` the rows to leave out, by reason."""
        measure, skipped, notes = self._measure(sums, average, skip)
        kept = replace(self.rows, used=~skipped) if skipped.any() else self.rows
        settings = {**self.settings, "average": measure.average}
        if settings.pop(WITHOUT_PATIENTS, False):
            kept = replace(kept, cross_fitted_without_patients=True)
        return Score(info, measure, kept, self.labels[0], settings=settings, notes=notes)

    def values(self, sums: RowSums, average: Average | None, skip: Mapping[str, Bools]) -> Floats:
        """Only the numbers of that score: each label's, and then the overall one."""
        values = self._measure(sums, average, skip)[0].estimate()
        return np.append(values.per_label, values.overall())

    def _measure(
        self, sums: RowSums, average: Average | None, skip: Mapping[str, Bools]
    ) -> tuple[RowSums, Bools, list[Message]]:
        average = average or self.protocol_rules.average
        check_choice("average", average, get_args(Average))
        notes = list(self.notes)
        skipped = np.zeros(self.truth.n, bool)
        hidden = {"too little of the true region lies in the crop": self.placed.hidden}
        for reason, rows in {**hidden, **skip}.items():
            if count := np.count_nonzero(rows & ~skipped):
                some = f"{count:,} of {len(rows):,} rows"
                notes.append(Message(f"Skipped {some}, where {reason}.", "left_out"))
                skipped = skipped | rows

        def used(statistics: Floats) -> Floats:
            return np.where(skipped[:, None], 0.0, statistics) if skipped.any() else statistics

        names, codes = self.labels
        measure = replace(
            sums,
            statistics=used(sums.statistics),
            by_threshold={level: used(values) for level, values in sums.by_threshold.items()},
            label=codes,
            n_labels=len(names),
            average=average,
            tallies=self.tallies,
            undefined_when=sums.undefined_when or "every row is skipped, or there is none",
        )
        return measure, skipped, notes


def with_count(values: Array) -> Floats:
    """The statistics of a mean."""
    return np.column_stack([values, np.ones(len(values))])


def as_fractions(threshold: ArrayLike, name: str = "threshold") -> tuple[float, ...]:
    given = np.asarray(threshold).ravel().tolist()
    if not given:
        raise InputError(f"{option(name)} is empty. Pass one or more numbers, such as 0.5.")
    return tuple(dict.fromkeys(round(check_fraction(name, one), 12) for one in given))


def reaches(values: Array, levels: tuple[float, ...], strict: bool) -> Bools:
    """(..., levels): whether each value is a hit at each T."""
    hits: Bools = values[..., None] > np.array(levels) + (_T_ROUNDING if strict else -_T_ROUNDING)
    return hits
