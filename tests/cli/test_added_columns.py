"""A column added to the input of `mrmc`, `split` or `sites` changes nothing, or stops the run.

One that could take a role that no name settles must stop it, with flags that restore the result.
"""

import re

import numpy as np
import polars as pl
import pytest

from fastcxr import InputError
from tests.io.remedies import refusal, run

NAMES = ["extra", "score", "label", "modality", "decision", "fold", "set", "subject", "file", "uid"]
SITES = "sites classify --labels Edema --site A='t.csv m.csv' --site B='u.csv m.csv'"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ratings(rng):
    cases = pl.DataFrame({"case": range(24), "truth": [0, 1] * 12})
    readings = pl.DataFrame({"reader": list("ABCABC"), "treatment": list("xxxyyy")})
    table = readings.join(cases, how="cross")
    return table.with_columns(rating=pl.col("truth") + pl.Series(rng.integers(1, 5, len(table))))


def images(rng):
    patient = np.arange(48) // 2
    columns = {"id": [f"im{at}" for at in range(48)], "patient_id": patient}
    parts = np.where(patient < 16, "train", "test")
    return pl.DataFrame(columns | {"split": parts, "Edema": rng.permutation(48) % 2})


def additions(rng, key):
    """Columns of each content, with one value for each `key` or for each row."""
    for rows in (key.rank("dense").to_numpy() - 1, np.arange(len(key))):
        count = rows.max() + 1
        yield pl.Series(rng.integers(0, 2, count)[rows])
        yield pl.Series(rng.random(count)[rows])
        yield pl.Series(rng.choice(["north", "south"], count)[rows])
        yield pl.Series([f"k{at}" for at in (rng.permutation(count) // 2)[rows]])
    yield pl.Series(["CR"] * len(key))


@pytest.mark.parametrize(
    ("command", "make", "key"),
    [
        ("mrmc t.csv", ratings, "case"),
        ("split t.csv --labels Edema", images, "id"),
        ("split t.csv --check", images, "id"),
        (SITES, images, "id"),
    ],
)
def test_an_added_column_never_changes_the_result_silently(command, make, key):
    rng = np.random.default_rng(0)
    table, other = make(rng), images(rng)
    other.write_csv("u.csv")
    other.select("id", Edema=rng.random(48)).write_csv("m.csv")
    table.write_csv("t.csv")
    right, n_same = run(command)["rows"], 0
    # A file without patients gains them from a column that is called so.
    names = [name for name in NAMES if name != "subject" or "patient_id" in table]
    for column in additions(rng, table[key]):
        for name in rng.choice(names, 2, replace=False):
            place = int(rng.integers(table.width + 1))
            table.clone().insert_column(place, column.alias(name)).write_csv("t.csv")
            try:
                rows = run(command)["rows"]
            except InputError:
                continue
            assert rows == right, (name, column)
            n_same += 1
    assert n_same >= 8


@pytest.mark.parametrize(
    ("command", "make", "role", "column", "name", "rival"),
    [
        ("mrmc t.csv", ratings, "rating", "rating", "suspicion", "seconds"),
        ("mrmc t.csv", ratings, "rating", "rating", "decision", "suspicion"),
        ("mrmc t.csv", ratings, "truth", "truth", "cancer", "biopsy"),
        ("mrmc t.csv", ratings, "truth", "truth", "label", "biopsy"),
        ("split t.csv --check", images, "split", "split", "subset", "fold"),
        ("split t.csv", images, "patient", "patient_id", "PatientNo", "who"),
        (SITES, images, "patient", "patient_id", "PatientNo", "who"),
    ],
)
def test_a_rival_is_never_left_unused(command, make, role, column, name, rival):
    rng = np.random.default_rng(1)
    table, other = make(rng), images(rng)
    other.drop("patient_id").write_csv("u.csv")
    other.select("id", Edema=rng.random(48)).write_csv("m.csv")
    table.write_csv("t.csv")
    right = run(command)["rows"]
    table = table.rename({column: name})
    table.write_csv("t.csv")
    assert run(command)["rows"] == right
    values = 1 - table[name] if role == "truth" else table[name].shuffle(0)
    table.with_columns(values.alias(rival)).write_csv("t.csv")
    offered = re.findall(rf"--column {role}=\w+", refusal(command))
    assert {f"--column {role}={name}", f"--column {role}={rival}"} <= set(offered)
    flags = f"--column {role}={name}"
    typed = command.replace("t.csv m.csv", f"t.csv m.csv {flags}")
    assert run(typed if typed != command else f"{command} {flags}")["rows"] == right


def test_a_column_that_tells_readings_apart_is_offered():
    table = ratings(np.random.default_rng(2))
    table.write_csv("t.csv")
    right = run("mrmc t.csv")["rows"]
    table.rename({"treatment": "session"}).with_columns(years=9).write_csv("t.csv")
    assert "--column treatment=session" in refusal("mrmc t.csv")
    assert run("mrmc t.csv --column treatment=session")["rows"] == right


def test_an_uncertain_rating_is_not_put_below_no():
    table = ratings(np.random.default_rng(3))
    table.with_columns(rating=pl.Series(["no", "uncertain", "yes"] * 48)).write_csv("t.csv")
    assert "line 3, column 'rating'" in refusal("mrmc t.csv")
