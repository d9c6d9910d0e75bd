"""Every way of keeping maps gives each box its own map, and reads only a few at a time."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastcxr as fx
from tests.conftest import optional
from tests.reference import localization as reference

IMAGES, LABELS = np.array([f"im{i}" for i in range(11)]), np.array(["Mass", "Edema", "Nodule"])

_random = np.random.default_rng(0)
CAMS = _random.random((11, 3, 9, 8), np.float32)
IMAGE, LABEL = _random.integers(0, 11, 25), _random.integers(0, 3, 25)
CORNERS = np.hstack([_random.uniform(0, 3, (25, 2)), _random.uniform(5, 8, (25, 2))])
TRUTH = fx.Boxes(CORNERS, format="xyxy", image=IMAGES[IMAGE], label=LABELS[LABEL])
STORES = ["memory-mapped", "hdf5", "chunked hdf5", "zarr", "dask"]


def expected(size):
    return [
        reference.iou(
            reference.paint([box], size), reference.scale(reference.enlarge(cam, size)) > 0.5
        )
        for box, cam in zip(CORNERS, CAMS[IMAGE, LABEL], strict=True)
    ]


@pytest.fixture
def store(tmp_path, request):
    def stored(kind, maps, chunks):
        if kind == "memory-mapped":
            np.save(tmp_path / "maps.npy", maps)
            return np.load(tmp_path / "maps.npy", mmap_mode="r")
        if "hdf5" in kind:
            file = optional("h5py").File(tmp_path / "maps.h5", "w")
            request.addfinalizer(file.close)
            return file.create_dataset("maps", data=maps, chunks=None if kind == "hdf5" else chunks)
        array = optional("zarr").create_array(tmp_path / "maps", data=maps, chunks=chunks)
        return array if kind == "zarr" else optional("dask.array").from_zarr(array)

    return stored


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.parametrize("chunks", [(4, 2, 5, 8), (1, 3, 9, 8)])
def test_stored_stacks(store, kind, chunks):
    stack = store(kind, CAMS, chunks)
    for size in [(9, 8), (14, 11)]:
        overlap = fx.cam_overlap(TRUTH, stack, images=IMAGES, labels=LABELS, image_size=size)
        assert_array_equal(overlap.iou, expected(size))


@pytest.mark.parametrize("kind", STORES)
def test_a_stored_stack_is_never_loaded_whole(store, kind):
    maps = np.zeros((160, 512, 512), np.float32)
    maps[:, :256] = 1
    stack = store(kind, maps, (2, 512, 512))
    truth = fx.Boxes([[0, 0, 512, 512]] * len(maps), format="xyxy")
    fx.cam_overlap(truth[:2], stack[:2])
    tracemalloc.start()
    overlap = fx.cam_overlap(truth, stack, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (overlap.iou == 0.5).all()
    assert peak < maps.nbytes / 4


def test_stacks_in_memory():
    pairs = {(IMAGES[i], LABELS[c]): CAMS[i, c] for i, c in np.ndindex(11, 3)}
    nested = {image: dict(zip(LABELS, CAMS[i], strict=True)) for i, image in enumerate(IMAGES)}
    axes = {"images": IMAGES, "labels": LABELS}
    flat = {"images": np.repeat(IMAGES, 3), "labels": np.tile(LABELS, 11)}
    for cams, names in [
        (CAMS, axes),
        (np.asfortranarray(CAMS), axes),
        (CAMS.astype(">f8"), axes),
        (list(CAMS), axes),
        (CAMS[::-1, ::-1], {"images": IMAGES[::-1], "labels": LABELS[::-1]}),
        (CAMS.reshape(33, 9, 8), flat),
        (CAMS[IMAGE], {"labels": LABELS}),
        (CAMS[IMAGE, LABEL][:, None], {}),
        (dict(zip(IMAGES, CAMS, strict=True)), {"labels": LABELS}),
        (pairs, {}),
        (nested, {}),
    ]:
        assert_array_equal(fx.cam_overlap(TRUTH, cams, **names).iou, expected((9, 8)))


def test_a_tensor_that_needs_gradients():
    cams = optional("torch").tensor(CAMS, requires_grad=True)
    overlap = fx.cam_overlap(TRUTH, cams, images=IMAGES, labels=LABELS)
    assert_array_equal(overlap.iou, expected((9, 8)))


def test_threads_and_progress_change_nothing():
    cams, seen = _random.random((600, 32, 32)), []
    truth = fx.Boxes([[100, 100, 700, 900]] * 600, format="xyxy")
    alone = fx.cam_overlap(truth, cams, image_size=1024, n_threads=1)
    shared = fx.cam_overlap(
        truth, cams, image_size=1024, n_threads=3, progress=lambda *step: seen.append(step)
    )
    assert_array_equal(shared.iou, alone.iou)
    assert seen == sorted(seen)
    assert seen[-1] == (600, 600)


def test_enlarged_noise_is_counted_like_its_pixels():
    size, noise = (61, 333), np.random.default_rng(1).random((3, 20, 90))
    corners = [[0, 0, 333, 61], [17, 5, 301, 40], [50, 9, 50, 30]]
    overlap = fx.cam_overlap(fx.Boxes(corners, format="xyxy"), noise, image_size=size)
    for row, (x0, y0, x1, y1) in enumerate(corners):
        mask = reference.scale(reference.enlarge(noise[row], size)) > 0.5
        assert overlap.predicted_area[row] == mask.sum()
        assert overlap.intersection[row] == mask[y0:y1, x0:x1].sum()
