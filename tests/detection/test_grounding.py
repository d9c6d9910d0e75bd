import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcxr as fx
from tests.detection.studies import (
    IMAGES,
    QUIET,
    as_boxes,
    predicted_boxes,
    random_study,
    true_boxes,
)
from tests.reference import detection as reference

QUERY = st.sampled_from(["left effusion", "small nodule"])
LEFT, RIGHT = [0, 0, 10, 10], [50, 0, 60, 10]


def phrases(coords, query, **columns):
    return fx.Boxes(coords, format="xyxy", image="a", query=query, **columns)


@pytest.mark.filterwarnings(QUIET)
@given(true_boxes(0.1087, query=QUERY), predicted_boxes(0.1087, query=QUERY), st.booleans())
def test_chex_equals_painting(truth, predicted, in_pixels):
    truth, predicted = (
        [box | {"box": np.array(box["box"]) - 0.05} for box in side] for side in (truth, predicted)
    )
    predicted = [box | {"score": abs(box["score"]) / 2} for box in predicted]
    scale = np.array([2048, 512, 2048, 512]) if in_pixels else 1
    score = fx.grounding_iou(
        *(
            as_boxes([b | {"box": b["box"] * scale} for b in side], normalized=not in_pixels)
            for side in (truth, predicted)
        ),
        images=IMAGES,
        image_size=(512, 2048) if in_pixels else None,
    )

    def cells(box):
        return (box * 1024).astype(int).clip(0, 1024)

    expected = [
        reference.painted_iou(truth, predicted, tenths / 10, cells) for tenths in range(1, 6)
    ]
    assert np.nan_to_num([score.at(t).value for t in score.thresholds]).tolist() == expected
    assert np.nan_to_num(score.value) == pytest.approx(np.mean(expected), abs=1e-15)


@pytest.mark.filterwarnings(QUIET)
@given(true_boxes(query=QUERY), predicted_boxes(query=QUERY))
def test_exact_areas_equal_painting_whole_pixels(truth, predicted):
    score = fx.grounding_iou(
        as_boxes(truth),
        as_boxes(predicted),
        images=IMAGES,
        protocol="continuous",
        score_thresholds=0,
    )
    assert np.nan_to_num(score.value) == reference.painted_iou(truth, predicted, 0, list)


def test_large_findings_dominate_unless_labels_are_averaged(monkeypatch):
    monkeypatch.setattr("fastcxr.data.crowding.STEPS_AT_ONCE", 1)
    truth = phrases([[0, 0, 30, 30], RIGHT], ["big", "small"], label=["Edema", "Nodule"])
    found = phrases([[0, 0, 30, 30]], "big")
    pooled = fx.grounding_iou(truth, found, protocol="continuous")
    assert (pooled.value, pooled.per_label.tolist()) == (0.9, [1, 0])
    assert [note.kind for note in pooled.notes] == ["remark"]
    assert fx.grounding_iou(truth, found, protocol="continuous", average="macro").value == 0.5


def test_pixels_need_the_size_of_the_image():
    with pytest.raises(fx.InputError, match="image_size="):
        fx.grounding_iou(phrases([LEFT], "x"), phrases([LEFT], "x"))
    with pytest.raises(fx.InputError, match="past their image"):
        fx.grounding_iou(phrases([LEFT], "x"), phrases([LEFT], "x"), image_size=(5, 5))


def test_a_box_counts_only_for_its_own_phrase():
    truth = phrases([LEFT, RIGHT], ["left", "right"], label="Effusion")
    for queries, value in ((["left", "right"], 1), (["right", "left"], 0)):
        found = phrases([LEFT, RIGHT], queries, score=[0.9, 0.8])
        assert fx.mean_average_precision(truth, found, protocol="chex").value == value


def test_the_map_of_phrases_has_one_class():
    truth, predicted = (
        [b | {"query": b["label"].lower()} for b in side] for side in random_study(0)
    )
    score = fx.mean_average_precision(
        as_boxes(truth), as_boxes(predicted), protocol="chex", images=range(30)
    )
    expected = [
        reference.average_precision(truth, predicted, t / 10, points=101) for t in range(1, 8)
    ]
    assert score.value == pytest.approx(np.mean(expected), abs=1e-12)
    assert (score.n_rows, score.settings["matched_by"]) == (30, "image and phrase")


def test_a_phrase_that_the_truth_lacks():
    found = phrases([LEFT, LEFT], ["left", "lfet"], score=[0.5, 0.9])
    with pytest.warns(fx.FastcxrWarning, match="'lfet' on a"):
        assert fx.mean_average_precision(phrases([LEFT], "left"), found).value == 0.5
    with pytest.raises(fx.InputError, match="Spell phrases as the truth does"):
        fx.mean_average_precision(phrases([LEFT, RIGHT], ["left", "right"], label=[1, 2]), found)


def test_a_phrase_with_two_labels_counts_once():
    truth = phrases([LEFT, RIGHT], "both bases", label=["Pneumonia", "Consolidation"])
    score = fx.mean_average_precision(truth, phrases([LEFT, RIGHT], "both bases", score=[1, 2]))
    assert (score.labels, score.value) == (("Consolidation",), 1)
    assert score.notes[0].kind == "remark"


def test_predictions_without_phrases_are_detections():
    truth = phrases([LEFT, RIGHT], ["left", "right"], label="Effusion")
    score = fx.mean_average_precision(
        truth, phrases([RIGHT, LEFT], None, label="Effusion", score=[1, 2])
    )
    assert (score.value, score.settings["matched_by"]) == (1, "image")
