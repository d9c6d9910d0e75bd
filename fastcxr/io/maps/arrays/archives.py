"""The stack of maps in a .npz file, and the arrays that name them."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import as_ids
from fastcxr._runtime.types import Array
from fastcxr.data.findings import finding_key, name_key
from fastcxr.io.maps.arrays.file_names import label_keys
from fastcxr.io.maps.true_names import LABEL_COLUMNS, TrueNames
from fastcxr.io.matching.ids import match_ids
from fastcxr.io.sheets.id_columns import ID_KEYS, PHRASE_COLUMNS
from fastcxr.io.sheets.overrides import Overrides, column_option
from fastcxr.io.sheets.two_readings import Reading, only_reading, undecided

# An array under such a name has its role even if it matches nothing, which is then an error.
_IMAGE_KEYS = {key for key in ID_KEYS if not re.search("patient|subject|study|pid|mrn|access", key)}
_LABEL_KEYS = {*map(name_key, LABEL_COLUMNS), "classe"}
_PHRASE_KEYS = {*map(name_key, PHRASE_COLUMNS), "querie"}


class NamedStack(NamedTuple):
    maps: Array
    images: Array | None
    labels: Array | None
    phrases: Array | None


class Archive:
    """Each array's role follows from what it holds, unless the user has given it."""

    def __init__(
        self, arrays: Mapping[str, Array], name: str, truth: TrueNames, reader: Overrides
    ) -> None:
        self._arrays = dict(arrays)
        self._name = name
        self._truth = truth
        self._reader = reader
        self._vectors = {
            key: np.atleast_1d(array)
            for key, array in self._arrays.items()
            if array.ndim <= 1 and array.size and array.dtype.kind in "USiu"
        }

    def _chosen(self, role: str) -> list[str]:
        return self._reader.chosen_columns(
            role, lambda key: key if key in self._arrays else None, 1
        )

    def stacks(self) -> list[str]:
        """The arrays that could be the maps."""
        numbers = {key: one for key, one in self._arrays.items() if one.dtype.kind in "biuf"}
        stacks = [key for key, array in numbers.items() if array.ndim in (3, 4)]
        single = [key for key, array in numbers.items() if array.ndim == 2]
        return self._chosen("maps") or stacks or (single if len(single) == 1 else [])

    def named_stack(self, keys: Collection[str], has_images: bool) -> NamedStack:
        """`has_images`: the user has listed the images elsewhere."""
        if not keys:
            raise InputError(
                f"{self._name} holds no stack of maps among {listing(self._arrays) or 'nothing'}. "
                "Save one, as in np.savez(path, maps=maps, images=ids, labels=names).",
                kind="array_shape",
            )
        images = None if has_images else self._images({len(self._arrays[key]) for key in keys})
        fitting = [key for key in keys if images is None or len(self._arrays[key]) == len(images)]
        problem = f"{self._name} holds several stacks of maps."
        key = only_reading(problem, self._readings("maps", fitting or keys), kind="two_maps")
        maps = self._arrays[key]
        truth = self._truth
        lengths = {*maps.shape[:-2], 1}
        phrases = () if truth.query is None else truth.query.astype(str).tolist()
        known = label_keys(truth.labels, self._reader), set(map(finding_key, phrases))
        labels = self._texts("label", _LABEL_KEYS, lengths, *known)
        return NamedStack(
            maps, images, labels, self._texts("query", _PHRASE_KEYS, lengths, *known[::-1])
        )

    def _readings(self, role: str, keys: Collection[str]) -> list[Reading[str]]:
        return [Reading(key, f"{key!r} counts", column_option(role, key)) for key in keys]

    def _ids(self, key: str) -> list[str]:
        name = f"The array {key!r} of {self._name}"
        ids: list[str] = as_ids(np.atleast_1d(self._arrays[key]), name).astype(str).tolist()
        return ids

    def _named(self, keys: Collection[str]) -> list[str]:
        forms = {key: name_key(key) for key, array in self._arrays.items() if array.ndim <= 1}
        return [
            key for key, form in forms.items() if form in keys or form.removesuffix("s") in keys
        ]

    def _images(self, lengths: Collection[int]) -> Array | None:
        truth = self._truth
        quiet = Overrides()
        named = self._named(_IMAGE_KEYS)
        spellings = [ids for ids in (truth.image, truth.file_name) if ids is not None]
        keys = [
            key for key, vector in self._vectors.items() if len(vector) in lengths or key in named
        ]
        rows = {
            key: np.max([match_ids(self._ids(key), ids, quiet, "") for ids in spellings], axis=0)
            for key in (keys if spellings else ())
        }
        matched = [key for key in rows if (rows[key] >= 0).any()]
        # Whole numbers, such as folds and classes, match numbered images by chance.
        found = [key for key in matched if key in named or self._vectors[key].dtype.kind in "US"]
        if not (found or self._chosen("id")) and truth.image is not None:
            n_images = len(np.unique(truth.image))
            if whole := [key for key in matched if len({*rows[key]} - {-1}) == n_images > 2]:
                problem = f"{self._name} has numbers that may name its images. If not, remove them."
                raise undecided(problem, self._readings("id", whole), kind="two_maps")
        return self._one(
            "id", found or named, lambda key: rows[key].tolist() if key in matched else key
        )

    def _texts(
        self,
        role: str,
        keys: Collection[str],
        lengths: Collection[int],
        known: set[str],
        other: set[str],
    ) -> Array | None:
        """The array that holds `known` names. One that holds more `other` names has that role."""
        named = self._named(keys)
        found = []
        for key, vector in self._vectors.items():
            if vector.dtype.kind in "US" and (len(vector) in lengths or key in named):
                names = set(map(finding_key, set(self._ids(key))))
                ours, theirs = len(names & known), len(names & other)
                if ours > theirs or (ours == theirs > 0 and key in named):
                    found.append(key)
        return self._one(role, found or named, lambda key: list(map(finding_key, self._ids(key))))

    def _one(self, role: str, keys: list[str], meaning: Callable[[str], object]) -> Array | None:
        keys = self._chosen(role) or keys
        if not keys:
            return None
        if len(keys) > 1 and all(meaning(key) == meaning(keys[0]) for key in keys):
            keys = keys[:1]
        problem = f"{self._name} could name its maps by any of {listing(keys)}."
        key = only_reading(problem, self._readings(role, keys), kind="two_maps")
        return np.atleast_1d(self._arrays[key])
