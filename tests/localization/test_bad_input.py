import numpy as np
import pandas as pd
import pytest

import fastcxr as fx

CAM = np.random.default_rng(0).random((7, 7))
TRUTH = fx.Boxes([[100, 200, 600, 900]] * 2, format="xyxy", image=["a", "b"], label="Mass")


def spread(side):
    corners = np.arange(30)[:, None] / 100 + [0, 0, 0.6, 0.6]
    return fx.Boxes(corners * side, format="xyxy", image=[f"im{i}" for i in range(30)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cams": {"a": CAM}}, "The Mass map of image b is not among the maps"),
        ({"cams": {("a", "Edema"): CAM}, "missing_predictions": "empty"}, "Their labels are Edema"),
        ({"cams": [CAM] * 3}, "3 maps for the 2 rows"),
        ({"cams": [CAM] * 3, "images": list("aba")}, "Several maps are named a"),
        ({"cams": np.ones((2, 3, 7, 7))}, "Name them, in order, with labels="),
        ({"cams": np.ones((2, 3, 7, 7)), "labels": ["Mass", "Edema"]}, "labels has 2 ids"),
        ({"cams": np.ones(7)}, r"shape \(7,\)"),
        ({"cams": "cams.npy"}, "is a path"),
        ({"cams": np.ma.masked_less([CAM] * 2, 0.5)}, "masked pixels"),
        ({"cams": np.ones((2, 1000, 700)), "image_size": (700, 1000)}, "image a is 1000 x 700"),
        ({"image_size": None}, "Mass true box of image a.* outside its image of 7 x 7"),
        ({"image_size": 224}, "image a.* far outside"),
        ({"image_size": 10**6}, "Image a is 1000000 x 1000000"),
        ({"image_size": {"a": (1024, 1024)}}, "no entry for b"),
        ({"threshold": 127}, "Divide a grey level by 255"),
        ({"threshold": float("nan")}, "NaN"),
        ({"threshold": {"Edema": 0.5}}, "no entry for Mass"),
        ({"top_share": 10}, "0.1 for the top 10%"),
        ({"top_share": 0.1, "threshold": 0.5}, "Pass one"),
        ({"protocol": "wang", "threshold": 0.5}, "sets threshold itself"),
        ({"resize": 224, "crop": 256}, "does not fit"),
        ({"resize": 256}, "together with crop="),
        ({"pixel_rule": "continuous"}, "A mask needs pixels"),
        ({"gate": [0.9, 0.1]}, "True or False"),
        ({"truth": np.ones((2, 4))}, "looks like boxes"),
        ({"truth": spread(224), "cams": [CAM] * 30}, "image im0.* drawn on a smaller copy"),
        ({"truth": fx.Masks(np.ones((2, 9, 9)), image=["a", "b"])}, "mask of image a is for"),
    ],
)
def test_maps(options, message):
    options = {"truth": TRUTH, "cams": [CAM] * 2, "image_size": 1024} | options
    with pytest.raises(fx.InputError, match=message):
        fx.cam_overlap(**options)


def test_boxes_in_a_frame_of_half_the_size_are_doubted():
    with pytest.warns(fx.FastcxrWarning, match="smaller copy"):
        fx.cam_overlap(spread(512), [CAM] * 30, image_size=1024)


def test_an_inverted_box_names_its_image():
    with pytest.raises(fx.InputError, match="00001"):
        fx.Boxes([[50, 50, 10, 90]], format="xyxy", image="00001.png")


@pytest.mark.parametrize(
    ("truth", "predicted", "options", "message"),
    [
        (TRUTH, TRUTH[[0, 0]], {}, "image a has several predicted boxes.*candidates="),
        (TRUTH, TRUTH, {"candidates": "top_score"}, "score="),
        (TRUTH, TRUTH, {"protocol": "wang", "candidates": "union"}, "candidates="),
        (TRUTH, spread(1024), {}, "none in common"),
        (spread(1024), spread(224), {}, "images of another size"),
        (spread(1024), spread(1), {"image_size": 1024}, "normalized=True"),
    ],
)
def test_boxes(truth, predicted, options, message):
    with pytest.raises(fx.InputError, match=message):
        fx.box_overlap(truth, predicted, **options)


def test_labels_that_are_spelled_differently_stop():
    predicted = fx.Boxes(TRUTH.coords, format="xyxy", image=TRUTH.image, label="Tumor")
    with pytest.raises(fx.InputError, match=r"Mass.*Tumor"):
        fx.box_overlap(TRUTH, predicted)
    assert fx.box_overlap(TRUTH, predicted, missing_predictions="empty").mean_iou().value == 0


def test_scores_that_an_overlap_cannot_give():
    swept = fx.cam_overlap(TRUTH, [CAM] * 2, image_size=1024, threshold=[0.3, 0.6])
    for ask, message in [
        (swept.mean_iou, r"\.at\(0\.3\)"),
        (lambda: swept.at(0.5), "not cut at 0.5"),
        (lambda: swept.at(0.3).accuracy(50), "fraction"),
        (lambda: swept.at(0.3).false_positives(0.1), "counted in boxes"),
        (swept.at(0.3).choose_thresholds, "several thresholds"),
        (fx.box_overlap(TRUTH, TRUTH).hit_rate, "use cam_overlap"),
    ]:
        with pytest.raises(fx.InputError, match=message):
            ask()


def test_the_pandas_columns_of_masks_must_share_their_index():
    names = pd.Series(["a", "b"])
    with pytest.raises(fx.InputError, match="indexes of label and image differ"):
        fx.Masks(np.ones((2, 3, 3), bool), label=names, image=names[::-1])
