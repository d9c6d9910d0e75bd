"""What the names of four columns say about the boxes in them."""

from collections.abc import Sequence
from typing import Literal

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.findings import name_key

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]

CORNERS = (
    ("original x1", "original y1", "original x2", "original y2"),  # Chest ImaGenome
    ("x min", "y min", "x max", "y max"),
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
    ("xtl", "ytl", "xbr", "ybr"),
    ("x", "y", "x2", "y2"),
)
CENTRES = (("cx", "cy"), ("xc", "yc"), ("x center", "y center"), ("center x", "center y"))
TOP_LEFTS = (("x min", "y min"), ("left", "top"), ("x0", "y0"), ("x1", "y1"), ("x", "y"))
SIZES = (("w", "h"), ("width", "height"))
PREFIXES = ("", "bbox ", "box ", "pred ")

_FORMAT_OF: dict[tuple[str, ...], BoxFormat] = dict.fromkeys(CORNERS, "xyxy")
_FORMAT_OF |= {(*point, *size): "xywh" for point in TOP_LEFTS for size in SIZES}
_FORMAT_OF |= {(*point, *size): "cxcywh" for point in CENTRES for size in SIZES}


def column_order(columns: Sequence[str], format: BoxFormat) -> list[int]:
    """Where each of the format's four numbers is. Names that are not known keep their order."""
    keys = list(map(name_key, columns))
    for names, shown in _FORMAT_OF.items():
        for prefix in (*PREFIXES, "gt ", "true "):
            if set(wanted := [name_key(prefix + name) for name in names]) != set(keys):
                continue
            # YOLO calls the centre x and y.
            if format != shown and (names[0], shown, format) != ("x", "xywh", "cxcywh"):
                raise InputError(
                    f"The columns {listing(columns)} are not in {option('format', format)}. Pass "
                    f"{option('format', shown)}, or their values without the names.",
                    kind="box_format",
                )
            return [keys.index(key) for key in wanted]
    return [0, 1, 2, 3]
