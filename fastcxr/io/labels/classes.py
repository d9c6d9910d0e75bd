"""Studies in which each row has one class, and names in cells that may stand for another."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats
from fastcxr.classification.inputs.prepare import is_label
from fastcxr.data.findings import name_key, words
from fastcxr.io.labels.label_table import NORMAL_KEYS, LabelTable
from fastcxr.io.matching.finding_names import KNOWN_KEYS, NEGATIONS, is_generic
from fastcxr.io.sheets.overrides import rename_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided

_ENOUGH_ROWS = 20  # in fewer, columns of 0 and 1 can have one finding in each row by chance


def is_one_hot(labels: Floats) -> bool:
    """Whether each row has one 1 and otherwise 0, or is blank throughout."""
    known = labels[~np.isnan(labels).all(axis=1)]
    return bool(len(known) and (known.sum(axis=1) == 1).all() and (known >= 0).all())


def sums_to_one(scores: Floats) -> bool:
    """As a softmax's outputs do, also once each is rounded to two decimals."""
    return bool((abs(scores.sum(axis=1) - 1) <= 0.005 * scores.shape[1] + 1e-9).all())


def has_one_class(
    truth: LabelTable, names: Sequence[str], y_true: Floats, y_score: Collection[Floats]
) -> bool:
    """Whether each row of the whole truth has one of `names`, and no model names two."""
    if len(names) < 2 or not is_one_hot(y_true[:1000]):
        return False
    every = truth.values(names, np.arange(len(truth.sheet)))
    if not is_one_hot(every):
        return False
    if any(is_label(scores).all() and (abs(scores).sum(axis=1) > 1).any() for scores in y_score):
        return False
    if truth.matrix is not None and len(truth.file_columns) == 1:
        return truth.one_class
    return len(every) >= _ENOUGH_ROWS or (bool(y_score) and all(map(sums_to_one, y_score)))


def check_numbering(sheet: InputSheet, truth: LabelTable, predicted: Mapping[str, str]) -> None:
    """Classes that count from 0 in one file and from 1 in the other would pair, and be wrong.

    `predicted` maps each class of the model to its name in the file.
    """
    if not all(map(str.isdecimal, (*predicted, *truth.columns))) or sheet.reader.rename:
        return
    ours, theirs = set(map(int, predicted)), set(map(int, truth.columns))
    for shift in (1, -1):
        if len(ours) > 1 and {number + shift for number in ours} == theirs:
            names = {int(number): name for number, name in predicted.items()}
            stray = names[min(ours - theirs)]
            pairs = {names[number]: str(number + shift) for number in sorted(ours)}
            raise undecided(
                f"{sheet.name} counts its classes from {min(ours)}, and the truth from "
                f"{min(theirs)}.",
                [
                    Reading(shift, "they are the same classes", renames_option(pairs)),
                    Reading(0, "each number means itself", rename_option(stray, stray)),
                ],
                kind="shifted_classes",
            )


def check_predicted_names(
    model: LabelTable,
    truth: LabelTable,
    found: Mapping[str, str],
    targets: Sequence[str],
    is_listed: bool,
) -> None:
    """A predicted name that the truth lacks counts against the model, so it must not be misspelt.

    `found` maps the truth's names to the model's. With `is_listed`, its cells are decisions.
    """
    sheet = model.sheet
    unknown = [
        n for n in model.columns if n not in found.values() and not sheet.reader.is_renamed(n)
    ]
    unnamed = [name for name in targets if name not in found]
    is_known = is_listed and KNOWN_KEYS.issuperset(map(name_key, (*unknown, *targets)))
    if not found and not is_known:
        if len(targets) == 1 and is_generic(targets[0]):
            readings = [Reading(n, f"1 means {n}", option("labels", [n])) for n in model.columns]
        elif len(unknown) == len(targets):
            pairs = dict(zip(unknown, targets, strict=True))
            shown = listing((f"{old} is {new}" for old, new in pairs.items()), 4)
            readings = [Reading("", shown, renames_option(pairs))]
        else:
            readings = []
        raise undecided(
            f"{sheet.name} has no predictions for a finding of the truth. It names "
            f"{listing(map(repr, model.columns), 14)}, and the truth has "
            f"{listing(map(repr, targets), 14)}. Pair the names with {rename_option()}.",
            readings,
            kind="no_shared_finding",
        )
    if not is_listed:
        return
    check_numbering(sheet, truth, {name: name for name in model.columns})
    misspelt = likely_misspellings(unknown, targets)
    for name in unknown if truth.one_class else ():  # an answer such as "B. Edema"
        letters = [word for word in re.findall(r"\b[A-Z]\b", name) if word in targets]
        misspelt |= {name: letters[0]} if letters else {}
    if truth.one_class and len(unnamed) == 1 == len(unknown) and len(unknown[0]) > 2:
        # Such as "healthy" in one file and "normal" in the other.
        misspelt = {unknown[0]: unnamed[0]}
    refuse_misspellings(sheet, misspelt)


def likely_misspellings(names: Collection[str], scored: Sequence[str]) -> dict[str, str]:
    """Those of `names` that may be a scored finding: misspelt, or with more words."""
    keys, misspelt = {name_key(name): name for name in scored}, {}
    for name in names if len(keys) <= 100 else ():
        key = name_key(name)
        if key in KNOWN_KEYS or key in NORMAL_KEYS or NEGATIONS & set(words(name)):
            continue
        others = [other for other in keys if _signs(other) == _signs(key) or not _signs(other)]
        others = [other for other in others if key.removesuffix(other) not in {"ab", *NEGATIONS}]
        others = [other for other in others if other.removesuffix(key) not in {"ab", *NEGATIONS}]
        inside = [o for o in others if len(o) > 1 and o in (key if len(o) > 5 else words(name))]
        if alike := get_close_matches(key, others, 1, 0.85) or inside:
            misspelt[name] = keys[alike[0]]
    return misspelt


def refuse_misspellings(sheet: InputSheet, misspelt: Mapping[str, str]) -> None:
    """Where cells name the findings, a misspelling turns a positive into a negative."""
    if not misspelt:
        return
    shown = listing((f"{name!r} is {finding}" for name, finding in misspelt.items()), 3)
    raise undecided(
        f"{sheet.name} names {listing(map(repr, misspelt))}, which may be a scored finding.",
        [
            Reading(True, shown, renames_option(misspelt)),
            Reading(False, "it is another", renames_option({name: name for name in misspelt})),
        ],
        kind="misspelt_finding",
    )


def renames_option(pairs: Mapping[str, str]) -> str:
    """For a message: `--rename OLD=NEW` for each pair, or what Python passes to `Reader`."""
    typed = " ".join(f"--rename {shlex.quote(f'{old}={new}')}" for old, new in pairs.items())
    return option("rename", python=f"Reader(rename={dict(pairs)!r})", flag=typed)


def _signs(key: str) -> str:
    """What sets "<1cm" apart from ">1cm" or "<2cm", and is no misspelling."""
    return "".join(sign for sign in key if not sign.isalpha())
