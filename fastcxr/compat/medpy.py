"""Faster `dc`, `hd`, `hd95` and `assd` of `medpy.metric.binary`, for masks of two dimensions.

Volumes, other connectivities and empty masks are left to MedPy.
"""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcxr._runtime.types import Bools, Floats
from fastcxr.compat._dispatch import HostFunction, Unusual, or_host
from fastcxr.compat._loading import check_worth_loading
from fastcxr.data.image_sizes import MAX_SIDE
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.spacing import spacing_by_row
from fastcxr.localization.maps.edges import edge_distances
from fastcxr.localization.metrics.surface_distances import hausdorff_of

__all__ = ["assd", "dc", "hd", "hd95"]

_HOST = "medpy.metric.binary"
_SECONDS_PER_PIXEL = 2e-7  # that MedPy takes
_POOLING_RELEASES = ("0.5.2",)


@or_host(_HOST)
def dc(result: Any, reference: Any) -> float:
    """In place of `medpy.metric.binary.dc`: the Dice coefficient of two masks."""
    predicted, true = _masks(result, reference)
    if not (areas := np.count_nonzero(predicted) + np.count_nonzero(true)):
        raise Unusual("two empty masks")  # whose Dice depends on the versions of MedPy and NumPy
    return 2.0 * np.count_nonzero(predicted & true) / float(areas)


@or_host(_HOST)
def hd(result: Any, reference: Any, voxelspacing: Any = None, connectivity: int = 1) -> float:
    """In place of `medpy.metric.binary.hd`: the Hausdorff distance."""
    there, back = _distances(result, reference, voxelspacing, connectivity)
    return np.float64(hausdorff_of(there, back, 100, is_pooled=False))


@or_host(_HOST)
def hd95(result: Any, reference: Any, voxelspacing: Any = None, connectivity: int = 1) -> float:
    """In place of `medpy.metric.binary.hd95`: the 95th percentile of both directions pooled."""
    there, back = _distances(result, reference, voxelspacing, connectivity)
    return np.float64(hausdorff_of(there, back, 95, is_pooled=True))


@or_host(_HOST)
def assd(result: Any, reference: Any, voxelspacing: Any = None, connectivity: int = 1) -> float:
    """In place of `medpy.metric.binary.assd`: the mean distance of both directions pooled."""
    if not _pools_directions():
        raise Unusual("a MedPy that averages the two directions' means")
    distances = _distances(result, reference, voxelspacing, connectivity)
    return np.float64(np.concatenate(distances).mean())


@functools.cache
def _pools_directions() -> bool:
    """Releases of MedPy differ in this, so ask the one that is installed."""
    if _HOST not in sys.modules:  # importing MedPy takes most of a second
        from importlib.metadata import distributions

        if any(found.version in _POOLING_RELEASES for found in distributions(name="medpy")):
            return True
    pooled = HostFunction(_HOST, "assd").call(np.array([[1, 0, 0]]), np.array([[1, 1, 1]]))
    return bool(pooled == 0.75)


def _masks(result: Any, reference: Any) -> tuple[Bools, Bools]:
    if not all(
        type(mask) is np.ndarray and mask.dtype.kind in "biuf" for mask in (result, reference)
    ):
        raise Unusual("masks that are not NumPy arrays of numbers")
    if result.shape != reference.shape or not (result.ndim and result.size):
        raise Unusual("masks of different shapes, or of no pixels")
    return result.astype(bool, copy=False), reference.astype(bool, copy=False)


def _distances(
    result: Any, reference: Any, voxelspacing: Any, connectivity: Any
) -> tuple[Floats, Floats]:
    predicted, true = _masks(result, reference)
    if predicted.ndim != 2:
        raise Unusual("masks that are not two-dimensional")
    if not isinstance(connectivity, int | np.integer) or connectivity != 1:
        raise Unusual("another connectivity")
    if max(predicted.shape) > MAX_SIDE:
        raise Unusual("very large masks")
    check_worth_loading(_SECONDS_PER_PIXEL * predicted.size, is_host_loaded=_HOST in sys.modules)
    regions = Masks([predicted, true], n_threads=1)._regions
    there, back = edge_distances(regions.one(0), regions.one(1), _spacing(voxelspacing))
    if not len(there):
        raise Unusual("an empty mask")
    return there, back


def _spacing(given: Any) -> Floats:
    try:
        if np.shape(given) in ((), (2,)) and not isinstance(given, Mapping | str):
            pairs = spacing_by_row(1 if given is None else np.asarray(given), None, 1)
            return pairs.ravel()
    except ValueError:
        pass
    raise Unusual("a spacing that is not one or two positive numbers")
