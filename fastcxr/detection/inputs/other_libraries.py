"""Boxes from the forms that other libraries use: torchvision's dict for each image, and COCO."""

import sys
from collections.abc import Mapping, Sequence
from itertools import chain, compress
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.arrays import as_floats, unpack
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import as_ids, encode, id_text, locate
from fastcxr._runtime.texts import factorize
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.data.boxes import Boxes, BoxFormat
from fastcxr.data.cohort import StudySample
from fastcxr.data.patients import patients_in_ids

BoxesLike: TypeAlias = Boxes | Sequence[Mapping[str, Any]] | Mapping[str, Any]

_KEYWORDS = {"labels": "label", "scores": "score", "iscrowd": "crowd", "area": "area"}


def as_boxes(
    given: BoxesLike, name: str, images: Array | None, format: BoxFormat = "xyxy", truth: Any = None
) -> tuple[Boxes, Array | None]:
    """The boxes, and their images if those are listed. Dicts with no "image_id" take `images` in
    order, and COCO's results take the names of their categories from `truth`.
    """
    if isinstance(given, Boxes):
        return given, None
    if isinstance(boxes := getattr(given, "boxes", None), Boxes):  # what `read_boxes` gives
        return boxes, getattr(given, "images", None)
    if is_coco(given):
        content = read_coco(name, given, truth)
        boxes = Boxes(content.coords, format="xywh", **content.columns)
        return boxes.with_cohort(_patients_of_coco(content)), content.images
    if not isinstance(given, list | tuple) or not all(
        isinstance(target, Mapping) and "boxes" in target for target in given
    ):
        raise InputError(
            f"{name} is a {type(given).__name__} that does not describe boxes. Pass fx.Boxes, "
            "COCO's annotations or results, or a list with a dict for each image: 'boxes' "
            "(corners), 'labels' and 'scores'."
        )
    ids = _image_ids(given, name, images)
    corners, sizes = _all_corners([target["boxes"] for target in given], name)
    columns = {keyword: _column(given, key, sizes, name) for key, keyword in _KEYWORDS.items()}
    return Boxes(corners, format=format, normalized=False, image=ids.repeat(sizes), **columns), ids


def _joined_at_once(parts: list[Any], name: str) -> tuple[Array, list[int]] | None:
    """Lists, arrays or tensors end to end, and the length of each. None unless all are alike.

    Reading thousands of them one by one would take far longer than scoring them.
    """
    kinds, torch = set(map(type, parts)), sys.modules.get("torch")
    joined: Any
    try:
        if kinds == {list}:
            lengths, joined = list(map(len, parts)), list(chain.from_iterable(parts))
        elif kinds == {np.ndarray}:
            lengths = list(map(len, parts))
            joined = np.concatenate(list(compress(parts, lengths)))
        elif torch and kinds == {torch.Tensor}:
            lengths = [part.shape[0] for part in parts]
            filled = list(compress(parts, lengths))
            if len({part.dtype for part in filled}) > 1:  # torch would round integers to float32
                return None
            joined = torch.cat(filled)
        else:
            return None
        values, mask, _, _ = unpack(joined, name)
        return (values, lengths) if mask is None else None
    except (IndexError, ValueError, TypeError, RuntimeError):
        return None


def _patients_of_coco(content: "CocoContent") -> StudySample | None:
    """From the images' "patient_id", or from file names that show them."""
    patients = None
    if content.listed.all_have("patient_id"):
        patients = content.listed.ids("patient_id")
    elif content.listed.all_have("file_name"):
        patients = patients_in_ids(
            np.array([str(image["file_name"]) for image in content.listed.items])
        )
    return None if patients is None else StudySample(content.images, patients)


def _image_ids(targets: Sequence[Mapping[str, Any]], name: str, images: Array | None) -> Array:
    named = ["image_id" in target for target in targets]
    if all(named):
        ids = as_ids(
            _one_each([target["image_id"] for target in targets], name), f"The 'image_id' of {name}"
        )
    elif any(named):
        raise InputError(f"{name}[{named.index(False)}] has no 'image_id'. Give each dict one.")
    elif images is not None and len(images) != len(targets):
        raise InputError(
            f"{name} has {len(targets):,} dicts for {len(images):,} images. Pass one for each "
            "image, with empty 'boxes' where there are none, or give each an 'image_id'."
        )
    else:
        ids = np.arange(len(targets)) if images is None else images
    distinct, codes = encode(ids)
    if len(distinct) < len(ids):
        repeated = distinct[np.argmax(np.bincount(codes))]
        raise InputError(f"{name} has several dicts for the image {repeated}. Keep one.")
    return ids


def _one_each(image_ids: list[Any], name: str) -> list[Any]:
    if set(map(type, image_ids)) <= {int, str}:
        return image_ids
    joined = _joined_at_once(image_ids, "image_id")
    # Beside a text, NumPy would spell a float's ".0" and turn NaN into "nan".
    if joined and joined[0].dtype.kind in "iu" and joined[0].ndim == 1 and set(joined[1]) == {1}:
        return list(joined[0].tolist())
    values = [unpack(image_id, "image_id").values.ravel() for image_id in image_ids]
    if any(len(image_id) != 1 for image_id in values):
        raise InputError(f"Each dict of {name} must hold one 'image_id'.")
    return [image_id.item() for image_id in values]


def _all_corners(parts: list[Any], name: str) -> tuple[Array, list[int]]:
    """The boxes of all images, and how many each has."""
    joined = _joined_at_once(parts, name)
    if joined and joined[0].shape[1:] == (4,) and joined[0].dtype.kind in "iuf":
        return joined
    coords = [_corners(boxes, f"{name}[{at}]") for at, boxes in enumerate(parts)]
    return np.concatenate([np.empty((0, 4)), *coords]), list(map(len, coords))


def _corners(boxes: Any, place: str) -> Array:
    # torchvision's BoundingBoxes know their layout; plain tensors are corners by its convention.
    layout = getattr(getattr(boxes, "format", None), "name", "XYXY").lower()
    coords = as_floats(boxes, f"{place}['boxes']")
    if coords.size and (coords.ndim > 2 or coords.shape[-1:] != (4,)):
        raise InputError(f"{place}['boxes'] has shape {coords.shape}. Pass four numbers per box.")
    coords = coords.reshape(-1, 4)
    return coords if layout == "xyxy" else Boxes(coords, format=layout).xyxy  # type: ignore[arg-type]


def _column(
    targets: Sequence[Mapping[str, Any]], key: str, sizes: list[int], name: str
) -> Array | None:
    if not any(key in target for target in compress(targets, sizes)):
        return None
    joined = _joined_at_once([target.get(key) for target in targets], name)
    if joined and joined[0].ndim == 1 and joined[1] == sizes:
        return joined[0]
    parts = []
    for at, (target, size) in enumerate(zip(targets, sizes, strict=True)):
        values = unpack(target.get(key, ()), f"{name}[{at}][{key!r}]").values.ravel()
        if len(values) != size:
            raise InputError(
                f"{name}[{at}] has {size} boxes and {len(values)} values in {key!r}. "
                "Pass one for each box."
            )
        if size:
            parts.append(values)
    return np.concatenate(parts)


class Records:
    """A list of JSON objects, read field by field."""

    def __init__(self, name: str, unit: str, items: Any) -> None:
        if not isinstance(items, list | tuple):
            problem = f"{name} must hold a list of {unit} objects, as COCO's files do."
            raise InputError(problem, kind="bad_record")
        self.name, self.unit, self.items = name, unit, items
        for position, item in enumerate(items):
            if not isinstance(item, dict):
                problem = f"{self.place(position)} is not an object. Remove it."
                raise InputError(problem, kind="bad_record")

    def place(self, position: int) -> str:
        return f"{self.name}, {self.unit} {position + 1:,}"

    def any_has(self, key: str) -> bool:
        return any(item.get(key) is not None for item in self.items)

    def all_have(self, key: str) -> bool:
        return bool(self.items) and all(item.get(key) not in (None, "") for item in self.items)

    def refusal(self, position: int, key: str, wanted: str) -> InputError:
        found = self.items[position].get(key)
        has = f"no {key!r}" if found is None else f"the {key!r} {str(found)[:60]}"
        problem = f"{self.place(position)} has {has}. It must be {wanted}."
        return InputError(problem, kind="bad_record")

    def ids(self, key: str) -> Array:
        values = [item.get(key) for item in self.items]
        if set(map(type, values)) <= {int} and all(abs(number) < 2**63 for number in values):
            return np.array(values, np.int64)
        texts = []
        for position, given in enumerate(values):
            value = given.item() if getattr(given, "ndim", None) == 0 else given
            if type(value) is bool or not isinstance(value, Real | str) or value != value:
                raise self.refusal(position, key, "a number or a name")
            texts.append(id_text(value).encode(errors="replace").decode().strip())
        if "" in texts:
            raise self.refusal(texts.index(""), key, "a number or a name")
        whole = all(text.isascii() and text.isdecimal() and len(text) < 19 for text in texts)
        if whole and all(str(int(text)) == text for text in texts):
            return np.array(texts).astype(np.int64)
        return np.array(texts, dtype=str)

    def distinct_ids(self, key: str) -> Array:
        ids = self.ids(key)
        if (again := factorize(ids)[1] != np.arange(len(ids))).any():
            raise self.refusal(int(np.argmax(again)), key, "unique, but an earlier one has it")
        return ids

    def among(self, key: str, ids: Array, known: Array, section: str) -> Ints:
        """Where each of the `ids`, which are the field `key`, is in another section."""
        distinct, codes = factorize(ids)
        if ((found := locate(distinct, known)[codes]) < 0).any():
            raise self.refusal(int(np.argmin(found)), key, f"an 'id' in the file's {section!r}")
        return found

    def numbers(self, key: str, shape: tuple[int, ...] = (), default: Any = None) -> Floats:
        values = [item.get(key, default) for item in self.items]
        if (numbers := _finite(values, (len(values), *shape))) is not None:
            return numbers
        position = next(at for at, value in enumerate(values) if _finite(value, shape) is None)
        raise self.refusal(position, key, "four finite numbers" if shape else "a finite number")


def _finite(values: Any, shape: tuple[int, ...]) -> Floats | None:
    try:
        numbers = np.array(values, np.float64) if all(shape) else np.empty(shape)
    except (TypeError, ValueError, OverflowError):
        return None
    return numbers if numbers.shape == shape and np.isfinite(numbers).all() else None


class CocoContent(NamedTuple):
    coords: Floats  # left, top, width and height
    columns: dict[str, Any]  # the other keywords of `Boxes`
    label_names: dict[str, str]  # by class id
    images: Array | None  # if they are listed
    annotations: Records
    listed: Records  # the images


def is_coco(given: Any) -> bool:
    """Whether this is a `COCO` object, its dict of annotations, or a list of results."""
    if isinstance(document := getattr(given, "dataset", given), Mapping):
        return "annotations" in document
    first = given[0] if isinstance(given, list | tuple) and given else None
    if not isinstance(first, Mapping) or "image_id" not in first:
        return False
    return "bbox" in first or {"segmentation", "category_id"} <= first.keys()


def read_coco(name: str, given: Any, categories_of: Any = None) -> CocoContent:
    """Results, which list no categories of their own, may take those of a truth."""
    document = getattr(given, "dataset", given)
    is_results = isinstance(document, Sequence)
    if is_results:
        truth = getattr(categories_of, "dataset", categories_of)
        known = truth.get("categories", []) if isinstance(truth, Mapping) else []
        document = {"annotations": document, "categories": known}
    annotations = Records(name, "record" if is_results else "annotation", document["annotations"])
    image, coords = annotations.ids("image_id"), annotations.numbers("bbox", (4,))
    label = annotations.ids("category_id") if annotations.any_has("category_id") else None
    categories, names = Records(name, "category", document.get("categories", [])), {}
    if categories.all_have("name"):
        ids, titles = categories.distinct_ids("id"), categories.distinct_ids("name")
        names = dict(zip(ids.astype(str).tolist(), titles.astype(str).tolist(), strict=True))
        if label is not None:
            label = titles[annotations.among("category_id", label, ids, "categories")]
    columns = {"image": image, "label": label}
    if annotations.any_has("score") or (is_results and not len(image)):
        columns["score"] = annotations.numbers("score")
    elif annotations.all_have("area"):
        columns["area"] = annotations.numbers("area")
    if annotations.any_has("label_text"):
        columns["query"] = annotations.ids("label_text")
    if annotations.any_has("iscrowd"):
        columns["crowd"] = annotations.numbers("iscrowd", default=0)
    listed = Records(name, "image", document.get("images", []))
    images = listed.distinct_ids("id") if listed.items else None
    if images is not None:
        annotations.among("image_id", image, images, "images")
    return CocoContent(coords, columns, names, images, annotations, listed)
