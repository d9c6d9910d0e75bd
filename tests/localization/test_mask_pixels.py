"""Masks as arrays: every dtype and width, speckle, one-hot layers and volumes."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastcxr as fx

NAMES = {1: "Lung", 2: "Heart"}
TRUE, PREDICTED = np.random.default_rng(0).integers(0, 3, (2, 4, 9, 70), np.uint8)


def dice(truth, masks):
    return 2 * (truth & masks).sum(axis=(-2, -1)) / (truth.sum((-2, -1)) + masks.sum((-2, -1)))


def one_hot(indexes):
    return indexes[:, None] == np.arange(3)[:, None, None]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_counts_equal_numpys_at_any_width_and_density(dtype):
    rng = np.random.default_rng(1)
    for shape in [(1, 1), (1, 64), (1, 65), (200, 1), (3, 63), (2, 64), (5, 129), (40, 200)]:
        density = np.array([0, 0.02, 0.5, 0.98, 1])[:, None, None]
        truth, masks = rng.random((2, 5, *shape)) < np.stack([density, density[::-1]])
        # In floats, the background is then -0.0.
        given = [(-(0 - one.astype(np.float32)) * 255).astype(dtype) for one in (truth, masks)]
        for pair in [given, map(list, given), (given[0], fx.Masks(given[1]))]:
            overlap = fx.mask_overlap(*pair)
            assert_array_equal(overlap.true_area, truth.sum(axis=(1, 2)))
            np.testing.assert_allclose(
                overlap.dice[::4], dice(truth[::4], masks[::4]), err_msg=str(shape)
            )
            if min(shape) > 1:
                np.testing.assert_allclose(overlap.dice, dice(truth, masks), err_msg=str(shape))


def test_a_stray_value_is_found_wherever_it_lies():
    truth = np.ones((1, 3, 70), np.float32)
    for position in (0, 63, 64, 191, 192, 209):
        for stray, message in [(2, "several values"), (0.5, "not a mask"), (np.nan, "NaN")]:
            masks = truth.copy()
            masks.flat[position] = stray
            for pair in [(truth, masks), (masks, truth)]:
                with pytest.raises(fx.InputError, match=message):
                    fx.mask_overlap(*pair)


def test_masks_of_many_sizes_on_threads():
    rng = np.random.default_rng(2)
    pairs = [rng.random((2, 700 + i // 3, 900)) < 0.01 for i in range(7)]
    overlap = fx.mask_overlap(*map(list, zip(*pairs, strict=True)), n_threads=2)
    np.testing.assert_allclose(overlap.dice, [dice(*pair) for pair in pairs])


def test_one_hot_layers_score_as_their_class_indexes():
    expected = dice(one_hot(TRUE), one_hot(PREDICTED))
    for truth in (TRUE, one_hot(TRUE), list(one_hot(TRUE).astype(np.float32))):
        for masks in (PREDICTED, one_hot(PREDICTED)):
            overlap = fx.mask_overlap(truth, masks, classes=NAMES)
            np.testing.assert_allclose(overlap.dice, expected[:, 1:].ravel())
            assert overlap.label.tolist() == ["Lung", "Heart"] * 4
            every = fx.mask_overlap(truth, masks, classes={2: "Heart", 1: None, 0: "Air"})
            np.testing.assert_allclose(every.dice, expected[:, [2, 0]].ravel())
    for images in (None, list("abcd")):
        named = fx.mask_overlap(
            one_hot(TRUE), one_hot(PREDICTED), images=images, labels=["Air", "Lung", "Heart"]
        )
        np.testing.assert_allclose(named.dice, expected.ravel())


def test_one_hot_files(tmp_path):
    (tmp_path / "true").mkdir()
    for image, layers in zip("abcd", one_hot(TRUE), strict=True):
        np.save(tmp_path / "true" / f"{image}.npy", layers)
    truth = fx.io.read_masks(tmp_path / "true", classes=NAMES)
    overlap = fx.mask_overlap(truth, one_hot(PREDICTED), classes=NAMES)
    np.testing.assert_allclose(overlap.dice, dice(one_hot(TRUE), one_hot(PREDICTED))[:, 1:].ravel())


@pytest.mark.parametrize(
    ("masks", "classes"),
    [
        (one_hot(TRUE), None),
        (one_hot(TRUE), {1: "Lung"}),
        (one_hot(TRUE), {**NAMES, 3: "Spine"}),
        (np.stack([TRUE] * 3, axis=1), NAMES),
        (np.ones((2, 3, 4, 5, 6)), NAMES),
        (list(np.ones((2, 3, 4, 5, 6))), NAMES),
        ([np.ones((3, 5, 6)), np.ones((4, 5, 6))], None),
    ],
)
def test_what_may_be_a_volume_is_refused_by_name(masks, classes):
    for truth in (masks, TRUE > 0):
        with pytest.raises(fx.InputError, match="dimensional volumes"):
            fx.mask_overlap(truth, masks, classes=classes)


@pytest.mark.parametrize("values", [[[[0, 85, 170]]], [[[0, 85, 85]], [[170, 0, 0]]]])
def test_the_error_for_several_values_gives_those_that_were_found(values):
    for pair in [(values, np.array(values) > 0), (np.array(values) > 0, values)]:
        with pytest.raises(fx.InputError, match=r"classes=\{85: '\w+', 170: '\w+'\}"):
            fx.mask_overlap(*pair)


def test_true_may_be_stored_as_any_byte():
    truth, masks = TRUE == 1, PREDICTED == 1
    bytes_of_true = np.random.default_rng(2).choice(np.array([1, 255], np.uint8), masks.shape)
    stored = (masks * bytes_of_true).view(bool)
    expected = dice(truth, masks).mean()
    assert fx.mask_overlap(truth, stored).mean_dice().value == pytest.approx(expected)
    assert fx.cam_overlap(fx.Masks(truth), stored).mean_dice().value == pytest.approx(expected)
    distances = (fx.surface_distances(truth, one).assd().value for one in (masks, stored))
    assert len(set(distances)) == 1


@pytest.mark.parametrize("shape", [(37, 129), (16, 64), (3, 70)])
def test_a_speckled_truth_serves_every_metric(shape):
    rng = np.random.default_rng(3)
    truth, masks = rng.random((2, 6, *shape)) < 0.5
    truth[2] = False
    maps = rng.normal(size=truth.shape).astype(np.float32)
    some = pickle.loads(pickle.dumps(fx.Masks(truth)))[[3, 0, 1]]
    truth, masks, maps = truth[[3, 0, 1]], masks[:3], maps[:3]
    for predicted in (masks, fx.Masks(masks)):
        np.testing.assert_allclose(fx.mask_overlap(some, predicted).dice, dice(truth, masks))
    swept = fx.cam_overlap(some, maps, threshold=[-9, -0.5, 0, 1, 9], normalize=None)
    for cut in swept.thresholds:
        np.testing.assert_allclose(swept.at(cut).dice, dice(truth, maps > cut))
    sides = [(one[true], one[~true]) for one, true in zip(maps.astype(float), truth, strict=True)]
    contrasts = [abs(a.mean() - b.mean()) / np.sqrt(a.var() + b.var()) for a, b in sides]
    assert fx.cnr(some, maps).value == pytest.approx(np.mean(contrasts))


def test_the_arrays_of_a_list_may_differ_in_layout_and_dtype():
    rng = np.random.default_rng(4)
    truth, masks = rng.random((2, 6, 9, 70)) < 0.3
    maps = rng.integers(0, 9, truth.shape).astype(np.float32)

    def awkward(stack):
        unaligned = np.frombuffer(b"0" + stack[4].tobytes(), stack.dtype, offset=1)
        return [
            stack[0].copy(),
            np.asfortranarray(stack[1]),
            stack[2].astype(">f4"),
            stack[3].repeat(2, axis=1)[:, ::2],
            unaligned.reshape(1, 9, 70),
            stack[5].astype(np.uint8),
        ]

    overlap = fx.mask_overlap(awkward(truth), awkward(masks))
    np.testing.assert_allclose(overlap.dice, dice(truth, masks))
    overlap = fx.cam_overlap(truth, awkward(maps), threshold=4, normalize=None)
    np.testing.assert_allclose(overlap.dice, dice(truth, maps > 4))


def test_many_speckled_masks_give_the_distances_of_each_alone():
    truth, masks = np.random.default_rng(5).random((2, 40, 50, 70)) < 0.5
    each = [fx.surface_distances(*pair).assd().value for pair in zip(truth, masks, strict=True)]
    assert fx.surface_distances(truth, masks).assd().value == pytest.approx(np.mean(each))
