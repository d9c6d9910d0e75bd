import pickle

import numpy as np
import pandas as pd
import pytest

import fastcxr as fx

SPELLINGS = {"xyxy": [10, 20, 40, 60], "xywh": [10, 20, 30, 40], "cxcywh": [25, 40, 30, 40]}


@pytest.mark.parametrize("format", SPELLINGS)
def test_formats_agree(format):
    boxes = fx.Boxes(SPELLINGS[format], format=format)
    assert (boxes.xyxy.tolist(), boxes.xywh.tolist()) == ([SPELLINGS["xyxy"]], [SPELLINGS["xywh"]])


def test_boxes_are_a_copy_that_can_be_sliced_and_pickled():
    coords = np.array([[0.0, 0, 1, 1], [2, 2, 3, 3]])
    boxes = fx.Boxes(coords, format="xyxy", label="Mass", image=["a", "b"], score=[0.1, 0.9])
    coords[:] = 9
    best = pickle.loads(pickle.dumps(boxes[boxes.score > 0.5]))
    assert (best.coords.tolist(), best.label[0], best.image[0]) == ([[2, 2, 3, 3]], "Mass", "b")
    assert not best.coords.flags.writeable
    assert len(fx.Boxes([], format="xyxy", label=[], image=[])) == 0


@pytest.mark.parametrize(
    ("coords", "options", "message"),
    [
        ([5, 5, 2, 9], {}, r"image a\.png.*negative width"),
        ([0, 0, np.nan, 1], {}, r"image a\.png.*not finite"),
        ([0, 0, 50, 50], {"normalized": True}, "fractions"),
        ([0, 0, 1, 1], {"score": [np.nan]}, "no score"),
        ([0, 0, 1, 1], {"label": ["a", "b"]}, "one value per box"),
        ([0, 0, 1], {}, "four numbers"),
    ],
)
def test_bad_boxes(coords, options, message):
    with pytest.raises(fx.InputError, match=message):
        fx.Boxes(coords, format="xyxy", image="a.png", **options)


def test_pandas_columns_must_share_their_index():
    frame = pd.DataFrame([[0, 0, 1, 1], [2, 2, 3, 3]])
    with pytest.raises(fx.InputError, match="indexes of coords and score differ"):
        fx.Boxes(frame, format="xyxy", score=pd.Series([0.1, 0.9])[::-1])
    assert len(fx.Boxes(frame.iloc[0], format="xyxy", score=pd.Series([0.1]))) == 1
