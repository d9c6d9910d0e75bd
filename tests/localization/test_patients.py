"""Scores know the patients and attributes of the truth, and tables may be data frames."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastcxr as fx

N = 120
IMAGES = [f"im{i}" for i in range(N)]
PATIENT = {image: f"P{i // 3}" for i, image in enumerate(IMAGES)}
SEX = {image: "FM"[i // 3 % 2] for i, image in enumerate(IMAGES)}
ABOUT = {"id": IMAGES, "pid": list(PATIENT.values()), "sex": list(SEX.values())}
RUNS = [f"{1 + 8 * (i % 4)} 30" for i in range(N)]
MAPS = dict(zip(IMAGES, np.random.default_rng(0).random((N, 8, 8)), strict=True))
READING = {"image_size": 8, "run_lengths": "absolute", "columns": {"patient": "pid"}}

METRICS = {
    "mean_iou": lambda truth: fx.cam_overlap(truth, MAPS).mean_iou(),
    "accuracy": lambda truth: fx.cam_overlap(truth, MAPS).accuracy(0.3),
    "hit_rate": lambda truth: fx.cam_overlap(truth, MAPS).hit_rate(),
    "dice": lambda truth: fx.mask_overlap(truth, {k: v > 0.5 for k, v in MAPS.items()}).mean_dice(),
    "cnr": lambda truth: fx.cnr(truth, MAPS),
    "pixel_auroc": lambda truth: fx.pixel_auroc(truth, MAPS),
    "points": lambda truth: fx.point_hit_rate(truth, {image: [[1, 1]] for image in IMAGES}),
}


def true_masks(frame=pl.DataFrame):
    return fx.io.read_masks(
        frame({**ABOUT, "label": ["Mass"] * N, "EncodedPixels": RUNS}), **READING
    )


def limits(score, **options):
    interval = score.bootstrap(n_resamples=200, rng=0, method="percentile", **options)
    return interval.low, interval.high


def check_knows_its_rows(score):
    assert limits(score) == limits(score, groups=PATIENT) != limits(score, groups="image")
    by_name, by_mapping = score.by("sex"), score.by(SEX)
    assert [by_name[sex].value for sex in "FM"] == [by_mapping[sex].value for sex in "FM"]


@pytest.mark.parametrize("metric", METRICS)
def test_true_masks_carry_patients_and_attributes(metric):
    check_knows_its_rows(METRICS[metric](true_masks()))


def test_they_follow_a_reordered_part_and_a_pickle():
    overlap = fx.cam_overlap(true_masks(pd.DataFrame)[::-1][:100], MAPS)
    check_knows_its_rows(pickle.loads(pickle.dumps(overlap)).mean_iou())


def test_true_boxes_carry_them_too(tmp_path):
    corners = {"x_min": np.arange(N) % 3, "y_min": 0, "x_max": 7, "y_max": 4 + np.arange(N) % 5}
    table = pd.DataFrame({**ABOUT, **corners}).rename(columns={"pid": "patient_id"})
    table.to_csv(tmp_path / "boxes.csv", index=False)
    truth = fx.io.read_boxes(tmp_path / "boxes.csv")
    check_knows_its_rows(fx.cam_overlap(truth, MAPS).mean_iou())
    check_knows_its_rows(fx.max_box_accuracy(truth.boxes, MAPS, iou_thresholds=0.6))


def test_a_folder_takes_them_from_metadata(tmp_path):
    for i, image in enumerate(IMAGES):
        np.save(tmp_path / f"{image}.npy", np.arange(64).reshape(8, 8) > i % 50)
    about = pl.DataFrame(ABOUT).reverse()
    truth = fx.io.read_masks(tmp_path, metadata=about, columns={"patient": "pid"})
    check_knows_its_rows(METRICS["mean_iou"](truth))


def test_ids_that_name_the_patient():
    images = [f"{i // 3:08}_{i % 3:03}.png" for i in range(N)]
    truth = fx.Boxes([[0, 0, 5, 5]] * N, format="xyxy", image=images)
    score = fx.cam_overlap(truth, list(MAPS.values())).mean_iou()
    assert limits(score) == limits(score, groups=np.arange(N) // 3) != limits(score, groups="image")


def test_thresholds_are_cross_fitted_by_patient():
    truth = true_masks()
    # Each map is highest on its true region, and suits another threshold.
    pixels = np.arange(64).reshape(8, 8).T
    maps = {
        image: MAPS[image] + (i % 7 / 7) * ((pixels - 8 * (i % 4)) % 64 < 30)
        for i, image in enumerate(IMAGES)
    }
    swept = fx.cam_overlap(truth, maps, threshold=np.linspace(0.2, 0.6, 200))

    def scored(**folds):
        return swept.at(swept.choose_thresholds(**folds)).iou.tolist()

    assert scored() == scored(groups=PATIENT) != scored(groups="image")


def test_an_image_that_only_the_model_has():
    masks = {image: np.ones((8, 8), bool) for image in [*IMAGES, "normal"]}
    score = fx.mask_overlap(true_masks(), masks, missing_truth="empty").mean_iou()
    assert score.value == pytest.approx(30 / 64 * N / (N + 1))
    with pytest.raises(fx.InputError, match="normal"):
        limits(score)
    assert limits(score, groups=PATIENT | {"normal": "P99"})[0] < score.value


TWO = fx.Masks([[[1, 0]]] * 4, image=list("aabb"), label=["Mass", "Edema"] * 2)
WIDE = {"Edema": [0.9, 0.1], "Mass": [0.1, 0.1]}  # only the Edema of image a is likely
LONG = {"image": list("bbaa"), "label": ["Mass", "Edema"] * 2, "probability": [0.1, 0.1, 0.1, 0.9]}


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(LONG),
        pl.DataFrame({"id": ["a", "b"], **WIDE}).reverse(),
        pd.DataFrame(WIDE, index=["a", "b"])[::-1],
        pd.DataFrame(WIDE),
    ],
)
def test_a_frame_of_probabilities_goes_by_name(table):
    maps = np.tile([1.0, 0], (2, 2, 1, 1))
    names = {"images": ["a", "b"], "labels": ["Mass", "Edema"]}
    overlap = fx.cam_overlap(TWO, maps, probabilities=table, cutoff=0.5, **names)
    assert overlap.iou.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_a_frame_of_points(frame):
    points = {"y": [0, 0, 0], "x": [1, 0, 1], "label": ["Mass", "Mass", "Edema"], "id": list("bba")}
    score = fx.point_hit_rate(TWO, frame(points))
    assert dict(zip(score.labels, score.per_label, strict=True)) == {"Edema": 0, "Mass": 0.5}
    with pytest.raises(fx.InputError, match="image, x and y"):
        fx.point_hit_rate(TWO, frame({"id": ["a"], "column": [0], "row": [0]}))


def test_run_lengths_are_not_taken_for_patients():
    runs = ["-1" if i % 3 else f"{5000 + i} 3 1020 4" for i in range(N)]
    table = pl.DataFrame({"ImageId": IMAGES, "EncodedPixels": runs})
    assert len(fx.io.read_masks(table)) == N
    assert fx.io.read_labels(table).y_true.sum() == N // 3
