"""Fuzzing of header detection. The examples are what longer runs have found."""

import csv
import io

from hypothesis import example, given
from hypothesis import strategies as st

from fastcxr import InputError
from fastcxr.io import Reader, read_labels
from fastcxr.io.formats.sources import SourceFile

TITLES = [
    [],
    ["Results"],
    ["# seed 7, fold 2"],
    ["2024-03-01"],
    ["42"],
    ["Model", "densenet"],
    ["Threshold", "0.5"],
    ["Study", "Pilot"],
    ["File", "a.png"],
    ["Exported", "today", "by me"],
]


def read(text, **options):
    return Reader(**options).table(SourceFile("table.csv", ".csv", text.encode()), expect=["Edema"])


def found(titles, first, names, **others):
    usual = {"ids": "{}", "height": 2, "delimiter": ",", "pad": False}
    return example(titles=titles, first=first, names=names, **usual | others)


@given(
    titles=st.lists(st.sampled_from(TITLES), max_size=3),
    first=st.sampled_from(["id", "Image Index", "film", ""]),
    names=st.lists(st.sampled_from(["Edema", "p 1", "Mass", "a;b"]), min_size=1, unique=True),
    ids=st.sampled_from(["{}", "{}.png", "case {}"]),
    height=st.integers(2, 6),
    delimiter=st.sampled_from(",;\t"),
    pad=st.booleans(),
)
@found([["Study", "Pilot"], ["Exported", "today", "by me"]], "id", ["Mass"], pad=True)
@found([], "", ["Edema"])
@found([["Study", "Pilot"]], "id", ["Edema"])
@found([["Threshold", "0.5"]], "film", ["p 1", "Mass"])
def test_the_header_is_found_below_titles(titles, first, names, ids, height, delimiter, pad):
    rows = [[ids.format(row + 7), *[f"0.{row + 1}"] * len(names)] for row in range(height)]
    padding = [""] * len(names) * pad
    above = [title + padding[max(len(title) - 1, 0) :] for title in titles]
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([*above, [first, *names], *rows])
    try:
        sheet = read(stream.getvalue())
        values = [sheet.numbers(column).tolist() for column in sheet.columns[1:]]
    except InputError:
        # Only a title as wide as the table, over names that say nothing, leaves a doubt.
        assert first in ("film", "") and max(map(len, titles)) > len(names)
        return
    assert sheet.columns == [first or "column 1", *names]
    assert values == [[float(row[1]) for row in rows]] * len(names)
    assert sheet.lines[0] == len(titles) + 2


def test_a_row_of_data_with_a_known_word_is_no_header():
    assert read("id,kind,x\na,image,NA\nb,image,1\n").columns == ["id", "kind", "x"]


NOISE = [
    *',,,;\t\n\n\n\r"# |[]{}:',
    "id",
    "x",
    "1",
    "0,5",
    "a.png",
    "Total",
    "sep=",
    "é",
    "\0",
    "```",
]


@given(st.lists(st.sampled_from(NOISE), max_size=30).map("".join), st.sampled_from([None, 0, 2]))
@example("# \n1", None)
def test_any_text_gives_a_table_or_a_message(text, header_row):
    try:
        sheet = read(text, header_row=header_row)
        assert len(sheet.lines) == len(sheet) > 0
        assert sheet.id_column() in (*sheet.columns, None)
        for column in sheet.columns:
            assert len(sheet.numbers(column, blanks=True, words=True)) == len(sheet)
    except InputError as error:
        assert "table.csv" in str(error)


NAMES = [
    "id",
    "",
    "study",
    "patient",
    "Edema",
    "Edema_prob",
    "label",
    "value",
    "score",
    "reader",
    "x",
]
CELLS = ["a", "b", "0", "1", "-1", ".5", "", "Edema", "Edema|Mass", "[1, 0]"]


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    row = st.lists(st.sampled_from(CELLS), min_size=len(names), max_size=len(names))
    return "".join(
        ",".join(f'"{cell}"' for cell in cells) + "\n"
        for cells in [names, *draw(st.lists(row, min_size=1, max_size=3))]
    )


@given(tables(), st.none() | tables(), st.booleans())
def test_any_columns_give_a_cohort_or_a_message(tmp_path, truth, scores, by_position):
    paths = [tmp_path / "truth.csv", tmp_path / ("scores.csv" if scores else "truth.csv")]
    paths[1].write_text(scores or "")
    paths[0].write_text(truth)
    try:
        cohort = read_labels(*paths, by_position=by_position)
    except InputError as error:
        assert ".csv" in str(error)
    else:
        [y_score] = cohort.y_score.values()
        assert y_score.shape == cohort.y_true.shape == (len(cohort.ids), len(cohort.labels))
