"""Single maps in files, which are read only when their turn comes."""

import functools
import math
import mmap
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array
from fastcxr.io.formats.numpy_files import map_npy
from fastcxr.io.formats.sources import files_in, pickle_refusal
from fastcxr.io.maps.arrays.pictures import PICTURE_SUFFIXES, StoredPicture
from fastcxr.localization.inputs.masks import MOST_CLASSES

PICKLES = (".pkl", ".pickle", ".pt", ".pth")

_NOT_READ = {
    **dict.fromkeys((".nii", ".nii.gz"), "NIfTI"),
    **dict.fromkeys((".dcm", ".dicom"), "DICOM"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImage"),
    **dict.fromkeys((".jp2", ".j2k"), "JPEG 2000"),
    ".nrrd": "NRRD",
    ".mat": "MATLAB's format",
    ".ppm": "PPM",
    ".tga": "TGA",
    ".avif": "AVIF",
    ".npz": "an archive of arrays",
    ".npy.gz": "a compressed array",
}
_SUFFIXES = (".npy", *PICTURE_SUFFIXES, *PICKLES, *_NOT_READ)

SAMPLE = 3  # files that are named alike hold the same kind of thing

# A map this small is kept once it has been opened for its shape.
_KEPT_BYTES = 16_384
_LONGEST_HEADER = 512  # of a .npy file, which is one line
_MAPPED_PIXELS = 1 << 16  # fewer are copied, because each mapping keeps its file open


class StoredArray:
    """An array that `load` reads; `name` says from where."""

    is_grey = True

    def __init__(self, name: str, load: Callable[[], Array]) -> None:
        self._name = name
        self._load = load
        self._kept: Array | None = None

    def as_mask(self, classes: Collection[int] = ()) -> "StoredArray":
        return self

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        array = self._load()
        if array.dtype.kind not in "biuf" or array.ndim < 2 or not array.size:
            raise InputError(
                f"{self._name} is no map: it holds {array.dtype} in the shape {array.shape}. Save "
                "numbers as (height, width).",
                kind="array_shape",
            )
        self._kept = np.array(array) if array.nbytes <= _KEPT_BYTES else None
        return array.shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self._load() if self._kept is None else self._kept)


Stored: TypeAlias = StoredArray | StoredPicture


class MapEntry(NamedTuple):
    """A file of a folder, or an array of an archive."""

    stem: str  # its path in the folder without the extension, or its key
    extension: str
    stored: Stored

    @property
    def name(self) -> str:
        return self.stem + self.extension

    def could_be_mask(self) -> bool:
        try:
            mask = self.stored.as_mask()
            values = np.unique(np.asarray(mask).reshape(mask.shape))
        except InputError:
            return False
        return len(values) <= MOST_CLASSES and not np.any(np.mod(values, 1))

    def could_be_map(self) -> bool:
        """A mask will do too. An overlay in colours will not."""
        try:
            return bool(self.stored.shape and (self.stored.is_grey or np.asarray(self.stored).size))
        except InputError:
            return self.could_be_mask()


def entries_in(folder: Path) -> list[MapEntry]:
    """Every file that may hold a map. One in a format that is not read says so when it is used."""
    found = []
    depth, load_npy = len(folder.parts), _NpyLoader()
    for file in files_in(folder):
        name = "/".join(file.parts[depth:])
        if suffix := next(filter(name.lower().endswith, _SUFFIXES), None):
            stored: Stored
            if suffix in PICTURE_SUFFIXES:
                stored = StoredPicture(file)
            else:
                load = load_npy if suffix == ".npy" else functools.partial(_refuse, suffix)
                stored = StoredArray(str(file), functools.partial(load, str(file)))
            found.append(MapEntry(name[: -len(suffix)], name[-len(suffix) :], stored))
    return found


class _NpyLoader:
    """Reads the .npy files of a folder. Parsing a header takes longer than reading a mask, so
    each header is checked and parsed only in the first file that has it.
    """

    def __init__(self) -> None:
        self._layouts: dict[bytes, tuple[tuple[int, ...], np.dtype[Any], tuple[int, ...]]] = {}

    def __call__(self, path: str) -> Array:
        header = b""
        # For a file that cannot be read or is cut short, `map_npy` has the message.
        with suppress(OSError, TypeError, ValueError), open(path, "rb", buffering=0) as file:
            start = file.read(_LONGEST_HEADER)
            header = start[: start.find(b"\n") + 1]
            if layout := self._layouts.get(header):
                shape, dtype, strides = layout
                if math.prod(shape) < _MAPPED_PIXELS:
                    return np.ndarray(shape, dtype, start + file.read(), len(header), strides)
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                return np.ndarray(shape, dtype, mapped, len(header), strides)
        array = map_npy(path)
        if getattr(array, "offset", None) == len(header):
            self._layouts[header] = array.shape, array.dtype, array.strides
        return array


def _refuse(suffix: str, path: str) -> Array:
    if suffix in PICKLES:
        raise pickle_refusal(path)
    raise InputError(
        f"{path} is {_NOT_READ[suffix]}, which is not read in a folder of maps or masks. Save "
        "each as PNG or .npy.",
        kind="not_text",
    )
