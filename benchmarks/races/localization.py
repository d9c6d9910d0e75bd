"""Maps and masks on images of 1024 x 1024: small ones that are enlarged, and full-size ones."""

import functools
import os
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import fastcxr as fx
from benchmarks.race import Entry, Peer, Race, against_one_thread

SIDE, N_SMALL, N_FULL_SIZE, N_STORED = 1024, 984, 256, 1024
NINE = np.arange(1, 10) / 10
N_PAIRS, N_FILES, N_BOXES = 200, 100, 100_000
MAX_HEAP = 300e6
SLOW_SHARE = 8  # a peer that takes seconds does every eighth map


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


def small_maps(side, goal, returned_side=None):
    """Grad-CAM libraries return a small map enlarged to the model's input, `returned_side`."""
    import cv2

    corners, maps = study(N_SMALL, side)
    if returned_side:
        maps = np.stack([cv2.resize(cam, (returned_side, returned_side)) for cam in maps])

    def opencv(corners, maps):
        """With buffers that are reused, and the cut scaled in place of the image."""
        image, mask = np.empty((SIDE, SIDE), np.float32), np.empty((SIDE, SIDE), bool)
        found = []
        for box, cam in zip(corners, maps, strict=True):
            cv2.resize(cam, (SIDE, SIDE), image)
            low, high = image.min(), image.max()
            found.append(iou_of(np.greater(image, low + (high - low) / 2, out=mask), box))
        return found

    two_goal = None if returned_side else goal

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
            Peer("OpenCV and NumPy, a loop on each thread", two_loops, same_ious, two_goal),
        ],
    )


def contrast(corners, maps, n_threads, **options):
    return fx.cnr(fx.Boxes(corners, format="xyxy"), maps, n_threads=n_threads, **options).value


def enlarged(corners, maps):
    """Each map at the image's size, and its box as a mask, in buffers that are reused."""
    import cv2

    image, inside = np.empty((SIDE, SIDE), np.float32), np.empty((SIDE, SIDE), bool)
    for (x0, y0, x1, y1), cam in zip(corners, maps, strict=True):
        inside[:] = False
        inside[y0:y1, x0:x1] = True
        yield cv2.resize(cam, (SIDE, SIDE), image), inside, np.s_[y0:y1, x0:x1]


def contrast_by_masks(image, inside, _):
    true, rest = image[inside], image[~inside]
    return abs(true.mean() - rest.mean()) / np.sqrt(true.var() + rest.var())


def contrast_by_sums(image, _, box):
    """The fastest that we could write: the rest is the whole image less the box."""
    import cv2

    def sums(part):
        mean, deviation = (moment.item() for moment in cv2.meanStdDev(part))
        return part.size * np.array([1, mean, deviation**2 + mean**2])

    true = sums(image[box])
    n, total, squares = np.column_stack([true, sums(image) - true])
    return abs(np.diff(total / n)[0]) / np.sqrt((squares / n - (total / n) ** 2).sum())


def small_map_contrast(side):
    corners, maps = study(N_SMALL, side)
    some = corners[::SLOW_SHARE], maps[::SLOW_SHARE]

    def peer(of_one):
        return lambda: np.mean([of_one(*laid) for laid in enlarged(*some)])

    def agrees(_, theirs):
        np.testing.assert_allclose(contrast(*some, 1, image_size=SIDE), theirs, rtol=1e-4)

    return Race(
        functools.partial(contrast, corners, maps, image_size=SIDE),
        [
            Peer("OpenCV and NumPy", peer(contrast_by_masks), agrees, 50, SLOW_SHARE),
            Peer("OpenCV's meanStdDev", peer(contrast_by_sums), agrees, None, SLOW_SHARE),
        ],
    )


def small_map_pixels(side, metric):
    corners, maps = study(N_SMALL, side)
    some = corners[::SLOW_SHARE], maps[::SLOW_SHARE]

    def ours(corners, maps, n_threads):
        truth = fx.Boxes(corners, format="xyxy")
        return metric(truth, maps, image_size=SIDE, n_threads=n_threads).value

    def histograms():
        every, true = np.zeros((2, 256))
        for image, _, box in enlarged(*some):
            ends = image.min(), image.max()
            every += np.histogram(image, 256, ends)[0]
            true += np.histogram(image[box], 256, ends)[0]
        found, tried = np.cumsum(true[::-1]), np.cumsum(every[::-1])
        if metric is fx.pixel_average_precision:
            return true[::-1] @ (found / tried) / found[-1]
        return (every - true)[::-1] @ (found - true[::-1] / 2) / found[-1] / (tried - found)[-1]

    def agrees_in_flat_memory(_, theirs):
        np.testing.assert_allclose(ours(*some, 1), theirs, atol=1e-3)
        assert heap_of(lambda: ours(corners, maps, 2)) < MAX_HEAP / 10

    peer = Peer("OpenCV with np.histogram", histograms, agrees_in_flat_memory, 8, SLOW_SHARE)
    return Race(functools.partial(ours, corners, maps), [peer])


def heap_of(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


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


def full_size_contrast():
    corners, maps = study(N_FULL_SIZE, SIDE)

    def agrees(ours, maxima):
        theirs = [contrast_by_sums(*laid) for laid in enlarged(corners, maps)]
        np.testing.assert_allclose((ours, len(maxima)), (np.mean(theirs), len(maps)), rtol=1e-4)

    return Race(functools.partial(contrast, corners, maps), [reading(maps, agrees, 0.9)])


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
        assert heap_of(lambda: ours(2)) < MAX_HEAP

    return Race(ours, [reading(maps, right_and_in_place, None)])


def organs(seed):
    """Label maps of two lungs and a heart. Ten are drawn, and the others are those, shifted."""
    rng = np.random.default_rng(seed)
    y, x = (axis / SIDE for axis in np.ogrid[:SIDE, :SIDE])
    drawn = np.zeros((10, SIDE, SIDE), np.uint8)
    shapes = [(0.3, 0.5, 0.15, 0.33), (0.7, 0.5, 0.15, 0.33), (0.55, 0.65, 0.15, 0.12)]
    for one in drawn:
        for index, shape in enumerate(shapes, 1):
            middle_x, middle_y, across, down = rng.normal(shape, 0.015)
            one[((x - middle_x) / across) ** 2 + ((y - middle_y) / down) ** 2 < 1] = index
    return np.concatenate([np.roll(drawn, shift, axis=2) for shift in range(N_PAIRS // 10)])


def dice_of(true, predicted):
    both = np.count_nonzero(true) + np.count_nonzero(predicted)
    return 2 * np.count_nonzero(true & predicted) / both


def against_loop(ours, loop, goal):
    peer = Peer("a loop of np.count_nonzero", loop, np.testing.assert_allclose, goal)
    return Race(lambda n_threads: ours(n_threads=n_threads).dice, [peer])


def boolean_masks():
    truth, masks = organs(0) > 0, organs(1) > 0
    ours = functools.partial(fx.mask_overlap, truth, masks)
    return against_loop(ours, lambda: list(map(dice_of, truth, masks)), 1.7)


def listed_masks():
    truth, masks = ([one > 0 for one in organs(seed)] for seed in (0, 1))
    ours = functools.partial(fx.mask_overlap, truth, masks)
    return against_loop(ours, lambda: list(map(dice_of, truth, masks)), 1)


def noisy_masks():
    truth, masks = np.random.default_rng(0).integers(0, 2, (2, N_PAIRS, SIDE, SIDE), bool)
    ours = functools.partial(fx.mask_overlap, truth, masks)
    return against_loop(ours, lambda: list(map(dice_of, truth, masks)), 1)


def mask_folders(suffix):
    """Two folders that are in the operating system's cache, for us and for the peers."""
    import cv2
    from PIL import Image

    temporary = tempfile.TemporaryDirectory()
    for name, seed in [("true", 0), ("predicted", 1)]:
        Path(temporary.name, name).mkdir()
        for number, organ in enumerate(organs(seed)[:N_FILES]):
            path = Path(temporary.name, name, f"image{number:03}{suffix}")
            if suffix == ".npy":
                np.save(path, organ > 0)
            else:
                Image.fromarray((organ > 0) * np.uint8(255)).save(path)

    def folders():  # which keeps them for as long as the race lives
        return [Path(temporary.name, name) for name in ("true", "predicted")]

    def ours(n_threads):
        with mock.patch.dict(os.environ, FASTCXR_NUM_THREADS=str(n_threads)):
            return fx.mask_overlap(*map(fx.io.read_masks, folders())).dice

    def loop(read):
        return list(map(dice_of, *(map(read, sorted(one.iterdir())) for one in folders())))

    readers = {"np.load": np.load}
    if suffix == ".png":
        readers = {
            "Pillow": lambda path: np.asarray(Image.open(path)),
            "OpenCV": lambda path: cv2.imread(str(path), cv2.IMREAD_GRAYSCALE),
        }
    peers = [
        Peer(f"a loop of {name}", functools.partial(loop, read), np.testing.assert_allclose, 1)
        for name, read in readers.items()
    ]
    return Race(ours, peers)


def box_pairs():
    true, found = (study(N_BOXES, 1)[0] + shift for shift in (0.0, 12.5))
    boxes = [fx.Boxes(corners, format="xyxy") for corners in (true, found)]

    def numpy():
        sides = np.minimum(true[:, 2:], found[:, 2:]) - np.maximum(true[:, :2], found[:, :2])
        shared = sides.clip(min=0).prod(axis=1)
        areas = sum((corners[:, 2:] - corners[:, :2]).prod(axis=1) for corners in (true, found))
        return shared / (areas - shared)

    peer = Peer("NumPy", numpy, np.testing.assert_allclose, 1)
    return Race(lambda _: fx.box_overlap(*boxes).iou, [peer])


def label_maps():
    truth, masks, classes = organs(0), organs(1), [1, 2, 3]

    def loop():
        pairs = zip(truth, masks, strict=True)
        return [dice_of(true == k, mask == k) for true, mask in pairs for k in classes]

    return against_loop(functools.partial(fx.mask_overlap, truth, masks, classes=classes), loop, 5)


def probabilities_against_masks():
    truth = organs(0) > 0
    maps = (organs(1) > 0) * np.float32(0.45)
    maps += np.random.default_rng(0).random((SIDE, SIDE), np.float32) * np.float32(0.55)
    ours = functools.partial(fx.cam_overlap, truth, maps, normalize=None)
    return against_loop(ours, lambda: list(map(dice_of, truth, (one > 0.5 for one in maps))), 1.3)


def masks_against_boxes():
    corners, masks = study(N_PAIRS, 1)[0], (organs(1) > 0) * np.uint8(255)

    def ours(n_threads):
        return fx.mask_overlap(fx.Boxes(corners, format="xyxy"), masks, n_threads=n_threads)

    def loop():
        return [2 * iou / (1 + iou) for iou in map(iou_of, masks, corners)]

    return against_loop(ours, loop, 1)


def max_box_accuracy():
    import cv2

    corners, maps = study(N_SMALL, 7)
    some = corners[:1], maps[:1]

    def ours(corners, maps, n_threads):
        truth = fx.Boxes(corners, format="xyxy")
        return fx.max_box_accuracy(truth, maps, image_size=SIDE, n_threads=n_threads).value

    def contours():
        """The best IoU over the cuts, by Choe's method."""
        [(image, inside, _)] = enlarged(*some)
        grey = ((image - image.min()) / np.ptp(image) * 255).astype(np.uint8)
        best = 0.0
        for level in range(255):
            mask = (grey > level).view(np.uint8)
            found = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            x, y, width, height = cv2.boundingRect(max(found, key=cv2.contourArea))
            best = max(best, iou_of(inside, (x, y, x + width, y + height)))
        return best

    def agrees(_, best):
        truth = fx.Boxes(some[0], format="xyxy")
        for margin, hits in [(-0.01, 1), (0.01, 0)]:
            options = {"image_size": SIDE, "iou_thresholds": best + margin}
            assert fx.max_box_accuracy(truth, some[1], **options).value == hits

    peer = Peer("OpenCV's contours", contours, agrees, 20, N_SMALL)
    return Race(functools.partial(ours, corners, maps), [peer])


RACES = [
    Entry("Dice of 200 pairs of boolean masks of 1024 x 1024", boolean_masks),
    Entry("Those masks as lists of separate arrays", listed_masks),
    Entry("Dice of 200 pairs of masks of pure noise", noisy_masks),
    Entry("Dice of two folders of 100 .npy masks", lambda: mask_folders(".npy")),
    Entry("Dice of two folders of 100 PNG masks", lambda: mask_folders(".png")),
    Entry("IoU of 100,000 pairs of boxes, already in `Boxes`", box_pairs),
    Entry("Dice of 200 pairs of label maps of three classes", label_maps),
    Entry("Dice of 200 float32 maps against true masks", probabilities_against_masks),
    Entry("Dice of 200 uint8 masks against boxes", masks_against_boxes),
    Entry("984 maps of 7 x 7, enlarged to 1024 x 1024", lambda: small_maps(7, 60)),
    Entry("984 maps of 32 x 32, enlarged to 1024 x 1024", lambda: small_maps(32, 20)),
    Entry("984 Grad-CAM maps of 224 x 224, against boxes at 1024", lambda: small_maps(7, 6, 224)),
    Entry("MaxBoxAcc of 984 maps of 7 x 7", max_box_accuracy),
    Entry("9,840 maps of 32 x 32 at nine thresholds", long_job),
    Entry("CNR of 984 maps of 7 x 7", lambda: small_map_contrast(7)),
    Entry("CNR of 984 maps of 32 x 32", lambda: small_map_contrast(32)),
    *(
        Entry(
            f"{name} of 984 maps of {side} x {side}",
            functools.partial(small_map_pixels, side, metric),
        )
        for name, metric in {
            "Pixel AUROC": fx.pixel_auroc,
            "PxAP": fx.pixel_average_precision,
        }.items()
        for side in (7, 32)
    ),
    Entry("256 float32 maps of 1024 x 1024, cut raw", full_size),
    Entry("Those maps at nine raw thresholds", lambda: nine_thresholds(None)),
    Entry("Those maps at nine min-max scaled thresholds", lambda: nine_thresholds("minmax")),
    Entry("CNR of those maps", full_size_contrast),
    Entry("A memory-mapped stack of 4 GiB", memory_mapped),
]
