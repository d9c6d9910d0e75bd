"""`evaluate` and `accumulate` of pycocotools' `COCOeval`, for boxes."""

import array
import contextlib
import copy
import datetime
import io
import time
from collections.abc import Iterator
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.types import Array
from fastcxr.compat._adapters.coco_tables import (
    CocoGrid,
    CocoTables,
    GivenMatches,
    as_coco_boxes,
    coco_tables,
)
from fastcxr.compat._dispatch import HostFunction, Unusual, beside_host, not_taken, or_host
from fastcxr.data.boxes import Boxes

HOST = "pycocotools.cocoeval"
_EVALUATE = HostFunction(HOST, "COCOeval.evaluate")

# What pycocotools' own `evaluate` leaves behind, and the methods with which it makes them.
_BY_IMAGE = ("evalImgs", "ious", "_gts", "_dts")
_STEPS = ("_prepare", "computeIoU", "evaluateImg")


class _Evaluated(NamedTuple):
    tables: CocoTables
    inputs: dict[str, Any]  # the attributes from which pycocotools would have evaluated


class CocoMethods:
    eval: dict[str, Any]

    @or_host(HOST, "COCOeval")
    def evaluate(self: Any) -> None:
        """Match the boxes of each image, by `params`."""
        start = time.time()
        if any(_is_overridden(self, step) for step in _STEPS):
            raise Unusual("a subclass with its own matching")
        params = tidied(self.params)
        truth, found = boxes_of(self, params)
        n_labels = len(params.catIds) if params.useCats else 1
        grid = CocoGrid.of(params)
        tables = coco_tables(truth, found, n_labels, grid, list(_around_id_zero(self, params)))
        print("Running per image evaluation...\nEvaluate annotation type *bbox*")
        self.params.imgIds, self.params.maxDets = params.imgIds, params.maxDets
        self.params.catIds = params.catIds if params.useCats else self.params.catIds
        self._paramsEval, self.eval = _copied(params), {}
        inputs = {"cocoGt": self.cocoGt, "cocoDt": self.cocoDt, "params": _copied(params)}
        self._fastcxr = _Evaluated(tables, inputs)
        for name in _BY_IMAGE:
            vars(self).pop(name, None)
        print(f"DONE (t={time.time() - start:0.2f}s).")

    @or_host(HOST, "COCOeval")
    def accumulate(self: Any, p: Any = None) -> None:
        """Put precision, recall and scores in `eval`."""
        start, params = time.time(), self.params if p is None else p
        if "evalImgs" in vars(self) or "_fastcxr" not in vars(self):
            raise Unusual("results by image that pycocotools made")
        tables, inputs = self._fastcxr
        if not all(_same(current, inputs["params"]) for current in (params, self._paramsEval)):
            raise Unusual("params that changed after evaluate()")
        print("Accumulating evaluation results...")
        if not params.useCats:
            params.catIds = [-1]
        self.eval = {
            "params": params,
            "counts": list(tables.precision.shape),
            "date": datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S"),
            **{name: table.copy() for name, table in tables._asdict().items()},
        }
        print(f"DONE (t={time.time() - start:0.2f}s).")

    @beside_host(HOST, "COCOeval")
    def __getattr__(self: Any, name: str) -> Any:
        """The results by image are made, by pycocotools, only if someone asks for them."""
        if name not in _BY_IMAGE or "_fastcxr" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        with not_taken(_EVALUATE, f"{name} was read"):
            twin = _by_host(self, **self._fastcxr.inputs)
        for attribute in _BY_IMAGE:
            vars(self).setdefault(attribute, getattr(twin, attribute))
        return vars(self)[name]


def _by_host(evaluation: Any, params: Any, **inputs: Any) -> Any:
    """A copy that pycocotools itself has evaluated."""
    twin = copy.copy(evaluation)
    vars(twin).update(inputs, params=_copied(params), _gts={}, _dts={})
    with contextlib.redirect_stdout(io.StringIO()):
        _EVALUATE.call(twin)
    return twin


def _around_id_zero(evaluation: Any, params: Any) -> Iterator[GivenMatches]:
    """pycocotools takes a match with an annotation whose id is 0 for no match.

    Many evaluators number from 0, so that box's image and category are left to pycocotools.
    """
    for coco in (evaluation.cocoGt, evaluation.cocoDt):
        record = coco.anns.get(0)
        if (
            record
            and record["image_id"] in params.imgIds
            and record["category_id"] in params.catIds
        ):
            narrowed = copy.copy(params)
            narrowed.imgIds = [record["image_id"]]
            narrowed.catIds = [record["category_id"]] if params.useCats else params.catIds
            by_area = _by_host(evaluation, narrowed).evalImgs
            if by_area[0] is not None:
                ignored = np.array([area["dtIgnore"] for area in by_area], bool)
                hit = np.array([area["dtMatches"] for area in by_area], bool) & ~ignored
                label = params.catIds.index(narrowed.catIds[0]) if params.useCats else 0
                yield GivenMatches(params.imgIds.index(narrowed.imgIds[0]), label, hit, ignored)


def _is_overridden(evaluation: Any, method: str) -> bool:
    """By where it was written, since `functools.wraps` copies `__module__`."""
    return getattr(getattr(evaluation, method), "__globals__", {}).get("__name__") != HOST


def tidied(params: Any) -> Any:
    """A copy, with ids and caps in order as `evaluate` leaves them."""
    if params.iouType != "bbox" or params.useSegm is not None:
        raise Unusual("masks or keypoints")
    tidy = copy.copy(params)
    try:
        tidy.imgIds, tidy.maxDets = list(np.unique(params.imgIds)), sorted(params.maxDets)
        tidy.catIds = list(np.unique(params.catIds)) if params.useCats else list(params.catIds)
        n_labels = len(set(tidy.catIds))
    except (TypeError, ValueError):
        raise Unusual("unusual params") from None
    if params.useCats not in (0, 1) or not tidy.imgIds or not 0 < n_labels == len(tidy.catIds):
        raise Unusual("unusual params")
    return tidy


def _copied(params: Any) -> Any:
    """A deep copy, without the time that one takes over a long list of NumPy's numbers."""
    return copy.deepcopy(params, {id(params.imgIds): copy.copy(params.imgIds)})


def _same(params: Any, other: Any) -> bool:
    names = "imgIds", "catIds", "iouThrs", "recThrs", "areaRng", "maxDets", "useCats"
    return all(np.array_equal(getattr(params, name), getattr(other, name)) for name in names)


def boxes_of(evaluation: Any, params: Any) -> tuple[Boxes, Boxes]:
    """The true and the predicted boxes, with their images and labels as positions in `params`."""
    try:
        truth = _boxes(evaluation.cocoGt, params, "iscrowd")
        return truth, _boxes(evaluation.cocoDt, params, "score")
    except (AttributeError, KeyError, OverflowError, TypeError):
        raise Unusual("annotations with unusual or missing fields") from None


def _boxes(coco: Any, params: Any, field: str) -> Boxes:
    images = np.array(params.imgIds).tolist()
    ids = coco.getAnnIds(imgIds=images)
    records = coco.loadAnns(ids)
    if min(ids, default=0) < 0:
        raise Unusual("a negative annotation id")
    if len(coco.anns) < sum(map(len, coco.imgToAnns.values())):
        raise Unusual("annotations that share an id")  # pycocotools loads one for the others

    def positions(key: str, among: list[Any]) -> Array:
        known = {value: position for position, value in enumerate(among)}
        values = map(known.get, map(itemgetter(key), records), repeat(-1))
        return np.fromiter(values, np.int64, len(records))

    def floats(values: Any) -> Array:
        return np.array(array.array("d", list(values)))  # which, unlike NumPy, refuses text

    coords = list(map(itemgetter("bbox"), records))
    kinds = set(map(type, coords))
    if kinds - {list, np.ndarray} or set(map(len, coords)) - {4}:
        raise TypeError
    if np.ndarray in kinds:
        coords = [box if type(box) is list else box.tolist() for box in coords]
    image = positions("image_id", images)
    label = positions("category_id", np.array(params.catIds, object).tolist())
    area, of_field = (floats(map(itemgetter(key), records)) for key in ("area", field))
    if field == "iscrowd" and not np.isin(of_field, (0, 1)).all():
        raise TypeError
    kept = np.flatnonzero((image >= 0) & (label >= 0))
    if not params.useCats:  # one class, whose boxes pycocotools lists category by category
        kept, label = kept[np.argsort(label[kept], kind="stable")], np.zeros_like(label)
    columns = {"image": image, "label": label, "area": area, field.removeprefix("is"): of_field}
    numbers = floats(chain.from_iterable(coords)).reshape(-1, 4)
    return as_coco_boxes(numbers[kept], **{name: column[kept] for name, column in columns.items()})
