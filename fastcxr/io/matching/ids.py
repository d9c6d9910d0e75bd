"""Matching ids that two tables spell differently."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.patients import patients_in_texts
from fastcxr.io.sheets.cells import is_distinct, on_all_cores
from fastcxr.io.sheets.overrides import Overrides

EXACT_IDS = option("exact_ids", True)

_EXTENSION = r"(\.(png|jpe?g|dcm|dicom|mha|tiff?|bmp|webp|npy|npz|nii|gz|pt|pkl|txt))+$"
# As Python prints bytes, a batch of one or a tensor: b'a', ['a'], ('a',), tensor(7).
_WRAPPED = r"^(?:[\[(]?b?'(.*)',?[\])]?|(?:tensor\()?\[?(\d+)[\])]{1,2})$"
_CHEXPERT = r"patient\d+[/_]study\d+.*$"
# Short names are counters, which start again in each split: train/1.png is not test/1.png.
_COUNTED_IN_SPLIT = r"(?:^|/)(train|val|test)[^/]*/[^/]{1,10}$"


_STUDY_PATTERNS = (r"(?i)^(.*patient\d+[/\\_]study\d+)[/\\_].", r"(?:^|[/\\])s(\d{8})[/\\].")


def as_text(ids: Iterable[Any]) -> pl.Series:
    if isinstance(ids, pl.Series):
        return ids.cast(pl.String)
    items = ids.tolist() if isinstance(ids, np.ndarray) else ids
    return pl.Series([str(item) for item in items], dtype=pl.String)


def positions(ids: pl.Series, among: pl.Series) -> Ints:
    """The first position of each id in `among`, as it is written; -1 where it is absent."""
    if not len(among):
        return np.full(len(ids), -1)
    is_same = len(ids) == len(among) and ids[-1] == among[-1] and ids.equals(among)
    if is_same and not ids.has_nulls() and is_distinct(ids):
        return np.arange(len(ids))
    return _positions_by_hash(ids, among.rechunk(), seed=0)


def _positions_by_hash(ids: pl.Series, among: pl.Series, seed: int) -> Ints:
    """Sorting hashes takes a third of the time of joining the ids. Every match is then checked."""
    both = pl.concat([among, ids], rechunk=False)
    first = _first_alike(on_all_cores(pl.first().hash(seed), both).to_numpy(writable=True))
    found = first[len(among) :].astype(np.int64)
    found[(found >= len(among)) | ids.is_null().to_numpy()] = -1
    differs = on_all_cores(pl.nth(0).ne_missing(pl.nth(1)), ids, among.gather(found))
    wrong = np.flatnonzero(differs.to_numpy() & (found >= 0))
    if len(wrong):  # among millions of ids, a few share a hash
        rivals = np.flatnonzero(np.isin(first[: len(among)], found[wrong]))
        again = _positions_by_hash(ids.gather(wrong), among.gather(rivals), seed + 1)
        found[wrong] = np.where(again >= 0, rivals[again], -1)
    return found


def _first_alike(hashes: Array) -> Array:
    """For each hash, the first position of one with the same high bits. It overwrites `hashes`."""
    # Positions replace the low bits, since sorting values is several times faster than argsort.
    low_bits = np.uint64(2 ** len(hashes).bit_length() - 1)
    hashes &= ~low_bits
    hashes |= np.arange(len(hashes), dtype=np.uint32)
    hashes.sort()
    order = (hashes & low_bits).view(np.int64)
    hashes &= ~low_bits
    is_first = np.append(True, hashes[1:] != hashes[:-1])
    run_starts = np.maximum.accumulate(np.arange(len(hashes), dtype=np.int32) * is_first)
    first = np.empty(len(hashes), np.int32)
    first[order] = order.take(run_starts)
    return first


def _plain(ids: pl.Series) -> pl.Series:
    """Without case, extension and leading zeros."""
    ids = ids.str.normalize("NFKC").str.to_lowercase().str.replace_all("\\", "/", literal=True)
    if ids.head(1).str.contains(_WRAPPED).any():
        ids = ids.str.replace(_WRAPPED, "$1$2")
    return ids.str.replace(_EXTENSION, "").str.replace(r"^s?0*(\d+)(\.0)?$", "$1")


def _tail(parts: int) -> Callable[[pl.Series], pl.Series]:
    """The last parts of a path. CheXpert's file names repeat, so they keep patient and study."""

    def key(plain: pl.Series) -> pl.Series:
        tail = _plain(plain.str.extract(rf"((?:[^/]*/){{0,{parts - 1}}}[^/]*)/?$"))
        return plain.str.extract(_CHEXPERT, 0).str.replace_all("/", "_").fill_null(tail)

    return key


def match_ids(ids: Iterable[Any], among: Iterable[Any], reader: Overrides, name: str) -> Ints:
    """The first position of each id in `among`, or -1. `name` is the file of `ids`, for notes.

    Ids that are not there as written are tried without case, extension and leading zeros, and
    then without folders. A looser spelling counts only where it names one id on each side.
    """
    wanted, known = as_text(ids), as_text(among)
    found = positions(wanted, known)
    if (found >= 0).all() or reader.exact_ids or not len(known):
        return found
    ours, theirs = wanted.unique(maintain_order=True), known.unique(maintain_order=True)
    exact = positions(ours, theirs)
    plain = _plain(ours), _plain(theirs)
    best = np.where(exact >= 0, exact, _unambiguous(*plain))
    folders = [side.str.contains("/", literal=True) for side in plain]
    if folders[0].any() or folders[1].any():
        # Where some whole paths agree, another folder means another image.
        folders_matter = bool((best >= 0).any())
        either_bare = ~folders[0].to_numpy(), ~folders[1].to_numpy()
        start, splits = best, [side.str.extract(_COUNTED_IN_SPLIT) for side in plain]
        for key in map(_tail, (3, 2, 1)):
            loose = _unambiguous(key(plain[0]), key(plain[1]))
            if folders_matter:
                loose = np.where(either_bare[0] | either_bare[1][loose], loose, -1)
            loose = np.where(start >= 0, start, _within_one_split(loose, *splits))
            if (loose >= 0).sum() > (best >= 0).sum():
                best = loose
    if len(loosened := np.flatnonzero(best != exact)):
        first = int(loosened[0])
        reader.note(
            f"{name}: matched {len(loosened):,} of the ids by another spelling, such as "
            f"{ours[first]!r} to {theirs[int(best[first])]!r} ({EXACT_IDS}).",
            "matched_ids",
        )
    return np.where(best >= 0, positions(theirs, known)[best], -1)[positions(wanted, ours)]


def _within_one_split(found: Ints, ours: pl.Series, theirs: pl.Series) -> Ints:
    differs = (ours != theirs.gather(found.clip(0))).fill_null(False).to_numpy()
    return np.where(differs, -1, found)


def _unambiguous(ours: pl.Series, theirs: pl.Series) -> Ints:
    """`positions`, but only of the spellings that occur once on each side."""
    found = positions(ours, theirs)
    return np.where(ours.is_unique().to_numpy() & theirs.is_unique().to_numpy()[found], found, -1)


def patients_by_name(images: Array, names: Array) -> dict[Any, str] | None:
    """Each image's patient, where `names` show them."""
    found = patients_in_texts(as_text(names))
    return None if found is None else dict(zip(images.tolist(), found, strict=True))


def studies_in_ids(ids: pl.Series) -> pl.Series | None:
    """The studies, if every id is the path of an image of CheXpert or MIMIC-CXR."""
    for pattern in _STUDY_PATTERNS:
        if not (studies := ids.str.extract(pattern)).has_nulls():
            return studies
    return None


def ranks(ids: pl.Series) -> Ints:
    """Small integers that the library puts in the same order as the ids themselves."""
    numbers = ids.cast(pl.Int64, strict=False)
    distinct = not numbers.has_nulls() and numbers.n_unique() == ids.n_unique()
    return (numbers if distinct else ids).rank("dense").cast(pl.Int64).to_numpy()
