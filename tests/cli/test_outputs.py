"""No output replaces an input, or becomes an input of the next run."""

from pathlib import Path

import pytest

from tests.io.faults.examples import MODEL, S, Y, table
from tests.io.remedies import refusal, write

BOX = "0 0.5 0.5 0.2 0.2"
DETECT = "detect gt pred --protocol voc"
SITES = "sites classify --site A='t.csv seed1.csv' --site B='u.csv seed2.csv'"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        f"{DETECT} -o pred/a.txt",
        f"{DETECT} -o gt/../pred/new.txt",
        f"{DETECT} --per-row pred/cases.csv",
        f"{DETECT} -o link.txt",
        f"{DETECT} -o linked_folder/a.txt",
        f"{DETECT} -o elsewhere.txt",
        f"{DETECT} --report r.html --radiographs films -o films/a.png",
        "classify t.csv seed1.csv -o hard.csv",
        "classify t.csv --model 'm=seed*.csv' -o seeds.csv",
        "classify t.csv seed1.csv --choose-thresholds youden --save-thresholds seed1.csv",
        "classify t.csv seed1.csv --subset ids.txt -o ids.txt",
        "split t.csv --save-split t.csv",
        "split t.csv ids.txt films -o films/a.png",
        "mrmc t.csv -o t.csv",
        f"{SITES} -o seed2.csv",
        "sites detect --protocol voc --site A='gt pred' --site B='gt2 pred' -o gt2/b.txt",
    ],
)
def test_inputs_stay_as_they_are(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"gt/a.txt": BOX, "pred/a.txt": f"{BOX} 0.9", "elsewhere.txt": BOX, "films/a.png": "x"})
    write({"gt2/a.txt": f"{BOX}1", "gt2/b.txt": BOX, "ids.txt": "a\nb\n"})
    write({"t.csv": table("id,patient,Edema", "1 2 3 4", Y), "u.csv": table("id,Edema", Y)})
    write({"seed1.csv": MODEL, "seed2.csv": table("id,Edema", S)})
    Path("link.txt").symlink_to("pred/a.txt")
    Path("linked_folder").symlink_to("pred")
    Path("gt/b.txt").symlink_to("../elsewhere.txt")
    Path("hard.csv").hardlink_to("seed1.csv")
    before = contents()
    assert "input" in refusal(command)
    assert contents() == before
