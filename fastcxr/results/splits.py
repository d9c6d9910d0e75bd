"""Splitting a data set so that no patient is in two parts, and finding those who are."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import as_floats, index_of, pick_columns, unpack
from fastcxr._runtime.errors import InputError, check_integer, listing, warn
from fastcxr._runtime.ids import as_ids, encode, id_text, shared_index
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import MetricInfo, register
from fastcxr.data.rows import Rows
from fastcxr.data.wording import Settings, joined
from fastcxr.results.table import Table, Tabular
from fastcxr.stats.engine.draws import Seed, resolve_seed
from fastcxr.stats.partitions import assign_parts

_DEFAULT_NAMES = {2: ("train", "test"), 3: ("train", "validation", "test")}

_USUAL_FRACTIONS = (0.7, 0.1, 0.2)
_MAX_FOLDS = 1000

_TOLERATED_MISS = 0.02


def _split_sentence(settings: Settings, tool: str) -> str:
    if not isinstance(settings.get("fractions"), Mapping):
        return ""
    shares = (f"{name} ({share * 100:.4g}%)" for name, share in settings["fractions"].items())
    parts = f"{settings['folds']} folds" if "folds" in settings else joined(shares)
    return (
        f"We split the images at random into {parts} with {tool}, keeping each "
        f"patient in one part (seed {settings.get('seed')})."
    )


_SHARE = register(MetricInfo("share", "Share of images", sentence=_split_sentence))
_PREVALENCE = register(
    # The parts' sizes are in the table of their shares.
    MetricInfo(
        "prevalence", "Prevalence", sentence=_split_sentence, hidden_counts=("n", "patients")
    )
)


def _leakage_sentence(settings: Settings, tool: str) -> str:
    if "leaking_patients" not in settings:
        return ""
    found = len(settings["leaking_patients"])
    return f"We looked for patients in more than one part with {tool}, and found {found:,}."


register(MetricInfo("leakage", "Share of patients leaked", sentence=_leakage_sentence))

_OF_SCIKIT_LEARN = """
X : array-like, optional
    The data, in the order of the rows that were split. Only its length is read.
y, groups : array-like, optional
    Not read: the parts are already made.
"""


class Split(Tabular):
    """The parts of a data set. It unpacks to row positions: `train, val, test = split`.

    `split_by_patient` makes it. Folds can be passed to scikit-learn as `cv`.

    Attributes
    ----------
    names : tuple of str
        `split["train"]` gives the positions of that part's rows.
    assignment : ndarray of shape (rows,)
        The name of each row's part.
    seed : int
        Pass it as `rng` to make the same split again.
    settings : mapping
        The fractions and the seed.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.split_by_patient(range(10), rng=0).names
    ('train', 'validation', 'test')
    """

    names: tuple[str, ...]
    assignment: Array
    seed: int
    settings: Mapping[str, Any]
    _table_rows: tuple[Mapping[str, Any], ...]

    def __getitem__(self, part: str | int) -> Ints:
        name = part if isinstance(part, str) else self.names[part]
        if name not in self.names:
            raise KeyError(f"There is no part {name!r}. The parts: {listing(self.names)}.")
        return np.flatnonzero(self.assignment == name)

    def __iter__(self) -> Iterator[Ints]:
        return (self[name] for name in self.names)

    def __len__(self) -> int:
        return len(self.names)

    @with_parameters(_OF_SCIKIT_LEARN)
    def split(
        self,
        X: ArrayLike = None,
        y: ArrayLike = None,
        groups: ArrayLike = None,
    ) -> Iterator[tuple[Ints, Ints]]:
        """Hold out each part in turn. With this method, a Split serves as scikit-learn's `cv`.

        Returns
        -------
        iterator of (ndarray, ndarray)
            For each part, the positions of all the other rows, and then of its own.

        Examples
        --------
        >>> import fastcxr as fx
        >>> folds = fx.split_by_patient(range(9), folds=3, rng=0)
        >>> [(len(train), len(test)) for train, test in folds.split()]
        [(6, 3), (6, 3), (6, 3)]
        """
        if X is not None:
            n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
            if n_rows != len(self.assignment):
                raise InputError(
                    f"X has {n_rows:,} rows, and the split was made for {len(self.assignment):,}. "
                    "Split the patients of those same rows."
                )
        return ((np.flatnonzero(self.assignment != name), self[name]) for name in self.names)

    @with_parameters(_OF_SCIKIT_LEARN)
    def get_n_splits(
        self, X: ArrayLike = None, y: ArrayLike = None, groups: ArrayLike = None
    ) -> int:
        """The number of parts, as scikit-learn asks for it.

        Returns
        -------
        int
            The same as `len`.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.split_by_patient(range(9), folds=3, rng=0).get_n_splits()
        3
        """
        return len(self)

    def to_table(self) -> Table:
        """The parts as rows.

        Returns
        -------
        Table
            Each part's share of the images, and its prevalence of each label.

        Examples
        --------
        >>> import fastcxr as fx
        >>> [row["value"] for row in fx.split_by_patient(range(10), rng=0).to_table().rows]
        [0.7, 0.1, 0.2]
        """
        return Table(self._table_rows, self.settings)


def split_by_patient(
    patient_id: ArrayLike,
    *,
    fractions: Sequence[float] = _USUAL_FRACTIONS,
    folds: int | None = None,
    y_true: ArrayLike = None,
    labels: Sequence[str] | None = None,
    names: Sequence[str | int] | None = None,
    rng: Seed = None,
) -> Split:
    """Split rows at random into parts or folds, keeping each patient whole.

    Parameters
    ----------
    patient_id : array-like of shape (rows,)
        The patient of each row.
    fractions : list of float, default (0.7, 0.1, 0.2)
        Each part's share of the images. They add up to 1.
    folds : int, optional
        Make this many equal parts instead, for cross-validation.
    y_true : array-like of shape (rows,) or (rows, labels), optional
        If given, each label's prevalence (the share of 1s) is kept close in all parts.
    labels : list of str, optional
        Names the columns of an array `y_true`, or picks those of a data frame.
    names : list of str, optional
        The names of the parts.
    rng : int or numpy.random.Generator, optional
        The seed. The split depends on it and on the data, and not on the order of the rows.

    Returns
    -------
    Split
        It unpacks to each part's row positions, and serves as scikit-learn's `cv`.

    Examples
    --------
    >>> import fastcxr as fx
    >>> train, validation, test = fx.split_by_patient([row // 2 for row in range(200)], rng=0)
    >>> len(train), len(validation), len(test)
    (140, 20, 40)
    """
    shares, parts = _parts(fractions, folds, names)
    distinct, patient = encode(as_ids(patient_id, "patient_id"))
    if len(distinct) < len(parts):
        raise InputError(
            f"{len(distinct)} patients cannot fill {len(parts)} parts. Use fewer parts."
        )
    positive, label_names = _positives(y_true, labels, patient_id, len(patient))
    per_row = [np.ones(len(patient)), *positive.T]
    loads = np.column_stack(
        [*(np.bincount(patient, load) for load in per_row), np.ones(len(distinct))]
    )
    seed = resolve_seed(rng)
    part = assign_parts(loads, shares, seed)

    rows: list[dict[str, Any]] = []
    for number, name in enumerate(parts):
        images, *positives, patients = loads[part == number].sum(axis=0).astype(int).tolist()
        common = {"split": name, "n": images, "patients": patients}
        rows += [
            {"metric": _PREVALENCE.name, "label": label, "value": n / images}
            | {**common, "positives": n}
            for label, n in zip(label_names, positives, strict=True)
        ]
        rows.append({"metric": _SHARE.name, "value": images / len(patient), **common})
        if abs(images / len(patient) - shares[number]) > _TOLERATED_MISS:
            text = (
                f"Part {name!r} has {images / len(patient):.1%} of the images, not "
                f"{shares[number]:.1%}: there are too few patients, or some have too many images."
            )
            warn(Message(text, "uneven_split"))
    split = Split()
    split._set(names=parts, assignment=np.array(parts)[part[patient]], seed=seed, _table_rows=rows)
    settings = {"fractions": dict(zip(parts, shares.tolist(), strict=True)), "seed": seed}
    split._set(settings=settings | ({"folds": len(parts)} if folds else {}))
    return split


def _parts(
    fractions: Sequence[float], folds: int | None, names: Sequence[str | int] | None
) -> tuple[Floats, tuple[str, ...]]:
    if folds is not None:
        if fractions is not _USUAL_FRACTIONS:
            raise InputError(
                f"{option('folds')} makes equal parts. Leave out {option('fractions')}.",
                kind="option",
            )
        fractions = [1 / check_integer("folds", folds, 2, _MAX_FOLDS)] * folds
    shares = as_floats(fractions, "fractions")
    if (
        shares.ndim != 1
        or len(shares) < 2
        or not (shares > 0).all()
        or abs(shares.sum() - 1) > 1e-6
    ):
        raise InputError(
            f"{option('fractions', fractions)} must be two or more shares above 0 that add up to "
            f"1, such as {option('fractions', _USUAL_FRACTIONS)}.",
            kind="option",
        )
    numbered = [f"fold{number}" for number in range(len(shares))]
    usual = numbered if folds else _DEFAULT_NAMES.get(len(shares), numbered)
    parts = tuple(map(str, usual if names is None else names))
    if len(set(parts)) != len(parts) or len(parts) != len(shares):
        raise InputError(
            f"{option('names')} must hold {len(shares)} different names, one for each part.",
            kind="option",
        )
    return shares, parts


def _positives(
    y_true: ArrayLike, labels: Sequence[str] | None, patient_id: ArrayLike, n_rows: int
) -> tuple[Array, list[str]]:
    if y_true is None:
        return np.empty((n_rows, 0), bool), []
    given = unpack(y_true, "y_true")
    wanted = (
        None if labels is None else as_ids(np.atleast_1d(labels), "labels").astype(str).tolist()
    )
    if wanted and given.columns and given.values.ndim == 2:
        given = pick_columns(given, wanted, "y_true")
    values = as_floats(given, "y_true")
    if values.ndim not in (1, 2) or len(values) != n_rows:
        raise InputError(f"y_true has shape {values.shape}. Pass a row for each of {n_rows:,} ids.")
    shared_index({"patient_id": index_of(patient_id), "y_true": given.index})
    values = values.reshape(n_rows, -1)
    if (invalid := ~(np.isin(values, (-1, 0, 1)) | np.isnan(values))).any():
        row, column = np.argwhere(invalid)[0]
        raise InputError(f"y_true is {values[row, column]} in row {row}. Labels are 0, 1 and -1.")
    names = wanted or given.columns or range(values.shape[1])
    if len(names) != values.shape[1]:
        raise InputError(
            f"{option('labels')} must hold a name for each of {values.shape[1]} columns.",
            kind="option",
        )
    return values == 1, [id_text(name) for name in names]


def leaking_patients(
    patient_id: ArrayLike | Mapping[str, ArrayLike], split: ArrayLike = None
) -> dict[Any, tuple[Any, ...]]:
    """Find the patients who are in more than one part.

    Parameters
    ----------
    patient_id : array-like of shape (rows,), or mapping
        The patient of each row; or a mapping from each part to its patients.
    split : array-like of shape (rows,) or Split, optional
        The part of each row. Leave it out with a mapping.

    Returns
    -------
    dict
        From each such patient to those parts. Empty means no leak.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.leaking_patients({"train": [1, 2, 2], "test": [2, 3]})
    {2: ('train', 'test')}
    """
    if isinstance(patient_id, Mapping) != (split is None):
        raise InputError("Pass each row's patient and part, or one mapping from part to patients.")
    part: Ints
    if isinstance(patient_id, Mapping):
        lists = [list(ids) if isinstance(ids, set) else ids for ids in patient_id.values()]
        members = [
            as_ids(ids, f"part {name!r}") for name, ids in zip(patient_id, lists, strict=True)
        ]
        ids = np.concatenate([ids for ids in members if len(ids)] or [np.empty(0, np.int64)])
        names, part = list(patient_id), np.repeat(np.arange(len(members)), list(map(len, members)))
    else:
        ids = as_ids(patient_id, "patient_id")
        given = split.assignment if isinstance(split, Split) else split
        rows = Rows.named(len(ids), {"patient_id": index_of(patient_id)})
        distinct_parts, part = encode(rows.align(given, "split"))
        names = distinct_parts.tolist()
    # Sorting texts is slow, so only those that leak are put in order.
    distinct, patient = factorize(ids) if ids.dtype.kind == "U" else encode(ids)
    present = np.zeros((len(names), len(distinct)), bool)
    present.reshape(-1)[part * len(distinct) + patient] = True
    leaks = np.flatnonzero(present.sum(axis=0, dtype=np.int32) > 1)
    patients, position = encode(distinct[leaks])
    in_parts = present.T[leaks[position.argsort()]]
    return {
        leak: tuple(itertools.compress(names, is_in))
        for leak, is_in in zip(patients.tolist(), in_parts.tolist(), strict=True)
    }
