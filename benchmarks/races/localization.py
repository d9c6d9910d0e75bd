"""Maps against boxes on images of 1024 x 1024: small ones that are enlarged, and full-size ones."""

import functools
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import fastcxr as fx
from benchmarks.race import Entry, Peer, Race, against_one_thread

SIDE, N_SMALL, N_FULL_SIZE, N_STORED = 1024, 984, 256, 1024
NINE = np.arange(1, 10) / 10
MAX_HEAP = 300e6


def study(n, side):
    """Whole-pixel boxes as xyxy, and for each a map: a blob near the box, on noise."""
    rng = np.random.default_rng(0)
    size = rng.integers(60, 500, (n, 2))
    corner = rng.integers(0, SIDE - size)
    nodes = (np.arange(side) + 0.5) * SIDE / side
    aim, spread = rng.normal(corner + size / 2, 70), 0.35 * size + 40
    bells = np.exp(-0.5 * ((nodes - aim[..., None]) / spread[..., None]) ** 2).astype(np.float32)
    maps = rng.random((n, side, side), np.float32)
    for one, (across, down) in zip(maps, bells, strict=True):
        one *= 0.25
        one += down[:, None] * across
    return np.hstack([corner, corner + size]), maps


def ious(corners, maps, n_threads, **options):
    overlap = fx.cam_overlap(fx.Boxes(corners, format="xyxy"), maps, n_threads=n_threads, **options)
    return np.array([overlap.at(threshold).iou for threshold in overlap.thresholds])


def iou_of(mask, box):
    x0, y0, x1, y1 = box
    shared = np.count_nonzero(mask[y0:y1, x0:x1])
    return shared / (np.count_nonzero(mask) + (x1 - x0) * (y1 - y0) - shared)


def on_two_threads(work, *arrays):
    with ThreadPoolExecutor(2) as pool:
        halves = pool.map(work, *(np.array_split(array, 2) for array in arrays))
        return np.concatenate(list(halves))


def same_ious(ours, theirs):
    # OpenCV works in float32, so a few pixels at the cut fall on its other side.
    np.testing.assert_allclose(ours[0], theirs, rtol=0, atol=1e-3)


def small_maps(side, goal):
    import cv2

    corners, maps = study(N_SMALL, side)

    def opencv(corners, maps):
        """With buffers that are reused, and the cut scaled in place of the image."""
        image, mask = np.empty((SIDE, SIDE), np.float32), np.empty((SIDE, SIDE), bool)
        found = []
        for box, cam in zip(corners, maps, strict=True):
            cv2.resize(cam, (SIDE, SIDE), image)
            low, high = image.min(), image.max()
            found.append(iou_of(np.greater(image, low + (high - low) / 2, out=mask), box))
        return found

    def two_loops():
        cv2.setNumThreads(1)
        try:
            return on_two_threads(opencv, corners, maps)
        finally:
            cv2.setNumThreads(-1)

    return Race(
        functools.partial(ious, corners, maps, image_size=SIDE),
        [
            Peer("OpenCV and NumPy", lambda: opencv(corners, maps), same_ious, goal),
            Peer("OpenCV and NumPy, a loop on each thread", two_loops, same_ious, goal),
        ],
    )


def reading(maps, agrees, goal):
    """The least that any method must do: look at every value once."""

    def maxima(part):
        return part.view(np.int32).reshape(len(part), -1).max(axis=1)

    return Peer("only reading them", lambda: on_two_threads(maxima, maps), agrees, goal)


def check_some(corners, maps, ours, maxima):
    assert len(maxima) == ours.shape[1] == len(maps)
    expected = [iou_of(one > 0.5, box) for box, one in zip(corners[::32], maps[::32], strict=True)]
    np.testing.assert_array_equal(ours[0, ::32], expected)


def full_size():
    corners, maps = study(N_FULL_SIZE, SIDE)

    def numpy(corners, maps):
        return [iou_of(one > 0.5, box) for box, one in zip(corners, maps, strict=True)]

    return Race(
        functools.partial(ious, corners, maps, normalize=None),
        [
            reading(maps, functools.partial(check_some, corners, maps), 0.9),
            Peer("NumPy", lambda: on_two_threads(numpy, corners, maps), same_ious),
        ],
    )


def nine_thresholds(normalize):
    ours = functools.partial(ious, *study(N_FULL_SIZE, SIDE), normalize=normalize)

    def same_middle(nine, one):
        np.testing.assert_array_equal(nine[4], one[0])

    return Race(
        functools.partial(ours, threshold=NINE),
        [Peer("fastcxr at one threshold", lambda: ours(2), same_middle, 1 / 2.5)],
    )


def long_job():
    ours = functools.partial(ious, *study(10 * N_SMALL, 32), image_size=SIDE, threshold=NINE)
    return against_one_thread(ours)


def memory_mapped():
    corners, some = study(32, SIDE)
    corners = np.tile(corners, (N_STORED // len(some), 1))
    # The mapping outlives the file's name, so nothing is left behind however the run ends.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "maps.raw")
        with path.open("wb") as file:
            for _ in range(N_STORED // len(some)):
                some.tofile(file)
        maps = np.memmap(path, np.float32, "r", shape=(N_STORED, SIDE, SIDE))
    ours = functools.partial(ious, corners, maps, normalize=None)

    def right_and_in_place(found, maxima):
        check_some(corners, maps, found, maxima)
        tracemalloc.start()
        ours(2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < MAX_HEAP

    return Race(ours, [reading(maps, right_and_in_place, None)])


RACES = [
    Entry("984 maps of 7 x 7, enlarged to 1024 x 1024", lambda: small_maps(7, 60)),
    Entry("984 maps of 32 x 32, enlarged to 1024 x 1024", lambda: small_maps(32, 20)),
    Entry("9,840 maps of 32 x 32 at nine thresholds", long_job),
    Entry("256 float32 maps of 1024 x 1024, cut raw", full_size),
    Entry("Those maps at nine raw thresholds", lambda: nine_thresholds(None)),
    Entry("Those maps at nine min-max scaled thresholds", lambda: nine_thresholds("minmax")),
    Entry("A memory-mapped stack of 4 GiB", memory_mapped),
]
