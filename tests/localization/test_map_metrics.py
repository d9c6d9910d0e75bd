"""CNR, pixel AUROC, PxAP and MaxBoxAcc, against whole images and scikit-learn."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastcxr as fx
from tests.conftest import optional
from tests.localization.test_small_maps import METHODS
from tests.reference import localization as reference

SIZE, N = (37, 45), 6
_random = np.random.default_rng(0)
CORNERS = np.hstack([_random.integers(0, 15, (N, 2)), _random.integers(20, 36, (N, 2))])
LABELS = np.array(["Edema", "Mass"] * 3)
BOXES = fx.Boxes(CORNERS, format="xyxy", image=list("abcdef"), label=LABELS)
INSIDE = np.array([reference.paint([box], SIZE) for box in CORNERS])
RAGGED = INSIDE & (_random.random(INSIDE.shape) < 0.8)
CAMS = _random.normal(size=(N, 5, 4)) * _random.uniform(1, 3, (N, 1, 1))
FULL = np.array([reference.enlarge(cam, SIZE) for cam in CAMS]) + INSIDE

PIXEL_METRICS = {
    "roc_auc_score": fx.pixel_auroc,
    "average_precision_score": fx.pixel_average_precision,
}


def by_row(metric, truths, maps, **options):
    return [
        metric([truth], [one], **options).value for truth, one in zip(truths, maps, strict=True)
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(5, 4), (1, 3), (50, 20)])
def test_cnr_of_enlarged_maps(method, shape):
    cams = _random.normal(size=(N, *shape))
    options = {"interpolation": method[0], "align_corners": method[1]}
    images = [reference.enlarge(cam, SIZE, *method) for cam in cams]
    expected = list(map(reference.cnr, images, RAGGED))
    assert_allclose(by_row(fx.cnr, RAGGED, cams, signed=True, **options), expected, atol=1e-10)
    expected = np.abs(list(map(reference.cnr, images, INSIDE)))
    score = fx.cnr(BOXES, cams, image_size=SIZE, **options)
    assert_allclose(
        [*score.per_label, score.value], [*expected.reshape(3, 2).mean(0), expected.mean()]
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.uint8])
def test_cnr_of_full_size_maps(dtype):
    maps = (10 * FULL + 100).astype(dtype)
    expected = list(map(reference.cnr, maps.astype(float), RAGGED))
    assert_allclose(by_row(fx.cnr, RAGGED, maps, signed=True), expected, atol=1e-10)


def test_a_large_mean_costs_cnr_no_digits():
    plain, lifted = (fx.cnr(BOXES, CAMS + lift, image_size=SIZE).value for lift in (0, 1e7))
    assert lifted == pytest.approx(plain, abs=1e-7)


def test_cnr_without_noise():
    constant = fx.cnr(BOXES, np.full((N, 3, 3), 0.1), image_size=SIZE)
    assert (constant.value, constant.counts["constant"].sum()) == (0, N)
    with pytest.raises(fx.InputError, match=r"image a .* infinite"):
        fx.cnr(BOXES, INSIDE * 0.7 + 0.1)


def test_cnr_skips_a_row_with_an_empty_side():
    truths = np.stack([INSIDE[0], np.zeros(SIZE), np.ones(SIZE)])
    score = fx.cnr(truths, FULL[:3], signed=True)
    assert score.value == pytest.approx(reference.cnr(FULL[0], INSIDE[0]))
    assert (score.n_rows, [note.kind for note in score.notes]) == (1, ["left_out"] * 2)


def stated_error(score):
    [note] = [note for note in score.notes if note.kind == "binning"]
    return float(re.search(r"\d\.\d{4}", note)[0])


@pytest.mark.parametrize("name", PIXEL_METRICS)
@pytest.mark.parametrize("full_size", [False, True])
@pytest.mark.parametrize("normalize", ["minmax", None])
def test_pooled_pixels(name, full_size, normalize):
    oracle = getattr(optional("sklearn.metrics"), name)
    images = FULL if full_size else np.array([reference.enlarge(cam, SIZE) for cam in CAMS])
    scaled = np.array(list(map(reference.scale, images))) if normalize else reference.scale(images)
    truth = fx.Masks(RAGGED, label=LABELS)
    for bins in (4, 256):
        score = PIXEL_METRICS[name](
            truth, FULL if full_size else CAMS, bins=bins, normalize=normalize
        )
        binned = np.floor(scaled * bins + 1e-9) + (scaled > 1e-12)
        for rows, value in [(np.s_[:], score.value), (LABELS == "Mass", score["Mass"].value)]:
            assert value == pytest.approx(
                oracle(RAGGED[rows].ravel(), binned[rows].ravel()), abs=1e-9
            )
            assert abs(value - oracle(RAGGED[rows].ravel(), scaled[rows].ravel())) <= stated_error(
                score
            )
    assert stated_error(score) < 0.02


@pytest.mark.parametrize("name", PIXEL_METRICS)
def test_pixels_by_image(name):
    oracle = getattr(optional("sklearn.metrics"), name)
    truths = INSIDE.copy()
    truths[0] = False
    score = PIXEL_METRICS[name](truths, FULL, by_image=True, bins=5000)
    exact = np.mean(
        [oracle(a.ravel(), b.ravel()) for a, b in zip(truths[1:], FULL[1:], strict=True)]
    )
    assert abs(score.value - exact) <= stated_error(score) < 0.002
    assert score.n_rows == N - 1


def test_crowded_values_get_more_bins_or_stop():
    oracle = optional("sklearn.metrics").roc_auc_score
    logits = np.random.default_rng(0).normal(size=INSIDE.shape) + INSIDE
    crowded = np.exp(1.2 * logits)
    score = fx.pixel_auroc(INSIDE, crowded, normalize=None)
    assert score.value == pytest.approx(oracle(INSIDE.ravel(), crowded.ravel()), abs=0.002)
    assert score.settings["bins"] > 256
    with pytest.raises(fx.InputError, match="logits"):
        fx.pixel_auroc(INSIDE, np.exp(9 * logits), normalize=None)


def test_zeros_of_a_rectified_map_really_tie():
    score = fx.pixel_auroc([[[1, 0, 0, 1]]], [[[0, 0, 0, 1]]])
    assert (score.value, stated_error(score)) == (0.75, 0)


def test_pixels_outside_the_crop_rank_last_or_are_left_out():
    truth, cam, crop = [[[1, 1, 0, 0]]], [[[1, 0]]], {"crop": (1, 2)}
    assert fx.pixel_auroc(truth, cam, frame=fx.Frame(**crop)).value == 2.5 / 4
    assert fx.pixel_auroc(truth, cam, frame=fx.Frame(**crop, min_visible=0)).value == 1


@pytest.mark.parametrize(
    ("version", "region", "levels"),
    [(1, "largest_box", [0.5]), (2, "component_boxes", [0.3, 0.5, 0.7])],
)
def test_max_box_accuracy(version, region, levels):
    image = np.array([0, 0, 1, 2, 3, 4])
    maps = FULL[1:] + 3 * INSIDE[1:]
    truth = fx.Boxes(CORNERS, format="xyxy", image=image)
    score = fx.max_box_accuracy(truth, maps, images=range(5), version=version)
    true_boxes = [CORNERS[image == image_id] for image_id in range(5)]
    assert (
        0
        < score.value
        == pytest.approx(reference.max_box_accuracy(maps, true_boxes, region, levels))
    )
    assert score.n_rows == 5
    for method in ("bilinear", "nearest"):
        images = [reference.enlarge(cam, SIZE, method) for cam in CAMS]
        options = {"image_size": SIZE, "interpolation": method, "iou_thresholds": 0.3}
        expected = reference.max_box_accuracy(images, CORNERS[:, None], region, [0.3])
        score = fx.max_box_accuracy(BOXES, CAMS, version=version, **options)
        assert 0 < score.value == pytest.approx(expected)


@pytest.mark.parametrize("metric", [fx.cnr, fx.pixel_auroc, fx.max_box_accuracy])
def test_missing_maps_nan_and_executors(metric):
    some = {"image_size": SIZE, "images": list("abcde"), "missing_predictions": "empty"}
    alone = metric(BOXES, CAMS[:5], **some)
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(
            metric(BOXES, CAMS[:5], **some, executor=pool).per_label, alone.per_label
        )
    assert alone.counts["missing"].tolist() == [0, 1]
    for maps in (CAMS.copy(), FULL.copy()):
        maps[2, 1, 1] = np.nan
        with pytest.raises(fx.InputError, match="image c holds NaN"):
            metric(BOXES, maps, image_size=SIZE, nan="outside")


@pytest.mark.parametrize("metric", [fx.cnr, *PIXEL_METRICS.values()])
def test_a_findings_second_box_is_not_background(metric):
    corners = [[0, 0, 9, 9], [20, 20, 30, 30]]
    truth = fx.Boxes(corners, format="xyxy", image="a", label="Mass")
    both = reference.paint(corners, SIZE)
    cam = both + np.random.default_rng(0).random(SIZE) / 10
    assert metric(truth, {"a": cam}).value == pytest.approx(metric([both], [cam]).value)
    apart = metric(truth, {"a": cam}, truth_unit="each")
    with pytest.raises(fx.InputError, match="truth_unit='each'"):
        metric(truth, [cam, cam])
    assert apart.value < metric([both], [cam]).value
    assert metric(truth, [cam, cam], truth_unit="each").value == apart.value
    with pytest.raises(fx.InputError, match="sets truth_unit"):
        metric(truth, {"a": cam}, truth_unit="each", protocol="biovil")


@pytest.mark.parametrize("protocol", ["siim", "biovil"])
def test_a_protocols_raw_cuts_refuse_grey_levels(protocol):
    grey = (INSIDE * 200 + 5).astype(np.uint8)
    for maps in (grey, INSIDE * 9.0 - 9):
        with pytest.raises(fx.InputError, match="threshold="):
            fx.cam_overlap(INSIDE, maps, protocol=protocol)
    for maps, threshold in [(grey / 255, None), (grey, 128)]:
        mended = fx.cam_overlap(INSIDE, maps, protocol=protocol, threshold=threshold)
        assert (mended.mean_dice().value, list(mended.notes)) == (1, [])


@pytest.mark.parametrize(("version", "region"), [(1, "largest_box"), (2, "component_boxes")])
@pytest.mark.parametrize("nodes", [(3, 4), (30, 70)], ids=["large cells", "small cells"])
def test_max_box_accuracy_of_maps_with_many_components(version, region, nodes):
    size, corners, levels = (50, 90), np.array([[10, 5, 50, 30], [60, 20, 85, 48]]), [0.1, 0.2, 0.4]
    cams = np.random.default_rng(3).random((2, *nodes))
    images = [reference.enlarge(cam, size, "bilinear") for cam in cams]
    truth = fx.Boxes(corners, format="xyxy")
    score = fx.max_box_accuracy(
        truth, cams, version=version, image_size=size, iou_thresholds=levels
    )
    expected = reference.max_box_accuracy(images, corners[:, None], region, levels)
    assert 0 < score.value == pytest.approx(expected)
