"""The names of findings: which spellings mean one finding, and the named sets of them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache

NIH_8 = (
    *("Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Nodule", "Pneumonia"),
    "Pneumothorax",
)
NIH_14 = (*NIH_8, "Consolidation", "Edema", "Emphysema", "Fibrosis", "Pleural_Thickening", "Hernia")
CHEXPERT_5 = ("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Pleural Effusion")
CHEXPERT_14 = (
    *("No Finding", "Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion"),
    *("Edema", "Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion"),
    *("Pleural Other", "Fracture", "Support Devices"),
)
VINBIGDATA = (
    *("Aortic enlargement", "Atelectasis", "Calcification", "Cardiomegaly", "Consolidation", "ILD"),
    *("Infiltration", "Lung Opacity", "Nodule/Mass", "Other lesion", "Pleural effusion"),
    *("Pleural thickening", "Pneumothorax", "Pulmonary fibrosis", "No finding"),
)
LABEL_SETS = {
    "nih14": NIH_14,
    "nih8": NIH_8,
    "chexpert14": CHEXPERT_14,
    "chexpert5": CHEXPERT_5,
    "vinbigdata": VINBIGDATA,
}

TRUTH_WORDS = frozenset(
    {"true", "truth", "gt", "ground", "groundtruth", "label", "labels", "target", "actual", "ref"}
)
SCORE_WORDS = frozenset(
    {"pred", "preds", "predicted", "prediction", "predictions", "prob", "probs", "proba", "p"}
    | {"probability", "probabilities", "score", "scores", "logit", "logits", "output", "outputs"}
    | {"conf", "confidence", "hat", "yhat"}
)
AFFIXES = TRUTH_WORDS | SCORE_WORDS | {"y"}

# Signs carry meaning, as in "<1cm", "1.5 cm", "grade 1-2", "COVID+", "COVID-" and "-1".
_WORD = re.compile(r"[^\W_]+|[<>+±↑↓]=?|(?<=\d)[-./](?=\d)|(?<=\S)-(?=\)?\s*$)|^-(?=\d)")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "\u2212": "-", "\u2013": "-", ",": "."})


def words(name: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", name).translate(_SIGNS)
    return _WORD.findall(_CAMEL.sub(" ", plain).casefold())


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return "".join(words(name)) or name.strip()


# Spellings of one finding only. Related findings, such as Nodule and Lung Lesion, stay apart.
SYNONYMS = {
    name_key(name): name_key(names[0])
    for names in (
        ("infiltration", "infiltrate", "infiltrates"),
        ("effusion", "pleural effusion", "effusions", "pleural effusions"),
        ("edema", "oedema", "pulmonary edema", "pulmonary oedema"),
        ("fibrosis", "pulmonary fibrosis"),
        ("lung opacity", "airspace opacity", "lung opacities"),
        ("nodule", "nodules", "lung nodule", "pulmonary nodule"),
        ("mass", "lung mass"),
        ("fracture", "fractures"),
        ("pneumothorax", "ptx"),
        ("tuberculosis", "tb"),
        ("ild", "interstitial lung disease"),
        ("support devices", "support device"),
        ("enlarged cardiomediastinum", "enlarged cardiom"),
        ("other disease", "other diseases"),
        ("no finding", "no findings"),
    )
    for name in names
}


def finding_key(name: str) -> str:
    """The same text for every spelling and synonym of a finding."""
    key = name_key(name)
    return SYNONYMS.get(key, key)


def bare_key(name: str) -> str:
    """`finding_key` without a prefix or suffix such as prob_ or _score."""
    parts = words(name)
    while parts and parts[0] in AFFIXES:
        parts.pop(0)
    while parts and parts[-1] in AFFIXES:
        parts.pop()
    return finding_key("".join(parts) or name)


def with_sets_listed(labels: str | Iterable[str]) -> list[str]:
    """The names, with the findings of each named set such as "nih14" in its place."""
    given = [labels] if isinstance(labels, str) else labels
    names = (name for label in given for name in LABEL_SETS.get(name_key(label), [label]))
    return list(dict.fromkeys(names))


def respelled(names: Collection[str], among: Collection[str]) -> dict[str, str]:
    """Those of `names` that stand for one of `among` in another spelling, one to one."""
    if not (lacking := set(among) - set(names)):
        return {}
    closest = closest_spellings(set(names) - set(among), lacking)
    claims = Counter(target for found in closest.values() for target in found)
    return {
        name: matches[0]
        for name, matches in closest.items()
        if len(matches) == 1 == claims[matches[0]]
    }


def closest_spellings(names: Iterable[str], among: Iterable[str]) -> dict[str, list[str]]:
    """For each name, those of `among` that are spelled most like it: none, one, or a tie.

    The closest is as written, then in any case and spacing, then by synonym, then without affixes.
    """
    found: dict[str, list[str]] = {name: [] for name in names}
    known = list(dict.fromkeys(among))
    for key in (str, name_key, finding_key, bare_key):
        if all(found.values()):
            break
        targets: dict[str, list[str]] = {}
        for target in known:
            targets.setdefault(key(target), []).append(target)
        found = {name: matches or targets.get(key(name), []) for name, matches in found.items()}
    return found
