"""`fastcxr detect`: metrics of scored boxes, for one model or several."""

import json
import os
from collections.abc import Iterator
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
    radiographs_in,
)
from fastcxr.cli.job import Job
from fastcxr.cli.options import (
    Metadata,
    Subset,
    Where,
    comma_list,
    kept_values,
    metric_help,
    numbers,
    option,
    pairs,
    sides,
)
from fastcxr.data.frame import Frame
from fastcxr.detection import froc_curve
from fastcxr.results.score import Score
from fastcxr.study import detectors
from fastcxr.study.models import for_each_model

_METRICS = metric_help("detection", "mean_average_precision")
_PROTOCOLS = (
    "coco, voc, voc11, vinbigdata or chex [default: coco]; for grounding_iou, chex or continuous."
)
_MISSING = (
    "For images that a model's file does not name: empty (it found nothing) or drop (it never "
    "saw them). Needed where the file leaves that open."
)


def detect(
    job: Job,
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
) -> None:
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
    from fastcxr.io.boxes.checks import check_models
    from fastcxr.io.boxes.cohort import join_boxes
    from fastcxr.io.boxes.sizes import read_sizes
    from fastcxr.io.formats.sources import model_names

    predictions = job.predictions(predictions, needed=True)
    given: dict[str, Any] = {"protocol": protocol and protocol.lower()}
    given |= {"average": average, "hit": hit, "extra_hits": extra_hits}
    given["false_positives"] = numbers("--false-positives", false_positives) or None
    given["score_thresholds"] = numbers("--score-thresholds", score_thresholds) or None
    named = pairs("--rule", rule, "NAME=VALUE")
    rules = {name.replace("-", "_"): _rule_value(value) for name, value in named}
    ious = numbers("--iou-thresholds", iou_thresholds)
    chosen = detectors.chosen_metrics(metric, given, rules, ious)
    shown_at = None if comma_list(at) == ["all"] else numbers("--at", at)
    check_choice("missing_predictions", missing_predictions, ("empty", "drop", None))
    merging = _merging(merge, merge_iou, min_votes)
    size_table = (
        image_size if image_size and (os.path.exists(image_size) or "." in image_size) else None
    )
    side = None if size_table else sides("--image-size", image_size)
    given_size: Any = (side, side) if isinstance(side, int) else side
    kept, frame = kept_values(where), frame_of(resize, pad, crop, min_visible, crop_first)

    files = read_box_files(
        [truth, *predictions],
        job.reader,
        box_format,
        box_units,
        class_offset,
        box_files,
        class_names,
    )
    cohort = join_boxes(
        files[0],
        files[1:],
        job.reader,
        images=images,
        subset=subset,
        metadata=metadata or (),
        where=kept,
        missing_predictions=missing_predictions,
    )
    cohort = cohort.merged(merging, job.reader)
    if size_table:
        given_size = read_sizes(
            size_table, cohort.truth.images, job.reader, cohort.truth.file_names
        )
    framed = frame != Frame()  # a model's file then has the sizes of its input
    sized = (cohort.truth,) if framed else (cohort.truth, *cohort.models)
    sizes = (file.image_size for file in sized if file.image_size)
    size = given_size or next(sizes, None)
    check_models(cohort, chosen, size, job.reader, frame, bool(labels))
    shared = {
        "images": cohort.images,
        "labels": cohort.wanted_labels(comma_list(labels), job.reader),
        "image_size": size,
        "frame": frame,
        "n_threads": job.n_threads,
    }
    films = radiographs_in(radiographs, cohort.truth.images, job, cohort.truth.file_names)
    found = [model.boxes for model in cohort.models]
    known = cohort.labels(), cohort.labels(declared=False)
    keywords = detectors.with_shared_keywords(chosen, shared, found, *known)
    models = dict(zip(model_names(predictions), cohort.models, strict=True))

    def scores_of(name: str) -> list[Score]:
        model = models[name]
        scores = detectors.detector_scores(cohort.truth.boxes, model.boxes, model.name, keywords)
        return detectors.with_thresholds(scores, shown_at)

    def figures() -> Iterator[tuple[str, Any]]:
        from fastcxr.plot.cases import box_figures
        from fastcxr.plot.pages import precision_figures, shown_models

        if curves_at_iou := detectors.precision_curves(scores):
            yield from precision_figures(*curves_at_iou)
        if "froc" in keywords:
            options = {
                key: value for key, value in keywords["froc"].items() if key != "false_positives"
            }
            curves = {
                name: froc_curve(cohort.truth.boxes, model.boxes, **options)
                for name, model in models.items()
            }
            yield from job.curve_figures(curves, cohort.patients)
        for name, model in shown_models(models).items():
            if shown := detectors.box_cases(
                cohort.truth.boxes, model.boxes, shared, scores[name][0]
            ):
                yield from box_figures(*shown, name, films)

    columns = job.comparing.columns(cohort.subgroups)
    scores = for_each_model(models, scores_of)
    table = job.evaluate(scores, patients=cohort.patients, columns=columns)
    job.emit(
        table.with_settings(merge_boxes=merging) if merging else table,
        figures=figures,
        title="Detection",
    )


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
