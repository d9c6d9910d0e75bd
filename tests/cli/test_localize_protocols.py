"""Whole tables of BioViL, CheXlocalize and SIIM from files, against the library."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import fastcxr as fx
from fastcxr.cli.app import run_app
from tests.conftest import optional
from tests.io import remedies
from tests.localization import test_grounding as grounding
from tests.localization import test_points_and_cutoffs as chexlocalize
from tests.reference import localization as reference

pytestmark = pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def overall(line):
    rows = remedies.run(f"localize {line}")["rows"]
    return [row["value"] for row in rows if row["label"] is None]


@pytest.fixture
def ms_cxr():
    truth = grounding.TRUTH
    columns = {"dicom_id": truth.image, "category_name": truth.label, "label_text": truth.query}
    columns |= dict(zip("xywh", truth.xywh.T, strict=True))
    pl.DataFrame(columns).with_columns(image_width=48, image_height=32).write_csv("ms_cxr.csv")
    images, phrases = zip(*grounding.KEYS, strict=True)
    np.savez(
        "small",
        maps=grounding.SIMILARITY,
        images=images,
        phrases=[phrase.title() for phrase in phrases],
    )
    np.save("bordered", grounding.BORDERED)
    pl.DataFrame({"dicom_id": images, "phrase": phrases}).write_csv("index.csv")
    Path("each").mkdir()
    for (image, phrase), one in zip(grounding.KEYS, grounding.BORDERED, strict=True):
        np.save(f"each/{image}_{phrase}.npy", one)


@pytest.mark.parametrize(
    "maps", ["small.npz --resize 16 --crop 14", "bordered.npy --images index.csv", "each"]
)
def test_biovil(ms_cxr, maps):
    given = grounding.TRUTH, grounding.BORDERED
    expected = (
        fx.cnr(*given, protocol="biovil"),
        fx.cam_overlap(*given, protocol="biovil").mean_iou(),
    )
    assert overall(f"ms_cxr.csv {maps} --protocol biovil") == pytest.approx(
        list(map(float, expected))
    )


def test_the_command_joins_a_findings_boxes_as_python_does():
    corners = [[0, 0, 9, 9], [20, 20, 30, 30]]
    Path("two.csv").write_text("image,x1,y1,x2,y2\na,0,0,9,9\na,20,20,30,30")
    masks = [reference.paint(boxes, (32, 32)) for boxes in (corners, corners[:1], corners[1:])]
    cam = masks[0] + np.random.default_rng(0).random((32, 32))
    np.savez("named", maps=[cam], images=["a"])
    joined, *apart = (reference.cnr(cam, mask) for mask in masks)
    for flags, value in {"": joined, "--truth-unit each": np.mean(apart)}.items():
        assert overall(f"two.csv named.npz --metric cnr {flags}") == [pytest.approx(value)]


def test_a_hit_rate_is_given_once_beside_a_mean_over_cuts(ms_cxr):
    assert len(overall("ms_cxr.csv each --protocol biovil --metric hit_rate,mean_iou")) == 2


def test_every_metric_of_maps_takes_its_flags(ms_cxr):
    given, options = (
        (grounding.TRUTH, grounding.BORDERED),
        {"nan": "outside", "truth_unit": "union"},
    )
    swept = fx.cam_overlap(*given, threshold=[0.3, 0.6], **options)
    expected = {
        "signed_cnr": fx.cnr(*given, signed=True, **options),
        "pixel_auroc --by-image --bins 9": fx.pixel_auroc(*given, by_image=True, bins=9, **options),
        "pixel_average_precision": fx.pixel_average_precision(*given, **options),
        "max_box_accuracy_v2": fx.max_box_accuracy(*given, version=2, nan="outside"),
        "hit_rate --tolerance 9": swept.hit_rate(tolerance=9),
        "mean_dice --threshold 0.3,0.6 --over-thresholds": swept.mean_dice(over_thresholds=True),
        "pooled_iou --threshold 0.3": swept.at(0.3).pooled_iou(),
    }
    for flags, score in expected.items():
        rows = "" if "max_box" in flags else "--truth-unit union"
        assert overall(f"ms_cxr.csv each --nan outside {rows} --metric {flags}") == [
            pytest.approx(score.value)
        ]


@pytest.fixture
def radiologists():
    images, labels = (
        [f"patient{i}_study1" for i in chexlocalize.IMAGES],
        chexlocalize.LABELS.tolist(),
    )
    masks, points = {}, {}
    for row, (image, label, mask) in enumerate(
        zip(images, labels, chexlocalize.INSIDE, strict=True)
    ):
        masks.setdefault(image, {})[label] = reference.run_lengths(mask)
        if mask.any() and row % 3:
            points.setdefault(image, {})[label] = [
                [0.2, 0.2],
                (np.argwhere(mask)[-1, ::-1] + 0.7).tolist(),
            ]
    remedies.write({"gt.json": masks, "points.json": points})
    np.savez("maps", maps=chexlocalize.MAPS, images=images, labels=labels)
    long = pl.DataFrame({"id": images, "task": labels, "prob": chexlocalize.PROBABILITY})
    long.reverse().write_csv("long.csv")
    long.pivot("task", index="id").rename({"Edema": "oedema"}).write_csv("wide.csv")
    truth = fx.Masks(chexlocalize.INSIDE, image=images, label=labels)
    return truth, points


def test_the_decrease_against_the_radiologists_points(radiologists, capsys):
    truth, points = radiologists
    maps = np.random.default_rng(1).random(chexlocalize.MAPS.shape) + 0.01 * chexlocalize.INSIDE
    np.savez("weak", maps=maps, images=truth.image, labels=truth.label)
    line = "localize gt.json points.json weak.npz --protocol chexlocalize --relative --format json"
    assert run_app([*line.split(), "--n-resamples", "200"]) == 0
    [row] = [
        r for r in json.loads(capsys.readouterr().out)["rows"] if r["baseline"] and not r["label"]
    ]
    human = fx.point_hit_rate(truth, points, protocol="chexlocalize")
    model = fx.cam_overlap(truth, maps, protocol="chexlocalize").hit_rate()
    assert 0 < model.value < human.value < 1
    assert row["value"] == pytest.approx((model.value - human.value) / human.value)
    gap = fx.compare(model, human, relative=True, n_resamples=200, rng=0)
    assert (row["low"], row["high"]) == pytest.approx((gap.low, gap.high), abs=0.15)


def test_cutoffs_are_tuned_saved_and_passed(radiologists):
    line = "gt.json maps.npz --metric mean_iou --skip both_empty --average macro"
    tried = np.arange(9) / 10
    means = np.array(
        [[chexlocalize.mean_iou_at(c, name) for c in tried] for name in ("Edema", "Mass")]
    )
    tuning = {
        "prob_threshold": np.tile(tried, 2),
        "mIoU": means.ravel(),
        "task": np.repeat(["Edema", "Mass"], 9),
    }
    pl.DataFrame(tuning).write_csv("tuning.csv")
    truth, _ = radiologists
    maps, probability = chexlocalize.MAPS, chexlocalize.PROBABILITY
    chosen = fx.cam_overlap(truth, maps).choose_cutoffs(
        probability, groups=[one.split("_")[0] for one in truth.image]
    )
    folded = fx.cam_overlap(truth, maps, probabilities=probability, cutoff=chosen)
    [value] = overall(f"{line} --probabilities long.csv --save-cutoffs c.json")
    assert value == pytest.approx(folded.mean_iou(skip="both_empty", average="macro").value)
    assert value < means.max(axis=1).mean()
    for flags in [
        "wide.csv --cutoff c.json",
        "wide.csv --cutoff tuning.csv",
    ]:
        assert overall(f"{line} --probabilities {flags}") == [
            pytest.approx(means.max(axis=1).mean())
        ]
    assert json.loads(Path("c.json").read_text())["format_version"] == 1
    beside_masks = line.replace("maps.npz", "gt.json maps.npz")
    found = overall(f"{beside_masks} --probabilities wide.csv --cutoff 0.2")
    assert found[:2] == pytest.approx([1, means[:, 2].mean()])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("points.json maps.npz", "holds points"),
        ("gt.json points.json --metric mean_iou", "cannot be computed from the points"),
        ("gt.json gt.json --metric cnr", "cannot be computed from the masks"),
        ("gt.json points.json --pad", "--pad does not apply to the points"),
        ("gt.json maps.npz --metric cnr --threshold 0.3", "--threshold goes with"),
        ("gt.json maps.npz --bins 9", "--bins goes with"),
        ("gt.json maps.npz --metric cnr --skip none", "--skip goes with"),
        ("gt.json maps.npz --protocol biovil --truth-unit each", "sets truth_unit"),
        ("gt.json maps.npz --protocol siim --normalize minmax", "does not scale"),
        ("gt.json maps.npz --over-thresholds", "needs several"),
        ("gt.json maps.npz --cutoff 0.3", "go together"),
        ("gt.json maps.npz --save-cutoffs c.json", "needs --probabilities"),
        ("gt.json gt.json maps.npz --crop 8 --min-visible 0.1", "for some models and not"),
        ("gt.json maps.npz --classes Lung", "each index once"),
    ],
)
def test_mistakes(radiologists, line, message):
    assert message in remedies.refusal(f"localize {line}")


def test_radiographs_lie_beneath_and_titles_are_whole(tmp_path):
    cases = optional("fastcxr.plot.report_cases")
    from fastcxr.io.maps.radiographs import RadiographFolder

    images = [f"1.2.276.0.7230010.3.1.4.8323329.{number}.1517875252.443873" for number in range(8)]
    labels = [f"Enlarged Cardiomediastinum {number}" for number in range(8)]
    Path("films/p1").mkdir(parents=True)
    for image in images[1:]:
        Image.new("I;16", (10, 10), 999).save(f"films/p1/{image}.png")
    films = RadiographFolder(Path("films"), images, fx.io.Reader())
    maps = np.random.default_rng(0).random((8, 3, 3))
    truth = fx.Boxes([[2, 2, 9, 9]] * 8, format="xyxy", image=images, label=labels)
    (_, figure), *extremes = cases.overlap_figures(
        fx.cam_overlap(truth, maps, image_size=20), maps, "", films
    )
    assert [len(panel.images) for panel in figure.axes] == [1] + [2] * 7
    assert [len(figure.axes) for _, figure in extremes] == [4, 4]
    figure.draw_without_rendering()
    for panel, image, label in zip(figure.axes, images, labels, strict=True):
        title = "".join(panel.get_title().split())
        assert image in title and label.replace(" ", "") in title
    boxes = [panel.title.get_window_extent() for panel in figure.axes]
    assert all(box.count_overlaps(boxes) == 1 and figure.bbox.contains(*box.max) for box in boxes)
