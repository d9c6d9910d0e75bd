"""Patients are found by content, and ordinary metadata never stop a run."""

import numpy as np
import polars as pl
import pytest

from fastcxr import InputError
from fastcxr.io import Reader, read_labels
from tests.io.remedies import refusal, run


def study(n_patients, seed):
    """Images in the order of their patients, who have one to five each."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(n_patients), rng.integers(1, 6, n_patients))
    count = len(patient)
    day = (np.datetime64("2019-01-01") + rng.integers(0, 200, n_patients))[patient].tolist()
    age = rng.integers(0, 95, n_patients)[patient]
    metadata = {
        "age": age,
        "Alter": rng.integers(18, 90, n_patients)[patient],
        "PatientAge": [f"{years:03}Y" for years in age],
        "PatientWeight": rng.integers(40, 140, n_patients)[patient],
        "site": [f"H{at}" for at in rng.integers(0, 25, n_patients)[patient]],
        "Klinik": [f"K{at}" for at in rng.integers(0, 6, n_patients)[patient]],
        "acquired": [str(date) for date in day],
        "examined": [f"{date:%d/%m/%Y}" for date in day],
        "seen": [f"{date:%d-%b-%Y}" for date in day],
        "taken": [int(f"{date:%Y%m%d}") for date in day],
        "px": rng.choice(rng.integers(2000, 3000, 40), count),
        "matrix": [f"{side}x2048" for side in rng.choice(rng.integers(2000, 3000, 40), count)],
        "bytes": rng.integers(10**6, 10**7, count),
        "spacing": rng.integers(100, 130, count) / 1000,
        "Follow-up #": np.arange(count) - np.searchsorted(patient, patient),
        "nth": np.arange(count) - np.searchsorted(patient, patient),
        "view": rng.choice(["AP", "PA", "LL"], count),
        "pulse": rng.integers(50, 130, count),
        "sop": [f"1.2.840.{at}" for at in range(count)],
    }
    columns = {"id": [f"im{at}" for at in range(count)], "Edema": rng.integers(0, 2, count)}
    return pl.DataFrame(columns), pl.DataFrame(metadata), patient, rng


def spellings(patient, rng):
    yield patient + 1
    yield rng.choice(10**7, patient.max() + 1, replace=False)[patient] + 10**7 * 5
    yield [f"M{number}" for number in patient]
    yield np.array([rng.bytes(8).hex() for _ in range(patient.max() + 1)])[patient]
    yield ["".join(chr(65 + int(digit)) for digit in f"{number:04}") for number in patient]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def same_groups(found, patient):
    return len({*zip(found, patient, strict=True)}) == len({*found}) == len({*patient})


@pytest.mark.parametrize("n_patients", [30, 600])
@pytest.mark.parametrize("shuffle", [False, True])
def test_metadata_go_on_and_identifiers_stop(n_patients, shuffle):
    labels, metadata, patient, rng = study(n_patients, n_patients)
    order = rng.permutation(len(patient)) if shuffle else np.arange(len(patient))
    table = labels.hstack(metadata)
    table[order].write_csv("t.csv")
    assert read_labels("t.csv", labels=["Edema"]).patients is None
    for values in spellings(patient, rng):
        table.with_columns(pl.Series("who", values))[order].write_csv("t.csv")
        with pytest.raises(InputError, match=r"'patient': 'who'.*\n.*'patient': 'none'"):
            read_labels("t.csv", labels=["Edema"])
        table.with_columns(pl.Series("PatientNumber", values))[order].write_csv("t.csv")
        assert same_groups(read_labels("t.csv", labels=["Edema"]).patients, patient[order])


def test_each_reading_works_as_typed():
    labels, _, patient, rng = study(40, 0)
    labels.write_csv("t.csv")
    labels.with_columns(Edema=rng.integers(0, 60, len(patient))).write_csv("m.csv")
    labels.select("id").with_columns(who=patient).write_csv("side.csv")
    command = "classify t.csv m.csv --metadata side.csv"
    message = refusal(command)
    for flags in ("--column patient=who", "--column patient=none"):
        assert flags in message
        assert run(f"{command} {flags}")["rows"] == run("classify t.csv m.csv")["rows"]
    assert run(f"{command} --resample-by image")["rows"]
    for column, holds in [("who", lambda found: same_groups(found, patient)), ("none", None)]:
        reader = Reader(columns={"patient": column})
        found = read_labels("t.csv", "m.csv", metadata="side.csv", reader=reader).patients
        assert holds(found) if holds else found is None


def test_studies_lie_within_patients_and_other_groups_are_rivals():
    labels, _, patient, rng = study(60, 1)
    table = labels.with_columns(PatientNo=patient)
    studies = [f"s{number}_{at % 2}" for at, number in enumerate(patient)]
    table.with_columns(exam=pl.Series(studies)).write_csv("t.csv")
    assert same_groups(read_labels("t.csv").patients, patient)
    table.with_columns(exam=pl.Series(rng.permutation(studies))).write_csv("t.csv")
    with pytest.raises(InputError, match="'PatientNo', 'exam'"):
        read_labels("t.csv")


def test_ids_are_found_by_content_unless_they_have_a_rival():
    truth = pl.DataFrame({"scan": ["x1", "x2", "x3"], "Edema": [0, 1, 1]})
    truth.write_csv("t.csv")
    model = pl.DataFrame({"key": ["x3", "x2", "x1"], "Edema": [0.9, 0.8, 0.1]})
    model.write_csv("m.csv")
    assert read_labels("t.csv", "m.csv").y_score["m"].ravel().tolist() == [0.1, 0.8, 0.9]
    model.with_columns(prior=truth["scan"]).write_csv("m.csv")
    assert "--column id=prior" in refusal("classify t.csv m.csv")
    pl.DataFrame({"id": [1, 2, 3], "Edema": [0, 1, 1]}).write_csv("t.csv")
    model.select("Edema", case=pl.Series([3, 2, 1]), image=pl.Series([1, 2, 3])).write_csv("m.csv")
    assert "--column id=case" in refusal("classify t.csv m.csv")
    assert run("classify t.csv m.csv --column id=case --column id=id")["rows"][0]["value"] == 1


def test_an_id_that_is_called_patient_does_not_hide_the_real_ones():
    labels, _, patient, _ = study(40, 2)
    labels.rename({"id": "patientId"}).with_columns(who=patient).write_csv("t.csv")
    with pytest.raises(InputError, match="'who'"):
        read_labels("t.csv")


def test_a_condition_on_the_patients_does_not_hide_them():
    labels, _, patient, _ = study(40, 3)
    labels.with_columns(PatientNo=patient).write_csv("t.csv")
    found = read_labels("t.csv", where={"PatientNo": "<30"}).patients
    assert same_groups(found, patient[patient < 30])
