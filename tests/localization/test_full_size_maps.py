import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, from_dtype
from numpy.testing import assert_array_equal

import fastcxr as fx
from fastcxr.localization.metrics.row_picture import picture
from tests.conftest import optional
from tests.localization import strategies
from tests.reference import localization as reference

DTYPES = ["?", "u1", "i2", "i8", "f2", "f4", ">f4", "f8"]
BOX = fx.Boxes([[2, 2, 4, 4]], format="xyxy", image="00001.png")


def square(dtype=bool, value=1):
    mask = np.zeros((1, 6, 6), dtype)
    mask[0, 2:4, 2:4] = value
    return mask


@st.composite
def images(draw, dtype):
    size, dtype = draw(st.tuples(st.integers(1, 5), st.integers(1, 150))), np.dtype(dtype)
    limit = {"f2": 65504, "f4": 2.0**127, "f8": 1e299, "i8": 2**40}.get(dtype.str[1:])
    limits = {} if limit is None else {"min_value": -limit, "max_value": limit}
    return draw(arrays(dtype, size, elements=from_dtype(dtype, **limits)))


@pytest.mark.parametrize("dtype", DTYPES)
@given(data=st.data())
def test_raw_cuts_are_exact_in_every_dtype(dtype, data):
    image = data.draw(images(dtype))
    values, corners = image.astype(np.float64), data.draw(strategies.boxes(image.shape))
    pixel = values.flat[data.draw(st.integers(0, image.size - 1))]
    cuts = [
        pixel,
        np.nextafter(pixel, -np.inf),
        np.nextafter(pixel, np.inf),
        -0.0,
        -1e-60,
        -1e305,
        1e305,
    ]
    truth = reference.paint(corners, image.shape)
    for cut in [*cuts, [-1.0, 0.3, 200.0]]:
        overlap = fx.cam_overlap(
            strategies.one_finding(corners),
            image,
            threshold=cut,
            normalize=None,
            truth_unit="union",
        )
        for one in overlap.thresholds:
            assert overlap.at(one).predicted_area[0] == (values > one).sum()
            assert overlap.at(one).intersection[0] == (values > one)[truth].sum()


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
@given(data=st.data())
def test_scaled_cuts_shares_and_peaks_are_exact(dtype, data):
    image = data.draw(arrays(dtype, strategies.sizes(12), elements=st.integers(0, 10)))
    truth = data.draw(strategies.masks(image.shape))
    overlap = fx.cam_overlap([truth], [image], threshold=np.arange(11) / 10)
    for threshold in overlap.thresholds:
        mask = reference.scale(image) > threshold
        assert overlap.at(threshold).iou[0] == reference.iou(truth, mask)
        assert_array_equal(picture(overlap.at(threshold), [image], 0).predicted_mask, mask)
    first = np.unravel_index(np.argmax(image), image.shape)[::-1] if np.ptp(image) else None
    assert picture(overlap.at(0), [image], 0).peak == first
    top = image > np.sort(image, None)[-(image.size // 4) - 1]
    assert fx.cam_overlap([truth], [image], top_share=0.25).iou[0] == reference.iou(truth, top)


def test_otsu_and_outlining_equal_opencv():
    cv2 = optional("cv2")
    for seed in range(20):
        image = cv2.blur(np.random.default_rng(seed).random((40, 50)), (2, 2))
        grey = np.uint8(255 * reference.scale(image))
        mask = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1]
        assert fx.cam_overlap([mask], [image], threshold="otsu").iou[0] == 1
        filled = np.zeros_like(mask)
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
            if len(contour) > 1:
                cv2.fillPoly(filled, [contour], 1)
        assert fx.cam_overlap([filled], [image], protocol="chexlocalize").iou[0] == 1


@given(st.data(), strategies.sizes(14), st.sampled_from([4, 8]))
def test_components_of_noise(data, size, connectivity):
    mask, truth = data.draw(strategies.masks(size)), strategies.one_finding([[0, 0, 1, 1]])
    for region in ["largest_box", "enclosing_box", "component_boxes"]:
        for masks in ([mask], [reference.run_lengths(mask)]):
            overlap = fx.mask_overlap(truth, masks, region=region, connectivity=connectivity)
            boxes = list(map(tuple, picture(overlap, masks, 0).predicted_boxes))
            assert boxes == reference.boxes_of(mask, region, connectivity)


@pytest.mark.parametrize("dtype", ["?", "f2"])
def test_the_widest_rows_fit_the_narrowest_counters(dtype):
    mask = np.ones((1, 3, 16_384), dtype)
    mask[0, :, 0] = 0
    truth = fx.Boxes([[0, 0, 16_384, 3]], format="xyxy")
    assert fx.mask_overlap(truth, mask).predicted_area[0] == 3 * 16_383


def test_more_runs_than_usual():
    board = np.indices((150, 150)).sum(axis=0) % 2 == 0
    assert fx.mask_overlap([board], [board], region="enclosing_box").iou[0] == 0.5
    nearest = {"interpolation": "nearest", "region": "largest_box"}
    assert fx.cam_overlap([np.kron(board, np.ones((2, 2)))], [board], **nearest).iou[0] == 0.5


@pytest.mark.parametrize(
    ("dtype", "value"), [(bool, 1), ("u1", 255), ("f2", 1), ("f4", 255), ("i8", 3)]
)
def test_boxes_are_half_open(dtype, value):
    assert fx.mask_overlap(BOX, square(dtype, value)).iou[0] == 1


@pytest.mark.parametrize(
    ("corners", "rule", "expected"),
    [
        ([2, 2, 4, 4], "inclusive", 4 / 9),
        ([1.6, 1.6, 3.6, 3.6], "center", 1),
        ([1.6, 1.6, 3.6, 3.6], "truncate", 1 / 7),
        ([2.6, 2.6, 4.1, 4.1], "truncate", 1),
        ([2.6, 2.6, 4.1, 4.1], "truncate_size", 1 / 4),
        ([2.5, 2.5, 4.5, 4.5], "center", 1),
    ],
)
def test_pixel_rules(corners, rule, expected):
    truth = fx.Boxes([corners], format="xyxy")
    assert fx.mask_overlap(truth, square(), pixel_rule=rule).iou[0] == expected


def test_a_box_that_starts_outside_is_clipped_and_counted():
    truth = fx.Boxes([[-1, -1, 4, 4]], format="xyxy", label="Mass")
    score = fx.mask_overlap(truth, square()).mean_iou()
    assert (score.value, score.counts["clipped"]) == (4 / 16, [1])


def test_a_mask_and_its_box_are_two_metrics():
    truth, diagonal = fx.Boxes([[0, 0, 4, 4]], format="xyxy"), [np.eye(4)]
    assert fx.mask_overlap(truth, diagonal).iou[0] == 0.25
    assert fx.mask_overlap(truth, diagonal, region="largest_box").iou[0] == 1
    assert fx.mask_overlap(truth, diagonal, region="largest_box", connectivity=4).iou[0] == 1 / 16


def test_a_grid_of_patches_is_enlarged():
    assert fx.mask_overlap(BOX, [[[0, 0, 0], [0, 1, 0], [0, 0, 0]]], image_size=6).iou[0] == 1


def test_a_constant_map_is_an_empty_mask_unless_it_is_cut_raw():
    truth, cams = fx.Boxes([[0, 0, 6, 6]], format="xyxy", label="Mass"), np.ones((1, 6, 6))
    for options in [{"threshold": 0}, {"threshold": "otsu"}, {"top_share": 0.5}]:
        for size in (6, 9):
            score = fx.cam_overlap(truth, cams, image_size=size, **options).mean_iou()
            assert (score.value, score.counts["constant"], score.counts["empty"]) == (0, 1, 1)
    assert fx.cam_overlap(truth, cams, normalize=None).iou[0] == 1


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "options", [{}, {"normalize": None}, {"image_size": 9}, {"image_size": 9, "normalize": None}]
)
def test_a_map_that_is_not_finite_names_its_image(dtype, bad, options):
    cams = square(dtype)
    cams[0, 5, 0] = bad
    with pytest.raises(fx.InputError, match=r"image 00001\.png holds NaN or infinity"):
        fx.cam_overlap(BOX, cams, **options)


@pytest.mark.parametrize("masks", [square("f4", 0.7), square("i2", -1)])
def test_probabilities_are_not_masks(masks):
    with pytest.raises(fx.InputError, match=r"00001\.png is not a mask"):
        fx.mask_overlap(BOX, masks)
    with pytest.raises(fx.InputError, match="position 0 is not a mask"):
        fx.Masks(masks)
