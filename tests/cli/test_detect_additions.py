"""Whatever is added to valid files either changes nothing, or stops with flags that work."""

import re

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from tests.detection.studies import QUIET
from tests.io.remedies import refusal, values, write

pytestmark = pytest.mark.filterwarnings(QUIET)

NAMES, CORNERS, SIDE = ["Edema", "Mass"], ["x_min", "y_min", "x_max", "y_max"], 1000
LINE = "detect t m --protocol voc --image-size 1000"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(rng):
    """Two true boxes on each of 12 images, and two models of which the second misses more."""
    corner = rng.integers(50, 200, (24, 2)) + np.tile([[0, 0], [500, 300]], (12, 1))
    corners = np.hstack([corner, corner + rng.integers(150, 250, (24, 2))])
    image = pl.Series([f"im{at // 2}" for at in range(24)])
    truth = pl.DataFrame(corners, CORNERS, orient="row")
    truth = truth.with_columns(id=image, label=pl.Series(rng.permutation(NAMES * 12)))

    def model(n_missed):
        shift = pl.Series(rng.integers(0, 6, 24) + 170 * (rng.permutation(24) < n_missed))
        moved = truth.with_columns(pl.col("y_min", "y_max") + shift)
        return moved.with_columns(score=rng.uniform(0.05, 1, 24).round(4))

    return truth, model(3), model(11)


def expected(truth, found):
    """Through the arrays, which no reader touches."""
    sides = [
        fx.Boxes(
            side[CORNERS].to_numpy(),
            format="xyxy",
            image=side["id"],
            label=side["label"],
            score=side.get_column("score", default=None),
        )
        for side in (truth, found)
    ]
    return round(fx.mean_average_precision(*sides, protocol="voc").value, 9)


def by_image(frame):
    return {image: rows.to_dicts() for (image,), rows in frame.group_by("id", maintain_order=True)}


def as_csv(name, frame):
    frame.write_csv(name)


def as_records(name, frame):
    write({name: frame.to_dicts()})


def as_lists(name, frame):
    packed = frame.with_columns(boxes=pl.concat_list(CORNERS)).drop(CORNERS)
    packed = packed.rename({"label": "labels", "score": "scores"}, strict=False)
    write({name: packed.group_by("id", maintain_order=True).agg(pl.all()).to_dicts()})


def as_coco(name, frame):
    left, top, right, bottom = map(pl.col, CORNERS)
    packed = frame.with_columns(bbox=pl.concat_list(left, top, right - left, bottom - top))
    packed = packed.drop(CORNERS).rename({"id": "image_id", "label": "category_id"})
    write({name: packed.to_dicts()})


def as_yolo(name, frame):
    def line(row):
        low, high = np.reshape([row[side] / SIDE for side in CORNERS], (2, 2))
        fields = NAMES.index(row["label"]), *(low + high) / 2, *high - low, row.get("score", "")
        return " ".join(map(str, fields))

    write({f"{name}/{at}.txt": "\n".join(map(line, rows)) for at, rows in by_image(frame).items()})
    write({f"{name}/classes.txt": "\n".join(NAMES)})


def as_voc(name, frame):
    def element(row):
        box = "".join(
            f"<{side.replace('_', '')}>{row[side]}</{side.replace('_', '')}>" for side in CORNERS
        )
        score = f"<score>{row['score']}</score>" if "score" in row else ""
        return f"<object><name>{row['label']}</name>{score}<bndbox>{box}</bndbox></object>"

    for image, rows in by_image(frame).items():
        write({f"{name}/{image}.xml": f"<annotation>{''.join(map(element, rows))}</annotation>"})


TABLES, FOLDERS = [as_csv, as_records, as_lists, as_coco], [as_yolo, as_voc]


def outcomes(line=LINE):
    """The value under each of the flags that the refusal offers."""
    offered = re.findall(r"^  If .*?: (--.*)$", refusal(line), re.MULTILINE)
    assert len(offered) > 1
    return {round(values(f"{line} {flags}"), 9) for flags in offered}


def with_metadata(frame, rng):
    def of_image(choices):
        return pl.Series(rng.choice(choices, 12).repeat(2))

    width, height = pl.col("x_max") - pl.col("x_min"), pl.col("y_max") - pl.col("y_min")
    columns = {
        "sex": of_image(["F", "M"]),
        "view": of_image(["AP", "PA"]),
        "age": of_image(np.arange(20, 90)),
        "pixel_spacing": of_image([0.139, 0.143, 0.168]),
        "image_quality": of_image(rng.random(12)),
        "model": pl.lit("retinanet"),
        "side": pl.Series(["right", "left"] * 12),
        "box_number": pl.Series([1, 2] * 12),
        "row": pl.int_range(24),
        "checked": pl.Series(rng.integers(0, 2, 24)),
        "date": of_image(["2020-01-02", "2021-03-04"]),
        "comment": of_image(["Seen again by a second reader.", "The film is rotated."]),
        "w": width,
        "h": height,
        "area": width * height,
        "x_center": (pl.col("x_max") + pl.col("x_min")) / 2,
        "y_center": (pl.col("y_max") + pl.col("y_min")) / 2,
    }
    added = frame.with_columns(**{name: at for name, at in columns.items() if rng.random() < 0.7})
    if rng.random() < 0.5:
        added = added.with_columns((pl.col(CORNERS) / SIDE).name.suffix("_norm"))
    return added[rng.permutation(added.columns).tolist()]


LITTER = {
    "README.txt": "It has 12 images, resized to 640x640.\nSets 1, 2, 3 are old.",
    "val.txt": "images/im0.png\nimages/im1.png",
    "notes.json": {"categories": [], "info": {"year": 2024}},
    "results.csv": "epoch,loss\n1,0.5\n",
    "settings.xml": "<project><size>640</size></project>",
    "images/im0.png": b"\x89PNG",
    "labels.cache": b"\x93\0",
}


@pytest.mark.parametrize("seed", range(12))
def test_ordinary_additions_change_nothing(seed):
    rng, layouts = np.random.default_rng(seed), TABLES + FOLDERS
    truth, found, _ = study(rng)
    for name, frame, save in (("t", truth, layouts[seed % 6]), ("m", found, layouts[seed // 2])):
        save(name, with_metadata(frame, rng))
        if save in FOLDERS:
            write({f"{name}/{path}": text for path, text in LITTER.items() if rng.random() < 0.7})
    assert round(values(LINE), 9) == expected(truth, found)


@pytest.mark.parametrize("save", TABLES)
@pytest.mark.parametrize("role", ["score", "label", "corners", "cell"])
def test_a_rival_column_is_never_passed_over(save, role):
    rng = np.random.default_rng([0, len(role), TABLES.index(save)])
    truth, found, other = study(rng)
    word = rng.choice(["second", "v2", "ensemble", "old"])
    other = other.with_columns(label=pl.Series(rng.permutation(found["label"].to_list())))
    taken = [role] if role in other.columns else CORNERS
    pattern = rng.choice(["{0}_{1}", "{1} {0}"]) if role == "corners" else "{0}"
    added = other.select(
        pl.col(name).alias(pattern.format(word, name))
        for name in taken[: 1 + 3 * (role == "corners")]
    )
    if role == "cell":
        added = other.select(pl.concat_str(CORNERS, separator=" ").alias(word))
    as_csv("t", truth)
    save("m", pl.concat([added, found][:: rng.choice([1, -1])], how="horizontal"))
    right = {expected(truth, found), expected(truth, found.with_columns(other[taken]))}
    assert len(right) == 2
    if save is as_coco and role == "cell":  # which takes COCO's format, unless told otherwise
        assert refusal(LINE).kind == "two_boxes"
        assert round(values(f"{LINE} --column box={word} --box-format m=xyxy"), 9) in right
    else:
        assert outcomes(LINE + " --box-format m=xyxy" * (role == "cell")) == right


@pytest.mark.parametrize("save", TABLES)
def test_a_second_models_rows_are_never_pooled(save):
    truth, found, other = study(np.random.default_rng(1))
    as_csv("t", truth)
    save("m", pl.concat([found.with_columns(epoch=10), other.with_columns(epoch=20)]))
    assert outcomes() == {expected(truth, found), expected(truth, other)}


@pytest.mark.parametrize("first", FOLDERS)
@pytest.mark.parametrize(
    ("second", "place"),
    [(as_yolo, "m/more"), (as_voc, "m/old [1]"), (as_csv, "m/all.csv"), (as_records, "m/all.json")],
)
def test_rival_files_in_a_folder_are_never_passed_over(first, second, place):
    truth, found, other = study(np.random.default_rng(2))
    as_csv("t", truth)
    first("m", found)
    second(place, other)
    assert outcomes() == {expected(truth, found), expected(truth, other)}


@pytest.mark.parametrize("save", FOLDERS)
def test_a_truth_in_several_subfolders(save):
    truth, found, _ = study(np.random.default_rng(3))
    save("t/train", truth[:10])
    save("t/val", truth[10:])
    as_csv("m", found)
    parts = (slice(None), slice(10), slice(10, None))
    assert outcomes(LINE + " --common-ids") == {expected(truth[at], found[at]) for at in parts}
