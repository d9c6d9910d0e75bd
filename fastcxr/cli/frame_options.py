"""The options that say how the model saw its images, and where a report finds those images."""

from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Option

from fastcxr._runtime.errors import InputError
from fastcxr.cli.options import WritingOptions, option, sides
from fastcxr.data.frame import Frame

Resize: TypeAlias = Annotated[
    str | None, option("SIDE|H,W", "The model saw the image resized: its shorter side, or both.")
]
Pad: TypeAlias = Annotated[
    bool, Option("--pad", help="It saw the image letterboxed: fitted inside --resize, and padded.")
]
Crop: TypeAlias = Annotated[str | None, option("SIDE|H,W", "It then saw this centre crop.")]
CropFirst: TypeAlias = Annotated[
    bool | None,
    Option(
        "--crop-first/--resize-first",
        help="Which came first. By default the crop, if it equals --resize.",
        show_default=False,
    ),
]
MinVisible: TypeAlias = Annotated[
    float | None, option("SHARE", "Crop the truth too, and leave out what keeps a smaller share.")
]
Radiographs: TypeAlias = Annotated[
    Path | None, option("FOLDER", "For --report: the images, to show beneath the regions.")
]


def frame_of(
    resize: str | None,
    pad: bool,
    crop: str | None,
    min_visible: float | None,
    crop_first: bool | None = None,
) -> Frame:
    sizes = {"resize": sides("--resize", resize), "crop": sides("--crop", crop)}
    return Frame(**sizes, pad=pad, min_visible=min_visible, crop_first=crop_first)


def radiographs_for(writing: WritingOptions, folder: Path | None) -> Path | None:
    if folder is not None and not writing.report:
        raise InputError("--radiographs goes with --report FILE. Pass that too.")
    return folder
