"""The ids, findings and phrases of maps, in the truth's spelling."""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.ids import as_ids
from fastcxr._runtime.types import Array, Ints
from fastcxr.data.boxes import Boxes
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.matching.finding_names import match_findings
from fastcxr.io.matching.ids import match_ids
from fastcxr.io.sheets.overrides import Overrides, column_option
from fastcxr.io.sheets.two_readings import Reading, only_reading
from fastcxr.localization.inputs.masks import Masks

LABEL_COLUMNS = (
    *("label", "finding", "finding label", "task", "class", "class name", "pathology"),
    "category name",
)


class TrueNames(NamedTuple):
    """A value for each true region."""

    image: Array | None
    label: Array | None
    query: Array | None
    file_name: Array | None = None  # of the image, where the truth has both, as COCO does
    are_masks: bool = False

    @classmethod
    def of(cls, truth: Boxes | Masks | BoxFile) -> "TrueNames":
        if isinstance(truth, BoxFile):
            regions = truth.boxes
            by_image = file_names_of(truth)
        else:
            regions, by_image = truth, getattr(truth, "_file_names", None)  # type: ignore[assignment]
        names = None
        if by_image and regions.image is not None:
            names = np.array([by_image.get(one, one) for one in regions.image.astype(str).tolist()])
        query = getattr(regions, "query", None)
        return cls(regions.image, regions.label, query, names, isinstance(truth, Masks))

    @property
    def labels(self) -> list[str]:
        return [] if self.label is None else np.unique(self.label).astype(str).tolist()

    def find(self, images: Any, name: str, reader: Overrides) -> Ints:
        """For each of the images, the first true region that lies on it, or -1."""
        if self.image is None or self.file_name is None:
            return match_ids(images, () if self.image is None else self.image, reader, name)
        ways = {"image_id": self.image, "file_name": self.file_name}
        quiet = Overrides(exact_ids=reader.exact_ids)
        found = {way: match_ids(images, among, quiet, name) for way, among in ways.items()}
        n_matched = {way: len(np.unique(rows[rows >= 0])) for way, rows in found.items()}
        left = reader.chosen_columns("id", lambda way: way if way in ways else None, 1)
        if not left:
            # Running numbers match numbered files by chance, so all file names matching settles it.
            is_whole = n_matched["file_name"] == len(np.unique(self.image)) > n_matched["image_id"]
            left = ["file_name"] if is_whole else [way for way in ways if n_matched[way]]
        by_id, by_name = found.values()
        if not left or (len(left) > 1 and ((by_id == by_name) | (by_name < 0)).all()):
            left = ["image_id"]
        way = only_reading(
            f"The images of {name} fit both the truth's ids and its file names, as other images.",
            [Reading(way, f"they go by {way}", column_option("id", way)) for way in left],
            kind="two_image_ids",
        )
        return match_ids(images, ways[way], reader, name)


def file_names_of(file: BoxFile) -> dict[str, str] | None:
    if file.file_names is None:
        return None
    return dict(
        zip(*(ids.astype(str).tolist() for ids in (file.images, file.file_names)), strict=True)
    )


def spelled_as(
    truth: TrueNames, images: Any, labels: Any, name: str, reader: Overrides
) -> tuple[Array | None, Array | None]:
    """Image ids and labels in the truth's spelling, wherever it has them."""
    if images is not None and truth.image is not None:
        written = as_ids(images, f"The image ids of {name}").astype(str)
        found = truth.find(written, name, reader)
        true = truth.image.astype(str)
        # A file's name that is not the truth's must not pass for an id that is.
        foreign = np.where(np.isin(written, true), np.char.add(written, " (by name)"), written)
        images = np.where(found >= 0, true[found], foreign)
    if labels is not None and truth.label is not None:
        given = as_ids(labels, f"The labels of {name}").astype(str).tolist()
        matched = match_findings(dict.fromkeys(given), truth.labels, reader, name)
        labels = np.array([matched.get(label, label) for label in given])
    return images, labels
