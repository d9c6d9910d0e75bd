import contextlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastcxr as fx
from fastcxr.localization.inputs.regions import painted
from fastcxr.localization.inputs.rle import read_rle
from tests.conftest import optional
from tests.localization import strategies
from tests.reference import localization as reference

coco = optional("pycocotools.mask")

MASKS = strategies.sizes(40).flatmap(strategies.masks)


def encode(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))


def decode(rle):
    runs, size = read_rle(rle, "The mask")
    return painted(runs, *size)


@given(MASKS)
def test_every_form_decodes_to_the_mask(mask):
    rle = encode(mask)
    for form in (rle, rle | {"counts": rle["counts"].decode()}, reference.run_lengths(mask)):
        assert_array_equal(decode(form), mask)


@given(st.data(), strategies.sizes(30))
def test_iou_of_two_encodings_equals_pycocotools(data, size):
    truth, predicted = (data.draw(strategies.masks(size)) for _ in range(2))
    expected = coco.iou([encode(predicted)], [encode(truth)], [0])[0, 0]
    for true_form in (truth, encode(truth)):
        for predicted_form in (predicted, encode(predicted)):
            assert fx.mask_overlap([true_form], [predicted_form]).iou[0] == expected


def test_runs_of_length_zero_are_allowed():
    assert decode({"size": [2, 2], "counts": [0, 1, 0, 1, 1, 0, 1]}).tolist() == [[1, 0], [1, 0]]


def test_the_largest_image_is_never_built():
    side = 16_384
    rle = {"size": [side, side], "counts": [side * side // 2] * 2}
    truth = fx.Boxes([[0, 0, side, side]], format="xyxy")
    assert fx.mask_overlap(truth, [rle]).iou[0] == 0.5


@pytest.mark.parametrize(
    ("rle", "cause"),
    [
        ({"size": [16_385, 2], "counts": "0"}, "a side must be from 1 to 16,384"),
        ({"size": [0, 0], "counts": ""}, "a side must be"),
        ({"size": [16_384] * 2, "counts": [16_384] * 16_384}, "over 10,000,000 runs"),
        ({"counts": "4"}, "size is not"),
        ({"size": [2, True], "counts": "2"}, "size is not"),
        ({"size": [2, 2], "counts": "3"}, "do not add up"),
        ({"size": [2, 2], "counts": [5, -1]}, "do not add up"),
        ({"size": [2, 2], "counts": [2**61] * 8 + [4]}, "do not add up"),
        ({"size": [2, 2], "counts": [1.5, 2.5]}, "whole numbers"),
        ({"size": [2, 2], "counts": "4P"}, "cut short"),
        ({"size": [2, 2], "counts": "1 3"}, "a character outside"),
        ({"size": [3, 5], "counts": "\ud800"}, "a character outside"),
        ({"size": [2, 2], "counts": "T" + "P" * 12 + "0"}, "longer than any image"),
    ],
)
def test_bad_encodings_name_the_image(rle, cause):
    with pytest.raises(fx.InputError, match=f"The Mass mask of image a .*{cause}"):
        fx.Masks([rle], image="a", label="Mass")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    st.lists,
    max_leaves=6,
)


@given(
    JSON | strategies.sizes(6),
    JSON
    | st.binary()
    | st.text([chr(code) for code in range(48, 112)])
    | st.lists(st.integers(0, 6)),
)
@example([float("inf"), 1], [float("nan")])
def test_anything_is_read_or_refused(size, counts):
    with contextlib.suppress(fx.InputError):
        assert decode({"size": size, "counts": counts}).shape == tuple(size)


@given(MASKS, st.data())
def test_a_changed_string_is_refused_or_read_as_pycocotools_reads_it(mask, data):
    text = bytearray(encode(mask)["counts"])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        text[at : at + data.draw(st.integers(0, 1))] = data.draw(
            st.binary(max_size=1) | st.sampled_from([b"0", b"00", b"1", b"O"])
        )
    rle = {"size": list(mask.shape), "counts": bytes(text)}
    with contextlib.suppress(fx.InputError):
        ours = decode(rle)
        assert ours.sum() == coco.area(rle)
