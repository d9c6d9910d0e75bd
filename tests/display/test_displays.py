import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import fastcxr as fx
from fastcxr import Table
from tests.conftest import unavailable
from tests.display.examples import (
    AWKWARD_NAMES,
    CONTROL_NAME,
    by_sex,
    estimates,
    leaderboard,
    named,
    study,
    threshold_grid,
)

TWO_MODELS = Table.concat(
    {
        "old": estimates({"Edema": 0.8, "Hernia": None, None: 0.8}, notes=["Covers 1 of 2."]),
        "new": estimates({"Edema": 0.9, "Hernia": 0.7, None: 0.8}),
    }
)


class Parsed(HTMLParser):
    """The tags of a fragment, and the text of its tables' cells, line by line."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.lines, self._in_cell = set(), [], False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.lines.append([])
        if tag in ("td", "th"):
            self.lines[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._in_cell:
            self.lines[-1][-1] += data


def cells(result, **style):
    return Parsed(result.to_html(**style)).lines


def placed_values(lines):
    """Each cell that starts with 7., with the label (x, y or None) of its line or its heading."""
    label = None
    for name, *others in lines:
        if not name.startswith("F"):  # a subgroup stands under its label
            label = name if name in ("x", "y") else None
        yield from ((cell.lstrip("+"), label) for cell in others if cell.lstrip("+")[:2] == "7.")


def rendered_markdown(table):
    return Parsed(MarkdownIt("commonmark").enable("table").render(table.to_markdown()))


def test_the_terminal_table(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    *table, intervals, note = repr(TWO_MODELS).splitlines()
    assert table == [
        "AUROC [95% CI]",
        "Label       n                      old                      new",
        "---------------------------------------------------------------",
        "Edema   1,500  0.8000 [0.7500, 0.8500]  0.9000 [0.8500, 0.9500]",
        "Hernia  1,500     n/a                   0.7000 [0.6500, 0.7500]",
        "---------------------------------------------------------------",
        "Mean    1,500  0.8000 [0.7500, 0.8500]  0.8000 [0.7500, 0.8500]",
        "",
    ]
    assert all(fact in intervals for fact in ("percentile", "95%", "2,000", "1,200 patients", "7"))
    assert note == "old: Covers 1 of 2."


def test_printing_imports_no_library():
    script = (
        "import sys, fastcxr\n"
        "table = fastcxr.Table([{'metric': 'auroc', 'value': 0.5}]); print(table)\n"
        "assert not {'rich', 'polars', 'pandas', 'matplotlib', 'numba'} & set(sys.modules)"
    )
    assert b"AUROC" in subprocess.check_output([sys.executable, "-c", script])


def test_markdown_and_html_hold_the_same_cells():
    assert rendered_markdown(TWO_MODELS).lines == cells(TWO_MODELS)
    assert cells(TWO_MODELS)[2] == ["Hernia", "1,500", "n/a", "0.700 [0.650, 0.750]"]


def test_thresholds_make_a_grid():
    head, mass, *_ = cells(threshold_grid(), percent=True, digits=0)
    assert head == ["Label", "n", "0.1", "0.3", "0.5"]
    assert mass == ["Mass", "1,500", "80 [75, 85]", "60 [55, 65]", "40 [35, 45]"]
    assert repr(threshold_grid()).startswith("T(IoU) accuracy [95% CI] by threshold\n")


def test_fitted_thresholds_are_a_column():
    table = estimates({"Edema": 0.8, "Mass": 0.7}, "f1", threshold=[0.25, 0.5])
    assert [line[2] for line in cells(table)] == ["threshold", "0.25", "0.5"]


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_wide_table_is_cut_to_fit_and_loses_nothing(width):
    text = threshold_grid([t / 10 for t in range(1, 8)]).to_text(width=width)
    assert max(map(len, text.splitlines())) <= width
    mass = " ".join(line for line in text.splitlines() if line.startswith("Mass"))
    assert re.findall(r"0\.\d+", mass) == [f"0.{digit}00" for digit in range(8, 1, -1)]


def test_metrics_without_labels_go_down_and_models_across():
    table = Table.concat(
        Table([{"model": model, "metric": metric, "value": value}])
        for model, metric, value in [("A", "meteor", 0.17), ("B", "meteor", 0.2), ("B", "f1", 0.5)]
    )
    assert cells(table, percent=True) == [
        ["Metric", "A", "B"],
        ["METEOR", "17.0", "20.0"],
        ["F1", "", "50.0"],
    ]


def test_many_metrics_begin_with_an_overview_and_repeat_no_labels():
    values = {"Mic": (0.1, 0.2, 0.3), "Mac": (0.1, 0.2, 0.15), "Other": (0.5, 0.6, 0.55)}
    tables = [
        estimates(dict(zip(["a", "b", None], numbers, strict=True)), k)
        for k, numbers in values.items()
    ]
    table = Table.concat([*tables, estimates({None: 0.7}, "meteor")])
    lines = cells(table)
    assert [(line[0], line[-1][:5]) for line in lines[1:5]] == [
        ("Mic", "0.300"),
        ("Mac", "0.150"),
        ("Other", "0.550"),
        ("METEOR", "0.700"),
    ]
    assert lines[5] == ["Label", "n", "Mic", "Other"]
    assert len(lines) == 9
    assert "By label, Mac is the same as Mic." in repr(table)


def test_a_note_says_which_metrics_and_thresholds_it_holds_for():
    flat = {("accuracy", 0.5), ("iobb_accuracy", 0.1)}
    table = Table.concat(
        estimates({"Mass": 0.5}, metric, {"at": at}, ["Flat."] * ((metric, at) in flat))
        for metric in ("accuracy", "iobb_accuracy", "false_positives")
        for at in (0.1, 0.5)
    )
    assert table.notes == (
        "T(IoU) accuracy, threshold 0.5; T(IoBB) accuracy, threshold 0.1: Flat.",
    )


def test_a_baselines_note_is_not_given_to_the_model_compared_with_it():
    gap = estimates({None: 0.1}, notes=["Flat.", "Own."], model="new", baseline="old")
    old = estimates({None: 0.5}, notes=["Flat."], model="old")
    table = Table.concat([old, estimates({None: 0.6}, model="new"), gap])
    assert table.notes == ("old: Flat.", "new against old: Own.")


@pytest.mark.parametrize(
    ("metric", "words"),
    [("froc", "at 0.25 false positives per image"), ("rsna_score", "IoU threshold 0.25")],
)
def test_a_single_threshold_is_called_what_it_is(metric, words):
    assert words in repr(estimates({"Mass": 0.5}, metric, {"at": 0.25})).splitlines()[0]


def test_a_rate_is_never_shown_in_percent():
    assert cells(estimates({None: 0.5}, "false_positives"), percent=True)[1][-1][:5] == "0.500"


def test_differences_have_signs_and_p_values():
    gap = estimates(
        {"a": -0.1, "b": 0.1, "c": 0.2},
        settings={"comparison": "first minus second", "adjust": "holm"},
        p_value=[0.0496, 0.2, 0.0004],
        model="new",
        by="Sex",
        subgroup="F",
        baseline_subgroup="M",
    )
    text = gap.to_text(digits=2, width=100)
    assert text.count("Sex: F minus M") == 3
    for part in ("-0.10 [-0.15, -0.05]", "0.0496", "+0.10 [+0.05, +0.15]", "0.200", "<0.001"):
        assert part in text
    assert "adjusted by Holm's method" in text


def test_results_that_share_every_name_are_told_apart():
    y, scores = [[0, 1], [1, 0], [1, 1]], [[1, 2], [3, 4], [5, 6]]
    macro, micro = (
        fx.auroc(y, scores, labels=["a", "b"], average=average) for average in ("macro", "micro")
    )
    assert cells(Table.concat([macro, micro]))[0][-2:] == ["average macro", "average micro"]
    assert cells(Table.concat([macro, macro]))[0][-2:] == ["result 1", "result 2"]
    singles = cells(Table.concat([macro["a"], macro["b"]]))
    assert [(line[0], line[-1]) for line in singles[1:]] == [("a", "1.000"), ("b", "0.500")]


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "model": st.sampled_from([None, "A", "B"]),
                "metric": st.sampled_from(["auroc", "f1", "ppv"]),
                "label": st.sampled_from([None, "x", "y"]),
                "subgroup": st.sampled_from([None, None, "F"]),
                "baseline": st.sampled_from([None, None, "A"]),
                "threshold": st.sampled_from([None, None, 0.1, 0.2]),
                "task": st.sampled_from([None, None, "head"]),
                "baseline_subgroup": st.sampled_from([None, None, "M", "X"]),
            }
        ),
        max_size=30,
    )
)
def test_every_value_is_shown_once_on_the_line_of_its_label(rows):
    rows = [row if row["subgroup"] else row | {"baseline_subgroup": None} for row in rows]
    table = Table([row | {"value": 7 + number / 1000} for number, row in enumerate(rows)])
    expected = [(f"{row['value']:.3f}", row["label"]) for row in table.rows]
    assert sorted(placed_values(cells(table, layout="labels"))) == expected
    # Beside differences, a table of a single label has it in its title.
    for shown, (value, label) in zip(sorted(placed_values(cells(table))), expected, strict=True):
        assert shown in {(value, label), (value, None)}


def test_a_curve_prints_a_few_of_its_points():
    curve = fx.roc_curve([0, 1, 0, 1], [1, 2, 3, 4])
    assert cells(curve) == [
        ["Label", "0", "0.2", "0.4", "0.6", "0.8", "1"],
        ["0", *["0.500"] * 3, *["1.000"] * 3],
    ]
    assert "6 of 101 points" in repr(curve)
    assert len(curve.to_table().rows) == 101


def test_names_stay_text_in_html_and_markdown():
    table, plain = named(AWKWARD_NAMES), named(list("ab"))
    for read in (lambda result: Parsed(result.to_html()), rendered_markdown):
        assert [line[0] for line in read(table).lines[1:]] == AWKWARD_NAMES
        assert read(table).tags == read(plain).tags


@pytest.mark.parametrize("format", ["text", "markdown", "html", "latex", "csv", "json"])
def test_control_characters_are_spelled_out(format, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def written(name):
        return getattr(named([name]), f"to_{format}")()

    lines = written(CONTROL_NAME).split("\n")
    assert all(line.isprintable() for line in lines)
    assert len(lines) == written("a").count("\n") + 1


def test_wide_characters_keep_the_columns_aligned():
    _, _, _, wide, narrow, *_ = estimates({"肺炎": 0.5, "Mass": 0.5}).to_text().splitlines()
    assert wide.removeprefix("肺炎") == narrow.removeprefix("Mass")


def test_latex_escapes_names():
    latex = named([r"[\input{a}] $x^2$ 9% #1 & a_b"]).to_latex()
    escaped = r"{[}\textbackslash{}input\{a\}] \$x\textasciicircum{}2\$ 9\% \#1 \& a\_b"
    assert f"\n{escaped} & 1,500 & 0.500 {{[}}0.450, 0.550] \\\\\n" in latex


def test_the_papers_seven_thresholds_fit_one_latex_table():
    grid = threshold_grid([t / 20 for t in range(1, 8)])
    assert (
        grid.with_columns(label=["Pneumothorax", "Mass", None] * 7).to_latex().count("caption") == 1
    )


def test_latex_compiles_and_fits_the_page(tmp_path):
    if not shutil.which("pdflatex"):
        unavailable("pdflatex is not installed (Debian: texlive-latex-recommended)")
    wordy = named(
        ["Enlarged cardiomediastinal silhouette with a widened and unfolded aorta " * 2, "a"]
    )
    long = estimates({f"Finding {number}": 0.5 for number in range(73)} | {None: 0.5})
    many = Table.concat({f"model {number}": estimates({"Mass": -0.5}) for number in range(12)})
    tables = [named(AWKWARD_NAMES), threshold_grid([t / 10 for t in range(1, 8)]), long, many]
    tables += [by_sex(["DenseNet-121"]), by_sex(["DenseNet-121", "ConvNeXt-Large"])]
    tables.append(Table.concat({f"model {letter}": wordy for letter in "ABC"}))
    path = "runs/WIDE_DenseNet121_pretrained_on_MIMIC_and_CheXpert_with_augmentation/" * 2
    counted = wordy.with_columns(sd=0.01, **dict.fromkeys(["tp", "fp", "fn", "tn"], 123_456))
    deep = Table.concat({path + letter: counted for letter in "AB"}).with_notes(f"See {path}.")
    journal = [
        table.to_latex(layout=layout, caption=path, label=f"tab:{layout}{number}")
        for layout in ("labels", "comparison", "models")
        for number, table in enumerate([deep, study(), leaderboard(45, name=path + "{}")])
    ]
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,longtable}\textwidth=16cm\begin{document}"
        + "\n".join(table.to_latex() for table in tables)
        + "\n\\clearpage\n".join(["", *journal])
        + r"\end{document}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout
