"""The radiographs in a folder, of which a report shows a few."""

from pathlib import Path
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Array
from fastcxr.io.formats.sources import files_in
from fastcxr.io.maps.arrays.pictures import PICTURE_SUFFIXES
from fastcxr.io.matching.ids import match_ids
from fastcxr.io.reader import Reader


class RadiographFolder:
    """Finds each image's file at once, and opens it when it is asked for."""

    def __init__(self, folder: Path, images: Array, reader: Reader, file_names: Any = None) -> None:
        """`file_names` go with `images`, where the truth has both."""
        files = [
            file
            for file in (files_in(folder) if folder.is_dir() else ())
            if file.suffix.lower() in PICTURE_SUFFIXES
        ]
        if not files:
            raise InputError(
                f"{folder} is no folder of PNG, JPEG, TIFF or BMP files. Check the path; DICOM "
                "must be converted first.",
                kind="no_file",
            )
        spelled = dict(
            zip(map(str, images), images if file_names is None else file_names, strict=True)
        )
        ids = list(spelled)
        names = [file.relative_to(folder).as_posix() for file in files]
        found = match_ids(list(spelled.values()), names, Reader(exact_ids=reader.exact_ids), "")
        self._files = {image: files[at] for image, at in zip(ids, found, strict=True) if at >= 0}
        if not self._files:
            raise InputError(
                f"No file in {folder} is named after an image of the truth: it has "
                f"{listing(names, 3)}, and the truth {listing(ids, 3)}. Check the path.",
                kind="no_shared_id",
            )
        if absent := len(ids) - len(self._files):
            reader.note(
                f"{folder} lacks {absent:,} of {len(ids):,} images, whose regions are shown alone."
            )

    def __call__(self, image: str | None) -> Array | None:
        """The grey values. A damaged file does not cost the report."""
        from PIL import Image

        if (path := self._files.get(str(image))) is None:
            return None
        try:
            with Image.open(path) as film:
                return np.asarray(film if film.mode[0] in "IF" else film.convert("L"))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            warn(Message(f"{path} cannot be shown: {error}", "unreadable"))
            return None
