import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastcxr as fx
from fastcxr._runtime.texts import factorize
from tests.conftest import optional
from tests.detection.studies import as_boxes, random_study

TRUTH, PREDICTED = random_study(0, labels=(1, 2))
EXPECTED = {"truth": as_boxes(TRUTH), "predicted": as_boxes(PREDICTED), "images": range(30)}


def one_box(**columns):
    return fx.Boxes([0, 0, 100, 100], **{"format": "xyxy", "image": "a", "label": "Mass"} | columns)


def targets(records, convert=np.array, ids=False):
    result = []
    for image in range(30):
        on_image = [box for box in records if box["image"] == image]
        target = {
            "boxes": [box["box"].tolist() for box in on_image],
            "labels": [b["label"] for b in on_image],
        }
        if records is PREDICTED:
            target["scores"] = [box["score"] for box in on_image]
        if ids:
            target["image_id"] = [image]
        result.append({key: convert(np.array(values)) for key, values in target.items()})
    return result


@pytest.mark.parametrize("ids", [False, True])
def test_lists_of_dicts(ids):
    score = fx.mean_average_precision(targets(TRUTH, ids=ids), targets(PREDICTED))
    assert_array_equal(score.per_label, fx.mean_average_precision(**EXPECTED).per_label)
    assert score.row_ids.tolist() == list(range(30))


def test_lists_of_tensors_pair_by_image_id():
    tensor = optional("torch").from_numpy
    score = fx.mean_average_precision(
        targets(TRUTH, tensor, True), targets(PREDICTED, tensor, True)[::-1]
    )
    assert score.value == fx.mean_average_precision(**EXPECTED).value


@pytest.mark.parametrize(
    ("predicted", "complaint"),
    [
        (targets(PREDICTED)[:-1], "29 dicts for 30 images"),
        ([{"boxes": [[0, 0, 1]]}] * 30, r"predicted\[0\]\['boxes'\] has shape"),
        ([{"boxes": [[0, 0, 9, 9]], "scores": [1, 2]}] * 30, "1 boxes and 2 values in 'scores'"),
        ([{"boxes": [], "image_id": 3}] * 2, "several dicts for the image 3"),
        ([{"boxes": [], "image_id": 3}, {"boxes": []}], r"predicted\[1\] has no 'image_id'"),
        (np.zeros((3, 4)), "Pass fx.Boxes"),
    ],
)
def test_bad_lists(predicted, complaint):
    with pytest.raises(fx.InputError, match=complaint):
        fx.mean_average_precision(targets(TRUTH), predicted)


@pytest.mark.parametrize(
    ("predicted", "options", "complaint"),
    [
        (one_box(score=1, image="b"), {}, "row 0.*does not have: b.*images="),
        (one_box(score=1, image=None), {}, "do not name their images"),
        (one_box(), {}, "no scores"),
        (one_box(score=1, query="left mass"), {}, "true boxes have none"),
        (one_box(score=1), {"labels": ["Edema"]}, "No box has any of the labels Edema"),
        (one_box(score=1), {"labels": ["Mass", "Mass"]}, "each of them once"),
        (one_box(score=1), {"protocol": "kaggle"}, "'vinbigdata'"),
        (one_box(score=1), {"average": "weighted"}, "'micro'"),
        (EXPECTED["predicted"][:0], {"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_input(predicted, options, complaint):
    with pytest.raises(fx.InputError, match=complaint):
        fx.mean_average_precision(one_box(), predicted, **options)


def test_labels_on_one_side_only():
    assert fx.mean_average_precision(one_box(), one_box(score=1, label=None)).labels == ("Mass",)
    with pytest.raises(fx.InputError, match="predicted boxes have no labels"):
        fx.mean_average_precision(EXPECTED["truth"], one_box(score=1, label=None, image=1))


def test_rows_follow_images_only_if_it_lists_them_all():
    def rows(images):
        truth = fx.Boxes([[0, 0, 9, 9]] * 2, format="xyxy", image=[10, 9])
        return fx.mean_average_precision(truth, truth[:0], images=images).row_ids.tolist()

    assert rows(None) == [9, 10]
    assert rows([11, 2]) == [2, 9, 10, 11]
    assert rows([10, 2, 9, 2]) == [10, 2, 9]
    assert rows({"10": "p1", "9": "p1"}) == ["10", "9"]


def test_ids_agree_as_numbers_and_as_text():
    found = one_box(score=1, image="17", label="3")
    assert fx.mean_average_precision(one_box(image=17, label=3.0), found).value == 1


def test_labels_pick_and_order():
    whole = fx.mean_average_precision(**EXPECTED)
    assert fx.mean_average_precision(**EXPECTED, labels=[2, 1]).per_label.tolist() == [
        *whole.per_label[::-1]
    ]
    only = fx.mean_average_precision(**EXPECTED, labels=[2])
    assert (only.value, only.n_rows) == (whole[2].value, 30)


@pytest.mark.parametrize("size", [(200, 400), {"a": (200, 400)}])
def test_normalized_boxes_against_pixels(size):
    fractions = {"format": "cxcywh", "image": "a", "score": 1}
    found = fx.Boxes([0.125, 0.25, 0.25, 0.5], normalized=True, **fractions)
    assert fx.mean_average_precision(one_box(), found, image_size=size).value == 1
    with pytest.raises(fx.InputError, match="image_size="):
        fx.mean_average_precision(one_box(), found)
    with pytest.raises(fx.InputError, match="no entry for a"):
        fx.mean_average_precision(one_box(), found, image_size={"b": (1, 1)})
    with pytest.raises(fx.InputError, match="count pixels"):
        fx.coco_summary(found, found)
    with pytest.raises(fx.InputError, match="normalized=True"):
        fx.mean_average_precision(one_box(), fx.Boxes(found.coords, **fractions))


def test_patients_may_be_a_mapping_or_an_array():
    score = fx.mean_average_precision(**EXPECTED)
    by_array = score.bootstrap(groups=np.arange(30) // 3, n_resamples=64, rng=0)
    by_id = score.bootstrap(groups={i: i // 3 for i in range(30)}, n_resamples=64, rng=0)
    assert_array_equal(by_array.replicates, by_id.replicates)
    assert score.bootstrap(n_resamples=64).settings["resampled_by"] == "image"


@given(st.lists(st.integers(-(2**63), 2**63 - 1)) | st.lists(st.text("ab\u00e9", min_size=1)))
def test_factorize(items):
    ids = np.array(items * 2)
    distinct, codes = factorize(ids)
    assert distinct.tolist() == list(dict.fromkeys(items))
    assert_array_equal(distinct[codes], ids)


def test_factorize_outgrows_its_first_table():
    ids = np.arange(20_000)[::-1] << 32
    assert_array_equal(factorize(ids)[1], np.arange(20_000))


@pytest.mark.parametrize("container", ["list", "array", "tensor"])
def test_dicts_of_any_container_may_be_empty_or_differ_in_type(container):
    if container == "tensor":
        hold = pytest.importorskip("torch").tensor
    else:
        hold = list if container == "list" else np.array
    far = 2**24 + 1  # which float32 cannot hold
    corners = [[[far, 0, far + 1, 1]], [], [[0.5, 0, 2, 2], [4, 4, 6, 6]]]
    truth = [{"boxes": hold(boxes), "labels": hold([7] * len(boxes))} for boxes in corners]
    found = fx.Boxes([*corners[0], corners[2][0]], format="xyxy", image=[0, 2], score=[0.9, 0.8])
    score = fx.mean_average_recall(truth, found)
    assert score.labels == ("7",) and score.value == pytest.approx(2 / 3)


def test_a_subset_of_boxes_has_only_its_own_images_and_labels():
    ids = {"image": ["c", "a", "b"], "label": ["Mass", "Edema", "Nodule"]}
    boxes = fx.Boxes([[0, 0, 9, 9]] * 3, format="xyxy", score=[0.9, 0.8, 0.7], **ids)[[2, 0]]
    score = fx.mean_average_precision(boxes, boxes)
    assert boxes.image.tolist() == score.row_ids.tolist() == ["b", "c"]
    assert score.labels == ("Mass", "Nodule")


@pytest.mark.parametrize("hold", [list, np.array])
def test_image_ids_of_mixed_types_in_lists_of_one(hold):
    def score(*ids):
        dicts = [{"boxes": [[0, 0, 5, 5]], "image_id": hold([one])} for one in ids]
        found = [target | {"scores": [1 / at]} for at, target in enumerate(dicts, 1)]
        return fx.mean_average_precision(dicts, found)

    assert score(17.0, "a").row_ids.tolist() == ["17", "a"]
    with pytest.raises(fx.InputError, match="no value in row 1"):
        score("a", np.nan)
