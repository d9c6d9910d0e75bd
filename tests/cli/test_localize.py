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
from tests.localization.test_published import PUBLISHED_IOU
from tests.reference import localization as reference

SIZE, CLASSES = (60, 80), np.array(["Mass", "Edema", "Infiltration"])
IMAGES = np.array([f"{row // 2:08d}_{row % 2:03d}.png" for row in range(24)])

_random = np.random.default_rng(0)
OLD, NEW = _random.random((2, 24, 3, 5, 5), np.float32)
IMAGE = _random.permutation(24)[:20]
CLASS = np.arange(20) % 2 * 2
CORNERS = np.hstack([_random.uniform(0, 20, (20, 2)), _random.uniform(40, 60, (20, 2))]).round(2)
TRUTH = fx.Boxes(CORNERS, format="xyxy", image=IMAGES[IMAGE], label=CLASSES[CLASS])
COMMON = "boxes.csv --image-size 60,80"


def masks_of(cams, threshold=0.5, size=SIZE):
    cuts = np.broadcast_to(threshold, 20)
    return [
        reference.scale(reference.enlarge(cam, size)) > cut
        for cam, cut in zip(cams[IMAGE, CLASS], cuts, strict=True)
    ]


def ious(masks):
    truths = [reference.paint([box], SIZE) for box in CORNERS]
    return np.array(list(map(reference.iou, truths, masks)))


def box_table(corners):
    names = {"image_id": TRUTH.image, "label": TRUTH.label}
    return pl.DataFrame(names | dict(zip(["x1", "y1", "x2", "y2"], corners.T, strict=True)))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    box_table(CORNERS).write_csv("boxes.csv")
    for name, cams in {"old": OLD, "new": NEW}.items():
        np.savez(name, maps=cams, images=IMAGES, labels=CLASSES)


@pytest.fixture
def localize(capsys):
    def run(line, *paths):
        quick = [] if "--n-resamples" in line else ["--n-resamples", "0"]
        status = run_app(["localize", *map(str, paths), *line.split(), *quick, "--format", "json"])
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out) | {"messages": output.err}

    return run


def row_of(result, metric="mean_iou", **wanted):
    wanted = {"metric": metric, "baseline": None, "label": None} | wanted
    [row] = [row for row in result["rows"] if all(row.get(k) == v for k, v in wanted.items())]
    return row


def near(value):
    return pytest.approx(value, abs=1e-12)


def test_the_default_table_with_intervals_by_patient(localize):
    result, iou = localize(f"{COMMON} old.npz --n-resamples 200"), ious(masks_of(OLD))
    for t in np.arange(1, 8) / 10:
        row = row_of(result, "accuracy", label="Mass", threshold=t)
        assert row["value"] == near(np.mean(iou[CLASS == 0] >= t))
    overlap = fx.cam_overlap(TRUTH, OLD[IMAGE, CLASS], image_size=SIZE)
    interval = overlap.mean_iou().bootstrap(groups=IMAGE // 2, rng=0, n_resamples=200)
    assert row_of(result)["value"] == near(iou.mean())
    assert row_of(result)["standard_error"] == pytest.approx(interval.standard_error, rel=0.2)
    assert "Resampling by patient" in result["messages"]
    assert [one["path"] for one in result["settings"]["inputs"]] == ["boxes.csv", "old.npz"]


def test_a_second_model_is_compared_with_the_first(localize):
    result = localize(f"{COMMON} old.npz new.npz --metric mean_iou --n-resamples 100")
    difference = ious(masks_of(NEW)).mean() - ious(masks_of(OLD)).mean()
    assert row_of(result, model="new", baseline="old")["value"] == near(difference)


def test_a_bare_stack_is_named_by_flags_or_goes_in_order(localize):
    np.save("all.npy", OLD)
    np.save("by_box.npy", OLD[IMAGE, CLASS][::-1])
    np.save("ordered.npy", OLD[IMAGE, CLASS])
    Path("ids.txt").write_text("\n".join(f"images/{image[:-4]}" for image in IMAGES))
    box_table(CORNERS).select("image_id", "label").reverse().write_csv("index.csv")
    for line in [
        "all.npy --images ids.txt --labels mass,edema,Infiltrate",
        "by_box.npy --images index.csv",
        "ordered.npy",
    ]:
        result = localize(f"{COMMON} {line}")
        assert row_of(result)["value"] == near(ious(masks_of(OLD)).mean())
    assert "go with the truth in order" in result["messages"]


def test_masks_as_png_or_as_json(localize):
    Path("masks").mkdir()
    masks, encoded = masks_of(OLD), {}
    for image, label, mask in zip(TRUTH.image, TRUTH.label, masks, strict=True):
        Image.fromarray(mask).save(f"masks/{image[:-4]}_{label}.png")
        encoded[image[:-4]] = {label.lower(): reference.run_lengths(mask)}
    Path("masks.json").write_text(json.dumps(encoded))
    for line in ["masks --masks", "masks.json"]:
        assert row_of(localize(f"boxes.csv {line}"))["value"] == near(ious(masks).mean())


def test_a_flag_goes_to_the_models_that_can_take_it(localize):
    result = localize(f"{COMMON} boxes.csv old.npz --threshold 0.3 --n-resamples 50")
    difference = ious(masks_of(OLD, 0.3)).mean() - 1
    assert row_of(result, model="old", baseline="boxes")["value"] == near(difference)


def test_predicted_boxes(localize):
    halves = CORNERS.copy()
    halves[:, 2] = (halves[:, 0] + halves[:, 2]) / 2
    pl.concat([box_table(halves)[2:], box_table(CORNERS + 99)[5:6]]).write_csv("found.csv")
    result = localize("boxes.csv found.csv --candidates best --metric mean_iou,false_positives")
    assert row_of(result)["value"] == near(0.5 * 18 / 20)
    assert row_of(result, "false_positives", threshold=0.1)["value"] == near(1 / 20)


@pytest.mark.parametrize("truth", ["boxes.csv --image-size 60,80", "truth.json"])
def test_subsets_and_subgroups(localize, truth):
    encoded = {
        image: {label: reference.run_lengths(reference.paint([box], SIZE))}
        for image, label, box in zip(TRUTH.image, TRUTH.label, CORNERS, strict=True)
    }
    Path("truth.json").write_text(json.dumps(encoded))
    Path("later.txt").write_text("\n".join(IMAGES[6:]))
    about = {"id": IMAGES, "sex": ["F", "M"] * 12, "split": ["test"] * 20 + ["val"] * 4}
    pl.DataFrame(about).write_csv("about.csv")
    flags = "--subset later.txt --metadata about.csv --where split=test --by sex --n-resamples 50"
    result = localize(f"{truth} old.npz --metric mean_iou {flags}")
    iou, kept = ious(masks_of(OLD)), (IMAGE >= 6) & (IMAGE < 20)
    assert row_of(result, subgroup=None)["value"] == near(iou[kept].mean())
    women = row_of(result, subgroup="F", baseline_subgroup=None)
    assert women["value"] == near(iou[kept & (IMAGE % 2 == 0)].mean())
    assert "Resampling by patient" in result["messages"]


def test_a_table_of_image_sizes(localize):
    sizes = pl.DataFrame({"width": 80, "id": IMAGES[::-1], "height": 60})
    sizes.write_csv("sizes.csv")
    result = localize("boxes.csv old.npz --image-size sizes.csv")
    assert row_of(result)["value"] == near(ious(masks_of(OLD)).mean())


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--region largest_box --connectivity 4", {"region": "largest_box", "connectivity": 4}),
        ("--resize 30 --crop 24,32", {"resize": 30, "crop": (24, 32)}),
        ("--threshold otsu", {"threshold": "otsu"}),
        ("--top-share 0.2", {"top_share": 0.2}),
        ("--threshold 0.7 --normalize none", {"threshold": 0.7, "normalize": None}),
        (
            "--align-corners --pixel-rule truncate",
            {"align_corners": True, "pixel_rule": "truncate"},
        ),
        ("--interpolation nearest", {"interpolation": "nearest"}),
        ("--protocol wang", {"protocol": "wang"}),
    ],
)
def test_flags_are_the_options_of_the_library(localize, flags, options):
    overlap = fx.cam_overlap(TRUTH, OLD[IMAGE, CLASS], image_size=SIZE, **options)
    result = localize(f"{COMMON} old.npz --metric mean_iou,hit_rate {flags}")
    assert row_of(result)["value"] == near(overlap.mean_iou().value)
    assert row_of(result, "hit_rate")["value"] == near(overlap.hit_rate().value)


def test_several_thresholds_are_told_apart(localize):
    result = localize(f"{COMMON} old.npz --threshold 0.3,0.6")
    for cut in (0.3, 0.6):
        row = row_of(result, map_threshold=str(cut))
        assert row["value"] == near(ious(masks_of(OLD, cut)).mean())


def test_thresholds_are_cross_fitted_saved_and_applied_for_each_model(localize):
    cuts, saving = (0.1, 0.3, 0.4, 0.5), "--save-thresholds new=b.json --save-thresholds old=a.json"
    chosen = localize(f"{COMMON} old.npz new.npz --threshold 0.1,0.3,0.4,0.5 {saving}")
    applied = localize(f"{COMMON} old.npz new.npz --threshold b.json --threshold a.json")
    for model, cams in {"old": OLD, "new": NEW}.items():
        by_cut = np.array([ious(masks_of(cams, cut)) for cut in cuts])
        best = by_cut[:, CLASS == 2].mean(axis=1).max()
        assert row_of(applied, model=model, label="Infiltration")["value"] == near(best)
        swept = fx.cam_overlap(TRUTH, cams[IMAGE, CLASS], image_size=SIZE, threshold=cuts)
        folded = swept.at(swept.choose_thresholds(groups=IMAGE // 2))
        assert row_of(chosen, model=model)["value"] == near(folded.iou.mean())


def test_saved_thresholds_are_refused_for_another_model(localize):
    localize(f"{COMMON} old.npz --threshold 0.1,0.4 --save-thresholds a.json")
    for line in ("new.npz --threshold a.json", "old.npz new.npz --threshold new=a.json"):
        assert remedies.refusal(f"localize {COMMON} {line}").kind == "other_model"
    result = localize(f"{COMMON} old.npz new.npz --threshold new=0.7 --threshold a.json")
    assert row_of(result, model="new")["value"] == near(ious(masks_of(NEW, 0.7)).mean())


def test_the_header_of_nih_gives_the_frame(localize):
    Path("list.csv").write_text(
        "Image Index,Finding Label,Bbox [x,y,w,h],,,\n00000007_000.png,Infiltrate,0,0,512,256,,,\n"
    )
    np.savez("cams", **{"00000007_000_Infiltration": [[1, 0], [1, 0]]})
    assert row_of(localize("list.csv cams.npz"))["value"] == 0.25


def test_the_report_shows_the_maps(localize):
    optional("matplotlib")
    localize(f"{COMMON} old.npz --metric mean_iou --report page.html")
    assert Path("page.html").read_text().count("<figure") >= 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("boxes.csv old.npz", "Check --image-size H,W"),
        (f"{COMMON} nan.npz", f"of image {TRUTH.image[0]} holds NaN"),
        (f"{COMMON} few.npz", "--missing-predictions empty"),
        (f"{COMMON} maps.pkl", "pickle"),
        (f"{COMMON} absent.npz", "absent.npz"),
        ("old.npz boxes.csv", "true boxes first"),
        (f"{COMMON} old.npz --threshold half", "--threshold half is not understood"),
        (f"{COMMON} old.npz --threshold 127", "--normalize none"),
        (f"{COMMON} old.npz --metric iou", "mean_iou"),
        (f"{COMMON} old.npz --candidates best", "does not apply to the maps in old.npz"),
        (f"{COMMON} boxes.csv --threshold 0.3", "does not apply to the boxes"),
        (f"{COMMON} boxes.csv --masks", "does not apply to the boxes"),
        (f"{COMMON} old.npz --masks", "is not a mask"),
        (f"{COMMON} old.npz --save-thresholds cuts.json", "several --threshold"),
        (f"{COMMON} old.npz --threshold 0.2,0.4 --save-thresholds boxes.csv", "one of the inputs"),
        ("boxes.csv old.npz --image-size sizes.csv", "line 3: this image has another size"),
        ("boxes.csv boxes.csv --candidates top_score", "with a column of scores"),
        ("boxes.csv old.npz --image-size large", "HEIGHT,WIDTH"),
    ],
)
def test_mistakes(line, message, capsys):
    broken = OLD.copy()
    broken[IMAGE[0], CLASS[0], 2, 2] = np.nan
    np.savez("nan", maps=broken, images=IMAGES, labels=CLASSES)
    np.savez("few", maps=OLD[:12], images=IMAGES[:12], labels=CLASSES)
    Path("sizes.csv").write_text(f"id,height,width\n{IMAGES[0]},60,80\n{IMAGES[0]},80,60\n")
    Path("maps.pkl").write_bytes(b"\x80\x04N.")
    assert run_app(["localize", *line.split(), "--n-resamples", "0"]) == 2
    output = capsys.readouterr()
    assert message in " ".join(output.err.split())
    assert not output.out


@pytest.mark.parametrize("truth", ["gt_segmentations_val.json", "gt_annotations_val.json"])
@pytest.mark.parametrize("model", ["gradcam_maps.npz", "gradcam_segmentations_val_sample.json"])
def test_the_published_ious_of_chexlocalize(localize, data, truth, model):
    folder = data / "chexlocalize"
    result = localize("--protocol chexlocalize", folder / truth, folder / model)
    found = {label: row_of(result, label=label)["value"] for label in PUBLISHED_IOU}
    assert found == pytest.approx(PUBLISHED_IOU, abs=6e-6)


def test_a_class_that_the_truth_declares_is_no_misspelling(localize, data):
    names = "instances_val2014_100.json", "instances_val2014_fakebbox100_results.json"
    result = localize(
        "--candidates best --metric mean_iou", *(data / "coco" / one for one in names)
    )
    assert row_of(result, label="pizza")["value"] == 0


def test_the_nih_list_as_published(localize, data):
    paths = data / "nih" / "BBox_List_2017.csv", data / "nih" / "cam_boxes.csv"
    result = localize("--protocol wang --iou-thresholds 0.1 --n-resamples 50", *paths)
    assert row_of(result, "accuracy")["n"] == 984
    assert row_of(result, "accuracy", label="Infiltrate")["value"] == near(21 / 123)
    assert "726" in json.dumps(result["settings"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("boxes.csv --labels Mass", "--labels names the maps in a stack"),
        ("old.npz --metric mean_iou --iou-thresholds 0.3", "goes with --metric accuracy"),
        ("old.npz --metric mean_iou --strict", "--strict goes with"),
        ("old.npz --iou-thresholds 50", "--iou-thresholds 50.0 must be a fraction"),
        ("old.npz --normalize max", "--normalize max is not known"),
    ],
)
def test_an_idle_or_wrong_flag_is_refused_by_name(line, message, capsys):
    assert run_app(["localize", *COMMON.split(), *line.split()]) == 2
    assert message in capsys.readouterr().err


def test_predictions_in_the_place_of_the_truth_are_refused(localize):
    box_table(CORNERS).with_columns(score=np.arange(20) / 20).write_csv("found.csv")
    assert "truth first" in remedies.refusal("localize found.csv boxes.csv --image-size 60,80")
    assert row_of(localize(f"{COMMON} found.csv"))["value"] == near(1)


def test_degenerate_intervals_are_told_once(localize):
    result = localize(
        f"{COMMON} old.npz --n-resamples 50 --iou-thresholds 0.01,0.1,0.3,0.4,0.5,0.9 "
        "--method percentile"
    )
    assert result["messages"].count("degenerate") == 1
    assert [note[:15] for note in result["notes"] if "degenerate" in note] == ["Intervals whose"]
