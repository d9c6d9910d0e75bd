"""Boxes that were predicted on a padded or cropped image, against boxes that are moved by hand."""

import numpy as np
import pytest

import fastcxr as fx
from fastcxr.io import read_boxes

_random = np.random.default_rng(0)
N, SIZE = 60, (400, 800)
NAMES = {"image": np.arange(N) // 2, "label": ["Edema", "Mass"] * (N // 2)}
CORNER = _random.uniform([5, 5], [640, 240], (N, 2))
TRUE = np.hstack([CORNER, CORNER + _random.uniform(60, 150, (N, 2))])
FOUND, SCORE = TRUE + _random.uniform(-5, 9, (N, 4)), _random.random(N)
METRICS = [
    fx.mean_average_precision,
    fx.mean_average_recall,
    fx.froc,
    fx.rsna_score,
    fx.grounding_iou,
]


def boxes(corners, **more):
    return fx.Boxes(corners, format="xyxy", **NAMES, **more)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("side", [1, 200])
def test_a_letterbox(metric, side):
    seen = boxes(
        (FOUND + np.array([0, 200, 0, 200])) / 800 * side, score=SCORE, normalized=side == 1
    )
    score = metric(boxes(TRUE), seen, frame=fx.Frame(resize=200, pad=True), image_size=SIZE)
    expected = metric(boxes(TRUE), boxes(FOUND, score=SCORE), image_size=SIZE).value
    assert 0 < score.value == pytest.approx(expected)
    assert "padded" in score.methods()


@pytest.mark.parametrize("metric", METRICS)
def test_the_central_square_of_chex(metric):
    true, found = ((corners - np.array([200, 0, 200, 0])) / 400 for corners in (TRUE, FOUND))
    inside, seen = true.clip(0, 1), boxes(found.clip(0, 1), score=SCORE, normalized=True)
    kept = (inside[:, 2] - inside[:, 0]) / (true[:, 2] - true[:, 0]) >= 0.1
    frame = fx.Frame(resize=224, crop=224, min_visible=0.1)
    score = metric(boxes(TRUE), seen, frame=frame, image_size=SIZE)
    by_hand = metric(boxes(inside, normalized=True)[kept], seen, images=range(N // 2))
    assert 0 < score.value == pytest.approx(by_hand.value)
    assert f"Left out {(~kept).sum()} of the {N}" in score.notes[0]


def test_no_finding_lies_in_no_frame():
    names = {"format": "xyxy", "image": ["a", "b"], "label": ["Mass", "No finding"]}
    truth = fx.Boxes([[200, 0, 600, 400], [0, 0, 1, 1]], **names)
    found = fx.Boxes([[0, 0, 100, 100], [0, 0, 1, 1]], score=[0.5, 0.9], **names)
    for share in (None, 0.1):
        options = {"frame": fx.Frame(resize=100, crop=100, min_visible=share), "image_size": SIZE}
        assert fx.mean_average_precision(truth, found, protocol="vinbigdata", **options).value == 1
    with pytest.raises(fx.InputError, match="image_size"):
        fx.froc(truth, found, frame=fx.Frame(crop=100))


@pytest.mark.parametrize("metric", METRICS)
def test_padding_is_not_scored_when_the_truth_follows_the_frame(metric):
    names = {"format": "xyxy", "image": "a"}
    truth = fx.Boxes([[0, 0, 400, 200]], **names)
    found = fx.Boxes([[0, 0, 200, 200]], score=0.9, **names)  # its upper half is padding
    frame = fx.Frame(resize=400, pad=True, min_visible=0.1)
    assert metric(truth, found, frame=frame, image_size=SIZE).value == 1


@pytest.mark.parametrize("share", [None, 0.1])
def test_boxes_on_another_scale_than_the_input(share):
    def score(corners):
        frame = fx.Frame(resize=200, crop=200, min_visible=share)
        return fx.froc(boxes(TRUE), boxes(corners, score=SCORE), frame=frame, image_size=SIZE)

    for corners, message in [(FOUND, "far outside"), (FOUND / 800, "normalized=True")]:
        with pytest.raises(fx.InputError, match=message):
            score(corners)
    with pytest.raises(fx.InputError, match="well past the edge"):
        score(FOUND / 3)
    with pytest.warns(fx.FastcxrWarning, match="smaller copy"):
        score(FOUND / 10)


def test_the_size_may_be_one_side_or_come_from_the_file(tmp_path):
    path = tmp_path / "truth.csv"
    path.write_text("image,x1,y1,x2,y2,image_height,image_width\na,100,100,300,300,400,400")
    truth = read_boxes(path)
    found = fx.Boxes([[0, 0, 20, 10]], format="xyxy", image="a", score=0.9)
    frame = fx.Frame(resize=40, crop=20)
    assert fx.grounding_iou(truth, found, frame=frame).value == 0.5
    assert fx.grounding_iou(truth.boxes, found, frame=frame, image_size=400).value == 0.5


@pytest.mark.parametrize("size", [(3056, 2544), (2021, 2500), (1024, 1024)])
def test_the_central_square_is_cut_in_the_images_own_pixels(size):
    side = min(size)
    margins = np.tile((np.array(size[::-1]) - side) / 2, 2)
    true = np.array([[700.0, 800, 725, 825]])
    seen = fx.Boxes((true - margins) / side * 224, format="xyxy")
    assert fx.Frame(resize=224, crop=224).to_image(seen, size).xyxy == pytest.approx(true)


def test_either_order_of_cropping_and_resizing_can_be_named():
    def window(side, **frame):
        whole = fx.Boxes([[0, 0, side, side]], format="xyxy")
        return fx.Frame(crop=side, **frame).to_image(whole, (3056, 2544)).xyxy[0]

    # torchvision makes the image 269 x 224, and leaves out the first 22 rows.
    rows = np.array([22, 246]) * 3056 / 269
    assert window(224, resize=224, crop_first=False)[[1, 3]] == pytest.approx(rows)
    # hi-ml's crop has int(480 * 2544 / 512) = 2385 pixels.
    assert window(480, resize=512, crop_first=True) == pytest.approx([79.5, 335.5, 2464.5, 2720.5])
    with pytest.raises(fx.InputError, match="crop_first"):
        fx.Frame(resize=224, crop_first=True)
