"""Matching the names of findings across files, and within one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import takewhile

from fastcxr._runtime.errors import InputError, listing
from fastcxr.data.findings import (
    AFFIXES,
    CHEXPERT_14,
    NIH_14,
    SYNONYMS,
    closest_spellings,
    finding_key,
    name_key,
    words,
)
from fastcxr.io.sheets.overrides import Overrides, rename_option

# Findings of VinDr-CXR and CXR-LT that hold the name of another.
_COMPOUND = ("Nodule/Mass", "Rib fracture", "Clavicle fracture", "Subcutaneous Emphysema")
KNOWN_KEYS = frozenset(map(name_key, (*NIH_14, *CHEXPERT_14, *SYNONYMS, *_COMPOUND)))
NEGATIONS = frozenset({"no", "not", "non", "neg", "negative", "without", "absent"})

_AFFIX = re.compile(rf"(?i)^(({'|'.join(AFFIXES)})[\W_]+)+|([\W_]+({'|'.join(AFFIXES)})\)?)+$")


def affixes(name: str) -> set[str]:
    """The words such as prob and true at either end of a name."""
    parts = words(name)
    ends = (takewhile(AFFIXES.__contains__, order) for order in (parts, reversed(parts)))
    return {word for end in ends for word in end}


def is_generic(name: str) -> bool:
    """Whether a column's name, such as y_true or score, names no finding."""
    return AFFIXES.issuperset(words(name)) or name_key(name) in ("value", "class", "outcome")


def bare_name(name: str) -> str:
    return name if is_generic(name) else _AFFIX.sub("", name)


def match_findings(
    names: Iterable[str],
    among: Collection[str],
    reader: Overrides,
    file: str,
    *,
    final: bool = False,
) -> dict[str, str]:
    """For each of `names` that has one, its closest spelling in `among`. `file` holds `names`.

    The user's new names apply first, except, with `final`, to a name that `among` has.
    """
    keys = {name_key(name): name for name in among}
    meant = {old: old if final and name_key(old) in keys else reader.renamed(old) for old in names}
    closest, matched = closest_spellings(meant.values(), among), {}
    for name, new in meant.items():
        if len(found := closest[new]) > 1:
            choices = " or ".join(rename_option(name, finding) for finding in found)
            problem = f"{name!r} could be any of {listing(map(repr, found))}."
            raise InputError(f"{file}: {problem} Choose with {choices}.", kind="two_findings")
        if found:
            matched[name] = found[0]
        elif new != name and (alike := get_close_matches(name_key(new), keys, 1, 0.85)):
            raise InputError(
                f"The new name {new!r} does not count as {keys[alike[0]]!r}. If it should, pass "
                f"{rename_option(name, keys[alike[0]])}. If not, choose a name that is less alike.",
                kind="misspelt_finding",
            )
    if pairs := [f"{a!r} as {b!r}" for a, b in matched.items() if name_key(a) != name_key(b)]:
        reader.note(f"{file}: read {listing(pairs, 3)} ({rename_option()}).", "matched_findings")
    return matched


def usual_spellings(counts: Counter[str]) -> dict[str, str]:
    """Names in cells that differ only in case, spacing or a full stop take the commonest form."""
    usual: dict[tuple[str, ...], str] = {}
    return {
        name: usual.setdefault((name_key(name), *re.findall(r"[?!*~=%#&]", name)), name)
        for name in sorted(counts, key=lambda name: (-counts[name], name))
    }


def true_names(
    names: Collection[str], predicted: Collection[str], reader: Overrides
) -> dict[str, str]:
    """What each finding of the truth is called, after the user's new names. Several may merge.

    A name that a model uses too is renamed only for the model if the truth has the new name as
    another finding: Nodule=Mass then scores the model's Nodule against the true Mass.
    """
    ours, theirs = {name_key(name): name for name in names}, set(map(name_key, predicted))
    found = {name: name for name in names}
    for name in filter(reader.is_renamed, names):
        new = reader.renamed(name)
        apart = name_key(name) in theirs and finding_key(name) != finding_key(new)
        if not (apart and name_key(new) in ours):
            found[name] = new if new in names else ours.get(name_key(new), new)
    return found


def check_synonyms(
    file: str,
    names: Iterable[str],
    scored: Collection[str],
    paired: Collection[str],
    reader: Overrides,
) -> None:
    """Refuse a file in which a scored finding has a second spelling, whose positives it would lose.

    Spellings that are `paired` with the other file's own, or that the user named, are settled.
    """
    usual = {finding_key(name): name for name in scored}
    for name in names:
        twin = usual.get(finding_key(name), name)
        if twin == name or {name, twin} <= {*paired} or finding_key(name) == "nofinding":
            continue
        if not (reader.is_renamed(name) or reader.is_renamed(twin)):
            raise InputError(
                f"{file} has both {twin!r} and {name!r}, which may be one finding. Merge them with "
                f"{rename_option(name, twin)}, or keep them apart with "
                f"{rename_option(name, name)}.",
                kind="two_spellings",
            )
