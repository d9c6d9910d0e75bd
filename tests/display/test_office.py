"""Workbooks and Word documents, read back by other programs' readers or as plain XML."""

import math
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import fastexcel
import pytest

from fastcxr import InputError
from tests.conftest import optional
from tests.display.examples import AWKWARD_NAMES, CONTROL_NAME, estimates, named, study
from tests.display.test_displays import cells

NAMES = [*AWKWARD_NAMES, "{=1+1}", "<r><t>x</t></r>", "https://example.org", "1-2", "007"]
WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


@pytest.fixture(autouse=True)
def _libraries():
    optional("xlsxwriter"), optional("docx")


def sheet(path, name, **options):
    return fastexcel.read_excel(path).load_sheet(name, **options).to_polars()


def part(path, name):
    with zipfile.ZipFile(path) as archive:
        return ElementTree.fromstring(archive.read(name))


def word_cells(path):
    lines = part(path, "word/document.xml").iter(f"{WORD}tr")
    return [["".join(cell.itertext()) for cell in line.iter(f"{WORD}tc")] for line in lines]


def test_a_workbook_has_the_table_and_the_unrounded_rows(tmp_path):
    table, path = study().with_columns(standard_error=1 / 3), tmp_path / "t.xlsx"
    table.save(path, layout="comparison", caption="Main result")
    title, *lines = sheet(path, "Tables", header_row=None).fill_null("").rows()
    assert title[0] == "Main result"
    assert list(map(list, lines[:4])) == cells(table, layout="comparison")
    assert any(line[0].startswith("Intervals:") for line in lines)
    rows = sheet(path, "Rows")
    assert rows["value"].to_list() == [row["value"] for row in table.rows]
    assert rows["standard_error"][0] == 1 / 3


def test_an_open_limit_is_written_as_text(tmp_path):
    estimates({"Mass": 0.5}, high=math.inf).save(tmp_path / "t.xlsx")
    assert sheet(tmp_path / "t.xlsx", "Rows")["high"][0] == "inf"


def test_names_stay_text_in_a_workbook(tmp_path):
    named(NAMES).save(path := tmp_path / "t.xlsx", caption="=1+1")
    assert sheet(path, "Rows")["label"].to_list() == NAMES
    shown = sheet(path, "Tables", header_row=None).to_series().to_list()
    assert shown[: len(NAMES) + 2] == ["=1+1", "Label", *NAMES]
    for number in (1, 2):
        tags = {
            element.tag.split("}")[1]
            for element in part(path, f"xl/worksheets/sheet{number}.xml").iter()
        }
        assert "v" in tags
        assert not tags & {"f", "hyperlink"}


def test_a_word_document_has_the_cells_of_the_html_and_the_best_in_bold(tmp_path):
    study().save(path := tmp_path / "t.docx", layout="comparison")
    assert word_cells(path) == cells(study(), layout="comparison")
    study().save(path, layout="models")
    table = next(part(path, "word/document.xml").iter(f"{WORD}tbl"))
    runs = [run for run in table.iter(f"{WORD}r") if run.find(f".//{WORD}b") is not None]
    assert ["".join(run.itertext()) for run in runs] == ["0.900", "0.760", "0.830"]


def test_names_stay_text_in_a_word_document(tmp_path):
    named([*NAMES, CONTROL_NAME]).save(tmp_path / "t.docx")
    *names, control = (line[0] for line in word_cells(tmp_path / "t.docx")[1:])
    assert names == NAMES
    assert control.isprintable()


def test_text_that_a_cell_would_cut_short_is_refused_and_the_old_file_stays(tmp_path):
    (tmp_path / "t.xlsx").write_text("old")
    with pytest.raises(InputError, match="32,767"):
        estimates({"a" * 40_000: 0.5}).save(tmp_path / "t.xlsx")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.xlsx", "old")]


@pytest.mark.parametrize(("suffix", "library"), [("xlsx", "xlsxwriter"), ("docx", "docx")])
def test_a_missing_library_names_the_extra(suffix, library, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=r"fastcxr\[office\]"):
        study().save(Path(tmp_path, f"t.{suffix}"))
