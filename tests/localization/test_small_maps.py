"""The kernels that never build the enlarged map, against one that is built."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastcxr as fx
from fastcxr.localization.metrics.row_picture import picture
from tests.conftest import optional
from tests.localization import strategies
from tests.reference import localization as reference

ROUNDING = 1e-9
METHODS = [("bilinear", False), ("bilinear", True), ("nearest", False), ("nearest-exact", False)]


class Study:
    def __init__(self, cam, size, corners, method):
        self.cam, self.size, self.corners, self.method = cam, size, corners, method
        self.image = reference.enlarge(cam, size, *method)
        self.truth = reference.paint(corners, size)
        self.flat = np.ptp(self.image) < ROUNDING

    def __repr__(self):
        return f"Study({self.cam!r}, {self.size}, {self.corners}, {self.method})"

    def overlap(self, **options):
        return fx.cam_overlap(
            strategies.one_finding(self.corners),
            [self.cam],
            image_size=self.size,
            interpolation=self.method[0],
            align_corners=self.method[1],
            truth_unit="union",
            **options,
        )

    def check(self, overlap, values, cut):
        """The drawn mask is right up to rounding, and the counts are exactly that mask's."""
        mask = picture(overlap, [self.cam], 0).predicted_mask
        decided = np.abs(values - cut) > ROUNDING
        assert_array_equal(mask[decided], (values > cut)[decided])
        assert overlap.predicted_area[0] == mask.sum()
        assert overlap.intersection[0] == (mask & self.truth).sum()
        assert overlap.true_area[0] == self.truth.sum()


@st.composite
def studies(draw):
    shape, size = draw(strategies.sizes(8)), draw(strategies.sizes(45))
    size = (size[0] + 1, size[1]) if size == shape[::-1] else size
    cam, corners = draw(strategies.maps(shape)), draw(strategies.boxes(size))
    return Study(cam, size, corners, draw(st.sampled_from(METHODS)))


@given(studies(), st.lists(st.sampled_from(np.arange(11) / 10), min_size=1, max_size=4))
def test_scaled_thresholds(study, thresholds):
    overlap = study.overlap(threshold=thresholds)
    for threshold in [] if study.flat else thresholds:
        study.check(overlap.at(threshold), reference.scale(study.image), threshold)


@given(studies(), st.lists(st.sampled_from([-2, -1, 0, 0.25, 0.6, 3]), min_size=1, max_size=4))
def test_raw_thresholds(study, thresholds):
    overlap = study.overlap(threshold=thresholds, normalize=None)
    for threshold in thresholds:
        study.check(overlap.at(threshold), study.image, threshold)


@given(studies(), st.lists(st.sampled_from([0.01, 0.1, 0.5, 0.9]), min_size=1, max_size=2))
def test_top_share(study, shares):
    overlap = study.overlap(top_share=shares)
    for share in shares:
        allowed = int(share * study.image.size + ROUNDING)
        study.check(overlap.at(share), study.image, np.sort(study.image, None)[-allowed - 1])
        assert overlap.at(share).predicted_area[0] <= allowed


@given(studies())
def test_the_peak_is_a_maximum(study):
    overlap = study.overlap()
    drawn = picture(overlap, [study.cam], 0)
    assert_allclose(drawn.heat, study.image, atol=ROUNDING)
    if np.ptp(drawn.heat) == 0:
        assert (drawn.peak, overlap.hit_rate().value, overlap.predicted_area[0]) == (None, 0, 0)
    else:
        y, x = np.unravel_index(np.argmax(drawn.heat), study.size)
        assert drawn.peak == (x, y)
        assert overlap.hit_rate().value == study.truth[y, x]


@given(strategies.noise((5, 6)), strategies.sizes(30).map(lambda size: np.add(size, 6)))
@example(np.random.default_rng(100318).normal(size=(5, 6)), np.array([22, 11]))  # nearly a tie
def test_otsu_with_and_without_outlining(cam, size):
    expected = reference.otsu(reference.enlarge(cam, size))
    for options, mask in [
        ({"threshold": "otsu"}, expected),
        ({"protocol": "chexlocalize"}, reference.outline(expected)),
    ]:
        assert fx.cam_overlap([mask], [cam], **options).iou[0] == 1


@given(
    studies(),
    st.sampled_from(["largest_box", "enclosing_box", "component_boxes"]),
    st.sampled_from([4, 8]),
)
def test_boxes_of_components(study, region, connectivity):
    mask = picture(study.overlap(), [study.cam], 0).predicted_mask
    expected = reference.boxes_of(mask, region, connectivity)
    overlap = study.overlap(region=region, connectivity=connectivity)
    assert list(map(tuple, picture(overlap, [study.cam], 0).predicted_boxes)) == expected
    painted = [reference.paint([box], study.size) for box in expected]
    for ours, definition in [(overlap.iou, reference.iou), (overlap.iobb, reference.iobb)]:
        assert ours[0] == max((definition(study.truth, box) for box in painted), default=0)


@pytest.mark.parametrize(("mode", "align_corners"), METHODS)
def test_the_reference_enlarges_as_torch_does(mode, align_corners):
    torch = optional("torch")
    cam = np.random.default_rng(0).random((7, 5))
    theirs = torch.nn.functional.interpolate(
        torch.from_numpy(cam)[None, None], (101, 64), mode=mode, align_corners=align_corners or None
    )
    assert_allclose(
        reference.enlarge(cam, (101, 64), mode, align_corners), theirs[0, 0], atol=1e-12
    )


@pytest.mark.parametrize("side", [7, 32])
def test_counts_agree_with_opencv_at_full_size(side):
    cv2 = optional("cv2")
    cams = np.random.default_rng(side).random((3, side, side), np.float32)
    truth = fx.Boxes([[200, 300, 500, 800]] * 3, format="xyxy")
    overlap = fx.cam_overlap(truth, cams, image_size=(1024, 900))
    masks = np.array([reference.scale(cv2.resize(cam, (900, 1024))) > 0.5 for cam in cams])
    assert_allclose(overlap.predicted_area, masks.sum(axis=(1, 2)), rtol=0, atol=10)
    assert_allclose(
        overlap.intersection, masks[:, 300:800, 200:500].sum(axis=(1, 2)), rtol=0, atol=10
    )


def test_threshold_zero_keeps_exactly_the_support_of_a_rectified_map():
    cam = np.zeros((4, 4))
    cam[1, 2] = 0.3
    # With 3 pixels to a node, pixels lie exactly on the nodes around the peak, where the map is 0.
    support = reference.paint([[5, 2, 10, 7]], (12, 12))
    assert fx.cam_overlap([support], [cam], threshold=0).iou[0] == 1
    assert fx.cam_overlap([support], [cam], threshold=1).predicted_area[0] == 0


def test_maps_and_images_of_different_sizes():
    rng = np.random.default_rng(0)
    sizes = {"a": (40, 30), "b": (20, 50), "c": (9, 9), "d": (33, 31)}
    cams = [rng.random(shape) for shape in [(3, 4), (7, 7), (9, 9), (3, 4)]]
    truth = fx.Boxes([[0.1, 0.2, 0.8, 0.9]] * 4, format="xyxy", image=list(sizes), normalized=True)
    expected = [
        reference.iou(
            reference.paint([[0.1 * w, 0.2 * h, 0.8 * w, 0.9 * h]], (h, w)),
            reference.scale(reference.enlarge(cam, (h, w))) > 0.5,
        )
        for cam, (h, w) in zip(cams, sizes.values(), strict=True)
    ]
    assert_array_equal(fx.cam_overlap(truth, cams, image_size=sizes).iou, expected)
    assert_array_equal(fx.cam_overlap(truth, cams, image_size=list(sizes.values())).iou, expected)
    backwards = {"images": list(sizes)[::-1], "image_size": list(sizes.values())[::-1]}
    assert_array_equal(fx.cam_overlap(truth, cams[::-1], **backwards).iou, expected)


@pytest.mark.parametrize("region", ["mask", "enclosing_box"])
@pytest.mark.parametrize("shape", [(7, 7), (56, 56)])
@pytest.mark.parametrize(
    ("size", "resize", "top", "left"), [((64, 64), (32, 32), 4, 4), ((64, 96), 32, 4, 20)]
)
def test_a_centre_crop_is_pasted_back(size, resize, top, left, shape, region):
    cam, corners = np.random.default_rng(1).random(shape), [[2, 10, 50, 63]]
    image = np.zeros(size)
    image[top : top + 56, left : left + 56] = reference.scale(reference.enlarge(cam, (56, 56)))
    mask, truth = image > 0.8, reference.paint(corners, size)
    if region != "mask":
        mask = reference.paint(reference.boxes_of(mask, region), size)
    options = {"image_size": size, "resize": resize, "crop": 28, "threshold": 0.8, "region": region}
    overlap = fx.cam_overlap(strategies.one_finding(corners), [cam], **options)
    assert overlap.iou[0] == reference.iou(truth, mask)
    assert overlap.mean_iou().counts["cropped"] == [1]
    drawn = picture(overlap, [cam], 0)
    assert image[drawn.peak[::-1]] == 1
    assert np.isfinite(drawn.heat).sum() == 56 * 56
