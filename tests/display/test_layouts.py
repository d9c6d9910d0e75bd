"""Tables as journals print them, and the displays of ranks, means and relative differences."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fastcxr import InputError, Table
from tests.display.examples import COMPARED, estimates, leaderboard, study, threshold_grid
from tests.display.test_displays import Parsed, cells, rendered_markdown


def bold(table, **style):
    """The bold values of the Markdown, which the other formats must agree with."""
    lines = [line for line in table.to_markdown(**style).splitlines() if line.startswith("|")]
    found = [part for line in lines for part in line.split("**")[1::2]]
    assert [part.split("</b>")[0] for part in table.to_html(**style).split("<b>")[1:]] == found
    assert [part.split("}")[0] for part in table.to_latex(**style).split(r"\textbf{")[1:]] == found
    assert table.to_text(**{"digits": 3} | style).count("*") == len(found) + bool(
        found
    )  # and its note
    return found


def test_a_comparison_is_one_table():
    assert cells(study(), counts=False, digits=2) == [
        ["Label", "old", "new", "Difference", "p (unadjusted)"],
        ["Edema", "0.80 [0.75, 0.85]", "0.90 [0.85, 0.95]", "+0.10 [+0.05, +0.15]", "0.010"],
        ["Mass", "0.70 [0.65, 0.75]", "0.76 [0.71, 0.81]", "+0.06 [+0.01, +0.11]", "0.200"],
        ["Mean", "0.75 [0.70, 0.80]", "0.83 [0.78, 0.88]", "+0.08 [+0.03, +0.13]", "<0.001"],
    ]
    assert "The difference is new minus old." in study().to_text(layout="comparison")


@pytest.mark.parametrize(
    ("models", "heads"),
    [
        (
            "ABC",
            [
                [
                    "Label",
                    "A",
                    "B",
                    "C",
                    "B minus A",
                    "p (unadjusted)",
                    "C minus A",
                    "p (unadjusted)",
                ]
            ],
        ),
        ("ABCD", [["Label", "A", "B", "C", "D"], ["Label", "AUROC difference", "p (unadjusted)"]]),
    ],
)
def test_several_differences_are_named_and_many_go_downward(models, heads):
    table = Table.concat(
        [estimates({"Mass": 0.5}, model=name) for name in models]
        + [estimates({"Mass": 0.1}, model=name, baseline="A", p_value=0.5) for name in models[1:]]
    )
    assert [line for line in cells(table, counts=False) if line[0] == "Label"] == heads
    assert all(f"{name} minus A" in table.to_markdown() for name in models[1:])


def test_results_without_a_difference_keep_the_usual_layout():
    table = Table.concat([threshold_grid(), study()])
    assert cells(table, layout="comparison")[:4] == cells(threshold_grid())


def test_a_comparison_without_labels_has_metrics_down():
    table = Table.concat(
        estimates({None: value}, metric, COMPARED if baseline else {}, model=model, **baseline)
        for metric in ("meteor", "f1")
        for value, model, baseline in [
            (0.2, "A", {}),
            (0.5, "B", {}),
            (0.3, "B", {"baseline": "A"}),
        ]
    )
    head, meteor, f1 = cells(table, layout="comparison", counts=False)
    assert (head, meteor[0], f1[0]) == (["Metric", "A", "B", "Difference"], "METEOR", "F1")
    assert [cell.split()[0] for cell in f1[1:]] == ["0.200", "0.500", "+0.300"]


def test_models_go_down_with_the_best_in_bold():
    lines = cells(study(), layout="models", counts=False)
    assert [[cell.split(" [")[0] for cell in line] for line in lines] == [
        ["Model", "Edema", "Mass", "Mean"],
        ["old", "0.800", "0.700", "0.750"],
        ["new", "0.900", "0.760", "0.830"],
        ["Label", "AUROC difference", "p (unadjusted)"],
        ["Edema", "+0.100", "0.010"],
        ["Mass", "+0.060", "0.200"],
        ["Mean", "+0.080", "<0.001"],
    ]
    assert bold(study(), layout="models") == ["0.900", "0.760", "0.830"]
    assert bold(study()) == []


def test_the_best_follows_the_metrics_direction_and_ties_share_it():
    values = {"f1": (0.5, 0.7001, 0.7), "brier": (0.2, 0.1, None), "unknown": (0.3, 0.4, 0.6)}
    table = Table(
        {"model": model, "metric": metric, "value": value}
        for metric, by_model in values.items()
        for model, value in zip("ABC", by_model, strict=True)
    )
    assert cells(table, layout="models")[0] == ["Model", "F1", "Brier score", "unknown"]
    assert bold(table, layout="models") == ["0.700", "0.100", "0.700"]
    assert bold(table, layout="models", digits=4) == ["0.7001", "0.1000"]


@given(
    rows=st.lists(
        st.fixed_dictionaries(
            {
                "model": st.sampled_from([None, "A", "B"]),
                "metric": st.sampled_from(["auroc", "f1"]),
                "label": st.sampled_from([None, "x", "y"]),
                "subgroup": st.sampled_from([None, None, "F"]),
                "baseline": st.sampled_from([None, None, "A"]),
                "threshold": st.sampled_from([None, None, 0.1, 0.2]),
            }
        ),
        max_size=30,
    ),
    gaps=st.booleans(),
)
def test_models_down_loses_no_value_and_moves_none_to_another_label(rows, gaps):
    assume(len({row["label"] for row in rows}) > 1)
    rows = [row | {"value": 7 + number / 1000} for number, row in enumerate(rows)]
    table = Table.concat([Table(rows[gaps * 3 :]), Table(rows[: gaps * 3], COMPARED)])
    shown, heads = set(), []
    for line in cells(table, layout="models"):
        heads = heads if any("7." in cell for cell in line) else line
        for head, cell in zip(heads, line, strict=True):
            name = head if heads[0] == "Model" else line[0]
            if "7." in cell:
                shown.add((cell.lstrip("+"), name if name in ("x", "y") else None))
    assert shown == {(f"{row['value']:.3f}", row["label"]) for row in rows}


def test_several_metrics_of_one_label_share_a_table():
    metrics = [estimates({"Edema": 0.5, None: 0.5}, metric) for metric in ("auroc", "f1")]
    table = Table.concat({"A": metrics, "B": metrics})
    assert table.to_text(layout="models").startswith("AUROC, F1 [95% CI]: Edema\n")
    assert [line[0] for line in cells(table, layout="models")] == ["Model", "A", "B"]
    gap = estimates({"Edema": 0.0, None: 0.0}, model="B", baseline="A")
    assert [line[0] for line in cells(Table.concat([table, gap]))] == ["Metric", "AUROC", "F1"]


def test_counts_are_hidden_on_request_but_a_fitted_threshold_stays():
    table = estimates({"Edema": 0.8, "Mass": 0.7}, "f1", threshold=[0.25, 0.5], tp=[3, 4])
    assert cells(table)[0] == ["Label", "n", "tp", "threshold", "F1"]
    assert cells(table, counts=False)[0] == ["Label", "threshold", "F1"]


def test_a_gap_shows_the_count_of_each_side_and_not_their_sum():
    sides = {"first_n": [1000, None], "second_n": [500, None]}
    sides |= {"first_positives": [82, None], "second_positives": [39, None]}
    gap = estimates({"Mass": 0.1, None: 0.2}, settings=COMPARED, **sides)
    assert [line[:-1] for line in cells(gap)] == [
        ["Label", "n", "positives"],
        ["Mass", "1,000 vs 500", "82 vs 39"],
        ["Mean", "", ""],
    ]


def test_captions_and_labels():
    one = study().to_latex(layout="comparison", caption="50% & more", label="tab:main")
    assert r"\caption{50\% \& more}\label{tab:main}" in one
    two = study().to_latex(layout="labels", caption="Test set.", label="tab:main")
    assert r"\caption{Test set. AUROC {[}95\% CI]}\label{tab:main}" in two
    assert two.count(r"\label{tab:main}") == two.count(r"\label{tab:main-2}") == 1
    assert "script" not in Parsed(study().to_html(caption="<script>")).tags


@pytest.mark.parametrize(
    "style", [{"layout": "wide"}, {"label": r"a}\input{b"}, {"caption": 3}, {"digits": -1}]
)
def test_a_bad_option_is_named(style):
    with pytest.raises(InputError, match=f"{next(iter(style))}="):
        study().to_latex(**style)


@pytest.mark.parametrize("layout", ["labels", "comparison", "models"])
def test_a_leaderboard_of_200_is_one_table(layout):
    table = leaderboard(200)
    head, best, second, *rest = cells(table, layout=layout)
    assert head == ["Model", "n", "AUROC", "Rank", "P(best)", "p (against best)"]
    assert best == ["step 0", "1,500", "0.900 [0.850, 0.950]", "1 [1, 3]", "0.500", ""]
    assert second[3:] == ["2 [1, 4]", "0.250", "0.500"]
    assert (len(rest), rest[-1][0]) == (198, "step 199")
    assert table.to_latex(layout=layout).count("caption") == 1
    assert table.to_text(layout=layout, width=80).count("Model") == 1
    assert bold(table, layout=layout) == ["0.900"]


def test_ranks_stay_apart_from_other_results_and_metrics():
    table = Table.concat([leaderboard(3), leaderboard(3, "f1"), study()])
    assert [line[:3] for line in cells(table) if line[0] in ("Model", "Label")] == [
        ["Model", "n", "AUROC"],
        ["Model", "n", "F1"],
        ["Label", "n", "old"],
    ]


def test_a_mean_shows_its_sd():
    table = estimates({"Edema": 0.8, "Mass": None}, sd=[0.012, None])
    assert [line[-1] for line in cells(table)[1:]] == ["0.800 ± 0.012 [0.750, 0.850]", "n/a"]
    assert rendered_markdown(table).lines == cells(table)
    text = table.to_text(percent=True)
    assert text.isascii()
    assert "mean +/- SD [95% CI]" in text
    assert "80.00 +/- 1.20 [75.00, 85.00]" in text
    assert r"0.800 $\pm$ 0.012" in table.to_latex()


def test_a_relative_difference_says_so_and_is_a_fraction_whatever_the_unit():
    years = {"metric_info": {"title": "Error", "unit": "years"}}
    both = Table.concat(
        estimates({"Age": 1.5}, "error", years | COMPARED | more, model="B", baseline="A")
        for more in ({"relative": True}, {})
    )
    relative, absolute = both.to_text(percent=True).split("\n\n")[:2]
    assert relative.startswith("Error relative difference (%) [95% CI]: B relative to A\n")
    assert absolute.startswith("Error (years) difference [95% CI]: B minus A\n")
    assert "+150.00 " in relative
    assert "+1.5000 " in absolute


@pytest.mark.parametrize("layout", ["labels", "comparison", "models"])
def test_long_names_take_several_lines_of_a_terminal(layout):
    name = "checkpoints/" + "densenet121_" * 12
    table = Table.concat({name + letter: estimates({"Widened " * 20: 0.5}) for letter in "ab"})
    text = table.to_text(layout=layout, width=80)
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("0.5000") == 2
