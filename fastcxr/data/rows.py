"""The rows of a score: what they are called, what they weigh and how they are grouped."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.arrays import counts_rows, index_of
from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import as_ids, encode, first_difference, id_text, locate, shared_index
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints


class RowTruth(NamedTuple):
    """Enough of the truth to tell that two scores have their rows in different orders."""

    labels: tuple[str, ...]  # or ("",) for the row as a whole
    codes: Array  # (labels, rows)
    highest_known: float = math.inf  # a code above this could be anything
    positive: tuple[int, ...] = (1,)  # the codes that count as having the finding

    def first_difference(self, other: "RowTruth") -> tuple[str, int] | None:
        """The label and the row, among the labels that both have."""
        others = dict(zip(other.labels, other.codes, strict=True))
        for label, own in zip(self.labels, self.codes, strict=True):
            if (theirs := others.get(label)) is not None and not np.array_equal(own, theirs):
                known = (own <= self.highest_known) & (theirs <= other.highest_known)
                if (differs := known & (own != theirs)).any():
                    return label, int(np.argmax(differs))
        return None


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
    ids: Array | None = None  # None stands for 0, 1, 2, ...
    image: Array | None = None  # each row's image id, which is then the default group
    weight: Floats | None = None
    used: _CompactMask = _CompactMask()  # None for all; other rows count 0 in every replicate
    index: Array | None = None  # of the truth, if it came from pandas
    truth: RowTruth | None = None
    fold: Ints | None = None  # in a mean over folds, each row's fold; -1 for none

    @classmethod
    def named(
        cls,
        n: int,
        indexes: Mapping[str, Array | None],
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
        distinct, codes = encode(ids)
        if len(distinct) != n:
            raise InputError(
                f"row_ids repeats {distinct[np.argmax(np.bincount(codes))]}. Give each row its own "
                f"id; patients go in {option('groups')}, when you resample."
            )
        own = index_of(row_ids)
        if own is not None and (index is None or first_difference(index, ids) is not None):
            index = shared_index({**indexes, "row_ids": own})
        return cls(n, ids, image=ids, weight=weight, index=index)

    @property
    def names(self) -> Array:
        return np.arange(self.n) if self.ids is None else self.ids

    @property
    def n_used(self) -> int:
        return self.n if self.used is None else int(np.count_nonzero(self.used))

    @property
    def is_used(self) -> Bools:
        used = self.used
        return np.ones(self.n, bool) if used is None else used

    def align(self, given: ArrayLike, name: str, *, to_encode: bool = False) -> Array:
        """One id per row, from an array in row order or a mapping from image id."""
        if isinstance(given, Mapping):
            return self._look_up(list(given), list(given.values()), name, to_encode)
        index = index_of(given)
        if index is not None and not self._in_order(index):
            if index.dtype.kind in "OU" and self.image is not None:
                values = given if given.ndim == 1 else as_ids(given, name)
                return self._look_up(index.tolist(), values.tolist(), name, to_encode)
            if self.index is not None or self._may_name_images(index):
                raise InputError(
                    f"The index of {name} differs from the score's rows. Reindex it, or pass "
                    f"{name}.to_numpy() to pair by position or {name}.to_dict() to pair by id."
                )
        ids = as_ids(given, name, to_encode=to_encode)
        if len(ids) != self.n:
            raise InputError(
                f"{name} has {len(ids):,} values, but the score has {self.n:,} rows. Pass one for "
                "each of its row_ids (all of them, for a subgroup too), or a mapping from image id."
            )
        return ids

    def _in_order(self, index: Array) -> bool:
        return len(index) == self.n and any(
            own is not None and first_difference(index, own) is None
            for own in (self.index, self.image)
        )

    def _may_name_images(self, index: Array) -> bool:
        """Whether the numbers in an index could be image ids as well as leftover row numbers."""
        if self.image is None or counts_rows(index):
            return False
        return set(map(id_text, self.image.tolist())) <= set(map(id_text, index.tolist()))

    def _look_up(
        self, keys: list[object], values: list[object], name: str, to_encode: bool
    ) -> Array:
        table: dict[str, object] = {}
        for key, value in zip(map(id_text, keys), values, strict=True):
            if id_text(table.setdefault(key, value)) != id_text(value):
                raise InputError(f"{name} has two different values for {key}. Keep one.")
        wanted = as_ids(self.names if self.image is None else self.image, "row_ids")
        found = locate(wanted, np.array(list(table), dtype=str))
        if (found < 0).any():
            absent = listing(dict.fromkeys(wanted[found < 0].tolist()))
            raise InputError(f"{name} has no entry for {absent}. Add one for every row.")
        known = list(table.values())
        return as_ids([known[position] for position in found.tolist()], name, to_encode=to_encode)


@dataclass(frozen=True, eq=False)
class Design:
    """How rows are resampled. Groups are numbered by stratum, then in canonical order."""

    group: Ints  # (rows,)
    edges: Ints  # stratum s holds groups edges[s] up to edges[s + 1]
    unit: str  # "row", "image" or "group"
    stratified: bool = False

    @property
    def n_groups(self) -> int:
        return int(self.edges[-1])

    @classmethod
    def of(cls, rows: Rows, groups: ArrayLike = None, strata: ArrayLike = None) -> "Design":
        given = rows.image if groups is None else rows.align(groups, "groups", to_encode=True)
        group: Ints
        if given is None:
            unit, names, group = "row", rows.names, np.arange(rows.n)
        else:
            unit, (names, group) = "image" if groups is None else "group", encode(given)
        if rows.fold is not None and groups is not None:
            _check_folds(rows.fold, group, names)
        if strata is None:
            return cls(group, np.array([0, len(names)]), unit)
        stratum_names, stratum = encode(rows.align(strata, "strata", to_encode=True))
        stratum_of_group = np.empty(len(names), np.intp)
        stratum_of_group[group] = stratum
        if (split := stratum_of_group[group] != stratum).any():
            row = int(np.argmax(split))
            both = stratum_names[sorted([stratum[row], stratum_of_group[group[row]]])]
            raise InputError(
                f"The {unit} {names[group[row]]} has rows in the strata {both[0]} and {both[1]}. "
                f"Each {unit} is drawn whole, so give all its rows one stratum."
            )
        renumbered = np.argsort(np.argsort(stratum_of_group, kind="stable"))
        edges = np.concatenate([[0], np.cumsum(np.bincount(stratum_of_group))])
        return cls(renumbered[group], edges, unit, stratified=True)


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
        anyway = option("resample_by", "image", python="leave out groups=")
        raise InputError(
            f"{len(leaking):,} of {len(patients):,} patients are in more than one fold "
            f"({listing(patients[leaking].tolist(), 3)}). Each fold's model was then tested on "
            "patients that it was trained on, and scores too well. Train again on folds that keep "
            f"each patient whole, from {split}. To reproduce a study that split by image, with "
            f"that bias: {anyway}.",
            kind="leak",
        )


class Designs:
    """The design of each score in a study. Scores on the same rows get the same object."""

    def __init__(self, groups: ArrayLike, strata: ArrayLike = None) -> None:
        self._groups, self._strata = groups, strata
        self._made: list[tuple[Rows, Design]] = []

    def of(self, rows: Rows) -> Design:
        for known, design in self._made:
            fields = ("ids", "image", "index", "fold")
            names = ((getattr(known, field), getattr(rows, field)) for field in fields)
            if known.n == rows.n and all(a is b or np.array_equal(a, b) for a, b in names):
                return design
        self._made.append((rows, Design.of(rows, self._groups, self._strata)))
        return self._made[-1][1]
