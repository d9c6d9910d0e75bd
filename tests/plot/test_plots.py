import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import fastcxr as fx
from fastcxr import InputError, Table
from tests.conftest import optional
from tests.display.examples import (
    AWKWARD_NAMES,
    CONTROL_NAME,
    by_sex,
    estimates,
    named,
    threshold_grid,
)

matplotlib = optional("matplotlib")
Figure = optional("matplotlib.figure").Figure
plot = optional("fastcxr.plot")
metrics = optional("sklearn.metrics")

RNG = np.random.default_rng(0)
LABELS = ["Edema", "Mass"]
TRUTH = RNG.integers(0, 2, (300, 2))
SCORES = (1 / (1 + np.exp(-TRUTH - RNG.normal(size=TRUTH.shape)))).round(2)
ROC = fx.roc_curve(TRUTH, SCORES, labels=LABELS)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def line(axes, start):
    (found,) = (line for line in axes.lines if line.get_label().startswith(start))
    return found


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_roc_draws_the_curve_its_area_and_its_band():
    banded = ROC.bootstrap(n_resamples=50, rng=0)
    panels = plot.roc({"A": banded}, ax=Figure())
    assert [panel.get_title() for panel in panels] == LABELS
    x, y, _ = metrics.roc_curve(TRUTH[:, 1], SCORES[:, 1], drop_intermediate=False)
    np.testing.assert_allclose(line(panels[1], "A").get_data(), [x, y])
    area = metrics.roc_auc_score(TRUTH[:, 1], SCORES[:, 1])
    interval = fx.auroc(TRUTH, SCORES, labels=LABELS).bootstrap(n_resamples=50, rng=0)[LABELS[1]]
    assert texts(panels[1].get_legend().texts) == [
        f"{area:.3f} [{interval.low:.3f}, {interval.high:.3f}]"
    ]
    outline = set(map(tuple, panels[1].collections[0].get_paths()[0].vertices))
    limits = np.c_[np.tile(banded.grid[1], 2), np.append(banded.low[1], banded.high[1])]
    assert outline == set(map(tuple, limits))


def test_a_long_name_takes_two_lines_of_a_small_panel():
    names = ["Enlarged Cardiomediastinum", *"abcde"]
    curves = fx.roc_curve(np.tile(TRUTH, 3), np.tile(SCORES, 3), labels=names)
    assert plot.roc(curves, ax=Figure())[0].get_title() == "Enlarged\nCardiomediastinum"


@pytest.mark.parametrize(("repeats", "n_bands"), [(2, 4), (3, 0)])
def test_one_axes_keeps_its_bands_only_while_they_can_be_read(ax, repeats, n_bands):
    curves = fx.roc_curve(np.tile(TRUTH, repeats), np.tile(SCORES, repeats))
    assert len(plot.roc(curves.bootstrap(n_resamples=40, rng=0), ax=ax).collections) == n_bands


def test_the_steps_of_precision_recall_enclose_the_average_precision(ax):
    plot.precision_recall(fx.precision_recall_curve(TRUTH, SCORES, labels=LABELS), ax=ax)
    expected = metrics.average_precision_score(TRUTH[:, 0], SCORES[:, 0])
    x, y = line(ax, f"Edema ({expected:.3f})").get_path().vertices.T
    assert metrics.auc(x, y) == pytest.approx(expected)


def test_readers_are_placed_by_label_name_with_their_limits(ax):
    truth, reads = TRUTH[:, ::-1], SCORES[:, ::-1] > 0.6
    pair = [
        rate(truth, reads, labels=LABELS[::-1]).bootstrap(n_resamples=50, rng=0)
        for rate in (fx.sensitivity, fx.specificity)
    ]
    plot.roc(ROC, labels="Edema", readers={"Ann": pair, "Bo": (0.9, 0.75)}, ax=ax)
    said, positive = SCORES[:, 0] > 0.6, TRUTH[:, 0] == 1
    expected = [[said[~positive].mean(), said[positive].mean()]]
    np.testing.assert_allclose(line(ax, "Ann").get_xydata(), expected)
    np.testing.assert_allclose(line(ax, "Bo").get_xydata(), [[0.25, 0.9]])
    specificity = pair[1]["Edema"]
    assert list(ax.lines[1].get_xdata()[:2]) == [1 - specificity.high, 1 - specificity.low]


def test_reliability_draws_each_bin(ax):
    curve = fx.reliability_curve([0, 1, 1, 1], [0.1, 0.3, 0.7, 0.9], bins=2)
    plot.reliability({"A": curve}, ax=ax)
    np.testing.assert_allclose(line(ax, "A").get_xydata(), [[0.2, 0.5], [0.8, 1]])


def test_froc_stays_flat_after_the_last_box(ax):
    truth = fx.Boxes([[0, 0, 9, 9]] * 2, format="xywh", image=["a", "b"])
    found = fx.Boxes([[0, 0, 9, 9], [50, 50, 9, 9]], format="xywh", image="a", score=[0.5, 0.9])
    plot.froc({"A": fx.froc_curve(truth, found)}, ax=ax)
    x, y = line(ax, "A").get_data()
    assert np.interp([0.25, 0.6, 8], x, y, right=np.nan).tolist() == [0, 0.5, 0.5]
    assert ax.get_xscale() == "log"


def test_forest_puts_each_estimate_on_its_labels_line(ax):
    old = estimates({"Edema": 0.6, "Hernia": None, "Mass": 0.8, None: 0.7})
    new = estimates({"Mass": 0.9, "Edema": 0.65, None: 0.775})
    plot.forest({"old": old, "new": new}, sort=True, ax=ax)
    names = texts(ax.get_yticklabels())
    assert names == ["Mass", "Edema", "Hernia", "Mean"]
    assert texts(ax.get_legend().texts) == ["old", "new"]
    (second,) = (line for line in ax.lines if line.get_marker() == "s")
    placed = {names[np.abs(ax.get_yticks() - y).argmin()]: x for x, y in second.get_xydata()}
    assert placed == {"Mass": 0.9, "Edema": 0.65, "Mean": 0.775}
    np.testing.assert_allclose(ax.collections[1].get_segments()[0][:, 0], [0.85, 0.95])
    assert {"n/a", "0.900 [0.850, 0.950]"} <= set(texts(ax.texts))


def test_forest_runs_an_open_interval_to_the_edge(ax):
    plot.forest(estimates({"Edema": 0.1}, high=np.inf, baseline="old"), ax=ax)
    assert ax.get_xlim()[0] < 0
    assert ax.collections[-1].get_segments()[0][:, 0].tolist() == [0.1, ax.get_xlim()[1]]


def test_forest_sets_73_labels_in_two_panels_without_overlap():
    values = {f"Finding number {number}": 0.6 + number / 300 for number in range(73)}
    panels = plot.forest(estimates(values | {None: 0.7}), ax=(figure := Figure()))
    figure.draw_without_rendering()
    names = [text for panel in panels for text in panel.get_yticklabels()]
    assert texts(names) == [*values, "Mean"]
    boxes = [text.get_window_extent() for text in names]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert panels[0].get_xlim() == panels[1].get_xlim()


def test_accuracy_against_the_threshold(ax):
    truth = fx.Boxes([[0, 0, 10, 10]] * 2, format="xywh", image=["a", "b"], label="Mass")
    found = fx.Boxes([[0, 0, 10, 2], [0, 0, 10, 6]], format="xywh", image=["a", "b"], label="Mass")
    plot.accuracy({"A": fx.box_overlap(truth, found).accuracy([0.7, 0.1, 0.5])}, ax=ax)
    assert line(ax, "A").get_xydata().tolist() == [[0.1, 1], [0.5, 0.5], [0.7, 0]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("T(IoU)", "Accuracy")
    panels = plot.accuracy(threshold_grid(), ax=Figure().subplots(2, 2))
    assert [panel.get_title() for panel in panels] == ["Mass", "Nodule", "Mean"]


def test_cam_outlines_the_regions_that_were_scored(ax):
    maps = np.zeros((1, 20, 30))
    maps[0, :8, 10:22] = 1
    truth = fx.Boxes([[10, 0, 6, 8]], format="xywh", label="Mass")
    overlap = fx.cam_overlap(truth, maps, threshold=0.5, image_size=(20, 30))
    plot.cam(overlap, maps, background=np.ones((5, 5, 3)), ax=ax)
    assert ax.get_title() == "Mass, IoU 0.50"
    assert ax.patches[0].get_bbox().bounds == (10, 0, 6, 8)
    outline = ax.collections[0].get_paths()[0].vertices
    assert [*outline.min(axis=0), *outline.max(axis=0)] == [10, 0, 22, 8]
    assert (ax.get_xlim(), ax.get_ylim()) == ((0, 30), (20, 0))


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, CONTROL_NAME])
def test_names_are_not_read_as_formulas_or_hidden(name, ax):
    curve = fx.roc_curve(TRUTH[:, 0], SCORES[:, 0], labels=[name])
    plot.roc({name: curve}, ax=ax)
    plot.forest(named([name]), ax=ax.figure.add_subplot(122))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(drawing := io.StringIO(), format="svg")
    drawn = list(ElementTree.fromstring(drawing.getvalue()).itertext())
    shown = name if name.isprintable() else ascii(name)[1:-1]
    assert sum(shown in text for text in drawn) == 4  # title, legend, line and axis


def test_an_undefined_label_gets_a_panel_that_says_so():
    with pytest.warns(fx.FastcxrWarning):
        curve = fx.precision_recall_curve(TRUTH * [1, 0], SCORES)
    assert texts(plot.precision_recall(curve, ax=Figure())[1].texts) == ["undefined"]


def test_without_axes_pyplot_makes_a_figure_and_no_style_changes():
    matplotlib.use("agg")
    pyplot, before = optional("matplotlib.pyplot"), dict(matplotlib.rcParams)
    assert plot.roc(ROC["Mass"]).figure is pyplot.gcf()
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plot.roc(fx.auroc(TRUTH, SCORES), ax=ax), "fx.roc_curve, not of auroc"),
        (lambda ax: plot.roc(ROC, labels="Edma", ax=ax), "'Edma'. The labels are: Edema, Mass"),
        (lambda ax: plot.roc(ROC, readers={"Ann": (0.9, 0.8)}, ax=ax), "2 labels are drawn"),
        (lambda ax: plot.roc(ROC["Mass"], readers={"Ann": (90, 80)}, ax=ax), "must be a fraction"),
        (
            lambda ax: plot.roc(ROC, readers={"Ann": (fx.specificity(TRUTH, TRUTH), 1)}, ax=ax),
            "specificity where sensitivity belongs",
        ),
        (lambda ax: plot.accuracy(threshold_grid(), ax=[ax, ax]), "2 Axes for 3 panels"),
        (lambda ax: plot.accuracy(estimates({"a": 0.5}), ax=ax), "no thresholds"),
        (lambda ax: plot.forest(ROC, ax=ax), "draws scores and intervals"),
        (lambda ax: plot.forest(Table.concat([]), ax=ax), "draws scores and intervals"),
        (lambda ax: plot.cam(np.zeros((7, 7)), ax=ax), "not ndarray"),
    ],
)
def test_mistakes_are_explained(draw, message, ax):
    with pytest.raises(InputError, match=message):
        draw(ax)


def test_a_missing_matplotlib_is_named():
    script = "import sys; sys.modules['matplotlib'] = None; import fastcxr.plot"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stderr.endswith("Install it with: pip install matplotlib\n")


def test_a_forest_takes_a_whole_study_and_names_its_subgroups(ax):
    table = by_sex(["old", "new"])
    models, differences, gaps = plot.forest(table, labels="Mass", ax=Figure())
    lines = ["Mass", "sex: F", "sex: M", "Mean (all 2)", "sex: F", "sex: M"]
    assert texts(models.get_yticklabels()) == texts(differences.get_yticklabels()) == lines
    assert texts(gaps.get_yticklabels())[:3] == ["Mass", "sex: F minus M", "sex: worst gap"]
    assert texts(models.get_legend().texts) == ["old", "new"]
    (new,) = (line for line in models.lines if line.get_marker() == "s")
    np.testing.assert_allclose(new.get_xdata(), [0.81, 0.71, 0.91] * 2)
    assert plot.forest(table, ax=ax).get_xlabel() == models.get_xlabel()


def test_a_forest_draws_a_value_whose_limits_are_withheld(ax):
    table = estimates({"a": 0.5, "b": 0.7}, low=[np.nan, 0.6], high=[np.nan, 0.8])
    assert texts(plot.forest(table, ax=ax).texts) == ["0.500", "0.700 [0.600, 0.800]"]
    ax.figure.savefig(io.BytesIO(), format="svg")
