"""The counts of `simulate` in percent: in detail, and as the manual's table."""

import math
from collections import defaultdict
from itertools import product

from benchmarks.coverage.study import BANDS, add_to
from benchmarks.pages import markdown_table, rewrite
from fastcxr.data.metrics import REGISTRY

# Metrics that share a row. Any other has one of its own.
_TOGETHER = {
    "AUROC, partial and by region": ("auroc", "partial_auroc", "region_auroc"),
    "Rates at a target": ("sensitivity_at_specificity", "specificity_at_sensitivity"),
    "Calibration slope, intercept": ("calibration_slope", "calibration_intercept"),
    "Sensitivity, FNR": ("sensitivity", "false_negative_rate"),
    "Specificity, FPR, NPV": ("specificity", "false_positive_rate", "npv"),
    "F1, PPV, MCC, kappa": ("f1", "ppv", "mcc", "kappa"),
    "Accuracies": ("classification.accuracy", "balanced_accuracy", "exact_match"),
    "Curves' bands": ("roc_curve", "precision_recall_curve", "reliability_curve", "froc_curve"),
    "mAR, FROC": ("mean_average_recall", "froc"),
    "RSNA score, grounding IoU": ("rsna_score", "grounding_iou"),
    "IoU, IoBB, Dice": ("mean_iou", "mean_iobb", "mean_dice", "pooled_iou", "pooled_dice"),
    "T(IoU), T(IoBB), hit rate": ("accuracy", "iobb_accuracy", "hit_rate"),
    "False positives": ("false_positives", "iobb_false_positives"),
    "CNR, pixel AUROC and AP": ("cnr", "signed_cnr", "pixel_auroc", "pixel_average_precision"),
    "HD95, Hausdorff, ASSD": ("hd95", "hausdorff", "assd"),
    "MaxBoxAcc": ("max_box_accuracy", "max_box_accuracy_v2"),
    "Report F1": ("report_f1",),
    "Report text": ("bleu", "rouge", "cider", "meteor", "radgraph_f1"),
}
_NULLS = ("paired", "crossing", "subgroups", "size")
_AFTER_HOLM = tuple(f"{null}, Holm" for null in _NULLS)
_COVERAGES = ("covers", "difference covers", "simultaneous")
# The most errors, in percent, that each figure aims at. For coverage they are the misses.
_AIMS = dict.fromkeys(_COVERAGES, 8) | dict.fromkeys(_NULLS + _AFTER_HOLM, 6.5)
_AIMS["non-inferiority"] = 3.25
_FEWEST_CASES = 50  # for a percentage in the manual
_LIMITS = {"most moved": 3, "most over exact": 105}


def percent(sums, what, band):
    """None where nothing was counted. A width is relative to the standard method's."""
    total, count = sums.get(f"{what}|{band}", (0, 0))
    if what.endswith("width"):
        standard = sums.get(f"standard {what}|{band}", (0, 0))[0]
        count = standard if standard > 1e-9 else 0  # one row's resamples differ only by rounding
    elif what.startswith("most"):
        count = min(count, 1)
    return 100 * total / count if count else None


def in_detail(sums):
    """Each figure for up to 12 / 13 to 49 / 50 or more positive patients / the overall value."""
    parts = []
    for what in dict.fromkeys(key.split("|")[0] for key in sums):
        shares = [percent(sums, what, band) for band in BANDS]
        says_nothing = what.endswith("given") and set(shares) <= {None, 100}
        if not (says_nothing or (what.startswith("standard") and what.endswith("width"))):
            by_band = "/".join("-" if share is None else f"{share:.1f}" for share in shares)
            parts.append(f"{what} {by_band.removeprefix('-/-/-/')}")
    return "; ".join(parts)


def misses(sums):
    """The figures that fall short of their aim by more than the simulation's noise."""
    for key, (_, count) in sums.items():
        what, band = key.split("|")
        share = percent(sums, what, band)
        if what in _AIMS:
            errors, aim = 100 - share if what in _COVERAGES else share, _AIMS[what]
            if errors > aim + 2 * math.sqrt(aim * (100 - aim) / count):
                yield f"{what} {share:.1f} ({band})"
        elif what in _LIMITS and share > _LIMITS[what]:
            yield f"{what} {share:.1f} ({band})"


def _pooled(results):
    pooled = defaultdict(lambda: [0.0, 0])
    for sums in results:
        for key, (total, count) in sums.items():
            add_to(pooled, key, total, count)
    return pooled


def _rows(title, by_population):
    """One metric's row in the table of intervals, and its row in the table of differences."""
    each = [_pooled(results) for results in by_population.values()]
    together = [_pooled(each)]

    def found(results, kinds, bands):
        every = (
            percent(sums, what, band)
            for sums, what, band in product(results, kinds, bands)
            if what.startswith("most") or sums.get(f"{what}|{band}", (0, 0))[1] >= _FEWEST_CASES
        )
        return [share for share in every if share is not None]

    def spanned(what, bands, show=lambda share: str(round(share))):
        shares = sorted(found(each, [what], bands))
        return "\N{EN DASH}".join(dict.fromkeys(map(show, shares[:1] + shares[-1:])))

    def width(what, bands):
        return spanned(what, bands, lambda share: f"{share / 100:.1f}")

    def most(kinds):
        return f"{max(shares):.1f}" if (shares := found(together, kinds, BANDS)) else ""

    def power(band):
        ours, standard = (found(together, [what], [band]) for what in ("power", "standard power"))
        return f"{ours[0]:.0f} ({standard[0]:.0f})" if ours else ""

    intervals = [*(spanned("covers", [band]) for band in BANDS), spanned("simultaneous", BANDS)]
    intervals += [*(width("width", [band]) for band in BANDS), most(["most moved"])]
    differences = [spanned("difference covers", BANDS[:-1])]
    differences += [spanned("difference covers", BANDS[-1:]), width("difference width", BANDS[-1:])]
    differences += [most(_NULLS), most(_AFTER_HOLM), most(["non-inferiority"])]
    differences += [power("50 or more"), power("overall")]
    return [title, *intervals], [title, *differences]


def write_manual(results, n_studies):
    """`results` maps each Cell to its sums. The last word of a cell's name is its population."""
    titles = {key: entry.info.title for key, entry in REGISTRY.items()}
    titles |= {metric: title for title, metrics in _TOGETHER.items() for metric in metrics}
    by_title = defaultdict(lambda: defaultdict(list))
    for cell, sums in results.items():
        by_title[titles.get(cell.metric, cell.metric)][cell.name.split()[-1]].append(sums)
    intervals, differences = zip(*(_rows(*entry) for entry in by_title.items()), strict=True)
    first = f"{n_studies:,} studies"
    of_intervals = [first, "Covers: up to 12", *BANDS[1:], "all at once", "Width: up to 12"]
    of_differences = [first, "Covers: labels", "overall", "Width", "Size", "Holm", "Non-inf."]
    for name, header, rows in (
        ("coverage", [*of_intervals, *BANDS[1:], "Moves"], intervals),
        ("differences", [*of_differences, "Power: 50 or more", "overall"], differences),
    ):
        rewrite("intervals.md", name, markdown_table(header, [row for row in rows if any(row[1:])]))
