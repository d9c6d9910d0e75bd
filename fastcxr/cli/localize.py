"""`fastcxr localize`: how well maps, masks or boxes cover the true regions."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fastcxr._runtime.errors import InputError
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
from fastcxr.cli.help import MOST_RUNS, sections
from fastcxr.cli.job import SharedOptions
from fastcxr.cli.options import (
    Metadata,
    Subset,
    Where,
    comma_list,
    mask_classes,
    metric_help,
    numbers,
    option,
    selection,
    sides,
)
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.study import Study

_METRICS = metric_help(
    "localization",
    "mean_dice and mean_iou for masks against masks; otherwise accuracy, which is T(IoU), and "
    "mean_iou; or the protocol's",
)
_Texts = list[str] | None


@sections(
    {
        MOST_RUNS: "metric protocol image_size classes spacing by output report",
        "Output": "radiographs",
        "Masks and their outlines": "masks tolerance percentile sd skip both_empty",
        "Cutting heat maps": (
            "threshold top_share normalize over_thresholds save_thresholds probabilities cutoff "
            "save_cutoffs region connectivity"
        ),
        "Scoring": (
            "iou_thresholds iobb_thresholds strict average candidates truth_unit pixel_rule "
            "by_image bins"
        ),
        "How the model saw the images": (
            "resize crop pad crop_first min_visible interpolation align_corners nan"
        ),
        "Pairing predictions with the truth": (
            "images labels pattern missing_predictions missing_truth"
        ),
        "Files of boxes, outlines and run lengths": (
            "box_format box_units class_offset box_files class_names shapes run_lengths"
        ),
    }
)
def localize(
    options: SharedOptions,
    truth: Annotated[
        Path,
        Argument(
            metavar="TRUTH", help="True boxes, outlines, or masks: JSON, run lengths or a folder."
        ),
    ],
    predictions: Annotated[
        list[Path] | None,
        Argument(
            metavar="MAPS...",
            help="For each model: .npy, .npz or a folder of maps; or masks, boxes or points.",
        ),
    ] = None,
    metric: Annotated[_Texts, option("A,B", _METRICS)] = None,
    protocol: Annotated[
        str | None, option("NAME", "wang, chexlocalize, biovil, siim or medpy.")
    ] = None,
    iou_thresholds: Annotated[
        _Texts,
        option(
            "T,T", "The T of T(IoU). [default: 0.1 to 0.7]", "--iou-thresholds", "--iou-threshold"
        ),
    ] = None,
    iobb_thresholds: Annotated[
        _Texts, option("T,T", "The T of T(IoBB). [default: 0.1,0.25,0.5,0.75,0.9]")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="A hit must be above T, not at it.")] = False,
    average: Annotated[
        str | None, option("NAME", "micro (over boxes) or macro. [default: micro]")
    ] = None,
    skip: Annotated[
        str | None, option("RULE", "Rows left out: none, empty_truth, either_empty or both_empty.")
    ] = None,
    both_empty: Annotated[
        float | None, option("X", "What two empty masks score. Keeps those rows. [default: 0]")
    ] = None,
    tolerance: Annotated[
        _Texts,
        option(
            "X|A=X,B=Y",
            "How near counts as right. For surface_dice, in mm if there is a spacing, and maybe by "
            "class. For hit_rate, in pixels.",
        ),
    ] = None,
    spacing: Annotated[
        str | None,
        option(
            "MM|ROW,COLUMN|FILE",
            "The size of a true mask's pixels, or a table of each image's. Adds hd95 and assd to "
            "the default table.",
        ),
    ] = None,
    percentile: Annotated[
        float | None, option("Q", "For hausdorff. hd95 is the one at 95. [default: 100]")
    ] = None,
    sd: Annotated[
        bool, Option("--sd", help="Show each mean with its standard deviation over images.")
    ] = False,
    by_image: Annotated[
        bool,
        Option("--by-image", help="For the pixel metrics: average the rows, do not pool them."),
    ] = False,
    bins: Annotated[int | None, option("N", "For the pixel metrics. [default: 256]")] = None,
    threshold: Annotated[
        _Texts,
        option("X,Y|otsu|[NAME=]FILE", "Where maps are cut; a file for each model. [default: 0.5]"),
    ] = None,
    over_thresholds: Annotated[
        bool, Option("--over-thresholds", help="Average mean_iou and its kin over several cuts.")
    ] = False,
    top_share: Annotated[_Texts, option("X,Y", "Predict this share of the pixels instead.")] = None,
    normalize: Annotated[
        str | None, option("NAME", "minmax, or none to cut raw values. [default: minmax]")
    ] = None,
    save_thresholds: Annotated[
        _Texts,
        option(
            "[NAME=]FILE", "Keep each finding's best of several thresholds; a file for each model."
        ),
    ] = None,
    probabilities: Annotated[
        _Texts, option("[NAME=]FILE", "A table of each image's probabilities, for each model.")
    ] = None,
    cutoff: Annotated[
        _Texts,
        option(
            "X|[NAME=]FILE", "Below this probability nothing is predicted; a file for each model."
        ),
    ] = None,
    save_cutoffs: Annotated[
        _Texts, option("[NAME=]FILE", "Keep each finding's best cut-off; a file for each model.")
    ] = None,
    region: Annotated[
        str | None,
        option("NAME", "mask, largest_box, enclosing_box or component_boxes. [default: mask]"),
    ] = None,
    connectivity: Annotated[int | None, option("4|8", "Of components. [default: 8]")] = None,
    candidates: Annotated[
        str | None,
        option("RULE", "Of several predicted boxes: top_score, largest, enclosing, union or best."),
    ] = None,
    masks: Annotated[bool, Option("--masks", help="The arrays are masks, not maps.")] = False,
    classes: Annotated[
        _Texts,
        option("1=A,2=B", "The arrays are masks of these class indexes; 3=none is background."),
    ] = None,
    shapes: Annotated[
        str | None,
        option(
            "NAME", "outlines or boxes, for a file that has both. [default: like the predictions]"
        ),
    ] = None,
    pattern: Annotated[
        _Texts,
        option(
            "[PATH=]PATTERN", "Which files or arrays are the maps, as in old/IMAGE_LABEL_v2.png."
        ),
    ] = None,
    run_lengths: Annotated[
        str | None, option("NAME", "relative (SIIM) or absolute, if a table does not show it.")
    ] = None,
    image_size: Annotated[
        str | None,
        option("H,W|FILE", "Of the original images, or a table of each one's height and width."),
    ] = None,
    images: Annotated[
        Path | None,
        option("FILE", "The image id, and maybe label or phrase, of each map in a stack."),
    ] = None,
    labels: Annotated[
        _Texts,
        option("A,B", "The classes of a stack, in its order, or those in the names of true masks."),
    ] = None,
    missing_predictions: Annotated[
        str | None, option("RULE", "For a row without a map: raise or empty. [default: raise]")
    ] = None,
    missing_truth: Annotated[
        str | None,
        option("RULE", "For a predicted mask without a true one: empty (it is false) or drop."),
    ] = None,
    interpolation: Annotated[
        str | None, option("NAME", "bilinear, nearest or nearest-exact. [default: bilinear]")
    ] = None,
    align_corners: Annotated[bool, Option("--align-corners", help="As in torch.")] = False,
    resize: Resize = None,
    pad: Pad = False,
    crop: Crop = None,
    crop_first: CropFirst = None,
    min_visible: MinVisible = None,
    nan: Annotated[
        str | None, option("RULE", "raise, or outside: a border of NaN is not part of the map.")
    ] = None,
    pixel_rule: Annotated[
        str | None,
        option("NAME", "center, truncate, truncate_size, inclusive or continuous."),
    ] = None,
    truth_unit: Annotated[
        str | None,
        option("NAME", "each, or union: a row per image and finding, as for cnr."),
    ] = None,
    subset: Subset = None,
    where: Where = None,
    metadata: Metadata = None,
    box_format: BoxFormats = None,
    box_units: BoxUnits = None,
    class_offset: ClassOffsets = None,
    box_files: BoxFiles = None,
    class_names: ClassNames = None,
    radiographs: Radiographs = None,
) -> Study:
    """Score localization, and compare each model with the first.

    Each map is enlarged to its image, min-max scaled and cut. The default table is T(IoU): the
    share of true boxes that the predicted mask overlaps with an IoU of at least T. If both sides
    are masks, it is Dice and IoU.

    \b
    Examples:
      fastcxr localize BBox_List_2017.csv cams.npz
      fastcxr localize BBox_List_2017.csv cams/ --resize 256 --crop 224 --region largest_box
      fastcxr localize gt_segmentations_val.json maps.npz --protocol chexlocalize
      fastcxr localize MS_CXR.csv similarities.npz --protocol biovil --resize 512 --crop 480
      fastcxr localize true_masks/ old/ new/ --classes 1=Lung,2=Heart --spacing 0.14 --sd
      fastcxr localize boxes.csv cams.npz --subset val.txt \\
        --threshold 0.3,0.5 --save-thresholds t.json
    """
    from fastcxr.io.maps.study_files import ArrayHints
    from fastcxr.study.families.localization import LocalizationData, MapCuts, looks_like_a_file

    models = options.comparing.models(predictions, needed=True)
    metric_options = {
        "protocol": protocol and protocol.lower(),
        "iou_thresholds": numbers("--iou-thresholds", iou_thresholds) or None,
        "iobb_thresholds": numbers("--iobb-thresholds", iobb_thresholds) or None,
        "strict": strict or None,
        "average": average,
        "skip": skip,
        "both_empty": both_empty,
        "tolerance": _tolerance(tolerance),
        "spacing": Path(spacing) if spacing and looks_like_a_file(spacing) else _spacing(spacing),
        "percentile": percentile,
        "by_image": by_image or None,
        "bins": bins,
        "over_thresholds": over_thresholds or None,
        "region": region,
        "connectivity": connectivity,
        "candidates": candidates,
        "missing_predictions": missing_predictions,
        "interpolation": interpolation,
        "align_corners": align_corners or None,
        "nan": nan,
        "pixel_rule": pixel_rule,
        "truth_unit": truth_unit,
    }
    is_table = image_size is not None and looks_like_a_file(image_size)
    box_folders = [text for text in box_files or () if "=" in text]
    hints = ArrayHints(
        are_masks=masks or None,
        classes=mask_classes(classes),
        images=images,
        labels=comma_list(labels),
        image_size=Path(str(image_size)) if is_table else sides("--image-size", image_size),
        run_lengths=run_lengths,
        patterns=_by_input("--pattern", pattern, truth, models.paths),
        box_folders=_by_input("--box-files", box_folders, truth, models.paths),
        shapes=shapes,
        missing_truth=missing_truth,
    )
    cuts = MapCuts(
        threshold=threshold or (),
        top_share=numbers("--top-share", top_share),
        normalize=normalize,
        probabilities=probabilities or (),
        cutoff=cutoff or (),
        save_thresholds=save_thresholds or (),
        save_cutoffs=save_cutoffs or (),
    )
    data = LocalizationData(
        truth=truth,
        reader=options.reader,
        selection=selection(subset, where, metadata),
        hints=hints,
        read_boxes=partial(
            read_box_files,
            reader=options.reader,
            box_format=box_format,
            box_units=box_units,
            class_offset=class_offset,
            box_files=box_files,
            class_names=class_names,
        ),
        cuts=cuts,
        frame=frame_of(resize, pad, crop, min_visible, crop_first),
        radiographs=radiographs_for(options.writing, radiographs),
        with_sd=sd,
    )
    return options.study(data, models, MetricRequest(metric, metric_options))


def _by_input(
    flag: str, given: _Texts, truth: Path, models: Sequence[Path]
) -> dict[Path, list[str]]:
    """The values of a flag that is [PATH=]VALUE. Without a path, it is for the models."""
    found: dict[Path, list[str]] = {}
    for text in given or ():
        name, _, value = text.rpartition("=")
        paths = (
            [path for path in (truth, *models) if os.path.normpath(name) in (str(path), path.name)]
            if name
            else models
        )
        if not paths:
            raise InputError(f"{flag} names {name}, which is no input. Check the spelling.")
        for path in paths:
            found.setdefault(path, []).append(value)
    return found


def _spacing(given: str | None) -> list[float] | None:
    if given is None:
        return None
    try:
        return [float(text) for text in re.split(r"[,x\\]", given.removesuffix("mm"))]
    except ValueError:
        raise InputError(
            f"--spacing {given} is not understood. Write --spacing 0.14, ROW,COLUMN or a file."
        ) from None


def _tolerance(given: _Texts) -> float | dict[str, float] | None:
    """One number, or one for each class."""
    items = comma_list(given)
    parts = [item.rpartition("=") for item in items]
    by_class = {name.strip(): numbers("--tolerance", [value]) for name, _, value in parts}
    is_clear = len(by_class) == len(items) and all(by_class.values())
    if not is_clear or ("" in by_class and len(items) > 1):
        raise InputError(
            f"--tolerance {','.join(items)} is not understood. Write --tolerance 2, or give each "
            "class one, as in --tolerance Lung=2,Heart=3."
        )
    tolerances = {name: value for name, (value,) in by_class.items()}
    return tolerances.get("", tolerances or None)
