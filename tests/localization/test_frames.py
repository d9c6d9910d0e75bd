"""Maps, masks and boxes on a resized, padded or cropped image."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastcxr as fx
from fastcxr.localization.metrics.row_picture import picture
from tests.localization.test_small_maps import METHODS
from tests.reference import localization as reference

SIZE = (40, 80)
TRUTH = fx.Boxes([[16, 8, 48, 32]], format="xyxy", image="a", label="Mass")
INSIDE = reference.paint(TRUTH.xyxy, SIZE)

# Each frame, where its input lies on the image, and the input's sides.
FRAMES = [
    (fx.Frame(resize=(10, 10)), (0, 0, 80, 40), (10, 10)),
    (fx.Frame(resize=20, crop=16), (24, 4, 56, 36), (16, 16)),
    (fx.Frame(resize=20, pad=True), (0, -20, 80, 60), (20, 20)),
    (fx.Frame(pad=True), (0, -20, 80, 60), (80, 80)),
    (fx.Frame(resize=(10, 30), pad=True), (-20, 0, 100, 40), (10, 30)),
    (fx.Frame(resize=20, pad=True, crop=16), (8, -12, 72, 52), (16, 16)),
]


def aligned(cam, window, *method):
    """The enlarged map on the image, with NaN where it is not."""
    left, top, right, bottom = np.add(window, 50)
    canvas = np.full((200, 200), np.nan)
    canvas[top:bottom, left:right] = reference.enlarge(cam, (bottom - top, right - left), *method)
    return canvas[50:90, 50:130]


@pytest.mark.parametrize(("frame", "window", "sides"), FRAMES)
@pytest.mark.parametrize("method", METHODS)
def test_maps(frame, window, sides, method):
    options = {
        "frame": frame,
        "image_size": SIZE,
        "interpolation": method[0],
        "align_corners": method[1],
    }
    for shape in [(5, 6), sides]:
        cam = np.random.default_rng(0).normal(size=shape)
        image = aligned(cam, window, *method)
        low, high = np.nanmin(image), np.nanmax(image)  # the padding has no say in the scaling
        mask = image > low + 0.61 * (high - low)
        overlap = fx.cam_overlap(TRUTH, [cam], threshold=0.61, **options)
        assert overlap.iou[0] == pytest.approx(reference.iou(INSIDE, mask))
        scene = picture(overlap, [cam], 0)
        assert_allclose(scene.heat, image, atol=1e-12)
        assert_array_equal(scene.predicted_mask, mask)
        assert image[scene.peak[::-1]] == pytest.approx(high)
        contrast = fx.cnr(TRUTH, [cam], signed=True, **options)
        assert contrast.value == pytest.approx(reference.cnr(image, INSIDE))


def test_a_perfect_letterboxed_prediction_scores_one():
    frame, seen = fx.Frame(resize=20, pad=True), np.zeros((20, 20), bool)
    seen[7:13, 4:12] = True
    box = fx.Boxes([[4, 7, 12, 13]], format="xyxy", image="a")
    fractions = fx.Boxes(box.coords / 20, format="xyxy", image="a", normalized=True)
    for overlap in [
        fx.cam_overlap(TRUTH, [seen], frame=frame, image_size=SIZE, interpolation="nearest"),
        fx.mask_overlap([INSIDE], [seen], frame=frame),
        fx.mask_overlap([INSIDE], [reference.run_lengths(seen)], frame=frame),
        fx.box_overlap(TRUTH, box, frame=frame, image_size=SIZE),
        fx.box_overlap(TRUTH, fractions, frame=frame, image_size=SIZE),
    ]:
        assert overlap.iou[0] == pytest.approx(1)
        assert "padded" in overlap.mean_iou().methods()


@pytest.mark.parametrize(("frame", "window", "sides"), FRAMES)
def test_boxes_in_both_directions(frame, window, sides):
    corners = np.array([[30.0, 10, 50, 30]])
    there = frame.to_model(fx.Boxes(corners, format="xyxy", score=0.5), SIZE)
    corner, span = np.tile(window[:2], 2), np.tile(np.subtract(window[2:], window[:2]), 2)
    assert_allclose(there.xyxy, (corners - corner) / span * np.tile(sides[::-1], 2))
    back = frame.to_image(there, SIZE)
    assert_allclose(back.xyxy, corners)
    assert back.score.tolist() == [0.5]


def test_the_truth_may_follow_the_crop():
    corners = [[10, 0, 30, 40], [0, 0, 21, 40], [0, 0, 10, 10]]  # a half, 1/21 and none is seen
    truth = fx.Boxes(corners, format="xyxy", image=list("abc"))
    found = fx.Boxes([[0, 0, 10, 40]] * 3, format="xyxy", image=list("abc"))
    masks = [reference.paint(found.xyxy, (40, 40))] * 3
    for score, predicted in [
        (fx.box_overlap, found),
        (fx.mask_overlap, masks),
        (fx.cam_overlap, masks),
    ]:
        whole, cropped = (
            score(
                truth, predicted, image_size=SIZE, frame=fx.Frame(crop=40, min_visible=share)
            ).mean_iou()
            for share in (None, 0.1)
        )
        assert whole.value == pytest.approx((0.5 + 1 / 30) / 3)
        assert (cropped.value, cropped.n_rows) == (1, 1)
    assert fx.Frame(crop=40, min_visible=0.1).to_model(truth, SIZE).image.tolist() == ["a"]


def test_resize_and_crop_are_short_for_a_frame():
    cam = np.random.default_rng(0).random((1, 4, 4))
    short = fx.cam_overlap(TRUTH, cam, image_size=SIZE, resize=20, crop=16)
    long = fx.cam_overlap(TRUTH, cam, image_size=SIZE, frame=fx.Frame(resize=20, crop=16))
    assert (short.iou, short.settings) == (long.iou, long.settings)


def test_mistakes():
    frame = fx.Frame(resize=20, crop=16)
    for call, message in [
        (lambda: fx.Frame(resize=(1, 2, 3)), "one side"),
        (lambda: fx.Frame(crop=0.5), "whole number"),
        (lambda: fx.Frame(min_visible=10), "fraction"),
        (lambda: fx.cam_overlap(TRUTH, [INSIDE], frame={"crop": 3}), "fx.Frame"),
        (lambda: fx.cam_overlap(TRUTH, [INSIDE], frame=frame), "image_size"),
        (lambda: fx.cam_overlap(TRUTH, [INSIDE], frame=frame, crop=3), "short for"),
        (lambda: fx.box_overlap(TRUTH, TRUTH, frame=frame), "image_size"),
        (
            lambda: fx.box_overlap(TRUTH, TRUTH, frame=frame, image_size=SIZE),
            "far outside the model",
        ),
    ]:
        with pytest.raises(fx.InputError, match=message):
            call()
    with pytest.raises(fx.InputError, match="as large as its image"):
        fx.cam_overlap(TRUTH, [INSIDE], frame=frame, image_size=SIZE)
