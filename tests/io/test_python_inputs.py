"""Python's inputs are matched by their names, as the commands match files."""

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.data.findings import CHEXPERT_5
from tests.conftest import optional
from tests.io.faults.boxes import coco, results

Y, OTHER, S = [0, 1, 0, 1], [0, 0, 1, 1], [0.2, 0.3, 0.6, 0.9]


def test_frames_match_in_any_spelling():
    truth = pl.DataFrame({"Edema": Y, "Effusion": OTHER})
    scores = pl.DataFrame({"pleural_effusion": S[::-1], "prob_Oedema": S})
    assert fx.auroc(truth, scores).per_label.tolist() == [0.75, 0]
    assert fx.auroc(truth, scores, labels="oedema").value == 0.75


@pytest.mark.parametrize("names", [("Edema_prob", "Edema_pred"), ("Nodule >1cm", "Edema")])
def test_frames_never_guess_between_columns(names):
    truth = pl.DataFrame({"Edema": Y, "Nodule <1cm": OTHER})
    with pytest.raises(fx.InputError, match="in only one of"):
        fx.auroc(truth, pl.DataFrame(dict.fromkeys(names, S)))


def test_named_sets_pick_and_name_columns():
    names = ["Hernia", "effusion", *CHEXPERT_5[:4]]
    truth = pl.DataFrame(dict.fromkeys(names, Y) | {"effusion": OTHER})
    score = fx.auroc(truth, np.tile(S, (5, 1)).T, labels="chexpert5")
    assert (score.labels, score.per_label.tolist()) == (CHEXPERT_5, [0.75] * 4 + [1])


def test_boxes_match_labels_in_any_spelling():
    both = {"format": "xyxy", "image": "a", "coords": [[0, 0, 9, 9], [20, 20, 29, 29]]}
    truth = fx.Boxes(**both, label=["Infiltrate", "Hernia"])
    found = fx.Boxes(**both, label=["infiltration", "Hernia"], score=[0.9, 0.8])
    assert fx.mean_average_precision(truth, found).per_label.tolist() == [1, 1]
    with pytest.warns(fx.FastcxrWarning):
        score = fx.mean_average_precision(truth, found, labels="nih8")
    assert (len(score.labels), score["Infiltrate"].value) == (8, 1)


def test_boxes_take_a_frames_columns_by_name():
    frame = pl.DataFrame({"x_min": [1], "x_max": [3], "y_min": [20], "y_max": [40]})
    pandas = optional("pandas").DataFrame(frame.to_dict(as_series=False))
    for given in (frame, pandas, pandas.iloc[0]):
        assert fx.Boxes(given, format="xyxy").xyxy.tolist() == [[1, 20, 3, 40]]
    with pytest.raises(fx.InputError, match="format='xyxy'"):
        fx.Boxes(frame, format="xywh")
    sized = pl.DataFrame({"height": [4], "width": [2], "x": [10], "y": [20]})
    assert fx.Boxes(sized, format="cxcywh").xyxy.tolist() == [[9, 18, 11, 22]]
    unknown = pl.DataFrame(dict(zip("dcba", [[1], [2], [3], [4]], strict=True)))
    assert fx.Boxes(unknown, format="xyxy").xyxy.tolist() == [[1, 2, 3, 4]]


def test_coco_in_memory():
    truth = coco("Edema", "Mass", files=("a", "b", "normal")) | {"info": {}}
    for at, annotation in enumerate(truth["annotations"], 1):
        annotation |= {"id": at, "iscrowd": 0, "area": 1600}
    found = results(np.int64(0), 1, score=np.float32(0.5))
    found.append(found[0] | {"image_id": 3, "score": 0.9, "bbox": [1, 1, 9, 9]})
    api = optional("pycocotools.coco").COCO()
    api.dataset = truth
    api.createIndex()
    for pair in (
        (truth, found),
        (api, found),
        (api, api.loadRes([dict(record) for record in found])),
    ):
        score = fx.mean_average_precision(*pair)
        assert (score.labels, score.per_label.tolist()) == (("Edema", "Mass"), [0.5, 1])
    with pytest.raises(fx.InputError, match="record 2 has the 'category_id' 2"):
        fx.mean_average_precision(api, results(1, 2, score=0.5))


@pytest.mark.parametrize("name", ["mean_average_precision", "froc", "rsna_score", "coco_summary"])
def test_boxes_that_match_only_under_another_class_get_a_warning(name):
    def notes(*labels, width=40):
        rows = {"format": "xywh", "image": np.arange(15)}
        truth = fx.Boxes([[9, 9, 40, 40]] * 15, label=["Edema", "Mass", "Hernia"] * 5, **rows)
        found = fx.Boxes([[9, 9, width, 40]] * 15, label=labels * 5, score=np.arange(15), **rows)
        score = getattr(fx, name)(truth, found)
        return [note.kind for note in (score["AP"] if name == "coco_summary" else score).notes]

    with pytest.warns(fx.FastcxrWarning, match="never of their own class"):
        assert "implausible" in notes("Mass", "Edema", "Hernia")
    assert "implausible" not in notes("Edema", "Mass", "Hernia")
    assert "implausible" not in notes("Mass", "Edema", "Hernia", width=4)  # merely missed
