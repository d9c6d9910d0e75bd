import numpy as np
import pytest
from hypothesis import given

import fastcxr as fx
from fastcxr.io.boxes.reading import read_boxes
from tests.detection.studies import IMAGES, QUIET, as_boxes, predicted_boxes, true_boxes
from tests.reference import detection as reference


@pytest.mark.filterwarnings(QUIET)
@given(true_boxes(), predicted_boxes())
def test_rsna_score_equals_the_definition(truth, predicted):
    score = fx.rsna_score(as_boxes(truth), as_boxes(predicted), images=[*IMAGES, 99])
    assert score.value == pytest.approx(reference.rsna_score(truth, predicted), abs=1e-12)


@pytest.mark.filterwarnings(QUIET)
def test_only_an_image_with_no_box_at_all_is_left_out():
    found = fx.Boxes([[0, 0, 9, 9]] * 2, format="xywh", image=["hit", "false"], score=1)
    score = fx.rsna_score(found[0], found, images=["hit", "false", "empty"])
    assert score.value == 0.5
    assert score.notes[0].kind == "left_out" and "1 of the 3" in score.notes[0]
    assert (
        fx.compare(
            fx.rsna_score(found[0], found[0], images=score.row_ids), score, n_resamples=1, rng=1
        ).value
        == 0.5
    )


def test_the_published_submission(data):
    truth = read_boxes(data / "rsna/stage_2_train_labels.csv")
    found = read_boxes(data / "rsna/submit.csv", truth=truth)
    scored = truth.boxes[np.isin(truth.boxes.image, found.images)]
    score = fx.rsna_score(scored, found.boxes, images=found.images)
    assert score.value == pytest.approx(0.038699, abs=5e-7)
