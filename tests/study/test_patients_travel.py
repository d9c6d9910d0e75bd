"""Patients reach every interval, and nothing passes for them or leaks between them."""

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr import InputError

DRAWS = {"n_resamples": 128, "rng": 0}
N = 240
PATIENT = np.arange(N) // 3


def classifier():
    rng = np.random.default_rng(0)
    truth = (rng.random(N) < 0.5)[PATIENT]
    return truth, rng.normal(truth) + rng.normal(size=N)[PATIENT]


def limits(interval):
    return interval.value, interval.low, interval.high


def test_names_that_start_with_a_date_name_no_patient():
    truth, scores = classifier()
    ids = [f"202401{1 + row % 28:02}_{row // 28:03}.png" for row in range(N)]
    named = fx.auroc(truth, scores, row_ids=ids)
    by_image = limits(named.bootstrap(groups="image", **DRAWS))
    assert limits(named.bootstrap(**DRAWS)) == by_image
    frame = pl.DataFrame({"image": ids, "y_true": truth, "score": scores})
    assert fx.io.read_labels(frame).patients is None


@pytest.mark.parametrize("row", [0, 7])
def test_a_stray_name_does_not_hide_the_patients_of_the_others(row):
    truth, scores = classifier()
    ids = [f"{patient:08}_{at % 3:03}.png" for at, patient in enumerate(PATIENT)]
    ids[row] = "copy.png"
    patients = PATIENT.astype(str)
    patients[row] = ids[row]
    expected = limits(fx.auroc(truth, scores).bootstrap(groups=patients, **DRAWS))
    cohort = fx.io.read_labels(pl.DataFrame({"image": ids, "y_true": truth, "score": scores}))
    assert limits(fx.auroc(truth, scores, row_ids=ids).bootstrap(**DRAWS)) == expected
    assert cohort.patients.tolist() == patients.tolist()


def test_a_table_of_patients_comes_before_names_that_look_like_nihs():
    truth, scores = classifier()
    ids = pl.DataFrame({"image": [f"{81_000_000 + row}_001.png" for row in range(N)]})
    table = ids.with_columns(patient_id=PATIENT).reverse()
    labels = fx.io.read_labels(ids.with_columns(y_true=truth, score=scores), metadata=table)
    texts = ids.with_columns(reference=pl.lit("Clear lungs."), generated=pl.lit("No effusion."))
    boxes = fx.io.read_boxes(ids.with_columns(x=5, y=5, w=20, h=20), metadata=table)
    overlap = fx.box_overlap(boxes, boxes).mean_iou()
    for score in (overlap, fx.rouge(fx.io.read_reports(texts, metadata=table))):
        assert score.bootstrap(**DRAWS).settings["n_groups"] == N // 3
    assert labels.patients.tolist() == PATIENT.tolist()


def test_thresholds_cross_fitted_without_patients_are_not_resampled_by_patient():
    truth, scores = classifier()

    def f1(groups):
        return fx.f1(truth, scores, threshold=fx.choose_thresholds(truth, scores, groups=groups))

    with pytest.raises(InputError, match="where you choose"):
        f1(None).bootstrap(groups=PATIENT, **DRAWS)
    with pytest.raises(InputError, match="where you choose"):
        fx.compare(f1(PATIENT), f1(None), groups=PATIENT, **DRAWS)
    for chosen_by, drawn_by in ((PATIENT, PATIENT), ("image", PATIENT), (None, np.arange(N))):
        value, low, high = limits(f1(chosen_by).bootstrap(groups=drawn_by, **DRAWS))
        assert low < value < high


def test_the_same_holds_for_the_thresholds_of_maps():
    rng = np.random.default_rng(1)
    masks = rng.random((N, 4, 4)) < 0.5
    truth = fx.Masks(masks, image=np.arange(N), label=["Mass"] * N)
    swept = fx.cam_overlap(truth, rng.normal(masks), images=range(N), threshold=[0.3, 0.5, 0.7])
    with pytest.raises(InputError, match="where you choose"):
        swept.at(swept.choose_thresholds()).mean_iou().bootstrap(groups=PATIENT, **DRAWS)
    score = swept.at(swept.choose_thresholds(groups=PATIENT)).mean_iou()
    value, low, high = limits(score.bootstrap(groups=PATIENT, **DRAWS))
    assert low < value < high


def test_detections_on_images_that_the_truth_left_out_are_not_scored():
    rng = np.random.default_rng(2)
    ids = np.array([f"x{row}.png" for row in range(N)])
    is_pa = rng.random(N) < 0.5
    images = pl.DataFrame({"image": ids, "patient": PATIENT, "view": np.where(is_pa, "PA", "AP")})
    boxes = pl.DataFrame(rng.uniform(20, 60, (N, 4)), list("xywh")).with_columns(
        image=ids, label=pl.lit("Mass")
    )
    found = boxes.with_columns(x=pl.col("x") + rng.normal(0, 8, N), score=rng.random(N))

    def interval(truth, predictions):
        score = fx.mean_average_precision(truth, fx.io.read_boxes(predictions, truth=truth))
        return limits(score.bootstrap(**DRAWS))

    selected = fx.io.read_boxes(boxes, metadata=images, where={"view": "PA"})
    by_hand = fx.io.read_boxes(boxes.filter(is_pa), metadata=images.filter(is_pa))
    without_suffix = found.with_columns(pl.col("image").str.strip_suffix(".png"))
    expected = interval(by_hand, found.filter(is_pa))
    assert interval(selected, found) == interval(selected, without_suffix) == expected
    with pytest.raises(InputError, match="stranger"):
        interval(selected, found.with_columns(pl.col("image").replace(ids[0], "stranger")))


@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
def test_a_note_on_a_gap_names_the_gap_and_the_subgroup_that_is_short_of_patients():
    rng = np.random.default_rng(3)
    sex = np.where(np.arange(N) < 100, "F", "M")
    truth = np.arange(N) % np.where(sex == "F", 2, 50) == 0  # three positive men
    models = {name: fx.auroc(truth, rng.normal(truth)) for name in "ab"}
    table = fx.evaluate(models, baseline="a", by={"sex": sex}, **DRAWS)
    [note] = [note for note in table.notes if note.kind == "no_test"]
    assert note.startswith(("subgroup F minus M, M:", "subgroup M, F minus M:"))
