"""The rows of a score: their names, weights, patients and attributes, and how they are drawn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.arrays import counts_rows, holds_texts, index_of
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import as_ids, encode, first_difference, id_text, locate, shared_index
from fastcxr._runtime.messages import option
from fastcxr._runtime.texts import ascii_texts, factorize
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Index, Ints
from fastcxr.data.cohort import Attributes
from fastcxr.data.patients import patients_in_ids


class RowTruth(NamedTuple):
    """Enough of the truth to tell that two scores have their rows in different orders."""

    labels: tuple[str, ...]  # or ("",) for the row as a whole
    codes: Array  # (labels, rows)
    highest_known: float = math.inf  # a code above this could be anything
    positive: tuple[int, ...] = (1,)  # the codes that count as having the finding

    def first_difference(self, other: "RowTruth") -> tuple[str, int] | None:
        """The label and the row, among the labels that both have."""
        others = dict(zip(other.labels, other.codes, strict=True))
        for label, ours in zip(self.labels, self.codes, strict=True):
            if (theirs := others.get(label)) is not None and not np.array_equal(ours, theirs):
                known = (ours <= self.highest_known) & (theirs <= other.highest_known)
                if (differs := known & (ours != theirs)).any():
                    return label, int(np.argmax(differs))
        return None


class AttributesAt(NamedTuple):
    """The attributes of rows that repeat or reorder a study's images, as a row per box does."""

    of_images: Attributes
    positions: Ints  # each row's image

    @property
    def names(self) -> Sequence[str]:
        return self.of_images.names

    def column(self, name: str, cuts: Sequence[float] = ()) -> Array:
        return self.of_images.column(name, cuts)[self.positions]


class AttributesEndToEnd(NamedTuple):
    """The attributes of several sets of rows, one set after the other."""

    parts: tuple[Attributes, ...]

    @property
    def names(self) -> Sequence[str]:
        return self.parts[0].names

    def column(self, name: str, cuts: Sequence[float] = ()) -> Array:
        return np.concatenate([part.column(name, cuts) for part in self.parts])


class _CompactMask:
    """A field of flags, kept as their positions, so that many subgroups cost no more than one."""

    def __get__(self, rows: "Rows | None", owner: type) -> Bools | None:
        if rows is None or (positions := rows.__dict__["_positions"]) is None:
            return None  # which is also the field's default
        flags = np.zeros(rows.n, bool)
        flags[positions] = True
        return flags

    def __set__(self, rows: "Rows", flags: Bools | None) -> None:
        rows.__dict__["_positions"] = None if flags is None else np.flatnonzero(flags)


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows are fixed by the truth, so that any two models on one truth can be compared."""

    n: int
    ids: Array | Index | None = None  # None stands for 0, 1, 2, ...
    image: Array | None = None  # each row's image id, so that an image's rows are drawn together
    weight: Floats | None = None
    used: _CompactMask = _CompactMask()  # None for all; other rows count 0 in every replicate
    index: Index | None = None  # of the truth, if it came from pandas
    truth: RowTruth | None = None
    fold: Ints | None = None  # in a mean over folds, each row's fold; -1 for none
    # A reader sets the next three through `described`. Read the patients as `known_patients`.
    patients: Array | None = None
    attributes: Attributes | None = None
    ids_may_name_patients: bool = True
    in_known_order: bool = True  # False after a data loader, which may have shuffled them
    cross_fitted_without_patients: bool = False  # so a patient's images may be in several folds

    @classmethod
    def named(
        cls,
        n: int,
        indexes: Mapping[str, Index | None],
        row_ids: ArrayLike = None,
        weight: Floats | None = None,
    ) -> "Rows":
        """Rows named by the user's image ids, or else by the pandas index that the inputs share."""
        index = shared_index(indexes)
        if row_ids is None:
            return cls(n, index, weight=weight, index=index)
        ids = as_ids(row_ids, "row_ids")
        if len(ids) != n:
            raise InputError(f"row_ids has {len(ids):,} ids for {n:,} rows. Pass one per row.")
        distinct, codes = factorize(ids)
        if len(distinct) != n:
            raise InputError(
                f"row_ids repeats {distinct[np.argmax(np.bincount(codes))]}. Give each row its own "
                f"id; patients go in {option('groups')}, when you resample."
            )
        ids_index = index_of(row_ids)
        if ids_index is not None and (index is None or first_difference(index, ids) is not None):
            index = shared_index({**indexes, "row_ids": ids_index})
        return cls(n, ids, image=ids, weight=weight, index=index)

    @staticmethod
    def shared(every: Sequence["Rows"]) -> "Rows":
        """The rows of scores that can be paired. A row is in use if any of the scores uses it."""
        for other in every[1:]:
            every[0].check_same(other)
        # If only one score knows that rows share an image, it holds for all.
        knowing = (rows for rows in every if rows.image is not None and rows.image is not rows.ids)
        used = [rows.used for rows in every if rows.used is not None]
        return replace(
            next(knowing, every[0]),
            weight=None,
            used=np.logical_or.reduce(used) if len(used) == len(every) else None,
            truth=next((rows.truth for rows in every if rows.truth), None),
            fold=next((rows.fold for rows in every if rows.fold is not None), None),
            patients=_shared_patients(every),
            attributes=next(
                (rows.attributes for rows in every if rows.attributes is not None), None
            ),
            ids_may_name_patients=any(rows.ids_may_name_patients for rows in every),
            in_known_order=all(rows.in_known_order for rows in every),
            cross_fitted_without_patients=any(rows.cross_fitted_without_patients for rows in every),
        )

    def check_same(self, other: "Rows") -> None:
        """Two scores can be paired only on the same rows of one truth, in one order."""
        if self.n == other.n and self.ids is other.ids and self.truth is other.truth:
            return  # as for two subgroups of one score
        ours, theirs = self._names_as_given, other._names_as_given
        if len(ours) != len(theirs):
            problem = f"{len(ours):,} and {len(theirs):,} rows"
        elif (row := first_difference(ours, theirs)) is not None:
            problem = f"the row_ids {self.names[row]} and {other.names[row]} in row {row}"
        elif self.truth and other.truth and (found := self.truth.first_difference(other.truth)):
            label, row = found
            problem = f"truths that differ in row {row}"
            if label:
                problem += (
                    f", label {label!r} (to pair two different findings, name each with "
                    f"{option('labels')})"
                )
        else:
            return
        raise InputError(
            f"The two scores have {problem}, so they cannot be paired. Score both on the same "
            "truth, in the same order; for subgroups, use Score.by, and for two test sets, "
            f"compare with {option('paired', False)}.",
            kind="unpaired",
        )

    def described(self, patients: Array | None, attributes: Attributes | None = None) -> "Rows":
        """With what a reader found out about each row. Its word on the patients is final."""
        assert patients is None or len(patients) == self.n
        return replace(self, patients=patients, attributes=attributes, ids_may_name_patients=False)

    @cached_property
    def known_patients(self) -> Array | None:
        """Each row's patient: from a reader, or else from ids such as NIH's 00000001_000.png."""
        if self.patients is not None or not self.ids_may_name_patients:
            return self.patients
        for names in (self.image, self.ids, self.index):
            if names is not None and (patients := patients_in_ids(names)) is not None:
                return patients
        return None

    def attribute(self, name: str, cuts: Sequence[float] = ()) -> Array:
        """Each row's value in a column of the files that it was read from."""
        if self.attributes is None:
            raise InputError(
                f"These rows have no column {name!r}, since they did not come from a reader such "
                "as fx.io.read_labels. Pass a value for each row in place of the name.",
                kind="no_such_column",
            )
        return self.attributes.column(name, cuts)

    @property
    def names(self) -> Array:
        return np.asarray(self._names_as_given)

    @property
    def _names_as_given(self) -> Array | Index:
        return np.arange(self.n) if self.ids is None else self.ids

    @property
    def n_used(self) -> int:
        return self.n if self.used is None else int(np.count_nonzero(self.used))

    @property
    def is_used(self) -> Bools:
        used = self.used
        return np.ones(self.n, bool) if used is None else used

    def align(self, given: ArrayLike, name: str, *, blank: str | None = None) -> Array:
        """One id per row, to `encode`, from an array in row order or a mapping from image id.

        A missing id is an error, unless `blank` names it.
        """
        self._check_order_is_known(given, name)
        if isinstance(given, Mapping):
            return self._look_up(list(given), list(given.values()), name, blank)
        index = index_of(given)
        if index is not None and not (self.in_known_order and self._in_order(index)):
            if holds_texts(index) and self.image is not None:
                values = given if given.ndim == 1 else as_ids(given, name)
                return self._look_up(index.tolist(), values.tolist(), name, blank)
            if self.index is not None or self._may_name_images(index):
                raise InputError(
                    f"The index of {name} differs from the score's rows. Reindex it, or pass "
                    f"{name}.to_numpy() to pair by position or {name}.to_dict() to pair by id."
                )
        ids = as_ids(given, name, to_encode=True, blank=blank)
        if len(ids) != self.n:
            raise InputError(
                f"{name} has {len(ids):,} values, but the score has {self.n:,} rows. Pass one for "
                "each of its row_ids (all of them, for a subgroup too), or a mapping from image id."
            )
        return ids

    def _check_order_is_known(self, given: ArrayLike, name: str) -> None:
        if self.in_known_order:
            return
        index = index_of(given)
        has_ids = isinstance(given, Mapping) or (index is not None and holds_texts(index))
        if not (has_ids and self.image is not None):
            raise InputError(
                f"{name} cannot be matched to these rows: they came in batches, which a data "
                "loader may have shuffled. Give each batch's patients with its scores, as in "
                "metric.update(scores, target, groups=patients). For subgroups, score arrays that "
                "you have collected in one order.",
                kind="unknown_order",
            )

    def _in_order(self, index: Index) -> bool:
        return len(index) == self.n and any(
            names is not None and first_difference(index, names) is None
            for names in (self.index, self.image)
        )

    def _may_name_images(self, index: Index) -> bool:
        """Whether the numbers in an index could be image ids as well as leftover row numbers."""
        if self.image is None or counts_rows(index):
            return False
        return set(map(id_text, self.image.tolist())) <= set(map(id_text, index.tolist()))

    def _look_up(
        self, keys: list[object], values: list[object], name: str, blank: str | None
    ) -> Array:
        images = ascii_texts(keys)
        if images is None:
            images = np.array(list(map(id_text, keys)), str)
        distinct, codes = factorize(images)
        entry = np.empty(len(distinct), np.intp)
        entry[codes] = np.arange(len(keys))
        for repeat in np.flatnonzero(entry[codes] != np.arange(len(keys))).tolist():
            if id_text(values[repeat]) != id_text(values[entry[codes[repeat]]]):
                raise InputError(f"{name} has two different values for {images[repeat]}. Keep one.")
        wanted = as_ids(self.names if self.image is None else self.image, "row_ids")
        found = locate(wanted, distinct)
        if (found < 0).any():
            absent = listing(dict.fromkeys(wanted[found < 0].tolist()))
            raise InputError(f"{name} has no entry for {absent}. Add one for every row.")
        in_order = list(map(values.__getitem__, entry[found].tolist()))
        return as_ids(in_order, name, to_encode=True, blank=blank)


def _shared_patients(every: Sequence[Rows]) -> Array | None:
    """The patients that any of the scores was given. They may be spelled differently in each."""
    given = [rows.patients for rows in every if rows.patients is not None]
    for other in given[1:]:
        if other is given[0] or np.array_equal(other, given[0]):
            continue
        ours, theirs = _first_row_of_patient(given[0]), _first_row_of_patient(other)
        if len(differing := np.flatnonzero(ours != theirs)):
            row = differing[0]
            names = every[0].names[[min(ours[row], theirs[row]), row]]
            raise InputError(
                f"The scores disagree on the patients: the rows {names[0]} and {names[1]} are of "
                "one patient in one score, and of two in another. Give all the same patients.",
                kind="other_patients",
            )
    return given[0] if given else None


def _first_row_of_patient(patients: Array) -> Ints:
    codes = encode(patients)[1]
    return np.unique(codes, return_index=True)[1][codes]


@dataclass(frozen=True, eq=False)
class Design:
    """How rows are resampled. Groups are numbered by stratum, then in canonical order."""

    group: Ints  # (rows,)
    edges: Ints  # stratum s holds groups edges[s] up to edges[s + 1]
    unit: str  # "row", "image" or "group"
    stratified: bool = False
    of_patients: bool = False  # whether the groups are known to be patients

    @property
    def n_groups(self) -> int:
        return int(self.edges[-1])

    @cached_property
    def sizes(self) -> Ints:
        """The rows of each group."""
        return np.bincount(self.group)

    @cached_property
    def unevenness(self) -> float:
        """The rows of a random row's group, over those of a random group."""
        sizes = self.sizes
        return int(np.count_nonzero(sizes)) * int(np.square(sizes).sum()) / len(self.group) ** 2

    def settings(self) -> dict[str, object]:
        """How a result records it."""
        return {
            "resampled_by": self.unit,
            "n_groups": self.n_groups,
            "n_strata": len(self.edges) - 1 if self.stratified else None,
            **({"group_name": "patient"} if self.of_patients else {}),
        }

    @classmethod
    def of(cls, rows: Rows, groups: ArrayLike = None, strata: ArrayLike = None) -> "Design":
        """`groups` is as in `Score.bootstrap`: by default the rows' patients, if they are known."""
        given, of_patients = _group_of_each_row(rows, groups)
        group: Ints
        if given is not None:
            unit = "group"
            names, group = encode(given)
        elif rows.image is not None:
            unit = "image"
            names, group = encode(rows.image)
        else:
            unit = "row"
            names, group = rows._names_as_given, np.arange(rows.n)
        if rows.fold is not None and given is not None:
            _check_folds(rows.fold, group, names)
        if rows.cross_fitted_without_patients and given is not None:
            _check_one_image_each(rows, len(names))
        if strata is None:
            return cls(group, np.array([0, len(names)]), unit, of_patients=of_patients)
        stratum_names, stratum = encode(
            rows.attribute(strata) if isinstance(strata, str) else rows.align(strata, "strata")
        )
        stratum_of_group = np.empty(len(names), np.intp)
        stratum_of_group[group] = stratum
        if (split := stratum_of_group[group] != stratum).any():
            row = int(np.argmax(split))
            both = stratum_names[sorted([stratum[row], stratum_of_group[group[row]]])]
            drawn = "patient" if of_patients else unit
            raise InputError(
                f"The {drawn} {names[group[row]]} has rows in the strata {both[0]} and {both[1]}. "
                f"Each {drawn} is drawn whole, so give all its rows one stratum."
            )
        renumbered = np.argsort(np.argsort(stratum_of_group, kind="stable"))
        edges = np.concatenate([[0], np.cumsum(np.bincount(stratum_of_group))])
        return cls(renumbered[group], edges, unit, stratified=True, of_patients=of_patients)


def _group_of_each_row(rows: Rows, groups: ArrayLike) -> tuple[Array | None, bool]:
    """None if images are drawn one by one; and whether the groups are the known patients."""
    if groups is not None and not isinstance(groups, str):
        given = rows.align(groups, "groups")
        return given, rows.patients is not None and np.array_equal(given, rows.patients)
    if groups == "image":
        return None, False
    if groups not in (None, "patient"):
        raise InputError(
            f"{option('groups', groups)} must be 'patient', 'image', or the patient of each row. "
            f"A reader takes the name of their column, as columns={{'patient': {groups!r}}}.",
            kind="option",
        )
    if groups == "patient" and rows.known_patients is None:
        raise InputError(
            f"The patients of these rows are not known. Pass the patient of each row as "
            f"{option('groups')}, or read the files with columns={{'patient': NAME}}.",
            kind="no_patients",
        )
    return rows.known_patients, rows.known_patients is not None


def _check_folds(fold: Ints, group: Ints, patients: Array) -> None:
    """A fold's model was trained on the other folds, so a patient in two was seen in training."""
    fold, group = fold[fold >= 0], group[fold >= 0]
    fold_of_patient = np.empty(len(patients), np.intp)
    fold_of_patient[group] = fold
    if len(leaking := np.unique(group[fold_of_patient[group] != fold])):
        split = option(
            "folds",
            python="fx.split_by_patient(patients, folds=5)",
            flag="fastcxr split LABELS --folds 5 --save-split folds.csv",
        )
        anyway = option("resample_by", "image", python='groups="image"')
        raise InputError(
            f"{len(leaking):,} of {len(patients):,} patients are in more than one fold "
            f"({listing(patients[leaking].tolist(), 3)}). Each fold's model was then tested on "
            "patients that it was trained on, and scores too well. Train again on folds that keep "
            f"each patient whole, from {split}. To reproduce a study that split by image, with "
            f"that bias: {anyway}.",
            kind="leak",
        )


def _check_one_image_each(rows: Rows, n_patients: int) -> None:
    n_images = rows.n if rows.image is None else len(factorize(rows.image)[0])
    if n_patients < n_images:
        raise InputError(
            "The thresholds were chosen on these same rows without their patients. A patient's "
            "images then helped to choose each other's thresholds, and the values are too good. "
            f"Pass the same {option('groups')} where you choose the thresholds.",
            kind="leak",
        )


def _equal(one: Any, other: Any) -> bool:
    if hasattr(one, "equals") and hasattr(other, "equals"):  # two pandas indexes
        return bool(one.equals(other))
    return one is other or np.array_equal(one, other)


class Designs:
    """The design of each score in a study. Scores on the same rows get the same object."""

    def __init__(self, groups: ArrayLike, strata: ArrayLike = None) -> None:
        self.groups, self.strata = groups, strata
        self._made: list[tuple[Rows, Design]] = []

    def of(self, rows: Rows) -> Design:
        for known, design in self._made:
            if self._resampled_alike(known, rows):
                return design
        self._made.append((rows, Design.of(rows, self.groups, self.strata)))
        return self._made[-1][1]

    def _resampled_alike(self, first: Rows, second: Rows) -> bool:
        fields = ["n", "ids", "image", "index", "fold", "patients"]
        fields += ["ids_may_name_patients", "in_known_order", "cross_fitted_without_patients"]
        if not all(_equal(getattr(first, field), getattr(second, field)) for field in fields):
            return False
        return (
            not isinstance(self.strata, str)
            or first.attributes is second.attributes
            or np.array_equal(first.attribute(self.strata), second.attribute(self.strata))
        )
