"""Nothing in a figure is cut off or written over, however long the names and many the models."""

import numpy as np
import pytest

import fastcxr as fx
from fastcxr import Table
from tests.conftest import optional
from tests.display.examples import estimates, leaderboard

optional("matplotlib")

from matplotlib.figure import Figure  # noqa: E402

from fastcxr import plot  # noqa: E402
from fastcxr.plot import report_figures  # noqa: E402

LONG = "WIDE_DenseNet121_pretrained_on_MIMIC_and_CheXpert_with_augmentation_seed{}"
FINDING = "Enlarged cardiomediastinal silhouette with a WIDENED and unfolded aorta {}"

_random = np.random.default_rng(0)
TRUTH = _random.random((200, 6)) < 0.4


def curves(n_models, n_labels, name=LONG):
    truth, labels = TRUTH[:, :n_labels], [FINDING.format(at) for at in range(n_labels)]
    return {
        name.format(at): fx.roc_curve(truth, _random.normal(truth), labels=labels).bootstrap(
            n_resamples=64, rng=0
        )
        for at in range(n_models)
    }


def models(n_models, n_labels, name=LONG, **columns):
    values = {FINDING.format(at): 0.7 for at in range(n_labels)} | {None: 0.7}
    return Table.concat({name.format(at): estimates(values, **columns) for at in range(n_models)})


def boxes(figure):
    """Of the titles, names, numbers and legends."""
    figure.draw_without_rendering()
    found = [*figure.legends, *figure.texts]
    for panel in figure.axes:
        found += [panel.title, panel.xaxis.label, panel.yaxis.label, *panel.texts]
        found += panel.get_xticklabels() if not panel.yaxis_inverted() else []
        found += [panel.get_legend(), *(panel.get_yticklabels() if panel.yaxis_inverted() else ())]
    shown = (artist for artist in found if artist and artist.get_visible())
    return [box for artist in shown if (box := artist.get_window_extent()).width > 1]


DRAWINGS = {
    "one long title": lambda ax: plot.forest(
        models(1, 3, by="Site", subgroup=FINDING, sd=0.1), ax=ax
    ),
    "long models": lambda ax: plot.forest(models(12, 1), ax=ax),
    "many models": lambda ax: plot.forest(models(30, 0), ax=ax),
    "200 ranked": lambda ax: plot.forest(leaderboard(200, name=LONG), ax=ax),
    "one curve": lambda ax: plot.roc(curves(1, 1), ax=ax),
    "many curves": lambda ax: plot.roc(curves(12, 1), ax=ax),
    "two in a row": lambda ax: plot.roc(curves(2, 2, name="model {}"), ax=ax),
    "three in a row": lambda ax: plot.roc(curves(2, 3, name="model {}"), ax=ax),
    "panels": lambda ax: plot.roc(curves(4, 6), ax=ax),
}


@pytest.mark.parametrize("name", DRAWINGS)
def test_all_text_is_inside_the_figure_and_apart(name):
    DRAWINGS[name](figure := Figure())
    drawn = boxes(figure)
    assert figure.get_figwidth() <= 7.11
    for box in drawn:
        assert figure.bbox.padded(1).count_contains(box.corners()) == 4
        assert box.padded(-1).count_overlaps(drawn) == 1
    for panel in figure.axes:
        assert panel.bbox.width > figure.dpi  # an inch
        if legend := panel.get_legend():
            assert panel.bbox.count_contains(legend.get_window_extent().corners()) == 4


def test_a_leaderboard_is_one_figure_of_one_page():
    ((caption, figure),) = report_figures.table_figures(leaderboard(230))
    names = [text.get_text() for panel in figure.axes for text in panel.get_yticklabels()]
    assert names == [f"{at + 1}. step {at}" for at in range(200)]
    assert "the best 200 of 230" in caption
    assert figure.get_figheight() < 10.5


def test_a_report_gives_each_of_many_models_a_line():
    ((_, figure),) = report_figures.table_figures(models(20, 3, "m{}"))
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()][-1] == "m19"
    ((caption, _),) = report_figures.curve_figures(curves(8, 1, "m{}"))
    assert "the first 7 of 8 models" in caption


def test_a_reports_legend_has_the_interval_of_its_table():
    scores = _random.normal(TRUTH[:, 0])
    table = fx.evaluate({"A": fx.auroc(TRUTH[:, 0], scores)}, delong=True, confidence_level=0.8)
    curve = fx.roc_curve(TRUTH[:, 0], scores).bootstrap(n_resamples=64, rng=0)
    ((_, figure),) = report_figures.curve_figures({"A": curve}, table)
    expected = "A ({value:.3f} [{low:.3f}, {high:.3f}])".format(**table.rows[0])
    assert figure.axes[0].get_legend().texts[0].get_text() == expected
    of_other_data = estimates({"0": 0.6}, model="A")
    ((_, figure),) = report_figures.curve_figures({"A": curve}, of_other_data)
    assert "0.550, 0.650" not in figure.axes[0].get_legend().texts[0].get_text()


def test_an_areas_interval_follows_the_patients_of_its_band():
    scores, options = (
        _random.normal(TRUTH),
        {"groups": np.arange(200) // 4, "n_resamples": 64, "rng": 5},
    )
    curve = fx.precision_recall_curve(TRUTH, scores).bootstrap(**options)
    interval = fx.average_precision(TRUTH, scores).bootstrap(**options)["2"]
    legend = plot.precision_recall(curve, labels=[2], ax=Figure()).get_legend()
    assert (
        legend.texts[0].get_text()
        == f"{interval.value:.3f} [{interval.low:.3f}, {interval.high:.3f}]"
    )
