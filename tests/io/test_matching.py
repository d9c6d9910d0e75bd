import numpy as np
import pytest

from fastcxr import InputError
from fastcxr.data.findings import CHEXPERT_14, NIH_14
from fastcxr.data.patients import patients_in_ids
from fastcxr.io import Reader
from fastcxr.io.matching.finding_names import match_findings
from fastcxr.io.matching.ids import match_ids

VIEW = "patient0000{}/study1/view1_frontal.jpg"


@pytest.mark.parametrize(
    ("ids", "among", "expected"),
    [
        (["b", "a", "b", "c"], ["a", "b", "a"], [1, 0, 1, -1]),
        (["/data/B.PNG", "C:\\x\\a.jpg"], ["a.png", "b.png"], [1, 0]),
        (["1.2.840.7"], ["1.2.840.dcm", "1.2.840.7.dcm"], [1]),
        (["7", "s50000001"], ["50000001", "007"], [1, 0]),
        (["tensor(7)", "tensor([8])", "[9]"], ["9", "8", "7"], [2, 1, 0]),
        (["A.png", "a.png"], ["a.png", "A.png"], [1, 0]),
        (["x/1.png", "y/1.png"], ["root/y/1.png", "root/x/1.png"], [1, 0]),
        (["1.png"], ["x/1.png", "y/1.png"], [-1]),
        (["x/1.png", "y/2.png"], ["x/1.png", "x/2.png"], [0, -1]),
        (["train/1.png"], ["test/1.png"], [-1]),
        (["resized/1.png"], ["test/1.png"], [0]),
        (["val/90000010_002.png"], ["train/90000010_002.png"], [0]),
        (["small/" + VIEW.format(1)], ["full/" + VIEW.format(1)], [0]),
        (["patient00001_study1_view1_frontal"], [VIEW.format(2), VIEW.format(1)], [1]),
        ([VIEW.format(1)], [VIEW.format(2)], [-1]),
    ],
)
def test_ids(ids, among, expected):
    assert match_ids(ids, among, Reader(), "file").tolist() == expected


def test_loose_ids_are_noted_and_can_be_turned_off():
    reader = Reader()
    match_ids(["x/a.png"], ["a"], reader, "file")
    assert "'x/a.png' to 'a'" in reader.notes[0]
    assert match_ids(["x/a.png"], ["a"], Reader(exact_ids=True), "file").tolist() == [-1]


def test_patients_in_ids():
    assert patients_in_ids(np.array([VIEW.format(1)])).tolist() == ["patient00001"]
    assert patients_in_ids(np.array(["files/p19/p19000001/s59000001/a.jpg"])).tolist() == [19000001]
    assert patients_in_ids(np.array(["90000010_002.png"])).tolist() == [90000010]
    assert patients_in_ids(np.array(["90000010_002.png", "other.png"])) is None


def test_findings():
    names = ["Infiltrate", "prob_Pleural Effusion", "pleuralThickening_score", "No Edema", "Lesion"]
    assert match_findings(names, NIH_14, Reader(rename={"lesion": "Mass"}), "file") == {
        "Infiltrate": "Infiltration",
        "prob_Pleural Effusion": "Effusion",
        "pleuralThickening_score": "Pleural_Thickening",
        "Lesion": "Mass",
    }
    assert match_findings(["Nodule"], CHEXPERT_14, Reader(), "file") == {}
    with pytest.raises(InputError, match="could be any of"):
        match_findings(["effusions"], ["Effusion", "Pleural Effusion"], Reader(), "file")
