import base64
import json
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import fastcxr as fx
from fastcxr import InputError, Table
from fastcxr.cli import main
from fastcxr.plot.report_page import check_report, write_report
from tests.conftest import optional
from tests.display.examples import AWKWARD_NAMES, estimates, named, threshold_grid

pages = optional("fastcxr.plot.report_figures")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        assert not any(name.startswith("on") for name, _ in attrs)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def embedded(self, kind):
        start = f"data:{kind};base64,"
        return [
            base64.b64decode(address[len(start) :])
            for address in self.addresses
            if start in address
        ]


def captions(figures):
    return [caption for caption, _ in figures]


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    table = named([*AWKWARD_NAMES, "肺炎"]).with_settings(**{AWKWARD_NAMES[1]: AWKWARD_NAMES})
    write_report(tmp_path / "r.html", table, pages.table_figures(table), title=AWKWARD_NAMES[0])
    page = Page(tmp_path / "r.html")
    assert all(address.startswith("data:") for address in page.addresses)
    assert not page.tags & {"script", "link", "iframe", "object"}
    assert all(name in page.text for name in AWKWARD_NAMES)
    assert table.methods() in page.text
    (drawing,), (document,) = page.embedded("image/svg+xml"), page.embedded("application/json")
    assert {"肺炎", AWKWARD_NAMES[0]} <= set(ElementTree.fromstring(drawing).itertext())
    assert json.loads(document) == json.loads(table.to_json())


def test_the_same_results_give_the_same_page(tmp_path):
    for name in "ab":
        write_report(tmp_path / name, threshold_grid(), pages.table_figures(threshold_grid()))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_each_kind_of_result_gets_its_figure():
    values = {"Mass": 0.5, "Nodule": 0.4, None: 0.45}
    table = Table.concat(
        [
            estimates(values, "mean_iou", model="A"),
            estimates(values, "mean_iou", model="B"),
            estimates(values, "mean_iou", model="B", baseline="A"),
            estimates({None: 0.2}, "meteor"),
            estimates({None: None}, "f1"),
            threshold_grid(),
        ]
    )
    assert captions(pages.table_figures(table)) == [
        "Mean IoU. Lines are 95% CIs.",
        "Mean IoU difference: B minus A. Lines are 95% CIs.",
        "METEOR. Lines are 95% CIs.",
        "T(IoU) accuracy at each threshold. Bands are 95% CIs.",
    ]


def test_many_labels_are_spread_over_figures_that_say_which_they_hold():
    truth = np.tile([[0], [1], [0], [1]], 23)
    curve = fx.roc_curve(truth, np.arange(truth.size).reshape(truth.shape))
    figures = list(pages.curve_figures({"A": curve}))
    assert [panel.get_title() for _, figure in figures for panel in figure.axes] == list(
        curve.labels
    )
    assert "(labels 21 to 23 of 23)" in figures[1][0]


def test_examples_are_the_cases_of_median_highest_and_lowest_iou():
    place = {"format": "xywh", "image": list("abc"), "label": "Mass"}
    truth = fx.Boxes([[0, 0, 10, 10]] * 3, **place)
    found = fx.Boxes([[0, 0, 10, height] for height in (9, 1, 4)], **place)
    figures = optional("fastcxr.plot.report_cases").overlap_figures(
        fx.box_overlap(truth, found), None
    )
    titles = [panel.get_title() for _, figure in figures for panel in figure.axes]
    assert titles == ["Mass, IoU 0.40\nc", "Mass, IoU 0.90\na", "Mass, IoU 0.10\nb"]


def test_a_failed_figure_leaves_the_old_page(tmp_path):
    def figures():
        yield from pages.table_figures(named(["a"]))
        raise MemoryError

    (tmp_path / "r.html").write_text("old")
    with pytest.raises(MemoryError):
        write_report(tmp_path / "r.html", named(["a"]), figures())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_what_cannot_be_written_is_refused_early(tmp_path, monkeypatch, capsys):
    with pytest.raises(InputError, match="is a web page"):
        check_report(tmp_path / "predictions.csv")
    with pytest.raises(InputError, match="does not exist"):
        check_report(tmp_path / "absent" / "r.html")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for module in ("fastcxr.plot", "fastcxr.plot.report_page"):
        monkeypatch.delitem(sys.modules, module)
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--report", str(tmp_path / "r.html")])
    assert "pip install matplotlib" in capsys.readouterr().err


def test_a_page_of_radiographs_stays_small(tmp_path):
    rng = np.random.default_rng(0)
    truth = fx.Boxes([[100, 100, 200, 200]] * 4, format="xywh", image=list("abcd"), label="Mass")
    maps, film = rng.random((4, 7, 7)), rng.normal(np.arange(512) / 512, 0.05, (512, 512))
    overlap = fx.cam_overlap(truth, maps, image_size=512)
    figures = optional("fastcxr.plot.report_cases").overlap_figures(
        overlap, maps, films=lambda _: film
    )
    write_report(tmp_path / "r.html", overlap.mean_iou().to_table(), figures)
    assert len(Page(tmp_path / "r.html").embedded("image/jpeg")) == 3
    assert (tmp_path / "r.html").stat().st_size < 600_000
