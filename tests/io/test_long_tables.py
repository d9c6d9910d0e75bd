"""Long and quoted tables take shortcuts, and must read as short and plain ones do."""

import csv
import hashlib
import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastcxr import InputError
from fastcxr.io import Reader, read_labels
from fastcxr.io.matching.ids import positions

N = 1500


def write(path, rows, **style):
    with path.open("w", newline="") as file:
        csv.writer(file, **style).writerows(rows)
    return path


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)
    labels = zip(rng.choice(["1.0", "0.0"], N), rng.choice(["1", "0", "-1"], N), strict=True)
    truth = [["image", "Edema", "Mass"], *([f"a{at}", *row] for at, row in enumerate(labels))]
    scores = [[f"a{at}", *map("{:.4f}".format, rng.random(2))] for at in range(N)]
    return truth, [["image", "Edema", "Mass"], *reversed(scores)]


def read(folder, tables, style=None, **options):
    paths = [folder / "truth.csv", folder / "model.csv"]
    files = (write(path, rows, **style or {}) for path, rows in zip(paths, tables, strict=True))
    return read_labels(*files, **options)


def as_numbers(rows):
    return np.array([row[1:] for row in rows], float)


@pytest.mark.parametrize(
    "style", [{"lineterminator": "\n"}, {}, {"quoting": csv.QUOTE_ALL}, {"delimiter": "\t"}]
)
def test_long_tables_give_their_numbers(tmp_path, tables, style):
    expected = as_numbers(tables[0][1:]), as_numbers(tables[1][:0:-1])
    tables[0][-1][1] = "yes" if expected[0][-1, 0] else "no"
    cohort = read(tmp_path, tables, style)
    assert_array_equal(cohort.y_true, expected[0])
    assert_array_equal(cohort.y_score["model"], expected[1])


@pytest.mark.parametrize(
    ("side", "cell", "quoted"),
    [(1, "1e999", "'1e999'"), (1, "high", "'high'"), (1, "NaN", "blank"), (0, "2", "2 is no")],
)
def test_a_late_bad_cell_is_quoted_as_written(tmp_path, tables, side, cell, quoted):
    tables[side][1400][2] = cell
    with pytest.raises(InputError, match=f"line 1,401, column 'Mass'.*{quoted}"):
        read(tmp_path, tables)


def test_conditions_meet_cells_as_written(tmp_path, tables):
    for at, row in enumerate(tables[0]):
        row.append(f"0.{at % 500:03}" if at else "dose")
    assert len(read(tmp_path, tables, where={"dose": "0.100"}).y_true) == 3
    n_positive = sum(row[1] == "1.0" for row in tables[0])
    assert len(read(tmp_path, tables, where={"Edema": "1.0"}).y_true) == n_positive


@pytest.mark.parametrize("seed", range(20))
def test_quoted_cells_and_their_lines_are_those_of_pythons_csv(tmp_path, seed):
    rng = np.random.default_rng(seed)
    pieces = ["x", ",", '"', "\n", " y", '""', ',"']
    rows = [[f"a{at}", *("".join(rng.choice(pieces, 3)) for _ in "bc")] for at in range(12)]
    if seed % 2:
        rows[5].pop()
    path = write(tmp_path / "t.csv", [["id", "b", "c"], *rows], lineterminator="\n")
    reader = csv.reader(io.StringIO(path.read_text()))
    ends = np.array([reader.line_num for _ in reader])
    sheet = Reader(delimiter=",", header_row=1).table(path)
    expected = [tuple(cell.strip() or None for cell in [*row, ""][:3]) for row in rows]
    assert sheet.frame.rows() == expected
    assert_array_equal(sheet.lines, ends[:-1] + 1)


def test_a_quoted_delimiter_does_not_hide_a_short_row(tmp_path):
    rows = [["id", "b", "c"], ["a1", "x,y", "z"], ["a2", "x"], ["a3", "x", "z"]]
    reader = Reader()
    reader.table(write(tmp_path / "t.csv", rows))
    assert [note.kind for note in reader.notes] == ["short_rows"]


def test_positions_are_the_first_of_each_id():
    rng = np.random.default_rng(0)
    ids, among = ([*map(str, rng.integers(0, 300, 400)), None] for _ in range(2))
    expected = [among.index(one) if one and one in among else -1 for one in ids]
    assert positions(pl.Series(ids), pl.Series(among)).tolist() == expected


@pytest.mark.parametrize("aggregate", ["max", "mean"])
@pytest.mark.parametrize("decides", [False, True])
def test_a_studys_images_are_combined_whichever_finding_has_gaps(aggregate, decides):
    rng = np.random.default_rng(0)
    study = rng.permutation(np.r_[:40, rng.integers(0, 40, 60)])
    findings = ["Edema", "Mass", "Nodule"]
    cells = rng.integers(0, 2, (100, 3)).astype(float) if decides else rng.normal(size=(100, 3))
    if decides:
        cells[::5, 1] = np.nan
    if not decides or aggregate == "max":
        cells[::3, 2] = -1  # uncertain among decisions, and a plain number among logits
    truth = pl.DataFrame(rng.integers(0, 2, (40, 3)), findings)
    truth = truth.with_columns(study_id=np.arange(40), subject_id=np.arange(40) // 2)
    model = pl.DataFrame(cells, findings).with_columns(study_id=study, dicom_id=np.arange(100, 200))

    def combined(images):
        if aggregate == "mean":
            return images.mean()
        return max(images, key=[0, -1, 1].index if decides else None)

    expected = [[*map(combined, np.nan_to_num(cells[study == at]).T)] for at in range(40)]
    cohort = read_labels(truth, model, aggregate=aggregate, missing="negative")
    np.testing.assert_allclose(cohort.y_score["model"], expected, rtol=0, atol=1e-15)


@pytest.mark.parametrize("n_hashes", [30, 1000])
def test_ids_that_share_a_hash_are_told_apart(monkeypatch, n_hashes):
    real = pl.Expr.hash
    monkeypatch.setattr(
        pl.Expr, "hash", lambda self, seed=0: real(real(self, seed) % n_hashes, seed)
    )
    rng = np.random.default_rng(0)
    ids, among = ([f"a{n}" if n else None for n in rng.integers(0, 300, 400)] for _ in range(2))
    expected = [among.index(one) if one and one in among else -1 for one in ids]
    assert positions(pl.Series(ids), pl.Series(among)).tolist() == expected


@pytest.mark.parametrize("row", [1, N])
def test_long_labels_may_spell_a_blank_out(tmp_path, tables, row):
    expected = as_numbers(tables[0][1:])
    tables[0][row][1], expected[row - 1, 0] = "NA", np.nan
    assert_array_equal(read(tmp_path, tables, missing="drop").y_true, expected)


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "{}.png"])
def test_linked_ids_keep_the_spelling_of_their_own_file(spelling):
    truth = pl.DataFrame({"study_id": ["s1", "s2"], "Edema": [1, 0]})
    images = [spelling.format(number) for number in (8, 7)]
    links = pl.DataFrame({"image": ["7", "8", "9"], "study_id": ["s1", "s2", "s2"]})
    model = pl.DataFrame({"dicom_id": images, "Edema": [0.25, 0.75]})
    cohort = read_labels(truth, model, metadata=links)
    assert cohort.y_score["model"].tolist() == [[0.75], [0.25]]
    assert cohort.subgroups("dicom_id").tolist() == images[::-1]
    assert model["dicom_id"].to_list() == images


def test_a_large_file_is_hashed_whole(tmp_path):
    path, reader = tmp_path / "large.csv", Reader()
    path.write_text("id,note\n" + "".join(f"a{at},{'x' * 1000}\n" for at in range(5000)))
    assert len(reader.table(path)) == 5000
    assert reader.hashes == {str(path): hashlib.sha256(path.read_bytes()).hexdigest()}


@pytest.mark.parametrize(
    "cell",
    ["Yes", "absent", "U", "-Infinity", "1E-3", "5 %", "tensor(0.5)", "np.float32(1)", "\uff11"],
)
def test_numbers_that_are_written_with_letters_are_numbers(cell):
    sheet = Reader().table(pl.DataFrame({"id": ["a", "b", "c"], "value": [cell, cell, "word"]}))
    assert sheet.is_numeric("value", words=True)
    assert not sheet.is_numeric("id", words=True)


@pytest.mark.parametrize("space", [" ", "\xa0"])
@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("cell", range(6))
@pytest.mark.parametrize("form", ["{space}{text}", "{text}{space}"])
def test_one_space_at_the_edge_of_any_cell_is_stripped(tmp_path, space, delimiter, cell, form):
    cells = ["a1", "No Finding", "a2", "Lung Opacity", "a3", "Mass"]
    typed = list(cells)
    typed[cell] = form.format(space=space, text=cells[cell])
    rows = [["id", "label"], typed[:2], typed[2:4], typed[4:]]
    (path := tmp_path / "table.csv").write_bytes("\n".join(map(delimiter.join, rows)).encode())
    assert [text for row in Reader().table(path).frame.rows() for text in row] == cells


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("n_rows", [6, N])
@pytest.mark.parametrize("name", ["^x$", "*"])
def test_a_name_that_looks_like_a_pattern_is_only_a_name(tmp_path, name, n_rows, form):
    def table(stem, values):
        columns = {"id": [f"im{row}" for row in range(n_rows)], name: values, "x2": values[::-1]}
        frame, path = pl.DataFrame(columns | {"^scanner$": [" GE"] * n_rows}), tmp_path / stem
        if form == "frame":
            return frame
        getattr(frame, f"write_{form}")(path := path.with_suffix(f".{form}"))
        return path

    labels, scores = np.arange(n_rows) % 2, np.linspace(0.1, 0.9, n_rows)
    cohort = read_labels(table("truth", labels), table("model", scores))
    assert cohort.labels == (name, "x2")
    assert_array_equal(cohort.y_true.T, [labels, labels[::-1]])
    assert_array_equal(cohort.y_score[next(iter(cohort.y_score))].T, [scores, scores[::-1]])
