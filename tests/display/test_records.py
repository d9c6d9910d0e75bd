import csv
import io
import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcxr as fx
from fastcxr import InputError, Table
from fastcxr.display.joining import settings_of
from tests.conftest import optional
from tests.display.examples import estimates, named

SAMPLE = Path(__file__).with_name("version_1.json")

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)
rows = st.fixed_dictionaries(
    {"label": st.none() | st.text(), "value": st.floats(), "high": st.floats()},
    optional={"extra": scalars},
)
some_settings = st.dictionaries(st.sampled_from(["seed", "protocol", "x"]), values)
tables = st.builds(Table, st.lists(rows, max_size=4), some_settings, st.lists(st.text()))


def contents(table):
    return table.rows, table.settings, table.notes


@given(table=tables)
def test_json_is_strict_and_loads_back_whole(table, tmp_path):
    table.save(tmp_path / "t.json")
    document = json.loads((tmp_path / "t.json").read_bytes(), parse_constant=pytest.fail)
    assert (document["format_version"], document["fastcxr_version"]) == (1, fx.__version__)
    assert contents(Table.load(tmp_path / "t.json")) == contents(table)
    assert contents(pickle.loads(pickle.dumps(table))) == contents(table)


def test_version_1_still_loads():
    table = Table.load(SAMPLE)
    limits = [(row["value"], row["high"]) for row in table.rows]
    assert limits == [(0.875, 0.9375), (None, None), (0.125, math.inf)]
    assert settings_of(table.rows[2], table.settings)["alternative"] == "greater"
    assert table.notes == ("auroc is undefined for 'Hernia': no positives.",)
    assert "fastcxr 0.0.9" in table.methods()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "format version 2.*Upgrade fastcxr"),
        ('"format_version": 1,', "", "no format_version"),
        ('"settings"', '"options"', "lacks 'settings'"),
        ("0.875", '"high"', "value of row 1 is not a number"),
        ('"part": 1', '"part": 5', "row 3 names a part"),
        ('"rows", 2', '"rows", 9', "not a table of results"),
        ('"notes"', "notes", "not valid JSON.*line 15"),
        pytest.param("2000", "[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_load_refuses(old, new, message, tmp_path):
    (tmp_path / "t.json").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Table.load(tmp_path / "t.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_reads_what_a_windows_shell_redirected(encoding, tmp_path):
    (tmp_path / "t.json").write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert contents(Table.load(tmp_path / "t.json")) == contents(Table.load(SAMPLE))


@given(parts=st.lists(tables, max_size=5), cut=st.integers(0, 5))
def test_concat_keeps_the_settings_of_every_row(parts, cut):
    joined = Table.concat([Table.concat(parts[:cut]), *parts[cut:]])
    expected = [(row["value"], part.settings) for part in parts for row in part.rows]
    assert [(row["value"], settings_of(row, joined.settings)) for row in joined.rows] == expected


def test_concat_names_models_and_says_whose_a_note_is():
    one = estimates({"Edema": 0.8}, notes=["Both.", "Own."], settings={"protocol": "chex"})
    joined = Table.concat({"A": one, "B": estimates({"Edema": 0.7}, notes=["Both."])})
    assert [row["model"] for row in joined.rows] == ["A", "B"]
    assert joined.notes == ("Both.", "A: Own.")
    assert (joined.settings["seed"], joined.settings["parts"]) == (7, ({"protocol": "chex"}, {}))


def test_concat_makes_columns_of_subgroups_and_thresholds():
    auc = fx.auroc([0, 1] * 4, [0, 5, 1, 6, 7, 2, 8, 3])
    joined = Table.concat(auc.by(list("FFFFMMMM")).values())
    assert {(row["subgroup"], row["value"]) for row in joined.rows} == {("F", 1.0), ("M", 0.0)}
    swept = [estimates({None: 0.5}, settings={"at": t}, notes=[f"{t}!"]) for t in (0.1, 0.2)]
    assert [row["threshold"] for row in Table.concat(swept).rows] == [0.1, 0.2]
    assert Table.concat(swept).notes == ("threshold 0.1: 0.1!", "threshold 0.2: 0.2!")
    with pytest.raises(InputError, match="not float"):
        Table.concat([auc.value])


def test_columns_settings_and_notes_are_added_to_a_copy():
    table = estimates({"Edema": 0.8, "Mass": 0.7})
    changed = table.with_columns(site="north", fold=np.array([1, 2]))
    changed = changed.with_settings(source=Path("a.csv")).with_notes("Draft.")
    assert [(row["site"], row["fold"]) for row in changed.rows] == [("north", 1), ("north", 2)]
    assert (changed.settings["source"], changed.notes) == ("a.csv", ("Draft.",))
    assert "site" not in table.rows[0]
    with pytest.raises(InputError, match="3 values for 2 rows"):
        table.with_columns(fold=[1, 2, 3])


def test_csv_holds_unrounded_numbers_and_no_formula():
    names = ["=1+1", "+A1", "-A1", "@SUM(A1)", "  =1", "\t=1", 'plain, "quoted"']
    table = named(names).with_columns(value=-1 / 3, **{"=column": 1})
    read = list(csv.DictReader(io.StringIO(table.to_csv())))
    assert [row["label"] for row in read] == [*(f"'{n}" for n in names[:5]), r"\t=1", names[6]]
    assert (float(read[0]["value"]), read[0]["model"], read[0]["'=column"]) == (
        -1 / 3,
        "'=1+1",
        "1",
    )


def test_frames_have_typed_columns():
    pd, pl = optional("pandas"), optional("polars")
    auc = fx.auroc([[0, 1], [1, 0], [1, 1]], [[1, 2], [3, 4], [5, 6]], labels=["a", "b"])
    pandas, polars = auc.to_pandas(), auc.to_polars()
    assert pandas["value"].tolist() == polars["value"].to_list() == [1.0, 0.5, 0.75]
    assert pandas["label"].tolist() == polars["label"].to_list() == ["a", "b", None]
    assert (pandas["low"].dtype, pandas["positives"].dtype) == (float, pd.Int64Dtype())
    assert polars.select("model", "low", "n").dtypes == [pl.String, pl.Float64, pl.Int64]


def test_save_picks_the_format_from_the_suffix(tmp_path):
    table = estimates({"Ödem": 0.8})
    texts = {
        "CSV": table.to_csv(),
        "json": table.to_json(),
        "md": table.to_markdown(percent=True),
        "tex": table.to_latex(percent=True),
        "html": table.to_html(percent=True),
        "txt": table.to_text(percent=True),
    }
    for suffix, text in texts.items():
        table.save(tmp_path / f"t.{suffix}", percent=True)
        assert text in (tmp_path / f"t.{suffix}").read_text(encoding="utf-8")
    with pytest.raises(InputError, match=r"End it in one of \.csv"):
        table.save(tmp_path / "t.pdf")
    with pytest.raises(FileNotFoundError, match=r"absent.t\.csv"):
        table.save(tmp_path / "absent" / "t.csv")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "t.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(OSError, match="No space"):
        estimates({"Edema": 0.8}).save(tmp_path / "t.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.csv", "old")]
