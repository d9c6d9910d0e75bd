"""The image and label that each file of a folder, or array of an archive, is named for."""

import functools
import itertools
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.findings import finding_key
from fastcxr.io.maps.arrays.entries import SAMPLE, MapEntry
from fastcxr.io.maps.arrays.pictures import PICTURE_SUFFIXES
from fastcxr.io.maps.true_names import TrueNames
from fastcxr.io.sheets.overrides import Overrides
from fastcxr.io.sheets.two_readings import Reading, undecided

_SEPARATOR = re.compile(r"[/_ .|-]+")
# Any other ending may be a finding's name, so the user must say that it is not.
_KIND = re.compile(
    r"[/_ .-]+(map|cam|grad[_-]?cam|heat[_-]?map|saliency|mask|pred)$", re.IGNORECASE
)
Fits: TypeAlias = Callable[[MapEntry], bool]


class MapName(NamedTuple):
    image: str
    label: str | None
    pattern: str  # the name with IMAGE and LABEL in their places


class NamedFile(NamedTuple):
    """A file, and the map that its name says it is."""

    entry: MapEntry
    image: str
    label: str | None
    pattern: str  # with the extension
    row: int = -1  # the same for the files of one true image; -1 if the truth lacks the image
    is_plain: bool = True  # no part of its name is unexplained


Splitter: TypeAlias = Callable[[str], MapName]


def pattern_option(place: object, patterns: Sequence[str]) -> str:
    typed = " ".join(f"--pattern {shlex.quote(f'{place}={pattern}')}" for pattern in patterns)
    return option("pattern", patterns[0] if len(patterns) == 1 else list(patterns), flag=typed)


def label_keys(labels: Iterable[str], reader: Overrides) -> set[str]:
    """What a label's spellings in a file's name reduce to, the user's old names included."""
    known = {finding_key(label) for label in labels if not label.isdecimal()}
    return known | {
        finding_key(old) for old, new in reader.rename.items() if finding_key(new) in known
    }


def splitter(known: Collection[str]) -> Splitter:
    """From a map's name to its image, and its label if a known one is in it."""
    is_label = functools.cache(lambda text: finding_key(text) in known)

    def split(stem: str) -> MapName:
        key = _KIND.sub("", stem)
        readings = []
        for gap in _SEPARATOR.finditer(key) if known else ():
            before = key[: gap.start()]
            after = key[gap.end() :]
            if before and is_label(after):
                readings.append(MapName(before, after, f"IMAGE{gap[0]}LABEL"))
            if after and is_label(before):
                readings.append(MapName(after, before, f"LABEL{gap[0]}IMAGE"))
        parts = key.split("/")
        for at in range(1, len(parts) - 1):  # a label's folder among others, as in test/Mass/00001
            if is_label(parts[at]):
                image = "/".join(parts[:at] + parts[at + 1 :])
                readings.append(MapName(image, parts[at], "LABEL/IMAGE"))
        plain = MapName(key, None, "IMAGE")
        name = max(readings, key=lambda one: len(one.label or ""), default=plain)
        return name._replace(pattern=name.pattern + stem[len(key) :])

    return split


def name_files(entries: Iterable[MapEntry], split: Splitter) -> list[NamedFile]:
    names = ((entry, split(entry.stem)) for entry in entries)
    return [
        NamedFile(one, name.image, name.label, name.pattern + one.extension) for one, name in names
    ]


def in_folders(file: NamedFile, image: str) -> NamedFile:
    """If `image` ends its image's path, the folders before it become a part of its pattern."""
    folders, _, last = file.image.rpartition("/")
    if not folders or _image_key(last) != _image_key(image):
        return file
    is_below = file.entry.stem.startswith(f"{folders}/")
    pattern = (
        f"{folders}/{file.pattern}"
        if is_below
        else file.pattern.replace("IMAGE", f"{folders}/IMAGE")
    )
    return file._replace(pattern=pattern)


def _image_key(image: str) -> str:
    stem, dot, extension = image.lower().rpartition(".")
    return stem if dot + extension in (*PICTURE_SUFFIXES, ".dcm") else image.lower()


def by_patterns(files: Sequence[NamedFile], patterns: Sequence[str], place: str) -> list[NamedFile]:
    """The files that the user's patterns choose, with the names that those give them."""
    for pattern in patterns:
        if "*" not in pattern and (pattern.count("IMAGE") != 1 or pattern.count("LABEL") > 1):
            raise InputError(
                f"{option('pattern', pattern)} needs IMAGE once, as in IMAGE_seg.png or "
                "LABEL/IMAGE.npy, or else a *, as in *.npy.",
                kind="option",
            )
    chosen = [next(filter(None, (_matched_to(one, p) for p in patterns)), None) for one in files]
    if not any(chosen):
        raise InputError(
            f"Nothing in {place} is named like {listing(patterns)}: it has "
            f"{listing((file.entry.name for file in files), 3)}. Correct {option('pattern')}.",
            kind="no_file",
        )
    return [file for file in chosen if file]


def _matched_to(file: NamedFile, pattern: str) -> NamedFile | None:
    if file.pattern == pattern:
        return file._replace(is_plain=True)
    if (match := _regex(pattern).fullmatch(file.entry.name)) is None:
        return None
    if "*" in pattern:
        return file
    if len(pattern) < len(file.pattern):  # IMAGE.png does not take a_mask.png for an image's name
        return None
    return NamedFile(file.entry, match["image"], match.groupdict().get("label"), pattern)


@functools.lru_cache(maxsize=64)
def _regex(pattern: str) -> re.Pattern[str]:
    text = re.escape(pattern)
    if "*" in pattern:
        return re.compile(text.replace(r"\*", ".*"))
    return re.compile(text.replace("IMAGE", "(?P<image>.+)").replace("LABEL", "(?P<label>[^/]+)"))


def on_true_images(
    files: Sequence[NamedFile], truth: TrueNames, place: str, reader: Overrides
) -> list[NamedFile]:
    """Each with its row."""
    assert truth.image is not None
    found = list(files)
    for has_label in (True, False):  # apart, so that a.png does not make Mass/a.png ambiguous
        some = [at for at, file in enumerate(files) if bool(file.label) == has_label]
        rows = truth.find([files[at].image for at in some], place, reader)
        for at, row in zip(some, rows, strict=True):
            file = files[at]._replace(row=int(row))
            true = (truth.image if truth.file_name is None else truth.file_name)[row]
            found[at] = in_folders(file, str(true)) if row >= 0 else file
    return found


def with_variants(
    files: Sequence[NamedFile], truth: TrueNames, split: Splitter, exact_ids: bool
) -> list[NamedFile]:
    """Find the true images in the names that have more to them, as old/a.png and a_v2.png do."""
    assert truth.image is not None
    row_of = {_image_key(file.image): file.row for file in files if file.row >= 0}
    first_rows: dict[str, int] = {}
    true = truth.image if truth.file_name is None else truth.file_name
    for row, image in enumerate(true.astype(str).tolist()):
        first_rows.setdefault(image, row)
    rows_by_end = defaultdict(list)
    matched = set(row_of.values())
    for image, row in first_rows.items():
        rows_by_end[_image_key(image.rpartition("/")[2])].append(row)
    for end, rows in rows_by_end.items():
        if len(rows) == 1 and (rows[0] not in matched or "/" not in str(true[rows[0]])):
            row_of.setdefault(end, rows[0])
    # Most files of other images are passed over by their words alone.
    words = {max(_SEPARATOR.split(image), key=len) for image in row_of}
    anywhere = {row for image, row in first_rows.items() if "/" not in image and not exact_ids}
    return [
        file
        if file.row >= 0 or words.isdisjoint(_SEPARATOR.split(file.entry.stem.lower()))
        else _variant(file, row_of, anywhere, split)
        for file in files
    ]


def _variant(
    file: NamedFile, row_of: Mapping[str, int], anywhere: Collection[int], split: Splitter
) -> NamedFile:
    """The maps of the rows `anywhere` may lie in any subfolder, since their ids name none."""
    stem = file.entry.stem
    gaps = list(_SEPARATOR.finditer(file.entry.stem))
    starts = [0, *(gap.end() for gap in gaps)]
    ends = [*(gap.start() for gap in gaps), len(stem)]
    spans = [(start, end) for start in starts for end in ends if start < end]
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        name = split(stem[start:end])
        before = stem[:start]
        after = stem[end:]
        row = row_of.get(_image_key(name.image))
        if row is not None and not re.fullmatch(r"[\d_.-]+", before):  # 12_1 is no variant of 1
            pattern = before + name.pattern + after + file.entry.extension
            is_plain = before.endswith("/") and not after and row in anywhere
            found = NamedFile(file.entry, name.image, name.label, pattern, row, is_plain)
            return in_folders(found, name.image.rpartition("/")[2]) if row in anywhere else found
    return file


def without_duplicates(
    files: Sequence[NamedFile], fits: Fits, place: str, reader: Overrides
) -> list[NamedFile]:
    """Where files are named for one map, drop those that hold none. Two maps are an error."""
    by_pattern = defaultdict(list)
    for file in files:
        by_pattern[file.pattern].append(file.entry)
    is_fit = functools.cache(lambda pattern: any(map(fits, by_pattern[pattern][:SAMPLE])))
    pairs = _duplicates(files)
    unfit = {
        one.pattern
        for pair in pairs
        for one, other in (pair, pair[::-1])
        if not is_fit(one.pattern) and (is_fit(other.pattern) or not one.is_plain)
    }
    for pattern in sorted(unfit):
        reader.note(
            f"{place}: left out the files named like {by_pattern[pattern][0].name}, which hold no "
            "map or mask, and lie beside files that do.",
            "left_out",
        )
    kept = [file for file in files if file.pattern not in unfit]
    if pairs := [pair for pair in pairs if unfit.isdisjoint(one.pattern for one in pair)]:
        raise _duplicate_error(pairs, kept, place)
    return kept


def _duplicates(files: Sequence[NamedFile]) -> list[tuple[NamedFile, NamedFile]]:
    """For each two patterns that name the same map, one such pair of files."""
    by_image: dict[int, dict[str | None, list[NamedFile]]] = defaultdict(lambda: defaultdict(list))
    labelled = any(file.label and file.is_plain and file.row >= 0 for file in files)
    for file in files:
        # Among files that name their findings, a_Hernia or Hernia/a is only another finding's.
        is_other = labelled and not file.label and (not file.is_plain or "/" in file.pattern)
        if file.row >= 0 and not is_other:
            by_image[file.row][file.label and finding_key(file.label)].append(file)
    pairs: dict[tuple[str, str], tuple[NamedFile, NamedFile]] = {}
    for by_label in by_image.values():
        for label, some in by_label.items():
            serving = some + by_label.get(None, []) if label else some
            for first, second in itertools.combinations(serving, 2):
                pairs.setdefault((first.pattern, second.pattern), (first, second))
    return list(pairs.values())


def _duplicate_error(
    pairs: Sequence[tuple[NamedFile, NamedFile]], files: Sequence[NamedFile], place: str
) -> InputError:
    names = " and ".join(file.entry.name for file in pairs[0])
    problem = f"{place} has both {names}, for one map."
    if pairs[0][0].pattern == pairs[0][1].pattern:
        return InputError(f"{problem} Keep one.", kind="two_maps")
    in_conflict = {file.pattern: file for pair in pairs for file in pair}
    plain = (file.pattern for file in files if file.row >= 0 and file.is_plain)
    others = [pattern for pattern in dict.fromkeys(plain) if pattern not in in_conflict]
    conflicts = {frozenset(file.pattern for file in pair) for pair in pairs}
    readings: dict[frozenset[str], Reading[str]] = {}
    for pattern, file in in_conflict.items():
        chosen = [pattern]
        stem = pattern.removesuffix(file.entry.extension)
        for other, other_file in in_conflict.items():  # such as TIFF files among PNG
            is_alike = other != pattern and other == stem + other_file.entry.extension
            if is_alike and conflicts.isdisjoint(frozenset((one, other)) for one in chosen):
                chosen.append(other)
        flags = pattern_option(place, chosen + others)
        reading = Reading(pattern, f"files such as {file.entry.name} count", flags)
        readings.setdefault(frozenset(chosen), reading)
    return undecided(problem, readings.values(), kind="two_maps")
