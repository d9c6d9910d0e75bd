"""`localize` on folders of masks: the segmentation table."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from tests.io.remedies import refusal, run, values
from tests.localization.test_surface_distances import drawn
from tests.reference import outlines

IDS = [f"case{number}" for number in range(5)]
BY_CLASS = "localize true old --classes 1=Lung,2=Heart"


@pytest.fixture(autouse=True)
def maps(tmp_path, monkeypatch):
    """Folders of class indexes, and of the lungs alone in black and white."""
    monkeypatch.chdir(tmp_path)
    rng, maps = np.random.default_rng(0), {}
    for name in ("true", "old", "new"):
        maps[name] = [np.hstack([drawn(rng, (20, 15)), 2 * drawn(rng, (20, 15))]) for _ in IDS]
        for image, pixels in zip(IDS, maps[name], strict=True):
            for folder, saved in [(name, pixels), (f"{name}_lungs", 255 * (pixels == 1))]:
                Path(folder).mkdir(exist_ok=True)
                Image.fromarray(saved.astype(np.uint8)).save(f"{folder}/{image}.png")
    return maps


def lungs(maps, model="old"):
    return [(true == 1, found == 1) for true, found in zip(maps["true"], maps[model], strict=True)]


def metrics(command):
    return list(dict.fromkeys(row["metric"] for row in run(command)["rows"]))


def test_the_default_table_of_masks_is_dice_and_iou():
    for command in (BY_CLASS, "localize true_lungs old_lungs"):
        assert metrics(command) == ["mean_dice", "mean_iou"]
    assert "accuracy" in metrics("localize true_lungs old_lungs --threshold 0.5")
    assert "accuracy" in metrics(f"{BY_CLASS} --iou-thresholds 0.5")


def test_the_papers_table_in_one_command(maps):
    command = "localize true old new --classes 1=Lung,2=Heart --spacing 0.5,2"
    rows = run(f"{command} --tolerance Lung=1.1,Heart=3 --sd --per-row cases.csv")["rows"]
    cases = pl.read_csv("cases.csv").filter(model="new", label="Lung").sort("id")
    pairs, spacing = lungs(maps, "new"), (0.5, 2)
    right = {
        "mean_dice": [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs],
        "hd95": [outlines.hausdorff(*pair, 95, spacing) for pair in pairs],
        "assd": [outlines.pooled(*pair, spacing).mean() for pair in pairs],
        "surface_dice": [np.mean(outlines.pooled(*pair, spacing) <= 1.1) for pair in pairs],
    }
    of_lung = [row for row in rows if (row["model"], row["label"]) == ("new", "Lung")]
    shown = {row["metric"]: (row["value"], row["sd"]) for row in of_lung if not row.get("baseline")}
    for metric, each in right.items():
        assert shown[metric] == pytest.approx((np.mean(each), np.std(each, ddof=1)))
        assert cases[metric].to_list() == pytest.approx(each)


def test_percentiles_and_medpys_protocol(maps):
    command, pairs = "localize true_lungs old_lungs --metric", lungs(maps)
    assert values(f"{command} hausdorff,hd95 --percentile 80") == pytest.approx(
        [np.mean([outlines.hausdorff(*pair, q) for pair in pairs]) for q in (80, 95)]
    )
    assert values(f"{command} hd95,mean_iou --protocol medpy")[0] == pytest.approx(
        np.mean([np.percentile(outlines.pooled(*pair), 95) for pair in pairs])
    )


@pytest.mark.parametrize(
    ("header", "cells", "square"),
    [
        ("spacing", "{0}", True),
        ("Column spacing,Row spacing", "{1},{0}", False),
        ("PixelSpacing,Rows,Columns", "{0}\\{1},20,30", False),
        ("ImagerPixelSpacing", '"[{0}, {1}]"', False),
    ],
)
def test_a_table_of_spacing(maps, header, cells, square):
    spacings = [(0.25 * (k + 1), 0.25 * (k + 1) if square else 1.5) for k in range(5)]
    lines = [
        f"{image}.png,{cells.format(*pair)}" for image, pair in zip(IDS, spacings, strict=True)
    ]
    Path("spacing.csv").write_text("\n".join([f"image,{header}", *lines[::-1]]))
    right = [
        outlines.pooled(*pair, one).mean() for pair, one in zip(lungs(maps), spacings, strict=True)
    ]
    found = values("localize true_lungs old_lungs --metric assd --spacing spacing.csv")
    assert found == pytest.approx(np.mean(right))


def test_distances_need_masks():
    assert "between masks" in refusal("localize true_lungs old_lungs --metric hd95 --threshold 0.5")


def test_the_spacing_of_a_larger_original_is_refused():
    lines = [f"{image},0.14,2000,3000" for image in IDS]
    Path("dicom.csv").write_text("\n".join(["id,PixelSpacing,Rows,Columns", *lines]))
    assert refusal(f"{BY_CLASS} --spacing dicom.csv").kind == "two_readings"


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--spacing 0", "spacing"),
        ("--spacing 0,14", "spacing"),
        ("--spacing wide", "spacing"),
        ("--spacing 1 --metric mean_dice", "hd95"),
        ("--metric surface_dice", "tolerance"),
        ("--tolerance 1,2", "tolerance"),
        ("--tolerance Lung=2", "Heart"),
        ("--metric hd95 --percentile 90", "hausdorff"),
        ("--metric hd95 --region largest_box", "region"),
        ("--metric mean_dice --protocol medpy", "hd95"),
        ("--metric pooled_dice --sd", "SD"),
    ],
)
def test_options_that_cannot_be_met_are_refused(flags, named):
    assert named in refusal(f"{BY_CLASS} {flags}")


@pytest.mark.parametrize("command", [BY_CLASS, "localize true_lungs old_lungs --masks"])
def test_dice_and_distances_together_decode_the_files_no_more_than_dice_alone(command, monkeypatch):
    opened, open_picture = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *a, **k: opened.append(a) or open_picture(*a, **k))

    def scored(*names):
        opened.clear()
        rows = run(command + "".join(f" --metric {name}" for name in names))["rows"]
        return {(row["metric"], row["label"]): row["value"] for row in rows}, len(opened)

    (dice, n_opened), (assd, _) = scored("mean_dice"), scored("assd")
    assert scored("mean_dice", "assd") == (dice | assd, n_opened)
