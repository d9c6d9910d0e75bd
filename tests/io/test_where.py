"""Conditions keep the rows that plain Python keeps, in every command, or are refused."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fastcxr import InputError
from fastcxr.io import read_labels
from tests.io.remedies import refusal, run, values

_RNG = np.random.default_rng(0)
ROWS = [
    {
        "id": f"im{at}",
        "patient": at,
        "view": ["AP", "PA", "LL", "ap", ""][at % 5],
        "age": None if at % 11 == 0 else int(_RNG.integers(1, 40)),
        "band": ["<40", ">=40"][at % 3 == 0],
        "Edema": at % 2,
        "Edema_pred": round(_RNG.random() + at % 2 / 4, 3) / 2,
    }
    for at in range(120)
]
CONDITIONS = [
    (["view!=AP"], {"view": "!=AP"}, lambda row: row["view"].upper() != "AP"),
    (["view != AP,NA"], {"view": ["!=AP", "!=NA"]}, lambda row: row["view"] in ("PA", "LL")),
    (["view=PA", "view=LL"], {"view": ["PA", "LL"]}, lambda row: row["view"] in ("PA", "LL")),
    (["view=PA,LL", "view!=LL"], {"view": ["PA", "LL", "!=LL"]}, lambda row: row["view"] == "PA"),
    (["age>=18"], {"age": ">=18"}, lambda row: (row["age"] or 0) >= 18),
    (["age>18", "age<=30"], {"age": [">18", "<= 30"]}, lambda row: 18 < (row["age"] or 0) <= 30),
    (["age<18"], {"age": "<18"}, lambda row: (row["age"] or 99) < 18),
    (["band=<40"], {"band": "<40"}, lambda row: row["band"] == "<40"),
    (["band!=<40"], {"band": ">=40"}, lambda row: row["band"] == ">=40"),
]


def save(name, rows):
    lines = [rows[0], *(["" if cell is None else cell for cell in row.values()] for row in rows)]
    Path(name).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("t.csv", ROWS)


@pytest.mark.parametrize(("typed", "where", "meets"), CONDITIONS)
def test_every_command_and_python_keep_the_same_rows(typed, where, meets):
    kept, flags = list(filter(meets, ROWS)), " ".join(f"--where '{text}'" for text in typed)
    right = roc_auc_score([row["Edema"] for row in kept], [row["Edema_pred"] for row in kept])
    assert list(read_labels("t.csv", "t.csv", where=where).ids) == [row["id"] for row in kept]
    assert values(f"classify t.csv {flags}") == pytest.approx(right)
    assert values(f"split t.csv --labels Edema {flags}") == len(kept)
    ratings = [{"reader": who, **row} for who in "AB" for row in ROWS]
    save("r.csv", ratings)
    roles = "--column truth=Edema --column rating=Edema_pred"
    assert values(f"mrmc r.csv {roles} {flags}") == pytest.approx([right] * 3)


@pytest.mark.parametrize(
    "text",
    [
        *("age==18", "age=>18", "age=<18", "view~AP", "view~=AP", "view<>AP", "view=!AP", "view"),
        *("!view=AP", "view! =AP", "view>AP", "view>1", "age>=", "age>=1,5", "age>nan", "=AP"),
        *("view!=PX", "view!==AP", "18<age<30", "age>18 and age<30", "age>=18&age<30", "age>>3"),
    ],
)
def test_what_is_not_understood_is_refused(text):
    assert refusal(f"classify t.csv --where '{text}'")


@pytest.mark.parametrize(
    "where", [{"view!": "AP"}, {"age>=": 18}, {"age": "=>18"}, {"view": "~AP"}]
)
def test_python_refuses_it_too(where):
    with pytest.raises(InputError):
        read_labels("t.csv", "t.csv", where=where)


def test_dicom_ages_are_years():
    ages = ["058Y", "018Y", "019M", "030W", "020D", "17"]
    save("t.csv", [row | {"age": age} for row, age in zip(ROWS, ages, strict=False)])
    assert list(read_labels("t.csv", "t.csv", where={"age": ">=18"}).ids) == ["im0", "im1"]
    assert list(read_labels("t.csv", "t.csv", where={"age": "<1"}).ids) == ["im3", "im4"]


def test_a_value_may_be_left_out_where_an_id_has_several_rows():
    Path("t.csv").write_text("id,Edema\na,0\nb,1\n")
    Path("m.csv").write_text("id,epoch,Edema\na,1,.9\nb,1,.1\na,2,.1\nb,2,.9\n")
    assert values("classify t.csv m.csv --where 'epoch!=1'") == 1
    assert values("classify t.csv m.csv --where 'epoch<2'") == 0
    assert refusal("classify t.csv m.csv --where 'epoch~=1'").kind == "option"


def test_a_check_for_leaks_looks_at_the_selected_rows():
    Path("s.csv").write_text("id,patient,split\na,1,train\nb,1,unused\nc,2,test\n")
    assert not run("split s.csv --check --where 'split!=unused'")["settings"]["leaking_patients"]
