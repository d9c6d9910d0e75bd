"""Maps from .npy and .npz files and from folders, under the truth's ids and labels."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import as_ids
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.data.boxes import Boxes
from fastcxr.data.findings import finding_key
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.boxes.spelling import phrases_as
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.maps.arrays.archives import Archive
from fastcxr.io.maps.arrays.entries import MapEntry, StoredArray
from fastcxr.io.maps.arrays.file_names import (
    Fits,
    NamedFile,
    Splitter,
    by_patterns,
    label_keys,
    name_files,
    on_true_images,
    pattern_option,
    splitter,
    with_variants,
    without_duplicates,
)
from fastcxr.io.maps.arrays.folders import UnhashedReader, map_entries
from fastcxr.io.maps.true_names import TrueNames, spelled_as
from fastcxr.io.matching.ids import match_ids
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.overrides import column_option, rename_option
from fastcxr.io.sheets.two_readings import Reading, undecided
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.inputs.stacks import NO_VOLUMES


class MapHints(NamedTuple):
    """What the user said about one file or folder of maps."""

    images: Any = None
    labels: Any = None
    phrases: Any = None
    patterns: Sequence[str] = ()
    are_masks: bool = False


class MapFile(NamedTuple):
    """What `cam_overlap` takes as `cams`, `images=` and `labels=`. Maps are read on demand.

    Attributes
    ----------
    maps : array, list or dict
        A dict, which needs no other names, if the maps are named by phrase.
    images, labels : ndarray or None
        The ids along the axes of `maps`, in the truth's spelling.

    Examples
    --------
    >>> maps, images, labels = MapFile([[[0, 1]]], None, None)
    """

    maps: Any
    images: Array | None
    labels: Array | None


def read_maps(
    path: PathLike,
    truth: Boxes | Masks | BoxFile,
    *,
    images: ArrayLike = None,
    labels: ArrayLike = None,
    pattern: str | Sequence[str] = (),
    reader: Reader | None = None,
) -> MapFile:
    """Maps or masks from a .npy stack, a .npz file, or a folder of .npy files or pictures.

    A .npz file holds one stack with its `images` and `labels` or `phrases`, or one array for each
    map. Such an array, or a file in a folder, is named by its image, or by its image and its label
    or phrase in either order: `00001_Mass.npy`, `Mass/00001.png`. Nothing is ever unpickled.

    Parameters
    ----------
    path : str or path
        The file or folder.
    truth : Boxes, Masks or BoxFile
        Ids and labels are spelled as it spells them.
    images, labels : array-like, optional
        Name the axes of a stack that does not name them itself.
    pattern : str or list of str, optional
        Read only the files or arrays that are so named, as in ``old/IMAGE_LABEL_v2.npy`` or
        ``*.npy``.
    reader : Reader, optional
        Holds overrides, and gets notes on what was matched or left out.

    Returns
    -------
    MapFile
        The maps with their ids.

    Examples
    --------
    >>> import tempfile, fastcxr as fx, numpy as np
    >>> truth = fx.Boxes([[0, 0, 1, 1]], format="xyxy", image="a.png", label="Infiltrate")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/cams.npz", maps=[[[1, 0]]], images=["a"], labels=["infiltration"])
    ...     maps, images, labels = fx.io.read_maps(f"{folder}/cams.npz", truth)
    >>> fx.cam_overlap(truth, maps, images=images, labels=labels).iou.tolist()
    [1.0]
    """
    hints = MapHints(images, labels, patterns=[pattern] if isinstance(pattern, str) else pattern)
    return maps_for(path, TrueNames.of(truth), reader or UnhashedReader(), hints)


def maps_for(path: PathLike, truth: TrueNames, reader: Reader, hints: MapHints) -> MapFile:
    name = os.fspath(path)
    if os.path.isdir(path):
        found, used = _by_name(map_entries(Path(path)), name, truth, hints, reader)
        reader.record_folder(path, {entry.stem: Path(path, entry.name) for entry in used})
        return found
    content = reader.arrays(path)
    if not isinstance(content, np.ndarray):
        return _from_archive(content, name, truth, hints, reader)
    if hints.patterns:
        problem = f"{name} is one array, so {option('pattern')} has nothing to choose."
        raise InputError(f"{problem} Leave it out.", kind="unused_override")
    return _stack(content, name, truth, hints, reader)


def _from_archive(
    arrays: Mapping[str, Array], name: str, truth: TrueNames, hints: MapHints, reader: Reader
) -> MapFile:
    """It holds an array for each map, one stack, or both, of which the user must choose."""
    entries = [
        MapEntry(
            key,
            "",
            StoredArray(f"{name}, array {key!r},", functools.partial(arrays.__getitem__, key)),
        )
        for key in arrays
    ]
    if hints.patterns:
        return _by_name(entries, name, truth, hints, reader)[0]
    named = []
    others = list(arrays)
    if (
        truth.image is not None
        and hints.images is None
        and not reader.chosen_columns("maps", lambda key: key if key in arrays else None)
    ):
        split = _splitter(entries, truth, reader)[0]
        files = on_true_images(name_files(entries, split), truth, name, reader)
        named = [file for file in files if file.row >= 0]
        others = [file.entry.stem for file in files if file.row < 0]
    if named:
        axes = max(len(named[0].entry.stored.shape), 2)
        shapes = ((key, arrays[key].shape) for key in others)
        if not (stacks := [key for key, shape in shapes if len(shape) > axes and shape[0] > 1]):
            return _by_name(entries, name, truth, hints, reader)[0]
        readings = [
            Reading(key, f"the stack {key!r} counts", column_option("maps", key)) for key in stacks
        ]
        each = pattern_option(name, list(dict.fromkeys(file.pattern for file in named)))
        readings.append(Reading("", f"arrays such as {named[0].entry.stem!r} count", each))
        raise undecided(
            f"{name} holds a stack of maps, and single ones.", readings, kind="two_maps"
        )
    archive = Archive(arrays, name, truth, reader)
    if not (stacks := archive.stacks()) and hints.images is None:
        return _by_name(entries, name, truth, hints, reader)[0]  # which says how to name them
    maps, *names = archive.named_stack(stacks, hints.images is not None)
    images, labels, phrases = (
        found if given is None else given for found, given in zip(names, hints[:3], strict=True)
    )
    return _stack(maps, name, truth, MapHints(images, labels, phrases), reader)


def _stack(stack: Array, name: str, truth: TrueNames, hints: MapHints, reader: Reader) -> MapFile:
    images, labels, phrases = hints[:3]
    if stack.ndim not in (2, 3, 4) or stack.dtype.kind not in "biuf":
        raise InputError(
            f"{name} holds {stack.dtype} in the shape {stack.shape}. Save numbers as (maps, "
            "height, width) or (images, classes, height, width)."
            + f" {NO_VOLUMES}."
            * (stack.ndim > 4),
            kind="array_shape",
        )
    if images is None:
        order = f"so its maps go with the truth in order ({option('images')})"
        reader.note(f"{name} names no images, {order}.")
    images, labels = spelled_as(truth, images, labels, name, reader)
    if phrases is None or truth.query is None or images is None:
        return MapFile(stack, images, labels)
    if any(ids is not None and len(ids) != len(stack) for ids in (images, labels, phrases)):
        raise InputError(
            f"{name} has {len(stack):,} maps. Give each one image id and one phrase.",
            kind="array_shape",
        )
    return _by_phrase(stack, images, None if truth.label is None else labels, phrases, truth, name)


def _by_phrase(
    maps: Any, images: Array, labels: Array | None, phrases: Any, truth: TrueNames, name: str
) -> MapFile:
    columns = images, labels, phrases_as(truth, images, as_ids(phrases, f"The phrases of {name}"))
    keys = zip(*(ids.tolist() for ids in columns if ids is not None), strict=True)
    found: dict[tuple[str, ...], Any] = {}
    for key, one in zip(keys, maps, strict=True):
        # A map may come once for each box of its phrase.
        if (first := found.setdefault(key, one)) is not one and not np.array_equal(
            first, one, True
        ):
            raise InputError(
                f"{name} has two different maps for {', '.join(key)}. Keep one.", kind="two_maps"
            )
    return MapFile(found, None, None)


def _splitter(
    entries: Sequence[MapEntry], truth: TrueNames, reader: Reader
) -> tuple[Splitter, bool]:
    """What finds each name's image and label, and whether those labels are phrases."""
    by_label = splitter(label_keys(truth.labels, reader))
    if truth.query is None or truth.image is None:
        return by_label, False
    by_phrase = splitter(set(map(finding_key, truth.query.astype(str).tolist())))

    # A phrase may end in its finding's name, so what counts is whose images are the truth's.
    def n_matched(split: Splitter) -> int:
        images = [name.image for entry in entries if (name := split(entry.stem)).label]
        spellings = (ids for ids in (truth.image, truth.file_name) if ids is not None)
        return max(int((match_ids(images, ids, Reader(), "") >= 0).sum()) for ids in spellings)

    return (by_phrase, True) if n_matched(by_phrase) > n_matched(by_label) else (by_label, False)


def _by_name(
    entries: Sequence[MapEntry], name: str, truth: TrueNames, hints: MapHints, reader: Reader
) -> tuple[MapFile, Sequence[MapEntry]]:
    """The maps that the truth asks for, and their files."""
    if hints.images is not None or truth.image is None:
        raise InputError(
            f"The maps in {name} are found by their names. Leave out {option('images')}, and pass "
            "a truth with image ids.",
            kind="unused_override",
        )
    split, are_phrases = _splitter(entries, truth, reader)
    files = _scored_files(entries, name, truth, hints, split, reader)
    labelled = files[0].label is not None
    if labelled and hints.labels is not None:
        raise InputError(
            f"The names in {name} hold labels, as in {files[0].entry.stem}. Leave out "
            f"{option('labels')}.",
            kind="unused_override",
        )
    used = [file.entry for file in files]
    if len(used) < len(entries):
        example = min({entry.name for entry in entries} - {entry.name for entry in used})
        reader.note(
            f"{name}: left out {len(entries) - len(used):,} of {len(entries):,} maps, whose image "
            f"or label is not scored, such as {example}.",
            "unscored",
        )
    if not labelled and hints.labels is None and len(truth.labels) > 1:
        reader.note(f"{name}: the names hold no labels, so an image's map serves all its labels.")
    images = spelled_as(truth, [file.image for file in files], None, name, reader)[0]
    assert images is not None
    given = np.array([file.label for file in files]) if labelled else hints.labels
    maps = [entry.stored for entry in used]
    if are_phrases and labelled:
        return _by_phrase(maps, images, None, given, truth, name), used
    return MapFile(maps, images, spelled_as(truth, None, given, name, reader)[1]), used


def _scored_files(
    entries: Sequence[MapEntry],
    name: str,
    truth: TrueNames,
    hints: MapHints,
    split: Splitter,
    reader: Reader,
) -> list[NamedFile]:
    """Against true masks, those of other images too, which may be false masks."""
    files = on_true_images(name_files(entries, split), truth, name, reader)
    files = with_variants(files, truth, split, reader.exact_ids)
    if hints.patterns:
        files = by_patterns(files, hints.patterns, name)
        plain = on_true_images([one for one in files if one.is_plain], truth, name, reader)
        files = plain + [file for file in files if not file.is_plain]
    fits = MapEntry.could_be_mask if hints.are_masks else MapEntry.could_be_map
    if not any(file.row >= 0 and file.is_plain for file in files):
        raise _no_shared_id_error(files, name, truth)
    files = without_duplicates(files, fits, name, reader)
    if not (matched := [file for file in files if file.row >= 0 and file.is_plain]):
        raise _no_shared_id_error(files, name, truth)
    matched = [file for file in matched if file.label] or matched
    others = [one for one in files if one.row < 0 and bool(one.label) == bool(matched[0].label)]
    return matched + [
        file for file in others if truth.are_masks and _is_like(file, matched[0], fits)
    ]


def _is_like(file: NamedFile, scored: NamedFile, fits: Fits) -> bool:
    """Whether a file is another image's map, and no plot or table of numbers."""
    if not fits(file.entry):
        return False
    shape = file.entry.stored.shape
    usual = scored.entry.stored.shape
    return bool(np.prod(shape[:-2]) == np.prod(usual[:-2]))


def _no_shared_id_error(files: Sequence[NamedFile], name: str, truth: TrueNames) -> InputError:
    assert truth.image is not None
    example = (truth.image if truth.file_name is None else truth.file_name)[0]
    problem = (
        f"No map in {name} is named after an image of the truth: it has "
        f"{listing((file.entry.name for file in files), 3) or 'none'}, and the truth {example}. "
        f"Name each map IMAGE or IMAGE_LABEL, and read other labels with {rename_option()}."
    )
    variants = {file.pattern: file.entry.name for file in files[::-1] if file.row >= 0}
    readings = [
        Reading(pattern, f"files such as {file} count", pattern_option(name, [pattern]))
        for pattern, file in sorted(variants.items())
    ]
    return undecided(problem, readings, kind="no_shared_id")
