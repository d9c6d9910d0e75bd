"""One table, saved in every way that people save tables."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fastcxr import InputError
from fastcxr.io import Reader
from fastcxr.io.formats import limits
from fastcxr.io.formats.sources import SourceFile
from tests.conftest import optional

PLAIN = "id,score,label\né1.png,0.123456789012345,1\n002,-1234.5,0\nc.png,1e-12,1\n"
IDS, SCORES, LABELS = ["é1.png", "002", "c.png"], [0.123456789012345, -1234.5, 1e-12], [1, 0, 1]
COLUMNS = {"id": IDS, "score": SCORES, "label": LABELS}
RECORDS = pl.DataFrame(COLUMNS).to_dicts()
SEMICOLONS = PLAIN.replace(",", ";")


def read(data, name="table.csv", **options):
    data = data.encode() if isinstance(data, str) else data
    return Reader(**options).table(SourceFile(name, "." + name.rpartition(".")[2], data))


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def workbook(**sheets):
    stream = io.BytesIO()
    with optional("xlsxwriter").Workbook(stream) as book:
        for title, cells in sheets.items():
            sheet = book.add_worksheet(title)
            for corner, row in cells.items():
                if row == "#DIV/0!":
                    sheet.write_formula(corner, "=1/0", None, row)
                else:
                    sheet.write_row(corner, row)
    return stream.getvalue()


FORMS = {
    "plain.csv": PLAIN,
    "tabs.tsv": PLAIN.replace(",", "\t"),
    "spaces.txt": PLAIN.replace(",", "  "),
    "pipes.txt": PLAIN.replace(",", "|"),
    "decimal_commas.csv": SEMICOLONS.replace("0.1", "0,1").replace("1234.5", "1.234,5"),
    "sep_line.csv": "sep=;\n" + SEMICOLONS,
    "thousands.csv": PLAIN.replace("-1234.5", '"\u22121,234.5"'),
    "windows.csv": ("\ufeff" + PLAIN).replace("\n", "\r\n"),
    "old_mac.csv": PLAIN.replace("\n", "\r"),
    "utf16.csv": PLAIN.encode("utf-16"),
    "cp1252.csv": PLAIN.encode("cp1252"),
    "titles.csv": "Results of run 7,,\n,,\n# Exported: today, by me\n" + PLAIN,
    "blank_rows.csv": "\n" + PLAIN.replace("\n", "\n\n") + ",,\n  \n",
    "padded.csv": PLAIN.replace(",", " , "),
    "quoted.csv": '"' + PLAIN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "trailing_comma.csv": PLAIN.replace("\n", ",\n"),
    "words.csv": PLAIN.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n"),
    "units.csv": PLAIN.replace("label\n", "label\n,[logit],-\n"),
    "totals.csv": PLAIN + "Total,-1234.4,2\n",
    "joined.csv": PLAIN.replace("c.png", "id,score,label\nc.png"),
    "savetxt.csv": "# " + PLAIN,
    "r.txt": '"id","score","label"\n' + "".join(f'"7",{row}\n' for row in PLAIN.split()[1:]),
    "a.csv.gz": gzip.compress(PLAIN.encode()),
    "a.csv.bz2": bz2.compress(PLAIN.encode()),
    "a.csv.xz": lzma.compress(PLAIN.encode()),
    "unpacked.csv.gz": PLAIN,
    "a.zip": zipped(**{"a.csv": PLAIN, "__MACOSX/._a.csv": "x"}),
    "a.parquet": saved(pl.DataFrame(COLUMNS).write_parquet),
    "a.npz": saved(lambda stream: np.savez(stream, **COLUMNS)),
    "a.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "records.json": json.dumps({"model": "x", "predictions": RECORDS}),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({key: dict(enumerate(column)) for key, column in COLUMNS.items()}),
    "by_id.json": json.dumps(
        {r["id"]: {key: r[key] for key in ("score", "label")} for r in RECORDS}
    ),
}


def assert_is_the_table(sheet):
    assert sheet.ids("id").to_list() == IDS
    assert sheet.numbers("score").tolist() == SCORES
    assert sheet.numbers("label", words=True).tolist() == LABELS


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_table(name, tmp_path):
    data = FORMS[name]
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    assert_is_the_table(Reader().table(tmp_path / name))


def test_a_workbook_keeps_every_digit_and_its_row_numbers():
    rows = {f"B{4 + at}": list(record.values()) for at, record in enumerate(RECORDS)}
    table = {"B1": ["A title"], "B3": list(COLUMNS), **rows}
    sheet = read(workbook(Notes={"A1": ["Read me"]}, Data=table), "a.xlsx")
    assert_is_the_table(sheet)
    assert sheet.lines.tolist() == [4, 5, 6]
    twice = workbook(Val={"A1": ["id", "x"], "A2": ["a", 1]}, Test=table)
    with pytest.raises(InputError, match=r"Val, Test\. Choose with sheet="):
        read(twice, "a.xlsx")
    assert_is_the_table(read(twice, "a.xlsx", sheet="test"))


def test_an_error_cell_of_a_workbook_is_not_a_blank():
    book = workbook(Data={"A1": ["id", "x"], "A2": ["a", 1], "A3": ["b"], "B3": "#DIV/0!"})
    with pytest.raises(InputError, match="row 3, column 'x': '#DIV/0!'"):
        read(book, "a.xlsx").numbers("x", blanks=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id,x\n\na,1\nb,oops\n", "line 4, column 'x': 'oops' is not a number"),
        ('id,t,x\na,"two\nlines",1\nb,c,\n', "line 4, column 'x': the cell is blank"),
        ("id,x\na,1\nb,0,5\n", "line 3 has 3 fields where the header has 2"),
        ("id,x\na,0,25\nb,0,5\n", "line 2 has 3 fields where the header has 2"),
        ("id,x,y\na,1,2,3\nb,1\n", "line 2 has 4 fields"),
        ("id;x\na;1,234\n", "line 2, column 'x'.*decimal="),
        ("id,x,y\na,1,2\nb,1", "ends in the middle of line 3"),
        ('id,x\na1,"1\nb2,2\nc3,3\n', "line 2 opens a quote"),
        ("id,x,x\na,1,2\n", "two different columns named 'x'"),
        ("id,x\n", "no rows"),
        (" \n", "is empty"),
        ("id,x\na,1\n".encode("utf-16")[:-1], "cannot be read as text"),
        (pickle.dumps([1]), "pickled"),
        (saved(lambda stream: np.save(stream, np.array([{}]))), "pickled"),
        (saved(lambda stream: np.save(stream, np.zeros(9)))[:-8], "cut short"),
        (FORMS["a.parquet"][:-20], "damaged Parquet"),
        ('{"id": "a", "x": 1}\n{"id": "b", "x": }', "line 2, character 18 is not valid JSON"),
        ('{"a": 1, "a": 2}', "the key 'a' twice"),
        ("[" * 100_000, "more than 64 levels"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_cause_and_place(data, message):
    with pytest.raises(InputError, match=message):
        read(data).numbers("x")


def test_overrides_replace_each_guess():
    assert read("id;x\na;1,234\n", decimal=",").numbers("x").tolist() == [1.234]
    assert read("id;x\na;1,234\n", decimal={"table.csv": "."}).numbers("x").tolist() == [1234]
    assert read("id:x\na:1\n", delimiter=":").columns == ["id", "x"]
    assert read("id,run\nname,7\na,1\n", header_row=2).columns == ["name", "7"]
    assert len(read("id,x\na,1\n", header_row=0)) == 2
    assert read("id,x\n肺,1\n".encode("gb18030"), encoding="gb18030").ids("id")[0] == "肺"
    assert read("id,key\n1,a\n", columns={"id": "KEY"}).id_column() == "key"


@pytest.mark.parametrize(
    ("limit", "data"),
    [
        ("MAX_BYTES", gzip.compress(bytes(10**6), mtime=0)),
        ("MAX_BYTES", zipped(a=bytes(10**6))),
        ("MAX_BYTES", b"x" * 5000),
        ("MAX_ROWS", b"id,x\n" + b"a,1\n" * 5000),
        ("MAX_ROWS", saved(pl.DataFrame({"id": [0] * 5000}).write_parquet)),
        ("MAX_COLUMNS", b"id" + b",x" * 5000),
        ("MAX_CELLS", json.dumps([{str(key): 1} for key in range(100)]).encode()),
    ],
    ids=lambda value: str(value)[:12],
)
def test_limits(limit, data, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 4000)
    (tmp_path / "big").write_bytes(data)
    with pytest.raises(InputError, match="more than 4,000"):
        Reader().table(tmp_path / "big")


def test_a_far_cell_of_a_workbook_is_refused_before_its_rectangle_is_allocated():
    with pytest.raises(InputError, match="cells on one sheet"):
        read(workbook(Data={"A1": ["id"], "XFD1048576": [1]}), "a.xlsx")


def test_damaged_archives(tmp_path):
    for data in (FORMS["a.csv.gz"][:-9], FORMS["a.zip"][:-9], zipped(a="1", b="2")):
        (tmp_path / "a").write_bytes(data)
        with pytest.raises(InputError, match=r"damaged|holds 2 files"):
            Reader().table(tmp_path / "a")


@given(
    titles=st.lists(st.sampled_from(["", "Results", "# a, b; c", "Run 7 of 9"]), max_size=3),
    cells=st.lists(
        st.tuples(st.text(' ab,;"\t\n|é', max_size=6), st.floats(-1e9, 1e9)), min_size=1
    ),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    first=st.sampled_from(["id", "film"]),
    pad=st.booleans(),
)
def test_what_the_csv_module_writes_is_read_back(titles, cells, delimiter, quoting, first, pad):
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=delimiter, quoting=quoting)
    writer.writerows([title, "", ""] if pad else [title] for title in titles)
    writer.writerow([first, "text", "x"])
    writer.writerows([f"i{row}", text, number] for row, (text, number) in enumerate(cells))
    sheet = read(stream.getvalue())
    assert sheet.columns == [first, "text", "x"]
    assert sheet.text("text").to_list() == [text.strip() or None for text, _ in cells]
    assert sheet.numbers("x").tolist() == [number for _, number in cells]


def test_more_titles_than_rows():
    assert read("Results\nModel A\nTest set\nid;score\na;0,5\n").numbers("score").tolist() == [0.5]


def test_the_default_of_rs_write_table():
    sheet = read('"id" "sex" "score"\n"1" "a b.png" "F" 0.25\n"2" "c.png" "M" 1e-04\n', "table.txt")
    assert sheet.ids("id").to_list() == ["a b.png", "c.png"]
    assert sheet.numbers("score").tolist() == [0.25, 1e-4]


def test_tensors_as_torch_prints_them():
    cells = ["tensor(0.25, device='cuda:0')", "tensor([1.5e-02], grad_fn=<SelectBackward0>)"]
    sheet = read(pl.DataFrame({"id": ["a", "b"], "score": cells}).write_csv())
    assert sheet.numbers("score").tolist() == [0.25, 0.015]
    with pytest.raises(InputError, match="not a number"):
        read('id,score\na,"tensor([0.25, 0.75])"\n').numbers("score")


@pytest.mark.parametrize("text", ["≥1cm", "\u22121", "Œdème", "肺水肿", "“No change” \u2013 5 µm"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_taken_for_another_encoding(text, encoding):
    assert read(f"id;{text}\na;{text}\n".encode(encoding)).text(text).to_list() == [text]


def test_a_line_break_in_quotes_is_no_open_quote():
    sheet = read('id,text\na,"No change since\n2019, heart size normal."\nb,Clear.\n')
    assert (sheet.ids("id").to_list(), sheet.lines.tolist()) == (["a", "b"], [2, 4])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_table_full_of_symbols_is_utf8(encoding):
    data = ("id,label\n" + "".join(f"{at},✓\n" for at in range(20))).encode(encoding)
    assert set(read(data).text("label")) == {"✓"}


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (bytes(128) + b"DICM" + bytes(9), "DICOM"),
        (gzip.compress((348).to_bytes(4, "little") + bytes(340) + b"n+1\0"), "NIfTI"),
        (lambda stream: optional("h5py").File(stream, "w").close(), "HDF5"),
        (lambda stream: optional("scipy.io").savemat(stream, {"x": 1}), "MATLAB"),
        (lambda stream: optional("docx").Document().save(stream), "Word"),
        (lambda stream: optional("pandas").DataFrame({"x": [1]}).to_stata(stream), "Stata"),
        (pl.DataFrame(COLUMNS).write_ipc, "Feather"),
        *(
            (lambda stream, kind=kind: Image.new("L", (2, 2)).save(stream, kind), kind)
            for kind in ("PNG", "JPEG", "TIFF", "BMP", "GIF")
        ),
        (gzip.compress(b"X\n\0\0\0\3"), "R data"),
        (b"$FL2@(#) IBM SPSS", "SPSS"),
        (b"%PDF-1.4\n1 0 obj", "PDF"),
        (b"<!DOCTYPE html>\n<p>Sign in, then try again", "HTML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_called_by_its_name(data, name, tmp_path):
    (tmp_path / "t.csv").write_bytes(saved(data) if callable(data) else data)
    with pytest.raises(InputError, match=rf"t\.csv is an? .*{name}"):
        Reader().table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("last", "n_rows"),
    [
        (["mean", "std"], 2),
        (["count", "mean", "std", "min", "25%", "50%", "75%", "max"], 2),
        (["Total", "S.D."], 2),
        (["Max"], 3),
    ],
)
def test_last_rows_of_summaries_are_skipped(last, n_rows):
    names = ["a", "b", *last]
    assert len(read("id,x\n" + "".join(f"{name},1\n" for name in names))) == n_rows
    assert len(read("x,id\n" + "".join(f"1,{name}\n" for name in names))) == n_rows


def test_columns_that_share_a_name_matter_only_if_they_are_used():
    sheet = read("id,x,y,x\na,1,2,3\n")
    assert sheet.numbers("y").tolist() == [2]
    for use in (sheet.numbers, sheet.text, sheet.ids):
        with pytest.raises(InputError, match="two different columns named 'x'"):
            use("x")


def test_a_folder_is_listed_with_its_subfolders(tmp_path):
    for name in ("a.txt", "deep/b.txt", ".DS_Store", "deep/Thumbs.db", "__MACOSX/a.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "linked").symlink_to("deep")
    assert Reader().id_list(tmp_path).ids("id").to_list() == ["a.txt", "deep/b.txt", "linked/b.txt"]


FORKING = """
import multiprocessing, sys
from fastcxr.io import read_labels

def count(path):
    return len(read_labels(path).ids)

def in_a_child():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(count, sys.argv[1:]).get(60)

assert in_a_child() == count(sys.argv[1]) == 2
in_a_child()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_reads_or_advises_spawn(tmp_path):
    (tmp_path / "t.csv").write_text("id,Edema\na,0\nb,1\n")
    command = [sys.executable, "-c", FORKING, tmp_path / "t.csv"]
    last_line = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1]
    assert last_line.startswith("RuntimeError") and "spawn" in last_line
