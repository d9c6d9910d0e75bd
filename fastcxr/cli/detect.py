"""`fastcxr detect`: metrics of scored boxes, for one model or several."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr.cli.box_options import (
    BoxFiles,
    BoxFormats,
    BoxUnits,
    ClassNames,
    ClassOffsets,
    read_box_files,
)
from fastcxr.cli.frame_options import (
    Crop,
    CropFirst,
    MinVisible,
    Pad,
    Radiographs,
    Resize,
    frame_of,
    radiographs_for,
)
from fastcxr.cli.help import CHOOSING_CASES, MOST_RUNS, sections
from fastcxr.cli.job import SharedOptions
from fastcxr.cli.options import (
    Metadata,
    Subset,
    Where,
    comma_list,
    metric_help,
    numbers,
    option,
    pairs,
    selection,
    sides,
)
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.study import Study

_METRICS = metric_help("detection", "mean_average_precision")
_PROTOCOLS = (
    "coco, voc, voc11, vinbigdata or chex [default: coco]; for grounding_iou, chex or continuous."
)
_MISSING = (
    "For images that a model's file does not name: empty (it found nothing) or drop (it never "
    "saw them). Needed where the file leaves that open."
)


@sections(
    {
        MOST_RUNS: "metric protocol labels by output report",
        "Matching boxes": "iou_thresholds at rule average",
        "For single metrics": "false_positives hit extra_hits score_thresholds",
        "Several radiologists' boxes": "merge merge_iou min_votes",
        "Coordinates and classes": "box_format box_units image_size class_offset class_names "
        "box_files",
        "A model that saw resized images": "resize pad crop crop_first min_visible",
        CHOOSING_CASES: "images missing_predictions",
        "Output": "radiographs",
    }
)
def detect(
    options: SharedOptions,
    truth: Annotated[Path, Argument(metavar="TRUTH", help="The file of true boxes.")],
    predictions: Annotated[
        list[Path] | None, Argument(metavar="PRED", help="A file of scored boxes for each model.")
    ] = None,
    metric: Annotated[list[str] | None, option("A,B", _METRICS)] = None,
    protocol: Annotated[str | None, option("NAME", _PROTOCOLS)] = None,
    iou_thresholds: Annotated[
        list[str] | None,
        option(
            "A,B", "Replace the protocol's, or froc's 0.2.", "--iou-thresholds", "--iou-threshold"
        ),
    ] = None,
    rule: Annotated[
        list[str] | None, option("NAME=VALUE", "Change the protocol, as max_detections=10.")
    ] = None,
    at: Annotated[
        list[str] | None, option("A,B", "Also show these thresholds one by one, or all.")
    ] = None,
    average: Annotated[
        str | None, option("NAME", "macro or micro. [default: macro, and micro for grounding]")
    ] = None,
    labels: Annotated[
        list[str] | None, option("A,B", "The findings to score, or nih8 or vinbigdata.")
    ] = None,
    images: Annotated[Path | None, option("FILE", "More images, which have no true box.")] = None,
    subset: Subset = None,
    where: Where = None,
    metadata: Metadata = None,
    missing_predictions: Annotated[str | None, option("RULE", _MISSING)] = None,
    box_format: BoxFormats = None,
    box_units: BoxUnits = None,
    class_offset: ClassOffsets = None,
    box_files: BoxFiles = None,
    class_names: ClassNames = None,
    image_size: Annotated[
        str | None,
        option("H,W|FILE", "Of every image, or a table of sizes, where fractions meet pixels."),
    ] = None,
    resize: Resize = None,
    pad: Pad = False,
    crop: Crop = None,
    crop_first: CropFirst = None,
    min_visible: MinVisible = None,
    radiographs: Radiographs = None,
    merge: Annotated[
        str | None, option("METHOD", "Merge several radiologists' boxes: mean, enclosing or none.")
    ] = None,
    merge_iou: Annotated[float | None, option("IOU", "For --merge. [default: 0.4]")] = None,
    min_votes: Annotated[int | None, option("N", "For --merge: the boxes that must agree.")] = None,
    false_positives: Annotated[
        list[str] | None, option("A,B", "For froc: per image. [default: 0.125 doubling to 8]")
    ] = None,
    hit: Annotated[str | None, option("RULE", "For froc: iou or center.")] = None,
    extra_hits: Annotated[str | None, option("RULE", "For froc: ignore or false_positive.")] = None,
    score_thresholds: Annotated[
        list[str] | None, option("A,B", "For grounding_iou. [default: 0.1 to 0.5]")
    ] = None,
) -> Study:
    """Score detectors and grounding models, and compare each model with the first.

    Files may be COCO JSON, CVAT XML, tables of boxes, Kaggle submissions, or YOLO and Pascal VOC
    folders. Boxes are matched by phrase where both files have phrases.

    \b
    Examples:
      fastcxr detect instances.json results.json --metric coco_summary
      fastcxr detect train.csv submission.csv --protocol vinbigdata --merge mean
      fastcxr detect BBox_List_2017.csv old.csv new.csv --protocol chex --at 0.1,0.3,0.5
      fastcxr detect stage_2_train_labels.csv submission.csv --metric rsna_score,froc
      fastcxr detect MS_CXR.csv grounded.csv --metric grounding_iou --where split=test
    """
    from fastcxr.study.families.detection import DetectionData

    models = options.comparing.models(predictions, needed=True)
    metric_options = {
        "protocol": protocol and protocol.lower(),
        "average": average,
        "hit": hit,
        "extra_hits": extra_hits,
        "false_positives": numbers("--false-positives", false_positives) or None,
        "score_thresholds": numbers("--score-thresholds", score_thresholds) or None,
    }
    rules = pairs("--rule", rule, "NAME=VALUE")
    data = DetectionData(
        truth=truth,
        reader=options.reader,
        selection=selection(subset, where, metadata),
        read_boxes=partial(
            read_box_files,
            reader=options.reader,
            box_format=box_format,
            box_units=box_units,
            class_offset=class_offset,
            box_files=box_files,
            class_names=class_names,
        ),
        images=images,
        missing_predictions=missing_predictions,
        merging=_merging(merge, merge_iou, min_votes),
        labels=comma_list(labels),
        image_size=_image_size(image_size),
        frame=frame_of(resize, pad, crop, min_visible, crop_first),
        rules={name.replace("-", "_"): _rule_value(value) for name, value in rules},
        iou_thresholds=numbers("--iou-thresholds", iou_thresholds),
        shown_thresholds=None if comma_list(at) == ["all"] else numbers("--at", at),
        radiographs=radiographs_for(options.writing, radiographs),
    )
    return options.study(data, models, MetricRequest(metric, metric_options))


def _image_size(text: str | None) -> tuple[int, int] | Path | None:
    if text and (os.path.exists(text) or "." in text):
        return Path(text)
    size = sides("--image-size", text)
    return (size, size) if isinstance(size, int) else size


def _merging(method: str | None, iou: float | None, votes: int | None) -> dict[str, Any] | None:
    """The keywords of `merge_boxes`; empty if merging was declined, and None if not mentioned."""
    check_choice("merge", method, ("mean", "enclosing", "none", None))
    if method in (None, "none"):
        if iou is not None or votes is not None:
            raise InputError("--merge-iou and --min-votes go with --merge mean. Pass that too.")
        return None if method is None else {}
    return {
        "method": method,
        "iou_threshold": 0.4 if iou is None else iou,
        "min_votes": 1 if votes is None else votes,
    }


def _rule_value(text: str) -> Any:
    try:
        values = json.loads(f"[{text.lower().replace('none', 'null')}]")
    except (ValueError, RecursionError):
        return text
    return values[0] if len(values) == 1 else values
